"""The evaluation zones of the ISO standards, and the choice of a machine's class."""

from bisect import bisect_right
from functools import lru_cache

from judder.pipeline.kinematics import get_kinematics
from judder.pipeline.kinematics.model import Kinematics
from judder.records.machine_settings import IsoClass, Limits, MachineSettings

# Boundaries A/B, B/C and C/D in mm/s RMS. All are quoted from secondary sources.
ZONE_BOUNDARIES = {
    "small": (0.71, 1.8, 4.5),  # ISO 10816-1
    "medium-rigid": (1.4, 2.8, 4.5),  # ISO 10816-3, which is now 20816-3
    "medium-flexible": (2.3, 4.5, 7.1),
    "large-rigid": (2.3, 4.5, 7.1),
    "large-flexible": (3.5, 7.1, 11.0),
    "pump": (3.2, 5.1, 8.5),  # ISO 10816-7, category II
    "pump-large": (4.2, 6.1, 9.5),
    "pump-critical": (2.5, 4.0, 6.6),  # category I
    "pump-critical-large": (3.5, 5.0, 7.6),
    "fan-rigid": (4.5, 7.1, 9.0),  # ISO 14694, category BV-3: start-up, alarm and shutdown
    "fan-flexible": (6.3, 11.8, 12.5),
}
# The same boundaries for shaft displacement in ISO 20816-3, in µm peak to peak × √rpm.
DISPLACEMENT_BOUNDARIES = (4_800.0, 9_000.0, 13_200.0)
MIN_RPM, MAX_RPM = 120.0, 30_000.0  # the scope of ISO 20816-3, which is assumed for all
_CLASS_BY_COMPONENT_TYPE: dict[str, IsoClass] = {"pump": "pump", "fan": "fan-rigid"}


def get_iso_class(settings: MachineSettings, sensor: str) -> IsoClass | None:
    """Return the class of `sensor`, or else the machine's, or else that of its pump or fan."""
    overrides = settings.sensors.get(sensor)
    iso_class = (overrides and overrides.iso_class) or settings.iso_class
    if iso_class or not settings.drivetrain:
        return iso_class
    return _derive_iso_class(get_kinematics(settings, sensor), settings.speed_range)


@lru_cache(maxsize=16_384)
def _derive_iso_class(
    kinematics: Kinematics, speed_range: tuple[float, float] | None
) -> IsoClass | None:
    """Return the class of the pump or fan that has the sensor, or else of the last one."""
    types = kinematics.component_types
    for name in (kinematics.sensor_component, *reversed(types)):
        if name in types and (iso_class := _CLASS_BY_COMPONENT_TYPE.get(types[name])):
            ratio = kinematics.get_output_shaft(name).ratio
            return iso_class if not speed_range or is_in_scope(ratio * speed_range[1]) else None
    return None


def is_in_scope(rpm: float) -> bool:
    """Return whether the standards cover a machine whose highest speed is `rpm`."""
    return MIN_RPM <= rpm <= MAX_RPM


def classify_zone(velocity: float, iso_class: str | None) -> str | None:
    """Return the zone, `A` to `D`, of a `velocity` in mm/s RMS, if `iso_class` has zones."""
    boundaries = ZONE_BOUNDARIES.get(iso_class or "")
    return "ABCD"[bisect_right(boundaries, velocity)] if boundaries else None


def classify_displacement_zone(scaled_displacement: float) -> str | None:
    """Return the zone of a shaft displacement in µm peak to peak × √rpm, or `None` for NaN."""
    is_known = scaled_displacement >= 0
    return "ABCD"[bisect_right(DISPLACEMENT_BOUNDARIES, scaled_displacement)] if is_known else None


def get_velocity_limits(limits: Limits, iso_class: str | None) -> tuple[float | None, float | None]:
    """Return the watch and alarm limits in mm/s: the plant's, or else those of zones C and D."""
    _, watch, alarm = ZONE_BOUNDARIES.get(iso_class or "", (None, None, None))
    if alarm and (limits.velocity_watch or 0) >= alarm:
        alarm = None  # the plant has declared that zone D is normal for this machine
    return limits.velocity_watch or watch, limits.velocity_alarm or alarm
