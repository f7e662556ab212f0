"""Each sensor's watermark, which follows from two kinds of point in `rollup_log`.

A progress point has the time at which its pass read the log. An invalidation has the time at which
its lease ends, and lowers the watermark until a later pass has consumed it. All of these times are
on InfluxDB's clock. The fields that dashboards read are in ms.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from judder.records.times import HOUR, MILLISECOND
from judder.storage.influx.client import InfluxDatabase, QueryRow
from judder.storage.influx.rollups.layout import (
    SensorKey,
    build_sensor_filter,
    encode_sensor_point,
    floor_time,
    get_sensor_key,
)

ROLLUP_LOG = "rollup_log"
_RECENT_PROGRESS_AGE = 2 * HOUR  # a running worker writes every sensor's progress each hour
_MAX_FILTERED_SENSORS = 100


class Progress(NamedTuple):
    """How far one sensor is rolled up. Times are in ns."""

    cursor: int = 0  # every row before this time is in the rollups
    rolled_until: int = 0  # so is every row before this hour that existed at `checked_at`
    checked_at: int = 0
    is_invalidated: bool = False  # whether an invalidation is later than `checked_at`

    @property
    def watermark(self) -> int:
        """The start of the first hour whose rollups may be missing or out of date."""
        return floor_time(self.cursor)


def encode_progress(key: SensorKey, cursor: int, rolled_until: int, checked_at: int) -> bytes:
    fields = {
        "cursor": cursor,
        "rolled_until": rolled_until // MILLISECOND,
        "checked_at": checked_at // MILLISECOND,
    }
    return encode_sensor_point(ROLLUP_LOG, key, fields, checked_at)


def encode_invalidation(key: SensorKey, start: int, lease_end: int) -> bytes:
    """Encode that the sensor's rows from the hour at `start` on may change until `lease_end`."""
    return encode_sensor_point(ROLLUP_LOG, key, {"invalid_from": start // MILLISECOND}, lease_end)


def query_progress(db: InfluxDatabase, sensors: Collection[SensorKey]) -> dict[SensorKey, Progress]:
    """Return the progress of each of `sensors`, lowered by its pending invalidations."""
    selection = 'last("cursor") AS "cursor", "rolled_until"'
    rows = query_log(db, selection, sensors, db.get_server_time() - _RECENT_PROGRESS_AGE)
    rows |= query_log(db, selection, [key for key in sensors if key not in rows], 0)
    progress = dict.fromkeys(sensors, Progress()) | {
        key: Progress(row["cursor"], (row["rolled_until"] or 0) * MILLISECOND, row["time"])
        for key, row in rows.items()
    }
    for key, start in _query_pending_invalidations(db, progress).items():
        cursor, rolled_until, checked_at, _ = progress[key]
        progress[key] = Progress(min(cursor, start), min(rolled_until, start), checked_at, True)
    return progress


def query_invalid_starts(
    db: InfluxDatabase, sensors: Collection[SensorKey], after: int
) -> dict[SensorKey, int]:
    """Return the earliest invalid hour of each sensor that has a lease which ends after `after`."""
    rows = query_log(db, 'min("invalid_from")', sensors, after)
    return {key: row["min"] * MILLISECOND for key, row in rows.items()}


def _query_pending_invalidations(
    db: InfluxDatabase, progress: Mapping[SensorKey, Progress]
) -> dict[SensorKey, int]:
    oldest_check = min((item.checked_at for item in progress.values()), default=0)
    sensors_by_check: dict[int, list[SensorKey]] = {}
    for key, row in query_log(db, 'last("invalid_from")', progress, oldest_check).items():
        if row["time"] > progress[key].checked_at:
            sensors_by_check.setdefault(progress[key].checked_at, []).append(key)
    return {
        key: start
        for checked_at, sensors in sensors_by_check.items()
        for key, start in query_invalid_starts(db, sensors, checked_at).items()
    }


def query_log(
    db: InfluxDatabase,
    selection: str,
    sensors: Collection[SensorKey],
    after: int,
    field_filter: str = "",
) -> dict[SensorKey, QueryRow]:
    """Return the aggregate `selection` of each sensor's points that are later than `after`."""
    if not sensors:
        return {}
    where, params = f"time > $after {field_filter}", dict[str, str]()
    if len(sensors) <= _MAX_FILTERED_SENSORS:
        sensor_filter, params = build_sensor_filter(sensors)
        where += f" AND {sensor_filter}"
    rows = db.query(
        f'SELECT {selection} FROM "{ROLLUP_LOG}" WHERE {where} GROUP BY "machine", "sensor"',
        {**params, "after": after},
    )
    selected = set(sensors)
    return {key: row for row in rows if (key := get_sensor_key(row)) in selected}
