"""Layouts in which a channel is not one column on its table's time axis.

A channel may have its own time column or rows, be wrapped into several columns, or be stored as
separate bursts, in groups or in rows.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, groupby, pairwise

import numpy as np

from judder.recordings.auxiliary import find_auxiliary_columns
from judder.recordings.classifier.vocabulary import LOCATION, TIME
from judder.recordings.clock import parse_epoch
from judder.recordings.columns import Column, Columns, Values, concatenate_values
from judder.recordings.directories import parse_name_time
from judder.recordings.scratch import Scratch
from judder.records.limits import MAX_SAMPLES, MIN_SAMPLES
from judder.records.times import SECOND

# The words that number a burst, in the name of a group or of the channel.
_BURST_NUMBER = re.compile(
    r"(?i)(?<![a-z])(burst|run|seg|segment|capture|rec|record|recording|meas|measurement|messung|"
    r"snapshot|snap|block|trigger|event|shot|acq|acquisition|sweep|scan|sheet|group|untitled|"
    r"data|dataset|log|hour|day|test|trial|take|set|window|waveform|t)s?[\W_]*(\d+|$)|^[\W\d_]+$"
)
# A route measures one location after another, so these numbers identify a machine or a sensor.
_LOCATION_NUMBER = re.compile(
    rf"(?i:(?<![a-z])({LOCATION}|sensor|accel\w*|acc|ch|channel|axis|node|device|dev|mod|point|pos|"
    r"position|location|station)s?(?![a-z]))|(?<![A-Za-z])[A-Z]{1,3}-?\d"
)
_PART_OF_DAY = re.compile("(?i)morning|noon|midday|afternoon|evening|night")
_TIME_OF_DAY = re.compile(r"(?<!\d)\d\d?[:h-]\d\d(?:[:m-]\d\d)?(?!\d)|(?<!\d)\d\d?h\b")


def assign_time_columns(labels: list[str], time_indices: list[int]) -> list[list[int]]:
    """Return the indices of each column's time columns.

    A time column belongs to the columns that it names, as `DE time` does. Otherwise, adjacent time
    columns belong to the columns after them, or before them if the table ends with one.
    """
    if len(time_indices) < 2:
        return [time_indices] * len(labels)
    tokens = [set(re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", text).lower())) for text in labels]
    names = {i: {w for w in tokens[i] if not re.fullmatch(f"{TIME}|m?s", w)} for i in time_indices}
    pairs = groupby(enumerate(time_indices), key=lambda pair: pair[1] - pair[0])
    runs, result = [[index for _, index in run] for _, run in pairs], []
    for index in range(len(labels)):
        if time_indices[-1] == len(labels) - 1 and time_indices[0] > 0:
            run = next(run for run in runs if run[-1] >= index)
        elif time_indices[-1] == len(labels) - 1 and len(runs) == 2:
            run = time_indices  # a single block of channels, with a second clock after it
        else:
            run = next((run for run in reversed(runs) if run[0] <= index), runs[0])
        result.append([i for i, name in names.items() if name and name <= tokens[index]] or run)
    return result


def apply_layouts(columns: Columns, scratch: Scratch, notes: list[str]) -> Columns:
    """Give each signal its own time columns and only its own rows, and join wrapped waveforms."""
    result = []
    for _, items in groupby(columns, key=lambda item: (item.group, item.values.length)):
        table = list(items)
        time_indices = [index for index, item in enumerate(table) if item.role == "time"]
        assigned = assign_time_columns([item.label for item in table], time_indices)
        signals = [item for item in table if item.role == "signal" and not item.snapshot_length]
        for item, indices in zip(table, assigned, strict=True):
            if item in signals:
                item.clocks = [table[i] for i in indices] if indices != time_indices else None
                _remove_empty_rows(item, [table[index] for index in indices], scratch)
        if merged := _join_wrapped(signals):
            notes.append(f"{len(signals)} pairs of time and value columns are one waveform")
            table = [merged, *(item for item in table if item not in signals)]
        result += table
    return result


def _remove_empty_rows(signal: Column, times: Columns, scratch: Scratch) -> None:
    """Compact a channel that is slower than its table, or shorter than the other channels."""
    values = signal.values
    indices = np.flatnonzero(np.isfinite(values.read_head()))
    steps = np.diff(indices)
    is_slower = len(steps) >= 8 and np.mean(steps > 1) > 0.15 and np.ptp(steps) < MIN_SAMPLES
    is_slower = is_slower and np.mean(abs(steps - np.median(steps)) <= 1) > 0.98
    is_shorter = signal.clocks and np.isnan(values.read(values.length - 1, values.length))[0]
    if not len(indices) or not (is_shorter or (is_slower and (times or not np.ptp(steps)))):
        return
    mask = values if is_slower else times[0].values

    def compact(column: Column) -> Values:
        blocks = zip(column.values.iter_blocks(), mask.iter_blocks(), strict=True)
        return scratch.store_blocks(block[np.isfinite(flags)] for block, flags in blocks)

    signal.clocks = [replace(time, values=compact(time)) for time in times]
    signal.values, signal.stride = compact(signal), float(steps.mean()) if is_slower else 1


def _join_wrapped(signals: Columns) -> Column | None:
    """Join pairs of columns whose times together form one evenly spaced axis."""
    clocks = [signal.clocks[0] for signal in signals if signal.clocks]
    names = {(re.sub(r"[\W\d_]+", "", signal.name).lower(), signal.unit) for signal in signals}
    is_short = sum(signal.values.length for signal in signals) <= 20 * MAX_SAMPLES
    if not (len(clocks) == len(signals) > 1 and len(names) == 1 and is_short):
        return None
    parts = [clock.values.read_all() for clock in clocks]
    if len({part.dtype.kind in "mM" and part.dtype for part in parts}) > 1:
        return None
    order = np.argsort(times := np.concatenate(parts), kind="stable")
    steps = np.diff(times[order]).astype(float)
    # Numbered channels with interleaved times come from a multiplexer.
    has_equal_labels = len({re.sub(r"\.\d+$", "", signal.label) for signal in signals}) == 1
    is_continuous = np.all(np.diff(order) == 1) or (has_equal_labels and np.all(steps > 0))
    if not (is_continuous and steps.max() < 3 * steps.mean()):
        return None
    samples = np.concatenate([signal.values.read_all() for signal in signals])[order]
    clock = replace(clocks[0], values=Values.from_array(times[order]))
    return replace(signals[0], values=Values.from_array(samples), clocks=[clock])


def join_bursts(columns: Columns, timezone: str | None) -> Columns:
    """Join columns whose paths differ only in a burst's number or time.

    They must agree in rate and unit, and each must start after the previous one has ended.
    """
    groups: dict[str, Columns] = defaultdict(list)
    series: dict[tuple[tuple[str, ...], str, str | None], Columns] = defaultdict(list)
    for item in columns:
        groups[item.group].append(item)
        if item.role != "time" and not item.snapshot_length:
            series[_get_path_pattern(item), item.role, item.unit].append(item)
    for item in columns:
        if item.snapshot_length:
            _describe_snapshots(item, item.snapshot_length, groups[item.group])
    replacements: dict[Column, Columns] = {}
    for (pattern, _, _), bursts in series.items():
        if len(bursts) > 1 and (joined := _join_series(pattern, bursts, groups, timezone)):
            replacements |= {item: [] for item in bursts} | {bursts[0]: joined}
    for members in groups.values():  # the times of joined bursts are now in their restarts
        remaining = [item for item in members if item not in replacements]
        if len(remaining) < len(members) and all(item.role == "time" for item in remaining):
            replacements |= {item: [] for item in remaining}
    return [result for item in columns for result in replacements.get(item, [item])]


def _get_path_pattern(item: Column) -> tuple[str, ...]:
    """Return the groups and the name, with `*` for a burst's number or time."""
    groups = [_PART_OF_DAY.sub("0", part) for part in item.group.split("/")]
    parts = []
    for index, part in enumerate((*groups, item.name)):
        is_time = parse_name_time(part) or _TIME_OF_DAY.search(part)
        masked = part if is_time else _BURST_NUMBER.sub(r"\1*", part)
        is_numbered = masked == part and index < len(groups) and not _LOCATION_NUMBER.search(part)
        parts.append(re.sub(r"\d+", "*", part) if is_time or is_numbered else masked)
    return tuple(parts)


def _join_series(
    pattern: tuple[str, ...], bursts: Columns, groups: dict[str, Columns], timezone: str | None
) -> Columns | None:
    starts, restarts, rates = {}, {}, []
    for item in bursts:
        clock, start, _, _ = find_auxiliary_columns(item, groups[item.group][:256])
        start = start or item.metadata.start
        if not (start := start or parse_name_time(f"{item.group} {item.label}", timezone)):
            return None
        rates.append(rate := item.metadata.rate or (clock and clock.rate) or 0)
        gaps = clock.split_segments(item.values.length, rate)[1:] if clock and rate else []
        starts[item], restarts[item] = start, item.restarts or [(g.start, g.offset) for g in gaps]
    rate, origin = float(np.median(rates)), min(starts.values())
    columns = sorted(bursts, key=starts.__getitem__)
    if max(rates) > 1.01 * min(rates) or any(
        starts[second] - starts[first] <= (0.9 * first.values.length * SECOND / rate if rate else 0)
        for first, second in pairwise(columns)
    ):
        return None
    path, name = [part for part in pattern[:-1] if "*" not in part], bursts[0].name
    if len({item.name for item in bursts}) > 1:
        name = path.pop() if path and path[-1] else pattern[-1].partition("*")[0].strip(" _-")
    metadata = replace(columns[0].metadata, rate=rate or None, start=origin, scale=None, rpm=None)
    values = concatenate_values([c.values.map(np.multiply, c.metadata.scale or 1) for c in columns])
    joined = replace(bursts[0], label=name, name=name, values=values, metadata=metadata)
    joined.group, joined.clocks = "/".join(path), None
    first_samples = accumulate((item.values.length for item in columns), initial=0)
    joined.restarts = [
        (first_sample + sample, float(starts[item] - origin + offset))
        for first_sample, item in zip(first_samples, columns, strict=False)
        for sample, offset in [(0, 0), *restarts[item]]
    ][1:]
    if joined.role != "signal" or not any(item.metadata.rpm for item in columns):
        return [joined]
    speeds = _repeat_values((item.metadata.rpm or np.nan, item.values.length) for item in columns)
    return [joined, Column("rpm", speeds, group=joined.group, name="rpm", unit="rpm", role="speed")]


def _describe_snapshots(column: Column, width: int, neighbors: Columns) -> None:
    """Apply the columns that have one date, speed or temperature for each snapshot."""
    row_count = column.values.length // width
    for item in (item for item in neighbors if item.values.length == row_count):
        values = item.values.read_all()
        if item.role in ("speed", "temperature"):
            item.values = _repeat_values((value, width) for value in values.tolist())
        elif row_count > 1 and not column.restarts:
            if values.dtype.kind == "M":
                starts = values.astype("M8[ns]").view(np.int64).tolist()
            else:
                numbers = values.tolist() if values.dtype.kind in "fiu" else [0]
                starts = [(parse_epoch(number) or 0) if number > 1e5 else 0 for number in numbers]
            if all(previous < start for previous, start in pairwise([0, *starts])):
                item.role = "time"
                column.set_snapshot_times(starts)


def _repeat_values(runs: Iterable[tuple[float, int]]) -> Values:
    """Return each value of `runs` as often as its count says."""
    return concatenate_values([Values.from_array(np.broadcast_to(*run)) for run in runs])
