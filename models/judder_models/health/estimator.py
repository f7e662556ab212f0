"""The Mahalanobis-Taguchi system of Lu et al. (2014), as an estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from judder_models.arrays import FloatArray
from judder_models.health.space import (
    HEALTHY_CONFIDENCE,
    classify_stage,
    compute_confidence_value,
    compute_distances,
    fit_space,
)


class MahalanobisTaguchi(BaseEstimator):
    """An estimator that scores features by their distance from those of a healthy machine.

    The Mahalanobis distance is MD = zᵀ C⁻¹ z / k, for k standardised features z with the healthy
    correlation matrix C. It is about 1 for a healthy machine. The confidence value CV = exp(−MD /
    c₀) maps it to the range from 0 to 1.

    Parameters
    ----------
    healthy_confidence : the CV at the mean MD of the healthy rows, which determines c₀

    Attributes
    ----------
    mean_ : (k,), the healthy mean
    whitening_ : (k, k), such that MD = `|whitening_ @ (x - mean_)|²`
    confidence_scale_ : c₀
    kept_ : (k,) bool, the features that Taguchi's method selected; all if `faulty` was not given

    Examples
    --------
    >>> healthy = np.random.default_rng(0).normal(size=(150, 8))
    >>> space = MahalanobisTaguchi().fit(healthy)
    >>> space.stage([np.zeros(8), np.full(8, 10)]).tolist()
    ['normal', 'failure']
    """

    def __init__(self, healthy_confidence: float = HEALTHY_CONFIDENCE) -> None:
        self.healthy_confidence = healthy_confidence

    def fit(self, X: ArrayLike, y: None = None, *, faulty: ArrayLike | None = None) -> Self:
        """Fit to the healthy rows `X` (row_count, k). `faulty` rows enable feature selection."""
        if not 0 < self.healthy_confidence < 1:
            raise ValueError(
                f"healthy_confidence must be between 0 and 1, got {self.healthy_confidence!r}"
            )
        healthy = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        space = fit_space(
            healthy,
            None if faulty is None else self._validate_rows(faulty),
            self.healthy_confidence,
        )
        self.mean_, self.whitening_, self.confidence_scale_, self.kept_ = space
        return self

    def distance(self, X: ArrayLike) -> FloatArray:
        """Return the Mahalanobis distance (MD) of each row."""
        check_is_fitted(self)
        return compute_distances(self._validate_rows(X), self.mean_, self.whitening_)

    def confidence(self, X: ArrayLike) -> FloatArray:
        """Return the confidence value (CV) of each row."""
        return np.array(
            [compute_confidence_value(md, self.confidence_scale_) for md in self.distance(X)]
        )

    def stage(self, X: ArrayLike) -> NDArray[np.str_]:
        """Return the stage of each row: `normal`, `danger` or `failure`."""
        return np.array([classify_stage(cv) for cv in self.confidence(X)])

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """Return the CV of each row. A scikit-learn pipeline exposes this method name."""
        return self.confidence(X)

    def _validate_rows(self, X: ArrayLike) -> FloatArray:
        return np.asarray(validate_data(self, X, reset=False, dtype=np.float64))
