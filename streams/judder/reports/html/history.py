"""The bounded history that a report retains for each machine and sensor."""

from collections import deque
from collections.abc import Sequence
from operator import attrgetter
from typing import Literal, get_args

import numpy as np
from msgspec.structs import replace

from judder.pipeline.baseline.model import OperatingPoint
from judder.records.alarm import AlarmChange
from judder.records.chunk import Chunk, SignalRecord
from judder.records.limits import MAX_BASELINES
from judder.records.overall_values import QUANTITIES
from judder.records.results import Annotation, MachineRow, Row
from judder.reports.html.bucketed_series import BucketedSeries
from judder.reports.html.operating_points import OperatingPointHistory
from judder.reports.html.tool_wear import ToolWearHistory

# The lanes of the condition chart, from bottom to top.
TimelineStatus = Literal["idle", "learning", "ok", "unknown", "watch", "alarm"]
TIMELINE_STATUSES: tuple[TimelineStatus, ...] = get_args(TimelineStatus)
_MAX_LOG_ENTRIES = 12
_RUNNING_FIELDS = (
    "severity",
    "md",
    "cv",
    "rms",
    "kurtosis",
    "velocity_rms",
    "peak",
    "displacement_pp",
    "envelope",
)
_STANDSTILL_FIELDS = ("temperature", "battery")  # also meaningful while the machine is idle
_OVERALL_FIELDS = (*QUANTITIES, "iso_zone")
_get_trend_values = attrgetter(*_RUNNING_FIELDS, *_STANDSTILL_FIELDS)


def get_timeline_status(row: Row | MachineRow) -> TimelineStatus:
    """Return the row's condition, or its operating state if the condition is uninformative."""
    if row.condition in ("watch", "alarm") or row.state == "running":
        return row.condition
    if row.condition == "ok" and isinstance(row, Row) and row.wear is not None:
        return "ok"  # wear is evaluated even before there is a baseline
    return row.state if row.state in ("idle", "learning") else "unknown"


class SensorHistory:
    """One sensor's trends, operating points and latest rows."""

    def __init__(self, row: Row) -> None:
        self.first_time = row.time
        self.last_row = row
        self.window_count = 0
        self.trends = BucketedSeries(_RUNNING_FIELDS + _STANDSTILL_FIELDS + TIMELINE_STATUSES)
        self.operating_points: list[OperatingPointHistory] = []  # most recently used first
        # The newest window, if it is a sensor fault or if all windows so far were idle.
        self.unscored_chunk: Chunk | None = None
        # The newest of each overall value, preferably from the running machine.
        self.overall_row: Row | None = None
        self.tool_wear = ToolWearHistory()
        self.is_cutting = False  # whether the sensor is on a machine tool

    def add_rows(self, rows: Sequence[Row], max_points: int) -> None:
        """Add `rows` to the trends, which retain at most `max_points` buckets."""
        self.window_count += len(rows)
        for row in rows:
            # A waveform can arrive after newer overall values.
            self.last_row = row if row.time >= self.last_row.time else self.last_row
            if row.rate is None:
                self._merge_overall_values(row)
            elif row.cut:
                self.tool_wear.add(row)
                self.is_cutting = True
        times = np.array([row.time for row in rows])
        status_flags = np.eye(len(TIMELINE_STATUSES))[
            [TIMELINE_STATUSES.index(get_timeline_status(row)) for row in rows]
        ]
        levels = np.array([_get_trend_values(row) for row in rows], float)
        # The levels of an idle machine would distort the charts' scales.
        levels[[row.state == "idle" for row in rows], : len(_RUNNING_FIELDS)] = np.nan
        self.trends.add(times, np.hstack([levels, status_flags]), max_points)

    def _merge_overall_values(self, row: Row) -> None:
        """Merge `row` into `overall_row`. An idle row does not replace a running row."""
        previous = self.overall_row
        if previous is None or (row.state == "idle") <= (previous.state == "idle"):
            carried_over = {
                name: getattr(previous, name)
                for name in _OVERALL_FIELDS
                if previous and getattr(row, name) is None
            }
            self.overall_row = replace(row, **carried_over) if carried_over else row

    def get_operating_point(self, row: Row, chunk: SignalRecord) -> OperatingPointHistory:
        """Return the history of the operating point of `chunk`, and create it if it is new."""
        point = OperatingPoint.from_record(chunk, row.unit)
        for index, history in enumerate(self.operating_points):
            if history.point.is_comparable(point):
                self.operating_points.insert(0, self.operating_points.pop(index))
                return history
        self.operating_points = [
            OperatingPointHistory(point, row),
            *self.operating_points[:MAX_BASELINES],
        ]
        return self.operating_points[0]

    @property
    def has_waveforms(self) -> bool:
        points = (history.point for history in self.operating_points)
        return self.unscored_chunk is not None or any(not point.source for point in points)

    @property
    def displayed_row(self) -> Row:
        """The row whose levels are shown: the newest, or the last before the machine stopped."""
        if self.overall_row and self.last_row.rate is None:
            return self.overall_row
        return (
            self.operating_points[0].row
            if self.operating_points and self.last_row.state == "idle"
            else self.last_row
        )

    def get_worst_operating_point(self) -> OperatingPointHistory | None:
        """Return the operating point with the worst last row; without baselines, the commonest."""

        def get_sort_key(history: OperatingPointHistory) -> tuple[float, ...]:
            row = history.row
            return history.is_scored, row.severity or 0, row.md or 0, history.learned_count

        return max(self.operating_points, key=get_sort_key, default=None)


class MachineHistory:
    """One machine's sensors, and its most recent alarm changes and annotations."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.sensors: dict[str, SensorHistory] = {}
        self.row: MachineRow | None = None  # the newest machine row
        self.log: deque[AlarmChange | Annotation] = deque(maxlen=_MAX_LOG_ENTRIES)
        self.log_entry_count = 0
        self.episode_count = 0

    @property
    def first_time(self) -> int:
        return min(sensor.first_time for sensor in self.sensors.values())

    @property
    def last_time(self) -> int:
        return max(sensor.last_row.time for sensor in self.sensors.values())

    @property
    def leading_sensor(self) -> SensorHistory:
        """The sensor that determines the machine's condition."""
        return self.sensors[self.row.sensor if self.row else next(iter(self.sensors))]
