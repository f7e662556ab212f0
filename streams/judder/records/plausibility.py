"""Checks of sensor data that the file readers and the MQTT maps share."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

# What a sensor on a machine can measure, in the units of records.
PHYSICAL_RANGES = {
    "velocity_rms": (0.0, 500.0),
    "rms": (0.0, 200.0),
    "peak": (0.0, 2000.0),
    "temperature": (-100.0, 800.0),
    "battery": (-50.0, 150.0),
    "rpm": (0.0, 500_000.0),
    "load": (-1e12, 1e12),
    "displacement_pp": (0.0, 25_000.0),
    "envelope": (0.0, 2000.0),
}
MAX_AMPLITUDES = {"g": 900.0, "mm/s": 9000.0}  # of a waveform, by the unit of its results
# The limits of 16-bit and 32-bit registers, which devices send for "no reading", at each scale.
_REGISTER_LIMITS = (
    0x7FFF,
    0x8000,
    -0x7FFF,
    -0x8000,
    0xFFFE,
    0xFFFF,
    2**31 - 1,
    -(2**31),
    2**32 - 1,
)
ERROR_CODES = frozenset(code / 10**digits for code in _REGISTER_LIMITS for digits in range(5))
_GOOD_QUALITY = re.compile(r"(good|ok|valid|true|yes|gut|gültig|no (fail|fault|err)).*|[yg]")
_BAD_QUALITY = re.compile(
    r"(bad|uncertain|invalid|not.?(ok|valid|connected)|questionable|stale|offline|comm\w*.?fail|"
    r"sensor.?(fault|fail|error)|no.?data|i/o.?time|schlecht|ungültig).*"
)
_BAD_FLAG = re.compile(
    r"(?!no (fail|fault|err))"
    r"(false|no|nok|(\w+ )?(fail(ed|ure)?|fault|err(or)?)|timeout|suspect|poor|out of)\b.*|[nb]"
)


def parse_quality(text: str, *, is_status: bool = False) -> bool | None:
    """Return whether a quality flag marks a good reading, or None if the flag is unknown.

    With `is_status`, the flag may describe the machine, so `fault` does not mean a bad reading.
    """
    text = text.strip().lower()
    if _BAD_QUALITY.fullmatch(text) or (not is_status and _BAD_FLAG.fullmatch(text)):
        return False
    if _GOOD_QUALITY.fullmatch(text):
        return True
    if is_status or not re.fullmatch(r"-?[0-9]{1,10}|0x[0-9a-f]{1,8}", text):
        return None
    code = int(text, 16 if "x" in text else 10)
    if 192 <= code <= 255 or code in (1, 100):  # OPC DA, a Boolean or a percentage
        return True
    # 0 is good in OPC UA, and bad in OPC DA and as a Boolean.
    return False if code < 0 or code >= 1 << 30 or (code < 100 and code and code % 4 == 0) else None


def find_unsigned_modulus(samples: NDArray[Any]) -> float | None:
    """Return the value at which `samples` wrap, if they are signed but were logged as unsigned.

    Such samples lie near 0 and near the modulus, and cross between the two as smoothly as they
    move elsewhere. A pulse train has two levels too, but jumps between them.
    """
    values = samples[np.isfinite(samples)].astype(float)
    if len(values) < 64 or values.min() < 0 or not (maximum := values.max()):
        return None
    is_high = values > maximum / 2
    low, high = values[~is_high], values[is_high]
    if not len(low) or high.min() - low.max() < maximum / 5 or len(np.unique(high)) < 2:
        return None
    modulus = maximum + low.min()
    if not np.any(values % 1):
        modulus = 2.0 ** int(maximum).bit_length()
        if modulus >= 1 << 16 and modulus - maximum < modulus / 100 > low.min():
            return float(modulus)
    steps, crossings = np.abs(np.diff(values - modulus * is_high)), np.diff(is_high)
    is_frequent = crossings.sum() >= 4 and is_high.mean() > 0.05  # unlike impacts in an envelope
    is_smooth = is_frequent and steps[crossings].mean() < 2.5 * steps.mean()
    return float(modulus) if is_smooth and len(np.unique(low)) > 2 else None


def convert_to_signed(samples: NDArray[Any], modulus: float) -> NDArray[np.float64]:
    values = samples.astype(float)
    return np.where(values >= modulus / 2, values - modulus, values)
