"""`judder inspect` on synthetic and public files."""

import json

import numpy as np
import pytest

from judder.errors import InputError
from judder.recordings import InputOptions
from judder.recordings.inspection import inspect_recording
from judder.records.times import MINUTE, SECOND
from tests.support.inputs.recording_files import RATE, TIME, X, format_rows, read_files, write_text

NOISE = np.random.default_rng(1).normal(0, 1, 3000)


def test_json_has_the_declared_unit_and_null_for_missing_metadata(judder, tmp_path):
    write_text(tmp_path / "a.csv", ["Time (s),[b]x[/b] (mg)", *format_rows(TIME, X * 1000 + 50)])
    np.save(tmp_path / "a.npy", X)
    with_metadata, without_metadata = (
        json.loads(judder("inspect", name, "--json").stdout) for name in ("a.csv", "a.npy")
    )
    keys = ("name", "samples", "rate", "unit", "rms")
    values = [
        [result["channels"][0][key] for key in keys] for result in (with_metadata, without_metadata)
    ]
    assert values == [
        ["[b]x[/b]", 3000, RATE, "mg", pytest.approx(X.std() * 1000)],
        ["sensor", 3000, None, None, pytest.approx(X.std())],
    ]
    assert (list(with_metadata["needs"]), list(without_metadata["needs"])) == ([], ["--rate"])
    assert "[b]x[/b]" in judder("inspect", "a.csv").stdout


@pytest.mark.parametrize(
    ("time", "values", "finding"),
    [
        (TIME, NOISE, None),
        (TIME, NOISE / 10 + 1, None),
        (TIME, np.sin(TIME * 600), None),
        (TIME + (TIME > 0.1), NOISE, "1 gap"),
        (np.cumsum(abs(NOISE)) / RATE, NOISE, "uneven"),
        (TIME, NOISE.clip(-1.5, 1.5), "clipped"),
        (TIME, NOISE * 0 + 1, "dead"),
        (TIME, abs(NOISE), "envelope"),
        (TIME, NOISE / 10 + 9.8, "--unit m/s2"),
        (TIME, NOISE * 900, "very high"),
        (TIME, np.where(TIME == 0.1, np.nan, NOISE), "1 empty cell"),
    ],
)
def test_only_suspect_data_is_reported(tmp_path, time, values, finding):
    path = write_text(tmp_path / "a.csv", ["Time (s),x (g)", *format_rows(time, values)])
    suspect = inspect_recording(path, InputOptions()).suspect
    assert [finding in line for line in suspect] == [True] * bool(finding)


@pytest.mark.parametrize(
    ("name", "channels", "samples", "rate", "unit"),
    [
        ("files/PC_fan.csv", 3, 34_493, None, None),
        ("files/Data_with_NaN_Column.csv", 3, 23_111, None, None),
        ("files/SKF_UltiFlank_40pct.csv", 2, 32_767, 2048, "m/s2"),
        ("files/femto-snapshots", 2, 2560, 25_600, None),
        ("files/ims-snapshots", 4, 20_480, None, None),
        ("files/IR007_0.mat", 3, 121_265, None, None),
        ("files/RPM635BASE0001.wav", 2, 480_000, 48_000, None),
        ("files/long_single_header_multi_ch.lvm", 3, 16_384, 1024, "m/s2"),
        ("files/short.lvm", 1, 10, 25_600, "m/s2"),
        ("files/raw1.tdms", 7, 2000, 50_000, "Volts"),
        ("files/Sample_UFF58b_bin.uff", 1, 79_292, 65_536, "Pa"),
        ("files/b11aTimeSeries.h5", 8, 480, 48_000, None),
        ("milling/nasa-case1-run1.csv", 6, 9000, None, None),
        ("milling/steel-4000rpm-T25.csv", 3, 25_600, 1650, "m/s2"),
        ("milling/steel-4000rpm-T100.csv", 3, 25_600, 1651, "m/s2"),
    ],
)
def test_public_file_metadata_is_parsed(data, name, channels, samples, rate, unit):
    result = inspect_recording(data / name, InputOptions()).channels
    last = result[-1]
    assert (len(result), last.samples, last.rate, last.unit) == (channels, samples, rate, unit)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("sample_dataset58_psd.uff", "spectrum"),
        ("testfile1.mat", "no recording"),
        ("short.lvm", "too short"),
        ("PC_fan.csv", "time column has no unit"),
    ],
)
def test_public_file_is_rejected_with_its_cause(data, name, cause):
    with pytest.raises(InputError, match=cause):
        read_files(data / "files" / name)


def test_public_snapshots_keep_their_recording_interval(data):
    femto, _ = read_files(data / "files" / "femto-snapshots", channels=("1",))
    ims, _ = read_files(data / "files" / "ims-snapshots", rate=20_000, channels=("1",))
    assert np.diff([chunk.time for chunk in femto]).tolist() == [10 * SECOND] * 2
    assert np.diff([chunk.time for chunk in ims]).tolist() == [10 * MINUTE]


def test_public_cuts_are_consecutive_recordings_of_one_machine(data):
    paths = sorted((data / "milling").glob("nasa-*"))
    chunks, _ = read_files(*paths, channels=("vib_spindle",), rate=250, window=256, machine="mill")
    assert len(chunks) == 3 * 35
    assert chunks[35].time - chunks[0].time == 36 * SECOND
