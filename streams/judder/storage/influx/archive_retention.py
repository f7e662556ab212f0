"""The periodic expiry of archived windows, which spares those that show a repair."""

import logging
import time
from contextlib import closing

from judder.errors import JudderError
from judder.settings import Settings
from judder.storage.influx.archive import expire_archive, list_expired_months, retain_window
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.repairs import query_repairs

_INTERVAL_SECONDS = 3600
log = logging.getLogger("judder")


def apply_archive_retention(db: InfluxDatabase, before: int) -> list[str]:
    """Expire the months that ended by ``before`` (ns), and return them.

    The windows of repairs are retained, because a plant takes years to collect enough for training.
    """
    if list_expired_months(db, before):
        for event, faulty_windows, healthy_windows in query_repairs(db):
            for window in (*faulty_windows, *healthy_windows):
                retain_window(db, event.machine, window, before)
    return expire_archive(db, before)


def run_archive_retention(settings: Settings, retention: int) -> None:
    """Delete the windows older than ``retention`` (ns) every hour. Never returns.

    Every worker runs this, because deleting twice is harmless.
    """
    with closing(InfluxDatabase(settings, timeout=600)) as db:
        while True:
            time.sleep(_INTERVAL_SECONDS)
            try:
                for month in apply_archive_retention(db, max(time.time_ns() - retention, 0)):
                    log.info("Deleted the archived windows that arrived in %s.", month)
            except JudderError as error:
                log.warning("Expired windows could not be deleted from the archive: %s", error)
