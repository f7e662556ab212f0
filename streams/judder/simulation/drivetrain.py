"""A simulated machine of several components, which a plant file's `drivetrain` describes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from judder.pipeline.kinematics import get_kinematics
from judder.pipeline.kinematics.model import ForcingFrequency, Kinematics
from judder.records.chunk import Chunk
from judder.records.machine_settings import MachineSettings
from judder.simulation.component_faults import ComponentFault, add_component_fault
from judder.simulation.drivetrain_signal import DrivetrainSignal
from judder.simulation.sampling import Sampling, create_rng
from judder.simulation.synthesis import StructuralMode, add_noise

_REMOTE_GAIN = 0.35  # of a fault, at a sensor on another component
_BEARING_SOURCES = ("lubrication", "outer_race", "inner_race", "roller")
_REMOTE_BEARING_GAIN = 0.15  # high frequencies travel less


@dataclass(frozen=True)
class DrivetrainMachine:
    """Generates acceleration in g at each sensor of `sampling`.

    A sound machine has its shafts' orders, its meshes with slight sidebands, vane pass, twice the
    line frequency, and noise, which a fan's blades modulate. The same machine without `faults` is
    its healthy twin. The true speed is within 0.3% of `settings.rpm`, and chunks do not report it.
    """

    settings: MachineSettings
    name: str = "machine"
    seed: int = 0
    sampling: Sampling = Sampling(rate=12_800.0, window=32_768)  # noqa: RUF009
    faults: tuple[ComponentFault, ...] = ()

    def __post_init__(self) -> None:
        if not (self.settings.rpm and self.settings.drivetrain):
            raise ValueError("settings must have a fixed `rpm` and a `drivetrain`")

    def chunks(self, duration: float = math.inf, since: int = 0) -> Iterator[Chunk]:
        """Yield the chunks in time order, from `since` to `duration` ns after the start."""
        sampling, interval = self.sampling, self.sampling.interval
        for time in count(-(-since // interval) * interval, interval):
            if time >= duration:
                return
            rng = create_rng(self.name, self.seed, 0, time)
            frequency = (self.settings.rpm or 0) / 60 * rng.uniform(0.997, 1.003)
            for index, sensor in enumerate(sampling.sensors):
                samples = self._synthesize_window(time, index, frequency, rng).samples.tobytes()
                yield Chunk(self.name, sensor, sampling.start + time, sampling.rate, "g", samples)

    def _synthesize_window(
        self, time: int, sensor_index: int, frequency: float, rng: np.random.Generator
    ) -> DrivetrainSignal:
        kinematics = get_kinematics(self.settings, self.sampling.sensors[sensor_index])
        slips = create_rng(self.name, self.seed, 1).uniform(0.005, (0.025, 0.015)).tolist()
        mounting_rng = create_rng(self.name, self.seed, 2, sensor_index)
        resonance = min(mounting_rng.uniform(3000, 5500), 0.4 * self.sampling.rate)
        signal = DrivetrainSignal(self.sampling, frequency, tuple(slips), resonance, rng)
        modes = [
            StructuralMode(mode / self.sampling.rate, 0.12, mounting_rng.uniform(0.02, 0.06))
            for mode in (resonance / 4, resonance / 2, resonance)
        ]
        add_noise(signal.samples, rng, 0.015, modes)
        for source in kinematics.frequencies:
            signal.gain = mounting_rng.uniform(0.6, 1.3) * rng.normal(1, 0.05)
            _add_sound_source(signal, source, kinematics)
        for index, fault in enumerate(self.faults):
            source, signal.gain = fault.find_source(kinematics), 1.0
            if kinematics.sensor_component not in (None, fault.component):
                is_bearing = fault.kind in _BEARING_SOURCES
                signal.gain = _REMOTE_BEARING_GAIN if is_bearing else _REMOTE_GAIN
            if time >= fault.begins:
                add_component_fault(
                    signal, fault, source, create_rng(self.name, self.seed, 3, index)
                )
        return signal


def _add_sound_source(
    signal: DrivetrainSignal, source: ForcingFrequency, kinematics: Kinematics
) -> None:
    frequency = signal.get_frequency(source)
    component_type = kinematics.component_types.get(source.component or "")
    match source.kind:
        case "shaft":
            for harmonic, velocity in enumerate((0.9, 0.25, 0.1), 1):
                signal.add_velocity(harmonic * frequency, velocity * min(source.order, 1) ** 0.5)
        case "twice_line":
            signal.add_velocity(frequency, 0.25)
        case "belt":
            signal.add_velocity(2 * frequency, 0.2)
        case "vane_pass":
            signal.add_velocity(frequency, 0.6)
            signal.add_velocity(2 * frequency, 0.15)
            if component_type == "fan":
                signal.add_band_noise(300, 6000, 0.12, frequency, 0.7)
        case "mesh":
            # Runout modulates a mesh slightly, and the passing planets deeply.
            spacings, depth = source.sideband_orders, 0.05
            if component_type == "planetary":
                teeth = kinematics.select_frequencies("tooth")
                ring = [row for row in teeth if row.component == source.component][-1]
                spacings, depth = (ring.order,), 0.3
            for harmonic, rms in enumerate((1.0, 0.35, 0.15), 1):
                rms *= min(0.15, frequency / 1500)
                signal.add_acceleration(harmonic * frequency, rms)
                for offset in (side * spacing for spacing in spacings for side in (-1, 1)):
                    signal.add_acceleration(
                        (harmonic + offset / source.order) * frequency, depth * rms
                    )
