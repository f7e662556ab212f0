"""The lock that keeps writers away from the live rows that the expiry is deleting.

InfluxDB has no transactions, so each side writes its own point and only then reads the other's:
the expiry locks and then reads the leases, and a writer takes a lease and then reads the locks.
At least one of them therefore sees the other, and backs off. Times are in ns, on InfluxDB's clock.
"""

from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from judder.records.times import HOUR, MINUTE, SECOND, format_time
from judder.storage.influx.client import InfluxDatabase, InfluxUnavailableError
from judder.storage.influx.deletion import SeriesDeleter
from judder.storage.influx.line_protocol import LIVE_RUN
from judder.storage.influx.rollups.layout import (
    ROW_COLUMN,
    SensorKey,
    build_sensor_filter,
    encode_sensor_point,
    write_points,
)
from judder.storage.influx.rollups.progress import ROLLUP_LOG, query_log

LOCK_DURATION = MINUTE  # so long can the lock of a killed process delay a writer
RENEWAL_INTERVAL_SECONDS = 10.0
_MAX_CLOCK_LAG = 5 * SECOND  # of `get_server_time`
_MAX_DELETION_DURATION = HOUR  # longer than any request's timeout


class DeletionConflictError(InfluxUnavailableError):
    """A write may have overlapped a deletion of the same rows, and must be repeated."""


class DeletionLock:
    """Locks the rows of `sensors` before `stop`, for one call of `delete_rows`.

    Do not release it after an error: InfluxDB may still be deleting, so the lock must time out.
    """

    def __init__(self, db: InfluxDatabase, sensors: Collection[SensorKey], stop: int) -> None:
        self._db, self._sensors, self._stop = db, sensors, stop
        self._locked_at = db.get_server_time()
        self._write_lock(self._locked_at + LOCK_DURATION)

    def delete_rows(self, sensors: Iterable[SensorKey], start: int) -> None:
        """Delete the locked rows of `sensors` from `start` on, and renew the lock meanwhile."""
        db = self._db
        if db.get_server_time() - self._locked_at > LOCK_DURATION // 2:
            raise InfluxUnavailableError("the lock for deleting expired rows has timed out")
        where, params = build_sensor_filter(sensors)
        deleter = SeriesDeleter(
            db, "health", ROW_COLUMN, f'"run" = $run AND {where}', {**params, "run": LIVE_RUN}
        )
        with ThreadPoolExecutor(1) as executor:
            deletion = executor.submit(deleter.delete_period, start, self._stop)
            while wait([deletion], RENEWAL_INTERVAL_SECONDS).not_done:
                with suppress(InfluxUnavailableError):
                    self._write_lock(db.get_server_time() + LOCK_DURATION)
        deletion.result()

    def release(self) -> None:
        """End the lock at a time that has passed for every client."""
        self._write_lock(self._db.get_server_time() - _MAX_CLOCK_LAG)

    def _write_lock(self, end: int) -> None:
        fields = {"locked_before": self._stop, "lock_end": end}
        write_points(
            self._db,
            [
                encode_sensor_point(ROLLUP_LOG, key, fields, self._locked_at)
                for key in self._sensors
            ],
        )


def check_unlocked(db: InfluxDatabase, starts: Mapping[SensorKey, int], since: int) -> None:
    """Raise `DeletionConflictError` if any row from `starts` on was locked after `since`."""
    locks = query_log(
        db,
        'max("locked_before")',
        starts,
        since - _MAX_DELETION_DURATION,
        f'AND "lock_end" > {since:d}',
    )
    for (machine, sensor), lock in locks.items():
        if starts[machine, sensor] < lock["max"]:
            raise DeletionConflictError(
                f"The row retention is deleting the rows of {machine!r}, sensor {sensor!r}, before "
                f"{format_time(lock['max'])}, so new rows of that period must wait."
            )
