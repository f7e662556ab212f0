"""Judder's numerical methods: kernels on NumPy arrays, and scikit-learn estimators over them."""

from importlib import import_module
from typing import Any

# These are imported lazily, so that a worker that needs only the kernels does not load
# scikit-learn.
_MODULES_BY_NAME = {
    "WaveletAR": "features.wavelet_ar",
    "MahalanobisTaguchi": "health.estimator",
    "emd": "features.sifting",
    "EMDFeatures": "features.emd_features",
    "SupervisedLLE": "diagnosis.slle",
    "RBFNetwork": "diagnosis.rbf",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
