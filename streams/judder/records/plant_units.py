"""Limits that a plant file gives with a unit, such as `velocity_alarm = "0.28 in/s"`.

These functions run before validation, so they pass on any value that has an unexpected type.
"""

from typing import Any

from judder.errors import InputError
from judder.records.display_units import METRIC_UNITS
from judder.records.toml_tables import TomlTable

_UNIT_BY_LIMIT = {
    f"{quantity}_{level}": unit
    for quantity, unit in (("velocity", "mm/s"), ("temperature", "°C"), ("displacement", "um"))
    for level in ("watch", "alarm")
}
_UNIT_BY_BAND_QUANTITY = {
    "velocity": "mm/s",
    "displacement": "um",
    "acceleration": "g",
    "envelope": "g",
}


def convert_machine_units(table: TomlTable) -> TomlTable:
    """Return a copy of a machine's `table` in which each limit with a unit is a metric number."""
    table = _convert_limits(table, "")
    if isinstance(sensors := table.get("sensors"), dict):
        converted = {
            name: _convert_limits(sensor, f"sensors.{name}.") for name, sensor in sensors.items()
        }
        table = table | {"sensors": converted}
    if isinstance(bands := table.get("bands"), list):
        table = table | {"bands": [_convert_band(band, index) for index, band in enumerate(bands)]}
    return table


def _convert_limits(table: TomlTable, path: str) -> TomlTable:
    if not (isinstance(table, dict) and isinstance(limits := table.get("limits"), dict)):
        return table
    for key in ("rms_watch", "rms_alarm"):
        if isinstance(limits.get(key), str):
            raise InputError(
                f"`{path}limits.{key}` must be a number, because its unit is each sensor's own",
                "For a limit in in/s or mil, use the keys of `velocity` or `displacement`.",
            )
    converted = {
        key: _convert_value(value, _UNIT_BY_LIMIT[key], f"{path}limits.{key}")
        for key, value in limits.items()
        if key in _UNIT_BY_LIMIT
    }
    return table | {"limits": limits | converted}


def _convert_band(band: Any, index: int) -> Any:
    if not isinstance(band, dict):
        return band
    converted, path = dict(band), f"bands[{index}]"
    if unit := _UNIT_BY_BAND_QUANTITY.get(str(band.get("quantity", "velocity"))):
        for key in band.keys() & {"watch", "alarm"}:
            converted[key] = _convert_value(band[key], unit, f"{path}.{key}")
    if isinstance(edges := band.get("frequency_range"), list):
        converted["frequency_range"] = [
            _convert_value(edge, "Hz", f"{path}.frequency_range") for edge in edges
        ]
    return converted


def _convert_value(value: object, unit: str, path: str) -> object:
    if not isinstance(value, str):
        return value
    try:
        if not any(map(str.isalpha, value)):
            raise InputError(f"{value!r} has no unit", f"Add one, or write a number in {unit}.")
        return METRIC_UNITS.parse_input(value, unit)
    except InputError as error:
        raise InputError(f"`{path}`: {error.cause}", error.fix) from None
