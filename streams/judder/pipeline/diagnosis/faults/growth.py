"""How far the indicators of one window lie above their baseline."""

import math

from judder.pipeline.baseline.margins import compute_margins
from judder.pipeline.baseline.model import UPPER_EXTENT, Maturity
from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.extract.indicators import BANDS, ORDER_1, VELOCITY
from judder.pipeline.extract.observation import Features
from judder.pipeline.kinematics.model import ForcingFrequency
from judder.pipeline.policy import POLICY

_MIN_BASELINE_WINDOWS = 6  # of a baseline that is too young to give the condition `ok`


class Growth:
    """The deviations in dB. Each is NaN without a baseline, so that no comparison with it holds.

    An indicator is selected by its label and by the frequency that it belongs to, as
    `iter_line_groups` yields them.
    """

    def __init__(self, features: Features, prediction: Prediction | None) -> None:
        self._indices = features.indicators.level_indices
        self._rises: dict[int, float] = {}
        self._excesses: dict[int, float] = {}
        if prediction is None:
            return
        baseline, count = prediction.baseline, len(prediction.measured)
        if baseline.maturity >= Maturity.EVALUATING or baseline.windows >= _MIN_BASELINE_WINDOWS:
            rises = prediction.measured - prediction.expected[:count]
            margin = 2 * prediction.error + compute_margins(baseline.windows, 0, POLICY)[0]
            excesses = rises - baseline.levels[UPPER_EXTENT, :count] - margin
            self._rises = dict(enumerate(rises.tolist()))
            self._excesses = dict(enumerate(excesses.tolist()))

    def get_rise(self, label: str, source: ForcingFrequency | None = None) -> float:
        """Return the level of an indicator above its expected level."""
        return self._rises.get(self._indices.get((label, source), -1), math.nan)

    def get_excess(self, label: str, source: ForcingFrequency | None = None) -> float:
        """Return the level of an indicator above the upper edge of its normal range."""
        return self._excesses.get(self._indices.get((label, source), -1), math.nan)

    @property
    def shaft_rise(self) -> float:
        """The rise that 1× and the velocity share, as after a change of speed or of gain, or 0."""
        rises = (self._rises.get(index, math.nan) for index in (ORDER_1, VELOCITY))
        return max(min((rise for rise in rises if not math.isnan(rise)), default=0.0), 0.0)

    @property
    def max_band_excess(self) -> float:
        """The largest excess among the standard bands, or -inf."""
        excesses = (self._excesses.get(band, math.nan) for band in BANDS)
        return max((excess for excess in excesses if not math.isnan(excess)), default=-math.inf)
