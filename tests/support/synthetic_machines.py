"""Random machines built from sines, noise and impacts, independently of ``judder.simulation``.

They include the interference that makes fault diagnosis hard in a plant: vane impacts, a neighbour
at almost the same speed, mains hum, random knocks and speed drift.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from judder.records.chunk import Chunk
from judder.records.machine_settings import Bearing, MachineSettings
from judder.records.times import HOUR, SECOND

START = 1_780_000_000 * SECOND
# The BPFO and the roller count of common bearings. Several BPFOs are close to an integer order.
BEARING_GEOMETRIES = (
    (3.05, 8),
    (3.585, 9),
    (2.57, 7),
    (4.1, 10),
    (5.24, 13),
    (7.09, 16),
    (6.42, 15),
)


@dataclass
class SyntheticMachine:
    """A random machine. ``defect`` is a race fault, and ``size`` its RMS relative to the noise."""

    seed: int
    defect: str | None = None
    size: float = 1.0
    is_variable: bool = False  # whether each window has a random speed from 600 to 1,800 rpm

    def __post_init__(self):
        self.rng = rng = np.random.default_rng(self.seed)
        self.rate, self.window_length = ((6400, 8192), (12_800, 8192), (25_600, 32_768))[
            self.seed % 3
        ]
        self.rpm = float(rng.choice([985, 1480, 1775, 2960]))
        self.bpfo, rollers = BEARING_GEOMETRIES[self.seed % len(BEARING_GEOMETRIES)]
        self.bpfi = rollers - self.bpfo
        self.vane_count = int(rng.choice([0, 3, 4, 5, 6, 7, 9]))
        self.resonances = rng.uniform([0.08, 0.22], [0.2, 0.4]) * self.rate
        self.order_velocities = rng.uniform([0.5, 0.05, 0.0], [2.0, 0.6, 0.3])  # mm/s
        self.vane_velocity, self.vane_impact_gain = rng.uniform(0.2, 2), rng.uniform(0, 1)
        self.mains_frequency = float(rng.choice([50, 60]))
        self.hum_velocity, self.mains_impact_gain = rng.uniform(0, 0.6), rng.choice([0, 0, 0.7])
        similar_rpm = self.rpm * rng.uniform(0.98, 1.02)
        self.neighbour_frequency = float(rng.choice([0, similar_rpm, rng.uniform(700, 3000)])) / 60
        self.slip = rng.uniform(0.992, 1.0) if self.bpfo % 1 > 0.2 else 1.0

    def make_settings(self, with_geometry=True):
        bearings = (Bearing(bpfo=self.bpfo, bpfi=self.bpfi),) if with_geometry else ()
        if self.is_variable:
            return MachineSettings(rpm_range=(600.0, 1800.0), bearings=bearings)
        return MachineSettings(rpm=self.rpm, bearings=bearings)

    def generate_chunks(self, count, step=4 * HOUR):
        """Yield each chunk with its true speed in rpm, which the chunk itself does not report."""
        for index in range(count):
            rpm = self.rpm * self.rng.normal(1, 0.004)
            if self.is_variable:
                rpm = self.rng.uniform(600, 1800)
            samples = self.generate_samples(rpm / 60).astype("<f4").tobytes()
            yield Chunk("fan", "de", START + index * step, self.rate, "g", samples), rpm

    def generate_samples(self, frequency):
        """Return one window of acceleration in g, for a shaft ``frequency`` in Hz."""
        rng, time = self.rng, np.arange(self.window_length) / self.rate
        phase_drift = 0.0005 * frequency / np.pi * np.sin(np.pi * time + rng.uniform(0, 7))
        turns = frequency * time + phase_drift + rng.uniform()
        signal = sum(
            make_tone(turns * harmonic, frequency * harmonic, level)
            for harmonic, level in enumerate(self.order_velocities, 1)
        )
        force = rng.normal(0, 1, self.window_length)
        if self.vane_count:
            signal += make_tone(
                turns * self.vane_count, frequency * self.vane_count, self.vane_velocity
            )
            force += self.vane_impact_gain * make_impacts(turns * self.vane_count, rng)
        mains_phase = self.mains_frequency * (time + rng.uniform()) * rng.normal(1, 0.0004)
        signal += make_tone(mains_phase, self.mains_frequency, self.hum_velocity / 2) + make_tone(
            2 * mains_phase, 2 * self.mains_frequency, self.hum_velocity
        )
        force += self.mains_impact_gain * make_impacts(2 * mains_phase, rng)
        if self.neighbour_frequency:
            neighbour_phase = self.neighbour_frequency * time + rng.uniform()
            signal += make_tone(
                neighbour_phase,
                self.neighbour_frequency,
                0.5 * self.order_velocities[0] * rng.uniform(0.3, 1.3),
            )
        force[rng.integers(0, self.window_length, rng.poisson(0.5))] += rng.uniform(20, 80)
        if self.defect:
            outer_order = self.bpfo * self.slip
            order = (
                outer_order if self.defect == "outer_race" else self.bpfo + self.bpfi - outer_order
            )
            defect_impacts = make_impacts(
                turns * order + rng.uniform(), rng, jitter=0.015 * (self.seed % 2)
            )
            if self.defect == "inner_race":
                defect_impacts *= 0.9 + 0.6 * np.cos(2 * np.pi * turns)
            force += self.size * defect_impacts
        return (
            signal
            + 0.05 * apply_resonances(force, self.resonances, self.rate)
            + rng.normal(0, 0.01, len(time))
        )


def make_tone(cycles, frequency, velocity):
    """Return the acceleration in g of a tone with an RMS ``velocity`` in mm/s."""
    return np.sqrt(2) * 2 * np.pi * frequency * velocity / 9807 * np.sin(2 * np.pi * cycles)


def make_impacts(cycles, rng, jitter=0.005):
    """Return a force with an RMS of 1 that has one impact in each of ``cycles``."""
    cycle_numbers = np.arange(np.ceil(cycles[0]), cycles[-1])
    indices = np.interp(
        cycle_numbers + rng.normal(0, jitter, len(cycle_numbers)), cycles, np.arange(len(cycles))
    )
    force = np.zeros(len(cycles))
    force[indices.astype(int)] = rng.normal(1, 0.2, len(indices))
    return force / np.sqrt(np.mean(force**2))


def apply_resonances(force, resonances, rate):
    """Filter ``force`` with lightly damped resonances, preserving the RMS of white noise."""
    frequency = scipy.fft.rfftfreq(len(force), 1 / rate)
    response = sum(
        frequency**2 / (mode**2 - frequency**2 + 0.1j * mode * frequency) for mode in resonances
    )
    response /= np.sqrt(np.mean(np.abs(response) ** 2))
    return scipy.fft.irfft(scipy.fft.rfft(force) * response, len(force))


def resample_on_speed_ramp(channels, turns_per_sample):
    """Resample ``channels`` from 75% to 125% of their speed, and append a tachometer channel.

    ``turns_per_sample`` is the shaft's original speed.
    """
    length = channels.shape[1]
    progress = np.arange(length) / length
    positions = length * (0.75 * progress + 0.25 * progress**2)
    upsampled = scipy.fft.irfft(scipy.fft.rfft(channels), 8 * length) * 8
    rows = [np.interp(8 * positions, np.arange(8 * length), row) for row in upsampled]
    return np.array([*rows, 5.0 * ((positions * turns_per_sample + 0.3) % 1 < 0.1)], np.float32)
