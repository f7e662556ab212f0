"""The differences between two tables of a machine or two plant files, and a three-way merge."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from judder.assets.plant_edits import split_sections
from judder.records.toml_tables import TomlTable
from judder.services.plant_settings.validation import SettingPath


class SettingChange(NamedTuple):
    """One setting that differs between two tables. None stands for an absent value."""

    path: SettingPath
    old: Any
    new: Any


def list_changes(old: TomlTable, new: TomlTable, path: SettingPath = ()) -> list[SettingChange]:
    """Compare nested tables key by key. As in the plant file's inheritance, a list is one value."""
    changes = []
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        if isinstance(before, dict | None) and isinstance(after, dict | None) and (before or after):
            changes += list_changes(before or {}, after or {}, (*path, key))
        else:
            changes.append(SettingChange((*path, key), before, after))
    return changes


def merge_edits(base: TomlTable, local: TomlTable, other: TomlTable) -> TomlTable:
    """Combine two edits of ``base``. Where both have changed one setting, ``local`` prevails."""
    merged = dict(other)
    for key in base | local:
        values = [table.get(key) for table in (base, local, other)]
        if values[0] == values[1]:
            continue
        value = values[1]
        if values[2] and all(isinstance(item, dict | None) for item in values):
            value = merge_edits(*(item or {} for item in values)) or value
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = value
    return merged


def summarize_edit(machine: str, old: TomlTable | None, new: TomlTable | None) -> str:
    """Describe an edit for a version's note, as in ``Changed fan-3: limits, bands``."""
    if old is None or new is None:
        return f"{'Added' if old is None else 'Removed'} {machine}"
    keys = dict.fromkeys(str(change.path[0]) for change in list_changes(old, new))
    return f"Changed {machine}: {', '.join(keys)}"


def iter_text_differences(old_text: str, new_text: str) -> Iterator[list[str]]:
    """Yield the lines of each table that differs between two plant files.

    A line starts with ``+``, ``-`` or a space. Tables are matched by their headers, so the time is
    linear in the size of the files.
    """
    old_sections, new_sections = _group_sections(old_text), _group_sections(new_text)
    for key in new_sections | old_sections:
        old_lines, new_lines = old_sections.get(key, []), new_sections.get(key, [])
        if old_lines != new_lines:
            context = max(len(old_lines), len(new_lines))
            yield list(difflib.unified_diff(old_lines, new_lines, n=context))[3:]


def _group_sections(text: str) -> dict[str, list[str]]:
    """Return each table's nonblank lines by its header, with the comments that precede it."""
    lines_by_key: dict[str, list[str]] = defaultdict(list)
    pending: list[str] = []
    for key, section in split_sections(text):
        pending += filter(str.strip, section.splitlines())
        if key:
            lines_by_key[key] += pending
            pending = []
    return {**lines_by_key, "": pending}
