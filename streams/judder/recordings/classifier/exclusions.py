"""Excludes signals that resemble vibration but are something else."""

import re
from itertools import chain

import numpy as np

from judder.recordings.classifier.vocabulary import has_term
from judder.recordings.columns import Array, Column, Columns
from judder.recordings.units import parse_vibration_unit
from judder.records.limits import MAX_SENSORS, MIN_SAMPLES

_PREVIEW = "previews?|decimated|decimation|downsampled|overview|thumbnail|reduced|lowres|vorschau"
_STATISTIC = re.compile(r"(?i)(.+?)[\W_]+(?:rms|min|max|peak|pp|mean|avg|envelope|std)")
_MAX_FLAG_VALUES = 8


def select_vibration(signals: Columns) -> Columns:
    """Return the remaining `signals`, and set each other's `exclusion`. No rule excludes all."""
    remaining = [signal for signal in signals if signal.values.length >= MIN_SAMPLES] or signals
    remaining = [signal for signal in remaining if signal.snapshot_length] or remaining
    for signal in set(signals) - set(remaining):
        signal.exclusion = "too short" if signal.values.length < MIN_SAMPLES else None
    rules = [_find_empty, _find_process_value, _find_motion_channel, _find_derived_signal]
    rules += [_find_counter_or_flag, _find_missing_unit, _find_speed]
    if len(remaining) > 4 * MAX_SENSORS:  # rejected anyway, and too many to compare in pairs
        rules = [_find_process_value]
    for rule in rules:
        reasons = [rule(signal, remaining) for signal in remaining] if remaining[1:] else []
        if None in reasons:
            for signal, reason in zip(remaining, reasons, strict=True):
                signal.exclusion = reason
            remaining = [signal for signal in remaining if signal.exclusion is None]
    return remaining


def _find_empty(signal: Column, _: Columns) -> str | None:
    blocks = chain([signal.values.read_head(1)], signal.values.iter_blocks())
    return None if any(np.isfinite(block).any() for block in blocks) else "empty"


def _find_process_value(signal: Column, _: Columns) -> str | None:
    return None if signal.quantity in (None, "vibration") else signal.quantity


def _find_missing_unit(signal: Column, signals: Columns) -> str | None:
    is_missing = not parse_vibration_unit(signal.unit)
    return "" if is_missing and any(parse_vibration_unit(s.unit) for s in signals) else None


def _find_motion_channel(signal: Column, signals: Columns) -> str | None:
    """Find what phones and inertial sensors log beside their accelerometer's axes."""
    name, *others = (re.sub(r"[\W_]", "", item.name.lower()) for item in (signal, *signals))
    is_sum = len(signals) > 3 and re.search(r"absolute|magnitude|resultant|total|^(tgf|at)$", name)
    if is_sum and not (signal.read_head() < 0).any():
        return "magnitude"
    if signal.has_vibration_unit or signal.quantity:
        return None
    names = set(others)
    # A log with a magnetometer also has a barometer, a light meter and more.
    is_phone_log = any(_get_motion_quantity(other, names) == "magnetic field" for other in names)
    default = "" if is_phone_log and not name.endswith(("x", "y", "z")) else None
    return _get_motion_quantity(name, names) or default


def _get_motion_quantity(name: str, names: set[str]) -> str | None:
    if re.fullmatch("q[wxyz0-3]|pitch|roll", name):
        groups = ({"qw", "qx", "qy"}, {"q0", "q1", "q2", "q3"}, {"pitch", "roll"})
        return "rotation" if any(group <= names for group in groups) else None
    if not (match := re.fullmatch("(g|w|ω|rot|m|b|mag)([xyz])", name)):
        return None
    # Without an accelerometer's axis beside it, gx is an acceleration in g.
    prefixes = ("a", "acc", "accel", "gf", *(("", "g") if match[1] != "g" else ()))
    if not any(f"{prefix}{match[2]}" in names for prefix in prefixes):
        return None
    return "magnetic field" if match[1] in ("m", "b", "mag") else "rotation"


def _find_derived_signal(signal: Column, signals: Columns) -> str | None:
    """Find a preview or a running statistic of another channel."""
    longer = [other for other in signals if other.values.length >= 1.9 * signal.values.length]
    if longer and has_term(f"{signal.group} {signal.label}", _PREVIEW):
        return "preview"
    match = _STATISTIC.fullmatch(signal.name)
    if match and any(other.name.lower() == match[1].lower() for other in signals):
        return "level"
    return "preview" if any(_is_decimated(signal, other) for other in longer) else None


def _is_decimated(signal: Column, source: Column) -> bool:
    """Return whether `signal` has every nth sample of `source`, or a statistic of each block."""
    step = round(source.values.length / signal.values.length)
    count = min(512, (1 << 20) // step, source.values.length // step, signal.values.length) & ~1
    values = signal.values.read_head(count).astype(float)
    if count < 16 or not values.std() > 0:
        return False
    blocks = source.values.read_head(count * step).astype(float).reshape(count, step)
    pairs = blocks.reshape(count // 2, -1)
    extremes = np.c_[pairs.min(axis=1), pairs.max(axis=1)]
    candidates = [blocks[:, 0], blocks[:, -1], blocks.mean(1), blocks.min(1), blocks.max(1)]
    candidates += [extremes.ravel(), extremes[:, ::-1].ravel(), abs(blocks).max(1)]
    candidates += [(blocks**2).mean(1) ** 0.5]
    # With a related name, it may have been filtered first.
    tolerance = 0.1 if source.name and source.name.lower() in signal.name.lower() else 1e-5
    return any(np.std(values - candidate) <= tolerance * values.std() for candidate in candidates)


def _find_counter_or_flag(signal: Column, _: Columns) -> str | None:
    """Find a wrapping counter or a flag. A constant may be a dead sensor, and is retained."""
    head = signal.read_head()
    if signal.quantity or re.fullmatch("(?i)a?_?[xyz]", signal.name):
        # A recorder may give all of its channels one unit.
        return "flag" if signal.has_vibration_unit and np.unique(head).tolist() == [0, 1] else None
    steps, levels = np.diff(head[np.isfinite(head)]), np.unique(head[np.isfinite(head)])
    changes = steps[steps != 0]
    if len(changes) > 16 and np.mean(np.isclose(changes, np.median(changes), 1e-4, 0)) > 0.65:
        return "counter"
    blocks = signal.values.iter_blocks()
    while len(levels) <= _MAX_FLAG_VALUES and (block := next(blocks, None)) is not None:
        levels = np.union1d(levels, block[np.isfinite(block)])
    if not 1 < len(levels) <= _MAX_FLAG_VALUES:
        return None
    # A quiet sensor has few values too, but they change constantly, about its offset.
    is_code = levels[0] >= 0 and not np.any(levels % 1) and (levels[0] <= 1 or len(levels) == 2)
    return "flag" if is_code or len(changes) < len(steps) / 8 else None


def _find_speed(signal: Column, signals: Columns) -> str | None:
    if signal.has_vibration_unit:
        return None
    head = signal.read_head()
    if _is_pulse_train(head[np.isfinite(head)]):
        return "pulses"
    if signal.label or not (minimum := np.nanmin(head, initial=np.inf)) > 0:
        return None
    # An unnamed speed exceeds the other columns by far more than gravity does.
    peaks = (np.nanmax(abs(item.read_head()), initial=0) for item in signals if item is not signal)
    return "speed" if minimum > 200 * max(peaks) > 0 else None


def _is_pulse_train(head: Array) -> bool:
    """Return whether the values stay at two levels. A clipped waveform has more between them."""
    if len(head) < 256 or not (span := np.ptp(head)):
        return False
    levels = (head - head.min()) / span
    duty = min(np.mean(levels < 0.25), np.mean(levels > 0.75))
    middle_fraction = np.mean((levels >= 0.25) & (levels <= 0.75))
    edge_count = np.count_nonzero(np.diff(levels > 0.5))
    is_asymmetric = duty < 0.35 or head.min() > -0.2 * span
    has_two_levels = middle_fraction < duty / 8
    return bool(has_two_levels and 4 <= edge_count < duty * len(head) / 2 and is_asymmetric)
