"""The labels that people give to a repair's fault, and the classes of trained models."""

import re
from collections.abc import Iterable

from judder.records.literals import FAULT_NAMES

UNKNOWN = "unknown"  # the class of a window that resembles no training window
_SEPARATORS = re.compile(r"[\s_-]+")


def normalize_label(label: str) -> str:
    """Return the form in which labels are compared, so that `Outer race` equals `outer_race`."""
    return _SEPARATORS.sub("_", label.strip()).casefold()


def resolve_labels(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to one spelling: Judder's name if it is one, or else the first that occurs."""
    spellings: dict[str, str] = {name: name for name in FAULT_NAMES}
    return {label: spellings.setdefault(normalize_label(label), label.strip()) for label in labels}


def format_label(label: str) -> str:
    """Format a fault's name or a class for display, such as `outer race`."""
    return label.replace("_", " ")


def format_trained_class(diagnosis: str | None, confidence: float | None) -> str:
    """Describe the class that a trained model predicts. The result is empty without one."""
    if diagnosis is None:
        return ""
    if diagnosis == UNKNOWN:
        return "Trained model: unknown, unlike any of its classes"
    details = "" if confidence is None else f" (confidence {confidence:.0%})"
    return f"Trained model: {diagnosis}{details}"
