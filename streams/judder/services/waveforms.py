"""Finding a sensor's stored windows, in the waveform archive and in the chunk topic.

Times are in ns since 1970. A sensor's waveforms have the stream None, and each kind of its spectra
has a stream of its own.
"""

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import closing

import numpy as np

from judder.errors import InputError, JudderError
from judder.records.chunk import Chunk, SignalRecord
from judder.records.results import Annotation
from judder.records.spectrum import SpectrumRecord
from judder.records.times import MILLISECOND, format_time
from judder.settings import Settings
from judder.storage.influx.archive import (
    SPECTRA,
    WAVEFORMS,
    ArchivedWindow,
    find_adjacent_windows,
    list_archived_windows,
    read_archived_record,
)
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.statuses import query_clock_shifts
from judder.storage.kafka.connection import KafkaUnavailableError
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.types import OffsetRange

_TOPIC_SEARCH_SECONDS = 20.0
_KAFKA_FAILURE = "failed, because Kafka is unavailable"
_SPEED_TOLERANCE = 0.03  # speeds with a smaller relative difference count as equal


class IncompleteSearchError(JudderError):
    """The search of the chunk topic did not finish. ``nearest`` is its best window."""

    def __init__(self, nearest: SignalRecord, failure: str) -> None:
        super().__init__(
            f"The search for the requested window {failure}. The nearest one found is of "
            f"{format_time(nearest.time)}",
            "Try again, or use `judder export`.",
        )
        self.nearest, self.failure = nearest, failure


def find_only_sensor(db: InfluxDatabase, machine: str) -> str | None:
    """Return the machine's sensor with archived windows. Raises ``InputError`` for several."""
    sensors = [window.sensor for window in list_archived_windows(db, machine, last=1)]
    if len(sensors) > 1:
        raise InputError(
            f"`sensor` is required, because {machine!r} has several sensors",
            f"Use one of {', '.join(sensors)}.",
        )
    return sensors[0] if sensors else None


def explain_missing_waveform(db: InfluxDatabase, machine: str, sensor: str | None) -> str:
    """Say why a sensor, or for None a machine, has no stored waveform."""
    owner = f"the sensor {sensor!r} of {machine!r}" if sensor else f"the machine {machine!r}"
    if list_archived_windows(db, machine, sensor, last=1, kinds=SPECTRA):
        return f"No waveform of {owner} is stored, as it sends only spectra. Use /api/spectrum."
    return f"No window of {owner} is stored."


def get_stream(record: SignalRecord) -> str | None:
    return record.stream if isinstance(record, SpectrumRecord) else None


def list_stream_windows(
    db: InfluxDatabase, machine: str, sensor: str, stream: str | None, start: int, end: int
) -> list[ArchivedWindow]:
    """Return the archived windows of ``stream`` from ``start`` to ``end``, in time order."""
    windows = list_archived_windows(db, machine, sensor, start, end, kinds=_get_kinds(stream))
    return [window for window in windows if window.stream == stream]


def find_nearest_window(
    settings: Settings,
    db: InfluxDatabase,
    machine: str,
    sensor: str,
    at: int,
    *,
    stream: str | None = None,
    is_kafka_available: bool = True,
) -> SignalRecord | None:
    """Return the window nearest to the time ``at``, or None if the sensor has none archived.

    The chunk topic is searched for a nearer one. Raises ``IncompleteSearchError`` if that times
    out, or if Kafka fails or is known to be down.
    """
    windows = find_adjacent_windows(db, machine, sensor, at, kinds=_get_kinds(stream))
    adjacent = [window for window in windows.get(sensor, []) if window.stream == stream]
    if not adjacent:
        return None
    nearest = min(adjacent, key=lambda window: abs(window.time - at))
    distance = abs(nearest.time - at)
    # After a clock was set back, the times of the chunks in the topic differ from their rows'.
    chunk = failure = None
    if not is_kafka_available:
        failure = _KAFKA_FAILURE
    elif distance > MILLISECOND and sensor not in query_clock_shifts(db, machine, at):
        deadline = time.monotonic() + _TOPIC_SEARCH_SECONDS
        try:
            chunk = _bisect_chunk_topic(settings, machine, adjacent[0], adjacent[-1], at, deadline)
            failure = "timed out" if time.monotonic() >= deadline else None
        except KafkaUnavailableError:
            failure = _KAFKA_FAILURE
    if chunk is None or abs(chunk.time - at) >= distance:
        chunk = read_archived_record(db, machine, nearest)
    if failure and abs(chunk.time - at) > MILLISECOND:
        raise IncompleteSearchError(chunk, failure)
    return chunk


def select_evenly_spaced_windows(
    windows: list[ArchivedWindow], max_count: int
) -> list[ArchivedWindow]:
    """Select up to ``max_count`` of ``windows``, which are in time order, evenly over time."""
    if len(windows) <= max_count:
        return windows
    times = np.array([window.time for window in windows])
    target_times = np.linspace(times[0], times[-1], max_count)
    indices = np.unique(np.abs(times - target_times[:, None]).argmin(axis=1))
    return [windows[index] for index in indices]


def find_baseline_window(
    db: InfluxDatabase, chunk: SignalRecord, rpm: float | None, events: Iterable[Annotation]
) -> ArchivedWindow:
    """Find the baseline window to compare with ``chunk``, which was measured at ``rpm``.

    ``events`` are the site's operator events. Raises ``InputError`` if no window fits.
    """
    reset_times = [
        event.sampled or event.time
        for event in events
        if event.machine == chunk.machine
        and event.kind in ("relearn", "retire")  # either one discards the baseline
        and event.sensor in (None, chunk.sensor)
        and event.regime in (None, chunk.regime)
    ]
    candidates = list_archived_windows(
        db, chunk.machine, chunk.sensor, reason="baseline", kinds=_get_kinds(get_stream(chunk))
    )
    window = select_baseline_window(candidates, reset_times, chunk, rpm)
    if window is None:
        raise InputError("no window of its baseline is archived yet")
    return window


def select_baseline_window(
    candidates: Sequence[ArchivedWindow],
    reset_times: Sequence[int],
    chunk: SignalRecord,
    rpm: float | None,
) -> ArchivedWindow | None:
    """Return the first candidate at the speed nearest to ``rpm``, or None if none is eligible.

    A candidate is eligible if it has the stream and the regime of ``chunk``, and if none of the
    baseline's ``reset_times`` lies between the two.
    """
    start = max((reset for reset in reset_times if reset <= chunk.time), default=0)
    end = min((reset for reset in reset_times if reset > chunk.time), default=math.inf)
    eligible = [
        window
        for window in candidates
        if (window.stream, window.regime) == (get_stream(chunk), chunk.regime)
        and start < window.time <= end
    ]

    def measure_speed_difference(window: ArchivedWindow) -> float:
        return abs(math.log(window.rpm / rpm)) // _SPEED_TOLERANCE if window.rpm and rpm else 0.0

    return min(eligible, key=measure_speed_difference, default=None)


def _get_kinds(stream: str | None) -> Sequence[str]:
    return SPECTRA if stream else WAVEFORMS


def _bisect_chunk_topic(
    settings: Settings,
    machine: str,
    earlier: ArchivedWindow,
    later: ArchivedWindow,
    at: int,
    deadline: float,
) -> SignalRecord | None:
    """Search for the chunk nearest to ``at``, between the offsets of two archived windows."""
    topic, partition = settings.get_topic_name("chunks"), earlier.partition
    reader = KafkaReader(settings, max_partition_fetch_bytes=1 << 19, fetch_max_wait_ms=5)
    with closing(reader):
        if partition not in reader.list_partitions(topic):
            return None
        low, high = reader.get_offset_ranges(topic, [partition])[partition]
        if earlier.time <= at:  # after an upgrade, the topic can start before the archive does
            low = max(low, earlier.offset + 1)
        if later.time > at and later.partition == partition:
            high = min(high, later.offset)
        nearest: SignalRecord | None = None
        while low < high and time.monotonic() < deadline:
            middle = (low + high) // 2
            ranges = {partition: OffsetRange(middle, high)}
            offset, chunk = _read_first_chunk(reader, ranges, machine, earlier, deadline)
            if chunk and (nearest is None or abs(chunk.time - at) < abs(nearest.time - at)):
                nearest = chunk
            if nearest and abs(nearest.time - at) <= MILLISECOND:
                break
            low, high = (offset + 1, high) if chunk and chunk.time < at else (low, middle)
        return nearest


def _read_first_chunk(
    reader: KafkaReader,
    ranges: dict[int, OffsetRange],
    machine: str,
    window: ArchivedWindow,
    deadline: float,
) -> tuple[int, SignalRecord | None]:
    """Return the offset and the first record in ``ranges`` of the stream of ``window``, if any."""
    for record in reader.read_ranges(reader.settings.get_topic_name("chunks"), ranges):
        entries, _ = decode_records([record] if record.key == machine.encode() else [])
        for entry in entries:
            signal = entry.record
            if not isinstance(signal, Chunk | SpectrumRecord):
                continue
            if (signal.sensor, get_stream(signal)) == (window.sensor, window.stream):
                return entry.offset, signal
        if time.monotonic() > deadline:
            break
    return 0, None
