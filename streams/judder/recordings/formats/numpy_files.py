"""NumPy's `.npy` and `.npz`. Pickles are never loaded."""

import math
import shutil
import tempfile
import zipfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from judder.errors import InputError
from judder.recordings.columns import Array, Contents
from judder.recordings.formats import ReadRequest
from judder.recordings.formats.arrays import get_matrix_shape, split_matrix, store_array
from judder.recordings.formats.trees import Tree, can_hold_samples
from judder.records.limits import MIN_SAMPLES

FORMAT_NAME = "a NumPy file"


def read(request: ReadRequest) -> Contents:
    with request.path.open("rb") as file:
        if file.read(2) == b"PK" and request.path.suffix != ".npy":
            return _read_archive(request)
    notes: list[str] = []
    layout = _read_header(request.path, notes)
    if layout["dtype"].kind in "SUV":
        return Contents(store_array(_map_array(request.path, layout), request), notes)
    layout["shape"] = get_matrix_shape(layout["shape"], layout["dtype"])
    read_part = partial(_read_part, request.path, layout)
    return Contents(split_matrix(layout["shape"], read_part, request.has_snapshot_rows), notes)


def _read_archive(request: ReadRequest) -> Contents:
    tree = Tree()
    with zipfile.ZipFile(request.path) as archive, tempfile.TemporaryDirectory() as directory:
        request.scratch.check_capacity(sum(member.file_size for member in archive.infolist()))
        for index, (member, count) in enumerate(Counter(archive.namelist()).items()):
            name, path = member.removesuffix(".npy"), Path(directory, str(index))
            if count > 1:
                tree.notes.append(f"the file contains {name} {count} times; the last copy is read")
            with archive.open(member) as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
            array = _map_array(path, _read_header(path, tree.notes))
            if can_hold_samples(array.shape, array.dtype):
                tree.add_array((name,), partial(store_array, array, request))
            elif array.size < MIN_SAMPLES:
                tree.add_attributes((), {name: np.array(array.ravel())})
    return tree.build_contents()


def _map_array(path: Path, layout: dict[str, Any]) -> Array:
    if not math.prod(layout["shape"]):
        return np.empty(layout["shape"], layout["dtype"])
    return np.asarray(np.memmap(path, mode="r", **layout))


def _read_part(path: Path, layout: dict[str, Any], rows: slice, columns: slice) -> Array:
    """Map the file for each read, because the pages of a lasting map would count as memory."""
    return np.array(_map_array(path, layout)[rows, columns], order="C")


def _read_header(path: Path, notes: list[str]) -> dict[str, Any]:
    """Return the arguments for `np.memmap`, with a shape that agrees with the file's size."""
    with path.open("rb") as file:
        is_version_1 = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        (shape, is_fortran, dtype), offset = read_header(file), file.tell()
        if dtype.hasobject:
            raise InputError("the file contains pickled objects, which are unsafe", "Save numbers.")
        if min(shape, default=0) < 0 or not dtype.itemsize:
            raise ValueError(f"its header declares {shape} values of {dtype.itemsize} bytes")
        declared, actual = math.prod(shape), (path.stat().st_size - offset) // dtype.itemsize
        mismatch = f"the file declares {declared:,} values, but has {actual:,}"
        if actual < declared:
            raise InputError(f"{mismatch}, so it is truncated", "Copy it again.")
        file.seek(offset + declared * dtype.itemsize)
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            cause = "the file contains several arrays, saved one after another"
            raise InputError(cause, "Join them, or save them by name with numpy.savez.")
    if actual > declared:  # a logger may have appended rows of samples
        if is_fortran or not shape or not 0 < (width := math.prod(shape[1:])) < MIN_SAMPLES:
            raise InputError(mismatch, "Save it again.")
        shape = (actual // width, *shape[1:])
        notes.append(f"{mismatch}; all are read")
    return {"shape": shape, "dtype": dtype, "offset": offset, "order": "F" if is_fortran else "C"}
