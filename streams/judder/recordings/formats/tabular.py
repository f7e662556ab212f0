"""Waveforms in delimited text and in workbooks, through the table reader."""

import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from judder.errors import InputError
from judder.recordings.classifier.roles import classify_column
from judder.recordings.clock import find_restarts, parse_epoch
from judder.recordings.columns import Array, Column, Contents, Metadata, Values, concatenate_values
from judder.recordings.formats import ReadRequest
from judder.recordings.formats.arrays import split_matrix
from judder.recordings.guard import LimitError
from judder.recordings.messages import build_spectrum_error, format_list, prefix_errors
from judder.recordings.scratch import Scratch
from judder.recordings.table import rows
from judder.recordings.table.cells import classify_cell
from judder.recordings.table.header import Header, parse_header
from judder.recordings.table.sheets import Sheet, open_sheets
from judder.recordings.table.sniffer import FAILED_READING, Layout, detect_layout, split_lines
from judder.recordings.table.text_columns import TextParser, build_column, choose_parser
from judder.records.limits import MIN_SAMPLES

FORMAT_NAME = "a table"
_HEAD_BYTES, _TAIL_BYTES = 128 << 10, 8 << 10
_MAX_CELL_COUNT = 132_000  # in a line: 131,072 samples and their labels
_SUMMARY = re.compile(r"(?i)(grand )?(total|sum|mean|average|avg|min|max|std|rms|count)\w*\W*")
_FREQUENCY_LABEL = re.compile(r"(?i)\D{0,8}(\d+(?:[.,]\d+)?)[ _]?(k?hz|cpm)\W*")
# What a serial terminal writes before each line: a time of arrival, or the time since the start.
_TERMINAL_PREFIX = re.compile(
    rb"(?m)^(?:\[?(?:[\d./-]{8,10}[ T])?\d\d?:\d\d:[\d.:]+(?:\] ?| ?-?> ?)|"
    rb"\[ *[\d.]+\] |[A-Z] \(\d+\) )"
)
_LABELLED_NUMBER = re.compile(rb"(?i)\b([a-z]\w{0,30})( ?[:=] {0,8})[-+]?\.?\d[\d.]*(?:e[-+]?\d+)?")


def read(request: ReadRequest) -> Contents:
    contents, tables, errors = Contents([]), {}, []
    with open_sheets(request.path, request.options.encoding, contents.notes) as sheets:
        for sheet in sheets:
            if sheet.name is None:
                return _read_sheet(sheet, request)
            try:
                with prefix_errors(f"sheet {sheet.name!r}"):
                    tables[sheet.name] = _read_sheet(sheet, request)
            except InputError as error:
                if isinstance(error.__cause__, LimitError):
                    raise
                errors.append(error)
    if not tables:
        raise next(iter(errors), InputError("the workbook has no visible sheet"))
    contents.notes += [f"skipped {error.cause}" for error in errors]
    for name, table in tables.items():
        if len(tables) > 1 and all(column.values.length < MIN_SAMPLES for column in table.columns):
            contents.notes.append(f"skipped sheet {name!r}: it has too few rows")
        else:
            contents.columns += [replace(column, group=name) for column in table.columns]
            contents.notes += table.notes
    return contents


def _read_sheet(sheet: Sheet, request: ReadRequest, is_cleaned: bool = False) -> Contents:
    raw_lines, notes = _read_head(sheet), list[str]()
    if pattern := None if is_cleaned else _find_decorations(raw_lines[-40:]):
        with tempfile.TemporaryFile() as file:
            # If each number has a label, as in `X:0.1,Y:0.2`, the labels are the headings.
            line = _TERMINAL_PREFIX.sub(b"", raw_lines[len(raw_lines) // 2])
            if not re.search(rb"(?<![\w^])\d", headings := _LABELLED_NUMBER.sub(rb"\1", line)):
                file.write(headings)
            blocks = rows.iter_line_blocks(sheet, rows.BLOCK_BYTES)
            file.writelines(pattern.sub(b"", block) for block in blocks)
            contents = _read_sheet(Sheet(sheet.name, file, 0, file.tell()), request, True)
        if _TERMINAL_PREFIX.match(raw_lines[len(raw_lines) // 2]):
            contents.notes.append("each line's time of arrival is ignored")
        return contents
    lines = [line.decode(errors="replace") for line in raw_lines]
    layout = detect_layout(lines)
    header = _parse_header(lines, layout, notes)
    data = sheet._replace(start=sheet.start + sum(map(len, raw_lines[: layout.first_line])))
    data, last_row = _remove_footer(data, layout, notes)
    parsers, text_labels = {}, []
    for index in (i for i, kind in enumerate(layout.kinds) if kind not in ("number", "empty")):
        cells = [row[index] for row in (*layout.sample, last_row) if index < len(row)]
        if parser := choose_parser(header.labels[index], cells, request.options):
            parsers[index] = parser
        else:
            text_labels.append(header.labels[index] or f"column {index + 1}")
    notes += [f"text is not read: {format_list(text_labels)}"] if text_labels else []
    reader = rows.RowReader(layout, len(header.labels), lines[: layout.first_line])
    parsed = (
        block.numbers | {index: parse(block.texts[index]) for index, parse in parsers.items()}
        for block in reader.iter_blocks(data)
    )
    if len(layout.kinds) >= MIN_SAMPLES:
        columns = _store_matrix(parsed, layout, header, parsers.get(0), request)
        return Contents(columns, notes + reader.notes)
    columns = []
    for index, values in _store_columns(parsed, layout, header.labels, request.scratch).items():
        columns.append(column := build_column(header.labels[index], values, parsers.get(index)))
        column.metadata = column.metadata.merge(header.columns[index])
        if start := header.metadata.start:  # a logger may repeat its header above each burst
            starts = [pair for pair in reader.burst_starts if 0 < pair[0] < values.length]
            column.restarts = find_restarts([(0, start), *starts], column.metadata.rate)
    return Contents(columns, notes + reader.notes)


def _find_decorations(lines: list[bytes]) -> re.Pattern[bytes] | None:
    """Return a pattern for the prefix and the labels that most `lines` of a serial log repeat."""
    matches = (_LABELLED_NUMBER.findall(line[:2000]) for line in lines)
    counts = Counter(b"".join(pair).rstrip() for pairs in matches for pair in set(pairs))
    texts = [text for text, count in counts.items() if count > max(0.9 * len(lines), 8)]
    labels = [rb"\b%b *" % re.escape(text) for text in texts]
    if sum(bool(_TERMINAL_PREFIX.match(line)) for line in lines) > len(lines) / 2:
        return re.compile(b"|".join([_TERMINAL_PREFIX.pattern, *labels]))
    return re.compile(b"|".join(labels)) if labels else None


def _read_head(sheet: Sheet) -> list[bytes]:
    """Return the sheet's first complete lines."""
    head = sheet.read(0, _HEAD_BYTES)
    if re.match(rb'\s*(\[\s*)?\{\s*"|\s*<[?!a-zA-Z]', head):
        raise InputError("the file is JSON or XML, which is not supported", "Save it as CSV.")
    if max(head.count(b"\n"), head.count(b"\r")) < 8:
        head = sheet.read(0, 2 * rows.MAX_LINE_BYTES)
    lines = split_lines(head)
    for line in (line for line in lines if len(line) > _MAX_CELL_COUNT):
        if max(len(line.split()), *map(line.count, b",;\t|")) > _MAX_CELL_COUNT:
            cause = f"a line has over {_MAX_CELL_COUNT:,} cells, which is the limit"
            raise InputError(cause, "Write one sample in each line, or use NumPy, MATLAB or HDF5.")
    return lines[:-1] if len(head) < sheet.size else lines


def _parse_header(lines: list[str], layout: Layout, notes: list[str]) -> Header:
    """Parse the header. Its last line may be a sample with text instead of its time."""
    above = lines[: layout.first_line]
    header = parse_header(above, layout)
    if any("\ufffd" in label for label in header.labels):
        notes.append("some headings cannot be decoded. Give the file's encoding with --encoding")
    titles = [line.strip() for line in above[-2:] if re.fullmatch(r"[^\s:=#]+\s*", line)]
    if len(titles) == 2 and header.labels == titles[1:]:
        notes.append(f"{titles[0]!r} is taken for a title, and {titles[1]!r} for the column's name")
    row = layout.split_row(above[-1]) if above else []
    if len(row) != len(layout.kinds) or layout.kinds[0] in ("text", "empty"):
        return header
    times = layout.parse_sample(0)[:2]
    if classify_cell(row[0]) != "text" or not layout.is_data(["", *row[1:]]) or times[0] == 0:
        return header
    for index in [i for i, kind in enumerate(layout.kinds) if i and kind == "number"][:16]:
        value, *others = replace(layout, sample=[row, *layout.sample]).parse_sample(index)
        low, high = np.nanmin(others, initial=np.inf), np.nanmax(others, initial=-np.inf)
        if low <= high and (value < 3 * low - 2 * high or value > 3 * high - 2 * low):
            return header
    shorter, line = parse_header(above[:-1], layout), above[-1].strip()[:60]
    if shorter[1:] != header[1:]:  # the line is a known setting
        return header
    lacks_zero = len(times) == 2 and times[0] != 1 and abs(times[1] - 2 * times[0]) < times[0] / 4
    if lacks_zero or FAILED_READING.fullmatch(row[0]):
        layout.first_line -= 1
        notes.append(f"the first row, {line!r}, is dated by the following rows")
        return shorter
    notes.append(f"{line!r} is taken for a setting, and not for the first sample")
    return header


def _remove_footer(data: Sheet, layout: Layout, notes: list[str]) -> tuple[Sheet, list[str]]:
    """Return `data` without any totals or truncated line at its end, and its last row."""
    end, footer, row = data.end, list[str](), list[str]()
    tail = data.read(max(data.size - _TAIL_BYTES, 0), _TAIL_BYTES)
    for raw_line in reversed(split_lines(tail)[1:]):
        line = raw_line.decode(errors="replace").strip("\r\n\x00\x1a")
        if "".join(row := layout.split_row(line)).strip():
            is_text = classify_cell(row[0]) == "text" and layout.kinds[0] != "text"
            if layout.is_complete(row) and not (is_text or any(map(_SUMMARY.fullmatch, row[:2]))):
                break
            if footer or is_text or raw_line.endswith((b"\n", b"\r")):
                footer.append(line.strip()[:60])
            else:
                notes.append(f"the last line, {line[:60]!r}, is truncated and is skipped")
        end -= len(raw_line)
    if footer:
        notes.append(f"{len(footer)} line(s) below the data are skipped, from {footer[-1]!r} on")
    return data._replace(end=end), row


def _store_columns(
    blocks: Iterator[dict[int, Array]], layout: Layout, labels: list[str], scratch: Scratch
) -> dict[int, Values]:
    parts: dict[int, list[Values]] = defaultdict(list)
    # Oscilloscopes write their settings into unnamed columns beside the first samples.
    kinds = layout.kinds + ["empty"] * len(labels)
    counts = {i: 0 for i, label in enumerate(labels) if kinds[i] == "empty" and not label}
    for block in blocks:
        for index, values in block.items():
            if index in counts:
                counts[index] += int(np.isfinite(values).sum())
            # A waveform becomes float32 anyway, but a clock needs all of its digits.
            head = values[:256]
            is_wave = head.dtype.kind == "f" and np.count_nonzero(head[1:] < head[:-1]) > 64
            dtype = np.float32 if is_wave and abs(head).max() < 1e6 else values.dtype
            parts[index].append(scratch.store(values.astype(dtype, copy=False)))
    indices = (index for index in sorted(parts) if counts.get(index, MIN_SAMPLES) >= MIN_SAMPLES)
    return {index: concatenate_values(parts[index]) for index in indices}


def _store_matrix(
    blocks: Iterator[dict[int, Array]],
    layout: Layout,
    header: Header,
    time_parser: TextParser | None,
    request: ReadRequest,
) -> list[Column]:
    """Store a table that has a row for each snapshot or channel, and a column for each sample."""
    if _FREQUENCY_LABEL.fullmatch(label := header.labels[-2]):
        if not request.reads_spectra:
            raise build_spectrum_error(f"its headings are frequencies, such as {label!r}")
        return _join_spectrum_rows(list(blocks), header, time_parser)
    indices = [index for index, kind in enumerate(layout.kinds) if kind == "number"]
    is_dated = layout.kinds[0] == "time"
    # A row may start with its number or its time, or end with its class.
    for index in {indices[0], indices[-1]} if len(indices) > 2 else ():
        cells = layout.parse_sample(index)
        is_epoch = index == 0 and all(cell > 1e8 and parse_epoch(cell) for cell in cells.tolist())
        is_dated |= is_epoch
        role = classify_column(Column(header.labels[index], Values.from_array(cells))).role
        if role != "signal" or is_epoch or (index == 0 and np.diff(cells[:2]).tolist() == [1]):
            indices.remove(index)
    width, empty = len(indices), Values.from_array(np.empty(0))
    samples, times = request.scratch.store_table(
        (np.stack([block[i] for i in indices], 1).ravel(), block[0] if is_dated else np.empty(0))
        for block in blocks
    ) or (empty, empty)

    def read_part(row_slice: slice, part: slice) -> Array:
        starts = range(row_slice.start * width, row_slice.stop * width, width)
        return np.stack([samples.read(start + part.start, start + part.stop) for start in starts])

    # Rows with distinct times are snapshots, since the channels of one recording share a time.
    is_dated = len(np.unique(times.read_head(2))) > 1 and times.read_head(1).dtype.kind != "m"
    shape = samples.length // width, width
    columns = split_matrix(shape, read_part, request.has_snapshot_rows or is_dated)
    columns = [replace(column, metadata=Metadata().inherit(header.metadata)) for column in columns]
    time = build_column("time", times, time_parser)
    time.metadata = replace(time.metadata, zone=header.metadata.zone)
    return [time, *columns] if is_dated else columns


def _join_spectrum_rows(
    blocks: list[dict[int, Array]], header: Header, time_parser: TextParser | None
) -> list[Column]:
    """Convert a table with one spectrum in each row to columns with one line in each row."""
    table = {index: np.concatenate([block[index] for block in blocks]) for index in blocks[0]}
    lines = {i: match for i in table if (match := _FREQUENCY_LABEL.fullmatch(header.labels[i]))}
    axis = [float(match[1].replace(",", ".")) for match in lines.values()]
    amplitudes = np.stack([table[index] for index in lines], 1)
    label = f"frequency ({lines[max(lines)][2]})"
    columns = [Column(label, Values.from_array(np.tile(axis, len(amplitudes))))]
    columns += [
        Column("", Values.from_array(amplitudes.ravel()), Metadata().inherit(header.metadata))
    ]
    for index in table.keys() - lines:
        values = Values.from_array(table[index].repeat(len(lines)))
        columns.append(build_column(header.labels[index], values, None if index else time_parser))
    return columns
