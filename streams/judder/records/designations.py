"""Bearing designations: their lookup in a site's table, and the dimensions that they encode."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_MANUFACTURER = re.compile(r"^(skf|fag|nsk|ntn|ina|snr|koyo|timken|nachi|zkl|nke)[\s-]*")
# Seals, shields and clearance change no defect frequency.
_NEUTRAL_SUFFIXES = re.compile(
    r"(?<=\d{3})([-\s/.]*(2?rs[hlr1]?|2?r?z[zr]?|ddu|ll[ub]|c[2-5nm]))+$"
)
_DEEP_GROOVE = re.compile(r"(?:w|ss?|e2\.)?\s*(6[023])\s?(\d\d)(?!\d)")
_MAX_DESIGNATION_LENGTH = 100

# ISO 15 outer diameters in mm, by series, for each of `_BORE_CODES`. Published size charts confirm
# the series 60 and 62 up to the code 30, and the series 63 up to 20.
_BORE_CODES = (*range(23), *range(24, 41, 2))
_OUTER_DIAMETERS = {
    "60": (
        *(26, 28, 32, 35, 42, 47, 55, 62, 68, 75, 80, 90, 95, 100, 110, 115, 125, 130, 140, 145),
        *(150, 160, 170, 180, 200, 210, 225, 240, 260, 280, 290, 310),
    ),
    "62": (
        *(30, 32, 35, 40, 47, 52, 62, 72, 80, 85, 90, 100, 110, 120, 125, 130, 140, 150, 160, 170),
        *(180, 190, 200, 215, 230, 250, 270, 290, 310, 320, 340, 360),
    ),
    "63": (
        *(35, 37, 42, 47, 52, 62, 72, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190),
        *(200, 215, 225, 240, 260, 280, 300, 320, 340, 360, 380, 400, 420),
    ),
}
_SMALL_BORES = (10, 12, 15, 17)  # mm, of the codes 00 to 03; any other bore is 5 times its code


class BoundaryDimensions(NamedTuple):
    """The bore and the outer diameter of a bearing, in mm."""

    bore: float
    outer_diameter: float


class DesignationTable[Entry]:
    """A site's table of bearings. A lookup ignores case, punctuation, seals and clearance."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self._exact_entries = dict(entries)
        self._entries = {_normalize(designation): entry for designation, entry in entries.items()}
        self._entries_by_model: dict[str, list[Entry]] = {}
        for key, entry in self._entries.items():
            self._entries_by_model.setdefault(_MANUFACTURER.sub("", key), []).append(entry)

    def find_entry(self, designation: str) -> Entry | None:
        """Return the entry of `designation`. Either side may omit the manufacturer."""
        key = _normalize(designation)
        model = _MANUFACTURER.sub("", key)
        entry = self._exact_entries.get(designation) or self._entries.get(key)
        if entry or model != key:
            return entry or self._entries.get(model)
        candidates = self._entries_by_model.get(model, [])
        return candidates[0] if len(candidates) == 1 else None


def find_deep_groove_dimensions(designation: str) -> BoundaryDimensions | None:
    """Return the dimensions of a bearing of the series 60, 62 or 63, or else `None`."""
    match = _DEEP_GROOVE.match(_MANUFACTURER.sub("", designation.strip().casefold()))
    if match is None or (code := int(match[2])) not in _BORE_CODES:
        return None
    bore = _SMALL_BORES[code] if code < len(_SMALL_BORES) else 5 * code
    return BoundaryDimensions(bore, _OUTER_DIAMETERS[match[1]][_BORE_CODES.index(code)])


def _normalize(designation: str) -> str:
    text = designation[:_MAX_DESIGNATION_LENGTH].strip().casefold()
    return re.sub(r"[\W_]", "", _NEUTRAL_SUFFIXES.sub("", text))
