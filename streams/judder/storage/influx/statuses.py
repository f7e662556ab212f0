"""Queries of the latest status of sensors, machines and workers. All times are in ns."""

import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

import msgspec
import tenacity

from judder.records.silence import SILENCE_LOOKBACK
from judder.records.status import COPIED_ROW_FIELDS, MachineStatus, SensorStatus
from judder.records.times import DAY, MINUTE, SECOND
from judder.storage.influx.client import (
    InfluxDatabase,
    InfluxUnavailableError,
    QueryRow,
)
from judder.storage.influx.line_protocol import LIVE_RUN, encode_statuses
from judder.storage.influx.rollups.layout import get_sensor_key

_READ_ATTEMPTS = 3
_MACHINES_PER_QUERY = 50
_SEARCH_DUTY_CYCLE = 0.01  # the fraction of time spent searching for long silent sensors
_LOCATION_FIELDS = ("site", "line")  # stored as `at_site` and `at_line`
_SENSOR_TAGS = ("machine", "sensor")
_MACHINE_TAGS = ("machine",)
# A row that is timed by its arrival has its status within this time.
_MAX_STATUS_DELAY = MINUTE
_WORKER_TIMEOUT = 30 * SECOND  # three report intervals
_WORKER_LAG_QUERY = """
SELECT last("lag_seconds") AS "lag" FROM "worker"
WHERE "prefix" = $prefix AND time > $start GROUP BY "worker"
"""


class WorkerProgress(NamedTuple):
    """The progress of a site's workers, according to their latest reports."""

    reported_at: int  # the time of the latest report
    lag: int  # the largest lag among the workers that were running at that time
    scored_until: int  # every record that Kafka appended before this time is scored


def query_worker_progress(db: InfluxDatabase, prefix: str, now: int) -> WorkerProgress | None:
    """Return the workers' progress, or None if none has reported in the day before ``now``."""
    reports = db.query(_WORKER_LAG_QUERY, {"prefix": prefix, "start": now - DAY})
    if not reports:
        return None
    reported_at = max(report["time"] for report in reports)
    lags = [
        (report["time"], round(report["lag"] * SECOND))
        for report in reports
        if report["time"] > reported_at - _WORKER_TIMEOUT
    ]
    return WorkerProgress(
        reported_at, max(lag for _, lag in lags), min(sent_at - lag for sent_at, lag in lags)
    )


class SensorStatusReader:
    """Reads the status of every sensor repeatedly, however long it has been silent.

    A query's cost grows with the number of sensors times the period. So older statuses than 30
    days are seldom read, and only for the machines that have a sensor without a recent status.
    """

    def __init__(self, db: InfluxDatabase) -> None:
        self._db = db
        self._statuses: dict[tuple[str, str], SensorStatus] = {}
        self._next_search_at = 0.0  # on the monotonic clock

    def read(self, now: int) -> list[SensorStatus]:
        if time.monotonic() >= self._next_search_at:  # a restore can add old statuses
            self._statuses = self._search_statuses(now)
        else:
            self._statuses |= self._query_since(now - SILENCE_LOOKBACK)
        if not (self._statuses or _has_statuses(self._db)):
            return _derive_statuses_from_rows(self._db, now)[0]
        return [self._statuses[key] for key in sorted(self._statuses)]

    def _search_statuses(self, now: int) -> dict[tuple[str, str], SensorStatus]:
        """Read the last day, and extend the period only for the sensors that it lacks."""
        statuses = self._query_since(now - DAY)
        started_at = time.monotonic()
        keys = set(map(get_sensor_key, self._db.list_series("sensor_status")))
        if len(keys - statuses.keys()) > _MACHINES_PER_QUERY:
            statuses = self._query_since(now - SILENCE_LOOKBACK)
            started_at = time.monotonic()  # every read has the cost of that query
        machines = sorted({machine for machine, _ in keys - statuses.keys()})
        for batch in batched(machines, _MACHINES_PER_QUERY, strict=False):
            statuses |= self._query_since(0, batch)
        self._next_search_at = started_at + (time.monotonic() - started_at) / _SEARCH_DUTY_CYCLE
        return statuses

    def _query_since(
        self, start: int, machines: Sequence[str] = ()
    ) -> dict[tuple[str, str], SensorStatus]:
        statuses = _query_statuses(
            self._db, SensorStatus, "sensor_status", _SENSOR_TAGS, start, machines
        )
        return {(status.machine, status.sensor): status for status in statuses}


def query_sensor_statuses(db: InfluxDatabase, now: int) -> list[SensorStatus]:
    """Return the status of each sensor that has ever sent, including the retired ones."""
    return SensorStatusReader(db).read(now)


def query_sensor_statuses_of_machine(db: InfluxDatabase, machine: str) -> list[SensorStatus]:
    """Return the status of each sensor that ``machine`` has ever had."""
    return _query_statuses(db, SensorStatus, "sensor_status", _SENSOR_TAGS, 0, [machine])


def query_machine_statuses(db: InfluxDatabase, start: int = 0) -> list[MachineStatus]:
    """Return the status of each machine that sent or was retired at or after ``start``."""
    return _query_statuses(db, MachineStatus, "machine_status", _MACHINE_TAGS, start)


def query_clock_shifts(db: InfluxDatabase, machine: str, at: int) -> dict[str, int]:
    """Return, by sensor, the correction that was added to its chunks' times at row time ``at``."""
    where = '"machine" = $machine AND time >= $start AND time <= $end'
    params = {"machine": machine, "start": at - SILENCE_LOOKBACK, "end": at + _MAX_STATUS_DELAY}
    rows = _query_latest_points(db, "sensor_status", ["clock_shift"], _SENSOR_TAGS, where, params)
    return {row["sensor"]: row["clock_shift"] for row in rows if "clock_shift" in row}


def query_learned_limits(db: InfluxDatabase, machine: str, at: int) -> dict[str, str]:
    """Return, by sensor, the field `limits` of its last status up to ``at``, if that has one."""
    where, params = '"machine" = $machine AND time <= $end', {"machine": machine, "end": at}
    rows = _query_latest_points(db, "sensor_status", ["limits"], _SENSOR_TAGS, where, params)
    return {row["sensor"]: row["limits"] for row in rows if "limits" in row}


def create_initial_statuses(db: InfluxDatabase, now: int) -> None:
    """Add statuses to a database that Judder 0.1.0 wrote, so that silent sensors stay listed."""
    if not _has_statuses(db):
        db.write(encode_statuses(*_derive_statuses_from_rows(db, now)))


def _has_statuses(db: InfluxDatabase) -> bool:
    return bool(db.query('SHOW FIELD KEYS FROM "sensor_status"'))


def _query_statuses[Status: (SensorStatus, MachineStatus)](
    db: InfluxDatabase,
    status_type: type[Status],
    measurement: str,
    tags: Sequence[str],
    start: int,
    machines: Sequence[str] = (),
) -> list[Status]:
    names = {f"machine{index}": machine for index, machine in enumerate(machines)}
    machine_filter = " OR ".join(f'"machine" = ${name}' for name in names)
    where = f"time >= $start AND ({machine_filter})" if names else "time >= $start"
    params = {"start": start, **names}
    fields = [name for name in status_type.__struct_fields__ if name not in ("time", *tags)]

    # InfluxDB stores a point field by field, so a query can return a partially written one.
    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(msgspec.ValidationError),
        stop=tenacity.stop_after_attempt(_READ_ATTEMPTS),
        reraise=True,
    )
    def query_complete_points() -> list[Status]:
        rows = _query_latest_points(db, measurement, fields, tags, where, params)
        return [msgspec.convert(row, status_type, strict=False) for row in rows]

    try:
        return query_complete_points()
    except msgspec.ValidationError as error:
        cause = f"InfluxDB returned an incomplete point of {measurement}: {error}"
        raise InfluxUnavailableError(cause) from None


def _derive_statuses_from_rows(
    db: InfluxDatabase, now: int
) -> tuple[list[SensorStatus], list[MachineStatus]]:
    """Build statuses from the latest rows, whose own times stand in for their arrival times."""
    where = '"run" = $run AND time > $start AND time <= $now'
    params = {"run": LIVE_RUN, "start": now - SILENCE_LOOKBACK, "now": now}
    machine_fields = MachineStatus.__struct_fields__[2:]
    machine_rows = _query_latest_points(db, "machine", machine_fields, _MACHINE_TAGS, where, params)
    rows_by_machine = {row["machine"]: row for row in machine_rows}
    sensor_rows = _query_latest_points(db, "health", COPIED_ROW_FIELDS, _SENSOR_TAGS, where, params)
    for row in sensor_rows:
        machine_row = rows_by_machine.get(row["machine"], {})
        row |= {"sampled": row["time"]} | {name: machine_row.get(name) for name in _LOCATION_FIELDS}
    return (
        msgspec.convert(sensor_rows, list[SensorStatus], strict=False),
        msgspec.convert(machine_rows, list[MachineStatus], strict=False),
    )


def _query_latest_points(
    db: InfluxDatabase,
    measurement: str,
    fields: Iterable[str],
    tags: Sequence[str],
    where: str,
    params: Mapping[str, object],
) -> list[QueryRow]:
    """Return the latest point for each combination of ``tags``, without its empty values.

    The query has a single selector, so that all columns come from the same point. With ``last()``
    on each column, the values that the latest point lacks would come from older points.
    """
    columns = ", ".join(
        f'"at_{name}" AS "{name}"' if name in _LOCATION_FIELDS else f'"{name}"'
        for name in fields
        if name != "condition"
    )
    groups = ", ".join(f'"{tag}"' for tag in tags)
    rows = db.query(
        f'SELECT last("condition") AS "condition", {columns} FROM "{measurement}" '
        f"WHERE {where} GROUP BY {groups}",
        params,
    )
    return [{key: value for key, value in row.items() if value not in (None, "")} for row in rows]
