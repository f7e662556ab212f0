"""How long a sensor has gone without being evaluated. Times are those of its rows, in ns."""

import msgspec

from judder.records.literals import OperatingState
from judder.records.times import HOUR

_STOP_COUNT = 10  # among nights and weekends, this many always include a weekend
_MIN_STOP = HOUR  # shorter stops would displace the weekend


class CoverageState(msgspec.Struct, gc=False):
    """Since when a sensor has been faulty, idle or learning."""

    faulty_since: int | None = None
    idle_since: int | None = None
    stops: list[int] = []  # the durations of the most recent ones
    learning_since: int | None = None
    learning_for: int = 0  # without its stops

    def add_row(self, state: OperatingState, time: int, duration: int, missing_time: int) -> None:
        """Add a row. `missing_time` is the time before it for which the sensor sent nothing."""
        if missing_time > 0:
            self.faulty_since = self.faulty_since and self.faulty_since + missing_time
            self.idle_since = self.idle_since and self.idle_since + missing_time
        if state == "sensor_fault":
            self.faulty_since = self.faulty_since or time
            return
        self.faulty_since = None
        if state == "idle":
            self.idle_since = self.idle_since or time
            return
        if self.idle_since and time - self.idle_since >= _MIN_STOP:
            self.stops = [*self.stops[1 - _STOP_COUNT :], time - self.idle_since]
        self.idle_since = None
        if state == "learning":
            self.learning_since = self.learning_since or time
            self.learning_for += duration
        else:
            self.learning_since, self.learning_for = None, 0
