"""The state machine of a maintenance job: which of an operator's events apply in which state.

The commands and the API refuse an event that does not apply. A gateway writes to Kafka directly, so
``Alarm`` also ignores such an event when it derives the state.
"""

from judder.records.literals import RESOLUTION_EVENTS, AnnotationKind
from judder.records.results import Annotation
from judder.services.alarms import Alarm, JobState
from judder.services.errors import AlarmConflictError

# The states in which each event is refused. Without a job, an event is only recorded.
_REFUSING_STATES: dict[AnnotationKind, tuple[JobState, ...]] = {
    "ack": ("cleared", "closed"),
    "snooze": ("cleared", "closed"),
    "repaired": ("closed",),
    "false-alarm": ("closed",),
    "reopen": ("open", "cleared", "expired"),
}
JOB_EVENTS = tuple(_REFUSING_STATES)


def check_job_event(alarm: Alarm | None, event: Annotation) -> None:
    """Raise ``AlarmConflictError`` unless ``event`` applies to its machine's newest ``alarm``."""
    state = alarm.job_state if alarm else "expired"
    if state not in _REFUSING_STATES.get(event.kind, ()):
        return
    if event.kind == "reopen":
        raise AlarmConflictError("This machine has no closed job to reopen.")
    assert alarm is not None
    if event.kind in RESOLUTION_EVENTS and not alarm.is_repeated_closure(event):
        return  # another repair, which needs no alarm
    if closure := alarm.closure:
        outcome = "repaired" if closure.event.kind == "repaired" else "a false alarm"
        sender = f" by {closure.event.by}" if closure.event.by else ""
        raise AlarmConflictError(
            f"This job has been closed meanwhile, as {outcome}{sender}. Reopen it, or send a note."
        )
    raise AlarmConflictError("This alarm has cleared meanwhile. Close its job, or send a note.")
