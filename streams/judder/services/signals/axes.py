"""The units of the x axis, and the positions on it that a URL holds.

A position is a number with an optional unit, such as `1800CPM` or `3.5orders`. Without one it is in
Hz or seconds, or with `axis=orders` in orders or turns, whatever units the reader has chosen. The
page adds the unit to what is typed, and to every position before it changes `axis`.
"""

import re
from typing import NamedTuple

from judder.errors import InputError
from judder.records.display_units import US_UNITS, DisplayUnits
from judder.services.window_analysis import AxisUnit

_POSITION = re.compile(r"(\d{0,20}\.?\d{1,25}(?:[eE][-+]?\d{1,2})?)([A-Za-z]*)")
_MAX_POSITION = 1e12


class PositionAxis(NamedTuple):
    """Converts frequencies in Hz, or times in seconds, to and from the units of one window."""

    scale_by_unit: dict[str, float | None]  # the factor to each unit; None without a speed
    url_unit: str
    unit: str  # the one that is shown

    @property
    def scale(self) -> float:
        """The factor from Hz or seconds to ``unit``."""
        return self.scale_by_unit[self.unit] or 1.0

    def parse_position(self, text: str | None) -> float | None:
        """Return the position in Hz or seconds, or None if it is absent or needs a speed."""
        if text is None:
            return None
        match = _POSITION.fullmatch(text)
        unit = match and (match[2] or self.url_unit)
        if not match or unit not in self.scale_by_unit or float(match[1]) > _MAX_POSITION:
            raise InputError(
                f"a position must be a number from 0 to {_MAX_POSITION:g} in "
                f"{' or '.join(self.scale_by_unit)}, got {text[:40]!r}"
            )
        scale = self.scale_by_unit[unit]
        return float(match[1]) / scale if scale else None

    def format_position(self, value: float) -> str:
        """Format a position in Hz or seconds for the URL."""
        if scale := self.scale_by_unit[self.url_unit]:
            return f"{value * scale:.8g}"
        return f"{value * self.scale:.8g}{self.unit}"


def build_frequency_axis(
    axis: AxisUnit, shaft_frequency: float | None, units: DisplayUnits
) -> PositionAxis:
    """Build the axis of a spectrum. Without a speed it shows frequencies, even for `orders`."""
    scale_by_unit = {
        "Hz": 1.0,
        US_UNITS.get_label("Hz"): US_UNITS.convert_value(1.0, "Hz"),
        "orders": 1 / shaft_frequency if shaft_frequency else None,
    }
    url_unit = "orders" if axis == "orders" else "Hz"
    unit = url_unit if scale_by_unit[url_unit] else "Hz"
    return PositionAxis(scale_by_unit, url_unit, units.get_label(unit))


def build_time_axis(axis: AxisUnit, shaft_frequency: float | None) -> PositionAxis:
    """Build the axis of a waveform. Without a speed it shows seconds, even for `orders`."""
    url_unit = "turns" if axis == "orders" else "s"
    unit = url_unit if shaft_frequency else "s"
    return PositionAxis({"s": 1.0, "turns": shaft_frequency}, url_unit, unit)
