"""Computes and stores the rollups of a period, beside or in place of those that it has."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from judder.records.times import HOUR, MINUTE
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.deletion import SeriesDeleter
from judder.storage.influx.rollups.aggregation import (
    BucketKey,
    RowSelection,
    SensorRows,
)
from judder.storage.influx.rollups.layout import (
    CUT_COLUMNS,
    CUT_ROLLUPS,
    HOUR_ROLLUPS,
    LABEL_COLUMNS,
    MINUTE_ROLLUPS,
    WAVEFORM_COLUMN,
    Rollup,
    SensorKey,
    build_sensor_filter,
    encode_cut_rollup,
    encode_hour_rollup,
    encode_minute_rollup,
    floor_time,
    query_stored_rollups,
    write_points,
)
from judder.storage.influx.trends import list_numeric_columns

# A rollup has three values for each column, so those of fewer rows would exceed the rows' size.
MIN_ROWS_FOR_MINUTE_ROLLUPS = 180  # in one hour
_REQUIRED_FIELDS = {CUT_ROLLUPS: "life", MINUTE_ROLLUPS: "rows", HOUR_ROLLUPS: "rows"}
_UNTRENDED_COLUMNS = {"interval", WAVEFORM_COLUMN}


def store_rollups(rows: RowSelection) -> dict[SensorKey, int]:
    """Update the rollups of `rows`, which are whole hours. Return each sensor's last row's time."""
    columns = sorted(list_numeric_columns(rows.db) - _UNTRENDED_COLUMNS)
    labels = (*LABEL_COLUMNS, *CUT_COLUMNS) if "wear" in columns else LABEL_COLUMNS
    last_times: dict[SensorKey, int] = {}
    for part in rows.split():
        rows_by_sensor = part.read_rows(columns, labels)
        _store_part(part, rows_by_sensor)
        last_times |= {key: item.last_time for key, item in rows_by_sensor.items()}
    return last_times


def _store_part(part: RowSelection, rows_by_sensor: Mapping[SensorKey, SensorRows]) -> None:
    """Write the rollups of the rows that were read from `part`.

    The stored rollups are read after the rows. The expiry marks an hour before it deletes its rows,
    so an hour without that mark was read whole, even if another worker's pass overlaps this one.
    """
    db = part.db
    stored = query_stored_rollups(db, HOUR, part.sensors, part.start, part.stop)
    detail_lines, hour_lines, obsolete = [], [], []
    for sensor, rows in rows_by_sensor.items():
        hours = rows.aggregate(HOUR)
        if any("wear" in hour.statistics for hour in hours):
            detail_lines += [encode_cut_rollup(sensor, cut) for cut in rows.aggregate_cuts()]
        for hour in hours:
            old = stored.get((sensor, hour.time))
            is_dense = hour.row_count >= MIN_ROWS_FOR_MINUTE_ROLLUPS
            hour.has_minutes = is_dense or (old is not None and old.has_minutes)
        all_minutes = rows.aggregate(MINUTE) if any(hour.has_minutes for hour in hours) else []
        minutes_by_hour = {
            time: list(group)
            for time, group in groupby(all_minutes, lambda minute: floor_time(minute.time))
        }
        for hour in hours:
            time, old = hour.time, stored.get((sensor, hour.time))
            minutes = minutes_by_hour[time] if hour.has_minutes else []
            if old and not old.has_rows and not _has_as_many_rows(hour, old):
                old_minutes = query_stored_rollups(db, MINUTE, [sensor], time, time + HOUR)
                minutes = [
                    _merge_extremes(old_minutes.get((sensor, item.time)), item) for item in minutes
                ]
                hour = _merge_extremes(old, hour)
            elif old and _has_obsolete_fields(old, hour):
                obsolete.append((sensor, time))
            detail_lines += [encode_minute_rollup(sensor, item) for item in minutes]
            hour_lines.append(encode_hour_rollup(sensor, hour))
    _delete_rollups(db, obsolete)
    write_points(db, detail_lines)
    write_points(db, hour_lines)


def _has_as_many_rows(new: Rollup, old: Rollup) -> bool:
    """Return whether the rows of an expired hour are all back, as after a replay or a promotion."""
    return (
        new.waveform_count >= old.waveform_count
        and new.row_count - new.waveform_count >= old.row_count - old.waveform_count
    )


def _merge_extremes(old: Rollup | None, new: Rollup) -> Rollup:
    """Add the extremes and the further columns of `new` to `old`, whose rows have expired.

    The rows of `new` may be among those of `old`, so the means and counts cannot be combined.
    """
    if old is None:
        return new
    old.row_count, old.rank = max(old.row_count, new.row_count), max(old.rank, new.rank)
    old.running_count = max(old.running_count, new.running_count)
    old.labels = new.labels | old.labels
    for column, item in new.statistics.items():
        known = old.statistics.get(column, item)
        old.statistics[column] = known._replace(
            minimum=min(known.minimum, item.minimum), maximum=max(known.maximum, item.maximum)
        )
    return old


def _has_obsolete_fields(old: Rollup, new: Rollup) -> bool:
    """Return whether a field of `old` or of its minutes could remain after writing `new`.

    InfluxDB merges a new point into an old one. Added rows remove no field, but replaced ones can.
    They can also divide the hour into other cuts.
    """
    if "wear" in old.statistics or old.labels.keys() - new.labels.keys():
        return True
    return any(
        column not in new.statistics
        or new.statistics[column].value_count < item.value_count
        or new.row_count - new.statistics[column].value_count < old.row_count - item.value_count
        for column, item in old.statistics.items()
    )


def _delete_rollups(db: InfluxDatabase, hours: Iterable[BucketKey]) -> None:
    ranges: list[tuple[SensorKey, int, int]] = []
    for key, time in sorted(hours):
        is_adjacent = ranges and (ranges[-1][0], ranges[-1][2]) == (key, time)
        ranges.append((key, ranges.pop()[1] if is_adjacent else time, time + HOUR))
    for key, start, stop in ranges:
        for measurement, field in _REQUIRED_FIELDS.items():
            deleter = SeriesDeleter(db, measurement, field, *build_sensor_filter([key]))
            deleter.delete_period(start, stop)
