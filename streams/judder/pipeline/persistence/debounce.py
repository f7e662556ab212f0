"""Compiled debouncing: a finding raises or clears a condition only once it has persisted.

`state` is a `CONDITION_STATE`, `record` a `STEP_INPUT`, and `policy` the policy's numbers.
"""

from typing import Any

from numba import njit

from judder.pipeline.limits.grading import ALARM, URGENT, WATCH
from judder.pipeline.persistence.smoothing import MAX_WINDOW


@njit(cache=True, nogil=True)
def debounce_by_time(
    state: Any, raised: int, hold_time: int, window: int, span: int, record: Any, policy: Any
) -> None:
    """Update `state.level` with a finding that is the median of `window` records.

    The finding raises the level `raised` and sustains `state.sustained_level`. No delay is longer
    than half of `span`, the duration of the known history, so that a short recording is evaluated.
    """
    majority = window // 2 + 1
    if window == 1 or record.burst_pause > policy.max_confirmation_time:
        span = 0
    if raised or state.exceeded_for[0]:
        required = min(policy.raise_time, span // 2)
        weight, first_weight = record.duration, record.duration * majority
        if record.burst_pause:  # a short burst is one moment, and it takes two
            weight = first_weight = max(
                record.median_gap, 2 * required // (3 * record.burst_length)
            )
        for level in range(WATCH, URGENT + 1):
            exceeded = state.exceeded_for[level - 1]
            exceeded += -weight if raised < level else weight if exceeded else first_weight
            state.exceeded_for[level - 1] = exceeded = max(0, min(exceeded, policy.raise_time))
            if raised >= level > state.level and exceeded >= required:
                _raise_level(state, level, record.time, policy)

    if state.sustained_level >= state.level:
        state.recovered_count = state.recovered_for = 0
        if state.level >= ALARM:
            state.hold_time = max(state.hold_time, hold_time)
        return
    state.recovered_count += 1
    state.recovered_for += record.duration
    required = max(min(policy.clear_time, span // 2), state.hold_time)
    if state.recovered_count >= majority and state.recovered_for >= required:
        state.watch_cleared_at = record.time if state.level == WATCH else 0
        state.level, state.hold_time = state.sustained_level, 0


@njit(cache=True, nogil=True)
def _raise_level(state: Any, level: int, time: int, policy: Any) -> None:
    """Raise the level. A recurring `watch` is held through its pauses, as one episode."""
    pause = time - state.watch_cleared_at
    if state.level < ALARM:
        state.hold_time = 0
        if level == WATCH and pause < policy.recurrence_time:
            state.hold_time = min(policy.recurrence_factor * pause, policy.recurrence_time)
    state.level = level


@njit(cache=True, nogil=True)
def debounce_by_cut(state: Any, raised: int, record: Any, policy: Any) -> None:
    """Count a record's finding as a vote in its cut. Consecutive cuts raise or clear a level.

    A cut votes as most of its records do, from its third record on or at its end.
    """
    if record.cut_number != state.cut_number:
        _finish_cut(state, policy.confirmation_cut_count)
        state.cut_number = record.cut_number
    state.cut_record_count += 1
    for level in range(WATCH, URGENT + 1):
        state.raise_votes[level - 1] += raised >= level
        state.hold_votes[level - 1] += state.sustained_level >= level
    if state.cut_record_count > MAX_WINDOW // 2:
        voted = _raise_by_votes(state, policy.confirmation_cut_count)
        if voted >= ALARM and state.cut_record_count > MAX_WINDOW:
            state.level = max(state.level, WATCH)


@njit(cache=True, nogil=True)
def _count_majority(votes: Any, record_count: int) -> int:
    """Return the highest level for which more than half of the records voted."""
    level = 0
    for count in votes:
        level += 2 * count > record_count
    return level


@njit(cache=True, nogil=True)
def _raise_by_votes(state: Any, required_cut_count: int) -> int:
    """Raise each level that enough cuts have voted for, and return the present cut's vote."""
    voted = _count_majority(state.raise_votes, state.cut_record_count)
    for level in range(WATCH, voted + 1):
        if state.exceeded_for[level - 1] + 1 >= required_cut_count:
            state.level = max(state.level, level)
    return voted


@njit(cache=True, nogil=True)
def _finish_cut(state: Any, required_cut_count: int) -> None:
    raised = _raise_by_votes(state, required_cut_count)
    sustained = _count_majority(state.hold_votes, state.cut_record_count)
    for level in range(WATCH, URGENT + 1):
        state.exceeded_for[level - 1] = state.exceeded_for[level - 1] + 1 if raised >= level else 0
        state.raise_votes[level - 1] = state.hold_votes[level - 1] = 0
    state.recovered_for = state.recovered_for + 1 if sustained < state.level else 0
    if state.recovered_for >= required_cut_count:
        state.level, state.recovered_for = sustained, 0
    state.cut_record_count = 0
