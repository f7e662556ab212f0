"""The recorded repairs, each with the archived windows that show the machine before and after."""

from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile, groupby, takewhile
from operator import attrgetter
from typing import NamedTuple

from judder.records.limits import REPEATED_CLOSURE_INTERVAL
from judder.records.literals import RESOLUTION_EVENTS
from judder.records.results import Annotation
from judder.records.silence import SILENCE_LOOKBACK
from judder.records.times import DAY
from judder.storage.influx.archive import ArchivedWindow, list_archived_windows
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.events import query_events

_MAX_WINDOWS = 24  # of one sensor, on each side of a repair
_HEALTHY_DURATION = 30 * DAY  # for which a repaired machine counts as healthy
_MIN_WINDOWS_BEFORE_RELAPSE = 4  # fewer may only be the debouncing after a repair that failed


class Repair(NamedTuple):
    """A `repaired` event and its windows, which are in time order for each sensor."""

    event: Annotation
    faulty_windows: list[ArchivedWindow]
    healthy_windows: list[ArchivedWindow]


def query_repairs(
    db: InfluxDatabase, is_selected: Callable[[str], bool] = lambda _: True
) -> Iterator[Repair]:
    """Yield the repairs of each machine whose name ``is_selected``, by machine and time."""
    all_events = [event for event in query_events(db, 0) if is_selected(event.machine)]
    all_events.sort(key=attrgetter("machine", "time"))
    for _, group in groupby(all_events, attrgetter("machine")):
        events = _list_closures(group)
        for index, event in enumerate(events):
            if event.kind == "repaired":
                yield _query_repair(db, event, events[:index], events[index + 1 :])


def _list_closures(events: Iterable[Annotation]) -> list[Annotation]:
    """Return one closure for each job in one machine's ``events``, unless it was reopened."""
    closures: list[Annotation] = []
    can_reopen = False
    for event in events:
        if event.kind == "reopen" and can_reopen:
            del closures[-1]
            can_reopen = False
        elif event.kind in RESOLUTION_EVENTS:
            if can_reopen:
                delay = event.time - closures[-1].time
                if not event.episode and delay <= REPEATED_CLOSURE_INTERVAL:
                    continue
                if event.episode and event.episode == closures[-1].episode:
                    del closures[-1]  # it did not end the alarm
            closures.append(event)
            can_reopen = True
    return closures


def _query_repair(
    db: InfluxDatabase, event: Annotation, earlier: list[Annotation], later: list[Annotation]
) -> Repair:
    """Select windows between the machine's ``earlier`` and ``later`` closures."""
    time = _get_row_time(event)
    # An alarm often clears by itself before its job is closed. In published history, an episode
    # that follows a closure starts at that event's time, which is later than its rows.
    onset = event.episode if event.episode and event.episode <= time else time - SILENCE_LOOKBACK
    start = max([onset, *(_get_row_time(item) + 1 for item in earlier)])
    end = min([time + _HEALTHY_DURATION, *map(_get_row_time, later)])
    windows = [
        window
        for window in list_archived_windows(db, event.machine, event.sensor, max(start, 0), end)
        if window.is_running and event.regime in (None, window.regime)
    ]
    repair, get_sensor = Repair(event, [], []), attrgetter("sensor")
    for _, group in groupby(sorted(windows, key=get_sensor), get_sensor):
        sensor_windows = list(group)
        repair.faulty_windows.extend(_select_faulty([w for w in sensor_windows if w.time <= time]))
        repair.healthy_windows.extend(_select_healthy([w for w in sensor_windows if w.time > time]))
    return repair


def _select_faulty(windows: list[ArchivedWindow]) -> list[ArchivedWindow]:
    """Return the raised windows of one sensor, up to the last one of the worst condition.

    A job may be closed days after the work, and a named defect stays at `watch` until then.
    """
    raised = list(filter(_is_raised, windows))
    if any(window.condition == "alarm" for window in raised):
        while raised[-1].condition != "alarm":
            raised.pop()
    return raised[-_MAX_WINDOWS:]


def _select_healthy(windows: list[ArchivedWindow]) -> list[ArchivedWindow]:
    """Return the first `ok` windows of one sensor, well before its condition is raised again."""
    windows = list(dropwhile(_is_raised, windows))  # a fixed limit takes a few windows to clear
    unraised = list(takewhile(lambda window: not _is_raised(window), windows))
    healthy = [w for w in unraised if w.condition == "ok" and w.reason != "onset"]
    if len(unraised) < len(windows):
        if len(healthy) < _MIN_WINDOWS_BEFORE_RELAPSE:
            return []
        midpoint = (healthy[0].time + windows[len(unraised)].time) // 2
        healthy = [window for window in healthy if window.time < midpoint]
    return healthy[:_MAX_WINDOWS]


def _is_raised(window: ArchivedWindow) -> bool:
    return window.condition in ("watch", "alarm")


def _get_row_time(event: Annotation) -> int:
    """Return the time of the last row before ``event``, whose sender may have another clock."""
    return event.sampled or event.time
