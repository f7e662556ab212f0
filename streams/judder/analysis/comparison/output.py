"""Presents a comparison of two recordings in the terminal and as an HTML page."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from judder.analysis.comparison.channel import ChannelComparison, QuantityChange
from judder.analysis.comparison.recordings import RecordingComparison
from judder.recordings import Signal
from judder.reports.html import signal_charts
from judder.reports.html.charts import Chart, ChartMarker, ChartSeries, build_value_axis
from judder.reports.html.page import write_page
from judder.text import format_number
from judder_models.arrays import FloatArray
from judder_models.features.changes import MIN_LEVEL_CHANGE_DB

_CONDITIONS_REMINDER = (
    "Load, speed and the sensor's position and mounting must match. "
    "A change in any of them can look like a fault."
)
_MAX_SPECTRUM_POINTS = 1500
_MAX_WAVEFORM_POINTS = 800
_WAVEFORM_SECONDS = 0.5


def print_comparison(comparison: RecordingComparison) -> None:
    """Print a table for each channel, and then the verdict and the notes."""
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    for channel in comparison.channels:
        value_columns = (Column(name, justify="right") for name in ("good", "suspect", "change"))
        table = Table(Column(Text(channel.name)), *value_columns, "", box=None, pad_edge=False)
        for heading, rows in _list_tables(channel):
            table.add_row(heading, style="dim")
            for row in rows:
                flag, style = ("clear", "bold") if row.is_significant else ("", "")
                table.add_row(f"  {row.name}", row.good, row.suspect, row.change, flag, style=style)
        console.print(table, soft_wrap=False)
        console.print()
    console.print(Text.assemble((comparison.verdict, "bold"), " ", " ".join(comparison.findings)))
    for line in (*comparison.notes, _CONDITIONS_REMINDER):
        console.print(line)


def write_comparison_report(path: Path, comparison: RecordingComparison) -> None:
    """Write the page of ``judder compare --report``."""
    good_name, suspect_name = comparison.names
    write_page(
        path,
        "comparison.html",
        title=f"{suspect_name} against {good_name}",
        comparison=comparison,
        reminder=_CONDITIONS_REMINDER,
        list_tables=_list_tables,
        build_charts=_build_charts,
    )


def _list_tables(channel: ChannelComparison) -> Iterator[tuple[str, list[QuantityChange]]]:
    yield "Levels", channel.level_rows
    yield "Bands that changed most", channel.band_rows
    if channel.tone_rows:
        yield "Lines that changed most", channel.tone_rows


def _build_charts(channel: ChannelComparison) -> list[Chart]:
    spectrum_chart = _build_overlaid_spectrum_chart(channel)
    return [
        spectrum_chart,
        _build_band_change_chart(channel, spectrum_chart),
        signal_charts.build_velocity_chart(
            channel.spectra, channel.unit, channel.rpm, _MAX_SPECTRUM_POINTS
        ),
        *(_build_waveform_charts(channel) if channel.has_waveforms else ()),
    ]


def _build_overlaid_spectrum_chart(channel: ChannelComparison) -> Chart:
    significant_tones = sorted(
        (abs(change.decibels), frequency)
        for frequency, change in channel.tone_changes.items()
        if change.is_significant
    )
    markers = [
        ChartMarker(frequency, format_number(frequency)) for _, frequency in significant_tones[-3:]
    ]
    durations = " and ".join(
        f"{format_number(len(signal.samples) / signal.rate)} s" for signal in channel.signals
    )
    caption = f"The means of {durations}." if channel.has_waveforms else "One spectrum of each."
    if markers:
        caption += " The lines that changed most are marked."
    return signal_charts.build_spectrum_chart(
        channel.spectra, channel.unit, _MAX_SPECTRUM_POINTS, caption, markers
    )


def _build_band_change_chart(channel: ChannelComparison, spectrum_chart: Chart) -> Chart:
    """Plot the change of each band as a step, on the frequency axis of ``spectrum_chart``."""
    edges = np.ravel(list(channel.band_changes))
    steps = np.repeat([change.decibels for change in channel.band_changes.values()], 2)
    series = [ChartSeries(edges, steps, style="solid", lower=np.zeros(len(steps)))]
    limits = [ChartMarker(MIN_LEVEL_CHANGE_DB, ""), ChartMarker(-MIN_LEVEL_CHANGE_DB, "")]
    y_axis = build_value_axis(series, (-2 * MIN_LEVEL_CHANGE_DB, 2 * MIN_LEVEL_CHANGE_DB))
    return Chart(
        "Change in each band", "dB", series, spectrum_chart.x_axis, y_axis, "Hz", limits=limits
    )


def _build_waveform_charts(channel: ChannelComparison) -> list[Chart]:
    """Plot an excerpt of each signal, both on the same vertical scale."""
    charts = []
    for signal in channel.signals:
        start_index, samples = _select_typical_excerpt(signal)
        caption = f"An excerpt of typical level, from {format_number(start_index / signal.rate)} s."
        charts.append(
            signal_charts.build_waveform_chart(
                samples, signal.rate, signal.unit, _MAX_WAVEFORM_POINTS, caption
            )
        )
    y_axis = max((chart.y_axis for chart in charts), key=lambda axis: axis.high)
    return [
        replace(chart, title=f"Waveform, {spectrum.label}", y_axis=y_axis)
        for chart, spectrum in zip(charts, channel.spectra, strict=True)
    ]


def _select_typical_excerpt(signal: Signal) -> tuple[int, FloatArray]:
    """Return the start index and the samples of the excerpt with the median RMS.

    The first excerpt is often atypical, because a recording starts before the machine is loaded.
    """
    length = min(max(256, int(_WAVEFORM_SECONDS * signal.rate)), len(signal.samples))
    excerpts = signal.samples[: len(signal.samples) // length * length].reshape(-1, length)
    index = int(np.argsort(excerpts.std(axis=1, dtype=float))[len(excerpts) // 2])
    return index * length, excerpts[index]
