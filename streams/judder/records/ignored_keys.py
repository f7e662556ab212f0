"""The text that tells people which optional keys of a record were ignored.

`decode_record` ignores an optional key whose value is unusable, and lists it in the record's
`ignored_keys`. The text goes into the `note` of a row, or the annotation of an event.
"""

from collections.abc import Iterable

_EXPECTED_VALUES = {
    "regime": "text",
    "cut": "text that is a valid name",
    "pulses": "a list of numbers",
    "note": "text",
    "by": "text",
    "work_order": "text",
    "finding": "text",
    "fault": "text that is a valid name, in the event `repaired`",
}


def describe_ignored_keys(keys: Iterable[str]) -> str:
    """Return one clause for each key, which names the key and the value that is expected."""
    return "; ".join(
        f"`{key}` was ignored: it must be {_EXPECTED_VALUES.get(key, 'a number')}" for key in keys
    )
