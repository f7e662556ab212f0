"""What one sensor has learned about one regime: its air level, its cuts and its current tool."""

from statistics import median, median_low

import msgspec

from judder.pipeline.extract.cuts.cut import Cut, WindowRun
from judder.pipeline.extract.cuts.cycle_reference import CycleReference
from judder.pipeline.extract.cuts.features import FORCE_UNITS, CutFeatures
from judder.pipeline.extract.cuts.policy import CuttingPolicy, LevelMargins
from judder.pipeline.extract.cuts.wear import ToolLife, WearBasis
from judder.records.units import DRIVE_UNITS

_CONFIRMING_CUT_COUNT = 2
_MAX_DURATIONS = 16


class Tool(msgspec.Struct):
    """The learned state of one regime. Levels are in dB, and durations are in ns."""

    regime: str | None
    life: ToolLife = msgspec.field(default_factory=ToolLife)
    reference: CycleReference = msgspec.field(default_factory=CycleReference)
    is_irregular: bool = False  # its cuts have no steady part, so all engaged windows count
    irregular_count: int = 0  # cuts with no steady part, less those with one
    # The air cutting just before the latest entry, when the spindle was certainly rotating.
    air: WindowRun | None = None
    typical_level: float | None = None  # of the latest cut
    typical_window_count: int = 0  # in the steady part of that cut
    spreads: list[float] = []  # the `Cut.spread` of each recent cut
    cut_count: int = 0  # over all tool lives
    marked_cut_count: int = 0  # cuts whose start was observed, and not set by a time limit
    has_air_cuts: bool = False  # its cuts are separated by air cutting
    engagement_durations: list[int] = []  # of the recent engagements
    cutting_durations: list[int] = []  # the final `BreakageDetector.position` of recent cuts
    rise_durations: list[int] = []  # the longest rise above its own level of each recent cut
    named_cut_duration: int = 0  # of the longest recent named cut, including its air cutting
    longest_excursion: int = 0  # for which a corner or an exit deviates from the steady part
    stable_count_before_chatter: int = 0  # stable windows before its latest chatter began
    chatter_cut_number: int = -1  # of the latest cut with chatter
    breakage_reason: str | None = None  # set while a breakage is active
    interruption_reason: str | None = None  # set while it may be broken or in a feed hold
    normal_cut_count: int = 0  # consecutive cuts at a normal level since the breakage
    level_before_breakage: float | None = None

    @classmethod
    def from_fresh_level(cls, regime: str | None, level: float, policy: CuttingPolicy) -> Tool:
        """Create a confirmed tool whose fresh level is known from a baseline."""
        return cls(
            regime,
            ToolLife(first_levels=[level] * policy.fresh_cut_count),
            typical_level=level,
            cut_count=_CONFIRMING_CUT_COUNT,
            marked_cut_count=_CONFIRMING_CUT_COUNT,
        )

    @property
    def is_learned(self) -> bool:
        """Whether it has completed enough cuts for its level to be used."""
        return self.cut_count >= _CONFIRMING_CUT_COUNT

    @property
    def is_confirmed(self) -> bool:
        """Whether its learned level is certainly that of cutting, and not of air cutting."""
        return self.marked_cut_count >= _CONFIRMING_CUT_COUNT

    @property
    def spread(self) -> float:
        """The median absolute deviation of the levels within a typical cut."""
        return median(self.spreads or [0.0])

    def is_half_done(self, cut: Cut) -> bool:
        """Return whether enough of `cut` has run for it to be compared with complete cuts."""
        return 2 * cut.window_count >= self.typical_window_count

    def get_wear_level(self, cut: Cut) -> float | None:
        """Return the level of `cut`, or the previous one's while an arbitrary section is short."""
        if self.is_irregular and not (cut.name or cut.is_marked or self.is_half_done(cut)):
            return self.typical_level
        return cut.level

    def compute_wear_basis(
        self, unit: str, cut_level: float | None, policy: CuttingPolicy
    ) -> WearBasis:
        """Return its wear limits for a signal in `unit`. `cut_level` is that of a running cut."""
        # The median of a cut whose level varies along its path is itself less repeatable.
        margins = 0.0, self.spread
        if unit not in (*FORCE_UNITS, *DRIVE_UNITS):
            step = self.life.get_largest_step(cut_level)
            drift = min(policy.drift_factor * step, policy.max_drift_db)
            if not self.is_irregular:
                drift = min(drift, policy.drift_spread_factor * self.spread)
            margins = drift, max(drift, self.spread)
        return self.life.compute_basis(margins, policy)

    def get_cut_limit(self, cut: Cut, policy: CuttingPolicy) -> tuple[int, int]:
        """Return the (window count, duration) at which `cut` is split."""
        if cut.name and self.is_irregular:
            return policy.named_cycle_limit
        if cut.name or cut.is_marked:
            return policy.marked_cut_limit
        return policy.unmarked_cycle_limit if self.is_irregular else policy.unmarked_cut_limit

    def is_air_cut(self, features: CutFeatures, current_level: float | None) -> bool:
        """Return whether a window is air cutting.

        `current_level` is that of the cut in progress, once the cut is past its entry.
        """
        margins, air, cutting_level = features.margins, self.air, self.life.min_cutting_level
        cutting_level = current_level if cutting_level is None else cutting_level
        if cutting_level is None:
            if air is None or features.is_noise:
                return features.is_noise
            has_new_tone = features.has_tooth_pass and not air.has_tooth_pass
            return features.level < air.level + (margins.steady if has_new_tone else margins.step)
        drop = cutting_level - features.level
        # A known air level may be a little closer to the cutting level than `margins.air`.
        if drop < margins.air - (margins.step - margins.steady):
            return False
        if features.is_noise or (air and features.level < air.level + margins.step):
            return True
        if (
            features.cut_name
            and features.has_tooth_pass
            and (self.is_learned or drop < margins.large)
        ):
            return False  # a light cut
        if air is None:
            return drop >= margins.air + margins.step * (self.is_learned or features.has_tooth_pass)
        return drop >= margins.large and self.is_learned

    def is_typical(self, run: WindowRun, features: CutFeatures) -> bool:
        """Return whether `run` is at the level of the latest cut."""
        return (
            self.typical_level is not None
            and abs(run.level - self.typical_level) <= features.margins.steady
        )

    def compute_hold_time(self, policy: CuttingPolicy) -> int:
        """Return the ns for which a level must last to rule out an entry, a corner or an exit."""
        learned_time = round(policy.edge_factor * self.longest_excursion)
        has_history = self.engagement_durations and self.is_learned
        return max(learned_time, policy.plateau_time if has_history else policy.edge_time)

    def compute_rise_time(self, policy: CuttingPolicy) -> int:
        """Return the ns for which a rise must last to rule out the toolpath as its cause."""
        longest_rise = max(self.rise_durations, default=self.longest_excursion)
        return max(round(policy.rise_time_factor * longest_rise), policy.min_breakage_time)

    def get_regular_duration(self, policy: CuttingPolicy) -> int:
        """Return the median of `cutting_durations` if most of them are near it, or else 0."""
        durations, ratio = self.cutting_durations, policy.regular_duration_ratio**0.5
        if len(durations) < policy.regular_cut_count:
            return 0
        center = median_low(durations)
        near_count = sum(center / ratio <= duration <= center * ratio for duration in durations)
        return center if 4 * near_count >= 3 * len(durations) else 0

    def add_engagement(self, duration: int) -> None:
        self.engagement_durations = [*self.engagement_durations[1 - _MAX_DURATIONS :], duration]

    def add_cutting_duration(self, duration: int) -> None:
        self.cutting_durations = [*self.cutting_durations[1 - _MAX_DURATIONS :], duration]

    def add_rise_duration(self, duration: int) -> None:
        self.rise_durations = [*self.rise_durations[1 - _MAX_DURATIONS :], duration]

    def add_cut(self, cut: Cut, level: float, margins: LevelMargins, policy: CuttingPolicy) -> None:
        """Learn from a completed cut. Consecutive cuts at a normal level clear a breakage."""
        self.life.add_cut(level, policy)
        if cut.spectrum:
            self.reference.add_cycle(cut.spectrum, policy)
        rise_count = cut.sequence.count_longest_rise(level + margins.steady)
        self.add_rise_duration(rise_count * cut.window_duration)
        self.typical_level, self.typical_window_count = level, cut.window_count
        self.spreads = [*self.spreads[1 - policy.regular_cut_count :], cut.spread]
        self.cut_count += 1
        self.marked_cut_count += cut.is_marked
        self.longest_excursion = round(policy.edge_decay * self.longest_excursion)
        if cut.name and cut.is_marked:
            decayed_duration = round(policy.edge_decay * self.named_cut_duration)
            self.named_cut_duration = max(decayed_duration, cut.duration)
        if self.breakage_reason:
            is_normal = any(
                abs(level - reference) <= margins.steady
                for reference in (self.life.min_cutting_level, self.level_before_breakage)
                if reference is not None
            )
            self.normal_cut_count = self.normal_cut_count + 1 if is_normal else 0
            if self.normal_cut_count >= _CONFIRMING_CUT_COUNT:
                self.breakage_reason = None

    def mark_broken(self, reason: str) -> None:
        """Activate a breakage. One that is already active keeps its reason."""
        if self.breakage_reason is None:
            self.breakage_reason, self.level_before_breakage = reason, self.typical_level
        self.normal_cut_count, self.interruption_reason = 0, None

    def apply_event(self, event: str, policy: CuttingPolicy) -> None:
        """Learn from an operator's event. Every event clears the breakage and the latest wear."""
        if event == "tool-changed":
            was_broken = bool(self.breakage_reason or self.interruption_reason)
            self.life = self.life.create_next_life(policy, was_broken)
            self.typical_level = self.life.previous_fresh_level
            self.reference = self.reference.create_for_next_tool()
            if self.breakage_reason:  # the breakage shortened its engagement
                durations = self.engagement_durations
                self.engagement_durations = [
                    duration for duration in durations if duration > min(durations)
                ]
        elif event == "false-alarm" and self.breakage_reason:  # the toolpath itself has this step
            self.add_rise_duration(self.compute_rise_time(policy))
            self.cutting_durations = []
        elif event == "false-alarm" and self.interruption_reason:
            self.cutting_durations = []
        elif event == "false-alarm":
            wear = self.life.compute_wear(max(self.life.last_levels, default=None), policy)
            self.life.accepted_wear = max(self.life.accepted_wear, wear or 0.0)
            self.reference = CycleReference()
        self.reference.clear_condition()
        self.life.last_levels, self.breakage_reason, self.interruption_reason = [], None, None
