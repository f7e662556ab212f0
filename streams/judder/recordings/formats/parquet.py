"""Parquet: a column for each channel, or a list of samples in each row."""

import json
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from judder.errors import InputError
from judder.recordings.attributes import Attributes
from judder.recordings.columns import BLOCK_LENGTH, Array, Contents, Metadata
from judder.recordings.formats import ReadRequest
from judder.recordings.formats.arrays import store_field
from judder.recordings.table.arrow import to_numpy

FORMAT_NAME = "a Parquet file"


def read(request: ReadRequest) -> Contents:
    # Arrow's default allocator reserves more memory than the guard allows.
    pa.set_memory_pool(pa.system_memory_pool())
    contents = Contents([])
    with ParquetFile(request.path, buffer_size=1 << 20, pre_buffer=False) as file:
        schema = file.schema_arrow
        attributes = _parse_attributes(schema.metadata)
        request.scratch.check_capacity(file.metadata.num_rows * len(schema))
        for index, field in enumerate(schema):
            if column := store_field(field.name, _iter_blocks(file, field), request):
                metadata = Metadata(has_offset=bool(getattr(field.type, "tz", None)) or None)
                metadata = metadata.merge(column.metadata)
                metadata = metadata.merge(_parse_attributes(field.metadata).shared)
                column.metadata = metadata.merge(attributes.resolve(field.name, index, len(schema)))
                contents.columns.append(column)
            else:
                contents.notes.append(f"the column {field.name!r} has no numbers, and is not read")
    return contents


def _parse_attributes(metadata: dict[bytes, bytes] | None) -> Attributes:
    values = {key.decode(errors="replace"): value for key, value in (metadata or {}).items()}
    values.pop("pandas", None)  # describes how pandas rebuilds the frame
    return Attributes(values | json.loads(values.pop("PANDAS_ATTRS", b"{}")))


def _iter_blocks(file: ParquetFile, field: pa.Field) -> Iterator[Array]:
    """Yield a column as numbers, times or text, and its lists as the rows of a matrix."""
    is_list = isinstance(field.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    lengths = set()
    for batch in file.iter_batches(32 if is_list else BLOCK_LENGTH, None, [field.name], False):
        cells = batch.column(0).flatten() if is_list else batch.column(0)
        cells = cells.cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells
        if not re.match("u?int|(half)?float|double|timestamp|duration", str(cells.type)):
            texts = [] if is_list or cells.type.num_fields else cells.to_pylist()
            yield np.array(["" if text is None else text for text in texts or [""]], object)
        elif is_list:
            lengths |= set(batch.column(0).value_lengths().to_pylist())
            if len(lengths) != 1 or not all(lengths):
                cause = f"the lists in the column {field.name!r} are empty or differ in length"
                raise InputError(cause, "Save one sample in each row, or lists of one length.")
            yield to_numpy(cells).reshape(len(batch), -1)
        else:
            yield to_numpy(cells)
