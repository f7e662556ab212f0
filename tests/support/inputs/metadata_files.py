"""Recordings that declare their names, units, rate and start time, or store numbers as text."""

import struct

import h5py
import numpy as np
import openpyxl
import pandas as pd
import scipy.io
from nptdms import ChannelObject, TdmsWriter

from judder.records.units import STANDARD_GRAVITY
from tests.support.inputs.recording_files import RATE, SIGNAL, TIME, X, Y, format_rows, write_text

SI = SIGNAL * STANDARD_GRAVITY
BLANK = [""] * 3000


def to_decimal_commas(lines):
    return [line.replace(".", ",") for line in lines]


TEXT_LAYOUTS = {
    "a setting in each cell": [
        *("DATAFILE", "", "CHANNELS: 3", "Time  1 - default\tde\tnde", "s\tm/s²\tm/s²"),
        "\t".join(["T0 =15.03.2024 08:00:00"] * 3),
        "\t".join(["dt =0,1 ms"] * 3),
        *("Timer\tIEPE 1\tIEPE 2", "-\tfg = 200 Hz\tfg = 200 Hz", ""),
        *to_decimal_commas(format_rows(TIME, *SI, BLANK, delimiter="\t")),
    ],
    "a key above an empty column": [
        *(
            '"Model","DL850"',
            '"BlockNumber",1,1',
            '"TraceName","de","nde"',
            '"BlockSize",3000,3000',
        ),
        *('"Date",2024/03/15,2024/03/15', '"Time",08:00:00.00,08:00:00.00', '"VUnit","g","m/s2"'),
        *('"HResolution",1.0E-04,1.0E-04', '"HUnit","s","s"', "", *format_rows(BLANK, X, SI[1])),
    ],
    "a key before the columns": [
        *("Channel name;de;nde", "Unit;g;m/s2", "Sample rate;10000;10000"),
        *("Start;15.03.2024;08:00:00", *format_rows(X, SI[1], delimiter=";")),
    ],
    "a row for each channel": [
        *("Sampling,100us", "Start time,2024-03-15,08:00:00", "CH,Signal name,Range,Unit"),
        *("CH1,de,1V,g", "CH2,nde,1V,g", "Data", "No.,CH1,CH2", *format_rows(range(3000), X, Y)),
    ],
    "the channel in the key": [
        *(
            "CH1 name: de",
            "CH2 name: nde",
            "CH1 sensitivity: 100 mV/g",
            "CH2 sensitivity: 0.05 V/g",
        ),
        *("Date: 15-Mar-2024", "Time: 08:00:00", "t (s),CH1 (V),CH2 (mV)"),
        *format_rows(TIME, X / 10, Y * 50),
    ],
    "numbered channels with no row of names": [
        *("# Date: 2024-03-15", "# Time: 08:00:00", "# Channel 1: de [g]", "# Channel 2: nde [g]"),
        *format_rows(TIME, X, Y),
    ],
    "rate and unit in every row": [
        *("Recorded: 15 March 2024 08:00:00", "de,nde,unit,sample_rate"),
        *format_rows(X, Y, ["g"] * 3000, [RATE] * 3000),
    ],
    "units beside columns of text": [
        *("Start: 2024-03-15 08:00", "No.,Time,de,nde,Alarm,Out,Note", "NO.,s,g,g,A12,A34,A56"),
        *format_rows(range(3000), TIME, X, Y, ["LL,LL,LL"] * 3000),
    ],
    "counts": [
        *(";Start_time, 2024-03-15, 08:00:00.000", ";SampleRate, 10000,Hz"),
        *(";Sensitivity, 2048, counts/g", ";Time, de, nde"),
        *format_rows(TIME, *(SIGNAL * 2048).astype(int)),
    ],
    "a sensitivity for each column": [
        *("Start: 1710489600", "t,de,nde", "s,V,V", "Sensitivity (mV/g),100,10"),
        *format_rows(TIME, X / 10, Y / 100),
    ],
    "a sensitivity that was applied": [
        *("Start: 2024-03-15 08:00", "Sensitivity: 100 mV/g", "t (s),de (g),nde (g)"),
        *format_rows(TIME, X, Y),
    ],
}


def make_lms_export(values, names, axis="s"):
    def make_quantity(label, factor):
        return {"label": label, "unit_transformation": {"offset": 0, "factor": factor}}

    return {
        "x_values": {"increment": 1 / RATE, "quantity": make_quantity(axis, 1)},
        "y_values": {"values": values, "quantity": make_quantity("g", 1 / STANDARD_GRAVITY)},
        "function_record": {"name": names},
    }


NAMES = np.array(["de", "nde"], object)
MATLAB_LAYOUTS = {
    "a header for each array": {
        "File_Header": {"SampleFrequency": "10000,000000"},
        "Channel_1_Header": {"SignalName": "de", "Unit": "m/s²"},
        "Channel_1_Data": SI[0],
        "Channel_2_Header": {"SignalName": "room", "Unit": "Pa"},
        "Channel_2_Data": Y,
        "Channel_3_Header": {"SignalName": "nde", "Unit": "g"},
        "Channel_3_Data": Y,
    },
    "SI values with a unit to show": {"Signal": make_lms_export(SI.T, NAMES)},
    "the same, apart": {
        "Signal_0": make_lms_export(SI[0], "de"),
        "Signal_1": make_lms_export(SI[1], "nde"),
    },
    "lists": {"data": np.c_[X, SI[1]], "names": NAMES, "units": ["g", "m/s2"], "Tinterval": 1e-4},
    "keys": {"de": X, "nde": SI[1], "de_unit": "g", "unit_nde": "m/s2", "Fs": "10 kHz"},
    "structs": {
        "data": SIGNAL.T / [10, 20],
        "unit": "V",
        "dt": "0,0001",
        "channels": np.array(
            [("de", "100 mV/g"), ("nde", "50 mV/g")], [("name", "O"), ("sensitivity", "O")]
        ),
    },
}


def append_riff_chunks(path, **chunks):
    data = path.read_bytes()
    for name, body in chunks.items():
        data += name.encode() + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)
    path.write_bytes(data[:4] + struct.pack("<I", len(data) - 8) + data[8:])
    return path


TEXT = np.array(to_decimal_commas(f"{value:.6f}" for value in X))


def write_hdf5_text(path):
    with h5py.File(path, "w") as file:
        file["de"] = TEXT.astype(object).astype("S")


def write_tdms_text(path):
    with TdmsWriter(path) as writer:
        writer.write_segment([ChannelObject("run", "de", TEXT.tolist())])


NUMERIC_TEXT_WRITERS = {
    "a.npy": lambda path: np.save(path, TEXT),
    "a.npz": lambda path: np.savez(path, de=TEXT),
    "chars.mat": lambda path: scipy.io.savemat(path, {"de": TEXT}),
    "cells.mat": lambda path: scipy.io.savemat(path, {"de": TEXT.astype(object)}),
    "a.h5": write_hdf5_text,
    "a.tdms": write_tdms_text,
    "a.parquet": lambda path: pd.DataFrame({"de": TEXT}).to_parquet(path),
    "a.xlsx": lambda path: pd.DataFrame({"t": TIME, "de": TEXT}).to_excel(path, index=False),
    "formula.csv": lambda path: write_text(
        path, ["t;de", *(f'{t};="{x}"' for t, x in np.c_[TIME, X])]
    ),
}


def write_workbook(path, cells):
    book = openpyxl.Workbook()
    for row in [("t (s)", "de (g)"), *zip(TIME.tolist(), cells, strict=False)]:
        book.active.append(row)
    book.save(path)
    return path
