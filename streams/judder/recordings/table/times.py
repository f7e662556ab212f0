"""Parsing of columns of dates and times."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from judder.errors import InputError
from judder.recordings.classifier.headings import split_label
from judder.recordings.clock import find_epoch
from judder.recordings.columns import Array, Metadata
from judder.recordings.options import InputOptions
from judder.recordings.table.arrow import encode_cells, to_numpy
from judder.recordings.table.cells import (
    TIME_PATTERN,
    classify_cell,
    classify_cells,
    detect_decimal_marks,
    has_dates,
    parse_numbers,
)
from judder.recordings.units import parse_time_unit
from judder.recordings.zones import find_zone_name, parse_zone
from judder.records.times import DAY, HOUR, MAX_TIME, MILLISECOND, MIN_TIME, MINUTE, SECOND

NO_TIME = np.iinfo(np.int64).min  # the bits of NaT
_NUMERIC_DATE = re.compile(r"\s*(\d\d?)([-/.])(\d\d?)\2(\d\d|\d{4})(?!\d)")


class TimeParser:
    """Parses the blocks of one column, in the format of the cells in `sample`.

    With `ignore_abbreviations`, a zone such as `CST` in a cell is left to `--timezone`.

    Attributes:
        metadata: Whether the cells have a zone, and any date whose order is ambiguous.
    """

    def __init__(self, sample: Sequence[str], ignore_abbreviations: bool = False) -> None:
        self.is_dated = has_dates(sample) or classify_cells(sample) == "date"
        self._is_day_first, ambiguous_date = _detect_date_order(sample)
        self._ignore_abbreviations = ignore_abbreviations
        matches = filter(None, (re.match(TIME_PATTERN, cell) for cell in sample))
        has_offset = any(self._is_offset(match["zone"] or "") for match in matches)
        self.metadata = Metadata(has_offset=has_offset, ambiguous_date=ambiguous_date)

    def __call__(self, cells: pa.Array) -> Array:
        """Return datetime64 if the column `is_dated`, and otherwise timedelta64 since midnight."""
        import pyarrow.compute as pc

        for zone in (None, "UTC") if self.is_dated else ():
            with suppress(pa.ArrowInvalid):
                return to_numpy(cells.cast(pa.timestamp("ns", zone)))
        parts = pc.extract_regex(cells, TIME_PATTERN)

        def parse_digits(name: str, width: int = 0) -> Array:
            digits = parts.field(name)
            if width:
                digits = pc.utf8_slice_codeunits(pc.ascii_rpad(digits, width, "0"), 0, width)
            return to_numpy(pc.ascii_lpad(digits, 1, "0").cast(pa.int64()))

        def match_part(name: str, pattern: str = ".") -> Array:
            matches = pc.match_substring_regex(parts.field(name), pattern)
            return to_numpy(matches.cast(pa.int8())) > 0

        # 12:34 is hours and minutes, but 12:34.5 is minutes and seconds.
        has_seconds = match_part("hour") | match_part("fraction") | match_part("millis")
        first, second = parse_digits("first"), parse_digits("second")
        hours = np.where(has_seconds, parse_digits("hour"), first)
        hours = np.where(match_part("half"), hours % 12 + 12 * match_part("half", "[Pp]"), hours)
        times = hours * HOUR + parse_digits("fraction", 9) + parse_digits("millis", 9)
        times += np.where(has_seconds, first * MINUTE + second * SECOND, second * MINUTE)
        zones, codes = encode_cells(parts.field("zone"))
        times -= np.array([self._parse_offset(zone) for zone in zones], np.int64)[codes]
        is_unmatched = to_numpy(parts.is_null().cast(pa.int8())) > 0
        if not self.is_dated:
            return np.where(is_unmatched, NO_TIME, times).view("m8[ns]")
        dates = self._parse_dates(*encode_cells(parts.field("date"))) + times.view("m8[ns]")
        if is_unmatched.any():  # spreadsheets write midnight as a date without a time
            texts, codes = encode_cells(cells.filter(parts.is_null()))
            texts = [text if classify_cell(text) == "date" else "" for text in texts]
            dates[is_unmatched] = self._parse_dates(texts, codes)
        return np.asarray(dates)

    def _is_offset(self, zone: str) -> bool:
        is_abbreviation = zone.isalpha() and zone.upper() not in ("Z", "UTC", "GMT")
        return bool(zone) and not (is_abbreviation and self._ignore_abbreviations)

    def _parse_offset(self, zone: str) -> int:
        if not self._is_offset(zone):
            return 0
        # In a cell, a name such as CET means standard time.
        offset = parse_zone(re.sub("^Z(?=.)", "", zone)).utcoffset(datetime(2025, 1, 1))
        return (offset or timedelta()) // timedelta(seconds=1) * SECOND

    def _parse_dates(self, texts: list[str], codes: Array) -> Array:
        midnights = [_parse_date(text, self._is_day_first) for text in texts]
        return np.asarray(np.array(midnights, np.int64)[codes].view("M8[ns]"))


def _detect_date_order(cells: Iterable[str]) -> tuple[bool, str | None]:
    """Return whether the day precedes the month, and a date if both orders are possible."""
    dates = list(filter(None, map(_NUMERIC_DATE.match, cells)))
    firsts, seconds = {int(date[1]) for date in dates}, {int(date[3]) for date in dates}
    if not dates or max(seconds) > 12:
        return False, None
    if max(firsts) > 12 or dates[0][2] == "." or firsts == seconds:
        return True, None
    if (len(firsts) > 1) != (len(seconds) > 1):  # the number that changes is the day
        return len(firsts) > 1, None
    return True, dates[0][0].strip()


@lru_cache(maxsize=1024)
def _parse_date(text: str, is_day_first: bool) -> int:
    from dateutil.parser import parse

    if days := re.fullmatch(r"(\d{1,4}) days?", text):
        return int(days[1]) * DAY
    try:
        date = parse(text, dayfirst=is_day_first and bool(_NUMERIC_DATE.match(text)))
    except ValueError, OverflowError:
        return NO_TIME
    return (date.toordinal() - 719_163) * DAY if 1900 <= date.year < 2200 else NO_TIME


class RowTimes(NamedTuple):
    values: Array  # ns, or NO_TIME
    is_dated: bool  # otherwise they count from the table's start
    metadata: Metadata  # their offset or zone, and any ambiguous date


def parse_row_times(labels: list[str], columns: list[pa.Array], options: InputOptions) -> RowTimes:
    """Parse the first of `columns`. A second has the times of day."""
    texts = [cells.to_pylist() for cells in columns]
    # Any row may reveal the order of day and month.
    samples = [cells[:500] + cells[:: len(cells) // 5000 + 1] + cells[-500:] for cells in texts]
    parser, *day_parsers = (TimeParser(sample, bool(options.timezone)) for sample in samples)
    if classify_cells(samples[0]) == "number":
        values, is_dated, metadata = _parse_counts(labels[0], texts[0])
    elif parser.is_dated:
        values, is_dated, metadata = parser(columns[0]).view(np.int64), True, parser.metadata
    else:
        cause = f"the column {labels[0]!r} contains no dates, but {max(samples[0])[:40]!r}"
        raise InputError(cause, "Write them as 2026-03-01 08:00:00, or give --column time=NAME.")
    if day_parsers and is_dated and not (values[values != NO_TIME] % DAY).any():
        values = (values.view("M8[ns]") + day_parsers[0](columns[1])).view(np.int64)
        metadata = replace(metadata, has_offset=day_parsers[0].metadata.has_offset)
    is_valid = (values >= (MIN_TIME if is_dated else -MIN_TIME)) & (values < MAX_TIME)
    metadata = replace(metadata, zone=find_zone_name(" ".join(labels)))
    return RowTimes(np.where(is_valid, values, NO_TIME), is_dated, metadata)


@np.errstate(all="ignore")
def _parse_counts(label: str, cells: list[str]) -> RowTimes:
    """Parse dates in one of the usual epochs, or an elapsed time in the heading's unit."""
    counts = parse_numbers(cells, detect_decimal_marks(cells[:200]) or ".")
    name, unit = split_label(label)
    tick = parse_time_unit(unit or name) or (DAY if re.search(r"(?i)\b(d|days?)\b", label) else 0)
    finite = counts[np.isfinite(counts)]
    epoch = find_epoch(float(np.median(finite)), tick or None) if len(finite) else None
    if not (epoch or tick):
        fix = "Write dates as 2026-03-01 08:00:00, or a heading such as time (h)."
        raise InputError(f"the column {label!r} contains neither dates nor a unit", fix)
    (size, zero), resolution = epoch or (tick, 0), MILLISECOND if epoch else 1000  # for a float
    steps = np.rint((counts - zero) * (size / resolution))
    is_valid = np.abs(steps) < MAX_TIME // resolution
    values = np.where(is_valid, steps.astype(np.int64) * resolution, NO_TIME)
    return RowTimes(values, bool(epoch), Metadata(has_offset=size < DAY or not epoch))
