"""Typical machines for `DrivetrainMachine`, and the faults that each of them can have."""

from judder.records.drivetrain import (
    Bearing,
    BeltDrive,
    Component,
    Fan,
    GearStage,
    Motor,
    PlainShaft,
    PlanetaryStage,
    Pump,
)
from judder.records.machine_settings import MachineSettings, SensorSettings
from judder.simulation.component_faults import ComponentFault


def _build_settings(rpm: float, *drivetrain: Component) -> MachineSettings:
    """Return a machine that has a sensor on each component but a belt, under the same name."""
    names = [part.name for part in drivetrain if part.name and not isinstance(part, BeltDrive)]
    sensors = {name: SensorSettings(component=name) for name in names}
    return MachineSettings(rpm=rpm, drivetrain=drivetrain, sensors=sensors)


_MOTOR_BEARINGS = (Bearing(name="DE", designation="6205"),)
_DRIVEN_BEARINGS = (Bearing(name="inboard", bpfo=6.42, bpfi=8.58, bsf=3.4),)
_SLEEVE_BEARINGS = (Bearing(name="journal", type="sleeve"),)

EXAMPLE_DRIVETRAINS = {
    "pump": _build_settings(
        2950,
        Motor(name="motor", poles=2, line_frequency=50, bearings=_MOTOR_BEARINGS),
        Pump(name="pump", vanes=5, bearings=_DRIVEN_BEARINGS),
    ),
    "fan": _build_settings(
        1620,
        Motor(name="motor", poles=4, inverter=True, bearings=_MOTOR_BEARINGS),
        BeltDrive(name="belt", pulley_diameters=(180, 250), length=1900),
        Fan(name="fan", vanes=9, bearings=_DRIVEN_BEARINGS),
    ),
    "gearbox": _build_settings(
        1300,
        Motor(name="motor", poles=4, inverter=True, bearings=_MOTOR_BEARINGS),
        GearStage(name="stage 1", teeth=(23, 71)),
        GearStage(name="stage 2", teeth=(19, 83)),
    ),
    "planetary": _build_settings(
        1475,
        Motor(name="motor", poles=4, line_frequency=50, bearings=_MOTOR_BEARINGS),
        PlanetaryStage(
            name="reducer", sun_teeth=20, planet_teeth=31, ring_teeth=82, planet_count=3
        ),
    ),
    "turbine": _build_settings(3400, PlainShaft(name="rotor", bearings=_SLEEVE_BEARINGS)),
}

EXAMPLE_FAULTS = {
    "pump": (
        ComponentFault("rotor_bar", "motor"),
        ComponentFault("electrical", "motor"),
        ComponentFault("electrical", "motor", is_eccentric=True),
        ComponentFault("lubrication", "motor"),
        ComponentFault("lubrication", "pump"),
        ComponentFault("cavitation", "pump"),
        ComponentFault("vane_pass", "pump"),
        ComponentFault("outer_race", "motor"),
        ComponentFault("inner_race", "pump"),
        ComponentFault("unbalance", "pump"),
        ComponentFault("misalignment", "motor"),
    ),
    "fan": (
        ComponentFault("rotor_bar", "motor"),
        ComponentFault("electrical", "motor"),
        ComponentFault("belt", "belt", size=4),
        ComponentFault("unbalance", "fan"),
        ComponentFault("looseness", "fan"),
        ComponentFault("lubrication", "fan", size=2),
        ComponentFault("outer_race", "fan"),
    ),
    "gearbox": (
        ComponentFault("gear_tooth", "stage 1", "23-tooth"),
        ComponentFault("gear_tooth", "stage 1", "71-tooth"),
        ComponentFault("gear_tooth", "stage 2", "19-tooth"),
        ComponentFault("gear_wear", "stage 1"),
        ComponentFault("inner_race", "motor"),
    ),
    "planetary": (
        ComponentFault("gear_tooth", "reducer", "sun"),
        ComponentFault("gear_tooth", "reducer", "planet"),
        ComponentFault("gear_tooth", "reducer", "ring"),
        ComponentFault("gear_wear", "reducer"),
        ComponentFault("rotor_bar", "motor"),
    ),
    "turbine": (ComponentFault("oil_whirl", "rotor"), ComponentFault("unbalance", "rotor")),
}
