"""Velocity limits need no baseline, and apply at any cadence and in every command."""

import csv
import json

import numpy as np
import pytest

from judder.records.chunk import Event
from judder.records.machine_settings import Belt, Gear, Limits, MachineSettings
from judder.records.times import DAY, HOUR, SECOND
from tests.support.condition_scenarios import (
    MONTH,
    RAISED,
    RPM,
    add_scatter,
    get_baseline_count,
    get_confirmation_count,
    list_conditions,
    make_velocity_records,
    parametrize_intervals,
)
from tests.support.pipeline_driver import make_chunks, run_pipeline
from tests.support.synthetic_machines import make_tone

DRIVE_RATE = 2560
BELT_423_RPM = Belt(length=2000, pulley_diameter=100, other_pulley_diameter=350)

parametrize_kinds = pytest.mark.parametrize("kind", ["overall", "waveform"])


def make_drive_windows(count, motor_rpm, driven_rpm, velocity, window_length=8192):
    """Return acceleration in g: a motor at 1 mm/s, and a driven shaft at ``velocity`` mm/s."""
    rng, time = np.random.default_rng(0), np.arange(window_length) / DRIVE_RATE
    windows = rng.normal(0, 0.02, (count, window_length))
    for rpm, level in ((motor_rpm, 1.0), (driven_rpm, velocity)):
        windows += make_tone(rpm / 60 * time + rng.uniform(size=(count, 1)), rpm / 60, level)
    return windows


@parametrize_intervals()
@parametrize_kinds
@pytest.mark.parametrize(
    ("iso_class", "normal", "high"),
    [("medium-rigid", 1.6, 20), ("small", 0.9, 5.2), ("large-flexible", 5.5, 12.5)],
)
def test_step_into_zone_d_alarms_within_a_day(interval, kind, iso_class, normal, high):
    healthy_count, confirmation_count = (
        get_baseline_count(interval),
        get_confirmation_count(interval),
    )
    velocities = add_scatter([normal] * healthy_count + [high] * (confirmation_count + 3), 0.03)
    records = make_velocity_records(kind, velocities, interval)
    rows = run_pipeline(records, MachineSettings(rpm=RPM, iso_class=iso_class)).rows
    assert not RAISED.intersection(list_conditions(rows[:healthy_count]))
    assert {row.iso_zone for row in rows[healthy_count:]} == {"D"}
    assert list_conditions(rows[-4:]) == ["alarm"] * 4


@parametrize_intervals("7d", "30d")
@parametrize_kinds
@pytest.mark.parametrize("healthy_count", [1, 2, 3, 14, 40])
def test_slow_sensor_alarms_on_its_first_reading_in_zone_d(interval, kind, healthy_count):
    records = make_velocity_records(kind, add_scatter([1.6] * healthy_count + [20], 0.05), interval)
    results = run_pipeline(records, MachineSettings(iso_class="medium-rigid"))
    assert results.rows[-1].condition == "alarm"
    assert [(change.time, change.condition) for change in results.alarms] == [
        (records[-1].time, "alarm")
    ]


@parametrize_intervals("10s", "10min", "4h")
@parametrize_kinds
def test_fast_sensor_does_not_alarm_on_one_reading_in_zone_d(interval, kind):
    velocities = add_scatter([1.6] * get_baseline_count(interval) + [20] + [1.6] * 8, 0.05)
    records = make_velocity_records(kind, velocities, interval)
    rows = run_pipeline(records, MachineSettings(iso_class="medium-rigid")).rows
    assert "alarm" not in list_conditions(rows)
    assert rows[-1].condition == "ok"


@parametrize_intervals()
@parametrize_kinds
@pytest.mark.parametrize(
    ("settings", "velocity"),
    [
        (MachineSettings(iso_class="medium-rigid"), 20),
        (MachineSettings(iso_class="small", rpm=RPM), 5),
        (MachineSettings(limits=Limits(velocity_alarm=3)), 3.5),
    ],
    ids=["medium-rigid", "small", "plant-limit"],
)
def test_velocity_over_the_alarm_limit_is_raised_from_the_first_reading(
    interval, kind, settings, velocity
):
    count = max(get_confirmation_count(interval), 2) + 2
    results = run_pipeline(make_velocity_records(kind, [velocity] * count, interval), settings)
    conditions = list_conditions(results.rows)
    assert set(conditions) <= RAISED
    assert results.alarms[0].time == results.rows[0].time
    assert conditions[-3:] == ["alarm"] * 3


@parametrize_intervals()
@parametrize_kinds
@pytest.mark.parametrize("velocity", [7.8, 9.2, 25])
def test_high_velocity_without_a_class_is_never_learned_as_normal(interval, kind, velocity):
    velocities = add_scatter([velocity] * (get_baseline_count(interval) + 30), 0.02)
    rows = run_pipeline(make_velocity_records(kind, velocities, interval)).rows
    assert set(list_conditions(rows)) == {"watch"}


@pytest.mark.parametrize(
    ("velocity", "driven_rpm", "plant_keys", "expected"),
    [
        (9.2, RPM, "", "watch"),
        (14, RPM, "", "watch"),
        (2, RPM, "", "ok"),
        (3.5, RPM, "iso_class = 'medium-rigid'", "watch"),
        (9.2, RPM, "iso_class = 'medium-rigid'", "alarm"),
        (9.2, RPM, "limits = { velocity_watch = 12, velocity_alarm = 18 }", "ok"),
        (
            15,
            423,
            "iso_class = 'medium-rigid'\n"
            "belts = [{ length = 2000, pulley_diameter = 100, other_pulley_diameter = 350 }]",
            "alarm",
        ),
    ],
    ids=["no-class", "no-class-14", "healthy", "zone-c", "zone-d", "plant-limit", "belt"],
)
def test_analyze_and_monitor_give_the_same_condition(
    judder, tmp_path, velocity, driven_rpm, plant_keys, expected
):
    time = np.arange(120 * DRIVE_RATE) / DRIVE_RATE
    noise = np.random.default_rng(0).normal(0, 0.03, len(time))
    np.save(
        tmp_path / "fan.npy", noise + make_tone(driven_rpm / 60 * time, driven_rpm / 60, velocity)
    )
    (tmp_path / "plant.toml").write_text(f"[defaults]\nrpm = {RPM}\n{plant_keys}\n")
    arguments = "fan.npy", "--rate", DRIVE_RATE, "--unit", "g", "--plant", "plant.toml"

    (machine,) = json.loads(judder("analyze", *arguments, "--json").stdout)["machines"]
    judder("monitor", *arguments, "--out", "rows.csv")
    *_, last_row = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    assert machine["condition"] == expected
    # Two minutes are too short for a baseline, without which `monitor` cannot confirm `ok`.
    assert last_row["condition"] in (("ok", "unknown") if expected == "ok" else (expected,))


@parametrize_intervals("10s", "4h", "30d")
@pytest.mark.parametrize(
    ("motor_rpm", "driven_rpm", "velocity", "drive"),
    [
        (1480, 423, 15, {"belts": (BELT_423_RPM,)}),
        (990, 198, 6, {"belts": (Belt(3000, 120, 600),)}),
        (2960, 592, 5.2, {"belts": (Belt(2500, 90, 450),)}),
        (1480, 611, 5.2, {"belts": (Belt(2000, 130, 315),)}),
        (1480, 296, 8, {"gears": (Gear(19), Gear(95, ratio=0.2))}),
    ],
    ids=["belt-423", "belt-198", "belt-592", "belt-611", "gear-296"],
)
def test_velocity_band_includes_the_slowest_shaft(interval, motor_rpm, driven_rpm, velocity, drive):
    count = max(get_confirmation_count(interval), 2)
    windows = make_drive_windows(count, motor_rpm, driven_rpm, velocity)
    settings = MachineSettings(rpm=motor_rpm, iso_class="medium-rigid", **drive)
    row = run_pipeline(make_chunks(windows, DRIVE_RATE, interval), settings).rows[-1]
    assert row.velocity_rms == pytest.approx(np.hypot(velocity, 1), rel=0.1)
    assert (row.iso_zone, row.condition) == ("D", "alarm")


@pytest.mark.parametrize("window_length", [1024, 2048, 4096])
def test_short_window_does_not_put_a_rough_slow_shaft_in_a_good_zone(window_length):
    windows = make_drive_windows(4, 1480, 423, 15, window_length)
    settings = MachineSettings(rpm=1480, iso_class="medium-rigid", belts=(BELT_423_RPM,))
    for row in run_pipeline(make_chunks(windows, DRIVE_RATE, MONTH), settings).rows:
        assert row.iso_zone == "D" or (row.iso_zone is None and row.note)


def test_healthy_belt_drive_stays_in_zone_a():
    windows = make_drive_windows(8, 1480, 423, 0.8)
    settings = MachineSettings(rpm=1480, iso_class="large-rigid", belts=(BELT_423_RPM,))
    rows = run_pipeline(make_chunks(windows, DRIVE_RATE, MONTH), settings).rows
    assert {(row.iso_zone, row.condition) for row in rows[2:]} == {("A", "ok")}


@pytest.mark.parametrize(
    "interval",
    [10 * SECOND, 4 * HOUR, 8 * HOUR, 12 * HOUR, 13 * HOUR, DAY, MONTH],
    ids=["10s", "4h", "8h", "12h", "13h", "1d", "30d"],
)
def test_zone_d_in_every_other_reading_is_raised(interval):
    velocities = add_scatter([1.6] * get_baseline_count(interval) + [1.6, 12] * 8, 0.05)
    records = make_velocity_records("overall", velocities, interval)
    rows = run_pipeline(records, MachineSettings(iso_class="large-rigid")).rows
    assert rows[-1].condition in RAISED


@parametrize_intervals()
@parametrize_kinds
def test_machine_that_was_in_zone_d_from_the_start_is_ok_after_its_repair(interval, kind):
    count = get_baseline_count(interval)
    records = make_velocity_records(kind, add_scatter([12] * count + [1.6] * count, 0.05), interval)
    repair = Event("pump", records[count].time - SECOND, "repaired")
    settings = MachineSettings(rpm=RPM, iso_class="large-rigid")
    rows = run_pipeline([*records[:count], repair, *records[count:]], settings).rows
    assert (rows[count - 1].condition, rows[-1].condition) == ("alarm", "ok")
