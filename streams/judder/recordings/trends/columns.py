"""Recognizes a trend table, and classifies its columns by their headings and first rows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from judder.errors import InputError
from judder.recordings.attributes import parse_metadata
from judder.recordings.classifier import headings
from judder.recordings.classifier.headings import Level, find_field, find_key
from judder.recordings.classifier.vocabulary import FREQUENCY, TIME, has_term, tokenize
from judder.recordings.clock import find_epoch
from judder.recordings.layouts import assign_time_columns
from judder.recordings.options import InputOptions
from judder.recordings.table.arrow import to_arrow
from judder.recordings.table.cells import (
    classify_cell,
    classify_cells,
    has_dates,
    parse_number,
    split_unit,
)
from judder.recordings.table.header import parse_settings
from judder.recordings.table.sheets import Sheet
from judder.recordings.table.text_table import TextTable
from judder.recordings.table.times import NO_TIME, RowTimes, parse_row_times
from judder.recordings.units import is_unit
from judder.records.limits import MIN_SAMPLES
from judder.records.overall_values import ADDITIONAL_LEVELS, QUANTITIES, VIBRATION_LEVELS
from judder.records.times import SECOND

_LEVELS = {*VIBRATION_LEVELS, "level"}


class TrendColumns:
    """The roles of the columns in `sheet`, by index.

    Attributes:
        keys: The column that holds each key, such as `machine`. A table with one value in each row
            has `value`, and usually `tag`.
        levels: The columns whose headings name an overall value.
        units: Each column's unit from a row of units, or from its first cell.
        unit_columns: For a column of values, the column that holds its units.
        clocks: For a column of values, the columns that hold its date and time.
    """

    def __init__(self, sheet: Sheet, options: InputOptions) -> None:
        self.options = options
        self.table = table = TextTable(sheet, partial(_score_header, options))
        self.labels, rows = table.labels, table.sample[:300] if table.score else []
        has_units = rows and _is_unit_row(rows[0])
        unit_row, rows = (rows[0], rows[1:]) if has_units else ([""] * len(self.labels), rows)
        self._cells = cells = list(zip(*rows, strict=True))
        self._kinds = [classify_cells(split_unit(c)[0] for c in column[:60]) for column in cells]
        self.units = [unit.strip("()[]-") or None for unit in unit_row]
        pairs = (parse_settings(table.delimiter.join(row), table.delimiter) for row in table.titles)
        self.metadata = parse_metadata({key: value for row in pairs for key, value in row})
        self._has_symbols = headings.has_quantity_symbols(self.labels[: len(cells)])
        self.by_key: dict[str | None, list[int]] = defaultdict(list)
        self.levels: dict[int, Level] = {}
        for index, label in enumerate(self.labels[: len(cells)]):
            key = find_key(label, options.columns)
            unit = self.units[index] or next((split_unit(c)[1] for c in cells[index] if c), None)
            is_candidate = key in (None, *QUANTITIES) and self._kinds[index] not in ("time", "date")
            if is_candidate and (level := self.parse_level(label, unit or None)):
                self.levels[index] = level
            else:
                self.by_key[key].append(index)
        names = ("machine", "sensor", "device", "axis", "regime", "zone")
        self.keys = {key: self.by_key[key][0] for key in names if self.by_key[key]}
        self._find_value_and_tag()
        self.value_indices = [*self.levels, *(i for key, i in self.keys.items() if key == "value")]
        self.unit_columns = self._assign_unit_columns()
        self.clocks = self._assign_clocks()

    def parse_level(self, label: str, unit: str | None = None) -> Level | None:
        """Parse a heading or a tag, with the options and the unit in the table's title."""
        field = find_field(label, self.options.columns)
        arguments = (self.options.unit, field if field in QUANTITIES else None, self._has_symbols)
        level = headings.parse_level(label, unit, *arguments)
        if level and not level.unit and (title_unit := self.metadata.unit):
            candidate = headings.parse_level(label, title_unit, *arguments)
            if candidate and level.quantity in ("level", candidate.quantity):
                level = candidate
        return None if level and (level.quantity, "") in self.options.columns else level

    @property
    def has_statistics(self) -> bool:
        """Whether the headings or tags say that the values are overall levels."""
        tags = set(self._cells[self.keys["tag"]]) if "tag" in self.keys else set()
        named = filter(None, (*self.levels.values(), *map(self.parse_level, tags)))
        levels = (
            item for item in named if item.has_statistic or item.quantity not in ADDITIONAL_LEVELS
        )
        flags = [level.has_statistic for level in levels if level.quantity in _LEVELS]
        return bool(flags) and all(flags)

    @property
    def unused(self) -> list[int]:
        used = {*self.value_indices, *self.keys.values(), *self.unit_columns.values()}
        used |= {index for clock in self.clocks.values() for index in clock}
        return [index for index in range(len(self._cells)) if index not in used]

    def read_times(self, clock: tuple[int, ...], columns: Sequence[pa.Array]) -> RowTimes:
        labels = [f"{self.labels[i]} ({self.units[i]})".removesuffix(" (None)") for i in clock]
        return parse_row_times(labels, [columns[index] for index in clock], self.options)

    def is_trend(self) -> bool:
        """Return whether the rows are overall values. A waveform has a rate of at least 1 Hz."""
        numbers = [index for index in self.unused if self._kinds[index] == "number"]
        if not self.clocks or any(map(self._is_frequency_axis, numbers)):
            return False
        if len(numbers) >= MIN_SAMPLES and (self.metadata.rate or not self.has_statistics):
            return False  # each row is a waveform
        if self.has_statistics and not numbers:
            return True
        try:
            times = self.read_times(next(iter(self.clocks.values())), [*map(to_arrow, self._cells)])
        except InputError:
            return False
        values = times.values[times.values != NO_TIME]
        steps = np.diff(np.unique(values))
        if not self.keys and len(steps) + 1 < len(values) / 2:  # a waveform with a coarse clock
            return False
        is_slow = len(steps) > 0 and np.median(steps) > 1.01 * SECOND
        return bool(is_slow or (self.has_statistics and times.is_dated))

    def _has_epoch_times(self, index: int) -> bool:
        cells = self._cells[index]
        is_dated = all((n := parse_number(cell, ".")) > 1e8 and find_epoch(n) for cell in cells)
        return is_dated and len(set(cells)) > len(cells) / 2  # unlike a serial number

    def _is_frequency_axis(self, index: int) -> bool:
        tokens, cells = tokenize(self.labels[index]), self._cells[index]
        is_named = tokens and all(re.fullmatch(FREQUENCY, word) for word in tokens)
        clock_cells = self._cells[next(iter(self.clocks.values()))[-1]]
        return bool(is_named) and len(set(cells)) > 8 * len(set(clock_cells))

    def _find_value_and_tag(self) -> None:
        """Detect a table with one value in each row, where a tag names the quantity."""
        tags, values = self.by_key["tag"], self.by_key["value"]
        unnamed = [index for index in self.levels if not self.parse_level(self.labels[index])]
        quantities = {level.quantity for index, level in self.levels.items() if [index] != unnamed}

        def count_levels(index: int) -> int:
            levels = map(self.parse_level, set(self._cells[index]))
            return sum(level is not None and level.quantity != "level" for level in levels)

        is_wide = quantities & _LEVELS
        if is_wide or (unnamed and not values and not any(map(count_levels, tags)) and tags):
            if tags:
                self.keys.setdefault("sensor" if "machine" in self.keys else "machine", tags[0])
            return
        others = [*self.by_key[None], *self.by_key["sensor"], *self.by_key["device"]]
        tags = tags + [i for i in others if self._kinds[i] == "text" and count_levels(i)]
        tags = [i for i in tags if find_field(self.labels[i], self.options.columns)] or tags
        numbers = [index for index in self.by_key[None] if self._kinds[index] == "number"]
        numbers += unnamed  # whose cells have a unit
        numbers = [i for i in numbers if has_term(self.labels[i], "mean|avg|average")] or numbers
        if values := values or (numbers if tags and len(numbers) == 1 else []):
            self.keys["value"] = values[0]
            self.levels.pop(values[0], None)
            if tags:
                tag = max(tags, key=count_levels)
                self.keys = {key: index for key, index in self.keys.items() if index != tag}
                self.keys["tag"] = tag

    def _assign_unit_columns(self) -> dict[int, int]:
        """Assign each column of units to the values before it, or to the only ones."""
        targets = [i for i in self.value_indices if i not in self.levels or not self.levels[i].unit]
        result: dict[int, int] = {}
        for index in self.by_key["unit"]:
            if "value" in self.keys:
                result.setdefault(self.keys["value"], index)
            elif any(map(is_unit, self._cells[index])) and self.levels:
                before = [target for target in self.levels if target == index - 1]
                result[(before or targets or [*self.levels])[0]] = index
        return result

    def _assign_clocks(self) -> dict[int, tuple[int, ...]]:
        """Find the time columns, by their contents or else by their headings."""
        named = self.by_key["time"] or [0] * (self.labels[:1] == [""])  # as pandas writes its index
        is_selected = any(field == "time" for field, _ in self.options.columns)
        candidates = named if is_selected else range(len(self._cells))
        if not self.value_indices:
            return {}
        times = [index for index in candidates if self._kinds[index] == "time"]
        dated = [index for index in times if has_dates(self._cells[index])]
        times = [index for index in times if index not in dated]
        dated += [index for index in candidates if self._kinds[index] == "date"]
        dated = dated or [index for index in named if self._kinds[index] == "number"] or named[:1]
        if not (dated := dated or list(filter(self._has_epoch_times, candidates))):
            return {}
        # A constant date, such as that of the export, is not a clock.
        varying = [index for index in dated if len(set(self._cells[index])) > 1 or times] or dated
        best = min(varying, key=lambda index: index not in named)
        terms = {i: [w for w in tokenize(self.labels[i]) if re.fullmatch(TIME, w)] for i in varying}
        peers = sorted(index for index in varying if terms[index] == terms[best])
        assigned = assign_time_columns(self.labels, peers)
        clocks = {}
        for index in self.value_indices:
            date = assigned[index][0] if "value" not in self.keys else best
            nearest = sorted(times, key=lambda other: abs(other - date - 0.4))
            clocks[index] = (date, *(other for other in nearest[:1] if other != date))
        return clocks


def _is_value(cell: str) -> bool:
    return classify_cell(cell) in ("number", "time", "date")


def _is_unit_row(row: list[str]) -> bool:
    return not any(map(_is_value, row)) and any(map(is_unit, filter(None, row)))


def _score_header(options: InputOptions, row: list[str], next_row: list[str]) -> int:
    """Count the headings that are understood, if `row` can be the header of a trend table."""
    kinds = list(map(classify_cell, row[:40]))
    if len(row) < 2 or {"time", "date"} & {*kinds} or "number" in kinds[:2] or not next_row:
        return 0
    if all(map(is_unit, filter(None, row))) and not find_key(row[0]):
        return 0
    units = next_row if _is_unit_row(next_row) else [split_unit(cell)[1] for cell in next_row]
    keys = [find_key(label, options.columns) for label in row]
    pairs = zip(row, [unit.strip("-") for unit in units] + [""] * len(row), strict=False)
    count = sum(bool(headings.parse_level(text, u or None, options.unit)) for text, u in pairs)
    has_tag = any(map(_is_value, next_row)) and any(map(headings.parse_level, next_row[:20]))
    if not (count or has_tag or {"value", "tag", *QUANTITIES} & {*keys}):
        return 0
    return count + sum(map(bool, keys)) + 2 * any(map(_is_value, next_row))
