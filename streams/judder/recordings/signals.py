"""Reads a short recording into memory, for comparing spectra."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from judder.errors import InputError
from judder.recordings.machines import open_files
from judder.recordings.options import InputOptions
from judder.recordings.recording import Channel
from judder.recordings.scratch import Scratch
from judder.records.limits import MIN_SAMPLES
from judder.records.spectrum import SpectrumRecord
from judder.records.units import UNITS

_MAX_SAMPLE_COUNT = 1 << 24  # for all channels together


@dataclass
class Signal:
    name: str
    samples: NDArray[np.float32]  # in `unit`, finite and without a gap
    rate: float
    unit: str  # a unit of results
    rpm: float | None
    spectrum: SpectrumRecord | None = None  # of a file of spectra, which has no `samples`


def read_signals(path: Path | str, options: InputOptions) -> tuple[list[Signal], list[str]]:
    """Return each channel's longest continuous segment, and notes on what was skipped."""
    signals, notes = [], list[str]()
    files = open_files([Path(path)], options, Scratch(), notes)
    recording = files[-1].recording
    if len(files) > 1:
        notes.append(f"{path}: only its last file, {recording.path.name}, is used")
    notes += [f"{recording.path}: {note}" for note in recording.notes + recording.warnings]
    for channel in recording.channels:
        signals.append(_read_segment(channel, _MAX_SAMPLE_COUNT // max(len(recording.channels), 4)))
        usage = f"{len(signals[-1].samples):,} of the {channel.values.length:,} samples"
        usage = f"{recording.path}: {usage} of {channel.name} are continuous"
        if len(signals[-1].samples) < MIN_SAMPLES:
            raise InputError(f"{usage}, which is too short for a window of {MIN_SAMPLES}")
        if len(signals[-1].samples) < channel.values.length:
            notes.append(f"{usage}, and only those are used")
    return signals, notes


def _read_segment(channel: Channel, max_length: int) -> Signal:
    assert channel.rate is not None
    start, length, _ = max(reversed(channel.split_segments()), key=lambda segment: segment.length)
    end, (unit, factor), rpm = start + min(length, max_length), UNITS[channel.unit], channel.rpm
    with np.errstate(over="ignore"):
        samples = (channel.values.read(start, end) * (channel.scale * factor)).astype(np.float32)
    edges = np.concatenate([[-1], np.flatnonzero(~np.isfinite(samples)), [len(samples)]])
    index = np.argmax(np.diff(edges))
    if rpm is None and channel.auxiliary.rpm:
        speeds = np.abs(channel.auxiliary.rpm.read(start, end))
        rpm = float(np.median(speeds[speeds > 0])) if (speeds > 0).any() else None
    samples = samples[edges[index] + 1 : edges[index + 1]]
    return Signal(channel.name, samples, channel.rate, unit, rpm)
