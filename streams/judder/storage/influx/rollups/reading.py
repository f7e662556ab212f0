"""Reads one column over a long period: from rollups where they are valid, and else from rows.

Times are in ns, and a period includes both of its ends. The name of the column becomes part of the
query text, so the caller must have validated it.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

from judder.records.literals import CONDITIONS, Condition
from judder.records.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND
from judder.storage.influx.client import InfluxDatabase, ResultSeries
from judder.storage.influx.line_protocol import LIVE_RUN
from judder.storage.influx.rollups.aggregation import RowSelection
from judder.storage.influx.rollups.layout import (
    HOUR_ROLLUPS,
    MAX_MINUTE_ROLLUP_SPAN,
    MINUTE_ROLLUPS,
    Rollup,
    SensorKey,
    ceil_time,
    decode_rollup,
    floor_time,
    merge_rollups,
)
from judder.storage.influx.rollups.progress import Progress, query_progress
from judder.storage.influx.trends import MetricPoint, Order, PointsBySensor, list_search_periods

_ROWS = "health"
_MINUTE_WIDTHS = [count * MINUTE for count in range(1, 61) if 60 % count == 0]
_IS_EXPIRED = '"has_rows" = false'


class RollupPoint(NamedTuple):
    """One column of one sensor in one time bucket."""

    time: int  # the start of the bucket, or of the period if that is later
    minimum: float
    mean: float
    maximum: float
    value_count: int  # the number of rows that have the column
    condition: Condition  # the worst
    running_count: int  # the number of rows in which the machine ran


class RollupSeries(NamedTuple):
    """The non-empty buckets of each sensor, in time order."""

    width: int  # of a bucket. The expired rows of an infrequent sensor have one point an hour.
    points_by_sensor: dict[str, list[RollupPoint]]


class _Segment(NamedTuple):
    """The points of one sensor in `measurement`, from `start` to before `stop`."""

    measurement: str
    start: int
    stop: int
    field_filter: str = ""


def query_rollups(
    db: InfluxDatabase,
    machine: str,
    sensor: str | None,
    column: str,
    start: int,
    end: int,
    max_points: int = 10_000,
) -> RollupSeries:
    """Return up to `max_points` buckets of `column`, for one `sensor` or for each sensor."""
    return RollupReader(db, machine, sensor, column, start, end).read_rollups(max_points)


class RollupReader:
    """Reads `column` from `start` to `end`, for one `sensor` or, without it, for each sensor."""

    def __init__(
        self,
        db: InfluxDatabase,
        machine: str,
        sensor: str | None,
        column: str,
        start: int,
        end: int,
    ) -> None:
        self._db, self._machine, self._sensor, self._column = db, machine, sensor, column
        self._start, self._stop = start, end + 1

    @cached_property
    def _progress(self) -> dict[str, Progress]:
        db, machine = self._db, self._machine
        sensors = (
            [self._sensor]
            if self._sensor
            else db.list_tag_values(_ROWS, "sensor", run=LIVE_RUN, machine=machine)
        )
        progress = query_progress(db, [(machine, sensor) for sensor in sorted(sensors)])
        return {sensor: item for (_, sensor), item in progress.items()}

    @cached_property
    def expired_ranges(self) -> dict[str, tuple[int, int]]:
        """The start and stop of each sensor's hours in the period whose rows have expired."""
        return self._query_hour_ranges(_IS_EXPIRED)

    def has_rolled_up_rows(self, min_count: int) -> bool:
        """Return whether the period's hour rollups are current, and cover `min_count` rows."""
        stop = min(self._stop, self._db.get_server_time())
        if any(item.rolled_until < stop - DAY for item in self._progress.values()):
            return False
        return any(
            series.values[0][1] >= min_count
            for period in list_search_periods(self._start, stop - HOUR, "DESC")
            for series in self._query([('sum("rows")', _Segment(HOUR_ROLLUPS, *period))])
        )

    def read_rollups(self, max_points: int) -> RollupSeries:
        width = self._select_width(max_points)
        points = {sensor: self._read_sensor_rollups(sensor, width) for sensor in self._progress}
        return RollupSeries(width, {sensor: items for sensor, items in points.items() if items})

    def read_extremes(
        self, max_points: int, function: Literal["min", "max"]
    ) -> tuple[int, PointsBySensor]:
        """Return the bucket width and each bucket's extreme. This is faster than `read_rollups`."""
        width, select = self._select_width(max_points), min if function == "min" else max
        of_rows = f'{function}("{self._column}")'
        of_rollups = f'{function}("{self._column}_{function}")'
        points: PointsBySensor = {}
        for sensor in self._progress:
            selections = [
                (of_rows if segment.measurement == _ROWS else of_rollups, segment)
                for segment in self._plan_segments(sensor, width)
            ]
            values: dict[int, float] = {}
            grouping = f"GROUP BY time({width // SECOND:d}s) fill(none)"
            for series in self._query(selections, grouping, sensor):
                for bucket_start, value in series.values:
                    time = max(bucket_start, self._start)
                    values[time] = select(value, values[time]) if time in values else value
            if values:
                points[sensor] = [MetricPoint(time, float(values[time])) for time in sorted(values)]
        return width, points

    def _read_sensor_rollups(self, sensor: str, width: int) -> list[RollupPoint]:
        column, buckets = self._column, dict[int, Rollup]()
        for segment in self._plan_segments(sensor, width):
            for rollup in self._read_segment((self._machine, sensor), segment, width):
                # Where segments overlap, the rows are newer than the rollups but may be incomplete.
                if rollup.row_count >= buckets.get(rollup.time, rollup).row_count:
                    buckets[rollup.time] = rollup
        points = []
        for time, times in groupby(sorted(buckets), lambda time: floor_time(time, width)):
            rollup = merge_rollups(max(time, self._start), [buckets[key] for key in times])
            if item := rollup.statistics.get(column):
                condition = CONDITIONS[rollup.rank]
                points.append(RollupPoint(rollup.time, *item, condition, rollup.running_count))
        return points

    def _read_segment(self, key: SensorKey, segment: _Segment, width: int) -> Iterable[Rollup]:
        """Return the rollup of each minute or hour, with only the reader's column."""
        if segment.measurement == _ROWS:
            return (
                rollup
                for part in RowSelection(self._db, [key], segment.start, segment.stop).split()
                for rows in part.read_rows([self._column]).values()
                for rollup in rows.aggregate(_get_resolution(width))
            )
        fields = (f'"{self._column}_{suffix}"' for suffix in ("min", "mean", "max", "count"))
        selection = f'"rows", "running", "rank", {", ".join(fields)}'
        return (
            decode_rollup(dict(zip(series.columns, values, strict=True)))
            for series in self._query([(selection, segment)], sensor=key[1])
            for values in series.values
        )

    def _plan_segments(self, sensor: str, width: int) -> list[_Segment]:
        """Return the segments that together cover the period, with those of rows last."""
        start, stop, resolution = self._start, self._stop, _get_resolution(width)
        valid_start = min(ceil_time(start, resolution), stop)
        valid_stop = min(self._progress[sensor].watermark, floor_time(stop, resolution))
        # Rows give the partial buckets at both ends, unless they have expired.
        head, tail = (start, valid_start), (max(valid_start, valid_stop), stop)
        if resolution == HOUR:
            segments = [
                _Segment(HOUR_ROLLUPS, valid_start, valid_stop),
                _Segment(HOUR_ROLLUPS, floor_time(start), valid_start, _IS_EXPIRED),
                _Segment(HOUR_ROLLUPS, *tail, _IS_EXPIRED),
            ]
        else:
            segments = self._plan_minute_segments(sensor, valid_start, valid_stop)
        segments += [_Segment(_ROWS, *head), _Segment(_ROWS, *tail)]
        return [segment for segment in segments if segment.start < segment.stop]

    def _plan_minute_segments(self, sensor: str, start: int, stop: int) -> list[_Segment]:
        """Return the segments for the valid minutes from `start` to `stop`, and expired ones."""
        segments = [_Segment(MINUTE_ROLLUPS, start, stop)]
        if expired := self.expired_ranges.get(sensor):
            first_minute = min(start, max(expired[0], floor_time(self._start, MINUTE)))
            segments = [
                _Segment(MINUTE_ROLLUPS, first_minute, max(stop, min(expired[1], self._stop))),
                _Segment(HOUR_ROLLUPS, *expired, f'{_IS_EXPIRED} AND "has_minutes" = false'),
            ]
        if sparse := self._sparse_ranges.get(sensor):
            segments.append(_Segment(_ROWS, max(sparse[0], start), min(sparse[1], stop)))
        return segments

    def _select_width(self, max_points: int) -> int:
        """Return the bucket width for the part of the period that has data."""
        times = [*self._query_outermost_times("ASC"), *self._query_outermost_times("DESC")]
        span = min(max(times), self._stop) - max(min(times), self._start) if times else 0
        # The buckets are aligned to 1970, so the period can touch one more than it spans.
        min_width = span // max(max_points - 1, 1) + 1
        if span > MAX_MINUTE_ROLLUP_SPAN or min_width > HOUR:
            return ceil_time(min_width)
        return next(width for width in _MINUTE_WIDTHS if width >= min_width)

    @cached_property
    def _sparse_ranges(self) -> dict[str, tuple[int, int]]:
        """The start and stop of each sensor's hours that have rows and no minute rollups."""
        return self._query_hour_ranges('"has_rows" = true AND "has_minutes" = false')

    def _query_outermost_times(self, order: Order) -> list[int]:
        """Return the times of the first or last row and expired hour, if the period has them."""
        for start, stop in list_search_periods(self._start, self._stop, order):
            selections = [
                (f'"{self._column}"', _Segment(_ROWS, start, stop)),
                ('"has_rows"', _Segment(HOUR_ROLLUPS, floor_time(start), stop, _IS_EXPIRED)),
            ]
            if results := self._query(selections, f"ORDER BY time {order} LIMIT 1"):
                times = [series.values[0][0] for series in results]
                return [*times, times[-1] + HOUR] if "has_rows" in results[-1].columns else times
        return []

    def _query_hour_ranges(self, field_filter: str) -> dict[str, tuple[int, int]]:
        hours = _Segment(HOUR_ROLLUPS, floor_time(self._start), self._stop, field_filter)
        return {
            series.tags["sensor"]: (first_end * MILLISECOND - HOUR, last_end * MILLISECOND)
            for series in self._query([('min("end"), max("end")', hours)], 'GROUP BY "sensor"')
            for _, first_end, last_end in series.values
        }

    def _query(
        self, selections: Sequence[tuple[str, _Segment]], clauses: str = "", sensor: str = ""
    ) -> list[ResultSeries]:
        """Select from each segment in one request, for `sensor` or else for the reader's."""
        tags = {"machine": self._machine, "sensor": sensor or self._sensor}
        statements, params = [], dict[str, object](tags, run=LIVE_RUN)
        for index, (selection, segment) in enumerate(selections):
            conditions = (
                *(f'"{name}" = ${name}' for name in tags if tags[name]),
                '"run" = $run' if segment.measurement == _ROWS else "",
                f"time >= $start{index} AND time < $stop{index}",
                segment.field_filter,
            )
            where = " AND ".join(filter(None, conditions))
            statements.append(
                f'SELECT {selection} FROM "{segment.measurement}" WHERE {where} {clauses}'
            )
            params |= {f"start{index}": segment.start, f"stop{index}": segment.stop}
        return self._db.query_series(";".join(statements), params)


def _get_resolution(width: int) -> int:
    return MINUTE if width < HOUR else HOUR
