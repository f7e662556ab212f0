"""Training of each diagnosis method, to the arrays that `predict_probabilities` needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from judder_models.arrays import FloatArray, IntArray
from judder_models.diagnosis.methods import LINEAR_METHODS, DiagnosisFeatures
from judder_models.diagnosis.rbf import RBFNetwork
from judder_models.diagnosis.scaling import compute_feature_scale
from judder_models.diagnosis.slle_selection import fit_slle, select_slle_parameters

# With this many classes and `MAX_RETAINED_WINDOWS`, every model fits in one Kafka record.
MAX_CLASSES = 40
_PCA_VARIANCE_FRACTION = 0.95


def fit_method(
    method: str, features: DiagnosisFeatures, labels: IntArray, recordings: IntArray
) -> dict[str, NDArray[Any]]:
    """Train `method` with equal class weights, and return the arrays that a model file stores.

    `labels` is (window_count,), and must contain every integer from 0 to class_count - 1.
    `recordings` is as for `cross_validate`.
    """
    if method in LINEAR_METHODS:
        return _fit_discriminant(features.get_linear_inputs(method), labels)
    if method == "emd-slle":
        parameters = select_slle_parameters(features.imf_statistics, labels, recordings)
        return fit_slle(features.imf_statistics, labels, parameters)
    mean = features.imf_statistics.mean(axis=0)
    scale = compute_feature_scale(features.imf_statistics, labels)
    arrays = {"mean": mean, "scale": scale}
    inputs: FloatArray = (features.imf_statistics - mean) / scale
    if method == "emd-pca":
        components = (
            PCA(_PCA_VARIANCE_FRACTION, svd_solver="covariance_eigh").fit(inputs).components_.T
        )
        arrays["components"] = components
        inputs = inputs @ components
    return arrays | RBFNetwork(class_weight="balanced").fit(inputs, labels).export_arrays()


def _fit_discriminant(levels: FloatArray, labels: IntArray) -> dict[str, NDArray[Any]]:
    """Fit a linear discriminant analysis with shrinkage to the band `levels`."""
    # Add 0.01 dB of dither, because noiseless signals would have a singular covariance matrix.
    levels = np.random.default_rng(0).normal(levels, 0.01)
    class_count = labels.max() + 1
    analysis = LinearDiscriminantAnalysis("lsqr", "auto", np.full(class_count, 1 / class_count))
    analysis.fit(levels, labels)
    weights, bias = analysis.coef_, analysis.intercept_
    if class_count == 2:  # for two classes, scikit-learn stores only the difference of their scores
        weights, bias = np.vstack([0 * weights, weights]), np.append(0.0, bias)
    return {"weights": weights.T, "bias": bias}
