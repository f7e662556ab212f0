"""Which component a symptom belongs to, where several parts of the drivetrain fit it alike."""

from collections.abc import Sequence
from typing import NamedTuple

from judder.pipeline.kinematics.model import ForcingFrequency, Kinematics, MountedBearing, Shaft

_UNNAMED_PARTS = ("bearing", "belt", "vanes")


class Location(NamedTuple):
    """One component, and the text that names the part and its alternatives."""

    component: str | None
    parts: str = ""


def locate_parts(
    kinematics: Kinematics, parts: Sequence[ForcingFrequency | MountedBearing]
) -> Location:
    """Return the component of the first of `parts`, unless the sensor is mounted on another's."""
    ordered = sorted(parts, key=lambda part: part.component != kinematics.sensor_component)
    names = dict.fromkeys(filter(None, map(describe_part, ordered)))
    return Location(ordered[0].component, " or ".join(names))


def locate_shaft(kinematics: Kinematics, shaft: Shaft) -> Location:
    """Return the component of `shaft` that the sensor is mounted on, or else the driven one."""
    names = list(reversed(shaft.components))
    names.sort(key=lambda name: name != kinematics.sensor_component)
    return Location(names[0] if names else None, " or ".join(names) if len(names) > 1 else "")


def describe_part(part: ForcingFrequency | MountedBearing) -> str:
    """Return a text such as "bearing DE of motor", or "" if the plant file gives no name."""
    name = part.part
    if isinstance(part, MountedBearing) or part.kind not in ("tooth", "mesh", "belt"):
        name = name if "bearing" in name.lower() else f"bearing {name}"
    if part.component in (None, part.part):
        return "" if part.part in _UNNAMED_PARTS else name
    return f"{name} of {part.component}"
