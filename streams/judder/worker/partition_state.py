"""The progress of one partition, and the bookkeeping of its machines' snapshots."""

import time
from collections.abc import Sequence

from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry
from judder.records.times import MILLISECOND
from judder.storage.kafka.snapshots import (
    CHECKPOINT_MARKER,
    PartitionSnapshots,
    SnapshotId,
    StoredSnapshot,
)
from judder.storage.kafka.types import ConsumedRecord, OutgoingRecord
from judder.worker.snapshot_chains import SnapshotChains

_MARKER_DATA = b"\n"  # a marker's key holds all its information; None would be a tombstone


class PartitionState:
    """Tracks how far a partition is scored and checkpointed, and which machines need a snapshot.

    ``checkpoint_offset <= position`` always holds, and only ``checkpoint_offset`` is committed.
    """

    def __init__(
        self, partition: int, topic_id: str, snapshots: PartitionSnapshots, start_offset: int
    ) -> None:
        self.partition = partition
        self.position = start_offset  # the results of all earlier records are written
        self.checkpoint_offset = start_offset  # all earlier records are also in stored snapshots
        self.checkpoint_time = time.monotonic()
        # In ns, of the record at `position`, or of the one before it until that record is fetched.
        self.append_time = 0
        # Since the last checkpoint, each with its updated sensors, or with None after an event.
        self.changed_machines: dict[str, set[str] | None] = {}
        # How far earlier workers got. This can exceed the committed offset, because a worker can
        # crash between a checkpoint and its commit, and because committed offsets expire.
        self.scored_before = snapshots.scored_before
        self._initial_marker = snapshots.checkpoint_marker
        # The snapshots that are not loaded into the pipeline yet. One that was carried over from
        # another topic may be stored in several partitions, so it is left to recovery.
        self.unrestored = {
            machine: snapshot
            for machine, snapshot in snapshots.latest.items()
            if snapshot.id.topic_id == topic_id
        }
        # For each machine with state here: the offset and append time (ns) that it has reached.
        self.machine_positions = {
            machine: (snapshot.id.offset, snapshot.id.appended)
            for machine, snapshot in self.unrestored.items()
        }
        self.stale_machines = snapshots.stale_machines
        self._topic_id = topic_id
        self._chains = SnapshotChains(topic_id)
        self._stored_ids = snapshots.snapshot_ids

    def skip_checkpointed(self, records: Sequence[ConsumedRecord]) -> Sequence[ConsumedRecord]:
        """Return the ``records`` that come after an earlier worker's last checkpoint.

        The append time is compared too, because a broker that loses the end of its log assigns the
        same offsets again.
        """
        marker = self._initial_marker
        if marker is None or records[0].offset > marker.offset:
            return records
        return [
            record
            for record in records
            if record.offset > marker.offset or record.timestamp * MILLISECOND > marker.appended
        ]

    def is_in_snapshot(self, entry: LogEntry) -> bool:
        """Return whether the unrestored snapshot of the entry's machine already contains it."""
        snapshot = self.unrestored.get(entry.record.machine)
        return snapshot is not None and snapshot.id.contains_entry(entry)

    def mark_changed(self, entry: LogEntry) -> None:
        """Record that ``entry`` is about to be scored, so that its machine needs a new snapshot."""
        record, append_time = entry.record, entry.appended or 0
        machine, changed_machines = record.machine, self.changed_machines
        if isinstance(record, Event):
            changed_machines[machine] = None
        elif machine not in changed_machines:
            changed_machines[machine] = {record.sensor}
        elif (sensors := changed_machines[machine]) is not None:
            sensors.add(record.sensor)
        if (previous := self.machine_positions.get(machine)) and previous[1] > append_time:
            append_time = previous[1]
        self.machine_positions[machine] = entry.offset, append_time

    def mark_recovered(self, machine: str) -> None:
        """Record that the machine's state no longer derives from this partition's snapshot."""
        self.unrestored.pop(machine, None)
        self._chains.end_chain(machine)

    def take_snapshots(self, pipeline: Pipeline) -> list[StoredSnapshot]:
        """Serialize each changed machine that has state in ``pipeline``."""
        snapshots = []
        for machine, sensors in self.changed_machines.items():
            if state := pipeline.get_machine_state(self.partition, machine):
                _, append_time = self.machine_positions[machine]
                snapshots.append(
                    self._chains.take_snapshot(
                        machine, state, sensors, self.position - 1, append_time
                    )
                )
        return snapshots

    def finish_checkpoint(self, snapshot_ids: Sequence[SnapshotId]) -> list[OutgoingRecord]:
        """Advance ``checkpoint_offset``, and return the marker and tombstones to write.

        Call this only after Kafka has acknowledged the snapshots in ``snapshot_ids``. Only older
        snapshots get a tombstone, so a worker that resumes after a freeze cannot delete the newer
        state of its successor. A delta supersedes nothing.
        """
        marker_id = SnapshotId(
            CHECKPOINT_MARKER,
            self._topic_id,
            self.position - 1,
            self.append_time,
            1,
            self._chains.writer_id,
        )
        records = list(marker_id.build_records(self.partition, _MARKER_DATA))
        for new_id in (*snapshot_ids, marker_id):
            stored_ids = self._stored_ids[new_id.machine]
            if new_id.parent_offset is not None:
                stored_ids.add(new_id)
                continue
            new_key = new_id.get_sort_key(self._topic_id)
            older_ids = [
                stored_id
                for stored_id in stored_ids
                if stored_id.get_sort_key(self._topic_id) < new_key
            ]
            stored_ids.difference_update(older_ids)
            stored_ids.add(new_id)
            for older_id in older_ids:
                records += older_id.build_records(self.partition, None)
        # A changed machine without a snapshot has no state, because all its records were rejected.
        for machine in self.changed_machines.keys() - {new_id.machine for new_id in snapshot_ids}:
            self.machine_positions.pop(machine, None)
        self.changed_machines.clear()
        self.checkpoint_offset, self.checkpoint_time = self.position, time.monotonic()
        return records
