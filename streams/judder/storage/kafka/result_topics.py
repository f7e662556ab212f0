"""Reading the alarms and rejected topics.

A worker that restarts after a crash writes some records of these topics again, so readers
deduplicate them.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from judder.errors import RecordError
from judder.records.alarm import AlarmChange, decode_alarm
from judder.records.rejection import Rejection, decode_rejection
from judder.settings import Settings
from judder.storage.kafka.bulk_reader import BulkReader
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.types import ConsumedRecord

_MAX_ALARMS_PER_FETCH = 10_000
log = logging.getLogger(__name__)


class AlarmFollower:
    """Follows the alarms topic from its start. The caller owns ``reader``, and closes it."""

    def __init__(self, reader: KafkaReader) -> None:
        self._reader = reader
        self._topic = reader.settings.get_topic_name("alarms")
        self._next_offsets: dict[int, int] = {}

    def read_new_changes(self) -> Iterator[AlarmChange]:
        """Yield the changes that no earlier call yielded, in log order and with any duplicates."""
        if not self._next_offsets:
            self._next_offsets = self._reader.get_start_offsets(self._topic)
        for record in self._reader.read_to_end(self._topic, dict(self._next_offsets)):
            self._next_offsets[record.partition] = record.offset + 1
            if (change := _decode_or_skip(record, decode_alarm)) is not None:
                yield change


def read_alarms(settings: Settings) -> Iterator[AlarmChange]:
    """Yield each alarm change once, in log order."""
    return _decode_unique(_read_alarm_records(settings), decode_alarm, lambda change: change.id)


def decode_unique_rejections(records: Iterable[ConsumedRecord]) -> Iterator[Rejection]:
    """Decode records of the rejected topic, and yield one rejection for each rejected record."""
    return _decode_unique(records, decode_rejection, lambda rejection: rejection.origin)


def _read_alarm_records(settings: Settings) -> Iterator[ConsumedRecord]:
    """Yield all records of the alarms topic, which after years has hundreds of thousands."""
    topic = settings.get_topic_name("alarms")
    with closing(KafkaReader(settings)) as reader:
        ranges = reader.get_offset_ranges(topic)
    with closing(BulkReader(settings, topic, _MAX_ALARMS_PER_FETCH)) as bulk_reader:
        for partition, (offset, end) in ranges.items():
            while offset < end:
                records, offset = bulk_reader.fetch(partition, offset, end)
                yield from records


def _decode_unique[Value](
    records: Iterable[ConsumedRecord],
    decode: Callable[[bytes], Value],
    get_id: Callable[[Value], str],
) -> Iterator[Value]:
    seen_ids = set()
    for record in records:
        value = _decode_or_skip(record, decode)
        if value is not None and get_id(value) not in seen_ids:
            seen_ids.add(get_id(value))
            yield value


def _decode_or_skip[Value](
    record: ConsumedRecord, decode: Callable[[bytes], Value]
) -> Value | None:
    try:
        return decode(record.value or b"")
    except RecordError as error:
        log.warning("Skipped offset %d of %s: %s", record.offset, record.topic, error)
        return None
