"""Selects the columns of a file that are read as vibration, and names them."""

import re
from collections import Counter

import numpy as np

from judder.errors import InputError
from judder.recordings import corrections
from judder.recordings.auxiliary import convert_zone, join_time_parts
from judder.recordings.classifier.exclusions import select_vibration
from judder.recordings.classifier.headings import check_column_options, find_key
from judder.recordings.classifier.roles import classify_column
from judder.recordings.classifier.row_keys import check_numeric_ids
from judder.recordings.classifier.vocabulary import fold_name
from judder.recordings.columns import Column, Columns, Contents
from judder.recordings.layouts import apply_layouts, join_bursts
from judder.recordings.messages import build_spectrum_error, format_list
from judder.recordings.options import InputOptions
from judder.recordings.scratch import Scratch
from judder.recordings.units import parse_time_unit
from judder.records.limits import MAX_NAME_LENGTH, MIN_LINES


def classify_columns(contents: Contents, options: InputOptions, scratch: Scratch) -> Columns:
    """Classify a file's columns, and apply its metadata and layout. Adds to `contents.notes`."""
    filled, notes = [column for column in contents.columns if column.values.length], contents.notes
    if contents.columns and not filled:
        raise InputError("the file has no samples")
    check_column_options(options.columns, [column.label for column in filled])
    columns = [classify_column(column, options.columns) for column in join_time_parts(filled)]
    for item in columns:
        convert_zone(item, options.timezone)
    _check_frequency_axis(columns)
    _discard_letter_units(columns)
    if ("sensor", "") not in options.columns:
        _check_interleaving(columns, options)
    corrections.apply_rate_column(columns)
    corrections.check_lengths(columns, notes)
    signals = [item for item in columns if item.role == "signal"]
    corrections.convert_unsigned_samples(signals, notes)
    for signal in signals:
        corrections.apply_calibration(signal, options, notes)
    corrections.apply_quality_flags(columns, notes)
    return join_bursts(apply_layouts(columns, scratch, notes), options.timezone)


def select_channels(columns: Columns, options: InputOptions, notes: list[str]) -> Columns:
    """Return the channels to read, and list the unused columns in `notes`."""
    signals = [item for item in columns if item.role == "signal"]
    _assign_names(signals)
    if options.tacho:
        _find_channel("--tacho", options.tacho, signals, columns).role = "tachometer"
    if options.channels:
        matches = (_find_channel("--channel", name, signals, columns) for name in options.channels)
        selected = list(dict.fromkeys(matches))
    else:
        selected = select_vibration([item for item in signals if item.role == "signal"])
        used = {*selected, *(c for c in columns if c.role in ("time", "tachometer", "quality"))}
        if selected and (unused := [item for item in columns if item not in used]):
            notes.append(f"not read as vibration: {_format_columns(unused)}")
    for axis_unit in {item.metadata.axis_unit or "s" for item in selected}:
        if not parse_time_unit(axis_unit):
            raise build_spectrum_error(f"its axis is in {axis_unit}")
    if not selected and any(item.role == "frequency" for item in columns):
        raise build_spectrum_error(_format_columns(columns))
    if not selected:
        cause = f"the file has no column of vibration samples, only {_format_columns(columns)}"
        fix = "If one of them is vibration, name it with --channel." * bool(columns)
        raise InputError(cause.removesuffix(", only "), fix)
    if options.sensor and selected[1:]:
        cause = f"--sensor names one channel, but the file has {_format_columns(selected)}"
        raise InputError(cause, "Select one with --channel.")
    selected[0].name = options.sensor or selected[0].name
    return selected


def sanitize_name(name: str) -> str:
    """Remove the characters that a record's name cannot have."""
    name = re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", "", name)
    return name.replace("\\", "/").strip()


def _check_frequency_axis(columns: Columns) -> None:
    """Raise an error if a frequency rises from row to row while the time does not."""
    clocks = [item for item in columns if item.role == "time"]
    # Amplitudes that rise steadily pass for a clock, but have neither a clock's name nor dates.
    heads = [(item, item.values.read_head(MIN_LINES)) for item in clocks]
    is_time_running = any(
        len(np.unique(head)) > 1 and (head.dtype.kind in "mM" or find_key(item.label) == "time")
        for item, head in heads
    )
    for item in (item for item in columns if item.role == "frequency"):
        is_rising = (np.diff(item.read_head()[:MIN_LINES]) > 0).all()
        is_aligned = any(clock.values.length == item.values.length for clock in clocks)
        if is_rising and is_aligned and not is_time_running:
            raise build_spectrum_error(f"its axis is {item.label!r}")


def _discard_letter_units(columns: Columns) -> None:
    """Ignore letters: `x_g` beside `x_f` is not in g, nor `de (A)` beside `de (B)` in A."""
    labels = {item.label.lower() for item in columns}
    for item in columns:
        label = item.label.lower()
        if label.endswith("g") and f"{label[:-1]}f" in labels:
            item.name, item.unit, item.quantity = item.label, item.metadata.unit, None
        elif label.endswith("(a)") and f"{label[:-2]}b)" in labels:
            item.quantity = None


def _check_interleaving(columns: Columns, options: InputOptions) -> None:
    heads = {item: item.read_head() for item in columns[:16] if item.role != "time"}
    signals = [c for c, head in heads.items() if c.role == "signal" and len(np.unique(head)) > 16]
    for item, head in heads.items():
        others = [heads[signal] for signal in signals if signal is not item]
        if others and not item.has_vibration_unit and np.isfinite(head).all():
            check_numeric_ids(item.name, find_key(item.name, options.columns), head, others)


def _find_channel(option: str, name: str, signals: Columns, columns: Columns) -> Column:
    """Find `name` exactly, then ignoring case, then without a suffix, and then as a number."""
    invalid_roles = ("time", "frequency", *(("speed", "tachometer") * (option == "--channel")))
    for fold in (str, fold_name):
        matches = [item for item in columns if fold(name) in map(fold, _list_aliases(item))]
        matches = [item for item in matches if fold(item.name) == fold(name)] or matches
        if len(matches) > 1:
            cause = f"{option} {name!r} matches {_format_columns(matches)}"
            raise InputError(cause, "Give its full name.")
        if matches and matches[0].role in invalid_roles:
            raise InputError(f"{option} {name!r} is a {matches[0].role} column")
        if matches:
            return matches[0]
    matches = [item for item in signals if item.name.casefold().startswith(f"{name.casefold()} (")]
    if len(matches) == 1:
        return matches[0]
    if name.isdecimal() and 1 <= int(name) <= len(signals):
        return signals[int(name) - 1]
    offered = [c for c in columns if c.role in ("signal", "speed") and c.role not in invalid_roles]
    fix = f"Its channels are {_format_columns(offered or columns)}."
    raise InputError(f"the file has no channel {name!r}", fix)


def _list_aliases(item: Column) -> list[str]:
    label, group = item.label, item.group
    return [item.name, label, f"{group}/{label}", f"{group}.{label}"] if item.name or label else []


def _assign_names(signals: Columns) -> None:
    """Give each signal a unique name that a chunk can carry."""
    for number, signal in enumerate(signals, 1):
        default = f"ch{number}" if signals[1:] else "sensor"
        signal.name = sanitize_name(signal.name)[: MAX_NAME_LENGTH - 8] or default
    counts = Counter(signal.name for signal in signals)
    duplicates = [signal for signal in signals if counts[signal.name] > 1]
    retained = set(select_vibration(duplicates))  # a channel keeps its name beside its preview
    counts = Counter(signal.name for signal in retained)
    for signal in duplicates:
        if signal.group and (counts[signal.name] > 1 or signal not in retained):
            signal.name = sanitize_name(f"{signal.group}/{signal.name}")[8 - MAX_NAME_LENGTH :]
    counts.clear()
    for signal in signals:
        name = signal.name
        while counts[signal.name]:
            counts[name] += 1
            signal.name = f"{name} {counts[name]}"
        counts[signal.name] = 1


def _format_columns(columns: Columns) -> str:
    def format_column(item: Column) -> str:
        name = item.name or item.label or "an unnamed column"
        detail = item.exclusion if not (item.unit and item.quantity == item.exclusion) else None
        detail = detail or item.unit if item.role == "signal" else item.role.removeprefix("other")
        return f"{name} ({detail})" if detail and not name.endswith(f"({detail})") else name

    return format_list(map(format_column, columns))
