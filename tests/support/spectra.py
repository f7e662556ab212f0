"""Spectra for tests, which scipy computes independently of Judder's own transform."""

import math

import numpy as np
import scipy.signal
from msgspec.structs import replace

from judder.records.chunk import Chunk
from judder.records.spectrum import SpectrumRecord
from judder.records.units import STANDARD_GRAVITY, UNITS
from judder.simulation import START
from tests.support.pipeline_driver import make_chunks

RATE, RPM = 5120, 1482
HEALTHY = {1: 0.8, 2: 0.3, 3: 0.1}  # mm/s RMS by order
# By unit: how often an acceleration is integrated to give it, and the unit's size in SI units.
_MOTION_UNITS = {
    "g": (0, STANDARD_GRAVITY),
    "m/s2": (0, 1.0),
    "mm/s": (1, 1e-3),
    "in/s": (1, 0.0254),
    "um": (2, 1e-6),
    "mil": (2, 25.4e-6),
}


def convert_to_spectrum(
    chunk: Chunk,
    segment_length: int | None = None,
    *,
    unit: str | None = None,
    max_frequency: float = np.inf,
) -> SpectrumRecord:
    """Return the averaged spectrum that a sensor would send in place of `chunk`.

    With `unit`, the chunk must be an acceleration, whose lines are divided by their frequencies.
    """
    samples = np.frombuffer(chunk.samples, f"<{chunk.dtype}").astype(float) * chunk.scale
    frequencies, squares = scipy.signal.welch(
        samples, chunk.rate, "hann", segment_length or len(samples), scaling="spectrum"
    )
    amplitudes = np.sqrt(squares)
    if unit:
        integration_count, size = _MOTION_UNITS[unit]
        amplitudes *= UNITS[chunk.unit][1] * STANDARD_GRAVITY / size
        amplitudes[1:] /= (2 * np.pi * frequencies[1:]) ** integration_count
    lines = amplitudes[frequencies <= max_frequency].astype("<f4").tobytes()
    record = SpectrumRecord(
        chunk.machine, chunk.sensor, chunk.time, float(frequencies[1]), unit or chunk.unit, lines
    )
    return replace(
        record, rpm=chunk.rpm, regime=chunk.regime, temperature=chunk.temperature, load=chunk.load
    )


def make_chunk(velocities, time=START, noise=0.05, seconds=2, rpm=RPM, offset=0.0, **fields):
    """Return an acceleration with tones of these `velocities` by order, in white noise."""
    rng, times = np.random.default_rng(time), np.arange(seconds * RATE) / RATE
    samples = offset + noise * rng.standard_normal(len(times))
    for order, velocity in velocities.items():
        omega = math.tau * order * rpm / 60
        samples += math.sqrt(2) * velocity * omega / 9806.65 * np.sin(omega * times + order)
    return make_chunks([samples], RATE, start=time, **fields)[0]


def make_spectrum(velocities, time=START, unit=None, max_frequency=np.inf, **options):
    chunk = make_chunk(velocities, time, **options)
    return convert_to_spectrum(chunk, RATE, unit=unit, max_frequency=max_frequency)
