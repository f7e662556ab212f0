"""Charts of a signal: its waveform, spectrum, velocity spectrum and envelope spectrum."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from judder.pipeline.diagnosis.faults.thresholds import FAULT_THRESHOLDS
from judder.pipeline.extract.quantities import compute_amplitude_gains
from judder.records.display_units import METRIC_UNITS, DisplayUnits
from judder.records.spectrum import HANN_BANDWIDTH
from judder.reports.html.axes import build_linear_axis
from judder.reports.html.charts import (
    Chart,
    ChartMarker,
    ChartSeries,
    build_value_axis,
    downsample_by_maximum,
)
from judder.reports.html.marker_selection import SensorMarkers
from judder.text import format_number
from judder_models.arrays import FloatArray
from judder_models.features.envelope import MAX_MODULATION_FRACTION, envelope_spectrum
from judder_models.features.spectra import VELOCITY_UPPER_CUTOFF, get_velocity_lower_cutoff

_MAX_SLIP = FAULT_THRESHOLDS.slip
_DYNAMIC_RANGE_DB = 100  # shown below the highest bin


class PowerSpectrum(NamedTuple):
    """One row of `compute_power_spectra`, with its legend label and its sample rate in Hz."""

    label: str
    power: FloatArray
    rate: float

    @property
    def frequencies(self) -> FloatArray:
        """Each bin's frequency in Hz."""
        return np.linspace(0, self.rate / 2, len(self.power))

    @property
    def amplitudes(self) -> FloatArray:
        """For each bin, the RMS amplitude of a tone that would produce its power."""
        return np.sqrt(HANN_BANDWIDTH * self.power)


def build_waveform_chart(
    window: FloatArray, rate: float, unit: str, max_points: int, caption: str
) -> Chart:
    """Plot `window` without its mean over time in ms, with at most `max_points` points."""
    samples = window - window.mean(dtype=np.float64)
    times = np.arange(len(samples)) / rate * 1000
    # Plotting each bucket's maximum and minimum in time order looks the same as plotting all
    # samples.
    maxima, minima = (
        downsample_by_maximum(np.arange(len(times)), signed, max_points // 2)[0]
        for signed in (samples, -samples)
    )
    indices = np.union1d(maxima, minima)
    series = [ChartSeries(times[indices], samples[indices])]
    peak = 1.05 * float(np.abs(samples).max()) or 1.0
    x_axis, y_axis = build_linear_axis(0, times[-1]), build_linear_axis(-peak, peak)
    return Chart("Waveform", unit, series, x_axis, y_axis, "ms", caption=caption)


def build_spectrum_chart(
    spectra: Sequence[PowerSpectrum],
    unit: str,
    max_points: int,
    caption: str,
    markers: Sequence[ChartMarker] = (),
) -> Chart:
    """Plot `spectra` in dB. The last is the main series, and any others are references."""
    curves = [
        (spectrum.frequencies[1:], 20 * np.log10(spectrum.amplitudes[1:] + 1e-40))
        for spectrum in spectra
    ]
    floor = max(levels.max() for _, levels in curves) - _DYNAMIC_RANGE_DB
    series = _build_overlaid_series(
        spectra, [(x, np.maximum(levels, floor)) for x, levels in curves], max_points
    )
    x = build_linear_axis(0, max(spectrum.rate for spectrum in spectra) / 2)
    y = build_value_axis(series, ())
    axis_unit = f"dB re 1 {unit} RMS"
    return Chart("Spectrum", axis_unit, series, x, y, "Hz", markers, caption=caption, size="wide")


def build_velocity_chart(
    spectra: Sequence[PowerSpectrum],
    unit: str,
    rpm: float | None,
    max_points: int,
    markers: Sequence[ChartMarker] = (),
    units: DisplayUnits = METRIC_UNITS,
) -> Chart:
    """Plot the low frequencies of `spectra`, where shaft faults appear.

    Without `markers`, the first three shaft orders are marked. Acceleration in g is converted to
    velocity in mm/s. Other units are plotted unchanged. `units` are those of the caption.
    """
    resolution = float(spectra[-1].frequencies[1])
    max_frequency = min(
        max(rpm / 60 * 12, 30 * resolution) if rpm else VELOCITY_UPPER_CUTOFF, spectra[-1].rate / 2
    )
    slowest_rpm = min((60 * marker.value for marker in markers), default=rpm or 0)
    curves = []
    for spectrum in spectra:
        frequencies = spectrum.frequencies
        min_frequency = max(
            2 * frequencies[1], min(get_velocity_lower_cutoff(slowest_rpm), max_frequency / 4)
        )
        is_visible = (frequencies >= min_frequency) & (frequencies <= max_frequency)
        gain = compute_amplitude_gains(unit, "mm/s", frequencies[is_visible]) if unit == "g" else 1
        curves.append((frequencies[is_visible], spectrum.amplitudes[is_visible] * gain))
    series = _build_overlaid_series(spectra, curves, max_points)
    if rpm and not markers:
        markers = [ChartMarker(order * rpm / 60, f"{order}×") for order in (1, 2, 3)]
    title, unit = (
        ("Velocity spectrum", "mm/s") if unit in ("g", "mm/s") else ("Low frequencies", unit)
    )
    caption = f"Lines are {units.format_value(resolution, 'Hz')} apart."
    if rpm:
        caption += f" Orders are marked at {format_number(rpm)} rpm."
    x_axis, y_axis = build_linear_axis(0, max_frequency), build_value_axis(series)
    return Chart(title, f"{unit} RMS", series, x_axis, y_axis, "Hz", markers, caption=caption)


def build_envelope_chart(
    segments: FloatArray,
    rate: float,
    unit: str,
    sensor_markers: SensorMarkers | None,
    max_points: int,
    source: str,
    units: DisplayUnits = METRIC_UNITS,
) -> Chart:
    """Plot the RMS average of the envelope spectra of the rows of `segments`.

    `source` describes the segments in the caption, which is in `units`.
    """
    spectra = [envelope_spectrum(segment, rate) for segment in segments]
    frequencies = spectra[0][0]
    amplitudes = np.sqrt(np.mean([amplitudes**2 for _, amplitudes in spectra], axis=0))
    shafts, defects = (
        (sensor_markers.shafts, sensor_markers.defects) if sensor_markers else ([], [])
    )
    markers = shafts + defects
    markers += [
        ChartMarker(harmonic * marker.value, f"×{harmonic}", True)
        for marker in defects
        if marker.is_highlighted
        for harmonic in (2, 3)
    ]
    defect_frequencies = [marker.value for marker in defects]
    max_frequency = (
        3.4 * max(defect_frequencies)
        if defect_frequencies
        else 20 * markers[0].value
        if markers
        else 500
    )
    max_frequency = min(max(max_frequency, 30 * frequencies[1]), MAX_MODULATION_FRACTION * rate)
    is_visible = (frequencies > frequencies[1]) & (frequencies <= max_frequency)
    series = [
        ChartSeries(
            *downsample_by_maximum(frequencies[is_visible], amplitudes[is_visible], max_points)
        )
    ]
    caption = f"Band {format_frequency_range(rate / 8, rate / 2, units)}, from {source}."
    peak_frequency = frequencies[is_visible][amplitudes[is_visible].argmax()]
    if amplitudes[is_visible].max() > 3 * np.median(
        amplitudes[is_visible & (frequencies < 2 * peak_frequency)]
    ):
        order = f" ({format_number(peak_frequency / markers[0].value)}×)" if markers else ""
        peak_text = units.format_value(peak_frequency, "Hz")
        caption += f" The strongest repetition frequency is {peak_text}{order}."
    if defect_frequencies:
        listing = ", ".join(
            f"{marker.label} {units.format_value(marker.value, 'Hz', with_unit=False)}"
            for marker in defects
        )
        caption += f" At the nominal speed: {listing} {units.get_label('Hz')}."
        caption += f" Slip moves them by up to {_MAX_SLIP:.0%}."
    else:
        caption += " To mark the defect frequencies, add the speed and bearings to a plant file."
    x_axis = build_linear_axis(0, max_frequency)
    y_axis = build_value_axis(series, (0, 1.2 * amplitudes[is_visible].max()))
    for marker in markers:
        if marker.is_highlighted:
            slip_range = marker.value * np.array([1 - _MAX_SLIP, 1 + _MAX_SLIP])
            series.insert(
                0,
                ChartSeries(slip_range, np.full(2, y_axis.high), style="range", lower=np.zeros(2)),
            )
    title, unit = "Envelope spectrum", f"{unit} RMS"
    return Chart(title, unit, series, x_axis, y_axis, "Hz", markers, caption=caption, size="wide")


def format_frequency_range(low: float, high: float, units: DisplayUnits) -> str:
    """Format a range whose edges are in Hz."""
    return f"{units.format_value(low, 'Hz', with_unit=False)} to {units.format_value(high, 'Hz')}"


def _build_overlaid_series(
    spectra: Sequence[PowerSpectrum],
    curves: Sequence[tuple[FloatArray, FloatArray]],
    max_points: int,
) -> list[ChartSeries]:
    return [
        ChartSeries(
            *downsample_by_maximum(x, y, max_points),
            spectrum.label,
            "main" if spectrum is spectra[-1] else "reference",
        )
        for spectrum, (x, y) in zip(spectra, curves, strict=True)
    ]
