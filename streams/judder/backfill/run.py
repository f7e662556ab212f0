"""The entry point of a backfill: it plans the run, replays it, and compares it with live."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import asdict, replace

from judder.backfill.comparison import AlarmComparison, compare_alarms
from judder.backfill.journal import BackfillJournal
from judder.backfill.planning import create_plan
from judder.backfill.pool import ProgressCallback, replay_partitions
from judder.backfill.promotion import check_promotable
from judder.backfill.replayer import BackfillJob, retry_through_outage
from judder.backfill.time_order import SpooledFiles, spool_files
from judder.errors import InputError
from judder.records.backfill_journal import BackfillOptions, BackfillPlan, MachineOutcome, RunInputs
from judder.records.chunk import Measurement
from judder.records.model_file import ModelFile, decode_model, encode_model
from judder.records.names import check_name
from judder.records.plant import parse_plant
from judder.records.times import format_time
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.events import query_events
from judder.storage.influx.line_protocol import LATE_RUN, LIVE_RUN
from judder.storage.kafka.result_topics import read_alarms


class BackfillRequest(NamedTuple):
    """What to score again, and with which overrides."""

    run: str  # the value of the rows' `run` tag
    start: int | None = None  # only rows from this time to `end` are written; ns, inclusive
    end: int | None = None
    machines: Sequence[str] = ()  # empty selects all
    models: Sequence[ModelFile] = ()  # they take precedence over the historical models
    plant_text: str | None = None  # a plant file that overrides the historical ones
    topic: str | None = None  # None selects the workers' chunk topic
    time_order: bool = False  # score each machine's records by their times, not by their arrival
    file_records: Iterable[Measurement] | None = None  # they imply `time_order`
    promote: bool = False  # `promote_run` will follow, so an existing run's options may be omitted


class BackfillSummary(NamedTuple):
    """The result of a run, including the partitions that an earlier invocation finished."""

    outcomes: list[MachineOutcome]
    comparisons: list[AlarmComparison]
    unusable_count: int  # records that a worker would also reject
    partition_count: int
    skipped_partition_count: int  # those that an earlier invocation had finished
    job: BackfillJob


def run_backfill(
    settings: Settings,
    request: BackfillRequest,
    process_count: int | None = None,
    on_progress: ProgressCallback = lambda done_count, total_count: None,
) -> BackfillSummary:
    """Run or resume a backfill. It writes only to InfluxDB, and only under ``request.run``.

    1. Load the run's plan from its journal, or create it.
    2. Replay the partitions that are not finished yet.
    3. Compare the run's alarms with the live ones.
    """
    options = _build_options(settings, request)
    inputs = RunInputs(request.plant_text, [encode_model(model) for model in request.models])
    if request.plant_text is not None:
        parse_plant(request.plant_text)  # an invalid one must not leave a plan behind
    with closing(InfluxDatabase(settings)) as influx, TemporaryDirectory() as directory:
        journal = BackfillJournal(influx, settings.prefix, request.run)
        plan, finished_partitions, _ = journal.read()
        if request.promote:
            check_promotable(settings, plan.options if plan else options)
        files = None
        if request.file_records is not None:
            files = spool_files(request.file_records, Path(directory, "files.sqlite"))
            options = replace(options, files=files.digest)
        if plan is None:
            if options.time_order and options.topic == settings.get_topic_name("chunks"):
                # They are read first, so that none is from beyond the planned offsets.
                inputs.events = query_events(influx, 0)
            file_machines = files.machines if files else ()
            plan, inputs.partitions_by_machine = create_plan(settings, options, file_machines)
            journal.write_plan(plan, inputs)
        else:
            _match_plan(request, options, plan)
            inputs = journal.read_inputs(plan) or inputs

        remaining = [partition for partition in plan.spans if partition not in finished_partitions]
        if remaining and plan.options.files and not files:
            raise InputError(
                f"the run {request.run!r} is not finished", "Repeat its command with its files."
            )
        job = _build_job(settings, request.run, plan, inputs, files)
        replay_partitions(job, remaining, process_count, on_progress)
        _, finished_partitions, outcomes = retry_through_outage(journal.read)

    live_changes = retry_through_outage(lambda: list(read_alarms(settings)))
    return BackfillSummary(
        outcomes,
        compare_alarms(outcomes, live_changes, plan.options),
        unusable_count=sum(finished.unusable for finished in finished_partitions.values()),
        partition_count=len(plan.spans),
        skipped_partition_count=len(plan.spans) - len(remaining),
        job=job,
    )


def _build_options(settings: Settings, request: BackfillRequest) -> BackfillOptions:
    """Validate ``request``, and return the normalized form that the journal stores."""
    check_name("--run", request.run)
    if request.run in (LIVE_RUN, LATE_RUN) or request.run.endswith(f"/{LATE_RUN}"):
        raise InputError(
            f"--run {request.run!r} is a reserved name",
            f"Use any name except {LIVE_RUN!r}, {LATE_RUN!r} and those ending in '/{LATE_RUN}'.",
        )
    if request.start is not None and request.end is not None and request.start > request.end:
        raise InputError(
            f"--from must not be after --to, got {format_time(request.start)} and "
            f"{format_time(request.end)}"
        )
    for machine in request.machines:
        check_name("--machine", machine)
    plant_text = request.plant_text
    return BackfillOptions(
        request.topic or settings.get_topic_name("chunks"),
        request.start,
        request.end,
        tuple(sorted(set(request.machines))),
        tuple(model.id for model in request.models),
        None if plant_text is None else hashlib.sha256(plant_text.encode()).hexdigest(),
        request.time_order or request.file_records is not None,
    )


def _match_plan(request: BackfillRequest, options: BackfillOptions, plan: BackfillPlan) -> None:
    """Raise ``InputError`` unless ``options`` are the plan's. A promotion may omit any of them."""
    omitted = asdict(BackfillOptions(options.topic if request.topic is None else ""))
    for name, value in asdict(options).items():
        if value != getattr(plan.options, name) and not (
            request.promote and value == omitted[name]
        ):
            raise InputError(
                f"the run {request.run!r} already exists with other options",
                "Pass a new name to --run, so that the rows of the two runs do not mix.",
            )


def _build_job(
    settings: Settings, run: str, plan: BackfillPlan, inputs: RunInputs, files: SpooledFiles | None
) -> BackfillJob:
    plant = None if inputs.plant_text is None else parse_plant(inputs.plant_text)
    models = tuple(map(decode_model, inputs.models))
    return BackfillJob(
        settings, run, plan, models, plant, inputs.plant_text, inputs.partitions_by_machine,
        files.path if files else None, inputs.events,
    )  # fmt: skip
