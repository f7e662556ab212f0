"""Deletes the live rows and the statuses that are older than the site's retention."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, groupby
from typing import NamedTuple

from judder.records.silence import SILENCE_LOOKBACK
from judder.records.times import DAY, HOUR
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.deletion import SeriesDeleter
from judder.storage.influx.line_protocol import FieldValue
from judder.storage.influx.rollups.aggregation import BucketKey, RowSelection
from judder.storage.influx.rollups.alarm_periods import EPISODE_MARGIN, AlarmPeriods
from judder.storage.influx.rollups.building import SENSORS_PER_BATCH
from judder.storage.influx.rollups.deletion_lock import DeletionLock
from judder.storage.influx.rollups.invalidation import LEASE_DURATION
from judder.storage.influx.rollups.layout import (
    HOUR_ROLLUPS,
    SensorKey,
    build_sensor_filter,
    encode_sensor_point,
    floor_time,
    get_sensor_key,
    write_points,
)
from judder.storage.influx.rollups.progress import (
    ROLLUP_LOG,
    Progress,
    encode_invalidation,
    query_progress,
)

_STEP_DURATION = 7 * DAY
# The measurements of which only each series' newest point matters, with a field of that point.
_STATUS_FIELDS = {"sensor_status": "condition", "machine_status": "condition", ROLLUP_LOG: "cursor"}


class _HourState(NamedTuple):
    """What an hour rollup says of its rows."""

    row_count: int
    has_rows: bool
    is_final: bool

    def has_counted(self, row_count: int) -> bool:
        """Return whether the rollup includes the `row_count` rows that are stored."""
        return row_count == self.row_count or (row_count < self.row_count and not self.has_rows)


def expire_rows(db: InfluxDatabase, sensors: Iterable[SensorKey], before: int) -> None:
    """Delete the rows of `sensors` in the hours that ended by `before` and are rolled up.

    The rows around alarms stay. So do a sensor's first hour, by which a backfill knows whether it
    has the whole history, and its last day, which may yet turn out to precede an alarm.
    """
    for batch in batched(sensors, SENSORS_PER_BATCH, strict=False):
        progress = query_progress(db, batch)
        limits = {
            key: min(floor_time(before), item.watermark - EPISODE_MARGIN)
            for key, item in progress.items()
        }
        start = 0
        while (start := _query_first_pending_hour(db, batch, start, max(limits.values()))) >= 0:
            stop = min(start + _STEP_DURATION, max(limits.values()))
            _expire_step(RowSelection(db, batch, start, stop), limits, progress)
            start = stop


def expire_statuses(db: InfluxDatabase, before: int, now: int) -> None:
    """Delete the statuses before `before`, except the recent ones and the last of each series."""
    before = min(before, now - SILENCE_LOOKBACK)
    for measurement, field in _STATUS_FIELDS.items():
        first_times, last_times = (
            {
                (row["machine"], row["sensor"]): row["time"]
                for row in db.query(
                    f'SELECT {selector}("{field}") FROM "{measurement}" '
                    'GROUP BY "machine", "sensor"'
                )
            }
            for selector in ("first", "last")
        )
        keys_by_stop = defaultdict(list)
        for key, first_time in first_times.items():
            if first_time < (stop := min(before, last_times.get(key, first_time))):
                keys_by_stop[stop].append(key)
        for stop, keys in keys_by_stop.items():
            for batch in batched(keys, SENSORS_PER_BATCH, strict=False):
                deleter = SeriesDeleter(db, measurement, field, *build_sensor_filter(batch))
                deleter.delete_period(0, stop)


def query_expired_row_counts(rows: RowSelection) -> dict[BucketKey, int]:
    """Return how many live rows each expired hour of the sensors and the period of `rows` had."""
    return {key: hour.row_count for key, hour in _query_hours(rows, 'AND "has_rows" = false')}


def _expire_step(
    rows: RowSelection, limits: Mapping[SensorKey, int], progress: Mapping[SensorKey, Progress]
) -> None:
    """Expire `rows` before the `limits`, which follow from `progress`. Repeating it is harmless.

    1. Compare the number of rows in each hour with its rollup. A difference means that rows were
       written without a lease, so have the hour rolled up again.
    2. Select the hours to keep.
    3. Lock the others, and skip each sensor whose rows may have changed since `progress` was read.
    4. Mark the hours as having no rows, so that readers use their rollups, and delete the rows.
    5. Mark the hours as final.
    """
    db = rows.db
    stored = dict(_query_hours(rows))
    counts = rows.count_rows_by_hour()
    hours = {
        key: hour for key, hour in stored.items() if key[1] < limits[key[0]] and not hour.is_final
    }
    outdated = {
        key
        for key, count in counts.items()
        if key[1] < limits[key[0]] and not (key in stored and stored[key].has_counted(count))
    }
    lease_end = db.get_server_time() + LEASE_DURATION
    first_outdated = dict(sorted(outdated, reverse=True))
    write_points(db, [encode_invalidation(*item, lease_end) for item in first_outdated.items()])

    first_times = RowSelection(db, rows.sensors, 0, rows.stop).query_first_times()
    retained = {(key, floor_time(time)) for key, time in first_times.items()}
    for machine, keys in groupby(sorted(hours), lambda key: key[0][0]):
        periods = AlarmPeriods(db, machine, rows.start, rows.stop)
        retained.update(key for key in keys if periods.is_retained(key[1], hours[key].row_count))
    verified = hours.keys() - outdated
    expired = {key for key in verified if key not in retained or key not in counts}
    _update_hours(db, verified - expired, {"is_final": True})

    for (start, stop), sensors in _group_ranges(expired, counts.keys() - expired).items():
        lock = DeletionLock(db, sensors, stop)
        unchanged = {
            key
            for key, item in query_progress(db, sensors).items()
            if item.checked_at == progress[key].checked_at  # or another pass has consumed leases
            and item.watermark >= max(stop, min(stop, limits[key]) + EPISODE_MARGIN)
        }
        deleted = [key for key in expired if key[0] in unchanged and start <= key[1] < stop]
        if deleted:
            _update_hours(db, deleted, {"has_rows": False})
            lock.delete_rows(unchanged, start)
            _update_hours(db, deleted, {"is_final": True})
        lock.release()


def _group_ranges(
    expired: set[BucketKey], remaining: set[BucketKey]
) -> dict[tuple[int, int], list[SensorKey]]:
    """Return the ranges that cover the `expired` hours and no `remaining` one, with their sensors.

    A deletion is slow, so sensors share a range where they can.
    """
    times = {time for _, time in expired}
    sensors_by_range = defaultdict(list)
    for sensor, keys in groupby(sorted(expired | remaining), lambda key: key[0]):
        start, has_expired = min(times, default=0), False
        for key in keys:
            if key in remaining:
                if has_expired:
                    sensors_by_range[start, key[1]].append(sensor)
                start = key[1] + HOUR
            has_expired = key in expired
        if has_expired:
            sensors_by_range[start, max(times) + HOUR].append(sensor)
    return sensors_by_range


def _query_first_pending_hour(
    db: InfluxDatabase, sensors: Sequence[SensorKey], start: int, stop: int
) -> int:
    """Return the start of the first hour of `sensors` in the period that is not final, or -1."""
    rows = RowSelection(db, sensors, start, stop)
    hours = _query_hours(rows, 'AND "is_final" = false', "LIMIT 1") if start < stop else ()
    return min((time for (_, time), _ in hours), default=-1)


def _query_hours(
    rows: RowSelection, field_filter: str = "", limit: str = ""
) -> Iterator[tuple[BucketKey, _HourState]]:
    where, params = build_sensor_filter(rows.sensors)
    for row in rows.db.query(
        f'SELECT "rows", "has_rows", "is_final" FROM "{HOUR_ROLLUPS}" WHERE {where} {field_filter} '
        f"AND time >= $start AND time < $stop GROUP BY * {limit}",
        {**params, "start": rows.start, "stop": rows.stop},
    ):
        state = _HourState(row["rows"] or 0, row["has_rows"], row["is_final"])
        yield (get_sensor_key(row), row["time"]), state


def _update_hours(
    db: InfluxDatabase, hours: Iterable[BucketKey], fields: Mapping[str, FieldValue]
) -> None:
    write_points(db, [encode_sensor_point(HOUR_ROLLUPS, key, fields, time) for key, time in hours])
