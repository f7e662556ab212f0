"""A compiled wavelet packet transform, equal to that of PyWavelets in `symmetric` mode.

The signal is cut into `LANE_COUNT` segments, which are the columns of a table. A row is thus one
SIMD vector, and a filter advances along all segments at once. The table starts with a margin of
rows that repeat the end of each preceding segment.

The transform works in place: at a depth with `node_count` nodes, coefficient `i` of the node with
a given `offset` replaces sample `i * node_count + offset`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from judder_models.arrays import Float64Array, FloatArray
from judder_models.features.filter_banks import LATTICE_TAP_COUNT, PADDING
from judder_models.features.simd import LANE_COUNT, broadcast, load, store, transpose


class PacketTable(NamedTuple):
    """A table of `LANE_COUNT` columns, which is stored row by row."""

    values: Float64Array
    origin: int  # the index of the first row after the margin
    row_count: int  # without the margin; a multiple of the leaf count and of LANE_COUNT
    leaf_length: int


@njit(cache=True, nogil=True)
def create_table(sample_count: int, tap_count: int, level: int, margin: int) -> PacketTable:
    """Allocate a table whose margin holds at least `margin` coefficients of each leaf."""
    leaf_count, leaf_length = 2**level, sample_count
    for _ in range(level):
        leaf_length = (leaf_length + tap_count - 1) // 2
    block = max(leaf_count, LANE_COUNT)
    row_count = -(-leaf_length * leaf_count // (block * LANE_COUNT)) * block
    origin = max(margin, tap_count) * leaf_count * LANE_COUNT
    values = np.empty(origin + (row_count + 1) * LANE_COUNT)
    unaligned_count = values.ctypes.data // 8 % LANE_COUNT  # a row should fill one cache line
    return PacketTable(
        values, origin + LANE_COUNT - np.int64(unaligned_count), row_count, leaf_length
    )


@njit(cache=True, nogil=True, inline="always", error_model="numpy")
def get_index(table: PacketTable, position: int) -> int:
    """Return the index in `table.values` of the sample at `position`."""
    lane = position // table.row_count
    return table.origin + (position - lane * table.row_count) * LANE_COUNT + lane


@njit(cache=True, nogil=True)
def load_signal(table: PacketTable, window: FloatArray, mean: float, gain: float) -> None:
    """Fill `table` with `(window - window[0] - mean) * gain`, followed by zeros."""
    first, rows, block_end = np.float64(window[0]), table.row_count, len(window) & -LANE_COUNT

    def load_block(start: int) -> Any:
        if start >= block_end:
            return broadcast(0.0)
        return (load(window, start) - broadcast(first) - broadcast(mean)) * broadcast(gain)

    for row in range(0, rows, LANE_COUNT):
        block = transpose((
            load_block(row), load_block(row + rows), load_block(row + 2 * rows),
            load_block(row + 3 * rows), load_block(row + 4 * rows), load_block(row + 5 * rows),
            load_block(row + 6 * rows), load_block(row + 7 * rows),
        ))  # fmt: skip
        for i in range(LANE_COUNT):
            store(table.values, table.origin + (row + i) * LANE_COUNT, block[i])
    for i in range(block_end, len(window)):
        table.values[get_index(table, i)] = (window[i] - first - mean) * gain


@njit(cache=True, nogil=True, error_model="numpy")
def decompose_packets(
    table: PacketTable, length: int, level: int, analysis: Float64Array, lattice: Float64Array
) -> None:
    """Replace the signal of `length` samples by its leaf coefficients, with zeros around them."""
    values, tap_count, node_count = table.values, analysis.shape[1], 1
    for _ in range(level):
        child_length = (length + tap_count - 1) // 2
        for i in range(length, 2 * child_length):
            source = get_index(table, _reflect_index(i, length) * node_count)
            _copy_nodes(values, source, get_index(table, i * node_count), node_count)
        for i in range(-1, 1 - tap_count, -1):
            source = get_index(table, _reflect_index(i, length) * node_count)
            _copy_nodes(values, source, _fill_margin(table, i, node_count), node_count)
        for offset in range(node_count):
            start, stride = table.origin + offset * LANE_COUNT, node_count * LANE_COUNT
            stop = start + table.row_count * LANE_COUNT
            if len(lattice):
                _apply_lattice(values, start, stop, stride, lattice)
            else:
                _apply_filters(values, start, stop, stride, analysis)
        length, node_count = child_length, 2 * node_count
    for position in range(length * node_count, table.row_count * LANE_COUNT, node_count):
        _clear_nodes(values, get_index(table, position), node_count)
    for i in range(-1, -1 - table.origin // (node_count * LANE_COUNT), -1):
        _clear_nodes(values, _fill_margin(table, i, node_count), node_count)


@njit(cache=True, nogil=True, inline="always")
def _fill_margin(table: PacketTable, coefficient: int, node_count: int) -> int:
    """Fill the rows of a negative `coefficient`, except lane 0, and return their index."""
    start = table.origin + coefficient * node_count * LANE_COUNT
    for index in range(start, start + node_count * LANE_COUNT, LANE_COUNT):
        store(table.values, index, load(table.values, index + table.row_count * LANE_COUNT - 1))
    return start


@njit(cache=True, nogil=True, inline="always")
def _copy_nodes(values: Float64Array, source: int, target: int, node_count: int) -> None:
    for node in range(node_count):
        values[target + node * LANE_COUNT] = values[source + node * LANE_COUNT]


@njit(cache=True, nogil=True, inline="always")
def _clear_nodes(values: Float64Array, target: int, node_count: int) -> None:
    for node in range(node_count):
        values[target + node * LANE_COUNT] = 0.0


@njit(cache=True, nogil=True, inline="always")
def _reflect_index(index: int, length: int) -> int:
    """Map `index` into the range 0 to `length - 1` by symmetric extension."""
    while not 0 <= index < length:
        index = -1 - index if index < 0 else 2 * length - 1 - index
    return index


@njit(cache=True, nogil=True)
def _apply_filters(
    values: Float64Array, start: int, stop: int, stride: int, analysis: Float64Array
) -> None:
    """Split one node. Going backwards, each pair of outputs replaces inputs that are used up."""
    for index in range(stop - 2 * stride, start - 1, -2 * stride):
        low = high = broadcast(0.0)
        for tap in range(analysis.shape[1]):
            row = load(values, index + (1 - tap) * stride)
            low += broadcast(analysis[0, tap]) * row
            high += broadcast(analysis[1, tap]) * row
        store(values, index, low)
        store(values, index + stride, high)


@njit(cache=True, nogil=True)
def _apply_lattice(
    values: Float64Array, start: int, stop: int, stride: int, lattice: Float64Array
) -> None:
    """Do what `_apply_filters` does. The rows of the margin fill the five delays."""
    low_odd, low_even, high_odd, high_even = lattice[0], lattice[1], lattice[2], lattice[3]
    tangents = lattice[4], lattice[5], lattice[6], lattice[7], lattice[8]
    delay_0 = delay_1 = delay_2 = delay_3 = delay_4 = broadcast(0.0)
    for index in range(start - (LATTICE_TAP_COUNT - 2) * stride, stop, 2 * stride):
        even, odd = load(values, index), load(values, index + stride)
        low = broadcast(low_odd) * odd + broadcast(low_even) * even
        high = broadcast(high_odd) * odd + broadcast(high_even) * even
        delay_0, (low, high) = high, _rotate(low, delay_0, tangents[0])
        delay_1, (low, high) = high, _rotate(low, delay_1, tangents[1])
        delay_2, (low, high) = high, _rotate(low, delay_2, tangents[2])
        delay_3, (low, high) = high, _rotate(low, delay_3, tangents[3])
        delay_4, (low, high) = high, _rotate(low, delay_4, tangents[4])
        store(values, index, low)
        store(values, index + stride, high)


@njit(cache=True, nogil=True, inline="always")
def _rotate(low: Any, high: Any, tangent: float) -> tuple[Any, Any]:
    return low - broadcast(tangent) * high, high + broadcast(tangent) * low


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def reconstruct_band(
    leaf: Float64Array,
    taps: Float64Array,
    level: int,
    delay: int,
    sample_count: int,
    band: Float64Array,
) -> None:
    """Write the first `sample_count` samples of the signal of one `leaf` to `band`.

    `taps` is the leaf's row of `FilterBank.synthesis`. `band` needs `PADDING` more values.
    """
    for i in range(0, sample_count, 2 * LANE_COUNT):
        offset, block, next_block = delay + i + PADDING, broadcast(0.0), broadcast(0.0)
        first = ((offset + PADDING - len(taps)) >> level) + 1
        last = (offset + 2 * LANE_COUNT - 1 - PADDING) >> level
        for j in range(max(first, 0), min(last + 1, len(leaf))):
            coefficient, tap = broadcast(leaf[np.uint64(j)]), offset - (j << level)
            block += coefficient * load(taps, tap)
            next_block += coefficient * load(taps, tap + LANE_COUNT)
        store(band, i, block)
        store(band, i + LANE_COUNT, next_block)
