"""Writes three bursts of one signal, each with a start time, in every container format."""

import h5py
import numpy as np
import pandas as pd
import scipy.io
from nptdms import ChannelObject, TdmsWriter

from judder.records.times import SECOND, parse_time
from tests.support.inputs.recording_files import (
    RATE,
    TIME,
    X,
    format_rows,
    write_lvm,
    write_text,
    write_uff,
)

HOURS = (8, 9, 11)
STAMPS = [f"2024-03-05T{hour:02}:00:00" for hour in HOURS]
ROWS = X.reshape(3, 1000)
BURSTS = list(zip(STAMPS, ROWS, strict=True))
EPOCHS = [parse_time(stamp) / SECOND for stamp in STAMPS]


def make_tdms_properties(start, **extra_properties):
    return {
        "wf_increment": 1 / RATE,
        "wf_start_time": np.datetime64(start, "us"),
    } | extra_properties


def write_tdms(path, segments):
    with TdmsWriter(path) as writer:
        for group, values, properties in segments:
            writer.write_segment([ChannelObject(group, "de", values, properties)])
    return path


def write_hdf5(path, name, starts=STAMPS):
    with h5py.File(path, "w") as file:
        file.attrs["fs"] = RATE
        for number, (start, values) in enumerate(zip(starts, ROWS, strict=True), 9):
            file[dataset_path := name.format(number=number, start=start)] = values
            if "{start}" not in name:
                file[dataset_path].parent.attrs["start_time"] = start
                file[dataset_path].attrs["start_time"] = start
    return path


def write_sheets(path):
    with pd.ExcelWriter(path) as book:
        for number, (start, values) in enumerate(BURSTS):
            write_hdf5_table = pd.DataFrame({"t (s)": TIME[:1000], "de": values})
            write_hdf5_table.to_excel(book, sheet_name=f"Run {number}", index=False, startrow=1)
            book.sheets[f"Run {number}"]["A1"] = f"Start time: {start}"


def write_repeated_headers(path, columns, names):
    blocks = (
        [
            f"Burst,{number}",
            f"Start time,{start}",
            "Rate,10000",
            names,
            *format_rows(*columns, values),
        ]
        for number, (start, values) in enumerate(BURSTS)
    )
    write_text(path, [line for block in blocks for line in block])


def write_hdf5_table(path):
    with h5py.File(path, "w") as file:
        file["log"] = np.array(
            list(zip(EPOCHS, ROWS, strict=True)), [("t", "f8"), ("de", "f4", 1000)]
        )
        file.attrs["fs"] = RATE


def write_parquet(path):
    frame = pd.DataFrame({"time": pd.to_datetime(STAMPS), "de": list(ROWS)})
    frame.attrs["fs"] = RATE
    frame.to_parquet(path)


BURST_WRITERS = {
    "segments.tdms": lambda path: write_tdms(
        path, [("run", values, make_tdms_properties(start)) for start, values in BURSTS]
    ),
    "offsets.tdms": lambda path: write_tdms(
        path,
        [
            ("run", values, make_tdms_properties(STAMPS[0], wf_start_offset=3600.0 * (hour - 8)))
            for hour, values in zip(HOURS, ROWS, strict=True)
        ],
    ),
    "groups.tdms": lambda path: write_tdms(
        path,
        [
            (f"Measurement {index}", values, make_tdms_properties(start))
            for index, (start, values) in enumerate(BURSTS)
        ][::-1],
    ),
    "groups.h5": lambda path: write_hdf5(path, "burst_{number}/de"),
    "counted.h5": lambda path: write_hdf5(path, "Vibration_{number}/de"),
    "datasets.h5": lambda path: write_hdf5(path, "de/capture{number}"),
    "named.h5": lambda path: write_hdf5(path, "{start}/de"),
    "epochs.h5": lambda path: write_hdf5(path, "{number}/de", EPOCHS),
    "table.h5": write_hdf5_table,
    "structs.mat": lambda path: scipy.io.savemat(
        path, {"fs": RATE, "bursts": np.array(BURSTS, [("t0", "O"), ("de", "O")])}
    ),
    "rows.mat": lambda path: scipy.io.savemat(path, {"fs": RATE, "de": ROWS, "timestamps": EPOCHS}),
    "rows.npz": lambda path: np.savez(path, fs=RATE, de=ROWS, time=np.array(STAMPS, "M8[s]")),
    "rows.parquet": write_parquet,
    "rows.csv": lambda path: write_text(path, ["fs = 10000", *format_rows(STAMPS, *ROWS.T)]),
    "sheets.xlsx": write_sheets,
    "headers.csv": lambda path: write_repeated_headers(path, [TIME[:1000]], "t (s),de"),
    "lone.csv": lambda path: write_repeated_headers(path, [], "de"),
    "sets.uff": lambda path: [
        write_uff(path, values, id3=f"05-Mar-24 {start[11:]}") for start, values in BURSTS
    ],
    "segments.lvm": lambda path: write_lvm(
        path, [(start[11:], values) for start, values in BURSTS], x_columns="One"
    ),
}
