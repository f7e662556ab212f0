"""Compilation of `drivetrain`, `bearings`, `gears`, `belts` and `vanes` into `Kinematics`."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from judder.pipeline.kinematics.bearings import iter_bearing_frequencies
from judder.pipeline.kinematics.components import (
    BELT_TOLERANCE,
    SpeedRange,
    build_belt_frequency,
    get_ratio_tolerance,
    iter_component_frequencies,
)
from judder.pipeline.kinematics.model import ForcingFrequency, Kinematics, MountedBearing, Shaft
from judder.records.drivetrain import (
    Bearing,
    Component,
    Motor,
    list_component_names,
    number_duplicates,
)
from judder.records.machine_settings import Band, Belt, Gear, MachineSettings

_RATIO_ROUNDING = 0.005  # the relative error of a `ratio` that is written with three digits
_MAX_CACHED_SENSORS = 2**17

# By (id of the settings, sensor). An entry holds its settings, so that their id is not reused.
_kinematics_by_sensor: dict[tuple[int, str], tuple[Kinematics, MachineSettings]] = {}


class _Description(NamedTuple):
    """The settings on which the kinematics of a sensor depend. Unlike those, it is hashable."""

    drivetrain: tuple[Component, ...]
    bearings: tuple[Bearing, ...]
    gears: tuple[Gear, ...]
    belts: tuple[Belt, ...]
    vanes: int | None
    bands: tuple[Band, ...]
    motor_speeds: SpeedRange | None
    sensor: str | None  # None if no part is assigned to it by name
    sensor_component: str | None
    includes_all_parts: bool = False


def get_kinematics(settings: MachineSettings, sensor: str) -> Kinematics:
    """Return the cached model of the machine that `settings` describe, for `sensor`."""
    entry = _kinematics_by_sensor.get((id(settings), sensor))
    if entry is None:
        if len(_kinematics_by_sensor) >= _MAX_CACHED_SENSORS:
            _kinematics_by_sensor.clear()
        kinematics = _compile_kinematics(_build_description(settings, sensor))
        entry = _kinematics_by_sensor[id(settings), sensor] = kinematics, settings
    return entry[0]


def compile_machine_kinematics(settings: MachineSettings) -> Kinematics:
    """Return the model with every part, whichever sensors measure it."""
    return _compile_kinematics(_build_description(settings, "")._replace(includes_all_parts=True))


def _build_description(settings: MachineSettings, sensor: str) -> _Description:
    has_motor = any(isinstance(component, Motor) for component in settings.drivetrain)
    assignable: list[Bearing | Gear | Band] = [*settings.bearings, *settings.gears, *settings.bands]
    assignable += [bearing for component in settings.drivetrain for bearing in component.bearings]
    overrides = settings.sensors.get(sensor)
    return _Description(
        settings.drivetrain,
        settings.bearings,
        settings.gears,
        settings.belts,
        settings.vanes,
        settings.bands,
        settings.speed_range if has_motor else None,
        sensor if any(sensor in part.sensors for part in assignable) else None,
        overrides.component if overrides else None,
    )


@lru_cache(maxsize=16_384)
def _compile_kinematics(description: _Description) -> Kinematics:
    drivetrain = description.drivetrain
    names = list_component_names(drivetrain)
    shaft_table = _ShaftTable(drivetrain, names)
    frequencies: list[ForcingFrequency] = []
    mounts: list[tuple[Bearing, MountedBearing]] = []
    for index, (name, component) in enumerate(zip(names, drivetrain, strict=True)):
        shafts = shaft_table.chain[index], shaft_table.chain[index + 1]
        frequencies += iter_component_frequencies(component, name, shafts, description.motor_speeds)
        mounts += _mount_bearings(component.bearings, name, shafts[1], shaft_table)
    mounts += _mount_bearings(description.bearings, None, shaft_table.chain[0], shaft_table)
    frequencies += _iter_standalone_frequencies(description, shaft_table)
    for bearing, mount in mounts:
        frequencies += iter_bearing_frequencies(bearing, mount)
    frequencies[:0] = map(_build_shaft_frequency, shaft_table.shafts)

    def is_observed(part: ForcingFrequency | MountedBearing | Band) -> bool:
        return (
            description.includes_all_parts or not part.sensors or description.sensor in part.sensors
        )

    return Kinematics(
        shafts=tuple(shaft_table.shafts),
        frequencies=tuple(filter(is_observed, frequencies)),
        unobserved_frequencies=tuple(row for row in frequencies if not is_observed(row)),
        bearings=tuple(mount for _, mount in mounts if is_observed(mount)),
        bands=tuple(filter(is_observed, description.bands)),
        component_types={name: part.type for name, part in zip(names, drivetrain, strict=True)},
        sensor_component=description.sensor_component,
        slowest_ratio=min(shaft.ratio for shaft in shaft_table.shafts),
    )


class _ShaftTable:
    """The distinct `shafts` of a machine. `chain[i]` drives component i, which drives the next."""

    def __init__(self, drivetrain: Sequence[Component], names: Sequence[str]) -> None:
        self.shafts = [Shaft(1.0)]
        indices = [0]
        for name, component in zip(names, drivetrain, strict=True):
            shaft = self.shafts[-1]
            if component.speed_ratio == 1:
                self.shafts[-1] = shaft._replace(components=(*shaft.components, name))
            else:
                self.shafts[-1] = shaft._replace(components=shaft.components or (name,))
                tolerance = shaft.tolerance + get_ratio_tolerance(component)
                self.shafts.append(Shaft(shaft.ratio * component.speed_ratio, tolerance, (name,)))
            indices.append(len(self.shafts) - 1)
        self.chain = [self.shafts[index] for index in indices]

    def resolve_shaft(self, ratio: float, tolerance: float = 0.0) -> Shaft:
        """Return the shaft that turns at `ratio`, which is added if the table lacks it."""
        for shaft in self.shafts:
            max_error = _RATIO_ROUNDING if shaft.components else 0.0
            if abs(ratio / shaft.ratio - 1) <= max_error:
                return shaft
        self.shafts.append(Shaft(ratio, tolerance))
        return self.shafts[-1]


def _build_shaft_frequency(shaft: Shaft) -> ForcingFrequency:
    component = shaft.components[-1] if shaft.components else None
    return ForcingFrequency(
        "shaft", component, component or "shaft", shaft, shaft.ratio, tolerance=shaft.tolerance
    )


def _mount_bearings(
    bearings: Sequence[Bearing], component: str | None, shaft: Shaft, shaft_table: _ShaftTable
) -> Iterator[tuple[Bearing, MountedBearing]]:
    """Place each of `bearings` on `shaft`, unless it has its own `ratio`."""
    names = [
        bearing.designation if bearing.designation and bearing.name == "bearing" else bearing.name
        for bearing in bearings
    ]
    for bearing, name in zip(bearings, number_duplicates(names), strict=True):
        own_shaft = shaft if bearing.ratio == 1 else shaft_table.resolve_shaft(bearing.ratio)
        is_sleeve = bearing.type == "sleeve"
        yield (
            bearing,
            MountedBearing(
                component, name, own_shaft, is_sleeve, bearing.sensors, bearing.designation
            ),
        )


def _iter_standalone_frequencies(
    description: _Description, shaft_table: _ShaftTable
) -> Iterator[ForcingFrequency]:
    """Yield the frequencies of `gears`, `belts` and `vanes`, which belong to no component."""

    def build_template(part: str, ratio: float) -> ForcingFrequency:
        shaft = shaft_table.resolve_shaft(ratio)
        return ForcingFrequency("shaft", None, part, shaft, shaft.ratio, tolerance=shaft.tolerance)

    teeth = []
    for gear in description.gears:
        part = f"{gear.teeth}-tooth gear" if gear.name == "gear" else gear.name
        tooth = build_template(part, gear.ratio)._replace(kind="tooth", sensors=gear.sensors)
        teeth.append(tooth._replace(count=gear.teeth, mesh_order=gear.teeth * tooth.order))
    yield from _iter_meshes(teeth)
    yield from teeth
    for belt in description.belts:
        template = build_template(belt.name, belt.ratio)
        yield build_belt_frequency(template, belt.pulley_diameter, belt.length)
        if belt.other_pulley_diameter:
            ratio = belt.ratio * belt.pulley_diameter / belt.other_pulley_diameter
            shaft_table.resolve_shaft(ratio, BELT_TOLERANCE)
    if vanes := description.vanes:
        yield build_template("vanes", 1.0)._replace(kind="vane_pass", order=vanes, count=vanes)


def _iter_meshes(teeth: list[ForcingFrequency]) -> Iterator[ForcingFrequency]:
    """Yield one mesh for each group of gears whose mesh orders are equal but for rounding."""
    remaining = sorted(teeth, key=lambda tooth: tooth.order != 1)  # the ratio 1 is not rounded
    while remaining:
        first = remaining[0]
        gears = [
            tooth
            for tooth in remaining
            if abs(tooth.mesh_order / first.mesh_order - 1) <= _RATIO_ROUNDING
        ]
        remaining = [tooth for tooth in remaining if tooth not in gears]
        sensors = dict.fromkeys(sensor for gear in gears for sensor in gear.sensors)
        yield first._replace(
            kind="mesh",
            part=" and ".join(gear.part for gear in gears),
            order=first.mesh_order,
            sensors=tuple(sensors) if all(gear.sensors for gear in gears) else (),
            sideband_orders=tuple(gear.order for gear in gears),
            mesh_order=0.0,
        )
