"""Kernels that detect tones in a Hann-tapered power spectrum. Positions are in bins."""

import math

import numpy as np
from numba import njit

from judder_models.arrays import Float64Array, FloatArray

# Column indices of the result of `find_tones`.
POSITION, ERROR, POWER, PROMINENCE = range(4)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def estimate_noise_floor(power: FloatArray, centre: float, half_width: float) -> float:
    """Approximate the median power within `half_width` bins of `centre`, at a tenth of its cost.

    The estimate is an iterated mean that excludes bins above three times the previous mean. Bins 0
    and 1 contain the taper's own spectrum, and are always excluded.
    """
    bins = power[max(2, int(centre - half_width)) : int(centre + half_width) + 2]
    threshold = np.float32(3e38)
    for _ in range(5):
        total = count = np.float32(0)
        for index in range(len(bins)):
            weight = np.float32(bins[index] <= threshold)
            total += weight * bins[index]
            count += weight
        threshold = np.float32(3) * total / max(count, np.float32(1))
    return max(float(threshold) / 3, 1e-36)


@njit(cache=True, nogil=True, error_model="numpy")
def interpolate_peak(power: FloatArray, peak_bin: int) -> float:
    """Return the fractional position of the tone at `peak_bin`. It is exact for a single tone."""
    left, middle = math.sqrt(power[peak_bin - 1]), math.sqrt(power[peak_bin])
    right = math.sqrt(power[peak_bin + 1])
    return peak_bin + 2 * (right - left) / (left + 2 * middle + right + 1e-30)


@njit(cache=True, nogil=True, error_model="numpy")
def estimate_position_error(power: FloatArray, peak_bin: int, noise_power: float) -> float:
    """Estimate the standard error of `interpolate_peak`, from the noise and the peak's shape.

    Two tones within one or two bins merge into a peak that is too broad or too narrow for a single
    tone, and whose position matches neither tone.
    """
    offset = interpolate_peak(power, peak_bin) - peak_bin
    middle = math.sqrt(power[peak_bin])
    side_ratio = (math.sqrt(power[peak_bin - 1]) + math.sqrt(power[peak_bin + 1])) / (
        middle + 1e-30
    )
    misfit = side_ratio - (4 + 2 * offset**2) / (4 - offset**2)
    return math.sqrt(0.5 * noise_power / (power[peak_bin] + 1e-30) + (0.5 * misfit) ** 2 + 0.005**2)


@njit(cache=True, nogil=True, error_model="numpy")
def find_tones(power: FloatArray, low: float, high: float, min_prominence: float) -> Float64Array:
    """Find the tones from position `low` to `high` that exceed `min_prominence` times the noise.

    Returns
    -------
    (tone_count, 4)
        Each tone's `POSITION` and its standard `ERROR` in bins, its `POWER`, and its `PROMINENCE`,
        which is the ratio of its peak bin to the noise floor.
    """
    start, end = int(min(max(low, 2.0), len(power))), int(min(high + 2, len(power) - 1))
    tones, count = np.empty((max(end - start, 0) // 2 + 1, 4)), 0
    noise_power, noise_bin = 0.0, -100
    for index in range(start, end):
        if power[index - 1] <= power[index] > power[index + 1]:
            if index - noise_bin > 4:
                noise_power, noise_bin = estimate_noise_floor(power, float(index), 20.0), index
            if (
                power[index] > min_prominence * noise_power
                and low <= interpolate_peak(power, index) <= high
            ):
                tones[count, POSITION] = interpolate_peak(power, index)
                tones[count, ERROR] = estimate_position_error(power, index, noise_power)
                tones[count, POWER] = power[index - 1] + power[index] + power[index + 1]
                tones[count, PROMINENCE] = power[index] / noise_power
                count += 1
    return tones[:count]
