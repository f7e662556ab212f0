"""The operating-state gate of a machine tool, which detects cuts and admits their cutting.

Of a straight pass it admits the steady part, and of an irregular cycle every engaged window.

Each window is classified on arrival, with no lookahead. A regime's first level is therefore assumed
to be a cut, and is reclassified as air cutting if a higher level then persists.
"""

from math import inf

import msgspec
from msgspec.structs import replace

from judder.pipeline.baseline.model import Maturity
from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.extract.cuts.breakage import BreakageDetector, detect_missing_tool
from judder.pipeline.extract.cuts.chatter import ChatterDetector
from judder.pipeline.extract.cuts.cut import Cut, Engagement, WindowRun
from judder.pipeline.extract.cuts.features import CutFeatures, compute_cut_features, get_margins
from judder.pipeline.extract.cuts.level_sequence import LevelSequence
from judder.pipeline.extract.cuts.policy import CuttingPolicy
from judder.pipeline.extract.cuts.shape import classify_complete_cut, classify_first_cut
from judder.pipeline.extract.cuts.steady_part import (
    has_new_level,
    is_established,
    is_steady,
    is_undetermined,
    may_have_been_air,
)
from judder.pipeline.extract.cuts.tools import Tool
from judder.pipeline.extract.indicators import RMS
from judder.pipeline.extract.observation import Observation
from judder.pipeline.operating_state.evidence import is_standstill
from judder.pipeline.operating_state.states import (
    CLIPPED,
    RUNNING,
    STOPPED,
    GateDecision,
    detect_sensor_fault,
)
from judder.records.units import PROCESS_UNITS

_AIR_CUT = GateDecision("idle", "air cut")
_UNSTEADY = GateDecision("idle", "entry or exit")
_UNDETERMINED = GateDecision("idle", "air or a cut: not known yet")
_RECLASSIFIED_AS_AIR = GateDecision("running", "what was learned was air", "discard")


class CutTracker(msgspec.Struct):
    """One sensor's position in the machining cycle, and its tools. Times are in ns."""

    cut_number: int = 0  # of the latest cut
    extra_vote_count: int = 0  # the votes that long cuts have had after their first
    steady_at: int = 0  # the start of the latest steady window
    named_at: int = 0  # the start of the latest window with a cut name
    last_end_time: int = 0  # the end of the latest window
    engaged_until: int = 0  # the end of the latest window that was not air cutting
    tools: dict[str, Tool] = {}  # by unit and regime
    tool_key: str = ""  # of the latest window
    cut: Cut | None = None
    engagement: Engagement | None = None
    air_plateau: WindowRun = msgspec.field(default_factory=WindowRun)  # the latest air windows
    air: WindowRun | None = None  # the latest stable level of the current air cutting
    breakage: BreakageDetector = msgspec.field(default_factory=BreakageDetector)
    chatter: ChatterDetector = msgspec.field(default_factory=ChatterDetector)
    # When the tool conditions were last graded, and their severity then.
    graded_progress: tuple[int, int, bool] | None = None
    severity: float | None = None

    @property
    def vote_number(self) -> int:
        """The number of the debounce vote. A cut has one, and a long unnamed cut has several."""
        return self.cut_number + self.extra_vote_count

    def classify_window(
        self, observation: Observation, prediction: Prediction | None
    ) -> GateDecision:
        """Advance by one window, and return its operating state.

        A clipped window is a sensor fault, but still counts for detecting cuts and breakage.
        """
        sensor_fault = detect_sensor_fault(observation.features, observation.policy)
        if sensor_fault and sensor_fault is not CLIPPED:
            return sensor_fault
        key = f"{observation.features.unit} {observation.record.regime or ''}"
        has_air_cuts = key in self.tools and self.tools[key].has_air_cuts
        features = compute_cut_features(observation, has_air_cuts)
        is_marked = self._handle_cut_boundary(key, features)
        tool = self._get_or_create_tool(observation, prediction)
        if features.cut_name and self.cut is None:
            self._begin_cut(features.cut_name, features, is_marked)
        is_between_names = 0 < features.start_time - self.named_at < features.policy.name_timeout
        current_level = self.cut.established_level if self.cut else None
        if is_standstill(observation):
            decision = STOPPED
            self._process_air_window(features, is_rotating=observation.measured_rpm != 0)
        elif is_between_names or tool.is_air_cut(features, current_level):
            decision = _AIR_CUT
            self._process_air_window(features, is_rotating=True)
        else:
            decision = self._process_cutting_window(observation, features, is_marked)
        self.last_end_time = features.end_time
        if self.cut:
            self.cut.end_time = features.end_time
        return sensor_fault or decision

    def apply_event(self, event: str, regime: str | None, policy: CuttingPolicy) -> None:
        """Apply any event but `ack` to the tools of `regime`, or to all tools if it is `None`.

        The event ends the cut in progress, because the tool may have been replaced.
        """
        if self.tool_key in self.tools and regime in (None, self.tools[self.tool_key].regime):
            self._end_engagement(self.last_end_time)
            self._end_cut(policy)
            self.chatter = ChatterDetector()
        self.graded_progress = None
        for key, tool in list(self.tools.items()):
            if regime in (None, tool.regime):
                tool.apply_event(event, policy)
                if event == "relearn":
                    del self.tools[key]

    def _handle_cut_boundary(self, key: str, features: CutFeatures) -> bool:
        """End the cut at a new tool, a new name or a gap. Return whether that marks a new cut."""
        cut = self.cut
        is_after_gap = 0 < self.last_end_time < features.start_time - features.policy.max_gap
        has_changed = key != self.tool_key or (cut.name if cut else None) != features.cut_name
        if has_changed or (is_after_gap and not (features.cut_name and features.is_isolated)):
            if cut and has_changed:
                self.breakage.confirm_interruption(cut, self.tools[cut.tool_key], features.policy)
            self._end_engagement(self.last_end_time)
            self._end_cut(features.policy)
        if key != self.tool_key:
            self.air, self.chatter = None, ChatterDetector()
        if (
            features.cut_name
            and not self.named_at
            and key in self.tools
            and not self.tools[key].is_confirmed
        ):
            del self.tools[key]  # the windows before the first name were air cutting
        self.tool_key = key
        if features.cut_name:
            self.named_at = features.start_time
            return has_changed
        return bool(self.last_end_time and (has_changed or is_after_gap))

    def _get_or_create_tool(self, observation: Observation, prediction: Prediction | None) -> Tool:
        """Return the window's tool. A new one takes its fresh level from an existing baseline."""
        if self.tool_key not in self.tools:
            regime = observation.record.regime
            tool = Tool(regime)
            is_comparable = observation.features.unit not in PROCESS_UNITS
            if prediction and prediction.baseline.maturity >= Maturity.SCORING and is_comparable:
                level = prediction.expected.item(RMS)
                tool = Tool.from_fresh_level(regime, level, observation.policy.cuts)
            self.tools[self.tool_key] = tool
        return self.tools[self.tool_key]

    def _process_air_window(self, features: CutFeatures, is_rotating: bool) -> None:
        """End the engagement, and check for a tool that has snapped off or is missing."""
        tool, cut, policy = self.tools[self.tool_key], self.cut, features.policy
        if self.engagement:
            self._end_engagement(features.start_time)
            self.air_plateau, tool.has_air_cuts = WindowRun(), True
        self.air_plateau = self.air_plateau.extend_or_restart(features)
        if self.air is None or self.air_plateau.window_count > 1:
            self.air = replace(self.air_plateau)
        self.chatter = ChatterDetector()
        if cut is None:
            return
        cut.sequence.add_air()
        self.breakage.has_spindle_stopped |= not is_rotating
        self.breakage.update(features, cut, tool, is_air=True)
        if cut.name is None:
            if not self._may_resume(cut, tool, features):
                self._end_cut(policy)
        elif is_rotating:
            cut.air_time += features.duration
            # Report a missing tool without waiting for the next cut name, which may never arrive.
            is_due = 0 < policy.cut_end_fraction * tool.named_cut_duration <= cut.air_time
            if is_due and tool.is_learned and (cause := detect_missing_tool(cut, tool)):
                tool.interruption_reason = cause

    def _may_resume(self, cut: Cut, tool: Tool, features: CutFeatures) -> bool:
        """Return whether air cutting is a pause in an unnamed cut: a hold, or one between holes."""
        if self.breakage.is_interrupted(tool, features) and not cut.is_broken:
            return True
        may_be_irregular = tool.irregular_count >= 0 and not cut.has_enough_windows(features.policy)
        is_short = features.end_time - self.engaged_until <= features.policy.max_gap
        return is_short and (tool.is_irregular or may_be_irregular)

    def _process_cutting_window(
        self, observation: Observation, features: CutFeatures, is_marked: bool
    ) -> GateDecision:
        """Add a window in which the tool is in contact with the workpiece, and return its state."""
        tool, policy = self.tools[self.tool_key], features.policy
        has_chatter = self.chatter.update(observation, features)
        if self.cut and tool.interruption_reason == detect_missing_tool(self.cut, tool):
            tool.interruption_reason = None  # the tool is present, and only engaged late
        if tool.is_irregular:
            cut = self.cut or self._begin_cut(None, features, is_marked or self.air is not None)
            self._split_long_cut(cut, features).add_window(features, has_chatter)
            self.steady_at, decision = features.start_time, RUNNING
            self.air = self.engagement = None
        else:
            decision = self._process_pass_window(features, is_marked, has_chatter)
        assert self.cut
        cut, tool = self.cut, self.tools[self.tool_key]  # either may have been replaced
        cut.has_engaged, cut.window_duration = True, features.duration
        self.engaged_until = features.end_time
        if self.chatter.window_count or cut.chatter_count >= policy.plateau_windows - 1:
            self.breakage.skip_window(features)
        else:
            self.breakage.update(features, cut, tool, is_air=False)
        if not has_chatter:
            cut.sequence.add_window(features.level)
            classify_first_cut(cut, tool, policy)
        return decision

    def _process_pass_window(
        self, features: CutFeatures, is_marked: bool, has_chatter: bool
    ) -> GateDecision:
        """Add an engaged window of a pass, of which only the steady part is running."""
        tool, policy, decision = self.tools[self.tool_key], features.policy, RUNNING
        if features.is_isolated and not features.cut_name:
            is_marked &= features.has_tooth_pass or tool.cut_count >= policy.undetermined_limit[0]
            rise = features.level - (tool.typical_level or inf)
            if not tool.is_confirmed and rise >= features.margins.large:
                if tool.cut_count > policy.plateau_windows:
                    decision = _RECLASSIFIED_AS_AIR
                air = WindowRun(tool.typical_level or 0.0)
                tool = self.tools[self.tool_key] = Tool(tool.regime, air=air, has_air_cuts=True)
        if self.engagement is None:
            is_marked |= self.air is not None
            tool.air, self.air = self.air or tool.air, None
            self.engagement = Engagement(features.start_time, is_marked)
        engagement = self.engagement
        cut = self.cut or self._begin_cut(None, features, is_marked)
        cut.has_engaged = True
        engagement.plateau = engagement.plateau.extend_or_restart(features)
        was_established = is_established(engagement, tool, features)
        if is_steady(engagement, cut, tool, features):
            if engagement.has_edge_step:
                self._split_cut_at_edge(engagement, cut, features)
        else:
            if was_established:
                engagement.add_outlier_window(features)
            if not has_new_level(engagement, cut, tool, features):
                if cut.window_count:
                    cut.add_window(features, has_chatter)
                return _UNSTEADY
            if self._accept_new_level(engagement, cut, features, was_established):
                decision = _RECLASSIFIED_AS_AIR
        return self._process_steady_window(decision, features, has_chatter)

    def _process_steady_window(
        self, decision: GateDecision, features: CutFeatures, has_chatter: bool
    ) -> GateDecision:
        """Add a window to the steady part. Return `decision`, unless it may be air cutting."""
        cut, engagement, policy = self.cut, self.engagement, features.policy
        assert cut
        assert engagement
        cut = self._split_long_cut(cut, features)
        if not cut.name and features.duration < policy.edge_time:
            vote_interval = policy.unmarked_cut_limit[1]
            elapsed = features.start_time - cut.start_time
            previous_elapsed = max(self.steady_at - cut.start_time, 0)
            self.extra_vote_count += elapsed // vote_interval > previous_elapsed // vote_interval
        cut.add_window(features, has_chatter)
        engagement.add_steady_window(features)
        if engagement.steady.duration >= policy.edge_time:
            cut.established_level = engagement.steady.level
        cut.max_steady_level = max(cut.max_steady_level, engagement.steady.level)
        if is_undetermined(engagement, self.tools[self.tool_key], features):
            return _UNDETERMINED
        self.steady_at = features.start_time
        return decision

    def _accept_new_level(
        self, engagement: Engagement, cut: Cut, features: CutFeatures, was_established: bool
    ) -> bool:
        """Restart the steady part, and classify the old one: air, an entry, or a cut.

        Return whether air cutting has been admitted as a cut, so that the baseline is invalid.
        """
        tool, steady, policy = self.tools[self.tool_key], engagement.steady, features.policy
        is_stable = max(cut.chatter_count, self.chatter.window_count) < policy.plateau_windows - 1
        has_admitted_air = False
        if may_have_been_air(engagement, cut, tool, features) and (
            was_established or not steady.has_tooth_pass
        ):
            if was_established or tool.air is None:
                self.tools[self.tool_key] = Tool(tool.regime, air=steady)
            has_admitted_air = self.steady_at >= steady.start_time and was_established
            engagement.start_time, engagement.is_start_observed = steady.end_time, True
            engagement.longest_excursion = 0
            cut.start_time, cut.is_marked = cut.start_time if cut.name else steady.end_time, True
            cut.reset_levels()
            cut.sequence, cut.spectrum, self.breakage = LevelSequence(), None, BreakageDetector()
        elif not was_established:
            if (
                cut.window_count * features.duration < policy.edge_time
                and steady.duration < policy.plateau_time
            ):
                cut.reset_levels()
        elif is_stable and not cut.is_broken:
            excursion_duration = min(engagement.excursion.duration, 2 * policy.edge_time)
            if engagement.is_start_observed and (
                tool.typical_level is None or tool.is_typical(steady, features)
            ):  # the new level may be a long exit
                tool.longest_excursion = max(tool.longest_excursion, excursion_duration)
            engagement.reset_steady_part()
            if engagement.has_edge_step:
                self._split_cut_at_edge(engagement, cut, features)
        engagement.reset_steady_part()
        return has_admitted_air

    def _split_long_cut(self, cut: Cut, features: CutFeatures) -> Cut:
        """Return `cut`, or a new one that continues it if it has reached its limit."""
        tool = self.tools[self.tool_key]
        max_windows, max_duration = tool.get_cut_limit(cut, features.policy)
        if cut.window_count < max_windows or features.start_time - cut.start_time < max_duration:
            return cut
        tool.has_air_cuts = False
        self._end_cut(features.policy, is_split=True)
        return self._begin_cut(cut.name, features, is_marked=False)

    def _split_cut_at_edge(self, engagement: Engagement, cut: Cut, features: CutFeatures) -> None:
        """Start a new cut after an exit and an entry that no air cutting separates."""
        tool = self.tools[self.tool_key]
        elapsed = features.start_time - engagement.start_time
        is_overdue = elapsed > max(tool.engagement_durations, default=0)
        if cut.name is None and not cut.is_broken and (is_overdue or not tool.has_air_cuts):
            self._end_engagement(features.start_time)
            self._end_cut(features.policy, is_split=True)
            self._begin_cut(None, features, is_marked=True)
            self.engagement = Engagement(features.start_time, True, engagement.plateau)
            tool.has_air_cuts = False

    def _begin_cut(self, name: str | None, features: CutFeatures, is_marked: bool) -> Cut:
        self.cut_number += 1
        may_be_single_window = (
            features.is_isolated or features.duration >= features.policy.plateau_time
        )
        self.cut = Cut(self.tool_key, name, features.start_time, is_marked, may_be_single_window)
        return self.cut

    def _end_engagement(self, time: int) -> None:
        engagement, self.engagement = self.engagement, None
        if engagement and engagement.steady.window_count:
            tool = self.tools[self.tool_key]
            engagement.end_excursion()
            is_broken = self.cut and self.cut.is_broken
            if (engagement.is_start_observed or tool.is_learned) and not is_broken:
                tool.longest_excursion = max(tool.longest_excursion, engagement.longest_excursion)
            if engagement.is_start_observed:
                tool.add_engagement(time - engagement.start_time)

    def _end_cut(self, policy: CuttingPolicy, is_split: bool = False) -> None:
        """End the cut, and learn from it. With `is_split`, the tool goes on cutting."""
        cut, self.cut, breakage = self.cut, None, self.breakage
        if not is_split:
            self.breakage = BreakageDetector()
        if cut is None:
            return
        tool = self.tools[cut.tool_key]
        if cut.is_marked and (cause := detect_missing_tool(cut, tool)):
            tool.mark_broken(f"tool missing or broken: {cause}")
        if cut.is_broken or tool.interruption_reason:
            return
        classify_complete_cut(cut, tool, policy, is_split)
        if cut.level is not None and (cut.name or cut.has_enough_windows(policy)):
            tool.add_cut(cut, cut.level, get_margins(cut.unit, policy), policy)
            if breakage.is_start_observed and not is_split:
                tool.add_cutting_duration(breakage.position)
