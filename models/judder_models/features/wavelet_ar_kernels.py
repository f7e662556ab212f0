"""The AR matrix of Lu et al. (2014): one autoregression for each wavelet packet band.

Burg's method needs only a band's two ends and its lag sums. The lag sums follow from those of the
leaf's coefficients, of which there are eight times fewer at level 3. Each band is therefore
reconstructed without its middle part. Where that would lose accuracy, as on signals with very
little noise, the full band is reconstructed.

This module does not import scikit-learn.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import njit

from judder_models.arrays import Float64Array, FloatArray, IntArray, check_array
from judder_models.features.burg import fit_burg, is_fit_accurate
from judder_models.features.filter_banks import PADDING, build_filter_bank
from judder_models.features.jacobi import compute_singular_values
from judder_models.features.simd import LANE_COUNT, broadcast, load, store, sum_lanes
from judder_models.features.wavelet_packets import (
    PacketTable,
    create_table,
    decompose_packets,
    get_index,
    load_signal,
    reconstruct_band,
)

_LAGS_PER_PASS = 6
_MAX_VARIANCE = 1e280


def compute_ar_matrices(
    windows: FloatArray, wavelet: str = "db6", level: int = 3, order: int = 7
) -> Float64Array:
    """Compute the AR matrix of each window. A result does not depend on the rest of the batch.

    Parameters
    ----------
    windows : (window_count, sample_count) float32 or float64, in C order
    wavelet, level, order : as for `WaveletAR`

    Returns
    -------
    (window_count, 2**level, order + 1)
        Each row holds one band's AR coefficients, followed by its residual variance in the signal's
        unit squared. A constant window gives zeros.
    """
    check_array("windows", windows, ndim=2)
    matrices = np.empty((len(windows), 2**level, order + 1))
    _fit_windows(windows, matrices, *_build_kernel_arguments(wavelet, level, order))
    return matrices


@cache
def _build_kernel_arguments(wavelet: str, level: int, order: int) -> tuple[Any, ...]:
    bank = build_filter_bank(wavelet, level)
    taps = _group_bands(bank.synthesis[:, PADDING:-PADDING])
    return *bank, level, taps, _group_bands(_build_lag_map(wavelet, level, order))


def _group_bands(array: Float64Array) -> Float64Array:
    """Reshape (leaf_count, ...) to (group_count, ..., LANE_COUNT). Unused lanes hold zeros."""
    padded = np.concatenate([array, np.zeros((-len(array) % LANE_COUNT, *array.shape[1:]))])
    return np.moveaxis(padded.reshape(-1, LANE_COUNT, *array.shape[1:]), 1, -1).copy()


def _build_lag_map(wavelet: str, level: int, order: int) -> Float64Array:
    """Return the weight `[leaf, m, k]` of a leaf's lag sum m in its band's lag sum k."""
    synthesis = build_filter_bank(wavelet, level).synthesis[:, PADDING:-PADDING]
    leaf_count, tap_count = synthesis.shape
    leaf_lag_count = (tap_count + order - 1) // leaf_count + 1
    shifts, lags = leaf_count * np.arange(leaf_lag_count)[:, None], np.arange(order + 1)
    padded = np.pad(synthesis, ((0, 0), (0, leaf_lag_count * leaf_count + order)))
    autocorrelation = np.array([np.correlate(row, row[:tap_count]) for row in padded])
    lag_map = autocorrelation[:, abs(shifts - lags)] + autocorrelation[:, shifts + lags]
    lag_map[:, 0] /= 2
    return np.ascontiguousarray(lag_map)


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def _compute_mean_and_scale(window: FloatArray) -> tuple[float, float]:
    """Return the mean and the mean magnitude of `window - window[0]`, which is 0 for a constant."""
    first = np.float64(window[0])
    mean = scale = 0.0
    for i in range(len(window)):
        mean += window[i] - first
        scale += abs(window[i] - first)
    return mean / len(window), scale / len(window) + 1e-300


@njit(cache=True, nogil=True)
def _compute_lag_sums(
    values: Float64Array, start: int, count: int, stride: int, out: Float64Array
) -> None:
    """Write Σ x[n]·x[n - lag] over `count` vectors, which are `stride` apart, to `out[lag]`."""
    for lag in range(0, len(out), _LAGS_PER_PASS):
        sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = sum_5 = broadcast(0.0)
        for index in range(start, start + count * stride, stride):
            row, earlier = load(values, index), index - lag * stride
            sum_0 += row * load(values, earlier)
            sum_1 += row * load(values, earlier - stride)
            sum_2 += row * load(values, earlier - 2 * stride)
            sum_3 += row * load(values, earlier - 3 * stride)
            sum_4 += row * load(values, earlier - 4 * stride)
            sum_5 += row * load(values, earlier - 5 * stride)
        for i, total in enumerate((sum_0, sum_1, sum_2, sum_3, sum_4, sum_5)):
            store(out, (lag + i) * LANE_COUNT, total)


@njit(cache=True, nogil=True, error_model="numpy")
def _fit_windows(
    windows: FloatArray,
    matrices: Float64Array,
    analysis: Float64Array,
    lattice: Float64Array,
    leaf_offsets: IntArray,
    synthesis: Float64Array,
    delay: int,
    level: int,
    grouped_taps: Float64Array,
    lag_maps: Float64Array,
) -> None:
    """Write the AR matrix of each window to `matrices`, fitting `LANE_COUNT` bands at a time."""
    sample_count, leaf_count = windows.shape[1], len(leaf_offsets)
    group_count, end_length, lag_count, _ = lag_maps.shape
    margin = -(-end_length // _LAGS_PER_PASS) * _LAGS_PER_PASS
    table = create_table(sample_count, analysis.shape[1], level, margin)
    retained_count = min(table.leaf_length, 2 * end_length)
    omitted_count = table.leaf_length - retained_count
    short_length = sample_count - omitted_count * leaf_count
    padded_ends = np.zeros((margin + retained_count, LANE_COUNT))
    ends, short_bands = padded_ends[margin:], np.empty((2, short_length * LANE_COUNT + PADDING))
    leaf_sums = np.empty((2, margin, LANE_COUNT))
    lag_sums, fits = np.zeros((lag_count, LANE_COUNT)), np.empty((2, lag_count, LANE_COUNT))
    for window_index in range(len(windows)):
        # The scaling prevents overflow and underflow when samples are squared.
        mean, scale = _compute_mean_and_scale(windows[window_index])
        load_signal(table, windows[window_index], mean, 1 / scale)
        decompose_packets(table, sample_count, level, analysis, lattice)
        for group in range(group_count):
            offsets = leaf_offsets[group * LANE_COUNT : (group + 1) * LANE_COUNT]
            for i in range(retained_count):
                index = get_index(table, (i if i < end_length else i + omitted_count) * leaf_count)
                for lane in range(len(offsets)):
                    ends[i, lane] = table.values[index + offsets[lane] * LANE_COUNT]
            if omitted_count:
                _compute_omitted_sums(
                    table, leaf_count, offsets, padded_ends, lag_maps[group], leaf_sums, lag_sums
                )
            _reconstruct_bands(ends, grouped_taps[group], level, delay, short_length, short_bands)
            fit_burg(short_bands, short_length * LANE_COUNT, LANE_COUNT, lag_sums, fits)
            for lane in range(len(offsets)):
                band, fit = group * LANE_COUNT + lane, fits
                if not is_fit_accurate(fits, lag_sums, lane):
                    fit = _fit_full_band(
                        table, offsets[lane], synthesis[band], level, delay, sample_count, lag_count
                    )
                for k in range(lag_count - 1):
                    matrices[window_index, band, k] = fit[0, k, lane]
                matrices[window_index, band, -1] = (
                    abs(fit[0, -1, lane]) / (sample_count - lag_count + 1) * scale * scale
                )


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_omitted_sums(
    table: PacketTable,
    leaf_count: int,
    offsets: IntArray,
    padded_ends: Float64Array,
    lag_map: Float64Array,
    leaf_sums: Float64Array,
    out: Float64Array,
) -> None:
    """Write what the middle of each band adds to its lag sums to `out[lag, lane]`."""
    end_sums, segment_sums, margin = leaf_sums[0], leaf_sums[1], leaf_sums.shape[1]
    _compute_lag_sums(
        padded_ends, margin * LANE_COUNT, len(padded_ends) - margin, LANE_COUNT, end_sums
    )
    count, stride = table.row_count // leaf_count, leaf_count * LANE_COUNT
    for lane in range(len(offsets)):
        start = table.origin + offsets[lane] * LANE_COUNT
        _compute_lag_sums(table.values, start, count, stride, segment_sums)
        for m in range(len(lag_map)):
            end_sums[m, lane] -= sum_lanes(load(segment_sums, m * LANE_COUNT))
    for k in range(len(out)):
        total = broadcast(0.0)
        for m in range(len(lag_map)):
            total -= load(end_sums, m * LANE_COUNT) * load(lag_map, (m * len(out) + k) * LANE_COUNT)
        store(out, k * LANE_COUNT, total)


@njit(cache=True, nogil=True)
def _reconstruct_bands(
    leaves: Float64Array, taps: Float64Array, level: int, delay: int, count: int, out: Float64Array
) -> None:
    """Write `count` samples of the band of each column of `leaves` to `out`, interleaved."""
    for i in range(count):
        position, total = delay + i, broadcast(0.0)
        first, last = ((position - len(taps)) >> level) + 1, position >> level
        for j in range(max(first, 0), min(last + 1, len(leaves))):
            tap = position - (j << level)
            total += load(leaves, j * LANE_COUNT) * load(taps, tap * LANE_COUNT)
        store(out, i * LANE_COUNT, total)


@njit(cache=True, nogil=True, error_model="numpy")
def _fit_full_band(
    table: PacketTable,
    offset: int,
    taps: Float64Array,
    level: int,
    delay: int,
    sample_count: int,
    lag_count: int,
) -> Float64Array:
    """Reconstruct all of one leaf's band, and return its result of `fit_burg`."""
    leaf, errors = np.empty(table.leaf_length), np.empty((2, sample_count + PADDING))
    for i in range(len(leaf)):
        leaf[i] = table.values[get_index(table, (i << level) + offset)]
    reconstruct_band(leaf, taps, level, delay, sample_count, errors[0])
    fits = np.empty((2, lag_count, LANE_COUNT))
    fit_burg(errors, sample_count, 1, np.zeros((lag_count, LANE_COUNT)), fits)
    return fits


@njit(cache=True, nogil=True)
def compute_batch_singular_values(matrices: Float64Array, scale: float) -> Float64Array:
    """Apply `compute_singular_values` to each matrix, and return one row for each.

    The result has no rows if any variance over `scale**2` is NaN or too large for float64.
    """
    values = np.empty((len(matrices), min(matrices.shape[1], matrices.shape[2])))
    for i in range(len(matrices)):
        for band in range(matrices.shape[1]):
            if not matrices[i, band, -1] / scale / scale < _MAX_VARIANCE:
                return values[:0]
        compute_singular_values(matrices[i], scale, values[i])
    return values
