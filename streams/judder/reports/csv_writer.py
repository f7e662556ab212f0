"""CSV output of result rows, with text escaped so that spreadsheets do not run it as a formula."""

import csv
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

from msgspec.structs import astuple

from judder.errors import InputError
from judder.records.results import Row
from judder.records.times import format_time

# In locales with a decimal comma, spreadsheets also start a new cell at each semicolon.
_FORMULA_START = re.compile(r'(^|;)(?=[\s"]*[=+\-@])')
_FIXED_COLUMNS = [name for name in Row.__struct_fields__ if name not in ("stream", "indicators")]
_get_fixed_values = itemgetter(*map(Row.__struct_fields__.index, _FIXED_COLUMNS))


class CsvRowWriter:
    """A CSV writer for result rows. Each of their `indicators` has a column after the fixed ones.

    The header is written with the first rows. A later row may have further indicators, and then
    `header` differs from `written_header`.
    """

    def __init__(self, file: TextIO) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._indicator_names: dict[str, None] = {}  # an ordered set
        self.written_header: list[str] | None = None

    @property
    def header(self) -> list[str]:
        return [*_FIXED_COLUMNS, *self._indicator_names]

    def add(self, rows: Sequence[Row]) -> None:
        names = self._indicator_names
        for row in rows:
            if row.indicators and not row.indicators.keys() <= names.keys():
                names |= dict.fromkeys(row.indicators)
        if self.written_header is None:
            self.written_header = self.header
            self._writer.writerow(self.written_header)
        self._writer.writerows(_format_cells(row, names) for row in rows)


@contextmanager
def open_row_writer(path: Path) -> Iterator[CsvRowWriter]:
    """Create the CSV file `path`, and convert any `OSError` to an `InputError`."""
    try:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = CsvRowWriter(file)
            yield writer
            writer.add([])
        if writer.written_header != writer.header and path.is_file():
            _complete_columns(path, writer.header)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@lru_cache(maxsize=4096)
def escape_formulas(text: str) -> str:
    """Insert an apostrophe before each part of `text` that a spreadsheet would evaluate."""
    return _FORMULA_START.sub(r"\1'", text)


def _complete_columns(path: Path, header: list[str]) -> None:
    """Give the file `path` a longer `header`, and each row an empty cell for a column it lacks."""
    with (
        path.open("r+", encoding="utf-8", newline="") as file,
        TemporaryFile("w+", encoding="utf-8", newline="") as copy,
    ):
        rows = (row + [""] * (len(header) - len(row)) for row in islice(csv.reader(file), 1, None))
        csv.writer(copy, lineterminator="\n").writerows(chain([header], rows))
        copy.seek(0)
        file.seek(0)
        shutil.copyfileobj(copy, file)


def _format_cells(row: Row, indicator_names: Collection[str]) -> list[object]:
    values = _get_fixed_values(astuple(row))
    if indicator_names:
        values += tuple(map((row.indicators or {}).get, indicator_names))
    cells: list[object] = [
        f"{value:.9g}"
        if type(value) is float
        else escape_formulas(value)
        if type(value) is str
        else value
        for value in values
    ]
    cells[0] = format_time(row.time)
    return cells
