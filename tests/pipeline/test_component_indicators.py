"""The indicators of components and bands: their values, names, limits and storage."""

import csv

import msgspec
import numpy as np
import pytest

from judder.pipeline.extract.component_indicators import select_indicators
from judder.records.drivetrain import Bearing, BeltDrive, Fan, GearStage, Motor
from judder.records.machine_settings import Band, MachineSettings
from judder.records.results import Row
from judder.records.times import DAY
from judder.reports.csv_writer import open_row_writer
from tests.support.pipeline_driver import create_pipeline, feed_records, make_chunks, run_pipeline
from tests.support.synthetic_machines import make_tone

RATE = 12_800
TIME = np.arange(16_384) / RATE
FREQUENCY = 24.3  # Hz; 1.5% below the nameplate's
BEARING = Bearing(name="DE", bpfo=3.58, bpfi=5.42)
MOTOR = Motor(name="motor", poles=4, line_frequency=50, bearings=(BEARING,))
GEARBOX = MachineSettings(rpm=1480, drivetrain=(MOTOR, GearStage(name="stage 1", teeth=(23, 71))))


def make_velocity(frequency, velocity):
    return make_tone(frequency * TIME, frequency, velocity)


def make_acceleration(frequency, rms):
    return np.sqrt(2) * rms * np.sin(2 * np.pi * frequency * TIME)


def make_history(signals, noise=0.01, **fields):
    rng = np.random.default_rng(0)
    windows = [rng.normal(signal + make_velocity(FREQUENCY, 1), noise) for signal in signals]
    return make_chunks(windows, RATE, 2 * DAY, **fields)


def measure_row(signal, settings, **options):
    return run_pipeline(make_history([signal], **options), settings).rows[0]


def test_measures_each_line_at_the_true_speed():
    signal = (
        make_velocity(FREQUENCY * 23 / 71, 2)
        + make_velocity(100, 0.8)
        + make_acceleration(23 * FREQUENCY, 0.3)
        + make_acceleration(46 * FREQUENCY, 0.1)
        + make_acceleration(26 * FREQUENCY, 0.05)
    )
    expected = {
        "stage_1_1x": 2,
        "motor_twice_line": 0.8,
        "stage_1_mesh": 0.3,
        "stage_1_mesh_harmonics": 0.1,
        "stage_1_23_tooth_driver_gear_sidebands": 0.05,
    }
    indicators = measure_row(signal, GEARBOX, noise=0.002).indicators
    assert {name: indicators[name] for name in expected} == pytest.approx(expected, rel=0.05)


def test_floors_exclude_tones():
    tones = make_acceleration(23 * FREQUENCY, 0.5) + make_acceleration(4000, 0.5)
    indicators = measure_row(tones, GEARBOX, noise=0.1).indicators
    assert indicators["floor_mid"] == pytest.approx(0.1 * (1500 / 6400) ** 0.5, rel=0.1)
    assert indicators["floor_high"] == pytest.approx(0.1 * (4400 / 6400) ** 0.5, rel=0.1)


def test_defect_line_is_measured_in_the_envelope():
    modulation = 1 + 0.5 * np.cos(2 * np.pi * 3.56 * FREQUENCY * TIME)
    indicators = measure_row(modulation * make_acceleration(4100, 0.2), GEARBOX).indicators
    assert indicators["motor_de_bpfo"] == pytest.approx(0.1, rel=0.2)
    assert indicators["motor_de_bpfi"] < 0.005


def test_lines_behind_a_belt_follow_its_slip():
    drivetrain = (MOTOR, BeltDrive(pulley_diameters=(160, 200)), Fan(name="fan", vanes=12))
    frequency = 0.8 * 0.982 * FREQUENCY
    signal = make_velocity(frequency, 3) + make_velocity(12 * frequency, 1.5)
    indicators = measure_row(signal, MachineSettings(rpm=1480, drivetrain=drivetrain)).indicators
    assert (indicators["fan_1x"], indicators["fan_vane_pass"]) == pytest.approx((3, 1.5), rel=0.05)


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [("velocity", 5), ("acceleration", 0.3844), ("displacement", 18.76)],
)
@pytest.mark.parametrize("bounds", [{"order_range": (4, 6)}, {"frequency_range": (110, 130)}])
def test_band_has_the_unit_of_its_quantity(quantity, expected, bounds):
    settings = MachineSettings(rpm=1480, bands=(Band("a", quantity=quantity, **bounds),))
    row = measure_row(make_velocity(120, 5), settings)
    assert row.indicators == {"band_a": pytest.approx(expected, rel=0.02)}


@pytest.mark.parametrize(("velocity", "expected"), [(1, "ok"), (4, "watch"), (6.5, "alarm")])
def test_band_limits_need_no_baseline(velocity, expected):
    band = Band("mesh 1", order_range=(21, 25), watch=3, alarm=6)
    chunks = make_history([make_velocity(23 * FREQUENCY, velocity)] * 3)
    row = run_pipeline(chunks, MachineSettings(rpm=1480, bands=(band,))).rows[-1]
    assert row.condition == expected
    assert expected == "ok" or "band_mesh_1" in row.reason


def test_band_without_limits_is_judged_against_its_baseline():
    levels = [0.002] * 14 + [0.008] * 2  # far too little to move a standard band
    chunks = make_history([make_acceleration(3000, level) for level in levels], noise=0.03)
    band = Band("whine", frequency_range=(2995, 3005), quantity="acceleration")
    assert run_pipeline(chunks, MachineSettings(rpm=1480)).alarms == []
    rows = run_pipeline(chunks, MachineSettings(rpm=1480, bands=(band,))).rows
    assert (rows[13].condition, rows[-1].condition) == ("ok", "alarm")
    assert rows[-1].reason.startswith("band_whine up")


def test_raw_signal_has_no_velocity_and_no_absolute_limit():
    band = Band("a", frequency_range=(500, 600), quantity="acceleration", alarm=0.1)
    settings = msgspec.structs.replace(GEARBOX, bands=(band,))
    row = measure_row(make_acceleration(23 * FREQUENCY, 0.3), settings, unit="raw")
    assert "stage_1_mesh" in row.indicators
    assert row.indicators.keys().isdisjoint({"stage_1_1x", "band_a"})


def test_names_are_unique_and_safe_as_columns():
    bands = tuple(Band(name, order_range=(1, 2)) for name in ("1", "a b", 'A,="b"', "Süd"))
    names = select_indicators(MachineSettings(bands=bands), "de", ()).names
    assert names == ("band_1_2", "band_a_b", "band_a_b_2", "band_süd")


def test_machine_without_parts_has_no_indicators():
    assert measure_row(0, MachineSettings(rpm=1480)).indicators is None


def test_edited_definition_learns_anew_and_open_alarm_stays():
    """The band moves onto a tone that it did not cover, which is no change of the machine."""

    def build_pipeline(frequency):
        band = Band("a", frequency_range=(frequency - 5, frequency + 5), quantity="acceleration")
        return create_pipeline(msgspec.structs.replace(GEARBOX, bands=(band,)))

    tone = make_acceleration(3000, 0.01)
    chunks = make_history([tone] * 18 + [tone + make_velocity(FREQUENCY, 8)] * 4)
    rows, alarms, snapshot = [], [], None
    for frequency, start, end in ((2000, 0, 14), (3000, 14, 20), (2000, 20, 22)):
        pipeline = build_pipeline(frequency)
        if snapshot:
            pipeline.restore(0, "pump", snapshot)
        results = feed_records(pipeline, chunks[start:end])
        rows, alarms = rows + results.rows, alarms + results.alarms
        snapshot = pipeline.snapshot(0, "pump")
    assert [row.condition for row in rows[13:]] == ["ok"] * 5 + ["alarm"] * 4
    assert [(change.change, change.fault) for change in alarms] == [("raised", "unbalance")]


def test_csv_has_a_column_for_an_indicator_that_appears_late(tmp_path):
    with open_row_writer(tmp_path / "rows.csv") as writer:
        writer.add([Row(1, "a", "de", note="two\nlines", indicators={"fan_1x": 1.5})])
        writer.add([Row(2, "b", "de", indicators={"floor_high": 0.25}), Row(3, "c", "de")])
    with (tmp_path / "rows.csv").open(newline="") as file:
        cells = [(row["note"], row["fan_1x"], row["floor_high"]) for row in csv.DictReader(file)]
    assert cells == [("two\nlines", "1.5", ""), ("", "", "0.25"), ("", "", "")]
