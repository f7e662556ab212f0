"""The forcing frequencies of each type of component, apart from those of its bearings."""

import math
from collections.abc import Iterator

from judder.pipeline.kinematics.model import ForcingFrequency, Shaft
from judder.records.drivetrain import (
    BeltDrive,
    Component,
    Fan,
    GearStage,
    Motor,
    PlanetaryStage,
    Pump,
)
from judder.records.drivetrain_checks import MAX_MOTOR_SLIP

type SpeedRange = tuple[float, float]  # the lowest and the highest rpm

BELT_TOLERANCE = 0.02  # a belt slips, and a pulley's pitch diameter is seldom known exactly
_NAMEPLATE_RATIO_TOLERANCE = 0.01
_INVERTER_SLIP = 0.025  # the middle of a range that starts at 0
_MAINS_FREQUENCIES = (50.0, 60.0)
_MAX_INFERRED_POLES = 12


def iter_component_frequencies(
    component: Component, name: str, shafts: tuple[Shaft, Shaft], speeds: SpeedRange | None
) -> Iterator[ForcingFrequency]:
    """Yield the frequencies of `component`, which lies between the (input, output) `shafts`."""
    input_shaft, output_shaft = shafts
    template = ForcingFrequency(
        "shaft", name, name, input_shaft, 0.0, tolerance=input_shaft.tolerance
    )
    match component:
        case Motor():
            yield from _iter_motor_frequencies(component, template, speeds)
        case BeltDrive(length=length, pulley_diameters=(diameter, _)) if length:
            yield build_belt_frequency(template, diameter, length)
        case GearStage(teeth=tuple(tooth_counts)):
            yield from _iter_gear_frequencies(tooth_counts, template, output_shaft)
        case PlanetaryStage():
            yield from _iter_planetary_frequencies(component, template, output_shaft)
        case Pump() | Fan() if vanes := component.vanes:
            yield template._replace(kind="vane_pass", order=vanes * input_shaft.ratio, count=vanes)


def get_ratio_tolerance(component: Component) -> float:
    """Return the relative uncertainty of the `speed_ratio` of `component`."""
    if isinstance(component, GearStage) and not component.teeth:
        return _NAMEPLATE_RATIO_TOLERANCE
    return BELT_TOLERANCE if isinstance(component, BeltDrive) else 0.0


def build_belt_frequency(
    template: ForcingFrequency, pulley_diameter: float, length: float
) -> ForcingFrequency:
    """Return the rotation of a belt whose pulley of `pulley_diameter` is on `template.shaft`."""
    shaft = template.shaft
    order = math.pi * pulley_diameter / length * shaft.ratio
    return template._replace(kind="belt", order=order, tolerance=shaft.tolerance + BELT_TOLERANCE)


def _iter_gear_frequencies(
    tooth_counts: tuple[int, ...], template: ForcingFrequency, output_shaft: Shaft
) -> Iterator[ForcingFrequency]:
    shafts = template.shaft, output_shaft
    mesh_order = tooth_counts[0] * template.shaft.ratio
    sidebands = tuple(shaft.ratio for shaft in shafts)
    yield template._replace(
        kind="mesh", order=mesh_order, sideband_orders=sidebands, count=tooth_counts[0]
    )
    for role, teeth, shaft in zip(("driver", "driven"), tooth_counts, shafts, strict=True):
        yield template._replace(
            kind="tooth",
            part=f"{teeth}-tooth {role} gear",
            shaft=shaft,
            order=shaft.ratio,
            count=teeth,
            mesh_order=mesh_order,
        )


def _iter_planetary_frequencies(
    stage: PlanetaryStage, template: ForcingFrequency, carrier: Shaft
) -> Iterator[ForcingFrequency]:
    sun, planet, ring = stage.tooth_counts
    mesh_order, planet_count = ring * carrier.ratio, stage.planet_count or 1
    template = template._replace(shaft=carrier, sideband_orders=(carrier.ratio,))
    yield template._replace(kind="mesh", order=mesh_order, count=ring)
    # A tooth of the sun or of the ring meets every planet.
    gears = ("sun", sun, planet_count), ("planet", planet, 1), ("ring", ring, planet_count)
    for role, teeth, contact_count in gears:
        yield template._replace(
            kind="tooth",
            part=f"{role} gear",
            order=contact_count * mesh_order / teeth,
            count=teeth,
            mesh_order=mesh_order,
        )


def _iter_motor_frequencies(
    motor: Motor, template: ForcingFrequency, speeds: SpeedRange | None
) -> Iterator[ForcingFrequency]:
    """Yield twice the supply frequency, and the pole-pass frequency, which is slip × poles."""
    if supply := None if motor.inverter else _find_mains_supply(motor, speeds):
        line_frequency, poles = supply
        template = template._replace(offset=2 * line_frequency, count=poles)
        yield template._replace(kind="twice_line")
        if poles:
            yield template._replace(kind="pole_pass", order=-poles)
    elif motor.poles and (motor.inverter or speeds):
        template, slip_order = template._replace(count=motor.poles), _INVERTER_SLIP * motor.poles
        yield template._replace(
            kind="twice_line", order=motor.poles + slip_order, tolerance=_INVERTER_SLIP
        )
        yield template._replace(kind="pole_pass", order=slip_order, tolerance=1.0)


def _find_mains_supply(motor: Motor, speeds: SpeedRange | None) -> tuple[float, int] | None:
    """Return the (line frequency, poles) at which a motor without an inverter runs at `speeds`.

    The poles are 0 if they are unknown. `None` means that no supply fits, or that several do.
    """
    if speeds is None:
        return (motor.line_frequency, motor.poles or 0) if motor.line_frequency else None
    frequencies = [motor.line_frequency] if motor.line_frequency else _MAINS_FREQUENCIES
    pole_counts = [motor.poles] if motor.poles else range(2, _MAX_INFERRED_POLES + 1, 2)
    supplies = [
        (frequency, poles)
        for frequency in frequencies
        for poles in pole_counts
        if all(
            -MAX_MOTOR_SLIP / 4 <= 1 - rpm * poles / (120 * frequency) <= MAX_MOTOR_SLIP
            for rpm in speeds
        )
    ]
    if len(supplies) == 1:
        return supplies[0]
    is_direct = motor.inverter is False
    return (motor.line_frequency, motor.poles or 0) if is_direct and motor.line_frequency else None
