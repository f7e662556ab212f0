import os

import numpy as np
import pytest

from judder.errors import InputError
from judder.recordings import InputOptions, read_signals
from judder.records.plant import parse_plant
from judder.records.times import HOUR, MINUTE, SECOND, parse_time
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

START = parse_time("2024-03-05T08:00:00Z")
TENTH = SECOND // 10


@pytest.fixture
def save(tmp_path):
    def save(name, array=X, modified=START):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if name.endswith(".npy"):
            np.save(path, array)
        else:
            write_text(path, array if isinstance(array, list) else format_rows(array))
        os.utime(path, ns=(modified, modified))
        return path

    return save


def get_offsets(chunks, unit=TENTH):
    return [(chunk.time - START) / unit for chunk in chunks]


@pytest.mark.parametrize(
    ("options", "window"),
    [
        ({}, 4096),
        ({"rpm": 6000}, 4096),
        ({"rpm": 1500}, 8192),
        ({"rpm": 1}, 131_072),
        ({"plant": parse_plant("[machines.a]\nrpm = 600")}, 32_768),
        ({"rpm": 600, "model_window": 2560}, 2560),
        ({"rpm": 600, "model_window": 2560, "window": 1000}, 1000),
    ],
)
def test_default_window_is_the_models_or_spans_twenty_revolutions(save, options, window):
    chunks, _ = read_files(save("a.npy", np.tile(X, 50)), rate=RATE, **options)
    assert [chunk.length for chunk in chunks] == [window] * (150_000 // window)


def test_with_no_clock_the_recording_ends_when_the_file_was_modified(save):
    chunks, _ = read_files(save("pump.npy"), rate=RATE, window=1000)
    assert get_offsets(chunks) == [-3, -2, -1]
    assert (chunks[0].machine, chunks[0].sensor, chunks[0].unit) == ("pump", "sensor", "raw")


def test_paths_of_one_machine_follow_each_other_in_the_order_given(save):
    paths = save("b.npy", Y, START + HOUR), save("a.csv")
    chunks, _ = read_files(*paths, rate=RATE, window=1000, machine="m")
    assert get_offsets(chunks) == [-6, -5, -4, -3, -2, -1]
    assert np.array_equal(join_samples(chunks), np.r_[Y, X])


def test_files_keep_their_own_clocks_unless_that_breaks_the_order_given(save):
    early, late = (
        save(name, ["t,x", *format_rows((START / 1e9 + delay + TIME).round(4), X)])
        for name, delay in (("early.csv", 0), ("late.csv", 60))
    )
    assert get_offsets(read_files(early, late, machine="m")[0]) == [0, 600]
    assert get_offsets(read_files(early, late, machine="m", start=START + TENTH)[0]) == [1, 601]
    chunks, notes = read_files(late, early, machine="m")
    assert get_offsets(chunks) == [600, 603]
    assert "early.csv: its time is not after the previous file" in notes


def test_each_path_is_a_machine_and_all_are_interleaved_by_time(save):
    paths = save("good/run.npy"), save("bad/run.npy", Y, START + TENTH // 2), save("c.npy")
    chunks, _ = read_files(*paths, rate=RATE, window=1000)
    assert [chunk.machine for chunk in chunks] == ["good/run", "c", "bad/run"] * 3
    assert get_offsets(chunks) == sorted(get_offsets(chunks))


def test_no_window_spans_a_gap(save):
    path = save("a.csv", ["Time (s),x", *format_rows(TIME + 60 * (TIME >= 0.15), X)])
    chunks, notes = read_files(path, window=1000, start=START)
    assert get_offsets(chunks) == [0, 601.5]
    assert np.array_equal(join_samples(chunks[1:]), X[1500:2500])
    assert "1 gap, 60 s in all" in notes


@pytest.mark.parametrize(
    "names",
    [
        ["2024.03.05.08.00.00", "2024.03.05.08.10.00"],
        ["b_20240305_080000.csv", "a_20240305_081000.csv"],
        ["2024-03-05T08-00-00Z.npy", "2024-03-05T08-10-00Z.npy"],
        ["1709625600.npy", "1709626200.npy"],
    ],
)
def test_snapshots_are_timed_by_their_names(save, tmp_path, names):
    for name, values in zip(names, (X, Y), strict=True):
        save(f"rig/{name}", np.tile(values, 2), modified=0)
    save("rig/README.txt", ["Two snapshots"])
    chunks, _ = read_files(tmp_path / "rig", rate=RATE)
    assert [(chunk.machine, chunk.length) for chunk in chunks] == [("rig", 6000)] * 2
    assert get_offsets(chunks, MINUTE) == [0, 10]
    assert np.array_equal(join_samples(chunks[1:])[:3000], Y)


def test_snapshots_timed_by_every_are_in_natural_order_and_a_bad_one_is_named(save, tmp_path):
    for number in (1, 2, 10):
        save(f"rig/{number}.csv", X * number)
    save("rig/3.csv", ["nothing here"])
    save("rig/4.csv", X[:20])
    chunks, notes = read_files(tmp_path / "rig", rate=RATE, every=HOUR, start=START)
    assert get_offsets(chunks, HOUR) == [0, 1, 4]
    assert np.array_equal(join_samples(chunks), np.r_[X, X * 2, X * 10])
    assert "3.csv" in notes
    assert "4.csv" in notes


def test_snapshots_are_timed_by_hour_minute_second_columns_over_midnight(save, tmp_path):
    for number, clock in enumerate(["23,59,55", "0,0,5"]):
        save(f"rig/acc_{number}.csv", format_rows([clock] * 3000, range(0, 300_000, 100), X, Y))
    save("rig/temp_0.csv", [f"23,59,{n // 10},{n % 10},{70 + n % 7 / 10}" for n in range(600)])
    chunks, notes = read_files(tmp_path / "rig", channels=(), start=START)
    assert [(chunk.sensor, chunk.rate) for chunk in chunks] == [("ch1", RATE), ("ch2", RATE)] * 2
    assert get_offsets(chunks, SECOND) == [0, 0, 10, 10]
    assert "temp_0.csv" in notes


def test_options_override_the_file_with_a_note(save):
    path = save("a.csv", ["Time (s),x (m/s2)", *format_rows(TIME, X)])
    options = {"rate": 5000, "unit": "g", "scale": 2, "sensor": "de", "rpm": 900, "regime": "low"}
    (chunk,), notes = read_files(path, **options)
    assert {name: getattr(chunk, name) for name in options} == options
    assert "the file's m/s2" in notes
    assert "the file's 10,000 Hz" in notes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"channels": ("z",)}, "no channel 'z'.*x, y"),
        ({"channels": ("t",)}, "time column"),
        ({"sensor": "de"}, "--channel"),
        ({"window": 5000}, "smaller --window"),
        ({"window": 100}, "--window must be"),
        ({"every": SECOND // 100}, "longer than --every"),
        ({"start": 0}, "between 2000 and 2200"),
        ({"rate": float("nan")}, "--rate"),
        ({"unit": "V"}, "--unit"),
    ],
)
def test_invalid_option_is_rejected(save, options, cause):
    with pytest.raises(InputError, match=cause):
        read_files(save("a.csv", ["t,x,y", *format_rows(TIME, X, Y)]), **options)


def test_signal_is_the_longest_continuous_segment_in_the_result_unit(save):
    values = np.where(np.arange(3000) == 400, np.nan, X)
    (signal,), notes = read_signals(save("a.npy", values), InputOptions(rate=RATE, unit="mg"))
    assert signal.unit == "g"
    assert signal.samples == pytest.approx(X[401:] / 1000)
    assert "2,599 of the 3,000" in notes[0]
