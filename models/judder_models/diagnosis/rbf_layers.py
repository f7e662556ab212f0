"""The forward pass of a radial basis function network, without a scikit-learn import."""

import numpy as np
from scipy.spatial.distance import cdist

from judder_models.arrays import FloatArray


def compute_activations(samples: FloatArray, centres: FloatArray, width: float) -> FloatArray:
    """Return the activations exp(−|x − c|² / 2 width²), as (sample_count, centre_count)."""
    squared_distances: FloatArray = cdist(samples, centres, "sqeuclidean")
    return np.exp(-0.5 * squared_distances / width**2)


def normalize_outputs(outputs: FloatArray) -> FloatArray:
    """Clip the outputs at 0, and scale each row to sum to 1.

    The outputs were fitted to one-hot targets with a bias, so each row sums to 1 before clipping.
    """
    clipped = np.maximum(outputs, 0)
    return np.asarray(clipped / clipped.sum(axis=1, keepdims=True))
