"""A machine's current condition as every interface shows it, and the order of urgency.

The pipeline decides the condition of each row. This module combines the newest of those results
with the machine's open alarm and with the age of its data.
"""

from typing import Literal, get_args

from judder.records.literals import Condition
from judder.records.names import CRITICALITY_RANK

# A condition, with urgent alarms and retired machines set apart. The most urgent comes first.
Urgency = Literal["urgent", "alarm", "watch", "unknown", "ok", "retired"]
URGENCIES: tuple[Urgency, ...] = get_args(Urgency)
_URGENCY_RANK = {urgency: rank for rank, urgency in enumerate(URGENCIES)}
_URGENCY_BY_CONDITION: dict[str, Urgency] = {"alarm": "alarm", "watch": "watch", "ok": "ok"}


def to_urgency(condition: str, is_urgent: bool = False) -> Urgency:
    """Combine the ``condition`` and the ``urgent`` flag of a row, a status or an alarm change."""
    return "urgent" if is_urgent else _URGENCY_BY_CONDITION.get(condition, "unknown")


def to_condition(urgency: Urgency) -> Condition:
    """Return the condition of ``urgency``: `urgent` is `alarm`, and `retired` is `unknown`."""
    if urgency == "urgent":
        return "alarm"
    return "unknown" if urgency == "retired" else urgency


def derive_machine_condition(
    last_reported: Urgency | None, *, open_alarm: Urgency | None, is_silent: bool
) -> Urgency:
    """Decide a machine's current condition.

    An open alarm applies whatever the sensors do. Without one, the last reported condition
    applies, except that ``ok`` requires current data.

    Args:
        last_reported: The pipeline's newest result, or None if there is none or it cannot be read.
        open_alarm: The urgency of the machine's open alarm, or None if it has none.
        is_silent: Whether the machine's next record is overdue.
    """
    if open_alarm is not None:
        return open_alarm
    if last_reported is None or (is_silent and last_reported == "ok"):
        return "unknown"
    return last_reported


def rank_by_urgency(urgency: Urgency, criticality: str) -> tuple[int, int]:
    """Return the sort key of every "worst first" list: by urgency, then by criticality.

    A caller may append tie-breakers. An unrecognized ``criticality`` ranks as ``normal``, because
    it can come from a record that a newer release wrote.
    """
    criticality_rank = CRITICALITY_RANK.get(criticality, CRITICALITY_RANK["normal"])
    return _URGENCY_RANK[urgency], -criticality_rank
