"""A machine that runs quietly is not stopped, and neither a stop nor a first start is a fault."""

from itertools import islice

import numpy as np
import pytest
from msgspec.structs import replace

from judder.records.chunk import Event
from judder.records.machine_settings import MachineSettings
from judder.records.times import DAY, HOUR
from tests.support.accuracy.twelve_weeks.scenarios import override_state
from tests.support.accuracy.twelve_weeks.signals import PlantLayout, PlantMachine
from tests.support.condition_scenarios import (
    INTERVALS,
    RAISED,
    RATE,
    RPM,
    add_scatter,
    get_baseline_count,
    get_confirmation_count,
    list_conditions,
    make_readings,
    make_windows,
    parametrize_intervals,
)
from tests.support.pipeline_driver import list_transitions, make_chunks, run_pipeline


def make_phases(interval, *phases):
    """Return overall values for ``phases``, each a velocity in mm/s and a record count."""
    velocities, counts = zip(*phases, strict=True)
    return make_readings(add_scatter(np.repeat(velocities, counts), 0.05), interval)


def run_plant_machine(seed, day_count, *effects):
    """Return the results of a machine whose plant file has its speed, and whose chunks do not."""
    machine = PlantMachine("pump", seed, PlantLayout(), rms=0.1)
    chunks = islice(machine.generate_chunks(effects, sends_rpm=False), 6 * day_count)
    return run_pipeline(chunks, MachineSettings(rpm=RPM))


@parametrize_intervals("7d", "30d")
@pytest.mark.parametrize(("before", "after"), [(2.0, 0.6), (3.4, 0.9), (1.3, 0.4)])
def test_lower_velocity_on_a_route_is_evaluated_at_once(interval, before, after):
    readings = make_phases(interval, (before, 8), (after, 8), (before, 3), (4 * before, 1))
    assert list_conditions(run_pipeline(readings).rows)[2:] == ["ok"] * 17 + ["alarm"]


@parametrize_intervals("10min", "4h", "1d")
def test_lower_velocity_counts_as_a_stop_for_three_days_at_most(interval):
    count, day = get_baseline_count(interval), DAY // interval
    rows = run_pipeline(make_phases(interval, (2.0, count), (0.6, 5 * day))).rows[count:]
    assert {row.state for row in rows[: 2 * day]} == {"idle"}
    assert "idle" not in {row.state for row in rows[3 * day :]}
    assert rows[-1].condition == "ok"
    assert not RAISED.intersection(list_conditions(rows))


@parametrize_intervals("10s", "4h")
def test_level_far_above_the_known_standstill_is_running(interval):
    count = get_baseline_count(interval)
    phases = (2.0, count), (0.05, 10), (2.0, 10), (0.6, 100 if interval < HOUR else 4)
    assert run_pipeline(make_phases(interval, *phases)).rows[-1].state == "learning"


def test_standby_among_neighbours_is_idle_after_its_first_restart():
    week = (0.5, 36), (2.0, 6)
    results = run_pipeline(make_phases(4 * HOUR, (2.0, 48), *week * 4))
    assert results.alarms == []
    assert [row.state == "idle" for row in results.rows[-42:]] == [True] * 36 + [False] * 6


def test_stop_among_neighbours_clears_no_alarm():
    rows = run_pipeline(make_phases(4 * HOUR, (2.0, 48), (8.0, 6), (0.5, 120))).rows
    assert {(row.state, row.condition) for row in rows[-120:]} == {("idle", "alarm")}


def test_alarm_on_a_route_clears_when_the_machine_runs_more_smoothly_than_ever():
    rows = run_pipeline(make_phases(30 * DAY, (2.0, 8), (9.0, 2), (0.6, 3))).rows
    assert list_transitions(rows) == ["unknown", "ok", "alarm", "watch", "ok"]


@pytest.mark.parametrize(
    ("interval", "rpm"),
    [*((interval, RPM) for interval in INTERVALS.values()), (HOUR, None), (30 * DAY, None)],
)
@pytest.mark.parametrize("fall_db", [14, 20])
def test_machine_with_its_own_tones_is_running_at_any_level(interval, rpm, fall_db):
    """Without a speed, the first day counts as a stop."""
    idle_count = 0 if rpm else max(DAY // interval - 1, 0)
    counts = get_baseline_count(interval), idle_count + get_confirmation_count(interval) + 1
    gains = np.repeat([3, 3 * 10 ** (-fall_db / 20)], counts)
    windows = gains[:, None] * make_windows([1.0] * len(gains))
    rows = run_pipeline(make_chunks(windows, RATE, interval, rpm=rpm)).rows
    assert [row.state for row in rows].count("idle") == idle_count
    assert rows[-1].condition == "watch"
    assert "down" in rows[-1].reason


@pytest.mark.parametrize("seed", range(4))
def test_shallow_stop_among_neighbours_is_idle(seed):
    stop = override_state(9, 12, speed=0, neighbour_db=-6)
    results = run_plant_machine(seed, 13, stop)
    assert results.alarms == []
    assert [row.state == "idle" for row in results.rows[48:]] == [False] * 6 + [True] * 18 + [
        False
    ] * 6


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("neighbour_db", [-10, -4])
def test_first_start_among_loud_neighbours_raises_nothing(seed, neighbour_db):
    effects = override_state(0, neighbour_db=neighbour_db), override_state(0, 9, speed=0)
    results = run_plant_machine(seed, 13, *effects)
    assert results.alarms == []
    assert results.rows[-1].condition == "ok"


@parametrize_intervals("10min", "4h", "1d")
def test_late_first_start_in_overall_values_raises_nothing(interval):
    readings = make_phases(interval, (0.45, 12 * DAY // interval), (2.4, 20))
    readings = [replace(reading, rms=0.11 * reading.velocity_rms) for reading in readings]
    results = run_pipeline(readings)
    assert results.alarms == []
    assert results.rows[-1].condition == "ok"


@pytest.mark.parametrize(("is_repaired", "expected"), [(False, "ok"), (True, "alarm")])
def test_velocity_that_recedes_by_itself_and_returns_is_a_start(is_repaired, expected):
    readings = make_phases(4 * HOUR, (0.45, 60), (2.4, 12), (0.45, 20), (2.4, 12))
    if is_repaired:
        readings.insert(80, Event("pump", readings[79].time + 1, "repaired"))
    rows = run_pipeline(readings).rows
    assert (rows[71].condition, rows[-1].condition) == ("alarm", expected)
