"""Rules for temperature, impacts and external vibration, and their threshold settings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from judder.pipeline.limits.grading import grade_value
from judder.pipeline.policy import POLICY, Limit
from judder.records.machine_settings import Limits, MachineSettings, SensorSettings
from judder.records.times import DAY, HOUR, MINUTE
from judder.simulation import merge_by_time
from tests.support.inputs.signals import make_gain_steps, make_velocity_tone
from tests.support.pipeline_driver import get_column, list_transitions, make_chunks, run_pipeline


def make_temperature_chunks(windows, temperatures, **fields):
    chunks = make_chunks(windows[: len(temperatures)], **fields)
    pairs = zip(chunks, temperatures, strict=True)
    return [replace(chunk, temperature=float(value)) for chunk, value in pairs]


@pytest.mark.parametrize(
    ("limits", "temperature", "condition", "urgent"),
    [
        (Limits(), 78, "unknown", False),
        (Limits(), 82, "watch", False),
        (Limits(), 97, "alarm", False),
        (Limits(), 112, "alarm", True),
        (Limits(temperature_watch=110), 105, "unknown", False),
        (Limits(temperature_watch=110), 126, "alarm", False),
        (Limits(temperature_alarm=60), 47, "watch", False),
        (Limits(temperature_watch=-5, temperature_alarm=0), 1, "alarm", False),
    ],
)
def test_temperature_limits_apply_without_baseline(healthy, limits, temperature, condition, urgent):
    row = run_pipeline(
        make_temperature_chunks(healthy, [temperature] * 5), MachineSettings(limits=limits)
    ).rows[-1]
    assert (row.condition, row.urgent) == (condition, urgent)
    assert condition == "unknown" or row.reason.startswith(f"temperature {temperature} °C, limit")


def test_overheating_alarms_while_idle(noise):
    row = run_pipeline(make_temperature_chunks(noise(5, 0.002), [100] * 5)).rows[-1]
    assert (row.state, row.condition) == ("idle", "alarm")


def test_two_temperature_outliers_raise_no_alarm(healthy):
    assert not run_pipeline(
        make_temperature_chunks(healthy, [150, 40, 40, 40, 40, 40, 850, 850, 40, 40])
    ).alarms


@pytest.mark.parametrize(("rise", "condition"), [(15, "ok"), (25, "watch"), (45, "alarm")])
def test_temperature_rise_is_relative_to_baseline(healthy, rise, condition):
    row = run_pipeline(
        make_temperature_chunks(healthy, [30] * 80 + [30 + rise] * 9, interval=HOUR)
    ).rows[-1]
    assert row.condition == condition


@pytest.mark.parametrize(
    ("sensitivity", "condition"), [("low", "ok"), ("normal", "watch"), ("high", "alarm")]
)
def test_sensitivity_scales_limits(healthy, sensitivity, condition):
    chunks = make_chunks(
        np.vstack([healthy[:170], healthy[170:200] + make_velocity_tone(1.25, 49.5)])
    )
    assert (
        run_pipeline(chunks, MachineSettings(sensitivity=sensitivity)).rows[-1].condition
        == condition
    )


def test_sensor_settings_override_limits_and_sensitivity(healthy):
    steps = (1, 170), (2.25, 30)
    records = merge_by_time(*(make_gain_steps(healthy, *steps, sensor=name) for name in "abc"))
    sensors = {"b": SensorSettings(sensitivity="low"), "c": SensorSettings(Limits(rms_alarm=0.05))}
    rows = run_pipeline(records, MachineSettings(sensors=sensors)).rows
    assert list(get_column(rows[-3:], "condition")) == ["alarm", "watch", "alarm"]
    assert list(get_column(rows[480:483], "condition")) == ["ok", "ok", "alarm"]


def test_impact_alarm_is_held_for_12_hours(healthy):
    windows = healthy.copy()
    windows[170:180, ::500] += 1.2
    rows = run_pipeline(make_chunks(windows, interval=10 * MINUTE)).rows
    assert rows[175].reason.startswith("kurtosis")
    assert (get_column(rows, "condition") == "alarm").sum() == pytest.approx(10 + 72, abs=2)
    assert rows[-1].condition == "ok"


@pytest.mark.parametrize(("frequency", "condition"), [(17.0, "watch"), (49.5, "alarm")])
def test_step_is_external_vibration_unless_at_shaft_frequency(healthy, frequency, condition):
    windows = np.vstack([healthy[:170], healthy[170:200] + make_velocity_tone(6, frequency)])
    row = run_pipeline(make_chunks(windows, interval=HOUR, rpm=2970.0)).rows[-1]
    assert row.condition == condition
    assert ("neighbour" in row.reason) == (condition == "watch")


def test_persistent_external_vibration_alarms_after_one_week(healthy):
    windows = np.vstack([healthy[:170], healthy[170:400] + make_velocity_tone(6, 17.0)])
    watch, alarm = run_pipeline(make_chunks(windows, interval=HOUR, rpm=2970.0)).alarms
    assert (alarm.time - watch.time) / DAY == pytest.approx(7, abs=0.1)


def test_slow_growth_has_rising_trend(healthy):
    days = np.arange(600) / 6
    gain = 10 ** (0.1 * (days - 25).clip(0) / 20)
    rows = run_pipeline(make_chunks(healthy * gain[:, None], interval=4 * HOUR)).rows
    assert list_transitions(rows[-200:], "trend") == ["rising"]
    assert rows[-1].trend_rate == pytest.approx(0.1, rel=0.25)


@given(
    st.sampled_from(
        [
            field_value
            for field_value in map(POLICY.__getattribute__, POLICY.__struct_fields__)
            if isinstance(field_value, Limit)
        ]
    ),
    st.floats(-200, 200),
    st.floats(0, 200),
)
def test_grade_value_is_monotonic(limit, value, increment):
    thresholds = tuple(map(float, (limit.watch, limit.alarm, limit.urgent, limit.clear_fraction)))
    low_severity, low_raised, low_sustained = grade_value(value, *thresholds)
    high_severity, high_raised, high_sustained = grade_value(value + increment, *thresholds)
    assert 0 <= low_severity <= high_severity + 1e-12
    assert low_raised <= low_sustained <= high_sustained
    assert low_raised <= high_raised
