"""Every use of kafka-python's private names, and the only patch of one of its modules.

Both workarounds are needed for correctness, and kafka-python has no public option for either.
tests/storage/kafka/test_private_names.py fails when a release changes a name that they rely on.
"""

from contextlib import suppress

from kafka import KafkaProducer, errors
from kafka.record import memory_records
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint


def abort_producer(producer: KafkaProducer) -> None:
    """Close ``producer`` immediately, and discard the records that it has not sent.

    With unsent records, ``KafkaProducer.close`` raises from its flush and leaves the sender thread
    running. That thread would deliver the records later, after the caller was told they failed.
    """
    producer._sender.force_close()
    with suppress(errors.KafkaError):
        producer.close(timeout=1)


class HeaderTolerantBatch(DefaultRecordBatch):  # type: ignore[misc]  # kafka-python is untyped
    """A record batch that can be read even if a header name is not valid UTF-8.

    A broker accepts such a record, but kafka-python and aiokafka raise on it and never advance past
    it. Judder uses no headers, so this class overwrites the name and keeps the record.
    """

    __slots__ = ()

    def _read_msg(self) -> DefaultRecord:
        try:
            return super()._read_msg()
        except UnicodeDecodeError:
            _overwrite_header_names(self._buffer, self._pos)
            return super()._read_msg()


def install_header_tolerant_batch() -> None:
    """Make every kafka-python consumer in this process use ``HeaderTolerantBatch``."""
    memory_records.DefaultRecordBatch = HeaderTolerantBatch


def _overwrite_header_names(buffer: bytearray, position: int) -> None:
    """Replace each header name of the record that starts at ``position`` with question marks."""
    for _ in ("length", "attributes", "timestamp delta", "offset delta"):
        position = decode_varint(buffer, position)[1]
    for _ in ("key", "value"):
        position = _skip_bytes_field(buffer, position)
    header_count, position = decode_varint(buffer, position)
    for _ in range(header_count):
        name_size, position = decode_varint(buffer, position)
        buffer[position : position + name_size] = b"?" * name_size
        position = _skip_bytes_field(buffer, position + name_size)


def _skip_bytes_field(buffer: bytearray, position: int) -> int:
    """Return the position after a length-prefixed field. A length of -1 means null."""
    size, position = decode_varint(buffer, position)
    return position + max(int(size), 0)
