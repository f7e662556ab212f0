"""Conversion of the values in a stored reason or evidence to the reader's units.

The pipeline stores these texts in metric units, and so did earlier releases. Never pass other text:
a note's sample rate must stay in Hz, and what a user wrote must stay as it is.
"""

import re

from judder.records.display_units import TEMPERATURE_DIFFERENCE, DisplayUnits

_NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?"
# The only user's text in a reason is an indicator's name, which is one word of `\w` characters.
_MEASUREMENT = re.compile(
    rf"(?P<rms>\bRMS )?(?<![\w.])(?:(?P<low>{_NUMBER})(?P<separator>–| to )(?=\S+ k?Hz))?"
    rf"(?P<value>{_NUMBER}) (?P<unit>mm/s|µm|um|°C|k?Hz)\b(?: peak to peak)?"
    rf"(?:, limit (?P<limit>{_NUMBER})|, (?P<rise>{_NUMBER}) above)?"
)
_SCALE_BY_UNIT = {"mm/s": " RMS", "µm": " peak to peak"}


def convert_reason(reason: str, units: DisplayUnits) -> str:
    """Return the `reason` of a row, a status or an alarm change in `units`.

    >>> convert_reason("temperature 70 °C, 25 above its usual", DisplayUnits("us"))
    'temperature 158 °F, 45 above its usual'
    """
    if units.system == "metric":
        return reason
    return _MEASUREMENT.sub(lambda match: _convert_measurement(match, units), reason)


def convert_evidence(evidence: str, units: DisplayUnits) -> str:
    """Return a finding's `evidence` in `units`. The names of parts before its colon are kept."""
    parts, separator, description = evidence.rpartition(": ")
    return parts + separator + convert_reason(description, units)


def _convert_measurement(match: re.Match[str], units: DisplayUnits) -> str:
    prefix, unit = ("k", "Hz") if match["unit"] == "kHz" else ("", match["unit"])

    def format_number(group: str, unit: str = unit) -> str:
        value = float(match[group].replace(",", ""))
        if unit in ("°C", TEMPERATURE_DIFFERENCE):
            return f"{units.convert_value(value, unit):z.0f}"
        return units.format_value(value, unit, with_unit=False)

    text = match["rms"] or ""
    if match["low"]:
        text += format_number("low") + match["separator"]
    text += f"{format_number('limit' if _is_rounded_below_limit(match) else 'value')} "
    text += prefix + units.get_label(unit) + ("" if match["rms"] else _SCALE_BY_UNIT.get(unit, ""))
    if match["limit"]:
        text += f", limit {format_number('limit')}"
    if match["rise"]:
        text += f", {format_number('rise', TEMPERATURE_DIFFERENCE)} above"
    return text


def _is_rounded_below_limit(match: re.Match[str]) -> bool:
    """Return whether only its rounding puts the value below the limit that it has exceeded."""
    if not match["limit"]:
        return False
    resolution = 10.0 ** -len(match["value"].partition(".")[2])
    shortfall = float(match["limit"].replace(",", "")) - float(match["value"].replace(",", ""))
    return 0 < shortfall <= resolution / 2
