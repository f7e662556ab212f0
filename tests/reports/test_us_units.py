"""The HTML reports of a machine whose `display_units` are `us`."""

import html
import re

import numpy as np
import pytest
from msgspec.structs import replace

from judder.analysis import analyze
from judder.analysis.analyzer.html_report import write_analysis_report
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import LogEntry
from judder.records.display_units import US_UNITS
from judder.records.machine_settings import Limits
from judder.records.plant import Plant
from judder.records.times import DAY
from judder.reports.html.axes import build_linear_axis
from judder.reports.html.chart_units import convert_chart
from judder.reports.html.charts import Chart
from judder.reports.html.report import HtmlReport
from judder.simulation import Fault, RotatingMachine

MACHINE = RotatingMachine("fan 60 Hz", seed=1, faults=(Fault("outer_race", begins=1.5 * DAY),))
PLANT = Plant(replace(MACHINE.settings, display_units="us", limits=Limits(velocity_watch=0.254)))


def list_metric_values(path):
    body = path.read_text(encoding="utf-8").partition("<main>")[2]
    text = html.unescape(re.sub(r"<[^>]*>", " ", body))
    assert "fan 60 Hz" in text and "in/s RMS, limit 0.01" in text and "CPM" in text
    return set(re.findall(r"\S*\s(?:mm/s|[uµ]m|°C|k?Hz)\b", text.replace("fan 60 Hz", "")))


@pytest.mark.parametrize(
    ("unit", "high", "expected_label", "tick_text", "expected_position"),
    [
        ("mm/s RMS", 30, "in/s RMS", "1", 25.4),
        ("°C", 100, "°F", "200", 93.333),
        ("dB re 1 mm/s RMS", 40, "dB re 1 in/s RMS", "0", 28.097),
    ],
)
def test_ticks_are_at_the_stored_value_of_their_label(
    unit, high, expected_label, tick_text, expected_position
):
    chart = Chart("", unit, [], build_linear_axis(0, 500), build_linear_axis(0, high), "Hz")
    converted = convert_chart(chart, US_UNITS)
    x_ticks, y_ticks = (
        {text: value for value, text in axis.ticks} for axis in (converted.x_axis, converted.y_axis)
    )
    assert (converted.unit, converted.x_title) == (expected_label, "CPM")
    assert np.allclose([x_ticks["10,000"], y_ticks[tick_text]], [166.667, expected_position], 1e-4)


@pytest.mark.slow
def test_only_the_sample_rate_is_metric_in_both_reports(tmp_path):
    chunks, report = list(MACHINE.chunks(2 * DAY)), HtmlReport("Title", PLANT)
    entries = [LogEntry(chunk, offset=offset) for offset, chunk in enumerate(chunks)]
    report.add(entries, Pipeline(Catalog.from_plant(PLANT)).process(entries))
    report.write(tmp_path / "monitor.html")
    assert list_metric_values(tmp_path / "monitor.html") == {f"{chunks[0].rate:,.0f}\u00a0Hz"}

    write_analysis_report(tmp_path / "analysis.html", analyze(chunks[-1:], PLANT), [])
    assert list_metric_values(tmp_path / "analysis.html") == set()
