"""Compares the spectrum of a whole cycle with those of its operation's earlier cycles.

A cycle's levels are those of `measure_cycle`, in dB: its strongest line, and then its floors.
"""

from math import inf
from statistics import median, median_low
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from judder.pipeline.extract.cuts.policy import CuttingPolicy
from judder.pipeline.limits.grading import ALARM, OK, WATCH, grade_value
from judder.pipeline.persistence.conditions import ActiveCondition
from judder_models.arrays import FloatArray
from judder_models.features.cycle_spectrum import (
    BAND_COUNT,
    OCTAVE_COUNT,
    add_band_powers,
    measure_cycle,
)

_LINE = 0
_CLEAR_FRACTION = 0.75  # of the watch limit, below which a raised condition clears
_RATE_TOLERANCE = 0.01  # relative
_SPEED_TOLERANCE = 0.07  # relative; just over the width of one band


class CycleLevels(msgspec.Struct):
    """The indicators of one cycle, as far as it has run."""

    levels: list[float]
    rate: float  # Hz
    tone_frequency: float  # Hz; 0 if it has no tone
    tone_level: float
    subharmonic_level: float

    def is_comparable(self, other: CycleLevels) -> bool:
        """Return whether both have one sample rate, and tones that fit one spindle speed."""
        low, high = sorted((self.tone_frequency, other.tone_frequency))
        has_same_speed = not low or abs(high / low / round(high / low) - 1) <= _SPEED_TOLERANCE
        return has_same_speed and abs(self.rate - other.rate) <= _RATE_TOLERANCE * self.rate

    def get_reference_levels(self, cycle: CycleLevels, max_masking_db: float) -> list[float]:
        """Return the levels from which a step in the later `cycle` is measured.

        Runout raises the spindle's own line, which a harmonic may have masked so far. If that line
        is now the tone, up to `max_masking_db` of its rise below the harmonic count too.
        """
        line_level, *floors = self.levels
        if self.tone_frequency > 1.5 * cycle.tone_frequency > 0:
            masked_level = max(self.subharmonic_level, line_level - max_masking_db)
            line_level = min(line_level, masked_level + cycle.levels[_LINE] - cycle.tone_level)
        return [line_level, *floors]

    def format_name(self, index: int) -> str:
        if index == _LINE:
            frequency = float(f"{self.tone_frequency:.2g}")
            return f"the line near {frequency:,.0f} Hz" if frequency else "the strongest line"
        upper_edge = self.rate / 2 ** (1 + OCTAVE_COUNT - index)
        return f"the band {upper_edge / 2:,.0f} to {upper_edge:,.0f} Hz"


class CycleSpectrum(msgspec.Struct):
    """The sum of the spectra of a cycle's windows. Frequencies are in Hz."""

    rate: float
    cutoff_frequency: float
    factor: float  # on the limits, from the sensor's sensitivity
    band_powers: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(BAND_COUNT))
    window_count: int = 0

    def add_window(self, power: FloatArray) -> None:
        add_band_powers(power, self.band_powers)
        self.window_count += 1

    def compute_levels(self) -> CycleLevels:
        nyquist = self.rate / 2
        mean_powers = self.band_powers / self.window_count
        levels, position, *tone_levels = measure_cycle(mean_powers, self.cutoff_frequency / nyquist)
        return CycleLevels(levels.tolist(), self.rate, position * nyquist, *tone_levels)


class CycleReference(msgspec.Struct):
    """The levels that are normal for one operation.

    A change is measured in two ways. A *step* is a rise above both the first and the recent cycles,
    as from a chip in the tool holder. *Growth* is a rise above the first cycles that is too gradual
    to be the machine's drift, as from wear.
    """

    first: list[CycleLevels] = []  # the tool's first cycles
    recent: list[CycleLevels] = []  # the latest cycles that were below the alarm limit
    largest_steps: list[float] = []  # of each level, between consecutive cycles of this tool
    previous_level: int = OK  # the condition that the latest complete cycle had by itself
    condition: ActiveCondition | None = None  # after that cycle
    is_raised: bool = False  # by the latest evaluation, which may be of a cycle in progress

    def evaluate(self, spectrum: CycleSpectrum, policy: CuttingPolicy) -> ActiveCondition:
        """Return the condition, given the `spectrum` of the cycle in progress."""
        return self._debounce(self._grade_cycle(spectrum.compute_levels(), spectrum.factor, policy))

    def add_cycle(self, spectrum: CycleSpectrum, policy: CuttingPolicy) -> None:
        """Learn from a complete cycle. A step below the alarm limit becomes normal if it lasts."""
        cycle = spectrum.compute_levels()
        condition = self._grade_cycle(cycle, spectrum.factor, policy)
        self.condition, self.previous_level = self._debounce(condition), condition.level
        if condition.level < ALARM:
            self.largest_steps = self._get_largest_steps(cycle)
            self.recent = [*self.recent[1 - policy.reference_cycle_count :], cycle]
            if len(self.first) < policy.reference_cycle_count:
                self.first.append(cycle)

    def create_for_next_tool(self) -> CycleReference:
        """Retain the recent cycles, so that a badly clamped replacement shows as a step."""
        return CycleReference(recent=self.recent)

    def clear_condition(self) -> None:
        self.condition, self.previous_level, self.is_raised = None, OK, False

    def _debounce(self, condition: ActiveCondition) -> ActiveCondition:
        """Apply the rule that an alarm takes two consecutive cycles to raise, and to clear."""
        self.is_raised = condition.level > OK
        if self.previous_level < ALARM:
            return replace(condition, level=min(condition.level, WATCH))
        if condition.level < ALARM and self.condition and self.condition.level == ALARM:
            return self.condition
        return condition

    def _get_largest_steps(self, cycle: CycleLevels) -> list[float]:
        if not self.first:
            return [0.0] * len(cycle.levels)
        rows = zip(self.largest_steps, cycle.levels, self.recent[-1].levels, strict=True)
        return [max(largest, abs(level - previous)) for largest, level, previous in rows]

    def _grade_cycle(
        self, cycle: CycleLevels, factor: float, policy: CuttingPolicy
    ) -> ActiveCondition:
        """Return the condition of the worst change in `cycle` alone, with limits times `factor`."""
        first, recent = (
            comparable if len(comparable) >= policy.fresh_cut_count else []
            for comparable in (
                [*filter(cycle.is_comparable, row)] for row in (self.first, self.recent)
            )
        )
        if not (first or recent):
            return ActiveCondition(OK)
        first_columns, recent_columns = (
            zip(
                *(other.get_reference_levels(cycle, policy.max_masking_db) for other in cycles),
                strict=True,
            )
            for cycles in (first or recent, recent or first)
        )
        steps, changes = [], []
        for level, first_column, column in zip(
            cycle.levels, first_columns, recent_columns, strict=True
        ):
            center = median(column)
            spread = median_low([abs(value - center) for value in column])
            typical_level = max(center, median(first_column))
            steps.append((level - typical_level, policy.step_spread_factor * spread))
        # A small step that all floors share comes from the mounting or the material.
        common_step = median(step for step, _ in steps[_LINE + 1 :])
        common_step = min(max(common_step, 0.0), policy.max_common_step_db)
        for index, (step, min_step) in enumerate(steps):
            limits = policy.line_step_db if index == _LINE else policy.floor_step_db
            margin = max(min_step - limits[0], common_step * (index == _LINE))
            changes.append(_Change(index, step, margin, limits, "the usual cycle"))
        for index, largest_step in enumerate(self._get_largest_steps(cycle) if first else ()):
            growth = cycle.levels[index] - median(other.levels[index] for other in first)
            drift = policy.drift_factor * largest_step
            changes.append(_Change(index, growth, drift, policy.growth_db, "the first cycles"))

        (severity, level, sustained_level), change = max(
            (change.grade(factor), change) for change in changes
        )
        level = max(level, min(sustained_level, WATCH) * self.is_raised)
        reason = (
            f"tool vibration changed: {cycle.format_name(change.level_index)} is "
            f"{change.rise:.1f} dB above {change.reference_name}"
        )
        return ActiveCondition(level, severity, reason)


class _Change(NamedTuple):
    """The rise of one level in dB, of which `margin` is attributed to normal variation."""

    level_index: int
    rise: float
    margin: float
    limits: tuple[float, float]
    reference_name: str

    def grade(self, factor: float) -> tuple[float, int, int]:
        watch, alarm = map(float, self.limits)
        return grade_value((self.rise - self.margin) / factor, watch, alarm, inf, _CLEAR_FRACTION)
