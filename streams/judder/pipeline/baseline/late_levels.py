"""Learns the levels that a baseline lacks, while its other levels go on being evaluated.

A level is *late* if it was first measured after the baseline was fitted: the plant file has gained
a component or a speed, or the sensor sends another quantity. It has a sample of its own, in which
all other levels are NaN. Its margins are part of its normal range, and shrink with each fit.
"""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from judder.pipeline.baseline.fitting import FitContext, compute_extents, measure_drift
from judder.pipeline.baseline.margins import compute_margins
from judder.pipeline.baseline.model import MEAN, Baseline, get_speed_slopes
from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.baseline.sample import BaselineSample
from judder_models.arrays import FloatArray
from judder_models.features.tones import estimate_speed_ratio
from judder_models.health import surface

_PROBE_SPEED_COUNT = 8  # speeds at which the error of a late level's surface is evaluated


def select_late_levels(prediction: Prediction, sample: BaselineSample | None) -> FloatArray | None:
    """Return the measured levels with NaN for each one that is not late, or None if none is."""
    measured = prediction.measured
    is_late = np.isnan(prediction.expected[: len(measured)])
    if sample:
        is_late |= np.isfinite(sample.rows["levels"]).any(axis=0)
    is_late &= np.isfinite(measured)
    return np.where(is_late, measured, np.nan) if is_late.any() else None


def fit_late_levels(
    baseline: Baseline, sample: BaselineSample, context: FitContext, is_final: bool
) -> Baseline:
    """Return `baseline` with each level that has enough records in `sample`, and NaN for others.

    The fit that `is_final` has no margin for its age, and omits a level that was rarely measured.
    """
    policy, rows, levels = context.policy, sample.rows, baseline.levels.copy()
    fitted = baseline.surface and replace(
        baseline.surface, coefficients=baseline.surface.coefficients.copy()
    )
    min_count = policy.representative.record_count if is_final else 2
    speeds, loads = _locate_rows(rows, baseline, context)
    for column in np.flatnonzero(np.isfinite(rows["levels"]).any(axis=0)):
        is_measured = np.isfinite(rows["levels"][:, column])
        fraction = float(is_measured.mean())
        count, span = round(fraction * sample.record_count), round(fraction * sample.span)
        if count < min_count or span < context.profile.early_evaluation_span:
            levels[:, column] = np.nan
            continue
        values = rows["levels"][is_measured][:, [column]].astype(float)
        slope = get_speed_slopes(sample.level_count)[[column]]
        sampling_margin, immaturity = compute_margins(count, span, policy)
        margin = 0.0 if is_final else sampling_margin + immaturity * policy.unseen_load_margin_db
        if fitted:
            terms, covariance, residuals = surface.fit(
                speeds[is_measured], loads[is_measured], values, slope
            )
            mean, fitted.coefficients[1:, column] = terms[0], terms[1:, 0]
            margin += min(
                2 * _find_max_error(baseline, terms, covariance), policy.max_uncertainty_db
            )
        else:
            values -= np.outer(speeds[is_measured], slope)
            mean = values.mean(axis=0)
            residuals = values - mean
        drift = measure_drift(residuals, [int(column)], context)
        mean, residuals = mean - drift.mean(), residuals - drift + drift.mean()
        levels[:, column] = compute_extents(mean, residuals, context)[:, 0]
        levels[MEAN + 1 :, column] += margin
    return replace(baseline, levels=levels, surface=fitted)


def _locate_rows(
    rows: NDArray[Any], baseline: Baseline, context: FitContext
) -> tuple[FloatArray, FloatArray]:
    """Return the speed and the load of each row, relative to the references of `baseline`."""
    point, speeds, loads = baseline.point, np.zeros(len(rows)), np.zeros(len(rows))
    for index, row in enumerate(rows):
        ratio = float(row["rpm"]) / (point.rpm or math.nan)
        if not ratio > 0 and baseline.tones.any() and context.profile.estimates_speed_from_tones:
            tones = row["tones"].astype(float)
            ratio = estimate_speed_ratio(baseline.tones, tones, point.rate / point.window, 1.0)
        speeds[index] = math.log(ratio) if 0 < ratio < math.inf else 0.0
    if baseline.load:
        loads = (rows["load"].astype(float) - baseline.load[0]) / baseline.load[1]
    return speeds, np.nan_to_num(loads, posinf=0, neginf=0)


def _find_max_error(baseline: Baseline, coefficients: FloatArray, covariance: FloatArray) -> float:
    """Return the largest standard error of a surface, in dB, at the speeds of `baseline`."""
    probes = np.linspace(*baseline.reach, _PROBE_SPEED_COUNT)
    return max(surface.predict(coefficients, covariance, speed, 0.0)[1] for speed in probes)
