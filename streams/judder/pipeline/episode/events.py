"""Applies people's events to a machine. No event overrides a standard's or a user's limit."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from judder.pipeline.admission.streams import WAVEFORM
from judder.pipeline.baseline.learner import BaselineLearner
from judder.pipeline.baseline.model import Maturity
from judder.pipeline.diagnosis.defects import FaultState
from judder.pipeline.episode.closures import build_closure, undo_closure
from judder.pipeline.episode.episodes import (
    acknowledge_episode,
    build_summary_row,
    record_peak,
    resume_closed_episode,
    update_episode,
)
from judder.pipeline.episode.sensor_condition import apply_worst_condition
from judder.pipeline.limits.rules import BASELINE, DEFAULT_LIMITS, is_fixed_limit
from judder.pipeline.output.level_averages import apply_level_event
from judder.pipeline.policy import Policy
from judder.pipeline.state import MachineState, SensorCondition, SensorState, Track
from judder.records.chunk import Event
from judder.records.ignored_keys import describe_ignored_keys
from judder.records.literals import RESOLUTION_EVENTS, EventType
from judder.records.machine_settings import MachineSettings
from judder.records.results import Annotation, Results
from judder.records.times import DAY, SECOND, format_time

_OUTCOMES: dict[EventType, str] = {
    "ack": "acknowledged",
    "tool-changed": "tool changed",
    "relearn": "learning anew",
    "repaired": "repaired",
    "false-alarm": "false alarm",
    "snooze": "snoozed",
    "retire": "retired",
    "note": "note",
    "reopen": "reopened",
}


def apply_event(
    machine: MachineState, event: Event, settings: MachineSettings, policy: Policy, results: Results
) -> None:
    """Change the state of `machine`, and add the event's annotation and alarm changes."""
    identity = (event.time, event.event, event.sensor, event.regime)
    if identity == machine.last_event:  # a gateway that crashed just after sending sends again
        return
    machine.last_event = identity
    annotation, sensors = build_annotation(event), machine.sensors.values()
    annotation.sampled = max((sensor.cadence.last_time for sensor in sensors), default=None)
    if episode := machine.episode:
        annotation.episode, annotation.changes = episode.start, episode.change_count
        summary = build_summary_row(machine, settings, event.time)
        annotation.named_fault, annotation.diagnosis = summary.fault, summary.diagnosis
        annotation.named_component = summary.component
        annotation.severity = max(
            (sensor.status.severity or 0.0 for sensor in sensors), default=None
        )

    for name, sensor in machine.sensors.items():
        if event.sensor in (None, name):
            sensor.level_averages = apply_level_event(sensor.level_averages, event, bool(episode))
    record_peak(machine)
    if event.event in RESOLUTION_EVENTS and machine.episode:
        machine.closure = build_closure(machine, event)
    elif event.event in ("tool-changed", "relearn", "retire"):
        machine.closure = None  # its conditions were those of another tool or machine

    if event.event == "ack":
        acknowledge_episode(machine, settings, event.time, results)
    elif event.event == "reopen":
        if closed_episode := undo_closure(machine, event):
            resume_closed_episode(machine, closed_episode, settings, event.time, results)
    elif event.event not in ("snooze", "note") and not _apply_to_sensors(machine, event, policy):
        outcome = f"{event.event} had no effect: the machine has no such sensor or regime"
        annotation.text = _format_event(event, outcome)
    results.annotations.append(annotation)
    time = max((sensor.cadence.last_time for sensor in sensors), default=event.time)
    update_episode(machine, settings, time, results, change_time=event.time)
    if machine.closure and machine.closure.episode is machine.episode:
        machine.closure.episode = None  # a limit has kept it open


def build_annotation(event: Event) -> Annotation:
    """Return the annotation of `event`, without what only the machine's state can add."""
    texts = {key: _join_lines(getattr(event, key)) for key in ("note", "work_order", "finding")}
    event, outcome = replace(event, **texts), _OUTCOMES[event.event]
    if event.until:
        outcome += f" until {format_time(event.until // SECOND * SECOND)}"
    return Annotation(
        event.time,
        event.machine,
        event.event,
        event.sensor,
        event.regime,
        _format_event(event, outcome),
        by=event.by,
        note=event.note,
        work_order=event.work_order,
        finding=event.finding,
        until=event.until,
        fault=event.fault,
    )


def _join_lines(text: str | None) -> str | None:
    """Return `text` as one stripped line, or None if it is blank. InfluxDB stores no line break."""
    return re.sub(r"[\t\n\r]+", " ", text or "").strip() or None


def _format_event(event: Event, outcome: str) -> str:
    work_order = event.work_order and f"work order {event.work_order}"
    ignored_keys = describe_ignored_keys(event.ignored_keys)
    details = event.note, event.fault, event.finding, work_order, ignored_keys
    outcome += f" by {event.by}" if event.by else ""
    return f"{outcome}: {'; '.join(filter(None, details))}" if any(details) else outcome


def _apply_to_sensors(machine: MachineState, event: Event, policy: Policy) -> bool:
    """Return whether the event matched any sensor."""
    has_matched, now = False, machine.latest_time
    for name, sensor in list(machine.sensors.items()):
        if event.sensor not in (None, name):
            continue
        is_silent = sensor.silence_deadline < now
        if event.event == "retire" or (event.event == "relearn" and not event.regime and is_silent):
            del machine.sensors[name]  # no record of its own will ever clear its alarm
            has_matched = True
        elif tracks := [t for t in sensor.tracks if event.regime in (None, t.point.regime)]:
            if event.event == "repaired" and machine.episode:
                _discard_faulty_baselines(tracks, machine.episode.start)
            # With no alarm to dismiss, `false-alarm` only accepts the sensor's typical levels.
            if machine.episode or (event.event, sensor.status.condition) != ("false-alarm", "ok"):
                _apply_to_sensor(sensor, tracks, event, policy)
            has_matched = True
    return has_matched


def _discard_faulty_baselines(tracks: list[Track], episode_start: int) -> None:
    """Relearn each baseline that has known the machine only in the episode that a repair ends."""
    for track in tracks:
        baseline = track.learner.baseline
        if baseline and episode_start - baseline.first <= min(baseline.span // 2, DAY):
            _relearn(track)


def _apply_to_sensor(
    sensor: SensorState, tracks: list[Track], event: Event, policy: Policy
) -> None:
    previous = sensor.status
    if event.event != "false-alarm":
        sensor.faults, sensor.classes = FaultState(), None
    elif previous.fault:
        sensor.faults.dismiss(previous.fault)
    sensor.damage = None
    for gate in sensor.gates.values():
        gate.start_detector.forget_ambiguous_start()
    if event.event == "repaired":
        sensor.archive.select_next_windows()
    _reset_absolute_conditions(sensor, event.event, policy)
    if sensor.cuts:
        sensor.cuts.apply_event(event.event, event.regime, policy.cuts)
    for track in tracks:
        _TRACK_ACTIONS[event.event](track)
        track.conditions.reset()
        track.history.reset_trend()
        track.tool_conditions = {}

    if event.event == "relearn":
        # A track with no earlier levels to compare with is removed, which frees it from the limit.
        sensor.tracks = [
            track
            for track in sensor.tracks
            if track.learner.replaced_levels is not None or all(track is not t for t in tracks)
        ]
        sensor.gates = {stream: gate for stream, gate in sensor.gates.items() if stream == WAVEFORM}
        if sensor.streams:
            sensor.streams.evaluated = {}
    # Nothing is known of a new tool or a repaired machine until its next record.
    if event.regime in (None, previous.regime):
        is_learning = event.event == "relearn" and previous.state == "running"
        state = "learning" if is_learning else previous.state
        sensor.status = SensorCondition("unknown", state, previous.regime)
    sensor.status = apply_worst_condition(sensor.status, sensor)


def _reset_absolute_conditions(sensor: SensorState, event: EventType, policy: Policy) -> None:
    """Clear the sensor's conditions. Those of fixed limits stay until later records clear them."""
    conditions = sensor.conditions
    heating = conditions.get_state("heating").copy()
    accepted = {name: conditions.get_state(name).copy() for name in DEFAULT_LIMITS}
    # A temperature that was dismissed, or that of a new baseline, becomes the new reference.
    keeps_reference = event == "repaired" or not (
        event == "relearn" or conditions.get_level("heating")
    )
    for name, state in accepted.items():
        if event == "false-alarm" and conditions.get_level(name):
            state["accepted_value"] = policy.dismissal_factor * state["value"]
    conditions.reset(retained=[name for name in conditions.names if is_fixed_limit(name)])
    if keeps_reference:
        for field in ("reference", "reference_time", "value_count", "recent_values"):
            conditions.get_state("heating")[field] = heating[field]
    for name, state in accepted.items():
        conditions.get_state(name)["accepted_value"] = state["accepted_value"]

    updated_at = conditions.get_state("temperature_limit")["updated_at"]
    if (updated_at < sensor.cadence.last_time - DAY).any():
        conditions.clear("temperature_limit")  # its probe is gone, so nothing else would clear it


def _relearn(track: Track) -> None:
    previous, baseline = track.learner, track.learner.baseline
    is_comparable = baseline is not None and baseline.maturity >= Maturity.SCORING
    levels = baseline.levels if baseline and is_comparable else previous.replaced_levels
    track.learner, track.replaced_learner = BaselineLearner(replaced_levels=levels), None
    track.history.reset()


def _repair(track: Track) -> None:
    """Keep the baseline, so that a bad repair shows."""
    track.history.forget_records()


def _change_tool(track: Track) -> None:
    learner = track.learner
    if learner.maturity < Maturity.SCORING and not (track.model_id or learner.began_at_tool_change):
        # What it has learned so far came from a tool of unknown age.
        track.learner = BaselineLearner(
            replaced_levels=learner.replaced_levels, began_at_tool_change=True
        )
    _repair(track)


def _accept_levels(track: Track) -> None:
    """Add the flagged levels to the normal range. A track with no baseline goes on learning."""
    if track.conditions.get_level(BASELINE):
        track.history.accept_flagged_levels()


_TRACK_ACTIONS: dict[EventType, Callable[[Track], None]] = {
    "relearn": _relearn,
    "repaired": _repair,
    "tool-changed": _change_tool,
    "false-alarm": _accept_levels,
}
