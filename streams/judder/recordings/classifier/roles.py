"""Classifies a waveform's columns by their headings and values."""

import re
from dataclasses import replace

import numpy as np

from judder.recordings.classifier.headings import (
    ColumnOptions,
    find_field,
    find_key,
    find_unknown_unit,
    split_label,
)
from judder.recordings.classifier.vocabulary import (
    FREQUENCY,
    SPEED,
    TEMPERATURE,
    TIME,
    VIBRATION,
    detect_quantity,
    has_term,
    is_transport_speed,
    tokenize,
)
from judder.recordings.columns import Array, Column, Role
from judder.recordings.units import normalize_unit, parse_time_unit, parse_vibration_unit

_FIELD_ROLES: dict[str, Role] = {"time": "time", "rpm": "speed", "temperature": "temperature"}
_FIELD_ROLES |= {"quality": "quality", "value": "signal"}
_SPEED = f"{SPEED}|tach|tacho|tachometer|keyphasor|encoder"
_ROLE_TERMS: dict[Role, str] = {
    "speed": _SPEED,
    "temperature": TEMPERATURE,
    "counter": "index|idx|count|counter|cnt|seq|sequence|row|id|packet|frame|nr|no|number",
    "other": "label|class|target|status|state|flag|marker|trigger|battery|humidity|rssi|weight|"
    "mass|feed|latitude|longitude|year|month|day|hour|minute|second|dt|delta|interval|alarm|overload|"
    "overflow|valid|error|quality|checksum|crc|gain|vbat|batt?|altitude|gyro?|gyr[xyz]|gyroscope|"
    "magnetometer|quaternion|freq|frequency|hz|rate|odr|fps|sps",
}
# A label that only numbers a channel is replaced by the name in the file's metadata.
_PLACEHOLDER = re.compile(
    r"(?i)([\W\d_]|channel|chan|ch|kanal|ai|dev|mod|cdaq|input|signal|dataset|data|y_values|values?|"
    r"samples|untitled|trace|track|column|col|var|sensor)*+"
)
_RANGE_IN_G = re.compile(r"(?i).*[(\[]\s*(?:±|\+/?-)?\s*(\d{1,5}(?:\.\d+)?)\s*g\s*[)\]]")


def classify_column(column: Column, options: ColumnOptions = ()) -> Column:
    """Return `column` with its name, unit, role and quantity."""
    metadata, head = column.metadata, column.values.read_head()
    name, unit = split_label(column.label)
    if metadata.name and _PLACEHOLDER.fullmatch(name):
        name, name_unit = split_label(metadata.name)
        unit = unit or name_unit
    unit, assigned_roles = metadata.unit or unit, {_FIELD_ROLES.get(field) for field, _ in options}
    selected = _FIELD_ROLES.get(find_field(column.label, options) or "")
    if head.dtype.kind in "mM":
        role = selected or ("other" if "time" in assigned_roles else "time")
        return replace(column, name=name, unit=unit, role=role)
    head = head[np.isfinite(head)].astype(float)
    unit = unit or _infer_unit(name, head) or find_unknown_unit(name)
    role = _classify_by_label(name, unit or "", head) or _classify_by_values(unit, head)
    is_vibration = bool(parse_vibration_unit(unit))
    is_flag = not is_vibration and not _is_oscillating(head) and not np.any(head % 1)
    key = find_key(column.label, options) if is_flag else None
    if key == "quality" or (key == "status" and 192 in head):
        role = "quality"
    role = selected or ("other" if role in assigned_roles else role)
    quantity = "vibration" if is_vibration else detect_quantity(name, unit)
    quantity = quantity or detect_quantity(metadata.name or "", None)
    if not unit and (shared := metadata.shared_unit):
        shared_role = selected or _classify_by_label(name, shared, head)
        is_other_unit = not parse_vibration_unit(shared)
        if role == "signal" and (quantity in (None, "vibration") or is_other_unit):
            unit, role = shared, shared_role or role
            quantity = quantity or detect_quantity("", shared)
        elif shared_role == role and is_other_unit:
            unit = shared
    unit = unit or {"speed": "rpm", "temperature": "°C"}.get(selected or "")
    column = replace(column, name=name, unit=unit, role=role, quantity=quantity)
    return replace(column, has_vibration_unit=is_vibration)


def _infer_unit(name: str, head: Array) -> str | None:
    """Infer g from a range, as in `X (100g)`, unless the values exceed it and so are counts."""
    match = _RANGE_IN_G.fullmatch(name)
    is_in_range = match and np.abs(head).max(initial=0) <= 2 * float(match[1])
    return "g" if is_in_range or re.fullmatch(r"(?i)gf_?[xyz]|.*g-?force.*", name) else None


def _classify_by_label(name: str, unit: str, head: Array) -> Role | None:
    """Return the role that the label names, if the values agree: `DE_time` is a waveform."""
    normalized, is_vibration = normalize_unit(unit), has_term(name, VIBRATION)
    if normalized == "rpm" and not is_vibration:
        is_axis = has_term(name, "freq|frequency") and (np.diff(head[:64]) > 0).all()
        return "frequency" if is_axis else "speed"
    rise_count, fall_count = (np.count_nonzero(sign * np.diff(head) > 0) for sign in (1, -1))
    is_monotonic = rise_count > 4 * fall_count or fall_count > 50 * rise_count
    is_steady = not _is_oscillating(head)
    is_single_word = len(tokenize(name)) == 1 and not re.search(r"\d{3}", name)
    if normalized.endswith("/hz") or (has_term(name, "psd|spectrum|fft") and (head >= 0).all()):
        return "frequency"
    if is_transport_speed(name, unit) and (is_steady or (head >= 0).all()):
        return "other"
    if parse_vibration_unit(unit):
        return "other" if is_steady and has_term(name, f"{_SPEED}|weight|mass|feed") else None
    if is_vibration and not is_monotonic:
        return None
    is_time = has_term(name, TIME)
    if is_monotonic and (is_time or any(map(parse_time_unit, (unit, *tokenize(name))))):
        return "time"
    if parse_time_unit(unit) or (is_time and is_single_word and len(name) > 2):
        return "other" if fall_count else "time"
    if is_monotonic and (
        has_term(name, FREQUENCY) or normalized in ("hz", "khz", "cpm", "order", "orders")
    ):
        return "speed" if has_term(name, _SPEED) else "frequency"
    if re.fullmatch(r"(°|deg)[cf]|celsius", normalized):
        return "temperature"
    can_oscillate = has_term(name, "tach.*|keyphasor|encoder|gyr.*|magnetometer|quaternion")
    text = f"{name} hz" if normalized in ("hz", "khz") else name
    if is_single_word and not is_steady and has_term(name, "count|rate"):  # a converter's counts
        return None
    roles = (role for role, pattern in _ROLE_TERMS.items() if has_term(text, pattern))
    return next(roles, None) if is_steady or is_single_word or can_oscillate else None


def _classify_by_values(unit: str | None, head: Array) -> Role:
    """Classify steadily rising values as a clock or a counter, and all others as a signal."""
    steps = np.diff(head)
    rises, fall_count = steps[steps > 0], np.count_nonzero(steps < 0)
    if parse_vibration_unit(unit) or len(rises) < 3 or fall_count > len(rises) / 50:
        return "signal"
    low, step, high = np.percentile(rises, [25, 50, 75])
    if (high > 3 * low and len(rises) < len(steps)) or len(rises) < min(len(steps) / 2, 20):
        return "signal"
    # Like a coarse clock, a packet number stays for several samples, but it wraps.
    wraps_in_binary = 0 < 2 ** np.ceil(np.log2(abs(head.max()) + 1)) - head.max() <= step
    wraps = fall_count > 1 and not np.any(head % 1) and (step == 1 or wraps_in_binary)
    return "counter" if wraps or (step == 1 and len(rises) > 0.95 * len(steps)) else "time"


def _is_oscillating(head: Array) -> bool:
    """Return whether the values vary widely about their mean, unlike a speed or a status."""
    if len(head) < 3 or np.count_nonzero(np.diff(head > head.mean())) <= 3:
        return False
    return bool(head.std() > 0.1 * abs(head.mean()) and len(np.unique(head)) > 8)
