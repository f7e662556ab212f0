"""A reference implementation of the features of Lu et al. (2014), for tests and benchmarks."""

import numpy as np
import pywt
from statsmodels.regression.linear_model import burg


def compute_reference_bands(window, wavelet="db6", level=3):
    """Yield the signal of each leaf of the wavelet packet tree, reconstructed separately."""
    window = np.asarray(window, dtype=np.float64)
    tree = pywt.WaveletPacket(window - window.mean(), wavelet, "symmetric", level)
    for leaf in tree.get_level(level, "natural"):
        single_leaf_tree = pywt.WaveletPacket(None, wavelet, "symmetric", level)
        single_leaf_tree[leaf.path] = leaf.data
        yield single_leaf_tree.reconstruct(update=False)[: len(window)]


def compute_reference_matrix(window, wavelet="db6", level=3, order=7):
    bands = compute_reference_bands(window, wavelet, level)
    return np.array([np.append(*burg(band, order, demean=False)) for band in bands])


def compute_reference_features(window, **settings):
    """Return the singular values of one window's AR matrix."""
    return np.linalg.svd(compute_reference_matrix(window, **settings), compute_uv=False)
