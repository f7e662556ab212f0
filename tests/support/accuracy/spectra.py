"""What the spectra of the public recordings give, beside what their waveforms give."""

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from judder.analysis import analyze
from judder.pipeline.extract.spectrum import extract_spectrum_features
from judder.pipeline.extract.waveform import extract_waveform_features
from judder.records.chunk import Chunk
from judder.records.limits import MAX_SAMPLES
from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant
from tests.support.pipeline_driver import make_chunks
from tests.support.spectra import convert_to_spectrum


def iter_recordings(data_directory: Path, step: int = 1) -> Iterator[list[Chunk]]:
    """Yield the channels of every `step`-th single measurement that has a unit."""
    for directory in (data_directory / "faults", data_directory / "field" / "rigs"):
        with (directory / "index.csv").open() as index_file:
            rows = [row for row in csv.DictReader(index_file) if row["unit"] in ("g", "m/s2")]
        for row in rows[::step]:
            channels = np.atleast_2d(np.load(directory / row["file"]))[:, :MAX_SAMPLES]
            fields = {"machine": row["file"], "unit": row["unit"], "rpm": float(row["rpm"])}
            yield [
                make_chunks([samples], float(row["rate"]), sensor=f"ch{number}", **fields)[0]
                for number, samples in enumerate(channels * float(row["scale"]), 1)
            ]


def measure_velocity_errors(
    data_directory: Path, resolution: float, unit: str, is_averaged: bool, step: int = 1
) -> dict[str, float]:
    """Return, by channel, the relative difference of the spectrum's velocity from the waveform's.

    The waveform is the one window that gives lines of `resolution` Hz. If `is_averaged`, it is the
    whole recording, and the spectrum is Welch's average.
    """
    errors, settings = {}, MachineSettings()
    for chunks in iter_recordings(data_directory, step):
        length = min(round(chunks[0].rate / resolution), chunks[0].length)
        if not is_averaged:
            chunks = [replace(chunk, samples=chunk.samples[: 4 * length]) for chunk in chunks]
        batch = extract_waveform_features(chunks, [settings] * len(chunks))
        for chunk, features in zip(chunks, batch, strict=True):
            spectrum = convert_to_spectrum(chunk, length, unit=unit, max_frequency=2000)
            velocity = extract_spectrum_features(spectrum, settings).velocity
            errors[f"{chunk.machine} {chunk.sensor}"] = velocity / features.velocity - 1
    return errors


def count_shaft_findings(data_directory: Path, resolution: float) -> Counter:
    """Count the recordings by their shaft fault from the waveforms, and that from the spectra."""
    counts, plant = Counter(), Plant(MachineSettings(iso_class="small"))
    shaft_faults = {"unbalance", "misalignment", "looseness", "belt"}
    for chunks in iter_recordings(data_directory):
        spectra = [
            convert_to_spectrum(
                chunk, min(round(chunk.rate / resolution), chunk.length), max_frequency=1000
            )
            for chunk in chunks
        ]
        findings = (analyze(records, plant)[0].findings for records in (chunks, spectra))
        names = ([row.fault for row in rows if row.fault in shaft_faults] for rows in findings)
        counts[tuple(next(iter(row), "none") for row in names)] += 1
    return counts
