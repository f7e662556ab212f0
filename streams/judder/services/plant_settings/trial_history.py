"""A sensor's history of one column, as the records that the trial of a limit replays.

A year can have millions of rows. But in a rollup bucket whose minimum and maximum lie between the
same two thresholds, every row has the same effect, so a few records with the mean replace them.
Rows are read for the other buckets, as far as a budget allows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from judder.pipeline.limit_replay import build_step_inputs
from judder.pipeline.limits.rules import SignalQuality
from judder.pipeline.persistence.smoothing import MAX_WINDOW
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.rollups.reading import RollupPoint, query_rollups
from judder.storage.influx.row_values import MAX_PERIOD_ROWS, query_row_values
from judder_models.arrays import BoolArray, FloatArray

ROW_BUDGET = 60_000
_ROWS_PER_STATEMENT = 60  # a query statement costs as much time as this many rows
_RECORDS_PER_BUCKET = MAX_WINDOW + 1
_MAX_EXPECTED_PERIOD_ROWS = MAX_PERIOD_ROWS * 9 // 10  # more may arrive between the two queries
_QUALITY_BY_STATE = {
    "running": SignalQuality.VALID,
    "learning": SignalQuality.VALID,
    "sensor_fault": SignalQuality.LOWER_BOUND,  # a clipped signal can raise a condition
}


class ColumnHistory(NamedTuple):
    """The records to replay, in time order, and the buckets that they come from."""

    inputs: NDArray[Any]  # of STEP_INPUT
    values: FloatArray
    buckets: list[RollupPoint]
    estimated_duration: int  # ns in which the mean replaces rows that cross a threshold


def read_column_history(
    db: InfluxDatabase,
    machine: str,
    sensor: str,
    column: str,
    period: tuple[int, int],
    thresholds: Sequence[float],
) -> ColumnHistory:
    """Read ``column`` in enough detail to tell on which side of each of ``thresholds`` it was."""
    width, points_by_sensor = query_rollups(db, machine, sensor, column, *period)
    buckets = points_by_sensor.get(sensor, [])
    starts = np.array([bucket.time for bucket in buckets], np.int64)
    stops = np.minimum(starts // width * width + width, period[1] + 1)
    counts = np.array([bucket.value_count for bucket in buckets], np.int64)
    extremes = np.array([(bucket.minimum, bucket.maximum) for bucket in buckets]).reshape(-1, 2)
    zones = np.searchsorted(np.sort(thresholds), extremes, side="right")
    is_crossing = zones[:, 0] != zones[:, 1]

    is_selected = _select_buckets(counts, extremes[:, 1], is_crossing)
    periods = _merge_periods(starts[is_selected], stops[is_selected], counts[is_selected])
    rows = query_row_values(db, machine, sensor, column, periods)
    row_times = np.array([row.time for row in rows], np.int64)
    qualities = [_QUALITY_BY_STATE.get(row.state or "", SignalQuality.UNUSABLE) for row in rows]
    row_inputs = build_step_inputs(row_times, np.array(qualities, np.int64), None)

    # A selected bucket whose rows have expired is replaced too.
    is_replaced = np.searchsorted(row_times, starts) == np.searchsorted(row_times, stops)
    record_counts = np.minimum(counts, _RECORDS_PER_BUCKET) * is_replaced
    indices = np.repeat(np.arange(len(buckets)), record_counts)  # each record's bucket
    positions = np.arange(len(indices)) - (np.cumsum(record_counts) - record_counts)[indices]
    durations = (stops - starts)[indices] // record_counts[indices]
    bucket_qualities = np.array(
        [*map(_get_bucket_quality, buckets, is_crossing, strict=True)], np.int64
    )
    bucket_inputs = build_step_inputs(
        starts[indices] + positions * durations, bucket_qualities[indices], durations
    )

    inputs = np.concatenate([row_inputs, bucket_inputs], dtype=row_inputs.dtype)
    means = np.array([bucket.mean for bucket in buckets])
    values = np.concatenate([[row.value for row in rows], means[indices]])
    order = np.argsort(inputs["time"], kind="stable")
    estimated_duration = int((stops - starts)[is_replaced & is_crossing].sum())
    return ColumnHistory(inputs[order], values[order], buckets, estimated_duration)


def _select_buckets(
    counts: NDArray[np.int64], maxima: FloatArray, is_crossing: BoolArray
) -> BoolArray:
    """Select the buckets whose rows are read: all, or else the highest that cross a threshold."""
    is_readable: BoolArray = counts <= _MAX_EXPECTED_PERIOD_ROWS
    if counts.sum() <= ROW_BUDGET:
        return is_readable
    candidates = np.flatnonzero(is_crossing & is_readable)
    candidates = candidates[np.argsort(-maxima[candidates], kind="stable")]
    costs = np.cumsum(counts[candidates] + _ROWS_PER_STATEMENT)
    return np.isin(np.arange(len(counts)), candidates[costs <= ROW_BUDGET])


def _merge_periods(
    starts: NDArray[np.int64], stops: NDArray[np.int64], counts: NDArray[np.int64]
) -> list[tuple[int, int]]:
    """Join adjacent buckets into periods that one statement can return."""
    periods: list[tuple[int, int]] = []
    row_count = 0
    for start, stop, count in zip(starts.tolist(), stops.tolist(), counts.tolist(), strict=True):
        row_count += count
        if periods and periods[-1][1] == start and row_count <= _MAX_EXPECTED_PERIOD_ROWS:
            periods[-1] = periods[-1][0], stop
        else:
            periods.append((start, stop))
            row_count = count
    return periods


def _get_bucket_quality(bucket: RollupPoint, is_crossing: bool) -> SignalQuality:
    """A stop lowers the mean, so a bucket that contains one may raise a level but clear none."""
    if not bucket.running_count:
        return SignalQuality.UNUSABLE
    has_stop = bucket.running_count < bucket.value_count
    return SignalQuality.LOWER_BOUND if has_stop and is_crossing else SignalQuality.VALID
