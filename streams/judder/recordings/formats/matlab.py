"""MATLAB files up to version 7, through SciPy, one variable at a time. Version 7.3 is HDF5."""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any, NoReturn

import numpy as np
from scipy.io.matlab import MatlabOpaque, loadmat, matfile_version, varmats_from_mat, whosmat

from judder.errors import InputError
from judder.recordings.columns import Contents
from judder.recordings.formats import ReadRequest
from judder.recordings.formats.arrays import store_array
from judder.recordings.formats.trees import NodePath, Tree, can_hold_samples
from judder.records.limits import MIN_SAMPLES

FORMAT_NAME = "a MATLAB file"


def read(request: ReadRequest) -> Contents:
    tree = Tree()

    def visit(path: NodePath, value: object) -> None:
        if isinstance(value, MatlabOpaque):
            tree.add_array(path, _reject_object)
        elif not isinstance(value, np.ndarray):
            return
        elif _has_sample_cells(value):
            cells = np.array([cell.item() if cell.size else "" for cell in value.flat], str)
            tree.add_array(path, lambda: store_array(cells.reshape(value.shape), request))
        elif value.dtype.names or value.dtype.hasobject:
            for number, item in enumerate(value.ravel(order="F"), 1):
                item_path = (*path[:-1], f"{path[-1]} {number}") if value.size > 1 else path
                if not value.dtype.names:
                    visit(item_path, item)
                for field in value.dtype.names or ():
                    visit((*item_path, field), item[field])
        elif can_hold_samples(value.shape, value.dtype):
            tree.add_array(path, lambda: store_array(value, request))
        else:
            tree.add_attributes(path[:-1], {path[-1]: value})

    with request.path.open("rb") as file:
        for name, value in _iter_variables(file, tree.notes):
            visit((name,), value)
    return tree.build_contents()


def _iter_variables(file: IO[bytes], notes: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield the last copy of each variable, since `save -append` leaves the older copies."""
    with warnings.catch_warnings(action="error"):  # about a number format that it cannot read
        listing = whosmat(file)
    kinds, counts = {name: kind for name, _, kind in listing}, Counter(name for name, *_ in listing)
    duplicates = [name for name, count in counts.items() if count > 1 and kinds[name] != "opaque"]
    notes += [f"the file repeats {name}; the last copy is read" for name in duplicates]
    is_split = duplicates and matfile_version(file)[0] > 0
    parts = dict(varmats_from_mat(file)) if is_split else {}
    with warnings.catch_warnings(action="ignore"):
        # Finding a variable by name scans the file, so many variables are loaded together.
        variables = loadmat(file) if len(kinds) > 100 else {}
        for name, kind in kinds.items():
            if kind != "logical" and not name.startswith("__"):
                source = variables or loadmat(parts.get(name, file), variable_names=[name])
                yield name, source.get(name)


def _has_sample_cells(value: np.ndarray) -> bool:
    """Return whether `value` is a cell array with one sample in each cell."""
    is_long = value.dtype.kind == "O" and max(value.shape, default=0) >= MIN_SAMPLES
    return is_long and all(
        isinstance(cell, np.ndarray) and cell.size <= 1 and cell.dtype.kind in "fiuU"
        for cell in value.flat
    )


def _reject_object() -> NoReturn:
    cause = "only MATLAB can read its tables, timetables and other objects"
    raise InputError(cause, "Save numeric arrays, or use writetable.")
