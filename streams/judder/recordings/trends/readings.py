"""Reads a trend table's values, grouped by machine, measuring point and regime."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from judder.errors import InputError
from judder.recordings.classifier.headings import Level, check_column_options
from judder.recordings.classifier.row_keys import (
    find_flagged_columns,
    find_good_rows,
    is_alternating,
)
from judder.recordings.classifier.vocabulary import fold_name
from judder.recordings.columns import Array
from judder.recordings.messages import format_list
from judder.recordings.table.arrow import encode_cells
from judder.recordings.table.cells import (
    choose_decimal_marks,
    classify_cell,
    parse_numbers,
    split_unit,
)
from judder.recordings.table.times import NO_TIME
from judder.recordings.trends.columns import TrendColumns
from judder.recordings.zones import convert_to_utc
from judder.records.limits import MAX_SENSORS
from judder.records.overall_values import QUANTITIES, VIBRATION_LEVELS
from judder.records.plausibility import ERROR_CODES, PHYSICAL_RANGES

type Encoded = tuple[list[str], Array]  # the distinct texts, and each row's index into them

_MAX_BATTERY_VOLTS = 5  # a battery that never reads more is not in per cent
_MAX_VELOCITY = 0.1  # m/s; a column that is usually higher is the speed of a fluid or a belt
_FORMULA_ESCAPE = re.compile(r"""(^|;)'(?=[\s"]*[=+\-@])""")  # as Judder and spreadsheets write it


class Readings(NamedTuple):
    """The values of one heading or tag."""

    level: Level
    times: Array
    values: Array  # in the unit of records
    source: int  # the index of the column


class ReadingsReader:
    """Reads the complete table of `columns`, and adds to `notes`.

    Attributes:
        is_dated: Whether the times are dates, as opposed to elapsed times.
    """

    def __init__(self, columns: TrendColumns, notes: list[str]) -> None:
        self._columns, self._notes, self._options = columns, notes, columns.options
        check_column_options(self._options.columns, columns.labels)
        self._cells = columns.table.read_columns(
            lambda row: any(classify_cell(row[i]) not in ("text", "empty") for i in (0, -1))
        )
        clocks = dict.fromkeys(columns.clocks.values())
        self._times = {clock: columns.read_times(clock, self._cells) for clock in clocks}
        self.is_dated = all(times.is_dated for times in self._times.values())
        for date in (times.metadata.ambiguous_date for times in self._times.values()):
            if date and self._options.start is None:
                fix = "Write the dates with the year first, or give the first time with --start."
                raise InputError(f"in the date {date} either number could be the month", fix)
        self._first_times = next(iter(self._times.values())).values
        self._is_data = self._first_times != NO_TIME  # and not a repeated header or a total
        self._keys = {key: self._encode_names(key) for key in columns.keys if key != "value"}
        self._flags = dict(self._iter_quality_flags())
        unused = [index for index in columns.unused if index not in self._flags]
        if "device" in self._keys and not self._has_several_devices():
            del self._keys["device"]
            unused.append(columns.keys["device"])
        if labels := [columns.labels[index][:60] for index in unused if columns.labels[index]]:
            notes.append(f"these columns are not used: {format_list(labels, 40)}")
        checked = [] if ("sensor", "") in self._options.columns else unused[:20]
        self._unused = {index: encode_cells(self._cells[index]) for index in checked}

    def read_groups(self) -> dict[tuple[str, str, str], list[Readings]]:
        """Return the readings for each machine, measuring point and regime that the rows name."""
        groups: dict[tuple[str, str, str], list[Readings]] = defaultdict(list)
        columns = self._columns
        for index, values, cell_units in self._iter_values():
            times, _, metadata = self._times[columns.clocks[index]]
            keys = self._keys | {"cell": cell_units}
            if index in columns.unit_columns:
                keys["unit"] = encode_cells(self._cells[columns.unit_columns[index]])
            for names, rows in _iter_groups(keys, self._select_rows(index, values, times)):
                label = (index not in columns.levels and names["tag"]) or columns.labels[index]
                unit = names["cell"] or names["unit"].strip("-") or columns.units[index]
                if (level := columns.parse_level(label, unit)) is None:
                    self._notes.append(f"{label[:60]}{f' in {unit}' if unit else ''} is not used")
                    continue
                zone = names["zone"] or metadata.zone or columns.metadata.zone
                zone = None if metadata.has_offset else self._options.timezone or zone
                row_times = convert_to_utc(times[rows], zone)
                if level.quantity in VIBRATION_LEVELS:
                    self._check_unused_ids(rows[row_times.argsort(kind="stable")[:2000]], values)
                point = "-".join(filter(None, (names["device"], names["sensor"], names["axis"])))
                if readings := self._convert_values(index, level, row_times, values[rows]):
                    groups[names["machine"], point, names["regime"]].append(readings)
        return groups

    def _encode_names(self, key: str) -> Encoded:
        texts, codes = encode_cells(self._cells[self._columns.keys[key]])
        texts = [_FORMULA_ESCAPE.sub(r"\1", re.sub(r"[\t\n]+", " ", text)) for text in texts]
        # A name that was typed in several ways takes the most frequent spelling. Spellings that
        # share most of their times are different sensors.
        times, first_codes = self._first_times, dict[str, int]()
        merged = np.arange(len(texts))
        for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
            folded = fold_name(texts[code])
            first = first_codes.setdefault(folded.rstrip(".") or folded, code)
            is_distinct = first != code and key == "sensor" and len(self._columns.keys) <= 2
            if not (is_distinct and np.isin(times[codes == code], times[codes == first]).all()):
                merged[code] = first
        codes = merged[codes]
        if key in ("machine", "sensor", "tag") and "" in texts:  # merged cells name only one row
            is_empty = codes == merged[texts.index("")]
            codes = codes[np.maximum.accumulate(np.where(is_empty, 0, np.arange(len(codes))))]
        return texts, codes

    def _has_several_devices(self) -> bool:
        """Return whether a machine has several devices that nothing else distinguishes."""
        devices = self._keys["device"][1][self._is_data]
        keys = [self._keys[key][1][self._is_data] for key in {"machine", "tag"} & {*self._keys}]
        counts = [np.unique([*keys, last], axis=1).shape[1] for last in (devices * 0, devices)]
        return "sensor" not in self._keys and counts[0] < counts[1] <= len(devices) / 2

    def _iter_quality_flags(self) -> Iterator[tuple[int, Array]]:
        """Yield the index of each column of quality flags, and its good rows."""
        columns = self._columns
        for index in sorted(columns.by_key["quality"] + columns.by_key["status"]):
            texts, codes = encode_cells(self._cells[index])
            used, is_status = np.unique(codes[self._is_data]), index in columns.by_key["status"]
            is_good = find_good_rows(columns.labels[index], [texts[i] for i in used], is_status)
            if is_good is not None:
                yield index, ~np.isin(codes, used[~is_good])

    def _select_rows(self, index: int, values: Array, times: Array) -> Array:
        """Return the rows in which the column `index` has a value, a time and no bad quality."""
        labels, is_usable = self._columns.labels, ~np.isnan(values)
        conditions = [(times != NO_TIME, "no time")]
        for flag_index, is_good in self._flags.items():
            if index in find_flagged_columns(flag_index, labels, list(self._flags)):
                conditions.append((is_good, "a bad quality"))
        for is_valid, cause in conditions:
            if count := np.count_nonzero(is_usable & ~is_valid):
                self._notes.append(f"{count:,} row(s) with {cause} are skipped")
            is_usable &= is_valid
        self._notes += [] if is_usable.any() else [f"{labels[index]} has no values"]
        return np.flatnonzero(is_usable)

    def _iter_values(self) -> Iterator[tuple[int, Array, Encoded]]:
        """Yield the index of each column of values, its numbers, and the units in its cells."""
        encoded = {index: encode_cells(self._cells[index]) for index in self._columns.value_indices}
        pairs = {index: list(map(split_unit, texts)) for index, (texts, _) in encoded.items()}
        all_marks = choose_decimal_marks([[n for n, _ in items[:2000]] for items in pairs.values()])
        for (index, (texts, codes)), marks in zip(encoded.items(), all_marks, strict=True):
            values = parse_numbers([number for number, _ in pairs[index]], marks)[codes]
            is_dated = self._times[self._columns.clocks[index]].values != NO_TIME
            invalid = [texts[code] for code in codes[np.isnan(values) & is_dated].tolist()]
            if invalid := [text for text in invalid if classify_cell(text) != "empty"]:
                note = f"{len(invalid):,} non-numeric cell(s) of {self._columns.labels[index]}"
                self._notes.append(f"{note} are skipped, such as {invalid[0][:40]!r}")
            units, unit_codes = np.unique([unit for _, unit in pairs[index]], return_inverse=True)
            yield index, values, (units.tolist(), unit_codes[codes])

    def _check_unused_ids(self, rows: Array, values: Array) -> None:
        """Raise if an unused column alternates in `rows` between ids with different levels."""
        for index, (_, all_codes) in self._unused.items():
            ids = np.unique(codes := all_codes[rows])
            if 1 < len(ids) <= min(len(rows) / 4, MAX_SENSORS) and is_alternating(codes.tolist()):
                medians = [np.median(values[rows][codes == code]) for code in ids]
                if max(medians) > 1.25 * min(medians):
                    label = self._columns.labels[index]
                    raise InputError(
                        f"the rows seem to belong to several sensors, which {label!r} identifies",
                        f"Give --column 'sensor={label}', or --column sensor= for one sensor.",
                    )

    @np.errstate(all="ignore")
    def _convert_values(
        self, index: int, level: Level, times: Array, raw: Array
    ) -> Readings | None:
        label, quantity, notes = level.label, level.quantity, self._notes
        if quantity == "level":
            cause = f"{label!r} could be a velocity or an acceleration"
            raise InputError(cause, "Give its unit with --unit, or in the heading: (mm/s).")
        if quantity == "battery" and not level.unit and raw.max() <= _MAX_BATTERY_VOLTS:
            notes.append(f"{label} is not used, because it does not seem to be in per cent")
            return None
        if level.unit == "m/s" and not level.has_statistic and np.median(raw) > _MAX_VELOCITY:
            notes.append(f"{label} is not used, because it is too high for a vibration")
            return None
        is_vibration, unit = quantity in VIBRATION_LEVELS, QUANTITIES[quantity].unit
        needs_unit = is_vibration or quantity == "temperature"
        if needs_unit and not level.unit and label.lower() != quantity:
            notes.append(f"{label} has no unit, and is taken as {unit}")
        if level.is_peak_velocity:
            notes.append(f"{label} is taken as a derived peak, and divided by √2 to give the RMS")
        elif quantity == "rms" and not level.has_statistic:
            notes.append(f"{label} is taken as an RMS")
        (factor, offset), (minimum, maximum) = level.get_conversion(), PHYSICAL_RANGES[quantity]
        values = raw * (factor * (self._options.scale if is_vibration else 1)) + offset
        is_valid = (values >= minimum) & (values <= maximum)
        if is_vibration and not level.unit and np.mean(values > maximum) > 0.5:
            cause = f"most values of {label!r} are impossible in {unit}"
            raise InputError(cause, "Give its unit in the heading, or with --unit and --scale.")
        # An error code lies far from the real readings, unlike a reading that equals one by chance.
        is_code = np.isin(raw, list(ERROR_CODES))
        if len(real := raw[is_valid & ~is_code]):
            is_code &= (raw > real.max() + np.ptp(real) / 4) | (raw < real.min() - np.ptp(real) / 4)
        if count := np.count_nonzero(~(is_valid := is_valid & ~is_code)):
            notes.append(
                f"{count:,} value(s) of {label} that no sensor can measure, such as "
                f"{raw[~is_valid][0]:g}, indicate a sensor fault and are skipped"
            )
        return Readings(level, times[is_valid], values[is_valid], index) if is_valid.any() else None


def _iter_groups(keys: dict[str, Encoded], rows: Array) -> Iterator[tuple[dict[str, str], Array]]:
    """Yield each combination of the texts in `keys`, and those of `rows` that have it."""
    codes: Sequence[Array] = [all_codes[rows] for _, all_codes in keys.values()]
    order = np.lexsort(codes[::-1])
    starts = np.flatnonzero(np.diff(np.array(codes)[:, order]).any(axis=0)) + 1
    for group in np.split(rows[order], starts) if len(rows) else ():
        yield defaultdict(str, {key: texts[c[group[0]]] for key, (texts, c) in keys.items()}), group
