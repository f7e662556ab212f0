"""Writing a backup of a running site.

Workers write alarms before they store state, so the topics are never consistent with each other. A
backup therefore ends with the chunk records that its snapshots do not contain. After a restore, a
worker scores those again as it would after a crash, and so reproduces every alarm change in the
backup with the same id.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import batched
from typing import IO, Literal

from judder.backup.summary import BackupSummary
from judder.errors import JudderError
from judder.records.backup_file import (
    BackupHeader,
    BackupItem,
    BackupRecord,
    BackupSnapshot,
    BackupStatuses,
    write_backup,
)
from judder.records.chunk import Event
from judder.records.move import MOVE_KEY_PREFIX
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import encode_statuses
from judder.storage.influx.statuses import query_machine_statuses, query_sensor_statuses
from judder.storage.kafka.consumer_group import read_backlog
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.notifier_state import NOTIFIER_PARTITION, read_notifier_records
from judder.storage.kafka.reader import KafkaReader, read_topic
from judder.storage.kafka.snapshots import SnapshotId, load_latest_snapshots
from judder.storage.kafka.topics import TopicInfo, check_topics
from judder.storage.kafka.types import ConsumedRecord, OffsetRange

# This is far more than workers score between two checkpoints, so only a backlog reaches it.
MAX_UNSCORED_BYTES = 10**9
_STATUS_LINES_PER_ITEM = 5000


def save_backup(settings: Settings, file: IO[bytes]) -> BackupSummary:
    """Write a backup of the site to ``file``, and return what it contains."""
    chunks = check_topics(settings)
    header = BackupHeader(
        time.time_ns(),
        settings.prefix,
        chunks.partition_count,
        chunks.retention,
        chunks.retention_bytes,
    )
    with closing(KafkaReader(settings)) as reader:
        source = _BackupSource(reader, chunks)
        write_backup(file, header, map(source.summary.add, source.read_items()))
    return source.summary


class _BackupSource:
    """Reads the items of one backup from Kafka and InfluxDB."""

    def __init__(self, reader: KafkaReader, chunks: TopicInfo) -> None:
        self.summary = BackupSummary()
        self._settings, self._reader, self._chunks = reader.settings, reader, chunks
        self._saved_snapshots: dict[str, tuple[int, SnapshotId]] = {}  # each with its partition

    def read_items(self) -> Iterator[BackupItem]:
        """Yield all items. Each section is read after every section that it can depend on."""
        starts = {item.partition: item.offsets.start for item in read_backlog(self._reader)}
        yield from self._read_snapshots()
        yield from self._read_statuses()
        for key, value in read_notifier_records(self._settings).items():
            yield BackupRecord("state", NOTIFIER_PARTITION, key, value)
        yield from self._read_topic("alarms")
        yield from self._read_topic("models")
        ends = self._reader.get_end_offsets(self._chunks.name, starts)
        yield from self._read_unscored_records(
            {partition: OffsetRange(start, ends[partition]) for partition, start in starts.items()}
        )

    def _read_snapshots(self) -> Iterator[BackupSnapshot]:
        latest = load_latest_snapshots(self._reader, self._chunks.partition_count, self._chunks.id)
        for machine, (partition, snapshot_id, data) in latest.items():
            self._saved_snapshots[machine] = partition, snapshot_id
            yield BackupSnapshot(machine, partition, data)

    def _read_statuses(self) -> Iterator[BackupStatuses]:
        try:
            with closing(InfluxDatabase(self._settings)) as db:
                sensors = query_sensor_statuses(db, time.time_ns())
                machines = query_machine_statuses(db)
        except JudderError as error:
            self.summary.warnings.append(
                "The backup has no sensor statuses. If the database is lost too, sensors will be "
                f"listed only once they send: {error}"
            )
            return
        lines = encode_statuses(
            (status for status in sensors if status.machine in self._saved_snapshots),
            (status for status in machines if status.machine in self._saved_snapshots),
        )
        for batch in batched(lines, _STATUS_LINES_PER_ITEM, strict=False):
            yield BackupStatuses(list(batch))

    def _read_topic(self, name: Literal["alarms", "models"]) -> Iterator[BackupRecord]:
        for record in read_topic(self._settings, self._settings.get_topic_name(name)):
            # A partition move refers to offsets of this chunk topic, so it cannot be restored.
            if name == "alarms" or not (record.key or b"").startswith(MOVE_KEY_PREFIX):
                yield BackupRecord(name, record.partition, record.key, record.value)

    def _read_unscored_records(self, ranges: Mapping[int, OffsetRange]) -> Iterator[BackupRecord]:
        remaining_count = sum(offsets.size for offsets in ranges.values())
        remaining_bytes = MAX_UNSCORED_BYTES
        for record in self._reader.read_ranges(self._chunks.name, ranges):
            if remaining_bytes < 0:
                self.summary.warnings.append(
                    f"The workers are far behind: {remaining_count:,} unscored records are left "
                    "out of the backup."
                )
                return
            remaining_count -= 1
            if self._is_missing_from_snapshot(record):
                remaining_bytes -= len(record.value or b"")
                yield BackupRecord("chunks", record.partition, record.key, record.value)

    def _is_missing_from_snapshot(self, record: ConsumedRecord) -> bool:
        """Return whether ``record`` is valid and its machine's saved snapshot lacks it."""
        for entry in decode_records([record])[0]:
            partition, snapshot_id = self._saved_snapshots.get(entry.record.machine, (None, None))
            if snapshot_id is None or snapshot_id.topic_id != self._chunks.id:
                return True
            if partition == entry.partition:
                return not snapshot_id.contains_entry(entry)
            # An event is written to every partition, and takes effect only in its machine's.
            is_event = isinstance(entry.record, Event)
            return not is_event and (entry.appended or 0) >= snapshot_id.appended
        return False
