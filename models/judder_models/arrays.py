"""Type aliases of NumPy arrays, and argument checks for the functions that call kernels."""

from collections.abc import Sized

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating]  # float32 or float64
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type ComplexArray = NDArray[np.complexfloating]
type IntArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]


def check_array(
    name: str, array: NDArray[np.generic], ndim: int, dtype: type[np.generic] | None = None
) -> None:
    """Raise `ValueError` unless the argument `name` has the required `ndim` and `dtype`."""
    if array.ndim != ndim:
        raise ValueError(f"{name} must be a {ndim}-D array, got shape {array.shape}")
    if dtype is not None and array.dtype != dtype:
        raise ValueError(f"{name} must have dtype {np.dtype(dtype)}, got {array.dtype}")


def check_lengths(window_count: int, **arguments: Sized) -> None:
    """Raise `ValueError` unless each argument has one element per window.

    Kernels do not check bounds, so a shorter argument would be read past its end.
    """
    for name, values in arguments.items():
        if len(values) != window_count:
            raise ValueError(
                f"{name} must have one element per window ({window_count}), got {len(values)}"
            )
