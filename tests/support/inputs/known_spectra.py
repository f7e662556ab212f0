"""Windows whose spectra are known exactly, for the tests of the signal page."""

import numpy as np

from judder.records.chunk import Chunk
from judder.records.units import MM_S2_PER_G
from judder.simulation import START

RATE = 12_800.0
BPFO_ORDER = 3.585
BEARING = f'bearings = [{{ name = "DE", bpfo = {BPFO_ORDER}, bpfi = 5.415 }}]'


def synthesize_tones(velocity_by_frequency, sample_count=65_536, seed=0, noise=1e-3):
    """Return the acceleration in g of tones with the given RMS velocities in mm/s, with noise."""
    random, time = np.random.default_rng(seed), np.arange(sample_count) / RATE
    samples = random.normal(0, noise, sample_count)
    for frequency, velocity in velocity_by_frequency.items():
        amplitude = 2**0.5 * velocity * 2 * np.pi * frequency / MM_S2_PER_G
        samples += amplitude * np.sin(2 * np.pi * frequency * time + random.uniform(0, 6))
    return samples


def synthesize_shaft(rpm, velocities=(2.0, 1.0), **options):
    """Return the acceleration of a shaft with these RMS `velocities` at 1×, 2× and so on."""
    tones = {order * rpm / 60: velocity for order, velocity in enumerate(velocities, 1)}
    return synthesize_tones(tones, **options)


def synthesize_impacts(frequency, amplitude, sample_count=65_536, resonance=3500.0):
    """Return impacts at `frequency` in Hz, each a short burst at the frequency `resonance`."""
    elapsed = (np.arange(sample_count) / RATE) % (1 / frequency) - 0.5 / frequency
    return amplitude * np.exp(-((elapsed / 6e-4) ** 2)) * np.sin(2 * np.pi * resonance * elapsed)


def build_chunk(samples, time=START, machine="m", sensor="de", unit="g", **fields):
    return Chunk(machine, sensor, time, RATE, unit, samples.astype("<f4").tobytes(), **fields)
