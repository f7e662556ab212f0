"""Files of spectra as records in time order, beside the files of waveforms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from judder.errors import InputError
from judder.recordings.directories import list_recordings, parse_name_time
from judder.recordings.machines import group_paths_by_machine
from judder.recordings.messages import SpectrumFileError, prefix_errors
from judder.recordings.options import InputOptions
from judder.recordings.spectrum_columns import UNDATED, read_spectra
from judder.records.limits import MAX_LINES
from judder.records.plant import Plant
from judder.records.samples import decode_amplitudes
from judder.records.spectrum import SpectrumRecord
from judder.records.times import DAY


@dataclass
class Spectra:
    records: list[SpectrumRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was skipped or assumed
    undated: list[Path] = field(default_factory=list)


def open_signals[Waveforms](
    paths: Sequence[Path],
    options: InputOptions,
    open_waveforms: Callable[[list[Path]], Waveforms],
    plant: Plant | None = None,
) -> tuple[Waveforms | None, Spectra]:
    """Read the `paths` that contain spectra, and call `open_waveforms` for any others."""
    spectra, remaining = Spectra(), list(paths)
    try:
        return open_waveforms(remaining) if remaining else None, spectra
    except SpectrumFileError:
        pass
    for machine, group in group_paths_by_machine(paths, options.machine).items():
        files = []
        for path in group:
            try:
                open_waveforms([path])
            except SpectrumFileError:
                files += list_recordings(path) if path.is_dir() else [path]
                remaining.remove(path)
        _add_machine(spectra, machine, files, options, (plant or Plant()).get_settings(machine).rpm)
    spectra.records.sort(key=lambda record: (record.time, record.machine))
    return open_waveforms(remaining) if remaining else None, spectra


def _add_machine(
    spectra: Spectra, machine: str, files: list[Path], options: InputOptions, rpm: float | None
) -> None:
    """Date each spectrum by its file's content or name, or else by its position."""
    records: dict[tuple[str, str, int], SpectrumRecord] = {}
    paths_by_note: dict[str, Path] = {}
    positions: dict[tuple[Path, int], int] = {}  # of the spectra that are dated by their position
    for path in files:
        notes, name_time = list[str](), parse_name_time(path.name, options.timezone)
        with prefix_errors(path):
            for record in read_spectra(path, machine, options, rpm, notes):
                decode_amplitudes(record)
                time = name_time if record.time == UNDATED and name_time else record.time
                if UNDATED < time < UNDATED + MAX_LINES and not options.every:
                    fix = "Give their interval with --every, or save each sensor in a column."
                    raise InputError(f"{record.sensor} has several spectra with no time", fix)
                if options.every or time == UNDATED:
                    position = positions.setdefault((path, record.time), len(positions))
                    time = UNDATED + position * (options.every or DAY)
                    if position and not options.every:
                        notes.append("undated spectra are taken as a day apart. Give --every")
                key = record.sensor, record.stream, time
                if records.setdefault(key, record).spectrum != record.spectrum:
                    fix = "Give each sensor a column with its own heading, or use --channel."
                    raise InputError(f"{record.sensor} has several spectra at one time", fix)
        paths_by_note = dict.fromkeys(notes, path) | paths_by_note
    times, shift = [time for *_, time in records], 0
    if positions and len(set(times)) > len(positions):
        raise InputError(f"only some spectra of {machine} have a time", "Give --every.")
    if times and options.start is not None:
        shift = options.start - min(times)
    elif positions:
        shift = files[-1].stat().st_mtime_ns - max(times)
        spectra.undated.append(files[-1])
    spectra.records += [replace(item, time=key[2] + shift) for key, item in records.items()]
    spectra.notes += [f"{path}: {note}" for note, path in paths_by_note.items()]
