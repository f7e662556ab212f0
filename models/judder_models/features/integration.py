"""Conversions between acceleration and velocity, of spectral amplitudes and of waveforms.

No function here converts units: acceleration in mm/s² corresponds to velocity in mm/s.
"""

import math
from typing import overload

import numpy as np
import scipy.fft
from numba.extending import register_jitable

from judder_models.arrays import FloatArray


@overload
def convert_to_velocity(acceleration: float, frequency: float) -> float: ...
@overload
def convert_to_velocity(acceleration: FloatArray | float, frequency: FloatArray) -> FloatArray: ...
def convert_to_velocity(
    acceleration: FloatArray | float, frequency: FloatArray | float
) -> FloatArray | float:
    """Return the velocity amplitude a / (2πf) of sinusoids with `frequency` in Hz.

    Numba kernels can call this function too.

    >>> round(convert_to_velocity(9806.65, 100.0), 1)  # 1 g at 100 Hz, in mm/s
    15.6
    """
    return acceleration / convert_to_acceleration(1.0, frequency)


@overload
def convert_to_acceleration(velocity: float, frequency: float) -> float: ...
@overload
def convert_to_acceleration(velocity: FloatArray | float, frequency: FloatArray) -> FloatArray: ...
def convert_to_acceleration(
    velocity: FloatArray | float, frequency: FloatArray | float
) -> FloatArray | float:
    """Return the acceleration amplitude 2πf·v of sinusoids with `frequency` in Hz."""
    return velocity * math.tau * frequency


register_jitable(convert_to_velocity)
register_jitable(convert_to_acceleration)


def integrate(signal: FloatArray, rate: float, cutoff_frequency: float) -> FloatArray:
    """Integrate a waveform over time, and high-pass filter it at `cutoff_frequency` in Hz.

    The result is in the signal's unit × s. It is least accurate at both ends, because a window
    does not contain an integer number of cycles.

    >>> time = np.arange(2000) / 2000
    >>> velocity = integrate(np.cos(2 * np.pi * 50 * time), 2000, 10)
    >>> round(float(velocity.max()) * 2 * np.pi * 50, 3)
    1.0
    """
    frequencies = scipy.fft.rfftfreq(len(signal), 1 / rate)
    # The filter rolls off over the octave below the cutoff, because a sharp edge would ring.
    high_pass = np.clip(2 * frequencies / cutoff_frequency - 1, 0, 1)
    gains = -1j * high_pass * convert_to_velocity(1.0, np.maximum(frequencies, frequencies[1]))
    return np.asarray(scipy.fft.irfft(scipy.fft.rfft(signal) * gains, len(signal)))


def differentiate(signal: FloatArray, rate: float) -> FloatArray:
    """Differentiate a waveform over time. The result is in the signal's unit per second.

    The cosine transform mirrors the window, so the step between its ends causes no spike.
    """
    frequencies = np.arange(1, len(signal)) * rate / (2 * len(signal))
    gains = convert_to_acceleration(-1.0, frequencies)
    coefficients = gains * scipy.fft.dct(np.asarray(signal, float))[1:]
    return np.asarray(scipy.fft.idst(np.append(coefficients, 0.0)))
