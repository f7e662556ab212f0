"""HDF5, and MATLAB 7.3, which is HDF5 with reversed axes and with text stored as numbers."""

import math

import h5py
import numpy as np

from judder.errors import InputError
from judder.recordings.columns import Array, Column, Contents, Values
from judder.recordings.formats import ReadRequest, arrays
from judder.recordings.formats.trees import NodePath, Tree, can_hold_samples
from judder.records.limits import MIN_SAMPLES

FORMAT_NAME = "an HDF5 file"
_MAX_DEPTH = 32
_CHUNK_CACHE_BYTES = 128 << 20  # a chunk that does not fit is decompressed again for each block


def read(request: ReadRequest) -> Contents:
    tree, addresses = Tree(), set()

    def visit(path: NodePath, item: h5py.HLObject) -> None:
        if (address := h5py.h5o.get_info(item.id).addr) in addresses or len(path) > _MAX_DEPTH:
            return
        addresses.add(address)
        keys = (key for key in item.attrs if isinstance(key, str) and not key.startswith("MATLAB_"))
        tree.add_attributes(path, {key: item.attrs[key] for key in keys})
        if isinstance(item, h5py.Group):
            if "pandas_type" in item.attrs:
                raise InputError("the file is a pandas store", "Use to_parquet or to_csv instead.")
            for name in item:
                # Links to other files are not followed, and MATLAB's cells lead into #refs#.
                if isinstance(item.get(name, getlink=True), h5py.HardLink) and name[0] != "#":
                    visit((*path, name), item[name])
        elif isinstance(item, h5py.Dataset) and item.shape is not None:
            visit_dataset(path, item)

    def visit_dataset(path: NodePath, dataset: h5py.Dataset) -> None:
        kind, dtype = dataset.attrs.get("MATLAB_class"), dataset.dtype
        has_rows = any(dtype[field].shape for field in dtype.names or ())
        is_numeric = kind not in (b"char", b"logical") and not h5py.check_ref_dtype(dtype)
        if is_numeric and (has_rows or can_hold_samples(dataset.shape, dtype)):
            tree.add_array(path, lambda: _store_dataset(dataset, request, tree.notes))
        elif dataset.external or dataset.is_virtual or _get_written_shape(dataset) != dataset.shape:
            return
        elif h5py.check_ref_dtype(dtype) is h5py.Reference:
            # Without a class, it is a field of a struct array, whose elements are numbered.
            cells, depth = np.ravel(dataset[()]), len(path) - (1 if kind or len(path) < 2 else 2)
            for number, cell in enumerate(cells, 1):
                cell_path = (*path[:depth], f"{path[depth]} {number}", *path[depth + 1 :])
                if cell:
                    visit(cell_path if len(cells) > 1 else path, dataset.file[cell])
        elif kind == b"char":
            rows = np.atleast_2d(np.asarray(dataset[()], "<u2").T)
            texts = np.array([row.tobytes().decode("utf-16-le", "replace") for row in rows])
            if len(texts) >= MIN_SAMPLES:
                tree.add_array(path, lambda: arrays.store_array(texts, request))
            else:
                tree.add_attributes(path[:-1], {path[-1]: texts})
        elif 0 < dataset.size < MIN_SAMPLES:
            tree.add_attributes(path[:-1], {path[-1]: dataset[()]})

    with h5py.File(request.path, locking=False, rdcc_nbytes=_CHUNK_CACHE_BYTES) as file:
        visit((), file)
    return tree.build_contents()


def _get_written_shape(dataset: h5py.Dataset) -> tuple[int, ...]:
    """Return the extent of the data. A recorder may allocate more than it writes."""
    if not dataset.chunks:
        return tuple(size * bool(dataset.id.get_storage_size()) for size in dataset.shape)
    offsets: list[tuple[int, ...]] = []
    dataset.id.chunk_iter(lambda chunk: offsets.append(chunk.chunk_offset))
    ends = np.max(offsets, axis=0) + dataset.chunks if offsets else 0
    return tuple(np.minimum(dataset.shape, ends).tolist())


def _store_dataset(dataset: h5py.Dataset, request: ReadRequest, notes: list[str]) -> list[Column]:
    if dataset.external or dataset.is_virtual:
        raise InputError("its samples are in other files", "Give those files.")
    shape, fields = _get_written_shape(dataset), dataset.dtype.names or ()
    if shape != dataset.shape:
        extent = f"{math.prod(shape):,} of its {math.prod(dataset.shape):,} values were written"
        if 0 in shape:
            raise InputError(f"it is truncated: {extent}", "Record it again.")
        shape = _remove_padding(dataset, shape)
        notes.append(f"{dataset.name} is truncated: at most {extent}, and those are read")
    if fields and set(fields) != {"real", "imag"} and dataset.ndim == 1:
        return arrays.store_records(Values(shape[0], lambda a, b: dataset[a:b]), request)
    if dataset.dtype.kind in "SO":
        return arrays.store_array(dataset[tuple(map(slice, shape))], request)
    order = -1 if "MATLAB_class" in dataset.attrs else 1

    def read_part(*part: slice) -> Array:
        slices = iter(part[::order])
        values = dataset[tuple(next(slices) if size > 1 or len(shape) < 3 else 0 for size in shape)]
        return np.asarray(values.T if order < 0 else values)

    sizes = arrays.get_matrix_shape(shape, np.dtype(complex) if fields else dataset.dtype)
    row_count, width = sizes[::order]
    columns = arrays.split_matrix((row_count, width), read_part, request.has_snapshot_rows)
    return arrays.store_columns(columns, request)


def _remove_padding(dataset: h5py.Dataset, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return `shape` without the fill values at the end of the last written chunk."""
    axis = next(axis for axis, size in enumerate(shape) if size < dataset.shape[axis])
    start = max(shape[axis] - dataset.chunks[axis], 0)
    index = tuple(slice(start if other == axis else 0, size) for other, size in enumerate(shape))
    tail = np.moveaxis(dataset[index], axis, 0)
    is_value = (tail != dataset.fillvalue) & (tail == tail)
    filled = np.flatnonzero(is_value.reshape(len(tail), -1).any(axis=1))
    end = start + int(filled[-1]) + 1 if len(filled) else shape[axis]
    return (*shape[:axis], end, *shape[axis + 1 :])
