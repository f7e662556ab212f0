"""Queries of scoring results. They are of the live run, unless they say otherwise."""

from collections.abc import Mapping

import msgspec

from judder.records.alarm import AlarmChange
from judder.storage.influx.client import InfluxDatabase, QueryRow
from judder.storage.influx.line_protocol import LATE_RUN, LIVE_RUN

# With a single selector, InfluxDB takes the other columns from the selected point.
_LATEST_CONDITIONS_QUERY = """
SELECT last("condition") AS "condition", "sensor", "reason", "fault", "component", "severity",
    "diagnosis", "confidence"
FROM "machine" WHERE "run" = $run AND time >= $start GROUP BY "machine"
"""
_MODEL_IDS_QUERY = """
SELECT "model", "diagnosis_model" FROM "health"
WHERE "run" = $run AND "machine" = $machine AND "sensor" = $sensor AND time = $time
"""
_FIRST_ROWS_QUERY = """
SELECT first("state") FROM "health" WHERE "run" = $run GROUP BY "machine", "sensor"
"""
_NEWEST_ROWS_QUERY = """
SELECT last("state"), "rate" FROM "health" WHERE "run" = $run AND "machine" = $machine GROUP BY *
"""
_ALARM_CHANGES_QUERY = """
SELECT * FROM "alarms" WHERE "run" = $run AND "machine" = $machine AND "id" != ''
ORDER BY time DESC LIMIT 10000
"""
_RECENT_REGIMES_QUERY = """
SELECT "regime" FROM "health" WHERE "run" = $run AND "machine" = $machine
ORDER BY time DESC LIMIT 10000
"""
_REGIME_QUERY = """
SELECT "regime" FROM "health" WHERE "run" = $run AND "machine" = $machine AND "regime" = $regime
ORDER BY time DESC LIMIT 1
"""


def query_latest_conditions(db: InfluxDatabase, start: int) -> dict[str, QueryRow]:
    """Return, by machine, the columns of its latest summary at or after ``start`` (ns)."""
    rows = db.query(_LATEST_CONDITIONS_QUERY, {"run": LIVE_RUN, "start": start})
    return {row.pop("machine"): row for row in rows}


def query_model_ids(db: InfluxDatabase, machine: str, times: Mapping[str, int]) -> list[str]:
    """Return the distinct ids of the models that scored each sensor's row at its time."""
    model_ids = [
        row.get(column)
        for sensor, time in times.items()
        for row in db.query(
            _MODEL_IDS_QUERY, {"run": LIVE_RUN, "machine": machine, "sensor": sensor, "time": time}
        )
        for column in ("model", "diagnosis_model")
    ]
    return list(dict.fromkeys(filter(None, model_ids)))


def query_first_row_times(db: InfluxDatabase) -> dict[str, dict[str, int]]:
    """Return the time of the first row, by machine and sensor."""
    times: dict[str, dict[str, int]] = {}
    for row in db.query(_FIRST_ROWS_QUERY, {"run": LIVE_RUN}):
        times.setdefault(row["machine"], {})[row["sensor"]] = row["time"]
    return times


def query_row_time_range(db: InfluxDatabase, run: str, machine: str) -> tuple[int, int] | None:
    """Return the times of the machine's first and last row in ``run``, if it has any."""
    times = [
        row["time"]
        for selector in ("first", "last")
        for row in db.query(
            f'SELECT {selector}("state") FROM "health" WHERE "run" = $run AND "machine" = $machine',
            {"run": run, "machine": machine},
        )
    ]
    return (times[0], times[-1]) if times else None


def query_newest_row_times(db: InfluxDatabase, machine: str) -> dict[tuple[str, bool], int]:
    """Return the time of the newest row, by sensor and by whether the row is of a waveform."""
    times: dict[tuple[str, bool], int] = {}
    for row in db.query(_NEWEST_ROWS_QUERY, {"run": LIVE_RUN, "machine": machine}):
        key = row["sensor"], row["rate"] is not None
        times[key] = max(row["time"], times.get(key, 0))
    return times


def query_late_row_counts(db: InfluxDatabase) -> dict[str, int]:
    """Return, by machine, the number of late records that no promoted backfill has scored."""
    query = 'SELECT count("state") FROM "health" WHERE "run" = $run GROUP BY "machine"'
    return {row["machine"]: row["count"] for row in db.query(query, {"run": LATE_RUN})}


def query_latest_episode(db: InfluxDatabase, machine: str) -> list[AlarmChange]:
    """Return the changes of the machine's latest episode, oldest first.

    They have no findings, because the database stores those only as text.
    """
    changes: dict[str, AlarmChange] = {}
    for row in reversed(db.query(_ALARM_CHANGES_QUERY, {"run": LIVE_RUN, "machine": machine})):
        fields = {key: value for key, value in row.items() if value is not None}
        fields.pop("findings", None)
        changes[row["id"]] = msgspec.convert(fields, AlarmChange)
    episode = max((change.episode for change in changes.values()), default=None)
    return [change for change in changes.values() if change.episode == episode]


def query_machine_names(db: InfluxDatabase) -> set[str]:
    """Return the machines that have a row or a status.

    Both are needed: a restored backup has statuses and no rows, and Judder 0.1.0 wrote only rows.
    """
    with_rows = db.list_tag_values("health", "machine", run=LIVE_RUN)
    return with_rows | db.list_tag_values("sensor_status", "machine")


def query_sensor_names(db: InfluxDatabase, machine: str) -> set[str]:
    """Return the sensors of ``machine`` that have a row or a status."""
    with_rows = db.list_tag_values("health", "sensor", run=LIVE_RUN, machine=machine)
    return with_rows | db.list_tag_values("sensor_status", "sensor", machine=machine)


def query_worker_prefixes(db: InfluxDatabase) -> set[str]:
    """Return the ``JUDDER_PREFIX`` of every site whose workers have written to this database."""
    return db.list_tag_values("worker", "prefix")


def has_regime(db: InfluxDatabase, machine: str, regime: str) -> bool:
    """Return whether any row of ``machine`` has this regime."""
    return bool(db.query(_REGIME_QUERY, {"run": LIVE_RUN, "machine": machine, "regime": regime}))


def query_recent_regimes(db: InfluxDatabase, machine: str) -> set[str]:
    """Return the regimes of the machine's last 10,000 rows that have one."""
    rows = db.query(_RECENT_REGIMES_QUERY, {"run": LIVE_RUN, "machine": machine})
    return {row["regime"] for row in rows}


def query_backfill_notes(db: InfluxDatabase, prefix: str, run: str) -> dict[str, list[str]]:
    """Return a backfill's encoded journal entries by their ``part`` tag, in time order."""
    query = 'SELECT "note", "part" FROM "backfill" WHERE "prefix" = $prefix AND "run" = $run'
    notes: dict[str, list[str]] = {}
    for row in db.query(query, {"prefix": prefix, "run": run}):
        notes.setdefault(row["part"], []).append(row["note"])
    return notes
