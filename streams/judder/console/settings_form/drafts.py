"""Filling a draft, which holds the texts of the form's inputs, from a machine's table.

Each row of a draft also carries the table from which it was filled. An input whose text is
unchanged keeps that table's value, and so does a key that has no input.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from judder.console.settings_form import fields
from judder.console.settings_form.fields import Field
from judder.records.display_units import DisplayUnits, UnitSystem
from judder.records.drivetrain import name_components
from judder.records.toml_tables import TomlTable
from judder.registry.view import PlantSource

_INHERITED_LISTS = ("drivetrain", "bands")


class DraftRow(msgspec.Struct):
    """The inputs of a machine, a component, a bearing, a sensor or a band."""

    values: dict[str, str] = {}  # by field name
    original: TomlTable | None = None  # None for a row that was added in the form
    lists: dict[str, list[DraftRow]] = {}
    id: str = ""  # of a component; it is the value of a sensor's field `component`


class MachineDraft(msgspec.Struct):
    """The whole form. `root.original` is the machine's table, or None if it had none."""

    name: str
    units: UnitSystem
    root: DraftRow
    inherited: TomlTable = {}  # the lists that the machine has unless it sets its own
    version: int = 0  # of the plant file from which it was filled


def build_draft(
    name: str,
    source: PlantSource,
    known_sensors: Iterable[str],
    units: DisplayUnits,
) -> MachineDraft:
    """Fill the form from the table of the machine `name`, with a row for each known sensor."""
    table = source.machines.get(name)
    local = table or {}
    inherited = find_inherited_lists(source.document, local.get("type"))
    root = DraftRow(format_values(fields.MACHINE_FIELDS, expand_speed(local), units), table)
    root.lists = build_list_rows(inherited | local, units) | {"sensors": []}
    names = list_table_names((inherited | local)["drivetrain"])
    ids_by_name = {name: row.id for name, row in zip(names, root.lists["drivetrain"], strict=True)}
    sensors = local.get("sensors", {})
    for sensor in dict.fromkeys([*sensors, *known_sensors]):
        row = _build_row(
            fields.ALL_SENSOR_FIELDS, sensors.get(sensor, {}) | {"name": sensor}, units
        )
        row.values["component"] = ids_by_name.get(row.values["component"], "")
        root.lists["sensors"].append(row)
    return MachineDraft(name, units.system, root, inherited, source.number)


def find_inherited_lists(document: TomlTable, machine_type: str | None) -> TomlTable:
    """Return the drivetrain and the bands of a machine of `machine_type` that sets neither."""
    defaults = document.get("defaults", {})
    type_table = document.get("types", {}).get(machine_type or defaults.get("type"), {})
    return {key: (defaults | type_table).get(key, []) for key in _INHERITED_LISTS}


def build_list_rows(table: TomlTable, units: DisplayUnits) -> dict[str, list[DraftRow]]:
    """Return the rows of the drivetrain and of the bands of `table`, by key."""
    components = []
    for index, component in enumerate(table["drivetrain"]):
        row = _build_row(fields.COMPONENT_FIELDS[component["type"]], component, units)
        row.id, row.values["type"] = f"saved-{index}", component["type"]
        row.lists["bearings"] = [
            _build_row(fields.ALL_BEARING_FIELDS, bearing, units)
            for bearing in component.get("bearings", [])
        ]
        components.append(row)
    bands = [DraftRow(build_band_values(band, units), band) for band in table["bands"]]
    return {"drivetrain": components, "bands": bands}


def build_band_values(band: TomlTable, units: DisplayUnits) -> dict[str, str]:
    return format_values(fields.BAND_FIELDS, expand_band(band), units)


def format_values(
    row_fields: Iterable[Field], table: TomlTable, units: DisplayUnits
) -> dict[str, str]:
    """Return the text of each field that is shown for `table`."""
    values: dict[str, str] = {}
    for field in row_fields:
        if is_shown(field, values):
            values[field.name] = _format_value(field, get_field_value(table, field), units)
    return values


def is_shown(field: Field, values: Mapping[str, str]) -> bool:
    return field.shown_if is None or values.get(field.shown_if[0]) == field.shown_if[1]


def expand_speed(table: TomlTable) -> TomlTable:
    """Give `table` its speed as a list of one or two under `rpm`, as the form's fields have it."""
    speed = table.get("rpm", table.get("rpm_range"))
    expanded = {key: value for key, value in table.items() if key != "rpm_range"}
    return expanded | ({"rpm": speed if isinstance(speed, list) else [speed]} if speed else {})


def _build_row(row_fields: Sequence[Field], table: TomlTable, units: DisplayUnits) -> DraftRow:
    return DraftRow(format_values(row_fields, table, units), table)


def expand_band(band: TomlTable) -> TomlTable:
    return {"quantity": "velocity", "axis": "orders" if "order_range" in band else "hz"} | band


def list_table_names(drivetrain: Sequence[TomlTable]) -> list[str]:
    return name_components([(part["type"], part.get("name")) for part in drivetrain])


def get_field_value(table: TomlTable, field: Field) -> Any:
    key, _, subkey = field.name.partition(".")
    value = table.get(key)
    if subkey and isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if subkey:
        return value.get(subkey) if isinstance(value, dict) else None
    return value


def _format_value(field: Field, value: object, units: DisplayUnits) -> str:
    """Format a value as an input's text. A limit that is written with its unit stays that text."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float():
            return units.format_input(value, field.unit) if field.unit else f"{value:.12g}"
        case list():
            return ", ".join(map(str, value))
    return str(value)
