"""The power spectrum of samples at a constant speed, and the tones and levels in it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from judder.pipeline.extract.quantities import convert_displacement_power, convert_waveform
from judder.records.units import DISPLACEMENT_UNIT, MM_S2_PER_G
from judder_models.arrays import FloatArray
from judder_models.features.integration import convert_to_acceleration, convert_to_velocity
from judder_models.features.peaks import find_tones
from judder_models.features.spectra import (
    VELOCITY_UPPER_CUTOFF,
    compute_power_spectra,
    get_velocity_lower_cutoff,
)

MAX_ORDER = 16.0  # of a tone, and of an impact train that matches no bearing geometry
_MIN_TONE_PROMINENCE = 20.0


class ShaftSpeed(NamedTuple):
    """A shaft's rotation frequency."""

    frequency: float  # Hz
    error: float  # the standard error in Hz; infinite if nothing confirms the nominal speed


class Tone(NamedTuple):
    """A peak of the power spectrum."""

    frequency: float  # Hz
    error: float  # the standard error in Hz
    velocity: float  # RMS


class Spectrum:
    """Samples of acceleration or velocity, with their spectrum. A displacement is differentiated.

    Velocities are in mm/s if `has_unit`. Samples in any other unit count as acceleration. If only
    the spectrum is known, it is given as `power`, and `samples` is empty.
    """

    def __init__(
        self,
        samples: FloatArray,
        rate: float,
        unit: str,
        nominal_speed: ShaftSpeed,
        power: FloatArray | None = None,
    ) -> None:
        self.has_samples = power is None
        self.resolution = rate / (len(samples) if power is None else 2 * len(power) - 2)  # Hz
        if unit == DISPLACEMENT_UNIT:
            if power is None:
                samples = convert_waveform(samples, rate, unit, "mm/s", 0.0).astype(np.float32)
            else:
                power = convert_displacement_power(power, self.resolution)
            unit = "mm/s"
        self.samples, self.rate, self.unit, self.nominal_speed = samples, rate, unit, nominal_speed
        self.has_unit = unit in ("g", "mm/s")
        self.power: FloatArray = compute_power_spectra(samples[None])[0] if power is None else power
        self._velocity_factor = MM_S2_PER_G if unit == "g" else 1.0

    @cached_property
    def velocity_power(self) -> FloatArray:
        """The power spectrum as velocity."""
        if self.unit == "mm/s":
            return self.power.astype(float)
        bins = np.arange(len(self.power), dtype=float)
        gain = convert_to_acceleration(1.0, self.resolution) / self._velocity_factor
        return np.asarray(self.power / ((bins**2 + 1) * gain**2))

    @cached_property
    def overall_velocity(self) -> float:
        """The RMS velocity in the band of ISO 20816. It is never 0."""
        cutoff = get_velocity_lower_cutoff(60 * self.nominal_speed.frequency)
        start, end = (int(edge / self.resolution) for edge in (cutoff, VELOCITY_UPPER_CUTOFF))
        return math.sqrt(self.velocity_power[max(start, 2) : end].sum()) or 1e-100

    @cached_property
    def tones(self) -> list[Tone]:
        """The prominent tones up to `MAX_ORDER`."""
        max_position = MAX_ORDER * self.nominal_speed.frequency / self.resolution
        rows = find_tones(self.power, 2.5, max_position, _MIN_TONE_PROMINENCE)
        frequencies, errors = rows[:, :2].T * self.resolution
        velocities: FloatArray = self._velocity_factor * np.sqrt(rows[:, 2])
        if self.unit != "mm/s":
            velocities = convert_to_velocity(velocities, np.asarray(frequencies))
        return list(
            map(Tone, frequencies.tolist(), errors.tolist(), velocities.tolist(), strict=True)
        )

    def get_tone_velocity(self, frequency: float) -> float:
        """Return the velocity of the tone within a bin of `frequency` in Hz, or 0."""
        near = (tone for tone in self.tones if abs(tone.frequency - frequency) < self.resolution)
        return max((tone.velocity for tone in near), default=0.0)

    def measure_line(self, frequency: float, tolerance: float = 0.0) -> float:
        """Return the RMS within a bin and the relative `tolerance` of `frequency` in Hz."""
        return math.sqrt(self.power[self._select_bins(frequency, tolerance)].sum())

    def measure_velocity(self, frequency: float, tolerance: float) -> float:
        """Return `measure_line` as velocity."""
        return math.sqrt(self.velocity_power[self._select_bins(frequency, tolerance)].sum())

    def _select_bins(self, frequency: float, tolerance: float) -> slice:
        centre = min(frequency / self.resolution, 2 * len(self.power))
        half_width = 1 + tolerance * centre
        return slice(max(math.ceil(centre - half_width), 2), max(int(centre + half_width) + 1, 0))
