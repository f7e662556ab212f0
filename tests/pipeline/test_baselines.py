import numpy as np
import pytest
from msgspec.structs import replace

from judder.records.machine_settings import MachineSettings
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation import START, Duty, OperatingPoint, RotatingMachine, Sampling
from tests.support.pipeline_driver import (
    create_pipeline,
    feed_records,
    get_column,
    list_transitions,
    make_chunks,
    run_pipeline,
)


def find_first_scored_index(rows):
    return next(index for index, row in enumerate(rows) if row.md is not None)


def test_default_baseline_uses_150_windows_and_reports_progress(healthy):
    rows = run_pipeline(make_chunks(healthy[:200])).rows
    assert find_first_scored_index(rows) == 150
    assert rows[74].learned == pytest.approx(0.5)
    assert rows[150].learned is None
    assert list_transitions(rows) == ["unknown", "ok"]
    assert get_column(rows[150:], "cv").mean() == pytest.approx(0.99, abs=0.004)


def test_default_baseline_spans_20_minutes(healthy):
    assert (
        find_first_scored_index(run_pipeline(make_chunks(healthy[:500], interval=3 * SECOND)).rows)
        == 401
    )


@pytest.mark.parametrize(("length", "window_count"), [(30, 30), (451, 451), ("100s", 101)])
def test_explicit_baseline_length_is_exact(healthy, length, window_count):
    results = run_pipeline(make_chunks(healthy, interval=SECOND), MachineSettings(baseline=length))
    assert find_first_scored_index(results.rows) == window_count
    assert len(results.learned) == 1


def test_long_baseline_uses_bounded_memory(healthy):
    pipeline, sizes = create_pipeline(MachineSettings(baseline="30d")), []
    for day in range(8):
        feed_records(pipeline, make_chunks(healthy, start=START + day * DAY))
        sizes.append(len(pipeline.snapshot(0, "pump")))
    assert max(sizes) < 50_000


@pytest.mark.parametrize(
    "outlier_indices", [[0], [0, 1, 2], [40, 41, 42, 43, 44], [10, 50, 90, 130, 149]]
)
def test_baseline_is_robust_to_outlier_windows(healthy, outlier_indices):
    windows = healthy[:260].copy()
    windows[200:] *= 2.5
    reference_rows = run_pipeline(make_chunks(windows)).rows
    windows[outlier_indices, 500:700] += 3 * np.sin(np.arange(200))
    rows = run_pipeline(make_chunks(windows)).rows
    assert list(get_column(rows[170:], "condition")) == list(
        get_column(reference_rows[170:], "condition")
    )
    assert rows[-1].condition == "alarm"
    assert get_column(rows[170:200], "md").mean() == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize("interval", [HOUR, 4 * SECOND])
def test_baseline_does_not_drift_with_gradual_fault(healthy, interval):
    gain = 10 ** (np.linspace(-3, 15, 3000).clip(0) / 20)
    rows = run_pipeline(
        make_chunks(np.tile(healthy, (5, 1)) * gain[:, None], interval=interval)
    ).rows
    assert list_transitions(rows)[-1] == "alarm"
    assert list_transitions(rows).count("alarm") == 1


def test_hourly_sensor_gets_level_condition_within_one_day(healthy):
    windows = np.vstack([healthy[:40], 3.2 * healthy[40:50]])
    rows = run_pipeline(make_chunks(windows, interval=HOUR)).rows
    assert (rows[24].state, rows[24].condition, rows[24].md) == ("learning", "ok", None)
    assert (rows[-1].state, rows[-1].condition) == ("learning", "alarm")


@pytest.mark.slow
def test_continuous_sensor_baseline_extends_past_warm_up():
    duty = Duty(warm_up=2 * HOUR, daily_swing=12)
    machine = RotatingMachine(sampling=Sampling(every=5 * SECOND, window=2048), duty=duty)
    results = run_pipeline(machine.chunks(26 * HOUR))
    assert find_first_scored_index(results.rows) == 20 * MINUTE // (5 * SECOND) + 1
    assert not results.alarms
    assert [baseline.model.settings["settled"] for baseline in results.learned][-2:] == [
        False,
        True,
    ]


@pytest.mark.parametrize("labels", ["regime", "rpm"])
def test_speed_change_raises_no_alarm(labels):
    points = (OperatingPoint("fast"), OperatingPoint("slow", speed=0.5, load=0.4))
    duty = Duty(points=points, change_every=200 * MINUTE, labels=labels)
    machine = RotatingMachine(sampling=Sampling(every=MINUTE, window=2048), duty=duty)
    results = run_pipeline(machine.chunks(800 * MINUTE))
    assert len(results.learned) == 2
    assert not results.alarms
    assert list_transitions(results.rows[400:]) == ["ok"]


def test_units_of_same_quantity_share_baseline(healthy):
    rows_in_g = run_pipeline(make_chunks(healthy[:200])).rows
    mixed = make_chunks(healthy[:170]) + make_chunks(healthy[:200] * 9.80665, unit="m/s2")[170:]
    rows = run_pipeline(mixed).rows
    np.testing.assert_allclose(
        get_column(rows[150:], "md"), get_column(rows_in_g[150:], "md"), rtol=1e-3
    )


def test_md_is_invariant_to_gain(healthy):
    unit_gain_rows, high_gain_rows = (
        run_pipeline(make_chunks(healthy[:200] * gain, unit="raw")).rows for gain in (1, 4096)
    )
    np.testing.assert_allclose(
        get_column(unit_gain_rows[150:], "md"), get_column(high_gain_rows[150:], "md"), rtol=1e-3
    )


@pytest.mark.parametrize("unit", ["mm/s", "raw"])
def test_quantity_change_starts_new_baseline_with_note(healthy, unit):
    chunks = make_chunks(healthy[:200] * 10)
    chunks[170:180] = [replace(chunk, unit=unit) for chunk in chunks[170:180]]
    results = run_pipeline(chunks)
    assert list_transitions(results.rows, "state") == ["learning", "running", "learning", "running"]
    expected_note = f"learning anew: the baseline in g does not carry over to {unit}"
    assert {row.note for row in results.rows[170:180]} == {expected_note}
    assert results.annotations[-1].text == expected_note


def test_new_regime_is_not_learned_during_alarm(healthy):
    faulty_windows = np.vstack([healthy[:170], 3 * healthy[170:]])
    results = run_pipeline(
        make_chunks(faulty_windows, regime="a")[:200]
        + make_chunks(faulty_windows, regime="b")[200:]
    )
    assert len(results.learned) == 1
    assert results.rows[-1].condition == "alarm"


def test_data_gap_does_not_settle_baseline(healthy):
    before = make_chunks(healthy[:400], interval=4 * SECOND)
    after = make_chunks(healthy, interval=4 * SECOND, start=START + 3 * DAY)
    assert not any(
        baseline.model.settings["settled"] for baseline in run_pipeline(before + after).learned
    )


def test_explicit_baseline_length_covers_unlabelled_high_load(healthy):
    gain = np.where(np.arange(600) // 30 % 2, 2.8, 1)[:, None]
    rows = run_pipeline(
        make_chunks(healthy * gain, interval=HOUR), MachineSettings(baseline="10d")
    ).rows
    assert find_first_scored_index(rows) == 241
    assert list_transitions(rows[260:]) == ["ok"]
