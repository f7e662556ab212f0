"""Reads the live rows of some sensors, and aggregates them into rollups.

InfluxDB scans a column once for each aggregate, and is slow to emit a bucket. Returning the rows
costs it a fraction of that, so they are aggregated here.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, Self

import numpy as np

from judder.records.literals import CONDITIONS
from judder.records.times import HOUR
from judder.storage.influx.client import InfluxDatabase, ResultSeries
from judder.storage.influx.line_protocol import LIVE_RUN
from judder.storage.influx.rollups.layout import (
    CUT_COLUMNS,
    LABEL_COLUMNS,
    ROW_COLUMN,
    WAVEFORM_COLUMN,
    CutRollup,
    Rollup,
    SensorKey,
    Statistics,
    build_sensor_filter,
    floor_time,
    get_sensor_key,
)
from judder.storage.influx.trends import MAX_SERIES_ROWS

type BucketKey = tuple[SensorKey, int]  # with the bucket's start


class SensorRows:
    """Columns of one sensor's rows, in time order."""

    def __init__(self, columns: Sequence[str], labels: Sequence[str]) -> None:
        self._columns = columns
        self._texts: dict[str, list[Any]] = {key: [] for key in (ROW_COLUMN, "condition", *labels)}
        self._times = np.empty(0, np.int64)
        self._values = np.empty((1 + len(columns), 0))  # `WAVEFORM_COLUMN` first; NaN if absent

    @property
    def last_time(self) -> int:
        return int(self._times[-1])

    def append_rows(self, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Append `rows`, which have the columns `names`."""
        cells = dict(zip(names, zip(*rows, strict=True), strict=True))
        for name, texts in self._texts.items():
            texts += cells[name]
        self._times = np.append(self._times, cells["time"])
        values = np.array([cells[name] for name in (WAVEFORM_COLUMN, *self._columns)], np.float64)
        self._values = np.append(self._values, values, axis=1)

    def aggregate(self, width: int) -> list[Rollup]:
        """Return the rollup of each bucket of `width` ns that has a row, in time order."""
        times, starts = np.unique(self._times // width * width, return_index=True)
        is_present = ~np.isnan(self._values)
        counts = np.add.reduceat(is_present, starts, axis=1, dtype=np.int64)
        sums = np.add.reduceat(np.where(is_present, self._values, 0), starts, axis=1)
        tables = (
            np.fmin.reduceat(self._values, starts, axis=1),
            sums / np.maximum(counts, 1),
            np.fmax.reduceat(self._values, starts, axis=1),
            counts,
        )
        names = ROW_COLUMN, "condition", *LABEL_COLUMNS
        texts = {name: self._texts[name] for name in names if any(self._texts.get(name, ()))}
        rollups = []
        for time, (start, stop), *bucket in zip(
            times.tolist(),
            pairwise([*starts.tolist(), len(self._times)]),
            *(table.T.tolist() for table in tables),
            strict=True,
        ):
            waveforms, *items = map(Statistics, *bucket, strict=True)
            statistics = {
                name: item
                for name, item in zip(self._columns, items, strict=True)
                if item.value_count
            }
            bucket_texts = {name: cells[start:stop] for name, cells in texts.items()}
            rollup = _build_rollup(time, waveforms.value_count, statistics, bucket_texts)
            if rollup.row_count:
                rollups.append(rollup)
        return rollups

    def aggregate_cuts(self) -> list[CutRollup]:
        """Return the rollup of each cut. This requires the column `wear` and the `CUT_COLUMNS`."""
        wear = self._values[1 + self._columns.index("wear")]
        lives, numbers = (self._texts[name] for name in CUT_COLUMNS)
        cuts: dict[tuple[int, str, int], CutRollup] = {}
        for index in np.flatnonzero(~np.isnan(wear)).tolist():
            time, life, number = int(self._times[index]), lives[index], numbers[index]
            if life and number:
                key = floor_time(time), life, number
                start = cuts[key].time if key in cuts else time
                cuts[key] = CutRollup(start, life, number, float(wear[index]))
        return list(cuts.values())


@dataclass(frozen=True)
class RowSelection:
    """The rows of `sensors` from `start` to before `stop`, in ns.

    The names of columns become part of the query text, so the caller must have validated them.
    """

    db: InfluxDatabase
    sensors: Collection[SensorKey]
    start: int
    stop: int
    run: str = LIVE_RUN

    def query_first_times(self) -> dict[SensorKey, int]:
        results = self._query(f'first("{ROW_COLUMN}")')
        return {get_sensor_key(series.tags): series.values[0][0] for series in results}

    def count_rows_by_hour(self) -> dict[BucketKey, int]:
        return {
            (get_sensor_key(series.tags), time): count
            for series in self._query(f'count("{ROW_COLUMN}")', ", time(1h) fill(none)")
            for time, count in series.values
            if count
        }

    def split(self) -> Iterator[Self]:
        """Yield parts that have up to `MAX_SERIES_ROWS` rows, or else one sensor's hour."""
        counts = self.count_rows_by_hour()
        keys_by_hour = groupby(sorted(counts, key=itemgetter(1, 0)), itemgetter(1))
        for keys in _pack_groups([list(keys) for _, keys in keys_by_hour], counts):
            for part in _pack_groups([[key] for key in keys], counts):
                start, stop = max(self.start, part[0][1]), min(self.stop, part[-1][1] + HOUR)
                yield replace(self, sensors={key for key, _ in part}, start=start, stop=stop)

    def read_rows(
        self, columns: Sequence[str], labels: Sequence[str] = ()
    ) -> dict[SensorKey, SensorRows]:
        """Read the numeric `columns` and the other `labels` of each sensor that has a row."""
        names = dict.fromkeys((ROW_COLUMN, "condition", *labels, WAVEFORM_COLUMN, *columns))
        selection = ", ".join(f'"{name}"' for name in names)
        rows_by_sensor = defaultdict[SensorKey, SensorRows](lambda: SensorRows(columns, labels))
        pages = [self]
        while pages:
            for series in pages.pop()._query(selection, f"LIMIT {MAX_SERIES_ROWS}"):
                key, rows = get_sensor_key(series.tags), series.values
                if len(rows) == MAX_SERIES_ROWS:
                    # The next page starts with the last time again, since streams can share it.
                    pages.append(replace(self, sensors=[key], start=rows[-1][0]))
                    del rows[bisect_left(rows, rows[-1][0], key=itemgetter(0)) :]
                rows_by_sensor[key].append_rows(series.columns, rows)
        return rows_by_sensor

    def _query(self, selection: str, clauses: str = "") -> list[ResultSeries]:
        sensor_filter, params = build_sensor_filter(self.sensors)
        return self.db.query_series(
            f'SELECT {selection} FROM "health" WHERE "run" = $run AND {sensor_filter} '
            f'AND time >= $start AND time < $stop GROUP BY "machine", "sensor" {clauses}',
            {**params, "run": self.run, "start": self.start, "stop": self.stop},
        )


def _pack_groups(
    groups: Sequence[list[BucketKey]], counts: Mapping[BucketKey, int]
) -> list[list[BucketKey]]:
    """Join consecutive `groups` of hours as long as they have up to `MAX_SERIES_ROWS` rows."""
    packed: list[list[BucketKey]] = []
    row_count = 0
    for group in groups:
        row_count += (group_row_count := sum(counts[key] for key in group))
        if not packed or row_count > MAX_SERIES_ROWS:
            packed.append([])
            row_count = group_row_count
        packed[-1] += group
    return packed


def _build_rollup(
    time: int, waveform_count: int, statistics: dict[str, Statistics], texts: dict[str, list[Any]]
) -> Rollup:
    """Complete a bucket's rollup. A row that InfluxDB is still writing can lack any column."""
    states = texts.pop(ROW_COLUMN, [])
    conditions = set(texts.pop("condition", ())) - {None}
    labels = {
        name: max(cells) if name == "iso_zone" else cells[-1]
        for name in texts
        if (cells := list(filter(None, texts[name])))
    }
    return Rollup(
        time,
        len(states) - states.count(None),
        waveform_count,
        states.count("running") + states.count("learning"),
        max(map(CONDITIONS.index, conditions), default=0),
        statistics,
        labels,
    )
