"""Announcing that live rows are written into hours that may be rolled up already."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from operator import attrgetter, floordiv

from judder.records.results import Row
from judder.records.times import HOUR, MINUTE, SECOND
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.rollups.deletion_lock import check_unlocked
from judder.storage.influx.rollups.layout import SensorKey
from judder.storage.influx.rollups.progress import encode_invalidation

ROLLUP_DELAY = 5 * MINUTE  # after its end, before an hour is rolled up
LEASE_DURATION = 30 * SECOND
# A lease is renewed this long before it ends, which covers the resolution of the server's clock.
_LEASE_MARGIN = 10 * SECOND
_get_time, _get_sensor_key = attrgetter("time"), attrgetter("machine", "sensor")


class RollupInvalidator:
    """Takes leases on the hours that a process writes. Rows of the current hour need none.

    Readers use the rows of a leased hour instead of its rollups, and those are built again once the
    lease has ended. So a crash at any point leaves nothing out of date. Leased rows do not expire.

    Both methods raise `DeletionConflictError` if the rows are being deleted, or may have been while
    the lease was interrupted. The caller must then repeat its writes.
    """

    def __init__(self, db: InfluxDatabase) -> None:
        self._db = db
        self._leased_hours: set[tuple[SensorKey, int]] = set()  # hours since 1970
        self._lease_end = 0

    @contextmanager
    def hold_row_lease(self, rows: Sequence[Row]) -> Iterator[None]:
        """Hold a lease on `rows` while the block writes them."""
        oldest_time = min(map(_get_time, rows), default=None)

        def renew_lease(since: int | None) -> None:
            if oldest_time is not None and oldest_time // HOUR < self._get_open_hour():
                hours = map(floordiv, map(_get_time, rows), repeat(HOUR))
                self._acquire_lease(set(zip(map(_get_sensor_key, rows), hours, strict=True)), since)

        renew_lease(None)
        started_at = self._db.get_server_time() if rows else None
        yield
        renew_lease(started_at)  # the write may have outlasted the lease

    def acquire_sensor_lease(self, sensors: Iterable[SensorKey], start: int) -> Callable[[], None]:
        """Lease all rows of `sensors` from `start` (ns) on, and return a function that renews it.

        The writes before a successful renewal are safe from the expiry.
        """
        sensor_hours = {(key, start // HOUR) for key in sensors}
        checked_at = self._acquire_lease(sensor_hours, None)

        def renew_lease() -> None:
            nonlocal checked_at
            checked_at = self._acquire_lease(sensor_hours, checked_at)

        return renew_lease

    def _get_open_hour(self) -> int:
        """Return the first hour that no pass can be rolling up yet."""
        return (self._db.get_server_time() - ROLLUP_DELAY + _LEASE_MARGIN) // HOUR

    def _acquire_lease(self, sensor_hours: set[tuple[SensorKey, int]], since: int | None) -> int:
        """Lease `sensor_hours`, of which no row may have been locked after `since`, or else now.

        Returns a time at which the lease has at least `_LEASE_MARGIN` left. A lease that was slow
        to store can have ended unseen by any pass, so it is taken again.
        """
        while True:
            now = self._db.get_server_time()
            if now > self._lease_end - _LEASE_MARGIN:
                self._leased_hours, self._lease_end = set(), now + LEASE_DURATION
            if not (new_hours := sensor_hours - self._leased_hours):
                return now
            starts = {key: hour * HOUR for key, hour in sorted(new_hours, reverse=True)}
            self._lease_end += 1  # so that no point overwrites an earlier one
            self._db.write([encode_invalidation(*item, self._lease_end) for item in starts.items()])
            check_unlocked(self._db, starts, since or now)
            self._leased_hours |= new_hours
