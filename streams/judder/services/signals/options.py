"""The options of the signal page, as its URL states them."""

import math
from typing import Annotated, Literal

import msgspec

from judder.errors import InputError
from judder.records.times import format_time, parse_time
from judder.services.window_analysis import AxisUnit, SignalView, VibrationQuantity

_MIN_RPM, _MAX_RPM = 1e-3, 1e9


class SignalOptions(msgspec.Struct, frozen=True):
    """The URL's parameters. The docstring of ``axes`` gives the syntax of a position."""

    machine: str
    sensor: str
    stream: str | None = None  # of the sensor's spectrum records; by default its waveforms
    at: str | None = None  # the window's time; by default the last running window
    compare: str | None = None  # `baseline`, or the time of the reference window
    start: str | None = msgspec.field(default=None, name="from")  # of a waterfall's period
    end: str | None = msgspec.field(default=None, name="to")
    view: Literal[SignalView, "waterfall"] = "spectrum"
    of: Literal["spectrum", "envelope"] = "spectrum"  # the rows of a waterfall
    quantity: VibrationQuantity | None = None
    axis: AxisUnit = "hz"
    scale: Literal["linear", "db"] = "linear"
    speeds: str = ""  # the entered speeds, as `TIME_RPM,TIME_RPM`
    rpm: str | None = None  # the entered speed of the window `at`, in a link from Judder 0.2.0
    low: str | None = None  # the positions of the zoom
    high: str | None = None
    band_low: str | None = None  # the positions of the band that an envelope demodulates
    band_high: str | None = None
    cursor: Literal["harmonics", "sidebands"] = "harmonics"
    x: str | None = None  # the position of the cursor
    spacing: str | None = None  # of its sidebands; by default the shaft speed
    snap: bool = False  # whether `x` is a click, which moves to the peak under the pointer
    fault: str | None = None  # the fault whose line is highlighted
    component: str | None = None  # the only component whose lines are marked
    width: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 1000  # of the chart, in pixels

    @property
    def trace_type(self) -> SignalView:
        """The view, or for a waterfall the type of its rows."""
        return self.of if self.view == "waterfall" else self.view


def parse_speeds(text: str) -> dict[int, float]:
    """Parse the parameter `speeds` to the rpm of each window's time."""
    entries = (entry.partition("_") for entry in text.split(",") if entry)
    return {parse_time(time): parse_rpm(rpm) for time, _, rpm in entries}


def format_speeds(rpm_by_time: dict[int, float]) -> str:
    return ",".join(f"{format_time(time)}_{rpm:.10g}" for time, rpm in rpm_by_time.items())


def parse_rpm(text: str) -> float:
    try:
        rpm = float(text)
    except ValueError:
        rpm = math.nan
    if not _MIN_RPM <= rpm <= _MAX_RPM:
        raise InputError(
            f"the speed must be {_MIN_RPM:g} to {_MAX_RPM:,.0f} rpm, got {text[:20]!r}"
        )
    return rpm
