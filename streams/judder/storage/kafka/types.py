"""The values that Kafka readers and writers exchange with their callers."""

from typing import NamedTuple, Protocol


class ConsumedRecord(Protocol):
    """A record that was read from Kafka. The records of kafka-python and aiokafka both conform."""

    @property
    def topic(self) -> str: ...

    @property
    def partition(self) -> int: ...

    @property
    def offset(self) -> int: ...

    @property
    def timestamp(self) -> int:
        """Milliseconds since 1970. On the chunk and registry topics it is the append time."""

    @property
    def key(self) -> bytes | None: ...

    @property
    def value(self) -> bytes | None:
        """The payload, or None for a tombstone."""

    @property
    def serialized_value_size(self) -> int:
        """The length of ``value`` in bytes, or -1 for a tombstone."""


class OutgoingRecord(NamedTuple):
    """A record to write to Kafka."""

    key: bytes | None = None
    value: bytes | None = None  # None is a tombstone
    partition: int | None = None  # None selects the partition by hashing the key


class WriteReceipt(NamedTuple):
    """The position and timestamp of a record that Kafka has acknowledged."""

    partition: int
    offset: int
    timestamp: int  # milliseconds since 1970


class OffsetRange(NamedTuple):
    """The offsets of one partition from ``start``, inclusive, to ``end``, exclusive."""

    start: int
    end: int

    @property
    def size(self) -> int:
        """The number of offsets in the range."""
        return self.end - self.start
