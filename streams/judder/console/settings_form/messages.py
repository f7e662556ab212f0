"""Errors, remarks and changes of a machine's settings, worded with the labels of the form."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from judder.assets.plant_text import format_value
from judder.console.settings_form import fields
from judder.console.settings_form.drafts import (
    MachineDraft,
    build_band_values,
    expand_speed,
    format_values,
    is_shown,
)
from judder.console.settings_form.fields import Field
from judder.console.settings_form.parsing import FieldError
from judder.errors import InputError
from judder.records.display_units import DisplayUnits
from judder.records.drivetrain import name_components
from judder.records.toml_tables import TomlTable
from judder.services.plant_settings.changes import SettingChange, list_changes
from judder.services.plant_settings.validation import InvalidSettingError, SettingPath
from judder.text import capitalize_first

_ALL_FIELDS = (
    *fields.MACHINE_FIELDS,
    *fields.ALL_SENSOR_FIELDS,
    *fields.ALL_BEARING_FIELDS,
    *(field for row_fields in fields.COMPONENT_FIELDS.values() for field in row_fields),
)
# The words for what a message has in backticks. Any other key stands for its own words.
_LABELS_BY_CODE = {
    field.name.removeprefix("limits."): f"“{field.label}”"
    for field in _ALL_FIELDS
    if field.key not in ("name", "type", "component", "vanes")
} | {
    "rpm": "“Speed”",
    "machine": "the name",
    "inverter = true": "“Inverter” to Yes",
    'type = "sleeve"': "the type Sleeve",
    "order_range": "the range",
    "frequency_range": "the range",
}
# Parts of messages that suit only the text of a plant file, which also has only metric numbers.
_REPLACEMENTS = {
    r"(?<=alarm`)(.*): \S+ > \S+$": r"\1",
    r"(?<=must ascend), got .*": "",
    r"`rpm` is \[.*": "the upper speed must be above the lower one, and both above 0",
    r"an entry under \[bearings\]": "the manufacturer's figures",
    r"bands\[\d+\]\.": "",
}


class ChangeText(NamedTuple):
    """One changed setting. A list has a line for each item, and an absent value has no line."""

    label: str
    old_lines: list[str]
    new_lines: list[str]


def reword_message(message: str) -> str:
    """Replace the plant file's keys in `message` by the labels of their fields."""
    for pattern, replacement in _REPLACEMENTS.items():
        message = re.sub(pattern, replacement, message)
    message = re.sub(
        r"`(.*?)`", lambda match: _LABELS_BY_CODE.get(match[1], match[1].replace("_", " ")), message
    )
    return f"{capitalize_first(message).rstrip('.')}."


def reword_import_message(message: str) -> str:
    """Replace the options of `judder plant import` in `message` by the labels of their fields."""
    return re.sub(
        r"--(sheet|column|criticality|power-unit|mounting|bearings|encoding)\b( '.*'| \w+=\w*)?",
        lambda match: f"the option “{match[1].replace('-', ' ').capitalize()}”",
        message,
    )


def locate_error(error: InvalidSettingError, draft: MachineDraft, table: TomlTable) -> FieldError:
    """Find the row and the field of `draft` that cause `error`. `table` is the parsed draft."""
    sensors = [row.values.get("name", "").strip() for row in draft.root.lists.get("sensors", [])]
    path = error.path or _find_named_row(error.problem, table, sensors)
    if path[:1] == ("sensors",) and len(path) > 1 and path[1] in sensors:
        path = ("sensors", sensors.index(str(path[1])), *path[2:])
    depth = 0
    while path[depth : depth + 1] in [("drivetrain",), ("bearings",), ("sensors",), ("bands",)]:
        depth += 2
    name = ".".join(map(str, path[depth:]))
    if not name and (keys := re.findall(r"`(\w+)`", error.problem)):
        name = keys[0]
    problem = error.problem
    unit = next((field.unit for field in _ALL_FIELDS if field.name == name), "")
    if unit == "°C" and (match := re.fullmatch(r"(it must be .* )(\S+)", problem)):
        bound = float(match[2].replace(",", ""))
        problem = match[1] + DisplayUnits(draft.units).format_value(bound, unit)
    return FieldError(path[:depth], name, str(InputError(problem, error.fix)))


def describe_changes(old: TomlTable, new: TomlTable, units: DisplayUnits) -> list[ChangeText]:
    """List the settings that differ between two tables of one machine."""
    changes = list_changes(expand_speed(old), expand_speed(new))
    return [_describe_change(change, units) for change in changes]


def _find_named_row(problem: str, table: TomlTable, sensors: Sequence[str]) -> SettingPath:
    """Return the path of the component, band or sensor that `problem` names, if there is one."""
    components = [(part["type"], part.get("name")) for part in table.get("drivetrain", [])]
    rows = {
        "drivetrain": [f"component {name!r}" for name in name_components(components)],
        "bands": [f"the `name` {band.get('name')!r}" for band in table.get("bands", [])],
        "sensors": [f"sensor {name!r}" for name in sensors],
    }
    for key, phrases in rows.items():
        if indices := [index for index, phrase in enumerate(phrases) if phrase in problem]:
            return key, indices[-1]
    return ()


def _describe_change(change: SettingChange, units: DisplayUnits) -> ChangeText:
    path, prefix, row_fields = change.path, "", fields.MACHINE_FIELDS
    if path[0] == "sensors" and len(path) > 1:
        path, prefix, row_fields = path[2:], f"Sensor {path[1]}", fields.ALL_SENSOR_FIELDS
    name = ".".join(map(str, path))
    field = next((item for item in row_fields if name in (item.name, item.key)), None)

    def format_lines(value: Any) -> list[str]:
        if value is None:
            return []
        if name == "drivetrain":
            return [_format_component(component, units) for component in value]
        if name == "bands":
            return [
                _format_row(fields.BAND_FIELDS, build_band_values(band, units), units)
                for band in value
            ]
        if name == "rpm":
            return [f"{' to '.join(f'{rpm:g}' for rpm in value)} rpm"]
        if field and field.kind == "number" and isinstance(value, int | float):
            return [f"{units.format_input(value, field.unit)} {units.get_label(field.unit)}"]
        return [value if isinstance(value, str) else format_value(value) if value else "Listed"]

    label = field.label if field else capitalize_first(name.replace("_", " "))
    label = ": ".join(filter(None, (prefix, label)))
    return ChangeText(label, format_lines(change.old), format_lines(change.new))


def _format_component(component: TomlTable, units: DisplayUnits) -> str:
    tables = [
        (fields.COMPONENT_FIELDS[component["type"]], component),
        *((fields.ALL_BEARING_FIELDS, bearing) for bearing in component.get("bearings", [])),
    ]
    rows = (
        _format_row(items, format_values(items, table, units), units) for items, table in tables
    )
    details = "; ".join(filter(None, rows))
    return ": ".join(filter(None, (fields.COMPONENT_TITLES[component["type"]], details)))


def _format_row(row_fields: Sequence[Field], values: dict[str, str], units: DisplayUnits) -> str:
    return ", ".join(
        " ".join(
            (field.label, (field.choices or {}).get(text, text), units.get_label(field.unit))
        ).strip()
        for field in row_fields
        if is_shown(field, values) and field.name != "axis" and (text := values[field.name])
    )
