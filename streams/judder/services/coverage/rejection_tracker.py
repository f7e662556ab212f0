"""A summary of the recent rejections by Kafka key, and of the records that retention deleted."""

import re
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from judder.errors import RecordError
from judder.records.limits import MAX_SENSORS
from judder.records.names import check_name
from judder.records.rejection import Rejection
from judder.records.times import DAY, HOUR

MIN_PERSISTENT_REJECTIONS = 3  # a shorter streak is treated as transient
# A gateway that generates machine names starts a streak with every record. Only the most recently
# extended streaks are retained.
_MAX_STREAKS = 20_000
# A worker reports deleted records as a rejection that has no key and a reason of this form.
_LOSS_PATTERN = re.compile(r"retention deleted (\d[\d,]*) record")
# A worker reports a scattered machine with such a reason, every ten minutes while it stays so.
_SCATTER_PATTERN = re.compile(r"the chunks of .* have changed partition \d+ times")
_SCATTER_TIMEOUT = HOUR

# Returns, for a machine, the time in ns without a rejection that ends its streak.
type MaxGapGetter = Callable[[str | None], int]


class RejectionStreak(msgspec.Struct, gc=False):
    """Rejections of one Kafka key with no long gap between them. Times are append times in ns."""

    first_time: int
    last_time: int
    last_reason: str
    origins: set[str]  # of the first few rejections; a set, as a worker repeats some after a crash
    sensors: set[str | None]  # None stands for a record that could not be decoded

    @property
    def is_persistent(self) -> bool:
        return len(self.origins) >= MIN_PERSISTENT_REJECTIONS


class RecordLoss(NamedTuple):
    """Consecutive records that retention deleted before a worker scored them."""

    reported_at: int
    record_count: int


class RejectionTracker:
    """Accumulates rejections in bounded memory.

    Attributes:
        streaks: The current streak of each machine. None stands for all keys that are not names.
        losses: The recent losses, by the origin of the rejection that reported them.
        scattered: By machine, when its changes of partition were first and last reported.
    """

    def __init__(self) -> None:
        self.streaks: dict[str | None, RejectionStreak] = {}
        self.losses: dict[str, RecordLoss] = {}
        self.scattered: dict[str, tuple[int, int]] = {}

    def add(self, rejection: Rejection, reported_at: int, get_max_gap: MaxGapGetter) -> None:
        """Add a rejection that a worker wrote at the time ``reported_at``."""
        if rejection.key is None and (match := _LOSS_PATTERN.match(rejection.reason)):
            loss = RecordLoss(reported_at, int(match[1].replace(",", "")))
            self.losses.setdefault(rejection.origin, loss)
            return
        machine, time = _to_machine_name(rejection.key), rejection.appended
        if machine and _SCATTER_PATTERN.match(rejection.reason):
            first_time, last_time = self.scattered.get(machine, (time, time))
            self.scattered[machine] = (
                time if time - last_time > _SCATTER_TIMEOUT else first_time,
                time,
            )
            return
        streak = self.streaks.pop(machine, None)
        if streak is None or time - streak.last_time > get_max_gap(machine):
            streak = RejectionStreak(time, time, rejection.reason, set(), set())
        if time >= streak.last_time:
            streak.last_time, streak.last_reason = time, rejection.reason
        if not streak.is_persistent:
            streak.origins.add(rejection.origin)
        if len(streak.sensors) < MAX_SENSORS:
            streak.sensors.add(rejection.sensor)
        self.streaks[machine] = streak
        if len(self.streaks) > 2 * _MAX_STREAKS:
            self.streaks = dict(list(self.streaks.items())[-_MAX_STREAKS:])

    def expire(self, now: int, get_max_gap: MaxGapGetter) -> None:
        """Remove the streaks and scatters that have ended, and the losses that are a day old."""
        self.streaks = {
            machine: streak
            for machine, streak in self.streaks.items()
            if now - streak.last_time <= get_max_gap(machine)
        }
        self.scattered = {
            machine: times
            for machine, times in self.scattered.items()
            if now - times[1] <= _SCATTER_TIMEOUT
        }
        self.losses = {
            origin: loss for origin, loss in self.losses.items() if now - loss.reported_at <= DAY
        }


def _to_machine_name(key: str | None) -> str | None:
    """Return ``key`` if it is a valid machine name. Other text is unsafe in a mail header."""
    try:
        check_name("machine", key or "")
    except RecordError:
        return None
    return key
