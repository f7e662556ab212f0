"""The state of a cut in progress, and of the tool's current engagement with the workpiece.

Levels are in dB, and times and durations are in ns.
"""

from bisect import insort
from math import inf
from statistics import median

import msgspec

from judder.pipeline.extract.cuts.cycle_reference import CycleSpectrum
from judder.pipeline.extract.cuts.features import CutFeatures
from judder.pipeline.extract.cuts.level_sequence import LevelSequence
from judder.pipeline.extract.cuts.policy import CuttingPolicy, LevelMargins

_MEDIAN_WINDOWS = 15  # a run's level is their median; a corner has fewer windows
_MAX_LEVELS = 512


class WindowRun(msgspec.Struct):
    """A sequence of consecutive windows, and their level."""

    level: float = 0.0  # the median of `recent_levels`
    recent_levels: list[float] = []
    window_count: int = 0
    start_time: int = 0
    end_time: int = 0
    tooth_pass_count: int = 0  # windows with a tooth-pass tone

    @property
    def duration(self) -> int:
        return self.end_time - self.start_time

    @property
    def has_tooth_pass(self) -> bool:
        """Whether most of its windows have a tooth-pass tone."""
        return 2 * self.tooth_pass_count > self.window_count

    def add_window(self, features: CutFeatures) -> WindowRun:
        """Append a window, and return this run."""
        self.recent_levels = [*self.recent_levels[1 - _MEDIAN_WINDOWS :], features.level]
        self.level = median(self.recent_levels)
        self.start_time, self.end_time = self.start_time or features.start_time, features.end_time
        self.window_count += 1
        self.tooth_pass_count += features.has_tooth_pass
        return self

    def is_flat(self, features: CutFeatures) -> bool:
        """Return whether its level has no slope.

        The first window is ignored, because it may contain the step that started the run.
        """
        levels = self.recent_levels[1:] or self.recent_levels
        half = (len(levels) + 1) // 2
        return abs(median(levels[:half]) - median(levels[-half:])) <= features.margins.steady / 2

    def extend_or_restart(self, features: CutFeatures) -> WindowRun:
        """Append a window at the same level and return this run, or else return a new run."""
        is_same_level = abs(features.level - self.level) <= features.margins.steady
        return (self if is_same_level else WindowRun()).add_window(features)


class Engagement(msgspec.Struct):
    """The tool's contact with the workpiece, from entry to exit.

    Its steady part may drift. Corners, entries and exits are excursions from that part.
    """

    start_time: int
    is_start_observed: bool
    plateau: WindowRun = msgspec.field(default_factory=WindowRun)  # latest windows at one level
    steady: WindowRun = msgspec.field(default_factory=WindowRun)
    # The next three fields cover the windows since the latest steady one.
    outlier_count: int = 0
    excursion: WindowRun = msgspec.field(default_factory=WindowRun)  # all above or all below
    has_edge_step: bool = False  # a deviation was as large as that of an entry or exit
    longest_excursion: int = 0  # the duration of the longest completed excursion

    def add_steady_window(self, features: CutFeatures) -> None:
        self.steady.add_window(features)
        self.end_excursion()
        self.outlier_count, self.has_edge_step = 0, False

    def add_outlier_window(self, features: CutFeatures) -> None:
        """Add a window that is not steady to the excursion, or start a new excursion with it."""
        steady, policy = self.steady, features.policy
        deviation = features.level - steady.level
        if (
            abs(deviation) <= features.margins.steady
            or deviation * (self.excursion.level - steady.level) < 0
        ):
            self.end_excursion()
        previous_deviation = self.excursion.level - steady.level
        if self.excursion.window_count == 1 and 2 * abs(previous_deviation) < abs(deviation):
            self.excursion = WindowRun()  # the previous window had only the start of the step
        self.excursion.add_window(features)
        self.outlier_count += 1
        self.has_edge_step |= abs(deviation) >= policy.edge_step_factor * features.margins.step

    def end_excursion(self) -> None:
        if self.excursion.window_count:
            self.longest_excursion = max(self.longest_excursion, self.excursion.duration)
            self.excursion = WindowRun()

    def reset_steady_part(self) -> None:
        """Discard the steady part, so that it restarts at a new level."""
        self.steady, self.excursion = WindowRun(), WindowRun()


class Cut(msgspec.Struct):
    """One cut. A named cut may contain air cutting and several engagements."""

    tool_key: str  # in `CutTracker.tools`
    name: str | None  # as the gateway sent it
    start_time: int
    is_marked: bool  # its start was observed: a new name, air cutting, a gap or an edge
    may_be_single_window: bool
    end_time: int = 0
    window_duration: int = 0
    air_time: int = 0  # the duration of air cutting with the spindle rotating
    has_engaged: bool = False  # the tool has touched the workpiece
    is_broken: bool = False
    established_level: float | None = None  # of its latest steady part that outlasted an entry
    max_steady_level: float = -inf
    sequence: LevelSequence = msgspec.field(default_factory=LevelSequence)
    spectrum: CycleSpectrum | None = None  # of its engaged windows, if the signal is vibration
    md_sum: float = 0.0  # over its running windows
    md_count: int = 0
    # The next fields cover its engaged windows, from the first steady one on.
    window_count: int = 0
    chatter_count: int = 0
    levels: list[float] = []  # sorted, of every `level_stride`-th window that has no chatter
    level_stride: int = 1
    level: float | None = None  # the median of `levels`; `None` if most windows have chatter

    @property
    def unit(self) -> str:
        return self.tool_key.partition(" ")[0]

    @property
    def duration(self) -> int:
        return self.end_time - self.start_time

    def has_enough_windows(self, policy: CuttingPolicy) -> bool:
        """Return whether it is more than a single impact."""
        return self.window_count >= policy.plateau_windows or self.may_be_single_window

    @property
    def spread(self) -> float:
        """The median absolute deviation of `levels`."""
        median_level = median(self.levels or [0.0])
        return median([abs(level - median_level) for level in self.levels] or [0.0])

    def add_window(self, features: CutFeatures, has_chatter: bool) -> None:
        """Add an engaged window. Corners and edges are too few to shift the median."""
        self.window_count += 1
        self.chatter_count += has_chatter
        if not has_chatter and self.window_count % self.level_stride == 0:
            insort(self.levels, features.level)
            if len(self.levels) > _MAX_LEVELS:
                self.levels, self.level_stride = self.levels[::2], 2 * self.level_stride
        levels = self.levels
        if not levels or 2 * self.chatter_count > self.window_count:
            self.level = None
            return
        self.level = (levels[(len(levels) - 1) // 2] + levels[len(levels) // 2]) / 2

    def reset_levels(self) -> None:
        self.window_count = self.chatter_count = 0
        self.levels, self.level_stride, self.level = [], 1, None
        self.established_level, self.max_steady_level = None, -inf
        self.md_sum, self.md_count = 0.0, 0

    def rebuild_levels(self, margins: LevelMargins) -> None:
        """Replace the levels of the steady part with those of the whole cut."""
        self.levels = self.sequence.select_cutting_levels(margins)
        self.level_stride, self.level = self.sequence.stride, median(self.levels)
        self.window_count, self.established_level = self.level_stride * len(self.levels), self.level
