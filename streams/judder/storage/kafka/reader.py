"""Reading offsets and records from any topic, outside a consumer group."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial

from kafka import KafkaConsumer, TopicPartition, errors

from judder.records.times import MILLISECOND
from judder.retry import poll_until
from judder.settings import Settings
from judder.storage.kafka.clients import (
    OPERATION_TIMEOUT_SECONDS,
    RETRY_INTERVAL_SECONDS,
    ReconnectingClient,
    open_consumer,
    retry_during_failover,
)
from judder.storage.kafka.connection import build_missing_topic_error, build_unavailable_error
from judder.storage.kafka.types import ConsumedRecord, OffsetRange

_METADATA_ATTEMPTS = 5
_LIST_OFFSETS_TIMEOUT_MS = OPERATION_TIMEOUT_SECONDS * 1000 // 2
_TIMEOUT_MESSAGE = f"no response for {OPERATION_TIMEOUT_SECONDS} s"


class KafkaReader:
    """Reads topics, given by their full names, through one consumer that reconnects as needed.

    It connects on first use, and its methods raise ``KafkaUnavailableError`` if Kafka fails. It is
    not thread-safe, and starting a read invalidates the iterator of the previous one. The keyword
    arguments are the kafka-python consumer options of the same names.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        fetch_max_wait_ms: int = 100,
        fetch_max_bytes: int = 16 << 20,
        max_partition_fetch_bytes: int = 1 << 20,
    ) -> None:
        self.settings = settings
        open_client = partial(
            open_consumer,
            settings,
            fetch_max_wait_ms=fetch_max_wait_ms,
            fetch_max_bytes=fetch_max_bytes,
            max_partition_fetch_bytes=max_partition_fetch_bytes,
        )
        self._consumer = ReconnectingClient(settings, open_client)

    def list_partitions(self, topic: str) -> list[int]:
        """Return the sorted partition numbers. Raises ``JudderError`` if ``topic`` is missing."""
        with self._consumer.acquire() as consumer:
            # The broker that responds may not have received the metadata of a new topic yet.
            partitions = poll_until(
                lambda: retry_during_failover(
                    self.settings, partial(consumer.partitions_for_topic, topic)
                ),
                bool,
                _METADATA_ATTEMPTS,
                RETRY_INTERVAL_SECONDS,
            )
        if not partitions:
            raise build_missing_topic_error(self.settings, topic)
        return sorted(partitions)

    def get_start_offsets(
        self, topic: str, partitions: Iterable[int] | None = None
    ) -> dict[int, int]:
        """Return the oldest retained offset of each of ``partitions``, by default of all."""
        return self._get_offsets(KafkaConsumer.beginning_offsets, topic, partitions)

    def get_end_offsets(
        self, topic: str, partitions: Iterable[int] | None = None
    ) -> dict[int, int]:
        """Return the offset after the last record of each of ``partitions``, by default of all."""
        return self._get_offsets(KafkaConsumer.end_offsets, topic, partitions)

    def get_offset_ranges(
        self, topic: str, partitions: Iterable[int] | None = None, *, since: int | None = None
    ) -> dict[int, OffsetRange]:
        """Return the retained offsets of each of ``partitions``, by default of all.

        With ``since``, in ns, each range starts at its first record whose timestamp is at least
        that.
        """
        partitions = self.list_partitions(topic) if partitions is None else list(partitions)
        if since is None or since <= 0:
            starts = self.get_start_offsets(topic, partitions)
            ends = self.get_end_offsets(topic, partitions)
        else:
            ends = self.get_end_offsets(topic, partitions)
            starts = {}
            for partition in partitions:
                offset = self.find_offset(topic, partition, since)
                starts[partition] = ends[partition] if offset is None else offset
        return {number: OffsetRange(starts[number], ends[number]) for number in partitions}

    def find_offset(self, topic: str, partition: int, since: int) -> int | None:
        """Return the first offset whose timestamp is at least ``since`` (ns), or None.

        It takes one partition because, in a request for several, kafka-python also returns None for
        a partition that has no leader.
        """
        key = TopicPartition(topic, partition)
        with self._consumer.acquire() as consumer:
            request = partial(consumer.offsets_for_times, {key: since // MILLISECOND})
            match = self._list_offsets(request)[key]
        return int(match.offset) if match else None

    def read_ranges(
        self, topic: str, ranges: Mapping[int, OffsetRange]
    ) -> Iterator[ConsumedRecord]:
        """Yield the records in ``ranges``, in offset order within each partition."""
        nonempty = {
            TopicPartition(topic, partition): offsets
            for partition, offsets in ranges.items()
            if offsets.size > 0
        }
        if not nonempty:
            return
        with self._consumer.acquire() as consumer:
            consumer.assign(list(nonempty))
            consumer.resume(*nonempty)
            for key, offsets in nonempty.items():
                consumer.seek(key, offsets.start)
            yield from self._poll(consumer, {key: end for key, (_, end) in nonempty.items()})

    def read_to_end(self, topic: str, starts: Mapping[int, int]) -> Iterator[ConsumedRecord]:
        """Yield each partition's records from its offset in ``starts`` to its current end."""
        keys = {partition: TopicPartition(topic, partition) for partition in starts}
        with self._consumer.acquire() as consumer:
            if consumer.assignment() != set(keys.values()):
                consumer.assign(list(keys.values()))
            ends = {
                keys[partition]: end
                for partition, end in self.get_end_offsets(topic, starts).items()
                if end > starts[partition]
            }
            if not ends:
                return
            consumer.resume(*keys.values())
            for partition, start in starts.items():
                consumer.seek(keys[partition], start)
            yield from self._poll(consumer, ends)

    def read_all(
        self, topic: str, partitions: Iterable[int] | None = None
    ) -> Iterator[ConsumedRecord]:
        """Yield every retained record of ``partitions``, by default of all."""
        yield from self.read_to_end(topic, self.get_start_offsets(topic, partitions))

    def close(self) -> None:
        """Disconnect. The next call connects again."""
        self._consumer.close()

    def _get_offsets(
        self,
        consumer_method: Callable[..., Mapping[TopicPartition, int]],
        topic: str,
        partitions: Iterable[int] | None,
    ) -> dict[int, int]:
        partitions = self.list_partitions(topic) if partitions is None else partitions
        keys = [TopicPartition(topic, partition) for partition in partitions]
        with self._consumer.acquire() as consumer:
            offsets = self._list_offsets(partial(consumer_method, consumer, keys))
        return {key.partition: offsets[key] for key in keys}

    def _list_offsets[Result](self, request: Callable[[int], Result]) -> Result:
        """Call ``request`` with a timeout in ms, and retry it during a failover."""

        def send_request() -> Result:
            try:
                return request(_LIST_OFFSETS_TIMEOUT_MS)
            except KeyError as error:
                # kafka-python raises this if one of several partitions has no leader.
                raise errors.LeaderNotAvailableError(str(error)) from None

        return retry_during_failover(self.settings, send_request)

    def _poll(
        self, consumer: KafkaConsumer, ends: Mapping[TopicPartition, int]
    ) -> Iterator[ConsumedRecord]:
        """Yield the records from the consumer's positions up to ``ends``, and stop it there."""
        deadline = time.monotonic() + OPERATION_TIMEOUT_SECONDS
        while any(_get_position(consumer, key) < end for key, end in ends.items()):
            if time.monotonic() > deadline:
                raise build_unavailable_error(self.settings, _TIMEOUT_MESSAGE)
            for key, records in consumer.poll(200, max_records=10_000).items():
                end = ends.get(key, records[0].offset)
                if records[-1].offset >= end:
                    consumer.seek(key, end)
                    consumer.pause(key)
                yield from (record for record in records if record.offset < end)
                deadline = time.monotonic() + OPERATION_TIMEOUT_SECONDS
        consumer.resume(*consumer.paused())


def read_topic(
    settings: Settings, topic: str, partitions: Iterable[int] | None = None
) -> Iterator[ConsumedRecord]:
    """Yield every retained record of ``partitions``, by default of all, on a new connection."""
    with closing(KafkaReader(settings)) as reader:
        existing_partitions = reader.list_partitions(topic)  # raises if the topic is missing
        yield from reader.read_all(topic, existing_partitions if partitions is None else partitions)


def _get_position(consumer: KafkaConsumer, key: TopicPartition) -> int:
    position: int | None = consumer.position(key, OPERATION_TIMEOUT_SECONDS * 1000)
    if position is None:
        raise errors.KafkaTimeoutError(_TIMEOUT_MESSAGE)
    return position
