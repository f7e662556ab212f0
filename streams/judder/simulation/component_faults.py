"""The faults of a simulated drivetrain's components, and their effects on its signal."""

import math
from dataclasses import dataclass

import numpy as np

from judder.pipeline.kinematics.model import ForcingFrequency, FrequencyKind, Kinematics
from judder.records.literals import FaultName
from judder.simulation.drivetrain_signal import DrivetrainSignal
from judder.simulation.faults import SHAFT_HARMONICS

# The kind of forcing frequency that locates each fault. Other faults need only their component.
_SOURCE_KINDS: dict[FaultName, FrequencyKind] = {
    "outer_race": "outer_race",
    "inner_race": "inner_race",
    "roller": "roller",
    "gear_tooth": "tooth",
    "gear_wear": "mesh",
    "oil_whirl": "oil_whirl",
    "vane_pass": "vane_pass",
    "cavitation": "vane_pass",
    "belt": "belt",
    "rotor_bar": "pole_pass",
    "electrical": "twice_line",
}
_OTHER_KINDS = ("lubrication", *SHAFT_HARMONICS)


@dataclass(frozen=True)
class ComponentFault:
    """A fault to inject into a drivetrain."""

    kind: FaultName
    component: str
    part: str = ""  # the start of a bearing's or a gear's name, such as "19-tooth" or "sun"
    size: float = 1.0  # a factor on a typical, clearly developed fault
    begins: int = 0  # ns from the start of the simulation
    is_eccentric: bool = False  # an `electrical` fault of the air gap, and not of the stator

    def find_source(self, kinematics: Kinematics) -> ForcingFrequency:
        """Return the frequency that the fault excites. Raise `ValueError` if there is none."""
        for row in kinematics.frequencies:
            if self.kind in _OTHER_KINDS:
                is_source = row.kind == "shaft" and self.component in row.shaft.components
            else:
                is_source = (row.kind, row.component) == (
                    _SOURCE_KINDS.get(self.kind),
                    self.component,
                )
            if is_source and row.part.startswith(self.part):
                return row
        raise ValueError(
            f"the component {self.component!r} has no part that can have the fault {self.kind!r}"
        )


def add_component_fault(
    signal: DrivetrainSignal,
    fault: ComponentFault,
    source: ForcingFrequency,
    rng: np.random.Generator,
) -> None:
    """Add the vibration of `fault`. `rng` gives the same values in every window of one machine."""
    size, frequency = fault.size * rng.uniform(0.75, 1.4), signal.get_frequency(source)
    shaft_frequency = signal.get_shaft_frequency(source.shaft)
    match fault.kind:
        case "outer_race" | "inner_race" | "roller":
            modulation = sum(source.sideband_orders) / source.order * frequency
            signal.add_impacts(frequency * rng.uniform(0.99, 1), 0.25 * size, modulation, 0.01)
        case "gear_tooth":
            _add_tooth_fault(signal, source, size)
        case "gear_wear":
            for harmonic, rms in ((1, 0.03), (2, 0.25), (3, 0.2)):
                signal.add_acceleration(harmonic * frequency, rms * size)
                spacing = frequency / source.order * source.sideband_orders[0]
                for number in (-3, -2, -1, 1, 2, 3):
                    line = harmonic * frequency + number * spacing
                    signal.add_acceleration(line, size * rng.uniform(0.02, 0.06))
        case "lubrication":
            signal.add_band_noise(rng.uniform(2200, 4000), rng.uniform(7000, 12_000), 0.25 * size)
            signal.add_random_impacts(rng.uniform(40, 200), 0.2 * size)
        case "cavitation":
            band = rng.uniform(400, 1000), rng.uniform(5000, 10_000)
            signal.add_band_noise(*band, 0.7 * size, frequency, rng.uniform(0.2, 0.6))
        case "vane_pass":
            for harmonic, velocity in ((1, 7.0), (2, 2.0), (3, 0.6)):
                signal.add_velocity(harmonic * frequency, velocity * size)
        case "belt":
            for harmonic, velocity in ((1, 3.0), (2, 6.0), (3, 2.5), (4, 1.0)):
                signal.add_velocity(harmonic * frequency, velocity * size)
        case "oil_whirl":
            signal.add_velocity(rng.uniform(0.41, 0.48) * shaft_frequency, 2.5 * size)
        case "rotor_bar":
            depth = rng.uniform(0.25, 0.6)
            for harmonic, velocity in enumerate((4.0, 1.3, 0.8, 0.5, 0.3), 1):
                signal.add_velocity(harmonic * shaft_frequency, velocity * size, frequency, depth)
        case "electrical":
            depth = rng.uniform(0.4, 0.7) * fault.is_eccentric
            signal.add_velocity(
                frequency, 3.0 * size, frequency - source.count * shaft_frequency, depth
            )
        case _:
            for order, fraction in SHAFT_HARMONICS[fault.kind]:
                signal.add_velocity(order * shaft_frequency, 9.0 * fraction * size)


def _add_tooth_fault(signal: DrivetrainSignal, tooth: ForcingFrequency, size: float) -> None:
    """Add an impact at each contact of the tooth, and a brief rise of the mesh's amplitude."""
    frequency = signal.get_frequency(tooth)
    carrier_frequency = sum(tooth.sideband_orders) / tooth.order * frequency
    modulation = 0.0 if tooth.part.startswith("ring") else carrier_frequency
    signal.add_impacts(frequency, 0.15 * size, modulation)
    width = 1.5 * tooth.order / tooth.mesh_order  # of a contact, in cycles of `frequency`
    distance = (frequency * signal.time + 0.5) % 1 - 0.5
    mesh = np.sin(math.tau * frequency / tooth.order * tooth.mesh_order * signal.time)
    signal.samples += signal.gain * 0.4 * size * np.exp(-((distance / width) ** 2)) * mesh
