"""Replays one partition for a backfill: it reads, scores, writes the rows and journals them."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from judder.allocation import tune_allocation
from judder.backfill.comparison import update_alarm_intervals
from judder.backfill.journal import BackfillJournal
from judder.backfill.ordered_history import OrderedHistory
from judder.backfill.partition_reader import assign_partition, batch_entries, read_records
from judder.backfill.run_machines import track_entries, track_results
from judder.backfill.scorer import LiveHistory, ReplayScorer
from judder.records.backfill_journal import BackfillPlan, FinishedPartition, MachineOutcome
from judder.records.chunk import LogEntry
from judder.records.model_file import ModelFile
from judder.records.plant import Plant
from judder.records.promotion import RunMachine, RunMachines
from judder.records.results import Annotation, Results
from judder.registry.topic import Registry
from judder.retry import retry_with_timeout
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import encode_results
from judder.storage.kafka.bulk_reader import BulkReader
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.types import ConsumedRecord

BATCH_BYTES = 16 << 20
# Added to each record's size, so that a batch of small or skipped records is bounded too.
RECORD_OVERHEAD_BYTES = 4096
# Unlike a worker, a backfill must terminate. It resumes from its journal when it is run again.
RETRY_TIMEOUT_SECONDS = 300.0
# The fields of `Results` that a backfill limits to its time range.
_TIMED_RESULT_FIELDS = ("rows", "late_rows", "machines", "alarms", "annotations", "spectra")


class BackfillJob(NamedTuple):
    """Everything that a process needs to replay partitions. It can be pickled."""

    settings: Settings
    run: str
    plan: BackfillPlan
    models: tuple[ModelFile, ...]  # they take precedence over the historical models
    plant: Plant | None  # it overrides the historical plant files
    plant_text: str | None
    # For a run in time order, each machine's partitions, and the database of the files' records.
    partitions_by_machine: Mapping[str, Sequence[int]]
    files_path: Path | None
    events: Sequence[Annotation]  # those that live scoring had applied when the run began


class _DecodedBatch(NamedTuple):
    entries: list[LogEntry]
    undecodable_count: int
    next_offset: int  # the position that reports the progress


class PartitionReplayer:
    """Replays partitions of ``job``, one at a time, over one process's connections.

    It is created after the plan, so its view of the registry covers every planned record.
    """

    def __init__(self, job: BackfillJob) -> None:
        self._job = job
        self._options = job.plan.options
        self._machine_keys = {machine.encode() for machine in self._options.machines} or None
        tune_allocation()
        with ExitStack() as stack:
            registry = stack.enter_context(retry_through_outage(partial(Registry, job.settings)))
            self._influx = stack.enter_context(closing(InfluxDatabase(job.settings)))
            self._reader = stack.enter_context(
                closing(BulkReader(job.settings, self._options.topic))
            )
            self._connections = stack.pop_all()
        self._catalog = registry.view.build_catalog(job.plant, job.models)
        self._history = LiveHistory(registry, self._influx, retry_through_outage)

    def close(self) -> None:
        self._connections.close()

    def replay(self, partition: int, on_progress: Callable[[int], None]) -> None:
        """Score ``partition``, write its rows, and then record it in the journal as finished.

        ``on_progress`` receives the number of the partition's records that are done.
        """
        job, is_time_ordered = self._job, self._options.time_order
        planned_start, end_offset = job.plan.spans[partition]
        start_offset = self._get_start_offset(partition)
        if is_time_ordered:
            batches = self._read_batches_in_time_order(partition)
        else:
            batches = self._read_batches_to_end_time(partition, start_offset, end_offset)
        scorer = ReplayScorer(
            self._catalog,
            self._history,
            start_offset,
            is_live_topic=self._is_live_topic and not is_time_ordered,
            is_time_ordered=is_time_ordered,
        )
        finished = FinishedPartition(partition)
        outcomes: dict[str, MachineOutcome] = {}
        machines: dict[str, RunMachine] = {}
        for batch in batches:
            finished.unusable += batch.undecodable_count
            track_entries(machines, batch.entries)
            lines = []
            for results in scorer.process(assign_partition(batch.entries, partition)):
                self._update_outcomes(results, outcomes)
                track_results(machines, results)
                finished.unusable += len(results.rejected_entries)
                lines += encode_results(self._filter_by_time_range(results), job.run)
            finished.unusable += len(retry_through_outage(partial(self._influx.write, lines)))
            on_progress(batch.next_offset - planned_start)
        for name, outcome in outcomes.items():
            outcome.is_truncated = machines[name].is_truncated = scorer.is_truncated(name)
            machines[name].state = scorer.take_snapshot(partition, name) or b""
        finished.machines = len(outcomes)
        states = RunMachines(job.run, end_offset, [machines[name] for name in outcomes])
        journal = BackfillJournal(self._influx, job.settings.prefix, job.run)
        retry_through_outage(
            lambda: journal.write_finished_partition(
                job.plan, finished, [*outcomes.values()], states
            )
        )
        on_progress(end_offset - planned_start)

    @property
    def _is_live_topic(self) -> bool:
        return self._options.topic == self._job.settings.get_topic_name("chunks")

    def _get_start_offset(self, partition: int) -> int:
        planned_start, _ = self._job.plan.spans[partition]
        return max(
            planned_start, retry_through_outage(partial(self._reader.get_start_offset, partition))
        )

    def _read_batches_in_time_order(self, partition: int) -> Iterator[_DecodedBatch]:
        """Sort all records of the machines that ``partition`` scores, and yield them by machine."""
        job = self._job
        machines = {
            name: sources
            for name, sources in job.partitions_by_machine.items()
            if sources[0] == partition
        }
        keys = {name.encode() for name in machines}
        start, end = job.plan.spans[partition]
        with closing(
            OrderedHistory(partition, job.files_path, job.plan.started, job.events)
        ) as history:
            # Sorting counts as the first half of the progress, and scoring as the second.
            middle, entry_count, done_count = (start + end) // 2, 1, 0
            for source in sorted(set().union(*machines.values())):
                offsets = self._get_start_offset(source), job.plan.spans[source][1]
                for batch in self._read_batches(source, *offsets, keys):
                    history.topic_records.add_entries(batch.entries)
                    entry_count += len(batch.entries)
                    position = (start + batch.next_offset) // 2 if source == partition else middle
                    yield _DecodedBatch([], batch.undecodable_count, position)
            for entries in batch_entries(chain.from_iterable(map(history.read_entries, machines))):
                done_count = min(done_count + len(entries), entry_count)
                yield _DecodedBatch(entries, 0, middle + (end - middle) * done_count // entry_count)

    def _read_batches_to_end_time(
        self, partition: int, start_offset: int, end_offset: int
    ) -> Iterator[_DecodedBatch]:
        """Yield the batches up to the last one that has a record at or before ``--to``.

        Records can be out of time order. So after the first batch that is entirely past ``--to``,
        the remainder is only scanned, and is read again if it has such a record.
        """
        end_time = self._options.end
        skipped_from, required_until = None, None  # offsets
        for batch in self._read_batches(partition, start_offset, end_offset, self._machine_keys):
            is_required = end_time is None or any(
                entry.record.time <= end_time for entry in batch.entries
            )
            if skipped_from is None and (is_required or not batch.entries):
                yield batch
            elif skipped_from is None:
                skipped_from = batch.entries[0].offset
            elif is_required:
                required_until = batch.next_offset
        if skipped_from is not None and required_until is not None:
            yield from self._read_batches(
                partition, skipped_from, required_until, self._machine_keys
            )

    def _read_batches(
        self, partition: int, start_offset: int, end_offset: int, keys: Container[bytes] | None
    ) -> Iterator[_DecodedBatch]:
        """Yield the records with ``keys``, by default all, in batches of about ``BATCH_BYTES``."""
        records: list[ConsumedRecord] = []
        byte_count = 0
        for record in read_records(
            self._reader, partition, start_offset, end_offset, retry_through_outage
        ):
            byte_count += RECORD_OVERHEAD_BYTES
            if keys is None or record.key in keys:
                records.append(record)
                byte_count += record.serialized_value_size
            if byte_count >= BATCH_BYTES:
                yield _decode_batch(records, record.offset + 1)
                records, byte_count = [], 0
        yield _decode_batch(records, end_offset)

    def _update_outcomes(self, results: Results, outcomes: dict[str, MachineOutcome]) -> None:
        """Add the rows and alarm changes in ``results`` to their machines' ``outcomes``."""
        is_in_time_range, model_ids = self._options.is_in_time_range, self._options.models
        for row in results.rows:
            outcome = outcomes.get(row.machine)
            if outcome is None:
                outcome = outcomes[row.machine] = MachineOutcome(row.machine, row.time, row.time)
            if row.time > outcome.last:
                outcome.last = row.time
            elif row.time < outcome.first:
                outcome.first = row.time
            if is_in_time_range(row.time):
                outcome.rows += 1
                if row.model in model_ids or row.diagnosis_model in model_ids:
                    outcome.candidate_row_count += 1
                    used_ids = {row.model, row.diagnosis_model, *outcome.model_ids}
                    outcome.model_ids = [item for item in model_ids if item in used_ids]
        for row in results.late_rows:
            if row.machine in outcomes and is_in_time_range(row.time):
                outcomes[row.machine].late_count += 1
        for change in results.alarms:
            if change.machine in outcomes:
                update_alarm_intervals(outcomes[change.machine].alarms, change)

    def _filter_by_time_range(self, results: Results) -> Results:
        if self._options.start is None and self._options.end is None:
            return results
        is_in_time_range = self._options.is_in_time_range
        filtered_fields = {
            name: [item for item in getattr(results, name) if is_in_time_range(item.time)]
            for name in _TIMED_RESULT_FIELDS
        }
        return replace(results, **filtered_fields)


def retry_through_outage[Result](operation: Callable[[], Result]) -> Result:
    """Retry ``operation`` on transient errors for up to ``RETRY_TIMEOUT_SECONDS``."""
    return retry_with_timeout(operation, RETRY_TIMEOUT_SECONDS)


def _decode_batch(records: list[ConsumedRecord], next_offset: int) -> _DecodedBatch:
    entries, rejections = decode_records(records)
    return _DecodedBatch(entries, len(rejections), next_offset)
