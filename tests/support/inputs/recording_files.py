"""One test signal, a writer for each file format, and helpers that read the files back."""

import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pyuff
import scipy.io
import soundfile
from nptdms import ChannelObject, TdmsWriter

from judder.recordings import InputOptions, read_chunks

RATE = 10_000
# Multiples of 1/64 below 1 are exact in every text format, and in 16-bit WAV.
SIGNAL = np.round(np.random.default_rng(0).normal(0, 0.15, (2, 3000)).clip(-0.9, 0.9) * 64) / 64
X, Y = SIGNAL
TIME = np.arange(len(X)) / RATE


def read_files(*paths, model_window=None, plant=None, **options):
    """Return the chunks of ``paths``, and the reader's notes joined into one string."""
    source = read_chunks(paths, replace(InputOptions(), **options), model_window, plant)
    return list(source), "\n".join(source.notes)


def join_samples(chunks, sensor=None):
    """Concatenate the scaled samples of one sensor, or of all chunks."""
    selected = [chunk for chunk in chunks if sensor in (None, chunk.sensor)]
    return np.concatenate(
        [np.frombuffer(chunk.samples, f"<{chunk.dtype}") * chunk.scale for chunk in selected]
    )


def format_rows(*columns, delimiter=","):
    return [delimiter.join(map(str, row)) for row in zip(*columns, strict=True)]


def write_text(path, lines, end="\n"):
    path.write_bytes((end.join(lines) + end).encode())
    return path


def write_lvm(path, segments, step="1.000000E-4", x_columns="No", separator="\t"):
    """Write a LabVIEW file. Each of ``segments`` is a time of day and an array of samples."""
    lines = [
        "LabVIEW Measurement\t",
        f"Separator\t{'Tab' if separator != ',' else 'Comma'}",
        "Decimal_Separator\t.",
        f"X_Columns\t{x_columns}",
        "***End_of_Header***\t",
    ]
    for time, values in segments:
        lines += ["\t", "Channels\t1\t", f"Samples\t{len(values)}\t", "Date\t2024/03/05\t"]
        lines += [f"Time\t{time}\t", "Y_Unit_Label\tg\t", "X_Dimension\tTime\t", "X0\t0.0\t"]
        lines += [f"Delta_X\t{step}\t", "***End_of_Header***\t\t", "X_Value\tde\tComment"]
        times = [f"{index / RATE:.6f}" * (x_columns != "No") for index in range(len(values))]
        lines += format_rows(times, values, delimiter="\t")
    return write_text(path, [line.replace("\t", separator) for line in lines], "\r\n")


def write_uff(path, values=X, binary=0, **fields):
    record = pyuff.prepare_58(
        binary=binary,
        id1="de",
        func_type=1,
        rsp_node=1,
        rsp_dir=3,
        ref_node=0,
        ref_dir=0,
        data=values,
        x=np.arange(len(values)) / RATE,
        abscissa_spacing=1,
        abscissa_spec_data_type=17,
        ordinate_spec_data_type=12,
        ordinate_axis_units_lab="g",
        orddenom_spec_data_type=0,
    )
    pyuff.UFF(str(path)).write_datasets(record | fields, "add")


def write_matlab_73(path, arrays):
    """Write a MATLAB 7.3 file: HDF5 after a header, with transposed arrays and UTF-16 text."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in arrays.items():
            is_text = isinstance(value, str)
            array = np.array([ord(char) for char in value], "u2") if is_text else value
            file[name] = np.atleast_2d(array).T
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if is_text else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_ods(path, values, extra_rows_xml=""):
    """Write an OpenDocument spreadsheet with one column of numbers."""
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    rows = "".join(f"<table:table-row>{cell(value)}</table:table-row>" for value in values)
    blank = '<table:table-row table:number-rows-repeated="1040000"><table:table-cell '
    blank += 'table:number-columns-repeated="1024"/></table:table-row>'
    table = f'<table:table table:name="run">{rows}{blank}{extra_rows_xml}</table:table>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest></manifest:manifest>")
        archive.writestr("content.xml", f"<office:spreadsheet>{table}</office:spreadsheet>")
    return path


def _write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.attrs["sample_rate"] = RATE
        file.create_dataset("rig/de", data=X, compression="gzip").attrs["units"] = "g"


def _write_tdms(path):
    with TdmsWriter(path) as writer:
        for part in np.split(X, 3):
            properties = {"wf_increment": 1 / RATE, "unit_string": "g"}
            writer.write_segment([ChannelObject("rig", "de", part, properties)])


_FRAME = pd.DataFrame({"Time (s)": TIME, "de (g)": X})
_STRUCT = {"rig": {"de": {"data": X, "unit": "g"}, "settings": {"fs": RATE}}}
# A writer of X for each file name. All but the first two include the rate, unit and channel name.
FORMATS = {
    "a.npy": lambda path: np.save(path, X),
    "a.wav": lambda path: soundfile.write(path, X, RATE),
    "a.npz": lambda path: np.savez_compressed(path, de=X, rate=RATE, unit="g"),
    "a.csv": lambda path: _FRAME.to_csv(path, index=False),
    "a.xlsx": lambda path: _FRAME.to_excel(path),
    "a.parquet": lambda path: _FRAME.to_parquet(path),
    "a.mat": lambda path: scipy.io.savemat(path, _STRUCT),
    "b.mat": lambda path: write_matlab_73(path, {"s/de": X, "s/Fs": RATE, "s/unit": "g"}),
    "a.h5": _write_hdf5,
    "a.tdms": _write_tdms,
    "a.lvm": lambda path: write_lvm(path, [("08:00:00", X)]),
    "b.lvm": lambda path: write_lvm(path, [("08:00:00", X)], x_columns="One", separator=","),
    "a.uff": write_uff,
    "b.uff": lambda path: write_uff(path, binary=1),
}
