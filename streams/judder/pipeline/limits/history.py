"""A track's recent deviations from its baseline, in arrays that the compiled step updates.

Snapshots store the bytes of both dtypes, so a change needs a new snapshot version.
"""

import msgspec
import numpy as np

from judder.pipeline.persistence.smoothing import MAX_WINDOW
from judder.pipeline.persistence.trend import TREND_SHAPE
from judder_models.arrays import FloatArray

# One indicator. All numbers are dB above the expected level.
INDICATOR_HISTORY = np.dtype(
    [
        ("recent", "<f4", MAX_WINDOW),  # the newest first
        ("flagged", "<f4"),  # the median when a relative rule last raised a level
        ("accepted_rise", "<f4"),  # `false-alarm` has added these two to the normal range
        ("accepted_fall", "<f4"),
    ]
)

# What a track has once. Times are in ns.
TRACK_HISTORY = np.dtype(
    [
        ("recent_times", "<i8", MAX_WINDOW),  # of its stream's running records, newest first; or 0
        ("comparison_count", "<i8"),  # of records that were compared with the baseline
        ("recent_danger_ratios", "<f4", MAX_WINDOW),
        ("recent_knocks", "<f4", MAX_WINDOW),  # 1 for a record with a knock, else 0
        ("recent_unverified_tones", "<f4", MAX_WINDOW),  # Hz, or 0 where the speed was verified
        ("flagged_danger_ratio", "<f4"),
        ("accepted_danger_ratio", "<f8"),
        ("excess_before_step", "<f8"),  # dB: the largest excess a few records ago, or NaN
        ("step_age", "<i8"),  # since a step that has not receded, or 0
        ("creep", "<f8"),  # dB of the broadband excess that came slowly
        ("intermittent_fraction", "<f8"),
        ("trend_lines", "<f8", TREND_SHAPE),
    ]
)


class History(msgspec.Struct):
    """The state of the relative rules and of the trend."""

    indicators: np.ndarray  # (level_count,) of INDICATOR_HISTORY
    track: np.ndarray  # (1,) of TRACK_HISTORY
    neighbour_tone: float = 0.0  # Hz; see `find_unverified_tone`

    @classmethod
    def create(cls, level_count: int) -> History:
        """Return a history in which the last records were normal."""
        history = cls(np.zeros(level_count, INDICATOR_HISTORY), np.zeros(1, TRACK_HISTORY))
        history.track["comparison_count"] = MAX_WINDOW
        return history

    def reset(self) -> None:
        """Start again as in `create`. Only the times of the records stay."""
        times = self.track["recent_times"].copy()
        fresh = History.create(len(self.indicators))
        self.indicators, self.track = fresh.indicators, fresh.track
        self.track["recent_times"] = times

    def forget_records(self) -> None:
        """Forget the recent records, so that the next one counts alone. Accepted ranges stay."""
        self.indicators["recent"] = self.track["recent_danger_ratios"] = np.nan
        self.indicators["flagged"] = self.track["flagged_danger_ratio"] = 0
        self.track["excess_before_step"] = np.nan
        self.track["comparison_count"] = self.track["step_age"] = self.track["creep"] = 0

    def reset_trend(self) -> None:
        self.track["trend_lines"] = self.track["intermittent_fraction"] = 0

    def revoke_accepted_levels(self) -> None:
        self.indicators["accepted_rise"] = self.track["accepted_danger_ratio"] = 0

    def deduct_accepted_levels(self, upper_shifts: FloatArray, lower_shifts: FloatArray) -> None:
        """Reduce the accepted ranges by the dB that a refit has moved the normal range outwards."""
        for name, shifts in (("accepted_rise", upper_shifts), ("accepted_fall", lower_shifts)):
            accepted = self.indicators[name]
            accepted -= np.nan_to_num(shifts[: len(accepted)]).clip(0, accepted)

    def accept_flagged_levels(self) -> None:
        """Start again, with the deviations that raised the condition inside the normal range."""
        indicators, track = self.indicators, self.track
        self.reset()
        flagged = indicators["flagged"]
        self.indicators["accepted_rise"] = np.maximum(indicators["accepted_rise"], flagged)
        self.indicators["accepted_fall"] = np.maximum(indicators["accepted_fall"], -flagged)
        # MD scatters in proportion to its size.
        self.track["accepted_danger_ratio"] = np.maximum(
            track["accepted_danger_ratio"], 2 * track["flagged_danger_ratio"]
        )
