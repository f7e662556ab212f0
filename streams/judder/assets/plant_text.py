"""Formatting of machines as tables of a plant file that people can go on editing."""

import json
import re
from typing import TYPE_CHECKING

from judder.records.toml_tables import TomlTable

if TYPE_CHECKING:
    from judder.assets.machines import Asset

_ASSET_DIGITS = 10  # hides the rounding errors of an asset list's unit conversions


def format_plant_text(assets: list[Asset]) -> str:
    """Return a table for each asset."""
    return "\n".join(
        format_machine_table(asset.tag, asset.settings, _ASSET_DIGITS) for asset in assets
    )


def format_machine_table(machine: str, table: TomlTable, digit_count: int | None = None) -> str:
    """Format `table` under its header. Floats are exact, or have `digit_count` digits."""
    lines = [f"[machines.{_format_key(machine)}]"]
    for key, value in table.items():
        if key == "sensors" and value:  # each gets its own line
            items = [(f"sensors.{_format_key(name)}", item) for name, item in value.items()]
        else:
            items = [(_format_key(key), value)]
        lines += [f"{name} = {format_setting(item, digit_count)}" for name, item in items]
    return "".join(f"{line}\n" for line in lines)


def format_setting(value: object, digit_count: int | None = None) -> str:
    """Format the value of a machine's key. In a list of tables, each is on its own line."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return "[\n" + "".join(f"  {format_value(item, digit_count)},\n" for item in value) + "]"
    return format_value(value, digit_count)


def format_value(value: object, digit_count: int | None = None) -> str:
    """Format `value` as TOML, on one line."""
    if isinstance(value, str | bool):
        # JSON's escapes are valid in TOML, which also requires one for DEL.
        text = json.dumps(value, ensure_ascii=False)
        return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)
    if isinstance(value, dict):
        pairs = [
            f"{_format_key(key)} = {format_value(item, digit_count)}" for key, item in value.items()
        ]
        return f"{{ {', '.join(pairs)} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(format_value(item, digit_count) for item in value)}]"
    return f"{value:.{digit_count}g}" if digit_count else repr(value)


def _format_key(key: str) -> str:
    return key if re.fullmatch("[A-Za-z0-9_-]+", key) else format_value(key)
