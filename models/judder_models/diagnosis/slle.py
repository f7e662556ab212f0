"""Supervised locally linear embedding: equations 2 to 9 of Li et al. (2012)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from judder_models.arrays import FloatArray, IntArray
from judder_models.diagnosis.neighbours import (
    DEFAULT_REGULARIZATION,
    compute_reconstruction_weights,
    embed_by_neighbours,
    find_nearest,
)
from judder_models.diagnosis.subset import select_balanced_subset


class SupervisedLLE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A locally linear embedding whose `fit` prefers neighbours of the same class.

    The paper does not define how to embed new samples. `transform` takes no labels, and embeds a
    sample with the weights that reconstruct it from its nearest training points.

    Parameters
    ----------
    n_components : the dimension of the embedding; by default the number of classes minus 1
    n_neighbors : by default 30, or the size of the smallest class minus 1 if that is less
    alpha : α of equation 8, from 0 (unsupervised LLE) to 1. The distance between samples of
        different classes increases by this fraction of the largest distance.
    reg : the value added to the diagonal of each local covariance, as a fraction of its trace
    max_samples : a larger training set is reduced to a class-balanced subset of this size, because
        the eigenproblem needs quadratic memory. The other samples are embedded like new samples.

    Attributes
    ----------
    points_ : (point_count, feature_count), the retained training samples
    embedding_ : (point_count, n_components), with zero mean and unit variance in each column
    kept_ : (point_count,), the indices of the retained samples in the training set
    n_neighbors_ : the number of neighbours in use
    """

    def __init__(
        self,
        n_components: int | None = None,
        n_neighbors: int | None = None,
        alpha: float = 0.3,
        reg: float = DEFAULT_REGULARIZATION,
        max_samples: int = 2_000,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.reg = reg
        self.max_samples = max_samples

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the embedding of `X` (sample_count, feature_count) with the class labels `y`."""
        samples, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(labels)
        if not 0 <= self.alpha <= 1:
            raise ValueError(f"alpha must be from 0 to 1, got {self.alpha!r}")
        if not self.reg > 0:
            raise ValueError(f"reg must be positive, got {self.reg!r}")
        self.classes_, labels = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y must have at least two classes, got one class")
        if self.max_samples < 2 * len(self.classes_):
            raise ValueError(
                f"max_samples must be at least {2 * len(self.classes_)} (two per class), "
                f"got {self.max_samples!r}"
            )
        self.kept_ = select_balanced_subset(labels, self.max_samples)
        self.points_, labels = samples[self.kept_], labels[self.kept_]
        min_class_size = int(np.bincount(labels).min())
        self.n_neighbors_ = self._resolve_count("n_neighbors", min(30, max(min_class_size - 1, 1)))
        self._n_features_out = self._resolve_count("n_components", len(self.classes_) - 1)
        self.embedding_ = self._compute_embedding(self._compute_weights(labels))
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Embed `X` without labels, and return (sample_count, n_components)."""
        check_is_fitted(self)
        samples = validate_data(self, X, dtype=np.float64, reset=False)
        return embed_by_neighbours(
            samples, self.points_, self.embedding_, self.n_neighbors_, self.reg
        )

    def _resolve_count(self, name: str, default: int) -> int:
        """Return the validated value of the parameter `name`, or `default` if it is `None`."""
        count = default if getattr(self, name) is None else getattr(self, name)
        if not 0 < count < len(self.points_):
            raise ValueError(f"{name} must be from 1 to {len(self.points_) - 1}, got {count}")
        return count

    def _compute_weights(self, labels: IntArray) -> sparse.csr_array:
        """Return the matrix of weights that reconstruct each point from its neighbours."""
        distances = squareform(pdist(self.points_))
        distances += self.alpha * distances.max() * (labels[:, None] != labels)
        np.fill_diagonal(distances, np.inf)
        indices = find_nearest(distances, self.n_neighbors_)
        weights = compute_reconstruction_weights(self.points_, self.points_[indices], self.reg)
        row_offsets = np.arange(0, indices.size + 1, self.n_neighbors_)
        return sparse.csr_array((weights.ravel(), indices.ravel(), row_offsets), distances.shape)

    def _compute_embedding(self, weights: sparse.csr_array) -> FloatArray:
        """Return the eigenvectors that minimise the reconstruction error under `weights`."""
        point_count = len(self.points_)
        residual = sparse.eye_array(point_count) - weights
        cost = (residual.T @ residual).toarray()
        # Disconnected classes make 0 a repeated eigenvalue, so the constant eigenvector need not be
        # the first. Adding a constant to the matrix makes only that eigenvalue the largest.
        cost += 2 * np.trace(cost) / point_count
        _, vectors = linalg.eigh(cost, subset_by_index=(0, self._n_features_out - 1))
        return np.asarray(vectors * np.sqrt(point_count))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
