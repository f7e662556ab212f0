"""Reads a table whose header is recognized by its headings: a trend table or an asset list."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import batched, islice

import pyarrow as pa

from judder.errors import InputError
from judder.recordings.table.arrow import parse_csv, to_arrow
from judder.recordings.table.sheets import Sheet
from judder.recordings.table.sniffer import detect_delimiter

_HEAD_BYTES, _HEAD_ROWS = 128_000, 400
_MAX_TITLE_ROWS, _MAX_SCORED_COLUMNS = 100, 500


class TextTable:
    """The table in `sheet` below the first row with the highest `score_row(row, next_row)`.

    Attributes:
        score: That of the header. If it is 0, the header is the row with the most cells.
        titles: The rows above the header.
        sample: The first rows below the header, except for empty ones.
    """

    def __init__(self, sheet: Sheet, score_row: Callable[[list[str], list[str]], int]) -> None:
        self.sheet = sheet
        head = _normalize_lines(sheet.read(0, _HEAD_BYTES)).decode(errors="replace")
        lines = head.splitlines(keepends=True)[: -1 if sheet.size > _HEAD_BYTES else None]

        @cache
        def score_rows(delimiter: str) -> tuple[list[int], list[list[str]]]:
            rows: list[list[str]] = []
            with suppress(InputError):
                rows += islice(_iter_rows("".join(lines), delimiter), _HEAD_ROWS)
            top = [row[:_MAX_SCORED_COLUMNS] for row in rows[:_MAX_TITLE_ROWS]]
            following = (next(filter(any, top[index + 1 :]), []) for index in range(len(top)))
            return list(map(score_row, top, following, strict=True)) or [0], rows or [[]]

        self.delimiter = "\t"
        if sheet.name is None:
            self.delimiter = detect_delimiter(lines[:20], lambda mark: max(score_rows(mark)[0]))
        scores, rows = score_rows(self.delimiter)
        self.score = max(scores)
        scores = scores if self.score else [sum(map(bool, row)) for row in rows[: len(scores)]]
        index = scores.index(max(scores))
        self.titles, self.labels, self.first_row_number = rows[:index], rows[index], index + 2
        self.sample = [self._pad_row(row) for row in rows[index + 1 :] if any(row)]

    def read_columns(self, is_data: Callable[[list[str]], bool] = any) -> list[pa.Array]:
        """Return every row below the header as text. Raises if one that `is_data` is too long."""
        data, width = _normalize_lines(self.sheet.read(0, self.sheet.size)), len(self.labels)
        skipped_count = self.first_row_number - 1
        if b'"' not in data:
            body = b"".join(data.split(b"\n", skipped_count)[skipped_count:])
            if columns := parse_csv(body, self.delimiter, [False] * width, skips_empty=False):
                return columns
        text = data.decode(errors="replace")
        rows = islice(_iter_rows(text, self.delimiter), skipped_count, None)
        blocks = [[to_arrow([])] * width]
        for batch in batched(enumerate(rows, self.first_row_number), 10_000, strict=False):
            for number, row in batch:
                self._check_row(number, row, is_data)
            padded = (self._pad_row(row) for _, row in batch)
            blocks.append([to_arrow(cells) for cells in zip(*padded, strict=True)])
        return [pa.concat_arrays(parts) for parts in zip(*blocks, strict=True)]

    def _pad_row(self, row: list[str]) -> list[str]:
        return row[: len(self.labels)] + [""] * (len(self.labels) - len(row))

    def _check_row(self, number: int, row: list[str], is_data: Callable[[list[str]], bool]) -> None:
        width, delimiter = len(self.labels), self.delimiter
        if any(row[width:]) and is_data(row):
            raise InputError(
                f"row {number} has {len(row)} cells, but the header has {width}",
                f"Give every column a heading, and quote any cell that contains {delimiter!r}.",
            )
        # An unclosed quote consumes the rest of its row, and then complete rows.
        for cell in (cell for cell in row if "\n" in cell and delimiter in cell):
            counts = (line.count(delimiter) for line in cell.split("\n")[1:])
            if len(row) < width or max(counts) >= max(width - 2, 1):
                raise InputError(f"a quote in row {number} is not closed", "Close or remove it.")


def _normalize_lines(data: bytes) -> bytes:
    return re.sub(rb"\r+\n|\r", b"\n", data).rstrip(b"\x00\x1a")


def _iter_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ([cell.strip() for cell in row] for row in reader)
    except csv.Error:
        cause = f"a cell that ends in line {reader.line_num} is too long or has no closing quote"
        raise InputError(cause) from None
