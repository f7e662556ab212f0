"""Changing machines in the text of a plant file, without losing its comments or its layout.

tomlkit makes the edits. It is slow on a large file, so it gets only the sections of the changed
machine, unless the file's layout prevents that. Each result is verified by tomllib.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping, MutableMapping, MutableSequence
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable, Table

from judder.assets.plant_text import format_machine_table, format_setting, format_value
from judder.errors import InputError
from judder.records.toml_tables import TomlTable

type MachineTables = Mapping[str, TomlTable | None]  # None removes the machine

_KEY = r"""(?:[A-Za-z0-9_-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_HEADER = re.compile(
    rf"[ \t]*\[\[?[ \t]*(?P<key>{_KEY}(?:[ \t]*\.[ \t]*{_KEY})*)[ \t]*\]\]?[ \t]*(?:#.*)?\s*"
)


def edit_machines(text: str, document: TomlTable, tables: MachineTables) -> str:
    """Return `text`, which parses to `document`, with these `tables` for its machines."""
    old_tables = document.get("machines", {})
    merged = {**old_tables, **tables}
    new_tables = {name: table for name, table in merged.items() if table is not None}
    has_crlf = "\r\n" in text
    for edit in (_edit_sections, _edit_document):
        with suppress(TOMLKitError, tomllib.TOMLDecodeError, LookupError):
            edited = edit(text.replace("\r\n", "\n"), old_tables, tables)
            if {"machines": {}} | tomllib.loads(edited) == document | {"machines": new_tables}:
                return edited.replace("\n", "\r\n") if has_crlf else edited
    raise InputError(
        "the layout of the plant file prevents this change",
        "Make it in the file, and run `judder plant apply`.",
    )


def split_sections(text: str) -> list[tuple[str, str]]:
    """Split `text` before each table header, into (the header's dotted key, text).

    The blank lines and comments after a table's last value are a section with an empty key.
    """
    sections: list[tuple[str, list[str]]] = [("", [])]
    comments: list[str] = []
    for line in re.findall(r".*\n|.+", text):
        if header := _HEADER.fullmatch(line):
            sections += [("", comments), (header["key"], [line])]
            comments = []
        elif line.lstrip()[:1] in ("", "#"):
            comments.append(line)
        else:
            sections[-1][1].extend([*comments, line])
            comments = []
    return [(key, "".join(lines)) for key, lines in [*sections, ("", comments)] if lines]


def _edit_sections(text: str, old_tables: TomlTable, tables: MachineTables) -> str:
    """Edit each machine within the sections from its first header to its last."""
    sections = split_sections(text if text.endswith("\n") or not text else f"{text}\n")
    parts, indices_by_machine = [part for _, part in sections], defaultdict(list)
    for index, (key, _) in enumerate(sections):
        if key and (machines := tomllib.loads(f"[{key}]").get("machines")):
            indices_by_machine[next(iter(machines))].append(index)
    for name, table in tables.items():
        if name in old_tables:
            start, end = indices_by_machine[name][0], indices_by_machine[name][-1] + 1
            edited = _edit_document("".join(parts[start:end]), old_tables, {name: table})
            parts[start:end] = [edited, *[""] * (end - start - 1)]
        elif table is not None:
            parts.append("\n" * bool(parts) + format_machine_table(name, table))
    return "".join(parts)


def _edit_document(text: str, old_tables: TomlTable, tables: MachineTables) -> str:
    document = tomlkit.parse(text)
    old = {name: old_tables[name] for name in tables if name in old_tables}
    new = {name: table for name, table in tables.items() if table is not None}
    _update_table(document, "machines", old, new)
    return tomlkit.dumps(document)


def _update_table(parent: Any, key: str | int, old: TomlTable, new: TomlTable) -> None:
    """Change `parent[key]` from `old` to `new`. What is equal in both stays as it is written.

    The table is looked up for each step, because tomlkit's proxy of a split table goes stale.
    """
    if not new and old and isinstance(key, str) and key != "machines":
        parent[key] = tomlkit.inline_table()  # without its keys, a dotted table would vanish
        return
    for name, value in new.items():
        if name not in old or old[name] != value:
            _update_value(parent[key], name, old.get(name), value)
    for name in old.keys() - new.keys():
        del parent[key][name]


def _update_list(items: MutableSequence[Any], old: list[Any], new: list[Any]) -> None:
    """Change `items` from `old` to `new`. The items that both start or end with keep their text."""
    start, old_end, new_end = 0, len(old), len(new)
    while start < min(old_end, new_end) and old[start] == new[start]:
        start += 1
    while start < min(old_end, new_end) and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    shared_end = min(old_end, new_end)
    for index in range(start, shared_end):
        if old[index] != new[index]:
            _update_value(items, index, old[index], new[index])
    for index in reversed(range(shared_end, old_end)):
        del items[index]
    for index in range(shared_end, new_end):
        items.insert(index, _build_item(items, new[index]))


def _update_value(container: Any, key: str | int, old: object, new: object) -> None:
    if isinstance(old, dict) and isinstance(new, dict) and not _needs_rewrite(container[key], new):
        _update_table(container, key, old, new)
    elif isinstance(old, list) and isinstance(new, list) and old and new:
        _update_list(container[key], old, new)
    else:
        container[key] = _build_item(container, new)


def _needs_rewrite(table: MutableMapping[str, Any], new: TomlTable) -> bool:
    """Return whether to write an inline table anew, as tomlkit spaces its added keys unevenly."""
    is_one_line = isinstance(table, InlineTable) and "\n" not in table.as_string()
    return is_one_line and table.keys() != new.keys()


def _build_item(container: object, value: Any) -> Any:
    """Convert `value` to a tomlkit item, in the layout that suits its `container`."""
    if isinstance(container, AoT):
        table = tomlkit.table()
        table.update({key: _build_item(table, item) for key, item in value.items()})
        return table
    return tomlkit.value((format_setting if isinstance(container, Table) else format_value)(value))
