"""``judder backfill``: rescore the chunks that Kafka still retains, or history from files."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.input_options import add_input_options
from judder.cli.listing import (
    JsonOption,
    format_late_notice,
    format_names,
    print_json,
    print_remark,
    print_table,
    sanitize_text,
)
from judder.cli.site_inputs import open_site_inputs
from judder.errors import InputError
from judder.text import format_count

if TYPE_CHECKING:
    from judder.backfill.comparison import AlarmComparison, AlarmVerdict
    from judder.backfill.pool import ProgressCallback
    from judder.backfill.promotion import PromotionSummary
    from judder.backfill.run import BackfillSummary
    from judder.recordings import InputOptions
    from judder.records.backfill_journal import MachineOutcome
    from judder.records.model_file import ModelFile

app = typer.Typer()
_MAX_TABLE_ROWS = 50
_PROGRESS_LOG_INTERVAL_SECONDS = 10.0  # used when there is no terminal for a progress bar
_VERDICT_ORDER: tuple[AlarmVerdict, ...] = ("not at all", "later", "sooner", "new", "same")


@app.command()
@add_input_options
def backfill(
    options: InputOptions,
    run: Annotated[str, typer.Option(metavar="NAME", help="Name that tags the run's rows.")],
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH...]",
            help="Files with more history, to score in time order with their machines' chunks.",
        ),
    ] = None,
    time_order: Annotated[
        bool,
        typer.Option("--time-order", help="Score records by their times, so that none is late."),
    ] = False,
    promote: Annotated[
        bool,
        typer.Option("--promote", help="Make the run's rows and baselines the live ones."),
    ] = False,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Time of the first row to write.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Time of the last row to write.")
    ] = None,
    machine: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Score only this machine. Repeatable. A single one also names the files' machine.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="Model id or model file to use for every sensor that it fits."
        ),
    ] = None,
    plant: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Plant file that overrides the historical plant configuration."
        ),
    ] = None,
    topic: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Chunk topic to read. Default: that of the workers."),
    ] = None,
    processes: Annotated[
        int | None, typer.Option(min=1, help="Number of processes. Default: one per core.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Rescore past chunks, and compare the alarms with the live ones. An interrupted run resumes.

    Example: judder backfill --run trial --machine pump-7 --model 3f9a1c
    """
    from judder.backfill.promotion import promote_run
    from judder.backfill.run import BackfillRequest, run_backfill
    from judder.recordings import InputOptions
    from judder.records.plant import read_plant_text
    from judder.records.times import parse_time
    from judder.reports.printing import print_notes
    from judder.settings import Settings

    settings = Settings.from_environment()
    start_time, end_time = (None if text is None else parse_time(text) for text in (start, end))
    plant_text = read_plant_text(plant) if plant else None
    models, default_machines = _load_models(model or [])
    files = None
    if paths:
        file_machine = machine[0] if machine and len(machine) == 1 else None
        files = open_site_inputs(paths, replace(options, machine=file_machine), settings)
    elif options != InputOptions():
        raise InputError("the input options describe files, but no PATH was given")
    request = BackfillRequest(
        run, start_time, end_time, machine or default_machines, models, plant_text, topic,
        time_order, files, promote,
    )  # fmt: skip
    with _show_progress() as on_progress:
        summary = run_backfill(settings, request, processes, on_progress)
    print_notes(files.notes if files else [])
    if not as_json:
        _print_summary(run, summary, has_models=bool(summary.job.models))
    promotion = None
    if promote:
        from judder.worker.backlog import score_backlog

        print_remark("Promoting. This waits until the workers have reached the newest record.")
        promotion = promote_run(summary.job, summary.outcomes, score_backlog)
    if as_json:
        _print_json_summary(run, summary, promotion)
    elif promotion:
        _print_promotion(promotion)
    elif summary.job.plan.options.time_order:
        print("Nothing live has changed. To make this run the live one, repeat with --promote.")


def _load_models(ids_or_paths: list[str]) -> tuple[list[ModelFile], list[str]]:
    """Return the models, and the machines to score if ``--machine`` is absent.

    A learned baseline fits only the machine that learned it. So if all the models are learned
    baselines, only their machines are scored. Otherwise the list is empty, which selects all.
    """
    from judder.cli.models import open_registry
    from judder.records.model_file import read_model
    from judder.registry.activations import find_model, find_source_machine
    from judder.registry.view import check_model

    if not ids_or_paths:
        return [], []
    with open_registry() as registry:
        models = [
            read_model(Path(name)) if Path(name).is_file() else find_model(registry, name).model
            for name in ids_or_paths
        ]
        source_machines = [find_source_machine(registry, model) for model in models]
    for model in models:
        check_model(model)
    return models, list(filter(None, source_machines)) if all(source_machines) else []


@contextmanager
def _show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar, or prints lines if there is no terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from judder.records.times import SECOND, format_duration

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    is_terminal = sys.stderr.isatty()
    started_at = logged_at = time.monotonic()
    with Progress(*columns, console=Console(stderr=True), disable=not is_terminal) as progress_bar:
        task = progress_bar.add_task("Scoring", total=None, visible=False)

        def on_progress(done_count: int, total_count: int) -> None:
            nonlocal logged_at
            progress_bar.update(task, completed=done_count, total=total_count, visible=True)
            now = time.monotonic()
            if not is_terminal and done_count and now - logged_at > _PROGRESS_LOG_INTERVAL_SECONDS:
                remaining_seconds = (now - started_at) * (total_count - done_count) / done_count
                remaining = format_duration(remaining_seconds * SECOND)
                print_remark(f"{done_count:,} of {total_count:,} records; about {remaining} left")
                logged_at = now

        yield on_progress


def _print_json_summary(
    run: str, summary: BackfillSummary, promotion: PromotionSummary | None
) -> None:
    outcomes = summary.outcomes
    print_json(
        {
            "run": run,
            "rows": sum(outcome.rows for outcome in outcomes),
            "machines": sum(outcome.rows > 0 for outcome in outcomes),
            "late": sum(outcome.late_count for outcome in outcomes),
            "promoted": promotion.machines if promotion else [],
            "promotion_notes": promotion.notes if promotion else [],
            "rows_by_given_models": sum(outcome.candidate_row_count for outcome in outcomes),
            "unusable": summary.unusable_count,
            "partitions": summary.partition_count,
            "partitions_found_finished": summary.skipped_partition_count,
            "cut": sorted(outcome.machine for outcome in outcomes if outcome.is_truncated),
            "alarms": [
                {
                    "machine": comparison.machine,
                    "verdict": comparison.verdict,
                    "live": _format_optional_time(comparison.live),
                    "backfill": _format_optional_time(comparison.backfill),
                }
                for comparison in summary.comparisons
            ],
        }
    )


def _print_summary(run: str, summary: BackfillSummary, has_models: bool) -> None:
    skipped_count, partition_count = summary.skipped_partition_count, summary.partition_count
    if skipped_count == partition_count:
        print("This run was already finished. To score newer chunks, pass a new name to --run.")
    elif skipped_count:
        print(f"{skipped_count} of {partition_count} partitions were already finished.")
    outcomes = [outcome for outcome in summary.outcomes if outcome.rows]
    rows = format_count(sum(outcome.rows for outcome in outcomes), "row")
    print(sanitize_text(f"The run {run} has {rows} of {format_count(len(outcomes), 'machine')}."))
    if summary.unusable_count:
        print(f"{format_count(summary.unusable_count, 'record')} could not be used.")
    if late_outcomes := [outcome for outcome in summary.outcomes if outcome.late_count]:
        late_count = sum(outcome.late_count for outcome in late_outcomes)
        print(format_late_notice(late_count, [outcome.machine for outcome in late_outcomes]))
    if not outcomes:
        if summary.outcomes:
            first = _format_optional_time(min(outcome.first for outcome in summary.outcomes))
            last = _format_optional_time(max(outcome.last for outcome in summary.outcomes))
            print(f"The chunks' times range from {first} to {last}.")
        return
    if has_models:
        _print_model_usage(outcomes)
    if truncated := sorted(outcome.machine for outcome in outcomes if outcome.is_truncated):
        print(
            sanitize_text(f"The topic no longer has the first record of {format_names(truncated)}.")
            + " For those machines the run used the historical baselines and learned none,"
            " so only md, cv and stage are comparable with live."
        )
    _print_alarm_comparison(summary.comparisons)


def _print_promotion(promotion: PromotionSummary) -> None:
    machines = format_count(len(promotion.machines), "machine")
    print(f"The run's rows and baselines are now the live ones of {machines}.")
    for note in promotion.notes:
        print(sanitize_text(note))


def _print_model_usage(outcomes: list[MachineOutcome]) -> None:
    row_count = sum(outcome.candidate_row_count for outcome in outcomes)
    print(f"The models from --model scored {row_count:,} of those rows.")
    unmatched = sorted(outcome.machine for outcome in outcomes if not outcome.candidate_row_count)
    if unmatched:
        print(
            sanitize_text(f"They scored no row of {format_names(unmatched)}.")
            + " A model must match the sensor's name, regime, speed, rate, window and unit."
        )


def _print_alarm_comparison(comparisons: list[AlarmComparison]) -> None:
    counts = Counter(comparison.verdict for comparison in comparisons)
    totals = ", ".join(
        f"{counts[verdict]:,} {verdict}" for verdict in _VERDICT_ORDER if counts[verdict]
    )
    print(f"Alarms compared with live: {totals or 'none in either run'}.")
    differences = [comparison for comparison in comparisons if comparison.verdict != "same"]
    differences.sort(key=lambda comparison: _VERDICT_ORDER.index(comparison.verdict))
    if differences:
        print()
        rows = map(_format_comparison_row, differences[:_MAX_TABLE_ROWS])
        print_table(["machine", "live", "this run", "verdict"], rows)
    if (omitted_count := len(differences) - _MAX_TABLE_ROWS) > 0:
        print_remark(f"And {omitted_count:,} more: repeat the command with --json.")


def _format_comparison_row(comparison: AlarmComparison) -> list[object]:
    from judder.records.times import format_duration

    machine, live_time, backfill_time = comparison
    verdict: str = comparison.verdict
    if live_time is not None and backfill_time is not None:
        verdict = f"{format_duration(abs(live_time - backfill_time))} {verdict}"
    return [
        machine,
        _format_optional_time(live_time),
        _format_optional_time(backfill_time),
        verdict,
    ]


def _format_optional_time(time_ns: int | None) -> str | None:
    from judder.records.times import format_time

    return None if time_ns is None else format_time(time_ns)
