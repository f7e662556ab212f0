"""Reads a range of one partition for a backfill, through outages."""

from collections.abc import Container, Iterable, Iterator
from functools import partial

from judder.backfill.scorer import RetryPolicy
from judder.errors import JudderError
from judder.records.chunk import LogEntry, get_payload_size
from judder.retry import RecordsExpiredError
from judder.storage.kafka.bulk_reader import BulkReader
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.types import ConsumedRecord

_BATCH_BYTES = 16 << 20
_BATCH_RECORDS = 4096


def read_records(
    reader: BulkReader, partition: int, start_offset: int, end_offset: int, retry: RetryPolicy
) -> Iterator[ConsumedRecord]:
    """Yield the records from ``start_offset`` to before ``end_offset``."""
    offset = start_offset
    try:
        while offset < end_offset:
            records, offset = retry(partial(reader.fetch, partition, offset, end_offset))
            yield from records
    except RecordsExpiredError as error:
        raise JudderError(
            error.cause, "Run the same command again: it resumes with the remaining records."
        ) from None


def decode_selected(
    records: Iterable[ConsumedRecord], keys: Container[bytes]
) -> Iterator[LogEntry]:
    """Yield the entries of the valid records whose key is in ``keys``."""
    for record in records:
        if record.key in keys:
            yield from decode_records([record])[0]


def batch_entries(entries: Iterable[LogEntry]) -> Iterator[list[LogEntry]]:
    """Group ``entries`` into batches of bounded size."""
    batch, byte_count = [], 0
    for entry in entries:
        batch.append(entry)
        byte_count += get_payload_size(entry.record)
        if byte_count >= _BATCH_BYTES or len(batch) >= _BATCH_RECORDS:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch


def assign_partition(entries: Iterable[LogEntry], partition: int) -> list[LogEntry]:
    """Relabel ``entries`` with ``partition``, by which a pipeline keys their machines' states."""
    return [LogEntry(entry.record, entry.appended, partition, entry.offset) for entry in entries]
