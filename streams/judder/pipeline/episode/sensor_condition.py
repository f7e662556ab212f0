"""A sensor's condition, which is the worst of its active ones. A stop clears none of them."""

from collections.abc import Sequence

from msgspec.structs import replace

from judder.pipeline.diagnosis.defects import Diagnosis
from judder.pipeline.diagnosis.faults.signatures import DAMAGE_FAULTS
from judder.pipeline.limits.grading import ALARM, CONDITION_BY_LEVEL, URGENT, WATCH, WATCH_SEVERITY
from judder.pipeline.limits.reasons import format_defect
from judder.pipeline.persistence.conditions import ActiveCondition
from judder.pipeline.state import SensorCondition, SensorState, Track
from judder.records.results import Row


def build_sensor_condition(row: Row) -> SensorCondition:
    return SensorCondition(
        row.condition, row.state, row.regime, row.reason, row.fault, row.trend,
        row.md, row.cv, row.severity, False, row.component,
    )  # fmt: skip


def find_worst_condition(
    sensor: SensorState, tracks: Sequence[Track]
) -> tuple[ActiveCondition | None, Track | None]:
    """Return the worst active condition of `sensor` and `tracks`, and its track if it has one."""
    worst, worst_track = None, None
    for condition in sensor.conditions.active.values():
        if worst is None or condition.level > worst.level:
            worst = condition
    for track in tracks:
        if track.tool_conditions or track.conditions.active:
            for condition in (*track.tool_conditions.values(), *track.conditions.active.values()):
                if worst is None or condition.level > worst.level:
                    worst, worst_track = condition, track
    if sensor.damage and (worst is None or sensor.damage.level > worst.level):
        return sensor.damage, None
    return worst, worst_track


def apply_worst_condition(status: SensorCondition, sensor: SensorState) -> SensorCondition:
    """Return `status` with the worst active condition of any of the sensor's tracks."""
    condition, track = find_worst_condition(sensor, sensor.tracks)
    if condition is None:
        return status
    return replace(
        status,
        condition=CONDITION_BY_LEVEL[condition.level],
        urgent=condition.level == URGENT,
        regime=track.point.regime if track else status.regime,
        reason=condition.reason,
        fault=condition.fault,
        component=condition.component,
        severity=max(condition.severity, status.severity or 0.0),
    )


def record_damage(sensor: SensorState, diagnosis: Diagnosis, worst: ActiveCondition | None) -> None:
    """Keep the sensor at `watch` or above until an event, once a named defect is in alarm.

    Damage does not heal, although its vibration may fade for a while.
    """
    if sensor.damage and sensor.damage.level > WATCH:
        return  # that of a reopened job
    defect = diagnosis.defect
    if defect and defect in DAMAGE_FAULTS and worst and worst.level >= ALARM:
        reason = f"{format_defect(defect)} raised an alarm, and no repair has been recorded"
        sensor.damage = ActiveCondition(WATCH, WATCH_SEVERITY, reason, defect, diagnosis.component)


def expire_watch_conditions(sensor: SensorState, before: int) -> None:
    """End the `watch` of each track that has had no record since `before`. No alarm expires."""
    for track in sensor.tracks:
        if track.last_time < before and track.level == WATCH:
            track.conditions.reset()
            track.tool_conditions = {}
