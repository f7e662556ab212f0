"""Files of spectra: their axes, scalings and layouts, and the commands that read them."""

import csv
import json
import math

import numpy as np
import pytest
from msgspec.structs import replace

from judder.errors import InputError
from judder.pipeline.extract.spectrum import extract_spectrum_features
from judder.recordings import InputOptions, read_chunks
from judder.recordings.inputs import Inputs
from judder.records.machine_settings import MachineSettings
from judder.records.samples import decode_amplitudes
from judder.records.times import DAY, HOUR, format_time, parse_time
from judder.reports.spectrum_table import write_spectra
from judder.simulation import START
from tests.support.spectra import HEALTHY, RPM, make_chunk, make_spectrum

UNBALANCED = {1: 8.0, 2: 0.5}


def make_lines(velocities=UNBALANCED, time=START):
    """Return the frequencies to 1,000 Hz, and the velocities there in mm/s RMS."""
    record = make_spectrum(velocities, time, unit="mm/s", max_frequency=1000, noise=0.01)
    return np.arange(record.line_count, dtype=float), decode_amplitudes(record)


HERTZ, LINES = make_lines()


def write_table(path, header, *columns, delimiter=","):
    cells = ([f"{c:.6g}" if isinstance(c, float) else c for c in column] for column in columns)
    rows = (delimiter.join(row) for row in zip(*cells, strict=True))
    path.write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
    return path


def read_records(*paths, **options):
    options = InputOptions(**options)
    inputs = Inputs(paths, options, lambda files: read_chunks(files, options))
    return list(inputs), inputs.notes


def measure(record):
    """Return the velocity and its part at 1×."""
    return extract_spectrum_features(record, MachineSettings(rpm=RPM)).row_values[3:5]


@pytest.mark.parametrize(
    ("header", "axis_factor", "factor"),
    [
        ("Frequency (Hz),Velocity (mm/s RMS)", 1, 1),
        ("Frequency [kHz],Velocity [mm/s pk]", 1e-3, math.sqrt(2)),
        ("CPM,in/s Peak", 60, math.sqrt(2) / 25.4),
        ("Freq (cpm),Peak Velocity (ips)", 60, math.sqrt(2) / 25.4),
        ("Orders,Velocity (mm/s 0-pk)", 60 / RPM, math.sqrt(2)),
        ("Frequency (orders),mm/s pk-pk", 60 / RPM, math.sqrt(8)),
        ("Frequency (X),Velocity (mm/s RMS)", 60 / RPM, 1),
        ("Frequency (RPM),Velocity (mm/s RMS)", 60, 1),
        ("X Frequency (Hz),Velocity (mm/s RMS)", 1, 1),
        ("frequency_hz,velocity_mm/s_rms", 1, 1),
        ("Frequency,Amplitude\nHz,mm/s", 1, 1),
        ("Frequency,Amplitude\nCPM,in/s pk", 60, math.sqrt(2) / 25.4),
        ("Point: pump DE\nScaling: Peak\nFrequency (Hz),Amplitude (mm/s)", 1, math.sqrt(2)),
        ("Units: in/s peak\nFrequency (Hz),Amplitude", 1, math.sqrt(2) / 25.4),
        ("Window: Flat Top\nFrequency (Hz),Amplitude (mm/s)", 1, math.sqrt(3.77 / 1.5)),
    ],
)
def test_converts_the_axis_and_the_scaling(tmp_path, header, axis_factor, factor):
    path = write_table(tmp_path / "a.csv", header, axis_factor * HERTZ, factor * LINES)
    (record,), _ = read_records(path, rpm=RPM)
    assert record.frequency_resolution == pytest.approx(1, rel=1e-4)
    assert measure(record) == pytest.approx([math.hypot(8, 0.5), 8], rel=0.005)


@pytest.mark.parametrize(
    ("unit", "size", "exponent"),
    [("g²/Hz", 9806.65, 2), ("(m/s²)²/Hz", 1000, 2), ("mg/√Hz", 9.80665, 1)],
)
def test_converts_a_spectral_density(tmp_path, unit, size, exponent):
    density = (LINES * math.tau * HERTZ / size / math.sqrt(1.5)) ** exponent
    path = write_table(tmp_path / "a.csv", f"Frequency (Hz),PSD [{unit}]", HERTZ, density)
    assert measure(read_records(path)[0][0])[1] == pytest.approx(8, rel=0.01)


def test_notes_that_an_unstated_scaling_is_taken_as_rms(tmp_path):
    path = write_table(tmp_path / "a.csv", "Hz,DE (mm/s),Phase (deg)", HERTZ, LINES, 0.1 * LINES)
    (record,), notes = read_records(path)
    assert (record.machine, record.sensor) == ("a", "DE")
    assert all(text in " ".join(notes) for text in ("--scale", "Phase"))


@pytest.mark.parametrize("shift", [0.0, 0.3, 0.5])
def test_an_axis_need_not_start_at_zero(tmp_path, shift):
    header = "Frequency (Hz),Acceleration (g RMS)"
    frequencies = HERTZ[10:] + shift
    path = write_table(tmp_path / "a.csv", header, frequencies, LINES[10:] * frequencies / 1560.8)
    (record,), _ = read_records(path)
    features = extract_spectrum_features(record, MachineSettings(rpm=RPM, iso_class="small"))
    assert features.row_values[4] == pytest.approx(8, rel=0.01)
    assert features.tones[0] == pytest.approx(RPM / 60 + shift, abs=0.1)
    assert (record.min_frequency, features.iso_zone) == (10 + shift, "D")


def test_a_zoomed_spectrum_gives_no_velocity(tmp_path):
    path = write_table(tmp_path / "a.csv", "Hz,mm/s RMS", HERTZ[400:], LINES[400:])
    assert measure(read_records(path)[0][0]) == [None, None]


def test_empty_cells_at_either_end_and_empty_columns_are_not_measured(tmp_path):
    cells = [""] * 10 + LINES[10:500].tolist() + [""] * 501
    header = "Frequency (Hz),H (mm/s),V (mm/s),A (mm/s)"
    path = write_table(tmp_path / "a.csv", header, HERTZ, LINES, cells, [""] * 1001)
    records, _ = read_records(path)
    ranges = [(item.sensor, item.min_frequency, item.max_frequency) for item in records]
    assert ranges == [("H", None, 1000), ("V", 10, 499)]


def test_rising_amplitudes_are_not_a_clock(tmp_path):
    header = "Frequency (Hz),H (mm/s pk),V (mm/s pk)"
    records, _ = read_records(write_table(tmp_path / "a.csv", header, HERTZ, HERTZ / 1e4, LINES))
    assert [item.line_count for item in records] == [1001, 1001]


def test_each_channel_uses_the_axis_before_it(tmp_path):
    header = "Frequency (Hz),Orders,H (mm/s),V (mm/s),Frequency (Hz),A (g)"
    columns = HERTZ, HERTZ / 24.7, LINES, LINES / 2, 5 * HERTZ, LINES
    records, _ = read_records(write_table(tmp_path / "a.csv", header, *columns))
    assert [(item.sensor, item.unit, item.frequency_resolution) for item in records] == [
        ("H", "mm/s", 1),
        ("V", "mm/s", 1),
        ("A", "g", 5),
    ]


@pytest.mark.parametrize("interval", [60 * 10**9, 7 * DAY])
def test_reads_a_table_of_several_dated_spectra(tmp_path, interval):
    times = [START + index * interval for index in range(3)]
    cells = np.repeat([format_time(time)[:19].replace("T", " ") for time in times], len(HERTZ))
    speeds = np.repeat([1480.0, 1481.0, 1482.0], len(HERTZ))
    columns = cells, speeds, np.tile(HERTZ, 3), np.tile(LINES, 3)
    path = write_table(tmp_path / "a.csv", "Time,RPM,Frequency (Hz),Velocity RMS (mm/s)", *columns)
    records, _ = read_records(path, timezone="+01:00")
    assert [(item.time + HOUR, item.rpm) for item in records] == list(
        zip(times, speeds[:: len(HERTZ)], strict=True)
    )


def test_reads_arrays_beside_a_waveform(tmp_path):
    np.savez(tmp_path / "a.npz", frequency=HERTZ, velocity=LINES, unit="mm/s", rpm=RPM)
    np.savez(tmp_path / "b.npz", x=np.frombuffer(make_chunk(HEALTHY).samples, "<f4"), rate=5120)
    records, _ = read_records(tmp_path / "a.npz", tmp_path / "b.npz")
    (spectrum,) = (record for record in records if record.machine == "a")
    assert (spectrum.rpm, measure(spectrum)[1]) == (RPM, pytest.approx(8, rel=0.005))
    assert len(records) > 1


@pytest.mark.parametrize(
    ("header", "columns", "cause"),
    [
        ("Orders,mm/s", (HERTZ / 24.7, LINES), "--rpm"),
        ("Hz,Level (dB)", (HERTZ, 100 + 20 * np.log10(LINES)), "decibels"),
        ("Hz,mm/s", (HERTZ**1.5, LINES), "evenly"),
        ("Hz,mm/s", (HERTZ[:20], LINES[:20]), "20 lines"),
        ("Hz,mm/s", (HERTZ, np.where(HERTZ == 70, np.nan, LINES)), "evenly"),
        ("Frequency (rad/s),DE (mm/s)", (HERTZ, LINES), "rad/s"),
        ("Hz,mm/s", (np.tile(HERTZ, 2), np.tile(LINES, 2)), "--every"),
        ("Hz,DE (mm/s),DE (mm/s)", (HERTZ, LINES, 2 * LINES), "several spectra"),
    ],
)
def test_refuses_what_it_cannot_read_with_certainty(tmp_path, header, columns, cause):
    with pytest.raises(InputError, match=cause):
        read_records(write_table(tmp_path / "a.csv", header, *columns))


def test_reads_back_what_is_exported(tmp_path):
    first = replace(make_spectrum(HEALTHY, START + 123), sensor="motor DE", rpm=1481.5, regime="a")
    second = replace(make_spectrum(HEALTHY, first.time, unit="in/s"), min_frequency=5.0)
    write_spectra({"first": [first], "second": [second]}, tmp_path / "pump")
    records, notes = read_records(tmp_path / "pump")
    assert notes == []
    for actual, expected in zip(records, (first, second), strict=True):
        assert replace(actual, spectrum=expected.spectrum) == expected
        assert actual.spectrum[20:] == expected.spectrum[20:]


def test_commands_read_a_route_of_spectra(judder, tmp_path):
    (tmp_path / "fan").mkdir()
    paths = [tmp_path / "fan" / f"2025-{month:02}-03.csv" for month in range(1, 13)]
    for index, path in enumerate(paths):
        _, lines = make_lines(HEALTHY if index < 10 else UNBALANCED, START + index)
        write_table(path, "CPM,DE (in/s pk)", 60 * HERTZ, lines * math.sqrt(2) / 25.4)

    (summary,) = json.loads(judder("inspect", "fan", "--json").stdout)["spectra"]
    assert (summary["spectra"], summary["max_frequency"]) == (12, pytest.approx(1000))

    output = judder("analyze", paths[-1], "--rpm", "1480", "--json", "--report", "a.html").stdout
    (machine,) = json.loads(output)["machines"]
    assert [finding["fault"] for finding in machine["findings"]] == ["unbalance"]
    assert (machine["sensors"][0]["peak"], machine["sensors"][0]["kurtosis"]) == (None, None)

    assert "No clear change" in judder("compare", paths[0], paths[1]).stdout
    assert (
        "velocity up 19 dB" in judder("compare", paths[0], paths[-1], "--report", "c.html").stdout
    )

    judder("monitor", "fan", "--rpm", "1480", "--out", "rows.csv", "--report", "m.html")
    with (tmp_path / "rows.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["condition"] for row in rows[-4:]] == ["ok", "ok", "alarm", "alarm"]
    assert (rows[-1]["fault"], parse_time(rows[-1]["time"])) == (
        "unbalance",
        parse_time("2025-12-03T00:00:00Z"),
    )
    for name in ("a.html", "c.html", "m.html"):
        page = (tmp_path / name).read_text()
        assert "Velocity spectrum" in page
        assert [word for word in ("Waveform", "Envelope", ">nan", "None") if word in page] == []


def test_reads_a_table_with_one_spectrum_in_each_row(tmp_path):
    header = ",".join(["Time", "RPM", *(f"{60 * hertz:g} CPM" for hertz in HERTZ)])
    times = [START, START + DAY]
    columns = map(format_time, times), ["1480", "1490"], *([line, 2 * line] for line in LINES)
    records, _ = read_records(write_table(tmp_path / "a.csv", header, *columns), unit="mm/s")
    assert [(item.time, item.rpm) for item in records] == [(START, 1480), (START + DAY, 1490)]
    assert [measure(item)[1] for item in records] == pytest.approx([8, 16], rel=0.005)


def test_reads_the_density_in_a_public_universal_file(data):
    (record,), _ = read_records(data / "files" / "sample_dataset58_psd.uff")
    assert (record.unit, record.line_count, record.frequency_resolution) == ("g", 3201, 1)
    assert decode_amplitudes(record)[1] == pytest.approx(math.sqrt(1.5 * 1.255863e-6))


@pytest.mark.parametrize(
    ("heading", "quantity", "factor"),
    [
        ("DE Envelope (gE)", "envelope", 1),
        ("DE (gE)", "envelope", 1),
        ("DE gE", "envelope", 1),
        ("DE PeakVue (g's)", "envelope", 1),
        ("DE_demod_rms_mg", "envelope", 1e-3),
        ("DE Displacement (µm pk-pk)", "displacement_pp", 1),
        ("DE Disp (mils)", "displacement_pp", 25.4),
        ("DE (mil p-p)", "displacement_pp", 25.4),
        ("DE Displacement RMS (mm)", "displacement_pp", 1000 * math.sqrt(8)),
        ("DE Peak Displacement (um)", "displacement_pp", 2),
        ("DE displacement_pp (um)", "displacement_pp", 1),
        ("DE Displacement (mm)", None, 0),
        ("DE Thrust Displacement (um)", None, 0),
        ("DE Acceleration p-p (g)", None, 0),
        ("Env Temp (°C)", None, 0),
        ("DE Envelope Alarm (gE)", None, 0),
    ],
)
def test_trend_table_gives_displacement_and_envelope(tmp_path, heading, quantity, factor):
    times = [format_time(START + hour * HOUR) for hour in range(3)]
    header = f"Time,DE Velocity (mm/s),{heading}"
    records, _ = read_records(write_table(tmp_path / "a.csv", header, times, [2.0] * 3, [1.5] * 3))
    expected = {"velocity_rms": 2} | ({quantity: 1.5 * factor} if quantity else {})
    assert [(item.sensor, item.measured) for item in records] == [
        ("DE", pytest.approx(expected))
    ] * 3
