"""Medians of the most recent records, over a window that shrinks as records get further apart."""

import numpy as np
from numba import njit

from judder_models.arrays import FloatArray

MAX_WINDOW = 5  # records


@njit(cache=True, nogil=True)
def get_window_length(interval: int, max_confirmation_time: int) -> int:
    """Return how many records, `interval` ns apart, fit into the confirmation time.

    The count is rounded up to an odd one, which has the same majority and cannot be tied.
    """
    return min(max_confirmation_time // max(interval, 1) + 1, MAX_WINDOW) | 1


@njit(cache=True, nogil=True)
def compute_smoothing_factor(duration: int, record_count: int, time: int) -> float:
    """Return a record's weight in a mean over `record_count` records, or over `time` if longer."""
    return duration / time if duration * record_count < time else 1 / record_count


@njit(cache=True, nogil=True, inline="always")
def push_value(recent: FloatArray, value: float) -> None:
    """Insert `value` at the start of `recent`, and drop its oldest element."""
    for index in range(MAX_WINDOW - 1, 0, -1):
        recent[index] = recent[index - 1]
    recent[0] = value


@njit(cache=True, nogil=True, inline="always")
def compute_lower_median(values: FloatArray, count: int, scratch: FloatArray) -> float:
    """Return the lower median of the finite ones among the first `count` values, or NaN."""
    finite_count = 0
    for index in range(count):
        is_finite = np.isfinite(values[index])
        value = values[index] if is_finite else np.inf
        finite_count += is_finite
        for position in range(index):  # an insertion sort with no unpredictable branch
            scratch[position], value = min(scratch[position], value), max(scratch[position], value)
        scratch[index] = value
    return scratch[(finite_count - 1) // 2] if finite_count else np.nan
