"""Time-domain levels of a window, and indicators of a stuck or clipping sensor."""

import numpy as np
from numba import njit

from judder_models.arrays import Float64Array, FloatArray, check_array

# Column indices of the result of `compute_time_levels`.
(
    RMS,
    PEAK,
    KURTOSIS,
    FIRST_SEGMENT_RMS,
    LAST_SEGMENT_RMS,
    MIN_SEGMENT_RMS,
    MAX_SEGMENT_RMS,
    STUCK,
    CLIPPED,
) = range(9)
SEGMENT_COUNT = 8
# These flags allow sums to be reordered for SIMD, but still propagate NaN and infinity.
_FASTMATH_FLAGS = {"reassoc", "contract", "nsz"}


def compute_time_levels(windows: FloatArray) -> Float64Array:
    """Compute the time-domain levels of each window, relative to the window's mean.

    Parameters
    ----------
    windows : (window_count, sample_count) float32

    Returns
    -------
    (window_count, 9)
        `RMS` and `PEAK` in the signal's unit; `KURTOSIS`, which is 3 for Gaussian noise and NaN for
        a constant; the RMS of the first, last, weakest and strongest of eight equal segments
        (`*_SEGMENT_RMS`); and the fractions of samples that are `STUCK` in one run of equal values
        or are `CLIPPED`. A row is NaN if its window has a non-finite sample.
    """
    check_array("windows", windows, ndim=2, dtype=np.float32)
    out = np.full((len(windows), 9), np.nan)
    _compute_levels(windows, out)
    return out


def compute_levels_about_zero(windows: FloatArray, levels: Float64Array) -> Float64Array:
    """Return a copy of the `levels` from `compute_time_levels` that includes each window's mean.

    This suits a force or a power, whose mean carries the load. The kurtosis remains relative to the
    mean, and a constant window keeps an RMS of 0.
    """
    edges = np.arange(SEGMENT_COUNT + 1) * windows.shape[1] // SEGMENT_COUNT
    square_sums = np.add.reduceat(np.square(windows, dtype=float), edges[:-1], axis=1)
    segment_rms, out = np.sqrt(square_sums / np.diff(edges)), levels.copy()
    out[:, RMS] = np.sqrt(square_sums.sum(axis=1) / windows.shape[1])
    out[:, FIRST_SEGMENT_RMS], out[:, LAST_SEGMENT_RMS] = segment_rms[:, 0], segment_rms[:, -1]
    out[:, MIN_SEGMENT_RMS], out[:, MAX_SEGMENT_RMS] = (
        segment_rms.min(axis=1),
        segment_rms.max(axis=1),
    )
    out = np.where(levels[:, [RMS]] > 0, out, levels)
    out[:, PEAK] = np.abs(windows).max(axis=1)
    return out


@njit(cache=True, nogil=True)
def _compute_levels(windows: FloatArray, out: Float64Array) -> None:
    length = windows.shape[1]
    for index in range(len(windows)):
        window, row = windows[index], out[index]
        mean = compute_mean(window)
        if not np.isfinite(mean):
            continue
        square_sum = fourth_power_sum = row[MAX_SEGMENT_RMS] = 0.0
        row[MIN_SEGMENT_RMS] = np.inf
        for segment_index in range(SEGMENT_COUNT):
            segment = window[
                segment_index * length // SEGMENT_COUNT : (segment_index + 1)
                * length
                // SEGMENT_COUNT
            ]
            segment_squares, segment_fourth_powers = _sum_central_powers(segment, mean)
            square_sum += segment_squares
            fourth_power_sum += segment_fourth_powers
            row[LAST_SEGMENT_RMS] = np.sqrt(segment_squares / len(segment))
            row[MIN_SEGMENT_RMS] = min(row[MIN_SEGMENT_RMS], row[LAST_SEGMENT_RMS])
            row[MAX_SEGMENT_RMS] = max(row[MAX_SEGMENT_RMS], row[LAST_SEGMENT_RMS])
            if segment_index == 0:
                row[FIRST_SEGMENT_RMS] = row[LAST_SEGMENT_RMS]
        minimum, maximum = _find_extremes(window)
        row[RMS] = np.sqrt(square_sum / length) if maximum > minimum else 0.0
        row[PEAK] = max(maximum - mean, mean - minimum) if maximum > minimum else 0.0
        if maximum > minimum:
            row[KURTOSIS] = fourth_power_sum * length / square_sum / square_sum
        row[STUCK] = _count_stuck_samples(window) / length
        row[CLIPPED] = _count_clipped_samples(window, minimum, maximum) / length


@njit(cache=True, nogil=True, fastmath=_FASTMATH_FLAGS)
def compute_mean(window: FloatArray) -> float:
    """Return the mean of `window`, accumulated in float64."""
    total = 0.0
    for i in range(len(window)):
        total += window[i]
    return total / len(window)


@njit(cache=True, nogil=True, fastmath=_FASTMATH_FLAGS)
def _sum_central_powers(segment: FloatArray, mean: float) -> tuple[float, float]:
    """Return the sums of the second and of the fourth powers of `segment - mean`."""
    square_sum = fourth_power_sum = 0.0
    for i in range(len(segment)):
        square = (segment[i] - mean) ** 2
        square_sum += square
        fourth_power_sum += square * square
    return square_sum, fourth_power_sum


@njit(cache=True, nogil=True)
def _find_extremes(window: FloatArray) -> tuple[float, float]:
    """Return the minimum and the maximum of a float32 `window`."""
    # LLVM vectorises min and max of integers, but not of floats. With the lower 31 bits of negative
    # numbers inverted, float32 bit patterns have the same order as their values.
    bits = window.view(np.int32)
    low, high = np.int32(2**31 - 1), np.int32(-(2**31))
    for i in range(len(bits)):
        key = np.int32(bits[i] ^ ((bits[i] >> 31) & 0x7FFFFFFF))
        low, high = min(low, key), max(high, key)
    low, high = low ^ ((low >> 31) & 0x7FFFFFFF), high ^ ((high >> 31) & 0x7FFFFFFF)
    return float(np.int32(low).view(np.float32)), float(np.int32(high).view(np.float32))


@njit(cache=True, nogil=True)
def _count_stuck_samples(window: FloatArray) -> int:
    """Return the length of the longest run of equal samples.

    The result is 0 if too few samples repeat for any run to span an eighth of the window.
    """
    repeat_count = np.int32(0)
    shifted = window[1:]
    for i in range(len(shifted)):
        repeat_count = np.int32(repeat_count + (shifted[i] == window[i]))
    if repeat_count < len(window) // SEGMENT_COUNT:
        return 0
    run_length = max_run_length = 1
    for i in range(len(shifted)):
        run_length = run_length + 1 if shifted[i] == window[i] else 1
        max_run_length = max(max_run_length, run_length)
    return max_run_length


@njit(cache=True, nogil=True)
def _count_clipped_samples(window: FloatArray, minimum: float, maximum: float) -> int:
    """Count the samples that are saturated at `minimum` or `maximum`.

    A sinusoid or a low-resolution ADC also repeats its extremes, but then there are either more
    samples just inside the extremes than at them, or none at all.
    """
    extreme_count = np.int32(0)
    for i in range(len(window)):
        extreme_count = np.int32(extreme_count + ((window[i] == minimum) | (window[i] == maximum)))
    if extreme_count < 6:
        return 0
    if extreme_count > 0.9 * len(window):
        return int(extreme_count)
    clipped_count = 0
    for rail in (minimum, maximum):
        equal_count = near_count = 0
        for i in range(len(window)):
            equal_count += window[i] == rail
            near_count += abs(window[i] - rail) < (maximum - minimum) / 40
        if equal_count >= 5 and equal_count > 1.5 * (near_count - equal_count) > 0:
            clipped_count += equal_count
    return clipped_count
