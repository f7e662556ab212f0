"""Reads the table of an asset list or a bearing catalogue, through the shared table reader."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from judder.errors import InputError
from judder.recordings.messages import format_list

MAX_ROWS, MAX_TEXT_BYTES = 100_000, 50_000_000

type Cell = str | float  # a workbook's fraction is a float, so that its decimal mark is certain


class Table(NamedTuple):
    names: list[str]
    rows: list[tuple[int, list[Cell]]]  # each with its number, as a spreadsheet shows it
    notes: list[str]


def read_table(
    path: Path,
    score_header: Callable[[list[str]], int],
    sheet_name: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read the table below the row with the highest `score_header`, in any sheet."""
    from judder.recordings.table.sheets import open_sheets  # Arrow is slow to import
    from judder.recordings.table.text_table import TextTable

    with open_sheets(path, encoding, []) as sheets:
        names = [sheet.name for sheet in sheets if sheet.name]
        if sheet_name:
            sheets = [s for s in sheets if (s.name or "").casefold() == sheet_name.casefold()]
            if not sheets:
                fix = f"Its sheets are {format_list(names)}." if names else "It is not a workbook."
                raise InputError(f"the file has no sheet {sheet_name!r}", fix)
        tables = [TextTable(sheet, lambda row, _: score_header(row)) for sheet in sheets]
        if not (tables := [table for table in tables if any(table.labels)]):
            raise InputError("the file is empty")
        best = max(tables, key=lambda table: table.score)
        if len(rivals := [repr(t.sheet.name) for t in tables if t.score == best.score > 0]) > 1:
            fix = "Name one with --sheet, or copy them into one sheet."
            raise InputError(f"the sheets {format_list(rivals)} each contain such a list", fix)
        columns = best.read_columns() if best.sheet.size <= MAX_TEXT_BYTES else []
    if not columns or len(columns[0]) > MAX_ROWS:
        raise InputError(f"the list exceeds {MAX_ROWS:,} rows or {MAX_TEXT_BYTES / 1e6:.0f} MB")
    others = format_list(repr(table.sheet.name) for table in tables if table is not best)
    notes = [f"the sheet {best.sheet.name!r} is read, and not {others}"] if others else []
    texts = zip(*(column.to_pylist() for column in columns), strict=True)
    rows = enumerate(([_parse_cell(text) for text in row] for row in texts), best.first_row_number)
    return Table(list(map(format_cell, best.labels)), [row for row in rows if any(row[1])], notes)


def format_cell(cell: Cell) -> str:
    return " ".join(cell.split()) if isinstance(cell, str) else repr(cell)


def _parse_cell(text: str) -> Cell:
    return float(text) if re.fullmatch(r"-?[0-9]+\.[0-9]+e0", text) else format_cell(text)
