"""Trains a diagnosis model on the faults that repairs found, and validates it on whole jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from judder.errors import InputError
from judder.pipeline.diagnosis.trained.diagnoser import is_same_rate
from judder.pipeline.diagnosis.trained.training import DiagnosisTrainingResult, train_diagnosis
from judder.records.chunk import Chunk
from judder.records.fault_labels import UNKNOWN, normalize_label, resolve_labels
from judder.records.units import UNITS
from judder.services.repair_history import RepairHistory, RepairJob
from judder.text import format_count
from judder_models.diagnosis.folds import MIN_WINDOWS_PER_CLASS

HEALTHY = "healthy"  # the class of the windows after a repair
_MAX_FOLD_COUNT = 10
_MIN_RELIABLE_JOB_COUNT = 3  # of one fault
_REQUIREMENT = f"at least 2 jobs and {MIN_WINDOWS_PER_CLASS} windows"

type _ChunksByJob = dict[int, list[Chunk]]  # by the job's index


class ValidatedJob(NamedTuple):
    """A job, and the class of most of its faulty windows while the whole job was held out."""

    job: RepairJob
    fault: str
    predicted_class: str


class RepairDiagnosisResult(NamedTuple):
    """A trained model, its result on each job, and notes on the jobs that were omitted."""

    training: DiagnosisTrainingResult
    jobs: list[ValidatedJob]
    notes: list[str]


def train_diagnosis_from_repairs(
    history: RepairHistory, method: str, diagnosis_interval: int
) -> RepairDiagnosisResult:
    """Train one class for each fault that has enough jobs, and the class `healthy`.

    Raises ``InputError`` if too few jobs remain for two classes.
    """
    notes = list(history.notes)
    jobs = _select_common_sampling(_select_labelled_jobs(history.jobs, notes), notes)
    names = resolve_labels(job.event.fault or "" for job in jobs)
    # In this order, consecutive folds get the jobs of one fault.
    jobs.sort(key=lambda job: (names[job.event.fault or ""], job.event.time))
    classes: dict[str, _ChunksByJob] = defaultdict(dict)
    for index, job in enumerate(jobs):
        classes[names[job.event.fault or ""]][index] = job.faulty_chunks
    classes[HEALTHY] = {i: job.healthy_chunks for i, job in enumerate(jobs) if job.healthy_chunks}

    usable = {name: chunks for name, chunks in classes.items() if _can_validate(chunks)}
    if len(usable) < 2:
        raise InputError(
            "too few repairs: "
            + "; ".join([*(_describe_class(*item) for item in classes.items()), *notes[:3]]),
            f"Training needs two classes that each have {_REQUIREMENT}. "
            "Close each job with `judder event MACHINE repaired --fault NAME`.",
        )
    for name, chunks in classes.items():
        if name not in usable:
            notes.append(
                f"{_describe_class(name, chunks)}, which is too few: a class needs {_REQUIREMENT}. "
                f"The model will call it {UNKNOWN} or mistake it for another class"
            )
        elif len(chunks) < _MIN_RELIABLE_JOB_COUNT:
            notes.append(f"{_describe_class(name, chunks)}, so its accuracy is a rough estimate")

    recording_names = [f"job {index + 1}, of {job.name}" for index, job in enumerate(jobs)]
    training = train_diagnosis(
        {
            name: {recording_names[index]: chunks for index, chunks in chunks_by_job.items()}
            for name, chunks_by_job in usable.items()
        },
        method,
        diagnosis_interval,
        compare=True,
        provenance=history.provenance | {"repairs": len(jobs)},
        folds={name: index % _MAX_FOLD_COUNT for index, name in enumerate(recording_names)},
    )
    validated = [
        ValidatedJob(
            jobs[index], name, _find_majority_class(training, name, recording_names[index])
        )
        for name, chunks_by_job in usable.items()
        if name != HEALTHY
        for index in chunks_by_job
    ]
    return RepairDiagnosisResult(training, validated, notes)


def _select_labelled_jobs(jobs: list[RepairJob], notes: list[str]) -> list[RepairJob]:
    labelled = [
        job for job in jobs if normalize_label(job.event.fault or "") not in ("", HEALTHY, UNKNOWN)
    ]
    if omitted_count := len(jobs) - len(labelled):
        notes.append(f"{format_count(omitted_count, 'repair')} omitted for naming no fault")
    return labelled


def _select_common_sampling(jobs: list[RepairJob], notes: list[str]) -> list[RepairJob]:
    """Retain the windows with the rate, length and unit that the faults of most jobs have."""
    samplings = Counter(
        sampling
        for job in jobs
        for sampling in dict.fromkeys(map(_get_sampling, job.faulty_chunks))
    )

    def matches(sampling: tuple[float, int, str], reference: tuple[float, int, str]) -> bool:
        return is_same_rate(sampling[0], reference[0]) and sampling[1:] == reference[1:]

    if not samplings:
        return []
    common = max(
        samplings,
        key=lambda reference: sum(
            count for sampling, count in samplings.items() if matches(sampling, reference)
        ),
    )

    def select(chunks: list[Chunk]) -> list[Chunk]:
        return [chunk for chunk in chunks if matches(_get_sampling(chunk), common)]

    selected = [
        RepairJob(event, select(faulty), select(healthy)) for event, faulty, healthy in jobs
    ]
    if omitted_count := _count_windows(jobs) - _count_windows(selected):
        notes.append(
            f"{format_count(omitted_count, 'window')} omitted, because a model has one format: "
            f"{common[1]:,} samples at {common[0]:,.0f} Hz in {common[2]}"
        )
    return [job for job in selected if job.faulty_chunks]


def _get_sampling(chunk: Chunk) -> tuple[float, int, str]:
    return chunk.rate, chunk.length, UNITS[chunk.unit][0]


def _count_windows(jobs: Iterable[RepairJob]) -> int:
    return sum(len(job.faulty_chunks) + len(job.healthy_chunks) for job in jobs)


def _can_validate(chunks_by_job: _ChunksByJob) -> bool:
    """Return whether a class has enough windows, also while any one fold is held out."""
    fold_sizes = Counter(
        index % _MAX_FOLD_COUNT for index, chunks in chunks_by_job.items() for _ in chunks
    )
    remaining_count = fold_sizes.total() - max(fold_sizes.values(), default=0)
    return (
        fold_sizes.total() >= MIN_WINDOWS_PER_CLASS
        and remaining_count >= MIN_WINDOWS_PER_CLASS // 2
    )


def _describe_class(name: str, chunks_by_job: _ChunksByJob) -> str:
    windows = format_count(sum(map(len, chunks_by_job.values())), "window")
    return f"{name} has {format_count(len(chunks_by_job), 'job')} with {windows}"


def _find_majority_class(training: DiagnosisTrainingResult, name: str, recording: str) -> str:
    """Return the most frequent held-out prediction for the ``recording`` of the class ``name``."""
    examples = training.training_set
    is_member = (examples.labels == examples.classes.index(name)) & (
        np.array(examples.recording_names) == recording
    )
    predictions = training.validation.predictions[training.method][is_member]
    return [*examples.classes, UNKNOWN][int(np.bincount(predictions).argmax())]
