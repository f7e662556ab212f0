"""`analyze` on synthetic signals with known faults."""

import json

import numpy as np
import pytest

from judder.analysis import analyze
from judder.analysis.analyzer.html_report import write_analysis_report
from judder.analysis.analyzer.summary import build_json_document
from judder.records.chunk import Chunk
from judder.records.plant import parse_plant
from judder.simulation.gearbox import gear_samples
from tests.support.synthetic_machines import (
    START,
    apply_resonances,
    make_impacts,
    make_tone,
    resample_on_speed_ramp,
)

RATE, SHAFT_FREQUENCY = 12_800, 24.6
TIME = np.arange(3 * RATE) / RATE
BEARING = "bearings = [{ bpfo = 3.05, bpfi = 4.95 }]"


def make_signal(*velocities, outer=0.0, inner=0.0, seed=0):
    """Return 3 s of acceleration in g, with race defects of the amplitudes ``outer`` and ``inner``.

    ``velocities`` are the RMS velocities at 1×, 2× and so on, in mm/s.
    """
    rng, turns = np.random.default_rng(seed), SHAFT_FREQUENCY * TIME
    force = rng.normal(0, 1, len(TIME)) + outer * make_impacts(3.05 * turns, rng)
    force += inner * make_impacts(4.95 * turns, rng) * (0.9 + 0.6 * np.cos(2 * np.pi * turns))
    tones = (
        make_tone(order * turns, order * SHAFT_FREQUENCY, level)
        for order, level in enumerate(velocities, 1)
    )
    return 0.05 * apply_resonances(force, [3000], RATE) + sum(tones)


def analyze_signals(plant="rpm = 1480", rate=RATE, pulses=None, **sensors):
    """Analyze one machine, and check that the result is valid JSON."""
    chunks = [
        Chunk("fan", name, START, rate, "g", np.float32(samples).tobytes(), pulses=pulses)
        for name, samples in sensors.items()
    ]
    (machine,) = analyze(chunks, parse_plant(f"[defaults]\n{plant}"))
    json.dumps(build_json_document([machine], []), allow_nan=False)
    return machine


def list_findings(machine):
    return [(finding.fault, finding.sensor) for finding in machine.findings]


def test_healthy_machine_is_ok_at_its_measured_speed():
    machine = analyze_signals(de=make_signal(1, 0.3))
    assert (machine.condition, machine.findings, machine.candidates) == ("ok", [], [])
    assert machine.rpm == pytest.approx(60 * SHAFT_FREQUENCY, rel=1e-3)


def test_defect_is_reported_once_at_the_strongest_sensor_along_with_a_second_fault():
    plant = f"rpm = 1480\niso_class = 'medium-rigid'\n{BEARING}"
    machine = analyze_signals(
        plant, de=make_signal(3, outer=1.5), nde=make_signal(2, outer=4), fan=make_signal(6, 1)
    )
    assert list_findings(machine) == [("outer_race", "nde"), ("unbalance", "fan")]
    assert machine.condition == "alarm"
    assert all(text in machine.reason for text in ("6.1 mm/s", "zone D", "fan"))


def test_both_races_are_detected_simultaneously():
    machine = analyze_signals(f"rpm = 1480\n{BEARING}", de=make_signal(1, outer=2, inner=2.5))
    assert {fault for fault, _ in list_findings(machine)} == {"outer_race", "inner_race"}
    assert machine.condition == "watch"


@pytest.mark.parametrize(
    ("radial", "axial", "finding"), [(7, 3, ("unbalance", "x")), (3, 7, ("misalignment", "z"))]
)
def test_axial_to_radial_ratio_distinguishes_misalignment_from_unbalance(radial, axial, finding):
    plant = "rpm = 1480\niso_class = 'medium-rigid'\nsensors.z.direction = 'axial'"
    assert list_findings(
        analyze_signals(plant, x=make_signal(radial, 1), z=make_signal(axial, 1))
    ) == [finding]


def test_without_geometry_a_defect_is_a_bearing_with_its_order():
    (finding,) = analyze_signals(de=make_signal(1, inner=3)).findings
    assert finding.fault == "bearing"
    assert "4.95×" in finding.evidence


def test_speed_is_estimated_within_its_range_or_reported_as_unknown():
    machine = analyze_signals(
        f"rpm = [600, 1800]\n{BEARING}", de=make_signal(1, outer=3), nde=make_signal()
    )
    assert (list_findings(machine), round(machine.rpm)) == ([("outer_race", "de")], 1476)
    machine = analyze_signals("rpm = [600, 1800]", de=make_signal())
    assert (machine.condition, machine.rpm) == ("unknown", None)
    assert "speed" in machine.notes[0]


def test_guessed_speed_gives_candidates_but_no_finding():
    machine = analyze_signals("", de=make_signal(1, outer=3))
    assert (machine.condition, machine.rpm, machine.findings) == ("unknown", None, [])
    assert [candidate.fault for candidate in machine.candidates] == ["bearing"]
    assert "1,476 rpm" in machine.notes[0]
    assert list_findings(analyze_signals(BEARING, de=make_signal(1, outer=3))) == [
        ("outer_race", "de")
    ]


def test_velocity_above_every_iso_class_is_watch_without_a_class():
    machine = analyze_signals(de=make_signal(15))
    assert (machine.condition, list_findings(machine)) == ("watch", [("unbalance", "de")])


def test_high_sample_rate_gives_the_velocity_of_a_slow_shaft():
    time = np.arange(2 * 51_200) / 51_200
    samples = make_tone(12.3 * time, 12.3, 4) + np.random.default_rng(0).normal(0, 0.02, len(time))
    machine = analyze_signals("rpm = 738\niso_class = 'small'", 51_200, de=samples)
    assert machine.sensors["de"].velocity == pytest.approx(4, rel=0.02)


def test_dead_sensor_is_not_ok():
    machine = analyze_signals(de=make_signal(1), nde=0 * TIME)
    assert machine.condition == "unknown"
    assert "nde: sensor fault" in machine.notes[-1]


@pytest.mark.parametrize("pulses_per_turn", [1, 8])
def test_order_tracking_detects_a_race_defect_on_a_speed_ramp_despite_bad_pulses(pulses_per_turn):
    ramp = resample_on_speed_ramp(make_signal(1, outer=3)[None], SHAFT_FREQUENCY / RATE)[0]
    turns = SHAFT_FREQUENCY * (0.75 * TIME + 0.25 * TIME**2 / 3)
    pulses = np.interp(np.arange(0.3, turns[-1], 1 / pulses_per_turn), turns, TIME)
    pulses = (*np.delete(pulses, [5, 20, 21, 47]), *(pulses[3::9] + 0.0003))
    plant = f"rpm = 1480\npulses_per_turn = {pulses_per_turn}\n{BEARING}"
    assert list_findings(analyze_signals(plant, de=ramp)) == []
    assert list_findings(analyze_signals(plant, pulses=pulses, de=ramp)) == [("outer_race", "de")]


def test_encoder_whose_pulses_are_four_samples_apart_tracks_the_ramp():
    ramp = resample_on_speed_ramp(make_signal(1, outer=3)[None], SHAFT_FREQUENCY / RATE)[0]
    turns = SHAFT_FREQUENCY * (0.75 * TIME + 0.25 * TIME**2 / 3)
    pulses = tuple(TIME[1:][np.diff(np.floor(128 * turns)) > 0])
    machine = analyze_signals(f"pulses_per_turn = 128\n{BEARING}", pulses=pulses, de=ramp)
    assert list_findings(machine) == [("outer_race", "de")]


@pytest.mark.parametrize(
    "pulses", [(1e300, -1e300, 0.0), (40.0, 80.0, 120.0), (0.0, 1e-300), (np.nan,), (1.0, 1.04)]
)
def test_unusable_pulses_fall_back_to_the_declared_speed(pulses):
    machine = analyze_signals(f"rpm = 1480\n{BEARING}", pulses=pulses, de=make_signal(1, outer=3))
    assert list_findings(machine) == [("outer_race", "de")]
    assert "pulses" in machine.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_cracked_tooth_is_detected_and_its_indicators_increase_with_severity(seed, tmp_path):
    normal, slight, serious = (
        analyze_signals("rpm = 750\ngears = [{ teeth = 40 }]", 10_000, case=windows[0])
        for windows in gear_samples(seed, each=1).values()
    )
    assert (normal.findings, normal.candidates) == ([], [])
    assert list_findings(slight) == list_findings(serious) == [("gear_tooth", "case")]
    for indicator in ("fm4", "peak"):
        assert slight.findings[0].figures[indicator] < serious.findings[0].figures[indicator]
    write_analysis_report(tmp_path / "gear.html", [serious], [])
    assert "Synchronous average" in (tmp_path / "gear.html").read_text()


def test_command_prints_json_and_writes_a_report_with_escaped_names(judder, tmp_path):
    channels = resample_on_speed_ramp(make_signal(6, 1, inner=3)[None], SHAFT_FREQUENCY / RATE)
    np.savetxt(tmp_path / "fan.csv", channels.T, delimiter=",", header="de<b>,key", comments="")
    np.save(tmp_path / "quiet.npy", np.stack([make_signal(), channels[1]]))
    (tmp_path / "plant.toml").write_text(f"[defaults]\niso_class = 'small'\n{BEARING}")
    options = ("--rate", RATE, "--unit", "g", "--plant", "plant.toml")
    result = judder(
        "analyze", "fan.csv", *options, "--tacho", "key", "--json", "--report", "a.html"
    )
    (machine,) = json.loads(result.stdout)["machines"]
    assert (machine["machine"], machine["condition"]) == ("fan", "alarm")
    assert machine["rpm"] == pytest.approx(1476, rel=0.01)
    assert [finding["fault"] for finding in machine["findings"]] == ["inner_race", "unbalance"]
    page = (tmp_path / "a.html").read_text()
    assert all(text in page for text in ("Waveform", "Velocity spectrum", "BPFI", "de&lt;b&gt;"))
    assert "de<b>" not in page
    output = judder("analyze", "quiet.npy", *options, "--channel", 1, "--report", "b.html").stdout
    assert "without the speed" in output


def test_machines_are_ordered_by_condition_and_then_by_criticality():
    velocities = {"quiet": 1, "rough": 6, "critical": 6}
    chunks = [
        Chunk(name, "de", START, RATE, "g", np.float32(make_signal(velocity)).tobytes())
        for name, velocity in velocities.items()
    ]
    defaults = "[defaults]\nrpm = 1480\niso_class = 'small'"
    plant = parse_plant(f"{defaults}\n[machines.critical]\ncriticality = 'high'")
    assert [machine.name for machine in analyze(chunks, plant)] == ["critical", "rough", "quiet"]
