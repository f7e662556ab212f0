"""The terminal summary of a scoring run: machine conditions, sensor levels and notes."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from judder.records.names import format_fault, format_machine_details
from judder.records.results import MachineRow, Results, Row
from judder.records.silence import compute_silence_deadline
from judder.records.times import format_duration
from judder.records.units import DISPLACEMENT_UNIT
from judder.records.urgency import derive_machine_condition, rank_by_urgency, to_urgency
from judder.reports.formatting import format_datetime
from judder.reports.printing import print_notes, print_summary_table
from judder.text import format_count

_REJECTED_PREFIX = "rejected: "
# The sensor table's columns that a narrow terminal omits, in this order.
_OPTIONAL_COLUMNS = ("battery", "temperature", "velocity", "MD", "left out", "state")
_STATE_DESCRIPTIONS = {
    "learning": "still learning its baseline",
    "idle": "stopped",
    "sensor_fault": "sensor fault",
    "silent": "a sensor is silent",
}


@dataclass
class _SensorSummary:
    last_row: Row
    last_running_row: Row | None = None  # the last row of a running machine and a working sensor
    state_counts: Counter[str] = field(default_factory=Counter)
    diagnosis_counts: Counter[str] = field(default_factory=Counter)


class TerminalSummary:
    """An accumulator of pipeline results, whose memory depends on the sensor count only."""

    def __init__(self, now: int | None = None) -> None:
        """If `now` is given, in ns, a sensor whose next window is overdue is shown as silent."""
        self._now = now
        self._machines: dict[str, MachineRow] = {}
        self._sensors: dict[tuple[str, str], _SensorSummary] = {}
        self._episode_counts: Counter[str] = Counter()
        self._note_counts: dict[tuple[str, str], int] = {}
        self._late_count = self._duplicate_count = 0

    def add(self, results: Results) -> None:
        """Add the results of one batch."""
        for row in results.rows:
            sensor = self._sensors.get((row.machine, row.sensor))
            if sensor is None:
                sensor = self._sensors[row.machine, row.sensor] = _SensorSummary(row)
            sensor.last_row = row
            sensor.state_counts[row.state] += 1
            has_level = row.rms is not None or row.velocity_rms is not None
            if row.state in ("learning", "running") and (has_level or not sensor.last_running_row):
                sensor.last_running_row = row
            if row.diagnosis:
                sensor.diagnosis_counts[row.diagnosis] += 1
            if row.note:
                self._add_note(row.machine, row.note)
        self._machines.update((row.machine, row) for row in results.machines)
        self._episode_counts.update(
            alarm.machine for alarm in results.alarms if alarm.change == "raised"
        )
        for rejected in results.rejected_entries:
            self._add_note(rejected.entry.record.machine, _REJECTED_PREFIX + rejected.reason)
        self._late_count += len(results.late_rows)
        self._duplicate_count += results.duplicate_count

    def get_unscored_machines(self) -> dict[str, int]:
        """Map each machine with a sensor that has no score yet to its learning window count."""
        return {
            machine: sensor.state_counts["learning"]
            for (machine, _), sensor in self._sensors.items()
            if sensor.state_counts["learning"]
            and sensor.last_running_row
            and sensor.last_running_row.kurtosis  # only a waveform has a score
            and sensor.last_running_row.cv is None
            and sensor.last_running_row.wear is None
        }

    def has_episode_times(self) -> bool:
        """Return whether the summary shows the start time of any open episode."""
        return any(row.since for row in self._machines.values())

    def print(self, include_sensors: bool = True) -> None:
        """Print the machines in order of urgency, optionally their sensors, and the notes."""
        machines = sorted(
            map(self._refresh_machine_row, self._machines.values()),
            key=lambda row: (
                rank_by_urgency(to_urgency(row.condition, row.urgent), row.criticality),
                -(row.severity or 0),
                row.machine,
            ),
        )
        print_summary_table(
            [self._format_machine(row) for row in machines], "machines, none of them worse"
        )
        if include_sensors:
            machine_ranks = {row.machine: index for index, row in enumerate(machines)}
            sensors = sorted(
                self._sensors.values(),
                key=lambda sensor: machine_ranks.get(sensor.last_row.machine, 0),
            )
            rows = [_format_sensor(sensor, self._is_silent(sensor.last_row)) for sensor in sensors]
            optional_columns = (
                ("machine", *_OPTIONAL_COLUMNS) if len(machines) == 1 else _OPTIONAL_COLUMNS
            )
            print_summary_table(rows, "sensors", optional_columns)
        print_notes(self._format_notes())

    def _is_silent(self, row: Row) -> bool:
        return (
            self._now is not None and compute_silence_deadline(row.time, row.interval) < self._now
        )

    def _refresh_machine_row(self, machine: MachineRow) -> MachineRow:
        """Update a machine's row, which can be a minute old, from its leading sensor's last row."""
        sensor = self._sensors.get((machine.machine, machine.sensor))
        if sensor is None or sensor.last_row.condition != machine.condition:
            return machine
        row = sensor.last_row
        reported, is_silent = to_urgency(machine.condition, machine.urgent), self._is_silent(row)
        open_alarm = None if machine.since is None else reported
        urgency = derive_machine_condition(reported, open_alarm=open_alarm, is_silent=is_silent)
        if is_silent and urgency == "unknown":
            silence = f"silent for {format_duration((self._now or 0) - row.time)}"
            return replace(machine, condition="unknown", reason=silence)
        return replace(machine, reason=row.reason or machine.reason, severity=row.severity)

    def _add_note(self, machine: str, note: str) -> None:
        # Limit the number of distinct notes, because notes that contain a number can differ in
        # every row.
        if (machine, note) not in self._note_counts and len(self._note_counts) > 20 * len(
            self._sensors
        ) + 20:
            note = "other notes, which are in the rows"
        self._note_counts[machine, note] = self._note_counts.get((machine, note), 0) + 1

    def _format_machine(self, row: MachineRow) -> dict[str, str]:
        leading_sensor = self._sensors.get((row.machine, row.sensor))
        fault = row.fault and format_fault(row.fault, row.component)
        if row.reason:
            explanations = [": ".join(filter(None, ("urgent" * row.urgent, fault, row.reason)))]
        else:
            explanations = [
                f"signs of {fault}" if fault else "",
                _STATE_DESCRIPTIONS.get(row.state, ""),
            ]
        if leading_sensor and leading_sensor.last_row.diagnosis:
            explanations.append(f"diagnosed {leading_sensor.last_row.diagnosis}")
        if not row.since and (count := self._episode_counts[row.machine]):
            explanations.append(f"{format_count(count, 'earlier episode')}, now cleared")
        return {
            "machine": row.machine,
            "label": format_machine_details(row.label, row.criticality),
            "condition": row.condition,
            "since (UTC)": "" if row.since is None else format_datetime(row.since),
            "why": "; ".join(filter(None, explanations)),
        }

    def _format_notes(self) -> list[str]:
        outcomes = {
            "arrived late: scored, but with no effect on a condition": self._late_count,
            "had a duplicate timestamp: dropped": self._duplicate_count,
        }
        lines = [
            f"{format_count(count, 'window')} {outcome}"
            for outcome, count in outcomes.items()
            if count
        ]
        counts_by_note: dict[str, Counter[str]] = {}
        for (machine, note), count in self._note_counts.items():
            counts_by_note.setdefault(note, Counter())[machine] = count
        # Rejections come first.
        for note in sorted(counts_by_note, key=lambda note: not note.startswith(_REJECTED_PREFIX)):
            counts = counts_by_note[note]
            first_machine, *other_machines = counts
            suffix = f" and {len(other_machines)} more" if other_machines else ""
            lines.append(
                f"{first_machine}{suffix}, {format_count(counts.total(), 'window')}: {note}"
            )
        return lines


def _format_sensor(sensor: _SensorSummary, is_silent: bool) -> dict[str, str]:
    """Format a sensor's table row, with the levels from when its machine last ran."""
    last_row, state_counts = sensor.last_row, sensor.state_counts
    row = sensor.last_running_row or last_row
    state: str = "silent" if is_silent else last_row.state
    if state == "learning" and last_row.learned is not None:
        state += f" {last_row.learned:.0%}"
    velocity = "" if row.velocity_rms is None else f"{_format_level(row.velocity_rms)} mm/s"
    zone, displacement = f" zone {row.iso_zone}" if row.iso_zone else "", row.displacement_pp
    is_probe = row.unit == DISPLACEMENT_UNIT
    temperature = last_row.temperature if row.temperature is None else row.temperature
    excluded_states = (("idle", "idle"), ("sensor_fault", "faulty"))
    cv = "" if row.cv is None else f"{row.cv:.2f} {row.stage}"
    return {
        "machine": row.machine,
        "sensor": row.sensor,
        "windows": f"{state_counts.total():,}",
        "left out": ", ".join(
            f"{state_counts[key]:,} {label}" for key, label in excluded_states if state_counts[key]
        ),
        "state": state,
        "RMS": "" if row.rms is None else f"{_format_level(row.rms)} {row.unit}",
        "wear": "" if row.wear is None else f"{row.wear:+.0f}% in cut {row.cut}",
        "velocity": velocity + zone * (not is_probe),
        "displacement": f"{_format_level(displacement)} um p-p{zone * is_probe}"
        if displacement
        else "",
        "envelope": "" if row.envelope is None else f"{_format_level(row.envelope)} gE",
        "temperature": "" if temperature is None else f"{temperature:.0f} °C",
        "battery": "" if last_row.battery is None else f"{last_row.battery:.0f}%",
        "MD": "" if row.md is None else _format_level(row.md),
        "CV": f"last {cv}" if cv and (is_silent or row is not last_row) else cv,
        "diagnoses": ", ".join(
            f"{name} {count / sensor.diagnosis_counts.total():.0%}"
            for name, count in sensor.diagnosis_counts.most_common(3)
        ),
    }


def _format_level(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"
