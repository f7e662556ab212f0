"""Burg's autoregression (Burg 1975), for signals that are partly given as lag sums."""

from numba import njit

from judder_models.arrays import Float64Array
from judder_models.features.simd import LANE_COUNT, broadcast, load, store, sum_lanes

# If the lag sums exceed the error energy by this factor, the rounding error of a coefficient
# reaches 1e-7.
_MAX_CANCELLATION = 1e7


@njit(cache=True, nogil=True, error_model="numpy")
def fit_burg(
    errors: Float64Array,
    value_count: int,
    signal_count: int,
    lag_sums: Float64Array,
    fits: Float64Array,
) -> None:
    """Fit an AR model to one signal, or to `LANE_COUNT` signals in parallel.

    Parameters
    ----------
    errors : (2, at least value_count + 2 * LANE_COUNT)
        The forward and backward prediction errors, which are overwritten. On entry, the first row
        starts with `value_count` interleaved samples of the signals.
    signal_count : 1 or `LANE_COUNT`
    lag_sums : (order + 1, LANE_COUNT)
        The contribution to Σ x[n]·x[n + k] of the samples omitted from the middle of each signal.
    fits : (2, order + 1, LANE_COUNT)
        The output. `fits[0]` receives the coefficients, followed by the residual sum of squares.
        `fits[1]` receives each stage's error energy, for `is_fit_accurate`. The fit of a single
        signal is repeated in every lane.
    """
    order, zero, unity = len(lag_sums) - 1, broadcast(0.0), broadcast(1.0)
    backward_offset = errors.shape[1]
    # During the recursion, `fits[0]` holds the prediction error filter: 1, -a₁, -a₂, ...
    store(fits, 0, unity)
    energy = reflection = zero
    for stage in range(1, order + 1):
        count = value_count - stage * signal_count
        source = backward_offset if stage > 1 else 0  # initially, both errors are the signal
        cross_product = energy = backward_energy = filter_energy = zero
        # One pass applies the previous stage's reflection, aligns the errors, and sums them.
        for i in range(0, count, LANE_COUNT):
            shifted = i + signal_count
            left = load(errors, shifted) - reflection * load(errors, source + shifted)
            right = load(errors, source + i) - reflection * load(errors, i)
            store(errors, i, left)
            store(errors, backward_offset + i, right)
            if i + LANE_COUNT > count:  # the padding lanes must add nothing
                store(errors, count, zero)
                store(errors, backward_offset + count, zero)
                left, right = load(errors, i), load(errors, backward_offset + i)
            cross_product += left * right
            energy += left * left
            backward_energy += right * right
        energy += backward_energy
        if signal_count == 1:
            cross_product = broadcast(sum_lanes(cross_product))
            energy = broadcast(sum_lanes(energy))
        store(fits, stage * LANE_COUNT, zero)
        for i in range(stage + 1):
            filtered, tap = zero, load(fits, i * LANE_COUNT)
            for j in range(stage):
                filtered += load(fits, j * LANE_COUNT) * load(lag_sums, abs(i - j) * LANE_COUNT)
            cross_product += load(fits, (stage - i) * LANE_COUNT) * filtered
            energy += (tap + tap) * filtered
            filter_energy += tap * tap
        store(fits, (order + 1 + stage) * LANE_COUNT, energy / filter_energy)
        reflection = (cross_product + cross_product) / (energy + broadcast(1e-300))
        for i in range(stage // 2 + 1):
            left, right = load(fits, i * LANE_COUNT), load(fits, (stage - i) * LANE_COUNT)
            store(fits, i * LANE_COUNT, left - reflection * right)
            store(fits, (stage - i) * LANE_COUNT, right - reflection * left)
    for i in range(order):
        store(fits, i * LANE_COUNT, zero - load(fits, (i + 1) * LANE_COUNT))
    store(fits, order * LANE_COUNT, (unity - reflection * reflection) * energy * broadcast(0.5))


@njit(cache=True, nogil=True, inline="always")
def is_fit_accurate(fits: Float64Array, lag_sums: Float64Array, lane: int) -> bool:
    """Return whether rounding in `lag_sums` was negligible. It always is if they are 0."""
    accurate = True
    for stage in range(1, len(lag_sums)):
        accurate &= abs(lag_sums[0, lane]) <= _MAX_CANCELLATION * fits[1, stage, lane]
    return accurate
