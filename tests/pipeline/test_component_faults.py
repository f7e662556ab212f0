"""The diagnosis by component. `python -m benchmarks.component_faults` runs more seeds."""

import numpy as np
import pytest

from judder.analysis import analyze
from judder.notifier.alarm_notices import AlarmNotices
from judder.notifier.message import format_details
from judder.pipeline.diagnosis.faults.evidence import BEARING_FAULTS
from judder.pipeline.diagnosis.faults.signatures import SIGNATURES
from judder.records.alarm import decode_alarm, encode_alarm
from judder.records.literals import FAULT_NAMES
from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant
from judder.reports.advice import FAULT_ADVICE
from judder.simulation import ComponentFault
from judder.simulation.example_drivetrains import EXAMPLE_DRIVETRAINS, EXAMPLE_FAULTS
from tests.support.accuracy.component_faults import (
    Outcome,
    analyze_machine,
    analyze_rigs,
    analyze_two_stage_gearbox,
    build_machine,
    monitor_helical_gearbox,
    monitor_machine,
    summarize_analysis,
    summarize_history,
)
from tests.support.pipeline_driver import make_chunks
from tests.support.synthetic_machines import make_tone

CASES = [
    pytest.param(name, fault, id=f"{name}-{fault.kind}-{fault.component}-{index}")
    for name, faults in EXAMPLE_FAULTS.items()
    for index, fault in enumerate(faults)
]
RATE = 12_800
TIME = np.arange(32_768) / RATE


def analyze_signal(signal, settings, **fields):
    window = np.random.default_rng(0).normal(signal, 0.03)
    return analyze(make_chunks([window], RATE, **fields), Plant(settings))[0]


def make_impacts(frequency):
    time_since_impact = TIME % (1 / frequency)
    return 2 * np.exp(-time_since_impact / 0.001) * np.sin(2 * np.pi * 3100 * time_since_impact)


def test_every_fault_has_a_signature_and_advice():
    assert set(FAULT_NAMES) == {*SIGNATURES, "chatter"} == set(FAULT_ADVICE)


@pytest.mark.parametrize(("name", "fault"), CASES)
def test_single_measurement_names_fault_and_component(name, fault):
    analysis = analyze_machine(build_machine(name, fault, seed=0))
    expected = fault.kind, fault.component
    assert summarize_analysis(analysis) == Outcome(expected, {expected}, is_raised=True)
    assert analysis.findings[0].evidence.startswith(fault.part)


@pytest.mark.parametrize("name", EXAMPLE_DRIVETRAINS)
def test_healthy_twin_is_not_raised(name):
    machine = build_machine(name, None, seed=0, window=32_768)
    assert summarize_analysis(analyze_machine(machine)) == Outcome(None, set(), is_raised=False)
    assert summarize_history(monitor_machine(machine)) == Outcome(None, set(), is_raised=False)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("pump", ComponentFault("cavitation", "pump", size=0.3)),
        ("pump", ComponentFault("lubrication", "motor", size=0.4)),
        ("pump", ComponentFault("vane_pass", "pump", size=0.4)),
        ("gearbox", ComponentFault("gear_wear", "stage 1", size=0.4)),
    ],
)
def test_baseline_names_a_fault_that_is_too_small_for_one_measurement(name, fault):
    machine = build_machine(name, fault, seed=0, sensors=(fault.component,), window=16_384)
    expected = fault.kind, fault.component
    assert analyze_machine(machine).findings == []
    assert summarize_history(monitor_machine(machine)) == Outcome(expected, {expected}, True)


def test_component_reaches_the_row_the_alarm_and_the_notice():
    fault = ComponentFault("outer_race", "motor")
    results = monitor_machine(build_machine("pump", fault, seed=0, window=8192))
    change = decode_alarm(encode_alarm(results.alarms[-1]))
    for record in (*results.rows[-2:], results.machines[-1], change, change.findings[0]):
        assert (record.fault, record.component) == ("outer_race", "motor")
    notices = AlarmNotices()
    notices.add_change(change, 0)
    ((notice, _),) = notices
    assert "outer race in motor, at motor: bearing DE of motor" in "".join(format_details(notice))


@pytest.mark.parametrize("kind", ["rotor_bar", "electrical", "misalignment"])
def test_short_window_names_neither_of_two_faults_and_gives_a_sufficient_length(kind):
    def analyze_window(length):
        fault = ComponentFault(kind, "motor", size=3 if kind == "electrical" else 1.5)
        return analyze_machine(build_machine("pump", fault, 0, sensors=("motor",), window=length))

    analysis = analyze_window(4096)
    assert analysis.condition in ("watch", "alarm")
    assert analysis.findings == []
    note = next(note for note in analysis.notes if "too short to tell" in note)
    length = int(note.split()[-2].replace(",", ""))
    assert [finding.fault for finding in analyze_window(length).findings] == [kind]


def test_short_window_still_names_a_steady_unbalance():
    machine = build_machine("pump", ComponentFault("unbalance", "pump"), 0, window=4096)
    assert summarize_analysis(analyze_machine(machine)).final_name == ("unbalance", "pump")


def test_impact_without_sidebands_names_both_gears_and_keeps_the_measured_speed():
    """The third harmonic of the intermediate shaft is 2.8% below the input's 1×."""
    frequency = 1300 / 60
    idler = frequency * 23 / 71
    meshes = sum(0.3 * np.sin(2 * np.pi * teeth * idler * TIME) for teeth in (71, 19))
    signal = meshes + make_impacts(idler) + make_tone(3 * idler * TIME, 3 * idler, 1)
    analysis = analyze_signal(signal, EXAMPLE_DRIVETRAINS["gearbox"], rpm=1300)
    assert analysis.rpm == pytest.approx(1300, abs=1)
    (finding,) = analysis.findings
    assert finding.evidence.startswith(
        "19-tooth driver gear of stage 2 or 71-tooth driven gear of stage 1"
    )


@pytest.mark.parametrize(
    ("make_signal", "expected"),
    [
        (lambda rng: rng.normal(0, 1.5, len(TIME)), "watch"),
        (lambda rng: 3 * np.sin(2 * np.pi * 2500 * TIME), "ok"),
        (lambda rng: rng.normal(0, 2, len(TIME)) * (rng.random(len(TIME)) < 0.002), "watch"),
        (lambda rng: 20 * (np.arange(len(TIME)) == 9000), "ok"),
    ],
    ids=["high", "tone", "impulsive", "knock"],
)
def test_high_or_impulsive_acceleration_is_watch_without_a_name(make_signal, expected):
    analysis = analyze_signal(make_signal(np.random.default_rng(1)), MachineSettings(rpm=1480))
    assert (analysis.condition, analysis.findings) == (expected, [])


def test_rigs_raise_each_damaged_bearing_and_name_no_other_part(data):
    for true_fault, analysis in analyze_rigs(data):
        faults = {finding.fault for finding in analysis.findings}
        if true_fault in BEARING_FAULTS:
            assert analysis.condition == "watch"
            assert faults <= {true_fault, "bearing"}
        else:
            assert faults <= {true_fault}
            assert true_fault != "healthy" or analysis.condition == "ok"


@pytest.mark.slow
def test_knock_of_a_lightly_loaded_sound_gear_is_no_tooth_fault(data):
    analyses = [analysis for _, analysis in analyze_two_stage_gearbox(data, True, "helical[146]*")]
    faults = [finding.fault for analysis in analyses for finding in analysis.findings]
    assert len(analyses) == 9
    assert faults.count("gear_tooth") <= 1


@pytest.mark.parametrize("window", [2048, 4096, 8192])
def test_chipped_helical_gear_is_named_against_its_healthy_recording(data, window):
    row = monitor_helical_gearbox(data, "chipped-tooth", window)[-1]
    assert (row.fault, row.component) == ("gear_tooth", "gears")
    assert {row.fault for row in monitor_helical_gearbox(data, "healthy", window)} == {None}
