import numpy as np
import pytest

from judder.records.machine_settings import MachineSettings
from judder.records.times import DAY, HOUR, SECOND
from judder.simulation import Duty, RotatingMachine, Sampling
from tests.support.pipeline_driver import get_column, list_transitions, make_chunks, run_pipeline


@pytest.mark.parametrize("unit", ["g", "raw"])
def test_stopped_machine_is_idle_without_alarm(healthy, noise, unit):
    windows = np.vstack([healthy[:200], noise(50, 0.003), healthy[200:250]])
    results = run_pipeline(make_chunks(windows, unit=unit))
    assert list_transitions(results.rows, "state") == ["learning", "running", "idle", "running"]
    assert {(row.md, row.condition) for row in results.rows[200:250]} == {(None, "unknown")}
    assert not results.alarms


def test_initial_idle_windows_are_not_learned(healthy, noise):
    results = run_pipeline(make_chunks(np.vstack([noise(400, 0.004), healthy[:200]])))
    assert list(get_column(results.rows, "state")) == (
        ["idle"] * 400 + ["learning"] * 150 + ["running"] * 50
    )
    assert not results.alarms


@pytest.mark.parametrize("idle_count", [3, 40, 148, 400])
@pytest.mark.parametrize(("unit", "noise_floor"), [("raw", 0.004), ("g", 0.03)])
def test_learned_standstill_is_discarded_at_startup(healthy, noise, idle_count, unit, noise_floor):
    windows = np.vstack([noise(idle_count, noise_floor), 3 * healthy[:250], noise(20, noise_floor)])
    results = run_pipeline(make_chunks(windows, unit=unit))
    assert not results.alarms
    assert list_transitions(results.rows[-100:], "state") == ["running", "idle"]
    assert np.median(get_column(results.rows[-100:-20], "md")) < 2


def test_sudden_fault_at_low_amplitude_is_not_startup(healthy):
    rows = run_pipeline(make_chunks(np.vstack([0.3 * healthy[:200], 3 * healthy[200:220]]))).rows
    assert (rows[-1].state, rows[-1].condition) == ("running", "alarm")


@pytest.mark.parametrize("stopped_samples", [slice(0, 900), slice(1500, None)])
def test_window_spanning_start_or_stop_is_idle(healthy, stopped_samples):
    windows = healthy[:200].copy()
    windows[[80, 180], stopped_samples] *= 0.02
    rows = run_pipeline(make_chunks(windows)).rows
    assert list(np.flatnonzero(get_column(rows, "state") == "idle")) == [80, 180]


def test_low_duty_cycle_machine_learns_only_running_windows():
    sampling = Sampling(every=2 * 60 * SECOND, window=2048)
    machine = RotatingMachine(sampling=sampling, duty=Duty(shift=(20, 21), labels="none"))
    results = run_pipeline(machine.chunks(7 * DAY))
    running = [row for row in results.rows if row.state != "idle"]
    assert all(20 * HOUR <= (row.time - sampling.start) % DAY <= 21 * HOUR for row in running)
    assert running[-1].condition == "ok"
    assert not results.alarms


def test_zero_speed_is_idle(healthy):
    assert list_transitions(run_pipeline(make_chunks(healthy[:5], rpm=0.0)).rows, "state") == [
        "idle"
    ]


def test_idle_below_overrides_idle_threshold(healthy):
    chunks = make_chunks(0.03 * healthy[:5])
    assert list_transitions(run_pipeline(chunks).rows, "state") == ["idle"]
    assert list_transitions(
        run_pipeline(chunks, MachineSettings(idle_below=0.001)).rows, "state"
    ) == ["learning"]


def make_stuck_window(window):
    return np.concatenate([window[:1200], np.full(848, window[1200])])


@pytest.mark.parametrize(
    ("corrupt_window", "reason"),
    [
        (np.zeros_like, "flat signal"),
        (lambda window: np.full_like(window, 1.37), "flat signal"),
        (make_stuck_window, "stuck signal"),
        (lambda window: window.clip(-0.2, 0.2), "clipped signal"),
        (lambda window: window.clip(None, 0.15), "clipped signal"),
        (lambda window: window.clip(-0.005, 0.005) * 20, "clipped signal"),
    ],
)
def test_sensor_fault_is_reported_without_alarm(healthy, corrupt_window, reason):
    results = run_pipeline(make_chunks([*healthy[:170], *map(corrupt_window, healthy[170:190])]))
    assert {(row.state, row.condition, row.reason, row.cv) for row in results.rows[170:]} == {
        ("sensor_fault", "unknown", reason, None)
    }
    assert not results.alarms
    assert results.machines[-1].state == "sensor_fault"


@pytest.mark.parametrize("period", [4, 8, 10, 16, 25, 32, 50, 64, 333.3])
def test_pure_tone_is_not_clipping_and_gives_finite_values(period):
    tone = np.sin(2 * np.pi * np.arange(2048) / period)
    rows = run_pipeline(make_chunks([0.1 * tone] * 160)).rows
    assert list_transitions(rows, "state") == ["learning", "running"]
    assert rows[-1].condition == "ok"
    values = [getattr(rows[-1], name) for name in rows[-1].__struct_fields__]
    assert np.isfinite([value for value in values if isinstance(value, float)]).all()


def test_coarse_quantization_is_not_clipping(healthy):
    rows = run_pipeline(make_chunks(np.round(healthy[:100] / 0.08) * 0.08)).rows
    assert list_transitions(rows, "state") == ["learning"]


def test_alarm_persists_through_stop(healthy, noise):
    windows = np.vstack([healthy[:170], 3 * healthy[170:190], noise(300, 0.003)])
    results = run_pipeline(make_chunks(windows))
    assert (results.rows[-1].state, results.rows[-1].condition) == ("idle", "alarm")
    assert "RMS up" in results.rows[-1].reason
    assert results.alarms[-1].condition == "alarm"


@pytest.mark.parametrize("windows_to_fail", [1, 100])
def test_fault_that_saturates_sensor_alarms(healthy, windows_to_fail):
    gain = 1 + 19 * ((np.arange(400) - 170) / windows_to_fail).clip(0, 1)
    results = run_pipeline(make_chunks((healthy[:400] * gain[:, None]).clip(-2, 2)))
    assert (results.rows[-1].state, results.rows[-1].condition) == ("sensor_fault", "alarm")
    assert list_transitions(results.rows).count("alarm") == 1


@pytest.mark.parametrize("unit", ["g", "raw"])
def test_sudden_unbalance_over_white_noise_is_not_startup(noise, unit):
    unbalance = 0.5 * np.sin(2 * np.pi * 50 * np.arange(2048) / 10_000)
    windows = np.vstack([noise(200, 0.04), noise(30, 0.04) + unbalance])
    row = run_pipeline(make_chunks(windows, unit=unit)).rows[-1]
    assert (row.state, row.condition) == ("running", "alarm")


def test_initial_transients_do_not_make_running_machine_idle(healthy):
    rows = run_pipeline(make_chunks(np.vstack([10 * healthy[:5], healthy[5:200]]))).rows
    assert (rows[-1].state, rows[-1].condition) == ("running", "ok")


def test_reason_reports_conflict_between_rpm_and_vibration(healthy, noise):
    last_row = run_pipeline(
        make_chunks(np.vstack([healthy[:20], noise(1, 0.002)]), rpm=1480.0)
    ).rows[-1]
    assert last_row.reason == "stopped by its vibration, though the speed is given as 1,480 rpm"
