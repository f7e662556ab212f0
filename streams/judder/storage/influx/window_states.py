"""Queries for the operating state in which a sensor's windows were measured."""

from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import LIVE_RUN

_WINDOW_ROWS = (
    'SELECT "state" FROM "health" WHERE "run" = $run AND "machine" = $machine '
    'AND "sensor" = $sensor AND "rate" > 0'
)


def query_window_state(db: InfluxDatabase, machine: str, sensor: str, time: int) -> str | None:
    """Return the state in the row of the window at ``time``, or None if it has no row."""
    parameters = {"run": LIVE_RUN, "machine": machine, "sensor": sensor, "at": time}
    rows = db.query(f"{_WINDOW_ROWS} AND time = $at", parameters)
    return str(rows[0]["state"]) if rows else None


def query_last_running_time(
    db: InfluxDatabase, machine: str, sensor: str, until: int
) -> int | None:
    """Return the time of the last window up to ``until`` in which the machine ran, if any."""
    rows = db.query(
        f"{_WINDOW_ROWS} AND (\"state\" = 'running' OR \"state\" = 'learning') "
        "AND time <= $at ORDER BY time DESC LIMIT 1",
        {"run": LIVE_RUN, "machine": machine, "sensor": sensor, "at": until},
    )
    return int(rows[0]["time"]) if rows else None
