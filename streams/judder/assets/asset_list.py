"""Reading of an asset list: which of its rows are machines, and what was assumed about them."""

import re
from dataclasses import dataclass
from pathlib import Path

from judder.assets import cells
from judder.assets.bearings import Catalogue, read_catalogue
from judder.assets.cells import KILOWATTS
from judder.assets.fields import ColumnMap, find_column, map_columns
from judder.assets.machines import Asset, build_asset
from judder.assets.row_reader import ImportOptions, RowReader
from judder.assets.table import Table, format_cell, read_table
from judder.errors import InputError
from judder.recordings.messages import format_list, prefix_errors

_FOOTER = re.compile(
    r"(?i)((grand|sub) ?)?(total|sum|summe|count)\b.*|(page|end of|printed|exported|generated)\b.*|"
    r"\d+ (records?|rows?|assets?|items?)\b.*|[\W_]+"
)
# A speed in one of these units is that of a drive or a belt, and not of a shaft.
_NON_SHAFT_SPEED_UNITS = ("hz", "m/s", "m/min", "%")


@dataclass
class AssetList:
    """The result of reading an asset list."""

    assets: list[Asset]
    columns: list[tuple[str, str]]  # each field that was read, and its column's heading
    notes: list[str]  # what was assumed or not used


def read_assets(path: Path, options: ImportOptions) -> AssetList:
    """Read the asset list at `path`. The `InputError` lists the rows of up to 20 invalid values."""
    catalogue = read_catalogue(options.bearings, options.encoding)

    def score_header(headings: list[str]) -> int:
        columns = map_columns(headings, options.columns)
        return len(columns.used_indices) + ("tag" in columns.fields)

    with prefix_errors(path):
        table = read_table(path, score_header, options.sheet, options.encoding)
        reader = RowReader(table, _map_required_columns(table, options), options)
        assets = _read_rows(reader, catalogue)
    headings, columns = table.names, reader.columns
    used = [(field, headings[index]) for field, index in columns.fields.items()]
    for indices in columns.bearings.values():
        used += [("bearings", headings[index]) for index in indices.values()]
    used_indices = columns.used_indices
    unused = [name for index, name in enumerate(headings) if name and index not in used_indices]
    notes = table.notes + [f"columns not used: {', '.join(unused)}"] * bool(unused)
    return AssetList(assets, used, [*notes, *reader.iter_notes()])


def _map_required_columns(table: Table, options: ImportOptions) -> ColumnMap:
    columns = map_columns(table.names, options.columns)
    listing = f"Its columns are {format_list([repr(n[:40]) for n in table.names if n], 20)}."
    for heading in filter(None, options.columns.values()):
        if find_column(table.names, heading) is None:
            raise InputError(f"it has no column {heading!r}", listing)
    if "tag" not in columns.fields:
        raise InputError("it has no column of tags", f"Name it with --column tag=NAME. {listing}")
    return columns


def _read_rows(reader: RowReader, catalogue: Catalogue) -> list[Asset]:
    for field in ("speed", "driven_speed"):
        if reader.units.get(field, "").casefold() in _NON_SHAFT_SPEED_UNITS:
            del reader.columns.fields[field]
    rows_by_tag: dict[str, tuple[int, Asset]] = {}
    for number, row in reader.table.rows:
        reader.number, reader.row = number, row
        if not _is_asset_row(reader) or not (asset := build_asset(reader, catalogue)):
            continue
        first_number, first_asset = rows_by_tag.setdefault(asset.tag, (reader.number, asset))
        if first_asset != asset:
            cause = f"the tag {asset.tag!r} is also in row {first_number}"
            reader.add_error(cause, "Give each machine one row.")
        elif first_number != reader.number:
            reader.add_note("a row that repeats another is left out")
    reader.raise_errors()
    if not rows_by_tag:
        raise InputError("it has no row under its header")
    return [asset for _, asset in rows_by_tag.values()]


def _is_asset_row(reader: RowReader) -> bool:
    """Return false for a row of units, a repeated header, a section's heading and a footer."""
    texts = list(map(format_cell, reader.row))
    indices, headings = reader.columns.fields, reader.table.names
    tag, nonempty_texts = texts[indices["tag"]], list(filter(None, texts))
    if [text.casefold() for text in texts] == [heading.casefold() for heading in headings]:
        return False
    power = texts[indices["power"]].casefold().strip("()[]") if "power" in indices else ""
    if reader.number == reader.table.rows[0][0] and cells.is_empty(tag) and power in KILOWATTS:
        reader.units["power"] = power
        return False
    has_only_first_cell = nonempty_texts == texts[:1] and sum(map(bool, headings)) > 2
    is_heading = has_only_first_cell and (not tag or ":" in tag or len(tag.split()) > 3)
    description = texts[indices["description"]] if "description" in indices else ""
    is_described = bool(tag and re.search(r"[^\W\d_]{2}", description))
    if is_heading or (_FOOTER.fullmatch(nonempty_texts[0]) and not is_described):
        reader.add_note("a heading or total is left out")
        return False
    return True
