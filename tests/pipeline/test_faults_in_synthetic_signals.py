"""Fault diagnosis on synthetic sinusoids and impacts, independent of the simulator."""

import numpy as np
import pytest

from judder.records.machine_settings import Bearing, Belt, Gear, MachineSettings
from judder.records.times import HOUR
from tests.support.pipeline_driver import make_chunks, run_pipeline
from tests.support.synthetic_machines import SyntheticMachine

RATE, WINDOW = 12_000, 8192
TIME = np.arange(8 * WINDOW) / RATE


def make_impacts(frequency, amplitude=1.0):
    time_since_impact = TIME % (1 / frequency)
    return (
        amplitude
        * np.exp(-time_since_impact / 0.001)
        * np.sin(2 * np.pi * 3100 * time_since_impact)
    )


def make_harmonics(frequency, *velocities):
    """Return the acceleration in g of harmonics of `frequency` with RMS `velocities` in mm/s."""
    angular = 2 * np.pi * frequency * np.arange(1, len(velocities) + 1)
    return np.sqrt(2) * angular * velocities / 9807 @ np.sin(angular[:, None] * TIME)


def diagnose_signal(signal, rpm, **settings):
    windows = np.random.default_rng(0).normal(signal, 0.05).reshape(-1, WINDOW)
    machine_settings = MachineSettings(rpm=rpm, iso_class="medium-rigid", **settings)
    return {
        row.fault for row in run_pipeline(make_chunks(windows, RATE, None), machine_settings).rows
    } - {None}


def test_diagnoses_107_hz_impacts_as_outer_race():
    bearing = Bearing(rollers=9, roller_diameter=7.94, pitch_diameter=39.04)
    assert diagnose_signal(make_impacts(107), 1797, bearings=(bearing,)) == {"outer_race"}


@pytest.mark.parametrize(
    ("race", "modulation_order", "expected"),
    [
        ("bpfo", 0, "outer_race"),
        ("bpfo", 0.4, "roller"),
        ("bpfi", 1, "inner_race"),
        ("bpfi", 0.4, "roller"),
    ],
)
def test_sidebands_tell_a_roller_from_a_race_of_one_frequency(race, modulation_order, expected):
    bearing = Bearing(bsf=2.65, ftf=0.4, **{race: 5.3})
    signal = make_impacts(5.3 * 29) * (1 + 0.7 * np.cos(2 * np.pi * modulation_order * 29 * TIME))
    assert diagnose_signal(signal + make_harmonics(29, 1), 29 * 60, bearings=(bearing,)) == {
        expected
    }


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        (make_harmonics(29, 0, 3), "misalignment"),
        (make_harmonics(29, 0, 1.8, 1.6, 1.4, 1.2, 1), "looseness"),
        (make_harmonics(29.7, 0, 3), None),
    ],
)
def test_step_in_harmonics_is_named_unless_it_is_a_neighbours(added, expected):
    healthy = make_harmonics(29, 1.5, 0.3, 0.1)
    signals = np.repeat([healthy[:WINDOW], (healthy + added)[:WINDOW]], (20, 8), axis=0)
    chunks = make_chunks(np.random.default_rng(0).normal(signals, 0.05), RATE, 6 * HOUR)
    row = run_pipeline(chunks, MachineSettings(rpm=29 * 60)).rows[-1]
    assert (row.fault, "neighbour" in row.reason) == (expected, expected is None)


def test_bpfo_near_third_order_is_not_shaft_fault():
    race = make_impacts(3.1 * 29) + make_harmonics(3.1 * 29, 0.5)
    assert diagnose_signal(race, 29 * 60, bearings=(Bearing(bpfo=3.1),)) == {"outer_race"}


@pytest.mark.parametrize(
    ("impact_frequency", "harmonic"), [(43, 2), (43, 3), (21.3, 7), (60, 1), (300, 1)]
)
def test_unrelated_impact_harmonics_are_not_race_fault(impact_frequency, harmonic):
    order = impact_frequency * harmonic / 27.3
    assert (
        diagnose_signal(
            make_impacts(impact_frequency), 27.3 * 60, bearings=(Bearing(bpfo=1.01 * order),)
        )
        == set()
    )


def test_half_order_impacts_are_not_race_fault_in_ten_revolutions():
    assert (
        diagnose_signal(make_impacts(7.4, 3), 14.8 * 60, bearings=(Bearing(bpfo=3.585),)) == set()
    )


def test_electrical_impacts_near_two_pole_speed_are_not_race_fault():
    assert (
        diagnose_signal(
            make_impacts(50) + make_harmonics(49.2, 1), 49.2 * 60, bearings=(Bearing(bpfo=5.1),)
        )
        == set()
    )


def test_impacts_at_bsf_are_roller_fault_except_at_line_harmonic():
    roller = (Bearing(bsf=2.3),)
    assert diagnose_signal(make_impacts(94), 94 / 2.3 * 60, bearings=roller) == {"roller"}
    assert diagnose_signal(make_impacts(100), 100 / 2.3 * 60, bearings=roller) == set()


@pytest.mark.parametrize(
    ("rpm", "shaft_velocity", "line_frequency", "velocities"),
    [
        (1480, 0, 50, [8]),
        (3560, 0, 120, [8]),
        (2950, 0, 50, [8]),
        (2960, 2, 50, 8 / np.arange(1, 11)),
    ],
)
def test_line_hum_near_shaft_order_is_not_shaft_fault(
    rpm, shaft_velocity, line_frequency, velocities
):
    assert (
        diagnose_signal(
            make_harmonics(rpm / 60, shaft_velocity) + make_harmonics(line_frequency, *velocities),
            rpm,
        )
        == set()
    )


@pytest.mark.parametrize(
    ("nominal_rpm", "actual_rpm", "line_frequency"), [(1500, 1470, 50), (1800, 1750, 60)]
)
def test_line_hum_is_not_misalignment_at_synchronous_nominal_rpm(
    nominal_rpm, actual_rpm, line_frequency
):
    assert (
        diagnose_signal(
            make_harmonics(actual_rpm / 60, 1) + make_harmonics(line_frequency, 8), nominal_rpm
        )
        == set()
    )
    assert diagnose_signal(
        make_harmonics(actual_rpm / 60, 3, 7, 2) + make_harmonics(line_frequency, 1), nominal_rpm
    ) == {"misalignment"}


@pytest.mark.parametrize("rpm", [1480, 1500, 1797, 1800, 2970, 3000])
def test_diagnoses_shaft_faults_at_and_near_line_frequency(rpm):
    assert diagnose_signal(make_harmonics(rpm / 60, 8), rpm) == {"unbalance"}
    assert diagnose_signal(make_harmonics(rpm / 60, 3, 7, 2), rpm) == {"misalignment"}
    assert diagnose_signal(make_harmonics(rpm / 60, *6 / np.arange(1, 11)), rpm) == {"looseness"}


def test_short_harmonic_series_is_looseness():
    assert diagnose_signal(make_harmonics(29, 6, 5, 3.5, 3, 2.7), 29 * 60) == {"looseness"}


def test_weak_low_orders_do_not_mask_broken_tooth():
    healthy_signal = make_harmonics(49, 1, 0.3, 0.1) + 0.5 * np.sin(2 * np.pi * 23 * 49 * TIME)
    assert diagnose_signal(healthy_signal, 49 * 60, gears=(Gear(23),)) == set()
    assert diagnose_signal(healthy_signal + make_impacts(49, 2), 49 * 60, gears=(Gear(23),)) == {
        "gear_tooth"
    }


def test_unbalance_with_typical_harmonics_is_not_looseness():
    assert diagnose_signal(make_harmonics(24.6, 8, 2, 1.2, 0.6, 0.9, 0.3, 0.3, 0.2), 24.6 * 60) == {
        "unbalance"
    }


def test_configured_vane_pass_frequency_is_no_shaft_fault():
    two_blades = make_harmonics(24.6, 1, 7)
    assert diagnose_signal(two_blades, 24.6 * 60) == {"misalignment"}
    assert diagnose_signal(two_blades, 24.6 * 60, vanes=2) == {"vane_pass"}
    combined_signal = make_harmonics(24.6, 6) + make_harmonics(7 * 24.6, 6)
    assert diagnose_signal(combined_signal, 24.6 * 60, vanes=7) == {"unbalance"}


def test_diagnoses_belt_and_driven_shaft_faults():
    belts = (Belt(length=1200, pulley_diameter=160, other_pulley_diameter=250),)
    worn_belt_signal = make_harmonics(24.6, 1) + make_harmonics(
        24.6 * np.pi * 160 / 1200 * 0.99, 2, 5, 2, 1
    )
    assert (
        diagnose_signal(worn_belt_signal, 24.6 * 60, belts=belts)
        == diagnose_signal(worn_belt_signal, 24.6 * 60)
        == {"belt"}
    )
    assert diagnose_signal(
        make_harmonics(24.6, 1) + make_harmonics(24.6 * 0.635, 7), 24.6 * 60, belts=belts
    ) == {"unbalance"}


def test_sidebands_alone_are_not_tooth_fault():
    modulation = 1 + sum(0.9 / k * np.cos(2 * np.pi * 49 * k * TIME + k * k) for k in range(1, 4))
    mesh = make_harmonics(49, 1) + modulation * np.sin(2 * np.pi * 23 * 49 * TIME)
    assert diagnose_signal(mesh, 49 * 60, gears=(Gear(23),)) == set()


@pytest.mark.parametrize("has_geometry", [True, False])
@pytest.mark.parametrize("defect", [None, "outer_race", "inner_race"])
def test_diagnoses_only_injected_defect_despite_interference(defect, has_geometry):
    expected_fault, final_faults = defect and (defect if has_geometry else "bearing"), []
    for seed in range(21):
        machine = SyntheticMachine(seed, defect, size=2)
        rows = run_pipeline(
            [chunk for chunk, _ in machine.generate_chunks(6)], machine.make_settings(has_geometry)
        ).rows
        assert {row.fault for row in rows} <= {None, expected_fault}
        final_faults.append(rows[-1].fault)
    assert final_faults.count(expected_fault) >= 19


@pytest.mark.parametrize("order", [0.254, 0.459, 0.684, 0.755])
def test_belt_joint_impacts_on_two_pulleys_are_not_bearing_fault(order):
    single_impacts = make_impacts(24.6 * order)
    double_impacts = single_impacts + 0.7 * np.roll(
        single_impacts, round(0.45 * RATE / (24.6 * order))
    )
    assert (
        diagnose_signal(
            make_harmonics(24.6, 1) + double_impacts, 24.6 * 60, bearings=(Bearing(bpfo=3.05),)
        )
        == set()
    )
