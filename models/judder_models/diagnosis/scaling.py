"""Normalisation of IMF statistics, which Li et al. (2012) apply but do not specify."""

import numpy as np

from judder_models.arrays import FloatArray, IntArray

_MIN_SEPARATION = 1e-3  # limits the scale of a feature whose class means are equal


def compute_feature_scale(values: FloatArray, labels: IntArray, weighting: float = 0) -> FloatArray:
    """Compute the divisor of each column of `values`, from its within-class standard deviation.

    Scaling by the overall deviation would shrink the features that best separate the classes. 1% of
    the overall variance is added, so that no single feature dominates the others.

    With a positive `weighting`, each scaled feature is also multiplied by that power of its class
    separation: the standard deviation of its class means, over that within the classes. Most IMF
    statistics are noise, and would otherwise determine which windows are neighbours.
    """
    classes = [values[labels == label] for label in np.unique(labels)]
    within_variance = np.mean([members.var(axis=0) for members in classes], axis=0)
    std = np.sqrt(within_variance + 0.01 * values.var(axis=0))
    std = np.where(std > 1e-9 * np.abs(values).max(axis=0), std, 1.0)
    separation = np.std([members.mean(axis=0) for members in classes], axis=0) / std
    return np.asarray(std / np.maximum(separation, _MIN_SEPARATION) ** weighting)
