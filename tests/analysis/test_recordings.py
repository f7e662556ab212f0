"""`analyze` on public recordings with known faults."""

from collections import Counter

import pytest

from judder.analysis import analyze
from judder.recordings import InputOptions, read_chunks
from judder.records.plant import Plant, read_plant
from tests.support.accuracy.fault_naming import (
    GEARBOX_SETTINGS,
    count_bearing_diagnoses,
    diagnose_windows,
    list_healthy_gear_files,
    load_fault_recordings,
)


@pytest.mark.parametrize(("with_geometry", "min_correct"), [(True, 39), (False, 33)])
def test_race_defects_are_diagnosed_without_false_positives(data, with_geometry, min_correct):
    counts = count_bearing_diagnoses(load_fault_recordings(data), with_geometry)
    assert (counts["races"], counts["healthy"]) == (46, 47)
    assert counts["correct"] >= min_correct
    assert counts["incorrect"] == counts["false_positives"] == 0


def test_unbalance_is_diagnosed_without_false_positives(data):
    counts = Counter(
        (recording.true_fault, fault)
        for recording in load_fault_recordings(data)
        if recording.true_fault in ("unbalance", "healthy")
        for fault in recording.list_faults()
    )
    assert counts.pop(("unbalance", "unbalance")) >= 20
    assert counts in ({}, {("unbalance", "looseness"): 1})


def test_race_defects_are_still_diagnosed_on_a_speed_ramp(data, tmp_path):
    races = [
        recording for recording in load_fault_recordings(data) if "race" in recording.true_fault
    ]
    detected = [
        recording for recording in races[::2] if recording.true_fault in recording.list_faults()
    ]
    counts = count_bearing_diagnoses(recording.resample_on_ramp(tmp_path) for recording in detected)
    assert counts["correct"] >= 0.9 * len(detected)


def test_healthy_gears_have_no_finding_or_candidate(data):
    paths, options = list_healthy_gear_files(data), InputOptions(rate=20_000)
    analyses = analyze(
        read_chunks(paths, options, use_longest_window=True), Plant(GEARBOX_SETTINGS)
    )
    outcomes = [(machine.condition, machine.findings, machine.candidates) for machine in analyses]
    assert outcomes == [("ok", [], [])] * 10
    for path in paths:
        assert set(diagnose_windows(path, options, GEARBOX_SETTINGS)) == {None}


def test_recordings_with_high_sample_rates_give_the_expected_results(data):
    def analyze_file(name, plant_name):
        chunks = read_chunks(
            [data / "inputs" / name], InputOptions(unit="g"), use_longest_window=True
        )
        return analyze(chunks, read_plant(data / "inputs" / plant_name))[0]

    machine = analyze_file("velocity_51200.wav", "velocity_limits.toml")
    assert machine.condition == "alarm"
    assert machine.sensors["sensor"].velocity == pytest.approx(4, 0.02)
    findings = analyze_file("bearing_3s.wav", "bearing.toml").findings
    assert [finding.fault for finding in findings] == ["outer_race"]
