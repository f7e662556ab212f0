"""Evaluates the rule-based fault diagnosis on public recordings and on simulated faults."""

import csv
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from judder.analysis import MachineAnalysis, analyze
from judder.analysis.scoring import score_records
from judder.pipeline.catalog import Catalog
from judder.pipeline.diagnosis.faults.evidence import BEARING_FAULTS
from judder.pipeline.diagnosis.faults.thresholds import FAULT_THRESHOLDS, FaultThresholds
from judder.recordings import InputOptions, read_chunks
from judder.records.chunk import Chunk
from judder.records.machine_settings import Bearing, Gear, MachineSettings
from judder.records.plant import Plant
from judder.records.results import Row
from judder.records.times import MINUTE
from judder.simulation import Duty, Fault, RotatingMachine, Sampling
from tests.support.synthetic_machines import resample_on_speed_ramp

CWRU_BEARING = Bearing(rollers=9, roller_diameter=7.94, pitch_diameter=39.04)
CWRU_RPM_BY_LOAD = (1797, 1772, 1750)
IMS_BEARING = Bearing(rollers=16, roller_diameter=0.331, pitch_diameter=2.815, contact_angle=15.17)
# The fault for each prefix of a CWRU directory name.
RACE_FAULTS = {"inner": "inner_race", "outer": "outer_race"}
# The data set specifies neither value. Both come from its spectra, assuming a rate of 20,000 Hz.
GEARBOX_SETTINGS = MachineSettings(rpm=2780, gears=(Gear(32),))


class FaultRecording(NamedTuple):
    """One file of the public data in `faults/`, with its entry in `index.csv`."""

    path: Path
    true_fault: str
    options: InputOptions
    settings: MachineSettings

    @property
    def rig(self) -> str:
        return self.path.name.partition("-")[0]

    def analyze(
        self, with_geometry: bool = True, thresholds: FaultThresholds = FAULT_THRESHOLDS
    ) -> MachineAnalysis:
        bearings = self.settings.bearings if with_geometry else ()
        plant = Plant(msgspec.structs.replace(self.settings, bearings=bearings))
        return analyze(
            read_chunks([self.path], self.options, use_longest_window=True), plant, thresholds
        )[0]

    def list_faults(
        self, with_geometry: bool = True, thresholds: FaultThresholds = FAULT_THRESHOLDS
    ) -> list[str]:
        """Return the faults that `analyze` reports."""
        return [finding.fault for finding in self.analyze(with_geometry, thresholds).findings]

    def resample_on_ramp(self, directory: Path) -> FaultRecording:
        """Write a copy that speeds up from 75% to 125%, with one tachometer pulse per turn."""
        channels = np.atleast_2d(np.load(self.path)).astype(np.float32)
        turns_per_sample = self.analyze().rpm / 60 / self.options.rate
        path = directory / self.path.name
        np.save(path, resample_on_speed_ramp(channels, turns_per_sample))
        return self._replace(path=path, options=replace(self.options, tacho=str(len(channels) + 1)))


def load_fault_recordings(data_directory: Path) -> list[FaultRecording]:
    with (data_directory / "faults" / "index.csv").open() as index_file:
        rows = list(csv.DictReader(index_file))
    recordings = []
    for row in rows:
        options = InputOptions(float(row["rate"]), row["unit"], float(row["scale"]))
        bearing = Bearing(**{key: float(row[key]) for key in ("bpfo", "bpfi", "bsf")})
        settings = MachineSettings(rpm=float(row["rpm"]), iso_class="small", bearings=(bearing,))
        path = data_directory / "faults" / row["file"]
        recordings.append(FaultRecording(path, row["truth"], options, settings))
    return recordings


def count_bearing_diagnoses(
    recordings: Iterable[FaultRecording],
    with_geometry: bool = True,
    thresholds: FaultThresholds = FAULT_THRESHOLDS,
) -> Counter:
    """Count recordings by their true bearing state and by the outcome of `analyze`.

    - ``races``: race defects. Each is ``correct`` if it is the only reported bearing fault, and
      ``incorrect`` if another is reported.
    - ``rollers``: roller defects, of which ``rollers_detected`` have any bearing fault reported.
    - ``healthy``: healthy bearings, of which ``false_positives`` have a bearing fault reported.
    """
    counts = Counter()
    for recording in recordings:
        faults = recording.list_faults(with_geometry, thresholds)
        reported = [fault for fault in faults if fault in BEARING_FAULTS]
        if recording.true_fault in RACE_FAULTS.values():
            is_correct = reported == [recording.true_fault if with_geometry else "bearing"]
            is_incorrect = bool(reported) and not is_correct
            counts.update(races=1, correct=int(is_correct), incorrect=int(is_incorrect))
        elif recording.true_fault == "roller":
            counts.update(rollers=1, rollers_detected=int(bool(reported)))
        else:
            counts.update(healthy=1, false_positives=int(bool(reported)))
    return counts


def score_chunks(chunks: Iterable[Chunk], settings: MachineSettings) -> list[Row]:
    """Return the rows that `judder monitor` gives."""
    batches = score_records(chunks, Catalog.from_plant(Plant(settings)))
    return [row for _, results in batches for row in results.rows]


def diagnose_windows(
    path: Path, options: InputOptions, settings: MachineSettings
) -> list[str | None]:
    """Return the fault in the row of each window of a recording."""
    chunks = read_chunks([path], options, plant=Plant(settings))
    return [row.fault for row in score_chunks(chunks, settings)]


def diagnose_cwru(data_directory: Path, load: int) -> dict[str, list[str | None]]:
    """Return each window's fault, keyed by the directory name of the seeded defect."""
    settings = MachineSettings(rpm=CWRU_RPM_BY_LOAD[load], bearings=(CWRU_BEARING,))
    options = InputOptions(rate=12_000, unit="g")
    paths = sorted((data_directory / "cwru").glob(f"*/load{load}.npy"))
    return {path.parent.name: diagnose_windows(path, options, settings) for path in paths}


def diagnose_ims(data_directory: Path) -> list[str | None]:
    """Return each window's fault in the IMS run to failure."""
    options = InputOptions(rate=20_000, unit="mg", every=10 * MINUTE)
    settings = MachineSettings(rpm=2000, bearings=(IMS_BEARING,))
    return diagnose_windows(data_directory / "ims" / "bearing1.npy", options, settings)


def list_healthy_gear_files(data_directory: Path) -> list[Path]:
    patterns = ("gearbox/healthy/*.npy", "gearbox-a2/healthy-*.npy")
    return sorted(path for pattern in patterns for path in data_directory.glob(pattern))


def score_simulated_fault(fault: str | None, seed: int, bearing: Bearing) -> list[Row]:
    """Score 20 windows of 22 turns each.

    The chunks report no speed, and the speed in the settings is off by up to 2%.
    """
    machine = RotatingMachine(
        seed=seed,
        rpm=2000,
        sampling=Sampling(rate=12_000, window=8192),
        duty=Duty(labels="none"),
        faults=(Fault(fault),) if fault else (),
        bearing=bearing,
        teeth=23 if fault == "gear_tooth" else 0,
    )
    declared_rpm = 2000 * (1 + 0.01 * (seed % 5 - 2))
    settings = msgspec.structs.replace(machine.settings, rpm=declared_rpm, iso_class="medium-rigid")
    return score_chunks(islice(machine.chunks(), 20), settings)
