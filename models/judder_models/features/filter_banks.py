"""The filters of a wavelet packet tree, in the forms that the kernels read."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pywt

from judder_models.arrays import Float64Array, IntArray
from judder_models.features.simd import LANE_COUNT

PADDING = 2 * LANE_COUNT  # kernels read and write complete SIMD blocks
LATTICE_TAP_COUNT = 12  # of db6, the wavelet of Lu et al. (2014)


class FilterBank(NamedTuple):
    """The analysis and synthesis filters of a tree. Leaves are in natural order: aaa, aad, ..."""

    analysis: Float64Array  # (2, tap_count): the low-pass and the high-pass filter
    lattice: Float64Array  # from `_factor_lattice`
    leaf_offsets: IntArray  # of each leaf's first coefficient, after a transform in place
    # (leaf_count, tap_count): each leaf's impulse response, with PADDING zeros on either side
    synthesis: Float64Array
    delay: int  # number of samples by which the reconstructed bands precede the window


@cache
def build_filter_bank(wavelet: str, level: int) -> FilterBank:
    """Build the filters of a PyWavelets wavelet, for a tree of depth `level`."""
    dec_lo, dec_hi, rec_lo, rec_hi = pywt.Wavelet(wavelet).filter_bank
    responses, offsets = [np.ones(1)], [0]
    for depth in range(level):
        step = 2**depth
        upsampled = np.zeros((2, (len(rec_lo) - 1) * step + 1))
        upsampled[:, ::step] = rec_lo, rec_hi
        responses = [np.convolve(response, taps) for response in responses for taps in upsampled]
        offsets = [offset + shift for offset in offsets for shift in (0, step)]
    analysis = np.array([dec_lo, dec_hi])
    synthesis = np.pad(responses, ((0, 0), (PADDING, PADDING)))
    delay = (len(rec_lo) - 2) * (2**level - 1)
    return FilterBank(analysis, _factor_lattice(analysis), np.array(offsets), synthesis, delay)


def _factor_lattice(analysis: Float64Array) -> Float64Array:
    """Factor an orthogonal filter pair into a lattice (Vaidyanathan and Hoang 1988).

    A lattice needs about half as many multiplications. Its input passes a 2 × 2 matrix, and then
    five stages that each delay the second channel and rotate both. The result holds that matrix and
    the rotations' tangents. It is empty if the filters have another length or are not orthogonal.
    """
    if analysis.shape[1] != LATTICE_TAP_COUNT:
        return np.empty(0)
    polyphase, tangents = analysis.reshape(2, -1, 2), list[float]()  # channel, delay, phase
    while polyphase.shape[1] > 1:
        low, high = polyphase
        tangent = high[0] @ low[0] / (low[0] @ low[0])
        low, high = np.array([low + tangent * high, high - tangent * low]) / (1 + tangent**2)
        polyphase = np.array([low[:-1], high[1:]])
        if abs(np.array([low[-1], high[0]])).max() > 1e-13 * abs(polyphase).max():
            return np.empty(0)
        tangents.insert(0, tangent)
    return np.array([*polyphase.flat, *tangents])
