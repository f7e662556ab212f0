"""Singular values of a small matrix, by one-sided Jacobi rotations (Hestenes 1958)."""

import math

import numpy as np
from numba import njit

from judder_models.arrays import Float64Array
from judder_models.features.simd import LANE_COUNT, broadcast, load, store, sum_lanes

_MAX_SWEEPS = 30
# The iteration has converged when no squared cosine between two columns exceeds this value. The
# cosine bounds the relative error, which is far smaller unless singular values nearly coincide.
_MAX_SQUARED_COSINE = 1e-14
_EPSILON = 1e-300


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def compute_singular_values(matrix: Float64Array, scale: float, out: Float64Array) -> None:
    """Write the singular values of one AR matrix to `out`, in descending order.

    The last column of `matrix`, the residual variance, is first divided by `scale**2`. Even if it
    is much larger than the other columns, Jacobi's method computes the small singular values to
    full relative accuracy.
    """
    row_count, column_count = matrix.shape
    # Pad with zeros to an even column count, and to a row count that is a multiple of LANE_COUNT.
    pair_count = (column_count + 1) // 2
    stride = (row_count + LANE_COUNT - 1) // LANE_COUNT * LANE_COUNT
    columns, rotations = np.zeros((2 * pair_count, stride)), np.empty((pair_count, 3))
    max_variance = 1.0
    for i in range(row_count):
        max_variance = max(max_variance, matrix[i, column_count - 1] / scale / scale)
    normalizer = math.sqrt(max_variance)  # prevents overflow when the columns are squared
    for j in range(column_count):
        for i in range(row_count):
            value = matrix[i, j] / scale / scale if j == column_count - 1 else matrix[i, j]
            columns[j, i] = value / normalizer
    for _ in range(_MAX_SWEEPS):
        has_converged = True
        # The pairs of a round share no column, so the processor can pipeline each inner loop.
        for round_index in range(2 * pair_count - 1):
            for pair in range(pair_count):
                p, q = _get_column_pair(round_index, pair, 2 * pair_count - 1)
                rotations[pair, 0], rotations[pair, 1], rotations[pair, 2] = _compute_dot_products(
                    columns, p, q
                )
            for pair in range(pair_count):
                pp, qq, pq = rotations[pair, 0], rotations[pair, 1], rotations[pair, 2]
                rotations[pair, 0], rotations[pair, 1] = _compute_rotation(pp, qq, pq)
                has_converged &= pq / (pp + _EPSILON) * pq <= _MAX_SQUARED_COSINE * qq
            for pair in range(pair_count):
                p, q = _get_column_pair(round_index, pair, 2 * pair_count - 1)
                cos, sin = broadcast(rotations[pair, 0]), broadcast(rotations[pair, 1])
                for i in range(0, stride, LANE_COUNT):
                    x, y = load(columns, p * stride + i), load(columns, q * stride + i)
                    store(columns, p * stride + i, cos * x - sin * y)
                    store(columns, q * stride + i, cos * y + sin * x)
        if has_converged:
            break
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(column_count):
        value = math.sqrt(_compute_dot_products(columns, j, j)[0]) * normalizer
        for i in range(len(out)):
            out[i], value = max(out[i], value), min(out[i], value)


@njit(cache=True, nogil=True, inline="always")
def _get_column_pair(round_index: int, pair: int, last_column: int) -> tuple[int, int]:
    """Return two column indices from a round-robin ordering of columns 0 to `last_column`."""
    p, q = round_index + pair, round_index - pair
    return p - last_column * (p >= last_column), q + last_column * (q < 0) if pair else last_column


@njit(cache=True, nogil=True, inline="always")
def _compute_dot_products(columns: Float64Array, p: int, q: int) -> tuple[float, float, float]:
    """Return the dot products p·p, q·q and p·q of the columns with the indices `p` and `q`."""
    pp = qq = pq = broadcast(0.0)
    stride = columns.shape[1]
    for i in range(0, stride, LANE_COUNT):
        x, y = load(columns, p * stride + i), load(columns, q * stride + i)
        pp, qq, pq = pp + x * x, qq + y * y, pq + x * y
    return sum_lanes(pp), sum_lanes(qq), sum_lanes(pq)


@njit(cache=True, nogil=True, inline="always")
def _compute_rotation(pp: float, qq: float, pq: float) -> tuple[float, float]:
    """Return the cosine and sine that orthogonalise two columns with these dot products."""
    inverse_sum = 1 / (pp + qq + _EPSILON)
    difference, double_cross = (qq - pp) * inverse_sum, 2 * pq * inverse_sum
    radius = math.sqrt(difference * difference + double_cross * double_cross)
    if radius <= 1e-150:
        return 1.0, 0.0
    adjacent = abs(difference) + radius
    inverse_norm = 1 / math.sqrt(2 * radius * adjacent)
    return adjacent * inverse_norm, double_cross * math.copysign(inverse_norm, difference)
