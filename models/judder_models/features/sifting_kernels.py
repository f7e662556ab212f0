"""Numba kernels for EMD sifting, of finite float64 signals with zero mean and unit variance.

Maxima and minima alternate, so they share one array of knots, of which each envelope uses every
second element. Between two adjacent knots, the mean of the envelopes is one cubic polynomial.
"""

import numpy as np
from numba import njit, uint64

from judder_models.arrays import Float64Array
from judder_models.features.sifting_simd import (
    compare_differences,
    count_trailing_zeros,
    subtract_cubic,
)
from judder_models.features.simd import LANE_COUNT

# Samples that differ by less count as equal, so that rounding creates no extrema on a plateau or in
# a residue that is numerically zero.
_FLAT_TOLERANCE = 1e-10
_MIRRORED_KNOTS = 4  # knots added beyond each end: two for each envelope
# The IMF condition's "zero mean": the maximum RMS of the envelopes' mean, relative to the IMF's.
_MEAN_TOLERANCE = 0.05
_BLOCK_SIZE = 56  # sample differences in one bit mask
_FIRST_EXTREMUM = _MIRRORED_KNOTS + 1  # index of the first extremum in the knot arrays

_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@_kernel
def extract_imfs(
    signal: Float64Array, imfs: Float64Array, max_sifts: int, stop_at_imf: bool
) -> None:
    """Write the IMFs to the zero-initialised rows of `imfs`, and leave the residue in `signal`.

    Each IMF is sifted `max_sifts` times, or with `stop_at_imf` until it meets the IMF condition.
    """
    length = signal.size
    mode = np.zeros(length + _BLOCK_SIZE + LANE_COUNT)
    sifted = np.zeros(length + _BLOCK_SIZE + LANE_COUNT)
    work = np.empty((8, length + 2 * _FIRST_EXTREMUM))
    positions, values = work[0], work[1]
    for imf in imfs:
        for i in range(length):
            mode[i] = signal[i]
        for sift in range(max_sifts):
            extremum_count = _find_extrema(mode, length, positions, values)
            if extremum_count < 3:
                if sift == 0:
                    return
                break
            first = _mirror_knots(
                positions, values, _FIRST_EXTREMUM, -1, extremum_count, 0, mode[0]
            )
            last = _mirror_knots(
                positions,
                values,
                _FIRST_EXTREMUM + extremum_count - 1,
                1,
                extremum_count,
                length - 1,
                mode[length - 1],
            )
            _subtract_envelope_mean(mode, sifted, length, work, first, last + 1)
            if stop_at_imf and _is_imf(mode, sifted, length, extremum_count):
                break
            mode, sifted = sifted, mode
        for i in range(length):
            imf[i] = mode[i]
            signal[i] -= mode[i]


@_kernel
def _find_extrema(
    mode: Float64Array, length: int, positions: Float64Array, values: Float64Array
) -> int:
    """Write the extrema of `mode` to the knot arrays from `_FIRST_EXTREMUM` on, and count them.

    The extremum of a plateau is at its middle.
    """
    count = _FIRST_EXTREMUM
    # Direction of the last non-flat step: 1 up, 0 down, -1 if there is none yet.
    last_direction = -1
    last_step_end = 0  # index of the sample at which that step ended
    for start in range(0, length - 1, _BLOCK_SIZE):
        up_mask = not_down_mask = 0
        for lane in range(0, _BLOCK_SIZE, LANE_COUNT):
            up_mask |= compare_differences(mode, start + lane, _FLAT_TOLERANCE) << lane
            not_down_mask |= compare_differences(mode, start + lane, -_FLAT_TOLERANCE) << lane
        step_count = min(_BLOCK_SIZE, length - 1 - start)
        # The block has no plateau, so visit only the changes of direction.
        if up_mask == not_down_mask and last_step_end == start and last_direction >= 0:
            turn_mask = (up_mask ^ (up_mask << 1 | last_direction)) & ((1 << step_count) - 1)
            while turn_mask:
                index = start + count_trailing_zeros(turn_mask)
                positions[uint64(count)], values[uint64(count)] = index, mode[uint64(index)]
                count += 1
                turn_mask &= turn_mask - 1
            last_direction, last_step_end = up_mask >> (step_count - 1) & 1, start + step_count
            continue
        for step in range(step_count):
            direction = up_mask >> step & 1
            if direction == not_down_mask >> step & 1:
                if last_direction == 1 - direction:
                    index = (last_step_end + start + step) // 2
                    positions[count], values[count] = index, mode[index]
                    count += 1
                last_direction, last_step_end = direction, start + step + 1
    return count - _FIRST_EXTREMUM


@_kernel
def _mirror_knots(
    positions: Float64Array,
    values: Float64Array,
    outer: int,
    direction: int,
    extremum_count: int,
    edge: int,
    edge_value: float,
) -> int:
    """Extend the knots past one end of the signal, and return the index of the outermost knot.

    The knots are mirrored about the extremum at the index `outer`. If the end sample would then lie
    outside the envelopes, or the envelopes would not extend to it, the end sample becomes an
    extremum and the axis of symmetry. `direction` is -1 at the start and 1 at the end.
    """
    count = min(_MIRRORED_KNOTS, extremum_count - 1)
    farthest = 2 * positions[outer] - positions[outer - direction * (count - 1)]
    opposite = values[outer - direction]
    is_edge_outside = (opposite - edge_value) * np.sign(values[outer] - opposite) > _FLAT_TOLERANCE
    if is_edge_outside or (farthest - edge) * direction < 0:
        outer += direction
        positions[outer], values[outer] = edge, edge_value
        count = _MIRRORED_KNOTS - 1
    for step in range(direction, direction * (count + 1), direction):
        positions[outer + step] = 2 * positions[outer] - positions[outer - step]
        values[outer + step] = values[outer - step]
    return outer + direction * count


@_kernel
def _subtract_envelope_mean(
    mode: Float64Array, sifted: Float64Array, length: int, work: Float64Array, first: int, stop: int
) -> None:
    """Write `mode` minus the mean of two natural cubic splines through the knots to `sifted`."""
    positions, values = work[0, first:stop], work[1, first:stop]
    inverse_widths, slopes, quadratics, cubics = work[2], work[3], work[4], work[5]
    knot_count = stop - first
    for i in range(knot_count - 2):
        inverse_widths[i] = 1 / (positions[i + 2] - positions[i])
        slopes[i] = (values[i + 2] - values[i]) * inverse_widths[i]
    _solve_quadratics(positions, slopes, quadratics, work[6])
    # From knot i to knot i + 2, an envelope is values + slopes t + quadratics t² + cubics t³.
    for i in range(knot_count - 2):
        slopes[i] -= (
            (positions[i + 2] - positions[i]) * (2 * quadratics[i] + quadratics[i + 2]) * (1 / 3)
        )
        cubics[i] = (quadratics[i + 2] - quadratics[i]) * inverse_widths[i] * (1 / 3)
    constant, linear, quadratic = work[2], work[6], work[7]
    for i in range(knot_count - 3):
        width = positions[i + 1] - positions[i]
        cubic_term = cubics[i] * width
        quadratic[i] = 0.5 * (quadratics[i + 1] + quadratics[i] + 3 * cubic_term)
        linear[i] = 0.5 * (slopes[i + 1] + slopes[i] + width * (2 * quadratics[i] + 3 * cubic_term))
        constant[i] = 0.5 * (
            values[i + 1] + values[i] + width * (slopes[i] + width * (quadratics[i] + cubic_term))
        )
    for i in range(knot_count - 3):
        cubic = (0.5 * (cubics[i] + cubics[i + 1]), quadratic[i], linear[i], constant[i])
        origin = int(positions[i + 1])
        index, end = max(origin, 0), min(int(positions[i + 2]) + 1, length)
        while index < end:  # the next interval overwrites any lanes written past `end`
            subtract_cubic(mode, sifted, index, index - origin, cubic)
            index += LANE_COUNT


@_kernel
def _solve_quadratics(
    positions: Float64Array, slopes: Float64Array, quadratics: Float64Array, upper: Float64Array
) -> None:
    """Write half of each spline's second derivative at its knots to `quadratics`.

    This is the Thomas algorithm on two interleaved tridiagonal systems. `upper` is a work buffer.
    """
    knot_count = positions.size
    quadratics[0] = quadratics[1] = quadratics[knot_count - 2] = quadratics[knot_count - 1] = 0.0
    # Each row depends on the previous row of its spline, so the last two rows stay in registers.
    upper_a = upper_b = solution_a = solution_b = 0.0
    for i in range(knot_count - 4):
        left_width = positions[i + 2] - positions[i]
        right_width = positions[i + 4] - positions[i + 2]
        pivot = 1 / (2 * (left_width + right_width) - left_width * upper_a)
        upper_a, upper_b = upper_b, right_width * pivot
        solution_a, solution_b = (
            solution_b,
            (3 * (slopes[i + 2] - slopes[i]) - left_width * solution_a) * pivot,
        )
        upper[i + 2], quadratics[i + 2] = upper_b, solution_b
    solution_a = solution_b = 0.0
    for i in range(knot_count - 3, 1, -1):
        solution_a, solution_b = solution_b, quadratics[uint64(i)] - upper[uint64(i)] * solution_a
        quadratics[uint64(i)] = solution_b


@_kernel
def _is_imf(mode: Float64Array, sifted: Float64Array, length: int, extremum_count: int) -> bool:
    """Return whether `mode` meets the IMF condition of Huang et al. (1998)."""
    crossing_count, previous = -1, 0.0
    energy = mean_energy = 0.0
    for i in range(length):
        energy += mode[i] ** 2
        mean_energy += (mode[i] - sifted[i]) ** 2
        if abs(mode[i]) > _FLAT_TOLERANCE:
            crossing_count += mode[i] * previous <= 0
            previous = mode[i]
    return abs(crossing_count - extremum_count) <= 1 and mean_energy <= _MEAN_TOLERANCE**2 * energy
