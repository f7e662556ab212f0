"""The kind of machine that an asset list names, and the ISO class that follows from it."""

import re
from typing import Literal

from judder.pipeline.limits.iso import is_in_scope

# `excluded` is a reciprocating or vibratory machine. `other` is any other rotating one.
MachineKind = Literal[
    "pump", "submersible_pump", "fan", "motor", "excluded", "positive_displacement", "other"
]

_EXCLUDED = re.compile(
    r"\b(recip(rocating)?|vibrat(ing|ory)|shaker|jaw crusher|diesel engine|gas engine|"
    r"(piston|plunger|diaphragm) (\w+ )?(pump|compressor)s?)\b|"
    r"(kolben|membran)(pumpe|verdichter|kompressor)|schwingsieb"
)
# The standards for pumps and fans cover only rotodynamic ones.
_POSITIVE_DISPLACEMENT = re.compile(
    r"\b(vacuum|gear|screw|lobe|roots|liquid ring|cavity|peristaltic|hose|vane|dosing|metering|"
    r"positive displacement|pd) (pump|blower)|(vakuum|zahnrad|schnecken|schrauben|dosier)pumpe"
)
_SUBMERSIBLE = re.compile(r"\b(sump|submersible)\b|tauch")
_NOUNS: dict[MachineKind, str] = {
    "pump": r"pumps?|\w*pumpen?",
    "fan": r"fans?|blowers?|exhausters?|\w*(lüfter|luefter|ventilator|gebläse|geblaese)",
    "motor": r"motors?|\w+motor",
    "other": r"gear ?box|reducer|compressor|conveyor|agitator|mixer|roll(er)?|refiner|pulper|"
    r"turbine|generator|crane|hoist|\w*(getriebe|walze|verdichter|kompressor|rührwerk)",
}
# What follows one of these words, or precedes "house" or "room", only says where the machine is.
_LOCATION = re.compile(
    r"\b(for|of|at|on|in|to|with|für|von|mit)\b.*|\w+ (house|room|station|pit)\b"
)
_SMALL_MACHINE_KILOWATTS, _LARGE_MACHINE_KILOWATTS = 15, 300
_MIN_PUMP_KILOWATTS, _LARGE_PUMP_KILOWATTS = 1, 200


def find_machine_kind(type_text: str, description: str) -> MachineKind | None:
    """Return the kind that a row's type names, unless its description is more specific."""
    kind = _find_kind_in_text(description)
    if kind in ("excluded", "positive_displacement"):
        return kind
    kind = _find_kind_in_text(type_text) or kind
    is_submersible = _SUBMERSIBLE.search(f"{type_text} {description}".casefold())
    return "submersible_pump" if kind == "pump" and is_submersible else kind


def _find_kind_in_text(text: str) -> MachineKind | None:
    """Return the kind that `text` names. Its last noun counts, so a "fan pump" is a pump."""
    normalized = " ".join(re.sub(r"[\W_]+", " ", text[:300].casefold()).split())
    subject = _LOCATION.sub("", re.sub(r"\bin ?line\b", "", normalized))
    if _EXCLUDED.search(subject):
        return "excluded"
    if _POSITIVE_DISPLACEMENT.search(subject):
        return "positive_displacement"
    nouns = [
        (match.start(), kind)
        for kind, pattern in _NOUNS.items()
        for match in re.finditer(rf"\b({pattern})(?![^\W\d])", subject)
    ]
    return max(nouns)[1] if nouns else None


def select_iso_class(
    kind: MachineKind | None, kilowatts: float | None, support: str | None, rpm: float | None
) -> str | None:
    """Return the class of a machine whose highest speed is `rpm`, or `None` if none is certain.

    Without `kilowatts`, a pump or a fan gets the stricter class, as does a fan without `support`.
    """
    if kind == "excluded":
        return "none"
    if rpm and not is_in_scope(rpm):
        return None
    # ISO 10816-7 excludes submersible pumps, so it serves only those too large for `small`.
    minimum = {"pump": _MIN_PUMP_KILOWATTS, "submersible_pump": _SMALL_MACHINE_KILOWATTS}
    if kind in minimum and (kilowatts or _LARGE_PUMP_KILOWATTS) > minimum[kind]:
        return "pump-large" if (kilowatts or 0) > _LARGE_PUMP_KILOWATTS else "pump"
    if kind == "fan" and (kilowatts or 0) <= _LARGE_MACHINE_KILOWATTS:
        return f"fan-{support or 'rigid'}"
    if kilowatts and kilowatts < _SMALL_MACHINE_KILOWATTS:
        return "small"
    if not (kilowatts and support):
        return None
    return f"{'medium' if kilowatts <= _LARGE_MACHINE_KILOWATTS else 'large'}-{support}"
