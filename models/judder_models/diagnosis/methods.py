"""Inference for the diagnosis methods. This module does not import scikit-learn."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from judder_models.arrays import FloatArray, IntArray
from judder_models.diagnosis.bands import LINEAR_BAND_COUNT
from judder_models.diagnosis.neighbours import DEFAULT_REGULARIZATION, embed_by_neighbours
from judder_models.diagnosis.rbf_layers import compute_activations, normalize_outputs

# In ascending order of computational cost.
LINEAR_METHODS, EMD_METHODS = ("spectrum", "envelope"), ("emd", "emd-pca", "emd-slle")
METHODS = (*LINEAR_METHODS, *EMD_METHODS)
# The arrays of a trained model, by the names under which a model file stores them.
type ModelArrays = Mapping[str, NDArray[Any]]


class DiagnosisFeatures(NamedTuple):
    """The input features of the diagnosis methods, with one row per window."""

    levels: FloatArray  # (window_count, 80), from `compute_band_levels`
    # These two have no columns if no method needs them.
    imf_statistics: FloatArray  # from `compute_imf_statistics`
    envelope_levels: FloatArray  # from `compute_envelope_levels`

    def take(self, rows: IntArray) -> DiagnosisFeatures:
        """Return the features of the windows with the indices `rows`."""
        return DiagnosisFeatures(*(values[rows] for values in self))

    def get_linear_inputs(self, method: str) -> FloatArray:
        """Return the inputs of one of the `LINEAR_METHODS`."""
        if method == "spectrum":
            return self.levels
        # The linear bands are omitted, because they mostly identify the machine's resonances.
        return np.hstack([self.levels[:, LINEAR_BAND_COUNT:], self.envelope_levels])


def embed_features(method: str, arrays: ModelArrays, imf_statistics: FloatArray) -> FloatArray:
    """Map IMF statistics to the inputs of the RBF network of an `emd` method."""
    scaled: FloatArray = (imf_statistics - arrays["mean"]) / arrays["scale"]
    if method == "emd-pca":
        return np.asarray(scaled @ arrays["components"])
    if method == "emd-slle":
        # A model from Judder 0.2.0 or earlier does not store its regularization.
        regularization = float(arrays.get("regularization", DEFAULT_REGULARIZATION))
        return embed_by_neighbours(
            scaled, arrays["points"], arrays["embedding"], int(arrays["neighbours"]), regularization
        )
    return scaled


def predict_probabilities(
    method: str, arrays: ModelArrays, features: DiagnosisFeatures
) -> FloatArray:
    """Return the class probabilities (window_count, class_count) from a trained model's arrays."""
    if method in LINEAR_METHODS:
        scores = features.get_linear_inputs(method) @ arrays["weights"] + arrays["bias"]
        return np.asarray(softmax(scores, axis=1))
    return classify_imf_statistics(method, arrays, features.imf_statistics)


def classify_imf_statistics(
    method: str, arrays: ModelArrays, imf_statistics: FloatArray
) -> FloatArray:
    """Return the class probabilities (window_count, class_count) of an `emd` method."""
    embedded = embed_features(method, arrays, imf_statistics)
    hidden = compute_activations(embedded, arrays["centres"], float(arrays["width"]))
    return normalize_outputs(hidden @ arrays["weights"] + arrays["bias"])
