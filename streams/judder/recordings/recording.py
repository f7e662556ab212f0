"""Opens one file as vibration channels, each with a rate, a unit and its gaps."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from judder.errors import InputError
from judder.recordings.auxiliary import AuxiliaryColumns, Tachometer, find_auxiliary_columns
from judder.recordings.clock import Clock, Segment, round_rate
from judder.recordings.columns import Array, Column, Values
from judder.recordings.formats import ReadRequest, read_contents
from judder.recordings.messages import prefix_errors
from judder.recordings.options import InputOptions
from judder.recordings.scratch import Scratch
from judder.recordings.selection import classify_columns, sanitize_name, select_channels
from judder.recordings.units import get_chunk_unit, parse_vibration_unit
from judder.records.limits import MAX_NAME_LENGTH, MAX_RATE, MAX_SENSORS, MIN_RATE, MIN_SAMPLES
from judder.records.plausibility import MAX_AMPLITUDES
from judder.records.times import MAX_TIME, MIN_TIME, SECOND, format_duration
from judder.records.units import UNITS


@dataclass
class Channel:
    name: str
    column: Column
    auxiliary: AuxiliaryColumns
    rate: float | None
    file_unit: str | None  # of the values times the scale in the column's metadata
    unit: str  # a chunk's unit, which is that of the values times `scale`
    scale: float
    start: int | None
    rpm: float | None
    regime: str | None
    tachometer: Tachometer | None

    @property
    def values(self) -> Values:
        return self.column.values

    def split_segments(self, every: int | None = None) -> list[Segment]:
        length, width, clock = self.values.length, self.column.snapshot_length, self.auxiliary.clock
        if self.column.restarts and self.rate and not (width and every):
            clock = Clock(SECOND / self.rate, 0, 0, self.column.restarts, tick=1)
        elif width:
            return [Segment(i * width, width, i * (every or 0)) for i in range(length // width)]
        if clock and self.rate:
            return clock.split_segments(length, self.rate)
        return [Segment(0, length, 0)]

    def get_duration(self, sample_count: int) -> int:
        assert self.rate is not None
        return round(sample_count * SECOND / self.rate)


@dataclass
class Recording:
    path: Path
    notes: list[str]  # what was skipped or assumed
    channels: list[Channel] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # about the sampling
    missing_options: dict[str, InputError] = field(default_factory=dict)
    sampling_error: InputError | None = None  # which no option corrects

    @property
    def start(self) -> int | None:
        return min((c.start for c in self.channels if c.start is not None), default=None)

    def check_options(self, *optional: str) -> None:
        """Raise if the file cannot be scored, unless it only lacks `optional` options."""
        errors = [error for option, error in self.missing_options.items() if option not in optional]
        if errors := errors or list(filter(None, [self.sampling_error])):
            causes, fixes = (error.cause for error in errors), (error.fix for error in errors)
            raise InputError(f"{self.path}: {', and '.join(causes)}", " ".join(fixes))


@np.errstate(all="ignore")  # a file may contain any number
def open_recording(
    path: Path, options: InputOptions, scratch: Scratch, *, is_in_directory: bool = False
) -> Recording:
    has_snapshot_rows = bool(options.every) and not is_in_directory
    with prefix_errors(path):
        contents = read_contents(ReadRequest(path, scratch, options, has_snapshot_rows))
        recording = Recording(path, contents.notes)
        columns = classify_columns(contents, options, scratch)
        signals = select_channels(columns, options, recording.notes)
        tachometer = next((Tachometer(c.values) for c in columns if c.role == "tachometer"), None)
        if tachometer and len(tachometer.find_pulses(1)) < 3:
            fix = "Name the channel with the tachometer's waveform. A speed in rpm needs no option."
            raise InputError(f"--tacho {options.tacho!r} has no train of pulses", fix)
        cache: dict[object, AuxiliaryColumns] = {}  # reading a clock scans its complete column
        for signal in signals:
            key = (signal.group, signal.values.length, *(signal.clocks or ()))
            cache[key] = cache.get(key) or find_auxiliary_columns(signal, columns)
            channel = _build_channel(signal, cache[key], tachometer, options, recording.notes)
            recording.channels.append(channel)
            _check_sampling(channel, options, recording)
    for date in (item.metadata.ambiguous_date for item in columns):
        if date and options.start is None:
            cause = f"in the date {date} either number could be the month"
            recording.missing_options["--start"] = InputError(cause, "Give the start with --start.")
    if len(signals) > MAX_SENSORS:
        recording.missing_options["--channel"] = InputError(
            f"the file has {len(signals)} channels, and a machine may have {MAX_SENSORS}",
            "Select some with --channel. If each row is a window, give --every.",
        )
    if any(c.start is not None and not MIN_TIME <= c.start < MAX_TIME for c in recording.channels):
        recording.notes.append("the file's clock is not between 2000 and 2200, and is ignored")
        for channel in recording.channels:
            channel.start = None
    recording.notes = list(dict.fromkeys(recording.notes))
    recording.warnings = list(dict.fromkeys(recording.warnings))
    return recording


def _build_channel(
    signal: Column,
    auxiliary: AuxiliaryColumns,
    tachometer: Tachometer | None,
    options: InputOptions,
    notes: list[str],
) -> Channel:
    metadata, file_unit = signal.metadata, parse_vibration_unit(signal.unit) or signal.unit
    if options.unit and get_chunk_unit(file_unit)[0] != "raw" and file_unit != options.unit:
        notes.append(f"--unit {options.unit} overrides the file's {file_unit}")
    unit, factor = get_chunk_unit(options.unit or file_unit)
    scale = (metadata.scale or 1.0) * factor * options.scale
    limit = MAX_AMPLITUDES.get(UNITS[unit][0], np.inf) / abs(scale * UNITS[unit][1])
    # If typical samples approach the limit, the unit is wrong, which `inspect` reports instead.
    if limit < np.inf and np.median(np.nan_to_num(abs(signal.read_head()))) < limit / 20:
        signal.values = signal.values.map(_mask_error_codes, limit)
    return Channel(
        signal.name,
        signal,
        auxiliary,
        _resolve_rate(signal, auxiliary.clock, options.rate, notes),
        file_unit,
        unit,
        scale,
        auxiliary.start or metadata.start,
        options.rpm or metadata.rpm,
        options.regime or sanitize_name((metadata.regime or "")[:MAX_NAME_LENGTH]) or None,
        tachometer,
    )


def _mask_error_codes(samples: Array, limit: float) -> Array:
    if not len(samples) or -limit < float(samples.min()) <= float(samples.max()) < limit:
        return samples
    return np.where(np.abs(samples.astype(float)) < limit, samples, np.nan)


def _resolve_rate(
    signal: Column, clock: Clock | None, option: float | None, notes: list[str]
) -> float | None:
    """Return a channel's rate. The `--rate` `option` and a declared rate are those of the rows."""
    measured, declared = clock.rate if clock else None, signal.metadata.rate
    if signal.stride > 1:
        declared = declared and (measured or round_rate(declared / signal.stride, 1e-3))
        option = option and (measured or round_rate(option / signal.stride, 1e-3))
    if clock and measured and declared and abs(measured / declared - 1) > 0.01 + clock.precision:
        if clock.is_unit_assumed:
            clock.tick = measured = None
        elif not option:
            cause = f"the file declares {declared:,.6g} Hz, but its times give {measured:,.6g} Hz"
            raise InputError(cause, "Give the true rate with --rate.")
    rate = declared or measured
    if option and rate and abs(rate / option - 1) > 0.01:
        notes.append(f"--rate {option:g} overrides the file's {rate:,.6g} Hz")
        if clock:
            clock.tick = None
    elif clock and clock.is_unit_assumed and not (option or declared):
        notes.append(f"the time column has no unit; in seconds, it gives {rate:,.6g} Hz")
    return option or rate


def _check_sampling(channel: Channel, options: InputOptions, recording: Recording) -> None:
    """Add the missing options and the warnings that follow from the channel's clock."""
    clock, rate, column = channel.auxiliary.clock, channel.rate, channel.column
    if (width := column.snapshot_length) and not (options.every or column.restarts):
        recording.missing_options["--every"] = InputError(
            f"the array of {channel.values.length // width:,} × {width:,} has too many channels",
            "If each row is a window, give their interval, such as --every 10s.",
        )
    if rate is None:
        cause = "the file does not declare its sample rate"
        if clock:
            cause = (
                f"the time column has no unit: steps of {clock.step:.4g} are {1 / clock.step:,.4g} "
                f"Hz in seconds, {1e3 / clock.step:,.5g} Hz in milliseconds and "
                f"{1e6 / clock.step:,.0f} Hz in microseconds"
            )
        recording.missing_options["--rate"] = InputError(cause, "Give the rate in Hz with --rate.")
    elif not MIN_RATE <= rate <= MAX_RATE:
        recording.missing_options["--rate"] = InputError(
            f"the sample rate is {rate:.4g} Hz, which is impossible for a waveform",
            "If the file is a trend table, name a level, as in --column velocity_rms=NAME. "
            "Otherwise give the rate in Hz with --rate.",
        )
    if clock and clock.jitter > 0.3:
        recording.warnings.append(
            f"the sampling is uneven (steps vary by {clock.jitter:.0%}); it is read as even, so "
            "high frequencies may be blurred"
        )
    if count := len(column.restarts):
        recording.notes.append(f"the file has {count + 1:,} bursts, each with its own start time")
    elif clock and (count := len(clock.breaks)):
        segments = channel.split_segments()
        lost = segments[-1].offset - channel.get_duration(segments[-1].start) if rate else 0
        total = f", {format_duration(lost)} in all" if lost > 0 else ""
        recording.warnings.append(
            f"the time column has {count:,} gap{'s' * (count > 1)}{total}, the first after sample "
            f"{clock.breaks[0][0]:,}; no window spans a gap"
        )
        longest = max(segment.length for segment in segments)
        if longest < MIN_SAMPLES <= column.values.length:
            recording.sampling_error = InputError(
                f"the logger's pauses split {channel.name} into runs of at most {longest} samples, "
                f"which are too short for a window of {MIN_SAMPLES}",
                "Make the logger sample without pauses, for example by buffering while it writes.",
            )
