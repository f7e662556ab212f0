"""Formats the results of ``analyze`` as JSON and as terminal tables."""

from judder.analysis.analyzer.machine import MachineAnalysis
from judder.analysis.analyzer.sensor import SensorAnalysis
from judder.pipeline.diagnosis.faults.findings import FaultFinding
from judder.records.display_units import METRIC_UNITS, DisplayUnits
from judder.records.names import format_machine_details


def build_json_document(machines: list[MachineAnalysis], notes: list[str]) -> dict[str, object]:
    """Build the output of ``judder analyze --json``. ``notes`` are those about the input."""
    return {"machines": [_serialize_machine(machine) for machine in machines], "notes": notes}


def print_analysis(machines: list[MachineAnalysis], notes: list[str]) -> None:
    """Print tables of conditions, findings, candidates and levels, and then all notes."""
    # Imported here because rich is slow to load, and the JSON output does not need it.
    from judder.reports.printing import print_notes, print_summary_table

    condition_rows = [
        {
            "machine": machine.name,
            "label": format_machine_details(machine.settings.label, machine.settings.criticality),
            "condition": machine.condition,
            "rpm": f"{machine.rpm:,.0f}" if machine.rpm else "",
            "reason": machine.reason,
        }
        for machine in machines
    ]
    print_summary_table(condition_rows, "machines")
    # For a single machine the cell is empty, so that print_table omits the column.
    machine_cells = {machine.name: machine.name * (len(machines) > 1) for machine in machines}
    for heading, findings_by_machine in (
        ("finding", [machine.findings for machine in machines]),
        ("candidate", [machine.candidates for machine in machines]),
    ):
        finding_rows = [
            {
                "machine": machine_cells[machine.name],
                heading: finding.fault,
                "component": finding.component or "",
                "sensor": finding.sensor,
                "evidence": finding.evidence,
            }
            for machine, findings in zip(machines, findings_by_machine, strict=True)
            for finding in findings
        ]
        print_summary_table(finding_rows, f"{heading}s")
    level_rows = [
        {"machine": machine_cells[machine.name]} | format_levels(sensor)
        for machine in machines
        for sensor in machine.sensors.values()
    ]
    print_summary_table(level_rows, "sensors", ("peak", "kurtosis"))
    print_notes(notes + _merge_machine_notes(machines))


def format_levels(sensor: SensorAnalysis, units: DisplayUnits = METRIC_UNITS) -> dict[str, str]:
    """Return the sensor's row in the table of levels, keyed by column heading."""
    levels, unit = sensor.levels, "" if sensor.unit == "raw" else sensor.unit

    def format_level(value: float | None, unit: str, metric_format: str, scale: str = "") -> str:
        if value is None:
            return ""
        if units.system == "metric":
            return f"{value:{metric_format}} {unit}".rstrip()
        return units.format_value(value, unit) + scale

    return {
        "sensor": sensor.label,
        "RMS": format_level(levels.rms if levels else None, unit, ".3g"),
        "peak": format_level(levels.peak if levels and not sensor.source else None, unit, ".3g"),
        "kurtosis": f"{levels.kurtosis:.1f}" if levels and not sensor.source else "",
        "velocity": format_level(sensor.velocity, "mm/s", ".2f", " RMS"),
        "displacement": format_level(sensor.displacement or None, "um p-p", ".1f"),
        "zone": sensor.zone or "",
    }


def _merge_machine_notes(machines: list[MachineAnalysis]) -> list[str]:
    """List each distinct note once, prefixed with its machines unless it applies to all."""
    machines_by_note: dict[str, list[str]] = {}
    for machine in machines:
        for note in machine.notes:
            machines_by_note.setdefault(note, []).append(machine.name)
    return [
        note if len(names) == len(machines) else f"{', '.join(names)}: {note}"
        for note, names in machines_by_note.items()
    ]


def _serialize_machine(machine: MachineAnalysis) -> dict[str, object]:
    return {
        "machine": machine.name,
        "condition": machine.condition,
        "reason": machine.reason,
        "rpm": _round_significant(machine.rpm),
        "findings": [_serialize_finding(finding) for finding in machine.findings],
        "candidates": [_serialize_finding(finding) for finding in machine.candidates],
        "sensors": [_serialize_sensor(sensor) for sensor in machine.sensors.values()],
        "notes": machine.notes,
    }


def _serialize_finding(finding: FaultFinding) -> dict[str, object]:
    return {
        "fault": finding.fault,
        "component": finding.component,
        "sensor": finding.sensor,
        "evidence": finding.evidence,
        "order": _round_significant(finding.order),
        "level": _round_significant(finding.level),
        "figures": {name: _round_significant(value) for name, value in finding.figures.items()},
    }


def _serialize_sensor(sensor: SensorAnalysis) -> dict[str, object]:
    levels = sensor.levels
    return {
        "sensor": sensor.label,
        "unit": sensor.unit,
        "rms": _round_significant(levels.rms) if levels else None,
        "peak": _round_significant(levels.peak) if levels else None,
        "kurtosis": _round_significant(levels.kurtosis) if levels else None,
        "velocity_rms": _round_significant(sensor.velocity),
        "displacement_pp": _round_significant(sensor.displacement),
        "iso_zone": sensor.zone,
    }


def _round_significant(value: float | None) -> float | None:
    """Round to five significant digits. NaN, which JSON lacks, becomes None."""
    return None if value is None or value != value else float(f"{value:.5g}")
