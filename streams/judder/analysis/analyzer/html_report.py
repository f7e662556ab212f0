"""Writes the results of ``analyze`` as an HTML page that marks the evidence of each finding."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from judder.analysis.analyzer.machine import MachineAnalysis
from judder.analysis.analyzer.sensor import SensorAnalysis
from judder.analysis.analyzer.summary import format_levels
from judder.pipeline.diagnosis.faults.descriptions import DEFECT_FREQUENCY_NAMES
from judder.pipeline.diagnosis.faults.evidence import BEARING_FAULTS
from judder.pipeline.diagnosis.faults.findings import FaultFinding
from judder.pipeline.diagnosis.faults.gears import list_fixed_axis_gears, resample_gear_revolutions
from judder.pipeline.diagnosis.faults.segments import Segment, iter_segments
from judder.pipeline.extract.samples import get_line_power, get_samples
from judder.pipeline.kinematics import get_kinematics
from judder.records.chunk import Chunk
from judder.records.display_units import DisplayUnits
from judder.records.spectrum import SpectrumRecord
from judder.reports.advice import FAULT_ADVICE
from judder.reports.html.axes import build_linear_axis
from judder.reports.html.charts import (
    Chart,
    ChartMarker,
    ChartSeries,
    build_value_axis,
    downsample_by_maximum,
)
from judder.reports.html.marker_selection import SensorMarkers
from judder.reports.html.page import write_page
from judder.reports.html.signal_charts import (
    PowerSpectrum,
    build_envelope_chart,
    build_spectrum_chart,
    build_velocity_chart,
    build_waveform_chart,
    format_frequency_range,
)
from judder.text import format_number
from judder_models.arrays import FloatArray
from judder_models.features.impact_trains import get_modulation_depth
from judder_models.features.spectra import compute_power_spectra

_MAX_POINTS = 1500  # per curve
_WAVEFORM_REVOLUTIONS = 10
_MAX_PLOTTED_SENSORS = 60
_MAX_DEFECT_ERROR = 0.04  # between a finding's frequency and the nominal one of its bearing


def write_analysis_report(path: Path, machines: list[MachineAnalysis], notes: list[str]) -> None:
    """Write the page of ``judder analyze --report``. ``notes`` are those about the input."""
    sensors = [(machine, sensor) for machine in machines for sensor in _sort_sensors(machine)]
    charts = {
        (machine.name, sensor.label): _build_sensor_charts(machine, sensor)
        for machine, sensor in sensors[:_MAX_PLOTTED_SENSORS]
    }
    write_page(
        path,
        "analysis.html",
        title=", ".join(machine.name for machine in machines) if len(machines) < 4 else "Analysis",
        machines=machines,
        notes=notes,
        charts=charts,
        advice=FAULT_ADVICE,
        format_levels=format_levels,
        sort_sensors=_sort_sensors,
    )


def _sort_sensors(machine: MachineAnalysis) -> list[SensorAnalysis]:
    """Return the sensors with a finding, then those with a candidate, then the others."""
    names = [finding.sensor for finding in (*machine.findings, *machine.candidates)]
    return [machine.sensors[name] for name in dict.fromkeys([*names, *machine.sensors])]


def _build_sensor_charts(machine: MachineAnalysis, sensor: SensorAnalysis) -> list[Chart]:
    if sensor.report_window is None:
        return []
    chunk, rpm = sensor.report_window
    if not isinstance(chunk, Chunk):
        return _build_spectrum_charts(machine, sensor, chunk, rpm)
    unit, rate, units = sensor.unit, chunk.rate, machine.settings.get_display_units()
    revolution_count = (rpm or 0) / 60 * chunk.length / rate
    if not (rpm and 1 < revolution_count < chunk.length / 4):
        return _build_charts_without_speed(chunk, unit, units)
    findings = [*machine.findings, *machine.candidates]
    bearing_findings = [finding for finding in findings if finding.fault in BEARING_FAULTS]
    segment, band = max(
        (
            (segment, band)
            for segment in iter_segments(chunk, rpm, machine.settings)
            for band in range(len(segment.envelopes))
        ),
        key=lambda pair: _score_envelope_band(pair[0], pair[1], bearing_findings),
    )
    shaft_frequency = segment.get_speed().frequency
    # The fault search converts a probe's displacement to velocity.
    samples = segment.samples if segment.unit == unit else get_samples(chunk).copy()
    waveform = samples[: int(_WAVEFORM_REVOLUTIONS * rate / shaft_frequency)]
    caption = f"{format_number(len(waveform) * shaft_frequency / rate)} turns of the shaft."
    if samples is segment.samples and segment.nominal_speed.error < np.inf:
        caption += " Order tracked: resampled to the mean speed."
    kinematics = get_kinematics(machine.settings, sensor.name)
    confirmed = [(finding.fault, finding.component) for finding in machine.findings]
    markers = SensorMarkers(kinematics, 60 * shaft_frequency, confirmed)
    spectra = [PowerSpectrum("", compute_power_spectra(samples[None])[0], rate)]
    return [
        build_waveform_chart(waveform, rate, unit, _MAX_POINTS, caption),
        _build_marked_velocity_chart(
            PowerSpectrum("", segment.power, rate), segment.unit, shaft_frequency, markers, machine
        ),
        _build_marked_envelope_chart(
            segment, band, markers, bearing_findings, machine.findings, units
        ),
        *(
            _build_synchronous_average_chart(segment, finding)
            for finding in findings
            if "fm4" in finding.figures
        ),
        build_spectrum_chart(spectra, unit, _MAX_POINTS, "", markers.full_spectrum),
    ]


def _build_spectrum_charts(
    machine: MachineAnalysis, sensor: SensorAnalysis, record: SpectrumRecord, rpm: float | None
) -> list[Chart]:
    spectrum, unit = PowerSpectrum("", get_line_power(record), record.rate), sensor.unit
    if not rpm:
        return [
            build_velocity_chart(
                [spectrum], unit, None, _MAX_POINTS, units=machine.settings.get_display_units()
            ),
            build_spectrum_chart([spectrum], unit, _MAX_POINTS, ""),
        ]
    rpm = machine.rpm or rpm
    confirmed = [(finding.fault, finding.component) for finding in machine.findings]
    markers = SensorMarkers(get_kinematics(machine.settings, sensor.name), rpm, confirmed)
    return [
        _build_marked_velocity_chart(spectrum, unit, rpm / 60, markers, machine),
        build_spectrum_chart([spectrum], unit, _MAX_POINTS, "", markers.full_spectrum),
    ]


def _build_charts_without_speed(chunk: Chunk, unit: str, units: DisplayUnits) -> list[Chart]:
    samples, rate = get_samples(chunk).copy(), chunk.rate
    spectra = [PowerSpectrum("", compute_power_spectra(samples[None])[0], rate)]
    return [
        build_waveform_chart(samples[: max(int(rate / 2), 256)], rate, unit, _MAX_POINTS, ""),
        build_velocity_chart(spectra, unit, None, _MAX_POINTS, units=units),
        build_envelope_chart(
            samples[None], rate, unit, None, _MAX_POINTS, "the whole window", units
        ),
        build_spectrum_chart(spectra, unit, _MAX_POINTS, ""),
    ]


def _score_envelope_band(
    segment: Segment, band: int, bearing_findings: list[FaultFinding]
) -> float:
    """Return the modulation depth of the first bearing finding in the envelope of ``band``.

    If there is no finding, or no band shows it, the last band scores highest. That one spans all
    the others.
    """
    if not bearing_findings:
        return band
    defect_frequency = bearing_findings[0].order * segment.get_speed().frequency
    depths = (
        train.depth
        for train in segment.trains
        if abs(train.frequency / defect_frequency - 1) < 0.02 and train.band == band
    )
    return max(depths, default=1e-3 * band)


def _build_marked_velocity_chart(
    spectrum: PowerSpectrum,
    unit: str,
    shaft_frequency: float,
    sensor_markers: SensorMarkers,
    machine: MachineAnalysis,
) -> Chart:
    """Mark the orders of the machine's findings and candidates, and highlight the former."""
    markers, confirmed = sensor_markers.low_frequency, machine.findings
    units = machine.settings.get_display_units()
    chart = build_velocity_chart(
        [spectrum], unit, 60 * shaft_frequency, _MAX_POINTS, markers, units
    )
    for finding in (*confirmed, *machine.candidates):
        if finding.fault == "belt":
            labels = ("belt", "2×belt", "3×belt", "4×belt")
            orders = [harmonic * finding.order for harmonic in range(1, len(labels) + 1)]
            labelled_orders = list(zip(orders, labels, strict=True))
        else:
            orders = [float(name.removesuffix("×")) * finding.order for name, _ in finding.orders]
            labelled_orders = [(order, f"{order:.3g}×") for order in orders]
        for order, label in labelled_orders:
            _merge_marker(
                markers, ChartMarker(order * shaft_frequency, label, finding in confirmed)
            )
    return replace(chart, markers=markers, size="wide")


def _merge_marker(markers: list[ChartMarker], marker: ChartMarker, tolerance: float = 0.01) -> None:
    """Add `marker`. It replaces the nearest within the relative `tolerance`, under its label."""
    errors = [abs(other.value / marker.value - 1) for other in markers]
    if errors and min(errors) <= tolerance:
        marker = marker._replace(label=markers.pop(errors.index(min(errors))).label)
    markers.append(marker)


def _build_marked_envelope_chart(
    segment: Segment,
    band: int,
    sensor_markers: SensorMarkers,
    bearing_findings: list[FaultFinding],
    confirmed: list[FaultFinding],
    units: DisplayUnits,
) -> Chart:
    """Plot the envelope spectrum of ``band``, with markers at the bearing defect frequencies."""
    shaft_frequency = segment.get_speed().frequency
    power, resolution = segment.envelopes[band], segment.resolution
    # Of several bearings with the same fault's line, only the one at the measured rate is evidence.
    markers = [marker._replace(is_highlighted=False) for marker in sensor_markers.defects]
    for finding in bearing_findings:
        fundamental, *others = _build_defect_markers(segment, band, finding, finding in confirmed)
        _merge_marker(
            markers, fundamental, 0.0 if finding.fault == "bearing" else _MAX_DEFECT_ERROR
        )
        markers += others
    markers += sensor_markers.shafts
    max_frequency = max(1.15 * max(marker.value for marker in markers), 12 * shaft_frequency)
    bins = slice(2, max(int(max_frequency / resolution), 8))
    frequencies = np.arange(len(power))[bins] * resolution
    percentages = 100 * np.sqrt(power[bins])
    series = [ChartSeries(*downsample_by_maximum(frequencies, percentages, _MAX_POINTS))]
    low, high = segment.bands[band] * resolution
    caption = (
        f"Of {format_frequency_range(low, high, units)}, over "
        f"{format_number(shaft_frequency / resolution)} turns at "
        f"{format_number(60 * shaft_frequency)} rpm. Red marks the lines of a finding."
    )
    return Chart(
        "Envelope spectrum",
        "% modulation",
        series,
        build_linear_axis(0, frequencies[-1]),
        build_value_axis(series, (0, 20, 1.2 * float(series[0].y.max()))),
        "Hz",
        markers,
        caption=caption,
        size="wide",
    )


def _build_defect_markers(
    segment: Segment, band: int, finding: FaultFinding, is_highlighted: bool
) -> list[ChartMarker]:
    """Mark three harmonics of a bearing defect, and its visible sidebands at the shaft's speed."""
    shaft_frequency = segment.get_speed().frequency
    power, resolution = segment.envelopes[band], segment.resolution
    nominal = finding.order * shaft_frequency
    frequency = next(
        (train.frequency for train in segment.trains if abs(train.frequency / nominal - 1) < 0.01),
        nominal,
    )
    labels = DEFECT_FREQUENCY_NAMES.get(finding.fault, f"{finding.order:.2f}×"), "×2", "×3"
    markers = [
        ChartMarker(harmonic * frequency, label, is_highlighted)
        for harmonic, label in enumerate(labels, 1)
    ]
    if finding.figures["sidebands"] > 0.35:
        min_depth = 0.3 * get_modulation_depth(power, frequency / resolution)
        for offset in (-2, -1, 1, 2):
            sideband = frequency + offset * shaft_frequency
            if get_modulation_depth(power, sideband / resolution) > min_depth:
                markers.append(ChartMarker(sideband, f"{offset:+}".replace("-", "−")))
    return markers


def _build_synchronous_average_chart(segment: Segment, finding: FaultFinding) -> Chart:
    """Plot one revolution of the faulty gear, rotated so that its largest peak is at 180°."""
    gears = [
        gear for gear in list_fixed_axis_gears(segment.kinematics) if gear.order == finding.order
    ]
    revolutions = resample_gear_revolutions(segment, gears[0]) if gears else None
    average: FloatArray
    if revolutions is None:
        average, caption = np.zeros(2), "No mesh tone at this sensor."
    else:
        average, caption = revolutions.mean(axis=0), f"Of {len(revolutions)} turns."
    average = np.roll(average, len(average) // 2 - int(np.abs(average).argmax()))
    series = [ChartSeries(np.linspace(0, 360, len(average), endpoint=False), average)]
    return Chart(
        "Synchronous average",
        segment.unit,
        series,
        build_linear_axis(0, 360),
        build_value_axis(series),
        "°",
        [ChartMarker(180, "tooth", True)],
        caption=caption,
        size="wide",
    )
