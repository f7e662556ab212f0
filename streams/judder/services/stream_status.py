"""The part of `judder status` that needs only Kafka: workers, lag, rejections and the registry."""

import time
from contextlib import closing
from typing import NamedTuple

from judder.records.times import DAY, SECOND
from judder.registry.topic import Registry
from judder.services.rejections import RejectionCounts, count_rejections
from judder.settings import Settings
from judder.storage.kafka.consumer_group import (
    MemberInfo,
    list_group_members,
    read_backlog,
    read_oldest_append_time,
)
from judder.storage.kafka.reader import KafkaReader


class StreamStatus(NamedTuple):
    """The status of a site's workers and topics."""

    prefix: str
    workers: list[MemberInfo]
    partition_count: int
    uncommitted_count: int
    lag_seconds: float  # the age of the oldest uncommitted record
    lost_count: int  # records that retention deleted before a worker read them
    rejections: RejectionCounts  # `recent` covers the last day
    registry_problems: list[str]  # why entries of the registry were skipped


def read_stream_status(settings: Settings, registry: Registry) -> StreamStatus:
    """Read the status from Kafka. It works while InfluxDB is down."""
    with closing(KafkaReader(settings, fetch_max_bytes=1 << 20)) as reader:
        backlog = read_backlog(reader)
        oldest_time = read_oldest_append_time(reader, backlog)
    now = time.time_ns()
    rejections = count_rejections(settings, now - DAY)
    registry.view.get_plant()  # parses the plant file, which records any problem with it
    lag = 0 if oldest_time is None else max(now - oldest_time, 0)
    return StreamStatus(
        prefix=settings.prefix,
        workers=list_group_members(settings),
        partition_count=len(backlog),
        uncommitted_count=sum(item.offsets.size for item in backlog),
        lag_seconds=round(lag / SECOND, 1),
        lost_count=sum(item.lost_count for item in backlog),
        rejections=rejections,
        registry_problems=registry.problems,
    )
