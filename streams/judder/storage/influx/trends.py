"""Queries of the live run's metrics over time.

Times are in ns, and a period includes both of its ends. A metric is a column of the measurement
``health``. Its name becomes part of the query text, so the caller must have validated it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain, groupby, pairwise
from operator import itemgetter
from time import time_ns
from typing import Any, Literal, NamedTuple

from judder.records.times import DAY, MAX_TIME
from judder.storage.influx.client import InfluxDatabase, QueryRow
from judder.storage.influx.line_protocol import LIVE_RUN

type SensorKey = tuple[str, str]  # machine and sensor
type Side = Literal["until", "after"]
type Order = Literal["ASC", "DESC"]
COMPARISON_ROW_COUNT = 5  # the rows on each side of a repair whose medians are compared
_MAX_MACHINES_PER_QUERY = 200
MAX_SERIES_ROWS = 10_000  # InfluxDB marks a longer series as partial, although it is complete
SHARD_DURATION = 7 * DAY  # InfluxDB's default
_MACHINE_ROWS = 'FROM "health" WHERE "run" = $run AND "machine" = $machine'
_IN_PERIOD = "time >= $start AND time <= $end"
_IS_RUNNING = "(\"state\" = 'running' OR \"state\" = 'learning')"


class MetricPoint(NamedTuple):
    """The value of a metric in one row."""

    time: int
    value: float


type PointsBySensor = dict[str, list[MetricPoint]]


class LevelRow(NamedTuple):
    """The metrics of one row, and what is needed to interpret them."""

    time: int
    values: dict[str, float]  # without the metrics that the row lacks
    unit: str | None
    condition: str | None
    has_waveform: bool
    is_cutting: bool  # whether the row belongs to a machining cut


class TrendRateRow(NamedTuple):
    """The vibration trend in one row."""

    time: int
    trend: str | None
    db_per_day: float


class TemperatureRow(NamedTuple):
    """The temperature in one row, and the machine's operating state."""

    time: int
    state: str | None
    temperature: float  # °C


class MetricSeries:
    """Queries one metric of a machine, for one ``sensor`` or, without it, for each sensor."""

    def __init__(self, db: InfluxDatabase, machine: str, sensor: str | None, metric: str) -> None:
        self._db, self._column = db, f'"{metric}"'
        self._source = _MACHINE_ROWS + (' AND "sensor" = $sensor' if sensor else "")
        self._params = {"run": LIVE_RUN, "machine": machine, "sensor": sensor}

    def query_first_points(self, start: int, end: int, limit: int) -> PointsBySensor:
        """Return the first ``limit`` points of each sensor in the period."""
        rows = []
        for offset in range(0, limit, MAX_SERIES_ROWS):
            page = f"LIMIT {min(limit - offset, MAX_SERIES_ROWS):d} OFFSET {offset:d}"
            rows += self._query_period(self._column, start, end, f'GROUP BY "sensor" {page}')
        return _group_points(rows)

    def query_last_time(self, start: int, end: int) -> int:
        """Return the time of the last point in the period, which must contain one."""
        rows = self._query_period(self._column, start, end, "ORDER BY time DESC LIMIT 1")
        return int(rows[0]["time"])

    def query_extreme_points(
        self, start: int, end: int, bucket_microseconds: int, selector: Literal["top", "bottom"]
    ) -> PointsBySensor:
        """Return each sensor's highest or lowest point in each time bucket of the period."""
        grouping = f'GROUP BY time({bucket_microseconds:d}u), "sensor"'
        rows = self._query_period(f"{selector}({self._column}, 1)", start, end, grouping)
        return _group_points(rows)

    def query_sampled_points(self, bucket_edges: Iterable[int]) -> PointsBySensor:
        """Return each sensor's last point in each bucket, without scanning the other points."""
        edges = {f"t{index}": time for index, time in enumerate(bucket_edges)}
        statements = (
            f'SELECT {self._column} AS "value" {self._source} AND time >= ${start} '
            f'AND time < ${end} GROUP BY "sensor" ORDER BY time DESC LIMIT 1'
            for start, end in pairwise(edges)
        )
        return _group_points(self._db.query(";".join(statements), {**self._params, **edges}))

    def _query_period(
        self, expression: str, start: int, end: int, clauses: str
    ) -> list[dict[str, Any]]:
        query = f'SELECT {expression} AS "value" {self._source} AND {_IN_PERIOD} {clauses}'
        return self._db.query(query, {**self._params, "start": start, "end": end})


def list_search_periods(start: int, end: int, order: Order) -> list[tuple[int, int]]:
    """Return the periods to try in turn for the first points in `order`; the last is the whole.

    InfluxDB opens every shard of a query's period, even if the first one satisfies its LIMIT.
    """
    if order == "ASC":
        nearest = start, min(start + SHARD_DURATION, end)
    else:
        nearest = max(min(end, time_ns()) - SHARD_DURATION, start), end
    return list(dict.fromkeys([nearest, (start, end)])) if start <= end else []


def list_numeric_columns(db: InfluxDatabase) -> set[str]:
    """Return the float columns that any row has or had, if their names are safe in a query."""
    rows = db.query('SHOW FIELD KEYS FROM "health"')
    names = [row["fieldKey"] for row in rows if row["fieldType"] == "float"]
    rollup_fields = (row["fieldKey"] for row in db.query('SHOW FIELD KEYS FROM "health_1h"'))
    names += [field.removesuffix("_max") for field in rollup_fields if field.endswith("_max")]
    return {name for name in names if name.replace("_", "").isalnum()}


def query_latest_rows(
    db: InfluxDatabase, machine: str, metrics: Iterable[str]
) -> dict[str, list[LevelRow]]:
    """Return the newest row of each sensor, as a list of one."""
    return _query_level_rows(db, machine, metrics, "", {}, (0, MAX_TIME), "DESC", 1)


def query_running_rows(
    db: InfluxDatabase,
    machine: str,
    metrics: Iterable[str],
    *,
    regime: str | None,
    side: Side,
    time: int,
    limit: int,
) -> dict[str, list[LevelRow]]:
    """Return each sensor's last ``limit`` rows until ``time``, or its first ones after it.

    Only rows in which the machine ran count, and with a ``regime`` only the rows of that regime.
    """
    filters = f"AND {_IS_RUNNING}" + (' AND "regime" = $regime' if regime else "")
    order: Order = "DESC" if side == "until" else "ASC"
    period = (0, time) if side == "until" else (time + 1, MAX_TIME)
    return _query_level_rows(
        db, machine, metrics, filters, {"regime": regime}, period, order, limit
    )


def query_peak_severity(
    db: InfluxDatabase, machine: str, start: int, end: int | None = None
) -> MetricPoint | None:
    """Return the machine's highest severity from ``start`` on, or None if it has none."""
    period = "time >= $start" if end is None else _IN_PERIOD
    rows = db.query(
        'SELECT max("severity") FROM "machine" '
        f'WHERE "run" = $run AND "machine" = $machine AND {period}',
        {"run": LIVE_RUN, "machine": machine, "start": start, "end": end},
    )
    return MetricPoint(rows[0]["time"], rows[0]["max"]) if rows else None


def query_last_trend_rates(
    db: InfluxDatabase, machines: Sequence[str], start: int, end: int
) -> dict[SensorKey, TrendRateRow]:
    """Return the last row of the period that has a trend rate, for each sensor of ``machines``."""
    rows = _query_last_rows(db, 'last("trend_rate"), "trend"', machines, start, end)
    return {key: TrendRateRow(row["time"], row["trend"], row["last"]) for key, row in rows}


def query_last_temperatures(
    db: InfluxDatabase, machines: Sequence[str], start: int, end: int
) -> dict[SensorKey, TemperatureRow]:
    """Return the last row of the period that has a temperature, for each sensor of ``machines``."""
    rows = _query_last_rows(db, 'last("temperature"), "state"', machines, start, end)
    return {key: TemperatureRow(row["time"], row["state"], row["last"]) for key, row in rows}


def _query_last_rows(
    db: InfluxDatabase, columns: str, machines: Sequence[str], start: int, end: int
) -> Iterator[tuple[SensorKey, dict[str, Any]]]:
    for batch in batched(machines, _MAX_MACHINES_PER_QUERY, strict=False):
        names = {f"m{index}": machine for index, machine in enumerate(batch)}
        machine_filter = " OR ".join(f'"machine" = ${parameter}' for parameter in names)
        query = (
            f'SELECT {columns} FROM "health" WHERE "run" = $run AND ({machine_filter}) '
            f'AND {_IN_PERIOD} GROUP BY "machine", "sensor"'
        )
        for row in db.query(query, {**names, "run": LIVE_RUN, "start": start, "end": end}):
            yield (row["machine"], row["sensor"]), row


def _query_level_rows(
    db: InfluxDatabase,
    machine: str,
    metrics: Iterable[str],
    filters: str,
    params: Mapping[str, object],
    period: tuple[int, int],
    order: Order,
    limit: int,
) -> dict[str, list[LevelRow]]:
    """Return each sensor's first `limit` rows of `period` in `order`."""
    metrics = list(metrics)
    columns = ", ".join(
        f'"{name}"' for name in (*metrics, "unit", "condition", "rate", "cut", "life")
    )
    sensors = sorted(db.list_tag_values("health", "sensor", run=LIVE_RUN, machine=machine))
    rows: dict[str, list[QueryRow]] = {sensor: [] for sensor in sensors}
    for start, end in list_search_periods(*period, order):
        incomplete = (sensor for sensor in sensors if len(rows[sensor]) < limit)
        if not (names := {f"s{index}": sensor for index, sensor in enumerate(incomplete)}):
            break
        sensor_filter = " OR ".join(f'"sensor" = ${name}' for name in names)
        results = db.query(
            f"SELECT {columns} {_MACHINE_ROWS} AND ({sensor_filter}) AND {_IN_PERIOD} {filters} "
            f'GROUP BY "sensor" ORDER BY time {order} LIMIT {limit:d}',
            {**params, **names, "run": LIVE_RUN, "machine": machine, "start": start, "end": end},
        )
        rows |= {key: list(group) for key, group in groupby(results, itemgetter("sensor"))}
    rows_by_sensor: dict[str, list[LevelRow]] = {}
    for row in chain.from_iterable(rows.values()):
        level_row = LevelRow(
            time=row["time"],
            values={name: row[name] for name in metrics if row[name] is not None},
            unit=row["unit"],
            condition=row["condition"],
            has_waveform=row["rate"] is not None,
            is_cutting=bool(row["cut"] or row["life"]),
        )
        rows_by_sensor.setdefault(row["sensor"], []).append(level_row)
    return rows_by_sensor


def _group_points(rows: Iterable[Mapping[str, Any]]) -> PointsBySensor:
    points: PointsBySensor = {}
    for row in rows:
        points.setdefault(row["sensor"], []).append(MetricPoint(row["time"], row["value"]))
    return points
