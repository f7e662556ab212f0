"""The checks of a drivetrain that involve several components, or the machine's other keys."""

import math

from judder.errors import InputError
from judder.records.drivetrain import Bearing, Component, Motor, list_component_names
from judder.records.machine_settings import MachineSettings
from judder.records.names import check_name

MAX_MOTOR_SLIP = 0.1  # as a fraction of the synchronous speed; a generator's is negative
_MAX_OVERALL_RATIO = 1e6


def check_drivetrain(settings: MachineSettings) -> None:
    """Raise an `InputError` that names the component if the drivetrain is impossible."""
    names = list_component_names(settings.drivetrain)
    speed_ratio = 1.0
    for index, (name, component) in enumerate(zip(names, settings.drivetrain, strict=True)):
        speed_ratio *= component.speed_ratio
        try:
            check_name("name", name if component.name is None else component.name)
            if name in names[:index]:
                raise InputError("another component has the same `name`")
            if not 1 / _MAX_OVERALL_RATIO <= speed_ratio <= _MAX_OVERALL_RATIO:
                raise InputError(f"it would turn at {speed_ratio:g} times `rpm`")
            _check_component(component, index, settings)
        except InputError as error:
            raise InputError(f"component {name!r}: {error.cause}", error.fix) from None


def check_sensor_components(settings: MachineSettings) -> None:
    """Raise `InputError` if a sensor is mounted on a component that the drivetrain lacks."""
    names = list_component_names(settings.drivetrain)
    for sensor, overrides in settings.sensors.items():
        if overrides.component is not None and overrides.component not in names:
            raise InputError(
                f"the sensor {sensor!r} has the `component` {overrides.component!r}, which is not "
                f"in the `drivetrain`; its components are: {', '.join(names) or 'none'}"
            )


def check_defect_orders(bearing: Bearing) -> None:
    """Raise `InputError` if no bearing can have the defect frequencies of `bearing`."""
    if bearing.bpfo and bearing.bpfi and bearing.bpfo > bearing.bpfi:
        raise InputError(
            f"`bpfo` is above `bpfi`: {bearing.bpfo:g} > {bearing.bpfi:g}", "They may be swapped."
        )
    if bearing.ftf and bearing.ftf >= 1:
        raise InputError(
            f"`ftf` is {bearing.ftf:g}, but a cage turns more slowly than its shaft",
            "Give defect frequencies in orders of the bearing's shaft, not in Hz.",
        )


def _check_component(component: Component, index: int, settings: MachineSettings) -> None:
    for bearing in component.bearings:
        check_name("name", bearing.name)
        if bearing.designation is not None:
            check_name("designation", bearing.designation)
        try:
            check_defect_orders(bearing)
        except InputError as error:
            raise InputError(f"bearing {bearing.name!r}: {error.cause}", error.fix) from None
    if isinstance(component, Motor):
        if index:
            raise InputError(
                "a motor must be the first component",
                "List the components from the driver to the driven.",
            )
        _check_motor_speed(component, settings)


def _check_motor_speed(motor: Motor, settings: MachineSettings) -> None:
    """Compare the speed with the synchronous one. Only an inverter lets them differ widely."""
    speeds = settings.speed_range
    if not (speeds and motor.poles) or motor.inverter:
        return
    candidates = [motor.line_frequency] if motor.line_frequency else [50.0, 60.0]
    synchronous_speeds = [120 * frequency / motor.poles for frequency in candidates]
    # Without `inverter = false`, a low speed or a range of speeds implies an inverter.
    is_direct = motor.inverter is False
    low = (1 - MAX_MOTOR_SLIP) * min(synchronous_speeds) if is_direct else 0.0
    high = (1 + MAX_MOTOR_SLIP / 4) * max(synchronous_speeds)
    if settings.rpm_range and not is_direct and speeds[0] <= high:
        high = math.inf
    if speeds[0] < low or speeds[1] > high:
        speed = speeds[0] if speeds[0] < low else speeds[1]
        raise InputError(
            f"`rpm` is {speed:g}, but the synchronous speed of {motor.poles} `poles` at "
            f"{' or '.join(f'{frequency:g}' for frequency in candidates)} Hz is "
            f"{' or '.join(f'{rpm:g}' for rpm in synchronous_speeds)} rpm",
            "Correct `rpm`, `poles` or `line_frequency`, or set `inverter = true`.",
        )
