"""Remembers what the closure of a job cleared, so that the event `reopen` can restore it."""

from copy import copy

from judder.pipeline.episode.sensor_condition import apply_worst_condition, find_worst_condition
from judder.pipeline.state import Closure, EpisodeState, MachineState, SensorState
from judder.records.chunk import Event


def build_closure(machine: MachineState, event: Event) -> Closure:
    """Record the active conditions of `machine`, before the closing `event` is applied."""
    conditions = {
        name: copy(condition)
        for name, sensor in machine.sensors.items()
        if event.sensor in (None, name)
        and (condition := find_worst_condition(sensor, sensor.tracks)[0])
    }
    # The episode is not copied, so that it counts the change that clears it.
    return Closure(event.event == "false-alarm", conditions, machine.episode)


def undo_closure(machine: MachineState, event: Event) -> EpisodeState | None:
    """Restore the conditions that the last closure cleared. They hold until the next event.

    The records that raised them are past, and the machine may be stopped for the repair. Returns
    the episode that the closure ended, if any.
    """
    closure, machine.closure = machine.closure, None
    if closure is None:
        return None
    for name, condition in closure.conditions.items():
        sensor = machine.sensors.get(name)
        if sensor and event.sensor in (None, name):
            if closure.is_false_alarm:
                _revoke_dismissal(sensor)
                # A limit may have kept the episode open, but at a lower level.
                worst, _ = find_worst_condition(sensor, sensor.tracks)
                is_restored = bool(closure.episode or (worst and worst.level < condition.level))
            else:  # a sensor that has been `ok` since a repair has confirmed it
                is_restored = bool(closure.episode) and sensor.status.condition != "ok"
            if is_restored:
                sensor.damage = condition
                sensor.status = apply_worst_condition(sensor.status, sensor)
    return closure.episode


def _revoke_dismissal(sensor: SensorState) -> None:
    sensor.faults.dismissal = None
    sensor.conditions.states["accepted_value"] = 0
    for track in sensor.tracks:
        track.history.revoke_accepted_levels()
