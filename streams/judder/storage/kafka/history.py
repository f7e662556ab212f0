"""Reading one machine's past measurements from a chunk topic. All times are in ns."""

import heapq
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import NamedTuple

from msgspec.structs import replace

from judder.errors import InputError
from judder.records.chunk import Chunk, Event, Measurement, SignalRecord
from judder.records.limits import MAX_CLOCK_LEAD
from judder.records.overall_values import OverallValues
from judder.records.spectrum import format_series_name
from judder.records.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, format_time
from judder.settings import Settings
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.move_log import read_visited_partitions
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.types import ConsumedRecord, OffsetRange

# Reading continues for this much append time after every sensor seen so far has passed the end,
# because a gateway may upload one sensor's backlog after another's.
_OVERRUN_PERIOD = 2 * MINUTE
_LOOKBACK_PERIODS = (MINUTE, HOUR, DAY, 30 * DAY)


class RecordPosition(NamedTuple):
    """The position of a record in its topic."""

    partition: int
    offset: int


class _HistoryQuery(NamedTuple):
    topic: str
    machine: str
    start: int | None
    end: int | None
    clock_shifts: Mapping[str, int]  # by sensor


def read_history(
    settings: Settings, machine: str, start: int | None, end: int | None, topic: str | None = None
) -> Iterator[Chunk]:
    """Yield the chunks timed from ``start`` to ``end``, without duplicate or late ones.

    Each sensor's chunks are in time order. Raises ``InputError`` if there is no chunk.
    """
    topic = topic or settings.get_topic_name("chunks")
    latest_times: dict[str, int] = {}
    for chunk in _read_measurements(settings, _HistoryQuery(topic, machine, start, end, {})):
        if isinstance(chunk, Chunk) and chunk.time > latest_times.get(chunk.sensor, 0):
            latest_times[chunk.sensor] = chunk.time
            yield chunk
    if not latest_times:
        detail = "" if start is None and end is None else " in that time range"
        raise _build_no_chunk_error(topic, machine, detail)


def read_nearest_chunks(
    settings: Settings,
    machine: str,
    at: int,
    window_count: int = 1,
    sensor: str | None = None,
    topic: str | None = None,
    values: list[OverallValues] | None = None,
    clock_shifts: Mapping[str, int] | None = None,
) -> dict[str, list[SignalRecord]]:
    """Return, by sensor, up to ``window_count`` chunks that end with the one nearest to ``at``.

    Spectra are returned too, under the keys of ``format_series_name``. The list ``values`` is
    filled with the overall values of the period that was searched.
    ``clock_shifts`` holds, for each sensor whose clock was set back, what to add to a chunk's time
    to get its row's time. Raises ``InputError`` if nothing was measured at or before ``at``.
    """
    topic = topic or settings.get_topic_name("chunks")
    overall_values = [] if values is None else values
    for lookback in _LOOKBACK_PERIODS:
        earlier: dict[str, dict[int, SignalRecord]] = {}  # the last ones up to `at`, by time
        later: dict[str, SignalRecord] = {}  # the first one after `at`
        overall_values.clear()
        query = _HistoryQuery(topic, machine, at - lookback, at + MINUTE, clock_shifts or {})
        for chunk in _read_measurements(settings, query):
            if sensor not in (None, chunk.sensor):
                continue
            if isinstance(chunk, OverallValues):
                overall_values.append(chunk)
                continue
            name = format_series_name(
                chunk.sensor, None if isinstance(chunk, Chunk) else chunk.stream
            )
            if chunk.time <= at:
                by_time = earlier.setdefault(name, {})
                by_time.setdefault(chunk.time, chunk)
                if len(by_time) > window_count:
                    del by_time[min(by_time)]
            elif name not in later or chunk.time < later[name].time:
                later[name] = chunk
        nearest = {
            name: [by_time[time] for time in sorted(by_time)] for name, by_time in earlier.items()
        }
        for name, chunk in later.items():
            if name not in nearest or chunk.time - at < at - nearest[name][-1].time:
                nearest[name] = [*nearest.get(name, ()), chunk][-window_count:]
        # `at` is often truncated to the second, and then lies just before its chunk's time.
        has_earlier_chunk = any(chunks[0].time < at + SECOND for chunks in nearest.values())
        if has_earlier_chunk and max(map(len, nearest.values())) == window_count:
            break
    if not (has_earlier_chunk or values):
        source = f" from the sensor {sensor!r}" if sensor else ""
        raise _build_no_chunk_error(topic, machine, f"{source} at or before {format_time(at)}")
    return nearest


def locate_machines(
    reader: KafkaReader, topic: str, ranges: Mapping[int, OffsetRange], machines: Collection[str]
) -> dict[str, RecordPosition]:
    """Find each machine's first measurement in ``ranges``. A machine without one is omitted.

    This scans every partition, because a gateway may use any partitioner.
    """
    missing_keys = {machine.encode(errors="replace") for machine in machines}
    positions = {}
    for record in reader.read_ranges(topic, ranges):
        if record.key in missing_keys and (measurement := _decode_measurement(record)):
            positions[measurement.machine] = RecordPosition(record.partition, record.offset)
            missing_keys.remove(record.key)
            if not missing_keys:
                break
    return positions


def _read_measurements(settings: Settings, query: _HistoryQuery) -> Iterator[Measurement]:
    """Yield the matching measurements of every partition, merged by append time."""
    with ExitStack() as readers:
        reader = readers.enter_context(closing(KafkaReader(settings)))
        # A chunk's time can be ahead of its append time by up to MAX_CLOCK_LEAD.
        since = None if query.start is None else query.start - MAX_CLOCK_LEAD
        ranges = reader.get_offset_ranges(query.topic, since=since)
        first = locate_machines(reader, query.topic, ranges, [query.machine]).get(query.machine)
        if first is None:
            return
        other_partitions = read_visited_partitions(settings, [query.machine]) - {first.partition}
        first_range = OffsetRange(first.offset, ranges[first.partition].end)
        streams = [_read_partition(reader, query, first.partition, first_range)]
        for partition, offsets in ranges.items():
            if partition in other_partitions:
                other_reader = readers.enter_context(closing(KafkaReader(settings)))
                streams.append(_read_partition(other_reader, query, partition, offsets))
        for _, measurement in heapq.merge(*streams, key=lambda item: (item[0], item[1].time)):
            if measurement.time >= (query.start or 0):
                yield measurement


def _read_partition(
    reader: KafkaReader, query: _HistoryQuery, partition: int, offsets: OffsetRange
) -> Iterator[tuple[int, Measurement]]:
    """Yield the machine's measurements up to ``query.end``, each after its append time."""
    key = query.machine.encode()
    is_past_end: dict[str, bool] = {}  # by sensor
    stop_at = None
    for record in reader.read_ranges(query.topic, {partition: offsets}):
        appended = record.timestamp * MILLISECOND
        measurement = _decode_measurement(record) if record.key == key else None
        if measurement is not None:
            shift = query.clock_shifts.get(measurement.sensor, 0)
            # Only chunks from after the clock was set back lag their append time by the shift.
            if 0 < shift < appended + MINUTE - measurement.time:
                measurement = replace(measurement, time=measurement.time + shift)
            is_past_end[measurement.sensor] = query.end is not None and measurement.time > query.end
            stop_at = (stop_at or appended + _OVERRUN_PERIOD) if all(is_past_end.values()) else None
            if not is_past_end[measurement.sensor]:
                yield appended, measurement
        if stop_at and appended > stop_at:
            return


def _decode_measurement(record: ConsumedRecord) -> Measurement | None:
    """Return None for an event, and for a record that a worker rejects as invalid or misdated."""
    for entry in decode_records([record])[0]:
        max_time = record.timestamp * MILLISECOND + MAX_CLOCK_LEAD
        if not isinstance(entry.record, Event) and entry.record.time <= max_time:
            return entry.record
    return None


def _build_no_chunk_error(topic: str, machine: str, detail: str) -> InputError:
    return InputError(
        f"{topic} holds no chunk of {machine!r}{detail}",
        "Check the machine name and the time, which is UTC unless it has a zone. "
        "`judder setup` shows how long chunks are retained.",
    )
