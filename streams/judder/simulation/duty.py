"""The duty cycle of a simulated machine: its shifts, stops, operating points and temperature."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from judder.records.times import DAY, HOUR, SECOND

RAMP_DURATION = 3 * SECOND  # of a run-up or a coast-down


class OperatingPoint(NamedTuple):
    """A named combination of speed and load, each as a fraction of its rated value."""

    name: str = "full load"
    speed: float = 1.0
    load: float = 1.0


@dataclass(frozen=True)
class Duty:
    """When and how a machine runs. By default it runs continuously at full speed and load.

    Times are nanoseconds from the start of the simulation.
    """

    shift: tuple[float, float] | None = None  # start and end hour of each simulated day
    stops: tuple[tuple[float, float], ...] = ()  # (stop time, restart time or math.inf)
    warm_up: int = 0  # duration of the raised vibration after each start, including the first
    points: tuple[OperatingPoint, ...] = (OperatingPoint(),)  # used in rotation
    change_every: int = 5 * HOUR  # duration of each operating point
    labels: Literal["regime", "rpm", "none"] = "rpm"  # chunk fields to set; "regime" includes rpm
    daily_swing: float = 0.0  # amplitude of the daily ambient temperature cycle, in °C

    def get_operating_point(self, time: int) -> OperatingPoint:
        return self.points[time // self.change_every % len(self.points)]

    def get_speed_fraction(self, time: int) -> float:
        """Return 0 at standstill, 1 while running, and a value in between during a ramp."""
        speed = 1.0
        for stop_time, restart_time in self._list_stops(time):
            coast_down = 1 - (time - stop_time) / RAMP_DURATION
            run_up = (time - restart_time) / RAMP_DURATION
            speed = min(speed, max(coast_down, run_up, 0.0))
        return speed

    def get_cold_start_factor(self, time: int) -> float:
        """Return a factor that decays from 1 at each start to below 0.05 after `warm_up`."""
        if not self.warm_up:
            return 0.0
        restart_times = (restart for _, restart in self._list_stops(time) if restart <= time)
        last_start = max(restart_times, default=0)
        return math.exp(-3 * (time - max(last_start, 0)) / self.warm_up)

    def get_ambient_offset(self, time: int) -> float:
        """Return the ambient temperature minus its daily mean, in °C. It peaks at hour 15."""
        return self.daily_swing * math.cos(math.tau * (time - 15 * HOUR) / DAY)

    def _list_stops(self, time: int) -> tuple[tuple[float, float], ...]:
        """Return `stops` and the off-shift periods around `time`, as (stop time, restart time)."""
        if self.shift is None:
            return self.stops
        start_hour, end_hour = self.shift
        off_shift_periods = []
        for day in range(time // DAY - 1, time // DAY + 1):
            # Shifts start and end up to one ramp early, so that windows on the hour include ramps.
            lead_time = RAMP_DURATION * (day * 0.618 % 1)
            stop_time = day * DAY + end_hour * HOUR
            restart_time = (day + 1) * DAY + start_hour * HOUR
            off_shift_periods.append((stop_time - lead_time, restart_time - lead_time))
        return (*self.stops, *off_shift_periods)
