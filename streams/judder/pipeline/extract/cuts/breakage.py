"""Detection of a broken or missing tool, from the level by position in the cut.

A chipped edge raises the level for longer than the toolpath ever does. A tool that snaps off stops
cutting early, and so does a feed hold. Such an *interruption* is a breakage only if a burst
precedes it, or if the program continues without the rest of the cut.
"""

import msgspec

from judder.pipeline.extract.cuts.cut import Cut, WindowRun
from judder.pipeline.extract.cuts.features import CutFeatures
from judder.pipeline.extract.cuts.policy import CuttingPolicy
from judder.pipeline.extract.cuts.tools import Tool
from judder.pipeline.extract.cuts.wear import convert_db_to_percent
from judder.records.times import SECOND


class BreakageDetector(msgspec.Struct):
    """Follows one cut from its first engaged window. Levels are in dB, and times are in ns."""

    is_start_observed: bool = False
    start_time: int = 0  # advanced by each pause, so that positions count only the cutting
    normal_end_time: int = 0  # of the latest window at the cut's own level
    reference_level: float | None = None  # that level, once enough of the cut has run
    normal_levels: list[float] = []  # of the latest two such windows
    # The next fields cover the windows since then.
    onset_levels: list[float] = []  # of the first ones
    rise: WindowRun | None = None
    fall: WindowRun | None = None
    resumed_count: int = 0  # consecutive windows at the reference level since the fall
    has_spindle_stopped: bool = False

    @property
    def position(self) -> int:
        """How long the tool has been cutting."""
        return max(self.normal_end_time - self.start_time, 0)

    def is_interrupted(self, tool: Tool, features: CutFeatures) -> bool:
        """Return whether the tool has stopped cutting well before the regular end of the cut."""
        duration = self._get_expected_duration(tool, features)
        return (
            self.fall is not None and self.position < features.policy.early_exit_fraction * duration
        )

    def update(self, features: CutFeatures, cut: Cut, tool: Tool, is_air: bool) -> None:
        """Add a window of `cut`, and mark `tool` as broken or as interrupted."""
        if not self.start_time:
            if is_air:
                return
            self.start_time, self.is_start_observed = features.start_time, cut.is_marked
        level, reference, typical = features.level, self.reference_level, tool.typical_level
        if reference is None or typical is None:
            if not is_air:
                self._add_normal_window(features, cut, tool)
            elif reference is None and not tool.is_irregular:  # it was a rapid move or an impact
                self.start_time = 0
            return
        tolerance = features.margins.steady
        is_low = is_air or level < min(reference, typical) - tolerance
        is_high = not is_low and level > max(reference, typical) + tolerance
        if not (is_low or is_high):
            self.resumed_count += 1
            if self.fall is None or tool.is_irregular or self.resumed_count > 1:
                self._add_normal_window(features, cut, tool)
            return

        self.resumed_count = 0
        if is_high and tool.is_irregular:  # a corner or a hole is cutting too
            self._end_fall(features, tool)
        policy = features.policy
        max_onset_count = policy.sudden_windows + bool(self.rise and not self.fall)  # a burst
        if (
            len(self.onset_levels) < max_onset_count
            or features.start_time - self.normal_end_time <= policy.sudden_time
        ):
            self.onset_levels.append(level)
        if is_high:
            self.rise = (self.rise or WindowRun()).add_window(features)
            self._check_rise(self.rise, max(reference, typical), features, cut, tool)
        else:
            self.rise = self.rise if is_air and tool.is_irregular else None
            self.fall = (self.fall or WindowRun()).add_window(features)
            self._check_fall(self.fall, min(reference, typical), is_air, features, cut, tool)

    def skip_window(self, features: CutFeatures) -> None:
        """Count a window as cutting, although chatter makes its level meaningless."""
        self.start_time = self.start_time or features.start_time
        self.normal_end_time, self.onset_levels = features.end_time, []
        self.rise = self.fall = None

    def confirm_interruption(self, cut: Cut, tool: Tool, policy: CuttingPolicy) -> None:
        """Mark an interrupted tool as broken, given that the program has moved on from `cut`.

        A hold or a reduced feed would have prolonged a named cut.
        """
        is_prolonged = (
            cut.name and cut.duration > policy.regular_duration_ratio * tool.named_cut_duration
        )
        if (
            tool.interruption_reason
            and self.fall
            and not (is_prolonged or self.has_spindle_stopped)
        ):
            cut.is_broken = True
            tool.mark_broken(f"tool breakage: {tool.interruption_reason}")

    def _add_normal_window(self, features: CutFeatures, cut: Cut, tool: Tool) -> None:
        policy, typical = features.policy, tool.typical_level
        self._end_fall(features, tool)
        self.rise, self.onset_levels = None, []
        self.normal_levels = [*self.normal_levels[-1:], features.level]
        if (
            cut.level is not None
            and cut.window_count >= policy.reference_fraction * tool.typical_window_count
            and cut.window_count * features.duration >= policy.plateau_time
        ):
            self.reference_level = cut.level
        if tool.interruption_reason and len(self.normal_levels) > 1:
            deviation = max(abs(level - (typical or level)) for level in self.normal_levels)
            if deviation <= features.margins.step:
                tool.interruption_reason = None

    def _end_fall(self, features: CutFeatures, tool: Tool) -> None:
        if self.fall and (not tool.is_irregular or self.fall.duration > features.policy.max_gap):
            self.start_time += self.fall.duration
        self.fall, self.has_spindle_stopped, self.normal_end_time = None, False, features.end_time

    def _check_rise(
        self, rise: WindowRun, reference: float, features: CutFeatures, cut: Cut, tool: Tool
    ) -> None:
        policy, step = features.policy, rise.level - reference
        if (
            self.fall is None
            and tool.cut_count
            and rise.window_count >= policy.plateau_windows
            and rise.window_count * features.duration >= tool.compute_rise_time(policy)
            and step >= features.margins.step + tool.spread
            and max(self.onset_levels) - min(self.normal_levels) >= policy.sudden_fraction * step
        ):
            cut.is_broken = True
            tool.mark_broken(
                f"tool breakage: the level jumped by {convert_db_to_percent(step):.0f}% "
                f"after {self.position / SECOND:.1f} s of the cut"
            )

    def _check_fall(
        self,
        fall: WindowRun,
        reference: float,
        is_air: bool,
        features: CutFeatures,
        cut: Cut,
        tool: Tool,
    ) -> None:
        policy = features.policy
        if fall.duration < policy.min_breakage_time or self.has_spindle_stopped:
            return
        min_step = features.margins.step * (1 + tool.is_irregular)
        is_deep = (is_air and not tool.is_irregular) or reference - fall.level >= min_step
        is_sudden = tool.is_irregular or (
            min(self.onset_levels) - fall.level
            <= (1 - policy.sudden_fraction) * (reference - fall.level)
        )
        if not (is_deep and is_sudden and self.is_start_observed):
            return
        has_burst = not tool.is_irregular and max(self.onset_levels) >= reference + min_step
        duration = self._get_expected_duration(tool, features)
        if has_burst and not is_air:  # no exit looks like this, however the durations vary
            duration = duration or min(tool.cutting_durations, default=0)
        if self.position >= policy.early_exit_fraction * duration:
            return
        cause = (
            f"the level fell by {-convert_db_to_percent(fall.level - reference):.0f}% after "
            f"{self.position / SECOND:.1f} s of a cut that takes {duration / SECOND:.1f} s"
        )
        if has_burst:
            cut.is_broken = True
            tool.mark_broken(f"tool breakage: {cause}")
        elif features.end_time - self.start_time >= duration:
            tool.interruption_reason = tool.interruption_reason or cause

    def _get_expected_duration(self, tool: Tool, features: CutFeatures) -> int:
        return tool.get_regular_duration(features.policy) if self.is_start_observed else 0


def detect_missing_tool(cut: Cut, tool: Tool) -> str | None:
    """Return the cause of an alarm if a named cut has had only air cutting."""
    if cut.name is None or cut.has_engaged or not cut.air_time or tool.typical_level is None:
        return None
    return f"cut {cut.name} met no metal"
