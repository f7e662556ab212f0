"""Time zones as files and users write them, and the conversion of local times to UTC."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from judder.errors import InputError
from judder.recordings.columns import Array
from judder.records.times import MINUTE, SECOND

# Hours from UTC. CST, IST and BST each have several meanings, and are therefore rejected.
_ABBREVIATIONS = {"Z": 0, "UTC": 0, "GMT": 0, "WEST": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EEST": 3}
_ABBREVIATIONS |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_ABBREVIATIONS |= {"MSK": 3, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
_OFFSET = r"(?:UTC|GMT)? ?([-+−]) ?(\d\d?)(?::?([0-5]\d))?(?![\d.])"
_ZONE_IN_TEXT = re.compile(
    rf"(?i:(?:(?=UTC|GMT)|(?<=[ (\[])(?=[-+−]\d\d:?\d\d)){_OFFSET})|"
    r"(?:Africa|America|Asia|Atlantic|Australia|Etc|Europe|Indian|Pacific|US)/[\w/+-]+|"
    r"(?i:(?<=[_(\[])(?:[ecmp][sd]t|ces?t)(?![a-z]|_utc))|(?<=[(\[])[A-Z]{2,3}T(?=[)\]])|"
    r"(?i:\b(?:eastern|central|mountain|pacific|\w+ (?:standard|daylight|summer)) time\b)|"
    r"(?<![A-Za-z])(?:(?i:utc|gmt)|MES?Z|MSK|[CEW]ES?T|[A-Z]{1,2}[SD]T(?<!LAST)|SGT|HKT)(?![A-Za-z])"
)
_STEP = 15 * MINUTE  # every change of an offset is at a multiple of this


def find_zone_name(text: str) -> str | None:
    """Return the zone in a heading such as `Time (UTC-05:00)`."""
    return match[0] if (match := _ZONE_IN_TEXT.search(text)) else None


def parse_zone(name: str) -> tzinfo:
    """Parse an IANA name, an abbreviation or an offset."""
    if (match := re.fullmatch(_OFFSET, name, re.IGNORECASE)) and int(match[2]) < 24:
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(offset if match[1] == "+" else -offset)
    if name.upper() in _ABBREVIATIONS:
        return timezone(timedelta(hours=_ABBREVIATIONS[name.upper()]))
    try:
        return ZoneInfo(name if "/" in name or len(name) > 4 else name.upper())
    except KeyError, ValueError, OSError:
        fix = "Give --timezone with a name such as Europe/Berlin, or an offset such as +01:00."
        raise InputError(f"the time zone {name[:60]!r} is unknown or ambiguous", fix) from None


def convert_to_utc(local_times: Array, zone_name: str | None) -> Array:
    """Convert one sensor's times, in ns and in the file's order, from `zone_name` to UTC.

    The end of daylight saving time repeats an hour, whose second pass starts where the times stop
    increasing.
    """
    if zone_name is None or not len(local_times):
        return local_times
    if local_times[0] > local_times[-1]:
        return convert_to_utc(local_times[::-1], zone_name)[::-1]
    if (offset := (zone := parse_zone(zone_name)).utcoffset(None)) is not None:
        return local_times - offset // timedelta(seconds=1) * SECOND
    steps, inverse = np.unique_inverse(local_times // _STEP)
    clocks = [datetime.fromtimestamp(step * _STEP // SECOND, UTC) for step in steps.tolist()]
    candidates = [[clock.replace(tzinfo=zone, fold=fold) for clock in clocks] for fold in (0, 1)]
    seconds = np.array([[time.utcoffset() for time in row] for row in candidates], "m8[s]")
    first, second = seconds.astype(np.int64)[:, inverse] * SECOND
    is_repeated = first > second
    step_counts = np.cumsum(is_repeated & (np.diff(local_times, prepend=0) <= 0))
    is_second = step_counts > np.maximum.accumulate(np.where(is_repeated, 0, step_counts))
    return np.asarray(local_times - np.where(is_second, second, first))


def get_utc_offset(local_time: int, zone_name: str | None) -> int:
    """Return the offset in ns that `zone_name` has at `local_time`."""
    clamped = min(max(local_time, 0), 1 << 62)
    return clamped - int(convert_to_utc(np.array([clamped]), zone_name)[0])
