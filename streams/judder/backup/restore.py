"""Restoring a backup into topics that no worker has used. An interrupted restore can be rerun."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import IO

from judder.backup.registry_conflicts import check_registry_conflicts
from judder.backup.summary import BackupSummary
from judder.errors import InputError
from judder.records.backup_file import (
    BackupHeader,
    BackupRecord,
    BackupSnapshot,
    BackupStatuses,
    read_backup,
)
from judder.records.times import SECOND
from judder.registry.view import ACTIVATION_DELAY
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.kafka.consumer_group import list_group_members
from judder.storage.kafka.reader import KafkaReader, read_topic
from judder.storage.kafka.snapshots import (
    SEED_OFFSET,
    build_seed_records,
    compute_default_partition,
    load_snapshots,
)
from judder.storage.kafka.topics import TopicInfo, describe_topics, set_up_topics
from judder.storage.kafka.types import ConsumedRecord, OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter

_BATCH_BYTES = 8 << 20
_RECORD_OVERHEAD_BYTES = 1000  # counted for each record, to bound a batch of small ones


def restore_backup(settings: Settings, file: IO[bytes]) -> tuple[BackupHeader, BackupSummary]:
    """Restore the backup in ``file``. It validates the entire file and the site before writing."""
    header, items = read_backup(file)
    summary, status_batches = BackupSummary(), []
    # The notifier's state is written first, so that a running notifier resends nothing.
    records_by_topic: dict[str, list[BackupRecord]] = {"state": [], "models": [], "alarms": []}
    for item in map(summary.add, items):
        if isinstance(item, BackupStatuses):
            status_batches.append(item.lines)
        elif isinstance(item, BackupRecord) and item.topic != "chunks":
            records_by_topic[item.topic].append(item)
    topics = describe_topics(settings)
    is_resumed = _check_topics_unused(settings, topics, records_by_topic["alarms"], summary)
    if "models" in topics:
        check_registry_conflicts(settings, records_by_topic["models"])
    with closing(InfluxDatabase(settings)) as db, closing(KafkaWriter(settings)) as writer:
        db.create_database()
        layout = (header.partitions, header.retention, header.retention_bytes)
        chunks = set_up_topics(settings, *(() if "chunks" in topics else layout))["chunks"]

        def map_partition(saved_partition: int, key: bytes) -> int:
            if header.partitions == chunks.partition_count:
                return saved_partition
            return compute_default_partition(key, chunks.partition_count)

        for name, records in records_by_topic.items():
            existing_digests = _read_digests(settings, name)
            missing_records = (
                OutgoingRecord(record.key, record.value, record.partition)
                for record in records
                if _compute_digest(record) not in existing_digests
            )
            _write_in_batches(writer, name, missing_records)
        registry_active_at = time.monotonic() + ACTIVATION_DELAY / SECOND
        for lines in status_batches:
            db.write(lines)
        _write_in_batches(writer, "state", _read_seed_records(file, chunks.id, map_partition))
        time.sleep(max(registry_active_at - time.monotonic(), 0))
        existing_digests = _read_digests(settings, "chunks") if is_resumed else set()
        unscored_records = (
            OutgoingRecord(item.key, item.value, map_partition(item.partition, item.key or b""))
            for item in read_backup(file)[1]
            if isinstance(item, BackupRecord) and item.topic == "chunks"
            if _compute_digest(item) not in existing_digests
        )
        _write_in_batches(writer, "chunks", unscored_records)
    return header, summary


def _check_topics_unused(
    settings: Settings,
    topics: dict[str, TopicInfo],
    saved_alarms: list[BackupRecord],
    summary: BackupSummary,
) -> bool:
    """Raise ``InputError`` if a restore would mix two histories.

    Returns whether an earlier restore has already written to the topics.
    """
    if not {"chunks", "state", "alarms"} <= topics.keys():
        return False
    in_use_error = InputError(
        f"the topics of {settings.prefix!r} are in use, and a restore never overwrites data",
        "Restore under a new JUDDER_PREFIX, or delete these topics first. Nothing was changed.",
    )
    alarm_digests = _read_digests(settings, "alarms")
    if not alarm_digests <= set(map(_compute_digest, saved_alarms)):
        raise in_use_error
    is_resumed = bool(alarm_digests)
    with closing(KafkaReader(settings)) as reader:
        for partition in range(topics["state"].partition_count):
            snapshots = load_snapshots(reader, [partition], topics["chunks"].id)[partition]
            offsets = {snapshot.id.offset for snapshot in snapshots.latest.values()}
            if snapshots.scored_before or offsets - {SEED_OFFSET}:
                raise in_use_error
            is_resumed |= bool(offsets)
        ranges = reader.get_offset_ranges(topics["chunks"].name)
    if waiting_count := sum(item.size for item in ranges.values()):
        if list_group_members(settings):
            raise in_use_error
        if summary.unscored_count and not is_resumed:
            summary.warnings.append(
                f"{waiting_count:,} newer records were waiting already, so the backup's last "
                f"{summary.unscored_count:,} will be stored as `late`."
            )
    return is_resumed


def _read_seed_records(
    file: IO[bytes], topic_id: str, map_partition: Callable[[int, bytes], int]
) -> Iterator[OutgoingRecord]:
    for item in read_backup(file)[1]:
        if not isinstance(item, BackupSnapshot):
            return  # snapshots are the first section of a backup
        partition = map_partition(item.partition, item.machine.encode())
        yield from build_seed_records(item.machine, item.data, topic_id, partition)


def _write_in_batches(writer: KafkaWriter, name: str, records: Iterable[OutgoingRecord]) -> None:
    """Write to the topic with the short name ``name``, with a bounded amount in memory."""
    topic = writer.settings.get_topic_name(name)
    batch, batch_bytes = [], 0
    for record in records:
        batch.append(record)
        batch_bytes += len(record.value or b"") + _RECORD_OVERHEAD_BYTES
        if batch_bytes > _BATCH_BYTES:
            writer.write(topic, batch)
            batch, batch_bytes = [], 0
    writer.write(topic, batch)


def _read_digests(settings: Settings, name: str) -> set[bytes]:
    return set(map(_compute_digest, read_topic(settings, settings.get_topic_name(name))))


def _compute_digest(record: BackupRecord | ConsumedRecord) -> bytes:
    return hashlib.sha256(b"%r" % record.key + (record.value or b"")).digest()
