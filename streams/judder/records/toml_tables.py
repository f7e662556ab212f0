"""Reading of hand-written TOML files, such as the plant file and map files, into structs."""

import difflib
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from judder.errors import InputError, RecordError
from judder.records.versioning import check_version

TomlTable = dict[str, Any]


def read_toml_text(format_name: str, path: Path) -> str:
    """Read a UTF-8 file, which may start with a byte order mark. Errors name `format_name`."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the {format_name} {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"the {format_name} {path} is not UTF-8", "Save it as UTF-8.") from None


def parse_toml(format_name: str, text: str, supported_version: int) -> TomlTable:
    """Parse `text`, and check the version under its optional key `v`."""
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise RecordError(f"the {format_name} is not valid TOML: {error}") from None
    if isinstance(document.get("v"), int):
        check_version(format_name, document["v"], supported_version)
    return document


def convert_table[Table](
    location: str, table: object, table_type: type[Table], known_keys: Sequence[str]
) -> Table:
    """Validate `table` and convert it to `table_type`.

    The `RecordError` for an invalid table starts with `location`. For an unknown key, it suggests
    the most similar of `known_keys`.
    """
    try:
        return msgspec.convert(table, table_type)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`")
        cause = cause.replace("Object contains unknown field", "unknown key")
        fix = ""
        if match := re.match(r"unknown key `(.*?)`", cause):
            similar_keys = difflib.get_close_matches(match[1].lower(), known_keys, 1)
            if similar_keys and similar_keys[0] != match[1]:
                fix = f"Did you mean `{similar_keys[0]}`?"
        raise RecordError(f"{location}: {cause}", fix) from None
