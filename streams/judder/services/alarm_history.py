"""The alarm changes of a site and the latest results of its open alarms, for `judder alarms`."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import msgspec

from judder.records.alarm import AlarmChange
from judder.records.literals import Condition
from judder.records.machine_settings import MachineSettings
from judder.services.alarms import Alarm, OperatorAction, build_machine_alarms
from judder.services.live.database_state import EMPTY_DATABASE_STATE
from judder.services.live.episode_log import EpisodeLog
from judder.services.machine_names import require_machine
from judder.services.open_alarms import find_open_alarms
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.events import query_events
from judder.storage.influx.results import query_latest_conditions
from judder.storage.kafka.result_topics import read_alarms


class AlarmHistory(NamedTuple):
    """The contents of the alarms topic."""

    changes: list[AlarmChange]  # the oldest first
    open_alarms: dict[str, AlarmChange]  # the newest change by machine, the most urgent first

    def is_episode_open(self, change: AlarmChange) -> bool:
        """Return whether the episode to which ``change`` belongs is still open."""
        newest_change = self.open_alarms.get(change.machine)
        return newest_change is not None and newest_change.episode == change.episode


class LatestResult(msgspec.Struct, frozen=True):
    """A machine's newest summary row. Its field names are keys of `judder alarms --open --json`."""

    time: int
    condition: Condition
    sensor: str | None
    reason: str | None
    fault: str | None
    component: str | None
    severity: float | None
    diagnosis: str | None
    confidence: float | None


def read_alarm_history(settings: Settings, machine: str | None = None) -> AlarmHistory:
    """Read the changes of ``machine``, or of all. Raises ``InputError`` for an unknown machine."""
    changes = [change for change in read_alarms(settings) if machine in (None, change.machine)]
    if machine is not None and not changes:
        require_machine(settings, machine)
    return AlarmHistory(sorted(changes, key=lambda change: change.time), find_open_alarms(changes))


def read_machine_alarms(settings: Settings, machine: str, now: int) -> list[Alarm]:
    """Read the alarms of ``machine`` with their scored events. Raises ``JudderError``."""
    index = EpisodeLog().update(item for item in read_alarms(settings) if item.machine == machine)
    episodes = index.by_machine.get(machine)
    if not episodes:
        return []
    with closing(InfluxDatabase(settings)) as db:
        events = [event for event in query_events(db, 0) if event.machine == machine]
    events.sort(key=lambda event: event.time)
    actions = [OperatorAction(event, is_pending=False) for event in events]
    return build_machine_alarms(episodes, MachineSettings(), EMPTY_DATABASE_STATE, actions, now)


def read_latest_results(
    settings: Settings, open_alarms: Sequence[AlarmChange]
) -> dict[str, LatestResult]:
    """Return, by machine, the newest result that belongs to each of ``open_alarms``.

    A change stores the reason at its own time, while a fault grows and is often diagnosed only
    later. ``open_alarms`` must not be empty. Raises ``JudderError`` if InfluxDB is down.
    """
    with closing(InfluxDatabase(settings)) as db:
        rows = query_latest_conditions(db, min(change.episode for change in open_alarms))
    return {
        change.machine: msgspec.convert(row, LatestResult)
        for change in open_alarms
        if (row := rows.get(change.machine))
        and row["time"] >= change.episode
        and row["condition"] == change.condition
    }
