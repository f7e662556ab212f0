"""Predicts a record's levels from a baseline, and computes its health score. It keeps no state."""

import math
from typing import NamedTuple

import msgspec
import numpy as np
from numba import njit

from judder.pipeline.baseline.model import (
    FEATURE_COUNT,
    MEAN,
    Baseline,
    Maturity,
    compute_paper_features,
    get_prior_surface,
)
from judder.pipeline.compilation import jitable
from judder.pipeline.extract.indicators import (
    KURTOSIS,
    ORDER_1,
    ORDER_3,
    RMS,
    STANDARD_LEVEL_COUNT,
    VELOCITY,
)
from judder.pipeline.extract.observation import Features, Observation
from judder.records.results import BAND_COUNT
from judder.records.units import PROCESS_UNITS
from judder_models.arrays import FloatArray
from judder_models.features.spectra import VELOCITY_UPPER_CUTOFF
from judder_models.features.tones import estimate_speed_ratio
from judder_models.health import surface
from judder_models.health.space import MIN_NORMAL_CV, compute_confidence_value, compute_distance

_PASSBAND_FRACTION = 0.8  # of the Nyquist frequency; an anti-alias filter attenuates above it
_MAX_LOG_SPEED = 20.0  # a corrupt `rpm` beyond it would overflow
_DANGER_DISTANCE = -math.log(MIN_NORMAL_CV)  # MD over the confidence scale, where `danger` begins
_SCORING = Maturity.SCORING  # a lookup in the enum costs as much as a call
jitable(compute_confidence_value)


class Prediction(msgspec.Struct, gc=False):
    """What a baseline predicts for one record, beside what was measured."""

    baseline: Baseline
    measured: FloatArray  # the record's levels in the baseline's bands; NaN where not comparable
    expected: FloatArray  # dB, for each column of the baseline
    expected_features: FloatArray
    error: float  # the standard error of `expected` in dB, which grows away from what was seen
    speed: float  # ln of the ratio to the reference
    load: float  # the departure from the reference, as a fraction of full load
    is_speed_varying: bool  # between the baseline's records, or between them and this record
    rise: float  # dB of the RMS above its expected level
    md: float | None  # None unless the baseline scores records of this sample rate
    cv: float | None
    danger_ratio: float  # MD over its limit, or 0 where MD is too unreliable to raise a condition

    def compute_band_rises(self) -> FloatArray:
        """Return each band's rise in dB. A band that was not measured gets that of the RMS."""
        return np.nan_to_num(self.measured[:BAND_COUNT] - self.expected[:BAND_COUNT], nan=self.rise)

    def compute_coarse_spectrum(self) -> FloatArray:
        """Return the baseline's coarse spectrum, with each band moved to this speed and load."""
        baseline = self.baseline
        shifts = self.expected[:BAND_COUNT] - baseline.levels[MEAN, :BAND_COUNT]
        spectrum: FloatArray = baseline.lines + shifts.repeat(len(baseline.lines) // BAND_COUNT)
        return spectrum


class Predictor(NamedTuple):
    """What `predict_record` needs of a baseline, for records of one sampling."""

    mean_levels: FloatArray
    mean_features: FloatArray
    whitening: FloatArray
    tones: FloatArray
    coefficients: FloatArray
    covariance: FloatArray
    reference_rpm: float  # 0 if it is unknown
    line_spacing: float  # Hz; 0 unless a speed that is not sent is estimated from the tones
    reference_load: float
    full_load: float  # 0 if the baseline has seen no load
    slowest_speed: float
    fastest_speed: float
    speed_tolerance: float
    scale: float
    confidence_scale: float  # 0 unless the baseline scores records of this sample rate
    max_danger_error: float  # dB of prediction error up to which MD may raise a condition
    is_trained: bool


def build_predictor(baseline: Baseline, observation: Observation, is_trained: bool) -> Predictor:
    """Prepare `baseline` for records that are sampled like `observation`.

    Across speeds and loads MD scatters too widely to raise a condition, unless the baseline
    `is_trained` on records that a person selected.
    """
    features, point, policy = observation.features, baseline.point, observation.policy
    fitted, sample_count = (
        baseline.surface or get_prior_surface(point.level_count),
        features.sample_count,
    )
    line_spacing, confidence_scale, max_danger_error = 0.0, 0.0, -math.inf
    if sample_count and observation.profile.estimates_speed_from_tones:
        line_spacing = features.rate / sample_count
    if features.waveform and baseline.maturity >= _SCORING and point.has_rate(features.rate):
        confidence_scale = baseline.confidence_scale
        if abs(sample_count / point.window - 1) <= policy.length_tolerance:
            max_danger_error = policy.familiar_error_db
    numbers = (
        point.rpm or 0, line_spacing, *(baseline.load or (0, 0)), *baseline.speeds,
        policy.speed_tolerance, baseline.scale, confidence_scale, max_danger_error,
    )  # fmt: skip
    arrays = baseline.levels[MEAN], baseline.mean, baseline.whitening, baseline.tones
    return Predictor._make(
        (*arrays, fitted.coefficients, fitted.covariance, *map(float, numbers), is_trained)
    )


def predict_levels(
    baseline: Baseline, observation: Observation, last_speed: float = 0.0, is_trained: bool = False
) -> Prediction:
    """Predict the levels of `observation`. `last_speed` is used where its speed is unknown."""
    features, load = observation.features, observation.record.load
    predictor = build_predictor(baseline, observation, is_trained)
    levels = features.levels
    if not is_measured_alike(features, baseline):
        levels = _convert_levels(features, baseline)
    prediction = Prediction(
        baseline,
        *predict_record(
            predictor,
            levels,
            features.tones,
            features.ar_matrix,
            float(observation.measured_rpm or 0),
            math.nan if load is None else float(load),
            last_speed,
        ),
    )
    if not predictor.confidence_scale:
        prediction.md = prediction.cv = None
    return prediction


def is_measured_alike(features: Features, baseline: Baseline) -> bool:
    """Return whether the levels of `features` can be compared with `baseline` as they are."""
    point = baseline.point
    return (
        point.has_rate(features.rate)
        and features.indicators.keys == point.indicators
        and (features.unextended_velocity_db is None or baseline.covers_slow_shafts)
    )


@njit(cache=True, nogil=True)
def predict_record(
    predictor: Predictor,
    levels: FloatArray,
    tones: FloatArray,
    ar_matrix: FloatArray,
    rpm: float,
    record_load: float,
    last_speed: float,
) -> tuple[
    FloatArray, FloatArray, FloatArray, float, float, float, bool, float, float, float, float
]:
    """Return the fields of a `Prediction` from `measured` on.

    `rpm` is 0 if it was not measured, and `record_load` is NaN if it was not sent.
    """
    speed, load, tolerance = last_speed, 0.0, predictor.speed_tolerance
    if rpm and predictor.reference_rpm:
        speed = math.log(rpm) - math.log(predictor.reference_rpm)
        speed = min(max(speed, -_MAX_LOG_SPEED), _MAX_LOG_SPEED)
    elif predictor.line_spacing:
        ratio = estimate_speed_ratio(
            predictor.tones, tones, predictor.line_spacing, math.exp(speed)
        )
        speed = math.log(ratio) if ratio > 0 else speed
    if predictor.full_load and not math.isnan(record_load):
        load = (record_load - predictor.reference_load) / predictor.full_load

    slowest, fastest = predictor.slowest_speed, predictor.fastest_speed
    is_speed_varying = (
        fastest - slowest > tolerance or not fastest - tolerance <= speed <= slowest + tolerance
    )
    expected, expected_features, error = predictor.mean_levels, predictor.mean_features, 0.0
    if is_speed_varying or load != 0:
        shifts, error = surface.predict(predictor.coefficients, predictor.covariance, speed, load)
        for column in range(len(expected)):
            shifts[column] += expected[column]
        for column in range(FEATURE_COUNT):
            shifts[len(expected) + column] += expected_features[column]
        expected, expected_features = shifts[:-FEATURE_COUNT], shifts[-FEATURE_COUNT:]
    if is_speed_varying and not rpm:  # the orders were read at the nameplate's speed
        levels = levels.copy()
        levels[ORDER_1 : ORDER_3 + 1] = np.nan

    md, cv, danger_ratio = np.nan, np.nan, 0.0
    if predictor.confidence_scale:
        paper_features = compute_paper_features(ar_matrix, predictor.scale)
        md = compute_distance(paper_features, expected_features, predictor.whitening)
        cv = compute_confidence_value(md, predictor.confidence_scale)
        is_at_reference = not is_speed_varying and abs(load) <= tolerance
        if error <= predictor.max_danger_error and (predictor.is_trained or is_at_reference):
            danger_ratio = md / predictor.confidence_scale / _DANGER_DISTANCE
    rise = levels[RMS] - expected[RMS]
    return (
        levels, expected, expected_features, error, speed, load, is_speed_varying,
        rise, md, cv, danger_ratio,
    )  # fmt: skip


@njit(cache=True, nogil=True)
def has_late_levels(measured: FloatArray, expected: FloatArray) -> bool:
    """Return whether a level was measured for which the baseline has no value."""
    is_late = False
    for index in range(len(measured)):
        is_late |= math.isnan(expected[index]) and not math.isnan(measured[index])
    return is_late


def _convert_levels(features: Features, baseline: Baseline) -> FloatArray:
    """Return the record's levels as `baseline` measured them, without those that it lacks."""
    point = baseline.point
    has_same_indicators = features.indicators.keys == point.indicators
    has_same_rate = point.has_rate(features.rate)
    count = None if has_same_indicators and has_same_rate else STANDARD_LEVEL_COUNT
    levels = features.levels[:count].copy()
    if features.unextended_velocity_db is not None and not baseline.covers_slow_shafts:
        levels[VELOCITY] = features.unextended_velocity_db
    if not has_same_rate:
        _convert_rate(levels, features, point.rate)
    return levels


def _convert_rate(levels: FloatArray, features: Features, rate: float) -> None:
    """Change `levels` to what a sensor at `rate` would measure in the bandwidth that both cover."""
    edges = np.linspace(0, rate / 2, BAND_COUNT + 1)
    lines = (edges / features.rate * features.sample_count).astype(int)
    cumulative_power = np.cumsum(features.power, dtype=float)
    band_powers = np.diff(cumulative_power[lines.clip(max=len(features.power) - 1)]) + 1e-30
    lower_rate = min(rate, features.rate)
    is_covered = edges[1:] <= _PASSBAND_FRACTION * lower_rate / 2
    levels[:BAND_COUNT] = np.where(is_covered, 10 * np.log10(band_powers), np.nan)
    if features.unit not in PROCESS_UNITS:  # their RMS includes the mean, which a spectrum lacks
        levels[RMS] = 10 * np.log10(band_powers.sum())
    levels[KURTOSIS] = np.nan  # it depends on the bandwidth
    if lower_rate < 2 * VELOCITY_UPPER_CUTOFF:
        levels[VELOCITY] = np.nan
