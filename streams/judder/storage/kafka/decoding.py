"""Decoding records of the chunk topic into pipeline entries and rejections."""

from collections.abc import Iterable

from judder.errors import RecordError
from judder.records.chunk import LogEntry
from judder.records.limits import MAX_NAME_LENGTH
from judder.records.promotion import SIGNAL_KEY
from judder.records.rejection import Rejection
from judder.records.times import MILLISECOND
from judder.records.wire import decode_keyed_record
from judder.storage.kafka.types import ConsumedRecord

_MAX_KEY_BYTES = 4 * MAX_NAME_LENGTH  # UTF-8 has up to four bytes per character


def decode_records(records: Iterable[ConsumedRecord]) -> tuple[list[LogEntry], list[Rejection]]:
    """Return an entry for each valid record, and a rejection for each invalid one."""
    entries, rejections = [], []
    for record in records:
        appended = record.timestamp * MILLISECOND
        try:
            content = decode_keyed_record(record.key, record.value)
        except RecordError as error:
            if record.key == SIGNAL_KEY:  # only the partition's worker acts on it
                continue
            key = record.key[:_MAX_KEY_BYTES].decode(errors="replace") if record.key else None
            origin = (record.topic, record.partition, record.offset)
            rejections.append(Rejection(str(error), *origin, appended, key))
        else:
            entries.append(LogEntry(content, appended, record.partition, record.offset))
    return entries, rejections


def build_rejection(topic: str, entry: LogEntry, reason: str) -> Rejection:
    """Build the rejection of a decoded record that the pipeline or the database did not accept."""
    record = entry.record
    origin = (topic, entry.partition, entry.offset, entry.appended or 0)
    return Rejection(reason, *origin, record.machine, record.machine, record.sensor, record.time)
