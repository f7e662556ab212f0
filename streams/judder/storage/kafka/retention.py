"""Measuring the chunk topic, and deleting its oldest scored records above its size limit.

Kafka can limit only each partition, so each may grow to the limit of the whole topic. Workers
enforce that limit on the sum.
"""

import logging
import time
from collections.abc import Collection
from contextlib import closing
from statistics import fmean
from typing import NamedTuple, NoReturn

from kafka import TopicPartition

from judder.errors import JudderError
from judder.records.limits import MAX_RECORD_BYTES
from judder.settings import Settings
from judder.storage.kafka.clients import call_admin
from judder.storage.kafka.consumer_group import get_committed_offsets
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.topics import describe_chunk_topic
from judder.storage.kafka.types import OffsetRange

log = logging.getLogger("judder")

_TRIM_INTERVAL_SECONDS = 60
_MIN_STRATUM_COUNT = 4  # of a range of offsets; there are at most about twice as many
_SAMPLE_RECORD_COUNT = 16
_SAMPLE_FETCH_BYTES = 300_000  # a sample of typical chunks takes one request
_RECORD_OVERHEAD_BYTES = 10


class Stratum(NamedTuple):
    """Consecutive records of one partition, and the mean size of a sample of them."""

    offsets: OffsetRange
    record_bytes: float


class SizeEstimator:
    """Estimates the uncompressed size of the chunk topic's records from samples.

    The sizes that brokers report would need a permission on the cluster, and include deleted
    records for some minutes.
    """

    def __init__(self, settings: Settings) -> None:
        self.reader = KafkaReader(
            settings, fetch_max_wait_ms=5, max_partition_fetch_bytes=_SAMPLE_FETCH_BYTES
        )
        self._topic = settings.get_topic_name("chunks")
        self._samples: dict[tuple[int, int], float] = {}  # by partition and offset

    def estimate(self, ranges: dict[int, OffsetRange]) -> dict[int, list[Stratum]]:
        """Divide each partition's range into strata, the oldest first."""
        previous_samples, self._samples = self._samples, {}
        strata: dict[int, list[Stratum]] = {}
        for partition, (start, end) in ranges.items():
            # Boundaries at multiples of a power of two seldom move, so most samples are reused.
            stride = 1 << max(((end - start) // _MIN_STRATUM_COUNT).bit_length() - 1, 4)
            strata[partition] = []
            for boundary in range(start - start % stride, end, stride) if start < end else ():
                offsets = OffsetRange(max(boundary, start), min(boundary + stride, end))
                key = partition, offsets.start
                self._samples[key] = previous_samples.get(key) or self._sample(partition, offsets)
                strata[partition].append(Stratum(offsets, self._samples[key]))
        return strata

    def close(self) -> None:
        self.reader.close()

    def _sample(self, partition: int, offsets: OffsetRange) -> float:
        sample = OffsetRange(offsets.start, min(offsets.start + _SAMPLE_RECORD_COUNT, offsets.end))
        sizes = [
            len(record.key or b"") + len(record.value or b"") + _RECORD_OVERHEAD_BYTES
            for record in self.reader.read_ranges(self._topic, {partition: sample})
        ]
        return fmean(sizes) if sizes else _RECORD_OVERHEAD_BYTES


def sum_bytes(strata: Collection[Stratum], since_offset: int = 0) -> float:
    """Return the size of the records from ``since_offset`` on."""
    return sum(
        max(end - max(start, since_offset), 0) * record_bytes
        for (start, end), record_bytes in strata
    )


def trim_chunk_topic(settings: Settings, estimator: SizeEstimator) -> None:
    """Delete the oldest scored records of the largest partitions, until the topic fits."""
    topic = describe_chunk_topic(settings)
    if not topic.has_shared_limit:
        return
    ranges = estimator.reader.get_offset_ranges(topic.name)
    if sum(offsets.size for offsets in ranges.values()) * MAX_RECORD_BYTES <= topic.retention_bytes:
        return
    strata = estimator.estimate(ranges)
    sizes = {partition: sum_bytes(items) for partition, items in strata.items()}
    if sum(sizes.values()) <= topic.retention_bytes:
        return
    max_bytes = _compute_partition_limit(sizes.values(), topic.retention_bytes)
    committed = get_committed_offsets(settings)
    new_starts = {
        TopicPartition(topic.name, partition): min(
            _find_offset(strata[partition], size - max_bytes), committed[partition]
        )
        for partition, size in sizes.items()
        if size > max_bytes and partition in committed
    }
    if new_starts:
        call_admin(settings, lambda admin: admin.delete_records(new_starts))


def run_chunk_retention(settings: Settings) -> NoReturn:
    """Trim the chunk topic periodically. Several workers can do so at the same time."""
    has_failed = False
    with closing(SizeEstimator(settings)) as estimator:
        while True:
            time.sleep(_TRIM_INTERVAL_SECONDS)
            try:
                trim_chunk_topic(settings, estimator)
                has_failed = False
            except JudderError as error:
                if not has_failed:
                    log.warning("The chunk topic's size limit is not enforced: %s", error)
                has_failed = True


def _compute_partition_limit(sizes: Collection[float], total_bytes: float) -> float:
    """Return the size to which the larger partitions must shrink, so that all fit the total."""
    remaining_bytes, remaining_count = total_bytes, len(sizes)
    for size in sorted(sizes)[:-1]:
        if size > remaining_bytes / remaining_count:
            break
        remaining_bytes, remaining_count = remaining_bytes - size, remaining_count - 1
    return remaining_bytes / remaining_count


def _find_offset(strata: list[Stratum], byte_count: float) -> int:
    """Return the offset before which ``strata`` hold at most ``byte_count`` bytes."""
    for offsets, record_bytes in strata:
        if byte_count < offsets.size * record_bytes:
            return offsets.start + int(byte_count / record_bytes)
        byte_count -= offsets.size * record_bytes
    return strata[-1].offsets.end
