"""Creating aiokafka clients, with the only patch of an aiokafka module.

aiokafka raises on a record whose header name is not valid UTF-8, and never advances past it. It has
no option for that, so this module wraps its record batches, and decodes such a batch again with
``HeaderTolerantBatch``. tests/storage/kafka/test_private_names.py fails when a release changes a
name that this relies on.
"""

from collections.abc import Iterator
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.consumer import fetcher
from aiokafka.record.memory_records import MemoryRecords
from crc32c import crc32c

from judder.settings import Settings
from judder.storage.kafka.clients import REQUEST_TIMEOUT_SECONDS
from judder.storage.kafka.connection import METADATA_MAX_AGE_SECONDS
from judder.storage.kafka.kafka_python_adapter import HeaderTolerantBatch

# Byte positions in the header of a record batch.
_LENGTH_FIELD = slice(8, 12)  # counts the bytes after this field
_MAGIC_INDEX = 16
_CRC_FIELD = slice(17, 21)  # covers the bytes after this field
_COMMON_OPTIONS = {
    "client_id": "judder",
    "metadata_max_age_ms": METADATA_MAX_AGE_SECONDS * 1000,
    "request_timeout_ms": REQUEST_TIMEOUT_SECONDS * 1000,
    "retry_backoff_ms": 250,
}


def create_async_consumer(settings: Settings, **options: object) -> AIOKafkaConsumer:
    """Create a consumer that is not yet started, and that never commits automatically."""
    fetcher.MemoryRecords = HeaderTolerantRecords
    defaults = _COMMON_OPTIONS | {"enable_auto_commit": False, "isolation_level": "read_committed"}
    return AIOKafkaConsumer(**settings.build_kafka_options() | defaults | options)


def create_async_producer(settings: Settings, **options: object) -> AIOKafkaProducer:
    """Create a producer that is not yet started, and that waits for all in-sync replicas."""
    return AIOKafkaProducer(
        acks="all", **settings.build_kafka_options() | _COMMON_OPTIONS | options
    )


class HeaderTolerantRecords:
    """Replaces aiokafka's ``MemoryRecords``. Each batch keeps its bytes, to be decoded again."""

    def __init__(self, data: bytes) -> None:
        self._records = MemoryRecords(data)
        self._unread = memoryview(data)
        self.has_next = self._records.has_next
        self.size_in_bytes = self._records.size_in_bytes

    def next_batch(self) -> _BatchWithBytes:
        size = _LENGTH_FIELD.stop + int.from_bytes(self._unread[_LENGTH_FIELD])
        data, self._unread = self._unread[:size], self._unread[size:]
        return _BatchWithBytes(self._records.next_batch(), data)


class _BatchWithBytes:
    """An aiokafka record batch with a faster checksum and tolerant headers."""

    __slots__ = ("_batch", "_data", "is_control_batch", "is_transactional", "next_offset")

    def __init__(self, batch: Any, data: memoryview) -> None:
        self._batch, self._data = batch, data
        self.is_control_batch, self.next_offset = batch.is_control_batch, batch.next_offset
        self.is_transactional = batch.is_transactional

    @property
    def producer_id(self) -> int | None:
        """None outside a transaction, so that the fetcher skips its check for aborted ones."""
        return self._batch.producer_id if self.is_transactional else None

    @property
    def base_offset(self) -> int:
        return int(self._batch.base_offset)

    def __next__(self) -> object:
        """Return the record of a control batch, which says whether its transaction was aborted."""
        return next(self._batch)

    def validate_crc(self) -> bool:
        """Verify the checksum with the processor's CRC-32C instruction.

        aiokafka's own check uses lookup tables, and takes about ten times as long.
        """
        if self._data[_MAGIC_INDEX] < 2:  # the formats before Kafka 0.11 have another checksum
            return bool(self._batch.validate_crc())
        return crc32c(self._data[_CRC_FIELD.stop :]) == int.from_bytes(self._data[_CRC_FIELD])

    def __iter__(self) -> Iterator[object]:
        try:
            records = list(self._batch)
        except UnicodeDecodeError:
            records = list(HeaderTolerantBatch(self._data))
        return iter(records)
