"""Feeds corrupted message maps, MQTT messages and trend tables to their parsers.

python -m benchmarks.fuzz_values [SECONDS]

Each input must give records or an `InputError`. Any other exception is printed once, with its
input.
"""

import math
import random
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import astuple

from judder.errors import InputError
from judder.gateway.mapping import parse_map
from judder.recordings import InputOptions, read_chunks
from judder.recordings.inputs import Inputs
from judder.recordings.trends import read_trends
from judder.records.machine_settings import MachineSettings
from judder.records.unreadable_message import encode_unreadable
from judder.records.wire import decode_record, encode_record
from tests.support.inputs.example_maps import EXAMPLE_MAP_DIRECTORY, EXAMPLE_TOPICS, RECEIVE_TIME
from tests.support.inputs.trend_tables import make_table
from tests.support.pipeline_driver import run_pipeline

MUTATION_TOKENS = [
    *",;\t\n\"'`.:-+eE09 {}[]()|&!*#/@=\0\\%",
    *("null", "true", "NaN", "1e999", "-1e308", "9" * 400, "\\ud800", "{axis}", "°F", "µ", "٣"),
    *("abs(", "to_number(", "[::0]", "[?a>`1`]", "time", "rms", "mm/s", "(h)", "0001", "9999"),
]
# A map case is (map file, message, MQTT topic).
WAVEFORM_MAP_CASE = (
    """topic = "a/{m}"\nmachine = "{m}"\neach = "@"\naxes = ["x", "y"]
    time = { path = "t", zone = "Europe/Berlin", format = "%Y-%m-%d %H:%M:%S" }
    values.rms = { path = "r[{index}]", unit = "{u}", scale = "k", offset = 0.5 }
    [waveform]\nsamples = "w"\ninterval = "dt"\nunit = "{u}"\nscale = "k"
    encoding = "int16-be"\ninterleaved = true""",
    '[{"t": "2026-03-01 08:00:00", "r": [1, "2"], "u": "g", "k": 2, "dt": 0.001, "w": "%s"}]'
    % ("AQID" * 344),
    "a/fan",
)
SPECTRUM_MAP_CASE = (
    """topic = "a/{m}"\nmachine = "{m}"\nvalues.rpm = "r"\n[spectrum]\namplitudes = "a"
    unit = "{u}"\nmax_frequency = "high"\nmin_frequency = "low"\nscaling = "peak"\nscale = "k"\n""",
    f'{{"r": 1480, "u": "g", "k": 2, "low": 11, "high": 500, "a": {[i % 7 for i in range(70)]}}}',
    "a/fan",
)
SPECTRUM_ROWS = [(2.5 * line, 0.01 * (line % 5) + 9 * (line == 10)) for line in range(2, 70)]
SPECTRUM_TABLES = [
    header + "".join(row.format(*cells) for cells in SPECTRUM_ROWS)
    for header, row in (
        ("Frequency (Hz),DE (in/s pk),Phase (deg)\n", "{0},{1},5\n"),
        ("RPM;1480\nScaling;Peak\nOrders;PSD\n;g²/Hz\n", "{0};{1}\n"),
        ("Time,RPM,CPM,um p-p\n", "2026-03-01 08:00,60,{0},{1}\n"),
    )
]
MAP_CASES = [WAVEFORM_MAP_CASE, SPECTRUM_MAP_CASE] + [
    (
        (EXAMPLE_MAP_DIRECTORY / f"{name}.toml").read_text(),
        (EXAMPLE_MAP_DIRECTORY / f"{name}.json").read_text(),
        topic,
    )
    for name, topic in EXAMPLE_TOPICS.items()
]
TREND_TABLES = [
    make_table("machine,time,DE rms (g),DE temp,rpm,battery", "a,{t},{v},{c},900,50"),
    make_table("Date;Time;Velocity;Temp\n;;mm/s;°F", "{t:%d/%m/%Y};{t:%H:%M};{v};{c}"),
    make_table("Timestamp,Tag,Value,Unit", "{t},Velocity RMS,{v},mm/s\n{t},Temperature,{c},degC"),
    "time (h),x vel (ips pk),regime\n0,1,a\n1,2 ips,b\n2,3,a",
    "ts,sensor,rms\n1773442800000,a,2.125\n1773446400000,,2.25\n1773450000000,b,3.5",
]


def mutate_text(text: str, rng: random.Random) -> str:
    """Insert, delete or overwrite one to five random parts of `text`."""
    for _ in range(rng.choice((1, 1, 2, 5))):
        start, copy_start = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        insertion = rng.choice(
            [rng.choice(MUTATION_TOKENS)] * 2 + ["", text[copy_start : copy_start + 20]]
        )
        text = text[:start] + insertion + text[start + rng.choice((0, 1, 1, 3, 12)) :]
    return text


def check_map(inputs: list[str], _: Path) -> None:
    text, message, topic = inputs
    records, problem, _ = parse_map(text).translate(topic, message.encode(), RECEIVE_TIME)
    encode_unreadable(problem or "", topic, RECEIVE_TIME, b"")
    assert [decode_record(encode_record(record)).time for record in records] == sorted(
        record.time for record in records
    )


def check_table(inputs: list[str], path: Path) -> None:
    path.write_text(inputs[0])
    trends = read_trends([path], InputOptions())
    try:
        list(trends)
    except InputError as error:
        raise AssertionError("the table was rejected only after its first record") from error


def check_spectra(inputs: list[str], path: Path) -> None:
    """Score the spectra of a table, or those of a message with its map."""
    if inputs[1:]:
        records = (
            parse_map(inputs[0]).translate(inputs[2], inputs[1].encode(), RECEIVE_TIME).records
        )
    else:
        path.write_text(inputs[0])
        records = list(Inputs([path], InputOptions(), partial(read_chunks, options=InputOptions())))
    for settings in (MachineSettings(rpm=1480, vanes=5), MachineSettings(rpm_range=(60, 3000))):
        for row in run_pipeline(records, settings).rows:
            assert all(math.isfinite(value) for value in astuple(row) if isinstance(value, float))


def run_fuzzer(check, cases: list, seconds: float) -> None:
    """Call `check` on random `cases`, with their first or second text mutated, for `seconds`."""
    rng, reported_locations, input_count = random.Random(0), set(), 0
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as directory:
        while time.monotonic() < deadline:
            inputs = list(rng.choice(cases))
            index = rng.randrange(min(len(inputs), 2))
            inputs[index] = mutate_text(inputs[index], rng)
            input_count += 1
            try:
                with suppress(InputError):
                    check(inputs, Path(directory) / "fan.csv")
            except Exception as error:
                location = traceback.extract_tb(error.__traceback__)[-1][:2]
                if location not in reported_locations:
                    reported_locations.add(location)
                    print(repr(inputs[index]), traceback.format_exc(-3), sep="\n", flush=True)
    print(
        f"{check.__name__}: {input_count:,} inputs, {len(reported_locations)} failures", flush=True
    )


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    seconds = float(sys.argv[1]) if sys.argv[1:] else 600
    run_fuzzer(check_map, MAP_CASES, seconds)
    run_fuzzer(check_spectra, [SPECTRUM_MAP_CASE, *([text] for text in SPECTRUM_TABLES)], seconds)
    run_fuzzer(check_table, [[text] for text in TREND_TABLES], seconds)
