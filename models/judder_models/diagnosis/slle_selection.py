"""EMD-SLLE-RBF, with the parameters that Li et al. (2012) leave open chosen by validation."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from judder_models.arrays import FloatArray, IntArray
from judder_models.diagnosis.folds import assign_folds
from judder_models.diagnosis.methods import classify_imf_statistics
from judder_models.diagnosis.rbf import RBFNetwork
from judder_models.diagnosis.scaling import compute_feature_scale
from judder_models.diagnosis.slle import SupervisedLLE
from judder_models.diagnosis.subset import MAX_RETAINED_WINDOWS, select_balanced_subset

_FOLD_COUNT = 3
_MAX_SEARCH_WINDOWS = 450  # the cost of one embedding grows with the cube of its window count


class SlleParameters(NamedTuple):
    """The free parameters of the method. The defaults are where the search starts."""

    weighting: float = 1.0  # of `compute_feature_scale`
    alpha: float = 0.3
    neighbour_count: int = 30  # at most the size of the smallest class minus 1
    dimension_factor: int = 1  # the dimension, as a multiple of the number of classes minus 1
    # Of the reconstruction that maps an unseen window into the embedding.
    mapping_neighbour_count: int = 15
    mapping_regularization: float = 0.1


# In the order of the search, which starts with those that need no new embedding.
_CANDIDATES: dict[str, tuple[Any, ...]] = {
    "mapping_neighbour_count": (5, 15, 30),
    "mapping_regularization": (0.001, 0.01, 0.1, 1.0),
    "weighting": (0.0, 0.5, 1.0),
    "alpha": (0.02, 0.3, 1.0),
    "neighbour_count": (8, 30),
    "dimension_factor": (1, 2),
}


def select_slle_parameters(
    statistics: FloatArray, labels: IntArray, recordings: IntArray
) -> SlleParameters:
    """Optimise each parameter in turn, by cross-validation on the given training windows.

    The criterion is the class-balanced error rate. A candidate replaces the current value only if
    it is better by two standard errors, because the best of many is often so only by chance.
    """
    subset = select_balanced_subset(labels, _MAX_SEARCH_WINDOWS)
    statistics, labels = statistics[subset], labels[subset]
    folds, _ = assign_folds(labels, recordings[subset], _FOLD_COUNT)
    weights = 1 / np.bincount(labels)[labels]

    @cache
    def fit_fold(fold: int, parameters: SlleParameters) -> dict[str, NDArray[Any]]:
        return fit_slle(statistics[folds != fold], labels[folds != fold], parameters)

    @cache
    def compute_losses(parameters: SlleParameters) -> FloatArray:
        """Return each window's weight if it is misclassified when held out, and otherwise 0."""
        predictions = np.empty_like(labels)
        for fold in np.unique(folds):
            arrays = fit_fold(fold, SlleParameters(*parameters[:4]))
            arrays = arrays | _build_mapping_arrays(parameters, len(arrays["points"]))
            probabilities = classify_imf_statistics("emd-slle", arrays, statistics[folds == fold])
            predictions[folds == fold] = probabilities.argmax(axis=1)
        return np.where(predictions == labels, 0.0, weights)

    best = SlleParameters()
    for name, values in _CANDIDATES.items():
        if not compute_losses(best).any():
            break
        candidates = [best._replace(**{name: value}) for value in values]
        candidate = min(candidates, key=lambda parameters: compute_losses(parameters).sum())
        gains = compute_losses(best) - compute_losses(candidate)
        if gains.sum() > 2 * np.linalg.norm(gains):
            best = candidate
    return best


def fit_slle(
    statistics: FloatArray, labels: IntArray, parameters: SlleParameters
) -> dict[str, NDArray[Any]]:
    """Fit the normalisation, the embedding and the network, and return a model file's arrays."""
    mean = statistics.mean(axis=0)
    scale = compute_feature_scale(statistics, labels, parameters.weighting)
    retained = select_balanced_subset(labels, MAX_RETAINED_WINDOWS)
    points, labels = (statistics[retained] - mean) / scale, labels[retained]
    class_sizes = np.bincount(labels)
    slle = SupervisedLLE(
        min(parameters.dimension_factor * (len(class_sizes) - 1), len(points) - 1),
        min(parameters.neighbour_count, max(int(class_sizes.min()) - 1, 1)),
        parameters.alpha,
    ).fit(points, labels)
    network = RBFNetwork(class_weight="balanced").fit(slle.embedding_, labels)
    return {
        "mean": mean,
        "scale": scale,
        "points": points.astype(np.float32),
        "embedding": slle.embedding_.astype(np.float32),
        **_build_mapping_arrays(parameters, len(points)),
        **network.export_arrays(),
        # Inference does not need these three, which only document the model.
        "weighting": np.array(parameters.weighting),
        "alpha": np.array(parameters.alpha),
        "embedding_neighbours": np.array(slle.n_neighbors_),
    }


def _build_mapping_arrays(parameters: SlleParameters, point_count: int) -> dict[str, NDArray[Any]]:
    return {
        "neighbours": np.array(min(parameters.mapping_neighbour_count, point_count)),
        "regularization": np.array(parameters.mapping_regularization),
    }
