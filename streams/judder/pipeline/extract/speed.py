"""The shaft speed of a window: from tachometer pulses, as declared, or from the spectrum."""

import math
from typing import NamedTuple

import numpy as np

from judder.pipeline.extract.drivetrain_speed import find_drivetrain_speed
from judder.pipeline.kinematics import get_kinematics
from judder.pipeline.kinematics.model import Kinematics
from judder.records.chunk import SignalRecord
from judder.records.machine_settings import MachineSettings
from judder.records.units import UNITS
from judder_models.arrays import Float64Array, FloatArray
from judder_models.features.order_tracking import count_pulses, resample
from judder_models.features.shaft import find_speed

_TYPICAL_RPM_RANGE = (300.0, 6000.0)
# The speed is extrapolated by this many pulse intervals before the first pulse and after the last.
_EXTRAPOLATED_PULSES = 1.5


class ShaftAngle(NamedTuple):
    """The shaft's angle as a function of the time within a window."""

    seconds: Float64Array
    revolutions: Float64Array

    @property
    def mean_frequency(self) -> float:
        """The mean rotation frequency, in Hz."""
        revolutions, seconds = self.revolutions, self.seconds
        return float((revolutions[-1] - revolutions[0]) / (seconds[-1] - seconds[0]))

    def resample_to_constant_speed(self, samples: FloatArray, rate: float) -> FloatArray:
        """Resample the part of `samples` that the pulses cover to a constant `mean_frequency`."""
        sample_count = int((self.seconds[-1] - self.seconds[0]) * rate)
        angles = self.revolutions[0] + np.arange(sample_count) * (self.mean_frequency / rate)
        # Linear interpolation between the pulses would modulate the signal at the pulse rate.
        knots = np.linspace(self.revolutions[0], self.revolutions[-1], 8 * len(self.revolutions))
        return resample(samples, rate * np.interp(angles, knots, self._interpolate_seconds(knots)))

    def _interpolate_seconds(self, angles: FloatArray) -> Float64Array:
        """Return the times of `angles`, in revolutions, by cubic Hermite interpolation."""
        seconds, revolutions = self
        slopes = np.gradient(seconds, revolutions)
        index = np.clip(np.searchsorted(revolutions, angles) - 1, 0, len(revolutions) - 2)
        width, rise = np.diff(revolutions)[index], np.diff(seconds)[index]
        fraction = (angles - revolutions[index]) / width
        start_excess, end_excess = slopes[index] * width - rise, slopes[index + 1] * width - rise
        curvature = (1 - fraction) * start_excess - fraction * end_excess
        return np.asarray(seconds[index] + fraction * rise + fraction * (1 - fraction) * curvature)


def compute_shaft_angle(chunk: SignalRecord, settings: MachineSettings) -> ShaftAngle | None:
    """Return the shaft angle, or `None` unless valid pulses cover at least half of `chunk`."""
    pulses = _count_valid_pulses(chunk, settings)
    if pulses is None:
        return None
    times, counts = pulses
    first_interval, last_interval = (
        (times[index + 1] - times[index]) / (counts[index + 1] - counts[index]) for index in (0, -2)
    )
    extra = _EXTRAPOLATED_PULSES
    times = np.concatenate(
        [[times[0] - extra * first_interval], times, [times[-1] + extra * last_interval]]
    )
    counts = np.concatenate([[counts[0] - extra], counts, [counts[-1] + extra]])
    duration = chunk.length / chunk.rate
    start, end = max(times[0], 0), min(times[-1], duration)
    if end - start < duration / 2 or not (np.diff(times) > 0).all():
        return None
    margin = min(first_interval, last_interval) / 10
    seconds = np.concatenate(
        [[start], times[(times > start + margin) & (times < end - margin)], [end]]
    )
    return ShaftAngle(seconds, np.interp(seconds, times, counts) / settings.pulses_per_turn)


def get_window_rpm(
    chunk: SignalRecord, power: FloatArray, settings: MachineSettings
) -> float | None:
    """Return the speed of `chunk`, if it is known. `power` is its Hann-tapered spectrum."""
    if chunk.pulses and (pulses := _count_valid_pulses(chunk, settings)):
        times, counts = pulses
        pulse_rate = (counts[-1] - counts[0]) / (times[-1] - times[0])
        return 60 * float(pulse_rate) / settings.pulses_per_turn
    if chunk.rpm is not None:
        return chunk.rpm
    if settings.rpm_range is None:
        return settings.rpm
    return _estimate_rpm(chunk, power, settings, settings.rpm_range)


def guess_rpm(chunk: SignalRecord, power: FloatArray, settings: MachineSettings) -> float | None:
    """Estimate the speed from `power`, for a machine with no declared speed or speed range."""
    return _estimate_rpm(chunk, power, settings, _TYPICAL_RPM_RANGE)


def list_anchor_orders(kinematics: Kinematics, tolerance: float) -> list[float]:
    """Return the orders whose tones give the speed of the shafts that have this `tolerance`.

    A planetary stage's strongest tone is often a sideband, so its mesh is not among them.
    """
    harmonics = {"shaft": (1,), "vane_pass": (1,), "mesh": (1, 2, 3)}
    return [
        number * row.order
        for row in kinematics.frequencies
        if row.shaft.tolerance == tolerance
        and (
            row.kind != "mesh" or kinematics.component_types.get(row.component or "") != "planetary"
        )
        for number in harmonics.get(row.kind, ())
    ]


def describe_missing_speed(
    chunk: SignalRecord, rpm: float | None, settings: MachineSettings
) -> str | None:
    """Return a note if `rpm` is unknown, and the configuration implies that faults are expected."""
    if rpm is not None:
        return None
    if settings.rpm_range:
        low, high = settings.rpm_range
        return f"the speed was not found in the vibration between {low:,.0f} and {high:,.0f} rpm"
    if chunk.pulses:
        return "the pulses are too few or too irregular to measure the speed"
    if settings.has_parts:
        return "fault identification is limited without the speed: give `rpm`"
    return None


def _estimate_rpm(
    chunk: SignalRecord,
    power: FloatArray,
    settings: MachineSettings,
    rpm_range: tuple[float, float],
) -> float | None:
    resolution = chunk.rate / chunk.length
    low, high = (rpm / 60 / resolution for rpm in rpm_range)
    kinematics, position = get_kinematics(settings, chunk.sensor), math.nan
    slope = {"um": -2, "mm/s": 0}.get(UNITS[chunk.unit][0], 2)
    if settings.drivetrain and settings.rpm_range and len(kinematics.shafts) > 1:
        position = find_drivetrain_speed(power, low, high, slope, kinematics)
    if math.isnan(position):
        tones = kinematics.select_frequencies("vane_pass", "mesh")
        orders = [tone.order for tone in tones if not tone.tolerance]
        position = find_speed(power, low, high, resolution, slope, np.array(orders, float))
    return None if math.isnan(position) else 60 * position * resolution


def _count_valid_pulses(
    chunk: SignalRecord, settings: MachineSettings
) -> tuple[Float64Array, Float64Array] | None:
    """Return the (times in seconds, pulse numbers) of `chunk`, or `None` if they are unusable."""
    if not chunk.pulses:
        return None
    half_width = min(max(3, settings.pulses_per_turn // 2), 32)
    pulse_times = np.array(chunk.pulses, float)
    pulses = count_pulses(pulse_times, half_width)
    # An encoder's pulses may be only a few samples apart, and so too coarsely timed to count.
    stride = settings.pulses_per_turn // 16
    if pulses is None and stride > 1 and (decimated := count_pulses(pulse_times[::stride])):
        pulses = decimated[0], decimated[1] * stride
    if pulses is None:
        return None
    times, counts = pulses
    # Pulse times in another unit, or from another clock, are far from the window.
    span, duration = times[-1] - times[0], chunk.length / chunk.rate
    is_near = times[0] < duration and times[-1] > 0 and span < 6 * duration
    is_resolved = counts[-1] < span * chunk.rate * settings.pulses_per_turn / 2
    return pulses if is_near and is_resolved else None
