"""The background task that rolls up rows and expires them."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from typing import NoReturn

from judder.errors import JudderError
from judder.records.times import DAY
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.rollups.building import build_rollups, list_live_sensors
from judder.storage.influx.rollups.expiry import expire_rows, expire_statuses
from judder.storage.influx.rollups.layout import floor_time
from judder.storage.influx.rollups.retention import query_row_retention

_MIN_INTERVAL_SECONDS = 30
_INTERVAL_SECONDS_PER_SENSOR = 0.02  # a pass reads every sensor's watermark, even without work
log = logging.getLogger("judder")


class RollupMaintainer:
    """Keeps a database's rollups up to date, and applies its row retention once a day."""

    def __init__(self, db: InfluxDatabase) -> None:
        self._db = db
        self.sensor_count = 0  # in the last pass
        self._expired_before: int | None = None

    def run_pass(self, now: int) -> None:
        """Run one pass at `now`, which is on InfluxDB's clock."""
        db = self._db
        sensors = list_live_sensors(db)
        self.sensor_count = len(sensors)
        starts = build_rollups(db, sensors, now)
        if retention := query_row_retention(db):
            before = floor_time(now - retention, DAY)
            has_expired, self._expired_before = before == self._expired_before, None
            if has_expired:  # only the history that has just been rolled up is left
                expire_rows(db, [key for key, start in starts.items() if start < before], before)
            else:
                expire_rows(db, sensors, before)
                expire_statuses(db, before, now)
            self._expired_before = before


def run_rollups(settings: Settings, is_responsible: Callable[[], bool]) -> NoReturn:
    """Run a pass periodically while `is_responsible()`. Passes of several workers may overlap."""
    last_error = ""
    with closing(InfluxDatabase(settings, timeout=600)) as db:
        maintainer = RollupMaintainer(db)
        while True:
            interval = maintainer.sensor_count * _INTERVAL_SECONDS_PER_SENSOR
            time.sleep(max(interval, _MIN_INTERVAL_SECONDS))
            try:
                if is_responsible():
                    maintainer.run_pass(db.get_server_time())
                last_error = ""
            except JudderError as error:
                if str(error) != last_error:
                    log.warning("Rows could not be rolled up or expired: %s", error)
                last_error = str(error)
