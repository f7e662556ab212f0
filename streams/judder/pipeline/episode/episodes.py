"""A machine's condition from those of its sensors: its alarm episode, and its summary row."""

from collections.abc import Callable

from msgspec.structs import replace

from judder.pipeline.diagnosis.faults.findings import (
    FaultFinding,
    diagnose_machine,
    find_leading_fault,
)
from judder.pipeline.state import EpisodeState, MachineState, SensorCondition
from judder.records.alarm import AlarmChange, AlarmFinding, compute_alarm_id
from judder.records.literals import AlarmChangeType
from judder.records.machine_settings import MachineSettings
from judder.records.results import CONDITION_RANK, MachineRow, Results
from judder.records.times import MINUTE, SECOND

SUMMARY_INTERVAL = MINUTE
# Among sensors that are all `unknown`, a failed one leads.
_STATE_RANK = {"running": 0, "idle": 1, "learning": 2, "silent": 3, "sensor_fault": 4, "retired": 5}


def update_episode(
    machine: MachineState,
    settings: MachineSettings,
    time: int,
    results: Results,
    change_time: int | None = None,
) -> None:
    """Raise, change or clear the episode, and add a summary row if it has changed or is due.

    An event acts at the machine's `time`, but its alarm change has the event's own `change_time`.
    """
    conditions = _get_sensor_conditions(machine)
    leader = _find_leading_sensor(conditions)
    _follow_leader(machine, leader, conditions[leader], settings, change_time or time, results)
    record_peak(machine)
    # Points with one time would overwrite each other.
    row = build_summary_row(machine, settings, max(time, machine.summary_time + 1), conditions)
    episode_sensor = leader if machine.episode else None
    summary = (row.condition, row.state, row.fault, episode_sensor, row.acknowledged, row.urgent)
    if summary != machine.summary or time - machine.summary_time >= SUMMARY_INTERVAL:
        machine.summary, machine.summary_time = summary, row.time
        results.machines.append(row)


def resume_closed_episode(
    machine: MachineState,
    episode: EpisodeState,
    settings: MachineSettings,
    time: int,
    results: Results,
) -> None:
    """Raise `episode` again with its former start, if a sensor has an active condition."""
    conditions = _get_sensor_conditions(machine)
    leading = conditions[leader := _find_leading_sensor(conditions)]
    if machine.episode is None and leading.condition in ("watch", "alarm"):
        machine.episode = replace(
            episode,
            condition=leading.condition,
            sensor=leader,
            acknowledged=False,
            urgent=leading.urgent,
        )
        _add_alarm_change(machine, machine.episode, "raised", settings, time, results)


def record_peak(machine: MachineState) -> None:
    """Update the open episode's peak with the current condition of its leading sensor."""
    episode = machine.episode
    if episode and (sensor := machine.sensors.get(episode.sensor)):
        peak, other = sensor.status, episode.peak or sensor.status
        if (peak.severity or 0.0) < (other.severity or 0.0):
            peak, other = other, peak
        if other.fault and not peak.fault:  # it was not named at the highest severity
            peak = replace(peak, fault=other.fault, component=other.component)
        episode.peak = peak


def acknowledge_episode(
    machine: MachineState, settings: MachineSettings, time: int, results: Results
) -> None:
    """Mark the open episode as acknowledged, unless there is none or it already is."""
    episode = machine.episode
    if episode is not None and not episode.acknowledged:
        episode.acknowledged = True
        _add_alarm_change(machine, episode, "acknowledged", settings, time, results)


def build_summary_row(
    machine: MachineState,
    settings: MachineSettings,
    time: int,
    conditions: dict[str, SensorCondition] | None = None,
) -> MachineRow:
    """Return the worst of the machine's sensors. `conditions` are theirs, if already known."""
    conditions, episode = conditions or _get_sensor_conditions(machine), machine.episode
    leader = _find_leading_sensor(conditions)
    leading, findings = conditions[leader], _get_findings(machine, leader, settings)
    md, cv, severity, interval = leading.md, leading.cv, leading.severity, None
    for name, condition in conditions.items():
        if condition is not leading:
            md, cv = _combine(max, md, condition.md), _combine(min, cv, condition.cv)
            severity = _combine(max, severity, condition.severity)
        if condition.state not in ("silent", "retired"):
            interval = _combine(min, interval, machine.sensors[name].cadence.interval or None)
    # Without an episode, the batch's windows may still be queued for the trained model.
    diagnosis, confidence = find_trained_class(machine, leader) if episode else (None, None)
    return MachineRow(
        time,
        machine.name,
        settings.site,
        settings.line,
        leading.condition,
        CONDITION_RANK[leading.condition],
        leader,
        leading.state,
        leading.reason,
        findings[0].fault if findings else leading.fault,
        leading.trend,
        md,
        cv,
        severity,
        interval / SECOND if interval else None,
        episode.start if episode else None,
        episode is not None and episode.acknowledged,
        leading.urgent,
        settings.label,
        settings.criticality,
        diagnosis=diagnosis,
        confidence=confidence,
        component=findings[0].component if findings else leading.component,
        evidence=findings[0].evidence if findings else None,
    )


def find_trained_class(machine: MachineState, leader: str) -> tuple[str | None, float | None]:
    """Return the class and confidence of the sensor `leader`, or else the most confident ones.

    The confidence is rounded, because its last digits depend on the size of the batch.
    """
    candidates = [
        (name == leader, scores.confidence or 0.0, scores.diagnosis)
        for name, sensor in machine.sensors.items()
        if (scores := sensor.classes) and scores.diagnosis
    ]
    _, confidence, diagnosis = max(candidates, default=(False, 0.0, None))
    return diagnosis, round(confidence, 2) or None


def _get_findings(
    machine: MachineState, leader: str, settings: MachineSettings
) -> list[FaultFinding]:
    """Return the machine's faults, starting with the one that its leading sensor shows."""
    memories = machine.get_fault_memories()
    if not memories:
        return []
    findings = [
        finding
        for finding in diagnose_machine(memories, settings)
        if not machine.sensors[finding.sensor].faults.is_dismissed(finding.fault)
    ]
    first = find_leading_fault(leader, memories, settings) if leader in memories else None
    return sorted(findings, key=lambda finding: first is None or finding.fault != first.fault)


def _get_sensor_conditions(machine: MachineState) -> dict[str, SensorCondition]:
    """Return each sensor's condition. One that lags the others is silent, but keeps its alarm."""
    sensors = machine.sensors
    if len(sensors) > 1:
        sensors = {
            name: sensor
            for name, sensor in sensors.items()
            if not sensor.streams or sensor.streams.has_condition
        } or sensors
    conditions = {name: sensor.status for name, sensor in sensors.items()}
    if len(sensors) <= 1:
        return conditions or {"": SensorCondition("unknown", "retired")}
    now = machine.latest_time
    for name, sensor in sensors.items():
        overdue_time = now - sensor.silence_deadline
        if overdue_time <= 0:
            continue
        if sensor.status.condition in ("watch", "alarm"):
            conditions[name] = replace(sensor.status, state="silent", md=None, cv=None)
        else:
            conditions[name] = SensorCondition("unknown", "silent", reason="no data")
    return conditions


def _combine(
    choose: Callable[[float, float], float], first: float | None, second: float | None
) -> float | None:
    return second if first is None else first if second is None else choose(first, second)


def _find_leading_sensor(conditions: dict[str, SensorCondition]) -> str:
    def rank_sensor(name: str) -> tuple[int, bool, int, float]:
        sensor = conditions[name]
        state_rank = _STATE_RANK[sensor.state] if sensor.condition == "unknown" else 0
        return CONDITION_RANK[sensor.condition], sensor.urgent, state_rank, sensor.severity or 0.0

    return max(conditions, key=rank_sensor) if len(conditions) > 1 else next(iter(conditions))


def _follow_leader(
    machine: MachineState,
    leader: str,
    leading: SensorCondition,
    settings: MachineSettings,
    time: int,
    results: Results,
) -> None:
    episode = machine.episode
    if episode and machine.is_partial and machine.sensors:
        leading_rank = CONDITION_RANK[leading.condition], leading.urgent
        if leading_rank < (CONDITION_RANK[episode.condition], episode.urgent):
            return
    if leading.condition not in ("watch", "alarm"):
        if episode is not None:
            episode.condition, episode.urgent = leading.condition, False
            _add_alarm_change(machine, episode, "cleared", settings, time, results)
            machine.episode, machine.last_cleared_at = None, episode.changed_at
    elif episode is None:
        start, machine.closure = max(time, machine.last_cleared_at + 1), None
        machine.episode = EpisodeState(start, leading.condition, leader, urgent=leading.urgent)
        _add_alarm_change(machine, machine.episode, "raised", settings, start, results)
    elif (leading.condition, leading.urgent) != (episode.condition, episode.urgent):
        is_worse = leading.urgent or episode.condition == "watch"
        episode.condition, episode.urgent = leading.condition, leading.urgent
        episode.sensor = leader
        episode.acknowledged &= not is_worse  # whoever acknowledged it has not seen this
        change: AlarmChangeType = "escalated" if is_worse else "eased"
        _add_alarm_change(machine, episode, change, settings, time, results)
    else:
        episode.sensor = leader


def _add_alarm_change(
    machine: MachineState,
    episode: EpisodeState,
    change: AlarmChangeType,
    settings: MachineSettings,
    time: int,
    results: Results,
) -> None:
    sensor = machine.sensors.get(episode.sensor)
    status = (
        sensor.status if sensor else SensorCondition(reason="its sensor was taken out of service")
    )
    episode.changed_at = max(time, episode.changed_at + 1)
    episode.change_count += 1
    findings = _get_findings(machine, episode.sensor, settings)
    diagnosis, confidence = find_trained_class(machine, episode.sensor)
    peak = episode.peak if change == "cleared" else None
    # Partial states number the changes of a shared episode independently.
    source = f"{machine.name}\n{episode.sensor}" if machine.is_partial else machine.name
    results.alarms.append(
        AlarmChange(
            compute_alarm_id(source, episode.start, change, episode.change_count),
            machine.name,
            episode.changed_at,
            episode.start,
            change,
            episode.condition,
            episode.sensor,
            status.regime,
            status.reason,
            findings[0].fault if findings else status.fault,
            status.severity,
            settings.site,
            settings.line,
            urgent=episode.urgent,
            findings=tuple(
                AlarmFinding(finding.fault, finding.sensor, finding.evidence, finding.component)
                for finding in findings
            ),
            label=settings.label,
            criticality=settings.criticality,
            diagnosis=diagnosis,
            confidence=confidence,
            component=findings[0].component if findings else status.component,
            peak_severity=peak.severity if peak else None,
            peak_reason=peak.reason if peak else None,
            peak_fault=peak.fault if peak else None,
            peak_component=peak.component if peak else None,
        )
    )
