"""A fast envelope of a signal's high frequencies, for monitoring every window."""

import math

import numpy as np
from numba import njit

from judder_models.arrays import Float32Array, FloatArray, check_array

HIGH_FREQUENCY = 2000.0  # Hz; the high-pass filter has a gain of one half near it
_MIN_ENVELOPE_RATE = 2400.0  # Hz
_MIN_ENVELOPE_LENGTH = 16


def compute_envelopes(windows: FloatArray, rate: float) -> tuple[Float32Array, float]:
    """High-pass filter, rectify and decimate each window.

    Parameters
    ----------
    windows : (window_count, sample_count) float32
    rate : the sample rate in Hz

    Returns
    -------
    envelopes : (window_count, envelope_length), the amplitude in the signal's unit
    envelope_rate : in Hz

    Examples
    --------
    >>> time = np.arange(4096) / 25_600
    >>> signal = 3 * np.sin(2 * np.pi * 50 * time) + 0.5 * np.sin(2 * np.pi * 6100 * time)
    >>> envelopes, envelope_rate = compute_envelopes(np.float32([signal]), 25_600)
    >>> round(float(envelopes.mean()), 1), envelope_rate
    (0.5, 3200.0)
    """
    check_array("windows", windows, ndim=2, dtype=np.float32)
    max_factor = min(rate / _MIN_ENVELOPE_RATE, windows.shape[1] / _MIN_ENVELOPE_LENGTH)
    halving_count = int(math.log2(max(max_factor, 1)))
    half_length = min(max(round(rate / HIGH_FREQUENCY / 2), 2), windows.shape[1] // 8, 64)
    taps = np.cos(np.pi / 2 * np.arange(half_length) / half_length) ** 2 / half_length
    envelopes = _compute_envelopes(windows, taps.astype(np.float32), halving_count)
    return envelopes, rate / 2**halving_count


@njit(cache=True, nogil=True, fastmath=True)
def _compute_envelopes(windows: FloatArray, taps: Float32Array, halving_count: int) -> Float32Array:
    """Subtract the low-pass filter whose one side is `taps`, rectify, and sum adjacent samples."""
    length, margin = windows.shape[1], len(taps) - 1
    out = np.empty((len(windows), length >> halving_count), np.float32)
    buffers = np.zeros((2, length), np.float32)
    gain = np.float32(math.pi / 2 / 2**halving_count)  # a rectified sine has the mean 2 / π
    for row in range(len(windows)):
        window, source, target = windows[row], buffers[0], buffers[1]
        filtered, centre = source[margin : length - margin], window[margin:]
        for i in range(len(filtered)):
            filtered[i] = centre[i] * (np.float32(1) - taps[0])
        for lag in range(1, len(taps)):
            before, after, tap = window[margin - lag :], window[margin + lag :], taps[lag]
            for i in range(len(filtered)):
                filtered[i] -= tap * (before[i] + after[i])
        source[:margin], source[length - margin :] = filtered[0], filtered[-1]
        for i in range(length):
            source[i] = abs(source[i]) * gain
        for step in range(1, halving_count + 1):
            for i in range(length >> step):
                target[i] = source[2 * i] + source[2 * i + 1]
            source, target = target, source
        envelope = out[row]
        for i in range(len(envelope)):
            envelope[i] = source[i]
    return out
