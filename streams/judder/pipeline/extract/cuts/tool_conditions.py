"""The conditions of a machine tool: breakage, chatter, wear and a changed cycle."""

from collections.abc import Sequence

from judder.pipeline.extract.cuts.cut import Cut
from judder.pipeline.extract.cuts.tools import Tool
from judder.pipeline.extract.cuts.tracker import CutTracker
from judder.pipeline.extract.cuts.wear import grade_wear
from judder.pipeline.extract.observation import Observation
from judder.pipeline.limits.grading import (
    ALARM,
    ALARM_SEVERITY,
    OK,
    URGENT,
    WATCH,
    WATCH_SEVERITY,
)
from judder.pipeline.persistence.conditions import ActiveCondition
from judder.pipeline.state import Track

# Of two conditions at the same level, the earlier gives the reason.
TOOL_CONDITIONS = BREAKAGE, CHATTER, WEAR, CYCLE = "breakage", "chatter", "wear", "cycle"
_MAX_STABLE_COUNT_BEFORE_CHATTER = 100  # windows
# A cut's levels hardly move with one more window, so a long cut is graded only this often.
_GRADING_INTERVAL = 16  # windows


def update_tool_conditions(
    tracker: CutTracker, tool: Tool, observation: Observation, track: Track, tracks: Sequence[Track]
) -> None:
    """Update the tool conditions of `track`, which is one of the sensor's `tracks`."""
    _update_chatter(tracker, tool, track)
    _update_breakage(tracker, tracks)
    cut = tracker.cut
    is_half_done = cut is not None and tool.is_half_done(cut)
    count = cut.window_count if cut else -1
    if count > _GRADING_INTERVAL:
        count -= count % _GRADING_INTERVAL
    progress = tracker.cut_number, count, is_half_done
    if progress != tracker.graded_progress:
        tracker.graded_progress, cut = progress, cut if is_half_done else None
        severities = (
            _update_wear(observation, tool, cut, track),
            _update_cycle(observation, tool, cut, track),
        )
        tracker.severity = max((value for value in severities if value is not None), default=None)


def _set_condition(track: Track, name: str, condition: ActiveCondition | None) -> None:
    if condition or name in track.tool_conditions:
        conditions = track.tool_conditions | {name: condition}
        track.tool_conditions = {
            key: active for key in TOOL_CONDITIONS if (active := conditions.get(key))
        }


def _update_chatter(tracker: CutTracker, tool: Tool, track: Track) -> None:
    """Raise chatter, or clear it once a later cut is stable past the point where it began."""
    chatter = tracker.chatter
    if chatter.reason:
        _set_condition(
            track, CHATTER, ActiveCondition(WATCH, WATCH_SEVERITY, chatter.reason, "chatter")
        )
        tool.stable_count_before_chatter = min(
            chatter.stable_count_at_onset, _MAX_STABLE_COUNT_BEFORE_CHATTER
        )
        tool.chatter_cut_number = tracker.cut_number
    elif (
        tracker.cut_number != tool.chatter_cut_number
        and chatter.stable_count > tool.stable_count_before_chatter + 2
    ):
        _set_condition(track, CHATTER, None)


def _update_wear(
    observation: Observation, tool: Tool, cut: Cut | None, track: Track
) -> float | None:
    """Raise or clear wear on two consecutive cuts, the latter of which may be `cut`.

    Return its severity, or `None` if it cannot be measured yet.
    """
    life, policy, sensor = tool.life, observation.policy.cuts, observation.record.sensor
    cut_level = cut.level if cut else None
    levels = life.last_levels if cut_level is None else [*life.last_levels[-1:], cut_level]
    if len(levels) < 2 or life.compute_fresh_level(policy) is None:
        return None
    min_wear, max_wear = (life.compute_wear(level, policy) or 0.0 for level in sorted(levels))
    basis = tool.compute_wear_basis(observation.features.unit, cut_level, policy)
    factor = observation.policy.sensitivity[observation.settings.get_sensitivity(sensor)]
    limit = basis.compute_limit(observation.settings.get_limits(sensor), factor, policy)

    previous = track.tool_conditions.get(WEAR) or ActiveCondition(OK)
    severity, raise_level, level = grade_wear(min_wear, max_wear, limit, previous.level)
    reason = previous.reason
    if raise_level >= level > OK:
        exceeded = limit.watch if level == WATCH else limit.alarm
        reason = f"tool wear: {min_wear:.0f}% over the fresh tool, limit {exceeded:.0f}%"
    _set_condition(track, WEAR, ActiveCondition(level, severity, reason) if level else None)
    return severity


def _update_cycle(
    observation: Observation, tool: Tool, cut: Cut | None, track: Track
) -> float | None:
    """Grade the spectrum of `cut`, or else of the latest complete cut, and return its severity."""
    condition = tool.reference.condition
    if cut and cut.spectrum:
        condition = tool.reference.evaluate(cut.spectrum, observation.policy.cuts)
    _set_condition(track, CYCLE, condition if condition and condition.level else None)
    return condition.severity if condition and condition.reason else None


def _update_breakage(tracker: CutTracker, tracks: Sequence[Track]) -> None:
    """Update every regime, because a breakage may be confirmed only when the next cut begins."""
    conditions = {}
    for tool in tracker.tools.values():
        if tool.breakage_reason:
            conditions[tool.regime] = ActiveCondition(URGENT, ALARM_SEVERITY, tool.breakage_reason)
        elif tool.interruption_reason:
            reason = f"tool broken or feed on hold: {tool.interruption_reason}"
            conditions.setdefault(tool.regime, ActiveCondition(ALARM, ALARM_SEVERITY, reason))
    for track in tracks:
        if conditions or track.tool_conditions:
            condition = conditions.get(track.point.regime) if track.point.window else None
            _set_condition(track, BREAKAGE, condition)
    if len(tracker.tools) > len(tracks):  # some tracks were removed at the machine's limit
        regimes = {track.point.regime for track in tracks}
        tracker.tools = {key: tool for key, tool in tracker.tools.items() if tool.regime in regimes}
