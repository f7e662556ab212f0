"""The levels of one cut by position, from which its shape is classified. Levels are in dB."""

from collections.abc import Iterable
from itertools import groupby
from statistics import median

import msgspec

from judder.pipeline.extract.cuts.policy import LevelMargins

_MAX_LENGTH = 512
_MIN_RUN_LENGTH = 3


class LevelSequence(msgspec.Struct):
    """Every `stride`-th engaged window's level in time order, with `None` for each air cutting."""

    levels: list[float | None] = []
    stride: int = 1
    window_count: int = 0

    def add_window(self, level: float) -> None:
        self.window_count += 1
        if self.window_count % self.stride == 0:
            self.levels.append(level)
            if len(self.levels) > _MAX_LENGTH:
                self.levels, self.stride = self.levels[::2], 2 * self.stride

    def add_air(self) -> None:
        if self.levels and self.levels[-1] is not None:
            self.levels.append(None)

    def has_steady_part(self, margins: LevelMargins) -> bool:
        """Return whether one run at the median level per engagement covers half of the windows.

        That holds for straight passes, and not for the corners of a pocket or for short holes.
        """
        engagements = self._split_engagements()
        levels = [level for engagement in engagements for level in engagement]
        center = median(levels or [0.0])
        run_lengths = (
            _find_longest_run(abs(level - center) <= margins.steady for level in engagement)
            for engagement in engagements
        )
        return 2 * sum(length for length in run_lengths if length >= _MIN_RUN_LENGTH) >= len(levels)

    def select_cutting_levels(self, margins: LevelMargins) -> list[float]:
        """Return the sorted levels, without air cutting that was not recognized on arrival."""
        levels = sorted(level for level in self.levels if level is not None)
        high_level = levels[len(levels) * 9 // 10]
        center = median(level for level in levels if level >= high_level - margins.large)
        return [level for level in levels if level > center - margins.air - margins.step]

    def count_longest_rise(self, min_level: float) -> int:
        """Return the most consecutive engaged windows that are above `min_level`."""
        is_high = (level > min_level for level in self.levels if level is not None)
        return self.stride * _find_longest_run(is_high)

    def _split_engagements(self) -> list[list[float]]:
        engagements: list[list[float]] = [[]]
        for level in self.levels:
            if level is None:
                engagements.append([])
            else:
                engagements[-1].append(level)
        return engagements


def _find_longest_run(flags: Iterable[bool]) -> int:
    return max((len(list(run)) for flag, run in groupby(flags) if flag), default=0)
