"""Overall values: levels that a sensor computes itself, in place of a waveform.

This module imports no numerics.
"""

import msgspec

from judder.errors import RecordError
from judder.records.limits import MAX_SAMPLE_MAGNITUDE
from judder.records.names import check_name
from judder.records.times import check_time
from judder.records.units import (
    ACCELERATION_CONVERSIONS,
    DISPLACEMENT_CONVERSIONS,
    TEMPERATURE_CONVERSIONS,
    VELOCITY_CONVERSIONS,
    UnitConversion,
    build_conversions,
    find_conversion,
)

DEFAULT_SENSOR = "overall"


class OverallQuantity(msgspec.Struct, frozen=True):
    """The valid range of one overall value, and the units from which it can be converted."""

    minimum: float
    maximum: float
    units: dict[str, UnitConversion]  # the first is the unit of records; empty if any is valid

    @property
    def unit(self) -> str:
        """The unit of records, or an empty string if the quantity has no fixed unit."""
        return next(iter(self.units), "")


_SPEED_UNITS = build_conversions({"rpm": 1, "cpm": 1, "1/min": 1, "Hz": 60})
# Each vendor filters and detects its envelope in its own way, so only its changes are compared.
_ENVELOPE_UNITS = build_conversions({"gE": 1, "gSE": 1}) | ACCELERATION_CONVERSIONS
QUANTITIES = {
    "velocity_rms": OverallQuantity(0, MAX_SAMPLE_MAGNITUDE, VELOCITY_CONVERSIONS),
    "rms": OverallQuantity(0, MAX_SAMPLE_MAGNITUDE, ACCELERATION_CONVERSIONS),
    "peak": OverallQuantity(0, MAX_SAMPLE_MAGNITUDE, ACCELERATION_CONVERSIONS),
    "temperature": OverallQuantity(-273, 2000, TEMPERATURE_CONVERSIONS),
    # A gauge that derives the charge from a voltage overshoots at both ends.
    "battery": OverallQuantity(-50, 150, build_conversions({"%": 1})),
    "rpm": OverallQuantity(0, MAX_SAMPLE_MAGNITUDE, _SPEED_UNITS),
    "load": OverallQuantity(-MAX_SAMPLE_MAGNITUDE, MAX_SAMPLE_MAGNITUDE, {}),
    "displacement_pp": OverallQuantity(0, MAX_SAMPLE_MAGNITUDE, DISPLACEMENT_CONVERSIONS),
    "envelope": OverallQuantity(0, MAX_SAMPLE_MAGNITUDE, _ENVELOPE_UNITS),
}
ADDITIONAL_LEVELS = ("displacement_pp", "envelope")
VIBRATION_LEVELS = ("velocity_rms", "rms", "peak", *ADDITIONAL_LEVELS)


class OverallValues(msgspec.Struct, frozen=True, gc=False):
    """One reading of one sensor, with `None` for each quantity that it did not measure.

    The constructor raises `RecordError` for an invalid field, or if no quantity is measured.
    """

    machine: str
    sensor: str
    time: int  # ns since 1970
    velocity_rms: float | None = None  # mm/s
    rms: float | None = None  # acceleration in g
    peak: float | None = None  # acceleration in g
    temperature: float | None = None  # °C
    battery: float | None = None  # charge in %
    rpm: float | None = None
    load: float | None = None  # in any unit, if the machine always uses the same one
    regime: str | None = None
    displacement_pp: float | None = None  # µm peak to peak
    envelope: float | None = None  # demodulated acceleration in g, such as gE or PeakVue
    ignored_keys: tuple[str, ...] = ()  # set by `decode_record`, and never encoded

    def __post_init__(self) -> None:
        check_name("machine", self.machine)
        check_name("sensor", self.sensor)
        if self.regime is not None:
            check_name("regime", self.regime)
        check_time(self.time)
        measured = self.measured
        if not measured:
            raise RecordError(f"`values` must have at least one of {', '.join(QUANTITIES)}")
        for name, value in measured.items():
            quantity = QUANTITIES[name]
            if not quantity.minimum <= value <= quantity.maximum:
                bounds = f"{quantity.minimum:g} to {quantity.maximum:g} {quantity.unit}"
                raise RecordError(f"`{name}` is {value:g}; it must be {bounds.rstrip()}")

    @property
    def rate(self) -> float:
        """The counterpart of `Chunk.rate`, which is 0 because there are no samples."""
        return 0.0

    @property
    def length(self) -> int:
        """The counterpart of `Chunk.length`, which is 0 because there are no samples."""
        return 0

    @property
    def measured(self) -> dict[str, float]:
        """The quantities that are not `None`, by name."""
        return {name: value for name in QUANTITIES if (value := getattr(self, name)) is not None}


def format_values(values: dict[str, float]) -> str:
    """Format quantities with their units, as in `rms 0.2 g, rpm 1480`."""
    units = {name: quantity.unit for name, quantity in QUANTITIES.items() if name != "rpm"}
    return ", ".join(
        f"{name} {value:.5g} {units.get(name, '')}".rstrip() for name, value in values.items()
    )


def get_unit_conversion(quantity: str, unit: str) -> UnitConversion:
    """Return the conversion of `quantity` from `unit`, in any spelling, to the unit of records."""
    conversions = QUANTITIES[quantity].units
    if not conversions:
        return UnitConversion(1.0)
    if conversion := find_conversion(conversions, unit):
        return conversion
    raise RecordError(
        f"the unit {unit[:20]!r} is not valid for `{quantity}`",
        f"Use one of {', '.join(conversions)}.",
    )
