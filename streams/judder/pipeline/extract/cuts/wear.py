"""Tool wear: the level of each cut relative to the fresh tool's, and the limits on it."""

from statistics import median, median_low

import msgspec

from judder.pipeline.extract.cuts.policy import CuttingPolicy
from judder.pipeline.limits.grading import grade_value
from judder.pipeline.policy import Limit
from judder.records.machine_settings import Limits


def convert_db_to_percent(decibels: float) -> float:
    """Convert a level difference to the relative change of amplitude, in percent."""
    return 100 * (10 ** (decibels / 20) - 1)


class WearBasis(msgspec.Struct, frozen=True, gc=False):
    """A tool's wear limits in percent, before the plant file's settings are applied."""

    watch: float
    alarm: float
    accepted_wear: float = 0.0
    is_learned: bool = False  # from tool changes

    def compute_limit(self, configured: Limits, factor: float, policy: CuttingPolicy) -> Limit:
        """Return the `configured` wear limits, or else its own times `factor`.

        If only one limit is configured, the other keeps the ratio of the defaults.
        """
        if configured.wear_watch or configured.wear_alarm:
            ratio = policy.alarm_wear / policy.watch_wear
            alarm = configured.wear_alarm or (configured.wear_watch or 0) * ratio
            watch = min(configured.wear_watch or alarm / ratio, alarm)
        else:
            watch, alarm = (factor * item + self.accepted_wear for item in (self.watch, self.alarm))
        return Limit(watch, alarm, clear_fraction=policy.clear_fraction)


def grade_wear(
    min_wear: float, max_wear: float, limit: Limit, previous_level: int
) -> tuple[float, int, int]:
    """Return the severity of two consecutive cuts, the level that they raise, and the new level."""
    thresholds = float(limit.watch), float(limit.alarm), limit.urgent, limit.clear_fraction
    severity, raise_level, _ = grade_value(min_wear, *thresholds)
    _, _, hold_level = grade_value(max_wear, *thresholds)
    return severity, raise_level, max(raise_level, min(previous_level, hold_level))


class ToolLife(msgspec.Struct):
    """The cuts of one tool since it was fitted. Levels are in dB, and wear is in percent."""

    number: int = 1  # counts the tools of its regime
    first_levels: list[float] = []  # of this tool's first cuts
    last_levels: list[float] = []  # of its latest two cuts
    cut_count: int = 0
    previous_fresh_level: float | None = None  # of the previous tool
    wear_at_changes: list[float] = []  # at which earlier tools were changed
    largest_step: float = 0.0  # dB between consecutive cuts, less a rise that it continues
    accepted_wear: float = 0.0  # that an operator has marked as a false alarm

    @property
    def min_cutting_level(self) -> float | None:
        """The level that a fresh tool is known to reach, with which air cutting is compared."""
        previous = self.previous_fresh_level
        levels = [*self.first_levels, *([] if previous is None else [previous])]
        return median_low(levels) if levels else None

    def compute_fresh_level(self, policy: CuttingPolicy) -> float | None:
        """Return the level of the unworn tool, or `None` if it is not known yet."""
        levels, previous = self.first_levels, self.previous_fresh_level
        if len(levels) < policy.fresh_cut_count - 1:
            return previous
        level = median(levels)
        if (
            len(levels) < policy.fresh_cut_count
            and convert_db_to_percent(max(levels) - min(levels)) > policy.watch_wear
        ):  # one of the cuts is an outlier
            level = max(levels) if previous is None else median([*levels, previous])
        # A tool that starts at the previous tool's alarm limit is not fresh, despite the event.
        if previous is not None and convert_db_to_percent(level - previous) >= policy.alarm_wear:
            return previous
        return level

    def compute_wear(self, level: float | None, policy: CuttingPolicy) -> float | None:
        """Return the wear of a cut at `level`, or `None` if it or the fresh level is unknown."""
        fresh_level = self.compute_fresh_level(policy)
        if level is None or fresh_level is None:
            return None
        return convert_db_to_percent(level - fresh_level)

    def get_largest_step(self, level: float | None) -> float:
        """Return `largest_step`, including the step to a following cut at `level`."""
        if level is None or not self.last_levels:
            return self.largest_step
        step = level - self.last_levels[-1]
        previous_rise = max(self.last_levels[-1] - self.last_levels[0], 0.0)
        return max(self.largest_step, -step, step - previous_rise)

    def add_cut(self, level: float, policy: CuttingPolicy) -> None:
        self.cut_count += 1
        self.largest_step = self.get_largest_step(level)
        self.last_levels = [*self.last_levels[-1:], level]
        if len(self.first_levels) < policy.fresh_cut_count:
            self.first_levels.append(level)

    def compute_basis(self, margins: tuple[float, float], policy: CuttingPolicy) -> WearBasis:
        """Return the learned or default limits.

        `margins` are the dB by which a sharp tool's level varies, for (watch, alarm). They raise
        the default limits. Learned ones already include that variation, and are only kept above it.
        """
        limits = []
        for limit, margin in zip(self._compute_learned_limits(policy), margins, strict=True):
            variation = convert_db_to_percent(margin)
            combined = limit + variation + limit * variation / 100
            limits.append(max(limit, variation) if self.wear_at_changes else combined)
        return WearBasis(limits[0], limits[1], self.accepted_wear, bool(self.wear_at_changes))

    def create_next_life(self, policy: CuttingPolicy, was_broken: bool) -> ToolLife:
        """Return the life of the replacement tool, with the limits learned from this one."""
        wear = self.compute_wear(self.last_levels[-1] if self.last_levels else None, policy)
        confirmed_wear = self.compute_wear(min(self.last_levels, default=None), policy)
        min_wear, max_wear = policy.informative_wear_range
        if (
            wear is not None
            and confirmed_wear is not None
            and confirmed_wear + policy.watch_wear < wear <= max_wear
        ):
            wear = max(confirmed_wear, wear / 2)  # the last cut may be an outlier
        history = self.wear_at_changes
        if (
            wear
            and min_wear <= wear <= max_wear
            and self.cut_count > policy.fresh_cut_count
            and not was_broken
        ):
            # If prompted changes counted, operators who obey the limits would move them each time.
            is_prompted = len(history) > 1 and any(
                limit <= wear <= policy.prompted_change_factor * limit
                for limit in self._compute_learned_limits(policy)
            )
            history = history if is_prompted else [*history[1 - policy.max_tool_changes :], wear]
        fresh_level = self.compute_fresh_level(policy)
        return ToolLife(
            self.number + bool(self.first_levels),
            previous_fresh_level=self.min_cutting_level if fresh_level is None else fresh_level,
            wear_at_changes=history,
        )

    def _compute_learned_limits(self, policy: CuttingPolicy) -> tuple[float, float]:
        """Return (watch, alarm). The defaults count as one more tool change, to damp an outlier."""
        history = self.wear_at_changes
        if not history:
            return policy.watch_wear, policy.alarm_wear
        watch_limits = (policy.learned_watch_fraction * wear for wear in history)
        alarm_limits = (policy.learned_alarm_fraction * wear for wear in history)
        return (
            median([policy.watch_wear, *watch_limits]),
            median([policy.alarm_wear, *alarm_limits]),
        )
