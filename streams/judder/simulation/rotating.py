"""A simulated pump, fan, motor or gear drive."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from judder.pipeline.kinematics.bearings import compute_bearing_orders
from judder.records.chunk import Chunk
from judder.records.drivetrain import Bearing
from judder.records.machine_settings import Gear, MachineSettings
from judder.records.times import DAY, MINUTE, SECOND
from judder.simulation.duty import Duty
from judder.simulation.faults import Fault, SimulatedShaft, add_mechanical_fault, apply_sensor_fault
from judder.simulation.sampling import Sampling, create_rng
from judder.simulation.synthesis import StructuralMode, add_noise
from judder_models.arrays import Float32Array
from judder_models.features.bearings import DefectOrders

BEARING = Bearing(rollers=9, roller_diameter=7.94, pitch_diameter=39.04)  # a 6205
_SENSOR_NOISE_RMS = 0.002  # g; the only signal of a stopped machine


class _MountingPoint(NamedTuple):
    """The healthy vibration at the location of one sensor."""

    sensor: str
    mode_frequencies: list[float]  # cycles per sample
    mode_levels: list[float]  # g RMS
    order_velocities: list[float]  # mm/s RMS at 1×, 2× and 3×
    drift_phases: list[float]  # of each mode's slow level drift, in radians


@dataclass(frozen=True)
class RotatingMachine:
    """Generates acceleration in g: shaft orders, and three structural modes excited by noise.

    Load raises the level of each mode, and the higher modes more. A cold machine is up to 2.5 dB
    higher. Each °C of ambient temperature lowers the modes by 0.06 dB, and their frequencies
    slightly. Speed and level also drift slowly. `name` and `seed` determine every sample.
    """

    name: str = "pump"
    seed: int = 0
    rpm: float = 2970.0  # rated speed; the actual speed deviates by up to 0.4%
    sampling: Sampling = Sampling()  # noqa: RUF009
    duty: Duty = Duty()  # noqa: RUF009
    faults: tuple[Fault, ...] = ()
    bearing: Bearing = BEARING
    teeth: int = 0  # of a gear on the shaft; 0 for no gear
    vanes: int = 7  # only used by the fault `vane_pass`

    @property
    def settings(self) -> MachineSettings:
        """The machine's speed and geometry, as a plant file would configure them."""
        gears = (Gear(self.teeth),) if self.teeth else ()
        return MachineSettings(rpm=self.rpm, bearings=(self.bearing,), gears=gears)

    def windows(self, window_count: int) -> Float32Array:
        """Return the samples of the first chunks, with shape (window_count, sampling.window)."""
        chunks = islice(self.chunks(), window_count)
        return np.array([np.frombuffer(chunk.samples, "<f4") for chunk in chunks])

    def chunks(self, duration: float = math.inf, since: int = 0) -> Iterator[Chunk]:
        """Yield the chunks in time order, from `since` to `duration` ns after the start."""
        sampling, duty = self.sampling, self.duty
        mounting_points = [self._build_mounting_point(i) for i in range(len(sampling.sensors))]
        defect_orders = self._compute_defect_orders()
        rng = create_rng(self.name, self.seed, 0, since)
        interval, revolutions = sampling.interval, 0.0
        silences = [fault for fault in self.faults if fault.kind == "silent"]
        permanent_silences = [
            fault.begins for fault in silences if fault.sensor is None and fault.ends == math.inf
        ]
        end_time = min([duration, *permanent_silences])
        for time in count(-(-since // interval) * interval, interval):
            if time >= end_time:
                return
            point = duty.get_operating_point(time)
            window_end = time + round(sampling.window_seconds * SECOND)
            speed_ramp = duty.get_speed_fraction(time), duty.get_speed_fraction(window_end)
            drift = 0.002 * math.sin(time / (7 * MINUTE)) + 0.002 * (1 - 2 * point.load) / 1.5
            frequency = self.rpm / 60 * point.speed * (1 + drift) * sum(speed_ramp) / 2
            temperature_offset = duty.get_ambient_offset(time) - 15 * duty.get_cold_start_factor(
                time
            )
            temperature = 22 + (18 + 8 * point.load) * speed_ramp[0] + temperature_offset
            for mounting_point in mounting_points:
                sensor = mounting_point.sensor
                if any(fault.is_active(time) and fault.is_at_sensor(sensor) for fault in silences):
                    continue
                shaft = SimulatedShaft(
                    frequency,
                    revolutions,
                    sampling.rate,
                    defect_orders,
                    self.teeth,
                    self.vanes,
                    resonance_frequency=mounting_point.mode_frequencies[2],
                )
                samples = self._synthesize_window(time, mounting_point, shaft, speed_ramp, rng)
                yield Chunk(
                    self.name,
                    sensor,
                    sampling.start + time,
                    sampling.rate,
                    "g",
                    samples.tobytes(),
                    rpm=None if duty.labels == "none" else round(60 * frequency, 1),
                    regime=point.name if duty.labels == "regime" else None,
                    temperature=round(temperature, 1),
                )
            revolutions += frequency * interval / SECOND

    def _compute_defect_orders(self) -> DefectOrders:
        """Return the bearing's defect orders with a random cage slip of up to 1.2%."""
        slip_factor = 1 - create_rng(self.name, self.seed).uniform(0, 0.012)
        bpfo, bpfi, bsf, ftf = compute_bearing_orders(self.bearing)
        return DefectOrders(
            bpfo * slip_factor,
            bpfi + bpfo * (1 - slip_factor),
            bsf * slip_factor,
            ftf * slip_factor,
        )

    def _build_mounting_point(self, sensor_index: int) -> _MountingPoint:
        rng = create_rng(self.name, self.seed, 1 + sensor_index)
        direction_gain = 0.6 if sensor_index == 2 else 1.0  # the third sensor is axial
        return _MountingPoint(
            self.sampling.sensors[sensor_index],
            (np.array([0.07, 0.18, 0.33]) * rng.uniform(0.85, 1.15, 3)).tolist(),
            (np.array([0.05, 0.07, 0.06]) * rng.uniform(0.7, 1.3, 3)).tolist(),
            (np.array([0.8, 0.25, 0.1]) * rng.uniform(0.7, 1.3, 3) * direction_gain).tolist(),
            rng.uniform(0, math.tau, 3).tolist(),
        )

    def _synthesize_window(
        self,
        time: int,
        mounting_point: _MountingPoint,
        shaft: SimulatedShaft,
        speed_ramp: tuple[float, float],
        rng: np.random.Generator,
    ) -> Float32Array:
        """Return one sensor's window. `speed_ramp` is the speed fraction at its start and end."""
        samples = np.zeros(self.sampling.window, np.float32)
        active_faults = [fault for fault in self.faults if fault.is_active(time)]
        if shaft.frequency > 0:
            self._add_healthy_vibration(samples, time, mounting_point, shaft, rng)
            for fault in active_faults:
                gain = 1 if fault.is_at_sensor(mounting_point.sensor) else 1 / 3
                add_mechanical_fault(samples, fault.kind, gain * fault.get_size(time), shaft, rng)
        if min(speed_ramp) < 1:
            samples *= np.linspace(*speed_ramp, samples.size, dtype=np.float32) ** 1.5
            add_noise(samples, rng, _SENSOR_NOISE_RMS)
        for fault in active_faults:
            if fault.is_at_sensor(mounting_point.sensor):
                apply_sensor_fault(samples, fault.kind, fault.get_size(time))
        return samples

    def _add_healthy_vibration(
        self,
        samples: Float32Array,
        time: int,
        mounting_point: _MountingPoint,
        shaft: SimulatedShaft,
        rng: np.random.Generator,
    ) -> None:
        """Add the structural modes, the first three shaft orders, and any gear mesh tones."""
        _, speed, load = self.duty.get_operating_point(time)
        cold_factor = self.duty.get_cold_start_factor(time)
        ambient_offset = self.duty.get_ambient_offset(time)
        scatter = rng.standard_normal(4).tolist()
        load_factor = 0.4 + 0.6 * load
        frequency_factor = 1 - 0.0003 * (ambient_offset - 15 * cold_factor)
        modes = []
        for index, frequency in enumerate(mounting_point.mode_frequencies):
            thermal_db = (1.5 + index / 2) * cold_factor - 0.06 * ambient_offset
            drift_db = 0.2 * math.sin(
                mounting_point.drift_phases[index] + time * (1.3 + index) / DAY
            )
            gain = 10 ** ((thermal_db + drift_db + 0.15 * scatter[index]) / 20)
            rms = (
                mounting_point.mode_levels[index] * speed**1.3 * load_factor ** (0.6 + 0.3 * index)
            )
            modes.append(StructuralMode(frequency * frequency_factor, 0.12, rms * gain))
        add_noise(samples, rng, 0.025 * speed, modes)
        order_gain = speed**1.5 * (1 + 0.1 * cold_factor + 0.02 * scatter[3])
        for order, velocity in enumerate(mounting_point.order_velocities, 1):
            shaft.add_velocity_tone(samples, order, velocity * order_gain)
        if self.teeth:
            mesh_rms = 0.12 * speed * load_factor
            # The mesh tone, its two sidebands, and its second harmonic.
            for offset, fraction in ((0, 1.0), (-1, 0.05), (1, 0.06), (self.teeth, 0.4)):
                shaft.add_acceleration_tone(samples, self.teeth + offset, mesh_rms * fraction)
