"""Lists the recordings in a directory, and parses the times in their names."""

import re
from datetime import UTC, datetime
from pathlib import Path

from judder.errors import InputError
from judder.recordings.zones import get_utc_offset
from judder.records.times import SECOND

_IGNORED_NAME = re.compile(
    r"(?i)[.~].*|readme.*|licen[sc]e.*|thumbs\.db|"
    r".*\.(md|json|toml|ya?ml|ini|xml|html?|pdf|docx?|png|jpe?g|py|m|zip|tdms_index|judder|model)"
)
_DATE = re.compile(
    r"(?<!\d)(20\d\d)[-._]?(\d\d)[-._]?(\d\d)"
    r"(?:[-._T ]{0,3}(\d\d)[-._:h]?(\d\d)(?:[-._:m]?(\d\d)(?:[.,](\d{1,9})|(\d{3}))?)?)?"
    r"((?<=[-:]\d\d)[+-](?:[01]\d|2[0-3]):?[0-5]\d(?=\.\D|$)|Z|_?UTC)?(?!\d)"
)
_EPOCH = re.compile(r"(?<!\d)(1\d{9})(?:\.?(\d{3}|\d{6}|\d{9}))?(?!\d)")


def list_entries(directory: Path) -> list[Path]:
    try:
        return list(directory.iterdir())
    except OSError as error:
        raise InputError(f"cannot read the directory {directory}: {error.strerror}") from None


def list_recordings(directory: Path) -> list[Path]:
    """Return the files, sorted by the times in their names and then with `2` before `10`."""
    entries = list_entries(directory)
    files = [path for path in entries if path.is_file() and not _IGNORED_NAME.fullmatch(path.name)]
    if not files:
        fix = f"Name its subdirectories, as in {directory}/*." * any(map(Path.is_dir, entries))
        raise InputError(f"the directory {directory} contains no recordings", fix)

    def get_sort_key(path: Path) -> tuple[int, list[tuple[int, str]]]:
        parts = enumerate(re.split(r"([0-9]+)", path.name.casefold()))
        natural_key = [(int(part), "") if index % 2 else (0, part) for index, part in parts]
        return parse_name_time(path.name) or 0, natural_key

    return sorted(files, key=get_sort_key)


def parse_name_time(name: str, timezone: str | None = None) -> int | None:
    """Return the time in a file name: a date that starts with the year, or seconds since 1970."""
    if match := _DATE.search(name):
        year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
        try:
            clock = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
        except ValueError:
            return None
        time = int(clock.timestamp()) * SECOND + int((match[7] or match[8] or "").ljust(9, "0"))
        return time - get_utc_offset(time, (match[9] or "").strip("_") or timezone)
    match = _EPOCH.search(name)
    return int(match[1]) * SECOND + int((match[2] or "").ljust(9, "0")) if match else None
