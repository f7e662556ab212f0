"""The text of a report's verdicts: what is wrong with each machine, since when, and what to do."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from judder.records.display_units import DisplayUnits
from judder.records.literals import FaultName
from judder.records.machine_settings import MachineSettings
from judder.records.names import format_fault
from judder.records.overall_values import VIBRATION_LEVELS
from judder.records.result_text import convert_reason
from judder.records.results import MachineRow, Row
from judder.records.silence import compute_silence_deadline
from judder.records.times import format_duration
from judder.records.units import DISPLACEMENT_UNIT
from judder.records.urgency import rank_by_urgency, to_urgency
from judder.reports.advice import FAULT_ADVICE
from judder.reports.formatting import format_datetime
from judder.reports.html.history import MachineHistory, TimelineStatus, get_timeline_status
from judder.text import capitalize_first, format_count

type DisplayStatus = TimelineStatus | Literal["sensor fault", "silent"]


class _StatusPhrases(NamedTuple):
    after_count: str  # as in "3 in alarm"
    after_name: str  # as in "pump-1 is in alarm"


# In display order, which also orders the machines of equal urgency.
_STATUS_PHRASES: dict[DisplayStatus, _StatusPhrases] = {
    "alarm": _StatusPhrases("in alarm", "is in alarm"),
    "watch": _StatusPhrases("on watch", "is on watch"),
    "sensor fault": _StatusPhrases("with a failed sensor", "has a failed sensor"),
    "silent": _StatusPhrases("with a silent sensor", "has a silent sensor"),
    "unknown": _StatusPhrases("not assessed yet", "is not assessed yet"),
    "learning": _StatusPhrases("without a baseline", "has no baseline"),
    "idle": _StatusPhrases("stopped", "is stopped"),
    "ok": _StatusPhrases("ok", "is ok"),
}
_ALARM_STATUSES = ("alarm", "watch")
_ROTATING_ADVICE = {
    "alarm": "Inspect it, and check whether its load, speed or mounting has changed.",
    "watch": "Follow the trend, and look at it on the next round.",
}
_CUTTING_ADVICE = {
    "alarm": "Check the tool for wear or chipping, and the workpiece for its finish.",
    "watch": "Have a new tool ready.",
}


class MachineVerdict(NamedTuple):
    """What the report says about one machine."""

    machine: MachineHistory
    settings: MachineSettings
    status: DisplayStatus
    is_urgent: bool
    row: Row  # the newest row of the leading sensor
    severity: float | None
    reason: str
    fault: FaultName | None
    component: str | None
    since: int | None  # start of the open episode, in ns since the epoch
    silent_sensors: frozenset[str]
    description: str
    advice: str

    @property
    def needs_attention(self) -> bool:
        return self.status in (*_ALARM_STATUSES, "sensor fault", "silent") or bool(self.fault)

    @property
    def sort_key(self) -> tuple[tuple[int, int], bool, int, float, str]:
        """The key that sorts the most urgent machine first."""
        urgency = to_urgency(self.status, self.is_urgent)
        if urgency == "ok" and self.fault:
            urgency = "unknown"  # a machine with signs of a fault ranks above healthy machines
        return (
            rank_by_urgency(urgency, self.settings.criticality),
            not self.needs_attention,
            list(_STATUS_PHRASES).index(self.status),
            -(self.severity or 0),
            self.machine.name,
        )


def get_display_status(row: Row | MachineRow) -> DisplayStatus:
    """Return the row's timeline status, or its cause if a failed sensor makes it `unknown`."""
    status = get_timeline_status(row)
    if status == "unknown" and row.state == "sensor_fault":
        return "sensor fault"
    if status == "unknown" and row.state == "silent":
        return "silent"
    return status


def build_verdict(
    machine: MachineHistory, settings: MachineSettings, now: int | None
) -> MachineVerdict:
    """Describe the latest status of `machine`, and choose the advice for it.

    A sensor is silent if its next window is overdue at `now`, in ns since the epoch. If `now` is
    None, the time of the machine's last row is used.
    """
    row, status_row = machine.leading_sensor.last_row, _select_status_row(machine)
    status = get_display_status(status_row)
    silent_sensors = _find_silent_sensors(machine, now or machine.last_time)
    is_machine_silent = len(silent_sensors) == len(machine.sensors)
    if is_machine_silent and status not in _ALARM_STATUSES:
        status = "silent"
    units = settings.get_display_units()
    reason = "no data" if status == "silent" else convert_reason(status_row.reason or "", units)
    location = f" at {row.sensor}" if len(machine.sensors) > 1 else ""
    if status in _ALARM_STATUSES:
        history = machine.leading_sensor.get_worst_operating_point()
        if history and history.point.regime:
            location += f" in {history.point.regime}"
        sentences = _describe_alarm(machine, status_row, reason, location, is_machine_silent)
        advice = _get_alarm_advice(status, reason, machine.leading_sensor.is_cutting)
    else:
        sentences = _describe_without_alarm(machine, status, reason, location, units)
        advice = _get_advice_without_alarm(status, has_waveform=bool(row.rate and row.kurtosis))

    sensors = (machine.leading_sensor, *machine.sensors.values())
    fault_row = next((sensor.last_row for sensor in sensors if sensor.last_row.fault), None)
    named_row = status_row if status_row.fault else fault_row
    fault, component = (named_row.fault, named_row.component) if named_row else (None, None)
    if fault:
        is_at_other_sensor = not status_row.fault and location
        fault_location = f" at {fault_row.sensor}" if fault_row and is_at_other_sensor else ""
        description, advice = FAULT_ADVICE[fault]
        description = format_fault(description, component)
        sentences.insert(0, f"The pattern{fault_location} points to {description}.")
        if status not in _ALARM_STATUSES:
            advice = f"Confirm it with a later recording. {advice}"
    if status_row.urgent:
        advice = "Act now. " + advice.replace("Plan to replace", "Replace")
    if row.diagnosis:
        confidence = f" (confidence {row.confidence:.0%})" if row.confidence is not None else ""
        sentences.append(f"The trained model's class is “{row.diagnosis}”{confidence}.")
    return MachineVerdict(
        machine=machine,
        settings=settings,
        status=status,
        is_urgent=status_row.urgent,
        row=row,
        severity=None if status == "silent" else status_row.severity,
        reason=reason,
        fault=fault,
        component=component,
        since=machine.row.since if machine.row else None,
        silent_sensors=silent_sensors,
        description=" ".join(sentences),
        advice=advice,
    )


def format_headline(verdicts: Sequence[MachineVerdict]) -> tuple[str, str]:
    """Return the report's headline, and the machine count by status if that adds information."""
    if not verdicts:
        return "No window could be measured.", ""
    if len(verdicts) == 1:
        verdict = verdicts[0]
        phrase = _STATUS_PHRASES[verdict.status].after_name
        if verdict.fault and verdict.status not in _ALARM_STATUSES:
            phrase = f"shows signs of {FAULT_ADVICE[verdict.fault].description}"
        return f"{verdict.machine.name} {phrase}.", ""
    counts = Counter(verdict.status for verdict in verdicts)
    status_summary = ", ".join(
        f"{counts[status]:,} {phrases.after_count}"
        for status, phrases in _STATUS_PHRASES.items()
        if counts[status]
    )
    total = format_count(len(verdicts), "machine")
    if attention_count := sum(verdict.needs_attention for verdict in verdicts):
        verb = "needs" if attention_count == 1 else "need"
        return f"{attention_count:,} of {total} {verb} attention.", status_summary
    if unassessed_count := len(verdicts) - counts["ok"]:
        return f"No alarm, but {unassessed_count:,} of {total} cannot be assessed.", status_summary
    return f"All {total} are ok.", ""


def _select_status_row(machine: MachineHistory) -> Row | MachineRow:
    """Return the leading sensor's last row if it agrees with the machine row, else the latter.

    The sensor's row is preferred because the machine row can be a minute older. On a machine
    tool the states need not agree, since the sensor may be between two cuts.
    """
    sensor, machine_row = machine.leading_sensor, machine.row
    row = sensor.last_row
    if machine_row is None:
        return row
    can_states_differ = sensor.is_cutting and row.condition != "unknown"
    is_state_consistent = machine_row.state == row.state or can_states_differ
    return row if machine_row.condition == row.condition and is_state_consistent else machine_row


def _find_silent_sensors(machine: MachineHistory, now: int) -> frozenset[str]:
    return frozenset(
        name
        for name, sensor in machine.sensors.items()
        if compute_silence_deadline(sensor.last_row.time, sensor.last_row.interval) < now
    )


def _describe_alarm(
    machine: MachineHistory,
    status_row: Row | MachineRow,
    reason: str,
    location: str,
    is_machine_silent: bool,
) -> list[str]:
    sentences = [f"Seen{location}: {reason}." if location else f"{capitalize_first(reason)}."]
    if since := machine.row and machine.row.since:
        duration = format_duration(machine.last_time - since)
        sentences.append(
            f"Raised at {format_datetime(since)} UTC, {duration} before the last window."
        )
    if is_machine_silent:
        sentences.append(f"No data has arrived since {format_datetime(machine.last_time)} UTC.")
    elif status_row.state == "idle" and not machine.leading_sensor.is_cutting:
        sentences.append("The machine was stopped at the end of the data.")
    elif status_row.state == "sensor_fault":
        sentences.append("At the end of the data, the sensor was clipping or had failed.")
    return sentences


def _describe_without_alarm(
    machine: MachineHistory, status: DisplayStatus, reason: str, location: str, units: DisplayUnits
) -> list[str]:
    sensor = machine.leading_sensor
    row, overall = sensor.last_row, sensor.overall_row
    match status:
        case "sensor fault":
            problem = (
                f"The signal{location} is not vibration"
                if row.rate
                else f"The sensor{location} has failed"
            )
            sentences = [f"{problem}: {reason}. The machine's health is unknown."]
        case "silent":
            sentences = [f"No data has arrived{location} since {format_datetime(row.time)} UTC."]
        case "learning":
            sentences = ["There is no baseline yet, so changes cannot be detected."]
            if history := sensor.get_worst_operating_point():
                level = units.format_value(float(history.learned_power.sum()) ** 0.5, row.unit)
                sentences.append(f"The overall level{location} is {level} RMS.")
        case "idle":
            sentences = ["It was stopped at the end of the data, so its health is unknown."]
        case "ok" if overall and not any(getattr(overall, name) for name in VIBRATION_LEVELS):
            sentences = ["Its temperature is within its limits."]
        case "ok" if sensor.is_cutting:
            sentences = ["Its tool is within its wear limits."]
        case "ok":
            sentences = ["It runs as it did when its baseline was learned."]
        case _:
            sentences = ["Too few windows have been scored to assess it."]
    has_zone = status in ("ok", "learning") and row.iso_zone
    if has_zone and row.unit == DISPLACEMENT_UNIT and row.displacement_pp is not None:
        displacement = units.format_value(row.displacement_pp, "µm peak to peak")
        sentences.append(f"Displacement is {displacement}, in ISO zone {row.iso_zone}.")
    elif has_zone and row.velocity_rms is not None:
        velocity = units.format_value(row.velocity_rms, "mm/s RMS")
        sentences.append(f"Velocity is {velocity}, in ISO zone {row.iso_zone}.")
    if machine.episode_count:
        episodes = format_count(machine.episode_count, "episode")
        sentences.append(f"It had {episodes} earlier, now cleared.")
    return sentences


def _get_alarm_advice(status: DisplayStatus, reason: str, is_cutting: bool) -> str:
    # These prefixes must match the reasons that the pipeline writes.
    if reason.startswith(("tool breakage", "tool missing")):
        return "Stop the machine, and check the tool and the workpiece."
    if reason.startswith("tool broken or feed on hold"):
        return "Check the tool, unless the feed is on hold."
    if reason.startswith("temperature"):
        return "Check its lubrication, its cooling and its load."
    return (_CUTTING_ADVICE if is_cutting else _ROTATING_ADVICE)[status]


def _get_advice_without_alarm(status: DisplayStatus, has_waveform: bool) -> str:
    match status:
        case "sensor fault":
            return "Check the sensor, its cable and its range."
        case "silent":
            return "Check the sensor and its gateway."
        case "learning" if has_waveform:
            return "For a score, record it for longer, or use a model from judder train health."
        case "learning":
            return "Provide a longer trend, or set an ISO class in a plant file."
        case _:
            return ""
