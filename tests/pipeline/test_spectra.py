"""Sensors that send spectra: their levels, faults and states, alone and beside other records."""

import math
import random

import numpy as np
import pytest
from msgspec.structs import astuple, replace

from judder.analysis import analyze
from judder.pipeline.baseline.files import read_baselines
from judder.pipeline.extract.spectrum import extract_spectrum_features
from judder.pipeline.extract.waveform import extract_waveform_features
from judder.records.chunk import LogEntry
from judder.records.machine_settings import MachineSettings
from judder.records.overall_values import OverallValues
from judder.records.plant import Plant, parse_plant
from judder.records.spectrum import SpectrumRecord
from judder.records.times import DAY, HOUR, MINUTE
from judder.records.units import UNITS
from judder.simulation import START, Fault, RotatingMachine, Sampling, merge_by_time
from judder.simulation.example_drivetrains import EXAMPLE_FAULTS
from tests.support.accuracy.component_faults import HEALTHY_COUNT, INTERVAL, build_machine
from tests.support.pipeline_driver import (
    create_pipeline,
    feed_records,
    list_transitions,
    run_pipeline,
)
from tests.support.spectra import HEALTHY, RATE, RPM, convert_to_spectrum, make_chunk, make_spectrum

SETTINGS = MachineSettings(rpm=1480, iso_class="medium-rigid")


def make_history(phases, interval=HOUR, **options):
    """Return spectra for `phases`, each of which is (record count, velocities, noise)."""
    states = [state for count, *state in phases for _ in range(count)]
    return [
        make_spectrum(velocities, START + index * interval, noise=noise, **options)
        for index, (velocities, noise) in enumerate(states)
    ]


def score_once(record, settings=SETTINGS):
    (row,) = run_pipeline([record], settings).rows
    return row


def parse_settings(text):
    return parse_plant(f"[machines.pump]\n{text}").get_settings("pump")


@pytest.mark.parametrize("unit", ["g", "m/s2", "mm/s", "in/s", "um", "mil"])
@pytest.mark.parametrize("segment_length", [1024, 2048, 8192])
def test_gives_the_velocity_and_the_orders_of_its_waveform(unit, segment_length):
    chunk = make_chunk({1: 4.0, 2: 2.0, 7.3: 1.0}, seconds=4, noise=0.01)
    row = score_once(convert_to_spectrum(chunk, segment_length, unit=unit))
    assert row.velocity_rms == pytest.approx(math.hypot(4, 2, 1), rel=0.03)
    assert row.velocity_rms == pytest.approx(score_once(chunk).velocity_rms, rel=0.03)
    assert (row.order_1, row.order_2) == pytest.approx((4, 2), rel=0.03)
    assert (row.peak, row.kurtosis, row.md, row.cv) == (None, None, None, None)


def test_gravity_in_the_first_lines_is_not_vibration():
    chunk = make_chunk(HEALTHY, offset=1.0)
    samples = np.frombuffer(chunk.samples, "<f4")
    taper = np.hanning(len(samples))
    lines = np.abs(np.fft.rfft(samples * taper)) * math.sqrt(2) / taper.sum()
    record = SpectrumRecord("pump", "sensor", START, 0.5, "g", lines.astype("<f4").tobytes())
    row, expected = score_once(record), score_once(chunk)
    assert (row.rms, row.band_1) == pytest.approx((expected.rms, expected.band_1), rel=0.02)


def test_component_indicators_equal_the_waveforms_unless_they_need_the_envelope():
    settings = parse_settings("""
        rpm = 1480
        drivetrain = [{ type = "pump", name = "pump", vanes = 5, bearings = [{ bpfo = 3.6, bpfi = 5.4 }] }]
        bands = [
          { name = "low", order_range = [4.5, 5.5] },
          { name = "high", frequency_range = [3000, 4000], quantity = "acceleration" },
          { name = "impacts", frequency_range = [20, 200], quantity = "envelope" },
        ]""")  # noqa: E501
    chunk = make_chunk({1: 1.0, 5: 2.0})
    expected = score_once(chunk, settings).indicators
    indicators = score_once(convert_to_spectrum(chunk), settings).indicators
    assert indicators == pytest.approx({name: expected[name] for name in indicators}, rel=0.01)
    assert indicators["band_low"] == pytest.approx(2, rel=0.03)
    assert "pump_vane_pass" in indicators
    assert not [name for name in indicators if name.endswith(("bpfo", "impacts", "band_high"))]


def test_reports_what_a_coarse_or_narrow_spectrum_cannot_give():
    chunk = make_chunk({1: 8.0})
    coarse = score_once(convert_to_spectrum(chunk, 256))
    assert (coarse.velocity_rms, coarse.order_1, coarse.iso_zone) == (None, None, None)
    assert "5 Hz" in coarse.note
    narrow = score_once(convert_to_spectrum(chunk, RATE, max_frequency=70))
    assert narrow.velocity_rms == pytest.approx(8, rel=0.03)
    assert (narrow.order_3, narrow.iso_zone) == (None, None)
    assert score_once(convert_to_spectrum(chunk, 2048, max_frequency=998)).iso_zone == "D"


def test_lines_below_min_frequency_are_not_measured():
    settings = parse_settings('rpm = 1480\nbands = [{ name = "a", order_range = [0.8, 1.2] }]')
    record = make_spectrum({1: 8.0, 2: 1.0})
    zoomed = score_once(replace(record, min_frequency=400.0), settings)
    assert (zoomed.velocity_rms, zoomed.order_2, zoomed.band_1) == (None, None, None)
    assert not zoomed.indicators
    assert zoomed.band_3 == pytest.approx(score_once(record, settings).band_3)
    assert score_once(replace(record, min_frequency=10.0)).iso_zone == "D"


@pytest.mark.parametrize("unit", ["g", "mm/s"])
@pytest.mark.parametrize(
    ("fault", "velocities"),
    [
        ("unbalance", {1: 7.0, 2: 0.4}),
        ("misalignment", {1: 3.0, 2: 6.0, 3: 2.0}),
        ("looseness", {order: 4 / math.sqrt(order) for order in range(1, 9)}),
    ],
)
def test_names_shaft_faults(fault, velocities, unit):
    records = make_history([(30, HEALTHY, 0.05), (5, velocities, 0.05)], unit=unit)
    results = run_pipeline(records, SETTINGS)
    assert list_transitions(results.rows) == ["unknown", "ok", "alarm"]
    assert (results.rows[-1].fault, results.alarms[0].fault) == (fault, fault)


def test_names_unbalance_in_a_spectrum_without_a_floor():
    lines = np.zeros(401, "<f4")
    lines[9:12] = 4, 8, 4
    record = SpectrumRecord("pump", "de", START, 2.5, "mm/s", lines.tobytes(), rpm=1500.0)
    records = [replace(record, time=START + index * HOUR) for index in range(5)]
    row = run_pipeline(records, SETTINGS).rows[-1]
    assert (row.condition, row.fault, row.velocity_rms) == ("alarm", "unbalance", pytest.approx(8))


def test_applies_the_shaft_limits_to_a_displacement():
    records = make_history([(5, {1: 9.0}, 0.01)], unit="um")
    row = run_pipeline(records, MachineSettings(rpm=1480)).rows[-1]
    expected = math.sqrt(8) * 9_000 / (math.tau * RPM / 60)
    assert row.displacement_pp == pytest.approx(expected, rel=0.01)
    assert (row.iso_zone, row.condition, row.fault) == ("B", "ok", None)
    records = make_history([(5, {1: 24.0}, 0.01)], unit="um")
    row = run_pipeline(records, MachineSettings(rpm=1480)).rows[-1]
    assert (row.iso_zone, row.condition, row.fault) == ("D", "alarm", "unbalance")


def test_finds_the_speed_within_a_range():
    settings = MachineSettings(rpm_range=(900, 1800), iso_class="medium-rigid")
    row = run_pipeline(make_history([(5, {1: 7.0, 2: 1.0}, 0.05)], rpm=1210), settings).rows[-1]
    assert (row.rpm, row.fault) == (pytest.approx(1210, rel=0.005), "unbalance")


@pytest.mark.parametrize("interval", [MINUTE, HOUR, 30 * DAY])
def test_baseline_finds_a_raised_floor_at_any_cadence(interval):
    count = 12 if interval > DAY else 160
    records = make_history([(count, HEALTHY, 0.05), (6, HEALTHY, 0.4)], interval, seconds=1)
    rows = run_pipeline(records, MachineSettings(rpm=1480)).rows
    assert list_transitions(rows[:count]) == ["unknown", "ok"]
    assert rows[-1].condition in ("watch", "alarm")
    assert rows[-1].fault is None


def test_baseline_is_stored_and_restored():
    records = make_history([(170, HEALTHY, 0.05)], seconds=1)
    pipeline, restored = create_pipeline(SETTINGS), create_pipeline(SETTINGS)
    learned = feed_records(pipeline, records[:160]).learned
    assert read_baselines(learned[0].model)[0].point.source == records[0].stream
    restored.restore(0, "pump", pipeline.snapshot(0, "pump"))
    rows = feed_records(restored, records[160:]).rows
    assert rows == feed_records(pipeline, records[160:]).rows
    assert (rows[-1].state, rows[-1].condition, rows[-1].md) == ("running", "ok", None)


@pytest.mark.parametrize("unit", ["g", "mm/s"])
def test_a_stop_is_idle_and_raises_nothing(unit):
    phases = [(30, HEALTHY, 0.05), (20, {}, 0.002), (10, HEALTHY, 0.05)]
    results = run_pipeline(make_history(phases, unit=unit), SETTINGS)
    assert [row.state == "idle" for row in results.rows] == [False] * 30 + [True] * 20 + [
        False
    ] * 10
    assert (results.alarms, results.rows[-1].condition) == ([], "ok")


def test_a_drifting_ski_slope_raises_nothing():
    records, rng = [], np.random.default_rng(0)
    for index, record in enumerate(make_history([(60, HEALTHY, 0.02)], unit="mm/s")):
        lines = np.frombuffer(record.spectrum, "<f4").copy()
        lines[1:] += (30 if index >= 50 else rng.uniform(0, 2)) / np.arange(1.0, len(lines)) ** 3
        records.append(replace(record, spectrum=lines.tobytes()))
    assert list_transitions(run_pipeline(records, SETTINGS).rows) == ["unknown", "ok"]


def test_flat_and_frozen_spectra_are_sensor_faults():
    healthy = make_history([(30, HEALTHY, 0.05)])
    times = [START + hour * HOUR for hour in range(30, 120)]
    for lines, reason in (
        (bytes(len(healthy[0].spectrum)), "flat"),
        (healthy[0].spectrum, "change"),
    ):
        dead = [replace(healthy[0], time=time, spectrum=lines) for time in times]
        results = run_pipeline(healthy + dead, SETTINGS)
        assert (results.rows[-1].state, results.alarms) == ("sensor_fault", [])
        assert reason in results.rows[-1].reason


@pytest.mark.parametrize("value", [math.nan, math.inf, -1.0, 1e30])
def test_an_invalid_line_costs_one_record(value):
    first, invalid, last = make_history([(3, HEALTHY, 0.05)])
    lines = np.frombuffer(invalid.spectrum, "<f4").copy()
    lines[70] = value
    results = run_pipeline([first, replace(invalid, spectrum=lines.tobytes()), last], SETTINGS)
    assert len(results.rows) == 2
    assert "line 70" in results.rejected_entries[0].reason


def test_simultaneous_records_of_every_kind_share_one_condition():
    records = []
    for hour in range(45):
        velocities = HEALTHY if hour < 35 else {1: 7.0, 2: 0.3}
        chunk = make_chunk(velocities, START + hour * HOUR)
        records += [
            OverallValues("pump", "sensor", chunk.time, math.hypot(*velocities.values()), 0.05),
            convert_to_spectrum(chunk, 2048, unit="mm/s", max_frequency=1000),
            convert_to_spectrum(chunk, 256),  # too coarse for a velocity
            convert_to_spectrum(chunk, RATE, max_frequency=500),
            *[chunk] * (hour % 12 == 0),
        ]
    entries = [LogEntry(record, record.time, 0, offset) for offset, record in enumerate(records)]
    results = create_pipeline(SETTINGS).process(entries)
    assert len(results.rows) == len(records)
    assert list_transitions(results.rows) == ["unknown", "ok", "alarm"]
    assert {row.fault for row in results.rows[-20:]} == {"unbalance"}
    assert {row.note for row in results.rows if row.note and "anew" in row.note} == set()
    daily_streams = {
        getattr(item.chunk, "stream", "waveform")
        for item in results.waveforms
        if item.chunk.time > START + DAY
    }
    assert len(daily_streams) == 4


def test_frequent_spectra_do_not_clear_a_bearing_fault_that_waveforms_show():
    machine = RotatingMachine(
        sampling=Sampling(every=HOUR), faults=(Fault("outer_race", begins=0),)
    )
    chunks = list(machine.chunks(40 * HOUR))
    records = merge_by_time(chunks[::10], map(convert_to_spectrum, chunks))
    rows = run_pipeline(records, machine.settings).rows
    assert list_transitions(rows[15:], "fault") == ["outer_race"]
    spectra = [convert_to_spectrum(chunk) for chunk in chunks]
    assert {row.fault for row in run_pipeline(spectra, machine.settings).rows} == {None}


def test_features_equal_those_of_the_waveform():
    chunk = next(RotatingMachine(seed=3).chunks())
    expected = extract_waveform_features([chunk], [MachineSettings(rpm=2970)])[0]
    features = extract_spectrum_features(convert_to_spectrum(chunk), MachineSettings(rpm=2970))
    assert features.tones == pytest.approx(expected.tones, rel=1e-3)
    assert features.levels[:8] == pytest.approx(expected.levels[:8], abs=0.05)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_valid_spectra_give_finite_rows_and_usable_state():
    rng, numbers = random.Random(0), np.random.default_rng(0)
    drivetrain = """drivetrain = [
        { type = "motor", poles = 4, line_frequency = 50, bearings = [{ type = "sleeve" }] },
        { type = "gear_stage", teeth = [23, 71] }, { type = "pump", vanes = 5 }]"""
    for speed in ("rpm = 1480", "rpm = [60, 3000]", ""):
        pipeline = create_pipeline(parse_settings(f"{speed}\n{drivetrain}"))
        for series in range(30):
            line_count, unit = rng.choice([64, 65, 401, 3200]), rng.choice(list(UNITS))
            max_frequency, records = rng.choice([0.51, 20, 1000, 4.9e6]), []
            for index in range(8):
                lines = numbers.random(line_count) ** rng.choice([0, 1, 30, 1000])
                lines[: rng.choice([0, 0, 3, line_count - 1])] = 0
                record = SpectrumRecord(
                    f"pump{series}", "de", START + index * DAY, max_frequency / (line_count - 1),
                    unit, lines.astype("<f4").tobytes(), scale=rng.choice([1e-300, 1e-20, 1, 1e12]),
                    rpm=rng.choice([None, None, 0.0, 1e-300, 1480.0, 1e300]),
                    min_frequency=rng.choice([None, None, 0.0, 0.999 * max_frequency]),
                )  # fmt: skip
                records.append(record)
            rows = feed_records(pipeline, records).rows
            values = [value for row in rows for value in astuple(row) if isinstance(value, float)]
            assert (len(rows), all(map(math.isfinite, values))) == (8, True), records
            pipeline.restore(0, f"pump{series}", pipeline.snapshot(0, f"pump{series}"))


@pytest.mark.parametrize(
    ("name", "kind", "is_named"),
    [
        ("pump", "rotor_bar", True),
        ("pump", "electrical", True),
        ("pump", "vane_pass", True),
        ("fan", "belt", True),
        ("gearbox", "gear_wear", True),
        ("turbine", "oil_whirl", True),
        ("pump", "outer_race", False),
        ("pump", "cavitation", False),
    ],
)
def test_names_only_the_component_faults_that_lines_show(name, kind, is_named):
    fault = next(fault for fault in EXAMPLE_FAULTS[name] if fault.kind == kind)
    machine, start = build_machine(name, fault, seed=0), HEALTHY_COUNT * INTERVAL
    spectra = map(convert_to_spectrum, machine.chunks(start + 1, start))
    (analysis,) = analyze(spectra, Plant(machine.settings))
    names = [(finding.fault, finding.component) for finding in analysis.findings]
    assert names == [(kind, fault.component)] * is_named
