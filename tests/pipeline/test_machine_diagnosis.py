"""Machine-level diagnosis, speed and velocity through the full pipeline."""

import numpy as np
import pytest

from judder.notifier.alarm_notices import AlarmNotices
from judder.notifier.message import format_details
from judder.pipeline.baseline.files import describe_baselines
from judder.records.alarm import decode_alarm, encode_alarm
from judder.records.chunk import Chunk
from judder.records.machine_settings import Bearing, MachineSettings, SensorSettings
from judder.records.times import HOUR
from tests.support.pipeline_driver import run_pipeline
from tests.support.synthetic_machines import (
    START,
    SyntheticMachine,
    apply_resonances,
    make_impacts,
    make_tone,
)

RATE = 12_800
TIME = np.arange(16_384) / RATE
BEARINGS = (Bearing(bpfo=3.585, bpfi=5.415),)


def make_chunk(index, sensor, revolutions, velocity=1.0, outer_race_amplitude=0.0, **fields):
    rng = np.random.default_rng([index, len(sensor)])
    force = rng.normal(0, 1, len(TIME)) + outer_race_amplitude * make_impacts(
        3.585 * revolutions, rng
    )
    samples = 0.05 * apply_resonances(force, [3000], RATE) + make_tone(
        revolutions, revolutions[-1] / TIME[-1], velocity
    )
    return Chunk(
        "fan", sensor, START + index * HOUR, RATE, "g", np.float32(samples).tobytes(), **fields
    )


def test_alarm_and_notice_list_each_fault_at_its_strongest_sensor():
    sensors = {"de": (3, 1.5), "nde": (1, 4), "axial": (8, 0)}
    chunks = [
        make_chunk(i, name, 24.6 * TIME, *amplitudes)
        for i in range(12)
        for name, amplitudes in sensors.items()
    ]
    axial = {"axial": SensorSettings(direction="axial")}
    settings = MachineSettings(rpm=1480, iso_class="medium-rigid", bearings=BEARINGS, sensors=axial)
    results = run_pipeline(chunks, settings)
    assert [row.fault for row in results.rows[-3:]] == ["outer_race", "outer_race", "misalignment"]
    change = decode_alarm(encode_alarm(results.alarms[-1]))
    assert (change.condition, change.fault) == ("alarm", "misalignment")
    assert results.machines[-1].fault == "misalignment"
    findings = [(finding.fault, finding.sensor) for finding in change.findings]
    assert findings == [("misalignment", "axial"), ("outer_race", "nde")]
    notices = AlarmNotices()
    notices.add_change(change, 0)
    ((notice, _),) = notices
    assert any(
        line.startswith("Also: outer race, at nde: impacts") for line in format_details(notice)
    )


def test_tachometer_pulses_give_rpm_and_diagnosis_at_varying_speed():
    chunks, speeds = [], [12, 27, 18, 22]
    for index, frequency in enumerate(speeds):
        revolutions = frequency * (0.85 * TIME + 0.15 * TIME**2 / TIME[-1])
        pulses = tuple(np.interp(np.arange(0, revolutions[-1], 0.5), revolutions, TIME))
        chunks.append(make_chunk(index, "de", revolutions, outer_race_amplitude=3, pulses=pulses))
    rows = run_pipeline(chunks, MachineSettings(bearings=BEARINGS, pulses_per_turn=2)).rows
    assert [row.rpm / 60 for row in rows] == pytest.approx(speeds, rel=0.01)
    assert {row.fault for row in rows} == {"outer_race"}


def test_estimated_rpm_is_stored_in_row_and_baseline():
    machine = SyntheticMachine(3, is_variable=True)
    chunks, speeds = zip(*machine.generate_chunks(100), strict=True)
    results = run_pipeline(chunks, machine.make_settings())
    assert [row.rpm for row in results.rows] == pytest.approx(speeds, rel=0.01)
    assert results.rows[-1].condition == "ok"
    # Four consecutive windows have a knock, which is `watch`. No speed raises anything.
    raised = [row for row in results.rows if row.condition in ("watch", "alarm")]
    assert all(row.condition == "watch" and "kurtosis" in row.reason for row in raised)
    low, high = describe_baselines(results.learned[-1].model)[0]["rpm_range"]
    assert low < 700 < 1700 < high


def test_failed_speed_estimation_adds_note():
    (row,) = run_pipeline(
        [make_chunk(0, "de", 20 * TIME, 0)], MachineSettings(rpm_range=(600, 1800))
    ).rows
    assert row.rpm is None
    assert "the speed was not found in the vibration between 600 and 1,800 rpm" in row.note


@pytest.mark.parametrize("frequency", [10.5, 12.3, 16.4, 24.7])
@pytest.mark.parametrize("length", [4096, 8192, 16_384])
def test_velocity_is_accurate_or_omitted_with_note(length, frequency):
    time = np.arange(length) / 51_200
    samples = make_tone(frequency * time, frequency, 4) + np.random.default_rng(0).normal(
        0, 0.002, length
    )
    chunk = Chunk("fan", "de", START, 51_200, "g", np.float32(samples).tobytes())
    (row,) = run_pipeline([chunk], MachineSettings(iso_class="small")).rows
    if length == 16_384 or (length == 8192 and frequency > 15):
        assert (row.velocity_rms, row.iso_zone) == (pytest.approx(4, rel=0.1), "C")
    else:
        assert (row.velocity_rms, row.iso_zone) == (None, None)
        assert "it needs windows of 10,240 samples" in row.note


def test_diagnoses_shaft_fault_from_one_long_window_above_limit():
    settings = MachineSettings(rpm=1480, iso_class="small")
    assert (
        run_pipeline([make_chunk(0, "de", 24.6 * TIME, 6)], settings).rows[0].fault == "unbalance"
    )
    assert run_pipeline([make_chunk(0, "de", 24.6 * TIME, 1)], settings).rows[0].fault is None
