"""The compiled trend: whether a level is steady or rising, and how fast. It predicts no failure.

Straight lines are fitted over several spans, with exponentially decaying weights. The shortest one
that shows a trend gives the rate. Their time axis advances only while the machine runs.
"""

from typing import Any

import numpy as np
from numba import njit

from judder.records.literals import TrendDirection
from judder.records.times import DAY
from judder_models.arrays import FloatArray

NO_TREND, STEADY, RISING, FALLING = range(4)
DIRECTIONS: tuple[TrendDirection | None, ...] = (None, "steady", "rising", "falling")
TREND_SHAPE = (3, 6)  # one row for each span, with these columns:
_COUNT, _MEAN_AGE, _MEAN_LEVEL, _AGE_VARIANCE, _LEVEL_VARIANCE, _COVARIANCE = range(6)


@njit(cache=True, nogil=True)
def update_trend(
    lines: FloatArray, level: float, duration: int, has_defect: bool, policy: Any
) -> tuple[int, float]:
    """Add a `level`, in dB above the baseline. Return the direction, and the rate in dB a day.

    A defect's vibration adds to the machine's own, which hides part of its growth while it is
    small. So while the sensor `has_defect`, the rate is that of the defect alone.
    """
    jump = level - lines[0, _MEAN_LEVEL]
    if abs(jump) >= policy.step_db:  # the longer lines would report a step as growth, long after it
        lines[1:] = 0.0
    direction, rate = NO_TREND, 0.0
    for index in range(len(lines)):
        line = lines[index]
        record_count, span = policy.trend_spans[index, 0], policy.trend_spans[index, 1]
        line[_COUNT] += 1
        weight = max(1 / line[_COUNT], min(1 / record_count, duration / span))
        age, deviation = line[_MEAN_AGE] + duration / DAY, level - line[_MEAN_LEVEL]
        decay = 1 - weight
        line[_MEAN_AGE] = decay * age
        line[_MEAN_LEVEL] += weight * deviation
        line[_AGE_VARIANCE] = decay * (line[_AGE_VARIANCE] + weight * age * age)
        line[_LEVEL_VARIANCE] = decay * (line[_LEVEL_VARIANCE] + weight * deviation * deviation)
        line[_COVARIANCE] = decay * (line[_COVARIANCE] + weight * age * deviation)
        is_fitted = line[_COUNT] >= policy.min_trend_record_count and line[_AGE_VARIANCE] > 0
        if direction > STEADY or not is_fitted:
            continue
        direction, rate = STEADY, line[_COVARIANCE] / line[_AGE_VARIANCE]
        explained_variance = rate * line[_COVARIANCE]
        is_good_fit = explained_variance >= policy.min_trend_fit * line[_LEVEL_VARIANCE]
        if is_good_fit and 3 * np.sqrt(explained_variance) >= policy.min_trend_db:
            direction = RISING if rate > 0 else FALLING
        elif jump >= policy.step_db and rate > 0:
            direction = RISING
    if has_defect and direction == RISING:
        rate /= 1 - 10 ** (-max(lines[0, _MEAN_LEVEL], policy.step_db) / 10)
    return direction, rate
