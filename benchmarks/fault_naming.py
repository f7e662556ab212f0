"""``python -m benchmarks.fault_naming``: the accuracy and the cost of rule-based fault diagnosis.

Prints the accuracy as Markdown tables, and then the timings. ``JUDDER_TEST_DATA`` is the directory
of the public recordings.
"""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import scipy.io.wavfile

from benchmarks.measurement import (
    BenchmarkResult,
    format_markdown_table,
    measure_cpu_seconds,
    print_results,
    print_section,
)
from judder.analysis import analyze
from judder.pipeline.diagnosis.faults.evidence import BEARING_FAULTS
from judder.pipeline.diagnosis.faults.memory import FaultMemory
from judder.pipeline.diagnosis.faults.search import examine_window
from judder.pipeline.diagnosis.faults.signatures import DAMAGE_FAULTS
from judder.pipeline.diagnosis.faults.thresholds import FAULT_THRESHOLDS
from judder.pipeline.extract.waveform import extract_waveform_features
from judder.recordings import InputOptions, read_chunks
from judder.records.plant import Plant
from judder.simulation import Fault, RotatingMachine
from tests.support.accuracy.fault_naming import (
    CWRU_BEARING,
    CWRU_RPM_BY_LOAD,
    GEARBOX_SETTINGS,
    IMS_BEARING,
    RACE_FAULTS,
    FaultRecording,
    count_bearing_diagnoses,
    diagnose_cwru,
    diagnose_ims,
    diagnose_windows,
    list_healthy_gear_files,
    load_fault_recordings,
    score_chunks,
    score_simulated_fault,
)
from tests.support.process_cost import measure_process_costs
from tests.support.public_data import DATA_DIRECTORY
from tests.support.synthetic_machines import SyntheticMachine

SIMULATED_FAULTS = (
    *("outer_race", "inner_race", "roller", "cage", "gear_tooth"),
    *("unbalance", "misalignment", "looseness", "vane_pass", None),
)
# The candidates for the modulation depth threshold. They must include its default.
DEPTHS = (0.06, 0.07, 0.085, 0.1, 0.12, 0.14, 0.17, 0.2, 0.24, 0.28, 0.34, 0.4)


def tabulate_rigs(recordings: list[FaultRecording], depths: Sequence[float] = DEPTHS) -> str:
    """Tabulate each rig at the default depth threshold, and at a leave-one-rig-out threshold.

    That threshold is the middle one of those that score best on the other rigs.
    """
    rigs = sorted({recording.rig for recording in recordings})
    counts = {
        (rig, depth, with_geometry): count_bearing_diagnoses(
            (recording for recording in recordings if recording.rig == rig),
            with_geometry,
            replace(FAULT_THRESHOLDS, depth=depth),
        )
        for rig in rigs
        for depth in depths
        for with_geometry in (True, False)
    }

    def sum_counts(selected_rigs: Iterable[str], depth: float, with_geometry: bool) -> Counter:
        return sum((counts[rig, depth, with_geometry] for rig in selected_rigs), Counter())

    def score_depth(selected_rigs: set[str], depth: float) -> int:
        total = sum_counts(selected_rigs, depth, True) + sum_counts(selected_rigs, depth, False)
        return total["correct"] - 2 * (total["incorrect"] + total["false_positives"])

    def format_row(label: str, selected_rigs: list[str], depth: float) -> list[object]:
        with_geometry = sum_counts(selected_rigs, depth, True)
        without_geometry = sum_counts(selected_rigs, depth, False)
        return [
            label,
            f"{with_geometry['correct']} of {with_geometry['races']}",
            with_geometry["incorrect"],
            f"{with_geometry['false_positives']} of {with_geometry['healthy']}",
            f"{with_geometry['rollers_detected']} of {with_geometry['rollers']}",
            without_geometry["correct"],
            without_geometry["false_positives"],
        ]

    rows = [format_row(f"{rig}, at the defaults", [rig], FAULT_THRESHOLDS.depth) for rig in rigs]
    rows.append(format_row("all, at the defaults", rigs, FAULT_THRESHOLDS.depth))
    for rig in rigs:
        scores = {depth: score_depth(set(rigs) - {rig}, depth) for depth in depths}
        best_depths = [depth for depth, score in scores.items() if score == max(scores.values())]
        depth = best_depths[len(best_depths) // 2]
        rows.append(format_row(f"{rig}, at the depth {depth} from the other rigs", [rig], depth))
    header = ["rig", "race defects correct", "incorrect", "false positives"]
    header += ["roller defects detected", "without geometry: `bearing`", "false positives"]
    return format_markdown_table(header, rows)


def tabulate_speed_ramps(recordings: list[FaultRecording]) -> str:
    """Tabulate the detected race defects and the healthy bearings, resampled on a speed ramp."""
    selected = [
        recording
        for recording in recordings
        if recording.true_fault not in BEARING_FAULTS
        or (
            recording.true_fault in RACE_FAULTS.values()
            and recording.true_fault in recording.list_faults()
        )
    ]
    with tempfile.TemporaryDirectory() as directory:
        counts = count_bearing_diagnoses(
            recording.resample_on_ramp(Path(directory)) for recording in selected
        )
    row = [
        f"{counts['correct']} of {counts['races']}",
        f"{counts['false_positives']} of {counts['healthy']}",
    ]
    return format_markdown_table(["race defects still correct", "false positives"], [row])


def tabulate_rotors(recordings: list[FaultRecording]) -> str:
    rows = []
    for true_fault in ("unbalance", "healthy", "misalignment", "bent_shaft"):
        faults_by_file = [
            recording.list_faults()
            for recording in recordings
            if (recording.true_fault, recording.rig) == (true_fault, "adi")
        ]
        counts = Counter(
            fault for faults in faults_by_file for fault in faults if fault not in DAMAGE_FAULTS
        )
        summary = ", ".join(f"`{fault}` {count}" for fault, count in counts.items())
        rows.append([true_fault, len(faults_by_file), summary or "–"])
    return format_markdown_table(["rotor", "files", "reported shaft faults"], rows)


def tabulate_cwru() -> str:
    rows = []
    for load in range(len(CWRU_RPM_BY_LOAD)):
        faults = diagnose_cwru(DATA_DIRECTORY, load)
        expected = {name: RACE_FAULTS[name[:5]] for name in faults if name[:5] in RACE_FAULTS}
        missed = [name for name in expected if faults[name][-1] != expected[name]]
        is_incorrect = [
            fault not in (None, expected[name]) for name in expected for fault in faults[name]
        ]
        ball_counts = Counter(fault for name in faults.keys() - expected for fault in faults[name])
        race_count = ball_counts["inner_race"] + ball_counts["outer_race"]
        rows.append(
            [
                load,
                f"{len(expected) - len(missed)} of {len(expected)}",
                ", ".join(missed) or "–",
                f"{sum(is_incorrect)} of {len(is_incorrect)}",
                f"{race_count} of {ball_counts.total()}",
                ball_counts["roller"],
            ]
        )
    header = ["load", "race defects correct at the last window", "missed", "incorrect windows"]
    header += ["ball defect windows reported as a race", "reported as `roller`"]
    return format_markdown_table(header, rows)


def tabulate_ims() -> str:
    faults = diagnose_ims(DATA_DIRECTORY)
    damaged_rows = faults[560:982]
    row = [
        f"{damaged_rows.count('outer_race') / len(damaged_rows):.1%}",
        next((index for index, fault in enumerate(faults) if fault), "none"),
        sum(fault not in (None, "outer_race") for fault in faults),
    ]
    header = ["`outer_race` in rows 560 to 981", "first row with a fault", "incorrect rows"]
    return format_markdown_table(header, [row])


def tabulate_healthy_gears() -> str:
    paths, options = list_healthy_gear_files(DATA_DIRECTORY), InputOptions(rate=20_000)
    analyses = analyze(
        read_chunks(paths, options, use_longest_window=True), Plant(GEARBOX_SETTINGS)
    )
    flagged_count = sum(bool(analysis.findings or analysis.candidates) for analysis in analyses)
    faults = [
        fault for path in paths for fault in diagnose_windows(path, options, GEARBOX_SETTINGS)
    ]
    row = [
        f"{flagged_count} of {len(paths)}",
        f"{len(faults) - faults.count(None)} of {len(faults)}",
    ]
    header = ["files with a finding or candidate", "windows with a fault"]
    return format_markdown_table(header, [row])


def tabulate_simulated_faults(seeds: Sequence[int] = range(100, 120)) -> str:
    rows = []
    for fault in SIMULATED_FAULTS:
        expected = None if fault == "vane_pass" else fault
        runs = [
            score_simulated_fault(fault, seed, (CWRU_BEARING, IMS_BEARING)[seed % 2])
            for seed in seeds
        ]
        correct_count = sum(run[-1].fault == expected for run in runs)
        incorrect_count = sum(any(row.fault not in (None, expected) for row in run) for run in runs)
        rows.append([fault or "none", f"{correct_count} of {len(runs)}", incorrect_count])
    header = ["simulated fault", "correct at the last window", "incorrect in any window"]
    return format_markdown_table(header, rows)


def tabulate_healthy_machines(seeds: Sequence[int] = range(1000, 1210)) -> str:
    """Tabulate false diagnoses and speed estimates. No threshold was tuned on seeds from 1,000."""
    table_rows = []
    for has_variable_speed in (False, True):
        counts = Counter()
        for seed in seeds:
            machine = SyntheticMachine(seed, is_variable=has_variable_speed)
            chunks, speeds = zip(*machine.generate_chunks(50), strict=True)
            rows = score_chunks(chunks, machine.make_settings(seed % 2 == 0))
            for row, rpm in zip(rows, speeds, strict=True):
                counts["windows"] += 1
                counts["with a defect"] += row.fault in DAMAGE_FAULTS
                counts["speed within 2%"] += row.rpm is not None and abs(row.rpm / rpm - 1) < 0.02
                counts["speed unknown"] += row.rpm is None
        table_rows.append(["variable" if has_variable_speed else "fixed", *counts.values()])
    return format_markdown_table(["speed", *counts], table_rows)


def print_accuracy() -> None:
    recordings = load_fault_recordings(DATA_DIRECTORY)
    print_section("Bearing defects, by `analyze`", tabulate_rigs(recordings))
    print_section("Bearing defects on a speed ramp", tabulate_speed_ramps(recordings))
    print_section("Shaft faults", tabulate_rotors(recordings))
    print_section("CWRU bearings, by `monitor`", tabulate_cwru())
    print_section("IMS run to failure", tabulate_ims())
    print_section("Healthy gears", tabulate_healthy_gears())
    print_section("Simulated faults", tabulate_simulated_faults())
    print_section("Synthetic healthy machines", tabulate_healthy_machines())


def measure(durations: Sequence[int] = (10, 600)) -> Iterator[BenchmarkResult]:
    """Time one fault search, and `judder analyze` on recordings of ``durations`` seconds."""
    for label, fault, tooth_count in (
        ("a healthy bearing", None, 0),
        ("a failing bearing", "outer_race", 0),
        ("a bearing and a gear", None, 23),
    ):
        machine = RotatingMachine(faults=(Fault(fault),) if fault else (), teeth=tooth_count)
        microseconds = 1e6 * _measure_search_seconds(machine)
        yield BenchmarkResult(f"one search of 4,096 samples, {label}", microseconds, "µs")
    for duration in durations:
        seconds = _measure_analyze_seconds(duration)
        yield BenchmarkResult(f"analyze, {duration} s of three channels", seconds, "s")


def _measure_search_seconds(machine: RotatingMachine) -> float:
    chunks, settings, memory = list(islice(machine.chunks(), 500)), machine.settings, FaultMemory()

    batch = list(extract_waveform_features(chunks, [settings] * len(chunks)))

    def examine_all() -> None:
        for chunk, features in zip(chunks, batch, strict=True):
            examine_window(memory, chunk, features, machine.rpm, settings, False)

    return measure_cpu_seconds(examine_all)[0] / len(chunks)


def _measure_analyze_seconds(duration: int) -> float:
    """Return the lower of the command's CPU time and wall time at 25.6 kHz, including startup."""
    machine = SyntheticMachine(2, "outer_race")
    machine.window_length = 256_000  # 10 s
    channels = np.stack([machine.generate_samples(1480 / 60) for _ in range(3)], axis=1)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "fan.wav"
        scipy.io.wavfile.write(path, 25_600, np.tile(np.float32(channels), (duration // 10, 1)))
        [cost] = measure_process_costs(
            ["-m", "judder", "analyze", path, "--unit", "g", "--rpm", 1480]
        )
    return min(cost.cpu_seconds, cost.wall_seconds)


if __name__ == "__main__":
    print_accuracy()
    print_results(measure())
