"""Reconstruction of a point from its nearest neighbours: equations 2 to 4 of Li et al. (2012)."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from judder_models.arrays import FloatArray, IntArray

DEFAULT_REGULARIZATION = 1e-3
_QUERY_BLOCK_SIZE = 256  # limits memory use to a multiple of the number of points


def iter_distance_blocks(
    queries: FloatArray, points: FloatArray
) -> Iterator[tuple[slice, FloatArray]]:
    """Yield the Euclidean distance matrix in blocks of rows, each with its slice of `queries`.

    Each distance is computed independently, so it does not depend on the other queries.
    """
    for start in range(0, len(queries), _QUERY_BLOCK_SIZE):
        rows = slice(start, start + _QUERY_BLOCK_SIZE)
        yield rows, cdist(queries[rows], points)


def find_nearest(distances: FloatArray, count: int) -> IntArray:
    """Return the column indices of the `count` smallest values in each row, in no fixed order."""
    return np.argpartition(distances, count - 1, axis=1)[:, :count]


def compute_reconstruction_weights(
    queries: FloatArray, neighbours: FloatArray, regularization: float
) -> FloatArray:
    """Compute the weights that best reconstruct each query from its neighbours.

    `queries` is (query_count, feature_count), and `neighbours` is (query_count, neighbour_count,
    feature_count). The result is (query_count, neighbour_count), and each row sums to 1.
    """
    offsets = neighbours - queries[:, None]
    gram = offsets @ offsets.mT
    trace = np.trace(gram, axis1=1, axis2=2)
    gram += np.where(trace > 0, regularization * trace, 1)[:, None, None] * np.eye(gram.shape[1])
    weights = np.linalg.solve(gram, np.ones(gram.shape[1]))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def embed_by_neighbours(
    queries: FloatArray,
    points: FloatArray,
    embedding: FloatArray,
    n_neighbors: int,
    regularization: float = DEFAULT_REGULARIZATION,
) -> FloatArray:
    """Embed each query with the weights that reconstruct it from its nearest `points`.

    `embedding` holds the coordinates of `points`. A query that equals a point gets that point's
    coordinates.
    """
    embedded = np.empty((len(queries), embedding.shape[1]))
    for rows, distances in iter_distance_blocks(queries, points):
        indices = find_nearest(distances, n_neighbors)
        weights = compute_reconstruction_weights(queries[rows], points[indices], regularization)
        embedded[rows] = np.einsum("nk,nkq->nq", weights, embedding[indices])
        is_exact_match = distances.min(axis=1) == 0
        embedded[rows][is_exact_match] = embedding[distances[is_exact_match].argmin(axis=1)]
    return embedded
