"""Writes rows as a worker does, and computes their rollups naively."""

import time
from itertools import batched, groupby
from statistics import fmean

import pytest

from judder.records.literals import CONDITIONS
from judder.records.results import Results
from judder.records.times import HOUR, MAX_TIME, MILLISECOND
from judder.storage.influx.deletion import SeriesDeleter
from judder.storage.influx.line_protocol import LIVE_RUN, encode_results
from judder.storage.influx.rollups.invalidation import RollupInvalidator
from judder.storage.influx.rollups.layout import get_sensor_key
from judder.storage.influx.rollups.progress import ROLLUP_LOG, encode_invalidation
from judder.storage.influx.rollups.reading import query_rollups
from judder.worker.rollups import RollupMaintainer


def write_unleased_rows(db, rows):
    """Write `rows` as Judder 0.2.0 did."""
    for lines in batched(encode_results(Results(rows), LIVE_RUN), 5000, strict=False):
        assert db.write(lines) == []


def write_leased_rows(db, rows):
    with RollupInvalidator(db).hold_row_lease(rows):
        write_unleased_rows(db, rows)


def run_rollup_pass(db):
    """Run a pass as if the leases had been waited for: it ends them first."""
    now = time.time_ns()
    query = f'SELECT min("invalid_from") FROM "{ROLLUP_LOG}" WHERE time > {now} GROUP BY *'
    if leases := db.query(query):
        db.write(
            [
                encode_invalidation(
                    get_sensor_key(row), row["min"] * MILLISECOND, now - MILLISECOND
                )
                for row in leases
            ]
        )
        deleter = SeriesDeleter(db, ROLLUP_LOG, "invalid_from", "\"machine\" != ''", {})
        deleter.delete_period(now + 1, MAX_TIME)
    RollupMaintainer(db).run_pass(now)


def compute_rollups(rows, column, width=HOUR):
    """Return (time, minimum, mean, maximum, count, condition, running count) of each bucket."""
    rollups = []
    rows = sorted(rows, key=lambda row: row.time)
    for start, group in groupby(rows, lambda row: row.time - row.time % width):
        bucket = list(group)
        values = [
            getattr(row, column, None) or (row.indicators or {}).get(column) for row in bucket
        ]
        if values := [value for value in values if value is not None]:
            condition = max((row.condition for row in bucket), key=CONDITIONS.index)
            running_count = sum(row.state in ("running", "learning") for row in bucket)
            statistics = min(values), fmean(values), max(values), len(values)
            rollups.append((start, *statistics, condition, running_count))
    return rollups


def assert_rollups_match(db, rows, column="rms", max_points=10_000, period=None):
    """Assert that the rollups of one sensor's `rows` are read, and return their width."""
    start, end = period or (0, max(row.time for row in rows) + HOUR)
    machine, sensor = rows[0].machine, rows[0].sensor
    width, points = query_rollups(db, machine, sensor, column, start, end, max_points)
    expected = compute_rollups([row for row in rows if start <= row.time <= end], column, width)
    assert [point.time for point in points[sensor]] == [max(item[0], start) for item in expected]
    for point, item in zip(points[sensor], expected, strict=True):
        assert point[1:4] == pytest.approx(item[1:4], rel=1e-4 if width < HOUR else 1e-12)
        assert point[4:] == item[4:]
    return width
