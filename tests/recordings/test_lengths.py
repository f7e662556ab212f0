"""A length in a header that disagrees with the data."""

import struct
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import soundfile

from judder.errors import InputError
from tests.support.inputs.recording_files import (
    RATE,
    SIGNAL,
    TIME,
    X,
    Y,
    format_rows,
    join_samples,
    read_files,
    write_lvm,
    write_text,
    write_uff,
)

# For each format: the chunk that declares the size of the samples, its offset and its packing.
SOUNDS = {
    "WAV": (b"data", 4, "<I"),
    "WAVEX": (b"data", 4, "<I"),
    "RF64": (b"ds64", 16, "<Q"),
    "W64": (b"data", 16, "<Q"),
    "AIFF": (b"SSND", 4, ">I"),
}
TAGS = b"LIST" + struct.pack("<I", 16) + b"INFOINAM" + struct.pack("<I", 4) + b"fan\x00"


def write_sound(path, change, kind="WAV", subtype="PCM_16", after=b""):
    """Write a file that declares the size ``change(actual_size)``."""
    soundfile.write(path, SIGNAL.T, RATE, subtype, format=kind)
    data, (name, offset, packing) = bytearray(path.read_bytes()), SOUNDS[kind]
    index = data.index(name) + offset
    struct.pack_into(packing, data, index, change(*struct.unpack_from(packing, data, index)))
    path.write_bytes(data + after)
    return path


@pytest.mark.parametrize("kind", SOUNDS)
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize(
    ("error", "note"), [(-4800, "has 3,000; all are read"), (48, "has 3,000; it is truncated")]
)
def test_sound_is_read_to_its_true_end(tmp_path, kind, subtype, error, note):
    chunks, notes = read_files(
        write_sound(tmp_path / "a.wav", lambda true: true + error, kind, subtype)
    )
    assert np.array_equal(join_samples(chunks), np.r_[X, Y])
    assert note in notes


@pytest.mark.parametrize("declared", [0, 400, 12_000, 13_000, 0xFFFF_FFFF])
@pytest.mark.parametrize("after", [b"", TAGS])
def test_tags_after_the_samples_are_not_samples(tmp_path, declared, after):
    chunks, notes = read_files(write_sound(tmp_path / "a.wav", lambda _: declared, after=after))
    assert np.array_equal(join_samples(chunks), np.r_[X, Y])
    assert bool(notes) == (declared not in (12_000, 0xFFFF_FFFF))


@pytest.mark.parametrize("after", [b"TAG" + bytes(125), b"ID3\x03\x00" + bytes(99), bytes(468)])
def test_complete_sound_with_a_foreign_tag_or_padding_has_no_note(tmp_path, after):
    chunks, notes = read_files(write_sound(tmp_path / "a.wav", int, after=after))
    assert (len(join_samples(chunks)), notes) == (6000, "")


@pytest.mark.parametrize(
    ("declared", "note"), [(0, ""), (1000, "all are read"), (9000, "truncated")]
)
def test_flac_is_decoded_to_its_end(tmp_path, declared, note):
    soundfile.write(path := tmp_path / "a.flac", X, RATE)
    data = bytearray(path.read_bytes())
    struct.pack_into(">I", data, 22, declared)
    path.write_bytes(data)
    chunks, notes = read_files(path)
    assert np.array_equal(join_samples(chunks), X)
    assert note in notes if note else not notes


def test_rows_added_to_a_numpy_file_are_read(tmp_path):
    np.save(path := tmp_path / "a.npy", SIGNAL.T[:1000].copy())
    path.write_bytes(path.read_bytes() + SIGNAL.T[1000:].tobytes())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(path, "de.npy")
    for name in ("a.npy", "a.npz"):
        chunks, notes = read_files(tmp_path / name, rate=RATE)
        assert np.array_equal(join_samples(chunks), np.r_[X, Y])
        assert "declares 2,000 values, but has 6,000" in notes


def test_arrays_saved_one_after_another_are_rejected(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, TIME)
        np.save(file, X)
    with pytest.raises(InputError, match="several arrays"):
        read_files(tmp_path / "a.npy", rate=RATE)


def test_overallocated_hdf5_dataset_ends_with_the_written_values(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("de", (10**11,), "f4", chunks=(1024,))[:3000] = X + 2
    chunks, notes = read_files(tmp_path / "a.h5", rate=RATE)
    assert np.array_equal(join_samples(chunks), X + 2)
    assert "truncated" in notes


@pytest.mark.parametrize(
    ("values", "declared", "note"),
    [
        (np.r_[X, np.zeros(1096)], 3000, "trailing zeros are skipped"),
        (X, 1000, "all are read"),
        (X, 8000, "truncated"),
    ],
)
@pytest.mark.parametrize("name", ["a.mat", "a.csv", "a.uff"])
def test_declared_sample_count_is_checked_against_the_data(tmp_path, name, values, declared, note):
    path = tmp_path / name
    if name == "a.mat":
        scipy.io.savemat(path, {"A": values, "Length": declared, "Tinterval": 1 / RATE})
    elif name == "a.csv":
        write_text(path, [f"Total data points,{declared}", "fs,10000", "de", *format_rows(values)])
    else:
        write_uff(path, values)
        path.write_text(path.read_text().replace(f"{len(values):10}", f"{declared:10}", 1))
    if name == "a.uff" and declared > len(values):
        with pytest.raises(InputError, match=note):
            read_files(path)
        return
    chunks, notes = read_files(path)
    assert np.array_equal(join_samples(chunks), X)
    assert note in notes


def test_lvm_that_ends_early_at_a_line_end_is_noted(tmp_path):
    path = write_lvm(tmp_path / "a.lvm", [("08:00:00", X)])
    write_text(path, path.read_text().splitlines()[:-1000])
    assert "3,000 samples, but has 2,000" in read_files(path)[1]


@pytest.mark.parametrize("is_compressed", [False, True])
def test_later_copy_of_a_matlab_variable_is_read(tmp_path, is_compressed):
    old, new = tmp_path / "old.mat", tmp_path / "new.mat"
    scipy.io.savemat(old, {"run": {"de": X * 0, "nde": Y}, "fs": 50}, do_compression=is_compressed)
    scipy.io.savemat(new, {"run": {"de": X}, "fs": RATE}, do_compression=is_compressed)
    old.write_bytes(old.read_bytes() + new.read_bytes()[128:])
    chunks, notes = read_files(old)
    assert np.array_equal(join_samples(chunks), X)
    assert chunks[0].rate == RATE
    assert "the last copy is read" in notes


@pytest.mark.parametrize("delimiter", ";,\t")
@pytest.mark.parametrize("columns", [(TIME, X), (X,)], ids=["with time", "alone"])
@pytest.mark.parametrize("count", [1, 3])
def test_settings_beside_the_first_samples_skip_no_window(tmp_path, delimiter, columns, count):
    lines = format_rows(*columns, delimiter=delimiter)
    lines[:count] = [f"{line}{delimiter}10000{delimiter}3000" for line in lines[:count]]
    chunks, notes = read_files(write_text(tmp_path / "a.csv", lines), rate=RATE, window=1000)
    assert np.array_equal(join_samples(chunks), X)
    assert "skipped" in notes


@pytest.mark.parametrize("title_lines", ["10000,3000,1", "10000,3000"])
def test_line_of_counts_above_the_data_is_not_a_sample(tmp_path, title_lines):
    chunks, _ = read_files(
        write_text(tmp_path / "a.csv", [title_lines, *format_rows(X, Y)]), rate=RATE
    )
    assert np.array_equal(join_samples(chunks), np.r_[X, Y])
