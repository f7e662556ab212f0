import numpy as np
import pandas as pd
import pytest

from judder.errors import InputError
from judder.recordings.table import rows as table_rows
from judder.records.times import SECOND
from tests.support.inputs.delimited_files import (
    BODY,
    EQUIVALENT_LAYOUTS,
    HEADER,
    STAMPS,
    START,
    map_lines,
    to_german_format,
)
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


@pytest.fixture(params=[4 << 20, 20_000], ids=["one block", "many blocks"])
def table(request, tmp_path, monkeypatch):
    monkeypatch.setattr(table_rows, "BLOCK_BYTES", request.param)
    return lambda lines, end="\n": write_text(tmp_path / "a.csv", lines, end)


def assert_clean(chunks, names=("X", "Y"), unit="g"):
    assert [(c.sensor, c.rate, c.unit) for c in chunks] == [(name, RATE, unit) for name in names]
    assert np.array_equal(join_samples(chunks), np.r_[X, Y][: 3000 * len(names)])


@pytest.mark.parametrize("form", EQUIVALENT_LAYOUTS)
def test_equivalent_layout_gives_the_same_samples(table, form):
    assert_clean(read_files(table(EQUIVALENT_LAYOUTS[form]))[0])


@pytest.mark.parametrize("end", ["\r\n", "\r", "\r\r\n"])
def test_any_line_ending_is_accepted(table, end):
    assert_clean(read_files(table([HEADER, *BODY], end))[0])


@pytest.mark.parametrize("title_lines", [[], ["Pump 7"], ["0,1,2"]])
@pytest.mark.parametrize("change", [str, to_german_format])
def test_time_column_is_detected_with_no_header(table, title_lines, change):
    assert_clean(read_files(table(map_lines(change, title_lines + BODY)))[0], ("ch1", "ch2"), "raw")


@pytest.mark.parametrize(("title_lines", "name"), [([], "sensor"), (["accel"], "accel")])
def test_one_column_with_decimal_commas_is_one_channel(table, title_lines, name):
    lines = title_lines + [f"{value:.6f}".replace(".", ",") for value in X]
    assert_clean(read_files(table(lines), rate=RATE)[0], [name], "raw")


def test_blank_line_in_a_single_column_is_noted(table):
    chunks, notes = read_files(table([*format_rows(X[:9]), "", *format_rows(X[9:]), ""]), rate=RATE)
    assert_clean(chunks, ["sensor"], "raw")
    assert "1 row(s) with no value" in notes


def test_two_columns_of_counts_are_two_channels(table):
    counts = (np.c_[X, Y] * 64 + 512).astype(int)
    chunks, _ = read_files(table(format_rows(*counts.T)), rate=RATE)
    assert np.array_equal(join_samples(chunks, "ch2"), counts[:, 1])


@pytest.mark.parametrize("mark", [",", ".", " ", "'"])
def test_thousands_separators_are_not_decimal_marks(table, mark):
    counts = (X * 6400).astype(int)
    cells = [f"{count:,}".replace(",", mark) for count in counts]
    chunks, _ = read_files(table(["a;b", *format_rows(cells, cells, delimiter=";")]), rate=RATE)
    assert np.array_equal(join_samples(chunks, "a"), counts)


@pytest.mark.parametrize(
    "setting",
    [
        "Sample rate: 10000",
        "Sampling frequency (kHz),10",
        "Sample Rate,10,kHz",
        "# fs=10000, unit=g",
        "Sample rate: 10,000 Hz",
        "dt = 0.1 ms",
    ],
)
@pytest.mark.parametrize("body", [["x,y", *format_rows(X, Y)], format_rows(X, Y), format_rows(X)])
def test_rate_is_taken_from_a_title_line(table, setting, body):
    chunks, _ = read_files(table([setting, *body]))
    assert chunks[0].rate == RATE
    assert np.array_equal(join_samples(chunks[:1]), X)


@pytest.mark.parametrize(
    ("label", "unit", "scale"),
    [
        ("a (m/s^2)", "m/s2", 1),
        ("a [m/s²]", "m/s2", 1),
        ("a (m s-2)", "m/s2", 1),
        ("accel_x_mps2", "m/s2", 1),
        ("a (mm/s²)", "m/s2", 1e-3),
        ("Accel X (G)", "g", 1),
        ("a (mg)", "mg", 1),
        ("vel_mm_s", "mm/s", 1),
        ("v (m/s)", "mm/s", 1e3),
        ("v (in/sec)", "in/s", 1),
        ("a (mV)", "raw", 1),
        ("a (mV/g)", "raw", 1),
        ("Pump (left)", "raw", 1),
    ],
)
def test_unit_is_taken_from_the_header(table, label, unit, scale):
    (chunk,), _ = read_files(table([label, *format_rows(X)]), rate=RATE)
    assert (chunk.unit, chunk.scale) == (unit, scale)


def test_lettered_channel_g_is_not_a_unit(table):
    chunks, _ = read_files(table(["sensor_f,sensor_g", *format_rows(X, Y)]), rate=RATE)
    assert [chunk.unit for chunk in chunks] == ["raw", "raw"]


@pytest.mark.parametrize(
    ("label", "values"),
    [
        ("", np.arange(3000)),
        ("n", np.arange(3000) % 256),
        ("Sample", np.arange(3000) + 10**6),
        ("micros", np.arange(3000) * 100),
        ("RPM", 1480 + Y * 20),
        ("Motor speed", 1480 + Y * 20),
        ("n [1/min]", 1480 + Y * 20),
        ("Tacho (V)", np.arange(3000) % 400 < 5),
        ("Temp", 40 + Y),
        ("label", np.arange(3000) > 1000),
    ],
)
def test_time_counter_and_speed_are_never_vibration(table, label, values):
    chunks, _ = read_files(table([f"{label},x", *format_rows(values * 1, X)]), rate=RATE)
    assert [chunk.sensor for chunk in chunks] == ["x"]


@pytest.mark.parametrize("label", ["DE_time", "1797rpm", "Sensor No 2", "high_speed_shaft", "S"])
def test_waveform_is_not_excluded_by_a_term_in_its_name(table, label):
    chunks, _ = read_files(table([f"{label},x", *format_rows(Y, X)]), rate=RATE)
    assert [chunk.sensor for chunk in chunks] == [label, "x"]


def test_only_columns_with_a_vibration_unit_are_channels_and_speed_is_attached(table):
    lines = [
        "Force (N),a (g),CI,Speed (rpm),T (°C)",
        *format_rows(Y, X, Y, TIME * 1000, Y * 0 + 41),
    ]
    chunks, notes = read_files(table(lines), rate=RATE, window=1000)
    assert [(c.sensor, round(c.rpm), c.temperature) for c in chunks] == [
        ("a", rpm, 41) for rpm in (50, 150, 250)
    ]
    assert "Force (N), CI" in notes
    assert read_files(table(lines), rate=RATE, channels=("ci",))[0][0].sensor == "CI"


@pytest.mark.parametrize(
    "cells",
    [
        STAMPS.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        (STAMPS + pd.Timedelta("2h")).strftime("%Y-%m-%d %H:%M:%S.%f+02:00"),
        STAMPS.strftime("%d.%m.%Y %H:%M:%S,%f"),
        STAMPS.strftime("%m/%d/%Y %I:%M:%S.%f %p"),
        STAMPS.strftime("%d-%b-%Y %H:%M:%S.%f"),
        STAMPS.strftime("%Y/%m/%d %H:%M:%S"),
        [f"{START / 1e9 + n / 1000:.3f}" for n in range(3000)],
        range(START // 10**6, START // 10**6 + 3000),
        range(START, START + 3 * SECOND, 10**6),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_rate_and_start_come_from_timestamps(table, cells):
    (chunk,), _ = read_files(table(["timestamp;x", *format_rows(cells, X, delimiter=";")]))
    assert (chunk.rate, chunk.time) == (1000, START)


@pytest.mark.parametrize("date", ["%d/%m/%Y", "45366"])
def test_date_and_time_may_be_two_columns(table, date):
    cells = STAMPS.strftime(f"{date},%H:%M:%S.%f")
    (chunk,), _ = read_files(table(["Date,Time,x", *format_rows(cells, X), "Total,,12.5"]))
    assert (chunk.rate, chunk.time, chunk.length) == (1000, START, 3000)


def test_ambiguous_date_requires_start(table):
    path = table(["when,x", *format_rows(STAMPS.strftime("05/03/2024 %H:%M:%S.%f"), X)])
    with pytest.raises(InputError, match=r"05/03/2024.*--start"):
        read_files(path)
    assert read_files(path, start=START)[0][0].time == START


@pytest.mark.parametrize("cell", ["", " ", "NaN", "#DIV/0!", "OVER 1.5", "inf"])
@pytest.mark.parametrize("row", [0, 1500, 2999])
def test_window_with_an_empty_cell_is_skipped_and_counted(table, cell, row):
    body = BODY.copy()
    body[row] = f"{TIME[row]},{cell},{Y[row]}"
    chunks, notes = read_files(table([HEADER, *body]), window=500)
    assert np.array_equal(
        join_samples(chunks, "X"), np.delete(X.reshape(6, -1), row // 500, 0).ravel()
    )
    assert np.array_equal(join_samples(chunks, "Y"), Y)
    assert "1 window was skipped in X" in notes


@pytest.mark.parametrize("line", ["0.15,0.5", "0.15,0.5,0.5,0.5"])
def test_malformed_row_is_empty_in_every_column(table, line):
    chunks, notes = read_files(table([HEADER, *BODY[:1500], line, *BODY[1501:]]), window=500)
    assert len(chunks) == 10
    assert line in notes


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["Frequency (Hz),Amplitude (g)", *format_rows(TIME * 1e4, abs(X))], "spectrum"),
        (["f,dB", *format_rows(TIME * 1e3, X)], "spectrum"),
        (["x,y", *format_rows(X, Y)], "sample rate.*--rate"),
        (["time,x", *format_rows(range(0, 6000, 2), X)], "500 Hz in milliseconds.*--rate"),
        (["time,x", *format_rows(np.arange(3000) * 0.05, X)], "no unit.*--rate"),
        (["Time (min),x", *format_rows(range(3000), X)], "trend"),
        (["Sample rate: 5000", HEADER, *BODY], "5,000 Hz.*10,000 Hz.*--rate"),
        ([HEADER, *reversed(BODY)], "backwards"),
        (["t,sensor,value", *format_rows(TIME, "ab" * 1500, X)], "several sensors"),
        (["t,channel,value", *format_rows(TIME, [1, 2] * 1500, X)], "several sensors"),
        (["x,y", *(line.replace(".", ",") for line in format_rows(X, Y))], "commas both"),
        (["t,rpm", *format_rows(TIME, X + 1480)], "no column of vibration"),
        ([HEADER], "no rows of numbers"),
    ],
)
def test_invalid_table_is_rejected_with_the_cause(table, lines, cause):
    with pytest.raises(InputError, match=cause):
        read_files(table(lines))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_encoding_is_detected(tmp_path, encoding):
    (tmp_path / "a.csv").write_text("\n".join(["t (s),Lüfter (m/s²),b (m/s²)", *BODY]), encoding)
    assert_clean(read_files(tmp_path / "a.csv")[0], ["Lüfter", "b"], "m/s2")


@pytest.mark.parametrize("name", ["Δa", "a−b"])
def test_utf_8_with_few_symbols_is_not_taken_for_windows_1252(tmp_path, name):
    path = write_text(tmp_path / "a.csv", [f"t (s),{name} (µg)", *format_rows(TIME, X)])
    assert [(chunk.sensor, chunk.unit) for chunk in read_files(path)[0]] == [(name, "mg")]


def test_other_encoding_is_read_with_the_option(tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(["t (s),Насос (g),b (g)", *BODY]), "cp1251")
    assert_clean(read_files(tmp_path / "a.csv", encoding="cp1251")[0], ["Насос", "b"])
    assert "--encoding" in read_files(tmp_path / "a.csv", encoding="utf-8")[1]
    with pytest.raises(InputError, match="--encoding 'klingon'"):
        read_files(tmp_path / "a.csv", encoding="klingon")


@pytest.mark.parametrize("cell", ["1e308", f"14:00:00{' ' * 3000}x", "\x1f"])
@pytest.mark.parametrize("delimiter", ", ")
def test_damaged_time_cell_affects_at_most_its_window(table, cell, delimiter):
    body = format_rows(TIME, X, delimiter=delimiter)
    body[1500] = cell if cell == "\x1f" else f"{cell}{delimiter}0.5"
    assert len(read_files(table([f"t{delimiter}x", *body]), window=1000)[0]) >= 2


def format_dated_rows(first):
    times = np.datetime64("2026-03-01T08:00") + np.arange(len(X)) * np.timedelta64(100, "us")
    return [f"{first},{X[0]},{Y[0]}", *format_rows(times, X, Y)[1:]]


@pytest.mark.parametrize("word", ["ERR", "start", "abc"])
def test_text_in_the_first_time_cell_loses_no_sample(table, word):
    chunks, notes = read_files(table([HEADER, f"{word},{X[0]},{Y[0]}", *BODY[1:]]), window=500)
    assert np.array_equal(join_samples(chunks, "X"), X)
    assert f"the first row, '{word}," in notes


def test_first_row_without_a_time_is_dated_by_the_next(table):
    chunks, _ = read_files(table([HEADER, *format_dated_rows("error")]), window=500)
    assert np.array_equal(join_samples(chunks, "X"), X)
    assert chunks[0].time == 1_772_352_000 * 10**9


def test_ambiguous_setting_or_first_sample_is_noted(table):
    chunks, notes = read_files(table([HEADER, *format_dated_rows("offset")]), window=500)
    assert np.array_equal(join_samples(chunks, "X"), X[1:2501])
    assert "is taken for a setting" in notes


def test_setting_above_a_zero_time_is_not_a_sample(table):
    chunks, notes = read_files(table([HEADER, "offset,0.01,0.02", *BODY]), window=500)
    assert np.array_equal(join_samples(chunks, "X"), X)
    assert "offset" not in notes


@pytest.mark.parametrize(
    ("delimiter", "mark", "label"), [(",", ".", ""), (";", ",", '"run a";'), (" ", ".", "")]
)
def test_wide_rows_are_snapshots_and_an_empty_cell_skips_one(table, delimiter, mark, label):
    rows = np.random.default_rng(0).choice(X, (6, 6000))
    cells = rows.astype(str)
    cells[4, 77] = "NaN"
    lines = [label + delimiter.join(row).replace(".", mark) for row in cells]
    chunks, notes = read_files(table(lines), rate=RATE, every=10**10)
    assert np.array_equal(join_samples(chunks), np.delete(rows, 4, 0).ravel())
    assert "1 window was skipped" in notes
