"""Scoring and checkpointing of a worker's partitions, from one rebalance to the next."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from judder.errors import InputError, JudderError
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import LogEntry
from judder.records.rejection import Rejection
from judder.records.times import MILLISECOND
from judder.retry import RetryInterruptedError
from judder.storage.kafka.consumer_group import get_committed_offsets
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.topics import check_topics
from judder.storage.kafka.types import OutgoingRecord
from judder.worker.admission import MachineAdmission
from judder.worker.connections import WorkerConnections
from judder.worker.metrics import WorkerCounters
from judder.worker.notes import build_note_annotations
from judder.worker.partition_state import PartitionState
from judder.worker.promotion import PromotionHandler, RecordsByPartition, split_at_signals
from judder.worker.result_writer import write_results

MIN_CHECKPOINT_INTERVAL_SECONDS = 5.0
MAX_CHECKPOINT_INTERVAL_SECONDS = 30.0
# Between those limits, the interval grows with the number of changed machines to keep this rate.
TARGET_SNAPSHOTS_PER_SECOND = 100
# A checkpoint blocks scoring, so it includes no further partition once it has this many snapshots.
SNAPSHOTS_PER_CHECKPOINT = 1000
log = logging.getLogger("judder")


class PartitionAssignment:
    """The pipeline and the progress of the partitions that a worker owns between two rebalances.

    ``process_batch`` and ``finish`` block, and must run on the same thread.
    """

    def __init__(self, connections: WorkerConnections, counters: WorkerCounters) -> None:
        self.partitions: dict[int, PartitionState] = {}  # those that have delivered a record
        self._connections = connections
        self._counters = counters
        self._stop_event = threading.Event()
        self._pipeline = Pipeline(
            connections.registry.catalog, partitions=connections.chunk_topic.partition_count
        )
        self._admission = MachineAdmission(
            connections, self._pipeline, self.partitions, self._stop_event
        )
        self._promotions = PromotionHandler(
            connections, self._pipeline, self._admission, self._stop_event
        )
        # Set when a write is abandoned. The state in memory may then be ahead of the written
        # results, so storing it or committing an offset would lose those results.
        self._is_interrupted = False
        self._seek_offsets: dict[int, int] = {}

    def process_batch(self, batch: RecordsByPartition) -> dict[int, int]:
        """Score ``batch`` and write its results, then take any checkpoint that is due.

        Returns the offsets that have become safe to commit, by partition.
        """
        if self._is_interrupted:
            return {}
        try:
            for part, signals in split_at_signals(batch):
                self._score_batch(part)
                for signal in signals:
                    self._promotions.apply_signal(signal, self.partitions[signal.partition])
            return self._take_checkpoint(self._select_due_partitions())
        except RetryInterruptedError:
            self._is_interrupted = True
            return {}

    def finish(self) -> dict[int, int] | None:
        """Take the final checkpoint, and return the offset to commit for every partition.

        Returns None if an outage interrupted this checkpoint or an earlier write.
        """
        if self._is_interrupted:
            return None
        try:
            self._take_checkpoint(self._list_dirty_partitions())
        except RetryInterruptedError:
            return None
        return {partition: state.checkpoint_offset for partition, state in self.partitions.items()}

    def stop_retrying(self) -> None:
        """Make every call to Kafka or InfluxDB give up when it fails. Thread-safe."""
        self._stop_event.set()

    def pop_seek_offsets(self) -> dict[int, int]:
        """Return, once, the offsets to seek to because all earlier records are checkpointed."""
        seek_offsets, self._seek_offsets = self._seek_offsets, {}
        return seek_offsets

    def _score_batch(self, batch: RecordsByPartition) -> None:
        """Score a batch and write its results.

        1. Load the stored state of each partition that delivers its first records.
        2. Detect records that retention deleted before they were scored.
        3. Decode the records that no checkpoint contains yet.
        4. Read the registry as far as the newest record needs.
        5. Restore each machine's state, score its records, and write the rows and alarms.
        6. Advance the partitions' positions. This is last, because a checkpoint treats every
           record before the position as written.
        """
        if new_partitions := batch.keys() - self.partitions.keys():
            self._retry(lambda: self._open_partitions(new_partitions, batch))

        loss_reports = self._detect_retention_losses(batch)

        entries_by_partition, decode_rejections = self._decode_batch(batch)

        latest_append_time = max(records[-1].timestamp for records in batch.values()) * MILLISECOND
        self._retry(lambda: self._connections.registry.refresh_until(latest_append_time))

        rejections = loss_reports + decode_rejections
        rounds = self._admission.split_into_rounds(entries_by_partition)
        for entries, state_reports, stateless_events in rounds:
            results = self._pipeline.process(entries)
            catalog = self._connections.registry.catalog
            results.annotations += build_note_annotations(stateless_events, catalog)
            rejection_count = write_results(
                self._connections, entries, results, rejections + state_reports, self._stop_event
            )
            self._counters.add_batch(results, rejection_count - len(loss_reports))
            rejections, loss_reports = [], []  # the first round has written them

        for partition, records in batch.items():
            self.partitions[partition].position = records[-1].offset + 1
            self.partitions[partition].append_time = records[-1].timestamp * MILLISECOND

    def _take_checkpoint(self, states: Sequence[PartitionState]) -> dict[int, int]:
        """Store the state of these partitions.

        1. Serialize each machine that has changed since the last checkpoint.
        2. Write those snapshots, and wait until Kafka acknowledges them.
        3. Write each partition's checkpoint marker, and tombstones for the superseded snapshots.
           As this follows step 2, a crash cannot leave a machine without a complete snapshot, or
           a marker that is ahead of the snapshots.
        4. Return the offsets that the caller may now commit, by partition.
        """
        snapshots_by_state = {state: state.take_snapshots(self._pipeline) for state in states}

        self._write_state_records(
            [
                record
                for state, snapshots in snapshots_by_state.items()
                for snapshot in snapshots
                for record in snapshot.id.build_records(state.partition, snapshot.data)
            ]
        )

        self._write_state_records(
            [
                record
                for state, snapshots in snapshots_by_state.items()
                for record in state.finish_checkpoint([snapshot.id for snapshot in snapshots])
            ]
        )

        return {state.partition: state.checkpoint_offset for state in states}

    def _open_partitions(self, partitions: set[int], batch: RecordsByPartition) -> None:
        """Load the committed offsets and the snapshots of ``partitions``.

        This runs after their first fetch. That fetch starts at a committed offset, so the
        snapshots read here cannot be older than its records.
        """
        connections = self._connections
        topic = check_topics(connections.settings)
        if topic.id != connections.chunk_topic.id:
            raise InputError(
                f"the topic {topic.name} was deleted and recreated", "Restart the worker."
            )
        committed_offsets = get_committed_offsets(connections.settings)
        snapshots = connections.load_snapshots(partitions)
        # Kafka expires the offsets of a group that is idle for a week. The consumer then starts at
        # the oldest record, and the marker says how far it can skip.
        markers = {
            partition: marker
            for partition in partitions
            if partition not in committed_offsets
            and (marker := snapshots[partition].checkpoint_marker)
        }
        if markers:
            for partition, offset_range in connections.get_offset_ranges(markers).items():
                if batch[partition][-1].offset < markers[partition].offset < offset_range.end:
                    self._seek_offsets[partition] = markers[partition].offset
        for partition in partitions:
            start_offset = min(committed_offsets.get(partition, 0), batch[partition][0].offset)
            state = PartitionState(partition, topic.id, snapshots[partition], start_offset)
            self.partitions[partition] = state
            self._pipeline.reserve(
                partition,
                {machine: snapshot.data for machine, snapshot in state.unrestored.items()},
            )

    def _detect_retention_losses(self, batch: RecordsByPartition) -> list[Rejection]:
        """Log, count and return a report for each range that retention deleted unscored.

        The consumer skips such records without an error. Transaction markers also leave gaps in
        the offsets, so only the part of a gap before the partition's start offset is a loss.
        """
        gap_starts = {}
        for partition, records in batch.items():
            state = self.partitions[partition]
            expected_offset = max(state.position, state.scored_before)
            if records[0].offset > expected_offset:
                gap_starts[partition] = expected_offset
        if not gap_starts:
            return []
        offset_ranges = self._retry(lambda: self._connections.get_offset_ranges(gap_starts))
        reports = []
        for partition, gap_start in gap_starts.items():
            first_record = batch[partition][0]
            lost_count = min(offset_ranges[partition].start, first_record.offset) - gap_start
            if lost_count > 0:
                # The blind spot scan parses "retention deleted N records" from the stored reason.
                reason = (
                    f"retention deleted {lost_count:,} records of {first_record.topic}, partition "
                    f"{partition}, starting at offset {gap_start:,}, before they were scored. Add "
                    "workers, or raise `judder setup --retention` and `--retention-size`."
                )
                log.error("DATA LOST: %s", reason)
                self._counters.lost += lost_count
                append_time = first_record.timestamp * MILLISECOND
                reports.append(
                    Rejection(reason, first_record.topic, partition, gap_start, append_time)
                )
        return reports

    def _decode_batch(
        self, batch: RecordsByPartition
    ) -> tuple[list[list[LogEntry]], list[Rejection]]:
        """Return each partition's decoded entries, and the rejections of undecodable records."""
        entries_by_partition, rejections = [], []
        for partition, records in batch.items():
            state = self.partitions[partition]
            if records[0].offset < state.position:
                raise JudderError(
                    f"Kafka has lost records of {records[0].topic} that it had acknowledged: "
                    f"partition {partition} went back from offset {state.position:,} to "
                    f"{records[0].offset:,}",
                    "Restart the worker. A cluster of three brokers prevents this.",
                )
            state.append_time = records[0].timestamp * MILLISECOND
            entries, partition_rejections = decode_records(state.skip_checkpointed(records))
            entries_by_partition.append(entries)
            rejections += partition_rejections
        return entries_by_partition, rejections

    def _list_dirty_partitions(self) -> list[PartitionState]:
        """Return the partitions that have scored records since their last checkpoint."""
        return [
            state for state in self.partitions.values() if state.position > state.checkpoint_offset
        ]

    def _select_due_partitions(self) -> list[PartitionState]:
        """Return the partitions to checkpoint now, starting with the longest overdue."""
        dirty_states = self._list_dirty_partitions()
        changed_count = sum(len(state.changed_machines) for state in dirty_states)
        interval = max(MIN_CHECKPOINT_INTERVAL_SECONDS, changed_count / TARGET_SNAPSHOTS_PER_SECOND)
        cutoff_time = time.monotonic() - min(interval, MAX_CHECKPOINT_INTERVAL_SECONDS)
        due_states, snapshot_count = [], 0
        for state in sorted(dirty_states, key=lambda state: state.checkpoint_time):
            if state.checkpoint_time > cutoff_time or snapshot_count >= SNAPSHOTS_PER_CHECKPOINT:
                break
            due_states.append(state)
            snapshot_count += len(state.changed_machines)
        return due_states

    def _write_state_records(self, records: Sequence[OutgoingRecord]) -> None:
        self._retry(lambda: self._connections.state_writer.write(records))

    def _retry[Result](self, operation: Callable[[], Result]) -> Result:
        return self._connections.retry(operation, self._stop_event)
