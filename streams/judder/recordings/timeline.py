"""Splits one machine's files into windows, and positions the files in time."""

from dataclasses import dataclass, field
from statistics import median_high, median_low
from typing import NamedTuple

import numpy as np

from judder.errors import InputError
from judder.recordings.clock import Segment
from judder.recordings.options import InputOptions
from judder.recordings.recording import Channel, Recording
from judder.records.limits import MAX_SAMPLES, MIN_SAMPLES
from judder.records.machine_settings import MachineSettings
from judder.records.times import DAY, MAX_TIME, MIN_TIME, format_time

DEFAULT_WINDOW, _MAX_DEFAULT_WINDOW = 4096, 131_072
_REVOLUTIONS = 20
_VELOCITY_SECONDS = 0.32  # three cycles of 10 Hz, where the band of ISO 20816 begins
_CUTTING_REVOLUTIONS, _CUTTING_SECONDS = 16, 0.2  # enough for chatter, and for velocity
_WINDOWS_PER_CUT, _LONG_CUT_SECONDS = 160, 0.6  # a longer window would blur a breakage


class Windowing(NamedTuple):
    """The windows of one channel of one file."""

    channel: Channel
    window: int  # samples
    segments: list[Segment]  # each contains at least one window

    @property
    def window_count(self) -> int:
        return sum(segment.length // self.window for segment in self.segments)

    @property
    def end(self) -> int:
        return self.segments[-1].offset + self.channel.get_duration(self.segments[-1].length)


@dataclass
class TimelineFile:
    recording: Recording
    declared_start: int | None  # from its clock or its name
    is_snapshot: bool
    missing_count: int = 0  # skipped snapshots before it
    start: int = 0
    is_undated: bool = False  # so that its modification time is used
    cut_name: str | None = None
    windowings: list[Windowing] = field(default_factory=list)


def choose_default_window(channel: Channel, settings: MachineSettings, is_single_cut: bool) -> int:
    """Return the power of two, from 4096, that holds 20 revolutions and suffices for velocity.

    For a cutting machine it is as short as possible, to separate a cut's entry and exit. A long
    cut gets longer windows if the channel `is_single_cut`, because its cost is per window.
    """
    rpm = _estimate_rpm(channel, settings) or np.inf
    seconds = max(_REVOLUTIONS * 60 / rpm, _VELOCITY_SECONDS * (channel.unit != "raw"))
    window = DEFAULT_WINDOW
    if settings.kind == "cutting":
        seconds, window = max(_CUTTING_REVOLUTIONS * 60 / rpm, _CUTTING_SECONDS), MIN_SAMPLES
        if is_single_cut and channel.rate:
            cut_seconds = channel.values.length / channel.rate
            seconds = max(seconds, min(cut_seconds / _WINDOWS_PER_CUT, _LONG_CUT_SECONDS))
    while window < min(seconds * (channel.rate or 0), _MAX_DEFAULT_WINDOW):
        window *= 2
    return window


def choose_longest_window(channel: Channel) -> int:
    """Return the longest window that divides the channel's typical segment evenly."""
    lengths = [part.length for part in channel.split_segments() if part.length >= MIN_SAMPLES]
    length = median_high(lengths or [MIN_SAMPLES])
    return length // -(-length // MAX_SAMPLES)


def split_channel(
    file: TimelineFile, channel: Channel, options: InputOptions, default_window: int
) -> Windowing:
    segments, path = channel.split_segments(options.every), file.recording.path
    longest, has_bursts = max(segment.length for segment in segments), channel.column.restarts
    is_snapshot = file.is_snapshot or channel.column.snapshot_length
    is_unsplit = is_snapshot and longest <= MAX_SAMPLES
    window = options.window or (longest if is_unsplit else default_window)
    if longest < max(MIN_SAMPLES, options.window or 0):
        suffix = " between gaps" * (len(segments) > 1 and not channel.column.snapshot_length)
        raise InputError(
            f"{path}: {channel.name} is too short: it has {longest:,} samples{suffix}, and a "
            f"window needs {options.window or MIN_SAMPLES:,}",
            "Give a smaller --window." if longest >= MIN_SAMPLES else "Record for longer.",
        )
    typical = median_low(segment.length for segment in segments if segment.length >= MIN_SAMPLES)
    if window > (typical if has_bursts and not options.window else longest):
        window = typical
    if has_bursts and (count := sum(segment.length < window for segment in segments)):
        note = f"{count:,} burst(s) shorter than the window of {window:,} samples are skipped"
        file.recording.notes.append(note)
    segments = [segment for segment in segments if segment.length >= window]
    if options.every and not (is_snapshot or options.cuts):
        starts = (s.start + i for s in segments for i in range(0, s.length - window + 1, window))
        segments = [Segment(start, window, i * options.every) for i, start in enumerate(starts)]
    duration = channel.get_duration(segments[0].length)
    if options.every and duration > options.every * 1.001:
        cause = f"{path}: the windows last {duration / 1e9:.4g} s, which is longer than --every"
        raise InputError(cause, "Check --every and --rate.")
    if file.declared_start is not None and channel.start is not None and not file.is_snapshot:
        delay = max(channel.start - file.declared_start, 0)
        segments = [segment._replace(offset=segment.offset + delay) for segment in segments]
    return Windowing(channel, window, segments)


def get_time_of_day(recording: Recording) -> int | None:
    clock = recording.channels[0].auxiliary.clock
    return clock.time_of_day if clock else None


def assign_start_times(files: list[TimelineFile], options: InputOptions) -> None:
    """Set each file's `start`. It keeps its own time, unless its windows would be out of order."""
    end = next_start = last_window = 0  # on an axis where the first file starts at 0
    origin: int | None = None  # the time of that axis's 0
    midnight: int | None = None
    for index, file in enumerate(files):
        file.start = next_start + (file.missing_count * (options.every or 0) if index else 0)
        if file.declared_start is not None and not (options.every and origin is not None):
            origin = file.declared_start - next_start if origin is None else origin
            file.start = file.declared_start - origin
        elif (time_of_day := get_time_of_day(file.recording)) is not None and not options.every:
            midnight = next_start - time_of_day if midnight is None else midnight
            midnight += DAY * (midnight + time_of_day < next_start - DAY // 2)
            file.start = midnight + time_of_day
        if index and file.start <= last_window:
            file.start = next_start
            file.recording.notes.append("its time is not after the previous file, so it follows it")
        parts = file.windowings
        end = next_start = file.start + max(part.end for part in parts)
        last_window = file.start + max(p.end - p.channel.get_duration(p.window) for p in parts)
        if options.every:
            last_offset = 0 if options.cuts else max(part.segments[-1].offset for part in parts)
            next_start = file.start + last_offset + options.every
    origin = origin if options.start is None else options.start
    if origin is None:
        origin, files[-1].is_undated = files[-1].recording.path.stat().st_mtime_ns - end, True
    if origin < MIN_TIME or origin + end >= MAX_TIME:
        start = f"start at {format_time(origin)} and " if 0 <= origin < MAX_TIME else ""
        raise InputError(
            f"{files[0].recording.path}: the recording would {start}not lie between 2000 and 2200",
            "Give the first sample's time with --start, and check --rate and --every.",
        )
    for file in files:
        file.start += origin


def _estimate_rpm(channel: Channel, settings: MachineSettings) -> float | None:
    if channel.tachometer and channel.rate:
        interval = np.median(np.diff(channel.tachometer.find_pulses(channel.values.length)))
        return float(60 * channel.rate / interval / settings.pulses_per_turn)
    if not channel.rpm and channel.auxiliary.rpm:
        speeds = abs(np.concatenate([block[::64] for block in channel.auxiliary.rpm.iter_blocks()]))
        if (speeds > 0).any():
            return float(np.percentile(speeds[speeds > 0], 75))
    return channel.rpm or settings.rpm or (settings.rpm_range or [None])[0]
