"""Preparation of recordings for a gateway: checking their end time, or replaying in real time."""

import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from judder.errors import InputError
from judder.records.chunk import Measurement
from judder.records.limits import MAX_CLOCK_LEAD
from judder.records.times import SECOND, format_duration, format_time


def check_end_time(records: Iterable[Measurement]) -> None:
    """Raise `InputError` if the recording ends so far in the future that workers would reject it.

    Call this before sending anything. If a part had been sent, the records of a corrected second
    attempt would count as late.
    """
    end_time = max((record.time for record in records), default=0)
    lead = end_time - time.time_ns()
    if lead > MAX_CLOCK_LEAD:
        raise InputError(
            f"the recording ends at {format_time(end_time // SECOND * SECOND)}, "
            f"{format_duration(lead)} in the future, so workers would reject its records. "
            "Nothing was sent",
            "Give an earlier --start, or use --realtime.",
        )


def replay_in_real_time(records: Iterable[Measurement], *, redate: bool) -> Iterator[Measurement]:
    """Yield the first record immediately, and the others at their recorded intervals.

    With `redate`, all times are shifted so that the first window ends now.
    """
    first_time, time_shift, replay_start = None, 0, 0
    for record in records:
        if first_time is None:
            first_time, replay_start = record.time, time.monotonic_ns()
            if redate:
                seconds = record.length / record.rate if record.rate else 0
                time_shift = time.time_ns() - round(seconds * SECOND) - first_time
        delay = replay_start + record.time - first_time - time.monotonic_ns()
        time.sleep(max(delay, 0) / SECOND)
        yield replace(record, time=record.time + time_shift)
