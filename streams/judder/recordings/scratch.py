"""A temporary file for parsed values, so that a file of any size is parsed only once."""

import io
import math
import tempfile
import weakref
from collections.abc import Iterable
from functools import partial

import numpy as np

from judder.errors import JudderError
from judder.recordings.columns import Array, Values, concatenate_values
from judder.recordings.guard import check_unpacked_size

_INSTANCES = weakref.WeakValueDictionary[int, "Scratch"]()


class Scratch:
    """One file for all columns of a run, which a forked reader appends to as well."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._input_size: float = math.inf
        self._input_offset = 0
        weakref.finalize(self, self._file.close)
        _INSTANCES[id(self)] = self

    def __reduce__(self) -> tuple[object, tuple[int]]:
        return _get_instance, (id(self),)

    def begin_input(self, file_size: int) -> None:
        """Limit the following writes to what a file of `file_size` bytes may unpack to."""
        self._input_size, self._input_offset = file_size, self._file.seek(0, io.SEEK_END)

    def check_capacity(self, byte_count: int) -> None:
        """Raise `LimitError` if writing `byte_count` more bytes would exceed the limit."""
        written_count = self._file.seek(0, io.SEEK_END) - self._input_offset
        check_unpacked_size(written_count + byte_count, self._input_size)

    def store(self, array: Array) -> Values:
        """Write a 1-D array."""
        self.check_capacity(array.nbytes)
        offset, data = self._file.tell(), np.ascontiguousarray(array).view(np.uint8).data
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            cause = f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}"
            raise JudderError(cause, "Set TMPDIR to a directory with enough space.") from None
        return Values(len(array), partial(self._read, offset, array.dtype))

    def store_blocks(self, blocks: Iterable[Array]) -> Values:
        return concatenate_values([self.store(block) for block in blocks])

    def store_table(self, blocks: Iterable[Iterable[Array]]) -> list[Values]:
        """Write blocks of rows, each of which has an array for each column."""
        parts = [list(map(self.store, block)) for block in blocks]
        return list(map(concatenate_values, zip(*parts, strict=True)))

    def _read(self, offset: int, dtype: np.dtype, start: int, end: int) -> Array:
        self._file.seek(offset + start * dtype.itemsize)
        return np.frombuffer(self._file.read((end - start) * dtype.itemsize), dtype)


def _get_instance(instance_id: int) -> Scratch:
    return _INSTANCES[instance_id]
