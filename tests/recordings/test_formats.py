import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter

from judder.analysis.scoring import score_records
from judder.errors import InputError
from judder.pipeline.catalog import Catalog
from judder.records.times import SECOND, parse_time
from tests.support.inputs.recording_files import (
    FORMATS,
    RATE,
    SIGNAL,
    TIME,
    X,
    Y,
    join_samples,
    read_files,
    write_lvm,
    write_matlab_73,
    write_uff,
)

START = parse_time("2024-03-05T08:00:00Z")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("formats")
    for name, write in FORMATS.items():
        write(directory / name)
    return directory


def score_file(path, **options):
    chunks, _ = read_files(path, machine="m", start=START, window=500, **options)
    return [row for _, results in score_records(chunks, Catalog()) for row in results.rows]


@pytest.mark.parametrize("name", list(FORMATS)[1:])
def test_one_signal_gives_the_same_rows_in_each_format(files, name):
    expected = score_file(files / "a.npy", rate=RATE, unit="g", sensor="de")
    missing_metadata = {"unit": "g", "sensor": "de"} if name == "a.wav" else {}
    assert len(expected) == 6
    assert expected[0].rms == pytest.approx(X[:500].std(), rel=1e-5)
    assert score_file(files / name, **missing_metadata) == expected


@pytest.mark.parametrize("name", FORMATS)
def test_truncated_file_is_noted_or_rejected(files, tmp_path, name):
    data = (files / name).read_bytes()
    end = len(data) * 2 // 3
    if name.endswith(("csv", "lvm")):
        end = data.index(b"\n", end) + 3
    (tmp_path / name).write_bytes(data[:end])
    try:
        message = read_files(tmp_path / name, rate=RATE)[1]
    except InputError as error:
        message = str(error)
    assert "truncated" in message


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.csv", "a.wav", "a.lvm", "a.uff"])
def test_damaged_bytes_raise_only_input_error(files, tmp_path, name):
    data = (files / name).read_bytes()

    @settings(max_examples=30, deadline=None)
    @given(st.integers(0, 400), st.integers(0, 20), st.binary(max_size=8))
    def check(index, lost, added):
        (tmp_path / name).write_bytes(data[:index] + added + data[index + lost :])
        try:
            chunks, _ = read_files(tmp_path / name, rate=RATE)
        except InputError:
            return
        assert np.isfinite(join_samples(chunks)).all()

    check()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
@pytest.mark.parametrize("transposed", [False, True])
def test_short_axis_is_the_channels(tmp_path, order, dtype, transposed):
    np.save(tmp_path / "a.npy", np.array(SIGNAL.T if transposed else SIGNAL, dtype, order=order))
    chunks, _ = read_files(tmp_path / "a.npy", rate=RATE, window=1000)
    assert [chunk.sensor for chunk in chunks] == ["ch1", "ch2"] * 3
    assert np.array_equal(join_samples(chunks, "ch2"), Y)


@pytest.mark.parametrize("name", ["c.npy", "f.npy", "a.mat", "b.mat", "a.csv", "a.parquet"])
def test_each_row_is_a_window_with_every(tmp_path, name):
    path, rows = tmp_path / name, X.reshape(6, 500)
    {
        "c.npy": lambda: np.save(path, rows),
        "f.npy": lambda: np.save(path, np.asfortranarray(rows)),
        "a.mat": lambda: scipy.io.savemat(path, {"x": rows}),
        "b.mat": lambda: write_matlab_73(path, {"x": rows}),
        "a.csv": lambda: pd.DataFrame(rows).to_csv(path),
        "a.parquet": lambda: pd.DataFrame({"x": list(rows)}).to_parquet(path),
    }[name]()
    chunks, _ = read_files(path, rate=RATE, every=10 * SECOND, start=START)
    assert [chunk.time - START for chunk in chunks] == [n * 10 * SECOND for n in range(6)]
    assert np.array_equal(join_samples(chunks), X)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((300, 400)), "--every"),
        (np.zeros((100, 400)), "100 channels"),
        (np.zeros((3, 4, 400)), "shape"),
        (np.fft.rfft(X), "spectrum"),
        (np.array([{}] * 300), "pickled"),
        (np.array(["a"] * 300), "not numbers"),
        (np.zeros(0), "empty"),
        (X[:100], "too short"),
        (np.full(5000, np.nan), "not a finite number"),
    ],
)
def test_array_that_is_not_a_recording_is_rejected(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read_files(tmp_path / "a.npy", rate=RATE)


def test_matlab_file_of_settings_alone_is_not_a_recording(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"gain": 2.0, "limits": np.arange(5.0)})
    with pytest.raises(InputError, match="no recording"):
        read_files(tmp_path / "a.mat", rate=RATE)


@pytest.mark.parametrize("save", [scipy.io.savemat, write_matlab_73])
def test_matlab_time_and_speed_are_not_channels(tmp_path, save):
    arrays = {"t": TIME, "X097_DE_time": X, "X097_FE_time": Y, "X097RPM": 1797}
    save(tmp_path / "a.mat", arrays)
    chunks, _ = read_files(tmp_path / "a.mat")
    actual = {(chunk.sensor, chunk.rate, chunk.rpm) for chunk in chunks}
    assert actual == {("X097_DE_time", RATE, 1797), ("X097_FE_time", RATE, 1797)}


def test_matlab_struct_array_gives_each_element_its_own_rate(tmp_path):
    runs = np.array([(X, 1000), (Y, 2000)], [("vib", "O"), ("fs", "O")])
    scipy.io.savemat(tmp_path / "a.mat", {"run": runs})
    chunks, _ = read_files(tmp_path / "a.mat")
    assert {(c.sensor, c.rate) for c in chunks} == {("run 1/vib", 1000), ("run 2/vib", 2000)}


def test_hdf5_names_scale_and_start_are_used(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["counts"] = (SIGNAL.T * 64).astype("i2")
        file["counts"].attrs.update(channel_names=["de", "nde"], scale_factor=1 / 64, dt=1e-4)
        file.attrs["start_time"] = "2024-03-05T09:00:00+01:00"
        file["loop"] = file["/"]
    chunks, _ = read_files(tmp_path / "a.h5")
    assert (chunks[0].time, chunks[0].rate) == (START, RATE)
    assert np.array_equal(join_samples(chunks, "nde"), Y)


def test_hdf5_table_is_read_by_its_fields(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["log"] = np.rec.fromarrays([TIME, X], names="time,x_g")
    chunks, _ = read_files(tmp_path / "a.h5")
    assert [(chunk.sensor, chunk.rate, chunk.unit) for chunk in chunks] == [("x_g", RATE, "g")]


def test_tdms_channels_keep_their_own_rates_and_start(tmp_path):
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        for name, step in (("fast", 1e-4), ("slow", 1e-3)):
            properties = {"wf_increment": step, "wf_start_time": np.datetime64(START // 1000, "us")}
            writer.write_segment([ChannelObject("rig", name, X, properties)])
    chunks, _ = read_files(tmp_path / "a.tdms")
    assert [(chunk.rate, chunk.time) for chunk in chunks] == [(10_000, START), (1000, START)]


def test_lvm_segments_join_unless_the_recorder_paused(tmp_path):
    times = ["08:00:00", "08:00:00.1003", "08:10:00"]
    path = write_lvm(tmp_path / "a.lvm", zip(times, np.split(X, 3), strict=True))
    chunks, notes = read_files(path, window=400)
    get_offsets = [(chunk.time - START) / SECOND for chunk in chunks]
    assert get_offsets == pytest.approx([0, 0.04, 0.08, 0.12, 0.16, 600, 600.04])
    assert "2 bursts" in notes


@pytest.mark.parametrize(("step", "rate"), [("0.000977", 1024), ("0.000039", 25_600)])
def test_lvm_rounded_step_gives_the_loggers_rate(tmp_path, step, rate):
    assert read_files(write_lvm(tmp_path / "a.lvm", [("08:00:00", X)], step))[0][0].rate == rate


def test_uff_spectrum_is_rejected_or_skipped(tmp_path):
    path = tmp_path / "a.uff"
    write_uff(path, np.abs(X), func_type=9, abscissa_spec_data_type=18, id1="PSD")
    with pytest.raises(InputError, match="spectrum, not a waveform"):
        read_files(path)
    write_uff(path)
    chunks, notes = read_files(path)
    assert [chunk.sensor for chunk in chunks] == ["de"]
    assert "PSD" in notes


def test_workbook_is_read_past_a_cover_sheet_and_a_title(tmp_path):
    stamps = pd.Timestamp("2024-03-05") + pd.to_timedelta(np.arange(3000) * 2, "ms")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Report": ["Pump 7"]}).to_excel(book, sheet_name="About", index=False)
        frame = pd.DataFrame({"When": stamps, "v [mm/s]": X})
        frame.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "Route 4, March"
    (chunk,), notes = read_files(tmp_path / "a.xlsx")
    assert (chunk.sensor, chunk.rate, chunk.unit) == ("v", 500, "mm/s")
    assert chunk.time == parse_time("2024-03-05")
    assert np.array_equal(join_samples([chunk]), X)
    assert "About" in notes


def test_parquet_index_and_attributes_are_used(tmp_path):
    index = pd.date_range("2024-03-05 09:00", periods=3000, freq="100us", tz="Europe/Berlin")
    frame = pd.DataFrame({"x": X, "operator": "A"}, index)
    frame.attrs["unit"] = "m/s^2"
    frame.to_parquet(tmp_path / "a.parquet")
    (chunk,), _ = read_files(tmp_path / "a.parquet")
    assert (chunk.time, chunk.rate, chunk.unit) == (START, RATE, "m/s2")


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "FLOAT"])
def test_wav_is_scaled_to_one_whatever_its_depth(tmp_path, subtype):
    soundfile.write(tmp_path / "recording", SIGNAL.T, RATE, subtype, format="WAV")
    chunks, _ = read_files(tmp_path / "recording", channels=("2",))
    assert np.array_equal(join_samples(chunks), Y)


def test_lvm_is_complete_with_trailing_spaces_and_no_final_newline(files, tmp_path):
    (tmp_path / "a.lvm").write_text((files / "a.lvm").read_text().replace("\n", " \n").rstrip())
    chunks, notes = read_files(tmp_path / "a.lvm")
    assert np.array_equal(join_samples(chunks), X)
    assert not notes


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("X_Dimension\tTime", "X_Dimension\tFrequency", "spectrum"),
        ("\tde\tComment", "", "names no channel"),
    ],
)
def test_lvm_with_a_damaged_header_is_rejected_with_the_cause(files, tmp_path, old, new, cause):
    (tmp_path / "a.lvm").write_text((files / "a.lvm").read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_files(tmp_path / "a.lvm")


@pytest.mark.parametrize("pages", ["1.0", "2.0"])
def test_parquet_is_read_whatever_its_pages(tmp_path, pages):
    options = {"row_group_size": 700, "data_page_size": 500, "write_page_checksum": True}
    frame = pd.DataFrame({"t": TIME, "de": X, "by": "A", "empty": None})
    frame.to_parquet(tmp_path / "a.parquet", data_page_version=pages, **options)
    assert np.array_equal(join_samples(read_files(tmp_path / "a.parquet")[0]), X)


def test_hdf5_that_hangs_its_library_is_rejected(judder, files, tmp_path):
    data = bytearray((files / "a.h5").read_bytes())
    entry = data.index(b"GCOL") + 16
    data[entry : entry + 16] = bytes(16)
    (tmp_path / "a.h5").write_bytes(data)
    assert "damaged" in judder("inspect", "a.h5", status=2, timeout=120).stderr
