"""Columns beside the signal that are not vibration."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import soundfile
from nptdms import ChannelObject, TdmsWriter

from judder.errors import InputError
from judder.recordings.classifier.headings import split_label
from judder.recordings.classifier.vocabulary import detect_quantity
from tests.support.inputs.recording_files import (
    RATE,
    TIME,
    X,
    Y,
    format_rows,
    join_samples,
    read_files,
    write_text,
)

ROW = np.arange(3000)
RANDOM = np.random.default_rng(2)


def save(path, columns):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(columns)
    elif path.suffix == ".tdms":
        with TdmsWriter(path) as writer:
            writer.write_segment([ChannelObject("run", *pair) for pair in columns.items()])
    elif path.suffix == ".mat":
        scipy.io.savemat(path, columns)
    elif path.suffix == ".npz":
        np.savez(path, **columns)
    elif path.suffix == ".parquet":
        pd.DataFrame(columns).to_parquet(path)
    else:
        write_text(path, ["Unit: g", ",".join(columns), *format_rows(*columns.values())])
    return path


def list_sensors(path, **options):
    return sorted({chunk.sensor for chunk in read_files(path, rate=RATE, **options)[0]})


@pytest.mark.parametrize("suffix", [".csv", ".h5", ".tdms", ".mat", ".npz", ".parquet"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("aux", ROW % 16),
        ("aux", ROW // 4 % 64),
        ("aux", ROW // 700 % 3),
        ("aux", RANDOM.integers(0, 2, 3000)),
        ("aux", 3.3 * (ROW > 2990)),
        ("overload", ROW * 0),
        ("position", ROW // 500),
        ("microphone", Y),
        ("Mic2", Y),
        ("motor_current", Y),
        ("force_x", Y),
        ("de_rms", abs(Y)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_column_is_excluded_with_a_note(tmp_path, suffix, name, values):
    chunks, notes = read_files(save(tmp_path / f"a{suffix}", {"de": X, name: values}), rate=RATE)
    assert [chunk.sensor for chunk in chunks] == ["de"]
    assert f"not read as vibration: {name}" in notes


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("nde", ROW * 0),
        ("nde", RANDOM.integers(-1, 2, 3000)),
        ("nde", RANDOM.integers(511, 515, 3000)),
        ("nde", np.sin(ROW * np.pi / 4).round(4)),
        ("z", 1.0 * (ROW > 1500)),
        ("pressure_side", Y),
        ("hammer_mill", Y),
        ("acc_force_frame", Y),
        ("Voltage_0", Y),
    ],
    ids=[
        "dead",
        "quiet",
        "quiet counts",
        "tone",
        "stuck axis",
        "location",
        "machine",
        "named acceleration",
        "volts",
    ],
)
def test_unusual_sensor_is_retained(tmp_path, name, values):
    assert list_sensors(save(tmp_path / "a.npz", {"de": X, name: values})) == sorted(["de", name])


def test_flag_that_first_rises_late_is_detected(tmp_path):
    columns = {"de": np.tile(X, 10), "aux": 1 * (np.arange(30_000) > 25_000)}
    assert list_sensors(save(tmp_path / "a.npz", columns)) == ["de"]


def test_counter_in_a_sound_file_is_excluded(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.c_[X, ROW % 32 / 32768], RATE)
    assert list_sensors(tmp_path / "a.wav") == ["ch1"]


@pytest.mark.parametrize(
    ("label", "quantity"),
    [("b (Pa)", "sound"), ("b [N]", "force"), ("b (N·m)", "torque"), ("b (A)", "current"),
     ("b (kW)", "power"), ("b (bar)", "pressure"), ("b (µT)", "magnetic field")],
)  # fmt: skip
def test_process_quantity_is_read_only_alone_or_by_name(tmp_path, label, quantity):
    path = write_text(tmp_path / "a.csv", [f"de (V),{label}", *format_rows(X, Y)])
    assert (list_sensors(path), list_sensors(path, channels=("b",))) == (["de"], ["b"])
    assert detect_quantity(*split_label(label)) == quantity
    assert list_sensors(write_text(path, [label, *format_rows(Y)])) == ["b"]


def test_phone_log_gives_only_its_accelerometer(tmp_path):
    names = [f"{prefix}{axis}" for prefix in ("gF", "w", "B") for axis in "xyz"]
    lines = [
        ",".join(["time", *names, "Azimuth", ""]),
        *format_rows(TIME, *[X, Y, Y + 1] * 3, Y, [""] * 3000),
    ]
    chunks, _ = read_files(write_text(tmp_path / "a.csv", lines))
    assert [(chunk.sensor, chunk.unit) for chunk in chunks] == [(name, "g") for name in names[:3]]


BLOCKS = X.reshape(-1, 10)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("run - Decimated Data_Level1/de", Y[:300]),
        ("small/de", X[::10]),
        ("plot/trace", BLOCKS.mean(axis=1)),
        ("b/de", np.c_[BLOCKS.min(axis=1), BLOCKS.max(axis=1)].ravel()),
    ],
)
def test_preview_is_excluded_and_the_channel_keeps_its_name(tmp_path, name, values):
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment(
            [ChannelObject(*name.split("/"), values), ChannelObject("run", "de", X)]
        )
    for path in (tmp_path / "a.tdms", save(tmp_path / "a.h5", {"run/de": X, name: values})):
        chunks, notes = read_files(path, rate=RATE)
        assert [(chunk.sensor, chunk.length) for chunk in chunks] == [("de", 3000)]
        assert "(preview)" in notes
        assert list_sensors(path, channels=("de",)) == ["de"]


def test_slower_sensor_is_not_a_preview(tmp_path):
    path = save(tmp_path / "a.h5", {"pump/de": X, "fan/de": Y[:300]})
    assert list_sensors(path) == ["fan/de", "pump/de"]


MIXED = np.c_[X[:1000], 0.4 * Y[:1000], 0.2 * X[1000:2000]].ravel()


@pytest.mark.parametrize(
    ("header", "sensor_ids"),
    [
        ([], ["S1:", "S2:", "S3:"] * 1000),
        ([], ["de", "nde", "axial"] * 1000),
        ([], RANDOM.choice(["X", "Y", "Z"], 3000)),
        ([], [1, 2, 3] * 1000),
        (["t,where,a"], ["motor", "pump", "base"] * 1000),
        (["t,sensor,a"], np.repeat(["de", "nde"], 1500)),
        (["t,node_id,a"], np.repeat([17, 4, 17], 1000)),
    ],
)
def test_rows_of_several_sensors_are_rejected(tmp_path, header, sensor_ids):
    with pytest.raises(InputError, match="several sensors"):
        read_files(write_text(tmp_path / "a.csv", header + format_rows(TIME, sensor_ids, MIXED)))


def test_rows_of_several_sensors_are_rejected_in_binary_tables(tmp_path):
    sensor_ids = np.array(["de", "nde", "ax"] * 1000)
    np.save(tmp_path / "a.npy", np.rec.fromarrays([sensor_ids, MIXED], names="at,a"))
    for path in (tmp_path / "a.npy", save(tmp_path / "a.parquet", {"at": sensor_ids, "a": MIXED})):
        with pytest.raises(InputError, match="several sensors"):
            read_files(path, rate=RATE)


@pytest.mark.parametrize(
    "cells", [["ok", "warn"] * 1500, ["LL", "LH"] * 1500, ROW % 4, ["S1"] * 3000]
)
def test_status_or_counter_is_not_a_sensor_id(tmp_path, cells):
    chunks, _ = read_files(write_text(tmp_path / "a.csv", format_rows(TIME, cells, X)))
    assert np.array_equal(join_samples(chunks), X)


def test_motion_sensor_log_with_no_units_gives_only_its_accelerometer(tmp_path):
    names = ["ax", "ay", "az", "mx", "my", "mz", "qw", "qx", "qy", "qz", "p"]
    assert list_sensors(save(tmp_path / "a.npz", dict.fromkeys(names, X))) == names[:3]


def test_switch_is_excluded_though_it_has_the_unit_of_the_rest(tmp_path):
    lines = ["de (g),in2 (g)", *format_rows(X, ROW // 500 % 2)]
    assert list_sensors(write_text(tmp_path / "a.csv", lines)) == ["de"]
