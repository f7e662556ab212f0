"""Units in the spellings that files use."""

import re
import unicodedata
from functools import lru_cache

from judder.records.times import HOUR, MILLISECOND, MINUTE, SECOND
from judder.records.units import PROCESS_UNITS, UNITS

# For each vibration unit: the unit of its chunks, and the factor that converts to that unit.
VIBRATION_CONVERSIONS = {unit: (unit, 1.0) for unit in UNITS if unit not in ("raw", *PROCESS_UNITS)}
VIBRATION_CONVERSIONS |= {"ug": ("mg", 1e-3), "mm/s2": ("m/s2", 1e-3), "cm/s2": ("m/s2", 1e-2)}
VIBRATION_CONVERSIONS |= {"in/s2": ("m/s2", 0.0254), "ft/s2": ("m/s2", 0.3048)}
VIBRATION_CONVERSIONS |= {"m/s": ("mm/s", 1e3), "cm/s": ("mm/s", 10.0), "um/s": ("mm/s", 1e-3)}
_PROCESS_CONVERSIONS = {unit.lower(): (unit, 1.0) for unit in PROCESS_UNITS}
_PROCESS_CONVERSIONS |= {"kn": ("N", 1e3), "lbf": ("N", 4.448222), "kgf": ("N", 9.80665)}
_PROCESS_CONVERSIONS |= {"knm": ("Nm", 1e3), "w": ("kW", 1e-3), "ma": ("A", 1e-3)}
_PROCESS_CONVERSIONS |= {"mpa": ("Pa", 1e-3)}
_ALIASES = {
    alias: unit
    for unit, aliases in {
        "g": "gs g's gn gpk gpeak g-force gforce",
        "mg": "millig milli-g",
        "m/s2": "ms2 mps2 mss m/ss",
        "mm/s": "mms mmps",
        "in/s": "ips",
        "cm/s2": "gal",
        "um": "micron microns",
        "mil": "mils thou",
        "n": "newton newtons",
        "a": "amp amps",
        "v": "volt volts",
        "mv": "millivolt millivolts",
        "rpm": "1/min u/min r/min tr/min rev/min",
    }.items()
    for alias in aliases.split()
}
VOLTAGE_FACTORS = {"v": 1.0, "mv": 1e-3, "uv": 1e-6}
_TIME_UNITS = {
    "s|secs?|seconds?|sek|sekunden": SECOND,
    "ms|msecs?|millis|millisec(ond)?s?": MILLISECOND,
    "us|usecs?|micros|microsec(ond)?s?": 1000,
    "ns|nanos|nanosec(ond)?s?": 1,
    "mins?|minutes?": MINUTE,
    "h|hrs?|hours?": HOUR,
}
_OTHER_UNIT = re.compile(
    r"rpm|[mu]?v|m?a|k?n|nm|[kmh]?pa|m?bar|psi|[mu]?m|mil|k?w|k?hz|cpm|orders?|rad/s|deg/s|°/s|dps|°?[cf]|k|"
    r"deg[cf]?|celsius|%|[av]?db.*|counts?|lsb|raw|adc|eu|ge|-|.*/(sqrt|√)?\(?hz\)?|utc|ut|gauss|"
    r"lux|u(e|ε|strain)|lbf|kgf|l/min|m3/h"
)


@lru_cache(maxsize=1024)
def normalize_unit(unit: str) -> str:
    """Return one spelling for `m/s²`, `M/S^2`, `m/sec/sec` and `m s-2`."""
    text = unicodedata.normalize("NFKC", unit.replace("º", "°")).lower().strip(" ()[]")
    text = re.sub(r"[\s^*·]", "", text).replace("μ", "u").replace("−", "-")
    text = re.sub(r"(?<=/)sec(ond)?s?", "s", text.replace("_", "/").replace("per", "/"))
    text = re.sub("/+", "/", text).replace("inch", "in")
    text = re.sub(r"\.?s-1$", "/s", re.sub(r"\.?s-2$|/s/s$", "/s2", text))
    return _ALIASES.get(text, text)


def parse_vibration_unit(unit: str | None) -> str | None:
    """Return the key of `VIBRATION_CONVERSIONS` that `unit` spells, if any."""
    return text if (text := normalize_unit(unit or "")) in VIBRATION_CONVERSIONS else None


def get_chunk_unit(unit: str | None) -> tuple[str, float]:
    """Return the unit of a signal's chunks, or `raw`, and the factor that converts to it."""
    if key := parse_vibration_unit(unit):
        return VIBRATION_CONVERSIONS[key]
    if not unit or unit.strip() in ("nm", "MPa"):  # in lower case, these would be N·m and mPa
        return "raw", 1.0
    return _PROCESS_CONVERSIONS.get(re.sub("[.-]", "", normalize_unit(unit)), ("raw", 1.0))


@lru_cache(maxsize=1024)
def get_base_unit(unit: str) -> tuple[str, float]:
    """Return a unit that is equal for all convertible units, and the factor that converts to it."""
    chunk_unit, factor = get_chunk_unit(unit)
    if chunk_unit != "raw":
        return UNITS[chunk_unit][0], factor * UNITS[chunk_unit][1]
    if duration := parse_time_unit(unit):
        return "ns", duration
    text = normalize_unit(unit)
    return ("v", VOLTAGE_FACTORS[text]) if text in VOLTAGE_FACTORS else (text, 1.0)


@lru_cache(maxsize=1024)
def parse_time_unit(unit: str) -> int | None:
    """Return the length of `unit` in ns, if it is a unit of time."""
    text = normalize_unit(unit)
    return next((size for names, size in _TIME_UNITS.items() if re.fullmatch(names, text)), None)


def is_unit(text: str) -> bool:
    is_other_unit = _OTHER_UNIT.fullmatch(normalize_unit(text))
    return bool(is_other_unit or parse_vibration_unit(text) or parse_time_unit(text))


def is_count_unit(unit: str) -> bool:
    return bool(re.fullmatch(r"counts?|lsbs?|digits?|bits?|adc|raw", normalize_unit(unit)))
