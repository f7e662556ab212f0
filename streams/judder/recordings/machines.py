"""Assigns paths to machines, and opens the files that each path stands for."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from judder.errors import InputError
from judder.recordings.directories import list_recordings, parse_name_time
from judder.recordings.options import InputOptions
from judder.recordings.recording import Recording, open_recording
from judder.recordings.scratch import Scratch
from judder.recordings.selection import sanitize_name
from judder.recordings.timeline import TimelineFile, get_time_of_day
from judder.records.limits import MAX_NAME_LENGTH, MAX_SAMPLES, MIN_SAMPLES
from judder.records.names import check_name


def group_paths_by_machine(paths: Sequence[Path], machine: str | None) -> dict[str, list[Path]]:
    """Without `machine`, make each path a machine, named by its shortest unique suffix."""
    if machine is not None:
        return {machine: list(paths)}
    candidates = {path: _list_names(path) for path in {p.absolute(): p for p in paths}.values()}
    counts = Counter(name for names in candidates.values() for name in set(names))
    machines = {}
    for path, names in candidates.items():
        name = next((name for name in names if counts[name] == 1), names[-1])[-MAX_NAME_LENGTH:]
        try:
            check_name("machine", name)
        except InputError as error:
            raise InputError(error.cause, "Name the machine with --machine.") from None
        machines[name] = [path]
    return machines


def assign_cut_names(files: list[TimelineFile]) -> None:
    """Name each cut after its file, and also after its directory if the name is not unique."""
    names = [_list_names(file.recording.path) for file in files]
    counts = Counter(stem for stem, *_ in names)
    for index, (file, (stem, with_directory, *_)) in enumerate(zip(files, names, strict=True)):
        name = sanitize_name(stem if counts[stem] == 1 else with_directory)[8 - MAX_NAME_LENGTH :]
        is_repeated = index > 0 and files[index - 1].cut_name == name.strip()
        file.cut_name = (f"{name} {index + 1}" if is_repeated or not name else name).strip()


def open_files(
    paths: Sequence[Path], options: InputOptions, scratch: Scratch, notes: list[str]
) -> list[TimelineFile]:
    """Open one machine's files, in order."""
    files = []
    name_times = [parse_name_time(path.name, options.timezone) for path in paths]
    has_dated_names = len({*name_times} - {None}) == len(paths) > 1
    for path, name_time in zip(paths, name_times, strict=True):
        if path.is_dir():
            files += _open_directory(path, options, scratch, notes)
            continue
        recording = open_recording(path, options, scratch)
        recording.check_options()
        start = recording.start or (name_time if has_dated_names else None)
        is_snapshot = len(paths) > 1 and bool(options.every) and _is_snapshot(recording, options)
        files.append(TimelineFile(recording, start, is_snapshot))
    return files


def _list_names(path: Path) -> list[str]:
    absolute = path.resolve() if path.name in ("", "..") else path.absolute()
    # The last part of 2004.02.12.10.32.39 is not an extension.
    stem = absolute.name if absolute.is_dir() or absolute.suffix[1:].isdigit() else absolute.stem
    return [stem, f"{absolute.parent.name}/{stem}", absolute.name, str(absolute)]


def _open_directory(
    directory: Path, options: InputOptions, scratch: Scratch, notes: list[str]
) -> list[TimelineFile]:
    paths, recordings, errors = list_recordings(directory), [], []
    for path in paths:
        try:
            recording = open_recording(path, options, scratch, is_in_directory=True)
            recording.check_options("--start" if parse_name_time(path.name) else "")
            recordings.append(recording)
        except InputError as error:
            errors.append(error)
            if len(errors) >= 20 and not recordings:
                break
    if len(errors) > len(recordings):
        raise errors[0]
    notes += [f"skipped {error.cause}" for error in errors]
    starts = _find_starts(recordings, options)
    if not (options.every or starts or None not in map(get_time_of_day, recordings)):
        if len(recordings) > 1 and not options.cuts:
            notes.append(
                f"{directory}: the files have no timestamps, so they follow each other without a "
                "pause. If they are snapshots, give their interval with --every"
            )
        return [TimelineFile(recording, None, False) for recording in recordings]
    if not options.cuts:  # a short cut is still a cut
        recordings = _select_similar(recordings, notes)
    files = {
        item.path: TimelineFile(item, starts.get(item.path), _is_snapshot(item, options))
        for item in sorted(recordings, key=lambda item: starts.get(item.path, 0))
    }
    # A skipped snapshot still occupies its interval.
    patterns, missing_count = {re.sub("[0-9]+", "0", path.name) for path in files}, 0
    for path in paths:
        if path in files:
            files[path].missing_count, missing_count = missing_count, 0
        else:
            missing_count += re.sub("[0-9]+", "0", path.name) in patterns
    return list(files.values())


def _find_starts(recordings: list[Recording], options: InputOptions) -> dict[Path, int]:
    """Return the times from the files' clocks, or else from their names, if all are distinct."""
    by_clock = {r.path: r.start for r in recordings if "--start" not in r.missing_options}
    by_name = {r.path: parse_name_time(r.path.name, options.timezone) for r in recordings}
    for times in (by_clock, by_name):
        starts = {path: time for path, time in times.items() if time is not None}
        if len(set(starts.values())) == len(recordings):
            return starts
    return {}


def _select_similar(recordings: list[Recording], notes: list[str]) -> list[Recording]:
    """Skip a truncated snapshot, and another kind of file, such as a temperature log."""
    names = [tuple(channel.name for channel in recording.channels) for recording in recordings]
    typical_names = Counter(names).most_common(1)[0][0]
    length, count = Counter(map(_get_length, recordings)).most_common(1)[0]
    min_length = length if count > len(recordings) / 2 and length <= MAX_SAMPLES else MIN_SAMPLES
    selected = []
    for recording, channel_names in zip(recordings, names, strict=True):
        if not set(channel_names) & set(typical_names):
            notes.append(f"skipped {recording.path}: its channels differ from the other files'")
        elif (actual := _get_length(recording)) < 0.9 * min_length <= length:
            notes.append(f"skipped {recording.path}: truncated at {actual:,} samples")
        else:
            selected.append(recording)
    return selected or recordings


def _get_length(recording: Recording) -> int:
    return max(channel.values.length for channel in recording.channels)


def _is_snapshot(recording: Recording, options: InputOptions) -> bool:
    """Return whether a file that has its own time is one window. A cut needs several."""
    return _get_length(recording) <= MAX_SAMPLES and not options.cuts
