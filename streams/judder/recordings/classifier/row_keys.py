"""Columns that describe a row: quality flags, and ids that assign rows to several sensors."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from judder.errors import InputError
from judder.recordings.classifier.vocabulary import has_term, tokenize
from judder.recordings.columns import Array
from judder.recordings.options import InputOptions
from judder.records.limits import MAX_SENSORS
from judder.records.plausibility import parse_quality

_STATUS = "status|state|flags?|alarms?|label|class|quality|valid|remarks?|comments?|notes?|event"
_STATUS_CELL = re.compile(
    r"ok|nok|good|bad|true|false|yes|no|on|off|high|low|normal|warn\w*|alarm|[lh]+|[tfyn]|\W*"
)
_SENSOR_CELL = re.compile(r"\W*((s|ch|a|acc|accel|sensor|node|dev|imu|mpu)[\W_]?\d+|a?[xyz])\W*")
_SENSOR_LABEL = re.compile(r"(?i)\W*(chan|ch|kanal|variable|field|topic)[\W_]*(id|name|no|number)?")
_OPC_CODE = re.compile(r"192|21[45]\d{7}|0x80[0-9A-Fa-f]{2}0000")  # good in DA, or bad in UA
_POSITION = "point|location|position|signal|source"  # in numbers, these may be measurements
_ID_KEYS = ("machine", "sensor", "device", "axis", "tag")
# By heading, the quality that each Boolean stands for, as historians export them.
_BOOLEAN_MEANINGS = {
    "good": {"true": "good", "false": "bad"},
    "questionable": {"true": "bad", "false": "good"},
}
QUALITY_FIX = "If it does not describe the readings, ignore it with --column quality=."


def parse_quality_flags(texts: Sequence[str], *, is_status: bool) -> Array | None:
    """Return whether each flag allows its reading, or None for a status that is not a quality."""
    is_status &= not any(map(_OPC_CODE.fullmatch, set(texts)))
    flags = {text: parse_quality(text, is_status=is_status) for text in set(texts) if text.strip()}
    if is_status and None in flags.values():
        return None
    if "0" in flags and any(flag and text.isdecimal() for text, flag in flags.items()):
        flags["0"] = False  # beside 1, 100 or 192; beside the codes of OPC UA, it is good
    return np.array([flags.get(text) is not False for text in texts], bool)


def find_flagged_columns(index: int, labels: Sequence[str], flag_indices: list[int]) -> list[int]:
    """Return the columns to which the quality column `index` applies.

    These are the columns that it names, as `DE quality` does. Otherwise, each of several groups of
    adjacent quality columns applies to the columns before it, and a single group to all.
    """
    tokens = set(tokenize(re.sub(r"(?i)quality|valid(ity)?|status|code|flag", " ", labels[index])))
    tokens |= set(re.findall(r"\d+", labels[index])) if tokens else set()
    named = [
        other
        for other, label in enumerate(labels)
        if other not in flag_indices and tokens <= {*tokenize(label), *re.findall(r"\d+", label)}
    ]
    if tokens and named:
        return named
    ends = [other for other in flag_indices if other + 1 not in flag_indices]
    previous = max((other for other in ends if other < index), default=-1)
    return list(range(previous + 1, index) if ends[1:] else range(len(labels)))


def check_text_ids(
    label: str, key: str | None, cells: Sequence[str], options: InputOptions
) -> None:
    """Raise if a waveform's column of text assigns its rows to several sensors."""
    cells = [cell.strip().lower() for cell in cells if cell.strip()]
    names = set(cells)
    if ("sensor", "") in options.columns or not 1 < len(names) <= min(len(cells) / 2, MAX_SENSORS):
        return
    if has_term(label, _STATUS) or all(map(_STATUS_CELL.fullmatch, names)):
        return
    is_named = key in _ID_KEYS or _SENSOR_LABEL.fullmatch(label) or label.lower() == "source"
    if is_named or all(map(_SENSOR_CELL.fullmatch, names)) or is_alternating(cells):
        raise _build_error(label)


def check_numeric_ids(label: str, key: str | None, ids: Array, signals: list[Array]) -> None:
    """Do the same for numbers. Without a heading, the `signals` beside them must confirm it."""
    distinct = np.unique(ids)
    if not 1 < len(distinct) <= min(len(ids) / 4, MAX_SENSORS) or np.any(distinct % 1):
        return
    is_named = key in _ID_KEYS or _SENSOR_LABEL.fullmatch(label) or has_term(label, _POSITION)
    is_named = is_named and label.lower() != "id"  # which may number the packets
    if is_alternating(ids[:1000].tolist()):
        if is_named or (len(distinct) <= 16 and any(_has_groups(head, ids) for head in signals)):
            raise _build_error(label)
    elif is_named and not has_term(label, _POSITION):
        # A coarse signal named "sensor" changes often, and not in a cycle.
        is_steady = np.count_nonzero(np.diff(ids)) < len(ids) / 20
        if is_steady or re.search("(?i)(id|no|number)$", label):
            raise _build_error(label)


def is_alternating(cells: Sequence[object]) -> bool:
    """Return whether nearly every value is followed by the same other value."""
    pairs = Counter(pair for pair in pairwise(cells) if pair[0] != pair[1])
    return sum(count for _, count in pairs.most_common(len(set(cells)))) > 0.8 * len(cells)


def _has_groups(values: Array, ids: Array) -> bool:
    """Return whether the samples of each id form a separate signal, in level or in shape."""
    if len(values) != len(ids) or len(values) < 256 or not np.isfinite(values).all():
        return False
    spreads = [values[ids == value].std() for value in np.unique(ids)]
    chance_ratio = 1.2 + 6 * (len(spreads) / len(values)) ** 0.5
    step, cycle_step = (np.mean((values[lag:] - values[:-lag]) ** 2) for lag in (1, len(spreads)))
    # A tone at the cycle's frequency repeats too, but is constant under each id.
    is_varying = min(spreads) > 0.05 * values.std()
    has_levels = max(spreads) > chance_ratio * min(spreads)
    return bool(is_varying and (has_levels or cycle_step < step / 4))


def _build_error(label: str) -> InputError:
    column = f"the column {label!r}" if label else "an unnamed column"
    return InputError(
        f"the rows belong to several sensors, which {column} identifies",
        "Save one column or file for each sensor. If they are one sensor, add --column sensor=.",
    )


def find_good_rows(label: str, texts: Sequence[str], is_status: bool = False) -> Array | None:
    """Return whether each of a column's flags is good, or None for a status that is no quality."""
    meanings = _BOOLEAN_MEANINGS.get(label.strip().lower(), {})
    texts = [meanings.get(text.strip().lower(), text) for text in texts]
    is_good = parse_quality_flags(texts, is_status=is_status)
    if is_good is not None and len(is_good) and not is_good.any():
        raise InputError(f"the column {label!r} marks every row as bad", QUALITY_FIX)
    return is_good
