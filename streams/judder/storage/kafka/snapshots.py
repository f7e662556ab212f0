"""Snapshots of machine state on the compacted state topic.

A snapshot lies in the partition with the same number as its machine's chunks. Its key contains the
offset that the state has reached, and the complete snapshot with the highest offset wins. So a
worker that resumes after a freeze cannot replace new state with old. A worker writes the tombstone
of a key only when it knows that a complete snapshot with a higher offset is stored.

A snapshot may be stored as a delta of the same writer's previous one. Readers get it merged. It is
an orphan if another worker has deleted the start of its chain, which only a freeze can cause.

Each checkpoint ends with a marker, which is stored as the snapshot of a machine with an empty name.
It records how far the partition is scored, and outlives the consumer group's committed offsets. It
is ignored while its writer has an orphan that is newer than that machine's latest snapshot.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import closing
from typing import Annotated, NamedTuple

import msgspec
from kafka.partitioner import murmur2

from judder.errors import RecordError
from judder.records.chunk import LogEntry
from judder.records.limits import MAX_RECORD_BYTES
from judder.records.snapshot_delta import apply_deltas
from judder.records.versioning import DECODE_ERRORS, check_version
from judder.settings import Settings
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.types import OutgoingRecord

VERSION = 1
CHECKPOINT_MARKER = ""  # the machine name of a checkpoint marker; no real machine has it
SEED_OFFSET = -1  # the offset of a snapshot that contains no record of its chunk topic
PART_BYTES = MAX_RECORD_BYTES - 10_000  # a larger snapshot is split into parts of this size


class SnapshotId(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Identifies a snapshot. Each part's key is the JSON ``[version, id, part_index]``."""

    machine: str
    topic_id: str  # of the chunk topic; an offset has no meaning in any other topic
    offset: int  # of the last record that the state contains
    # The latest append time of the machine's records, in ns. It is needed because a broker that
    # loses the end of its log assigns the same offsets again, to later records.
    appended: int
    part_count: Annotated[int, msgspec.Meta(ge=1, le=10_000)]
    # Distinguishes what two workers wrote at the same offset. Outside a worker, and before deltas
    # existed, it is the checksum of a snapshot with several parts, or else 0.
    writer_id: int
    parent_offset: int | None = None  # for a delta, that of the snapshot which it continues

    @classmethod
    def from_data(
        cls,
        machine: str,
        topic_id: str,
        offset: int,
        appended: int,
        data: bytes,
        writer_id: int = 0,
        parent_offset: int | None = None,
    ) -> SnapshotId:
        part_count = max(1, -(-len(data) // PART_BYTES))
        writer_id = writer_id or (zlib.crc32(data) if part_count > 1 else 0)
        return cls(machine, topic_id, offset, appended, part_count, writer_id, parent_offset)

    def get_sort_key(self, topic_id: str) -> tuple[bool, int, int, int]:
        """Order snapshots from old to new. Those of the chunk topic ``topic_id`` are the newest."""
        return self.topic_id == topic_id, self.appended, self.offset, self.writer_id

    def contains_entry(self, entry: LogEntry) -> bool:
        """Return whether the snapshot includes ``entry``, a record of the same partition."""
        return entry.offset <= self.offset and (entry.appended or 0) <= self.appended

    def build_records(self, partition: int, data: bytes | None) -> Iterator[OutgoingRecord]:
        """Yield the records that store ``data``, or the tombstones if ``data`` is None."""
        for index in range(self.part_count):
            value = data and data[index * PART_BYTES : (index + 1) * PART_BYTES]
            yield OutgoingRecord(_encode_key((VERSION, self, index)), value, partition)


class StoredSnapshot(NamedTuple):
    """A complete snapshot."""

    id: SnapshotId
    data: bytes


class LocatedSnapshot(NamedTuple):
    """A complete snapshot, and the partition that stores it."""

    partition: int
    id: SnapshotId
    data: bytes


class PartitionSnapshots(NamedTuple):
    """The contents of one partition of the state topic."""

    latest: dict[str, StoredSnapshot]  # by machine
    snapshot_ids: dict[str, set[SnapshotId]]  # by machine, all that have no tombstone yet
    checkpoint_marker: SnapshotId | None = None  # of the latest checkpoint in this chunk topic
    # Every record before this offset is scored. Without a marker, it follows from the snapshots.
    scored_before: int = 0
    # The machines whose latest snapshot may lack records before the committed offset, because a
    # newer one is an orphan.
    stale_machines: Set[str] = frozenset()


_encode_key = msgspec.json.Encoder().encode
_decode_key = msgspec.json.Decoder(tuple[int, SnapshotId, int]).decode


def load_snapshots(
    reader: KafkaReader, partitions: Iterable[int], topic_id: str
) -> dict[int, PartitionSnapshots]:
    """Read these partitions of the state topic. ``topic_id`` is the current chunk topic's id."""
    stored: dict[int, dict[SnapshotId, dict[int, bytes]]] = {number: {} for number in partitions}
    for record in reader.read_all(reader.settings.get_topic_name("state"), list(stored)):
        if key := parse_snapshot_key(record.key):
            snapshot_id, index = key
            parts = stored[record.partition].setdefault(snapshot_id, {})
            if record.value is not None:
                parts[index] = record.value
            else:
                parts.pop(index, None)
                if not parts:
                    del stored[record.partition][snapshot_id]
    return {partition: _select_latest(parts, topic_id) for partition, parts in stored.items()}


def load_latest_snapshots(
    reader: KafkaReader, partition_count: int, topic_id: str
) -> dict[str, LocatedSnapshot]:
    """Return each machine's latest snapshot in any partition.

    A machine that has changed partition leaves an older snapshot behind.
    """
    latest: dict[str, LocatedSnapshot] = {}
    for partition in range(partition_count):
        snapshots = load_snapshots(reader, [partition], topic_id)[partition]
        for machine, (snapshot_id, data) in snapshots.latest.items():
            sort_key = snapshot_id.get_sort_key(topic_id)
            if machine not in latest or sort_key > latest[machine].id.get_sort_key(topic_id):
                latest[machine] = LocatedSnapshot(partition, snapshot_id, data)
    return latest


def list_stored_machines(settings: Settings) -> set[str]:
    """Return the machines that have a snapshot. This reads the entire state topic."""
    with closing(KafkaReader(settings)) as reader:
        return {
            machine
            for partition in reader.list_partitions(settings.get_topic_name("state"))
            for machine in load_snapshots(reader, [partition], topic_id="")[partition].latest
        }


def build_seed_records(
    machine: str, data: bytes, topic_id: str, partition: int
) -> Iterator[OutgoingRecord]:
    """Yield the records that give a machine its state in a new chunk topic.

    The machine then accepts events before it has sent a chunk to that topic.
    """
    snapshot_id = SnapshotId.from_data(machine, topic_id, SEED_OFFSET, 0, data)
    return snapshot_id.build_records(partition, data)


def compute_default_partition(key: bytes, partition_count: int) -> int:
    """Return the partition to which a ``Gateway`` sends records with this key.

    Other producers may choose another partition, and the machine's state then moves there.
    """
    return int(murmur2(key) & 0x7FFFFFFF) % partition_count


def parse_snapshot_key(key: bytes | None) -> tuple[SnapshotId, int] | None:
    """Return the snapshot id and part index, or None for another key, such as the notifier's.

    Raises ``RecordError`` if a newer version of Judder wrote the key.
    """
    if not key or not key.startswith(b"["):
        return None
    version = key[1:].partition(b",")[0]
    if version.isdigit() and len(version) < 9:
        try:
            check_version("snapshot", int(version), VERSION)
        except RecordError as error:
            raise RecordError(f"on the state topic, {error.cause}", error.fix) from None
    try:
        _, snapshot_id, index = _decode_key(key)
    except DECODE_ERRORS:
        return None
    return (snapshot_id, index) if 0 <= index < snapshot_id.part_count else None


def _select_latest(
    parts_by_id: dict[SnapshotId, dict[int, bytes]], topic_id: str
) -> PartitionSnapshots:
    """Find each machine's latest complete snapshot, and the latest marker that can be trusted."""
    snapshot_ids: dict[str, set[SnapshotId]] = defaultdict(set)
    latest_ids: dict[str, SnapshotId] = {}
    parents: dict[SnapshotId, SnapshotId | None] = {}  # of each snapshot whose chain is complete
    chain_links: dict[tuple[str, int, int], SnapshotId] = {}  # by machine, writer and offset
    markers, orphans = [], []
    for item in sorted(parts_by_id, key=lambda item: item.get_sort_key(topic_id)):
        snapshot_ids[item.machine].add(item)
        if len(parts_by_id[item]) < item.part_count:
            continue
        if item.machine == CHECKPOINT_MARKER:
            markers.append(item)
            continue
        parent = None
        if item.parent_offset is not None:
            parent = chain_links.get((item.machine, item.writer_id, item.parent_offset))
            if parent is None:
                orphans.append(item)
                continue
        parents[item], latest_ids[item.machine] = parent, item
        chain_links[item.machine, item.writer_id, item.offset] = item

    def is_superseded(orphan: SnapshotId) -> bool:
        latest_id = latest_ids.get(orphan.machine)
        position = orphan.get_sort_key(topic_id)[:3]
        return latest_id is not None and latest_id.get_sort_key(topic_id)[:3] >= position

    orphans = [item for item in orphans if item.topic_id == topic_id and not is_superseded(item)]
    stale_machines = {item.machine for item in orphans}
    orphan_writers = {item.writer_id for item in orphans}
    markers = [
        item
        for item in markers
        if item.topic_id == topic_id and item.writer_id not in orphan_writers
    ]
    current_ids = [item for item in latest_ids.values() if item.topic_id == topic_id]
    last_offset = min(
        (item.offset for item in current_ids if item.machine in stale_machines),
        default=max((item.offset for item in current_ids), default=SEED_OFFSET),
    )
    marker = markers[-1] if markers else None
    latest = {
        machine: StoredSnapshot(item, _merge_chain(item, parents, parts_by_id))
        for machine, item in latest_ids.items()
    }
    scored_before = max(last_offset, marker.offset if marker else SEED_OFFSET) + 1
    return PartitionSnapshots(latest, snapshot_ids, marker, scored_before, stale_machines)


def _merge_chain(
    last_id: SnapshotId,
    parents: Mapping[SnapshotId, SnapshotId | None],
    parts_by_id: Mapping[SnapshotId, Mapping[int, bytes]],
) -> bytes:
    """Return the full snapshot that ``last_id`` stands for."""
    chain: list[bytes] = []
    link: SnapshotId | None = last_id
    while link is not None:
        chain.append(b"".join(part for _, part in sorted(parts_by_id[link].items())))
        link = parents[link]
    snapshot, *deltas = reversed(chain)
    try:
        return apply_deltas(snapshot, deltas) if deltas else snapshot
    except RecordError:
        # A delta is no valid snapshot, so decoding it reports the corruption or the newer version.
        # Raising here would fail all other machines of the partition too.
        return deltas[-1]
