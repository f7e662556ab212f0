"""The signal page's readings, unit conversions and downloads, on signals with known spectra."""

import io

import numpy as np
import pytest

from judder.errors import InputError
from judder.records.display_units import METRIC_UNITS, US_UNITS
from judder.records.plant import parse_plant
from judder.services.signals.chart import build_signal_chart
from judder.services.signals.curves import format_scene_csv
from judder.services.signals.options import SignalOptions
from judder.services.signals.scene import SignalScene
from judder.services.window_analysis import WindowAnalyzer
from tests.support.inputs.known_spectra import (
    BEARING,
    BPFO_ORDER,
    RATE,
    build_chunk,
    synthesize_impacts,
    synthesize_shaft,
    synthesize_tones,
)

NAMEPLATE = "rpm = 2970"
MOTOR = 'rpm = 2970\ndrivetrain = [{ type = "motor", poles = 2, line_frequency = 50 }]'


def build_scene(*signals, table=NAMEPLATE, units=METRIC_UNITS, **options):
    """Build the scene of `signals`, which are samples or chunks. The first is the main window."""
    settings = parse_plant(f"[machines.m]\n{table}").get_settings("m")
    main, *others = (
        WindowAnalyzer(build_chunk(item) if isinstance(item, np.ndarray) else item, settings)
        for item in signals
    )
    options = SignalOptions("m", "de", **{"quantity": "velocity"} | options)
    return SignalScene(options, units, main, others)


def build_chart(*signals, **options):
    return build_signal_chart(build_scene(*signals, **options), {}, [])


def list_changes(chart, row_count):
    return [row.change_db for row in chart.readings.cursor_rows[:row_count]]


@pytest.mark.parametrize("offset", [0, 0.25, 0.5, 0.8])
@pytest.mark.parametrize("line", [4, 250])
def test_peak_is_exact_between_two_lines(line, offset):
    frequency = (line + offset) * RATE / 8192
    chart = build_chart(synthesize_tones({frequency: 3.0}, 8192, noise=1e-4), table="")
    peak = chart.readings.peaks[0].reading
    assert peak.frequency == pytest.approx(frequency, rel=0.002)
    assert peak.amplitude == pytest.approx(3.0, rel=0.005)


def test_peaks_are_named_and_noise_is_not():
    samples = synthesize_tones({49.5: 2.0, 99: 1.0, 2 * BPFO_ORDER * 49.5 * 0.99: 0.5})
    peaks = build_chart(samples, table=f"{NAMEPLATE}\n{BEARING}").readings.peaks
    assert [peak.matches for peak in peaks] == [["1×"], ["2×"], ["2 × DE BPFO"], [], [], []]
    assert [peak.reading.is_tone for peak in peaks] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(("axis", "x"), [("hz", "49.25"), ("orders", "1")])
@pytest.mark.parametrize("table", [NAMEPLATE, MOTOR, "rpm = [2000, 3000]"])
def test_equal_orders_at_two_speeds_do_not_differ(table, axis, x):
    signals = synthesize_shaft(2955), synthesize_shaft(2975, seed=1)
    chart = build_chart(*signals, table=table, axis=axis, x=x)
    assert list_changes(chart, 2) == pytest.approx([0, 0], abs=0.05)
    assert [curve.rpm for curve in chart.curves] == pytest.approx([2975, 2955], abs=0.2)


def test_lines_are_paired_if_neither_speed_is_known():
    signals = synthesize_shaft(2955, (4.0, 1.0)), synthesize_shaft(2975, seed=1)
    chart = build_chart(*signals, table="", x="49.25")
    assert list_changes(chart, 2) == pytest.approx([6.02, 0], abs=0.05)


@pytest.mark.parametrize("table", [NAMEPLATE, MOTOR])
def test_mains_hum_is_compared_at_its_own_frequency(table):
    main = synthesize_shaft(2955) + synthesize_tones({100: 1.0}, noise=0)
    reference = synthesize_shaft(2975, seed=1) + synthesize_tones({100: 0.5}, noise=0)
    chart = build_chart(main, reference, table=table, x="100")
    assert list_changes(chart, 1) == pytest.approx([6.02], abs=0.1)


def test_new_order_is_not_paired_with_another_order_at_the_same_frequency():
    main = build_chunk(synthesize_shaft(1400), rpm=1400)
    reference = build_chunk(synthesize_shaft(2800, (2.0,), seed=1), rpm=2800)
    row = build_chart(main, reference, table="", x="2orders").readings.cursor_rows[0]
    assert (row.reference.order, row.reference.is_tone) == (pytest.approx(2, abs=0.01), False)


@pytest.mark.parametrize("residual", [0.01, 0.0])
def test_cursor_after_a_repair_is_on_the_defect_line_of_the_reference(residual):
    # The speed and the slip both differ.
    before = synthesize_shaft(2955) + synthesize_impacts(BPFO_ORDER * 49.25 * 0.992, 1.0)
    after = synthesize_shaft(2975, seed=1)
    after += synthesize_impacts(BPFO_ORDER * 2975 / 60 * 0.998, residual)
    options = {"table": f"{NAMEPLATE}\n{BEARING}", "view": "envelope", "fault": "outer_race"}
    chart = build_chart(after, before, **options)
    row = chart.readings.cursor_rows[0]
    assert chart.inputs["band_low"] == build_chart(before, **options).inputs["band_low"]
    assert row.reference.order == pytest.approx(BPFO_ORDER * 0.992, rel=1e-3)
    assert row.main.is_tone == bool(residual)
    assert row.change_db == pytest.approx(-40, abs=1.5) if residual else row.change_db < -60


def test_change_from_noise_does_not_depend_on_a_dip_of_the_noise():
    signals = synthesize_shaft(2970, [1.0] * 6), synthesize_shaft(2970, [1.0], seed=3)
    scene = build_scene(*signals, x="1orders", quantity="acceleration")
    noise_floor = np.median(scene.reference.trace.values)
    rows = build_signal_chart(scene, {}, []).readings.cursor_rows[1:]
    assert all(row.reference.amplitude > 0.7 * noise_floor for row in rows)


def test_cursor_of_an_absent_fault_stays_on_its_marker():
    options = {"table": f"{NAMEPLATE}\n{BEARING}", "view": "envelope", "fault": "outer_race"}
    chart = build_chart(synthesize_shaft(2970), axis="orders", **options)
    assert float(chart.url_changes["x"]) == pytest.approx(BPFO_ORDER)


def test_click_snaps_to_a_peak_of_either_window():
    main = synthesize_shaft(2955, (2.0,))
    reference = synthesize_shaft(2975, (2.0, 0.0, 1.0), seed=1)
    for click, cursor in ((50.5, 49.25), (150, 3 * 49.25)):
        chart = build_chart(main, reference, x=str(click), snap=True)
        assert chart.inputs["x"].value == pytest.approx(cursor, abs=0.02)


def test_sidebands_are_read_at_each_speed():
    def synthesize_mesh(rpm, sideband):
        shaft = rpm / 60
        return synthesize_tones({shaft: 2, 22 * shaft: sideband, 23 * shaft: 1, 24 * shaft: 0.1})

    signals = synthesize_mesh(2955, 0.5), synthesize_mesh(2975, 0.05)
    chart = build_chart(*signals, cursor="sidebands", x="23orders")
    changes = {row.label: row.change_db for row in chart.readings.cursor_rows}
    assert [changes[key] for key in ("−1", "centre", "+1")] == pytest.approx([20, 0, 0], abs=0.05)


@pytest.mark.parametrize("table", ["", "rpm = 240", "rpm = 1480"])
def test_velocity_of_a_slow_shaft_is_shown_whatever_speed_is_declared(table):
    samples = synthesize_tones({4: 4.0})
    spectrum = build_chart(samples, table=table)
    assert spectrum.readings.peaks[0].reading.amplitude == pytest.approx(4, rel=0.01)
    assert max(spectrum.curves[0].y) > 3.3  # between two lines, 15% is lost
    assert 0 < spectrum.cutoff < 4
    waveform = build_scene(samples, table=table, view="waveform").main.trace
    assert waveform.values.std() == pytest.approx(4, rel=0.05)


def test_drift_below_the_velocity_band_is_cut_and_not_read():
    drift = np.random.default_rng(0).normal(0, 1e-3, 65_536).cumsum()
    chart = build_chart(synthesize_shaft(2970) + drift, x="3")
    assert chart.cutoff == 5
    assert chart.readings.cursor_rows[0].label == "H2"


def test_positions_are_converted_between_hertz_orders_seconds_and_turns():
    chunk = build_chunk(synthesize_shaft(1500), rpm=1500)
    positions = {"x": "50Hz", "spacing": "300CPM", "low": "0.2s", "high": "0.4s"}
    changes = build_chart(chunk, view="waveform", axis="orders", **positions).url_changes
    expected = {"x": 2, "spacing": 0.2, "low": 5, "high": 10}
    assert {key: float(changes[key]) for key in expected} == pytest.approx(expected, rel=1e-4)
    changes = build_chart(chunk, x="2orders", low="1orders").url_changes
    assert (float(changes["x"]), float(changes["low"])) == pytest.approx((50, 25), rel=1e-4)


def test_orders_without_a_speed_fall_back_to_hertz_with_a_note():
    chart = build_chart(synthesize_shaft(1500), table="", axis="orders", x="25Hz", high="10")
    assert (chart.x_unit, chart.high, chart.url_changes) == ("Hz", 1000, {"x": "25Hz"})
    assert "speed" in chart.notes[0]


@pytest.mark.parametrize("position", ["-1", "nan", "1e99", "5s", "1,5", "Hz"])
def test_invalid_position_is_refused(position):
    with pytest.raises(InputError, match="position"):
        build_chart(synthesize_shaft(1500, sample_count=1024), low=position)


@pytest.mark.parametrize("view", ["spectrum", "envelope", "waveform"])
@pytest.mark.parametrize("zoom", [{}, {"low": "1e9"}, {"low": "5", "high": "0"}, {"high": "1e-9"}])
def test_zero_signal_and_odd_ranges_give_a_chart(view, zoom):
    signals = np.zeros(256), np.zeros(512)
    chart = build_chart(*signals, view=view, scale="db", x="100", snap=True, **zoom)
    assert chart.low < chart.high
    assert all(np.isfinite(curve.y).all() for curve in chart.curves)


def test_downsampling_keeps_the_height_and_position_of_a_peak():
    scene = build_scene(synthesize_tones({1234: 1.0}), quantity="acceleration", width=100)
    (curve,) = build_signal_chart(scene, {}, []).curves
    assert len(curve.y) <= 200
    assert max(curve.y) == pytest.approx(scene.main.trace.values.max(), rel=1e-5)
    assert curve.x[np.argmax(curve.y)] == pytest.approx(1234, abs=0.1)


def test_waterfall_omits_windows_that_are_not_comparable_and_says_so():
    samples = synthesize_shaft(1500, sample_count=8192)
    rows = [build_chunk(samples, rpm=1500, unit=unit) for unit in ("g", "g", "N")]
    chart = build_chart(*rows, samples, table="", view="waterfall", axis="orders")
    assert len(chart.curves) == 2
    assert "2" in chart.notes[0]


@pytest.mark.parametrize(
    ("quantity", "unit", "amplitude"),
    [("velocity", "in/s RMS", 2 / 25.4), ("displacement", "mil RMS", 2000 / (50 * np.pi) / 25.4)],
)
def test_us_units_apply_to_axes_tables_and_downloads_but_not_to_the_url(quantity, unit, amplitude):
    options = {"quantity": quantity, "x": "1500CPM", "high": "6000CPM", "units": US_UNITS}
    scene = build_scene(build_chunk(synthesize_shaft(1500), rpm=1500), **options)
    chart = build_signal_chart(scene, {}, [])
    assert (chart.x_unit, chart.y_unit, chart.high) == ("CPM", unit, pytest.approx(6000))
    reading = chart.readings.cursor_rows[0].main
    assert (reading.frequency, reading.amplitude) == pytest.approx((1500, amplitude), rel=0.005)
    assert chart.url_changes == {"x": "25", "high": "100"}
    assert (chart.band_query["axis"], float(chart.band_query["high"])) == ("hz", 100)
    header, _, rows = format_scene_csv(scene).partition("\n")
    table = np.loadtxt(io.StringIO(rows), delimiter=",")
    assert header == f"frequency (CPM),amplitude ({unit})"
    assert table[table[:, 1].argmax()] == pytest.approx([1500, amplitude], rel=0.005)


def test_bands_of_the_shown_quantity_are_marked():
    table = """rpm = 1500
    bands = [{ name = "a", order_range = [2, 4] },
             { name = "b", frequency_range = [10, 20], quantity = "acceleration" }]"""
    (band,) = build_chart(synthesize_shaft(1500), table=table).bands
    assert (band.name, [band.low, band.high]) == ("a", pytest.approx([50, 100], rel=1e-3))
