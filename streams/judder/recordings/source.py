"""Recordings as chunks, in time order and in bounded memory."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import starmap
from operator import attrgetter
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from judder.errors import InputError
from judder.recordings import timeline
from judder.recordings.columns import Values
from judder.recordings.machines import assign_cut_names, group_paths_by_machine, open_files
from judder.recordings.options import InputOptions
from judder.recordings.recording import Channel
from judder.recordings.scratch import Scratch
from judder.recordings.timeline import TimelineFile, Windowing
from judder.records.chunk import Chunk
from judder.records.limits import MAX_SAMPLES
from judder.records.plant import Plant

_BUFFERED_SAMPLES = 1 << 21  # for all channels together
_GET_TIME = attrgetter("time")
_ZEROS = memoryview(bytes(4 * MAX_SAMPLES))
_INVALID_SAMPLE = "a sample that is empty, flagged as bad, out of range or not a finite number"


class Source:
    """The chunks of some recordings, which can be iterated over more than once."""

    def __init__(
        self, machines: dict[str, list[TimelineFile]], options: InputOptions, notes: list[str]
    ) -> None:
        self._machines, self._options, self._notes = machines, options, notes
        self._files = [(machine, file) for machine, files in machines.items() for file in files]
        self._skipped_counts: Counter[tuple[Path, str]] = Counter()
        channel_count = sum(max(len(f.windowings) for f in files) for files in machines.values())
        self._block_length = _BUFFERED_SAMPLES // max(channel_count, 2)
        self.machines = list(machines)
        self.undated = [file.recording.path for _, file in self._files if file.is_undated]
        self.total = sum(part.window_count for _, file in self._files for part in file.windowings)

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed, which is complete once the chunks have been read."""
        paths: dict[str, list[Path]] = {}
        for _, file in self._files:
            for note in file.recording.notes + file.recording.warnings:
                paths.setdefault(note, []).append(file.recording.path)
        for (path, name), count in self._skipped_counts.items():
            windows = "1 window was" if count == 1 else f"{count:,} windows were"
            paths.setdefault(f"{windows} skipped in {name}, for {_INVALID_SAMPLE}", []).append(path)
        return self._notes + [
            f"{first}{f' and {len(others):,} more' if others else ''}: {note}"
            for note, (first, *others) in paths.items()
        ]

    def __iter__(self) -> Iterator[Chunk]:
        self._skipped_counts.clear()
        yield from heapq.merge(*starmap(self._iter_files, self._machines.items()), key=_GET_TIME)
        if self._skipped_counts.total() == self.total:
            cause = f"{next(iter(self._skipped_counts))[0]}: every window has {_INVALID_SAMPLE}"
            raise InputError(cause, "Try a smaller --window, or another --channel.")

    def group_chunks_by_file(self) -> dict[str, Iterator[Chunk]]:
        return {str(f.recording.path): self._iter_files(machine, [f]) for machine, f in self._files}

    def build_silent_chunks(self) -> list[Chunk]:
        """Return a chunk of zeros for each channel of each file, with its rate, unit and length."""
        return [
            Chunk(machine, channel.name, file.start, channel.rate or 0, channel.unit, _ZEROS[:size])
            for machine, file in self._files
            for channel, size in ((part.channel, 4 * part.window) for part in file.windowings)
        ]

    def _iter_files(self, machine: str, files: list[TimelineFile]) -> Iterator[Chunk]:
        for file in files:
            streams = (self._iter_chunks(machine, file, part) for part in file.windowings)
            yield from heapq.merge(*streams, key=_GET_TIME)

    def _iter_chunks(
        self, machine: str, file: TimelineFile, windowing: Windowing
    ) -> Iterator[Chunk]:
        channel, window, _ = windowing
        assert channel.rate is not None
        speeds = None if self._options.rpm else channel.auxiliary.rpm
        for start, offsets in _iter_runs(windowing, max(self._block_length // window, 1)):
            count = len(offsets)
            samples = channel.values.read(start, start + count * window).reshape(count, window)
            dtype = "i2" if samples.dtype == np.int16 else "f4"
            with np.errstate(all="ignore"):
                samples = samples.astype(f"<{dtype}", copy=False)
                rpms = _average_windows(speeds, start, count, window)
                temperatures = _average_windows(channel.auxiliary.temperature, start, count, window)
            is_finite = np.isfinite(samples).all(axis=1).tolist()
            for index, (offset, rpm) in enumerate(zip(offsets, rpms, strict=True)):
                if not is_finite[index]:
                    self._skipped_counts[file.recording.path, channel.name] += 1
                    continue
                yield Chunk(
                    machine,
                    channel.name,
                    file.start + offset,
                    channel.rate,
                    channel.unit,
                    samples[index].tobytes(),
                    dtype,
                    channel.scale,
                    channel.rpm if rpm is None else abs(rpm),
                    channel.regime,
                    temperatures[index],
                    pulses=_find_pulse_times(channel, start + index * window, window),
                    cut=file.cut_name,
                )


def read_chunks(
    paths: Iterable[Path | str],
    options: InputOptions,
    model_window: int | None = None,
    plant: Plant | None = None,
    *,
    use_longest_window: bool = False,
) -> Source:
    """Open files and directories. An invalid one raises `InputError` before the first chunk."""
    scratch, machines, notes = Scratch(), {}, list[str]()
    for machine, group in group_paths_by_machine(list(map(Path, paths)), options.machine).items():
        machines[machine] = files = open_files(group, options, scratch, notes)
        settings = (plant or Plant()).get_settings(machine)
        if options.cuts:
            settings = replace(settings, kind="cutting")
            assign_cut_names(files)
        # A sensor has one window length in all files, so that one baseline serves them.
        windows: dict[tuple[str, float | None], int] = {}
        for file in files:
            for channel in file.recording.channels:
                key = (channel.name, channel.rate and round(np.log(channel.rate), 1))
                if use_longest_window:
                    windows[key] = timeline.choose_longest_window(channel)
                elif key not in windows:
                    default = timeline.choose_default_window(channel, settings, options.cuts)
                    windows[key] = model_window or default
                file.windowings.append(timeline.split_channel(file, channel, options, windows[key]))
        timeline.assign_start_times(files, options)
    return Source(machines, options, notes)


def _iter_runs(windowing: Windowing, max_count: int) -> Iterator[tuple[int, list[int]]]:
    """Yield runs of adjacent windows, as their first sample and each window's time offset."""
    (channel, window, segments), start, offsets = windowing, 0, list[int]()
    for segment in segments:
        for index in range(0, segment.length - window + 1, window):
            if len(offsets) == max_count or segment.start + index != start + len(offsets) * window:
                if offsets:
                    yield start, offsets
                start, offsets = segment.start + index, []
            offsets.append(segment.offset + channel.get_duration(index))
    yield start, offsets


def _find_pulse_times(channel: Channel, start: int, window: int) -> tuple[float, ...] | None:
    """Return the tachometer's pulses, in seconds since the window's first sample."""
    if channel.tachometer is None or channel.rate is None:
        return None
    positions = channel.tachometer.find_pulses(channel.values.length, start, start + window) - start
    clock = channel.auxiliary.clock
    if channel.column.snapshot_length or channel.column.restarts or (clock and clock.breaks):
        positions = positions[(positions >= 0) & (positions < window)]  # others may lie past a gap
    return tuple((positions / channel.rate).tolist()) or None


def _average_windows(
    values: Values | None, start: int, count: int, window: int
) -> list[float | None]:
    """Return each window's mean. A slow column often has a value in only some rows."""
    if values is None:
        return [None] * count
    rows = values.read(start, start + count * window).reshape(count, window)
    means = np.nansum(rows, axis=1) / np.isfinite(rows).sum(axis=1)
    return [mean if mean == mean else None for mean in means.tolist()]
