"""The faults of a simulated rotating machine, and their effects on its signal."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from judder.records.units import MM_S2_PER_G
from judder.simulation.synthesis import add_impacts, add_tone
from judder_models.arrays import Float32Array
from judder_models.features.bearings import DefectOrders
from judder_models.features.integration import convert_to_acceleration

# A clearly detectable size for each kind. A healthy machine has about 0.12 g and 1 mm/s RMS.
DEFAULT_FAULT_SIZES = {
    **dict.fromkeys(("outer_race", "inner_race", "roller", "cage", "gear_tooth"), 0.3),  # g RMS
    **dict.fromkeys(("unbalance", "misalignment", "looseness"), 7.1),  # mm/s RMS
    "vane_pass": 2.0,  # mm/s RMS; raises the level, but is not damage
    "clipped": 0.12,  # g: the level at which the sensor saturates
    "stuck": 0.73,  # g: the sensor's constant output
    "flat": 0.0,
    "silent": 0.0,
}
# The tones that a fault adds, as (shaft order, fraction of the fault's velocity RMS).
SHAFT_HARMONICS = {
    "unbalance": ((1, 1.0),),
    "misalignment": ((1, 0.45), (2, 0.84), (3, 0.3)),
    "looseness": tuple((order, 0.59 / math.sqrt(order)) for order in range(1, 11)),
}


@dataclass(frozen=True)
class Fault:
    """A fault to inject. Times are nanoseconds from the start of the simulation."""

    kind: str  # a key of DEFAULT_FAULT_SIZES, which also gives the unit of `size`
    size: float | None = None
    begins: int = 0
    grows: int = 0  # duration of its exponential growth from 0 to `size`
    ends: float = math.inf  # time of the repair
    # The sensor nearest to the fault; None for all. The other sensors measure a third of a
    # mechanical fault, and are unaffected by a sensor fault.
    sensor: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in DEFAULT_FAULT_SIZES:
            valid_kinds = ", ".join(DEFAULT_FAULT_SIZES)
            raise ValueError(f"kind must be one of {valid_kinds}, got {self.kind!r}")

    def is_active(self, time: int) -> bool:
        return self.begins <= time < self.ends

    def is_at_sensor(self, sensor: str) -> bool:
        return self.sensor in (None, sensor)

    def get_size(self, time: int) -> float:
        """Return the size that the fault has grown to at a `time` when it is active."""
        progress = min((time - self.begins) / self.grows, 1.0) if self.grows else 1.0
        size = DEFAULT_FAULT_SIZES[self.kind] if self.size is None else self.size
        return size * math.expm1(3 * progress) / math.expm1(3)


class SimulatedShaft(NamedTuple):
    """The speed, phase and geometry of a shaft during one window of one sensor."""

    frequency: float  # Hz
    revolutions: float  # completed before the window
    sample_rate: float  # Hz
    defect_orders: DefectOrders  # including slip
    tooth_count: int
    vane_count: int
    resonance_frequency: float  # of the mode that impacts excite, in cycles per sample

    def add_acceleration_tone(self, samples: Float32Array, order: float, rms: float) -> None:
        """Add a tone of `rms` g at a shaft order. Its phase is continuous across windows."""
        phase_cycles = order * self.revolutions + 0.37 * order**2
        add_tone(samples, order * self.frequency / self.sample_rate, rms, phase_cycles)

    def add_velocity_tone(self, samples: Float32Array, order: float, velocity_rms: float) -> None:
        """Add the acceleration of a tone of `velocity_rms` mm/s at a shaft order."""
        rms = convert_to_acceleration(velocity_rms, order * self.frequency) / MM_S2_PER_G
        self.add_acceleration_tone(samples, order, rms)


def add_mechanical_fault(
    samples: Float32Array, kind: str, size: float, shaft: SimulatedShaft, rng: np.random.Generator
) -> None:
    """Add the vibration of a mechanical fault to `samples`. A sensor fault adds nothing."""

    def add_impact_train(
        order: float, rms: float, modulation_order: float = 0.0, jitter: float = 0.0
    ) -> None:
        """Add impacts at `order`, whose timing has a standard deviation of `jitter` periods.

        They are strongest when the defect passes the load zone, which it does at
        `modulation_order`.
        """
        period = shaft.sample_rate / (order * shaft.frequency)
        elapsed_periods = order * shaft.revolutions
        indices = np.arange(int(samples.size / period) + 2) + math.floor(elapsed_periods)
        amplitude_noise, timing_noise = rng.standard_normal((2, indices.size))
        amplitudes = 1 + 0.15 * amplitude_noise
        if modulation_order:
            amplitudes *= 0.9 + 0.62 * np.cos(math.tau * (indices * (modulation_order / order) % 1))
        positions = (indices - elapsed_periods + jitter * timing_noise) * period
        add_impacts(samples, positions, amplitudes, period, shaft.resonance_frequency, rms)

    for order, fraction in SHAFT_HARMONICS.get(kind, ()):
        shaft.add_velocity_tone(samples, order, fraction * size)
    bpfo, bpfi, bsf, ftf = shaft.defect_orders
    match kind:
        case "outer_race":
            add_impact_train(bpfo, size, jitter=0.01)
        case "inner_race":
            add_impact_train(bpfi, size, modulation_order=1.0, jitter=0.01)
        case "roller":
            add_impact_train(2 * bsf, size, modulation_order=ftf, jitter=0.01)
        case "cage":
            add_impact_train(ftf, size, jitter=0.002)
        case "looseness":  # the loose part causes one impact per revolution
            add_impact_train(1, 0.02 * size, jitter=0.002)
        case "vane_pass":  # each vane also causes a pulse of turbulence
            for harmonic, fraction in ((1, 0.95), (2, 0.28), (3, 0.12)):
                shaft.add_velocity_tone(samples, harmonic * shaft.vane_count, fraction * size)
            add_impact_train(shaft.vane_count, 0.06 * size, jitter=0.01)
        case "gear_tooth":  # the mesh is modulated once per revolution, which creates sidebands
            add_impact_train(1, 0.6 * size)
            for sideband in (-5, -4, -3, -2, -1, 1, 2, 3, 4, 5):
                rms = size * (0.34 - 0.03 * abs(sideband))
                shaft.add_acceleration_tone(samples, shaft.tooth_count + sideband, rms)


def apply_sensor_fault(samples: Float32Array, kind: str, size: float) -> None:
    """Clip or overwrite `samples` as a faulty sensor would. A mechanical fault changes nothing."""
    if kind == "clipped":
        np.clip(samples, -size, size, out=samples)
    elif kind in ("flat", "stuck"):
        samples[:] = size
