"""Corrects a file's columns by its metadata, its quality flags and the sign of its samples."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from judder.recordings.attributes import parse_metadata
from judder.recordings.classifier.row_keys import QUALITY_FIX, find_flagged_columns, find_good_rows
from judder.recordings.classifier.vocabulary import detect_quantity
from judder.recordings.columns import Array, Column, Columns, Metadata, Values
from judder.recordings.options import InputOptions
from judder.recordings.units import (
    VOLTAGE_FACTORS,
    is_count_unit,
    normalize_unit,
    parse_vibration_unit,
)
from judder.records.limits import MAX_SENSORS, MIN_SAMPLES
from judder.records.plausibility import convert_to_signed, find_unsigned_modulus


def apply_calibration(signal: Column, options: InputOptions, notes: list[str]) -> None:
    """Convert volts or counts to the sensor's unit. A channel in that unit is unchanged."""
    metadata, unit = signal.metadata, signal.unit or ""
    if metadata.calibration is None or metadata.scale:
        return
    factor, target, source = metadata.calibration
    if parse_vibration_unit(target) and signal.quantity not in (None, "vibration"):
        return
    if source == "volts" and normalize_unit(unit) not in VOLTAGE_FACTORS:
        if not unit and not options.unit:
            notes.append(
                f"the file declares a sensitivity of {1000 / factor:.5g} mV/{target}, but not "
                f"whether its values are volts. If so, give --unit {target} --scale {factor:.5g}"
            )
        return
    is_counts = not (unit and target) and not np.nan_to_num(signal.read_head() % 1).any()
    if source == "counts" and not (is_counts or is_count_unit(unit)):
        return
    if options.unit or options.scale != 1:
        notes.append(f"{'--unit' if options.unit else '--scale'} overrides the file's calibration")
        return
    factor *= VOLTAGE_FACTORS[normalize_unit(unit)] if source == "volts" else 1
    signal.metadata, signal.unit = replace(metadata, scale=factor), target or signal.unit
    if target and not parse_vibration_unit(target):
        signal.quantity = detect_quantity(signal.name, target)


def apply_rate_column(columns: Columns) -> None:
    """Use a sample rate that a table repeats in each row, unless it has a time column."""
    timed_lengths = {item.values.length for item in columns if item.role == "time"}
    for item in columns[:MAX_SENSORS]:
        head = item.values.read_head()
        levels = np.unique(head[np.isfinite(head)]) if head.dtype.kind in "fiu" else head[:0]
        is_steady = len(levels) and levels[-1] < 1.5 * levels[0]
        if is_steady and (rate := parse_metadata({item.label: levels[0]}).rate):
            item.role = "other"
            for column in columns if len(levels) == 1 else ():  # a measured rate is too imprecise
                if column.group == item.group and column.values.length not in timed_lengths:
                    column.metadata = column.metadata.merge(Metadata(rate=rate))


def check_lengths(columns: Columns, notes: list[str]) -> None:
    """Note a declared length that disagrees with the data, and remove any padding with zeros."""
    tables: dict[tuple[str, int], Columns] = defaultdict(list)
    for item in (item for item in columns if not item.snapshot_length):
        tables[item.group, item.values.length].append(item)
    for (_, actual), table in tables.items():
        signals = [item for item in table if item.role == "signal"]
        lengths = {signal.metadata.length for signal in signals}
        declared = lengths.pop() if len(lengths) == 1 else None
        if declared is None or actual < MIN_SAMPLES or declared == actual:
            continue
        note = f"the file declares {declared:,} samples, but has {actual:,}"
        surplus = (block for signal in signals for block in signal.values.iter_blocks(declared))
        if declared > actual:
            notes.append(f"{note}; it is truncated")
        elif declared < MIN_SAMPLES or any(np.nan_to_num(block).any() for block in surplus):
            notes.append(f"{note}; all are read")
        else:
            notes.append(f"{note}; the trailing zeros are skipped")
            for item in table:
                item.values = Values(declared, item.values.read)


def convert_unsigned_samples(signals: Columns, notes: list[str]) -> None:
    """Restore the sign of samples that were logged as unsigned integers, and perhaps scaled."""
    heads = {signal: signal.read_head() for signal in signals[:MAX_SENSORS]}
    moduli = {signal: find_unsigned_modulus(head) for signal, head in heads.items()}
    for signal, head in heads.items():
        # An axis that gravity offsets may not wrap until later.
        siblings = (m for s, m in moduli.items() if m and s.unit == signal.unit)
        shared = (m for m in siblings if not np.any((head < 0) | (head > m)))
        if modulus := moduli[signal] or next(shared, None):
            signal.values = signal.values.map(convert_to_signed, modulus)
        if moduli[signal]:
            notes.append(
                f"{signal.name or 'a channel'} has signed samples that were logged as unsigned; "
                f"{modulus:.6g} is subtracted from the upper half of its range"
            )


def apply_quality_flags(columns: Columns, notes: list[str]) -> None:
    """Replace the samples that are flagged as bad with NaN, which skips their windows."""
    labels = [item.label for item in columns]
    flag_indices = [index for index, item in enumerate(columns) if item.role == "quality"]
    for index in flag_indices:
        flags = columns[index].values
        codes = np.unique(np.concatenate([np.unique(block) for block in flags.iter_blocks()]))
        is_good = find_good_rows(labels[index], [f"{code:.0f}" for code in codes])
        if is_good is None or is_good.all():
            continue
        notes.append(f"samples that {labels[index]!r} marks as bad are skipped. {QUALITY_FIX[:-1]}")
        is_bad = flags.map(np.isin, codes[~is_good])
        for item in (columns[other] for other in find_flagged_columns(index, labels, flag_indices)):
            if item.role == "signal" and item.values.length == flags.length:
                item.values = Values(flags.length, partial(_read_unflagged, item.values, is_bad))


def _read_unflagged(values: Values, is_bad: Values, start: int, end: int) -> Array:
    return np.where(is_bad.read(start, end), np.nan, values.read(start, end))
