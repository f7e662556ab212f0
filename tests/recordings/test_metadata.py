"""A name, unit, calibration, rate or start that a file declares, and numbers stored as text."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import soundfile
from nptdms import ChannelObject, TdmsWriter

from judder.errors import InputError
from judder.records.times import parse_time
from judder.records.units import UNITS
from tests.support.inputs.metadata_files import (
    MATLAB_LAYOUTS,
    NAMES,
    NUMERIC_TEXT_WRITERS,
    SI,
    TEXT_LAYOUTS,
    append_riff_chunks,
    make_lms_export,
    to_decimal_commas,
    write_workbook,
)
from tests.support.inputs.recording_files import (
    RATE,
    SIGNAL,
    TIME,
    X,
    format_rows,
    join_samples,
    read_files,
    write_matlab_73,
    write_text,
)

START = parse_time("2024-03-15T08:00:00Z")


def assert_in_g(path, names=("de", "nde"), start=None, **options):
    """Assert that the file gives X and Y in g, at RATE."""
    chunks, _ = read_files(path, **options)
    assert [(c.sensor, c.rate, UNITS[c.unit][0]) for c in chunks] == [(n, RATE, "g") for n in names]
    for chunk, values in zip(chunks, SIGNAL, strict=False):
        assert join_samples([chunk]) * UNITS[chunk.unit][1] == pytest.approx(values, abs=1e-4)
    assert start in (None, chunks[0].time)


@pytest.mark.parametrize("layout", TEXT_LAYOUTS)
def test_header_gives_names_units_rate_and_start(tmp_path, layout):
    assert_in_g(write_text(tmp_path / "a.csv", TEXT_LAYOUTS[layout]), start=START)


@pytest.mark.parametrize("label", ["X (100g)", "X [±16 g]"])
def test_range_in_a_name_gives_the_unit_unless_the_values_are_counts(tmp_path, label):
    assert_in_g(write_text(tmp_path / "a.csv", [f"Time,{label}", *format_rows(TIME, X)]), [label])
    chunks, _ = read_files(
        write_text(tmp_path / "a.csv", [f"Time,{label}", *format_rows(TIME, X * 2048)])
    )
    assert chunks[0].unit == "raw"


def test_sensitivity_is_not_applied_to_values_of_no_declared_unit(tmp_path):
    path = write_text(
        tmp_path / "a.csv", ["Sensitivity: 100 mV/g", "t (s),de", *format_rows(TIME, X)]
    )
    chunks, notes = read_files(path)
    assert (chunks[0].unit, chunks[0].scale) == ("raw", 1)
    assert "--unit g --scale 10" in notes


def test_options_replace_the_files_calibration(tmp_path):
    lines = ["Sensitivity: 100 mV/g", "t (s),de (V)", *format_rows(TIME, X / 10)]
    assert_in_g(write_text(tmp_path / "a.csv", lines), ["de"], unit="g", scale=10)


@pytest.mark.parametrize(("unit", "per_g"), [("mm/s2", 9806.65), ("in/s2", 386.0886)])
def test_unit_option_takes_every_unit_that_a_file_may_state(tmp_path, unit, per_g):
    lines = ["#time,de,nde", *format_rows(TIME + 4321.5, *SIGNAL * per_g)]
    assert_in_g(write_text(tmp_path / "a.csv", lines), unit=unit)


STAMPS = pd.Timestamp(START) + pd.to_timedelta(np.arange(3000) + 400, "ms")


@pytest.mark.parametrize(
    ("names", "seconds", "part"),
    [
        ("Date&Time,ms", STAMPS.strftime("%Y/%m/%d %H:%M:%S"), STAMPS.microsecond // 1000),
        ("Date,Time,us", STAMPS.strftime("%Y-%m-%d,%H:%M:%S"), STAMPS.microsecond),
        ("stamp,fraction", STAMPS.strftime("%Y-%m-%d %H:%M:%S"), STAMPS.microsecond // 1000),
        (
            "sec,nanosec",
            (np.arange(3000) + 400) // 1000 + START // 10**9,
            STAMPS.microsecond * 1000,
        ),
    ],
)
def test_clock_and_its_fraction_are_one_time_column(tmp_path, names, seconds, part):
    lines = [f"No.,{names},de", *format_rows(range(3000), seconds, part, X)]
    (chunk,), notes = read_files(write_text(tmp_path / "a.csv", lines))
    assert (chunk.rate, chunk.time, chunk.length) == (1000, START + 400_000_000, 3000)
    assert "gap" not in notes


@pytest.mark.parametrize("layout", MATLAB_LAYOUTS)
def test_matlab_settings_reach_their_own_channel(tmp_path, layout):
    scipy.io.savemat(tmp_path / "a.mat", MATLAB_LAYOUTS[layout])
    assert_in_g(tmp_path / "a.mat")


def test_matlab_4_and_7_3_are_described_alike(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", MATLAB_LAYOUTS["keys"], format="4")
    write_matlab_73(tmp_path / "b.mat", MATLAB_LAYOUTS["keys"])
    assert_in_g(tmp_path / "a.mat")
    assert_in_g(tmp_path / "b.mat")


def test_values_over_an_axis_in_hertz_are_a_spectrum(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"PSD": make_lms_export(X, "de", "Hz")})
    with pytest.raises(InputError, match="spectrum"):
        read_files(tmp_path / "a.mat", rate=RATE)


def test_lists_and_maps_describe_each_channel_in_other_containers(tmp_path):
    np.savez(tmp_path / "a.npz", x=SIGNAL, channels=["de", "nde"], units=["g", "g"], fs="10000")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["raw"] = (SIGNAL.T * [64, 128]).astype("i2")
        file["raw"].attrs.update(names="de, nde", counts_per_g=[64, 128])
        file.attrs["meta"] = json.dumps({"sample_rate": RATE})
    frame = pd.DataFrame({"de": X, "nde": SI[1]})
    frame.attrs = {"units": {"de": "g", "nde": "m/s2"}, "fs": RATE}
    frame.to_parquet(tmp_path / "a.parquet")
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        for number, name in enumerate(NAMES):
            properties = {"NI_ChannelName": name, "unit_string": "Volts", "wf_increment": 1 / RATE}
            properties |= {"Sensitivity": 100.0, "Sensitivity Units": "mV/g"}
            writer.write_segment(
                [ChannelObject("a", f"Dev1/ai{number}", SIGNAL[number] / 10, properties)]
            )
    for name in ("a.npz", "a.h5", "a.parquet", "a.tdms"):
        assert_in_g(tmp_path / name)


@pytest.mark.parametrize("subtype", ["PCM_24", "FLOAT"])
def test_sound_file_gives_its_calibration_tracks_and_start(tmp_path, subtype):
    soundfile.write(tmp_path / "a.wav", SI.T * [32_100, 64_321] / 2**23, RATE, subtype)
    track = "<TRACK><INTERLEAVE_INDEX>{}</INTERLEAVE_INDEX><NAME>{}</NAME></TRACK>".format
    path = append_riff_chunks(
        tmp_path / "a.wav",
        CAL1=b"333D01  004711    1004711" + b"3210064321" + b"240101   ",
        bext=bytes(320) + b"2024-03-1508:00:00" + bytes(264),
        iXML=(track(2, "nde") + track(1, "de")).encode(),
    )
    assert_in_g(path, start=START)


@pytest.mark.parametrize("name", NUMERIC_TEXT_WRITERS)
def test_samples_stored_as_text_are_read(tmp_path, name):
    NUMERIC_TEXT_WRITERS[name](tmp_path / name)
    assert np.array_equal(join_samples(read_files(tmp_path / name, rate=RATE)[0]), X)


TONE = (1.4 * np.sin(np.arange(600) / 7)).round(3)


@pytest.mark.parametrize(
    "is_text",
    [TONE != 0, np.arange(600) % 2, abs(TONE) > 1],
    ids=["all but zero", "every other", "only those like 1,234"],
)
def test_text_with_commas_among_true_numbers_has_no_thousands(tmp_path, is_text):
    cells = [f"{x:.3f}".replace(".", ",") if t else x for x, t in zip(TONE, is_text, strict=True)]
    assert join_samples(read_files(write_workbook(tmp_path / "a.xlsx", cells))[0]) == pytest.approx(
        TONE
    )


def test_both_decimal_marks_in_a_column_of_text_are_decimal(tmp_path):
    cells = [f"{x:.3f}".replace(".", ",."[index % 2]) for index, x in enumerate(TONE)]
    path = write_text(tmp_path / "a.csv", ["t;de", *format_rows(TIME[:600], cells, delimiter=";")])
    assert join_samples(read_files(path)[0]) == pytest.approx(TONE)


def test_workbook_that_was_imported_with_the_wrong_mark_is_rejected(tmp_path):
    cells = [round(x * 1000) if abs(x) >= 1 else f"{x:.3f}" for x in TONE]
    with pytest.raises(InputError, match="takes the decimal mark for thousands"):
        read_files(write_workbook(tmp_path / "a.xlsx", cells))


def test_text_that_could_have_thousands_or_decimals_is_rejected(tmp_path):
    np.save(tmp_path / "a.npy", to_decimal_commas(f"{x + 3:.3f}" for x in TONE))
    with pytest.raises(InputError, match="decimal or thousands"):
        read_files(tmp_path / "a.npy", rate=RATE)


def test_other_decimal_mark_far_into_a_file_is_not_a_thousands_mark(tmp_path):
    cells = [
        f"{x:.3f}".replace(".", "," if 200 < index < 400 else ".") for index, x in enumerate(TONE)
    ]
    path = write_text(tmp_path / "a.csv", ["t;de", *format_rows(TIME[:600], cells, delimiter=";")])
    assert join_samples(read_files(path)[0]) == pytest.approx(TONE)


def test_millisecond_column_may_be_anywhere_and_have_decimals(tmp_path):
    stamps = pd.Timestamp(START) + pd.to_timedelta(np.arange(3000) * 500 + 350_000, "us")
    lines = format_rows(stamps.strftime("%Y-%m-%d %H:%M:%S"), X, stamps.microsecond / 1000)
    (chunk,), notes = read_files(write_text(tmp_path / "a.csv", ["Time,de,msec", *lines]))
    assert (chunk.rate, chunk.time, chunk.length, notes) == (2000, START + 350_000_000, 3000, "")
