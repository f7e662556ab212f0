"""The shaft displacement that a proximity probe measures, as the limits of ISO 20816-3 use it."""

import math

from judder.pipeline.kinematics import get_kinematics
from judder.pipeline.limits.iso import get_iso_class, is_in_scope
from judder.records.chunk import Measurement
from judder.records.machine_settings import MachineSettings


def find_zone_speed(
    settings: MachineSettings, sensor: str, rpm: float | None
) -> tuple[float | None, str | None]:
    """Return the rpm of the probe's shaft, or None if the standard does not apply, and a note."""
    if settings.kind == "cutting" or get_iso_class(settings, sensor) == "none":
        return None, None
    if rpm is None and settings.rpm_range:
        rpm = settings.rpm_range[1]
    if rpm is None:
        return None, "no ISO zone: it needs the speed"
    kinematics = get_kinematics(settings, sensor)
    shaft_rpm = rpm * kinematics.get_output_shaft(kinematics.sensor_component).ratio
    return shaft_rpm if is_in_scope(shaft_rpm) else None, None


def scale_displacement(
    peak_to_peak: float, record: Measurement, rpm: float | None, settings: MachineSettings
) -> tuple[float, str | None]:
    """Return `peak_to_peak` × √rpm, or NaN where the standard does not apply, and a note."""
    shaft_rpm, note = find_zone_speed(settings, record.sensor, rpm)
    if shaft_rpm is None:
        return math.nan, note
    if record.length < (min_length := 60 / shaft_rpm * record.rate):
        return math.nan, f"no ISO zone: it needs windows of {min_length:,.0f} samples"
    return peak_to_peak * math.sqrt(shaft_rpm), None
