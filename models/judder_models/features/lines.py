"""Levels of spectral lines whose frequencies follow the shaft speed, for blocks of windows."""

import math
from typing import Any

import numpy as np
from numba import njit

from judder_models.arrays import Float64Array, FloatArray
from judder_models.features.peaks import (
    estimate_noise_floor,
    estimate_position_error,
    interpolate_peak,
)
from judder_models.features.shaft import SPEED_TOLERANCE, is_mains_frequency

# A frequency range, which is centred on `offset` + `order` × the speed of its `group` of shafts.
LINE = np.dtype(
    [
        ("column", "i8"),  # of the result, which sums the power of its lines
        ("group", "i8"),  # the row of `anchors` that gives its speed
        ("derivative", "i8"),  # 0 for displacement, 1 for velocity and 2 for acceleration
        ("is_envelope", "?"),
        ("is_floor", "?"),  # tones are excluded
        ("order", "f8"),
        ("offset", "f8"),  # Hz
        # Its half width is the sum of these three.
        ("width_order", "f8"),
        ("width_offset", "f8"),  # Hz
        ("width_bins", "f8"),
        # Its distance from the next line, which the window must resolve.
        ("spacing_order", "f8"),
        ("spacing_offset", "f8"),  # Hz
    ],
    align=True,
)
MIN_LINE_SPACING = 2.5  # bins
_MIN_ANCHOR_PROMINENCE = 20.0
_MAX_ANCHOR_WEIGHT = 7.0  # the logarithm of a prominence that leaves no doubt
_TYPICAL_SPEED_ERROR = 0.04
_FLOOR_BLOCK_SIZE = 64  # bins
# The mean of exponentially distributed noise over the result of `estimate_noise_floor` for it.
_FLOOR_BIAS = 1.29


@njit(cache=True, nogil=True, error_model="numpy")
def fit_speed(
    power: FloatArray, nominal: float, resolution: float, orders: FloatArray, tolerance: float
) -> tuple[float, float]:
    """Fit the speed at which most of `orders` have a tone, within `tolerance` of `nominal`.

    Parameters
    ----------
    power : (bin_count,), from `compute_power_spectra`
    nominal : the nominal speed in bins
    resolution : the bin width in Hz
    orders : multiples of the speed at which the machine has tones; 0 is ignored
    tolerance : relative

    Returns
    -------
    speed, error : in bins, or `nominal` and infinity if no order has a tone
    """
    tones, count = np.empty((len(orders), 5)), 0  # order, speed, error, weight, peak power
    for order in orders:
        centre = order * nominal
        if not 4 <= centre < (len(power) - 3) / (1 + tolerance):
            continue
        peak = start = max(int(centre * (1 - tolerance)), 2)
        for index in range(start, int(centre * (1 + tolerance)) + 2):
            peak = index if power[index] > power[peak] else peak
        noise = estimate_noise_floor(power, float(peak), 20.0)
        if power[peak] <= max(_MIN_ANCHOR_PROMINENCE * noise, power[peak - 1], power[peak + 1]):
            continue
        position, error = interpolate_peak(power, peak), estimate_position_error(power, peak, noise)
        deviation = abs(position / centre - 1)
        is_hum = is_mains_frequency(position * resolution, min(error, 0.05) * resolution)
        if deviation <= tolerance and not (is_hum and deviation > 0.003):
            weight = min(math.log(power[peak] / noise), _MAX_ANCHOR_WEIGHT)
            tones[count] = order, position / order, error / order, weight, np.float64(power[peak])
            count += 1
    best_score, best_speed, best_error = 0.0, nominal, math.inf
    for candidate in range(count):
        speed, error = tones[candidate, 1], tones[candidate, 2]
        score = precision = weighted_sum = 0.0
        for other in range(count):
            other_speed, other_error = tones[other, 1], tones[other, 2]
            if abs(other_speed - speed) < 2.5 * (error + other_error) + 0.001 * nominal:
                score += tones[other, 3]
                precision += other_error**-2
                weighted_sum += other_speed * other_error**-2
            else:  # a sideband may be taller than the tone at that order
                line_power = power[int(tones[other, 0] * speed + 0.5)]
                score += tones[other, 3] * math.sqrt(min(line_power / tones[other, 4], 1.0))
        score /= 1 + ((speed / nominal - 1) / _TYPICAL_SPEED_ERROR) ** 2 / 2
        if score > best_score:
            best_score, best_speed, best_error = score, weighted_sum / precision, precision**-0.5
    return best_speed, best_error


@njit(cache=True, nogil=True)
def sum_floor_power(power: FloatArray, start: int, end: int) -> float:
    """Return the power of the bins from `start` to `end`, without that of their tones."""
    total, block_count = 0.0, max((end - start) // _FLOOR_BLOCK_SIZE, 1)
    size = (end - start) / block_count
    for block in range(block_count):
        total += size * estimate_noise_floor(power, start + (block + 0.5) * size, size / 2 - 1)
    return _FLOOR_BIAS * total


@njit(cache=True, nogil=True, error_model="numpy")
def measure_lines(
    power: FloatArray,
    resolution: float,
    envelope_power: FloatArray,
    envelope_resolution: float,
    frequency: FloatArray,
    derivative: int,
    lines: Any,
    anchors: FloatArray,
    tolerances: FloatArray,
) -> Float64Array:
    """Measure the RMS of each column of `lines`, in the signal's unit times a power of seconds.

    Parameters
    ----------
    power, envelope_power : (window_count, bin_count), from `compute_power_spectra`
    resolution, envelope_resolution : their bin widths in Hz
    frequency : (window_count,), the nominal speed in Hz, or NaN if it is unknown
    derivative : that of the signal, as in `LINE`
    lines : (line_count,) of `LINE`, by ascending column
    anchors : (group_count, order_count), the `orders` for `fit_speed` of each group of shafts
    tolerances : (group_count,), of each later group's speed relative to that of the first

    Returns
    -------
    (window_count, column_count), with NaN where no line of a column is resolved and in range
    """
    out = np.full((len(power), lines[len(lines) - 1].column + 1), np.nan)
    speeds = np.empty(len(anchors))
    for window in range(len(power)):
        row = out[window]
        for group in range(len(anchors)):
            nominal = (speeds[0] if group else frequency[window]) / resolution
            tolerance = tolerances[group] if group else SPEED_TOLERANCE
            speeds[group] = (
                resolution
                * fit_speed(power[window], nominal, resolution, anchors[group], tolerance)[0]
            )
        for index in range(len(lines)):
            line = lines[index]
            if line.is_envelope:
                level = _sum_line_power(
                    envelope_power, window, envelope_resolution, line, speeds[line.group], 0
                )
            else:
                exponent = line.derivative - derivative
                level = _sum_line_power(
                    power, window, resolution, line, speeds[line.group], exponent
                )
            if level >= 0:
                row[line.column] = level + row[line.column] if row[line.column] >= 0 else level
    return np.sqrt(out)


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _sum_line_power(
    power: FloatArray, window: int, resolution: float, line: Any, speed: float, exponent: int
) -> float:
    """Return the power of `line`, differentiated `exponent` times, or -1 if it is unmeasurable."""
    if line.order == 0 and line.width_order == 0:
        speed = 0.0  # it may be NaN
    centre = (line.offset + line.order * speed) / resolution
    half_width = (line.width_offset + line.width_order * speed) / resolution + line.width_bins
    spacing = abs(line.spacing_offset + line.spacing_order * speed) / resolution
    bin_count = power.shape[1]
    if not (spacing >= MIN_LINE_SPACING and centre + half_width >= 2):
        return -1.0
    if not max(centre - half_width, 2) < 0.9 * bin_count:
        return -1.0
    start = math.ceil(max(centre - half_width, 2))
    end = max(int(min(centre + half_width + 1, bin_count)), start + 1)
    if line.is_floor:
        return sum_floor_power(power[window], start, end) if exponent == 0 else -1.0
    total = 0.0
    if exponent == 0:
        for index in range(start, end):
            total += power[window, index]
        return total
    for index in range(start, end):
        # Adding 1 compensates for the taper's leakage into lower bins.
        gain = (index * index + 1.0) * (2 * math.pi * resolution) ** 2
        gain = gain * gain if abs(exponent) == 2 else gain
        total += power[window, index] * gain if exponent > 0 else power[window, index] / gain
    return total
