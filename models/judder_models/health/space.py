"""The Mahalanobis space of healthy features, and the confidence value of Lu et al. (2014)."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from judder_models.arrays import BoolArray, FloatArray
from judder_models.health.taguchi import select_features

HEALTHY_CONFIDENCE = 0.99
MIN_NORMAL_CV = 0.9
MIN_DANGER_CV = 0.7
# Lower limit of a feature's standard deviation relative to its mean. Less is rounding noise.
_MIN_RELATIVE_STD = 1e-9


class MahalanobisSpace(NamedTuple):
    """The fitted distribution of k healthy features.

    The Mahalanobis distance is MD = `|whitening @ (x - mean)|²`, which is the squared distance
    divided by the number of features.
    """

    mean: FloatArray  # (k,)
    whitening: FloatArray  # (k, k), zero in the rows and columns of unselected features
    confidence_scale: float  # the paper's c₀
    selected: BoolArray  # (k,), the features that contribute to MD


def fit_space(
    healthy: FloatArray,
    faulty: FloatArray | None = None,
    healthy_confidence: float = HEALTHY_CONFIDENCE,
) -> MahalanobisSpace:
    """Fit a Mahalanobis space to `healthy` (row_count, k), which needs at least two rows.

    Passing `faulty` rows enables Taguchi's feature selection. `healthy_confidence` is the CV at the
    mean MD of the healthy rows.
    """
    healthy = np.asarray(healthy, dtype=np.float64)
    feature_count = healthy.shape[1]
    mean = healthy.mean(axis=0)
    std = np.maximum(healthy.std(axis=0, ddof=1), _MIN_RELATIVE_STD * np.abs(mean))
    std[std == 0] = 1.0
    z_scores = (healthy - mean) / std

    def compute_whitening(mask: BoolArray) -> FloatArray:
        cholesky_factor = np.linalg.cholesky(_estimate_correlation(z_scores[:, mask]) * mask.sum())
        whitening = np.zeros((feature_count, feature_count))
        whitening[np.ix_(mask, mask)] = np.linalg.inv(cholesky_factor) / std[mask]
        return whitening

    selected = np.ones(feature_count, dtype=bool)
    if faulty is not None and len(faulty):
        selected = select_features(
            feature_count, lambda mask: compute_distances(faulty, mean, compute_whitening(mask))
        )
    whitening = compute_whitening(selected)
    # The lower limit, half of one feature's contribution, applies only if all healthy rows are
    # equal.
    mean_distance = max(compute_distances(healthy, mean, whitening).mean(), 0.5 / selected.sum())
    return MahalanobisSpace(
        mean, whitening, float(-mean_distance / math.log(healthy_confidence)), selected
    )


def _estimate_correlation(z_scores: FloatArray) -> FloatArray:
    """Estimate the correlation matrix, shrunk towards the identity (Ledoit and Wolf 2004).

    The shrinkage tends to 0 as the baseline grows, which gives the formula of Lu et al. (2014).
    """
    row_count, feature_count = z_scores.shape
    identity = np.eye(feature_count)
    products = z_scores.T @ z_scores
    sample_covariance = products / row_count
    sampling_variance = (
        np.mean(np.sum(z_scores**2, axis=1) ** 2) - np.sum(sample_covariance**2)
    ) / row_count
    target_distance = np.sum(
        (sample_covariance - identity * np.trace(sample_covariance) / feature_count) ** 2
    )
    shrinkage = min(sampling_variance / target_distance, 1.0) if target_distance > 0 else 1.0
    shrinkage = max(shrinkage, 1 / row_count**2)  # the formula gives 0 for two distinct rows
    return np.asarray((1 - shrinkage) * products / (row_count - 1) + shrinkage * identity)


@njit(cache=True, nogil=True)
def compute_distance(features: FloatArray, mean: FloatArray, whitening: FloatArray) -> float:
    """Compute the MD of one feature vector, in a kernel. Healthy vectors average about 1."""
    total = 0.0
    for i in range(len(whitening)):
        whitened = 0.0
        for j in range(len(mean)):
            whitened += whitening[i, j] * (features[j] - mean[j])
        total += whitened * whitened
    return total


def compute_distances(rows: FloatArray, mean: FloatArray, whitening: FloatArray) -> FloatArray:
    """Compute the MD of each row."""
    return np.sum(((rows - mean) @ whitening.T) ** 2, axis=1)


def compute_confidence_value(md: float, confidence_scale: float) -> float:
    """Return CV = exp(−MD / c₀), which is near 1 for a healthy machine and decreases to 0."""
    return math.exp(-md / confidence_scale)


def classify_stage(cv: float) -> str:
    """Return `normal` for a CV of at least 0.9, `failure` below 0.7, and otherwise `danger`."""
    if cv >= MIN_NORMAL_CV:
        return "normal"
    return "danger" if cv >= MIN_DANGER_CV else "failure"
