"""One reader for each format, with a `FORMAT_NAME` and `read(request) -> Contents`."""

import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from judder.errors import InputError
from judder.recordings.columns import Contents
from judder.recordings.guard import convert_errors, run_guarded
from judder.recordings.options import InputOptions
from judder.recordings.scratch import Scratch

# A file's first bytes select its reader, or else its extension. The default is `tabular`.
_SIGNATURES = {
    "numpy_files": rb"\x93NUMPY",
    "hdf5": rb"\x89HDF|MATLAB 7\.3",
    "matlab": rb"MATLAB 5",
    "parquet": rb"PAR1",
    "tdms": rb"TDSm",
    "sound": rb"(RIF[FX]|RF64)....WAVE|FORM....AIF[FC]|fLaC",
    "lvm": rb"\W{0,4}L\0?a\0?b\0?V\0?I\0?E\0?W\0? \0?M",
    "uff": rb"    -1 *\r?\n +(58|151|164)b?\s",
}
_EXTENSIONS = {
    "numpy_files": ".npy .npz",
    "matlab": ".mat",
    "hdf5": ".h5 .hdf5 .hdf",
    "parquet": ".parquet",
    "tdms": ".tdms",
    "sound": ".wav .w64 .flac .aif .aiff",
    "uff": ".uff .unv .uff58",
    "tabular": ".xlsx .xlsm .xlsb .xls .ods",
}
# ZIP, gzip, bzip2, xz, Zstandard, 7z and RAR.
_ARCHIVE = rb"PK\x03\x04|\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a"


class ReadRequest(NamedTuple):
    path: Path
    scratch: Scratch
    options: InputOptions
    has_snapshot_rows: bool  # whether each row of a 2-D array is one window
    reads_spectra: bool = False  # a layout that only spectra have gives them, with their axis


def detect_format(path: Path) -> str:
    """Return the name of the reader's module."""
    try:
        if path.exists() and not path.is_file():
            raise InputError("the path is not a regular file", "Save the recording to a file.")
        with path.open("rb") as file:
            head = file.read(128)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
    if not head:
        raise InputError("the file is empty")
    names = [name for name, pattern in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL)]
    names += [name for name, text in _EXTENSIONS.items() if path.suffix.lower() in text.split()]
    if not names and re.match(_ARCHIVE, head):
        raise InputError("the file is a compressed archive", "Unzip it, and give what it contains.")
    return names[0] if names else "tabular"


def read_contents(request: ReadRequest) -> Contents:
    name, size = detect_format(request.path), request.path.stat().st_size
    reader = import_module(f"{__name__}.{name}")
    read: Callable[[], Contents] = partial(reader.read, request)
    request.scratch.begin_input(size)
    # The table reader guards a workbook's library itself, and a `.npy` file is only mapped.
    if name != "tabular" and (name, request.path.suffix) != ("numpy_files", ".npy"):
        return run_guarded(read, size, reader.FORMAT_NAME)
    with convert_errors(reader.FORMAT_NAME):
        return read()
