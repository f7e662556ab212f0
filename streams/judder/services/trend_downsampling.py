"""Reduces a metric's rows in a period to as many points as a chart can show."""

from typing import NamedTuple

from judder.errors import InputError
from judder.records.times import HOUR, MINUTE, format_duration, format_time
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.rollups.reading import RollupReader
from judder.storage.influx.trends import MetricSeries, PointsBySensor

MAX_TREND_POINTS = 1500  # of one sensor
MAX_SCANNED_ROWS = 1_000_000
METRICS_WORSE_WHEN_LOW = ("cv", "battery")
_MIN_ROWS_FOR_ROLLUPS = 50_000  # fewer are quick to scan, which gives the exact time of each peak
_SAMPLED_POINT_COUNT = 300


class MetricTrend(NamedTuple):
    """One metric of a machine over a period. A point is a row, or the worst of a time bucket."""

    points_by_sensor: PointsBySensor
    downsampling_note: str | None  # how the points were selected, if there were too many rows


def check_period(start: int, end: int) -> None:
    if end <= start:
        raise InputError(
            f"the period must end after it starts, got {format_time(start)} to {format_time(end)}"
        )


def read_downsampled_trend(
    db: InfluxDatabase,
    machine: str,
    sensor: str | None,
    metric: str,
    start: int,
    end: int,
    max_scanned_rows: int,
) -> MetricTrend:
    """Read the validated `metric` from the first source that suits the period.

    1. The rollups, if rows have expired, or if they are many and rolled up.
    2. All rows, if they are few.
    3. The worst row of each time bucket, if that scans at most `max_scanned_rows`.
    4. The last row of each time bucket.
    """
    check_period(start, end)
    series = MetricSeries(db, machine, sensor, metric)
    rollups = RollupReader(db, machine, sensor, metric, start, end)
    if rollups.has_rolled_up_rows(_MIN_ROWS_FOR_ROLLUPS) or rollups.expired_ranges:
        return _read_rollups(rollups, metric)
    points_by_sensor = series.query_first_points(start, end, MAX_TREND_POINTS + 1)
    row_rates = [
        MAX_TREND_POINTS / (points[-1].time - points[0].time)
        for points in points_by_sensor.values()
        if len(points) > MAX_TREND_POINTS
    ]
    if not row_rates:
        return MetricTrend(points_by_sensor, None)

    # The requested period can be much longer than the data.
    start = min(points[0].time for points in points_by_sensor.values())
    end = series.query_last_time(start, end)
    if sum(row_rates) * (end - start) <= max_scanned_rows:
        # The buckets are aligned to 1970, so the period can touch one more than it spans.
        microseconds = (end - start) // (MAX_TREND_POINTS - 1) // 1000 + 1
        is_low_worse = metric in METRICS_WORSE_WHEN_LOW
        points_by_sensor = series.query_extreme_points(
            start, end, microseconds, "bottom" if is_low_worse else "top"
        )
        return MetricTrend(points_by_sensor, describe_extremes(metric, microseconds * 1000))
    step = (end - start) // _SAMPLED_POINT_COUNT + 1
    edges = (start + index * step for index in range(_SAMPLED_POINT_COUNT + 1))
    note = f"One row of each {format_duration(step)}; zoom in for peaks"
    return MetricTrend(series.query_sampled_points(edges), note)


def describe_extremes(metric: str, bucket_width: int) -> str:
    extreme = "lowest" if metric in METRICS_WORSE_WHEN_LOW else "highest"
    width = {MINUTE: "minute", HOUR: "hour"}.get(bucket_width) or format_duration(bucket_width)
    return f"The {extreme} of each {width}"


def _read_rollups(rollups: RollupReader, metric: str) -> MetricTrend:
    is_low_worse = metric in METRICS_WORSE_WHEN_LOW
    width, points = rollups.read_extremes(MAX_TREND_POINTS, "min" if is_low_worse else "max")
    return MetricTrend(points, describe_extremes(metric, width) if points else None)
