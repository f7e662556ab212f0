"""Validation of the names of machines, sensors, regimes, sites and runs, and their display."""

import re
import reprlib
from functools import lru_cache

from judder.errors import RecordError
from judder.records.limits import MAX_NAME_LENGTH
from judder.records.literals import CRITICALITIES, Criticality

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# Line protocol cannot escape a backslash in these positions, so InfluxDB would change the name.
_UNSTORABLE_BACKSLASH = re.compile(r"\\([ ,=]|$)")

CRITICALITY_RANK: dict[str, int] = {name: rank for rank, name in enumerate(CRITICALITIES)}


@lru_cache(maxsize=65_536)
def check_name(key: str, name: str) -> None:
    """Raise `RecordError`, naming `key`, unless `name` can be stored and displayed unchanged."""
    if not isinstance(name, str) or not name.strip():
        raise RecordError(f"`{key}` must be text that is not empty, got {reprlib.repr(name)}")
    if len(name) > MAX_NAME_LENGTH:
        raise RecordError(f"`{key}` has {len(name)} characters; the limit is {MAX_NAME_LENGTH}")
    if _CONTROL_CHARACTER.search(name):
        raise RecordError(f"`{key}` {name!r} contains a control character")
    if _UNSTORABLE_BACKSLASH.search(name):
        raise RecordError(
            f"`{key}` {name!r} has a backslash at its end or before a space, comma or `=`, "
            "which InfluxDB cannot store"
        )


def format_machine_details(label: str | None, criticality: Criticality) -> str:
    """Format a machine's label and its criticality, which is omitted if it is `normal`."""
    criticality_text = f"{criticality} criticality" if criticality != "normal" else None
    return ", ".join(filter(None, (label, criticality_text)))


def format_machine_name(machine: str, label: str | None, criticality: Criticality) -> str:
    """Format as `machine (details)`. The name comes first, because commands take the name."""
    details = format_machine_details(label, criticality)
    return f"{machine} ({details})" if details else machine


def format_fault(fault: str, component: str | None) -> str:
    """Return `fault`, followed by its component if that is known: `cavitation in pump`."""
    return f"{fault} in {component}" if component else fault
