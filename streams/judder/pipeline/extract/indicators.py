"""The indicators: the named numbers that are monitored for each record.

Each record has two vectors. Its `levels` are in dB, and are compared with a baseline. Its `values`
are in their own units, and are compared with absolute limits. Both start with the standard
indicators, which one fused kernel measures, and end with the machine's additional indicators.
What cannot be measured is NaN.
"""

from collections.abc import Callable, Hashable, Iterable
from itertools import groupby
from typing import ClassVar

import msgspec
import numpy as np

from judder.pipeline.policy import Limit
from judder.records.machine_settings import MachineSettings
from judder.records.results import BAND_COUNT
from judder_models.arrays import FloatArray

# Indices of the standard `levels`. The band levels come first. The gate alone uses the last two.
BANDS = range(BAND_COUNT)
RMS, KURTOSIS, VELOCITY, ORDER_1, ORDER_2, ORDER_3, MIN_SEGMENT_RMS, TONALITY = range(
    BAND_COUNT, BAND_COUNT + 8
)
STANDARD_LEVEL_COUNT = TONALITY + 1

# Indices of the standard `values`. A proximity probe has a displacement in µm peak to peak, and the
# same × √rpm, but no velocity value: velocity limits are for a bearing's housing, not its shaft.
VELOCITY_VALUE, RMS_VALUE, TEMPERATURE_VALUE = range(3)
DISPLACEMENT_VALUE, SCALED_DISPLACEMENT_VALUE = range(3, 5)
# Those of an accelerometer alone, which `acceleration.py` describes.
BROADBAND_VALUE, KURTOSIS_VALUE = range(5, 7)
STANDARD_VALUE_COUNT = KURTOSIS_VALUE + 1


class WaveformBlock(msgspec.Struct, frozen=True):
    """Windows of equal length, with their spectra. For an indicator, also of one rate and unit."""

    samples: FloatArray  # (window_count, sample_count), in the unit of the row; NaN for a spectrum
    power: FloatArray  # (window_count, sample_count // 2 + 1); a row sums to the mean square
    line_spacing: FloatArray  # (window_count,) Hz
    rpm: FloatArray  # (window_count,); NaN where the speed is unknown
    unit: str  # of the first window


class Indicator(msgspec.Struct, frozen=True, eq=False):
    """An additional indicator of a waveform. It gets a baseline, limits and a trend."""

    name: str
    unit: str
    # One amplitude for each window, or NaN. Adjacent indicators that share this function get one
    # call, which returns a column for each.
    measure: Callable[[WaveformBlock], FloatArray]
    rise_limit: Limit = Limit()  # dB above the upper edge of its normal range
    limit: Limit = Limit()  # in `unit`
    applies_to: Callable[[MachineSettings], bool] = lambda settings: True
    negligible_amplitude: float = 0.0  # in `unit`; changes below it do not count
    checksum: int = 0  # of its definition; with another one, it learns a new baseline
    source: Hashable = None  # by which the diagnosis finds it
    is_component: bool = False  # it follows from the drivetrain, and has no absolute limit


class IndicatorSet(tuple[Indicator, ...]):
    """The additional indicators of one sensor. It is looked up for each chunk, by identity."""

    EMPTY: ClassVar[IndicatorSet]
    __hash__ = object.__hash__

    def __init__(self, indicators: Iterable[Indicator] = ()) -> None:
        self.names = tuple(row.name for row in self)
        # What identifies each column of a baseline.
        self.keys = tuple(
            f"{row.name}#{row.checksum:x}" if row.checksum else row.name for row in self
        )
        self.level_indices = {row.source: i for i, row in enumerate(self, STANDARD_LEVEL_COUNT)}
        self.measures = tuple(measure for measure, _ in groupby(row.measure for row in self))
        self.are_sampled = bool(self) and all(row.is_component for row in self)
        self.negligible_amplitudes = np.array([row.negligible_amplitude for row in self])
        # Without the signal's unit, an acceleration is still valid in the row's unit.
        self.needs_unit = np.array([row.unit != "g" or row.limit != Limit() for row in self], bool)

    def label_values(self, values: FloatArray) -> dict[str, float]:
        """Return the additional ones among a record's `values` by name, without any that is NaN."""
        pairs = zip(self.names, values[STANDARD_VALUE_COUNT:].tolist(), strict=False)
        return {name: value for name, value in pairs if value == value}


IndicatorSet.EMPTY = IndicatorSet()


def get_indicator_name(key: str) -> str:
    """Return the name of the indicator that has this one of `IndicatorSet.keys`."""
    return key.partition("#")[0]


# To add an indicator, write its `measure` function and add a row here.
ADDITIONAL_INDICATORS: tuple[Indicator, ...] = ()
