"""Parsing the texts of a draft into a machine's table."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from judder.console.settings_form import fields
from judder.console.settings_form.drafts import (
    DraftRow,
    MachineDraft,
    expand_band,
    expand_speed,
    format_values,
    get_field_value,
    is_shown,
    list_table_names,
)
from judder.console.settings_form.fields import Field
from judder.errors import InputError
from judder.records.display_units import DisplayUnits
from judder.records.toml_tables import TomlTable
from judder.services.plant_settings.validation import SettingPath


class FieldError(NamedTuple):
    """An error at the row with the list keys and indices `path`, and at its field `name`."""

    path: SettingPath
    name: str
    message: str


class InvalidDraftError(InputError):
    """A draft is invalid. The form shows each of `errors` at its input."""

    def __init__(self, errors: Sequence[FieldError]) -> None:
        super().__init__(errors[0].message)
        self.errors = errors


def parse_draft(draft: MachineDraft) -> TomlTable:
    """Return the table that `draft` describes. Raises `InvalidDraftError` for unreadable texts."""
    sensors = {row.values.get("name", "").strip() for row in draft.root.lists.get("sensors", [])}
    parser = _DraftParser(DisplayUnits(draft.units), sensors)
    table = parser.parse_machine(draft.root, draft.inherited)
    if parser.errors:
        raise InvalidDraftError(parser.errors)
    return table


class _DraftParser:
    """Parses the rows of one draft, and collects the errors of all its fields."""

    def __init__(self, units: DisplayUnits, sensors: Container[str]) -> None:
        self._units, self._sensors = units, sensors
        self.errors: list[FieldError] = []

    def parse_machine(self, root: DraftRow, inherited: TomlTable) -> TomlTable:
        original = root.original or {}
        expanded = expand_speed(original)
        table = self._parse_row(fields.MACHINE_FIELDS, root.values, expanded, ())
        if table.get("rpm") == expanded.get("rpm"):
            table.pop("rpm", None)
            table |= {key: original[key] for key in ("rpm", "rpm_range") if key in original}
        elif len(table.get("rpm", ())) == 1:
            table["rpm"] = table["rpm"][0]
        if isinstance(baseline := table.get("baseline"), str) and baseline.isdecimal():
            table["baseline"] = int(baseline[:18])

        rows = root.lists.get("drivetrain", [])
        drivetrain = [self._parse_component(row, index) for index, row in enumerate(rows)]
        bands = [
            self._parse_band(row, index) for index, row in enumerate(root.lists.get("bands", []))
        ]
        names_by_id = dict(zip((row.id for row in rows), list_table_names(drivetrain), strict=True))
        sensors = self._parse_sensors(root, names_by_id)
        for key, value in (("drivetrain", drivetrain), ("sensors", sensors), ("bands", bands)):
            _set_collection(table, key, value, inherited.get(key))
        return table

    def _parse_component(self, row: DraftRow, index: int) -> TomlTable:
        component_type, path = row.values.get("type", ""), ("drivetrain", index)
        row_fields = fields.COMPONENT_FIELDS.get(component_type, ())
        original = row.original or {}
        table = {"type": component_type} | self._parse_row(row_fields, row.values, original, path)
        bearings = [
            self._parse_bearing(bearing, (*path, "bearings", number))
            for number, bearing in enumerate(row.lists.get("bearings", []))
        ]
        _set_collection(table, "bearings", bearings)
        return table

    def _parse_bearing(self, row: DraftRow, path: SettingPath) -> TomlTable:
        table = self._parse_row(fields.ALL_BEARING_FIELDS, row.values, row.original or {}, path)
        is_undescribed = table.keys() <= {"name", "sensors", "ratio"}
        return table | {"type": "rolling"} if is_undescribed else table

    def _parse_band(self, row: DraftRow, index: int) -> TomlTable:
        original = row.original or {}
        table = self._parse_row(
            fields.BAND_FIELDS, row.values, expand_band(original), ("bands", index)
        )
        table.pop("axis", None)
        if table.get("quantity") == "velocity" and original.get("quantity") != "velocity":
            del table["quantity"]  # it is the default
        return table

    def _parse_sensors(self, root: DraftRow, names_by_id: Mapping[str, str]) -> TomlTable:
        listed, names, sensors = (root.original or {}).get("sensors", {}), set(), {}
        for index, row in enumerate(root.lists.get("sensors", [])):
            path, values = ("sensors", index), row.values | {"component": ""}
            table = self._parse_row(fields.ALL_SENSOR_FIELDS, values, row.original or {}, path)
            name = str(table.pop("name", ""))
            if component := names_by_id.get(row.values.get("component", "")):
                table["component"] = component
            if name and name in names:
                self.errors.append(FieldError(path, "name", "Another sensor has this name."))
            names.add(name)
            # A row that the form offered for a known sensor is omitted while it is empty.
            if table or name in listed or row.original is None:
                sensors[name] = table
        return sensors

    def _parse_row(
        self,
        row_fields: Sequence[Field],
        values: Mapping[str, str],
        original: TomlTable,
        path: SettingPath,
    ) -> TomlTable:
        """Return `original` with the value of each field. A hidden field has none."""
        original_values = format_values(row_fields, original, self._units)
        parsed: list[tuple[Field, Any]] = []
        for field in row_fields:
            if not is_shown(field, values):
                continue
            text = values.get(field.name, "")
            try:
                if is_shown(field, original_values) and text == original_values[field.name]:
                    parsed.append((field, get_field_value(original, field)))
                else:
                    parsed.append((field, self._parse_value(field, text.strip())))
            except InputError as error:
                self.errors.append(FieldError(path, field.name, str(error)))
        for field, value in parsed:
            if value is None and (field.is_required or _is_missing_from_pair(field, parsed)):
                self.errors.append(FieldError(path, field.name, "a value is required"))
        return _replace_values(original, row_fields, parsed)

    def _parse_value(self, field: Field, text: str) -> object:
        if not text:
            return None
        if field.kind == "number":
            number = self._units.parse_input(text, field.unit)
            return int(number) if number.is_integer() and abs(number) < 1e15 else number
        if field.kind == "sensors":
            names = [text] if text in self._sensors else [name.strip() for name in text.split(",")]
            if unknown := [name for name in names if name not in self._sensors]:
                raise InputError(f"no sensor has the name {unknown[0]!r}", "Add it under Sensors.")
            return names
        return text == "true" if field.kind == "flag" else text


def _is_missing_from_pair(field: Field, parsed: Sequence[tuple[Field, Any]]) -> bool:
    """Return whether the other number of a pair is given. A speed needs no upper end."""
    is_in_pair = field.name[-1].isdigit() and field.name != "rpm.1"
    return is_in_pair and any(
        other.key == field.key and value is not None for other, value in parsed
    )


def _replace_values(
    original: TomlTable, row_fields: Sequence[Field], parsed: Sequence[tuple[Field, Any]]
) -> TomlTable:
    """Copy `original` without the keys of `row_fields`, and add the values that are not None."""
    keys = {field.key for field in row_fields}
    values: TomlTable = {}
    for field, value in parsed:
        key, _, subkey = field.name.partition(".")
        if value is None:
            continue
        if subkey.isdigit():
            values.setdefault(key, []).append(value)
        elif subkey:
            values.setdefault(key, {})[subkey] = value
        else:
            values[key] = value
    return {
        key: value for key, value in original.items() if key not in keys or value == {}
    } | values


def _set_collection(table: TomlTable, key: str, value: object, inherited: object = None) -> None:
    """Set a list or the table of sensors, unless the machine has the same without the key."""
    if table.get(key) == value:
        return
    if (value or None) == (inherited or None):
        table.pop(key, None)
    else:
        table[key] = value
