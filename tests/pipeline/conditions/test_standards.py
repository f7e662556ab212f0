"""The zones of pumps and fans, and the displacement of proximity probes."""

import json
import math

import numpy as np
import pytest

from judder.records.plant import parse_plant
from judder.services.window_analysis import WindowAnalyzer
from tests.support.pipeline_driver import make_chunks, run_pipeline

RATE = 5120
TIME = np.arange(4096) / RATE
GAP = 1250  # µm


def parse_settings(table):
    return parse_plant(f"[machines.a]\n{table}").get_settings("a")


def make_shaft_windows(amplitude, count=12, offset=0.0):
    """Return windows with a tone at 50 Hz of the peak `amplitude`."""
    rng = np.random.default_rng(0)
    phases = 2 * np.pi * (50 * TIME + rng.uniform(size=(count, 1)))
    return offset + amplitude * (np.sin(phases) + rng.normal(0, 0.003, phases.shape))


def score_last_row(windows, unit, table):
    return run_pipeline(make_chunks(windows, RATE, unit=unit), parse_settings(table)).rows[-1]


PUMP = "drivetrain = [{ type = 'motor' }, { type = 'pump' }]"
SLOW_FAN = "drivetrain = [{ type = 'gear_stage', teeth = [10, 300] }, { type = 'fan' }]"


@pytest.mark.parametrize(
    ("table", "velocity", "zone", "condition"),
    [
        (PUMP, 4.8, "B", "unknown"),
        (PUMP, 5.5, "C", "watch"),
        (f"{PUMP}\niso_class = 'medium-rigid'", 4.8, "D", "alarm"),
        (f"{PUMP}\nsensors.sensor.iso_class = 'pump-critical'", 4.8, "C", "watch"),
        (f"{PUMP}\nsensors.other.iso_class = 'small'", 4.8, "B", "unknown"),
        ("drivetrain = [{ type = 'fan' }]", 6.8, "B", "unknown"),
        ("iso_class = 'fan-flexible'", 12.0, "C", "watch"),
        (SLOW_FAN, 4.8, None, "unknown"),
        ("iso_class = 'none'", 18.0, None, "unknown"),
        ("iso_class = 'none'\nlimits.velocity_alarm = 15", 18.0, None, "alarm"),
    ],
)
def test_zone_follows_the_standard_of_the_machine(table, velocity, zone, condition):
    windows = np.tile(make_shaft_windows(velocity * math.sqrt(2)), 2)
    row = score_last_row(windows, "mm/s", f"rpm = 3000\n{table}")
    assert row.velocity_rms == pytest.approx(velocity, rel=0.01)
    assert row.iso_zone == zone
    assert row.condition in ({"unknown", "ok"} if condition == "unknown" else {condition})


@pytest.mark.parametrize(("unit", "microns_per_unit"), [("um", 1), ("mil", 25.4)])
def test_probe_levels_exclude_the_gap(unit, microns_per_unit):
    windows = make_shaft_windows(40, offset=GAP) / microns_per_unit
    row = score_last_row(windows, unit, "rpm = 3000\niso_class = 'small'")
    velocity = 40e-3 * 2 * math.pi * 50 / math.sqrt(2)  # 8.9 mm/s, which is zone D on a housing
    assert (row.unit, row.iso_zone, row.reason) == ("um", "A", None)
    assert row.displacement_pp == pytest.approx(80, rel=0.02)
    assert (row.rms, row.peak) == pytest.approx((40 / math.sqrt(2), 40), rel=0.02)
    assert (row.velocity_rms, row.order_1) == pytest.approx((velocity, velocity), rel=0.01)
    assert row.band_1 == pytest.approx(20 * math.log10(row.rms), abs=0.1)


@pytest.mark.parametrize(
    ("table", "peak_to_peak", "zone", "condition"),
    [
        ("rpm = 3000", 150, "B", None),
        ("rpm = 3000", 180, "C", "watch"),
        ("rpm = 3000", 260, "D", "alarm"),
        ("rpm = [2000, 3600]", 180, "C", "watch"),
        ("rpm = 3000\nlimits.displacement_alarm = 100", 120, "B", "alarm"),
        ("limits.displacement_watch = 100", 120, None, "watch"),
        ("rpm = 3000\niso_class = 'none'", 260, None, None),
        (
            "rpm = 750\ndrivetrain = [{ type = 'gear_stage', teeth = [80, 20] }]\n"
            "sensors.sensor.component = 'gear stage'",
            180,
            "C",
            "watch",
        ),
    ],
)
def test_displacement_limits(table, peak_to_peak, zone, condition):
    row = score_last_row(make_shaft_windows(peak_to_peak / 2, offset=GAP), "um", table)
    assert row.iso_zone == zone
    assert (row.condition if row.reason else None) == condition
    assert not condition or f"{row.displacement_pp:.0f} µm" in row.reason


def test_analyze_reads_a_probe_in_mil(judder, tmp_path):
    np.save(tmp_path / "probe.npy", make_shaft_windows(130, 1, GAP)[0] / 25.4)
    arguments = "probe.npy", "--rate", RATE, "--unit", "mil", "--rpm", 3000
    (machine,) = json.loads(judder("analyze", *arguments, "--json").stdout)["machines"]
    (sensor,) = machine["sensors"]
    assert (machine["condition"], sensor["iso_zone"]) == ("alarm", "D")
    assert sensor["displacement_pp"] == pytest.approx(260, rel=0.02)
    assert sensor["velocity_rms"] == pytest.approx(28.9, rel=0.01)
    assert [finding["fault"] for finding in machine["findings"]] == ["unbalance"]


@pytest.mark.parametrize(
    ("quantity", "unit", "rms"),
    [(None, "um", 28.28), ("velocity", "mm/s", 8.886), ("acceleration", "g", 0.2847)],
)
def test_console_converts_the_spectrum_of_a_probe(quantity, unit, rms):
    (chunk,) = make_chunks(make_shaft_windows(40, 1, GAP), RATE, unit="um")
    analyzer = WindowAnalyzer(chunk, parse_settings("rpm = 3000"))
    spectrum = analyzer.compute_trace("spectrum", quantity, "hz")
    assert spectrum.unit == f"{unit} RMS"
    assert spectrum.values[round(50 / spectrum.step)] == pytest.approx(rms, rel=0.01)
    assert abs(analyzer.compute_trace("waveform", None, "hz").values.mean()) < 0.1
