"""The units that records and typed values may have, and their conversion to the stored units."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

STANDARD_GRAVITY = 9.80665  # m/s²
MM_PER_INCH = 25.4
MM_S2_PER_G = 1000 * STANDARD_GRAVITY

# Force, torque, spindle power, current and sound. Their levels include the mean, which reflects
# the load, and no velocity is derived from them.
PROCESS_UNITS = ("N", "Nm", "kW", "A", "Pa")
DRIVE_UNITS = ("kW", "A")  # the process units that a spindle drive reports
DISPLACEMENT_UNIT = "um"  # of a proximity probe
VIBRATION_UNITS = ("g", "mm/s", DISPLACEMENT_UNIT)  # the result units that give a velocity

# For each chunk unit: the unit of its results, and the factor that converts to that unit.
UNITS = {
    "g": ("g", 1.0),
    "mg": ("g", 1e-3),
    "m/s2": ("g", 1 / STANDARD_GRAVITY),
    "mm/s": ("mm/s", 1.0),
    "in/s": ("mm/s", MM_PER_INCH),
    "um": ("um", 1.0),
    "mil": ("um", MM_PER_INCH),
    "raw": ("raw", 1.0),
} | {unit: (unit, 1.0) for unit in PROCESS_UNITS}


class UnitConversion(NamedTuple):
    """A linear conversion: the value in the stored unit is value × `factor` + `offset`."""

    factor: float
    offset: float = 0.0


def build_conversions(factors: dict[str, float]) -> dict[str, UnitConversion]:
    return {unit: UnitConversion(factor) for unit, factor in factors.items()}


# The first unit of each table is the stored one.
VELOCITY_CONVERSIONS = build_conversions(
    {"mm/s": 1, "m/s": 1e3, "cm/s": 10, "um/s": 1e-3, "in/s": MM_PER_INCH, "ips": MM_PER_INCH}
)
ACCELERATION_CONVERSIONS = build_conversions(
    {"g": 1, "mg": 1e-3, "m/s2": 1 / STANDARD_GRAVITY, "mm/s2": 1e-3 / STANDARD_GRAVITY}
)
DISPLACEMENT_CONVERSIONS = build_conversions(
    {"um": 1, "mm": 1e3, "mil": MM_PER_INCH, "mils": MM_PER_INCH}
)
FREQUENCY_CONVERSIONS = build_conversions({"Hz": 1, "kHz": 1e3, "CPM": 1 / 60, "kCPM": 1e3 / 60})
TEMPERATURE_CONVERSIONS = {
    "°C": UnitConversion(1),
    "°F": UnitConversion(5 / 9, -160 / 9),
    "K": UnitConversion(1, -273.15),
}


def find_conversion(conversions: dict[str, UnitConversion], unit: str) -> UnitConversion | None:
    """Return the entry of `conversions` for `unit`, in any of its spellings."""
    key = normalize_unit(unit)
    return next((item for name, item in conversions.items() if normalize_unit(name) == key), None)


@lru_cache(maxsize=256)
def normalize_unit(unit: str) -> str:
    """Return a key that is equal for all spellings of a unit, such as `°C` and `degC`."""
    text = unicodedata.normalize("NFKC", unit.replace("º", "")).lower().replace("μ", "u")
    text = re.sub(r"[\s^°]|deg(rees?)?|(?<=/s)ec", "", text)
    return {"celsius": "c", "fahrenheit": "f", "kelvin": "k", "percent": "%"}.get(text, text)
