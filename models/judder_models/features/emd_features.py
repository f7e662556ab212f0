"""The features of Li et al. (2012), as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data

from judder_models.arrays import Float64Array, FloatArray
from judder_models.features.emd_features_kernels import STATISTICS, compute_imf_statistics
from judder_models.features.sifting import check_sifting_parameters


class EMDFeatures(TransformerMixin, BaseEstimator):
    """A transformer that computes eight statistics of each IMF of a window.

    For each IMF, the features are its fraction of the IMFs' energy, kurtosis (3 for Gaussian
    noise), RMS in the signal's unit, crest factor, skewness, and the power-weighted mean, RMS and
    standard deviation of frequency. A missing IMF gives zeros. The transformer is stateless, so
    `fit` is optional.

    Parameters
    ----------
    rate : the sample rate in Hz. With the default, frequencies are in cycles per sample.
    n_imfs, n_sifts : as for `emd`

    Examples
    --------
    >>> windows = np.random.default_rng(0).standard_normal((5, 2048))
    >>> EMDFeatures(rate=10_000).transform(windows).shape
    (5, 64)
    """

    def __init__(self, rate: float = 1.0, n_imfs: int = 8, n_sifts: int | None = 10) -> None:
        self.rate = rate
        self.n_imfs = n_imfs
        self.n_sifts = n_sifts

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Validate the parameters and record the window length."""
        self._validate_windows(X, reset=True)
        return self

    def transform(self, X: ArrayLike) -> Float64Array:
        """Map windows (window_count, sample_count) to features (window_count, n_imfs * 8)."""
        return compute_imf_statistics(
            self._validate_windows(X, reset=False), self.rate, self.n_imfs, self.n_sifts
        )

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        names = [f"imf{k + 1}_{name}" for k in range(self.n_imfs) for name in STATISTICS]
        return np.array(names, dtype=object)

    def _validate_windows(self, X: ArrayLike, reset: bool) -> FloatArray:
        if not 0 < self.rate < np.inf:
            raise ValueError(f"rate must be positive and finite, got {self.rate!r}")
        check_sifting_parameters(self.n_imfs, self.n_sifts)
        return np.asarray(validate_data(self, X, dtype=[np.float64, np.float32], reset=reset))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
