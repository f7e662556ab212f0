"""Trains a health model on the windows around repairs, and validates it on whole jobs."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from judder.errors import InputError
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.pipeline.training import train_health
from judder.records.chunk import Chunk, LogEntry
from judder.records.machine_settings import MIN_BASELINE_WINDOWS
from judder.records.model_file import ModelFile
from judder.records.plant import Plant
from judder.services.repair_history import RepairHistory, RepairJob
from judder.text import format_count

_MAX_FOLD_COUNT = 5


class WindowCounts(NamedTuple):
    """How many windows a model scored, and how many of those it found abnormal."""

    scored: int
    abnormal_stage: int  # their `stage` is danger or failure
    raised: int  # their condition is watch or alarm


class ScoredJob(NamedTuple):
    """A job's windows, as scored by a model that was trained without the job."""

    job: RepairJob
    faulty: WindowCounts
    healthy: WindowCounts


class RepairHealthResult(NamedTuple):
    """A trained model, its result on each job, and notes for the user."""

    model: ModelFile
    jobs: list[ScoredJob]
    notes: list[str]


def train_health_from_repairs(history: RepairHistory, plant: Plant | None) -> RepairHealthResult:
    """Learn from the windows after each repair, and select features with the windows before it.

    ``plant`` overrides the machines' current settings. Raises ``InputError`` if too few healthy
    windows remain while a job is held out.
    """
    jobs, plant = history.jobs, plant or Plant(history.settings)
    folds = [jobs[start::_MAX_FOLD_COUNT] for start in range(min(len(jobs), _MAX_FOLD_COUNT))]
    try:
        model = _train_model(jobs, plant, history.provenance)
        scored_jobs = []
        for held_out in folds:
            others = [job for fold in folds if fold is not held_out for job in fold]
            catalog = Catalog.from_plant(plant, [_train_model(others, plant, {})])
            scored_jobs += [
                ScoredJob(
                    job, _score(job.faulty_chunks, catalog), _score(job.healthy_chunks, catalog)
                )
                for job in held_out
            ]
    except InputError as error:
        window_count = sum(len(job.healthy_chunks) for job in jobs)
        raise InputError(
            f"too few repairs: {format_count(len(jobs), 'job')} with "
            f"{format_count(window_count, 'healthy window')}, and " + error.cause,
            f"One sensor name needs {MIN_BASELINE_WINDOWS} healthy windows while any one job is "
            "held out. The archive adds one a day after each repair.",
        ) from None
    notes = [f"too few windows for {track}" for track in model.provenance.get("left_out", ())]
    if false_count := sum(job.healthy.raised > 0 for job in scored_jobs):
        notes.append(
            f"the model raised a condition after {false_count} of {len(jobs)} held-out repairs. "
            "These machines differ too much to share a baseline, so their own may serve better"
        )
    scored_jobs.sort(key=lambda scored: scored.job.event.time)
    return RepairHealthResult(model, scored_jobs, history.notes + notes)


def _train_model(
    jobs: Sequence[RepairJob], plant: Plant, provenance: dict[str, object]
) -> ModelFile:
    healthy = chain.from_iterable(job.healthy_chunks for job in jobs)
    faulty = chain.from_iterable(job.faulty_chunks for job in jobs)
    return train_health(healthy, faulty, plant, provenance)


def _score(chunks: Sequence[Chunk], catalog: Catalog) -> WindowCounts:
    rows = Pipeline(catalog, learn=False).process([LogEntry(chunk) for chunk in chunks]).rows
    scored = [row for row in rows if row.model]
    return WindowCounts(
        len(scored),
        sum(row.stage in ("danger", "failure") for row in scored),
        sum(row.condition in ("watch", "alarm") for row in scored),
    )
