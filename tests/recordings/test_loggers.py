"""Layouts that particular loggers and public data sets use."""

import numpy as np
import pytest
import scipy.io

from judder.errors import InputError
from judder.records.times import SECOND, parse_time
from tests.support.inputs.recording_files import (
    RATE,
    TIME,
    X,
    Y,
    format_rows,
    join_samples,
    read_files,
    write_text,
    write_uff,
)

PULSES = 5.0 * (np.arange(3000) % 300 < 30) + Y / 10


def read_channels(path, **options):
    chunks, _ = read_files(path, **options)
    assert np.array_equal(join_samples(chunks[:1]), X)
    return [(chunk.sensor, chunk.rate, chunk.unit) for chunk in chunks]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            [";Title, X16", ";SampleRate, 10000,Hz", ";Headers, time,Ax", *format_rows(TIME, X)],
            [("Ax", RATE, "raw")],
        ),
        (
            format_rows(["Record Length,3000,", "Source,CH1,", *[",,"] * 2998], TIME, X),
            [("sensor", RATE, "raw")],
        ),
        (
            [
                "time,seconds_elapsed,z",
                *format_rows(range(17 * 10**17, 17 * 10**17 + 3 * 10**8, 10**5), TIME, X),
            ],
            [("z", RATE, "raw")],
        ),
        (
            ["Rig 2,Rig 2,Rig 2", "t,a,gyro", "s,g,deg/s", *format_rows(TIME, X, Y)],
            [("a", RATE, "g")],
        ),
        (
            ["X,CH1,Start,Increment,", "Sequence,Volt,-1.0e+00,1.0e-04"]
            + [f"{line}," for line in format_rows(range(3000), X)],
            [("CH1", RATE, "raw")],
        ),
        (
            ["channel names:", "ai0,ai1", "dt:", "0.000100", "data:", *format_rows(X, Y)],
            [("ai0", RATE, "raw"), ("ai1", RATE, "raw")],
        ),
        (['"Time\n(s)","de\n(g)"', *format_rows(TIME, X)], [("de", RATE, "g")]),
        (
            ["t (s),x (g),y (g),z (g),Absolute (g)", *format_rows(TIME, X, Y, Y + 1, Y + 1.1)],
            [(axis, RATE, "g") for axis in "xyz"],
        ),
        (["t (s),ax,gx,gyro_y", *format_rows(TIME, X, Y, Y)], [("ax", RATE, "raw")]),
        (
            ["Unit: g", "t (ms),de,v (mm/s),speed", *format_rows(TIME * 1000, X, Y, Y + 1480)],
            [("de", RATE, "g"), ("v", RATE, "mm/s")],
        ),
    ],
    ids=[
        *("captioned header", "oscilloscope", "phone", "two headers", "settings beside units"),
        *("values under keys", "wrapped names", "magnitude", "gyroscope", "one unit for all"),
    ],
)
def test_text_layout(tmp_path, lines, expected):
    assert read_channels(write_text(tmp_path / "a.csv", lines)) == expected


@pytest.mark.parametrize("speed", [PULSES, 1480 + Y, Y * 0 + 1797])
def test_unnamed_speed_is_excluded_unless_it_is_selected(tmp_path, speed):
    path = write_text(tmp_path / "a.csv", format_rows(X, speed))
    assert read_channels(path, rate=RATE) == [("ch1", RATE, "raw")]
    assert read_files(path, rate=RATE, channels=("ch2",))[0][0].sensor == "ch2"


@pytest.mark.parametrize(
    "other",
    [
        Y + 9.81,
        Y * 0,
        np.sin(TIME * 300),
        (9 * np.sin(TIME * 300)).clip(-1, 1),
        Y + 20.0 * (np.arange(3000) % 300 == 0),
    ],
    ids=["gravity", "dead", "tone", "clipped", "impacts"],
)
def test_unusual_unnamed_channel_is_retained(tmp_path, other):
    assert len(read_channels(write_text(tmp_path / "a.csv", format_rows(X, other)), rate=RATE)) == 2


def test_samples_in_one_row_are_one_channel(tmp_path):
    path = write_text(tmp_path / "a.csv", [",".join(map(str, X))])
    assert read_channels(path, rate=RATE) == [("sensor", RATE, "raw")]


def test_shaft_rate_is_not_the_sample_rate(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"bearing": {"sr": RATE, "gs": X, "rate": 25}})
    assert read_channels(tmp_path / "a.mat") == [("gs", RATE, "g")]


def test_structs_are_named_by_their_name_field(tmp_path):
    fields = [("Name", "O"), ("Data", "O")]
    channels = np.array([("speed", Y + 1500), ("vibration_1", X)], fields)
    scipy.io.savemat(tmp_path / "a.mat", {"run": {"X": {"Data": TIME}, "Y": channels}})
    assert read_channels(tmp_path / "a.mat") == [("vibration_1", RATE, "raw")]


@pytest.mark.parametrize("name", ["t", "time", "x"])
def test_time_array_does_not_take_the_unit_of_its_struct(tmp_path, name):
    scipy.io.savemat(tmp_path / "a.mat", {"run": {"unit": "g", "de": X, name: TIME}})
    assert read_channels(tmp_path / "a.mat") == [("de", RATE, "g")]


@pytest.mark.parametrize(
    ("title", "start"),
    [
        ("Start time: 3/13/2026 08:00:00.5", "2026-03-13T08:00:00.5Z"),
        ("Start time: 13/3/2026 8:00:00 PM", "2026-03-13T20:00:00Z"),
        ("Start time: 05.03.2026 08:00:00", "2026-03-05T08:00:00Z"),
        ("Start time: Fri Mar 13 08:00:00 2026", "2026-03-13T08:00:00Z"),
        ("Start time: March 13, 2026 8:00 AM", "2026-03-13T08:00:00Z"),
        ("Start time: 05/03/2026 08:00:00", None),
        ("Start time: 08:00:00.0000 GMT", None),
        ("Start time: 13 March 08:00:00", None),
    ],
)
def test_start_in_a_title_line(tmp_path, title, start):
    path = write_text(tmp_path / "a.csv", [title, "t (s),de", *format_rows(TIME, X)])
    assert read_files(path)[0][0].time == (
        parse_time(start) if start else path.stat().st_mtime_ns - 3 * SECOND // 10
    )


def test_start_comes_from_the_coarser_of_two_clocks(tmp_path):
    millis = 1_772_352_000_000 + np.arange(3000) // 10
    path = write_text(tmp_path / "a.csv", ["time,seconds_elapsed,z", *format_rows(millis, TIME, X)])
    assert read_files(path)[0][0].time == parse_time("2026-03-01T08:00:00Z")


def test_channel_is_selected_without_its_range(tmp_path):
    path = write_text(tmp_path / "a.csv", ["Time,X (100g),Y (100g)", *format_rows(TIME, X, Y)])
    assert read_channels(path, channels=("x",)) == [("X (100g)", RATE, "g")]
    path = write_text(tmp_path / "a.csv", ["Time,X (filtered),X", *format_rows(TIME, Y, X)])
    assert read_channels(path, channels=("X",)) == [("X", RATE, "raw")]


@pytest.mark.parametrize("row", [0, 1, 1500, 2999])
@pytest.mark.parametrize("remark", ['"start\nof run"', '"a, ""b""\r\n1,2,3\n"', '2" pipe'])
def test_remark_with_a_line_break_loses_no_sample(tmp_path, row, remark):
    remarks = [remark if index == row else "ok" for index in range(3000)]
    path = write_text(tmp_path / "a.csv", ["t (s),de (g),remark", *format_rows(TIME, X, remarks)])
    assert read_channels(path) == [("de", RATE, "g")]


@pytest.mark.parametrize(
    ("lines", "sensor"),
    [(["de (g)", "warming up"], "de"), (["de", "OVERLOAD"], "de"), (["Error"], "sensor")],
)
def test_text_in_the_first_cell_skips_its_window(tmp_path, lines, sensor):
    path = write_text(tmp_path / "a.csv", lines + format_rows(X[1:]))
    chunks, notes = read_files(path, rate=RATE, window=1000)
    assert np.array_equal(join_samples(chunks, sensor), X[1000:])
    assert "1 window was skipped" in notes


@pytest.mark.parametrize("title", ["Recorded at 10 kHz", "Pump seven, in g", "Error report 7"])
def test_name_under_a_title_is_not_a_lost_sample(tmp_path, title):
    path = write_text(tmp_path / "a.csv", [title, "de", *format_rows(X)])
    assert [sensor for sensor, *_ in read_channels(path, rate=RATE)] == ["de"]


def test_two_words_above_one_column_are_noted(tmp_path):
    _, notes = read_files(
        write_text(tmp_path / "a.csv", ["de", "oops", *format_rows(X)]), rate=RATE
    )
    assert "'de' is taken for a title, and 'oops' for the column's name" in notes


def test_labels_beside_snapshots_are_not_channel(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.tile(X, (300, 1)), y=np.arange(300) % 4)
    assert set(read_channels(tmp_path / "a.npz", rate=RATE, every=SECOND)) == {("X", RATE, "raw")}


def test_universal_file_is_known_under_any_name(tmp_path):
    write_uff(tmp_path / "a.txt")
    assert read_channels(tmp_path / "a.txt") == [("de", RATE, "g")]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["PSD (g²/Hz)", *format_rows(abs(X))], "spectrum"),
        (['{"x": [', *(f"{value}," for value in X), "0]}"], "JSON"),
    ],
)
def test_spectrum_and_json_are_rejected(tmp_path, lines, cause):
    with pytest.raises(InputError, match=cause):
        read_files(write_text(tmp_path / "a.txt", lines), rate=RATE)
