"""The part of a site's state that comes from InfluxDB: statuses, scored events and growth rates."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from judder.records.limits import MAX_CLOCK_LEAD
from judder.records.results import Annotation
from judder.records.silence import SILENCE_LOOKBACK
from judder.records.status import MachineStatus
from judder.records.times import DAY, MINUTE
from judder.services.machine_names import is_database_shared
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.events import query_events
from judder.storage.influx.statuses import (
    WorkerProgress,
    query_machine_statuses,
    query_worker_progress,
)
from judder.storage.influx.trends import (
    SensorKey,
    query_last_temperatures,
    query_last_trend_rates,
    query_peak_severity,
)

type EventKey = tuple[str, int, str, str | None]  # machine, time, kind and sensor
_MAX_FULL_READ_DUTY_CYCLE = 0.02  # the fraction of time spent reading the entire history
_EVENT_READ_OVERLAP = 10 * MINUTE


class GrowthRate(NamedTuple):
    """How fast a sensor's vibration and temperature change. None means unknown."""

    trend: str | None = None  # of the vibration: steady, rising or falling
    db_per_day: float | None = None
    degrees_per_day: float | None = None


class DatabaseState(NamedTuple):
    """The results that the workers have written to InfluxDB."""

    statuses: dict[str, MachineStatus]
    events: dict[EventKey, Annotation]
    event_keys: dict[str, list[EventKey]]  # by machine
    growth_rates: dict[SensorKey, GrowthRate]  # only for machines with an open alarm
    peak_severities: dict[EventKey, float]  # the highest since each snooze that has not expired
    worker_progress: WorkerProgress | None
    is_shared: bool  # whether another site uses the database, and so appears in these fields

    @property
    def scored_until(self) -> int | None:
        """The append time up to which all records are scored, if a worker has reported it."""
        return self.worker_progress.scored_until if self.worker_progress else None


EMPTY_DATABASE_STATE = DatabaseState({}, {}, {}, {}, {}, None, False)


def get_event_key(event: Annotation) -> EventKey:
    """Return the key that identifies ``event`` both before and after a worker has scored it."""
    return event.machine, event.time, event.kind, event.sensor


def group_keys(keys: Iterable[EventKey]) -> dict[str, list[EventKey]]:
    """Group the keys of events by machine."""
    keys_by_machine: dict[str, list[EventKey]] = {}
    for key in keys:
        keys_by_machine.setdefault(key[0], []).append(key)
    return keys_by_machine


class DatabaseStateReader:
    """Reads the state repeatedly. Most reads cover only recent data, and a few all of it."""

    def __init__(self, settings: Settings, db: InfluxDatabase) -> None:
        self._settings, self._db = settings, db
        self._state = EMPTY_DATABASE_STATE
        self._next_full_read_at = 0.0

    def read(self) -> DatabaseState:
        db, started_at, now = self._db, time.monotonic(), time.time_ns()
        # The progress is read first, so the later queries include all that it reports as scored.
        progress = query_worker_progress(db, self._settings.prefix, now)
        if is_full_read := started_at >= self._next_full_read_at:
            base = EMPTY_DATABASE_STATE._replace(is_shared=is_database_shared(self._settings, db))
            statuses_since = events_since = 0
        else:
            base = self._state
            statuses_since = now - SILENCE_LOOKBACK
            events_since = min(now, base.scored_until or now) - _EVENT_READ_OVERLAP
        statuses = base.statuses | {
            status.machine: status for status in query_machine_statuses(db, statuses_since)
        }
        if progress is None and statuses and not base.is_shared:
            # The workers have just started, or their last report is too old to be queried.
            newest_time = max(status.time for status in statuses.values())
            progress = WorkerProgress(newest_time, 0, newest_time)
        events = base.events | {
            get_event_key(event): event for event in query_events(db, events_since)
        }
        alarm_starts = {name: status.since for name, status in statuses.items() if status.since}
        self._state = DatabaseState(
            statuses=statuses,
            events=events,
            event_keys=base.event_keys if len(events) == len(base.events) else group_keys(events),
            growth_rates=self._read_growth_rates(alarm_starts, now),
            peak_severities={
                key: self._read_peak_severity(event)
                for key, event in events.items()
                if (event.until or 0) > now
            },
            worker_progress=progress,
            is_shared=base.is_shared,
        )
        if is_full_read:
            elapsed = time.monotonic() - started_at
            self._next_full_read_at = started_at + elapsed / _MAX_FULL_READ_DUTY_CYCLE
        return self._state

    def _read_growth_rates(
        self, alarm_starts: dict[str, int], now: int
    ) -> dict[SensorKey, GrowthRate]:
        """Read each sensor's last rate while running, so that a stop does not change the order."""
        machines, start = list(alarm_starts), min(alarm_starts.values(), default=0)
        trend_rates = query_last_trend_rates(self._db, machines, start, now + MAX_CLOCK_LEAD)
        rates = {
            (machine, sensor): GrowthRate(rate.trend or "steady", rate.db_per_day)
            for (machine, sensor), rate in trend_rates.items()
            if rate.time >= alarm_starts[machine]  # an older rate belongs to an earlier alarm
        }
        # The temperatures are a day apart, so that the daily cycle cancels out.
        today = query_last_temperatures(self._db, machines, now - DAY, now)
        yesterday = query_last_temperatures(self._db, machines, now - 2 * DAY, now - DAY)
        for key in today.keys() & yesterday.keys():
            new, old = today[key], yesterday[key]
            days = (new.time - old.time) / DAY
            if new.state == old.state and days > 0.5:
                rise = (new.temperature - old.temperature) / days
                rates[key] = rates.get(key, GrowthRate())._replace(degrees_per_day=rise)
        return rates

    def _read_peak_severity(self, snooze: Annotation) -> float:
        peak = query_peak_severity(self._db, snooze.machine, (snooze.sampled or snooze.time) + 1)
        return peak.value if peak else 0.0
