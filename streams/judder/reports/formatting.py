"""Formatting that the terminal summary and the HTML reports share."""

from judder.records.times import SECOND, format_time


def format_datetime(time: int) -> str:
    """Format `time`, in ns since the epoch, as `YYYY-MM-DD HH:MM:SS` in UTC."""
    return format_time(time - time % SECOND).replace("T", " ").removesuffix("Z")
