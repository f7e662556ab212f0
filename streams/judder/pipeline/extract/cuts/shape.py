"""Decides whether an operation is *irregular*: a pocket or a drilling cycle, with no steady part.

Every operation starts as a series of straight passes. One that turns out irregular stays so.
"""

from judder.pipeline.extract.cuts.cut import Cut
from judder.pipeline.extract.cuts.cycle_reference import CycleReference
from judder.pipeline.extract.cuts.features import get_margins
from judder.pipeline.extract.cuts.policy import CuttingPolicy, LevelMargins
from judder.pipeline.extract.cuts.tools import Tool


def classify_complete_cut(cut: Cut, tool: Tool, policy: CuttingPolicy, is_split: bool) -> None:
    """Count `cut` as evidence. With `is_split`, no air cutting or new name has ended it."""
    if tool.is_irregular or cut.sequence.window_count < policy.min_shape_windows:
        return
    margins = get_margins(cut.unit, policy)
    has_steady_part = cut.sequence.has_steady_part(margins)
    if has_steady_part and not _is_fragment(cut, tool, is_split, policy):
        tool.irregular_count = max(tool.irregular_count - 1, -policy.regular_cut_count)
        return
    tool.irregular_count += 1
    is_decisive = not has_steady_part and _is_long_first_cut(cut, tool, policy)
    if is_decisive or tool.irregular_count >= policy.irregular_cut_count:
        _make_irregular(cut, tool, margins, policy)


def classify_first_cut(cut: Cut, tool: Tool, policy: CuttingPolicy) -> None:
    """Decide during one of a tool's first cuts, once that has run long with no steady part."""
    if (
        not tool.is_irregular
        and _is_long_first_cut(cut, tool, policy)
        and cut.sequence.window_count % policy.min_shape_windows == 0
        and not cut.sequence.has_steady_part(margins := get_margins(cut.unit, policy))
    ):
        _make_irregular(cut, tool, margins, policy)


def _is_long_first_cut(cut: Cut, tool: Tool, policy: CuttingPolicy) -> bool:
    return not tool.is_learned and cut.duration >= policy.unmarked_cut_limit[1]


def _is_fragment(cut: Cut, tool: Tool, is_split: bool, policy: CuttingPolicy) -> bool:
    """Return whether an unnamed cut is one stretch of a longer path, and no repeated pass."""
    if cut.name or not cut.is_marked or cut.level is None or tool.typical_level is None:
        return False
    shorter, longer = sorted((cut.window_count, tool.typical_window_count))
    has_other_level = abs(cut.level - tool.typical_level) > get_margins(cut.unit, policy).steady / 2
    return longer > policy.regular_duration_ratio * shorter and (is_split or has_other_level)


def _make_irregular(cut: Cut, tool: Tool, margins: LevelMargins, policy: CuttingPolicy) -> None:
    """Measure `cut` as a whole. A young tool forgets its first cuts, which were only parts."""
    tool.is_irregular, tool.air, tool.cutting_durations = True, None, []
    if tool.cut_count < policy.regular_cut_count:
        life = tool.life
        life.first_levels, life.last_levels, life.largest_step, life.cut_count = [], [], 0.0, 0
        tool.cut_count = tool.marked_cut_count = 0
        tool.spreads, tool.typical_level, tool.reference = [], None, CycleReference()
    cut.rebuild_levels(margins)
    cut.is_marked &= cut.name is not None
