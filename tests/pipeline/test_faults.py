"""Diagnosis of simulated faults. test_faults_in_recordings.py covers the full pipeline."""

from itertools import count

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder.pipeline.admission.cadence import Cadence
from judder.pipeline.diagnosis.faults.findings import find_leading_fault
from judder.pipeline.diagnosis.faults.memory import FaultMemory
from judder.pipeline.diagnosis.faults.search import search_faults_if_due
from judder.pipeline.extract.observation import Observation
from judder.pipeline.extract.waveform import extract_waveform_features
from judder.pipeline.policy import POLICY
from judder.records.chunk import Chunk
from judder.records.machine_settings import Bearing, Gear, MachineSettings
from judder.records.times import HOUR, SECOND
from judder.simulation import BEARING, START, Fault, RotatingMachine, Sampling
from judder.simulation.faults import DEFAULT_FAULT_SIZES
from judder.simulation.gearbox import gear_samples

BEARING_WITH_BPFO_NEAR_7X = Bearing(
    rollers=16, roller_diameter=0.331, pitch_diameter=2.815, contact_angle=15.17
)


def diagnose_with_notes(
    windows, settings, rate=10_000.0, is_elevated=False, memory=None, step=HOUR
):
    windows = np.asarray(windows, np.float32)
    memory = FaultMemory() if memory is None else memory
    times = count(max(START, memory.budget.time + step), step)
    chunks = [Chunk("pump", "sensor", next(times), rate, "g", row.tobytes()) for row in windows]
    diagnoses = []
    for chunk, features in zip(
        chunks, extract_waveform_features(chunks, [settings] * len(chunks)), strict=True
    ):
        observation = Observation(
            chunk,
            features,
            settings,
            POLICY,
            POLICY.continuous,
            features.indicators,
            Cadence(),
            step,
            None,
            False,
        )
        note = search_faults_if_due(memory, observation, None, is_elevated, np.inf)
        finding = find_leading_fault("sensor", {"sensor": memory}, settings)
        diagnoses.append((finding and finding.fault, note))
    return diagnoses


def diagnose_windows(*arguments, **options):
    return [fault for fault, _ in diagnose_with_notes(*arguments, **options)]


def make_faulty_machine(kind, **options):
    return RotatingMachine(faults=(Fault(kind),), **options)


def make_settings(*bearings, rpm=2970.0):
    return MachineSettings(rpm=rpm, bearings=bearings)


@pytest.mark.parametrize("nominal_rpm", [2900.0, 2970.0, 3060.0])
@pytest.mark.parametrize("kind", ["outer_race", "inner_race", "roller", "cage"])
def test_diagnoses_bearing_fault_despite_rpm_error(kind, nominal_rpm):
    diagnoses = diagnose_windows(
        make_faulty_machine(kind).windows(12), make_settings(BEARING, rpm=nominal_rpm)
    )
    assert diagnoses[-1] == kind
    assert set(diagnoses) <= {None, kind}


@pytest.mark.parametrize("kind", ["unbalance", "misalignment", "looseness"])
def test_diagnoses_shaft_fault_only_at_elevated_velocity(kind):
    windows, memory = make_faulty_machine(kind).windows(8), FaultMemory()
    assert diagnose_windows(windows, make_settings(), is_elevated=True, memory=memory)[-1] == kind
    assert diagnose_windows(windows, make_settings(), memory=memory)[-1] is None
    assert set(diagnose_windows(windows, make_settings(BEARING))) == {None}


def test_cutter_flutes_are_not_diagnosed_as_misalignment():
    cutting_settings = MachineSettings(rpm=2970.0, kind="cutting")
    assert set(
        diagnose_windows(
            make_faulty_machine("misalignment").windows(8), cutting_settings, is_elevated=True
        )
    ) == {None}


@pytest.mark.parametrize("nominal_rpm", [2900.0, 2930.0, 2970.0, 3030.0])
@pytest.mark.parametrize(
    ("kind", "expected_fault"), [("looseness", "looseness"), ("vane_pass", None)]
)
def test_integer_orders_near_bpfo_are_not_bearing_fault(kind, expected_fault, nominal_rpm):
    settings = make_settings(BEARING_WITH_BPFO_NEAR_7X, rpm=nominal_rpm)
    assert set(
        diagnose_windows(make_faulty_machine(kind).windows(30), settings, is_elevated=True)
    ) == {expected_fault}


def test_diagnoses_outer_race_near_integer_order():
    """With the simulator's slip of up to 1.2%, BPFO lies between 7.007 and 7.09 orders."""
    machines = (
        make_faulty_machine("outer_race", seed=seed, bearing=BEARING_WITH_BPFO_NEAR_7X)
        for seed in range(10)
    )
    diagnoses = [diagnose_windows(machine.windows(8), machine.settings)[-1] for machine in machines]
    assert diagnoses.count("outer_race") >= 7
    assert set(diagnoses) <= {None, "outer_race"}


def test_cage_fault_is_not_outer_race_in_short_window():
    for seed in range(6):
        machine = make_faulty_machine("cage", seed=seed, rpm=2100.0)
        assert set(diagnose_windows(machine.windows(12), machine.settings)) <= {None, "cage"}


def test_impacts_at_twice_line_frequency_are_not_bearing_fault():
    windows = np.random.default_rng(0).normal(0, 0.1, (8, 8192))
    windows[:, ::100] += 3
    assert set(diagnose_windows(windows, make_settings(Bearing(bpfo=4.1), rpm=1480.0))) == {None}
    windows = np.random.default_rng(0).normal(0, 0.1, (8, 8192))
    windows[:, ::98] += 3
    assert (
        diagnose_windows(windows, make_settings(Bearing(bpfo=4.1), rpm=1480.0))[-1] == "outer_race"
    )


def test_healthy_machines_have_no_diagnosis():
    for seed in range(10):
        machine = RotatingMachine(seed=seed, teeth=23)
        assert set(diagnose_windows(machine.windows(100), machine.settings)) == {None}


def test_bearing_frequencies_scale_with_shaft_ratio():
    geared_bearing = msgspec.structs.replace(BEARING, ratio=2.5)
    windows = make_faulty_machine("inner_race").windows(8)
    assert (
        diagnose_windows(windows, make_settings(geared_bearing, rpm=2970 / 2.5))[-1] == "inner_race"
    )


@pytest.mark.parametrize(
    ("state", "expected_fault"), [("normal", None), ("serious-crack", "gear_tooth")]
)
def test_diagnoses_cracked_tooth(state, expected_fault):
    settings = MachineSettings(rpm=750.0, gears=(Gear(40),))
    diagnoses = diagnose_windows(gear_samples(0, each=8)[state], settings)
    assert diagnoses[-1] == expected_fault
    assert set(diagnoses) <= {None, expected_fault}


def test_gearbox_looseness_is_not_tooth_fault():
    machine = make_faulty_machine("looseness", teeth=11)
    assert set(diagnose_windows(machine.windows(8), machine.settings, is_elevated=True)) == {
        "looseness"
    }
    assert set(diagnose_windows(machine.windows(8), machine.settings)) == {None}


def test_low_sample_rate_note_gives_required_rate():
    machine = make_faulty_machine("inner_race", sampling=Sampling(rate=1000.0, window=1024))
    fault, note = diagnose_with_notes(machine.windows(8), machine.settings, rate=1000.0)[-1]
    assert fault is None
    assert "3,000 Hz" in note


def test_ambiguous_impact_train_is_generic_bearing_fault():
    windows = make_faulty_machine("outer_race").windows(8)
    assert set(
        diagnose_windows(windows, make_settings(Bearing(bpfo=3.57), Bearing(bpfi=3.56)))
    ) == {"bearing"}
    assert set(diagnose_windows(windows, make_settings())) == {"bearing"}
    other_sensor_bearing = msgspec.structs.replace(BEARING, sensors=("nde",))
    assert set(diagnose_windows(windows, make_settings(other_sensor_bearing))) == {"bearing"}


def test_cutting_machine_has_no_bearing_diagnosis_without_geometry():
    cutting_settings = MachineSettings(rpm=2970.0, kind="cutting")
    assert set(
        diagnose_windows(make_faulty_machine("outer_race").windows(8), cutting_settings)
    ) == {None}


def test_diagnosis_persists_for_two_healthy_windows_and_clears_after_repair():
    healthy, faulty = RotatingMachine().windows(8), make_faulty_machine("outer_race").windows(8)
    diagnoses = diagnose_windows(
        [*faulty, *healthy[:2], *faulty[:4], *healthy], make_settings(BEARING)
    )
    assert set(diagnoses[:14]) == {"outer_race"}
    assert diagnoses[-1] is None


@pytest.mark.parametrize("window", [512, 1024, 4096, 65_536])
def test_diagnosis_latency_in_revolutions_is_independent_of_window_length(window):
    machine = make_faulty_machine("outer_race", sampling=Sampling(every=None, window=window))
    diagnoses = diagnose_windows(
        machine.windows(65_536 // window), machine.settings, step=window * 100_000
    )
    revolutions = window / 10_000 * 2970 / 60
    assert 12 <= (diagnoses.index("outer_race") + 1) * revolutions < max(40, 2 * revolutions)


def test_search_is_rate_limited_until_level_changes():
    healthy, memory = RotatingMachine().windows(40), FaultMemory()
    assert set(
        diagnose_windows([*healthy] * 10, make_settings(BEARING), memory=memory, step=SECOND // 2)
    ) == {None}
    assert memory.budget.searched_revolutions < 15 * 20.3
    faulty = make_faulty_machine("outer_race").windows(2)
    assert (
        diagnose_windows(faulty, make_settings(BEARING), memory=memory, step=SECOND // 2)[-1]
        == "outer_race"
    )


def test_short_window_note_gives_sufficient_length():
    machine = make_faulty_machine("outer_race", sampling=Sampling(window=256))
    ((fault, note),) = set(
        diagnose_with_notes(machine.windows(8), make_settings(Bearing(bpfo=3.585)))
    )
    assert fault is None
    assert "too short" in note
    assert "4,096 samples" in note
    assert diagnose_with_notes(make_faulty_machine("outer_race").windows(8), machine.settings)[
        -1
    ] == ("outer_race", None)


def test_fault_memory_survives_serialization():
    machine = RotatingMachine(faults=(Fault("inner_race", 0.1, grows=4 * HOUR),))
    windows, memory, diagnoses = machine.windows(30), FaultMemory(), []
    for window in windows:
        memory = msgspec.msgpack.decode(msgspec.msgpack.encode(memory), type=FaultMemory)
        diagnoses += diagnose_windows([window], machine.settings, memory=memory)
    assert diagnoses == diagnose_windows(windows, machine.settings)
    assert diagnoses[-1] == "inner_race"


magnitudes = st.floats(-9, 9).map(lambda exponent: 10**exponent)
frequency_ratios = st.floats(0.2, 30) | magnitudes


@given(
    length=st.integers(256, 9000),
    rate=st.floats(10, 1e6),
    revolutions=st.floats(1, 3000) | st.floats(0, 1e300),
    bearing=st.builds(
        Bearing,
        bpfo=frequency_ratios,
        bpfi=frequency_ratios,
        bsf=frequency_ratios,
        ftf=frequency_ratios,
        ratio=frequency_ratios,
    ),
    gear=st.builds(Gear, teeth=st.integers(3, 200), ratio=frequency_ratios),
    level=st.sampled_from([0, 1e-15, 1, 1e12]),
)
def test_arbitrary_geometry_and_speed_cause_no_crash_or_false_diagnosis(
    length, rate, revolutions, bearing, gear, level
):
    windows = np.random.default_rng(length).normal(0, 1, (4, length)) * level
    settings = MachineSettings(
        rpm=60 * revolutions * rate / length, bearings=(bearing,), gears=(gear,)
    )
    assert set(diagnose_windows(windows, settings, rate, is_elevated=True)) == {None}
    # Add impacts to cover the branches that pure noise does not reach.
    windows[:, :: max(2, round(length / max(revolutions * bearing.ratio * bearing.bpfo, 1)))] += (
        9 * level
    )
    assert set(diagnose_windows(windows, settings, rate, is_elevated=True)) <= {
        None,
        "bearing",
        "belt",
        *DEFAULT_FAULT_SIZES,
    }
