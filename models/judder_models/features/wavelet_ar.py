"""The wavelet packet and autoregression features of Lu et al. (2014), as a transformer."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from judder_models.arrays import Float64Array, FloatArray
from judder_models.features.wavelet_ar_kernels import (
    compute_ar_matrices,
    compute_batch_singular_values,
)

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
_INTEGER_TYPES = (int, np.integer)


class WaveletAR(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer that computes the singular values of a window's per-band AR models.

    The window's mean is removed, and the signal is split into `2**level` wavelet packet bands. An
    AR model is fitted to each band by Burg's method. Its coefficients and residual variance form
    one row of a matrix, whose singular values are the features. The transformer is stateless, so
    `fit` is optional.

    Parameters
    ----------
    wavelet : the name of a discrete wavelet of PyWavelets
    level : the depth of the packet tree
    order : the number of AR coefficients
    scale : the divisor of the windows. The residual variance depends on the signal's unit. Pass the
        healthy signal's RMS to make the features independent of that unit.

    Examples
    --------
    >>> windows = np.random.default_rng(0).normal(size=(5, 4096))
    >>> WaveletAR().transform(windows).shape
    (5, 8)
    """

    def __init__(
        self, wavelet: str = "db6", level: int = 3, order: int = 7, scale: float = 1.0
    ) -> None:
        self.wavelet = wavelet
        self.level = level
        self.order = order
        self.scale = scale

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Validate the parameters and record the window length of `X`, one window per row."""
        self._check_parameters(validate_data(self, X, dtype=_FLOAT_DTYPES).shape[1])
        return self

    def transform(self, X: ArrayLike) -> Float64Array:
        """Map windows (window_count, sample_count) to singular values in descending order.

        The result has the shape (window_count, min(2**level, order + 1)).
        """
        windows = self._validate_windows(X)
        self._check_parameters(windows.shape[1])
        matrices = compute_ar_matrices(windows, self.wavelet, self.level, self.order)
        features = compute_batch_singular_values(matrices, float(self.scale))
        if not len(features):
            if np.isfinite(windows).all():
                raise ValueError("The variance of X overflows float64; divide X by a constant.")
            raise ValueError("X must be finite, but contains NaN or infinity; omit those windows.")
        return features

    def _validate_windows(self, X: ArrayLike) -> FloatArray:
        # scikit-learn's validation costs more than one window's features, so valid arrays skip it.
        if (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.size
            and X.dtype in _FLOAT_DTYPES
            and X.shape[1] == getattr(self, "n_features_in_", X.shape[1])
        ):
            return np.ascontiguousarray(X)
        return np.asarray(validate_data(self, X, reset=False, dtype=_FLOAT_DTYPES, order="C"))

    def _check_parameters(self, sample_count: int) -> None:
        for name, value, maximum in (("level", self.level, 8), ("order", self.order, 100)):
            if not isinstance(value, _INTEGER_TYPES) or not 1 <= value <= maximum:
                raise ValueError(f"{name} must be an integer from 1 to {maximum}, got {value!r}")
        if not 0 < self.scale < math.inf:
            raise ValueError(f"scale must be positive and finite, got {self.scale!r}")
        if sample_count < self.order * 2**self.level:
            raise ValueError(
                f"The windows are too short: got n_features = {sample_count} samples, but "
                f"level {self.level} and order {self.order} need {self.order * 2**self.level}. "
                "Each row of X is one window."
            )

    @property
    def _n_features_out(self) -> int:
        return min(int(2**self.level), self.order + 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
