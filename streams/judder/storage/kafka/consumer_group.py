"""The workers' consumer group: its members, its committed offsets and its backlog."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition, errors

from judder.records.times import MILLISECOND
from judder.settings import Settings
from judder.storage.kafka.clients import ReconnectingClient, call_admin, open_admin
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.snapshots import load_snapshots
from judder.storage.kafka.topics import get_chunk_topic_id
from judder.storage.kafka.types import OffsetRange

_PROBE_TIMEOUT_MS = 10_000


class MemberInfo(NamedTuple):
    """One member of a consumer group."""

    client_id: str
    host: str
    partitions: list[int]  # empty during a rebalance


class PartitionBacklog(NamedTuple):
    """The records of one partition of the chunk topic that no worker has committed."""

    partition: int
    offsets: OffsetRange
    lost_count: int  # records that retention deleted before a worker read them


class OffsetProbe:
    """Polls the chunk topic's offsets for a worker's lag. It fails fast, without retrying."""

    def __init__(self, settings: Settings) -> None:
        self._topic = settings.get_topic_name("chunks")
        self._admin = ReconnectingClient(settings, partial(open_admin, settings))

    def get_offset_ranges(self, partitions: Iterable[int]) -> dict[int, OffsetRange]:
        """Return the retained offsets of each of ``partitions``."""
        keys = [TopicPartition(self._topic, partition) for partition in partitions]
        ends = self._list_offsets(keys, OffsetSpec.LATEST)
        starts = self._list_offsets(keys, OffsetSpec.EARLIEST)
        return {partition: OffsetRange(starts[partition], end) for partition, end in ends.items()}

    def _list_offsets(self, keys: list[TopicPartition], spec: OffsetSpec) -> dict[int, int]:
        with self._admin.acquire() as admin:
            if not keys:
                return {}
            request = dict.fromkeys(keys, spec)
            response = admin.list_partition_offsets(request, timeout_ms=_PROBE_TIMEOUT_MS)
        return {key.partition: item.offset for key, item in response.items()}


def get_committed_offsets(settings: Settings) -> dict[int, int]:
    """Return the group's offsets in the chunk topic, by partition. Expired offsets are absent."""
    group = settings.prefix
    offsets = call_admin(settings, lambda admin: admin.list_group_offsets(group)[group])
    return {
        key.partition: committed.offset
        for key, committed in offsets.items()
        if key.topic == settings.get_topic_name("chunks") and committed.offset >= 0
    }


def list_group_members(settings: Settings) -> list[MemberInfo]:
    """Return the running workers of ``settings.prefix``."""
    group = settings.prefix

    def describe_group(admin: KafkaAdminClient) -> list[MemberInfo]:
        description = admin.describe_groups([group])[group]
        # kafka-python reports an error as text, next to an empty list of members.
        error = description["error"] or ""
        if "Coordinator" in error:
            raise errors.RetriableError(error)
        if error and "GroupIdNotFound" not in error:
            raise errors.KafkaError(error)
        return [_parse_member(member) for member in description["members"]]

    return call_admin(settings, describe_group)


def read_backlog(reader: KafkaReader) -> list[PartitionBacklog]:
    """Return the backlog of every partition of the chunk topic, in partition order."""
    settings = reader.settings
    topic = settings.get_topic_name("chunks")
    partitions = reader.list_partitions(topic)
    committed = get_committed_offsets(settings)
    retained = reader.get_offset_ranges(topic, partitions)
    # Kafka expires an idle group's offsets, and a worker can die just before it commits. The
    # checkpoint on the state topic survives both.
    unconfirmed_partitions = [
        partition
        for partition, (start, end) in retained.items()
        if end and committed.get(partition, 0) < max(start, 1)
    ]
    if unconfirmed_partitions:
        topic_id = get_chunk_topic_id(settings)
        for partition in unconfirmed_partitions:
            snapshots = load_snapshots(reader, [partition], topic_id)[partition]
            committed[partition] = max(committed.get(partition, 0), snapshots.scored_before)
    backlog = []
    for partition, (start, end) in retained.items():
        position = committed.get(partition, 0)
        lost_count = max(start - position, 0)
        offsets = OffsetRange(min(position + lost_count, end), end)
        backlog.append(PartitionBacklog(partition, offsets, lost_count))
    return backlog


def read_oldest_append_time(reader: KafkaReader, backlog: list[PartitionBacklog]) -> int | None:
    """Return the append time of the oldest record of ``backlog`` in ns, or None if it is empty."""
    first_records = {
        partition: OffsetRange(start, min(start + 1, end)) for partition, (start, end), _ in backlog
    }
    records = reader.read_ranges(reader.settings.get_topic_name("chunks"), first_records)
    return min((record.timestamp * MILLISECOND for record in records), default=None)


def _parse_member(member: Mapping[str, Any]) -> MemberInfo:
    assignment = member["member_assignment"]  # not a dict during a rebalance
    topics = assignment.get("assigned_partitions", ()) if isinstance(assignment, dict) else ()
    partitions = sorted(partition for topic in topics for partition in topic["partitions"])
    return MemberInfo(member["client_id"], member["client_host"].lstrip("/"), partitions)
