"""Fuzzes Judder's parsers with corrupted copies of small valid inputs.

A parser's name and a seed determine a case. The tests run the first seeds, and
``python -m benchmarks.fuzz`` continues for a given duration.
"""

import io
import random
import re
import struct
import warnings
import zipfile
import zlib
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import scipy.io
import soundfile

from judder.assets import ImportOptions, format_plant_text, read_assets
from judder.errors import InputError
from judder.recordings import InputOptions, read_chunks
from judder.recordings.attributes import Attributes
from judder.recordings.directories import parse_name_time
from judder.recordings.inspection import inspect_recording
from judder.records.plant import parse_plant
from judder.records.times import parse_duration, parse_time
from tests.support.inputs import (
    asset_lists,
    burst_files,
    delimited_files,
    metadata_files,
    recording_files,
)
from tests.support.inputs.recording_files import RATE, SIGNAL

PARSERS = ("text", "assets", "sound", "matlab", "workbook", "settings", "containers")
TOKENS = (
    *',;\t|"\n\r:=#/\\ .-+e()[]{}<>\x00\x1a\x7f\xa0\u2028\ufeff²µ−٣①',
    *("nan", "inf", "-inf", "1e999", "1e-999", "1e300", "0", "-1", "1,234", "9" * 20, "9" * 400),
    *("rate", "dt", "unit", "start", "name", "time", "ms", "rpm", "Hz", "g", "mV/g", "Total"),
    *("2024-03-05", "9999-12-31 23:59:59", "0001-01-01T00:00:00+23:59", "05/03/2024", "25:61:61"),
    *("1e18", "1700000000", "9999 days", "15-Mar-2024", "sensor", "Sensitivity", "BPFO=", "DE"),
)
_NUMBERS = (0, 1, 2, 14, 15, 255, 256, 2**15, 2**16 - 1, 2**20, 2**27, 2**31 - 1, 2**31, 2**32 - 1)
_PROGRAMMING_ERROR = re.compile(
    r"^((Index|Key|Type|Attribute|ZeroDivision|Overflow)Error|\w*Warning)", re.MULTILINE
)
_SETTINGS = {
    "Sample rate (kHz)": "25,6",
    "dt": "0.1 ms",
    "Start time": "15.03.2024 08:00:00,5",
    "Date": "15-Mar-2024",
    "Time": "08:00:00 PM",
    "t0": "2024-03-05T09:00:00+01:00",
    "CH1 sensitivity": "100 mV/g",
    "counts_per_g": "2048",
    "units": "g, m/s2",
    "meta": '{"de": {"unit": "g", "fs": 1000}, "names": ["de", "nde"]}',
    "Record length": "3000 points",
    "speed": "1,480 rpm",
}
_PLANT = """[defaults]
baseline = "3d"
[types.motor]
rpm = [600, 1800]
bearings = [{ rollers = 9, roller_diameter = 7.94, pitch_diameter = 39.04 }]
[machines.fan-3]
type = "motor"
label = "Kiln fan"
limits = { velocity_watch = 3.5, velocity_alarm = 6 }
[machines.fan-3.sensors.de]
limits = { velocity_alarm = 9 }
"""


def check_case(parser, seed, directory):
    """Run one case in ``directory``. Raise unless it is parsed or deliberately rejected."""
    rng = random.Random(f"{parser} {seed}")
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            if parser == "settings":
                _check_settings(rng)
                return
            name, data = rng.choice(_load_originals(parser))
            path = directory / f"case{Path(name).suffix}"
            path.write_bytes(_corrupt(rng, data))
            if parser == "assets":
                parsed = read_assets(path, ImportOptions()).assets
                assert len(parse_plant(format_plant_text(parsed)).machines) == len(parsed)
            else:
                _check_recording(rng, path)
        except InputError as error:
            _check_error_cause(error)


def _check_recording(rng, path):
    options = InputOptions(rate=rng.choice([None, RATE]), every=rng.choice([None] * 7 + [10**10]))
    if rng.random() < 0.1:
        inspect_recording(path, options)
    for chunk in read_chunks([path], options):
        assert np.isfinite(np.frombuffer(chunk.samples, f"<{chunk.dtype}")).all()


def _check_settings(rng):
    def corrupt(text):
        return _corrupt_text(rng, text.encode()).decode(errors="replace")

    pairs = rng.sample(list(_SETTINGS.items()), 4)
    attributes = {corrupt(key) if rng.random() < 0.3 else key: corrupt(text) for key, text in pairs}
    Attributes(attributes).resolve(rng.choice(["de", "CH1", ""]), 0, 2)
    parse_name_time(corrupt("rig_2024-03-05T08-00-00.250+01:00_1709625600.csv"), "Europe/Berlin")
    parse, text = rng.choice(
        [(parse_time, _SETTINGS["t0"]), (parse_duration, "1.5h"), (parse_plant, _PLANT)]
    )
    parse(corrupt(text))


def _check_error_cause(error):
    """Raise if the cause of ``error`` is a bug in Judder. A library may raise anything."""
    while isinstance(error, InputError):
        for note in getattr(error, "__notes__", ()):  # the traceback, which may be a child's
            *_, frame = note.split('  File "')
            is_in_judder = "/judder/" in frame.split("\n")[0] and "    raise " not in frame
            assert not (is_in_judder and _PROGRAMMING_ERROR.search(frame)), frame
        error = error.__cause__


def _corrupt(rng, data):
    if data.startswith(b"PK") and rng.random() < 0.9:
        return _corrupt_archive(rng, data)
    if data.startswith(b"MATLAB 5") and rng.random() < 0.3:
        return _compress_matlab(data, _corrupt_binary(rng, data))
    is_text = b"\x00" not in data[:4000]
    return (_corrupt_text if is_text else _corrupt_binary)(rng, data)


def _choose_offset(rng, data):
    """Prefer offsets near the start and the end, where parsers have the most logic."""
    distance = min(int(rng.expovariate(1 / rng.choice([40, 400]))), len(data))
    return rng.choice([distance, distance, len(data) - distance, rng.randint(0, len(data))])


def _corrupt_text(rng, data):
    for _ in range(rng.randint(1, 4)):
        offset, replacement = _choose_offset(rng, data), rng.choice(TOKENS).encode()
        token = re.compile(rb"[\w.]+|.|\Z", re.DOTALL).search(data, offset)
        lines = data.splitlines(keepends=True) or [b""]
        line = min(data.count(b"\n", 0, offset), len(lines) - 1)
        before, after = b"".join(lines[:line]), b"".join(lines[line + 1 :])
        data = rng.choice(
            [
                data[:offset] + replacement + data[offset:],
                data[: token.start()] + replacement + data[token.end() :],
                data[: token.start()] + replacement + data[token.end() :],
                data[:offset] + data[offset + rng.randint(1, 12) :],
                data[:offset] + rng.randbytes(2) + data[offset:],
                data.replace(token[0], replacement[:12]) if token[0] else data,
                rng.choice([data[:offset], data[:offset] + replacement[:8] * 3000 + data[offset:]]),
                before + rng.choice([b"", lines[line] * 2, rng.choice(lines)]) + after,
            ]
        )
    return data


def _corrupt_binary(rng, data):
    for _ in range(rng.randint(1, 3)):
        offset = _choose_offset(rng, data) + 128 * data.startswith(b"MATLAB") * rng.randint(0, 3)
        packed = struct.pack(rng.choice(["<I", ">I", "<Q"]), rng.choice(_NUMBERS))
        special_float = struct.pack("<d", rng.choice([np.inf, np.nan, 1e308, -1e308, 5e-324]))
        patch, offset = rng.choice(
            [
                (packed, offset & ~3),
                (packed, offset & ~1),
                (special_float, offset & ~7),
                (rng.randbytes(1), offset),
            ]
        )
        overwritten = data[:offset] + patch + data[offset + len(patch) :]
        data = rng.choice(
            [overwritten] * 8 + [data[:offset], data[:offset] + patch + data[offset:]]
        )
    return data


def _corrupt_archive(rng, data):
    """Corrupt one member but keep its checksum valid, so that the parser sees the corruption."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        names = [name for name in source.namelist() if not re.search("theme|docProps", name)]
        selected_name = rng.choice(
            names + [name for name in names if re.search("sheet|cont", name)] * 4
        )
        for name in names:
            member = source.read(name)
            if name == selected_name and (
                references := re.findall(rb'(?:r|repeated)="\w+"', member)[:99]
            ):
                address = rng.choice(
                    [b"XFD1048576", b"A9999999", b"ZZZZZZZZ1", b"99999999", b"", b"1"]
                )
                reference = rng.choice(references)
                readdressed = member.replace(
                    reference, b'%b"%b"' % (reference.split(b'"')[0], address), 1
                )
                member = rng.choice([readdressed, member, member])
            target.writestr(name, _corrupt(rng, member) if name == selected_name else member)
    return buffer.getvalue()


def _compress_matlab(original, corrupted):
    """Compress each variable of ``corrupted``, at the boundaries that it has in ``original``."""
    data, start = corrupted[:128], 128
    while start < len(original):
        end = start + 8 + struct.unpack_from("<I", original, start + 4)[0]
        packed = zlib.compress(corrupted[start:end], 1)
        data, start = data + struct.pack("<II", 15, len(packed)) + packed, end
    return data


@cache
def _load_originals(parser):
    with TemporaryDirectory() as name:
        _write_originals(parser, Path(name))
        return [(path.name, path.read_bytes()) for path in sorted(Path(name).iterdir())]


def _write_originals(parser, directory):
    writers = recording_files.FORMATS | burst_files.BURST_WRITERS
    writers |= {
        f"text {name}": write for name, write in metadata_files.NUMERIC_TEXT_WRITERS.items()
    }
    suffixes = {
        "text": (".csv",),
        "matlab": ("a.mat", "s.mat"),
        "containers": (".npy", ".npz", ".lvm", ".uff", ".tdms", ".h5", "b.mat", ".parquet"),
    }
    for name in (name for name in writers if name.endswith(suffixes.get(parser, ()))):
        writers[name](directory / name)
    if parser == "text":
        stamps = delimited_files.STAMPS[:300]
        time_formats = ["%d.%m.%Y %H:%M:%S.%f", "%Y-%m-%d,%H:%M:%S,%f", "%H,%M,%S,%f"]
        timestamped_layouts = [
            recording_files.format_rows(stamps.strftime(time_format), SIGNAL[0, :300])
            for time_format in time_formats
        ]
        layouts = [
            *delimited_files.EQUIVALENT_LAYOUTS.values(),
            *metadata_files.TEXT_LAYOUTS.values(),
            *timestamped_layouts * 3,
        ]
        for number, lines in enumerate(layouts):
            recording_files.write_text(directory / f"{number}.csv", lines[:290] + lines[-4:])
    elif parser == "assets":
        rows = [*asset_lists.TITLE, asset_lists.HEADER, *asset_lists.ROWS[:6]]
        rows += [["F1", "Fan", "", "100 hp", "springs", "600-1800", "A", "6205 / 6206", "", "", ""]]
        for number, separator in enumerate(",;\t|"):
            asset_lists.write_asset_list(
                directory / f"{number}.csv", rows[3 * (number % 2) :], separator
            )
    elif parser == "sound":
        for container in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "FLAC"):
            soundfile.write(
                directory / f"{container}.wav", SIGNAL.T[:600], RATE, "PCM_24", format=container
            )
        soundfile.write(directory / "packed.wav", SIGNAL[0], RATE, "IMA_ADPCM")
        soundfile.write(directory / "tagged.wav", SIGNAL.T[:600], RATE, "FLOAT")
        metadata_files.append_riff_chunks(
            directory / "tagged.wav",
            bext=b"unit=g".ljust(320, b"\x00") + b"2024-03-1508:00:00",
            iXML=b"<TRACK><INTERLEAVE_INDEX>1</INTERLEAVE_INDEX><NAME>de</NAME></TRACK>",
            CAL1=b"333D01  004711    10047113210064321240101",
        )
    elif parser == "matlab":
        for number, variables in enumerate(metadata_files.MATLAB_LAYOUTS.values()):
            scipy.io.savemat(directory / f"{number}.mat", variables)
        scipy.io.savemat(directory / "4.mat", metadata_files.MATLAB_LAYOUTS["keys"], format="4")
    elif parser == "workbook":
        metadata_files.write_workbook(
            directory / "a.xlsx", [0, *metadata_files.TEXT[:299].tolist()]
        )
        frame = pd.DataFrame({"when": delimited_files.STAMPS[:300], "de (g)": SIGNAL[0, :300]})
        frame.to_excel(directory / "b.xlsx", startrow=2)
        recording_files.write_ods(directory / "a.ods", SIGNAL[0, :300])
