"""Taguchi's feature selection, by each feature's effect on the signal-to-noise ratio."""

from collections.abc import Callable

import numpy as np

from judder_models.arrays import BoolArray, FloatArray

# Taguchi's L12 array. Lu et al. (2014) print only its first nine rows, which are not orthogonal.
_L12 = (
    "11111111111",
    "11111222222",
    "11222111222",
    "12122122112",
    "12212212121",
    "12221221211",
    "21221122121",
    "21212221112",
    "21122212211",
    "22211112212",
    "22121211122",
    "22112121221",
)


def build_orthogonal_array(feature_count: int) -> BoolArray:
    """Return an orthogonal array (run_count, feature_count), true where a run uses a feature."""
    if 8 <= feature_count <= 11:
        return np.array([[level == "1" for level in run[:feature_count]] for run in _L12])
    runs = np.arange(2 ** feature_count.bit_length())
    return np.asarray(np.bitwise_count(runs[:, None] & runs[1 : feature_count + 1]) % 2 == 0)


def compute_signal_to_noise(distances: FloatArray) -> float:
    """Return the larger-the-better ratio of faulty samples' MD in dB: −10 log₁₀ mean(1 / MD)."""
    return float(-10 * np.log10(np.mean(1 / np.maximum(distances, 1e-12))))


def compute_level_means(design: BoolArray, ratios: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each feature's mean ratio over the runs with it (t₁) and without it (t₂)."""
    return ratios @ design / design.sum(axis=0), ratios @ ~design / (~design).sum(axis=0)


def find_useful_features(design: BoolArray, ratios: FloatArray) -> BoolArray:
    """Return a mask of the features that increase the ratio, or of all features if none does."""
    mean_with, mean_without = compute_level_means(design, ratios)
    is_useful = mean_with > mean_without
    return is_useful if is_useful.any() else ~is_useful


def select_features(
    feature_count: int, compute_faulty_distances: Callable[[BoolArray], FloatArray]
) -> BoolArray:
    """Return a mask of the features to use.

    `compute_faulty_distances` maps a feature mask to the MD of the faulty samples.
    """
    design = build_orthogonal_array(feature_count)
    # Without any feature, faulty samples equal healthy samples: MD is 1, which is 0 dB.
    ratios = [
        compute_signal_to_noise(compute_faulty_distances(run)) if run.any() else 0.0
        for run in design
    ]
    return find_useful_features(design, np.array(ratios))
