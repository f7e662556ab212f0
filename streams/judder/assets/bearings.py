"""The bearings in an asset list, by their figures or by a designation, and a catalogue of them."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from judder.assets import cells
from judder.assets.cells import MILLIMETRES
from judder.assets.fields import BEARING_FIELDS, BearingPosition, map_columns, split_heading
from judder.assets.table import Cell, format_cell, read_table
from judder.errors import InputError
from judder.recordings.messages import prefix_errors
from judder.records.designations import DesignationTable
from judder.records.drivetrain import Bearing
from judder.records.toml_tables import TomlTable

type BearingFigures = dict[str, float]  # under the plant file's keys
type BearingCells = Mapping[str, tuple[Cell, str]]  # by key: the cell and its column's heading
Catalogue = DesignationTable[BearingFigures]

_INLINE_FIGURE = re.compile(r"\b(bpfo|bpfi|bsf|ftf)\s*[:=]?\s*(\d+(?:[.,]\d+)?)", re.IGNORECASE)
_INLINE_POSITION = re.compile(r"\b(n?de|ode)\b\s*[:=]?", re.IGNORECASE)
# A slash also stands before a suffix, as in 6309-2Z/C3, and in a bore, as in 62/22.
_SEPARATOR = re.compile(
    r"\s*(?:[;,+&|]|\band\b|/(?=\s*(?:[A-Za-z]{1,4}[ :]*){0,2}\d{3})|(?<=\w) (?=NDE\b))\s*"
)
_SLEEVE = re.compile(r"(?i)\b(sleeve|journal|plain|babbitt?|tilting pad|fluid film)\b|gleitlager")
_MAX_BPFO = 60  # in orders, which is that of 120 rollers
_MIN_FILL = 0.1  # of the pitch circle by the rollers; inches beside mm give less than 0.04
_MAX_DESIGNATION_LENGTH = 100


class ListedBearing(NamedTuple):
    """One bearing of a row."""

    owner: str  # the part that its column names, such as "motor"; or empty
    position: str  # such as "DE"; or empty
    designation: str
    figures: BearingFigures

    def build_table(self, includes_owner: bool) -> TomlTable:
        """Return its entry in a plant file. One with figures has its designation in its name."""
        position = f"{self.owner * includes_owner} {self.position}".strip()
        if self.figures:
            return {"name": f"{position} {self.designation}".strip() or "bearing"} | self.figures
        is_sleeve = _SLEEVE.search(self.designation)
        keys = {"type": "sleeve"} if is_sleeve else {"designation": self.designation}
        return ({"name": position} if position else {}) | keys


def read_catalogue(path: Path | None, encoding: str | None = None) -> Catalogue:
    """Read a table of designations, with defect frequencies or a geometry for each."""

    def map_figure_columns(headings: list[str]) -> dict[str, int]:
        return map_columns(headings, {}).bearings.get(BearingPosition("", ""), {})

    if path is None:
        return Catalogue({})
    with prefix_errors(path):
        table = read_table(path, lambda headings: len(map_figure_columns(headings)), None, encoding)
        indices, names = map_figure_columns(table.names), [split_heading(n)[0] for n in table.names]
        default_index, entries = indices.pop("designation", 0), {}
        name_index = names.index("designation") if "designation" in names else default_index
        if not indices:
            fix = "Name them BPFO and BPFI, or rollers, roller diameter and pitch diameter."
            raise InputError("it has no column of defect frequencies or geometry", fix)
        for number, row in table.rows:
            with prefix_errors(f"row {number}"):
                row_cells = {key: (row[i], table.names[i]) for key, i in indices.items()}
                entries[format_cell(row[name_index])] = _parse_figures(row_cells)
    return Catalogue({name: figures for name, figures in entries.items() if figures})


def parse_bearings(
    position: BearingPosition, row_cells: BearingCells, catalogue: Catalogue
) -> list[ListedBearing]:
    """Return the bearings in the columns of one `position`. A cell may list several."""
    cell = row_cells.get("designation", ("", ""))[0]
    text = "" if cells.is_empty(cell) else "".join(filter(str.isprintable, format_cell(cell)[:300]))
    # A spreadsheet takes 6205 for a number, and may give it a thousands separator.
    text = re.sub(r"^(\d\d?)[,.'\s](\d{3})$", r"\1\2", text)
    pairs = [(key.lower(), (value, "")) for key, value in _INLINE_FIGURE.findall(text)]
    if len(dict(pairs)) < len(pairs):
        raise InputError("it has the figures of several bearings", "Give each a column.")
    if figures := _parse_figures({**dict(pairs), **row_cells}):
        designation = _INLINE_FIGURE.sub("", text).strip(" ,;:()")[:_MAX_DESIGNATION_LENGTH]
        return [ListedBearing(*position, designation, figures)]
    bearings = []
    for part in _SEPARATOR.split(text):
        inline_position = _INLINE_POSITION.search(part)
        if designation := _INLINE_POSITION.sub("", part).strip(" ()")[:_MAX_DESIGNATION_LENGTH]:
            end = inline_position[1].upper() if inline_position else position.end
            figures = catalogue.find_entry(designation) or {}
            bearings.append(ListedBearing(position.owner, end, designation, figures))
    return bearings


def _parse_figures(row_cells: BearingCells) -> BearingFigures:
    """Return the geometry or the defect frequencies, validated as those of a plant file are."""
    figures, has_units = dict[str, float](), set()
    for key in BEARING_FIELDS:
        cell, heading = row_cells.get(key, ("", ""))
        if key == "designation" or cells.is_empty(cell):
            continue
        with prefix_errors(f"{key} is {format_cell(cell)!r}"):
            if key.endswith("diameter"):
                value = cells.parse_length(cell, unit := split_heading(heading)[1])
                has_units.add(unit in MILLIMETRES or not format_cell(cell)[-1].isdigit())
            else:  # no figure reaches a thousand, so any mark is the decimal one
                value = cells.parse_amount(cell, ".,")
        figures[key] = int(value) if value.is_integer() else value
    try:
        if figures:
            msgspec.convert(figures, Bearing)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`")) from None
    if figures.get("bpfo", 0) > _MAX_BPFO:
        raise InputError(f"a bpfo of {figures['bpfo']:g} is in Hz or cpm", "Give it in orders.")
    span = figures.get("rollers", 0) * figures.get("roller_diameter", 0)
    if len(has_units) > 1 or span < _MIN_FILL * math.pi * figures.get("pitch_diameter", 0):
        raise InputError("its diameters seem to differ in unit", "Give each its unit.")
    return figures
