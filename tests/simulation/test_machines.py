"""The signals and records of the simulated rotating and milling machines."""

import math
from itertools import groupby

import numpy as np
import pytest
from scipy import signal, stats

from judder.records.chunk import Chunk, Event
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation import (
    START,
    TRIAXIAL,
    Duty,
    Fault,
    MillingMachine,
    OperatingPoint,
    RotatingMachine,
    Sampling,
    merge_by_time,
)
from judder_models.features.envelope import envelope_spectrum


def decode_samples(chunk):
    return np.frombuffer(chunk.samples, "<f4")


def compute_levels(chunks):
    return np.array([decode_samples(chunk).std() for chunk in chunks])


def test_seed_and_name_determine_samples():
    first = RotatingMachine().windows(3)
    assert np.array_equal(first, RotatingMachine().windows(3))
    assert not np.array_equal(first, RotatingMachine(seed=1).windows(3))
    assert not np.array_equal(first, RotatingMachine("fan").windows(3))


def test_healthy_vibration_is_nearly_gaussian_and_stationary():
    windows = RotatingMachine().windows(100)
    assert stats.kurtosis(windows, axis=1).mean() == pytest.approx(0, abs=0.3)
    assert np.ptp(20 * np.log10(windows.std(axis=1))) < 1.5


def test_contiguous_windows_are_continuous():
    machine = RotatingMachine(sampling=Sampling(None), faults=(Fault("unbalance", 300),))
    assert [chunk.time - START for chunk in machine.chunks(SECOND)] == [0, 409_600_000, 819_200_000]
    steps = np.abs(np.diff(machine.windows(9).ravel()))
    assert steps[4095::4096].max() <= np.delete(steps, np.s_[4095::4096]).max()


def test_unbalance_has_configured_velocity_at_shaft_speed():
    windows = RotatingMachine(faults=(Fault("unbalance", 50),)).windows(4)
    frequencies, power = signal.periodogram(windows.astype(float), 10_000, "hann")
    band = (frequencies > 40) & (frequencies < 60)
    density = power.mean(axis=0)[band] * (9806.65 / (2 * np.pi * frequencies[band])) ** 2
    assert np.sqrt(density.sum() * frequencies[1]) == pytest.approx(50, rel=0.03)


@pytest.mark.parametrize(
    ("kind", "order"), [("outer_race", 3.585), ("inner_race", 5.415), ("roller", 4.713)]
)
def test_bearing_fault_has_configured_order_and_rms(kind, order):
    machine = RotatingMachine(sampling=Sampling(window=40_000), faults=(Fault(kind, 2),))
    (window,) = machine.windows(1)
    frequencies, amplitudes = envelope_spectrum(window, 10_000)
    amplitudes[frequencies < 110] = 0
    assert frequencies[amplitudes.argmax()] == pytest.approx(order * 49.5, rel=0.02)
    assert window.std() == pytest.approx(2, rel=0.1)


def test_fault_grows_until_repair_and_is_strongest_at_its_sensor():
    fault = Fault("outer_race", 2, begins=HOUR, grows=3 * HOUR, ends=5 * HOUR, sensor="y")
    machine = RotatingMachine(sampling=Sampling(HOUR, TRIAXIAL), faults=(fault,))
    x, y, _ = compute_levels(machine.chunks(6 * HOUR)).reshape(6, 3).T
    assert y[1] < y[2] < y[3] < y[4] > 2.5 * x[4] > 10 * x[0]
    assert y[[1, 5]] == pytest.approx(y[0], rel=0.1)


def test_machine_is_stopped_outside_shift():
    machine = RotatingMachine(sampling=Sampling(HOUR), duty=Duty(shift=(6, 22)))
    days = compute_levels(machine.chunks(5 * DAY)).reshape(5, 24)
    assert days[:, 7:22].min() > 0.1
    assert days[:, [0, 1, 2, 3, 4, 5, 23]].max() < 0.003
    assert ((days[:, 6] > 0.01) & (days[:, 6] < 0.08)).any(), "no window contains a run-up"


def test_machine_coasts_down_and_has_higher_level_after_cold_start():
    duty = Duty(stops=((MINUTE, 2 * MINUTE),), warm_up=30 * SECOND)
    level = compute_levels(RotatingMachine(sampling=Sampling(SECOND), duty=duty).chunks(3 * MINUTE))
    assert level[59] > level[61] > level[62] > level[64]
    assert level[123:126].mean() > 1.1 * level[170:].mean()


@pytest.mark.parametrize(
    ("labels", "regime", "rpm"),
    [("regime", "low", 1485), ("rpm", None, 1485), ("none", None, None)],
)
def test_labels_select_chunk_regime_and_rpm(labels, regime, rpm):
    points = (OperatingPoint(), OperatingPoint("low", speed=0.5, load=0.5))
    duty = Duty(points=points, change_every=HOUR, labels=labels)
    full, low = RotatingMachine(sampling=Sampling(HOUR), duty=duty).chunks(2 * HOUR)
    assert (low.regime, low.rpm) == (regime, rpm and pytest.approx(rpm, rel=0.005))
    assert decode_samples(low).std() < 0.5 * decode_samples(full).std()


@pytest.mark.parametrize(("kind", "low", "high"), [("flat", 0, 0), ("clipped", -0.12, 0.12)])
def test_sensor_fault_affects_only_its_sensor(kind, low, high):
    machine = RotatingMachine(
        sampling=Sampling(sensors=TRIAXIAL), faults=(Fault(kind, sensor="x"),)
    )
    x, y, _ = machine.windows(3)
    assert (x.min(), x.max()) == pytest.approx((low, high))
    assert y.max() > 0.2


def test_permanent_silence_ends_chunks():
    chunks = RotatingMachine(faults=(Fault("silent", begins=HOUR),)).chunks(math.inf)
    assert len(list(chunks)) == 6


def test_unknown_fault_kind_is_rejected():
    with pytest.raises(ValueError, match="outer_race"):
        Fault("outer")


def test_pass_has_air_entry_steady_and_exit_phases():
    mill = MillingMachine()
    phases = groupby(mill.records(1), lambda chunk: mill.moment(chunk.time).phase)
    names, mean_levels = zip(
        *((name, compute_levels(chunks).mean()) for name, chunks in phases), strict=True
    )
    assert names == ("air", "entry", "steady", "exit", "air")
    assert min(mean_levels[1], mean_levels[3]) > 1.8 * mean_levels[2] > 18 * mean_levels[0]


def test_only_wearing_tool_rises_in_level_and_is_changed():
    mill = MillingMachine(tools=(("T1", 10), ("T2", None)))
    records = list(mill.records(40))
    events = [record for record in records if isinstance(record, Event)]
    assert [(event.event, event.regime) for event in events] == [("tool-changed", "T1")] * 2
    chunks = [record for record in records if isinstance(record, Chunk)]
    steady = [chunk for chunk in chunks if mill.moment(chunk.time).phase == "steady"]
    wearing, non_wearing = compute_levels(steady).reshape(20, 2, -1).mean(axis=2).T
    assert wearing[[9, 19]].min() > 2 * wearing[[0, 4, 10]].max()
    assert non_wearing.max() < 1.2 * non_wearing.min()


def test_machines_merge_in_time_order():
    merged = merge_by_time(
        RotatingMachine().chunks(HOUR), MillingMachine(pause=HOUR // 9).records(3)
    )
    times = [record.time for record in merged]
    assert times == sorted(times)
    assert len(times) == 6 + 3 * 19
