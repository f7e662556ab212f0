"""Detects a table's delimiter, its first row of data, and the kinds of its columns."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from judder.errors import InputError
from judder.recordings.classifier.headings import split_label
from judder.recordings.columns import Array
from judder.recordings.table.cells import (
    DECIMAL_FIX,
    INTEGER,
    Kind,
    choose_decimal_marks,
    classify_cell,
    classify_cells,
    parse_number,
    parse_numbers,
    split_unit,
)
from judder.recordings.units import get_base_unit, is_unit, parse_vibration_unit

WHITESPACE = " "  # as a delimiter, it stands for any run of whitespace
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 80, 30_000
# A quoted cell is short and lies between delimiters, so an unmatched quote joins no rows.
_QUOTED = rb'(?<![^,;\t|\r\n])"(?:[^"]|""){0,300}+"(?![^,;\t|\r\n])'
_LINE = re.compile(rb'(?s:(?=.))(?:[^"\r\n]++|%b|")*+(?:\r\n?|\n|\Z)' % _QUOTED)
FAILED_READING = re.compile(
    r"(?i)\W*(err(or)?|fail(ed|ure)?|over(load|range|flow)?|under(range|flow)|ovl|ol|invalid|bad|"
    r"missing|lost|timeout|no ?(data|signal|value)|fehler)[\W\d]*"
)


@dataclass
class Layout:
    """The layout of a table of samples."""

    delimiter: str
    kinds: list[Kind] = field(default_factory=list)
    decimal_marks: list[str] = field(default_factory=list)
    cell_units: dict[int, str] = field(default_factory=dict)  # of columns with a unit in each cell
    first_line: int = 0  # the index of the first line of data
    long_row_count: int = 0  # rows at the top of the data that have additional cells
    sample: list[list[str]] = field(default_factory=list)  # rows of data

    def split_row(self, line: str) -> list[str]:
        """Return the cells of `line`, with those that have a unit converted to `cell_units`."""
        cells = split_line(line, self.delimiter)
        for index, column_unit in self.cell_units.items():
            number, unit = split_unit(cells[index]) if index < len(cells) else ("", "")
            (base, factor), (column_base, divisor) = map(get_base_unit, (unit, column_unit))
            if unit and base == column_base:
                cells[index] = f"{parse_number(number, '.,') * factor / divisor:.14e}"
        return cells

    def is_complete(self, cells: list[str]) -> bool:
        """Return whether a row has a cell for each column of numbers or times."""
        return all(kind in ("empty", "text") for kind in self.kinds[len(cells) :])

    def is_data(self, cells: list[str]) -> bool:
        pairs = set(zip(self.kinds, map(classify_cell, cells), strict=False))
        fits = all(actual in (kind, "empty") or kind in ("text", "empty") for kind, actual in pairs)
        return len(cells) >= len(self.kinds) and fits and ("number", "number") in pairs

    def parse_sample(self, index: int) -> Array:
        return parse_numbers([row[index] for row in self.sample], self.decimal_marks[index])


def split_lines(text: bytes) -> list[bytes]:
    """Split at line breaks outside quoted cells, and keep the line endings."""
    return _LINE.findall(text) if b'"' in text else text.splitlines(keepends=True)


def split_line(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        return [cell.strip('"') for cell in line.split()]
    if '"' not in line:
        return line.rstrip("\r\n").split(delimiter)
    return next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])


def detect_delimiter(lines: list[str], score_header: Callable[[str], int] | None = None) -> str:
    """Return the delimiter with the best `score_header`, and then the most digits in values."""
    sample = _select_sample(lines)
    if score_header:
        return max("\t;,|", key=lambda mark: (score_header(mark), _count_digits(sample, mark)))
    if sample and all(is_unit(split_unit(line)[1]) for line in sample):
        return "\t"
    return max("\t;,| ", key=lambda delimiter: _count_digits(sample, delimiter))


def detect_layout(lines: list[str]) -> Layout:
    """Return the layout of a table of samples that starts with `lines`."""
    layout = _build_layout(lines, detect_delimiter(lines))
    if layout.delimiter == "," and _has_decimal_commas(lines, layout):
        return _build_layout(lines, ";")
    # A single column shows its delimiter only if settings lie beside its first sample.
    if len(layout.kinds) == 1 and layout.first_line:
        data = "".join(_select_sample(lines)) + layout.decimal_marks[0][0]
        for delimiter in "\t;,":
            if delimiter in lines[layout.first_line - 1] and delimiter not in data:
                wider = _build_layout(lines, delimiter)
                return wider if wider.long_row_count else layout
    return layout


def _select_sample(lines: list[str]) -> list[str]:
    """Return the last lines that have digits, since those are past any title."""
    sample = list(islice(filter(re.compile("[0-9]").search, reversed(lines)), _SAMPLE_LINES))
    return sample[: max(_SAMPLE_CHARACTERS // len(sample[0]), 3)][::-1] if sample else []


def _split_regular_rows(sample: list[str], delimiter: str) -> list[list[str]]:
    rows = [split_line(line, delimiter) for line in sample]
    widths = Counter(map(len, reversed(rows))).most_common(1)
    return [row for row in rows if len(row) == widths[0][0]]


def _count_digits(sample: list[str], delimiter: str) -> float:
    """Count the digits that `delimiter` leaves in numbers and times."""
    if delimiter != WHITESPACE and sum(delimiter in line for line in sample) <= len(sample) / 2:
        return 0
    cells = (cell for row in _split_regular_rows(sample, delimiter) for cell in row)
    values = (c for c in cells if classify_cell(c) != "text" or is_unit(split_unit(c)[1]))
    digit_count = len(re.sub(r"\D", "", "".join(values)))
    if delimiter != WHITESPACE:
        return digit_count
    # Spaces also separate the words within a cell, so they must score clearly higher.
    counts = ({line.count(other) for line in sample} for other in "\t;|")
    return digit_count * (0.1 if any(len(count) == 1 and any(count) for count in counts) else 0.8)


def _build_layout(lines: list[str], delimiter: str) -> Layout:
    layout, sample = Layout(delimiter), _select_sample(lines)
    for index, cells in enumerate(zip(*_split_regular_rows(sample, delimiter), strict=True)):
        units = [unit for _, unit in map(split_unit, cells) if unit and is_unit(unit)]
        if len(units) > len(cells) / 2 and len(set(cells)) > 2:
            layout.cell_units[index] = max(units, key=units.count)
        kind = "number" if index in layout.cell_units else classify_cells(reversed(cells))
        layout.kinds.append(kind)
    width = len(layout.kinds)
    rows = [row for row in map(layout.split_row, sample) if len(row) == width]
    if not (rows := list(filter(layout.is_data, rows))):
        formats = "delimited text, Excel, WAV, MATLAB, NumPy, HDF5, Parquet, TDMS, LVM or UFF 58"
        raise InputError("the file has no rows of numbers", f"Give {formats}.")
    layout.first_line = _find_first_line(lines, layout)
    _skip_numeric_title(lines, layout, rows)
    early_lines = lines[layout.first_line :][: len(rows)]
    early_rows = (layout.split_row(line)[:width] for line in early_lines)
    layout.sample = [*filter(layout.is_data, early_rows), *rows]
    columns = zip(layout.kinds, zip(*layout.sample, strict=True), strict=True)
    numbers = [cells if kind == "number" else () for kind, cells in columns]
    layout.decimal_marks = choose_decimal_marks(numbers, is_strict=False)
    return layout


def _find_first_line(lines: list[str], layout: Layout) -> int:
    """Return the start of the first run of data rows. A single number in a title is not a run."""
    run: list[int] = []
    for index, line in enumerate(lines):
        row = layout.split_row(line)
        if layout.is_data(row) or _is_damaged_row(row, layout, lines[index - 1] if index else ""):
            run.append(index)
            if len(run) == 4:
                break
        elif "text" in map(classify_cell, row):
            run = []
    if not run:
        raise InputError("the file has no rows of numbers")
    cells = [cell.strip() for cell in layout.split_row(lines[run[0]])]
    numbers = list(map(str, range(len(cells))))  # the headings of unnamed columns in pandas
    return run[len(run) > 1 and len(cells) > 1 and cells in (numbers, ["", *numbers[:-1]])]


def _is_damaged_row(row: list[str], layout: Layout, previous_line: str) -> bool:
    """Return whether `row` is data with an invalid cell, as opposed to a line of the header."""
    if len(layout.kinds) == 1 and row:
        cell, (name, unit) = " ".join(row).strip(), split_label(previous_line.strip().strip('"'))
        is_word = re.fullmatch(r"[^\d:=#(\[]+", cell) and not is_unit(cell)
        is_word = is_word and not split_label(cell)[1]
        is_below_header = is_word and parse_vibration_unit(unit) and len(name.split()) == 1
        is_null = classify_cell(cell) == "empty" and cell not in ("", "-", "--")
        return bool(is_below_header or is_null or FAILED_READING.fullmatch(cell))
    # A heading is neither a time nor a fraction, and a word followed by numbers is a setting.
    if len(row) != len(layout.kinds):
        return False
    pairs = zip(layout.kinds, map(classify_cell, row), map(INTEGER.fullmatch, row), strict=True)
    has_value = any(k == actual in ("time", "number") and not match for k, actual, match in pairs)
    return has_value and (classify_cell(row[0]) != "text" or bool(re.search(r"\d[.,]\d", row[0])))


def _skip_numeric_title(lines: list[str], layout: Layout, later_rows: list[list[str]]) -> None:
    """Skip lines such as a rate and a count: longer or all integers, and far from the data."""
    width = len(layout.kinds)
    rows = [layout.split_row(line) for line in lines[layout.first_line :][:40]]
    long_count = next((i for i, row in enumerate(rows) if not "".join(row[width:]).strip()), 0)
    data = list(filter(layout.is_data, rows[max(long_count, 1) :] + later_rows))

    def is_outlier(row: list[str], min_spans: float) -> bool:
        for index in (i for i, kind in enumerate(layout.kinds[: len(row)]) if kind == "number"):
            values = parse_numbers([other[index] for other in data], ".,")
            values = values[np.isfinite(values)]
            span = np.ptp(values) if len(values) > 8 else 0
            if 0 < min_spans * span < abs(parse_number(row[index], ".,") - values[0]) < math.inf:
                return True
        return False

    if long_count:
        count = max((i + 1 for i in range(long_count) if is_outlier(rows[i], 5)), default=0)
        layout.first_line, layout.long_row_count = layout.first_line + count, long_count - count
    elif width <= 4 and all(map(INTEGER.fullmatch, rows[0])):
        has_fractions = any(re.search(r"[.,]\d", cell) for row in data[:8] for cell in row)
        layout.first_line += has_fractions and is_outlier(rows[0], 50)


def _has_decimal_commas(lines: list[str], layout: Layout) -> bool:
    """Return whether `0,25` is one column. Raises if commas have both roles, or it is ambiguous."""
    rows, width = layout.sample, len(layout.kinds)
    cells = (cell for row in rows for cell in row)
    if width < 2 or not all(re.fullmatch(r"\s*-?[0-9]+([eE][-+]?[0-9]+)?\s*", c) for c in cells):
        return False
    header = next(filter(str.strip, reversed(lines[: layout.first_line])), None)
    label_count = len(split_line(header, ",")) if header else 0
    is_proven = any(re.search(r"(^|,)\s*-0,[0-9]|[0-9],0[0-9]", ",".join(row)) for row in rows)
    if label_count != width > 2 and is_proven:
        raise InputError("the file uses commas both as decimal marks and delimiters", DECIMAL_FIX)
    if label_count == width or width > 2 or not all(row[1][0].isdigit() for row in rows):
        return False
    distinct_count = len({row[0] for row in rows})
    if not is_proven and not label_count and distinct_count <= 3:
        cause = f"{','.join(rows[0])} could be one number or two"
        raise InputError(cause, "Add a row of headings.")
    return is_proven or (label_count == 1 and distinct_count < len(rows) / 2)
