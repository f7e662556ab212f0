"""The columns that describe a channel: its time, speed, temperature and tachometer.

A time may be spread over several columns, and may be local.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from judder.errors import InputError
from judder.recordings.classifier.vocabulary import tokenize
from judder.recordings.clock import SPREADSHEET_1970, Clock, find_epoch, parse_epoch, read_clock
from judder.recordings.columns import BLOCK_LENGTH, Array, Column, Columns, Metadata, Values
from judder.recordings.messages import build_spectrum_error
from judder.recordings.units import normalize_unit, parse_time_unit
from judder.recordings.zones import find_zone_name, get_utc_offset
from judder.records.limits import MAX_SENSORS
from judder.records.overall_values import get_unit_conversion
from judder.records.plausibility import ERROR_CODES, PHYSICAL_RANGES
from judder.records.times import DAY, HOUR, MINUTE, SECOND

_HEAD_LENGTH = 1 << 17  # enough samples for a clock of whole seconds to change
_RPM_FACTORS = {"rpm": 1.0, "hz": 60.0, "rad/s": 30 / np.pi}
# A trigger with hysteresis, in fractions of the amplitude, so that noise adds no pulses.
_ARM_LEVEL, _TRIGGER_LEVEL = 0.35, 0.65
_MAX_SPIKE_COUNT = 3  # samples of a block that may exceed the pulses


def join_time_parts(columns: Columns) -> Columns:
    return _join_fraction(_join_date(_join_hours_minutes_seconds(columns)))


def convert_zone(column: Column, timezone: str | None) -> None:
    """Shift the start, or the dates of a time column, by the zone's offset at the first sample."""
    metadata, first, is_time = column.metadata, column.values.read_head(256), column.role == "time"
    zone = timezone or (find_zone_name(column.label) if is_time else None) or metadata.zone
    if not zone or metadata.has_offset:
        return
    if metadata.start is not None:
        start = metadata.start - get_utc_offset(metadata.start, zone)
        column.metadata = replace(metadata, start=start)
    if is_time and len(first := first[np.isfinite(first)]):
        if first.dtype.kind == "M":
            offset = get_utc_offset(int(first.astype("M8[ns]").view(np.int64)[0]), zone)
            column.values = column.values.map(np.subtract, np.timedelta64(offset, "ns"))
        elif _is_spreadsheet_date(first) and np.ptp(first) < 1e-2:
            offset = get_utc_offset(parse_epoch(first[0]) or 0, zone)
            column.values = column.values.map(np.subtract, offset / DAY)


def _is_spreadsheet_date(head: Array) -> bool:
    return head.dtype.kind == "f" and find_epoch(head[0]) == (DAY, SPREADSHEET_1970)


def _replace_parts(columns: Columns, sizes: dict[Column, int], label: str) -> Columns:
    """Replace some columns by their sum. `sizes` has the unit of each in ns, the largest first."""
    (coarsest, unit), first = next(iter(sizes.items())), min(sizes, key=columns.index)
    head = coarsest.values.read_head(1)
    epoch = find_epoch(head[0], unit) if head.dtype.kind in "fiu" else None

    def read(start: int, end: int) -> Array:
        total = np.array(-epoch[1] * unit, "M8[ns]") if epoch else np.array(0, "m8[ns]")
        for column, size in sizes.items():
            values = column.values.read(start, end)
            if values.dtype.kind not in "mM":  # as a float of ns, a date would lose digits
                scale, code = (size // SECOND, "m8[s]") if size >= SECOND else (size, "m8[ns]")
                values = (values.astype(float) * scale).astype(code)
            total = total + values
        return total

    has_offset = (epoch and unit == SECOND) or any(part.metadata.has_offset for part in sizes)
    zone = find_zone_name(" ".join(part.label for part in sizes))
    metadata = Metadata(has_offset=bool(has_offset), zone=zone, unit="ns").merge(coarsest.metadata)
    time = Column(label, Values(first.values.length, read), metadata, first.group)
    return [time if c is first else c for c in columns if c is first or c not in sizes]


def _join_hours_minutes_seconds(columns: Columns) -> Columns:
    """Join four columns: the hour, the minute, the second and a fraction of it."""
    for index in range(min(len(columns) - 4, 4)):
        parts = columns[index : index + 4]
        heads = [part.values.read_head(4096) for part in parts]
        if all(
            len(head) == len(heads[0]) > 8
            and head.dtype.kind in "fiu"
            and np.all((head >= 0) & (head < limit) & (head % 1 == 0))
            for head, limit in zip(heads, (24, 60, 61, 1e9), strict=True)
        ):
            size = parse_time_unit(columns[index + 3].label)
            sizes = (HOUR, MINUTE, SECOND, size or (10**6 if heads[3].max() < 1000 else 1000))
            joined = _replace_parts(columns, dict(zip(parts, sizes, strict=True)), "time")
            steps = np.diff(joined[index].values.read_head(4096)).astype(np.int64)
            if np.mean(steps >= 0) > 0.98 and steps.any():
                return joined[3:] if index == 3 else joined  # three columns before are the date
    return columns


def _join_date(columns: Columns) -> Columns:
    """Join each column of times of day with the column of dates before or after it."""
    heads = {column: column.values.read_head(256) for column in columns[: 4 * MAX_SENSORS]}
    for time in (column for column, head in heads.items() if head.dtype.kind == "m"):
        for date in sorted(heads, key=lambda c: abs(columns.index(c) - columns.index(time))):
            head = heads[date]
            is_date = head.dtype.kind == "M" and head[0] == head[0].astype("M8[D]")
            is_date |= _is_spreadsheet_date(head) and np.ptp(head) <= 1 and not head[0] % 1
            if is_date and (date.group, date.values.length) == (time.group, time.values.length):
                return _join_date(_replace_parts(columns, {date: DAY, time: 1}, time.label))
    return columns


def _join_fraction(columns: Columns) -> Columns:
    """Join a clock of whole seconds with a fraction that lies beside it or has a unit."""
    named = [i for i, column in enumerate(columns[:MAX_SENSORS]) if _get_fraction_unit(column)][:4]
    for index, clock in enumerate(columns[:8]):
        for other in (other for other in (index + 1, *named) if index != other < len(columns)):
            part = columns[other]
            is_aligned = (clock.group, clock.values.length) == (part.group, part.values.length)
            if is_aligned and (size := _detect_fraction_unit(clock, part)):
                return _replace_parts(columns, {clock: SECOND, part: size}, "time")
    return columns


def _get_fraction_unit(part: Column) -> int | None:
    sizes = map(parse_time_unit, [part.metadata.unit or "", *tokenize(part.label[:100])])
    return next((size for size in sizes if size and size < SECOND), None)


def _detect_fraction_unit(clock: Column, part: Column) -> int | None:
    """Return the unit of `part` in ns, if it counts up within each second of `clock`."""
    parts, unit = part.values.read_head(256), _get_fraction_unit(part)
    if parts.dtype.kind not in "fiu" or len(parts) < 8 or not np.all(parts >= 0):
        return None
    if (not unit and np.any(parts % 1)) or np.mean(np.diff(parts.astype(float)) >= 0) < 0.8:
        return None
    seconds, parts = (column.values.read_head(_HEAD_LENGTH) for column in (clock, part))
    if is_dated := seconds.dtype.kind in "mM":
        seconds = (seconds - np.zeros(1, seconds.dtype)) / np.timedelta64(1, "s")
    is_valid = np.isfinite(seconds) & np.isfinite(parts)
    seconds, parts = seconds[is_valid].astype(float), parts[is_valid].astype(float)
    ticks, steps = np.diff(seconds), np.diff(parts)
    if len(parts) < 8 or np.any(seconds % 1) or np.any((steps < 0) & (ticks == 0)):
        return None
    if np.mean(ticks < 0) > 0.01 or np.mean(ticks > 0) > 0.2 or not steps.any():  # a row number
        return None
    wraps = (steps < 0) & (ticks > 0)
    if unit:
        is_fraction = wraps.any() or is_dated or seconds[0] > 9e8
        return unit if is_fraction and parts.max() * unit < SECOND else None
    # Without a unit, it must approach a whole second whenever the clock changes.
    unit = next((size for size in (10**6, 10**3, 1) if parts.max() * size < SECOND), 0)
    is_full = wraps.any() and parts[:-1][wraps].min() * unit > 0.95 * SECOND
    return unit if is_full and np.array_equal(wraps, ticks > 0) else None


class AuxiliaryColumns(NamedTuple):
    clock: Clock | None
    start: int | None  # ns since 1970
    rpm: Values | None
    temperature: Values | None  # °C


def find_auxiliary_columns(signal: Column, columns: list[Column]) -> AuxiliaryColumns:
    """Search those of `columns` that have the length of `signal`, in its own group first."""
    group = signal.group
    aligned = [item for item in columns if item.values.length == signal.values.length]
    other_groups = {item.group for item in aligned if item.role == "signal"} - {group}
    aligned = [item for item in aligned if item.group not in other_groups]
    aligned.sort(key=lambda item: item.group != group)
    times = signal.clocks or [item for item in aligned if item.role == "time"]
    # The most precise clock with a known unit comes first.
    clocks = sorted(
        filter(None, (read_clock(item.values, _get_tick(item)) for item in times)),
        key=lambda clock: (clock.tick is None, clock.precision),
    )
    for item in aligned:
        if item.role == "frequency" and not clocks:
            raise build_spectrum_error(f"its axis is {item.label!r}")
    rates = [clock.rate for clock in clocks if clock.rate and not clock.is_unit_assumed]
    if rates and max(rates) > 1.2 * min(rates):
        cause = f"the time columns give both {min(rates):,.6g} Hz and {max(rates):,.6g} Hz"
        raise InputError(cause, "Select one with --column time=NAME.")
    # The date may be in another column than the clock, and too coarse to be one.
    heads = (item.values.read_head(1) for item in times)
    dates = [head.astype("M8[ns]") for head in heads if head.dtype.kind == "M"]
    starts = [clock.start for clock in clocks]
    starts += [date.view(np.int64).item() for date in dates if not np.isnat(date)]
    rpm = temperature = None
    for item in reversed(aligned):
        unit = normalize_unit(item.unit or "rpm" * ("rpm" in item.name.lower()))
        if item.role == "speed" and unit in _RPM_FACTORS:
            rpm = item.values.map(_convert_values, "rpm", _RPM_FACTORS[unit], 0)
        elif item.role == "temperature" and unit.endswith(("c", "celsius", "f")):
            conversion = get_unit_conversion("temperature", "°F" if unit[-1] == "f" else "°C")
            temperature = item.values.map(_convert_values, "temperature", *conversion)
    start = next((start for start in starts if start is not None), None)
    return AuxiliaryColumns(clocks[0] if clocks else None, start, rpm, temperature)


def _get_tick(time: Column) -> int | None:
    texts = [time.unit or "", time.name, *time.name.replace("_", " ").split()]
    return next(filter(None, map(parse_time_unit, texts)), None)


def _convert_values(raw: Array, quantity: str, factor: float, offset: float) -> Array:
    """Convert to the unit of records, with NaN for what no sensor can measure."""
    values, (minimum, maximum) = raw * np.float64(factor) + offset, PHYSICAL_RANGES[quantity]
    magnitudes = np.abs(values) if quantity == "rpm" else values  # a drive may run in reverse
    is_valid = (magnitudes >= minimum) & (magnitudes <= maximum)
    # Smaller codes would match real readings by chance.
    codes = np.array([code for code in ERROR_CODES if abs(code) > 300], np.float32)
    is_valid &= ~np.isin(raw.astype(np.float32), codes)
    return np.where(is_valid, values, np.nan)


class Tachometer:
    """The pulses in `values`, whose rate may differ from that of the other channels."""

    def __init__(self, values: Values) -> None:
        self._values = values

    def find_pulses(self, length: int, start: int = 0, end: int | None = None) -> Array:
        """Return the edges from `start` to `end` and one more on each side, as sample positions.

        The positions refer to a channel of `length` samples.
        """
        scale = length / self._values.length
        low, high = np.searchsorted(self._edges, (start / scale, (end or length) / scale))
        return self._edges[max(low - 1, 0) : high + 1] * scale

    @cached_property
    def _edges(self) -> Array:
        rest, peak = self._measure_levels()
        edges, is_high, previous = [np.empty(0)], True, 0.0
        for number, block in enumerate(self._values.iter_blocks() if rest != peak else ()):
            levels = np.concatenate([[previous], np.nan_to_num((block - rest) / (peak - rest))])
            decided = 1 + np.flatnonzero((levels[1:] < _ARM_LEVEL) | (levels[1:] > _TRIGGER_LEVEL))
            states = np.concatenate([[is_high], levels[decided] > _TRIGGER_LEVEL])
            rises = decided[states[1:] & ~states[:-1]]
            delays = (levels[rises] - _TRIGGER_LEVEL) / (levels[rises] - levels[rises - 1])
            edges.append(number * BLOCK_LENGTH + rises - 1 - delays)
            is_high, previous = bool(states[-1]), levels[-1]
        return np.concatenate(edges)

    def _measure_levels(self) -> tuple[float, float]:
        """Return the level between pulses, and that of a pulse, which may be the lower one."""
        statistics: list[Array] = []
        for block in self._values.iter_blocks():
            if len(values := block[np.isfinite(block)].astype(float)) > 2 * _MAX_SPIKE_COUNT:
                ranks = [_MAX_SPIKE_COUNT, len(values) // 2, len(values) - 1 - _MAX_SPIKE_COUNT]
                statistics.append(np.partition(values, ranks)[ranks])
        lows, medians, highs = np.array(statistics or [np.zeros(3)]).T
        low, median, high = lows.min(), np.median(medians), highs.max()
        return median, high if high - median >= median - low else low
