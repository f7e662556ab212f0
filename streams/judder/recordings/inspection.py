"""Describes how a file is read, and what is suspect in it."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from judder.pipeline.extract.waveform import extract_waveform_features
from judder.pipeline.operating_state.states import detect_sensor_fault
from judder.recordings.columns import Array
from judder.recordings.directories import list_recordings, parse_name_time
from judder.recordings.options import InputOptions
from judder.recordings.recording import Channel, open_recording
from judder.recordings.scratch import Scratch
from judder.recordings.timeline import DEFAULT_WINDOW
from judder.records.chunk import Chunk
from judder.records.limits import MAX_RATE, MIN_SAMPLES
from judder.records.machine_settings import MachineSettings
from judder.records.times import MIN_TIME, format_time
from judder.records.units import PROCESS_UNITS, STANDARD_GRAVITY, UNITS

_GRAVITY = {"g": 1.0, "m/s2": STANDARD_GRAVITY, "mg": 1000.0}
_PLAUSIBLE_RMS = {"g": (3e-4, 50.0), "mm/s": (0.01, 200.0)}  # of a running machine


@dataclass
class ChannelSummary:
    """None stands for what the file does not declare. `rms` is about the mean, in `unit`."""

    name: str
    samples: int
    rate: float | None
    unit: str | None
    rms: float | None
    mean: float | None
    empty: int
    start: str | None
    rpm: float | None


@dataclass
class Inspection:
    channels: list[ChannelSummary]
    notes: list[str]  # what was skipped or assumed
    suspect: list[str]
    needs: dict[str, str]  # each required option, and the reason
    error: str | None  # why no option makes the file usable


def inspect_recording(path: Path, options: InputOptions) -> Inspection:
    """Inspect a file, or the first file of a directory."""
    files = list_recordings(path) if path.is_dir() else []
    path = files[0] if files else path
    recording = open_recording(path, options, Scratch(), is_in_directory=bool(files))
    summaries, notes, names_by_finding = [], recording.notes, dict[str, list[str]]()
    if files:
        suffix = ", timed by their names" * all(parse_name_time(file.name) for file in files)
        notes.insert(0, f"this is {files[0].name}, the first of {len(files):,} files{suffix}")
    for channel in recording.channels:
        summary, findings = _summarize_channel(channel)
        summaries.append(summary)
        for finding in findings:
            names_by_finding.setdefault(finding, []).append(channel.name)
    if any(channel.unit == "raw" for channel in recording.channels) and not options.unit:
        notes.append(
            "without a vibration unit, levels are raw and there is no velocity or ISO zone. "
            "Give --unit, and --scale for volts or counts"
        )
    suspect = [f"{', '.join(names)}: {finding}" for finding, names in names_by_finding.items()]
    needs = {option: str(error) for option, error in recording.missing_options.items()}
    error = str(recording.sampling_error) if recording.sampling_error else None
    return Inspection(summaries, notes, recording.warnings + suspect, needs, error)


@np.errstate(all="ignore")
def _summarize_channel(channel: Channel) -> tuple[ChannelSummary, list[str]]:
    length, file_scale = channel.values.length, channel.column.metadata.scale or 1
    count, sums, minimum, drift, faults = 0, np.zeros(3), math.inf, 0.0, Counter[str]()
    origin = None  # is subtracted, so that an offset costs no digits
    width = max(round(min(channel.rate or 4000, MAX_RATE) / 4), 64)  # over which drift is measured
    for block in channel.values.iter_blocks():
        faults.update(_detect_sensor_faults(channel, block))
        values = block.astype(float) * file_scale
        if len(values := values[np.abs(values) < np.finfo(np.float32).max]):
            origin = values.mean() if origin is None else origin
            count, minimum = count + len(values), min(minimum, values.min())
            sums += [np.sum((values - origin) ** power) for power in (1, 2, 3)]
            means = values[: len(values) // width * width].reshape(-1, width).mean(axis=1)
            drift += width * np.sum((means - origin) ** 2)
    findings = [f"{key} in {n:,} of {faults.total():,} windows" for key, n in faults.items() if key]
    mean = rms = None
    if origin is not None:
        shift, square, cube = sums / count
        mean, rms = float(origin + shift), math.sqrt(max(square - shift**2, 0))
        is_skewed = cube - 3 * shift * rms**2 - shift**3 > 0.4 * np.float64(rms) ** 3
        is_level = rms > 0.15 * mean and (is_skewed or drift / count - shift**2 > 0.5 * rms**2)
        is_level = is_level or re.search("(?i)rms|envelope", channel.name)
        # A process value has a mean, and so has a proximity probe's gap.
        if minimum >= 0 and is_level and UNITS[channel.unit][0] not in (*PROCESS_UNITS, "um"):
            findings.append(
                "never negative, like an envelope or an RMS level. Only a waveform gives true "
                "spectra and names faults"
            )
        factor = channel.scale / file_scale
        findings += _check_unit(channel, abs(mean * factor), abs(rms * factor))
        findings = ["dead: its value never changes"] if rms <= 1e-12 * abs(mean) else findings
    if count < length:
        findings.append(f"{length - count:,} empty cell(s), whose windows are skipped")
    if length < MIN_SAMPLES:
        findings.append(f"too short to score: a window needs {MIN_SAMPLES} samples")
    start = None if channel.start is None else format_time(channel.start)
    fields = (channel.rate, channel.file_unit, rms, mean, length - count, start, channel.rpm)
    return ChannelSummary(channel.name, length, *fields), findings


def _detect_sensor_faults(channel: Channel, block: Array) -> list[str]:
    """Return the pipeline's sensor fault for each window of `block`, or an empty string."""
    window = max(min(DEFAULT_WINDOW, len(block)), MIN_SAMPLES)
    windows = block[: len(block) // window * window].reshape(-1, window).astype("<f4")
    chunks = [
        Chunk("file", "channel", MIN_TIME, 1e4, channel.unit, row.tobytes(), "f4", channel.scale)
        for row in windows[np.isfinite(windows).all(axis=1)]
    ]
    features = extract_waveform_features(chunks, [MachineSettings()] * len(chunks))
    return [(fault and fault.reason) or "" for fault in map(detect_sensor_fault, features)]


def _check_unit(channel: Channel, mean: float, rms: float) -> list[str]:
    """Check the unit against gravity, and against the levels that machines have."""
    can_be_wrong = channel.unit == "g" or (channel.unit == "raw" and not channel.file_unit)
    for unit, gravity in _GRAVITY.items() if can_be_wrong else ():
        if unit != channel.unit and abs(mean / gravity - 1) < 0.08 and rms < mean / 3:
            return [f"its mean is gravity in {unit}, so --unit {unit} may be correct"]
    unit, factor = UNITS[channel.unit]
    minimum, maximum = _PLAUSIBLE_RMS.get(unit, (0, math.inf))
    if minimum <= rms * factor <= maximum:
        return []
    size = "high" if rms * factor > maximum else "low"
    return [f"{rms * factor:.3g} {unit} RMS is very {size} for a machine. Check --unit and --scale"]
