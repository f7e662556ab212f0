"""Fits a baseline to a sample of records."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from judder.pipeline.baseline.model import (
    FEATURE_COUNT,
    Baseline,
    Maturity,
    OperatingPoint,
    Surface,
    append_band_pairs,
    get_speed_slopes,
)
from judder.pipeline.baseline.sample import BaselineSample
from judder.pipeline.extract.indicators import KURTOSIS, ORDER_1, ORDER_3, RMS, VELOCITY
from judder.pipeline.policy import Policy, Profile
from judder_models.arrays import BoolArray, FloatArray
from judder_models.features.tones import estimate_speed_ratio, find_persistent_tones
from judder_models.health import surface
from judder_models.health.space import fit_space

_FEATURES = slice(-FEATURE_COUNT, None)
_LEVELS = slice(-FEATURE_COUNT)


class FitContext(msgspec.Struct, frozen=True):
    """Whose baseline is fitted, and with which parameters."""

    machine: str
    sensor: str
    point: OperatingPoint
    profile: Profile
    policy: Policy
    limits_drift: bool = False  # see `measure_drift`


def compute_baseline_id(*identity: object) -> str:
    """Return an id that depends only on `identity`, and so is the same on every replay."""
    return hashlib.sha256(msgspec.msgpack.encode(identity)).hexdigest()[:12]


def fit_baseline(
    sample: BaselineSample,
    context: FitContext,
    maturity: Maturity,
    faulty_features: FloatArray | None = None,
) -> Baseline:
    """Fit a baseline to `sample`. `faulty_features`, at its scale, enable Taguchi selection."""
    policy, rows = context.policy, _select_steady_rows(sample.rows, context.profile)
    rpm, tones, speeds = _estimate_speeds(rows, context)
    load_reference, loads = _normalize_loads(rows["load"].astype(float))
    slowest, fastest = np.quantile(speeds, (0.02, 0.98), method="nearest").tolist()
    is_speed_varying = fastest - slowest > policy.speed_tolerance

    levels = [append_band_pairs(row) for row in rows["levels"].astype(float)]
    values = np.hstack([levels, rows["features"]])
    if is_speed_varying and rpm is None:  # the orders were read at the nameplate's speed
        values[:, ORDER_1 : ORDER_3 + 1] = np.nan
    is_measured = np.isfinite(values)
    slopes = get_speed_slopes(sample.level_count)
    values = _fill_missing_values(values, np.outer(speeds, slopes) * is_speed_varying)

    def regress(is_used: BoolArray) -> tuple[FloatArray, Surface | None, FloatArray]:
        """Return the mean at the reference, the surface about it, and the residuals."""
        used = values[is_used]
        mean = used.mean(axis=0)
        if not (is_speed_varying or loads.any()):
            return mean, None, used - mean
        terms, covariance, residuals = surface.fit(speeds[is_used], loads[is_used], used, slopes)
        if not is_speed_varying:  # at one speed, MD is exactly that of Lu et al. (2014)
            terms[:, _FEATURES], terms[0, _FEATURES] = 0, mean[_FEATURES]
            residuals[:, _FEATURES] = used[:, _FEATURES] - mean[_FEATURES]
        mean, terms[0] = terms[0].copy(), 0
        return mean, Surface(terms, covariance), residuals

    _, _, residuals = regress(np.ones(len(rows), bool))
    drift = measure_drift(residuals[:, _LEVELS], range(len(levels[0])), context)
    values[:, _LEVELS] -= drift
    residuals[:, _LEVELS] -= drift
    is_inlier = _find_inliers(residuals[:, : KURTOSIS + 1], policy)
    mean, fitted_surface, residuals = regress(is_inlier)
    mean_levels = np.where(2 * is_measured.sum(axis=0) >= len(values), mean, np.nan)[_LEVELS]

    features = values[is_inlier, _FEATURES]
    if is_speed_varying:
        features = mean[_FEATURES] + residuals[:, _FEATURES]
    space = fit_space(features[is_measured[is_inlier, -FEATURE_COUNT]], faulty_features)
    owner = context.machine, context.sensor, context.point
    return Baseline(
        id=compute_baseline_id(owner, sample.record_count, sample.first_time, sample.last_time),
        sensor=context.sensor,
        point=msgspec.structs.replace(context.point, rpm=rpm),
        maturity=maturity,
        windows=sample.record_count,
        first=sample.first_time,
        last=sample.last_time,
        scale=sample.scale,
        confidence_scale=space.confidence_scale,
        mean=space.mean,
        whitening=space.whitening,
        levels=compute_extents(mean_levels, residuals[:, _LEVELS], context),
        lines=sample.spectrum_sum / sample.record_count,
        tones=tones,
        speeds=(slowest, fastest),
        reach=(slowest, fastest),
        load=load_reference,
        surface=fitted_surface,
        covers_slow_shafts=sample.covers_slow_shafts,
    )


def measure_drift(residuals: FloatArray, columns: Sequence[int], context: FitContext) -> FloatArray:
    """Return the dB of each residual that must not be learned, for these `columns` of a baseline.

    The rows are in time order. A load recedes, and damage does not. So since a level was last near
    its initial value, it counts only up to the policy's drift, or up to its earlier range.
    """
    policy, row_count, drift = context.policy, len(residuals), np.zeros_like(residuals)
    if not context.limits_drift:
        return drift
    initial_count = max(policy.step_record_count, round(policy.initial_fraction * row_count))
    is_overall = np.isin(columns, (RMS, VELOCITY))
    max_drifts = np.where(is_overall, policy.max_drift_db, policy.max_band_drift_db)
    ceilings = np.median(residuals[:initial_count], axis=0) + max_drifts
    end_indices = row_count - (residuals <= ceilings)[::-1].argmax(axis=0)
    for column in np.flatnonzero(end_indices < row_count):
        earlier, later = np.split(residuals[:, column], [end_indices[column]])
        ceiling = max(ceilings[column], np.quantile(earlier, policy.normal_fraction))
        drift[len(earlier) :, column] = (later - ceiling).clip(0)
    return drift


def compute_extents(mean: FloatArray, residuals: FloatArray, context: FitContext) -> FloatArray:
    """Return `Baseline.levels` for columns with this `mean`, from their `residuals` about it."""
    fraction = context.policy.normal_fraction
    upper, lower = np.quantile(residuals, (fraction, 1 - fraction), axis=0)
    return np.array([mean, upper.clip(0), (-lower).clip(0)])


def _select_steady_rows(rows: NDArray[Any], profile: Profile) -> NDArray[Any]:
    """Return the rows within the profile's range of the median RMS, unless they are too few."""
    levels = rows["levels"][:, RMS]
    steady = rows[np.abs(levels - np.sort(levels)[len(levels) // 2]) <= profile.fit_range_db]
    return steady if len(steady) >= profile.gating_targets[0].record_count else rows.copy()


def _fill_missing_values(values: FloatArray, speed_effects: FloatArray) -> FloatArray:
    """Replace each NaN by its column's mean, moved to the record's speed by `speed_effects`."""
    is_measured = np.isfinite(values)
    sums = np.where(is_measured, values - speed_effects, 0).sum(axis=0)
    return np.where(is_measured, values, sums / is_measured.sum(axis=0).clip(1) + speed_effects)


def _estimate_speeds(
    rows: NDArray[Any], context: FitContext
) -> tuple[float | None, FloatArray, FloatArray]:
    """Return the reference speed in rpm if it was sent, the tones there, and each row's speed."""
    line_spacing = context.point.rate / max(context.point.window, 1)
    row_tones = rows["tones"].astype(float)
    tones = find_persistent_tones(row_tones, line_spacing)
    with np.errstate(divide="ignore"):
        sent = np.log(rows["rpm"].astype(float))
    from_tones = np.log([estimate_speed_ratio(tones, row, line_spacing, 1.0) for row in row_tones])
    is_sent = np.isfinite(sent)
    if 2 * is_sent.sum() < len(rows):
        reference = _compute_finite_median(from_tones)
        speeds = np.nan_to_num(from_tones - reference) * context.profile.estimates_speed_from_tones
        return None, tones * np.exp(reference), speeds
    reference = _compute_finite_median(sent)
    tone_offset = _compute_finite_median(from_tones - (sent - reference))
    speeds = np.nan_to_num(np.where(is_sent, sent - reference, from_tones - tone_offset))
    return float(np.exp(reference)), tones * np.exp(tone_offset), speeds


def _normalize_loads(loads: FloatArray) -> tuple[tuple[float, float] | None, FloatArray]:
    """Return the reference and full loads, and each load's departure as a fraction of the full."""
    is_sent = np.isfinite(loads)
    if not is_sent.any():
        return None, np.zeros(len(loads))
    reference, full = _compute_finite_median(loads), float(np.abs(loads[is_sent]).max()) or 1.0
    return (reference, full), np.where(is_sent, (loads - reference) / full, 0.0)


def _compute_finite_median(values: FloatArray) -> float:
    """Return the median of the finite values, or 0 if there are none."""
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else 0.0


def _find_inliers(residuals: FloatArray, policy: Policy) -> BoolArray:
    """Exclude at most a tenth of the rows. What occurs more often is normal operation."""
    low, high = np.quantile(residuals, (0.1, 0.9), axis=0)
    excess = (np.maximum(low - residuals, residuals - high) - (high - low)).max(axis=1)
    is_inlier: BoolArray = excess <= max(policy.outlier_db, np.quantile(excess, 0.9))
    return is_inlier
