"""Acknowledging, snoozing and closing an alarm, and every other event that an operator sends.

An action changes no state here. ``submit_event`` appends it to the chunk topic, and the worker that
scores the machine applies it in log order, in ``judder.pipeline.episode.events``.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from judder.errors import InputError, JudderError
from judder.gateway import Gateway
from judder.pipeline.episode.events import build_annotation
from judder.records.chunk import Event
from judder.records.literals import RESOLUTION_EVENTS, EventType
from judder.records.plant import Plant
from judder.registry.topic import Registry
from judder.services.alarm_history import read_machine_alarms
from judder.services.alarms import Alarm
from judder.services.errors import AlarmConflictError
from judder.services.jobs import JOB_EVENTS, check_job_event
from judder.services.machine_names import require_machine
from judder.services.open_alarms import find_open_alarms
from judder.services.peers.events import check_peer_event, is_peer_event
from judder.settings import Settings
from judder.storage.kafka.result_topics import read_alarms

if TYPE_CHECKING:
    from judder.services.live.cache import SiteStateCache

EVENT_EFFECTS: dict[EventType, str] = {
    "ack": "An open alarm is marked as seen, and stays open.",
    "snooze": "The alarm leaves the work list until that time, or until the machine gets worse.",
    "tool-changed": "The tool's alarm clears, and its baseline is kept.",
    "relearn": "A new baseline starts with the next window. ISO and custom limits still apply.",
    "repaired": "The next windows are compared with the healthy baseline. Limits still apply.",
    "false-alarm": "The levels that raised the alarm become normal. "
    "ISO and custom limits still apply.",
    "retire": "The alarm ends, and the machine or sensor is no longer listed. Its history is kept.",
    "note": "The note is added to the machine's history. Nothing else changes.",
    "reopen": "The job's closure is undone, and an alarm that it cleared is raised again.",
}
_EVENTS_REQUIRING_ALARM = ("ack", "false-alarm", "snooze")
_SUBMISSION_LOCK = threading.Lock()  # so that only one of two simultaneous closures is accepted


def submit_event(
    settings: Settings,
    event: Event,
    *,
    timeout: float = 60.0,
    cache: SiteStateCache | None = None,
    seen_revision: str | None = None,
) -> None:
    """Validate an operator's event and send it, for `judder event` and ``POST /api/events``.

    It returns once Kafka has acknowledged the event. After an error nothing is sent later.

    Args:
        settings: The site's settings.
        event: The action, such as ``ack`` to acknowledge the machine's alarm.
        timeout: The seconds to wait for Kafka's acknowledgement.
        cache: The console's cache. It makes the checks faster, and shows the event as pending
            until a worker has scored it.
        seen_revision: The ``Alarm.revision`` that the operator saw. It requires ``cache``.

    Raises:
        InputError: The event names a machine, sensor or regime that has sent nothing. For a note
            on a machine, it suffices that the plant file lists it.
        AlarmConflictError: The event does not apply to the job's state, or since ``seen_revision``
            the alarm has got worse or another person has acknowledged it.
        JudderError: Kafka is unavailable, or this computer's clock is wrong.
    """
    texts = build_annotation(event)
    if event.event == "note" and not (texts.note or texts.work_order or texts.finding):
        raise InputError("the event `note` needs a note, a work order or a finding")
    if cache is None:
        _require_target(settings, event, lambda: _read_plant(settings))
        _check_job_without_cache(settings, event)
        _publish_event(settings, event, timeout)
        return
    with _SUBMISSION_LOCK:
        state = cache.get_state()
        if state.kafka.error:
            raise JudderError(f"Nothing was sent. {state.kafka.error}")
        if event.sensor or event.regime or not state.has_results(event.machine):
            _require_target(settings, event, lambda: state.kafka.value.plant)
        alarms = state.list_alarms(event.machine)
        if seen_revision is not None and event.event != "note":
            _check_revision(alarms, event, seen_revision)
        _check_job(alarms, event, lambda: is_peer_event(state.coverage.value.peers, event))
        _publish_event(settings, event, timeout)
        cache.add_pending_event(event, state.kafka.value.episodes)


def get_no_effect_warning(settings: Settings, event: Event) -> str | None:
    """Return a warning if ``event`` will not have the effect that its sender expects."""
    machine = event.machine
    if event.event in _EVENTS_REQUIRING_ALARM:
        has_alarm = machine in find_open_alarms(read_alarms(settings))
        if not (has_alarm or check_peer_event(settings, event)):
            return f"{machine} has no open alarm. See `judder alarms --open`."
    elif event.event == "relearn":
        with Registry(settings) as registry:
            models = registry.catalog.get_config(machine, None).health_models
        if models:
            return (
                f"an active model ({', '.join(model.id for model in models)}) still scores "
                f"the sensors of {machine} that it fits. To deactivate it, see "
                "`judder models rollback`."
            )
    return None


def _require_target(settings: Settings, event: Event, get_plant: Callable[[], Plant]) -> None:
    """Raise ``InputError`` unless a worker will store ``event``."""

    def is_listed_machine() -> bool:
        with suppress(JudderError):  # this Kafka user may lack read permissions
            return not (event.sensor or event.regime) and event.machine in get_plant().machines
        return False

    if event.event == "note" and is_listed_machine():
        return
    try:
        require_machine(settings, event.machine, event.sensor, event.regime)
    except InputError as error:
        if is_listed_machine():
            raise InputError(error.cause, "Until it sends, it takes only notes.") from None
        raise


def _read_plant(settings: Settings) -> Plant:
    with Registry(settings) as registry:
        return registry.view.get_plant()


def _check_revision(alarms: list[Alarm], event: Event, seen_revision: str) -> None:
    for alarm in alarms:
        if alarm.end is None and alarm.revision != seen_revision:
            raise AlarmConflictError(
                "The machine has got worse since this page was loaded. Reload it."
            )
        if alarm.revision == seen_revision and alarm.closure and event.event in RESOLUTION_EVENTS:
            raise AlarmConflictError("This job has been closed meanwhile. Reload the page.")
        # A page offers `ack` only for an alarm without an owner, so its sender has not seen one.
        if event.event == "ack" and alarm.end is None and alarm.is_acknowledged:
            action = alarm.find_last_action("ack")
            if action and action.event.by != event.by:
                raise AlarmConflictError(
                    f"This alarm has been acknowledged meanwhile, by {action.event.by or 'someone'}"
                    ". Send a note instead."
                )


def _check_job_without_cache(settings: Settings, event: Event) -> None:
    """Check ``event`` against the scored events, if the alarms and the database can be read."""
    if event.event not in JOB_EVENTS:
        return
    try:
        alarms = read_machine_alarms(settings, event.machine, event.time)
    except JudderError:  # this Kafka user may lack read permissions
        return
    _check_job(alarms, event, lambda: check_peer_event(settings, event))


def _check_job(alarms: list[Alarm], event: Event, concerns_peers: Callable[[], bool]) -> None:
    """Raise ``AlarmConflictError`` unless ``event`` applies to an alarm's job or to a peer job."""
    newest = _find_newest(alarms)
    try:
        check_job_event(newest, build_annotation(event))
    except AlarmConflictError:
        if (newest and newest.end is None) or not concerns_peers():
            raise


def _find_newest(alarms: list[Alarm]) -> Alarm | None:
    return next((alarm for alarm in alarms if alarm.is_newest), None)


def _publish_event(settings: Settings, event: Event, timeout: float) -> None:
    with Gateway(settings=settings, spool=False, timeout=timeout) as gateway:
        gateway.publish(event)
    if gateway.misdated:
        raise JudderError(
            "this computer's clock is far ahead of Kafka's, so workers will reject the event",
            "Set the clock, and send the event again.",
        )
