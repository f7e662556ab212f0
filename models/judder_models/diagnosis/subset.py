"""Class-balanced subsampling, for the methods that store their training points."""

import numpy as np

from judder_models.arrays import IntArray

MAX_RETAINED_WINDOWS = 1_000  # that a model stores


def select_balanced_subset(labels: IntArray, max_count: int) -> IntArray:
    """Return the sorted indices of at most `max_count` samples, balanced between the classes.

    Small classes are included completely, and large classes get equal parts of the remainder. The
    sample is random with a fixed seed, because a regular stride could skip entire channels of
    interleaved rows.
    """
    rng = np.random.default_rng(0)
    indices_by_class = sorted(
        (np.flatnonzero(labels == label) for label in np.unique(labels)), key=len
    )
    selected = []
    for rank, indices in enumerate(indices_by_class):
        selected.append(rng.permutation(indices)[: max_count // (len(indices_by_class) - rank)])
        max_count -= len(selected[-1])
    return np.sort(np.concatenate(selected))
