"""Smoothing of a sensor's per-window classifications, so that the reported class is stable."""

import msgspec

from judder.records.fault_labels import UNKNOWN
from judder.records.times import SECOND

IDLE_WEIGHT = 0.01  # of a window in which the machine is idle
# The factor on earlier scores if a window directly follows the previous one, and if it is a
# separate measurement. A real change then shows after about 18 windows, or after 3.
_CONTINUOUS_DECAY, _PERIODIC_DECAY = 0.95, 0.75
_MAX_CONTINUOUS_GAP = 2 * SECOND
_SWITCH_RATIO = 1.25  # by which another class must exceed the reported one to replace it


class ClassScores(msgspec.Struct):
    """Exponentially weighted sums of class probabilities. The last class is `unknown`."""

    scope: tuple[str | int | None, ...] = ()  # the model id, regime and cut number of the sums
    sums: list[float] = []
    class_index: int = 0  # of the reported class
    end_time: int = 0  # of the latest window
    # The result of `get_diagnosis` after the latest window, for readers that have no model.
    diagnosis: str | None = None
    confidence: float | None = None

    def add(
        self, probabilities: list[float], weight: float, start: int, end: int, in_cut: bool
    ) -> None:
        """Add the window from `start` to `end`.

        With `in_cut` the sums do not decay, so the last row of a cut covers the whole cut.
        """
        is_continuous = start - self.end_time < _MAX_CONTINUOUS_GAP
        decay = _CONTINUOUS_DECAY if is_continuous else _PERIODIC_DECAY
        decay, self.end_time = 1.0 if in_cut else decay**weight, end
        previous = self.sums or [0.0] * len(probabilities)
        self.sums = [
            decay * total + weight * probability
            for total, probability in zip(previous, probabilities, strict=True)
        ]
        best_index = max(range(len(probabilities)), key=self.sums.__getitem__)
        if (
            in_cut
            or not any(previous)
            or self.sums[best_index] > _SWITCH_RATIO * self.sums[self.class_index]
        ):
            self.class_index = best_index

    def get_diagnosis(self, classes: list[str]) -> tuple[str, float | None]:
        """Return the reported class, and its fraction of the sums as the confidence."""
        if self.class_index == len(classes):
            return UNKNOWN, None
        return classes[self.class_index], self.sums[self.class_index] / sum(self.sums)
