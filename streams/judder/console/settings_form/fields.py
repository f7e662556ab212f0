"""The inputs of the settings form: each one's key in the plant file, its label and its unit."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple, get_args

from judder.records.machine_settings import IsoClass


class Field(NamedTuple):
    """One input, which sets one value of a machine, component, bearing, sensor or band."""

    name: str  # the key, followed by ".KEY" within a table or ".INDEX" within a pair
    label: str
    kind: Literal["text", "number", "flag", "sensors"] = "text"
    unit: str = ""  # as stored
    choices: Mapping[str, str] | None = None  # the label of each value; "" leaves the key out
    hint: str = ""
    is_required: bool = False
    shown_if: tuple[str, str] | None = None  # the name of another field, and its value

    @property
    def key(self) -> str:
        return self.name.partition(".")[0]


def _define_number(name: str, label: str, unit: str = "", hint: str = "") -> Field:
    return Field(name, label, "number", unit, hint=hint)


def _list_choices(*values: str) -> dict[str, str]:
    return {"": "Default"} | {value: value.capitalize() for value in values}


SENSITIVITY_FIELD = Field(
    "sensitivity",
    "Sensitivity",
    choices=_list_choices("low", "normal", "high"),
    hint="To a rise above the baseline",
)
ISO_CLASS_FIELD = Field(
    "iso_class", "ISO class", choices={"": "Default"} | {name: name for name in get_args(IsoClass)}
)
_SENSORS = Field("sensors", "Only at the sensors", "sensors", hint="Separated by commas")

GENERAL_FIELDS = (
    Field("label", "Label", hint="What people call it"),
    Field("site", "Site"),
    Field("line", "Line"),
    Field("type", "Machine type"),
    Field("criticality", "Criticality", choices=_list_choices("low", "normal", "high")),
)
SPEED_FIELDS = (
    _define_number("rpm.0", "Speed", "rpm", "Of the first component"),
    _define_number("rpm.1", "Up to", "rpm", "Only if the speed varies"),
)
ADVANCED_FIELDS = (
    Field("kind", "Kind", choices=_list_choices("rotating", "cutting")),
    Field("baseline", "Baseline length", hint="A number of windows, or a duration such as 3d"),
    _define_number("idle_below", "Stopped below", hint="RMS, in the sensor's unit"),
    _define_number("pulses_per_turn", "Tachometer pulses", hint="Per revolution"),
    Field(
        "display_units",
        "Units in notices",
        choices={"": "Default", "metric": "Metric", "us": "US"},
    ),
)
# By quantity, its title and its unit.
LIMIT_QUANTITIES = {
    "velocity": ("Velocity", "mm/s RMS"),
    "temperature": ("Temperature", "°C"),
    "rms": ("RMS", ""),
    "displacement": ("Displacement", "um p-p"),
    "wear": ("Tool wear", "%"),
}
LIMIT_FIELDS = {
    quantity: tuple(
        _define_number(
            f"limits.{quantity}_{level}", f"{title} {level}", unit, "" if unit else "Sensor's unit"
        )
        for level in ("watch", "alarm")
    )
    for quantity, (title, unit) in LIMIT_QUANTITIES.items()
}
ALL_LIMIT_FIELDS = tuple(field for pair in LIMIT_FIELDS.values() for field in pair)
MACHINE_FIELDS = (
    *GENERAL_FIELDS,
    *SPEED_FIELDS,
    ISO_CLASS_FIELD,
    SENSITIVITY_FIELD,
    *ADVANCED_FIELDS,
    *ALL_LIMIT_FIELDS,
)

COMPONENT_TITLES = {
    "motor": "Motor",
    "belt": "Belt",
    "gear_stage": "Gear stage",
    "planetary": "Planetary stage",
    "pump": "Pump",
    "fan": "Fan",
    "shaft": "Shaft",
}
_FIELDS_BY_COMPONENT_TYPE = {
    "motor": (
        _define_number("poles", "Poles"),
        _define_number("line_frequency", "Line frequency", hint="In Hz"),
        Field(
            "inverter",
            "Inverter",
            "flag",
            choices={"": "Infer from the speed", "true": "Yes", "false": "No"},
        ),
    ),
    "belt": (
        Field("pulley_diameters.0", "Driver pulley", "number", hint="Diameter", is_required=True),
        Field("pulley_diameters.1", "Driven pulley", "number", hint="Diameter", is_required=True),
        _define_number("length", "Belt length", hint="In the pulleys' unit"),
    ),
    "gear_stage": (
        _define_number("teeth.0", "Driver teeth"),
        _define_number("teeth.1", "Driven teeth"),
        _define_number("reduction", "Reduction", hint="Only if the teeth are unknown"),
    ),
    "planetary": (
        _define_number("sun_teeth", "Sun teeth"),
        _define_number("planet_teeth", "Planet teeth"),
        _define_number("ring_teeth", "Ring teeth"),
        _define_number("planet_count", "Planets"),
    ),
    "pump": (_define_number("vanes", "Vanes"),),
    "fan": (_define_number("vanes", "Blades"),),
    "shaft": (),
}
COMPONENT_FIELDS = {
    component_type: (Field("name", "Component name"), *fields)
    for component_type, fields in _FIELDS_BY_COMPONENT_TYPE.items()
}

BEARING_FIELDS = (
    Field("name", "Bearing name", hint="Such as DE or inboard"),
    Field("designation", "Designation", hint="Such as 6309"),
    Field(
        "type",
        "Bearing type",
        choices=_list_choices("rolling", "sleeve") | {"": "Default (rolling)"},
    ),
)
BEARING_FIGURE_FIELDS = (
    *(_define_number(key, key.upper(), "orders") for key in ("bpfo", "bpfi", "bsf", "ftf")),
    _define_number("rollers", "Rollers"),
    _define_number("roller_diameter", "Roller diameter"),
    _define_number("pitch_diameter", "Pitch diameter"),
    _define_number("contact_angle", "Contact angle", "°"),
    _SENSORS,
)
ALL_BEARING_FIELDS = BEARING_FIELDS + BEARING_FIGURE_FIELDS

SENSOR_FIELDS = (
    Field("name", "Sensor name", hint="As its gateway sends it", is_required=True),
    Field("component", "Mounted on", choices={"": "Not specified"}),  # a script adds the components
    Field("direction", "Direction", choices=_list_choices("radial", "axial")),
    ISO_CLASS_FIELD,
)
ALL_SENSOR_FIELDS = (*SENSOR_FIELDS, SENSITIVITY_FIELD, *ALL_LIMIT_FIELDS)

BAND_UNITS = {
    "velocity": "mm/s RMS",
    "acceleration": "g RMS",
    "displacement": "um p-p",
    "envelope": "g RMS",
}
BAND_FIELDS = (
    Field("name", "Band name", is_required=True),
    Field("quantity", "Quantity", choices={name: name.capitalize() for name in BAND_UNITS}),
    Field("axis", "Range in", choices={"hz": "Frequency", "orders": "Orders"}),
    *(
        Field(f"{key}.{index}", label, "number", unit, is_required=True, shown_if=("axis", axis))
        for axis, key, unit in (
            ("hz", "frequency_range", "Hz"),
            ("orders", "order_range", "orders"),
        )
        for index, label in enumerate(("From", "To"))
    ),
    *(
        Field(level, f"Band {level}", "number", unit, shown_if=("quantity", quantity))
        for quantity, unit in BAND_UNITS.items()
        for level in ("watch", "alarm")
    ),
    _SENSORS,
)


def list_general_fields(machine_types: Collection[str]) -> list[Field]:
    """Return `GENERAL_FIELDS`, with the plant file's types as choices. Without any, omit `type`."""
    choices = {"": "Default"} | {name: name for name in machine_types}
    return [
        field._replace(choices=choices) if field.name == "type" else field
        for field in GENERAL_FIELDS
        if machine_types or field.name != "type"
    ]
