"""Conversion between displacement, velocity and acceleration, in the units of rows."""

import math

import numpy as np

from judder.pipeline.compilation import jitable
from judder.records.units import STANDARD_GRAVITY
from judder_models.arrays import FloatArray
from judder_models.features.integration import differentiate, integrate

# For each unit: how often displacement is differentiated to give it, and its size in SI units.
_MOTION_UNITS = {"um": (0, 1e-6), "mm/s": (1, 1e-3), "g": (2, STANDARD_GRAVITY)}


def compute_amplitude_gains(unit: str, target_unit: str, frequencies: FloatArray) -> FloatArray:
    """Return the factors that convert sinusoids at `frequencies` in Hz to `target_unit`.

    Both units are `um`, `mm/s` or `g`. An integration gives 0 at 0 Hz.

    >>> compute_amplitude_gains("um", "mm/s", np.array([50.0])).round(3)
    array([0.314])
    """
    (order, size), (target_order, target_size) = _MOTION_UNITS[unit], _MOTION_UNITS[target_unit]
    angular_frequencies = math.tau * np.asarray(frequencies, float)
    if is_integration(unit, target_unit):
        angular_frequencies[angular_frequencies == 0] = np.inf
    return np.asarray(size / target_size * angular_frequencies ** (target_order - order))


def convert_displacement_power(power: FloatArray, line_spacing: float) -> FloatArray:
    """Convert a power spectrum in µm² to one of velocity, in (mm/s)²."""
    gains = compute_amplitude_gains("um", "mm/s", line_spacing * np.arange(power.shape[-1]))
    return np.asarray(power * gains**2, power.dtype)


def convert_waveform(
    samples: FloatArray, rate: float, unit: str, target_unit: str, cutoff_frequency: float
) -> FloatArray:
    """Convert `samples` to `target_unit`. An integration removes what is below the cutoff in Hz."""
    (order, size), (target_order, target_size) = _MOTION_UNITS[unit], _MOTION_UNITS[target_unit]
    for _ in range(target_order, order):
        samples = integrate(samples, rate, cutoff_frequency)
    for _ in range(order, target_order):
        samples = differentiate(samples, rate)
    return samples * (size / target_size)


def is_integration(unit: str, target_unit: str) -> bool:
    """Return whether the conversion from `unit` to `target_unit` integrates over time."""
    return _MOTION_UNITS[target_unit][0] < _MOTION_UNITS[unit][0]


@jitable
def convert_to_decibels[Amplitude: (float, FloatArray)](amplitude: Amplitude) -> Amplitude:
    """Convert one amplitude, or an array of them, to dB re 1. An amplitude of 0 gives -300."""
    decibels: Amplitude = 20 * np.log10(amplitude + 1e-15)
    return decibels
