"""A baseline evaluates from its first few records, tolerates scatter, and absorbs no step."""

import numpy as np
import pytest

from judder.records.machine_settings import MachineSettings
from judder.records.times import DAY, HOUR, MINUTE
from tests.support.condition_scenarios import (
    RAISED,
    RATE,
    RPM,
    add_scatter,
    get_baseline_count,
    get_confirmation_count,
    list_conditions,
    make_readings,
    make_velocity_records,
    make_windows,
    parametrize_intervals,
)
from tests.support.pipeline_driver import make_chunks, run_pipeline

parametrize_speed = pytest.mark.parametrize("rpm", [None, RPM], ids=["no-rpm", "rpm"])


def make_scattered_records(kind, count, interval, scatter, seed):
    """Return the records of a healthy machine whose whole signal varies by ``scatter``."""
    gains = add_scatter(np.ones(count), scatter, seed)
    if kind == "overall":
        return make_readings(1.6 * gains, interval)
    return make_chunks(gains[:, None] * make_windows([1.6] * count, seed=seed), RATE, interval)


@parametrize_intervals("1d", "7d", "30d")
@pytest.mark.parametrize("kind", ["overall", "waveform"])
@pytest.mark.parametrize("scatter", [0.03, 0.15])
def test_healthy_machine_on_a_route_is_ok_from_the_third_reading(interval, kind, scatter):
    failures = {}
    for seed in range(20 if kind == "overall" else 3):
        records = make_scattered_records(kind, 40, interval, scatter, seed)
        rows = run_pipeline(records, MachineSettings(rpm=RPM, iso_class="large-rigid")).rows
        for index, row in enumerate(rows):
            if row.condition in RAISED or (index >= 2 and row.condition != "ok"):
                failures.setdefault(seed, (index, row.condition, row.reason))
    assert failures == {}


@parametrize_intervals("10s", "10min", "4h")
@pytest.mark.parametrize("kind", ["overall", "waveform"])
def test_healthy_machine_with_a_fast_sensor_is_never_raised(interval, kind):
    for seed in range(6 if kind == "overall" else 2):
        results = run_pipeline(make_scattered_records(kind, 200, interval, 0.15, seed))
        assert results.alarms == [], f"seed {seed}"
        assert results.rows[-1].condition == "ok"


@parametrize_intervals()
@parametrize_speed
@pytest.mark.parametrize(
    ("healthy_count", "normal_rms", "high_rms"), [(6, 0.14, 0.47), (4, 0.3, 0.9), (12, 0.06, 0.3)]
)
def test_early_high_frequency_rise_is_not_learned_as_normal(
    interval, rpm, healthy_count, normal_rms, high_rms
):
    """The overall RMS steps from ``normal_rms`` to ``high_rms``, all of it above 2.5 kHz."""
    high_count = 10 if interval > DAY else get_baseline_count(interval) + 30
    low_rms = normal_rms / np.sqrt(2)
    totals = np.repeat([normal_rms, high_rms], [healthy_count, high_count])
    windows = make_windows([1.2] * len(totals), low_rms, np.sqrt(totals**2 - low_rms**2))
    windows *= add_scatter(np.ones(len(totals)), 0.05)[:, None]
    rows = run_pipeline(make_chunks(windows, RATE, interval), MachineSettings(rpm=rpm)).rows
    conditions = list_conditions(rows)
    assert not RAISED.intersection(conditions[:healthy_count])
    deadline_index = healthy_count + max(get_confirmation_count(interval), 2) - 1
    assert set(conditions[deadline_index:]) <= RAISED


@parametrize_intervals()
@pytest.mark.parametrize("kind", ["overall", "waveform"])
@pytest.mark.parametrize("healthy_count", [5, 10, 25])
def test_learning_baseline_does_not_absorb_a_velocity_step(interval, kind, healthy_count):
    """The step of 12 dB stays below every absolute limit, and outlasts the learning period."""
    high_count = get_baseline_count(interval) + 40
    velocities = add_scatter([1.2] * healthy_count + [4.8] * high_count, 0.05)
    records = make_velocity_records(kind, velocities, interval)
    conditions = list_conditions(run_pipeline(records, MachineSettings(rpm=RPM)).rows)
    assert not RAISED.intersection(conditions[:healthy_count])
    deadline_index = healthy_count + max(get_confirmation_count(interval), 2) - 1
    assert set(conditions[deadline_index:]) <= RAISED


@parametrize_intervals("10min", "4h")
@pytest.mark.parametrize("kind", ["overall", "waveform"])
def test_healthy_machine_is_ok_from_half_an_hour_on(interval, kind):
    rows = run_pipeline(make_scattered_records(kind, 12, interval, 0.1, seed=0)).rows
    assert set(list_conditions(rows[1 + max(30 * MINUTE // interval, 1) :])) == {"ok"}


@parametrize_intervals()
@pytest.mark.parametrize("kind", ["overall", "waveform"])
@pytest.mark.parametrize("db_per_record", [0.15, 0.6])
def test_ramp_from_the_first_record_is_not_learned(interval, kind, db_per_record):
    """All levels rise by 18 dB, and stay below every absolute limit."""
    count = round(18 / db_per_record) + 5
    gains = add_scatter(10 ** ((db_per_record * np.arange(count)).clip(max=18) / 20), 0.03)
    if kind == "overall":
        records = make_readings(0.75 * gains, interval)
    else:
        records = make_chunks(
            gains[:, None] * make_windows([0.75] * count, 0.04, 0.04), RATE, interval
        )
    assert run_pipeline(records).rows[-1].condition in RAISED


@pytest.mark.parametrize("interval", [10 * MINUTE, HOUR], ids=["10min", "1h"])
@pytest.mark.parametrize("kind", ["overall", "waveform"])
def test_louder_load_is_learned_once_it_has_receded(interval, kind):
    hours = np.arange(0, 5 * DAY, interval) / HOUR
    gains = add_scatter(np.where(hours % 24 // 4 == 3, 3.5, 1), 0.05)
    if kind == "overall":
        records = make_readings(1.2 * gains, interval)
    else:
        records = make_chunks(gains[:, None] * make_windows([1.2] * len(gains)), RATE, interval)
    assert set(list_conditions(run_pipeline(records).rows[DAY // interval :])) == {"ok"}


@parametrize_intervals()
@parametrize_speed
@pytest.mark.parametrize(("step_db", "split_frequency"), [(10, 2500), (13, 3200), (20, 2500)])
def test_dry_bearing_alarms_within_a_day(interval, rpm, step_db, split_frequency):
    healthy_count = get_baseline_count(interval)
    counts = [healthy_count, get_confirmation_count(interval) + 5]
    high_rms = np.repeat([0.05, 0.05 * 10 ** (step_db / 20)], counts)
    windows = make_windows([1.6] * sum(counts), 0.1, high_rms, split_frequency=split_frequency)
    windows *= add_scatter(np.ones(sum(counts)), 0.05)[:, None]
    rows = run_pipeline(make_chunks(windows, RATE, interval), MachineSettings(rpm=rpm)).rows
    assert not RAISED.intersection(list_conditions(rows[:healthy_count]))
    assert list_conditions(rows[-6:]) == ["alarm"] * 6
    assert not any("neighbour" in row.reason for row in rows[-6:])


@parametrize_intervals()
@pytest.mark.parametrize(("low_db", "high_db"), [(0, 2), (1.5, -1.5), (-2, 1)])
def test_change_of_two_decibels_raises_nothing(interval, low_db, high_db):
    healthy_count = max(get_baseline_count(interval), 40)
    low_rms, high_rms = (
        np.repeat([0.1, 0.1 * 10 ** (change_db / 20)], [healthy_count, 20])
        for change_db in (low_db, high_db)
    )
    windows = make_windows([1.6] * len(low_rms), low_rms, high_rms)
    results = run_pipeline(make_chunks(windows, RATE, interval))
    assert results.alarms == []
    assert set(list_conditions(results.rows[healthy_count:])) == {"ok"}
    assert results.rows[-1].md > results.rows[healthy_count - 1].md


@pytest.mark.parametrize(("low_rms", "expected"), [(0.3, "watch"), (0.04, "ok")])
def test_fall_on_the_first_day_is_raised_unless_all_bands_share_it(low_rms, expected):
    low, high = np.repeat([0.3, low_rms], [20, 8]), np.repeat([0.3, 0.04], [20, 8])
    windows = make_windows(low * 5, low, high, split_frequency=3750)
    rows = run_pipeline(make_chunks(windows, RATE, 10 * MINUTE, rpm=RPM)).rows
    assert rows[-1].condition == expected


@parametrize_intervals()
@pytest.mark.parametrize("fall_db", [12, 17])
def test_large_fall_of_the_high_bands_is_raised(interval, fall_db):
    counts = [max(get_baseline_count(interval), 12), get_confirmation_count(interval) + 3]
    high_rms = np.repeat([0.1, 0.1 * 10 ** (-fall_db / 20)], counts)
    windows = make_windows([1.6] * sum(counts), 0.1, high_rms, split_frequency=3750)
    rows = run_pipeline(make_chunks(windows, RATE, interval)).rows
    assert set(list_conditions(rows[-4:])) <= RAISED


@parametrize_intervals("10s", "10min")
@pytest.mark.parametrize("healthy_count", [3, 4, 6])
def test_scatter_does_not_let_a_new_baseline_learn_a_high_frequency_step(interval, healthy_count):
    """The step of 10.5 dB lies within the margins of a baseline of `healthy_count` records."""
    high_levels = np.repeat([0.12, 0.4], [healthy_count, 20])
    for seed in range(4):
        windows = make_windows([1.2] * len(high_levels), 0.04, high_levels, seed)
        windows *= add_scatter(np.ones(len(windows)), 0.12, seed)[:, None]
        conditions = list_conditions(run_pipeline(make_chunks(windows, RATE, interval)).rows)
        assert set(conditions[healthy_count + 4 :]) <= RAISED, f"seed {seed}"


@parametrize_intervals("4h", "30d")
@pytest.mark.parametrize("rate", [12_000, 12_800])
def test_dry_bearing_alarms_where_a_band_also_has_loud_low_frequencies(interval, rate):
    """At `rate`, 2.5 kHz lies inside a band whose lower part does not rise."""
    count = get_baseline_count(interval)
    high_levels = np.repeat([0.015, 0.015 * 10 ** (10 / 20)], [count, 3])
    windows = make_windows([1.2] * (count + 3), 0.15, high_levels, 0, 2500 * RATE / rate)
    windows *= np.r_[np.resize([0.85, 1.18], count), np.ones(3)][:, None]
    conditions = list_conditions(run_pipeline(make_chunks(windows, rate, interval)).rows)
    assert set(conditions[count + min(get_confirmation_count(interval), 3) - 1 :]) == {"alarm"}
