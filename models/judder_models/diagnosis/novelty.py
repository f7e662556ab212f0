"""Novelty detection: a window is `unknown` if its spectrum is far from all training spectra.

A classifier cannot detect this. It retains only the features that separate its classes, and is
often most confident far from all of them.
"""

import numpy as np

from judder_models.arrays import FloatArray, IntArray
from judder_models.diagnosis.bands import LINEAR_BAND_COUNT
from judder_models.diagnosis.methods import DiagnosisFeatures
from judder_models.diagnosis.neighbours import iter_distance_blocks

NEIGHBOUR_COUNT = 5
_WIDE_BAND_COUNT = 8
_MIN_LIMIT_DB = 0.1  # noiseless training signals would otherwise give a limit of 0
_MAX_LIMIT_FACTOR = 2.0  # maximum factor by which distant classes can raise a limit
# Weight of a class's own limit against the pooled limit. A class has too few recordings to rely on
# its own limit alone.
_CLASS_WEIGHT = 0.75


def compute_spectral_shapes(levels: FloatArray) -> FloatArray:
    """Return the linear bands of `compute_band_levels`, minus half of their mean level.

    The overall level depends most on load, so it gets half the weight.
    """
    linear = levels[:, :LINEAR_BAND_COUNT]
    return np.asarray(linear - 0.5 * linear.mean(axis=1, keepdims=True))


def compute_novelty_inputs(method: str, features: DiagnosisFeatures) -> FloatArray:
    """Return the levels in dB by which the novelty check of `method` compares windows."""
    shapes = compute_spectral_shapes(features.levels)
    if method != "envelope":
        return shapes
    # This method serves several machines, whose resonances differ. The peaks of wide bands
    # tolerate that, and still show a new tone.
    wide_bands = shapes.reshape(len(shapes), _WIDE_BAND_COUNT, -1).max(axis=2)
    return np.hstack([wide_bands, features.get_linear_inputs(method)])


def compute_novelty(shapes: FloatArray, training_shapes: FloatArray) -> tuple[FloatArray, IntArray]:
    """Compute the novelty of each row of `shapes`, from `compute_novelty_inputs`.

    Returns
    -------
    novelty : (window_count,), the mean distance to the five nearest `training_shapes`. A distance
        is the RMS difference of the bands, in dB.
    nearest : (window_count,), the index of the nearest training shape
    """
    count = min(NEIGHBOUR_COUNT, len(training_shapes))
    mean_distance, nearest = np.empty(len(shapes)), np.empty(len(shapes), int)
    for rows, distances in iter_distance_blocks(shapes, training_shapes):
        mean_distance[rows] = np.partition(distances, count - 1, axis=1)[:, :count].mean(axis=1)
        nearest[rows] = distances.argmin(axis=1)
    return mean_distance / np.sqrt(shapes.shape[1]), nearest


def compute_novelty_limits(
    held_out: FloatArray, unseen_class: FloatArray, labels: IntArray, block_split_classes: list[int]
) -> FloatArray:
    """Compute each class's novelty limit in dB from the results of cross-validation.

    A limit is the geometric mean of the novelties of known and of unseen classes. Each class has
    its own limit, because otherwise the class that varies most with load would raise the limit of
    all others.

    Parameters
    ----------
    held_out : (window_count,), the novelty of windows whose recording was held out
    unseen_class : (window_count,), their novelty with their entire class held out, which simulates
        a new fault
    labels : (window_count,), their classes
    block_split_classes : the classes without a held-out recording. Their variation between
        recordings is unknown, so they get at least the pooled limit.
    """
    max_limit = _MAX_LIMIT_FACTOR * _compute_min_limit(held_out)
    pooled_limit = _compute_limit(held_out, unseen_class, max_limit)
    limits = np.empty(labels.max() + 1)
    for label in range(len(limits)):
        is_member = labels == label
        class_limit = _compute_limit(
            held_out[is_member],
            unseen_class[is_member],
            max(max_limit, _MAX_LIMIT_FACTOR * _compute_min_limit(held_out[is_member])),
        )
        limits[label] = class_limit**_CLASS_WEIGHT * pooled_limit ** (1 - _CLASS_WEIGHT)
    limits[block_split_classes] = np.maximum(limits[block_split_classes], pooled_limit)
    return limits


def _compute_min_limit(held_out: FloatArray) -> float:
    """Return a limit that accepts 99% of `held_out`, with a margin if the values vary little."""
    median, percentile_99 = np.percentile(held_out, [50, 99])
    return float(max(percentile_99, 4 / 3 * median, _MIN_LIMIT_DB))


def _compute_limit(held_out: FloatArray, unseen_class: FloatArray, max_limit: float) -> float:
    geometric_mean = np.sqrt(np.percentile(held_out, 95) * np.median(unseen_class))
    return float(np.clip(geometric_mean, _compute_min_limit(held_out), max_limit))
