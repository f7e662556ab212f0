"""Reads the trend tables among some paths, as records in time order."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from operator import attrgetter
from pathlib import Path

import numpy as np

from judder.errors import InputError
from judder.recordings.directories import list_recordings
from judder.recordings.formats import detect_format
from judder.recordings.machines import group_paths_by_machine
from judder.recordings.messages import format_list, prefix_errors
from judder.recordings.options import InputOptions
from judder.recordings.trends.series import Series, build_series
from judder.records.limits import MAX_SENSORS
from judder.records.names import check_name
from judder.records.overall_values import DEFAULT_SENSOR, OverallValues
from judder.records.times import SECOND, check_time

type Parts = list[tuple[str, Series]]  # each with the name of its sheet or file


@dataclass
class Trends:
    """The records of some trend tables, which can be iterated over more than once."""

    series: list[Series] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was skipped or assumed
    undated: list[Path] = field(default_factory=list)
    other_paths: list[Path] = field(default_factory=list)  # that contain no trend table

    def __iter__(self) -> Iterator[OverallValues]:
        return heapq.merge(*self.series, key=attrgetter("time"))


def read_trends(paths: Sequence[Path], options: InputOptions) -> Trends:
    """Read the trend tables. `--rate`, `--window` or `--every` makes all `paths` waveforms."""
    if options.rate or options.window or options.every:
        return Trends(other_paths=list(paths))
    trends, parts = Trends(), list[tuple[str, Series]]()
    for machine, group in group_paths_by_machine(paths, options.machine).items():
        for path in group:
            # All files of a directory must be trends, since one may be a log beside waveforms.
            pending, path_parts = Trends(), list[tuple[str, Series]]()
            for file in list_recordings(path) if path.is_dir() else [path]:
                with prefix_errors(file):
                    if not (file_parts := _read_file(file, machine, options, pending)):
                        trends.other_paths.append(path)
                        break
                path_parts += file_parts
            else:
                parts += path_parts
                trends.notes += dict.fromkeys(pending.notes)
                trends.undated += pending.undated
    if parts:
        trends.series = _select_sensors(_rename_conflicting_parts(parts), options)
        if options.start is not None:
            _shift_times(trends.series, options.start - min(int(s.times[0]) for s in trends.series))
    return trends


def _read_file(path: Path, machine: str, options: InputOptions, trends: Trends) -> Parts:
    """Return the series in each sheet that is a trend table, and add to the notes of `trends`."""
    try:
        if detect_format(path) != "tabular":
            return []
    except InputError:  # which the reader of waveforms reports
        return []
    # Arrow is slow to import.
    from judder.recordings.table.sheets import open_sheets
    from judder.recordings.trends.columns import TrendColumns
    from judder.recordings.trends.readings import ReadingsReader

    parts, notes = list[tuple[str, Series]](), list[str]()
    with open_sheets(path, options.encoding, notes) as sheets:
        for sheet in sheets:
            if not (columns := TrendColumns(sheet, options)).is_trend():
                notes.append(f"skipped sheet {sheet.name!r}: it contains no trend table")
                continue
            reader = ReadingsReader(columns, notes)
            series = build_series(reader.read_groups(), machine, options, notes)
            if not series and (columns.has_statistics or "tag" in columns.keys):
                cause = f"the table has no row with a time and a level: {'; '.join(notes[:6])}"
                raise InputError(cause, "Name a level, as in --column velocity_rms=NAME.")
            if series and not reader.is_dated:
                saved = path.stat().st_mtime_ns // SECOND * SECOND
                _shift_times(series, saved - max(int(item.times[-1]) for item in series))
                trends.undated += [] if options.start else [path]
            parts += [(sheet.name or path.stem, item) for item in series]
    trends.notes += [f"{path}: {note}" for note in notes]
    return parts


def _shift_times(series: list[Series], shift: int) -> None:
    for item in series:
        check_time(int(item.times[0]) + shift)
        check_time(int(item.times[-1]) + shift)
        item.times = item.times + shift


def _rename_conflicting_parts(parts: Parts) -> list[Series]:
    """Make separate sensors of sheets or files that disagree. The others continue each other."""
    by_sensor: dict[tuple[str, str], Parts] = defaultdict(list)
    for name, series in parts:
        by_sensor[series.machine, series.sensor].append((name, series))
    for (_, sensor), group in by_sensor.items():
        if any(a[0] != b[0] and _is_conflict(a[1], b[1]) for a, b in combinations(group, 2)):
            for name, series in group:
                series.sensor = name if sensor == DEFAULT_SENSOR else f"{name}-{sensor}"
                check_name("sensor", series.sensor)
    return [series for group in by_sensor.values() for _, series in group]


def _is_conflict(first: Series, second: Series) -> bool:
    if first.times[-1] <= second.times[0] or second.times[-1] <= first.times[0]:
        return False
    _, left, right = np.intersect1d(first.times, second.times, True, return_indices=True)
    is_equal = np.allclose(first.values[left], second.values[right], 1e-3, equal_nan=True)
    return first.regime == second.regime and not (len(left) and is_equal)


def _select_sensors(series: list[Series], options: InputOptions) -> list[Series]:
    names = list(dict.fromkeys(item.sensor for item in series))
    if selected := {name.casefold() for name in options.channels}:
        if unknown := selected - {name.casefold() for name in names}:
            cause = f"the trend table has no sensor {min(unknown)!r}"
            raise InputError(cause, f"It has {format_list(names)}.")
        series = [item for item in series if item.sensor.casefold() in selected]
    if options.sensor and len({item.sensor for item in series}) > 1:
        cause = f"--sensor names one sensor, but the trend table has {format_list(names)}"
        raise InputError(cause, "Select one with --channel.")
    sensors: dict[str, set[str]] = defaultdict(set)
    for item in series:
        item.sensor = options.sensor or item.sensor
        sensors[item.machine].add(item.sensor)
        if len(sensors[item.machine]) > MAX_SENSORS:
            fix = "Name the machines' column with --column machine=NAME, or select with --channel."
            raise InputError(f"the table has over {MAX_SENSORS} sensors of {item.machine}", fix)
    return series
