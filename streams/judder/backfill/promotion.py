"""Makes a finished run the live one. Every step can be repeated, so a crash needs only a rerun."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from judder.backfill.continuation import continue_run
from judder.backfill.journal import BackfillJournal
from judder.backfill.overrides import apply_overrides
from judder.backfill.replayer import BackfillJob, retry_through_outage
from judder.backfill.row_promotion import RowPromoter, check_can_delete
from judder.errors import InputError, JudderError
from judder.records.backfill_journal import BackfillOptions, MachineOutcome
from judder.records.model_file import decode_model
from judder.records.promotion import RunMachine, RunMachines
from judder.records.results import Results
from judder.registry.topic import Registry
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import encode_results
from judder.storage.kafka.consumer_group import get_committed_offsets, list_group_members
from judder.storage.kafka.move_log import MoveLog
from judder.storage.kafka.promotions import send_promotion
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.types import OffsetRange
from judder.storage.kafka.writer import KafkaWriter

# Scores each partition up to an offset, as a worker would.
type BacklogScorer = Callable[[Settings, Mapping[int, int]], None]

WORKER_TIMEOUT_SECONDS = 300.0  # for the workers to make any progress towards the signals
_POLL_INTERVAL_SECONDS = 0.5
_NEW_RUN_FIX = "Repeat the backfill under a new name."


class PromotionSummary(NamedTuple):
    """What a promotion has done."""

    machines: list[str]
    notes: list[str]  # sentences on its models, its plant file, and the machines that it left out


def check_promotable(settings: Settings, options: BackfillOptions) -> None:
    """Raise ``InputError`` unless a run with ``options`` ends where the workers can continue."""
    if options.end is not None:
        raise InputError("--promote needs a run without --to, because workers continue its state")
    if options.topic != settings.get_topic_name("chunks"):
        raise InputError(
            f"--promote needs a run of the workers' topic, got --topic {options.topic}",
            "Copy its records to that topic, and backfill with --time-order.",
        )


def promote_run(
    job: BackfillJob, outcomes: Sequence[MachineOutcome], score_backlog: BacklogScorer
) -> PromotionSummary:
    """Promote a finished run.

    1. Put its plant file and models into effect.
    2. Continue its machines' states with the records that have arrived since.
    3. Send those states to the workers, and wait until they have switched and checkpointed. From
       then on, no worker writes a row from the previous state.
    4. Replace the live rows and baselines.
    """
    settings, retry = job.settings, retry_through_outage
    with (
        closing(InfluxDatabase(settings, timeout=600)) as influx,
        closing(KafkaReader(settings)) as reader,
        closing(KafkaWriter(settings)) as writer,
        retry(partial(Registry, settings)) as registry,
    ):
        retry(partial(check_can_delete, influx))
        machines, notes = _load_machines(job, influx, outcomes)
        groups = _group_by_partitions(job, machines)
        get_ranges = partial(reader.get_offset_ranges, job.plan.options.topic)
        _check_retention(job, {number for key in groups for number in key}, retry(get_ranges))
        names = {machine.name for machine in machines}
        notes += apply_overrides(registry, job, [o for o in outcomes if o.machine in names])

        def write_run_rows(results: Results) -> None:
            retry(partial(influx.write, encode_results(results, job.run)))

        retained, catalog = retry(get_ranges), registry.view.build_catalog(job.plant, job.models)
        for partitions, group in groups.items():
            ranges = {
                number: OffsetRange(_get_run_end(job, number, retained), retained[number].end)
                for number in partitions
            }
            continue_run(settings, catalog, group, ranges, write_run_rows, retry)

        signal_ends, tombstones = {}, []
        for number in sorted({machine.partition for machine in machines}):
            members = [machine for machine in machines if machine.partition == number]
            promotion = RunMachines(job.run, retained[number].end, members)
            offset, records = retry(partial(send_promotion, writer, number, promotion))
            signal_ends[number] = offset + 1
            tombstones += records
        _wait_for_workers(settings, signal_ends, score_backlog)
        retry(partial(writer.write, settings.get_topic_name("state"), tombstones))

        promoter = RowPromoter(influx, job.run)
        for machine in machines:
            retry(partial(promoter.promote_machine, machine.name))
        retry(partial(_delete_superseded_baselines, registry, machines, retained, job.plan.started))
    return PromotionSummary(sorted(names), notes)


def _load_machines(
    job: BackfillJob, influx: InfluxDatabase, outcomes: Sequence[MachineOutcome]
) -> tuple[list[RunMachine], list[str]]:
    """Return the machines that can be promoted, and a note on each of the others."""
    journal = BackfillJournal(influx, job.settings.prefix, job.run)
    machines = []
    for partition in job.plan.spans:
        stored = retry_through_outage(partial(journal.read_machines, job.plan, partition))
        if stored is None:
            raise InputError(f"the run {job.run!r} is from an earlier version", _NEW_RUN_FIX)
        machines += stored.machines
    counts = Counter(outcome.machine for outcome in outcomes)
    notes = [
        f"{name} was not promoted, because it has changed partition. Use --time-order for it."
        for name, count in sorted(counts.items())
        if count > 1
    ]
    return [machine for machine in machines if counts[machine.name] == 1], notes


def _group_by_partitions(
    job: BackfillJob, machines: Sequence[RunMachine]
) -> dict[frozenset[int], list[RunMachine]]:
    """Group the machines by the partitions that may have newer records of them."""
    with closing(MoveLog(job.settings)) as move_log:
        retry_through_outage(move_log.refresh)
    groups = defaultdict(list)
    for machine in machines:
        moves = move_log.moves.get(machine.name, ())
        partitions = {machine.partition, *job.partitions_by_machine.get(machine.name, ())}
        partitions |= {move.partition for move in moves if move.appended > machine.appended}
        groups[frozenset(partitions)].append(machine)
    return groups


def _get_run_end(job: BackfillJob, partition: int, retained: Mapping[int, OffsetRange]) -> int:
    """Return the first offset of ``partition`` that the run has not read."""
    _, end = job.plan.spans.get(partition, (0, retained[partition].start))
    return end


def _check_retention(
    job: BackfillJob, partitions: set[int], retained: Mapping[int, OffsetRange]
) -> None:
    for partition in partitions:
        start, end = retained[partition]
        if not start <= _get_run_end(job, partition, retained) <= end:
            raise InputError(
                f"{job.plan.options.topic} no longer has all records since the run {job.run!r}",
                _NEW_RUN_FIX,
            )


def _delete_superseded_baselines(
    registry: Registry,
    machines: Sequence[RunMachine],
    scored_ranges: Mapping[int, OffsetRange],
    started: int,
) -> None:
    """Delete the baselines that the run has learned differently, so no recovery adopts them."""
    ids_by_machine = {
        machine.name: {decode_model(baseline.model).id for baseline in machine.baselines}
        for machine in machines
        if not machine.is_truncated
    }
    registry.delete_baselines(
        stored
        for stored in registry.read_baselines()
        if stored.machine in ids_by_machine
        and stored.model.id not in ids_by_machine[stored.machine]
        and (stored.time < started or stored.offset < scored_ranges[stored.partition].end)
    )


def _wait_for_workers(
    settings: Settings, end_offsets: Mapping[int, int], score_backlog: BacklogScorer
) -> None:
    """Return once a checkpoint has passed ``end_offsets``. Without workers, take it here."""
    previous, deadline, is_scored = None, 0.0, False
    while True:
        committed = retry_through_outage(partial(get_committed_offsets, settings))
        pending = {key: end for key, end in end_offsets.items() if committed.get(key, 0) < end}
        if not pending:
            return
        if not retry_through_outage(partial(list_group_members, settings)):
            if is_scored:
                return
            retry_through_outage(partial(score_backlog, settings, pending))
            is_scored = True
            continue  # a worker that has started meanwhile may be scoring the same records
        if (progress := {key: committed.get(key) for key in pending}) != previous:
            previous, deadline = progress, time.monotonic() + WORKER_TIMEOUT_SECONDS
        if time.monotonic() > deadline:
            raise JudderError(
                f"the workers have made no progress for {WORKER_TIMEOUT_SECONDS:.0f} s, so the "
                "live rows are not replaced yet",
                "See `judder status`, and then run the same command again.",
            )
        time.sleep(_POLL_INTERVAL_SECONDS)
