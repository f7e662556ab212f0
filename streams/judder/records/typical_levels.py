"""A sensor's typical levels, which its status carries so that machines can be compared."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from judder.records.times import HOUR
from judder.records.versioning import DECODE_ERRORS

LevelQuantity = Literal["velocity", "acceleration", "displacement"]
# The stored unit of each quantity, with its qualifier.
LEVEL_UNITS: dict[LevelQuantity, str] = {
    "velocity": "mm/s RMS",
    "acceleration": "g RMS",
    "displacement": "um p-p",
}
# Two speeds are alike if neither exceeds the other by more than this factor.
MAX_SPEED_RATIO = 1.1
# A reading that has no successor for this long confirms a level by itself, as on a monthly route.
SPARSE_INTERVAL = 12 * HOUR


class TypicalLevel(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """The average of one quantity at one operating point, over the last day of running."""

    quantity: LevelQuantity
    value: float
    since: int  # row time in ns from which it has not risen significantly
    rpm: float | None = None
    regime: str | None = None
    rate: float | None = None  # sample rate in Hz; only for the acceleration of a waveform
    is_confirmed: bool = True  # false while it rests on too few records
    is_accepted: bool = False  # an operator has declared it normal for this machine


_DECODER = msgspec.json.Decoder(list[TypicalLevel])


def encode_typical_levels(levels: Sequence[TypicalLevel]) -> str | None:
    return msgspec.json.encode(levels).decode() if levels else None


def decode_typical_levels(text: str | None) -> list[TypicalLevel]:
    """Decode the field `levels` of a status. Text that this version cannot read gives no levels."""
    try:
        return _DECODER.decode(text) if text else []
    except DECODE_ERRORS:
        return []
