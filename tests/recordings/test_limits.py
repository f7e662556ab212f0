"""The guard's limits on the memory and time that reading a file may take."""

import io
import os
import re
import signal
import struct
import subprocess
import sys
import zipfile
import zlib
from functools import partial

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import soundfile

from judder.errors import InputError
from judder.recordings import guard
from tests.support.inputs.recording_files import RATE, X, join_samples, read_files, write_ods

MEGABYTE = bytes(10**6)


def build_npy_header(count):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (count,)}
    )
    return header.getvalue()


def write_archive(path, count, parts):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as compressed,
        compressed.open("de.npy", "w") as file,
    ):
        for part in (build_npy_header(count), *parts):
            file.write(part)


def write_workbook(path, change):
    """``change`` edits the XML of a sheet with a name in A1, and samples under it."""
    book = openpyxl.Workbook()
    book.active.title = "Run & test"
    for value in ("de", *X[:300]):
        book.active.append([value])
    book.save(original := io.BytesIO())
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()))
    return path


def write_extra_rows(path, rows):
    return write_workbook(path, lambda xml: xml.replace("</sheetData>", f"{rows}</sheetData>"))


def write_shared_text(path):
    rows = "".join(f'<row r="{n}"><c r="A{n}" t="s"><v>0</v></c></row>' for n in range(400, 30_000))
    with zipfile.ZipFile(write_extra_rows(path, rows), "a") as book:
        book.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 32_000}</t></si></sst>")


def write_hdf5(path, write):
    with h5py.File(path, "w") as file:
        write(file)


def add_compressed_zeros(file):
    dataset = file.create_dataset("de", (10**9,), "f8", chunks=(10**6,), compression="gzip")
    chunk = zlib.compress(MEGABYTE * 8)
    for first in range(0, 10**9, 10**6):
        dataset.id.write_direct_chunk((first,), chunk)


def add_distant_chunk(file, length=10**12, chunk=1000):
    file.create_dataset("de", (length,), "f8", chunks=(chunk,))[-1] = 1


def write_patched_matlab(path, value, offset, number):
    """Write ``value``, and overwrite the integer at ``offset`` with ``number``."""
    scipy.io.savemat(path, {"de": value})
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, offset, number)
    path.write_bytes(data)


def write_matlab_bomb(path):
    """Write a variable of 600 MB of zeros, which compresses to 600 KB."""
    scipy.io.savemat(path, {"de": X})
    data, compressor = bytearray(path.read_bytes()[:184]), zlib.compressobj()
    for offset, number in ((132, 600_000_048), (164, 75_000_000), (180, 600_000_000)):
        struct.pack_into("<I", data, offset, number)
    start = compressor.compress(data[128:]) + compressor.flush(zlib.Z_FULL_FLUSH)
    body = start + (compressor.compress(MEGABYTE) + compressor.flush(zlib.Z_FULL_FLUSH)) * 600
    path.write_bytes(data[:128] + struct.pack("<II", 15, len(body)) + body)


def write_parquet_zeros(path):
    with pq.ParquetWriter(path, pa.schema({"de": pa.float64()})) as writer:
        for _ in range(40):
            writer.write_table(pa.table({"de": np.zeros(10**6)}))


def write_parquet_page(path):
    """The first page's size, after its type, becomes 2 GB. The footer is as it was."""
    pq.write_table(pa.table({"de": X}), path, use_dictionary=False)
    data = path.read_bytes()
    path.write_bytes(data[:7] + b"\xa2\xff\xff\xff\x0f" + data[10:])


def write_flac(path):
    soundfile.write(path, X, RATE)
    data = bytearray(path.read_bytes())
    data[21] |= 7
    path.write_bytes(data)


DISTANT_ROW = (
    '<table:table-row><table:table-cell table:number-columns-repeated="900"/>{}</table:table-row>'
)
CELL = '<table:table-cell office:value-type="float" office:value="1" {}/>'
LIMIT = "unpack|limit"
CASES = {
    "claims.npz": (lambda path: write_archive(path, 10**12, [X.tobytes()]), "truncated"),
    "claims.npy": (lambda path: path.write_bytes(build_npy_header(10**12)), "truncated"),
    "zeros.npz": (lambda path: write_archive(path, 40_000_000, [MEGABYTE] * 320), "to 320 MB"),
    "corner.xlsx": (
        lambda path: write_extra_rows(
            path, '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
        ),
        "cell is XFD1048576",
    ),
    "unaddressed.xlsx": (
        lambda path: write_extra_rows(path, f'<row r="900000">{"<c/>" * 99}<c><v>1</v></c></row>'),
        "cell far from the table",
    ),
    "text.xlsx": (write_shared_text, LIMIT),
    "corner.ods": (
        lambda path: write_ods(path, X, DISTANT_ROW.format(CELL.format(""))),
        "cell far from the table|damaged",
    ),
    "zeros.h5": (lambda path: write_hdf5(path, add_compressed_zeros), "to 8,000 MB"),
    "sparse.h5": (lambda path: write_hdf5(path, add_distant_chunk), LIMIT),
    "tiny chunks.h5": (
        lambda path: write_hdf5(path, partial(add_distant_chunk, length=10**7, chunk=1)),
        f"{LIMIT}|damaged",
    ),
    "wide.csv": (lambda path: path.write_text("1," * 10**6), "over 132,000 cells"),
    "rows.csv": (lambda path: path.write_text(("0.5," * 200_000 + "\n") * 3), "over 132,000 cells"),
    "unwritten.h5": (
        lambda path: write_hdf5(path, lambda file: file.create_dataset("de", (10**12,), "f8")),
        "truncated: 0 of",
    ),
    "cells.mat": (
        lambda path: write_patched_matlab(path, np.array([X, X[:9]], object), 160, 10**9),
        LIMIT,
    ),
    "chars.mat": (lambda path: write_patched_matlab(path, "", 164, 2**31 - 1), f"{LIMIT}|damaged"),
    "type.mat": (lambda path: write_patched_matlab(path, X, 176, 999), "damaged"),
    "zeros.mat": (write_matlab_bomb, LIMIT),
    "zeros.parquet": (write_parquet_zeros, LIMIT),
    "page.parquet": (write_parquet_page, f"{LIMIT}|damaged"),
    "claims.flac": (write_flac, LIMIT),
}
# A separate process, so that its peak memory and that of its children belong to the reader.
READ_SCRIPT = """
import re, resource, sys
from judder.errors import InputError
from judder.recordings import InputOptions, read_chunks
for path in sys.argv[1:]:
    try:
        read_chunks([path], InputOptions(rate=1000))
        print("accepted")
    except InputError as error:
        print(error)
parent = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(max(parent, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_files_beyond_a_limit_are_rejected_in_bounded_memory(tmp_path):
    for name, (write, _) in CASES.items():
        write(tmp_path / name)
    command = [sys.executable, "-c", READ_SCRIPT, *CASES]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    *lines, kilobytes = result.stdout.splitlines()
    pairs = zip(lines, CASES.values(), strict=True)
    assert [line for line, (_, cause) in pairs if not re.search(cause, line)] == []
    assert int(kilobytes) < 500_000
    assert not result.stderr


def test_crash_of_a_library_is_reported():
    with pytest.raises(InputError, match="crashed"):
        guard.run_guarded(lambda: os.kill(os.getpid(), signal.SIGKILL), 1000, "a test file")


@pytest.mark.skipif(sys.platform != "linux", reason="memory is limited only on Linux")
def test_memory_limit_grows_with_the_file_size():
    def allocate():
        return np.empty(10**9, np.uint8).size

    with pytest.raises(InputError, match="memory"):
        guard.run_guarded(allocate, 1000, "a test file")
    assert guard.run_guarded(allocate, 20_000_000, "a test file") == 10**9


def test_cell_beside_the_table_is_within_the_limit(tmp_path):
    path = write_extra_rows(tmp_path / "a.xlsx", '<row r="302"><c r="HZ302"><v>1</v></c></row>')
    assert np.array_equal(join_samples(read_files(path, rate=RATE, window=300)[0]), X[:300])


def test_empty_cells_with_a_format_and_a_remark_aside_are_within_the_limit(tmp_path):
    rows = '<row r="302"><c r="Z302" t="inlineStr"><is><t>checked</t></is></c></row>'
    rows += '<row r="1048576"><c r="XFD1048576" s="0"/></row>'
    for path in (
        write_extra_rows(tmp_path / "a.xlsx", rows),
        write_ods(tmp_path / "a.ods", X[:300]),
    ):
        assert np.array_equal(join_samples(read_files(path, rate=RATE)[0]), X[:300])


def test_unpacked_size_is_limited_without_a_declared_size(tmp_path, monkeypatch):
    monkeypatch.setattr(guard, "MIN_UNPACKED_LIMIT", 10**6)
    soundfile.write(path := tmp_path / "a.flac", np.zeros(10**6), RATE)
    data = bytearray(path.read_bytes())
    data[22:26] = bytes(4)
    path.write_bytes(data)
    with pytest.raises(InputError, match="would unpack to"):
        read_files(path)


@pytest.mark.parametrize("name", ["a.h5", "a.mat", "a.npz"])
def test_number_of_arrays_is_limited(tmp_path, monkeypatch, name):
    monkeypatch.setattr(guard, "MAX_OBJECT_COUNT", 20)
    arrays = {f"a{number}": X for number in range(21)}
    write_hdf5(tmp_path / "a.h5", lambda file: file.update(arrays))
    scipy.io.savemat(tmp_path / "a.mat", arrays)
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match="over 20 arrays"):
        read_files(tmp_path / name, rate=RATE)


def test_archive_is_rejected_with_a_fix(tmp_path):
    with zipfile.ZipFile(tmp_path / "phone.zip", "w") as compressed:
        compressed.writestr("Raw Data.csv", "t,x\n0,1\n")
    with pytest.raises(InputError, match="Unzip it"):
        read_files(tmp_path / "phone.zip")


def add_text_attribute(file):
    for number in range(30):  # so that the header continues in another block
        file["de"].attrs[f"note {number}"] = number
    file["de"].attrs["remark"] = ["first", "x" * 777]


def add_text_records(file, **options):
    kind = [("gain", "f4"), ("key", h5py.string_dtype()), ("value", h5py.string_dtype())]
    file.create_dataset(
        "about", data=np.array([(1, "a", "b"), (2, "c", "x" * 777)], kind), **options
    )


TEXTS = {
    "attribute": add_text_attribute,
    "file's attribute": lambda file: file.attrs.create("remark", "x" * 777),
    "value": lambda file: file.create_dataset("remark", data="x" * 777),
    "records": add_text_records,
    "chunked records": partial(add_text_records, chunks=(1,)),
}


@pytest.mark.parametrize("user_block", [0, 512])
@pytest.mark.parametrize("where", TEXTS)
def test_hdf5_text_that_claims_more_than_the_file_is_rejected(tmp_path, where, user_block):
    with h5py.File(
        path := tmp_path / "a.h5", "w", libver="earliest", userblock_size=user_block
    ) as file:
        file["de"] = X
        TEXTS[where](file)
    assert np.array_equal(join_samples(read_files(path, rate=RATE)[0]), X)
    data = path.read_bytes()
    stored = struct.pack("<IQ", 777, data.index(b"GCOL") - user_block)
    assert data.count(stored) == 1
    path.write_bytes(data.replace(stored, b"\xff" * 6 + stored[6:]))
    with pytest.raises(InputError, match=r"damaged|limit"):
        read_files(path, rate=RATE)
