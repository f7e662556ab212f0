"""Deletes a period of some series, also while InfluxDB flushes its cache to disk.

InfluxDB's DELETE does not see the points that are being flushed. It leaves them, and if a series
has no other point in a shard, it removes the series from that shard's index. That hides all of its
points there, whatever their times are, until the series is written to again or InfluxDB restarts.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise

from judder.records.times import DAY, MAX_TIME
from judder.retry import poll_until
from judder.storage.influx.client import InfluxDatabase, InfluxUnavailableError, ResultSeries
from judder.storage.influx.line_protocol import encode_point
from judder.storage.influx.trends import SHARD_DURATION

type _Period = tuple[int, int]  # the start, and the exclusive stop, in ns

_FIRST_SHARD_START = 4 * DAY  # a Monday
_MAX_ATTEMPTS = 120
_RETRY_INTERVAL_SECONDS = 0.5


class SeriesDeleter:
    """Deletes from the series of `measurement` that the tag condition `where` selects.

    `field` is one that every point has.
    """

    def __init__(
        self,
        db: InfluxDatabase,
        measurement: str,
        field: str,
        where: str,
        params: Mapping[str, object],
    ) -> None:
        self._db, self._measurement, self._field = db, measurement, field
        self._where, self._params = where, params

    def delete_period(self, start: int, stop: int) -> None:
        """Delete the points from `start` to before `stop`, in these steps:

        1. Read one point that must remain of each series in each shard.
        2. Delete, and write that point again if its series has disappeared from its shard.
        3. Repeat step 2 while the period still has points.
        """
        periods = self._list_remaining_periods(start, stop)
        remaining_points = self._query_first_points(periods)

        def try_deletion() -> bool:
            self._db.query(
                f'DELETE FROM "{self._measurement}" WHERE {self._where} '
                "AND time >= $start AND time < $stop",
                {**self._params, "start": start, "stop": stop},
            )
            visible_keys = set(map(_get_shard_series_key, self._query_first_points(periods)))
            hidden = (
                item for item in remaining_points if _get_shard_series_key(item) not in visible_keys
            )
            self._db.write(list(map(self._encode_point, hidden)))
            return not self._query_first_points([(start, stop)])

        if not poll_until(try_deletion, bool, _MAX_ATTEMPTS, _RETRY_INTERVAL_SECONDS):
            raise InfluxUnavailableError(f"InfluxDB has not deleted points of {self._measurement}")

    def _list_remaining_periods(self, start: int, stop: int) -> list[_Period]:
        """Return the parts of the series' shards that lie outside `start` to `stop`."""
        times = [
            series.values[0][0]
            for order in ("ASC", "DESC")
            for series in self._query_first_points([(0, MAX_TIME)], order)
        ]
        if not times:
            return []
        first, last = _floor_to_shard(min(times)), max(times)
        edges = {*range(first, last + SHARD_DURATION + 1, SHARD_DURATION)}
        edges |= {time for time in (start, stop) if first < time <= last}
        return [period for period in pairwise(sorted(edges)) if not start <= period[0] < stop]

    def _query_first_points(
        self, periods: Iterable[_Period], order: str = "ASC"
    ) -> list[ResultSeries]:
        """Return each series' first point in `order` in each of `periods`."""
        statements = ";".join(
            f'SELECT "{self._field}" FROM "{self._measurement}" WHERE {self._where} '
            f"AND time >= {start:d} AND time < {stop:d} GROUP BY * ORDER BY time {order} LIMIT 1"
            for start, stop in periods
        )
        return self._db.query_series(statements, self._params) if statements else []

    def _encode_point(self, series: ResultSeries) -> bytes:
        ((time, value),) = series.values
        return encode_point(self._measurement, series.tags, {self._field: value}, time)


def _floor_to_shard(time: int) -> int:
    return time - (time - _FIRST_SHARD_START) % SHARD_DURATION


def _get_shard_series_key(series: ResultSeries) -> tuple[int, frozenset[tuple[str, str]]]:
    tags = frozenset(item for item in series.tags.items() if item[1])
    return _floor_to_shard(series.values[0][0]), tags
