"""Parsing and formatting of times and durations.

Inside Judder both are integer nanoseconds, and a time counts from 1970 in UTC.
"""

import re
from datetime import UTC, datetime, timedelta
from numbers import Integral

from judder.errors import InputError, RecordError

MILLISECOND = 1_000_000
SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# A record's time must be at least MIN_TIME (the year 2000) and less than MAX_TIME (2200).
MIN_TIME = 946_684_800 * SECOND
MAX_TIME = 7_258_118_400 * SECOND

TimeLike = int | str | datetime

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FRACTION_OF_SECOND = re.compile(r"(?:(?<=[Tt ]\d\d:\d\d:\d\d)|(?<=[Tt ]\d{6}))[.,](\d+)")
_MAX_DURATION = 36_525 * DAY  # so that a time plus a duration fits into 64 bits
_DURATION_PART = re.compile(r"(\d{1,12}(?:\.\d+)?)\s*(ms|s|min|m|h|d|w)\s*")
_DURATION_UNITS = {
    "ms": MILLISECOND,
    "s": SECOND,
    "m": MINUTE,
    "min": MINUTE,
    "h": HOUR,
    "d": DAY,
    "w": 7 * DAY,
}


def parse_time(text: str, *, require_zone: bool = False) -> int:
    """Parse RFC 3339 text to the nanosecond. Text without a zone is UTC, unless `require_zone`."""
    fraction = _FRACTION_OF_SECOND.search(text)
    without_fraction = _FRACTION_OF_SECOND.sub("", text, 1).strip().upper()
    if not require_zone:  # notifications and reports print this suffix, and people copy it
        without_fraction = without_fraction.removesuffix(" UTC")
    try:
        parsed = datetime.fromisoformat(without_fraction)
    except ValueError:
        parsed = None
    # `fromisoformat` would read a fraction of an hour or a minute as a fraction of a second.
    if parsed is None or "." in without_fraction or "," in without_fraction:
        raise RecordError(f"{text[:60]!r} is not a time", "Write it as 2026-03-01T08:00:00Z.")
    if parsed.tzinfo is None:
        if require_zone:
            raise RecordError(f"the time {text!r} has no zone", "End it in Z or an offset.")
        parsed = parsed.replace(tzinfo=UTC)
    nanoseconds = int(fraction[1][:9].ljust(9, "0")) if fraction else 0
    return (parsed - _EPOCH) // timedelta(seconds=1) * SECOND + nanoseconds


def to_nanoseconds(time: TimeLike) -> int:
    """Convert integer nanoseconds, RFC 3339 text or a `datetime`. The last two need a zone."""
    if isinstance(time, Integral):
        return int(time)
    if isinstance(time, str | datetime):
        return parse_time(time if isinstance(time, str) else time.isoformat(), require_zone=True)
    raise RecordError(
        f"`time` is {time!r}",
        "Give integer nanoseconds (time.time_ns()), RFC 3339 text, or a datetime with a zone.",
    )


def check_time(time: int) -> None:
    """Raise `RecordError` unless `time` lies between the years 2000 and 2200."""
    if not MIN_TIME <= time < MAX_TIME:
        raise RecordError(
            f"`time` is {time}, which is {'before 2000' if time < MIN_TIME else 'after 2200'}",
            "Check the clock, and that the time is in nanoseconds.",
        )


def format_time(time: int) -> str:
    """Format a time as RFC 3339 in UTC, without trailing zeros in the fraction of a second."""
    seconds, nanoseconds = divmod(time, SECOND)
    fraction = f".{nanoseconds:09d}".rstrip("0") if nanoseconds else ""
    return f"{_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}{fraction}Z"


def parse_duration(text: str) -> int:
    """Parse a positive duration such as `10s`, `1.5h` or `1h30m` to nanoseconds."""
    normalized = text.strip().lower()
    parts = _DURATION_PART.findall(normalized)
    duration = sum(round(float(number) * _DURATION_UNITS[unit]) for number, unit in parts)
    if not 0 < duration <= _MAX_DURATION or _DURATION_PART.sub("", normalized):
        raise InputError(f"{text!r} is not a duration", "Write it as 500ms, 10s, 20m, 2h or 7d.")
    return duration


def format_duration(duration: float) -> str:
    """Format nanoseconds in the largest unit that gives at least 2, such as `90 s` or `3.5 h`."""
    units = (("days", DAY), ("h", HOUR), ("min", MINUTE), ("s", SECOND))
    name, size = next((unit for unit in units if duration >= 2 * unit[1]), units[-1])
    count = duration / size
    return f"{count:.0f} {name}" if count >= 10 else f"{count:.2g} {name}"
