"""Assigns a trend table's readings to sensors, and joins them by time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from judder.errors import InputError
from judder.recordings.classifier.headings import Level
from judder.recordings.columns import Array
from judder.recordings.messages import format_list
from judder.recordings.options import InputOptions
from judder.records.names import check_name
from judder.records.overall_values import (
    ADDITIONAL_LEVELS,
    DEFAULT_SENSOR,
    QUANTITIES,
    VIBRATION_LEVELS,
    OverallValues,
)
from judder.records.times import format_time

if TYPE_CHECKING:  # it imports Arrow
    from judder.recordings.trends.readings import Readings

type Sensors = dict[str, dict[str, Readings]]  # by name, and then by quantity

_MAX_CONFLICT_FRACTION = 0.1  # of a sensor's rows; the hour that a local clock repeats causes a few


@dataclass
class Series:
    """One sensor's readings, oldest first."""

    machine: str
    sensor: str
    regime: str | None
    times: Array  # ns
    values: Array  # (times, QUANTITIES), with NaN for what was not measured

    def __iter__(self) -> Iterator[OverallValues]:
        for time, row in zip(self.times.tolist(), self.values, strict=True):
            pairs = zip(QUANTITIES, row.tolist(), strict=True)
            fields = {name: value for name, value in pairs if value == value}
            yield OverallValues(self.machine, self.sensor, time, regime=self.regime, **fields)

    def compute_medians(self) -> dict[str, float]:
        pairs = zip(QUANTITIES, self.values.T, strict=True)
        return {name: float(np.nanmedian(row)) for name, row in pairs if np.isfinite(row).any()}


def build_series(
    groups: dict[tuple[str, str, str], list[Readings]],
    machine: str,
    options: InputOptions,
    notes: list[str],
) -> list[Series]:
    """Return a series for each sensor. `machine` is the default for rows that name none."""
    machines = sorted({names[0] for names in groups})
    if options.machine and machines[1:]:
        groups = {key: group for key, group in groups.items() if key[0] == options.machine}
        if not groups:
            cause = f"the table has no machine {options.machine!r}, but {format_list(machines)}"
            raise InputError(cause, "Select one of them with --machine, or omit the option.")
    result = []
    for (row_machine, point, regime), group in groups.items():
        row_machine, regime = options.machine or row_machine or machine, options.regime or regime
        for name, readings in _assign_sensors(_concatenate_units(group), notes).items():
            sensor = "-".join(filter(None, (point, name))) or DEFAULT_SENSOR
            names = (row_machine, sensor, regime or None)
            for key, text in zip(("machine", "sensor", "regime"), names, strict=True):
                if text and "\ufffd" in text:
                    raise InputError(f"the name {text!r} cannot be decoded", "Give --encoding.")
                check_name(key, text or key)
            result.append(Series(*names, *_join_readings(readings, options, notes)))
    return result


def _concatenate_units(group: list[Readings]) -> list[Readings]:
    """Join the parts of a column whose unit changes from row to row."""
    joined: dict[tuple[object, ...], Readings] = {}
    for item in group:
        key = (item.level.label, item.level.quantity, item.source)
        if first := joined.get(key):
            times, values = np.r_[first.times, item.times], np.r_[first.values, item.values]
            item = first._replace(times=times, values=values)
        joined[key] = item
    return list(joined.values())


def _rank_level(level: Level) -> tuple[bool, ...]:
    """Return a key that sorts first the best of several columns for one quantity."""
    is_implicit = level.quantity != "peak" and "rms" not in level.terms
    is_high_frequency = "high_frequency" in level.terms
    if level.quantity in ADDITIONAL_LEVELS:
        preferences = ("selected", "peak_to_peak", "rms", "peak")
        return *(term not in level.terms for term in preferences), "max" in level.terms
    return "selected" not in level.terms, is_high_frequency, level.is_peak_velocity, is_implicit


def _assign_sensors(group: list[Readings], notes: list[str]) -> Sensors:
    """Let the levels name the sensors, and then add the other quantities to those."""
    # Among equals, a column in the unit of records has not been rounded twice.
    ranked = sorted(group, key=lambda r: (_rank_level(r.level), r.level.get_conversion() != (1, 0)))
    levels = [item.level for item in group if item.level.quantity in VIBRATION_LEVELS]
    names = {_split_name(level.sensor): level.sensor for level in reversed(levels)}
    sensors: Sensors = {names[_split_name(level.sensor)]: {} for level in levels}
    for item in (item for item in ranked if item.level in levels):
        level, name = item.level, names[_split_name(item.level.sensor)]
        first = sensors[name].setdefault(level.quantity, item)
        if "high_frequency" in level.terms - first.level.terms:
            first = sensors.setdefault(f"{name} HF".strip(), {}).setdefault(level.quantity, item)
        if first is item:
            continue
        if _rank_level(first.level) == _rank_level(level) and not _have_equal_values(first, item):
            raise InputError(
                f"{first.level.label!r} and {level.label!r} are the same level of one sensor",
                f"Select one with --column {level.quantity}=NAME, or rename the columns.",
            )
        prefixes = f"{level.label} is", f"{level.label} has"
        notes[:] = [note for note in notes if not note.startswith(prefixes)]
        notes.append(f"{level.label} is not used, because {first.level.label} gives that level")
    _attach_quantities(sensors, [item for item in ranked if item.level not in levels], notes)
    return sensors


def _attach_quantities(sensors: Sensors, others: list[Readings], notes: list[str]) -> None:
    """Add `others` to the sensors. `DE temp` joins `DE x` and `DE y`, and `rpm` joins all."""
    others.sort(key=lambda r: (_rank_level(r.level)[0], -len(_split_name(r.level.sensor))))
    for item in others:
        quantity, name = item.level.quantity, item.level.sensor
        is_only = len({r.level.sensor for r in others if r.level.quantity == quantity}) == 1
        free = [sensor for sensor in sensors if quantity not in sensors[sensor]]
        targets = [s for s in free if _split_name(name) <= _split_name(s)] or free * is_only
        can_stand_alone = quantity == "temperature" or (quantity == "battery" and not sensors)
        is_redundant = quantity in sensors.get(name, ()) or (is_only and sensors)
        if not targets and (is_redundant or not can_stand_alone):
            notes.append(f"{item.level.label} is not used, because no sensor needs it")
            continue
        # The axes share one battery, which must cause only one notice.
        for target in targets[: 1 if quantity == "battery" else None] or [name]:
            sensors.setdefault(target, {})[quantity] = item


def _split_name(name: str) -> frozenset[str]:
    return frozenset(name.lower().replace("-", " ").split())


def _have_equal_values(first: Readings, second: Readings) -> bool:
    """Return whether two columns hold one measurement, such as in two units."""
    _, left, right = np.intersect1d(first.times, second.times, return_indices=True)
    errors = np.abs(first.values[left] - second.values[right])
    return bool(len(left) and np.median(errors) <= 0.03 * np.median(first.values[left]))


def _join_readings(
    readings: dict[str, Readings], options: InputOptions, notes: list[str]
) -> tuple[Array, Array]:
    """Return a row for each time at which the sensor measured more than speed or load."""
    measured = [item.times for name, item in readings.items() if name not in ("rpm", "load")]
    times = np.unique(np.concatenate(measured))
    table, quantities = np.full((len(times), len(QUANTITIES)), np.nan), list(QUANTITIES)
    for quantity, item in readings.items():
        distinct, first, inverse, _ = np.unique_all(item.times)
        conflicts = np.flatnonzero(item.values != item.values[first][inverse])
        if len(conflicts) > max(_MAX_CONFLICT_FRACTION * len(item.times), 1):
            raise InputError(
                f"{item.level.label!r} has different values for one sensor and time, such as "
                f"{format_time(int(item.times[conflicts[0]]))}",
                "Name the column that distinguishes such rows, as in --column sensor=NAME.",
            )
        if len(conflicts):
            notes.append("of two rows with one sensor and time, one is skipped; see --timezone")
        _, rows, sources = np.intersect1d(times, distinct, assume_unique=True, return_indices=True)
        table[rows, quantities.index(quantity)] = item.values[first][sources]
    if options.rpm:
        table[:, quantities.index("rpm")] = options.rpm
    return times, table
