"""Conditions stay right with irregular routes, missed readings, standby machines and knocks."""

from itertools import islice

import numpy as np
import pytest
from msgspec.structs import replace

from judder.records.machine_settings import MachineSettings
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation import START
from tests.support.accuracy.twelve_weeks.evaluation import LAYOUTS, run_scenario
from tests.support.accuracy.twelve_weeks.scenarios import draw_speed, override_state
from tests.support.accuracy.twelve_weeks.signals import PlantMachine
from tests.support.condition_scenarios import (
    MONTH,
    RAISED,
    RATE,
    RPM,
    add_scatter,
    get_baseline_count,
    list_conditions,
    make_readings,
    make_velocity_records,
    make_windows,
    parametrize_intervals,
)
from tests.support.pipeline_driver import make_chunks, run_pipeline
from tests.support.synthetic_machines import make_tone

SETTINGS = MachineSettings(rpm=RPM, iso_class="large-rigid")
ROUTE_LENGTH = 24

parametrize_kinds = pytest.mark.parametrize("kind", ["overall", "waveform"])


def apply_gaps(records, gaps):
    """Return ``records`` with new times, each after the gap in ns that has the same index."""
    times = START + np.cumsum(np.asarray(gaps[: len(records)], np.int64))
    return [replace(record, time=int(time)) for record, time in zip(records, times, strict=True)]


ROUTE_GAPS = {
    "irregular": np.random.default_rng(0).integers(3, 70, ROUTE_LENGTH) * DAY,
    "missed-visits": np.resize([1, 1, 3, 1, 2, 1, 6], ROUTE_LENGTH) * MONTH,
    "retaken-reading": [5 * MINUTE if index % 4 == 1 else MONTH for index in range(ROUTE_LENGTH)],
    "after-commissioning": [10 * MINUTE] * 20 + [MONTH] * 4,
    "after-outage": [4 * HOUR] * 23 + [2 * MONTH],
}
parametrize_routes = pytest.mark.parametrize("gaps", ROUTE_GAPS.values(), ids=ROUTE_GAPS)


@parametrize_routes
@parametrize_kinds
def test_healthy_machine_on_an_irregular_route_is_never_raised(gaps, kind):
    for seed in range(5):
        velocities = add_scatter([1.6] * ROUTE_LENGTH, 0.15, seed)
        records = apply_gaps(make_velocity_records(kind, velocities, DAY, seed), gaps)
        results = run_pipeline(records, SETTINGS)
        assert results.alarms == [], f"seed {seed}"
        assert results.rows[-1].condition == "ok"


@parametrize_routes
@parametrize_kinds
def test_zone_d_after_a_long_gap_is_raised_on_that_reading(gaps, kind):
    velocities = add_scatter([1.6] * (ROUTE_LENGTH - 1) + [20], 0.05)
    records = apply_gaps(make_velocity_records(kind, velocities, DAY), gaps)
    condition = run_pipeline(records, SETTINGS).rows[-1].condition
    is_next_reading_soon = gaps[-2] < DAY and gaps[-3] < DAY  # so it can confirm this one
    assert condition in (RAISED if is_next_reading_soon else {"alarm"})


@parametrize_kinds
@pytest.mark.parametrize("reading_count", [2, 3])
@pytest.mark.parametrize("spacing", [20 * SECOND, 10 * MINUTE], ids=["20s", "10min"])
def test_monthly_visit_with_several_readings_alarms_in_that_visit(kind, reading_count, spacing):
    gaps = ([MONTH] + [spacing] * (reading_count - 1)) * 7
    velocities = add_scatter([1.6] * 6 * reading_count + [20] * reading_count, 0.05)
    records = apply_gaps(make_velocity_records(kind, velocities, DAY), gaps)
    conditions = list_conditions(run_pipeline(records, SETTINGS).rows)
    assert (conditions[-reading_count - 1], conditions[-1]) == ("ok", "alarm")


@parametrize_kinds
@pytest.mark.parametrize("running_count", [1, 2])
@pytest.mark.parametrize("starts_running", [True, False], ids=["first-running", "first-stopped"])
def test_standby_machine_alarms_in_the_test_run_that_reaches_zone_d(
    kind, running_count, starts_running
):
    """The sensor sends every 4 hours, and the machine runs once a week."""
    week = [1.0] * running_count + [0.02] * (42 - running_count)
    gains = [0.02] * (0 if starts_running else 10) + week * 6 + week[:running_count]
    gains = add_scatter(gains, 0.05)
    velocities = np.full(len(gains), 1.6)
    velocities[-running_count:] = 12
    if kind == "overall":
        records = make_readings(gains * velocities, 4 * HOUR)
    else:
        windows = make_windows(velocities * (gains > 0.5)) * gains[:, None]
        records = make_chunks(windows, RATE, 4 * HOUR)
    conditions = list_conditions(run_pipeline(records, SETTINGS).rows)
    assert not RAISED.intersection(conditions[:-running_count])
    assert conditions[-1] == "alarm"


@parametrize_kinds
@pytest.mark.parametrize(("high_count", "expected"), [(1, set()), (4, {"alarm"})])
def test_fast_sensor_needs_several_readings_in_a_rare_regime(kind, high_count, expected):
    """The sensor sends hourly, and one reading in 30 has the regime `purge`."""
    velocities = [1.6] * 180 + [12.0] * high_count + [1.6] * 3
    records = [
        replace(record, regime="normal" if index % 30 else "purge")
        for index, record in enumerate(make_velocity_records(kind, velocities, HOUR))
    ]
    conditions = list_conditions(run_pipeline(records, SETTINGS).rows)
    assert not RAISED.intersection(conditions[:182])
    assert RAISED.intersection(conditions[182:185]) == expected


def add_knocks(windows, positions, peak):
    """Add to each window a knock at each of ``positions``, which rings at 2 kHz for about 5 ms."""
    times = np.arange(150) / RATE
    for position in positions:
        windows[:, position : position + 150] += (
            peak * np.exp(-times / 0.002) * np.cos(4000 * np.pi * times)
        )


@parametrize_intervals()
@pytest.mark.parametrize(("positions", "peak"), [([700], 2), ([2000], 9), ([900, 3000], 3)])
def test_knocks_in_consecutive_readings_are_watch_at_most(interval, positions, peak):
    count = get_baseline_count(interval)
    windows = make_windows([1.6] * (count + 8))
    add_knocks(windows[count:], positions, peak)
    rows = run_pipeline(make_chunks(windows, RATE, interval)).rows
    assert "alarm" not in list_conditions(rows)
    assert rows[-1].condition == "watch"


@parametrize_intervals("7d", "30d")
def test_one_knock_on_a_route_raises_nothing(interval):
    windows = make_windows([1.6] * 16)
    add_knocks(windows[10:11], [1500], 2)
    results = run_pipeline(make_chunks(windows, RATE, interval))
    assert results.rows[10].kurtosis > 15
    assert results.alarms == []


@parametrize_intervals("10s", "4h", "30d")
def test_impacts_that_recur_within_a_window_alarm(interval):
    count = get_baseline_count(interval)
    windows = make_windows([1.6] * (count + 5))
    add_knocks(windows[count:], [200, 750, 1700, 2100, 2900, 3700], 1.9)
    assert run_pipeline(make_chunks(windows, RATE, interval)).rows[-1].condition == "alarm"


@parametrize_intervals()
@parametrize_kinds
def test_gradual_rise_is_not_learned_as_normal(interval, kind):
    """The velocity rises by 15 dB within 20 records, and stays below every absolute limit."""
    velocities = [0.9] * get_baseline_count(interval) + [*np.geomspace(0.9, 5, 20)] + [5] * 8
    records = make_velocity_records(kind, add_scatter(velocities, 0.05), interval)
    rows = run_pipeline(records, MachineSettings(rpm=RPM)).rows
    assert set(list_conditions(rows[-4:])) <= RAISED


@pytest.mark.parametrize(
    ("change", "expected"), [({"unbalance": 5.0}, "alarm"), ({"neighbour_db": 8.0}, "watch")]
)
def test_drive_with_only_a_speed_range_tells_unbalance_from_a_lasting_neighbour(change, expected):
    machine = PlantMachine("drive", 1, LAYOUTS[0], rms=0.1)
    chunks = machine.generate_chunks([draw_speed, override_state(12, **change)], sends_rpm=False)
    rows = run_pipeline(islice(chunks, 6 * 22), MachineSettings(rpm_range=(600, 1800))).rows
    assert set(list_conditions(rows[6 * 13 :])) == {expected}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_drive_with_only_a_speed_range_does_not_alarm_for_a_neighbour(seed):
    name = "a drive with only a range of speeds, and a loud neighbour"
    rows = run_scenario(name, seed, LAYOUTS[seed % len(LAYOUTS)]).rows
    assert {"ok"} <= set(list_conditions(rows)) <= {"unknown", "ok", "watch"}


def make_drive_windows(speeds, velocities, neighbour_velocities, neighbour_rpm):
    """Return windows of a drive with four harmonics, beside a neighbour with two."""
    rng, times = np.random.default_rng(0), np.arange(8192) / RATE

    def make_harmonic(rpm, velocity):
        frequency = np.reshape(rpm, (-1, 1)) / 60
        turns = frequency * times + rng.uniform(size=(len(speeds), 1))
        return make_tone(turns, frequency, np.reshape(velocity, (-1, 1)))

    gains = speeds / 1800
    windows = 0.06 * gains[:, None] * rng.normal(size=(len(speeds), len(times)))
    windows += make_harmonic(speeds, gains * velocities)
    for order, velocity in ((2, 0.5), (3, 0.3), (7, 0.15)):
        windows += make_harmonic(order * speeds, gains * velocity)
    for order, fraction in ((1, 1.0), (2, 0.3)):
        windows += make_harmonic(order * neighbour_rpm, fraction * neighbour_velocities)
    return windows


@parametrize_intervals("4h", "30d")
@pytest.mark.parametrize("neighbour_rpm", [1482.0, 2964.0])
def test_drive_that_passes_through_its_neighbours_speed_does_not_alarm(interval, neighbour_rpm):
    """The neighbour runs from record 48 to 60, and the drive is unbalanced from record 66 on."""
    learned_speeds = np.random.default_rng(1).uniform(900, 1800, 48)
    speeds = np.r_[learned_speeds, [1100] * 5, [1482] * 7, [1700] * 6, [1482] * 6]
    velocities = np.repeat([1.5, 7.0], [66, 6])
    neighbour_velocities = np.repeat([0.0, 5.0, 0.0], [48, 12, 12])
    windows = make_drive_windows(speeds, velocities, neighbour_velocities, neighbour_rpm)
    settings = MachineSettings(rpm_range=(900, 1800))
    conditions = list_conditions(run_pipeline(make_chunks(windows, RATE, interval), settings).rows)
    assert "alarm" not in conditions[:66]
    assert conditions[59] == "watch"
    assert conditions[-1] == "alarm"
