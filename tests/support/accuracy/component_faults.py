"""Evaluates the diagnosis by component on simulated drivetrains and on the field recordings."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from judder.analysis import MachineAnalysis, analyze
from judder.recordings import InputOptions, read_chunks
from judder.records.chunk import Chunk
from judder.records.drivetrain import Bearing, GearStage, PlainShaft
from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant
from judder.records.results import Results, Row
from judder.records.times import HOUR
from judder.simulation import START, ComponentFault, DrivetrainMachine, Sampling
from judder.simulation.example_drivetrains import EXAMPLE_DRIVETRAINS
from tests.support.accuracy.fault_naming import score_chunks
from tests.support.pipeline_driver import make_chunks, run_pipeline

INTERVAL = 12 * HOUR
HEALTHY_COUNT, FAULTY_COUNT = 16, 5  # windows of a monitored history
# (rate, window), by seed. Each resolves the pole-pass frequency of the example motors.
SAMPLINGS = ((12_800, 65_536), (25_600, 131_072), (16_384, 65_536))
GEARBOX_BEARING = Bearing(rollers=8, roller_diameter=0.3125, pitch_diameter=1.319)


class Outcome(NamedTuple):
    """What was reported of one machine. A name is a (fault, component)."""

    final_name: tuple[str, str | None] | None
    names: set[tuple[str, str | None]]  # at any time
    is_raised: bool


def build_machine(
    name: str, fault: ComponentFault | None, seed: int, **sampling
) -> DrivetrainMachine:
    settings = EXAMPLE_DRIVETRAINS[name]
    rate, window = SAMPLINGS[seed % len(SAMPLINGS)]
    default = Sampling(INTERVAL, tuple(settings.sensors), rate, window)
    faults = (replace(fault, begins=HEALTHY_COUNT * INTERVAL),) if fault else ()
    return DrivetrainMachine(settings, name, seed, replace(default, **sampling), faults)


def analyze_machine(machine: DrivetrainMachine) -> MachineAnalysis:
    """Analyze the first window in which the machine has its fault."""
    start = HEALTHY_COUNT * INTERVAL
    return analyze(machine.chunks(start + 1, start), Plant(machine.settings))[0]


def summarize_analysis(analysis: MachineAnalysis) -> Outcome:
    names = [(finding.fault, finding.component) for finding in analysis.findings]
    return Outcome(
        names[0] if names else None, set(names), analysis.condition in ("watch", "alarm")
    )


def monitor_machine(machine: DrivetrainMachine) -> Results:
    """Score a history in which the machine is healthy at first."""
    chunks = machine.chunks((HEALTHY_COUNT + FAULTY_COUNT) * INTERVAL)
    return run_pipeline(list(chunks), machine.settings)


def summarize_history(results: Results) -> Outcome:
    summary = results.machines[-1]
    items = [*results.rows, *(finding for change in results.alarms for finding in change.findings)]
    return Outcome(
        (summary.fault, summary.component) if summary.fault and summary.since else None,
        {(item.fault, item.component) for item in items if item.fault},
        bool(results.alarms),
    )


def analyze_rigs(data_directory: Path) -> Iterator[tuple[str, MachineAnalysis]]:
    """Yield the true fault and the analysis of each recording in `field/rigs`."""
    directory = data_directory / "field" / "rigs"
    for row in _read_index(directory):
        orders = {key: float(row[key]) for key in ("bpfo", "bpfi", "bsf") if row[key]}
        bearings = (Bearing(**orders),) if orders else ()
        options = InputOptions(float(row["rate"]), row["unit"], float(row["scale"]))
        chunks = read_chunks([directory / row["file"]], options, use_longest_window=True)
        settings = MachineSettings(rpm=float(row["rpm"]), bearings=bearings)
        yield row["truth"], analyze(chunks, Plant(settings))[0]


def analyze_two_stage_gearbox(
    data_directory: Path, has_pulses: bool = True, pattern: str = "*"
) -> Iterator[tuple[bool, MachineAnalysis]]:
    """Yield whether a tooth is damaged, and the analysis, for each file that matches `pattern`."""
    directory = data_directory / "field" / "two-stage-gearbox"
    for row in _read_index(directory):
        path = directory / row["file"]
        if not path.match(pattern):
            continue
        teeth = ((32, 96), (48, 80)) if path.name.startswith("spur") else ((16, 48), (24, 40))
        drivetrain = (
            PlainShaft(name="input", bearings=(GEARBOX_BEARING,)),
            GearStage(name="stage 1", teeth=teeth[0], bearings=(GEARBOX_BEARING,)),
            GearStage(name="stage 2", teeth=teeth[1], bearings=(GEARBOX_BEARING,)),
        )
        settings = MachineSettings(rpm=float(row["rpm"]), pulses_per_turn=10, drivetrain=drivetrain)
        pulses = tuple(np.load(path.with_suffix(".pulses.npy")).tolist()) if has_pulses else ()
        chunks = [
            Chunk(
                "gearbox",
                str(index),
                START,
                float(row["rate"]),
                "g",
                samples.tobytes(),
                pulses=pulses,
            )
            for index, samples in enumerate(np.float32(np.load(path) * float(row["scale"])))
        ]
        is_damaged = "chipped" in row["truth"] or "broken" in row["truth"]
        yield is_damaged, analyze(chunks, Plant(settings))[0]


def monitor_helical_gearbox(data_directory: Path, state: str, window: int) -> list[Row]:
    """Score the first 7 s of the healthy recording, and then the last 3 s of that of `state`."""
    directory = data_directory / "field" / "helical-gearbox"
    parts = (
        np.load(directory / "healthy.npy")[:70_000],
        np.load(directory / f"{state}.npy")[70_000:],
    )
    windows = np.vstack(
        [part[: len(part) // window * window].reshape(-1, window) for part in parts]
    )
    settings = MachineSettings(rpm=1420, drivetrain=(GearStage(name="gears", teeth=(15, 110)),))
    return score_chunks(make_chunks(windows, 10_000, INTERVAL, unit="raw"), settings)


def _read_index(directory: Path) -> list[dict[str, str]]:
    with (directory / "index.csv").open() as index_file:
        return list(csv.DictReader(index_file))
