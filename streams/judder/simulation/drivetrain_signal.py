"""One window of one sensor of a simulated drivetrain, to which its sources are added."""

import math

import numpy as np
import scipy.fft

from judder.pipeline.kinematics.model import ForcingFrequency, Shaft
from judder.records.units import MM_S2_PER_G
from judder.simulation.sampling import Sampling
from judder.simulation.synthesis import add_impacts, add_tone
from judder_models.features.integration import convert_to_acceleration

_MAX_TIME = 1000.0  # s; each window starts at a random time below it, and so at random phases


class DrivetrainSignal:
    """Acceleration in g. Frequencies are in Hz, and every amplitude is an RMS times `gain`."""

    def __init__(
        self,
        sampling: Sampling,
        frequency: float,
        slips: tuple[float, float],
        resonance: float,
        rng: np.random.Generator,
    ) -> None:
        """`slips` are those of an inverter's motor and of a belt. Impacts ring at `resonance`."""
        self.samples = np.zeros(sampling.window, np.float32)
        self.time = rng.uniform(0, _MAX_TIME) + np.arange(sampling.window) / sampling.rate
        self.gain = 1.0
        self._rate, self._frequency, self._rng = sampling.rate, frequency, rng
        (self._motor_slip, self._belt_slip), self._resonance = slips, resonance

    def get_shaft_frequency(self, shaft: Shaft) -> float:
        return self._frequency * shaft.ratio * (1 - self._belt_slip * bool(shaft.tolerance))

    def get_frequency(self, source: ForcingFrequency) -> float:
        """Return the true frequency of `source`, which includes the slips."""
        shaft_frequency = self.get_shaft_frequency(source.shaft)
        if source.kind in ("twice_line", "pole_pass") and not source.offset:
            order = source.count * (self._motor_slip + (source.kind == "twice_line"))
            return order * shaft_frequency
        return source.offset + source.order / source.shaft.ratio * shaft_frequency

    def add_acceleration(self, frequency: float, rms: float) -> None:
        phase_cycles = frequency * self.time.item(0)
        add_tone(self.samples, frequency / self._rate, self.gain * rms, phase_cycles)

    def add_velocity(
        self, frequency: float, velocity: float, modulation: float = 0.0, depth: float = 0.0
    ) -> None:
        """Add a tone of `velocity` mm/s, whose amplitude varies by `depth` at `modulation` Hz."""
        rms = convert_to_acceleration(velocity, frequency) / MM_S2_PER_G
        self.add_acceleration(frequency, rms)
        for side in (-1, 1) if depth else ():
            self.add_acceleration(frequency + side * modulation, rms * depth / 2)

    def add_band_noise(
        self, low: float, high: float, rms: float, modulation: float = 0.0, depth: float = 0.0
    ) -> None:
        """Add noise from `low` to `high`, whose amplitude varies by `depth` at `modulation` Hz."""
        frequencies = scipy.fft.rfftfreq(len(self.samples), 1 / self._rate) + 1e-9
        response = ((1 + (low / frequencies) ** 8) * (1 + (frequencies / high) ** 8)) ** -0.5
        white = self._rng.standard_normal(2 * len(frequencies)).view(complex)
        noise = scipy.fft.irfft(white * response, len(self.samples))
        noise *= 1 + depth * np.cos(math.tau * modulation * self.time) if depth else 1
        self.samples += self.gain * rms * noise / noise.std()

    def add_impacts(
        self, frequency: float, rms: float, modulation: float = 0.0, jitter: float = 0.0
    ) -> None:
        """Add regular impacts, whose strength varies at `modulation` Hz. `jitter` is in periods."""
        numbers = np.arange(math.floor(frequency * self.time[0]), frequency * self.time[-1] + 1)
        times = (numbers + self._rng.normal(0, jitter, len(numbers))) / frequency
        amplitudes = self._rng.normal(1, 0.15, len(numbers))
        if modulation:
            amplitudes *= 0.9 + 0.6 * np.cos(math.tau * modulation * times)
        positions, period = (times - self.time[0]) * self._rate, self._rate / frequency
        resonance = self._resonance / self._rate
        add_impacts(self.samples, positions, amplitudes, period, resonance, self.gain * rms)

    def add_random_impacts(self, mean_frequency: float, rms: float) -> None:
        period, length = self._rate / mean_frequency, len(self.samples)
        count = self._rng.poisson(length / period)
        positions, amplitudes = self._rng.uniform(0, length, count), self._rng.normal(0, 1, count)
        resonance = self._resonance / self._rate
        add_impacts(self.samples, positions, amplitudes, period, resonance, self.gain * rms)
