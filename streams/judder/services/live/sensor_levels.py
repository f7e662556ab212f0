"""The status and the newest levels of every sensor of a site, read incrementally."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from judder.records.limits import MAX_CLOCK_LEAD
from judder.records.status import SensorStatus
from judder.records.times import DAY
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.latest_values import LatestValue, query_latest_values
from judder.storage.influx.statuses import SensorStatusReader
from judder.storage.influx.trends import SensorKey


class SensorSnapshot(NamedTuple):
    """A sensor's status, and the newest value of each column that it has recently had."""

    status: SensorStatus
    values: dict[str, LatestValue]


class SensorLevelReader:
    """Reads the `columns` of the rows repeatedly, from the oldest row that may be new."""

    def __init__(self, db: InfluxDatabase, columns: Sequence[str]) -> None:
        self._db, self._columns = db, columns
        self._status_reader = SensorStatusReader(db)
        self._snapshots: dict[SensorKey, SensorSnapshot] = {}

    def read(self) -> dict[SensorKey, SensorSnapshot]:
        now, previous = time.time_ns(), self._snapshots
        statuses = {(item.machine, item.sensor): item for item in self._status_reader.read(now)}
        # Rows have their gateway's time, so only a status shows how old a new row may be. A sensor
        # can send its values in separate records, so the search starts at its previous status.
        starts = [
            min(previous[key].status.sampled, status.sampled)
            if key in previous
            else status.sampled - DAY
            for key, status in statuses.items()
            if key not in previous or previous[key].status.sampled != status.sampled
        ]
        values = {}
        if starts:
            values = query_latest_values(self._db, self._columns, min(starts), now + MAX_CLOCK_LEAD)
        self._snapshots = {
            key: SensorSnapshot(
                status, (previous[key].values if key in previous else {}) | values.get(key, {})
            )
            for key, status in statuses.items()
        }
        return self._snapshots
