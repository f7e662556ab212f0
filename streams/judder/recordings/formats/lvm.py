"""LabVIEW Measurement files: segments of rows, each below a header with a cell for each column."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched, groupby, takewhile

import numpy as np

from judder.errors import InputError
from judder.recordings.attributes import parse_start
from judder.recordings.clock import find_restarts, round_rate
from judder.recordings.columns import Column, Contents, Metadata, Values, concatenate_values
from judder.recordings.formats import ReadRequest
from judder.recordings.messages import build_spectrum_error
from judder.recordings.table.cells import parse_number, parse_numbers
from judder.recordings.table.rows import BLOCK_BYTES, iter_line_blocks
from judder.recordings.table.sheets import Sheet, open_sheets

FORMAT_NAME = "a LabVIEW Measurement file"
_BLOCK_ROWS = 50_000
_VALUE = re.compile(r"[-+.\d]|NaN|Inf|$")  # the first cell of a row of data


def read(request: ReadRequest) -> Contents:
    parts, starts, count = [], [], 0
    headings: list[tuple[str, Metadata]] = []
    with open_sheets(request.path, request.options.encoding, []) as (sheet,):
        is_terminated = sheet.read(sheet.size - 1, 1) in b"\r\n"
        for current, rows in _iter_blocks(sheet):
            headings = headings or current
            if [(name, m.rate) for name, m in current] != [(name, m.rate) for name, m in headings]:
                raise InputError("the segments differ in channels or rate", "Save each separately.")
            starts += [(count, start)] if (start := current[-1][1].start) else []
            cells = [cell.replace(",", ".") or "nan" for row in rows for cell in row]
            block = parse_numbers(cells, ".").reshape(len(rows), -1)
            parts.append(list(map(request.scratch.store, block.T)))
            count += len(rows)
    if not count:
        raise InputError("the file has no samples")
    contents, declared = Contents([]), headings[-1][1].length or count
    if not is_terminated and count % declared:  # one header may describe many segments
        contents.notes.append("the last line may be truncated, and is skipped")
        count -= 1
    times = parts[0][0].read_head(1000)  # the X column, which may be empty
    steps = np.diff(times[np.isfinite(times)])
    rate = 1 / steps.mean() if steps.sum() > 0 else None  # is more precise than Delta_X
    restarts = find_restarts(starts, rate or headings[-1][1].rate)
    for (name, metadata), blocks in zip(headings, zip(*parts, strict=True), strict=True):
        metadata = replace(metadata, rate=None if rate else metadata.rate)
        metadata = replace(metadata, length=declared if count < declared else None)
        values = Values(count, concatenate_values(blocks).read)
        contents.columns.append(Column(name, values, metadata, restarts=restarts))
    return contents if rate else Contents(contents.columns[1:], contents.notes)


def _iter_blocks(sheet: Sheet) -> Iterator[tuple[list[tuple[str, Metadata]], list[list[str]]]]:
    """Yield blocks of rows with a cell for each heading, and the headings of their segment."""
    separator = "," if re.search(rb"(?m)^Separator,", sheet.read(0, 1000)) else "\t"
    lines = (line for block in iter_line_blocks(sheet, BLOCK_BYTES) for line in block.splitlines())
    rows = (line.decode(errors="replace").strip(" ").split(separator) for line in lines)
    header: dict[str, list[str]] = {}
    rows = (row for row in rows if any(row) or row[2:])
    for is_data, group in groupby(rows, lambda row: bool(_VALUE.match(row[0]))):
        if not is_data:
            keyed_rows = {row[0]: row for row in group}
            header = keyed_rows if "Channels" in keyed_rows else header | keyed_rows
        elif "X_Value" in header:
            width = len(headings := list(_iter_headings(header)))
            for batch in batched(group, _BLOCK_ROWS, strict=False):
                yield headings, [(row + [""] * width)[:width] for row in batch]
    if "X_Value" not in header:
        raise ValueError("it ends in a header")


def _iter_headings(header: dict[str, list[str]]) -> Iterator[tuple[str, Metadata]]:
    """Yield each column's label and metadata. `header` has a segment's rows by their first cell."""
    names = list(takewhile(lambda name: name != "Comment", header.get("X_Value", ())))
    if len(names) < 2:
        raise ValueError("a segment names no channel")
    for index, name in enumerate(names):
        fields = {key: "".join(row[max(index, 1) :][:1]).strip() for key, row in header.items()}
        if "freq" in fields.get("X_Dimension", "").lower():
            raise build_spectrum_error("its X_Dimension is frequency")
        step, rate = parse_number(fields.get("Delta_X", ""), ".,"), None
        if 0 < step < 1:  # it is 1 if it is unknown, and may be rounded to six decimals
            is_rounded = round(step, 6) == step and (1 / step) % 1 >= 1e-9
            rate = round_rate(1 / step, max(5e-7 / step * is_rounded, 1e-6))
        start = parse_start(f"{fields.get('Date')} {fields.get('Time')}")
        length = int(text) if (text := fields.get("Samples", "")[:18]).isdecimal() else None
        metadata = Metadata(rate, fields.get("Y_Unit_Label") or None, length=length).merge(start)
        time = "time", Metadata(unit="s" if step != 1 else None)
        yield time if name == "X_Value" else (name, metadata)
