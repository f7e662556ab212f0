"""Order tracking: the shaft angle from tachometer pulses, and resampling at equal angles."""

import math
from functools import cache

import numpy as np
from numba import njit

from judder_models.arrays import Float32Array, Float64Array, FloatArray, check_array

_TAP_COUNT, _PHASE_COUNT = 16, 256
# These limits are fractions of the interval between two pulses.
_DEBOUNCE_FRACTION = 0.2  # a pulse that follows sooner is a bounce of the previous pulse
_MAX_TIMING_ERROR = 0.2  # maximum distance of a pulse from its predicted time
_MAX_CORRECTION = 0.06  # maximum shift of one pulse that is attributed to a speed change
_MAX_RMS_JITTER = 0.04  # maximum RMS deviation of the pulses from a smooth speed curve


def count_pulses(
    pulses: Float64Array, half_width: int = 3
) -> tuple[Float64Array, Float64Array] | None:
    """Assign a pulse number to each valid tachometer pulse.

    Missing pulses are counted, and duplicate or spurious pulses are discarded.

    Parameters
    ----------
    pulses : (pulse_count,), the pulse times in any unit and order
    half_width : the number of pulses on each side over which the times are smoothed

    Returns
    -------
    times, counts : (valid_count,) each
        The smoothed time of each valid pulse, and the number of pulse intervals since the first.
        The result is `None` if the pulses are not consistent with a rotating shaft.

    Examples
    --------
    >>> times, counts = count_pulses(np.array([0, 1, 1.01, 2, 3, 5, 5.4, 6, 7.0]))
    >>> counts.tolist()
    [0.0, 1.0, 2.0, 3.0, 5.0, 6.0, 7.0]
    """
    check_array("pulses", pulses, ndim=1)
    times, counts = _count_pulses(np.sort(pulses[np.isfinite(pulses)]), half_width)
    return (times, counts) if len(times) else None


def resample(window: FloatArray, positions: FloatArray) -> Float32Array:
    """Interpolate `window` at the fractional sample indices `positions`, by a windowed sinc."""
    check_array("window", window, ndim=1)
    check_array("positions", positions, ndim=1)
    return _resample(window, positions, _build_sinc_table())


@njit(cache=True, nogil=True, error_model="numpy")
def smooth_quadratic(x: FloatArray, y: Float64Array, half_width: int) -> Float64Array:
    """Smooth `y` by a least-squares parabola over `half_width` points on each side.

    `x` must be increasing. With fewer than five points, `y` is returned unchanged.
    """
    out = y.copy()
    if len(x) < 5:
        return out
    for index in range(len(x)):
        first = max(min(index - half_width, len(x) - 2 * half_width - 1), 0)
        # The normal equations: s_k = Σ dx^k and t_k = Σ dx^k dy.
        s0 = s1 = s2 = s3 = s4 = t0 = t1 = t2 = 0.0
        for other in range(first, min(first + 2 * half_width + 1, len(x))):
            dx, dy = x[other] - x[index], y[other] - y[index]
            s0, s1, s2, s3, s4 = s0 + 1, s1 + dx, s2 + dx * dx, s3 + dx**3, s4 + dx**4
            t0, t1, t2 = t0 + dy, t1 + dx * dy, t2 + dx * dx * dy
        a, b, c = s2 * s4 - s3 * s3, s2 * s3 - s1 * s4, s1 * s3 - s2 * s2
        out[index] += (a * t0 + b * t1 + c * t2) / (a * s0 + b * s1 + c * s2)
    return out


@njit(cache=True, nogil=True, error_model="numpy")
def _count_pulses(pulses: Float64Array, half_width: int) -> tuple[Float64Array, Float64Array]:
    """Return the results of `count_pulses` for sorted `pulses`, or two empty arrays."""
    pulses = _debounce(pulses)
    if len(pulses) < 2:
        return pulses[:0], pulses[:0]
    anchor = _find_anchor(pulses)
    counts = np.full(len(pulses), np.nan)
    counts[anchor] = 0
    for direction in (1, -1):
        _track_pulses(pulses, counts, anchor, direction)
    valid = np.flatnonzero(counts == counts)
    times, counts = pulses[valid], counts[valid] - counts[valid[0]]
    if len(times) < max(2, 0.5 * len(pulses), 0.5 * counts[-1]):
        return pulses[:0], pulses[:0]
    # A spurious pulse that was counted instead of a missing one deviates from the smoothed curve.
    interval = (times[-1] - times[0]) / counts[-1]
    deviations = np.abs(smooth_quadratic(counts, times, half_width) - times) / interval
    if math.sqrt((deviations * deviations).mean()) > _MAX_RMS_JITTER:
        return pulses[:0], pulses[:0]
    valid = np.flatnonzero(deviations < 0.01 + 3 * deviations.mean())
    return smooth_quadratic(counts[valid], times[valid], half_width), counts[valid]


@njit(cache=True, nogil=True)
def _debounce(pulses: Float64Array) -> Float64Array:
    out, count = pulses.copy(), min(len(pulses), 1)
    for index in range(1, len(pulses)):
        first, last = max(index - 8, 0), min(index + 8, len(pulses) - 1)
        mean_interval = (pulses[last] - pulses[first]) / (last - first)
        if pulses[index] - out[count - 1] > _DEBOUNCE_FRACTION * mean_interval:
            out[count] = pulses[index]
            count += 1
    return out[:count]


@njit(cache=True, nogil=True, error_model="numpy")
def _find_anchor(pulses: Float64Array) -> int:
    """Return the index of the pulse whose following interval has the most similar ones nearby.

    That interval is taken to be exactly one pulse period.
    """
    best_count, best_deviation, anchor = -1, 0.0, 0
    for index in range(len(pulses) - 1):
        interval, similar_count = pulses[index + 1] - pulses[index], 0
        for other in range(max(index - 8, 0), min(index + 9, len(pulses) - 1)):
            similar_count += abs(pulses[other + 1] - pulses[other] - interval) < 0.12 * interval
        deviation = abs(pulses[index] - pulses[max(index - 1, 0)] - interval)
        if similar_count > best_count or (
            similar_count == best_count and deviation < best_deviation
        ):
            best_count, best_deviation, anchor = similar_count, deviation, index
    return anchor


@njit(cache=True, nogil=True, error_model="numpy")
def _track_pulses(pulses: Float64Array, counts: Float64Array, anchor: int, direction: int) -> None:
    """Number the pulses from `anchor` in `direction` (1 or -1), and write them to `counts`.

    The tracking filter limits each phase correction, so that a spurious pulse has little effect.
    """
    interval, time, count = pulses[anchor + 1] - pulses[anchor], pulses[anchor], 0.0
    index = anchor + direction
    while 0 <= index < len(pulses):
        elapsed = direction * (pulses[index] - time) / interval
        periods = max(np.rint(elapsed), 1.0)
        error, next_error = elapsed - periods, math.inf
        if 0 <= index + direction < len(pulses):
            next_error = abs(direction * (pulses[index + direction] - time) / interval - periods)
        if abs(error) < _MAX_TIMING_ERROR * math.sqrt(periods) and abs(error) <= next_error:
            error = min(max(error, -_MAX_CORRECTION * periods), _MAX_CORRECTION * periods)
            count += direction * periods
            counts[index] = count
            time += direction * interval * (periods + error)
            interval *= 1 + 0.6 * error / periods
        index += direction


@cache
def _build_sinc_table() -> Float32Array:
    """Return Kaiser-windowed sinc filters, with one row for each fractional delay."""
    lags = (
        np.arange(_TAP_COUNT)
        - (_TAP_COUNT // 2 - 1)
        - np.arange(_PHASE_COUNT + 1)[:, None] / _PHASE_COUNT
    )
    taps = np.sinc(lags) * np.i0(5 * np.sqrt(np.maximum(1 - (2 * lags / _TAP_COUNT) ** 2, 0)))
    return np.asarray(taps / taps.sum(axis=1, keepdims=True), np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _resample(window: FloatArray, positions: FloatArray, table: Float32Array) -> Float32Array:
    padded = np.empty(len(window) + _TAP_COUNT, np.float32)
    for index in range(len(padded)):
        padded[index] = window[min(max(index - _TAP_COUNT // 2 + 1, 0), len(window) - 1)]
    out = np.empty(len(positions), np.float32)
    for index in range(len(positions)):
        position = min(max(positions[index], 0.0), len(window) - 1.0)
        taps = table[int((position - int(position)) * _PHASE_COUNT + 0.5)]
        neighbours, total = padded[int(position) :], np.float32(0)
        for tap in range(_TAP_COUNT):
            total += taps[tap] * neighbours[tap]
        out[index] = total
    return out
