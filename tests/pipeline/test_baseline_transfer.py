"""Baseline transfer across changes of speed, sampling, unit and scale."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import signal

from judder.pipeline.baseline.files import describe_baselines
from judder.pipeline.training import train_health
from judder.records.model_file import decode_model, encode_model
from judder.records.times import DAY, HOUR, MINUTE
from judder.simulation import START, Duty, OperatingPoint, RotatingMachine, Sampling
from tests.support.inputs.signals import insert_event, make_gain_steps
from tests.support.pipeline_driver import (
    create_pipeline,
    feed_records,
    get_column,
    list_transitions,
    make_chunks,
    run_pipeline,
)

DELAYED_START = {"start": START + HOUR}


def resample_windows(windows, sampling):
    """Return `windows` converted to the `sampling` variant, and the new sample rate in Hz."""
    if sampling == "longer":
        return windows.reshape(-1, 4096).repeat(2, axis=0), 10_000
    up, down = {"faster": (2, 1), "slower": (4, 5), "odd": (32, 25)}[sampling]
    return signal.resample_poly(windows, up, down, axis=1), 10_000 * up / down


@pytest.mark.parametrize("sampling", ["longer", "faster", "slower", "odd"])
@pytest.mark.parametrize(("gain", "condition"), [(1, "ok"), (2.5, "alarm")])
@pytest.mark.parametrize("is_trained", [False, True])
def test_baseline_transfers_across_sampling_change(healthy, sampling, gain, condition, is_trained):
    before = make_chunks(healthy[:170])
    windows, rate = resample_windows(gain * healthy[200:], sampling)
    models = [train_health(before)] if is_trained else []
    results = run_pipeline(before + make_chunks(windows, rate, **DELAYED_START), models=models)
    after = results.rows[170:]
    assert list_transitions(after, "state") == ["running"]
    assert list_transitions(after[3:]) == [condition]
    assert ("only its levels" if is_trained else "carried over") in after[0].note
    assert (after[0].md is not None) == (sampling == "longer")
    # A baseline for the new sampling is learned only if the condition is "ok".
    assert (after[-1].note is None and after[-1].md is not None) == (condition == "ok")


def test_subthreshold_wear_is_not_learned_after_sampling_change(healthy):
    windows, rate = resample_windows(healthy[200:], "longer")
    windows = windows * np.r_[np.full(300, 1.35), np.full(100, 2.25)][:, None]
    rows = run_pipeline(
        make_chunks(healthy[:170]) + make_chunks(windows, rate, **DELAYED_START)
    ).rows
    assert (rows[460].condition, rows[460].note) == ("ok", None)
    assert rows[-1].condition == "alarm"


def test_alarm_persists_until_repair_if_baseline_cannot_transfer(healthy):
    raw_chunks = make_chunks(3000 * healthy, unit="raw", **DELAYED_START)
    results = run_pipeline(
        make_gain_steps(healthy, (1, 170), (3, 30)) + insert_event(raw_chunks, 300, "repaired")
    )
    assert list_transitions(results.rows[199:500]) == ["alarm"]
    assert "nothing is learned while in alarm" in results.rows[499].note
    assert list_transitions(results.rows[500:]) == ["unknown", "ok"]


@pytest.mark.parametrize(("old_gain", "new_gain"), [(1000, 1), (1, 1000)])
def test_scale_change_is_annotated_and_relearned(healthy, old_gain, new_gain):
    results = run_pipeline(make_gain_steps(healthy, (old_gain, 170), (new_gain, 200), unit="raw"))
    assert list_transitions(results.rows[169:], "state") == [
        "running",
        "sensor_fault",
        "learning",
        "running",
    ]
    assert "learning anew: the signal's scale has changed" in get_column(
        results.annotations, "text"
    )
    assert not results.alarms


def test_baseline_is_restored_when_scale_reverts(healthy):
    steps = (1, 170), (1000, 50), (1, 20), (3, 10)
    rows = run_pipeline(make_gain_steps(healthy, *steps, unit="raw")).rows
    assert (rows[230].model, rows[230].condition) == (rows[160].model, "ok")
    assert rows[-1].condition == "alarm"


def test_scoring_resumes_after_permanent_level_drop(healthy):
    rows = run_pipeline(make_gain_steps(healthy, (8, 170), (1, 300), interval=HOUR)).rows
    assert list_transitions(rows[169:], "state") == ["running", "idle", "running", "learning"]
    assert (rows[200].condition, rows[-1].condition) == ("watch", "ok")


def test_long_standstill_is_not_learned(healthy):
    rows = run_pipeline(make_gain_steps(healthy, (1, 170), (0.03, 430), interval=4 * HOUR)).rows
    assert list_transitions(rows[170:], "state") == ["idle"]


def test_low_amplitude_signal_with_shaft_harmonics_is_not_idle(healthy):
    chunks = make_chunks(0.03 * healthy.reshape(-1, 2048)[:400], interval=HOUR)
    assert list_transitions(run_pipeline(chunks).rows, "state")[:2] == [
        "idle",
        "learning",
    ]  # The state changes to "learning" after 3 days.
    machine = RotatingMachine(sampling=Sampling(window=8192), duty=Duty(labels="none"))
    low_amplitude_chunks = [replace(chunk, scale=0.03) for chunk in machine.chunks(HOUR)]
    assert list_transitions(run_pipeline(low_amplitude_chunks, machine.settings).rows, "state") == [
        "learning"
    ]


def test_constant_rpm_is_treated_as_nominal_after_first_stop(healthy, noise):
    windows = np.vstack([healthy[:20], noise(9, 0.002), healthy[20:40], noise(9, 0.002)])
    constant_rpm_chunks = make_chunks(windows, rpm=2970.0)
    states = ["learning", "idle", "sensor_fault", "learning", "idle"]
    assert list_transitions(run_pipeline(constant_rpm_chunks).rows, "state") == states
    varying_rpm_chunks = [
        replace(chunk, rpm=2970.0 + index % 3) for index, chunk in enumerate(constant_rpm_chunks)
    ]
    assert list_transitions(run_pipeline(varying_rpm_chunks).rows, "state") == [
        *states,
        "sensor_fault",
    ]


def make_variable_speed_machine(*speeds, labels="rpm", hours=3):
    points = tuple(OperatingPoint(speed=speed) for speed in speeds)
    duty = Duty(points=points, change_every=hours * HOUR, labels=labels)
    return RotatingMachine(sampling=Sampling(every=MINUTE, window=4096), duty=duty)


@pytest.mark.parametrize("labels", ["rpm", "none"])
def test_baseline_extends_to_new_speed_with_annotation(labels):
    results = run_pipeline(make_variable_speed_machine(1, 0.7, 1, labels=labels).chunks(9 * HOUR))
    assert list_transitions(results.rows[150:]) == ["ok"]
    assert " extended to " in results.annotations[-1].text
    constant_speed_rows = run_pipeline(
        make_variable_speed_machine(1, labels=labels).chunks(9 * HOUR)
    ).rows
    assert list(get_column(results.rows[-60:], "md")) == pytest.approx(
        get_column(constant_speed_rows[-60:], "md"), abs=1.5
    )


def test_extended_baseline_survives_model_file_round_trip():
    chunks = list(make_variable_speed_machine(1, 0.7).chunks(6 * HOUR))
    live = run_pipeline(chunks[:300])
    model = decode_model(encode_model(live.learned[-1].model))
    assert describe_baselines(model)[0]["rpm_range"] == pytest.approx([0.7 * 2970, 2970], rel=0.01)
    replay = create_pipeline(learn=False)
    replay.adopt(0, "pump", model)
    assert list_transitions(feed_records(replay, chunks[300:]).rows) == ["ok"]


def test_variable_speed_model_scores_intermediate_speed():
    model = train_health(make_variable_speed_machine(1, 0.6, 0.9, 0.7, hours=1).chunks(4 * HOUR))
    chunks = list(make_variable_speed_machine(0.8).chunks(DAY + HOUR, since=DAY))
    rows = run_pipeline(chunks, models=[model]).rows
    assert list_transitions(rows) == ["ok"]
    assert (
        run_pipeline([replace(chunk, scale=3.0) for chunk in chunks], models=[model])
        .rows[-1]
        .condition
        == "alarm"
    )
