"""Parses the lines above a table's data: titles, settings, column names and units."""

import re
from itertools import chain, pairwise, starmap
from typing import NamedTuple

import numpy as np

from judder.recordings.attributes import Attributes, parse_metadata
from judder.recordings.classifier.headings import split_label
from judder.recordings.columns import Metadata
from judder.recordings.table.cells import classify_cell
from judder.recordings.table.sniffer import WHITESPACE, Layout, split_line
from judder.recordings.units import is_unit, parse_vibration_unit
from judder.recordings.zones import find_zone_name
from judder.records.limits import MIN_SAMPLES

_COMMENT = re.compile(r"^\s*+(#+|%+|//)\s*+(?=[^\s,;])")
_CAPTION = re.compile(
    r"(?i)\W*+(headers?|columns?|fields|names|(channel|signal|trace)\W?names?)\W*"
)
_SPACED_LABEL = re.compile(r'"[^"]{0,300}"|\S+(?:\s+[(\[][^)\]]{0,300}[)\]])?')
_UNIT_KEY = re.compile(r"(?i)([yv].?)?units?:?|einheit:?")
_SETTING_SEPARATOR = re.compile(
    r"\s?[,;\t|]\s*+(?=[^\W\d][^:=,;\t]{0,80}+[:=])|(?<=\d)\s(?=[^\W\d]\w{0,80}+\s?=)|"
    r":\s(?=[^\W\d][\w ]{0,80}+=)"
)
_SETTING_IN_CELL = re.compile(r"([^\W\d][^:=]{0,40}?)\s*(?:=|:\s)\s*(\S.*)")
_MAX_NAME_ROWS = 64  # lines above the data that are searched for the names
_MAX_SETTING_LINES, _MAX_SETTING_LENGTH = 2000, 20_000


class Header(NamedTuple):
    labels: list[str]
    metadata: Metadata  # of the file
    columns: list[Metadata]  # empty if the table is so wide that its columns are samples


def parse_header(lines: list[str], layout: Layout) -> Header:
    lines = [_COMMENT.sub("", line).rstrip() for line in lines if re.search(r"[^\W_]", line)]
    indices = reversed(range(len(lines))[-_MAX_NAME_ROWS:])
    rows = {index: cells for index in indices if (cells := _align_cells(lines[index], layout))}
    name_index, unit_index = _find_names_and_units(rows, lines, layout)
    labels = rows.get(name_index, [])
    units = [cell.strip("()[] -") if is_unit(cell) else "" for cell in rows.get(unit_index, [])]
    labels = labels + [""] * (max(len(layout.kinds), len(units)) - len(labels))
    # Above a row of units, the names may include those of settings whose values lie in that row.
    if name_index >= 0 and unit_index != name_index + 1:
        del lines[name_index]
    lines = [line for line in lines[:_MAX_SETTING_LINES] if len(line) <= _MAX_SETTING_LENGTH]
    metadata, columns = _parse_setting_lines(lines, layout, labels)
    for index, unit in (dict(enumerate(units[: len(columns)])) | layout.cell_units).items():
        if unit and columns:
            columns[index] = Metadata(unit=unit).merge(columns[index])
    return Header(labels, metadata, columns)


def parse_settings(line: str, delimiter: str) -> list[tuple[str, str]]:
    """Return the pairs in `line` that are written as `key: value`, `key = value` or two cells."""
    if re.search(r"(?i)\btime(stamp)?s (are|in)\b", line) and (zone := find_zone_name(line)):
        return [("timezone", zone)]  # a sentence such as "All times are in UTC+01:00"
    cells = [cell.strip() for cell in split_line(line, delimiter) if cell.strip()]
    if len(cells) > 1 and delimiter != WHITESPACE and not re.search("[:=].", cells[0]):
        # A unit or a time of day may lie in a cell of its own.
        key, value, suffix = (*cells, "")[:3]
        is_ratio = classify_cell(suffix) == "text" and all(map(is_unit, suffix.split("/", 1)))
        is_date = classify_cell(value) == "date"
        is_suffix = classify_cell(suffix) == "time" if is_date else is_ratio or is_unit(suffix)
        return [(key, f"{value} {suffix}" if is_suffix and suffix != value else value)]
    pairs = []
    for part in _SETTING_SEPARATOR.split(re.sub(" +", " ", line.replace('"', ""))):
        if match := re.match(r"([^:=\t;,]++)[:=\t;,]+(.*)|(\D+)\s(\d.*)", part.lstrip("; ")):
            pairs.append((match[1] or match[3], (match[2] or match[4] or "").strip(" \t;,")))
    return pairs


def _align_cells(line: str, layout: Layout) -> list[str] | None:
    """Return the cells of `line`, if it has one for each column."""
    width, is_spaced = len(layout.kinds), layout.delimiter == WHITESPACE
    if width == 1:
        return [line.strip().strip('"')]
    used_width = max(index for index, kind in enumerate(layout.kinds) if kind != "empty") + 1
    splits = [split_line(line, layout.delimiter)]
    if is_spaced:
        aligned = re.split(r"\s{2,}|\t", line.strip())
        splits = [aligned, _SPACED_LABEL.findall(line), line.split(",")]
    for split in splits:
        cells = [cell.strip().strip('"') for cell in split]
        has_key = len(cells) == width + 1 and cells[-1] and _UNIT_KEY.fullmatch(cells[0])
        if has_key or (len(cells) > width and _CAPTION.fullmatch(cells[0])):
            del cells[0]
        if len(cells) == width or (len(cells) >= used_width and not is_spaced):
            return cells + [""] * (width - len(cells))
        if len(cells) == width - 1 and [row[0] for row in layout.sample[:2]] == ["1", "2"]:
            return ["", *cells]  # R omits the heading of the row numbers
    return None


def _find_names_and_units(
    rows: dict[int, list[str]], lines: list[str], layout: Layout
) -> tuple[int, int]:
    """Return the indices of the two lines, or -1. `rows` are ordered from the data upwards.

    The first complete row of text has the names, unless it repeats a cell or lies among settings:
    it then describes the channels, and their names and units lie further up.
    """
    name_index = unit_index = -1
    is_description = False
    for index, cells in rows.items():
        pairs = zip(cells, layout.kinds, strict=False)
        used = [cell for cell, kind in pairs if kind not in ("empty", "text")] or cells
        if _parse_cell_settings(cells) and len(layout.kinds) > 1:
            is_description = True
        elif unit_index < 0 and _is_unit_row(used, cells[0], is_first_line=index == 0):
            unit_index = index
            if name_index >= 0 and not is_description:
                return name_index, index if index == name_index - 1 and len(used) > 1 else -1
        elif _is_name_row(cells, lines[index], layout):
            if unit_index >= 0:
                return index, unit_index
            if name_index < 0:
                name_index, is_description = index, is_description or len(set(used)) < len(used)
    return name_index, unit_index


def _is_unit_row(cells: list[str], key: str, is_first_line: bool) -> bool:
    """Return whether `cells` are units. In the first line, `t,V` are more likely names."""
    if parse_metadata({key: cells[-1]}).axis_unit:
        return False
    filled = [cell for cell in cells if classify_cell(cell) != "empty"]
    if _UNIT_KEY.fullmatch(key):
        return len(cells) > 2 or (len(filled) == 2 and not is_first_line)
    units = list(filter(is_unit, filled))
    if any(parse_vibration_unit(unit) or "volt" in unit.lower() for unit in units):
        return len(units) * 2 >= len(filled)
    is_lettered = all(re.fullmatch("[A-Za-rt-z]", cell) for cell in filled) and {*filled} != {"V"}
    return not is_first_line and len(units) == len(filled) > 0 and not is_lettered


def _is_name_row(cells: list[str], line: str, layout: Layout) -> bool:
    filled = list(filter(None, cells))
    text_count = sum(classify_cell(cell) == "text" for cell in filled)
    metadata = parse_metadata(dict(parse_settings(line[:2000], layout.delimiter)))
    values = (metadata.rate, metadata.rpm, metadata.start, metadata.calibration, metadata.axis_unit)
    is_title = len(filled) == 1 and cells[0] and set(layout.kinds[1:]) - {"empty"}
    if any(values) or is_title or is_unit(metadata.unit or "?"):
        return False
    numbers = [int(cell) for cell in filled[1:] if cell.isdecimal() and len(cell) < 10]
    if text_count and len(numbers) == len(filled) - 1 > 0 and numbers[0] in (0, 1):
        return numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return text_count * 2 > len(filled)


def _parse_setting_lines(
    lines: list[str], layout: Layout, labels: list[str]
) -> tuple[Metadata, list[Metadata]]:
    """Return the metadata of the file, and the complete metadata of each column."""
    rows = [[cell.strip(' \t"') for cell in split_line(line, layout.delimiter)] for line in lines]
    shared = dict(chain.from_iterable(starmap(_parse_stacked_settings, pairwise(rows))))
    by_column: list[dict[str, str]] = [{} for _ in labels]
    is_wide = len(layout.kinds) >= MIN_SAMPLES
    names = [] if is_wide else [split_label(label)[0] for label in labels]
    indices = {name.casefold(): index for index, name in enumerate(names) if name}
    keys: list[str] = []  # the headings of a table that has a row for each channel
    for line, cells in zip(lines, rows, strict=True):
        if keys and len(cells) > 1 and cells[0].casefold() in indices:
            by_column[indices[cells[0].casefold()]] |= zip(keys[1:], cells[1:], strict=False)
            continue
        if len(cells) > 1 and all(classify_cell(cell) == "text" for cell in cells):
            keys = cells
        settings = _parse_column_settings(cells, layout)
        for index, (key, value) in settings.items():
            by_column[index].setdefault(key, value)
        if len(set(settings.values())) <= 1:  # a value that all columns share applies to the file
            shared |= {key: value for key, value in parse_settings(line, layout.delimiter) if value}
    for index in (index for index, kind in enumerate(layout.kinds) if kind == "text"):
        texts = {row[index].strip() for row in layout.sample}  # a unit may be repeated in each row
        key = labels[index] or "unit" * bool(parse_vibration_unit(min(texts)))
        if len(texts) == 1 and parse_metadata({key: min(texts)}).unit:
            shared.setdefault(key, min(texts))
    attributes = Attributes(shared)
    units = {key: shared[key] for key in shared if re.match("(?i)sens.*unit|[xh].?unit", key)}
    channels = [index for index, kind in enumerate(layout.kinds) if kind == "number"]
    if channels[1:] and not any(labels) and all(np.diff(layout.parse_sample(channels[0])[:40]) > 0):
        del channels[0]  # "channel 1" does not refer to the time column
    columns = []
    for index, name in enumerate(names):
        position = (channels.index(index), len(channels)) if index in channels else (-2, 0)
        specific = parse_metadata(units | by_column[index]) if by_column[index] else Metadata()
        columns.append(specific.merge(attributes.resolve(name, *position)))
    return attributes.shared, columns


def _parse_cell_settings(cells: list[str]) -> dict[int, tuple[str, str]]:
    """Parse a row such as `dt = 1 ms`, `dt = 2 ms`, where each cell is a setting of its column."""
    matches = {i: m for i, m in enumerate(map(_SETTING_IN_CELL.fullmatch, cells)) if m}
    is_complete = len(matches) >= sum(classify_cell(cell) != "empty" for cell in cells) - 1
    is_certain = len(matches) > 1 or any("=" in match[0] for match in matches.values())
    if is_complete and is_certain and len({match[1] for match in matches.values()}) == 1:
        return {index: (match[1], match[2]) for index, match in matches.items()}
    return {}


def _parse_column_settings(cells: list[str], layout: Layout) -> dict[int, tuple[str, str]]:
    """Return a row's key and value for each column, if it has a value for each."""
    used = [index for index, kind in enumerate(layout.kinds) if kind != "empty"]
    cells = cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)] or [""]
    shift = len(cells) - used[-1] - 1  # the key lies above the first column, or before all columns
    if not shift and len(used) > 1 and (settings := _parse_cell_settings(cells)):
        return settings
    key, kinds = cells[0], set(map(classify_cell, cells[1:])) - {"empty"}
    is_key = shift in (0, 1) and classify_cell(key) == "text" and not re.search("[:=].", key)
    # Above a time and one channel, `Name,Pump 7` is a title, and `Unit,g` applies to the file.
    if not is_key or len(kinds) != 1 or (len(cells) == 2 and len(key) <= len("name:")):
        return {}
    return {index - shift: (key, cell) for index, cell in enumerate(cells) if index and cell}


def _parse_stacked_settings(keys: list[str], values: list[str]) -> list[tuple[str, str]]:
    """Parse settings whose names lie in one row, with their numbers or times in the next."""
    if any(classify_cell(k) not in ("text", "empty") or re.search(r"[:=]\s*\S", k) for k in keys):
        return []
    pairs = zip(keys, values, strict=False)
    return [(key, value) for key, value in pairs if classify_cell(value) not in ("text", "empty")]
