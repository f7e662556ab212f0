"""Reads two recordings, pairs their channels, and compares each pair."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from judder.analysis.comparison.channel import ChannelComparison
from judder.errors import InputError
from judder.recordings import InputOptions, Signal, read_signals
from judder.recordings.spectra import open_signals
from judder.records.samples import decode_amplitudes
from judder.records.spectrum import format_series_name
from judder.records.units import UNITS


@dataclass(frozen=True)
class RecordingComparison:
    """The result of ``compare_recordings``."""

    names: tuple[str, str]  # of the good and the suspect recording
    channels: list[ChannelComparison]
    notes: list[str]  # complete sentences about skipped channels and differing conditions

    @property
    def has_changed(self) -> bool:
        """Whether any channel has a significant change."""
        return any(channel.significant_changes for channel in self.channels)

    @property
    def verdict(self) -> str:
        """``has_changed`` as a sentence."""
        return "Clear change." if self.has_changed else "No clear change."

    @property
    def findings(self) -> list[str]:
        """One sentence for each channel that has changed, or one that says that none has."""
        if not self.has_changed:
            return ["The two differ by little, or by no more than each varies within itself."]
        return [
            f"{channel.name if len(self.channels) > 1 else 'In the suspect'}: "
            f"{'; '.join(channel.significant_changes)}."
            for channel in self.channels
            if channel.significant_changes
        ]


def compare_recordings(good: Path, suspect: Path, options: InputOptions) -> RecordingComparison:
    """Compare the recording ``suspect`` with the reference recording ``good``.

    Raises:
        InputError: If the channels cannot be paired, or every pair includes a constant signal.
    """
    names = _strip_common_directory(good, suspect)
    good_signals, good_notes = _read_signals(good, options)
    suspect_signals, suspect_notes = _read_signals(suspect, options)
    pairs, pairing_notes = pair_channels(good_signals, suspect_signals)
    notes = good_notes + suspect_notes + pairing_notes
    channels = []
    for pair in pairs:
        flat_names = [name for name, signal in zip(names, pair, strict=True) if _is_flat(signal)]
        if flat_names:
            notes.append(f"{pair[0].name} is a flat line in {' and '.join(flat_names)}.")
        else:
            channels.append(ChannelComparison(*pair))
    if not channels:
        raise InputError(" ".join(notes), "Check the sensor and its cable.")
    if not all(channel.has_equal_rates for channel in channels):
        notes.append(
            "The sample rates differ, so only the common frequency range is compared, and changes "
            "in RMS and kurtosis do not count."
            if channels[0].has_waveforms
            else "The frequency ranges differ, so only the common one is compared."
        )
    good_rpm, suspect_rpm = (signal.rpm for signal in channels[0].signals)
    if good_rpm and suspect_rpm and abs(good_rpm / suspect_rpm - 1) > 0.01:
        notes.append(f"The speeds differ: {good_rpm:,.0f} and {suspect_rpm:,.0f} rpm.")
    return RecordingComparison(names, channels, notes)


def pair_channels(
    good: list[Signal], suspect: list[Signal]
) -> tuple[list[tuple[Signal, Signal]], list[str]]:
    """Pair channels by name, or by index if no name matches. Return the pairs and notes on them.

    Raises:
        InputError: If neither the names nor the channel counts match, or a pair's units differ.
    """
    notes = []
    suspect_by_name = {signal.name: signal for signal in suspect}
    pairs = [
        (signal, suspect_by_name[signal.name]) for signal in good if signal.name in suspect_by_name
    ]
    if pairs:
        if unpaired := sorted({signal.name for signal in good} ^ set(suspect_by_name)):
            notes.append(f"Skipped the channels of only one recording: {', '.join(unpaired)}.")
    elif len(good) == len(suspect):
        pairs = list(zip(good, suspect, strict=True))
        if len(pairs) > 1:
            notes.append("The channel names differ, so the channels are paired by position.")
    else:
        good_names, suspect_names = (
            ", ".join(signal.name for signal in signals) for signals in (good, suspect)
        )
        raise InputError(
            f"the recordings have no channel in common: GOOD has {good_names}, and SUSPECT has "
            f"{suspect_names}",
            "Select one channel of each by its number, such as --channel 1.",
        )
    for good_signal, suspect_signal in pairs:
        if good_signal.unit != suspect_signal.unit:
            raise InputError(
                f"the recordings have incompatible units: {good_signal.unit} and "
                f"{suspect_signal.unit}",
                "Both must be acceleration, or both velocity. --unit sets a missing unit.",
            )
    return pairs, notes


def _read_signals(path: Path, options: InputOptions) -> tuple[list[Signal], list[str]]:
    """Return the waveforms of ``path``, or else the newest spectrum of each channel, and notes."""
    result, spectra = open_signals([path], options, lambda _: read_signals(path, options))
    if result:
        return result
    newest = {(record.sensor, record.stream): record for record in spectra.records}
    counts = Counter(sensor for sensor, _ in newest)
    signals = [
        Signal(
            format_series_name(sensor, stream if counts[sensor] > 1 else None),
            np.zeros(0, np.float32),
            record.rate,
            UNITS[record.unit][0],
            record.rpm,
            record,
        )
        for (sensor, stream), record in newest.items()
    ]
    is_series = len(spectra.records) > len(newest)
    return signals, spectra.notes + [f"{path}: only its newest spectra are used"] * is_series


def _is_flat(signal: Signal) -> bool:
    return not np.ptp(decode_amplitudes(signal.spectrum) if signal.spectrum else signal.samples)


def _strip_common_directory(good: Path, suspect: Path) -> tuple[str, str]:
    """Return both paths relative to their common parent, which a report's reader does not need."""
    paths = good.absolute(), suspect.absolute()
    common = next((parent for parent in paths[0].parents if parent in paths[1].parents), None)
    good_name, suspect_name = (str(path.relative_to(common) if common else path) for path in paths)
    return good_name, suspect_name
