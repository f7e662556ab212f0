"""Calls into Arrow. Its own conversions import pandas, which takes longer than most files."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import csv

from judder.recordings.columns import Array
from judder.recordings.table.cells import NULL_VALUES


def parse_csv(
    data: bytes, delimiter: str, is_numeric: Sequence[bool], skips_empty: bool, mark: str = "."
) -> list[pa.Array] | None:
    """Return columns of text or of floats with the decimal `mark`, or None if a row is invalid."""
    types = {str(i): pa.float64() if flag else pa.string() for i, flag in enumerate(is_numeric)}
    # If Arrow's threads still refer to Python's memory at exit, the process aborts.
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    quote = b'"' in data and '"'
    try:
        table = csv.read_csv(
            pa.BufferReader(buffer),
            csv.ReadOptions(column_names=list(types), use_threads=False, block_size=1 << 26),
            csv.ParseOptions(delimiter=delimiter, quote_char=quote, ignore_empty_lines=skips_empty),
            csv.ConvertOptions(column_types=types, null_values=NULL_VALUES, decimal_point=mark),
        )
    except pa.ArrowInvalid:
        return None
    chunks = [column.chunks for column in table.columns if table.num_rows]
    return [pa.concat_arrays(parts) if parts[1:] else parts[0] for parts in chunks] or None


def to_numpy(array: pa.Array) -> Array:
    """Convert numbers, timestamps or durations. A null becomes NaN or NaT."""
    arrow_type = array.type
    if pa.types.is_timestamp(arrow_type) or pa.types.is_duration(arrow_type):
        dtype = np.dtype(f"{'M' if pa.types.is_timestamp(arrow_type) else 'm'}8[{arrow_type.unit}]")
    else:
        integer_code = "i" if pa.types.is_signed_integer(arrow_type) else "u"
        code = "f" if pa.types.is_floating(arrow_type) else integer_code
        dtype = np.dtype(f"{code}{arrow_type.bit_width // 8}")
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()
    values = np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)
    if not array.null_count:
        return values
    bits = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    null = np.array("NaT", dtype) if dtype.kind in "mM" else np.nan
    return np.where(bits[array.offset : array.offset + len(array)], values, null)


def to_arrow(cells: Sequence[str]) -> pa.Array:
    encoded = [cell.strip().encode(errors="replace") for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = map(pa.py_buffer, (offsets, b"".join(encoded)))
    return pa.StringArray.from_buffers(len(cells), *buffers)


def encode_cells(cells: pa.Array) -> tuple[list[str], Array]:
    """Return the distinct texts of `cells`, and each cell's index into them."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    texts = [(text or "").strip() for text in encoded.dictionary.to_pylist()]
    return texts, to_numpy(encoded.indices)
