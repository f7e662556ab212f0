"""The classifier of Li et al. (2012): a radial basis function network."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from judder_models.arrays import FloatArray
from judder_models.diagnosis.rbf_layers import compute_activations, normalize_outputs


class RBFNetwork(ClassifierMixin, BaseEstimator):
    """A classifier with Gaussian units at each class's k-means centres, and linear outputs.

    Parameters
    ----------
    n_centres : the maximum number of centres per class
    ridge : the L2 penalty on the output weights
    width : the units' standard deviation; by default the median distance between centres
    class_weight : `"balanced"` gives a rare class the same weight as a common class
    random_state : the seed of k-means

    Attributes
    ----------
    centres_ : (unit_count, feature_count)
    width_ : the width in use
    weights_, bias_ : (unit_count, class_count) and (class_count,), the output layer
    """

    def __init__(
        self,
        n_centres: int = 10,
        ridge: float = 1e-3,
        width: float | None = None,
        class_weight: str | dict[Hashable, float] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_centres = n_centres
        self.ridge = ridge
        self.width = width
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the centres and outputs to `X` (sample_count, feature_count) and the labels `y`."""
        samples, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        if self.n_centres < 1:
            raise ValueError(f"n_centres must be at least 1, got {self.n_centres!r}")
        if self.width is not None and not self.width > 0:
            raise ValueError(f"width must be positive or None, got {self.width!r}")
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise ValueError("y must have at least two classes, got one class")
        targets = labels[:, None] == self.classes_
        tolerance = 1e-6 * float(np.ptp(samples, axis=0).max()) or 1.0
        self.centres_ = np.vstack(
            [self._find_centres(samples[is_member], tolerance) for is_member in targets.T]
        )
        distances = pdist(self.centres_)
        distances = distances[distances > tolerance]
        self.width_ = self.width or (float(np.median(distances)) if distances.size else 1.0)
        output_layer = Ridge(self.ridge).fit(
            compute_activations(samples, self.centres_, self.width_),
            targets.astype(np.float64),
            compute_sample_weight(self.class_weight, labels),
        )
        self.weights_, self.bias_ = output_layer.coef_.T, output_layer.intercept_
        return self

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return the outputs (sample_count, class_count), clipped at 0 and scaled to sum to 1."""
        check_is_fitted(self)
        samples = validate_data(self, X, dtype=np.float64, reset=False)
        hidden = compute_activations(samples, self.centres_, self.width_)
        return normalize_outputs(hidden @ self.weights_ + self.bias_)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the most probable class of each sample."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])

    def export_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the fitted network as the arrays that a model file stores."""
        check_is_fitted(self)
        return {
            "centres": self.centres_.astype(np.float32),
            "width": np.array(self.width_),
            "weights": self.weights_.astype(np.float32),
            "bias": self.bias_,
        }

    def _find_centres(self, samples: FloatArray, tolerance: float) -> FloatArray:
        # A supervised embedding can collapse a class to one point, up to rounding. Samples within
        # `tolerance` of each other therefore count as one centre.
        _, distinct = np.unique(
            np.round((samples - samples[0]) / tolerance), axis=0, return_index=True
        )
        if len(distinct) <= self.n_centres:
            return samples[distinct]
        kmeans = KMeans(self.n_centres, n_init=1, random_state=self.random_state)
        return np.asarray(kmeans.fit(samples).cluster_centers_)
