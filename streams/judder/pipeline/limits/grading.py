"""The levels of a condition, and how a value is graded against its limits."""

from math import inf

from numba import njit

from judder.records.literals import Condition

OK, WATCH, ALARM, URGENT = range(4)
CONDITION_BY_LEVEL: tuple[Condition, ...] = ("ok", "watch", "alarm", "alarm")
# The severities at which the conditions begin.
WATCH_SEVERITY, ALARM_SEVERITY = 0.8, 1.0


@njit(cache=True, nogil=True)
def grade_value(
    value: float, watch: float, alarm: float, urgent: float, clear_fraction: float
) -> tuple[float, int, int]:
    """Return the severity of `value`, the level that it raises, and the level that it sustains.

    The severity is 0.8 at the watch limit, 1 at the alarm limit, and linear in between. A level is
    sustained until the value is below `clear_fraction` of its limit. An unused limit is infinite.
    """
    value = max(value, 0.0)
    if value >= alarm or watch == inf:
        severity = value / min(alarm, urgent)
    elif value >= watch:
        fraction = (value - watch) / (alarm - watch)
        severity = WATCH_SEVERITY + (ALARM_SEVERITY - WATCH_SEVERITY) * fraction
    else:
        severity = WATCH_SEVERITY * value / watch
    raised = _get_level(value, watch, alarm, urgent)
    return severity, raised, _get_level(value / clear_fraction, watch, alarm, urgent)


@njit(cache=True, nogil=True, inline="always")
def _get_level(value: float, watch: float, alarm: float, urgent: float) -> int:
    return (
        URGENT if value >= urgent else ALARM if value >= alarm else WATCH if value >= watch else OK
    )
