"""A simulated battery-powered sensor that sends only overall values."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from judder.records.overall_values import OverallValues
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation.duty import Duty
from judder.simulation.sampling import START, create_rng

_AMBIENT_TEMPERATURE = 22.0  # °C
_THERMAL_TIME_CONSTANT = 40 * MINUTE
_DRIFT_TIME_CONSTANT = 2 * DAY
# The readings of a MEMS sensor on a stopped machine.
_VELOCITY_NOISE_FLOOR = 0.06  # mm/s
_ACCELERATION_NOISE_FLOOR = 0.004  # g
_SHOCK_PROBABILITY = 0.003  # that an external impact raises a reading


@dataclass(frozen=True)
class Ramp:
    """A linear increase from 0 at `start` to `size` at `end`, in ns from the simulation's start."""

    start: int
    end: int
    size: float

    def evaluate(self, time: int) -> float:
        return self.size * min(max((time - self.start) / (self.end - self.start), 0), 1)


@dataclass(frozen=True)
class WirelessSensor:
    """Generates overall values whose levels scatter by about 10% and drift over days.

    The scatter models a sensor that measures only a short burst for each reading.
    """

    machine: str = "machine"
    sensor: str = "de"
    seed: int = 0
    every: int = HOUR  # ns between readings
    start: int = START
    duty: Duty = field(default_factory=Duty)
    rpm: float = 1480.0
    velocity: float = 1.5  # mm/s RMS at full speed and load
    rms: float = 0.25  # g
    temperature_rise: float = 25.0  # °C above ambient
    battery: float = 95.0  # % at the start
    battery_drain: float = 0.1  # % per day
    velocity_ramp: Ramp | None = None  # added to `velocity`
    rms_ramp: Ramp | None = None  # added to `rms`, as by a worn bearing
    temperature_ramp: Ramp | None = None  # added to `temperature_rise`

    def generate_values(self, duration: int) -> Iterator[OverallValues]:
        """Yield the readings of the first `duration` nanoseconds."""
        rng = create_rng(f"{self.machine}/{self.sensor}", self.seed)
        drift_decay = math.exp(-self.every / _DRIFT_TIME_CONSTANT)
        thermal_decay = math.exp(-self.every / _THERMAL_TIME_CONSTANT)
        drift, temperature_rise = 0.0, 0.0
        for time in range(int(rng.integers(self.every // 4)), duration, self.every):
            noise = rng.standard_normal(7).tolist()
            point = self.duty.get_operating_point(time)
            speed = self.duty.get_speed_fraction(time) * point.speed
            extra_velocity, extra_rms, extra_temperature = (
                ramp.evaluate(time) if ramp else 0.0
                for ramp in (self.velocity_ramp, self.rms_ramp, self.temperature_ramp)
            )

            drift = drift_decay * drift + 0.05 * math.sqrt(1 - drift_decay**2) * noise[0]
            cold_gain = 1 + 0.2 * self.duty.get_cold_start_factor(time)
            gain = (0.7 + 0.3 * point.load) * cold_gain * math.exp(drift)
            velocity = (self.velocity + extra_velocity) * speed * gain * math.exp(0.1 * noise[1])
            rms = (self.rms + extra_rms) * speed**1.5 * gain * math.exp(0.08 * noise[2])
            shock_gain = rng.uniform(2, 5) if rng.random() < _SHOCK_PROBABILITY else 1.0
            floor_gain = math.exp(0.2 * noise[3])
            velocity = shock_gain * math.hypot(velocity, _VELOCITY_NOISE_FLOOR * floor_gain)
            rms = shock_gain * math.hypot(rms, _ACCELERATION_NOISE_FLOOR * floor_gain)

            steady_rise = (
                (self.temperature_rise + extra_temperature) * speed * (0.5 + 0.5 * point.load)
            )
            decay = thermal_decay if time >= self.every else 0  # it starts in the steady state
            temperature_rise = steady_rise + (temperature_rise - steady_rise) * decay
            ambient = _AMBIENT_TEMPERATURE + self.duty.get_ambient_offset(time)

            time_jitter = int(rng.integers(self.every // 50)) // SECOND * SECOND
            yield OverallValues(
                self.machine,
                self.sensor,
                self.start + time + time_jitter,
                velocity_rms=round(velocity, 2),
                rms=round(rms, 3),
                peak=round(rms * shock_gain * (3.3 + 0.5 * abs(noise[4])), 3),
                temperature=round(ambient + temperature_rise + 0.3 * noise[5], 1),
                battery=round(max(self.battery - self.battery_drain * time / DAY + noise[6], 0)),
                rpm=None if self.duty.labels == "none" else round(self.rpm * speed),
                regime=point.name if self.duty.labels == "regime" else None,
            )
