"""One pass over some sensors, which rolls up their complete hours and advances their watermarks."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched

from judder.errors import JudderError
from judder.records.times import DAY
from judder.storage.influx.client import InfluxDatabase, InfluxUnavailableError
from judder.storage.influx.line_protocol import LIVE_RUN
from judder.storage.influx.rollups.aggregation import RowSelection
from judder.storage.influx.rollups.invalidation import ROLLUP_DELAY
from judder.storage.influx.rollups.layout import (
    ROW_COLUMN,
    SensorKey,
    floor_time,
    get_sensor_key,
    write_points,
)
from judder.storage.influx.rollups.progress import (
    encode_progress,
    query_invalid_starts,
    query_progress,
)
from judder.storage.influx.rollups.storing import store_rollups

SENSORS_PER_BATCH = 50
_SENSOR_DAYS_PER_STEP = 50
log = logging.getLogger("judder")


def list_live_sensors(db: InfluxDatabase) -> list[SensorKey]:
    """Return the sensors that have a live row, sorted."""
    series = db.list_series("health", run=LIVE_RUN)
    return sorted({get_sensor_key(tags) for tags in series})


def build_rollups(
    db: InfluxDatabase, sensors: Sequence[SensorKey], now: int
) -> dict[SensorKey, int]:
    """Roll up the rows of every hour that ended `ROLLUP_DELAY` before `now`, on InfluxDB's clock.

    An interrupted pass is continued by the next. Returns the time of the first row that it has
    rolled up, for each sensor that has one.
    """
    limit = floor_time(now - ROLLUP_DELAY)
    progress = query_progress(db, sensors)
    # A dashboard takes the lowest watermark of a machine, so each sensor needs one from the start.
    new_sensors = [key for key, item in progress.items() if not item.checked_at]
    write_points(db, [encode_progress(key, 0, 0, now) for key in new_sensors])

    due = {
        key: item.cursor
        for key, item in progress.items()
        if item.is_invalidated or item.rolled_until < limit
    }
    leased_starts = query_invalid_starts(db, due, now)
    first_times: dict[SensorKey, int] = {}
    for batch in batched(due, SENSORS_PER_BATCH, strict=False):
        limits = {key: min(limit, leased_starts.get(key, limit)) for key in batch}
        try:
            first_times |= _roll_up_batch(db, {key: due[key] for key in batch}, limits, now)
        except InfluxUnavailableError:
            raise
        except JudderError as error:
            log.warning("The rows of %s to %s are not rolled up: %s", batch[0], batch[-1], error)
    return first_times


def _roll_up_batch(
    db: InfluxDatabase, cursors: dict[SensorKey, int], limits: Mapping[SensorKey, int], now: int
) -> dict[SensorKey, int]:
    """Advance each sensor from its cursor to its limit, in steps that skip periods without rows."""
    first_times: dict[SensorKey, int] = {}
    while True:
        next_times = _query_next_row_times(db, cursors.items())
        pending = {key: time for key, time in next_times.items() if time < limits[key]}
        lines = []
        for key, cursor in cursors.items():
            # Without a later row the cursor stays, so rows that arrive in order need no lease.
            cursor = min(next_times.get(key, cursor), limits[key])
            rolled_until = floor_time(cursor) if key in pending else limits[key]
            lines.append(encode_progress(key, cursor, rolled_until, now))
        write_points(db, lines)
        if not pending:
            return first_times
        first_times = pending | first_times

        start = floor_time(min(pending.values()))
        stop = start + max(_SENSOR_DAYS_PER_STEP // len(pending), 1) * DAY
        stop = min(stop, *(limits[key] for key in pending))
        rows = RowSelection(db, [key for key, time in pending.items() if time < stop], start, stop)
        cursors = pending | {key: time + 1 for key, time in store_rollups(rows).items()}


def _query_next_row_times(
    db: InfluxDatabase, cursors: Iterable[tuple[SensorKey, int]]
) -> dict[SensorKey, int]:
    """Return the time of each sensor's first row at or after its cursor, if it has one."""
    statements, params = [], dict[str, object](run=LIVE_RUN)
    for index, ((machine, sensor), cursor) in enumerate(cursors):
        statements.append(
            f'SELECT "{ROW_COLUMN}" FROM "health" WHERE "run" = $run AND "machine" = $m{index} '
            f'AND "sensor" = $s{index} AND time >= $t{index} GROUP BY "machine", "sensor" LIMIT 1'
        )
        params |= {f"m{index}": machine, f"s{index}": sensor, f"t{index}": cursor}
    return {get_sensor_key(row): row["time"] for row in db.query(";".join(statements), params)}
