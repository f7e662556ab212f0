"""Finds the partitions that hold a machine's snapshots or its not yet checkpointed chunks."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing

from judder.records.chunk import Event
from judder.records.times import MILLISECOND
from judder.storage.kafka.bulk_reader import BulkReader
from judder.storage.kafka.consumer_group import get_committed_offsets
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.snapshots import CHECKPOINT_MARKER, parse_snapshot_key
from judder.storage.kafka.types import ConsumedRecord, OffsetRange
from judder.worker.connections import WorkerConnections
from judder.worker.partition_state import PartitionState


class MachineLocator:
    """An incremental index of machines over all partitions of the state and chunk topics.

    It reads only in ``refresh``, and reads each record once, so it costs nothing while no new
    machine appears. It skips the records that this worker has scored, which ``local_states``
    already describe.
    """

    def __init__(
        self, connections: WorkerConnections, local_states: Mapping[int, PartitionState]
    ) -> None:
        self._connections = connections
        self._local_states = local_states
        self._partitions = range(connections.chunk_topic.partition_count)
        self._snapshot_partitions: dict[str, set[int]] = defaultdict(set)  # by machine
        # The following are all by partition.
        self.checkpoint_offsets: dict[int, int] = {}  # all earlier records are in snapshots
        self.offset_ranges: dict[int, OffsetRange] = {}  # what the chunk topic retains
        self._next_state_offsets = dict.fromkeys(self._partitions, 0)
        self._next_chunk_offsets = dict.fromkeys(self._partitions, 0)
        self._last_append_times = dict.fromkeys(self._partitions, 0)  # of the last chunk read, ns
        # The latest offset of each record key that occurs after the checkpoint.
        self._latest_offsets: list[dict[bytes | None, int]] = [{} for _ in self._partitions]

    def refresh(self, until_append_time: int) -> None:
        """Index every snapshot key, and every chunk up to ``until_append_time`` (ns)."""
        if not self.checkpoint_offsets:
            # Start from the committed offsets, because Judder 0.1.0 wrote no checkpoint markers.
            committed_offsets = get_committed_offsets(self._connections.settings)
            self.checkpoint_offsets = dict.fromkeys(self._partitions, 0) | committed_offsets
        self._index_state_topic()
        self.offset_ranges = self._connections.get_offset_ranges(self._partitions)
        self._skip_checkpointed_chunks()
        self._index_chunk_topic(until_append_time)

    def get_snapshot_partitions(self, machine: str) -> set[int]:
        """Return the partitions in which a snapshot of ``machine`` was stored."""
        return self._snapshot_partitions.get(machine, set())

    def find_active_partitions(self, machine: str) -> set[int]:
        """Return the partitions with uncheckpointed chunks of ``machine``, or its local state."""
        key = machine.encode()
        return {
            partition for partition in self._partitions if key in self._latest_offsets[partition]
        } | {
            partition
            for partition, state in self._local_states.items()
            if machine in state.machine_positions
        }

    def _index_state_topic(self) -> None:
        connections = self._connections
        topic = connections.settings.get_topic_name("state")
        for record in connections.reader.read_to_end(topic, dict(self._next_state_offsets)):
            partition = record.partition
            if record.value is not None and (parsed_key := parse_snapshot_key(record.key)):
                snapshot_id, _ = parsed_key
                if snapshot_id.machine != CHECKPOINT_MARKER:
                    self._snapshot_partitions[snapshot_id.machine].add(partition)
                elif snapshot_id.topic_id == connections.chunk_topic.id:
                    self.checkpoint_offsets[partition] = max(
                        self.checkpoint_offsets[partition], snapshot_id.offset + 1
                    )
            self._next_state_offsets[partition] = record.offset + 1
            connections.activity.record_activity()

    def _skip_checkpointed_chunks(self) -> None:
        """Advance past chunks that need no index, and drop the keys that are now in snapshots."""
        for partition, offset_range in self.offset_ranges.items():
            checkpoint_offset = self.checkpoint_offsets[partition]
            local_state = self._local_states.get(partition)
            self._next_chunk_offsets[partition] = max(
                self._next_chunk_offsets[partition],
                offset_range.start,
                checkpoint_offset,
                local_state.position if local_state else 0,
            )
            self._latest_offsets[partition] = {
                key: offset
                for key, offset in self._latest_offsets[partition].items()
                if offset >= checkpoint_offset
            }

    def _index_chunk_topic(self, until_append_time: int) -> None:
        connections = self._connections
        with closing(BulkReader(connections.settings, connections.chunk_topic.name)) as reader:
            while unread_ranges := self._get_unread_ranges(until_append_time):
                for partition, (records, next_offset) in reader.fetch_any(unread_ranges).items():
                    latest_offsets = self._latest_offsets[partition]
                    for record in records:
                        if record.key in latest_offsets or _is_measurement(record):
                            latest_offsets[record.key] = record.offset
                        self._last_append_times[partition] = record.timestamp * MILLISECOND
                    end_offset = unread_ranges[partition].end
                    self._next_chunk_offsets[partition] = min(next_offset, end_offset)
                connections.activity.record_activity()

    def _get_unread_ranges(self, until_append_time: int) -> dict[int, OffsetRange]:
        return {
            partition: OffsetRange(self._next_chunk_offsets[partition], offset_range.end)
            for partition, offset_range in self.offset_ranges.items()
            if self._next_chunk_offsets[partition] < offset_range.end
            and self._last_append_times[partition] <= until_append_time
        }


def _is_measurement(record: ConsumedRecord) -> bool:
    """Return False for an event, which is copied to every partition and so locates no machine."""
    entries, _ = decode_records([record])
    return any(not isinstance(entry.record, Event) for entry in entries)
