"""Derives the sample rate, the start and the gaps from a time column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from judder.errors import InputError
from judder.recordings.columns import BLOCK_LENGTH, Array, Restarts, Values
from judder.records.limits import MAX_RATE
from judder.records.times import DAY, SECOND

SPREADSHEET_1970 = 25_569  # days
_MIN_RATE_IN_SECONDS = 200.0  # below it, a column without a unit could be in milliseconds
_MAX_TICKS = 1e20  # since the first reading; more indicates a damaged cell
# Clocks whose magnitude implies their unit: (minimum, maximum, ns per tick, reading in 1970).
_EPOCHS = (
    *((9.4e17 / tick, 3e18 / tick, tick, 0) for tick in (SECOND, 10**6, 10**3, 1)),
    (3.03e9, 5e9, SECOND, 2_082_844_800),  # LabVIEW
    (36_526, 73_050, DAY, SPREADSHEET_1970),
    (730_486, 767_010, DAY, 719_529),  # MATLAB
)
_STANDARD_RATES = np.outer(np.outer((1, 3, 441), 2.0 ** np.arange(21)), 5.0 ** np.arange(8)).ravel()


class Segment(NamedTuple):
    """Consecutive samples without a gap."""

    start: int
    length: int
    offset: int  # ns since the recording's first sample


@dataclass
class Clock:
    """A time column, measured in its own ticks."""

    step: float  # ticks per sample
    precision: float  # of `step`, as a fraction
    jitter: float  # the typical error of one step, as a fraction
    breaks: Restarts  # after each jump: the sample, and the ticks since the first
    tick: int | None = None  # ns, if the unit is known
    start: int | None = None  # ns since 1970
    time_of_day: int | None = None  # ns since midnight
    is_unit_assumed: bool = False  # to be seconds

    @property
    def rate(self) -> float | None:
        return round_rate(SECOND / (self.step * self.tick), self.precision) if self.tick else None

    def split_segments(self, length: int, rate: float) -> list[Segment]:
        """Split `length` samples at the breaks. After a jump back, a segment follows at once."""
        tick = self.tick or SECOND / (rate * self.step)
        segments, end, shift = [], 0, 0
        for (start, ticks), (next_start, _) in pairwise([(0, 0.0), *self.breaks, (length, 0.0)]):
            offset = round(ticks * tick) + shift
            if self.time_of_day is not None and end - offset > DAY // 2:
                offset, shift = offset + DAY, shift + DAY
            shift += max(end - offset, 0)
            segments.append(Segment(start, next_start - start, max(offset, end)))
            end = max(offset, end) + round((next_start - start) * SECOND / rate)
        return segments


def read_clock(values: Values, tick: int | None) -> Clock | None:
    """Return None for a column that hardly changes. `tick` is its declared unit in ns."""
    head = values.read_head(BLOCK_LENGTH)
    first_index = int(np.isfinite(head).argmax())
    origin = head[first_index]
    if not np.isfinite(origin) or (clock := _measure_steps(values, origin)) is None:
        return None
    lead = first_index * clock.step  # the first samples may have no time
    clock.breaks = [(sample, ticks + lead) for sample, ticks in clock.breaks]
    if head.dtype.kind in "mM":
        time = int(origin.astype(f"{head.dtype.kind}8[ns]").astype(np.int64)) - round(lead)
        clock.tick = 1
        clock.start, clock.time_of_day = (time, None) if head.dtype.kind == "M" else (None, time)
        return clock
    if epoch := find_epoch(origin.item(), tick):
        min_rate, max_rate = (10, MAX_RATE) if (size := epoch[0]) < DAY else (100, 2e5)
        if min_rate <= SECOND / (clock.step * size) <= max_rate:
            clock.tick, clock.start = size, (parse_epoch(origin.item()) or 0) - round(lead * size)
            return clock
    clock.is_unit_assumed = tick is None and 1 / clock.step >= _MIN_RATE_IN_SECONDS * 0.999
    clock.tick = SECOND if clock.is_unit_assumed else tick
    return clock


def find_restarts(starts: Sequence[tuple[int, int]], rate: float | None) -> Restarts:
    """Find a recorder's pauses from its segments' first samples and approximate times in ns."""
    restarts: Restarts = []
    # A segment that repeats the previous time has none of its own.
    starts = [next(group) for _, group in groupby(starts, key=lambda start: start[1])]
    for (sample, time), (next_sample, next_time) in pairwise(starts):
        expected = (next_sample - sample) * SECOND / rate if rate else 0
        if abs(next_time - time - expected) > min(expected / 10, SECOND / 2 + expected / 1e4):
            restarts.append((next_sample, next_time - starts[0][1]))
    return restarts


def parse_epoch(number: float) -> int | None:
    """Return the ns since 1970, if `number` is a date in one of the usual epochs."""
    if not (epoch := find_epoch(number)):
        return None
    size, ticks = epoch[0], number - epoch[1]  # as a float, it resolves a microsecond at best
    return ticks * size if isinstance(ticks, int) else round(ticks * size / 1e3) * 1000


def round_rate(rate: float, precision: float) -> float:
    """Return a standard rate, or else an integer, if one is within the relative `precision`."""
    standard_rate = float(_STANDARD_RATES[np.argmin(np.abs(_STANDARD_RATES - rate))])
    for candidate in (standard_rate, float(round(rate))):
        if abs(candidate - rate) <= rate * min(max(precision, 1e-7), 0.005):
            return candidate
    return float(f"{rate:.9g}")


def _measure_steps(values: Values, origin: np.generic) -> Clock | None:
    step = total_span = total_count = max_error = jitter = 0.0
    breaks: Restarts = []
    for samples, ticks in _iter_changes(values, origin):
        counts, spans, sample_count = np.diff(samples), np.diff(ticks), samples[-1] - samples[0]
        if not step and not (spans > 0).any() and len(spans) < 3:
            continue
        if not step:
            if np.count_nonzero(spans < 0) > len(spans) / 2:
                raise InputError("the times run backwards", "Sort the rows oldest first.")
            steps = spans / counts
            is_typical = (steps > 0) & (steps <= 4 * np.median(steps[steps > 0]))
            step = spans[is_typical].sum() / counts[is_typical].sum()
        errors = np.abs(spans - counts * step)
        spread = float(np.percentile(errors[:: len(errors) // 2048 + 1], 90, method="lower"))
        # A clock that shows one time for several samples is uncertain by one more step.
        margin = (counts > 1) * (step + spans / 1e3) if len(counts) < sample_count else 0
        is_jump = errors > max(0.6 * step, 5 * spread) + margin
        breaks += zip(samples[1:][is_jump].tolist(), ticks[1:][is_jump].tolist(), strict=True)
        total_span += float(ticks[-1] - ticks[0] - spans[is_jump].sum())
        total_count += float(sample_count - counts[is_jump].sum())
        max_error = max(max_error, float(errors.max(where=~is_jump, initial=0)))
        if sample_count < 1.5 * len(counts):
            jitter = max(jitter, spread / step)
    if total_span <= 0 or not total_count:
        return None
    precision = 2 * max_error * (len(breaks) + 1) ** 0.5 / total_span
    return Clock(total_span / total_count, precision, jitter, breaks)


def _iter_changes(values: Values, origin: np.generic) -> Iterator[tuple[Array, Array]]:
    """Yield the samples where the clock changes, and its ticks, in blocks that overlap by one."""
    samples, ticks, previous, is_first = np.empty(0, np.int64), np.empty(0), np.nan, True
    for number, block in enumerate(values.iter_blocks()):
        if block.dtype.kind in "mM":
            readings = (block - origin) / np.timedelta64(1, "ns")
        else:
            dtype = np.int64 if block.dtype.kind in "iu" else np.float64
            readings = np.asarray(np.subtract(block, origin, dtype=dtype, casting="unsafe"), float)
        indices = number * BLOCK_LENGTH + np.arange(len(block))
        if not (is_valid := np.abs(readings) < _MAX_TICKS).all():
            indices, readings = indices[is_valid], readings[is_valid]
        if not len(readings):
            continue
        is_change, previous = np.diff(readings, prepend=previous) != 0, readings[-1]
        if not is_change.all():
            indices, readings = indices[is_change], readings[is_change]
        samples, ticks = np.concatenate([samples, indices]), np.concatenate([ticks, readings])
        if is_first and len(samples) > 1:
            is_first = False  # a coarse clock was partway through its first tick
            if samples[1] - samples[0] > 1 or np.median(np.diff(samples)) > 1:
                samples, ticks = samples[1:], ticks[1:]
        if len(samples) > 1:
            yield samples, ticks
            samples, ticks = samples[-1:], ticks[-1:]


def find_epoch(number: float, tick: int | None = None) -> tuple[int, int] | None:
    """Return the ns per tick and the reading in 1970 of the epoch in which `number` is a date."""
    epochs = ((size, zero) for low, high, size, zero in _EPOCHS if low <= number < high)
    return next((epoch for epoch in epochs if tick in (None, epoch[0])), None)
