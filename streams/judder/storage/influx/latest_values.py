"""The newest value of some columns of the live run's rows, for every sensor."""

from collections.abc import Iterable
from typing import NamedTuple

from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import LIVE_RUN
from judder.storage.influx.trends import SensorKey


class LatestValue(NamedTuple):
    """A value of a column, and the time of its row in ns."""

    time: int
    value: float | str


def query_latest_values(
    db: InfluxDatabase, columns: Iterable[str], start: int, end: int
) -> dict[SensorKey, dict[str, LatestValue]]:
    """Return each sensor's last value of each of `columns` from `start` to `end`.

    The names of `columns` become part of the query, so they must not come from a user.
    """
    values: dict[SensorKey, dict[str, LatestValue]] = {}
    for column in columns:
        # With one selector and no other column, InfluxDB reads only the last point of each series.
        query = (
            f'SELECT last("{column}") FROM "health" WHERE "run" = $run '
            'AND time >= $start AND time <= $end GROUP BY "machine", "sensor"'
        )
        for row in db.query(query, {"run": LIVE_RUN, "start": start, "end": end}):
            sensor_values = values.setdefault((row["machine"], row["sensor"]), {})
            sensor_values[column] = LatestValue(row["time"], row["last"])
    return values
