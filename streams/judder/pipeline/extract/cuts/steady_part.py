"""Predicates that decide which engaged windows are a cut's steady part. They mutate nothing."""

from math import inf

from judder.pipeline.extract.cuts.cut import Cut, Engagement
from judder.pipeline.extract.cuts.features import CutFeatures
from judder.pipeline.extract.cuts.tools import Tool


def is_established(engagement: Engagement, tool: Tool, features: CutFeatures) -> bool:
    """Return whether the steady part has lasted too long to be an entry."""
    steady, policy = engagement.steady, features.policy
    is_typical = tool.is_learned and tool.is_typical(steady, features)
    min_duration = policy.plateau_time if is_typical else tool.compute_hold_time(policy)
    return steady.window_count > 1 and steady.duration >= min_duration


def is_steady(engagement: Engagement, cut: Cut, tool: Tool, features: CutFeatures) -> bool:
    """Return whether the window continues the steady part, or starts one at a known level."""
    if _is_edge(engagement, features):
        return False
    steady, tolerance = engagement.steady, features.margins.steady
    if steady.window_count:
        is_drift = (
            not engagement.outlier_count
            and abs(features.level - steady.recent_levels[-1]) <= tolerance / 2
        )
        return is_drift or abs(features.level - steady.level) <= tolerance
    level = tool.typical_level if cut.level is None else cut.level
    return level is not None and abs(features.level - level) <= tolerance


def has_new_level(engagement: Engagement, cut: Cut, tool: Tool, features: CutFeatures) -> bool:
    """Return whether a different level has lasted long enough to become the steady part."""
    policy, plateau, steady = features.policy, engagement.plateau, engagement.steady
    established = is_established(engagement, tool, features)
    if features.is_isolated and not (established and cut.name):
        return True
    if _is_edge(engagement, features):
        return False
    if not steady.has_tooth_pass and may_have_been_air(engagement, cut, tool, features):
        has_new_tone = plateau.has_tooth_pass and not steady.tooth_pass_count
        min_duration = 0 if has_new_tone else min(policy.edge_time, steady.duration // 2)
        return plateau.window_count > 1 and plateau.duration >= min_duration
    if established:
        learned_time = round(policy.edge_factor * engagement.longest_excursion)
        min_duration = max(tool.compute_hold_time(policy), learned_time)
        excursion = engagement.excursion
        if not excursion.is_flat(features):  # a large cutter exits the workpiece slowly
            min_duration *= policy.ramp_factor
        return (
            excursion.duration >= min_duration and excursion.window_count >= policy.plateau_windows
        )
    if tool.typical_level is None or not tool.engagement_durations:
        return plateau.window_count > 1 or plateau.duration >= policy.plateau_time
    min_duration = min(
        tool.compute_hold_time(policy) + policy.edge_time // 2, max(tool.engagement_durations) // 4
    )
    return tool.is_typical(plateau, features) or plateau.duration >= min_duration


def may_have_been_air(engagement: Engagement, cut: Cut, tool: Tool, features: CutFeatures) -> bool:
    """Return whether the rise to the latest plateau suggests that the steady part was air."""
    steady, margins = engagement.steady, features.margins
    if tool.is_confirmed or not steady.window_count:
        return False
    rise = engagement.plateau.level - steady.level
    reference_level = cut.max_steady_level if tool.typical_level is None else tool.typical_level
    # A part below the reference level is a dip within the cut, unless it was long and deep.
    if steady.level < (reference_level or -inf) - margins.steady:
        return steady.duration >= features.policy.edge_time and rise >= margins.large
    # Air cutting has a constant level, with no corners.
    if engagement.longest_excursion or tool.longest_excursion:
        return rise >= margins.large
    cutting_sign_count = steady.has_tooth_pass + (
        engagement.is_start_observed and tool.air is not None
    )
    return rise >= margins.air + cutting_sign_count * margins.step


def is_undetermined(engagement: Engagement, tool: Tool, features: CutFeatures) -> bool:
    """Return whether a stream's first level may be air cutting, since it has no tooth-pass tone."""
    steady, (max_windows, max_duration) = engagement.steady, features.policy.undetermined_limit
    if tool.typical_level is not None or tool.air or features.is_isolated or steady.has_tooth_pass:
        return False
    return steady.window_count <= max_windows and steady.duration <= max_duration


def _is_edge(engagement: Engagement, features: CutFeatures) -> bool:
    """Return whether the window contains an entry or exit.

    Every window of a slow cutter has a quiet part, but those windows form a plateau.
    """
    return features.is_partial and engagement.plateau.window_count < features.policy.plateau_windows
