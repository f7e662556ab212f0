"""Overall values of exactly 0 are a stop, until they outlast every stop of the machine."""

import numpy as np
import pytest

from judder.records.overall_values import OverallValues
from judder.records.times import DAY
from judder.simulation import START
from tests.support.condition_scenarios import (
    MONTH,
    add_scatter,
    get_baseline_count,
    make_readings,
    parametrize_intervals,
)
from tests.support.pipeline_driver import run_pipeline


@parametrize_intervals("10min", "4h", "1d", "7d", "30d")
@pytest.mark.parametrize(
    "levels",
    [{"velocity_rms": 1.6}, {"velocity_rms": 3.0, "rms": 0.3, "peak": 1.1}],
    ids=["velocity", "all-levels"],
)
def test_month_of_zeros_is_a_sensor_fault(interval, levels):
    running_count = get_baseline_count(interval)
    gains = add_scatter([1] * running_count + [0] * (MONTH // interval + 1) + [1] * 8, 0.05)
    readings = [
        OverallValues(
            "pump",
            "sensor",
            START + index * interval,
            **{name: abs(float(gain)) * level for name, level in levels.items()},
        )
        for index, gain in enumerate(gains)
    ]
    results = run_pipeline(readings)
    first_zero, last_zero = results.rows[running_count], results.rows[-9]
    assert first_zero.state == "idle"
    assert (last_zero.state, last_zero.condition) == ("sensor_fault", "unknown")
    assert "sensor" in last_zero.reason
    assert results.rows[-1].condition == "ok"
    assert results.alarms == []


@parametrize_intervals("4h", "1d")
def test_weekend_stops_are_idle_and_a_month_of_zeros_is_not(interval):
    days = np.arange(0, 66 * DAY, interval) // DAY
    is_running = (days % 7 < 5) & (days < 35)
    rows = run_pipeline(make_readings(add_scatter(1.6 * is_running, 0.05), interval)).rows
    states = np.array([row.state for row in rows])
    assert set(states[~is_running & (days < 35)]) == {"idle"}
    assert states[-1] == "sensor_fault"


@parametrize_intervals("4h", "1d", "7d")
def test_month_of_zeros_is_idle_on_a_machine_that_has_stood_longer(interval):
    days = np.arange(0, 172 * DAY, interval) // DAY
    is_running = (days < 42) | ((days >= 112) & (days < 140))
    rows = run_pipeline(make_readings(add_scatter(1.6 * is_running, 0.05), interval)).rows
    assert {row.state for row, day in zip(rows, days, strict=True) if day >= 140} == {"idle"}
