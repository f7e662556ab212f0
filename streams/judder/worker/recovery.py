"""Rebuilds a machine's state as of just before a record, when its partition does not have it.

The state is the machine's latest snapshot in any partition, plus a replay of its later records.
If that snapshot is unreadable or missing, all of its records that Kafka retains are replayed, with
the baselines from the registry. The replay's results are discarded, because the owners of those
records' partitions write them.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from itertools import islice

from judder.backfill.scorer import LiveHistory, ReplayScorer
from judder.errors import FormatVersionError, RecordError
from judder.pipeline.episode.merging import merge_partial_states
from judder.pipeline.episode.resumption import resume_episode
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry
from judder.records.times import MILLISECOND
from judder.retry import RecordsExpiredError
from judder.storage.influx.results import query_latest_episode
from judder.storage.kafka.bulk_reader import BulkReader
from judder.storage.kafka.connection import KafkaUnavailableError
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.move_log import SCATTER_PERIOD
from judder.storage.kafka.snapshots import LocatedSnapshot, PartitionSnapshots, SnapshotId
from judder.worker.connections import WorkerConnections
from judder.worker.locator import MachineLocator

_REPLAY_BATCH_SIZE = 64  # in records, each of up to 900 KB


@dataclass
class MachineRecovery:
    """The plan for rebuilding one machine's state, and afterwards its result."""

    trigger_entry: LogEntry  # the first entry that the rebuilt state does not contain
    visited_partitions: set[int]  # those that have snapshots or chunks of the machine
    base_snapshot: LocatedSnapshot | None = None  # of this chunk topic; the replay continues it
    merged_ids: dict[int, SnapshotId] = field(default_factory=dict)  # of other partitions' states
    snapshot_error: str | None = None  # why the machine's snapshot could not be used
    replay_start_offsets: dict[int, int] = field(default_factory=dict)  # by partition
    last_partition: int | None = None  # of the latest measurement in the state
    replayed_count: int = 0  # measurements
    state: bytes | None = None  # the serialized result; None for a new machine

    def admit_for_replay(self, entry: LogEntry) -> bool:
        """Return whether ``entry`` must be replayed, and count it if so. Call in log order."""
        start_offset = self.replay_start_offsets.get(entry.partition)
        if start_offset is None or entry.offset < start_offset:
            return False
        if not self._is_before_trigger(entry) or self._is_in_base_snapshot(entry):
            return False
        if isinstance(entry.record, Event):
            # Every partition has a copy of an event, and only one copy may apply.
            return entry.partition == self.last_partition
        self.last_partition = entry.partition
        self.replayed_count += 1
        return True

    def _is_before_trigger(self, entry: LogEntry) -> bool:
        if entry.partition == self.trigger_entry.partition:
            return entry.offset < self.trigger_entry.offset
        return get_log_order(entry) < get_log_order(self.trigger_entry)

    def _is_in_base_snapshot(self, entry: LogEntry) -> bool:
        snapshot = self.base_snapshot
        if snapshot is None:
            return False
        if entry.partition == snapshot.partition:
            return snapshot.id.contains_entry(entry)
        if entry.partition in self.merged_ids:
            return self.merged_ids[entry.partition].contains_entry(entry)
        return (entry.appended or 0) < snapshot.id.appended


def get_log_order(entry: LogEntry) -> tuple[int, int]:
    """Return the key that orders entries across partitions: append time, then record time."""
    return entry.appended or 0, entry.record.time


def try_restore_snapshot(
    pipeline: Pipeline, partition: int, machine: str, data: bytes
) -> str | None:
    """Load a snapshot into ``pipeline``. Return None on success, or the cause if it is corrupt.

    Raises ``FormatVersionError`` for an unknown version, because rebuilding the state would
    overwrite a snapshot that a newer release can still use.
    """
    try:
        pipeline.restore(partition, machine, data)
    except FormatVersionError as error:
        raise FormatVersionError(f"the state of {machine!r}: {error.cause}", error.fix) from None
    except RecordError as error:
        return error.cause
    return None


def recover_machines(
    connections: WorkerConnections, locator: MachineLocator, trigger_entries: Sequence[LogEntry]
) -> list[MachineRecovery]:
    """Rebuild the state before each of ``trigger_entries``, which are of distinct machines.

    This makes one pass over the log for all of them. It writes nothing, so it is safe to retry.
    """
    locator.refresh(max(entry.appended or 0 for entry in trigger_entries))
    return _RecoveryPass(connections, locator).run(trigger_entries)


class _RecoveryPass:
    """One attempt at recovery, with a scratch pipeline that is discarded if the attempt fails."""

    def __init__(self, connections: WorkerConnections, locator: MachineLocator) -> None:
        self._connections = connections
        self._locator = locator
        self._pipeline = Pipeline(connections.registry.catalog)
        self._history = LiveHistory(connections.registry, connections.influx)
        self._snapshot_cache: dict[int, PartitionSnapshots] = {}  # by partition

    def run(self, trigger_entries: Sequence[LogEntry]) -> list[MachineRecovery]:
        """Plan each machine's recovery, replay the missing entries, and serialize the states."""
        recoveries = {entry.record.machine: self._plan_recovery(entry) for entry in trigger_entries}

        # The machines without a usable snapshot are scored as a backfill would score them.
        rebuilt_machines = {name for name, plan in recoveries.items() if plan.snapshot_error}
        start_offsets = [
            offset
            for machine in rebuilt_machines
            for offset in recoveries[machine].replay_start_offsets.values()
        ]
        scorer = ReplayScorer(
            self._connections.registry.catalog,
            self._history,
            max(start_offsets, default=0),
            is_live_topic=False,
        )
        with ExitStack() as readers:
            missing_entries = self._read_missing_entries(recoveries, readers)
            while batch := list(islice(missing_entries, _REPLAY_BATCH_SIZE)):
                self._pipeline.process(
                    [entry for entry in batch if entry.record.machine not in rebuilt_machines]
                )
                scorer.process(
                    [entry for entry in batch if entry.record.machine in rebuilt_machines]
                )

        for machine, recovery in recoveries.items():
            if machine not in rebuilt_machines:
                partition = recovery.trigger_entry.partition
                if state := self._pipeline.get_machine_state(partition, machine):
                    state.is_partial = False
                recovery.state = self._pipeline.snapshot(partition, machine)
                continue
            recovery.state = scorer.take_snapshot_before(recovery.trigger_entry)
            if not scorer.has_full_history(machine):
                # A partial replay cannot reproduce the episode that was announced. It is read from
                # InfluxDB, because a worker has no Read permission on the alarms topic.
                changes = query_latest_episode(self._connections.influx, machine)
                recovery.state = resume_episode(recovery.state, changes)
        return list(recoveries.values())

    def _plan_recovery(self, entry: LogEntry) -> MachineRecovery:
        """Load the machine's best snapshot, and set the replay's start in each partition."""
        machine, locator = entry.record.machine, self._locator
        snapshot_partitions = locator.get_snapshot_partitions(machine)
        active_partitions = locator.find_active_partitions(machine)
        is_active_elsewhere = bool(active_partitions - {entry.partition})
        recovery = MachineRecovery(entry, snapshot_partitions | active_partitions)

        if snapshot := self._select_snapshot(entry, snapshot_partitions):
            recovery.snapshot_error = try_restore_snapshot(
                self._pipeline, entry.partition, machine, snapshot.data
            )
            # A snapshot that was carried over from another topic contains no record of this one.
            if not recovery.snapshot_error and self._is_of_chunk_topic(snapshot):
                recovery.base_snapshot, recovery.last_partition = snapshot, snapshot.partition
                self._merge_if_partial(recovery, snapshot, snapshot_partitions)
        elif self._has_learned_before(entry) and not is_active_elsewhere:
            # The machine once had state, and no other worker is about to store it.
            recovery.snapshot_error = "its snapshot is missing"
            recovery.visited_partitions |= {
                baseline.stored.partition for baseline in self._history.list_baselines(machine)
            }

        offset_ranges = locator.offset_ranges
        if recovery.snapshot_error:
            partitions = {entry.partition, *recovery.visited_partitions} & offset_ranges.keys()
            recovery.visited_partitions = partitions
            recovery.replay_start_offsets = {
                partition: offset_ranges[partition].start for partition in partitions
            }
        elif recovery.base_snapshot or is_active_elsewhere:
            base_partitions = (
                {recovery.base_snapshot.partition} if recovery.base_snapshot else set()
            )
            start_offsets = {
                partition: locator.checkpoint_offsets[partition]
                for partition in active_partitions | base_partitions
            }
            base = recovery.base_snapshot
            if base and machine in self._load_snapshots(base.partition).stale_machines:
                start_offsets[base.partition] = base.id.offset + 1
            recovery.replay_start_offsets = {
                partition: max(offset, offset_ranges[partition].start)
                for partition, offset in start_offsets.items()
            }
        return recovery

    def _merge_if_partial(
        self, recovery: MachineRecovery, base: LocatedSnapshot, partitions: set[int]
    ) -> None:
        """If ``base`` is of a scattered machine, add what the other partitions have scored."""
        machine, target = recovery.trigger_entry.record.machine, recovery.trigger_entry.partition
        state = self._pipeline.get_machine_state(target, machine)
        if not (state and state.is_partial):
            return
        others = {
            partition: snapshot
            for partition in partitions - {base.partition}
            if (snapshot := self._load_snapshots(partition).latest.get(machine))
            and snapshot.id.appended >= base.id.appended - SCATTER_PERIOD
        }
        with suppress(RecordError):  # a damaged snapshot is reported by its own partition
            merged = merge_partial_states([base.data, *(item.data for item in others.values())])
            self._pipeline.restore(target, machine, merged)
            recovery.merged_ids = {partition: item.id for partition, item in others.items()}

    def _select_snapshot(
        self, entry: LogEntry, partitions: Iterable[int]
    ) -> LocatedSnapshot | None:
        """Return the latest snapshot in ``partitions``, preferring one that precedes ``entry``."""
        machine, append_time = entry.record.machine, entry.appended or 0
        # The worker of a partition that the machine moved to later may be ahead of this one. Its
        # snapshot then already contains `entry`, and cannot be used to score it.
        later_partitions = {
            move.partition
            for move in self._connections.move_log.moves.get(machine, ())
            if (move.appended, move.time) > get_log_order(entry)
        }
        candidates = [
            LocatedSnapshot(partition, snapshot.id, snapshot.data)
            for partition in partitions
            if (snapshot := self._load_snapshots(partition).latest.get(machine))
            and not (partition in later_partitions and snapshot.id.appended >= append_time)
        ]

        def rank_snapshot(candidate: LocatedSnapshot) -> tuple[bool, bool, int]:
            snapshot_time = candidate.id.appended
            return self._is_of_chunk_topic(candidate), snapshot_time <= append_time, snapshot_time

        return max(candidates, key=rank_snapshot, default=None)

    def _is_of_chunk_topic(self, snapshot: LocatedSnapshot) -> bool:
        return snapshot.id.topic_id == self._connections.chunk_topic.id

    def _has_learned_before(self, entry: LogEntry) -> bool:
        """Return whether the machine had a baseline in the registry before ``entry`` arrived."""
        learned_at = self._connections.move_log.learned_at.get(entry.record.machine)
        return learned_at is not None and learned_at < (entry.appended or 0)

    def _load_snapshots(self, partition: int) -> PartitionSnapshots:
        if partition not in self._snapshot_cache:
            self._snapshot_cache |= self._connections.load_snapshots([partition])
        return self._snapshot_cache[partition]

    def _read_missing_entries(
        self, recoveries: Mapping[str, MachineRecovery], readers: ExitStack
    ) -> Iterator[LogEntry]:
        """Yield the entries to replay, in log order.

        Each is relabeled with its machine's new partition, by which the pipeline keys its state.
        """
        recoveries_by_partition: dict[int, list[MachineRecovery]] = {}
        for recovery in recoveries.values():
            trigger = recovery.trigger_entry
            for partition, start_offset in recovery.replay_start_offsets.items():
                if partition != trigger.partition or start_offset < trigger.offset:
                    recoveries_by_partition.setdefault(partition, []).append(recovery)
        streams = [
            self._read_partition(partition, partition_recoveries, readers)
            for partition, partition_recoveries in recoveries_by_partition.items()
        ]
        for entry in heapq.merge(*streams, key=get_log_order):
            recovery = recoveries[entry.record.machine]
            if recovery.admit_for_replay(entry):
                new_partition = recovery.trigger_entry.partition
                yield LogEntry(entry.record, entry.appended, new_partition, entry.offset)

    def _read_partition(
        self, partition: int, recoveries: Sequence[MachineRecovery], readers: ExitStack
    ) -> Iterator[LogEntry]:
        """Yield these machines' entries in ``partition``, at least up to their trigger entries."""
        connections = self._connections
        reader = BulkReader(connections.settings, connections.chunk_topic.name)
        readers.enter_context(closing(reader))
        keys = {recovery.trigger_entry.record.machine.encode() for recovery in recoveries}
        last_trigger_time = max(recovery.trigger_entry.appended or 0 for recovery in recoveries)
        offset = min(recovery.replay_start_offsets[partition] for recovery in recoveries)
        end_offset = self._locator.offset_ranges[partition].end
        while offset < end_offset:
            try:
                records, offset = reader.fetch(partition, offset, end_offset)
            except RecordsExpiredError as error:
                # Make the error transient: the next attempt reads from the new start offset.
                raise KafkaUnavailableError(error.cause) from None
            connections.activity.record_activity()
            entries, _ = decode_records(record for record in records if record.key in keys)
            yield from entries
            if records and records[-1].timestamp * MILLISECOND > last_trigger_time:
                return
