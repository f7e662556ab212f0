"""Chart axes: ranges and ticks."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from judder.text import format_number
from judder_models.arrays import FloatArray

_MAX_TICKS = 5  # the number that fits on a phone
_SECONDS_PER_DAY = 86_400
_TIME_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
    *(_SECONDS_PER_DAY * days for days in (1, 2, 4, 7, 14, 28, 56, 91, 182, 365, 3650, 36_500)),
)


class ChartAxis(NamedTuple):
    """The range and ticks of one axis."""

    low: float
    high: float
    ticks: list[tuple[float, str]]  # (value, label)
    is_logarithmic: bool = False

    def normalize(self, values: ArrayLike) -> FloatArray:
        """Map `values` to the range from 0 (`low`) to 1 (`high`), and clip them to it."""
        scale = np.log if self.is_logarithmic else np.asarray
        low, high = scale(self.low), scale(self.high)
        return np.asarray((scale(np.clip(values, self.low, self.high)) - low) / (high - low))


def build_linear_axis(low: float, high: float, extend_to_ticks: bool = False) -> ChartAxis:
    """Build an axis with ticks at round numbers, optionally extended to end on ticks."""
    if high - low <= 1e-3 * abs(high):
        low, high = low, low + (abs(high) / 10 or 1.0)
    magnitude = 10.0 ** math.floor(math.log10((high - low) / _MAX_TICKS))
    step = next(
        n * magnitude for n in (1, 2, 5, 10, 20) if (high - low) / magnitude / n <= _MAX_TICKS
    )
    if extend_to_ticks:
        low, high = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return ChartAxis(
        low, high, [(multiple * step, format_number(multiple * step)) for multiple in multiples]
    )


def build_log_axis(low: float, high: float) -> ChartAxis:
    """Build an axis of at most eight complete decades that includes the positive value `high`."""
    max_exponent = math.ceil(math.log10(high))
    min_exponent = min(
        math.floor(math.log10(max(low, 10.0 ** (max_exponent - 8)))), max_exponent - 1
    )
    decades = range(
        max_exponent, min_exponent - 1, -math.ceil((max_exponent - min_exponent) / _MAX_TICKS)
    )
    return ChartAxis(
        10.0**min_exponent,
        10.0**max_exponent,
        [(10.0**n, format_number(10.0**n)) for n in decades],
        is_logarithmic=True,
    )


def build_time_axis(low: float, high: float) -> ChartAxis:
    """Build an axis labelled in UTC, from `low` to `high` in seconds since the epoch."""
    high = max(high, low + 0.001)
    step = next(step for step in _TIME_STEPS if (high - low) / step < _MAX_TICKS)
    ticks = []
    for multiple in range(math.ceil(low / step), math.floor(high / step) + 1):
        tick_time = datetime.fromtimestamp(multiple * step, UTC)
        if step >= 56 * _SECONDS_PER_DAY:
            text = f"{tick_time:%b %Y}"
        elif multiple * step % _SECONDS_PER_DAY == 0:
            text = f"{tick_time.day} {tick_time:%b}"
        else:
            text = f"{tick_time:%H:%M:%S}" if step < 60 else f"{tick_time:%H:%M}"
        ticks.append((float(multiple * step), text))
    return ChartAxis(low, high, ticks)
