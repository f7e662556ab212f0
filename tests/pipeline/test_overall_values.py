"""Processing of overall values, which pass through the same stages as chunks."""

import math
import random
from dataclasses import replace

import pytest
from msgspec.structs import astuple
from msgspec.structs import replace as replace_struct

from judder.pipeline.baseline.files import describe_baselines
from judder.records.chunk import Event
from judder.records.machine_settings import Limits, MachineSettings
from judder.records.overall_values import QUANTITIES, OverallValues
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation import START, Duty, Fault, RotatingMachine, Sampling, merge_by_time
from judder.simulation.wireless import Ramp, WirelessSensor
from tests.support.accuracy.healthy_plants import count_sensor_episodes
from tests.support.pipeline_driver import (
    create_pipeline,
    feed_records,
    list_transitions,
    run_pipeline,
)

FAN = WirelessSensor("fan", duty=Duty(labels="none"))
SHIFTS = Duty(shift=(6, 18), labels="none")
ISO = MachineSettings(iso_class="medium-rigid")


def select_quantities(records, *names):
    dropped = dict.fromkeys(QUANTITIES.keys() - names)
    return [replace_struct(record, **dropped) for record in records]


def list_alarm_changes(results):
    return [(change.change, change.condition) for change in results.alarms]


@pytest.mark.slow
def test_healthy_sensors_raise_no_episode_in_one_month():
    assert not count_sensor_episodes(range(30))


def test_row_contains_only_reported_quantities():
    records = select_quantities(FAN.generate_values(10 * DAY), "velocity_rms", "battery")
    results = run_pipeline(records, ISO)
    row = results.rows[-1]
    populated_fields = {name for name in row.__struct_fields__ if getattr(row, name) is not None}
    assert (row.velocity_rms, row.battery) == (records[-1].velocity_rms, records[-1].battery)
    assert (row.state, row.condition, row.iso_zone) in [("running", "ok", zone) for zone in "AB"]
    assert not populated_fields & {
        "rms",
        "peak",
        "kurtosis",
        "md",
        "cv",
        "stage",
        "rate",
        "band_1",
        "order_1",
    }
    assert results.spectra == []


@pytest.mark.parametrize(
    ("fault", "quantities", "reason"),
    [
        ({"velocity_ramp": Ramp(10 * DAY, 20 * DAY, 5)}, QUANTITIES, "velocity up"),
        ({"velocity_ramp": Ramp(10 * DAY, 20 * DAY, 5)}, ["velocity_rms"], "velocity up"),
        ({"rms_ramp": Ramp(10 * DAY, 20 * DAY, 1)}, QUANTITIES, "RMS up"),
        ({"rms_ramp": Ramp(10 * DAY, 20 * DAY, 1)}, ["velocity_rms", "peak"], "peak up"),
        ({"temperature_ramp": Ramp(10 * DAY, 20 * DAY, 45)}, QUANTITIES, "above its usual"),
        ({"temperature_ramp": Ramp(10 * DAY, 20 * DAY, 55)}, ["temperature"], "limit 95"),
    ],
)
def test_growing_fault_alarms_with_default_settings(fault, quantities, reason):
    results = run_pipeline(
        select_quantities(replace(FAN, **fault).generate_values(21 * DAY), *quantities)
    )
    assert list_alarm_changes(results)[:2] == [("raised", "watch"), ("escalated", "alarm")]
    assert results.alarms[0].time > START + 10 * DAY
    assert reason in results.alarms[1].reason


def test_increasing_velocity_has_rising_trend():
    rows = run_pipeline(
        replace(FAN, velocity_ramp=Ramp(8 * DAY, 14 * DAY, 3)).generate_values(12 * DAY)
    ).rows
    assert (rows[7 * 24].trend, rows[-1].trend) == ("steady", "rising")


def test_crest_factor_detects_impacts_before_rms():
    records = list(FAN.generate_values(12 * DAY))
    records[240:] = [replace_struct(record, peak=3 * record.peak) for record in records[240:]]
    assert "crest factor" in run_pipeline(records).alarms[0].reason


@pytest.mark.parametrize("rpm", [None, 0])
def test_initially_high_velocity_alarms_by_iso_zone(rpm):
    records = [
        replace_struct(record, rpm=rpm)
        for record in replace(FAN, velocity=6).generate_values(4 * HOUR)
    ]
    first, alarm = run_pipeline(records, ISO).alarms
    assert (first.condition, first.time) == ("watch", records[0].time)
    assert (alarm.condition, alarm.reason.endswith("ISO zone D")) == ("alarm", True)


def test_rms_limit_does_not_apply_to_velocity():
    settings = MachineSettings(limits=Limits(rms_alarm=0.1))
    assert (
        run_pipeline(select_quantities(FAN.generate_values(DAY), "velocity_rms"), settings).alarms
        == []
    )
    assert run_pipeline(FAN.generate_values(DAY), settings).alarms[-1].condition == "alarm"


@pytest.mark.parametrize("quantities", [QUANTITIES, ["velocity_rms"], ["peak"]])
@pytest.mark.parametrize("background_gain", [0, 1, 5])
@pytest.mark.parametrize("first_hour", [0, 15, 19])
def test_stops_are_idle_despite_background_vibration(quantities, background_gain, first_hour):
    def scale_idle_levels(record):
        levels = {
            name: background_gain * getattr(record, name)
            for name in ("velocity_rms", "rms", "peak")
        }
        return replace_struct(record, **levels) if record.rms < 0.03 else record

    records = list(replace(FAN, duty=SHIFTS).generate_values(12 * DAY))[first_hour:]
    results = run_pipeline(select_quantities(map(scale_idle_levels, records), *quantities))
    assert results.alarms == []
    pairs = list(zip(records, results.rows, strict=True))[-48:]
    assert {row.state for record, row in pairs if record.rms < 0.01} == {"idle"}
    assert {row.state for record, row in pairs if record.rms > 0.15} == {"running"}


def test_sudden_fault_at_low_amplitude_is_not_startup():
    step_ramp = Ramp(10 * DAY, 10 * DAY + 1, 1)
    low_level_sensor = replace(
        FAN, velocity=0.5, rms=0.05, velocity_ramp=replace(step_ramp, size=3), rms_ramp=step_ramp
    )
    assert run_pipeline(low_level_sensor.generate_values(11 * DAY)).rows[-1].condition == "alarm"


def test_level_drop_of_high_amplitude_machine_is_not_idle():
    high_level, low_level = (
        list(replace(FAN, rms=g, velocity=g).generate_values(12 * DAY)) for g in (1.5, 0.4)
    )
    assert "idle" not in list_transitions(
        run_pipeline(high_level[:240] + low_level[240:]).rows, "state"
    )


def test_alarm_is_cleared_by_repair_but_not_by_stop():
    faulty = list(
        replace(FAN, duty=SHIFTS, velocity_ramp=Ramp(8 * DAY, 9 * DAY, 6)).generate_values(12 * DAY)
    )
    repaired = list(replace(FAN, duty=SHIFTS).generate_values(14 * DAY))[len(faulty) :]
    results = run_pipeline([*faulty, Event("fan", faulty[-1].time + 1, "repaired"), *repaired])
    assert list_transitions(results.rows[10 * 24 : len(faulty)]) == ["alarm"]
    assert list_alarm_changes(results)[-1][0] == "cleared"
    assert results.rows[-12].condition == "ok"


def test_frozen_values_are_sensor_fault():
    records = list(FAN.generate_values(14 * DAY))
    records[200:] = [replace_struct(records[200], time=record.time) for record in records[200:]]
    assert list_transitions(run_pipeline(records).rows, "state") == [
        "learning",
        "running",
        "sensor_fault",
    ]


def make_mixed_records(faults=(), days=40, **fault):
    """Return hourly values with daily waveforms that arrive 2 h late, and the settings."""
    values = list(replace(FAN, **fault).generate_values(days * DAY))
    machine = RotatingMachine("fan", sampling=Sampling(DAY, ("de",)), faults=faults)
    records = []
    for day, chunk in enumerate(machine.chunks(days * DAY)):
        daily_values = values[24 * day : 24 * day + 24]
        records += [
            *daily_values[:3],
            replace_struct(chunk, time=daily_values[0].time),
            *daily_values[3:],
        ]
    return records, machine.settings


def test_mixed_values_and_waveforms_share_one_condition():
    records, settings = make_mixed_records()
    results = run_pipeline(records, settings)
    assert (len(results.rows), results.late_rows, results.duplicate_count) == (len(records), [], 0)
    assert list_transitions(results.rows) == ["unknown", "ok"]
    assert all(row.interval == pytest.approx(3600, rel=0.05) for row in results.rows[2:])
    assert [baseline.model.slot for baseline in results.learned][-1] == "baseline / de"
    assert len({baseline.model.slot for baseline in results.learned}) == 2


def test_waveform_diagnosis_persists_between_waveforms():
    records, settings = make_mixed_records([Fault("outer_race", begins=33 * DAY)], days=42)
    results = run_pipeline(records, settings)
    assert "cleared" not in dict(list_alarm_changes(results))
    assert {(row.condition, row.fault) for row in results.rows[-50:]} == {("alarm", "outer_race")}


def split_by_quantity(records, time_offset):
    names = ("temperature", "velocity_rms", "rms", "battery")
    return [
        replace_struct(select_quantities([record], name)[0], time=record.time + index * time_offset)
        for record in records
        for index, name in enumerate(names)
    ]


@pytest.mark.parametrize("time_offset", [0, SECOND // 100])
def test_accepts_one_record_per_quantity(time_offset):
    records = split_by_quantity(
        replace(FAN, temperature_ramp=Ramp(10 * DAY, 12 * DAY, 45)).generate_values(13 * DAY),
        time_offset,
    )
    results = run_pipeline(records)
    assert (len(results.rows), results.duplicate_count) == (len(records), 0)
    assert list_transitions(results.rows[4:]) == ["unknown", "ok", "watch", "alarm"]
    assert results.rows[-1].interval == pytest.approx(3600, rel=0.05)


def test_loss_of_vibration_values_is_sensor_fault():
    records = list(FAN.generate_values(10 * DAY))
    rows = run_pipeline(records[:200] + select_quantities(records[200:], "temperature")).rows
    assert (rows[200].condition, rows[-1].condition, rows[-1].state) == (
        *("ok", "unknown"),
        "sensor_fault",
    )


def test_speed_only_sensor_does_not_affect_condition():
    drive = (OverallValues("fan", "drive", START + n * 20 * MINUTE, rpm=900) for n in range(200))
    results = run_pipeline(merge_by_time(FAN.generate_values(3 * DAY), drive))
    assert results.machines[-1].condition == "ok"


def test_duplicates_are_dropped_and_late_values_do_not_change_state():
    records = list(FAN.generate_values(10 * DAY))
    late = replace_struct(records[100], velocity_rms=20)
    results = run_pipeline([*records[:200], records[199], late, *records[200:]], ISO)
    assert (results.duplicate_count, [row.iso_zone for row in results.late_rows]) == (1, ["D"])
    assert results.rows == run_pipeline(records, ISO).rows


def test_results_are_invariant_to_snapshots_and_batching():
    records, settings = make_mixed_records(days=12, velocity_ramp=Ramp(8 * DAY, 10 * DAY, 5))
    rows, snapshot = [], None
    for start in range(0, len(records), 7):
        pipeline = create_pipeline(settings)
        if snapshot:
            pipeline.restore(0, "fan", snapshot)
        rows += feed_records(pipeline, records[start : start + 7], batch_size=3).rows
        snapshot = pipeline.snapshot(0, "fan")
    assert rows == run_pipeline(records, settings).rows


def test_learned_baseline_can_be_described_and_adopted():
    records = list(
        replace(FAN, velocity_ramp=Ramp(10 * DAY, 11 * DAY, 5)).generate_values(13 * DAY)
    )
    model = run_pipeline(records).learned[-1].model
    assert describe_baselines(model)[0]["rms"] == pytest.approx(FAN.rms, rel=0.15)
    pipeline = create_pipeline(learn=False)
    pipeline.adopt(0, "fan", model)
    assert feed_records(pipeline, records[-24:]).rows[-1].condition == "alarm"


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_valid_values_do_not_break_pipeline_or_snapshot(seed):
    rng = random.Random(seed)

    def draw_extreme_value(name):
        low, high = QUANTITIES[name].minimum, QUANTITIES[name].maximum
        return rng.choice([low, high, 0.0, 5e-324, 1e-9, 1.0, rng.uniform(0, 100)])

    records, settings = make_mixed_records(days=15)
    for index, record in enumerate(records):
        if rng.random() < 0.01:
            records[index] = Event("fan", record.time, rng.choice(["relearn", "false-alarm"]))
        elif isinstance(record, OverallValues) and rng.random() < (0.1, 0.9)[seed % 2]:
            names = rng.sample(sorted(QUANTITIES), rng.randint(1, 4))
            record = replace_struct(record, **{name: draw_extreme_value(name) for name in names})
            records[index] = (
                select_quantities([record], *names)[0] if rng.random() < 0.3 else record
            )
    pipeline = create_pipeline(replace_struct(settings, kind=("rotating", "cutting")[seed == 5]))
    results = feed_records(pipeline, records)
    assert results.rejected_entries == []
    numbers = [value for row in results.rows for value in astuple(row) if isinstance(value, float)]
    assert all(map(math.isfinite, numbers))
    assert all(describe_baselines(baseline.model) for baseline in results.learned)
    pipeline.restore(0, "fan", pipeline.snapshot(0, "fan"))
