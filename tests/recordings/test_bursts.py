"""Bursts with their own times, as segments, groups or rows."""

import h5py
import numpy as np
import pandas as pd
import pytest

from judder.errors import InputError
from judder.records.times import HOUR, parse_time
from tests.support.inputs.burst_files import (
    BURST_WRITERS,
    BURSTS,
    HOURS,
    ROWS,
    STAMPS,
    make_tdms_properties,
    write_hdf5,
    write_tdms,
)
from tests.support.inputs.recording_files import (
    RATE,
    X,
    join_samples,
    read_files,
)

START = parse_time("2024-03-05T08:00:00Z")


@pytest.mark.parametrize("name", BURST_WRITERS)
def test_bursts_form_one_sensor_and_keep_their_times(tmp_path, name):
    BURST_WRITERS[name](tmp_path / name)
    chunks, notes = read_files(tmp_path / name)
    sensor = "sensor" if name == "rows.csv" else "de"
    assert [(c.sensor, c.rate, c.time) for c in chunks] == [
        (sensor, RATE, START + (hour - 8) * HOUR) for hour in HOURS
    ]
    assert np.array_equal(join_samples(chunks), X)
    assert "3 bursts" in notes


@pytest.mark.parametrize("lag", [None, 0, 3])
def test_contiguous_segments_are_joined(tmp_path, lag):
    """The start is repeated, exact, or a few milliseconds late."""
    starts = [
        START // 1000 + (0 if lag is None else n * 100_000 + n % 2 * lag * 1000) for n in range(3)
    ]
    path = write_tdms(
        tmp_path / "a.tdms",
        [("run", v, make_tdms_properties(t)) for t, v in zip(starts, ROWS, strict=True)],
    )
    (chunk,), notes = read_files(path)
    assert (chunk.time, chunk.length, notes) == (START, 3000, "")


def test_segments_with_different_rates_are_rejected(tmp_path):
    segments = [("run", v, make_tdms_properties(t, wf_increment=v[0] + 1.5)) for t, v in BURSTS]
    with pytest.raises(InputError, match="differ in rate"):
        read_files(write_tdms(tmp_path / "a.tdms", segments))


@pytest.mark.parametrize(
    ("name", "starts"),
    [("pump {number}/de", STAMPS), ("P1{number}/de", STAMPS), ("run {number}/de", STAMPS[:1] * 3)],
)
def test_machines_and_simultaneous_groups_stay_separate(tmp_path, name, starts):
    chunks, _ = read_files(write_hdf5(tmp_path / "a.h5", name, starts))
    assert len({chunk.sensor for chunk in chunks}) == 3


def test_each_burst_keeps_its_speed_and_scale(tmp_path):
    with h5py.File(write_hdf5(tmp_path / "a.h5", "run{number}/de"), "a") as file:
        for number in (9, 10, 11):
            file[f"run{number}/de"].attrs.update(rpm=100 * number, scale_factor=number)
    chunks, _ = read_files(tmp_path / "a.h5", channels=("de",))
    assert [chunk.rpm for chunk in chunks] == [900, 1000, 1100]
    assert np.array_equal(join_samples(chunks), (ROWS * [[9], [10], [11]]).ravel())


def test_short_bursts_set_the_window_or_are_counted(tmp_path):
    lengths = zip(STAMPS, (9000, 2000, 300), strict=True)
    path = write_tdms(
        tmp_path / "a.tdms", [("run", np.resize(X, n), make_tdms_properties(t)) for t, n in lengths]
    )
    chunks, notes = read_files(path)
    assert [chunk.length for chunk in chunks] == [2000] * 5
    assert "1 burst(s) shorter than the window" in notes


def test_snapshot_table_gives_each_row_its_rate_and_speed(tmp_path):
    columns = {"time": pd.to_datetime(STAMPS), "fs": RATE, "rpm": [900, 1200, 1500]}
    pd.DataFrame(columns | {"de": list(ROWS)}).to_parquet(tmp_path / "a.parquet")
    chunks, _ = read_files(tmp_path / "a.parquet")
    assert [(chunk.rate, chunk.rpm) for chunk in chunks] == [(RATE, n) for n in columns["rpm"]]
