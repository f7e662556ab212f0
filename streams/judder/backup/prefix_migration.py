"""Migrating a site's state, registry and alarms to a new prefix with more partitions."""

from contextlib import closing
from dataclasses import replace

from judder.backup.registry_conflicts import check_registry_conflicts
from judder.errors import InputError
from judder.settings import TOPIC_NAMES, Settings
from judder.storage.kafka.connection import build_missing_topic_error
from judder.storage.kafka.consumer_group import PartitionBacklog, list_group_members, read_backlog
from judder.storage.kafka.notifier_state import NOTIFIER_PARTITION, read_notifier_records
from judder.storage.kafka.reader import KafkaReader, read_topic
from judder.storage.kafka.snapshots import (
    build_seed_records,
    compute_default_partition,
    load_latest_snapshots,
)
from judder.storage.kafka.topics import DEFAULT_PARTITIONS, describe_topics, get_chunk_topic_id
from judder.storage.kafka.types import OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter


class PrefixMigration:
    """A migration from ``old_prefix`` to ``settings.prefix``, which only reads the old topics.

    The constructor raises ``InputError`` if the migration is not possible. The caller then creates
    the new topics, and calls ``copy``.
    """

    def __init__(self, settings: Settings, old_prefix: str, partition_count: int | None) -> None:
        self._target, self._source = settings, replace(settings, prefix=old_prefix)
        if old_prefix == settings.prefix:
            raise InputError(
                f"--from-prefix and JUDDER_PREFIX are both {old_prefix!r}",
                "Set JUDDER_PREFIX to a new prefix.",
            )
        source_topics, target_topics = describe_topics(self._source), describe_topics(self._target)
        for name in TOPIC_NAMES:
            if name not in source_topics:
                raise build_missing_topic_error(self._source, self._source.get_topic_name(name))
        chunks = source_topics["chunks"]
        self._source_topic_id = chunks.id
        self._source_partition_count = source_count = source_topics["state"].partition_count
        # The old chunk topic's limits, in the units that `set_up_topics` takes.
        self.retention = chunks.retention
        self.retention_bytes = chunks.retention_bytes
        existing_count = target_topics["state"].partition_count if "state" in target_topics else 0
        self._target_partition_count = partition_count or existing_count or DEFAULT_PARTITIONS
        if self._target_partition_count % source_count:
            raise InputError(
                f"{self._target_partition_count} partitions are not a multiple of the "
                f"{source_count} that {old_prefix} has",
                f"Use --partitions {2 * source_count}, for example.",
            )
        for site in (self._source, self._target):
            if list_group_members(site):
                raise InputError(f"workers of {site.prefix} are running", "Stop them first.")
        if "chunks" in target_topics and any(
            item.offsets.start for item in _read_site_backlog(self._target)
        ):
            raise InputError(f"{settings.prefix} is in use already", "Choose a new JUDDER_PREFIX.")
        if "models" in target_topics:
            entries = read_topic(self._source, source_topics["models"].name, [0])
            check_registry_conflicts(settings, entries)
        self.unscored_count = sum(item.offsets.size for item in _read_site_backlog(self._source))
        # If partitions were added manually, no worker can score the backlog, so it is left behind.
        if self.unscored_count and chunks.partition_count == source_count:
            raise InputError(
                f"{self.unscored_count:,} records of {chunks.name} are not scored yet",
                "Stop the gateways, let a worker catch up, and stop it with SIGTERM.",
            )

    def copy(self) -> int:
        """Copy into the new topics, and return the number of machines. This is idempotent."""
        state_topic = self._target.get_topic_name("state")
        with (
            closing(KafkaReader(self._source)) as reader,
            closing(KafkaWriter(self._target, batch_size=500_000)) as writer,
        ):
            for name in ("models", "alarms"):
                self._copy_missing_records(writer, name)
            notifier_records = (
                OutgoingRecord(key, value, NOTIFIER_PARTITION)
                for key, value in read_notifier_records(self._source).items()
            )
            writer.write(state_topic, notifier_records)
            snapshots = load_latest_snapshots(
                reader, self._source_partition_count, self._source_topic_id
            )
            topic_id = get_chunk_topic_id(self._target)
            seed_records = (
                record
                for machine, snapshot in snapshots.items()
                for record in build_seed_records(
                    machine,
                    snapshot.data,
                    topic_id,
                    compute_default_partition(machine.encode(), self._target_partition_count),
                )
            )
            writer.write(state_topic, seed_records)
        return len(snapshots)

    def _copy_missing_records(self, writer: KafkaWriter, name: str) -> None:
        """Copy the records of the topic ``name`` that no earlier attempt has copied."""
        target_topic = self._target.get_topic_name(name)
        existing = {(record.key, record.value) for record in read_topic(self._target, target_topic)}
        missing_records = (
            OutgoingRecord(record.key, record.value, record.partition)
            for record in read_topic(self._source, self._source.get_topic_name(name))
            if (record.key, record.value) not in existing
        )
        writer.write(target_topic, missing_records)


def _read_site_backlog(settings: Settings) -> list[PartitionBacklog]:
    with closing(KafkaReader(settings)) as reader:
        return read_backlog(reader)
