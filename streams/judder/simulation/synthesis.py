"""The components of a simulated signal: tones, resonances, noise and impacts.

Each function adds its component to `samples` in place. Frequencies are in cycles per sample.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np

from judder_models.arrays import Float32Array, Float64Array

_BLOCK_SIZE = 64
_WARM_UP_SAMPLES = 96  # filtered before the window, so that a resonance starts in its steady state


class StructuralMode(NamedTuple):
    """A resonance of the machine, and the RMS of its response to random force."""

    frequency: float
    damping_ratio: float
    rms: float


@numba.njit(cache=True, nogil=True, fastmath=True)
def add_tone(samples: Float32Array, frequency: float, rms: float, phase_cycles: float) -> None:
    """Add a sine whose initial phase is `phase_cycles`. Skip it if it would alias."""
    if frequency >= 0.48:
        return
    # Rotating a phasor by a table of one block avoids a call of sin() for each sample.
    angle_step = 2 * math.pi * frequency
    sample_rotation = complex(math.cos(angle_step), math.sin(angle_step))
    table = np.empty((2, _BLOCK_SIZE), np.float32)
    block_rotation = 1 + 0j
    for index in range(_BLOCK_SIZE):
        table[0, index], table[1, index] = block_rotation.real, block_rotation.imag
        block_rotation *= sample_rotation
    phase = 2 * math.pi * (phase_cycles % 1)
    phasor = math.sqrt(2) * rms * complex(math.cos(phase), math.sin(phase))
    for start in range(0, samples.size, _BLOCK_SIZE):
        block = samples[start : start + _BLOCK_SIZE]
        real, imaginary = np.float32(phasor.real), np.float32(phasor.imag)
        for index in range(block.size):
            block[index] += imaginary * table[0, index] + real * table[1, index]
        phasor *= block_rotation


@numba.njit(cache=True, nogil=True, fastmath=True)
def add_resonance(
    samples: Float32Array, force: Float32Array, frequency: float, damping_ratio: float, gain: float
) -> None:
    """Add a two-pole resonator's response to `force`. White force of RMS 1 gives RMS `gain`."""
    pole_radius = math.exp(-2 * math.pi * frequency * damping_ratio)
    a1, a2 = 2 * pole_radius * math.cos(2 * math.pi * frequency), -pole_radius * pole_radius
    gain *= math.sqrt((1 + a2) / 2)
    lag_1 = lag_2 = 0.0
    for index in range(force.size - _WARM_UP_SAMPLES, force.size):
        lag_1, lag_2 = force[index] + a2 * lag_2 + a1 * lag_1, lag_1
    for index in range(samples.size):
        current = force[index] + a2 * lag_2 + a1 * lag_1
        samples[index] += gain * (current - lag_2)
        lag_1, lag_2 = current, lag_1


def add_noise(
    samples: Float32Array,
    rng: np.random.Generator,
    floor_rms: float,
    modes: Sequence[StructuralMode] = (),
) -> None:
    """Add white noise of RMS `floor_rms`, and the response of each mode to a random force."""
    # Uniform numbers are much cheaper than normal ones, and a resonator makes them Gaussian.
    forces = rng.random((2 + len(modes), samples.size), np.float32)
    samples += (forces[0] - forces[1]) * (floor_rms * math.sqrt(6))
    forces -= 0.5
    for force, mode in zip(forces[2:], modes, strict=True):
        add_resonance(samples, force, mode.frequency, mode.damping_ratio, mode.rms * math.sqrt(12))


def add_impacts(
    samples: Float32Array,
    positions: Float64Array,
    amplitudes: Float64Array,
    period: float,
    resonance_frequency: float,
    rms: float,
) -> None:
    """Add impacts that excite a lightly damped resonance.

    `positions` are sample indices about `period` apart, and those outside `samples` are ignored.
    `amplitudes` of 1 give an RMS of `rms`.
    """
    force = np.zeros(samples.size, np.float32)
    is_in_window = (positions >= 0) & (positions < samples.size)
    force[positions[is_in_window].astype(np.intp)] = amplitudes[is_in_window]
    add_resonance(samples, force, resonance_frequency, 0.04, rms * math.sqrt(period))
