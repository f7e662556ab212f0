"""Converts the arrays of any container format to columns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from judder.errors import InputError
from judder.recordings.columns import BLOCK_LENGTH, Array, Column, Columns, Values
from judder.recordings.formats import ReadRequest
from judder.recordings.messages import build_spectrum_error
from judder.records.limits import MIN_SAMPLES

type PartReader = Callable[[slice, slice], Array]  # returns some rows and columns of a 2-D array


def get_matrix_shape(shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, int]:
    """Return `shape` as rows and columns. Raises if the array cannot be a recording."""
    if dtype.kind == "c":
        raise build_spectrum_error("the array is complex")
    if dtype.kind not in "fiumM":
        raise InputError(f"the array contains {dtype.name} values, not numbers")
    if 0 in shape:
        raise InputError("the array is empty")
    sizes = shape if len(shape) <= 2 else tuple(size for size in shape if size > 1)
    if len(sizes) > 2:
        fix = "Save samples × channels, or for each channel a 2-D array with a window in each row."
        raise InputError(f"the array has the shape {shape}", fix)
    row_count, width = (*sizes, 1, 1)[:2]
    return row_count, width


def split_matrix(shape: tuple[int, int], read: PartReader, has_snapshot_rows: bool) -> list[Column]:
    """Make channels of the shorter axis, unless the rows are snapshots or can be nothing else."""
    row_count, width = shape
    if width >= MIN_SAMPLES and (has_snapshot_rows or row_count >= MIN_SAMPLES):
        values = Values(row_count * width, partial(_read_joined_rows, read, width))
        return [Column("", values, snapshot_length=width)]
    readers = (partial(_read_channel, read, i, row_count >= width) for i in range(min(shape)))
    return [Column("", Values(max(shape), reader)) for reader in readers]


def store_columns(columns: list[Column], request: ReadRequest) -> list[Column]:
    """Copy the values of `columns` to the scratch file."""
    scratch = request.scratch
    scratch.check_capacity(sum(c.values.length * c.values.read_head(1).itemsize for c in columns))
    return [replace(c, values=scratch.store_blocks(c.values.iter_blocks())) for c in columns]


def store_array(array: Array, request: ReadRequest) -> Columns:
    """Store an array of numbers, of numbers as text, or of records."""
    if array.dtype.names and array.size:
        return store_records(Values.from_array(array.ravel()), request)
    if array.dtype.kind in "SUO":
        if not (column := store_field("", Values.from_array(array.ravel()).iter_blocks(), request)):
            raise InputError("the array contains text, not numbers")
        array = column.values.read_all().reshape(array.shape)
    matrix = array.reshape(shape := get_matrix_shape(array.shape, array.dtype))
    columns = split_matrix(shape, lambda *part: matrix[part], request.has_snapshot_rows)
    return store_columns(columns, request)


def store_records(records: Values, request: ReadRequest) -> Columns:
    """Store each field of a structured array."""
    dtype, columns = records.read_head(1).dtype, []
    request.scratch.check_capacity(records.length * dtype.itemsize)
    for name in dtype.names or ():
        blocks = records.iter_blocks(step=max(16 * BLOCK_LENGTH // dtype.itemsize, 1))
        columns.append(store_field(name, (block[name] for block in blocks), request))
    return list(filter(None, columns))


def store_field(label: str, blocks: Iterator[Array], request: ReadRequest) -> Column | None:
    """Store a table's column, whose rows may be snapshots. Returns None if it has no samples."""
    first = next(blocks, np.empty(0))
    blocks, width = chain([first], blocks), math.prod(first.shape[1:])
    if first.ndim == 1 and first.dtype.kind in "SUO":
        from judder.recordings.table import arrow, text_columns  # Arrow is slow to import

        sample = text_columns.decode_cells([*first[:2000], first[-1]])
        if not (parser := text_columns.choose_parser(label, sample, request.options)):
            return None
        arrays = (parser(arrow.to_arrow(text_columns.decode_cells(block))) for block in blocks)
        return text_columns.build_column(label, request.scratch.store_blocks(arrays), parser)
    if first.dtype.kind not in "fiumM" or first.ndim > 1 + (width >= MIN_SAMPLES):
        return None
    values = request.scratch.store_blocks(block.ravel() for block in blocks)
    return Column(label, values, snapshot_length=width if 1 < width < values.length else None)


def _read_channel(read: PartReader, index: int, is_column: bool, start: int, end: int) -> Array:
    samples, channel = slice(start, end), slice(index, index + 1)
    return (read(samples, channel) if is_column else read(channel, samples)).ravel()


def _read_joined_rows(read: PartReader, width: int, start: int, end: int) -> Array:
    row = start // width
    values = read(slice(row, -(-end // width)), slice(0, width)).ravel()
    return values[start - row * width : end - row * width]
