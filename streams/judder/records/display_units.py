"""Values as a person reads and types them, in metric or US units. Stored values are metric.

Every function takes the stored unit, such as `mm/s`, `um`, `°C` or `Hz`. A qualifier after a space
is kept, so `mm/s RMS` is shown as `in/s RMS`: an amplitude is never rescaled between RMS and peak.
A unit with no US equivalent, such as `g` or `rpm`, is left as it is.
"""

import math
import re
from typing import Literal, NamedTuple, get_args

from judder.errors import InputError
from judder.records.units import (
    ACCELERATION_CONVERSIONS,
    DISPLACEMENT_CONVERSIONS,
    FREQUENCY_CONVERSIONS,
    TEMPERATURE_CONVERSIONS,
    VELOCITY_CONVERSIONS,
    UnitConversion,
    find_conversion,
)
from judder.text import format_number

UnitSystem = Literal["metric", "us"]
UNIT_SYSTEMS: tuple[UnitSystem, ...] = get_args(UnitSystem)
TEMPERATURE_DIFFERENCE = "Δ°C"  # the unit of a rise or a rate, which converts without an offset


class _Quantity(NamedTuple):
    metric_label: str
    us_label: str
    conversions: dict[str, UnitConversion]  # from each accepted unit to the stored one
    limit_scale: str = ""  # the amplitude scale of stored levels and limits


_DISPLACEMENT = _Quantity("µm", "mil", DISPLACEMENT_CONVERSIONS, "p-p")
_QUANTITY_BY_UNIT = {
    "mm/s": _Quantity("mm/s", "in/s", VELOCITY_CONVERSIONS, "RMS"),
    "g": _Quantity("g", "g", ACCELERATION_CONVERSIONS, "RMS"),
    "um": _DISPLACEMENT,
    "µm": _DISPLACEMENT,
    "Hz": _Quantity("Hz", "CPM", FREQUENCY_CONVERSIONS),
    "°C": _Quantity("°C", "°F", TEMPERATURE_CONVERSIONS),
    TEMPERATURE_DIFFERENCE: _Quantity(
        "°C",
        "°F",
        {unit: UnitConversion(item.factor) for unit, item in TEMPERATURE_CONVERSIONS.items()},
    ),
}
# The amplitude of a sinusoid whose RMS is 1, on each scale.
_SINUSOID_AMPLITUDES = {
    "rms": 1.0,
    **dict.fromkeys(("peak", "pk", "0-p"), math.sqrt(2)),
    **dict.fromkeys(("p-p", "pp", "pk-pk", "peak to peak"), math.sqrt(8)),
}
_TYPED_VALUE = re.compile(
    r"(?P<number>[-+]?[\d.,]+(?:e[-+]?\d+)?)\s*(?P<unit>.*?)"
    rf"\s*(?P<scale>{'|'.join(_SINUSOID_AMPLITUDES)})?",
    re.IGNORECASE,
)
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_POINT_GROUPED_DIGITS = re.compile(r"[1-9]\d?\.\d{3}")  # 1.480 is a German nameplate's 1480
_MAX_INPUT_LENGTH = 60
_INPUT_DIGITS = 5
_STORED_DIGITS = 12  # removes the rounding error of a conversion, so 0.28 in/s is 7.112 mm/s


class DisplayUnits(NamedTuple):
    """Converts, formats and parses values for one unit system.

    >>> US_UNITS.format_value(7.1, "mm/s RMS"), US_UNITS.format_value(20, TEMPERATURE_DIFFERENCE)
    ('0.28 in/s RMS', '36 °F')
    >>> US_UNITS.parse_input("0.28", "mm/s"), METRIC_UNITS.parse_input("176 °F", "°C")
    (7.112, 80.0)
    """

    system: UnitSystem

    def get_label(self, unit: str) -> str:
        """Return the name of the unit in which a value that is stored in `unit` is shown."""
        base_unit, space, qualifier = unit.partition(" ")
        if (quantity := _QUANTITY_BY_UNIT.get(base_unit)) is None:
            return unit
        label = quantity.us_label if self.system == "us" else quantity.metric_label
        return label + space + qualifier

    def get_conversion(self, unit: str) -> UnitConversion:
        """Return the conversion from the shown unit to the stored `unit`."""
        quantity = _QUANTITY_BY_UNIT.get(unit.partition(" ")[0])
        if quantity is None or self.system == "metric":
            return UnitConversion(1.0)
        return quantity.conversions[quantity.us_label]

    def convert_value(self, value: float, unit: str) -> float:
        """Convert `value` from the stored `unit` to the shown unit."""
        factor, offset = self.get_conversion(unit)
        return round(value - offset, 12) / factor if offset else value / factor

    def format_value(self, value: float | None, unit: str, *, with_unit: bool = True) -> str:
        """Format a stored `value` with three significant digits, or None as a dash."""
        if value is None:
            return "–"
        number = format_number(self.convert_value(value, unit))
        return f"{number} {self.get_label(unit)}".rstrip() if with_unit else number

    def format_input(self, value: float | None, unit: str) -> str:
        """Format a stored `value` as the text of a form field, which is empty for None."""
        if value is None:
            return ""
        return f"{_round_digits(self.convert_value(value, unit), _INPUT_DIGITS):.12g}"

    def parse_input(self, text: str, unit: str, previous: float | None = None) -> float:
        """Parse a typed value, and return it in the stored `unit`.

        A bare number is in the shown unit. A number may also name any unit of its quantity, and an
        amplitude scale, as in `0.4 in/s peak`, which is converted as for a sinusoid. If `text` is
        still what `format_input` gave for `previous`, that value is returned, so it cannot drift.
        """
        text = text.strip()
        if previous is not None and text == self.format_input(previous, unit):
            return previous
        match = len(text) <= _MAX_INPUT_LENGTH and _TYPED_VALUE.fullmatch(text.replace("−", "-"))
        if not match:
            raise InputError(f"{text[:_MAX_INPUT_LENGTH]!r} is not a number")
        base_unit = unit.partition(" ")[0]
        quantity = _QUANTITY_BY_UNIT.get(base_unit)
        conversions = quantity.conversions if quantity else {base_unit: UnitConversion(1.0)}
        conversion = (
            find_conversion(conversions, match["unit"])
            if match["unit"]
            else self.get_conversion(unit)
        )
        if conversion is None or (match["scale"] and not (quantity and quantity.limit_scale)):
            fix = f"Use one of {', '.join(conversions)}." if base_unit else "Write only a number."
            raise InputError(f"{text!r} has a unit that is not valid here", fix)
        if base_unit == "rpm" and _POINT_GROUPED_DIGITS.fullmatch(match["number"]):
            fix = "Write thousands without a point, or decimals with another digit."
            raise InputError(f"{text!r} is ambiguous", fix)
        number = _parse_number(match["number"], has_digit_groups=base_unit in ("Hz", "rpm"))
        value = number * conversion.factor + conversion.offset
        if quantity and match["scale"]:
            value *= _SINUSOID_AMPLITUDES[quantity.limit_scale.lower()]
            value /= _SINUSOID_AMPLITUDES[match["scale"].lower()]
        if not math.isfinite(value):
            raise InputError(f"{text!r} is too large")
        return _round_digits(round(value, 12), _STORED_DIGITS)

    def describe_conversions(self) -> dict[str, dict[str, str | float]]:
        """Return the label and the conversion of each stored unit, for the console's scripts."""
        return {
            unit: {"label": self.get_label(unit), **self.get_conversion(unit)._asdict()}
            for unit in _QUANTITY_BY_UNIT
        }


METRIC_UNITS = DisplayUnits("metric")
US_UNITS = DisplayUnits("us")


def parse_unit_system(name: str) -> DisplayUnits:
    """Return the units of the system called `name`, as a form or an option gives it."""
    for system in UNIT_SYSTEMS:
        if name == system:
            return DisplayUnits(system)
    raise InputError(f"the units must be {' or '.join(UNIT_SYSTEMS)}, got {name[:20]!r}")


def _parse_number(text: str, *, has_digit_groups: bool) -> float:
    """Parse a number with a decimal point or comma. `1,800` is valid only if `has_digit_groups`."""
    is_grouped = _GROUPED_DIGITS.fullmatch(text)
    if is_grouped and not has_digit_groups:
        raise InputError(f"{text!r} is ambiguous", "Write it without a comma.")
    try:
        return float(text.replace(",", "" if is_grouped else "."))
    except ValueError:
        raise InputError(f"{text!r} is not a number") from None


def _round_digits(value: float, digit_count: int) -> float:
    return float(f"{value:.{digit_count}g}")
