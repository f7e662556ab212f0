"""General rules for waveforms: time columns, rates, signs, flags, units and zones."""

import h5py
import numpy as np
import pandas as pd
import pytest

from judder.errors import InputError
from judder.recordings import InputOptions
from judder.recordings.inspection import inspect_recording
from judder.recordings.trends import read_trends
from judder.records.chunk import Chunk
from judder.records.times import parse_time
from judder.reports.waveforms import write_waveforms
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
START = parse_time("2026-07-14T06:00:00Z")
LOCAL_TIMES = pd.Timestamp("2026-07-14 08:00") + pd.to_timedelta(ROW, "ms")


@pytest.fixture
def read_table(tmp_path):
    def read(header, *columns, **options):
        lines = [*header.split("\n"), *format_rows(*columns)]
        return read_files(write_text(tmp_path / "a.csv", lines), **options)

    return read


def pad_cells(values):
    return [*values, *[""] * (3000 - len(values))]


def assert_channels(chunks, **expected):
    """Assert each sensor's rate and samples."""
    assert {chunk.sensor: chunk.rate for chunk in chunks} == {k: v[0] for k, v in expected.items()}
    for sensor, (_, samples) in expected.items():
        assert join_samples(chunks, sensor) == pytest.approx(samples, abs=1e-6)


@pytest.mark.parametrize("length", [3000, 1200])
@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("t (s),de (g),t (s),nde (g)", (0, 1, 2, 3)),
        ("de (g),t (s),nde (g),t (s)", (1, 0, 3, 2)),
        ("X [s],de (g),X [s],nde (g)", (0, 1, 2, 3)),
        ("nde time (s),de time (s),de (g),nde (g)", (2, 0, 1, 3)),
    ],
)
def test_each_channel_uses_its_own_time_column(read_table, header, order, length):
    columns = [TIME, X, pad_cells(ROW[:length] / 4000), pad_cells(Y[:length])]
    chunks, notes = read_table(header, *(columns[index] for index in order))
    assert_channels(chunks, de=(RATE, X), nde=(4000, Y[:length]))
    assert not notes


def test_time_arrays_are_matched_by_name_in_a_container(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"de": X, "nde": Y, "time_de": TIME, "time_nde": TIME * 2})
    assert_channels(read_files(tmp_path / "a.h5")[0], de=(RATE, X), nde=(RATE / 2, Y))


def test_conflicting_time_columns_require_the_column_option(read_table):
    table = ("host (s),device (s),de (g)", TIME * 2, TIME, X)
    with pytest.raises(InputError, match="--column time=NAME"):
        read_table(*table)
    assert_channels(read_table(*table, columns=(("time", "device"),))[0], de=(RATE, X))
    with pytest.raises(InputError, match="no column 'clock'"):
        read_table(*table, columns=(("time", "clock"),))


@pytest.mark.parametrize("is_row_major", [False, True])
def test_wrapped_waveform_is_one_sensor(read_table, is_row_major):
    times, values = (a.reshape(-1, 4).T if is_row_major else a.reshape(4, -1) for a in (TIME, X))
    columns = [column for pair in zip(times, values, strict=True) for column in pair]
    chunks, _ = read_table(",".join(["Time (s),Amplitude (g)"] * 4), *columns)
    assert_channels(chunks, Amplitude=(RATE, X))


def test_wrapped_waveform_may_end_early_in_its_last_pair(read_table):
    columns = [TIME[:1600], X[:1600], pad_cells(TIME[1600:])[:1600], pad_cells(X[1600:])[:1600]]
    chunks, _ = read_table("Time (s),de (g),Time (s),de (g)", *columns)
    assert_channels(chunks, de=(RATE, X))


def test_pairs_with_equal_times_are_separate_sensors(read_table):
    chunks, _ = read_table("t (s),a (g),t (s),a (g)", TIME, X, TIME, Y)
    assert len({chunk.sensor for chunk in chunks}) == 2


@pytest.mark.parametrize("stride", [2, 5])
@pytest.mark.parametrize("has_time", [True, False])
def test_slower_channel_has_its_own_rate(read_table, stride, has_time):
    slow = np.where(ROW % stride == 1, Y.astype(str), "")
    table = ("t (s),de (g),nde (g)", TIME, X, slow) if has_time else ("de (g),nde (g)", X, slow)
    chunks, _ = read_table(*table, rate=None if has_time else RATE)
    assert_channels(chunks, de=(RATE, X), nde=(RATE / stride, Y[1::stride]))


def test_empty_channel_and_measured_rate_are_listed(read_table):
    chunks, notes = read_table("t (s),de,nde,loop (Hz)", TIME, X, [""] * 3000, RATE + Y)
    assert_channels(chunks, de=(RATE, X))
    assert "nde (empty), loop" in notes


@pytest.mark.parametrize(("bits", "scale"), [(16, 1), (12, 1), (32, 1), (16, 1 / 4096)])
def test_unsigned_samples_regain_their_sign(read_table, bits, scale):
    counts = np.rint(300 * np.sin(ROW / 9) + 200 * X).astype(np.int64)
    chunks, notes = read_table("de", counts % 2**bits * scale, rate=RATE)
    assert join_samples(chunks) == pytest.approx(counts * scale, abs=scale * 1.01 * (scale < 1))
    assert "unsigned" in notes


@pytest.mark.parametrize(
    "values",
    [
        abs(X),
        X + 1,
        (X * 640 + 32_768),
        5.0 * (ROW % 300 < 30) + abs(Y) / 10,
        abs(X) + 9 * (ROW % 400 == 0),
    ],
    ids=["rectified", "gravity", "offset binary", "pulses", "impacts"],
)
def test_positive_signal_is_not_taken_for_unsigned(read_table, values):
    assert join_samples(read_table("de", values, rate=RATE)[0]) == pytest.approx(values)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize(
    ("label", "good", "bad"),
    [("Quality", "Good", "Bad"), ("quality", 192, 0), ("valid", True, False)],
)
def test_window_with_a_bad_quality_is_skipped(tmp_path, suffix, label, good, bad):
    frame = pd.DataFrame({"t (s)": TIME, "de (g)": X, label: np.where(ROW == 1500, bad, good)})
    getattr(frame, f"to_{suffix[1:]}")(path := tmp_path / f"a{suffix}", index=False)
    assert np.array_equal(join_samples(read_files(path, window=1000)[0]), X[ROW // 1000 != 1])
    assert len(read_files(path, window=1000, columns=(("quality", ""),))[0]) == 3


def test_error_codes_are_not_samples_or_temperatures(read_table):
    samples, temperatures = np.where(ROW == 10, -9999, X), np.where(ROW % 2, 327.67, 40)
    chunks, notes = read_table("t (s),de (g),Temp (°C)", TIME, samples, temperatures, window=1000)
    assert [chunk.temperature for chunk in chunks] == [40, 40]
    assert "out of range" in notes


def test_units_in_cells_are_converted(read_table):
    cells = [f"{x * 1000} mg" if abs(x) < 0.04 else f"{x} g" for x in X]
    chunks, _ = read_table("t,de", [f"{time} s" for time in TIME], cells)
    assert_channels(chunks, de=(RATE, X))
    assert chunks[0].unit == "g"


def test_unknown_unit_is_not_replaced_by_the_files_unit(read_table):
    chunks, notes = read_table("Unit: g\nt (s),de,floor (kine),Wind (m/s)", TIME, X, Y, abs(Y) + 3)
    assert_channels(chunks, de=(RATE, X))
    assert "floor (kine), Wind" in notes


@pytest.mark.parametrize("prefix", ["09:15:02.120 -> ", "[2026-03-14 09:15:02.120] ", "[  7.25] "])
def test_terminal_timestamps_are_ignored(tmp_path, prefix):
    lines = [prefix + line for line in ["de,nde", *format_rows(X, Y)]]
    chunks, _ = read_files(write_text(tmp_path / "log.txt", lines), rate=RATE)
    assert_channels(chunks, de=(RATE, X), nde=(RATE, Y))


@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("de:{},nde:{}", ("de", "nde")),
        ("09:15:02.120 -> de = {}\tnde = {}", ("de", "nde")),
        ("I (310) imu: {},{}", ("ch1", "ch2")),
        ("Accel: {}, {}", ("ch1", "ch2")),
    ],
)
def test_labels_in_a_serial_log_lose_no_channel(tmp_path, template, names):
    lines = ["Sample rate: 10000", *map(template.format, X, Y, strict=True)]
    chunks, _ = read_files(write_text(tmp_path / "log.txt", lines))
    assert_channels(chunks, **{names[0]: (RATE, X), names[1]: (RATE, Y)})


def test_rate_column_and_too_short_channel_are_listed(read_table):
    slow = np.where(ROW % 20, "", Y.astype(str))
    chunks, notes = read_table("t (s),de,nde,fs", TIME, X, slow, RATE + Y)
    assert_channels(chunks, de=(RATE, X))
    assert "nde (too short), fs" in notes


def test_first_setting_after_a_caption_is_read(read_table):
    assert read_table("# Setup: odr = 10 kHz, range = 8 g\nde", X)[0][0].rate == RATE


@pytest.mark.parametrize("name", ["a.lvm", "a.xls"])
def test_delimited_text_is_read_under_another_extension(tmp_path, name):
    chunks, _ = read_files(write_text(tmp_path / name, format_rows(TIME, X, delimiter="\t")))
    assert_channels(chunks, sensor=(RATE, X))


def test_pauses_of_a_logger_are_named_as_the_cause(tmp_path):
    path = write_text(tmp_path / "a.csv", ["t (s),de", *format_rows(TIME + ROW // 40 * 0.01, X)])
    assert (
        "pauses split de into runs of at most 40" in inspect_recording(path, InputOptions()).error
    )
    with pytest.raises(InputError, match="pauses"):
        read_files(path)


@pytest.mark.parametrize(
    ("header", "times", "timezone"),
    [
        ("Time (UTC+02:00),de", LOCAL_TIMES, None),
        ("Time zone: Europe/Berlin\nTime,de", LOCAL_TIMES, None),
        ("Time,de", LOCAL_TIMES.strftime("%Y-%m-%d %H:%M:%S.%f CEST"), None),
        ("Time (UTC),de", LOCAL_TIMES, "Europe/Berlin"),
        ("Time,de", LOCAL_TIMES.strftime("%Y-%m-%d %H:%M:%S.%f+02:00"), "Asia/Tokyo"),
        ("Start: 2026-07-14 08:00:00\nt (s),de", TIME, "Europe/Berlin"),
        ("Start: 2026-07-14 08:00:00 CEST\nt (s),de", TIME, None),
        ("t,de", START // 10**6 + ROW, "Asia/Tokyo"),
    ],
    ids=range(8),
)
def test_zone_applies_only_to_local_times(read_table, header, times, timezone):
    assert read_table(header, times, X, timezone=timezone)[0][0].time == START


def test_zone_applies_to_file_names(tmp_path):
    for minute in (0, 1):
        np.save(tmp_path / f"2026-07-14T08-0{minute}-00.npy", X)
    assert read_files(tmp_path, rate=RATE, timezone="Europe/Berlin")[0][0].time == START


@pytest.mark.parametrize("axis", ["Frequency (Hz)", "CPM", "Orders"])
def test_dated_spectrum_is_rejected(tmp_path, axis):
    rows = format_rows(["2026-03-14 08:00:00"] * 3000, ROW / 8, abs(X))
    path = write_text(tmp_path / "a.csv", [f"Time,{axis},Velocity RMS (mm/s)", *rows])
    assert read_trends([path], InputOptions()).other_paths == [path]
    with pytest.raises(InputError, match="spectrum"):
        read_files(path)


def test_exported_waveforms_are_read_back(tmp_path):
    chunks = [
        Chunk("m", name, START, RATE, "g", values.astype("<f4").tobytes(), rpm=900, regime="low")
        for name, values in (("+X", X), ("-Y", Y))
    ]
    write_waveforms({chunk.sensor: [chunk] for chunk in chunks}, tmp_path)
    assert read_files(tmp_path, machine="m", timezone="Asia/Tokyo")[0] == chunks
