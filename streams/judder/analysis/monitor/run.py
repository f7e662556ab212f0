"""Scores recordings, and collects the results for the terminal, a CSV file and an HTML report."""

from collections.abc import Sequence, Sized
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from judder.analysis.monitor.models import (
    check_compatibility,
    get_common_window_length,
    load_models,
)
from judder.analysis.plant_notes import describe_unlisted_machines
from judder.analysis.scoring import score_records
from judder.pipeline.catalog import Catalog
from judder.recordings import InputOptions, read_chunks
from judder.recordings.inputs import Inputs
from judder.records.machine_settings import MIN_BASELINE_WINDOWS
from judder.records.plant import Plant, read_plant
from judder.reports.csv_writer import open_row_writer
from judder.reports.terminal import TerminalSummary

if TYPE_CHECKING:
    from judder.reports.html import HtmlReport


class MonitorResult(NamedTuple):
    """The result of ``monitor_recordings``."""

    summary: TerminalSummary
    notes: list[str]  # what was skipped or assumed, and which option would change that
    report: HtmlReport | None  # not yet written to a file


def monitor_recordings(
    paths: Sequence[Path],
    options: InputOptions,
    *,
    plant_path: Path | None = None,
    baseline: str | None = None,
    model_paths: Sequence[Path] = (),
    csv_path: Path | None = None,
    with_report: bool = False,
) -> MonitorResult:
    """Score the waveforms, spectra and trend tables in ``paths`` with the streaming pipeline.

    Args:
        paths: Files or directories.
        options: How to read them.
        plant_path: A plant file with the machines' settings.
        baseline: A window count or a duration that overrides the plant file's baseline length.
        model_paths: Health models and at most one diagnosis model.
        csv_path: A file to which every result row is written while scoring.
        with_report: Whether to collect the data for an HTML report.
    """
    plant = read_plant(plant_path) if plant_path else Plant()
    if baseline is not None:
        plant = plant.replace_baseline(baseline)
    models = load_models(model_paths)
    window_length = options.window or get_common_window_length(models)
    inputs = Inputs(
        paths, options, lambda files: read_chunks(files, options, window_length, plant), plant
    )

    notes = []
    if channel_chunks := inputs.build_silent_chunks():
        notes += check_compatibility(models, channel_chunks)
    elif models:
        notes.append("--model is ignored, because models do not apply to trend tables or spectra")
    notes += describe_unlisted_machines(inputs.machines, plant, plant_path)

    summary = TerminalSummary()
    report = _create_report(inputs.machines, plant) if with_report else None
    catalog = Catalog.from_plant(plant, models.values())
    with open_row_writer(csv_path) if csv_path else nullcontext() as row_writer:
        for entries, results in score_records(inputs, catalog, inputs.total):
            summary.add(results)
            if row_writer:
                row_writer.add(results.rows + results.late_rows)
            if report:
                report.add(entries, results)

    if unscored_machines := summary.get_unscored_machines():
        notes.append(_describe_missing_score(unscored_machines))
    if inputs.undated and (summary.has_episode_times() or csv_path or with_report):
        notes.append(
            f"{inputs.undated[0]}{_format_remainder(inputs.undated)}: the file has no timestamps, "
            "so the recording is assumed to end at its modification time. Set the start time "
            "with --start"
        )
    return MonitorResult(summary, inputs.notes + notes, report)


def _create_report(machine_names: list[str], plant: Plant) -> HtmlReport:
    from judder.reports.html import HtmlReport  # slow to import, and most runs write no report

    return HtmlReport(", ".join(machine_names) if len(machine_names) < 4 else "Fleet", plant)


def _describe_missing_score(window_counts: dict[str, int]) -> str:
    """Explain how to get a health score for machines that have too few windows for a baseline."""
    half_count = min(window_counts.values()) // 2
    suggestion = (
        f"Learn from its first half with --baseline {half_count}"
        if half_count >= MIN_BASELINE_WINDOWS
        else "Compare it with a good recording using `judder compare`, record for longer"
    )
    return (
        f"{next(iter(window_counts))}{_format_remainder(window_counts)}: too short for a baseline, "
        f"so there are levels but no health score. {suggestion}, or pass a --model that "
        "`judder train health` created from a healthy recording"
    )


def _format_remainder(items: Sized) -> str:
    """Return the suffix that follows the first of ``items``, such as `` and 2 more``."""
    return f" and {len(items) - 1} more" if len(items) > 1 else ""
