"""The text that the pages show for conditions, states, events, blind spots and alarms."""

from collections.abc import Iterable

from judder.records.display_units import METRIC_UNITS, TEMPERATURE_DIFFERENCE, DisplayUnits
from judder.records.fault_labels import normalize_label
from judder.records.names import format_fault
from judder.records.result_text import convert_reason
from judder.records.times import DAY, format_duration
from judder.records.urgency import Urgency
from judder.reports.advice import FAULT_ADVICE
from judder.services.alarms import Alarm
from judder.services.coverage.blind_spots import BlindSpotKind
from judder.services.machine_conditions import DisplayState
from judder.services.trends import METRICS, get_metric_unit
from judder.services.work_list import MachineGroup
from judder.text import capitalize_first

URGENCY_LABELS: dict[Urgency, str] = {
    "urgent": "Urgent",
    "alarm": "Alarm",
    "watch": "Watch",
    "ok": "OK",
    "unknown": "Unknown",
    "retired": "Retired",
}
GROUP_LABELS: dict[MachineGroup, str] = {
    "urgent": "Urgent",
    "alarm": "Alarm",
    "watch": "Watch",
    "ok": "OK",
    "stopped": "Stopped",
    "learning": "Learning",
    "silent": "Silent",
    "sensor_fault": "Sensor fault",
    "never_sent": "Never sent",
    "other": "Not known",
    "unknown": "Unknown for any reason",
    "retired": "Retired",
}
STATE_LABELS: dict[DisplayState, str] = {
    "running": "Running",
    "idle": "Stopped",
    "learning": "Learning its baseline",
    "sensor_fault": "Sensor fault",
    "silent": "Silent: no recent data",
    "never_sent": "Has never sent data",
    "unavailable": "Not known while InfluxDB is down",
    "unscored": "Not known while scoring is interrupted",
    "retired": "Taken out of service",
}
# By event type, and for the outcome `cleared`.
EVENT_LABELS = {
    "ack": "Acknowledged",
    "snooze": "Snoozed",
    "repaired": "Repaired",
    "false-alarm": "Closed as a false alarm",
    "tool-changed": "Tool changed",
    "relearn": "Baseline restarted",
    "retire": "Retired",
    "note": "Note",
    "reopen": "Reopened",
    "cleared": "Cleared by itself",
}
BLIND_SPOT_REMEDIES: dict[BlindSpotKind, str] = {
    "lost": "If the gateways still have these records, send them again.",
    "retention": "Start or add workers, or raise the retention.",
    "silent": "Check the sensor's power and its gateway, or retire it if it has been removed.",
    "faulty": "Repair or replace the sensor.",
    "rejected": "Correct what the gateway sends. The command judder rejected lists the records.",
    "scattered": "Give all of its gateways the same partitioner.",
    "clock": "Set the gateway's clock.",
    "never-sent": "Connect it, and check that its gateway uses the name in the plant file.",
    "idle": "If it is running, check that the sensor is still mounted.",
    "learning": "Check that it runs steadily, and that its gateway sends often enough.",
    "battery": "Replace the battery.",
}
# For a machine that has no condition and no blind spot.
STATE_REMEDIES: dict[DisplayState, str] = {
    "learning": "No action is needed. It is monitored once it has run for long enough.",
    "silent": BLIND_SPOT_REMEDIES["silent"],
    "sensor_fault": BLIND_SPOT_REMEDIES["faulty"],
    "never_sent": BLIND_SPOT_REMEDIES["never-sent"],
}
_ADVICE_BY_URGENCY: dict[Urgency, str] = {
    "urgent": "Act now: do not wait for a planned stop.",
    "alarm": "Inspect it, and plan the repair.",
    "watch": "Look at it on your next round.",
}
_DOUBLING_DB = 6


def format_problem(alarm: Alarm, units: DisplayUnits = METRIC_UNITS) -> str:
    """Describe what is wrong: the diagnosed fault if there is one, or else the alarm's reason."""
    if alarm.fault in FAULT_ADVICE:
        return capitalize_first(
            format_fault(FAULT_ADVICE[alarm.fault].description, alarm.component)
        )
    reason = alarm.reason or "a change from how it normally runs"
    return capitalize_first(convert_reason(reason, units))


def format_advice(alarm: Alarm) -> str:
    """Describe what to do about ``alarm``, and how soon."""
    general_advice = _ADVICE_BY_URGENCY.get(alarm.urgency, _ADVICE_BY_URGENCY["watch"])
    fault = alarm.fault or normalize_label(alarm.diagnosis or "")
    if fault in FAULT_ADVICE:
        remedy = FAULT_ADVICE[fault].action
        if alarm.urgency == "urgent":  # there is no time to plan
            remedy = capitalize_first(remedy.removeprefix("Plan to ").replace("plan to ", ""))
        return remedy if alarm.urgency == "alarm" else f"{general_advice} {remedy}"
    if alarm.settings.kind == "cutting" or (alarm.reason or "").startswith("tool"):
        return "Stop, and check the tool." if alarm.urgency == "urgent" else "Check the tool."
    if is_temperature_alarm(alarm):
        return f"{general_advice} Check its lubrication and its cooling."
    return general_advice


def format_growth(alarm: Alarm, units: DisplayUnits = METRIC_UNITS) -> str:
    """Describe how fast the temperature and the vibration change. Empty if neither is known."""
    phrases = []
    if alarm.temperature_rise:
        rise = units.convert_value(alarm.temperature_rise, TEMPERATURE_DIFFERENCE)
        label = units.get_label(TEMPERATURE_DIFFERENCE)
        phrases.append(f"temperature rising {rise:.0f} {label} a day")
    trend, db_per_day = alarm.growth.trend, alarm.growth.db_per_day
    if db_per_day and trend != "steady":
        rate = abs(db_per_day)
        phrase = f"{rate:,.1f} dB a day" if rate < 24 else f"{rate / 24:,.1f} dB an hour"
        if db_per_day > 0:
            phrase += f", doubling every {format_duration(_DOUBLING_DB / db_per_day * DAY)}"
        phrases.append(f"vibration {trend} {phrase}")
    elif trend:
        phrases.append("vibration steady")
    return capitalize_first("; ".join(phrases))


def format_metric(name: str, sensor_units: Iterable[str], display_units: DisplayUnits) -> str:
    """Return the title of one of ``METRICS``, with its unit for sensors of ``sensor_units``."""
    labels = (
        display_units.get_label(get_metric_unit(name, unit)) for unit in [*sensor_units] or [""]
    )
    return f"{METRICS[name].title} ({METRICS[name].scale_note or ', '.join(dict.fromkeys(labels))})"


def is_temperature_alarm(alarm: Alarm) -> bool:
    return (alarm.reason or "").startswith("temperature")
