"""The current condition and operating state of a machine or a sensor, for the console and its API.

This module gathers the inputs. The rule is ``judder.records.urgency.derive_machine_condition``.
"""

from typing import Literal, NamedTuple

from judder.records.literals import Condition, OperatingState
from judder.records.machine_settings import MachineSettings
from judder.records.status import MachineStatus, SensorStatus
from judder.records.times import MINUTE
from judder.records.urgency import Urgency, derive_machine_condition, to_condition, to_urgency
from judder.services.alarms import Alarm
from judder.storage.influx.statuses import WorkerProgress

MAX_WORKER_LAG = MINUTE

# `unavailable` means that the state cannot be read, because InfluxDB is down. `unscored` means that
# the workers or Kafka are down or behind, so it is not known whether the sensors still send.
DisplayState = Literal[OperatingState, "never_sent", "unavailable", "unscored"]


class ScoringState(NamedTuple):
    """Whether results are current, and what the lack of a result proves."""

    is_running: bool  # whether Kafka accepts records and a worker scores them
    # A sensor that was overdue before this time is silent. Later records may be waiting.
    silence_horizon: int

    @classmethod
    def from_progress(
        cls, progress: WorkerProgress | None, now: int, *, is_kafka_available: bool = True
    ) -> ScoringState:
        if progress is None:
            return cls(is_running=False, silence_horizon=0)
        is_running = is_kafka_available and now - progress.reported_at <= MAX_WORKER_LAG
        is_current = is_running and now - progress.scored_until <= MAX_WORKER_LAG
        return cls(is_running, now if is_current else progress.scored_until)

    def derive_state(self, status: MachineStatus | SensorStatus, now: int) -> DisplayState:
        if status.silent_at < self.silence_horizon:
            return "silent"
        if not self.is_running or status.silent_at < now:
            return "unscored"
        return status.state or "learning"


class MachineCondition(NamedTuple):
    """A machine's current condition, and the data from which it was derived."""

    name: str
    settings: MachineSettings
    urgency: Urgency
    state: DisplayState
    status: MachineStatus | None
    alarm: Alarm | None  # only an open one
    scoring: ScoringState

    @property
    def condition(self) -> Condition:
        return to_condition(self.urgency)


class CurrentSensorCondition(NamedTuple):
    """A sensor's current condition, and the status from which it was derived."""

    urgency: Urgency
    state: DisplayState
    status: SensorStatus | None


def build_machine_condition(
    name: str,
    settings: MachineSettings,
    status: MachineStatus | None,
    alarm: Alarm | None,
    now: int,
    *,
    scoring: ScoringState,
    is_status_current: bool,
    is_alarm_current: bool,
) -> MachineCondition:
    """Combine a machine's newest ``status`` and its open ``alarm`` into its condition at ``now``.

    The two flags are false while InfluxDB or Kafka, respectively, is down. A stale status is
    ignored. A stale alarm is ignored only if the status is current, and can therefore replace it.
    """
    last_reported: Urgency | None = None
    state: DisplayState
    if not is_status_current:
        state = "unavailable"
    elif status is None:
        state = "never_sent" if scoring.is_running else "unscored"
    elif status.retired:
        last_reported, state = "retired", "retired"
    else:
        last_reported = to_urgency(status.condition, status.urgent)
        state = scoring.derive_state(status, now)
    is_alarm_usable = is_alarm_current or not is_status_current
    urgency = derive_machine_condition(
        last_reported,
        open_alarm=alarm.urgency if alarm and is_alarm_usable else None,
        is_silent=state in ("silent", "unscored"),
    )
    return MachineCondition(name, settings, urgency, state, status, alarm, scoring)


def build_sensor_condition(
    machine: MachineCondition, status: SensorStatus | None, now: int
) -> CurrentSensorCondition:
    """Derive the condition at ``now`` of a sensor of ``machine``, by the rule for a machine."""
    if machine.state == "retired" or (status and status.retired):
        return CurrentSensorCondition("retired", "retired", status)
    state: DisplayState = machine.scoring.derive_state(status, now) if status else "silent"
    last_reported = to_urgency(status.condition, status.urgent) if status else None
    is_silent = state in ("silent", "unscored")
    urgency = derive_machine_condition(last_reported, open_alarm=None, is_silent=is_silent)
    return CurrentSensorCondition(urgency, state, status)
