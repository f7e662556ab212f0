"""An alarm as a maintenance job: its episode, the operators' actions, and its work list stage.

Times are in ns since 1970. The actions themselves are sent by ``operator_actions.submit_event``.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from judder.records.alarm import AlarmChange, AlarmFinding
from judder.records.limits import REPEATED_CLOSURE_INTERVAL
from judder.records.literals import RESOLUTION_EVENTS, AnnotationKind, EventType
from judder.records.machine_settings import MachineSettings
from judder.records.results import CONDITION_RANK, Annotation
from judder.records.silence import SILENCE_LOOKBACK
from judder.records.status import MachineStatus
from judder.records.times import DAY
from judder.records.urgency import URGENCIES, Urgency, rank_by_urgency, to_urgency
from judder.services.live.database_state import DatabaseState, EventKey, GrowthRate, get_event_key
from judder.services.live.episode_log import Episode

# The section of the work list. That of an open alarm is its urgency, unless it is set aside.
WorkListStage = Literal[Urgency, "snoozed", "closing", "closed"]
# A job is `open` while its alarm is, and then `cleared`, until an operator's result makes it
# `closed`. Once it is too old to act on, or the machine has a newer alarm, it has `expired`.
JobState = Literal["open", "cleared", "closed", "expired"]
_CLOSING_EVENTS: tuple[EventType, ...] = (*RESOLUTION_EVENTS, "tool-changed", "relearn", "retire")
# This rise in severity ends a snooze even if the condition stays. Against a baseline it is 3 dB.
_SNOOZE_SEVERITY_MARGIN = 0.5
# The weather can change a temperature by this many °C from one day to the next.
_MIN_TEMPERATURE_RISE = 3.0
_LATE_NOTE_INTERVAL = DAY  # after a job's end; a later note is about the machine
_RELAPSE_INTERVAL = 14 * DAY  # an alarm this soon after a repair is attributed to the same fault


class OperatorAction(NamedTuple):
    """An event that an operator has sent."""

    event: Annotation
    is_pending: bool  # Kafka has the event, and no worker has scored it yet
    peak_severity: float = 0.0  # the machine's highest since the event, if it is a running snooze


@dataclass
class Alarm:
    """One episode of a machine with the actions on it, evaluated at the time ``now``."""

    changes: tuple[AlarmChange, ...]  # in log order
    settings: MachineSettings
    now: int
    actions: list[OperatorAction] = field(default_factory=list)  # the oldest first
    # While the alarm is open, this is newer than its changes: a fault grows, and is diagnosed late.
    status: MachineStatus | None = None
    growth: GrowthRate = field(default_factory=GrowthRate)
    is_newest: bool = False  # an event can affect only the newest alarm of its machine
    previous: Alarm | None = field(default=None, repr=False, compare=False)  # of its machine
    are_actions_known: bool = True  # false while InfluxDB has never been read

    @property
    def machine(self) -> str:
        return self.changes[0].machine

    @property
    def start(self) -> int:
        return self.changes[0].episode

    @property
    def end(self) -> int | None:
        """The time at which the alarm cleared, or None while it is open."""
        return self.changes[-1].time if self.changes[-1].change == "cleared" else None

    @property
    def representative_change(self) -> AlarmChange:
        """The newest change of an open alarm, or the last of the most urgent of a closed one."""
        if self.end is None:
            return self.changes[-1]
        return min(
            (change for change in reversed(self.changes) if change.change != "cleared"),
            key=lambda change: URGENCIES.index(to_urgency(change.condition, change.urgent)),
            default=self.changes[-1],
        )

    @property
    def urgency(self) -> Urgency:
        change = self.representative_change
        return to_urgency(change.condition, change.urgent)

    @property
    def sensor(self) -> str:
        return (self.status.sensor if self.status else None) or self.representative_change.sensor

    @property
    def regime(self) -> str | None:
        return self.representative_change.regime

    @property
    def reason(self) -> str | None:
        return self.changes[-1].peak_reason or (self.status or self.representative_change).reason

    @property
    def severity(self) -> float | None:
        peak_severity = self.changes[-1].peak_severity
        return peak_severity or (self.status or self.representative_change).severity

    @property
    def fault(self) -> str | None:
        return self._find_named_fault()[0]

    @property
    def component(self) -> str | None:
        """The component that has ``fault``."""
        return self._find_named_fault()[1]

    @property
    def diagnosis(self) -> str | None:
        """The class that a trained model predicts."""
        diagnosis = self.closure.event.diagnosis if self.closure else None
        return diagnosis or (self.status or self.representative_change).diagnosis

    @property
    def confidence(self) -> float | None:
        result = self.status or self.representative_change
        return result.confidence if result.diagnosis == self.diagnosis else None

    @property
    def findings(self) -> tuple[AlarmFinding, ...]:
        """Those of the last change, after the fault that was named since then, if any."""
        findings, status = self.representative_change.findings, self.status
        if not (status and status.fault and status.evidence):
            return findings
        if any(
            (item.fault, item.component) == (status.fault, status.component) for item in findings
        ):
            return findings
        return AlarmFinding(status.fault, self.sensor, status.evidence, status.component), *findings

    @property
    def revision(self) -> str:
        """A token that changes whenever the alarm gets worse, to detect an outdated page."""
        return f"{self.start}-{self._last_escalation_number}"

    @property
    def is_acknowledged(self) -> bool:
        """Whether the alarm was acknowledged since it last got worse."""
        later_changes = self.changes[self._last_escalation_number :]
        if any(change.change == "acknowledged" for change in later_changes):
            return True
        return self._is_after_last_escalation(self.find_last_action("ack"))

    @property
    def snoozed_until(self) -> int | None:
        """The end of the snooze, or None if the alarm is not snoozed now."""
        snooze = self._find_unexpired_snooze()
        return None if snooze is None or self.is_snooze_interrupted else snooze.event.until

    @property
    def is_snooze_interrupted(self) -> bool:
        """Whether the machine got worse during a snooze that has not expired yet."""
        snooze = self._find_unexpired_snooze()
        if snooze is None:
            return False
        initial, peak = snooze.event.severity, max(snooze.peak_severity, self.severity or 0)
        has_grown = initial is not None and peak >= initial + _SNOOZE_SEVERITY_MARGIN
        return has_grown or not self._is_after_last_escalation(snooze)

    @property
    def closure(self) -> OperatorAction | None:
        """The `repaired` or `false-alarm` that closed the job. A repeated one has no effect."""
        return next(iter(self._list_closing_actions(RESOLUTION_EVENTS)), None)

    @property
    def closing_action(self) -> OperatorAction | None:
        """The ``closure``, or another event that ends an alarm. A limit can still keep it open."""
        return self.closure or next(reversed(self._list_closing_actions(_CLOSING_EVENTS)), None)

    @property
    def job_state(self) -> JobState:
        closure = self.closure
        if self.end is None:
            return "closed" if closure else "open"
        last_time = max(self.end, closure.event.time if closure else 0)
        if not self.is_newest or self.now > last_time + SILENCE_LOOKBACK:
            return "expired"
        return "closed" if closure else "cleared"

    @property
    def can_be_closed(self) -> bool:
        """Whether the job awaits a result, which it may also do after the alarm has cleared."""
        if self.end:
            return self.job_state == "cleared" and not self.closing_action
        return self.job_state == "open" and self.stage != "closing"

    @property
    def failed_repair(self) -> Alarm | None:
        """The previous alarm, if it was closed as repaired and this one soon followed it."""
        previous = self.previous
        closure = previous.closure if previous else None
        if previous is None or closure is None or closure.event.kind != "repaired":
            return None
        is_soon = self.start - (closure.event.sampled or closure.event.time) <= _RELAPSE_INTERVAL
        pairs = (self.fault, previous.fault), (self.component, previous.component)
        is_other_fault = any(new and old and new != old for new, old in pairs)
        return previous if is_soon and not is_other_fault else None

    @property
    def outcome(self) -> AnnotationKind | Literal["cleared"] | None:
        """The event that closed the alarm, `cleared` if none did, or None while it is open."""
        if self.end is None:
            return None
        return self.closing_action.event.kind if self.closing_action else "cleared"

    @property
    def work_order(self) -> str | None:
        """The last work order that an operator entered."""
        return next(filter(None, (item.event.work_order for item in reversed(self.actions))), None)

    @property
    def finding(self) -> str | None:
        """The finding that an operator entered, as opposed to the diagnosed ``findings``."""
        if self.closure and self.closure.event.finding:
            return self.closure.event.finding
        actions = (item for item in self.actions[::-1] if item.event.kind not in RESOLUTION_EVENTS)
        return next(filter(None, (item.event.finding for item in actions)), None)

    @property
    def found_fault(self) -> str | None:
        """The label that an operator gave to the repair, as opposed to the diagnosed ``fault``."""
        return self.closure.event.fault if self.closure else None

    @property
    def stage(self) -> WorkListStage:
        if self.end:
            return "closed"
        if self.closing_action and self.closing_action.is_pending:
            return "closing"
        return "snoozed" if self.snoozed_until else self.urgency

    @property
    def temperature_rise(self) -> float:
        """The rise in °C per day, or 0 if the weather could explain it."""
        rise = self.growth.degrees_per_day or 0.0
        return rise if rise >= _MIN_TEMPERATURE_RISE else 0.0

    @property
    def timeline(self) -> list[AlarmChange | OperatorAction]:
        """The changes and actions in log order, which is right even if a gateway's clock is not."""
        positioned: list[tuple[float, AlarmChange | OperatorAction]] = [
            (number, change)
            for number, change in enumerate(self.changes, 1)
            if change.change != "acknowledged" or not self.find_last_action("ack")
        ]
        for action in self.actions:
            earlier_count = sum(change.time < action.event.time for change in self.changes)
            positioned.append(((action.event.changes or earlier_count) + 0.5, action))
        return [item for _, item in sorted(positioned, key=lambda pair: pair[0])]

    def is_repeated_closure(self, event: Annotation) -> bool:
        """Return whether the closing ``event`` repeats ``closure``, and is not another repair."""
        closure = self.closure
        if closure is None or not self._is_applicable(OperatorAction(event, is_pending=True)):
            return False
        return self.end is None or event.time - closure.event.time <= REPEATED_CLOSURE_INTERVAL

    def accepts_note(self, time: int) -> bool:
        """Return whether a note at ``time`` belongs to this job, which may have just ended."""
        last_time = max(self.end or time, self.closure.event.time if self.closure else 0)
        return time <= last_time + _LATE_NOTE_INTERVAL

    def was_cleared_by(self, event: Annotation) -> bool:
        return len(self.changes) > 1 and self.end == max(event.time, self.changes[-2].time + 1)

    def find_last_action(self, kind: EventType) -> OperatorAction | None:
        return next((item for item in reversed(self.actions) if item.event.kind == kind), None)

    def _find_named_fault(self) -> tuple[str | None, str | None]:
        """Return the fault and its component. They are often named only after the last change."""
        status, closure, last = self.status, self.closure, self.changes[-1]
        change = self.representative_change
        candidates = [
            *([(status.fault, status.component)] if status else []),
            *([(closure.event.named_fault, closure.event.named_component)] if closure else []),
            (last.peak_fault, last.peak_component),
            (change.fault, change.component),
        ]
        return next((candidate for candidate in candidates if candidate[0]), (None, None))

    def _list_closing_actions(self, kinds: tuple[EventType, ...]) -> list[OperatorAction]:
        """Return the actions of ``kinds`` that neither `reopen` nor an escalation has undone."""
        actions: list[OperatorAction] = []
        for action in self.actions:
            if action.event.kind == "reopen":
                actions = [item for item in actions if item.event.kind not in RESOLUTION_EVENTS]
            elif action.event.kind in kinds and self._is_applicable(action):
                # An event that was sent after the alarm cleared has no count of changes.
                is_late = self.end is not None and action.event.changes is None
                if is_late or self._is_after_last_escalation(action):
                    actions.append(action)
        return actions

    @property
    def _last_escalation_number(self) -> int:
        """The 1-based number of the last change that raised or escalated the alarm, or 0."""
        numbered_changes = enumerate(self.changes, 1)
        kinds = ("raised", "escalated")
        return max((number for number, item in numbered_changes if item.change in kinds), default=0)

    def _is_after_last_escalation(self, action: OperatorAction | None) -> bool:
        return action is not None and (action.event.changes or 0) >= self._last_escalation_number

    def _find_unexpired_snooze(self) -> OperatorAction | None:
        snooze = self.find_last_action("snooze")
        return snooze if snooze and not self.end and (snooze.event.until or 0) > self.now else None

    def _is_applicable(self, action: OperatorAction) -> bool:
        event = action.event
        if self.was_cleared_by(event):
            return True
        if event.regime and event.episode and not action.is_pending:
            return False  # another regime kept the alarm open
        return event.sensor in (None, self.sensor) and event.regime in (None, self.regime)


def build_machine_alarms(
    episodes: Sequence[Episode],
    settings: MachineSettings,
    database: DatabaseState,
    actions: Iterable[OperatorAction],
    now: int,
) -> list[Alarm]:
    """Return an alarm for each of one machine's latest ``episodes``, with its ``actions``.

    An earlier episode that never cleared was superseded, and is omitted.
    """
    alarms = [Alarm(changes, settings, now) for changes in episodes]
    if not alarms:
        return []
    for action in actions:
        if target := _find_target_alarm(action.event, alarms):
            target.actions.append(action)
    for previous, alarm in pairwise(alarms):
        alarm.previous = previous
    newest, status = alarms[-1], database.statuses.get(alarms[-1].machine)
    newest.is_newest = True
    if newest.end is None:
        if status and status.since == newest.start and status.rank >= CONDITION_RANK["watch"]:
            newest.status = status
        newest.growth = database.growth_rates.get((newest.machine, newest.sensor), newest.growth)
    return [alarm for alarm in alarms if alarm.end or alarm is newest]


def merge_actions(
    database: DatabaseState, keys: Iterable[EventKey], pending: Iterable[Annotation]
) -> list[OperatorAction]:
    """Return the scored events with these ``keys`` and the ``pending`` ones, in time order."""
    actions = [
        OperatorAction(database.events[key], False, database.peak_severities.get(key, 0.0))
        for key in keys
    ]
    actions += [
        OperatorAction(event, True)
        for event in pending
        if get_event_key(event) not in database.events
    ]
    return sorted(actions, key=lambda action: action.event.time)


def get_work_list_key(alarm: Alarm) -> tuple[tuple[int, int], float, float, int]:
    """Rank by urgency. Ties go to the fastest rise of vibration, then of temperature, then age."""
    vibration_rise = (alarm.growth.db_per_day or 0.0) if alarm.growth.trend == "rising" else 0.0
    rank = rank_by_urgency(alarm.urgency, alarm.settings.criticality)
    return rank, -vibration_rise, -alarm.temperature_rise, alarm.start


def _find_target_alarm(event: Annotation, alarms: list[Alarm]) -> Alarm | None:
    """Return the alarm to which ``event`` belongs, of one machine's ``alarms``, the oldest first.

    A job is often closed after its alarm has cleared by itself.
    """
    if event.episode:
        return next((alarm for alarm in alarms if alarm.start == event.episode), None)
    event_time = event.sampled or event.time
    alarm = next((alarm for alarm in reversed(alarms) if alarm.start <= event_time), None)
    if alarm is None or alarm.end is None:
        return alarm
    if event.sampled is None and event_time <= alarm.end:  # Judder 0.1.0 stored no episode
        return alarm
    if event.kind == "reopen" or (event.kind == "note" and alarm.accepts_note(event.time)):
        return alarm
    if event.kind not in RESOLUTION_EVENTS:
        return None
    if alarm.closure:
        return alarm if alarm.is_repeated_closure(event) else None
    is_reopened = alarm.find_last_action("reopen") is not None
    return alarm if is_reopened or event_time <= alarm.end + SILENCE_LOOKBACK else None
