"""Restores the announced alarm episode in a state that was rebuilt from part of the log."""

from collections.abc import Sequence

from judder.pipeline.limits.grading import CONDITION_BY_LEVEL, URGENT
from judder.pipeline.limits.rules import BASELINE
from judder.pipeline.persistence.conditions import ActiveCondition
from judder.pipeline.snapshot import decode_snapshot, encode_snapshot
from judder.pipeline.state import EpisodeState, MachineState, SensorCondition, SensorState
from judder.records.alarm import AlarmChange
from judder.records.results import CONDITION_RANK


def resume_episode(snapshot: bytes | None, changes: Sequence[AlarmChange]) -> bytes | None:
    """Return `snapshot` with the machine's newest episode, whose `changes` are given in order.

    An open episode keeps its start, its acknowledgement and the numbering of its changes.
    """
    last = changes[-1] if changes else None
    if last is None or last.change == "cleared":
        if snapshot is None:
            return None
        machine = decode_snapshot(snapshot)
        machine.episode, machine.last_cleared_at = None, last.time if last else 0
        return encode_snapshot(machine)
    machine = decode_snapshot(snapshot) if snapshot else MachineState(last.machine)
    change_types = [change.change for change in changes if change.change != "eased"]
    machine.episode = EpisodeState(
        last.episode,
        last.condition,
        last.sensor,
        last.time,
        len(changes),
        acknowledged=change_types[-1:] == ["acknowledged"],
        urgent=last.urgent,
    )
    _restore_condition(machine.sensors.setdefault(last.sensor, SensorState(last.episode)), last)
    return encode_snapshot(machine)


def _restore_condition(sensor: SensorState, change: AlarmChange) -> None:
    """Keep the announced condition active until new records clear it. The old ones may be gone."""
    if CONDITION_RANK[sensor.status.condition] >= CONDITION_RANK[change.condition]:
        return
    tracks = [
        track
        for track in sensor.tracks
        if track.point.regime == change.regime and track.learner.baseline
    ]
    if not tracks:
        return
    level = URGENT if change.urgent else CONDITION_BY_LEVEL.index(change.condition)
    condition = ActiveCondition(
        level, change.severity or 0.0, change.reason, change.fault, change.component
    )
    max(tracks, key=lambda track: track.last_time).conditions.activate(BASELINE, condition)
    sensor.status = SensorCondition(
        change.condition,
        "running",
        change.regime,
        change.reason,
        change.fault,
        severity=change.severity,
        urgent=change.urgent,
        component=change.component,
    )
