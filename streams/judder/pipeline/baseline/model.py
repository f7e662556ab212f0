"""A baseline: the normal levels of one sensor and regime, at any speed and load.

The columns of a baseline are the record's `levels`, followed by the sums of adjacent bands. The
surface has the features of Lu et al. (2014) after those. The field names of `OperatingPoint`,
`Surface` and `Baseline` are stored in model files.
"""

import math
from enum import IntEnum
from functools import cache
from typing import Any

import msgspec
import numpy as np
from numba import njit

from judder.pipeline.extract.indicators import (
    KURTOSIS,
    STANDARD_LEVEL_COUNT,
    TONALITY,
)
from judder.pipeline.policy import POLICY
from judder.records.chunk import Measurement
from judder.records.results import BAND_COUNT
from judder.records.spectrum import SpectrumRecord
from judder_models.arrays import Float32Array, FloatArray
from judder_models.features.jacobi import compute_singular_values
from judder_models.health import surface

FEATURE_COUNT = 8
BAND_PAIR_COUNT = BAND_COUNT - 1
# The rows of `Baseline.levels`: the mean, and the extent of the normal range on either side of it.
MEAN, UPPER_EXTENT, LOWER_EXTENT = range(3)
# Until records show otherwise, amplitudes grow with the speed to the power of 1.5.
SPEED_SLOPE_DB = 1.5 * 20 / math.log(10)  # for each factor of e in speed


class Maturity(IntEnum):
    """What a baseline can be used for. Each member includes those before it."""

    GATING = 0  # distinguishes running from stopped, and may raise a large step
    EVALUATING = 1  # gives the condition `ok`
    SCORING = 2  # gives `md`
    SETTLED = 3  # is no longer refitted


class OperatingPoint(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """The regime, speed and sampling of a record. Without samples, `rate` and `window` are 0."""

    regime: str | None
    rpm: float | None
    unit: str
    rate: float  # Hz
    window: int  # samples
    indicators: tuple[str, ...] = ()  # the names of the additional ones
    source: str = ""  # see `Features.source`

    @classmethod
    def from_record(cls, record: Measurement, unit: str) -> OperatingPoint:
        source = record.stream if isinstance(record, SpectrumRecord) else ""
        return cls(record.regime, record.rpm or None, unit, record.rate, record.length, (), source)

    @property
    def level_count(self) -> int:
        return STANDARD_LEVEL_COUNT + len(self.indicators)

    def is_comparable(self, other: OperatingPoint) -> bool:
        """Return whether spectra at the two points can be compared directly."""
        has_same_speed = self.get_speed_difference(other) <= POLICY.speed_tolerance
        return has_same_speed and self.has_same_sampling(other)

    def can_carry_over(self, other: OperatingPoint) -> bool:
        """Return whether levels that were learned at this point are valid at `other`."""
        is_same_source = self.source == other.source and (self.window > 0) == (other.window > 0)
        return self.regime == other.regime and self.unit == other.unit and is_same_source

    def has_rate(self, rate: float) -> bool:
        return abs(rate - self.rate) <= POLICY.rate_tolerance * self.rate

    def has_same_sampling(self, other: OperatingPoint) -> bool:
        return (
            self.can_carry_over(other)
            and self.has_rate(other.rate)
            and abs(other.window - self.window) <= POLICY.length_tolerance * self.window
        )

    def get_speed_difference(self, other: OperatingPoint) -> float:
        """Return the relative difference of the speeds, or 0 unless both points have one."""
        return abs(other.rpm / self.rpm - 1) if self.rpm and other.rpm else 0.0

    def __str__(self) -> str:
        if self.source:
            line_count = self.window // 2 + 1
            return f"spectra of {line_count:,} lines to {self.rate / 2:,.6g} Hz in {self.unit}"
        return f"windows of {self.window:,} samples at {self.rate:,.6g} Hz in {self.unit}"


class Surface(msgspec.Struct, frozen=True):
    """How each column departs from its mean with speed and load."""

    coefficients: np.ndarray  # (term_count, column_count + FEATURE_COUNT)
    covariance: np.ndarray  # (term_count, term_count)


class Baseline(msgspec.Struct, frozen=True, eq=False):
    """One fitted baseline. A speed is the natural logarithm of its ratio to the reference."""

    id: str
    sensor: str
    point: OperatingPoint  # its `rpm` is the reference speed, if that is known
    maturity: Maturity
    windows: int  # the number of records that it was learned from
    first: int  # the time of the first of them
    last: int
    scale: float  # the RMS that the signal is divided by, so that MD does not depend on the unit
    confidence_scale: float
    mean: np.ndarray  # (FEATURE_COUNT,)
    whitening: np.ndarray  # (FEATURE_COUNT, FEATURE_COUNT)
    levels: np.ndarray  # (3, column_count) dB at the reference; NaN if never measured
    lines: np.ndarray  # (SPECTRUM_LINE_COUNT,) dB: the coarse spectrum
    tones: np.ndarray  # (TONE_COUNT,) Hz at the reference; they give a speed that is not sent
    speeds: tuple[float, float] = (0.0, 0.0)  # the range that it was fitted to
    reach: tuple[float, float] = (0.0, 0.0)  # the range that it has been extended to
    load: tuple[float, float] | None = None  # the reference load and the full load
    surface: Surface | None = None  # None while it has seen one speed and one load
    covers_slow_shafts: bool = False  # its velocity band was extended down to a slow shaft

    @property
    def span(self) -> int:
        return self.last - self.first

    @property
    def rpm_range(self) -> list[float] | None:
        rpm = self.point.rpm
        return [rpm * math.exp(min(speed, 20)) for speed in self.reach] if rpm else None


@cache
def get_speed_slopes(level_count: int) -> FloatArray:
    """Return the prior slope of each column of a surface, in dB for each factor of e in speed."""
    slopes = np.full(level_count + BAND_PAIR_COUNT + FEATURE_COUNT, SPEED_SLOPE_DB)
    slopes[[KURTOSIS, TONALITY]] = slopes[-FEATURE_COUNT:] = 0  # these are ratios
    return slopes


@cache
def get_prior_surface(level_count: int) -> Surface:
    """Return the surface of a baseline that has seen one speed and one load."""
    return Surface(*surface.build_prior(get_speed_slopes(level_count)))


@njit(cache=True, nogil=True)
def compute_paper_features(ar_matrix: Any, scale: float) -> Float32Array:
    """Return the features of Lu et al. (2014).

    They are float32, as in a `BaselineSample`, so that a repeated window has an MD of 0.
    """
    features = np.empty(len(ar_matrix))
    compute_singular_values(ar_matrix, scale, features)
    return features.astype(np.float32)


@njit(cache=True, nogil=True)
def append_band_pairs(levels: FloatArray) -> FloatArray:
    """Return `levels` followed by the sum of each two adjacent bands, in dB.

    A tone that moves into the next band with the speed leaves their sum unchanged.
    """
    columns = np.empty(len(levels) + BAND_PAIR_COUNT)
    columns[: len(levels)] = levels
    for band in range(BAND_PAIR_COUNT):
        power = 10 ** (levels[band] / 10) + 10 ** (levels[band + 1] / 10)
        columns[len(levels) + band] = 10 * np.log10(power)
    return columns
