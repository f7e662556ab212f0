"""Makes a run's points in InfluxDB the live ones. Repeating this after a crash completes it.

InfluxDB merges a new point into an old one, so an old point with other fields is deleted first.
Live rows for which the run has no record, because retention has deleted it, are never touched.
The workers roll the replaced rows up again.
"""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby
from operator import itemgetter

from judder.errors import InputError
from judder.records.literals import EVENT_TYPES
from judder.records.times import HOUR, MAX_TIME, MIN_TIME
from judder.storage.influx.client import InfluxDatabase, QueryRow
from judder.storage.influx.line_protocol import LATE_RUN, LIVE_RUN
from judder.storage.influx.points import PAGE_SIZE, StoredPoints, Tags, find_deletion_error
from judder.storage.influx.results import query_row_time_range
from judder.storage.influx.rollups.aggregation import RowSelection
from judder.storage.influx.rollups.expiry import query_expired_row_counts
from judder.storage.influx.rollups.invalidation import RollupInvalidator
from judder.storage.influx.rollups.layout import SensorKey, floor_time

type TimeRange = tuple[int, int]  # inclusive, in ns
type PointPair = tuple[QueryRow | None, QueryRow | None]  # of the run, and the one that it replaces

_DERIVED_POINT_DELAY = 1000  # ns by which a spectrum's or a summary's time can follow its row's


def check_can_delete(db: InfluxDatabase) -> None:
    """Raise ``InputError`` unless the database can delete points."""
    if cause := find_deletion_error(db):
        raise InputError(
            f"nothing was promoted, because the database cannot delete rows: {cause}",
            "--promote needs InfluxDB 1 or 2, and the permission to delete.",
        )


class RowPromoter:
    """Promotes the points of ``run``, one machine at a time."""

    def __init__(self, db: InfluxDatabase, run: str) -> None:
        self._db, self._run = db, run
        self._health, self._alarms = StoredPoints(db, "health"), StoredPoints(db, "alarms")
        self._derived = StoredPoints(db, "machine"), StoredPoints(db, "spectrum")
        self._invalidator = RollupInvalidator(db)
        self._renew_lease: Callable[[], None] = lambda: None  # on the rows of the current machine

    def promote_machine(self, machine: str) -> None:
        """Replace the machine's rows, summaries, spectra and closed episodes; delete late rows."""
        period = query_row_time_range(self._db, self._run, machine)
        if period is None:
            return
        sensors = self._db.list_tag_values("health", "sensor", machine=machine)
        late_sensors = self._db.list_tag_values("health", "sensor", machine=machine, run=LATE_RUN)
        keys = [(machine, sensor) for sensor in sorted(sensors)]
        # The lease lasts until the alarms are replaced, since they decide which rows expire.
        self._renew_lease = self._invalidator.acquire_sensor_lease(keys, period[0])
        kept_ranges = self._list_expired_ranges(keys, period)
        for sensor in sorted(sensors):
            tags = {"machine": machine, "sensor": sensor}
            kept_ranges += self._replace_points(self._health, tags, period, lambda _: True)
            if sensor in late_sensors:
                self._replace_points(self._health, tags, period, lambda _: True, LATE_RUN)

        # A point at the run's last time may stem from an event that came after the promotion.
        is_kept = _build_membership_test([*kept_ranges, (period[1], period[1])])
        derived_period = period[0], period[1] + _DERIVED_POINT_DELAY
        for measurement in self._derived:
            self._replace_points(measurement, {"machine": machine}, derived_period, is_kept)
        self._replace_alarm_points(machine, period, is_kept)
        self._renew_lease()

    def _list_expired_ranges(self, keys: list[SensorKey], period: TimeRange) -> list[TimeRange]:
        """Return the hours whose live rows have expired, and of which the run lacks some."""
        rows = RowSelection(self._db, keys, floor_time(period[0]), period[1] + 1, self._run)
        expired = query_expired_row_counts(rows)
        counts = rows.count_rows_by_hour() if expired else {}
        return [
            (time, time + HOUR - 1)
            for (sensor, time), row_count in expired.items()
            if counts.get((sensor, time), 0) < row_count
        ]

    def _replace_points(
        self,
        measurement: StoredPoints,
        tags: Tags,
        period: TimeRange,
        is_kept: Callable[[int], bool],
        target_run: str = LIVE_RUN,
    ) -> list[TimeRange]:
        """Replace the points of ``target_run``; for the late run, only delete them.

        A point that the run lacks stays if its time ``is_kept``. Returns the ranges of those.
        """
        target_tags = {**tags, "run": target_run}
        pairs = _pair_points(
            measurement.read_points({**tags, "run": self._run}, *period),
            measurement.read_points(target_tags, *period),
        )
        kept_ranges: list[TimeRange] = []
        pending: list[PointPair] = []
        was_kept = False

        def flush(are_alone: bool) -> None:
            """Apply ``pending``. If ``are_alone``, no other point lies in their time range."""
            self._renew_lease()
            obsolete = [
                old
                for new, old in pending
                if old and (target_run == LATE_RUN or _is_obsolete(measurement, old, new))
            ]
            if obsolete and are_alone:
                measurement.delete_points(target_tags, obsolete[0]["time"], obsolete[-1]["time"])
            for point in () if are_alone else obsolete:
                measurement.delete_points(measurement.get_tags(point), point["time"], point["time"])
            if target_run == LIVE_RUN:
                measurement.write_points(
                    (new for new, old in pending if new and (obsolete or not _is_same(new, old))),
                    LIVE_RUN,
                )
            pending.clear()
            self._renew_lease()

        for time, group in pairs:
            replaced = [(new, old) for new, old in group if new or not is_kept(time)]
            if has_kept := len(replaced) < len(group):
                flush(are_alone=True)
                pending += replaced
                flush(are_alone=False)
                kept_ranges.append((kept_ranges.pop()[0] if was_kept else time, time))
            else:
                pending += replaced
                if len(pending) >= PAGE_SIZE:
                    flush(are_alone=True)
            was_kept = has_kept
        flush(are_alone=True)
        return kept_ranges

    def _replace_alarm_points(
        self, machine: str, period: TimeRange, is_kept: Callable[[int], bool]
    ) -> None:
        """Replace closed episodes and notes on baselines. People's events stay as they are.

        The changes of an open episode are left to the worker, which announces them.
        """
        new_points, old_points = (
            list(self._alarms.read_points({"machine": machine, "run": run}, MIN_TIME, MAX_TIME))
            for run in (self._run, LIVE_RUN)
        )
        new_ends, old_ends = map(_find_episode_ends, (new_points, old_points))

        def is_replaceable(point: QueryRow) -> bool:
            start = point["episode"] if "id" in point else point["time"]
            end = old_ends[start] if "id" in point else start
            is_covered = period[0] <= start and end <= period[1] and not is_kept(start)
            return is_covered and point["kind"] not in EVENT_TYPES

        retained_episodes = {
            point["episode"] for point in old_points if "id" in point and not is_replaceable(point)
        }
        new_points = [
            point
            for point in new_points
            if "id" not in point
            or (new_ends[point["episode"]] < MAX_TIME and point["episode"] not in retained_episodes)
        ]
        new_keys, old_keys = (set(map(_get_alarm_key, side)) for side in (new_points, old_points))
        self._alarms.write_points(
            (point for point in new_points if _get_alarm_key(point) not in old_keys), LIVE_RUN
        )
        for point in old_points:
            if is_replaceable(point) and _get_alarm_key(point) not in new_keys:
                time = point["time"]
                self._alarms.delete_points(self._alarms.get_tags(point), time, time)


def _pair_points(
    new_points: Iterable[QueryRow], old_points: Iterable[QueryRow]
) -> Iterator[tuple[int, list[PointPair]]]:
    """Yield each time with its points, paired by sensor and by whether they are of a waveform."""
    merged = heapq.merge(
        ((point["time"], 0, point) for point in new_points),
        ((point["time"], 1, point) for point in old_points),
        key=itemgetter(0),
    )
    for time, group in groupby(merged, key=itemgetter(0)):
        sides: tuple[dict[object, QueryRow], dict[object, QueryRow]] = {}, {}
        for _, side, point in group:
            # A summary names its worst sensor, which does not identify it.
            sides[side]["rank" in point or point.get("sensor"), "rate" in point] = point
        yield time, [(sides[0].get(key), sides[1].get(key)) for key in sides[0] | sides[1]]


def _is_obsolete(measurement: StoredPoints, old: QueryRow, new: QueryRow | None) -> bool:
    """Return whether anything of ``old`` would remain after writing ``new``."""
    if new is None or old.keys() - new.keys():
        return True
    return measurement.get_tags(old | {"run": new["run"]}) != measurement.get_tags(new)


def _is_same(new: QueryRow, old: QueryRow | None) -> bool:
    return old is not None and new == old | {"run": new["run"]}


def _find_episode_ends(points: Iterable[QueryRow]) -> dict[int, int]:
    """Return the end of each episode by its start. That of an open one is ``MAX_TIME``."""
    return {
        point["episode"]: point["time"] if point["kind"] == "cleared" else MAX_TIME
        for point in points
        if "id" in point
    }


def _get_alarm_key(point: QueryRow) -> tuple[object, ...]:
    """Identify a point of `alarms`. The hash of an event varies with the machine's state."""
    content_hash = None if point["kind"] in EVENT_TYPES else point.get("key")
    return point["time"], point["kind"], point.get("sensor"), content_hash


def _build_membership_test(ranges: list[TimeRange]) -> Callable[[int], bool]:
    """Return a test of whether a time lies in, or just after, any of the ``ranges``."""
    ranges = sorted(ranges)
    starts = [start for start, _ in ranges]
    latest_ends = [0, *accumulate((end + _DERIVED_POINT_DELAY for _, end in ranges), max)]
    return lambda time: time <= latest_ends[bisect_right(starts, time)]
