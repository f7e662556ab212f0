"""Reading records in bulk with aiokafka, which needs less CPU per record than kafka-python."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from judder.retry import RecordsExpiredError
from judder.settings import Settings
from judder.storage.kafka.aiokafka_adapter import create_async_consumer
from judder.storage.kafka.blocking_client import BlockingClient
from judder.storage.kafka.clients import OPERATION_TIMEOUT_SECONDS
from judder.storage.kafka.connection import KafkaUnavailableError
from judder.storage.kafka.types import ConsumedRecord

FETCH_BYTES = 4 << 20  # for each partition


class FetchedRecords(NamedTuple):
    """Consecutive records of one partition."""

    records: list[ConsumedRecord]
    next_offset: int  # where the next fetch should start


class BulkReader:
    """Reads one topic outside a consumer group. It connects on first use and after each failure.

    Its event loop runs only during a call. Calls raise ``KafkaUnavailableError`` if Kafka fails,
    and ``RecordsExpiredError`` if retention has deleted the requested offset.
    """

    def __init__(self, settings: Settings, topic: str, max_records: int = 128) -> None:
        # aiokafka would log each failed connection attempt, many times a second.
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        self._topic, self._max_records = topic, max_records
        create_consumer = partial(
            create_async_consumer,
            settings,
            auto_offset_reset="none",  # raise instead of skipping what retention has deleted
            max_partition_fetch_bytes=FETCH_BYTES,
            fetch_max_bytes=2 * FETCH_BYTES,
            fetch_max_wait_ms=20,
        )
        self._client = BlockingClient(settings, create_consumer)

    def get_start_offset(self, partition: int) -> int:
        """Return the oldest retained offset of ``partition``."""
        key = TopicPartition(self._topic, partition)
        return int(self._call(lambda consumer: consumer.beginning_offsets([key]))[key])

    def fetch(self, partition: int, start: int, end: int) -> FetchedRecords:
        """Fetch the next records of ``partition`` from offset ``start`` to before ``end``."""
        return self.fetch_any({partition: (start, end)})[partition]

    def fetch_any(self, ranges: Mapping[int, tuple[int, int]]) -> dict[int, FetchedRecords]:
        """Fetch from at least one of the partitions, each within its ``(start, end)`` offsets."""
        starts = {
            TopicPartition(self._topic, partition): start
            for partition, (start, _) in ranges.items()
        }
        fetched = self._call(partial(self._fetch, starts))
        return {
            partition: FetchedRecords(
                [record for record in records if record.offset < ranges[partition][1]], next_offset
            )
            for partition, (records, next_offset) in fetched.items()
        }

    def close(self) -> None:
        self._client.close()

    async def _fetch(
        self, starts: dict[TopicPartition, int], consumer: AIOKafkaConsumer
    ) -> dict[int, FetchedRecords]:
        is_new_assignment = not starts.keys() <= consumer.assignment()
        if is_new_assignment:
            consumer.assign(list(starts))
        consumer.pause(*consumer.assignment() - starts.keys())
        consumer.resume(*starts)
        for key, start in starts.items():
            if is_new_assignment or await consumer.position(key) != start:
                consumer.seek(key, start)
        deadline = time.monotonic() + OPERATION_TIMEOUT_SECONDS / 2
        while time.monotonic() < deadline:
            # The record limit bounds memory, because a compressed fetch can expand to any size.
            records = await consumer.getmany(*starts, timeout_ms=200, max_records=self._max_records)
            # A position can advance without a record, because transaction markers have offsets.
            if advanced := {
                key.partition: FetchedRecords(records.get(key, []), position)
                for key, start in starts.items()
                if (position := await consumer.position(key)) > start
            }:
                return advanced
        raise TimeoutError

    def _call[Result](self, operation: Callable[[AIOKafkaConsumer], Awaitable[Result]]) -> Result:
        try:
            return self._client.call(operation)
        except KafkaUnavailableError as error:
            if isinstance(error.__cause__, OffsetOutOfRangeError):
                raise RecordsExpiredError(
                    f"retention deleted records of {self._topic} while they were being read"
                ) from None
            raise
