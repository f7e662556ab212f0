"""Listing, counting and resending the records that workers have rejected."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from judder.errors import RecordError
from judder.gateway.mapping import MessageMap
from judder.records.rejection import Rejection
from judder.records.unreadable_message import decode_unreadable
from judder.records.validation import validate_record
from judder.records.wire import decode_keyed_record, encode_record
from judder.settings import Settings
from judder.storage.kafka.reader import KafkaReader, read_topic
from judder.storage.kafka.result_topics import decode_unique_rejections
from judder.storage.kafka.types import ConsumedRecord, OffsetRange, OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter

_RESEND_BATCH_SIZE = 32  # records of up to 900 KB each
_MAX_OFFSET_GAP = 200  # reading this many unneeded records costs about as much as a seek


class RejectionCounts(NamedTuple):
    """The size of the rejected topic."""

    total: int
    recent: int
    newest: Rejection | None


class ResendCounts(NamedTuple):
    """The outcome of a resend. The field names are keys of `judder rejected --resend --json`."""

    sent: int
    unusable: int  # not sent, because a worker of this version would reject them again
    gone: int  # deleted by retention


def read_rejections(
    settings: Settings, *, machine: str | None = None, since: int = 0, reason: str = ""
) -> Iterator[Rejection]:
    """Yield one rejection for each matching record, in the order in which they were reported.

    Args:
        settings: The site's settings.
        machine: The record's machine, or its Kafka key if the record could not be decoded.
        since: The earliest append time, in ns.
        reason: Text that the reason must contain, in any case.
    """
    records = read_topic(settings, settings.get_topic_name("rejected"))
    for rejection in decode_unique_rejections(records):
        if (
            machine in (None, rejection.machine or rejection.key)
            and rejection.appended >= since
            and reason.lower() in rejection.reason.lower()
        ):
            yield rejection


def count_rejections(
    settings: Settings, since: int, *, max_read_count: int = 20_000
) -> RejectionCounts:
    """Count all rejections, and those of records that were appended at or after ``since`` (ns).

    To stay fast it reads only the newest ``max_read_count`` records of each partition. Older ones
    are counted from their offsets, and therefore with their duplicates.
    """
    total, recent, newest = 0, 0, None
    topic = settings.get_topic_name("rejected")
    with closing(KafkaReader(settings)) as reader:
        for partition, (start, end) in reader.get_offset_ranges(topic).items():
            read_start = max(start, end - max_read_count)
            recent_start = reader.find_offset(topic, partition, since)
            total += read_start - start
            recent += 0 if recent_start is None else max(read_start - recent_start, 0)
            records = reader.read_ranges(topic, {partition: OffsetRange(read_start, end)})
            for newest in decode_unique_rejections(records):
                total += 1
                recent += newest.appended >= since
    return RejectionCounts(total, recent, newest)


def resend_rejected_records(
    settings: Settings, rejections: Iterable[Rejection], message_map: MessageMap | None = None
) -> ResendCounts:
    """Append the rejected records again, unchanged, in their original partitions and order.

    An MQTT message that the bridge could not translate is translated with ``message_map``.
    """
    topic = settings.get_topic_name("chunks")
    offsets_by_partition: dict[int, set[int]] = {}
    for rejection in rejections:
        if rejection.topic == topic:
            offsets_by_partition.setdefault(rejection.partition, set()).add(rejection.offset)
    sent_count = unusable_count = 0
    with closing(KafkaReader(settings)) as reader, closing(KafkaWriter(settings)) as writer:
        batch: list[OutgoingRecord] = []
        for record in _read_offsets(reader, topic, offsets_by_partition):
            if outgoing_records := _prepare_resend(record, message_map):
                sent_count += 1
                batch += outgoing_records
            else:
                unusable_count += 1
            if len(batch) >= _RESEND_BATCH_SIZE:
                writer.write(topic, batch)
                batch = []
        writer.write(topic, batch)
    requested_count = sum(map(len, offsets_by_partition.values()))
    return ResendCounts(sent_count, unusable_count, requested_count - sent_count - unusable_count)


def _read_offsets(
    reader: KafkaReader, topic: str, offsets_by_partition: dict[int, set[int]]
) -> Iterator[ConsumedRecord]:
    """Yield the records at these offsets that the topic still retains."""
    for partition, (start, end) in reader.get_offset_ranges(topic).items():
        offsets = offsets_by_partition.get(partition, set())
        retained_offsets = sorted(offset for offset in offsets if start <= offset < end)
        for offset_range in _merge_into_ranges(retained_offsets):
            records = reader.read_ranges(topic, {partition: offset_range})
            yield from (record for record in records if record.offset in offsets)


def _merge_into_ranges(sorted_offsets: list[int]) -> list[OffsetRange]:
    ranges: list[OffsetRange] = []
    for offset in sorted_offsets:
        is_near = bool(ranges) and offset - ranges[-1].end < _MAX_OFFSET_GAP
        ranges.append(OffsetRange(ranges.pop().start if is_near else offset, offset + 1))
    return ranges


def _prepare_resend(record: ConsumedRecord, message_map: MessageMap | None) -> list[OutgoingRecord]:
    """Return the records to send for ``record``: none if a worker would reject it again."""
    try:
        message = decode_unreadable(record.value or b"")
        if message and message.payload is not None and message_map:
            translation = message_map.translate(message.topic, message.payload, message.arrived)
            if translation.error_message:
                return []
            return [
                OutgoingRecord(measurement.machine.encode(), encode_record(measurement))
                for measurement in translation.records
            ]
        validate_record(decode_keyed_record(record.key, record.value))
    except RecordError:
        return []
    return [OutgoingRecord(record.key, record.value, record.partition)]
