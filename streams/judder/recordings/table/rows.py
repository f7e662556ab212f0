"""Parses a table of samples in blocks: with Arrow, or line by line where the rows are irregular."""

import io
import os
import re
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from judder.recordings.attributes import parse_metadata
from judder.recordings.columns import Array
from judder.recordings.table.arrow import parse_csv, to_arrow, to_numpy
from judder.recordings.table.cells import classify_cell, parse_numbers
from judder.recordings.table.header import parse_settings
from judder.recordings.table.sheets import Sheet
from judder.recordings.table.sniffer import WHITESPACE, Layout, split_lines
from judder.records.limits import MAX_SAMPLES

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 32 * MAX_SAMPLES
_RETRY_BYTES = 32 << 10  # a block that Arrow rejects is retried in parts of this size
_MAX_ARROW_COLUMNS = 4200  # Arrow takes 10 KB for each
_PADDING = " \t\r\n\x00\x1a\xa0"
_EMPTY = "{count:,} row(s) with no value were skipped"
_TEXT = "{count:,} line(s) of text among the data were skipped, such as {example!r}"
_LONG = "the additional cells of the first {count:,} row(s) were skipped, as in {example!r}"
_MALFORMED = "{count:,} line(s) do not fit the columns and count as empty, such as {example!r}"


class Block(NamedTuple):
    """Consecutive rows. Both fields are keyed by the index of the column."""

    numbers: dict[int, Array]
    texts: dict[int, pa.Array]


class RowReader:
    """Reads rows of `width` cells. The header may name more columns than most rows have.

    Attributes:
        burst_starts: The row index and the start time in ns of each repeated header.
    """

    def __init__(self, layout: Layout, width: int, header_lines: list[str]) -> None:
        self._layout, self._width = layout, width
        self._is_numeric = [kind in ("number", "empty") for kind in layout.kinds]
        self._decimal_mark = statistics.mode(marks[0] for marks in layout.decimal_marks)
        self._header_lines = {line.strip() for line in header_lines}
        self._patterns = {_mask_digits(s) for s in header_lines if re.match(r"\W*[^\W\d]", s)}
        self._settings: dict[str, str] = {}  # from the lines of text since the last row
        self._row_count = 0
        self._skipped: dict[str, tuple[int, str]] = {}  # by note: the count and the first line
        self.burst_starts: list[tuple[int, int]] = []

    @property
    def notes(self) -> list[str]:
        items = self._skipped.items()
        return [note.format(count=count, example=example) for note, (count, example) in items]

    def iter_blocks(self, sheet: Sheet) -> Iterator[Block]:
        """Yield the rows of `sheet`, whose range must contain only the data."""
        thread_count = min(os.process_cpu_count() or 1, 4)  # each takes about 25 MB
        with ThreadPoolExecutor(thread_count) as pool:
            for data, block in pool.map(
                lambda data: (data, self._parse_with_arrow(data)),
                iter_line_blocks(sheet, BLOCK_BYTES),
                buffersize=thread_count + 1,
            ):
                part_size = BLOCK_BYTES if len(self._is_numeric) > 100 else _RETRY_BYTES
                parts = iter_line_blocks(Sheet(None, io.BytesIO(data), 0, len(data)), part_size)
                for part in [data] if block else parts:
                    if parsed := block or self._parse_with_arrow(part):
                        self._count_rows(len(next(iter(parsed.numbers.values()))))
                    yield parsed or self._parse_lines(part)

    def _parse_with_arrow(self, data: bytes) -> Block | None:
        delimiter, width = self._layout.delimiter, len(self._is_numeric)
        if width > _MAX_ARROW_COLUMNS or self._layout.cell_units:
            return None
        if delimiter == WHITESPACE and width > 1:
            data = b"\n".join([b"\t".join(line.split()) for line in data.splitlines()])
        delimiter, skips_empty = "\t" if delimiter == WHITESPACE else delimiter, self._width > 1
        arrays = parse_csv(data, delimiter, self._is_numeric, skips_empty, self._decimal_mark)
        flags = list(enumerate(self._is_numeric))
        # A row without numbers may be a blank row, which only its text shows.
        if not arrays or all(arrays[index].null_count for index, flag in flags if flag):
            return None
        numbers = {index: to_numpy(arrays[index]) for index, flag in flags if flag}
        numbers |= dict.fromkeys(range(width, self._width), np.full(len(arrays[0]), np.nan))
        return Block(numbers, {index: arrays[index] for index, flag in flags if not flag})

    def _parse_lines(self, data: bytes) -> Block:
        rows = []
        for line in split_lines(data):
            if row := self._parse_line(line.decode(errors="replace")):
                self._count_rows(1)
                rows.append(row)
        block, marks = Block({}, {}), self._layout.decimal_marks
        for index, cells in enumerate(zip(*rows, strict=True) if rows else [()] * self._width):
            if index >= len(marks) or self._is_numeric[index]:
                block.numbers[index] = parse_numbers(cells, marks[min(index, len(marks) - 1)])
            else:
                block.texts[index] = to_arrow(cells)
        return block

    def _parse_line(self, line: str) -> list[str]:
        """Return the cells, which are all empty for a malformed row, or none for no row."""
        width, cells = self._width, self._layout.split_row(line)
        filled = [cell for cell in cells if cell.strip(_PADDING)]
        if not filled:
            # In a single column, a blank line could also be a lost sample.
            return self._skip_line(_EMPTY, line) if width == 1 or line.strip(_PADDING) else []
        starts_with_text = self._layout.kinds[0] != "text" and classify_cell(cells[0]) == "text"
        if (
            line.strip().lstrip("\ufeff") in self._header_lines
            or re.match(r"\s*(#\s|//)", line)
            or (len(filled) < width and all(classify_cell(cell) == "text" for cell in filled))
            or (starts_with_text and _mask_digits(line) in self._patterns)
        ):
            if len(self._settings) < 100:
                self._settings |= parse_settings(line[:300].lstrip("#%/ "), self._layout.delimiter)
            return self._skip_line(_TEXT, line)
        is_long = bool("".join(cells[width:]).strip())
        if is_long and self._row_count < self._layout.long_row_count:
            self._skip_line(_LONG, line)
        elif is_long or not self._layout.is_complete(cells):
            cells = self._skip_line(_MALFORMED, line)
        return cells[:width] + [""] * (width - len(cells))

    def _skip_line(self, note: str, line: str) -> list[str]:
        count, example = self._skipped.get(note, (0, line.strip()[:60]))
        self._skipped[note] = count + 1, example
        return []

    def _count_rows(self, count: int) -> None:
        if self._settings and (start := parse_metadata(self._settings).start):
            self.burst_starts.append((self._row_count, start))
        self._settings = {}
        self._row_count += count


def iter_line_blocks(sheet: Sheet, size: int) -> Iterator[bytes]:
    """Yield complete lines, about `size` bytes at a time."""
    offset = 0
    while data := sheet.read(offset, size):
        if b"\n" not in data and b"\r" not in data:
            data = sheet.read(offset, size + MAX_LINE_BYTES)
        if offset + len(data) < sheet.size:
            data = data[: data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1 or len(data)]
        yield data
        offset += len(data)


def _mask_digits(line: str) -> str:
    return re.sub("[0-9]+", "0", line.strip()[:300])
