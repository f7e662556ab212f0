"""Selection of a sensor's charts, according to the data in its history."""

from collections.abc import Iterator

import numpy as np

from judder.pipeline.extract.samples import get_samples
from judder.pipeline.kinematics import get_kinematics
from judder.records.machine_settings import MachineSettings
from judder.records.results import BAND_COUNT
from judder.records.times import SECOND, format_duration
from judder.reports.formatting import format_datetime
from judder.reports.html.charts import Chart
from judder.reports.html.history import SensorHistory
from judder.reports.html.marker_selection import SensorMarkers
from judder.reports.html.operating_points import BAND_NAMES, OperatingPointHistory
from judder.reports.html.signal_charts import (
    PowerSpectrum,
    build_envelope_chart,
    build_spectrum_chart,
    build_velocity_chart,
    build_waveform_chart,
)
from judder.reports.html.trend_charts import TrendChartBuilder
from judder.text import format_count
from judder_models.features.spectra import compute_power_spectra

_ENVELOPE_SECONDS = 2.0


def build_sensor_charts(
    sensor: SensorHistory,
    trend_builder: TrendChartBuilder,
    settings: MachineSettings,
    max_points: int,
) -> Iterator[Chart]:
    """Yield the charts of `sensor` in display order.

    Without a baseline the trends are less informative, so the signal charts come first.
    """
    history = sensor.get_worst_operating_point()
    signal_charts = list(_build_signal_charts(sensor, history, settings, max_points))
    is_scored = history is not None and history.is_scored
    yield from sensor.tool_wear.build_charts(max_points)
    if not is_scored:
        yield from signal_charts
    if sensor.window_count > 1:
        if is_scored or sensor.unscored_chunk or sensor.overall_row:
            yield trend_builder.build_condition_chart(sensor.trends)
        yield from trend_builder.build_indicator_charts(sensor, settings)
    if is_scored:
        yield from signal_charts
    if sensor.window_count > 1 and history:
        if baseline := _get_baseline_spectrum(history):
            bands = np.array_split(baseline.power[1:], BAND_COUNT)
            reference = 10 * np.log10([band.sum() + 1e-80 for band in bands])
        else:
            reference = np.array(
                [np.nanmedian(history.bands.get_curve(name).mean) for name in BAND_NAMES]
            )
        yield trend_builder.build_band_chart(
            history,
            reference,
            "the baseline" if baseline else "their median",
            settings.get_display_units(),
        )


def _build_signal_charts(
    sensor: SensorHistory,
    history: OperatingPointHistory | None,
    settings: MachineSettings,
    max_points: int,
) -> Iterator[Chart]:
    if chunk := sensor.unscored_chunk:
        kind = "idle" if sensor.last_row.state == "idle" else "faulty"
        samples, unit = get_samples(chunk), sensor.last_row.unit
        caption = (
            f"The last window, at {format_datetime(chunk.time)}, which was classified as {kind}."
        )
        yield build_waveform_chart(samples, chunk.rate, unit, max_points, caption)
        if history is None and sensor.last_row.rms:
            spectrum = PowerSpectrum("", compute_power_spectra(samples[None])[0], chunk.rate)
            yield build_spectrum_chart([spectrum], unit, max_points, caption)
    if history is None:
        return
    row, rate = history.row, history.point.rate
    qualifier = f" in the regime {row.regime}" if row.regime else ""
    if history.point.rpm and len(sensor.operating_points) > 1:
        qualifier = f" near {history.point.rpm:,.0f} rpm"
    time, window = history.windows[-1]
    has_waveform = not history.point.source
    if not has_waveform:
        count = len(history.windows) if history.is_scored else history.learned_count
        label = "latest" if history.is_scored else ""
        source = envelope_source = (
            f"the last {count:,} {'spectra' if count > 1 else 'spectrum'}{qualifier}"
        )
    elif history.is_scored:
        label = "latest"
        source = f"the last {format_count(len(history.windows), 'window')}{qualifier}"
        envelope_source = source
    else:
        duration = format_duration(history.learned_count * len(window) / rate * SECOND)
        label, source = "", f"the whole recording{qualifier} ({duration} of signal)"
        envelope_source = f"{format_count(len(history.windows), 'window')} spread over {source}"
        envelope_source = (
            source if len(history.windows) == history.learned_count else envelope_source
        )
    spectra = [PowerSpectrum(label, history.compute_mean_power(), rate)]
    if baseline := _get_baseline_spectrum(history):
        spectra.insert(0, baseline)
    rpm, units = row.rpm or settings.rpm, settings.get_display_units()
    findings = [(row.fault, row.component)] if row.fault else []
    markers = SensorMarkers(get_kinematics(settings, row.sensor), rpm, findings)
    if has_waveform:
        caption = f"At {format_datetime(time)}{qualifier}."
        yield build_waveform_chart(window, rate, row.unit, max_points, caption)
    yield build_velocity_chart(
        spectra if history.learned_count else spectra[-1:],
        row.unit,
        rpm,
        max_points,
        markers.low_frequency,
        units,
    )
    caption = f"The mean of {source}."
    if baseline and not history.learned_count:
        caption += (
            f" The model stores its baseline as {len(baseline.power) - 1} bands, without tones."
        )
        bins_per_band = (len(spectra[-1].power) - 1) / (len(baseline.power) - 1)
        spectra[0] = baseline._replace(power=baseline.power / bins_per_band)
    yield build_spectrum_chart(spectra, row.unit, max_points, caption, markers.full_spectrum)
    if has_waveform:
        segments = history.get_segments(_ENVELOPE_SECONDS)
        yield build_envelope_chart(
            segments, rate, row.unit, markers, max_points, envelope_source, units
        )


def _get_baseline_spectrum(history: OperatingPointHistory) -> PowerSpectrum | None:
    """Return the baseline spectrum learned in this run, or else a trained model's coarse one."""
    if not history.is_scored or not (history.learned_count or history.model_baseline):
        return None
    model_power = 10 ** (np.array([-np.inf, *(history.model_baseline or [])]) / 10)
    power = history.learned_power if history.learned_count else model_power
    return PowerSpectrum("baseline", power, history.point.rate)
