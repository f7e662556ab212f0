"""Decides which hours of a machine's rows outlast the retention, because they show an alarm."""

from itertools import pairwise
from typing import NamedTuple

from judder.records.times import DAY, HOUR, MAX_TIME
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import LIVE_RUN
from judder.storage.influx.trends import (
    COMPARISON_ROW_COUNT,
    Side,
    query_peak_severity,
    query_running_rows,
)

EPISODE_MARGIN = DAY
# Of a sensor that sends more than this in an hour, a long episode would take gigabytes.
_MAX_ROWS_FOR_COMPLETE_EPISODE = 720
_REPAIR_EVENTS = ("repaired", "tool-changed")
_MAX_REPAIR_DOWNTIME = 90 * DAY
_ALARM_POINTS_QUERY = """
SELECT "text", "kind", "id", "episode", "regime", "sampled" FROM "alarms"
WHERE "run" = $run AND "machine" = $machine
"""


class _Episode(NamedTuple):
    start: int
    end: int  # MAX_TIME while it is open
    regime: str | None


class AlarmPeriods:
    """The episodes of one machine, and the times that matter in them, from `start` to `stop`.

    Those times are each change of the alarm, its peak, and the rows that a repair is compared by.
    """

    def __init__(self, db: InfluxDatabase, machine: str, start: int, stop: int) -> None:
        self._db, self._machine = db, machine
        points = db.query(_ALARM_POINTS_QUERY, {"run": LIVE_RUN, "machine": machine})
        changes = [point for point in points if point["id"] and point["kind"] != "acknowledged"]
        regimes = {point["episode"]: point["regime"] for point in changes}
        # An episode whose end was never stored, as after a restore, lasts until the next one.
        ends = dict(pairwise([*sorted(regimes), MAX_TIME]))
        ends |= {point["episode"]: point["time"] for point in changes if point["kind"] == "cleared"}
        episodes = {key: _Episode(key, ends[key], regime) for key, regime in regimes.items()}
        self._episodes = [
            episode
            for episode in episodes.values()
            if episode.start - EPISODE_MARGIN < stop and start <= episode.end + EPISODE_MARGIN
        ]
        times = [point["time"] for point in changes]
        for episode in self._episodes:
            peak = query_peak_severity(db, machine, episode.start, episode.end)
            peak_time = peak.time if peak else episode.start
            times += [peak_time, *self._query_row_times(episode.regime, "until", peak_time)]
        # A job is often closed after its alarm has cleared, and then names no episode.
        closed_episodes = {
            max((key for key in episodes if key <= time), default=None): time
            for point in reversed(points)
            if point["kind"] in _REPAIR_EVENTS and (time := point["sampled"] or point["time"])
        }
        for key, time in closed_episodes.items():
            if key and start - _MAX_REPAIR_DOWNTIME <= time < stop:
                times += self._query_row_times(episodes[key].regime, "after", time)
        self._key_hours = {time // HOUR + offset for time in times for offset in (-1, 0, 1)}

    def is_retained(self, hour_start: int, row_count: int) -> bool:
        """Return whether to keep a sensor's `row_count` rows of the hour at `hour_start`."""
        return hour_start // HOUR in self._key_hours or (
            row_count <= _MAX_ROWS_FOR_COMPLETE_EPISODE
            and any(
                episode.start - EPISODE_MARGIN - HOUR < hour_start <= episode.end + EPISODE_MARGIN
                for episode in self._episodes
            )
        )

    def _query_row_times(self, regime: str | None, side: Side, time: int) -> list[int]:
        rows_by_sensor = query_running_rows(
            self._db,
            self._machine,
            (),
            regime=regime,
            side=side,
            time=time,
            limit=COMPARISON_ROW_COUNT,
        )
        return [row.time for rows in rows_by_sensor.values() for row in rows]
