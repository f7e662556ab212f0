"""Collecting the measurements behind a row, and the models that scored it, for `judder export`."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from judder.errors import InputError, JudderError
from judder.records.chunk import SignalRecord
from judder.records.overall_values import OverallValues
from judder.records.silence import SILENCE_LOOKBACK
from judder.records.spectrum import format_series_name
from judder.records.times import SECOND
from judder.registry.topic import Registry
from judder.settings import Settings
from judder.storage.influx.archive import (
    ALL_KINDS,
    ArchivedWindow,
    find_adjacent_windows,
    read_archived_record,
)
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.results import query_model_ids
from judder.storage.influx.statuses import query_clock_shifts
from judder.storage.kafka.history import read_nearest_chunks


class ExportRequest(NamedTuple):
    """The measurements to export."""

    machine: str
    time: int  # ns since 1970
    window_count: int = 1  # of each sensor, ending with the window nearest to `time`
    sensor: str | None = None  # None selects every sensor
    topic: str | None = None  # another chunk topic, which also excludes the archive


class ExportedMeasurements(NamedTuple):
    """The measurements that were found, in time order."""

    chunks_by_sensor: dict[str, list[SignalRecord]]  # with spectra by `format_series_name`
    overall_values: list[OverallValues]


def read_measurements(
    settings: Settings, request: ExportRequest, warn: Callable[[str], None]
) -> ExportedMeasurements:
    """Read from the chunk topic, or from the archive for a sensor with a nearer window there.

    ``warn`` is called if the archive cannot be searched. Raises ``InputError`` if nothing is found.
    """
    chunks_by_sensor: dict[str, list[SignalRecord]] = {}
    overall_values: list[OverallValues] = []
    topic_error = None
    try:
        chunks_by_sensor = read_nearest_chunks(
            settings,
            request.machine,
            request.time,
            request.window_count,
            request.sensor,
            request.topic,
            overall_values,
            _read_clock_shifts(settings, request),
        )
    except InputError as error:
        topic_error = error
    if request.topic is None:
        try:
            with closing(InfluxDatabase(settings)) as db:
                chunks_by_sensor |= _read_nearer_archived_chunks(db, request, chunks_by_sensor)
        except JudderError as error:
            warn(f"The waveform archive could not be searched: {error}")
    if topic_error and not chunks_by_sensor:
        raise topic_error
    return ExportedMeasurements(chunks_by_sensor, overall_values)


def read_plant_version(settings: Settings) -> int:
    """Return the version number of the current plant file, or 0 if there is none."""
    with Registry(settings) as registry:
        return len(registry.view.plants)


def read_model_ids(settings: Settings, machine: str, chunks: Iterable[SignalRecord]) -> list[str]:
    """Return the ids of the models that scored ``chunks``, which are of different sensors."""
    with closing(InfluxDatabase(settings)) as db:
        return query_model_ids(db, machine, {chunk.sensor: chunk.time for chunk in chunks})


def _read_clock_shifts(settings: Settings, request: ExportRequest) -> dict[str, int]:
    try:
        with closing(InfluxDatabase(settings)) as db:
            return query_clock_shifts(db, request.machine, request.time)
    except JudderError:  # the later queries report the outage
        return {}


def _read_nearer_archived_chunks(
    db: InfluxDatabase, request: ExportRequest, topic_chunks: Mapping[str, list[SignalRecord]]
) -> dict[str, list[SignalRecord]]:
    """Read the archived windows of each sensor whose ``topic_chunks`` are not at least as near."""
    machine, time, window_count = request.machine, request.time, request.window_count
    chunks_by_sensor = {}
    adjacent = find_adjacent_windows(
        db, machine, request.sensor, time, window_count, kinds=ALL_KINDS
    )
    windows_by_series: dict[str, list[ArchivedWindow]] = {}
    for window in chain.from_iterable(adjacent.values()):
        name = format_series_name(window.sensor, window.stream)
        windows_by_series.setdefault(name, []).append(window)
    for sensor, windows in windows_by_series.items():
        nearest = min(windows, key=lambda window: abs(window.time - time))
        distance = abs(nearest.time - time)
        was_in_service = windows[0].time < time + SECOND and distance < SILENCE_LOOKBACK
        is_nearer = sensor not in topic_chunks or distance < abs(
            topic_chunks[sensor][-1].time - time
        )
        if was_in_service and is_nearer:
            selected = windows[: windows.index(nearest) + 1][-window_count:]
            chunks_by_sensor[sensor] = [
                read_archived_record(db, machine, window) for window in selected
            ]
    return chunks_by_sensor
