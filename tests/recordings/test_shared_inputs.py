"""The right values of the files in ``inputs`` and ``tables``. Other tests write their siblings."""

import numpy as np
import pytest

from judder.assets import ImportOptions, read_assets
from judder.errors import InputError
from judder.recordings import InputOptions
from judder.recordings.trends import read_trends
from judder.records.times import HOUR, parse_time
from judder.records.units import UNITS
from tests.support.inputs.recording_files import join_samples, read_files

START = parse_time("2026-03-14T08:00:00Z")
TWO = {"de": 0.5, "nde": 0.2}


@pytest.mark.parametrize(
    ("name", "rate", "levels"),
    [
        ("comma_text.xlsx", 2000, {"de": 1.0}),
        ("variable_twice.mat", 12_000, {"Data1": 0.5}),
        ("graphtec_ms.csv", 1000, TWO),
        ("pulse.mat", 8192, {"de": 0.5}),
        ("decimated.tdms", 5000, {"de": 0.5}),
        ("physics_toolbox_multi.csv", 400, {"gFx": 0.5, "gFy": 0.2, "gFz": 0.1}),
        ("catman.asc", 1200, TWO),
        ("testlab.mat", 25_600, {"de:+X": 0.5, "de:+Y": 0.2}),
        ("digiducer.wav", 8000, {"ch1": 0.5, "ch2": 0.5}),
        ("endaq.csv", 5000, {"X (100g)": 0.5, "Y (100g)": 0.2, "Z (100g)": 0.1}),
        ("picoscope.mat", 10_000, {"A": 0.5}),
        ("klipper.csv", 3200, {"accel_x": 0.5, "accel_y": 0.2, "accel_z": 0.1}),
        ("yokogawa.csv", 10_000, TWO),
    ],
)
def test_sensors_rate_and_level(data, name, rate, levels):
    chunks, _ = read_files(data / "inputs" / name, unit="mm/s2" if name == "klipper.csv" else None)
    actual = {c.sensor: join_samples([c]).std() * UNITS[c.unit][1] for c in chunks}
    assert actual == pytest.approx(levels, rel=0.01)
    unit = "raw" if name in ("variable_twice.mat", "picoscope.mat") else "g"
    assert {(chunk.rate, UNITS[chunk.unit][0]) for chunk in chunks} == {(rate, unit)}


@pytest.mark.parametrize(
    ("name", "window", "hours"),
    [
        ("hourly_segments.tdms", None, [0, 1, 2]),
        ("gcdc.csv", None, [0]),
        ("graphtec_ms.csv", 2000, [0]),
    ],
)
def test_times(data, name, window, hours):
    chunks, _ = read_files(data / "inputs" / name, window=window)
    assert np.unique([(chunk.time - START) / HOUR for chunk in chunks]).tolist() == hours


@pytest.mark.parametrize(
    ("name", "window", "count"),
    [
        ("wav_size_short.wav", 10_192, 1),
        ("wav_size_16_over.wav", 2000, 1),
        ("long_first_line.csv", 4096, 2),
    ],
)
def test_lengths(data, name, window, count):
    chunks, notes = read_files(data / "inputs" / name, window=window)
    assert len(chunks) == count
    assert notes


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("three_sensors_no_header.csv", "several sensors"),
        ("phyphox.zip", "Unzip it"),
        ("limit_claims.npz", "truncated"),
        ("limit_stray_cell.xlsx", "BZ1048576"),
    ],
)
def test_invalid_file_is_rejected(data, name, cause):
    with pytest.raises(InputError, match=cause):
        read_files(data / "inputs" / name, rate=1000)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("time_per_channel.csv", {"DE": (5000, 0.0633), "NDE": (2000, 0.158)}),
        ("unsigned_counts.csv", {"x": (1000, 128), "y": (1000, 51.2), "z": (1000, 25.6)}),
        ("unsigned_scaled.csv", {"x": (1000, 0.05), "y": (1000, 0.02), "z": (1000, 0.01)}),
        ("empty_channel.csv", {"DE": (1000, 0.5)}),
        ("logger_rate_column.csv", {"aX": (1000, 500), "aY": (1000, 200), "aZ": (1000, 100)}),
        ("serial_monitor.txt", {"ch1": (1000, 0.5), "ch2": (1000, 0.2), "ch3": (1000, 0.1)}),
        ("slower_channel_blank.csv", {"DE": (2000, 0.5), "NDE": (1000, 0.2)}),
        ("plain_text.lvm", {"sensor": (1000, 0.5)}),
        ("data_rate_title.csv", {"a_x": (1000, 0.5)}),
    ],
)
def test_waveform_table_gives_rates_and_levels(data, name, expected):
    chunks, _ = read_files(data / "tables" / name, rate=1000 if name.endswith(".txt") else None)
    actual = {chunk.sensor: (chunk.rate, join_samples([chunk]).std()) for chunk in chunks}
    assert actual == {sensor: pytest.approx(pair, rel=0.01) for sensor, pair in expected.items()}


@pytest.mark.parametrize(
    ("name", "count", "first_hour", "levels"),
    [
        ("time_per_tag", 240, 0, {"DE": 2, "NDE": 3}),
        ("zone_in_heading", 48, 5, {"DE": 2}),
        ("register_full_scale", 235, 0, {"DE": 2}),
        ("exported_names", 3, 8, {"+X": 2.1, "-Y": 2.1}),
        ("process_columns", 240, 0, {"Accelerometer1": 0.2}),
        ("ifm_headings", 240, 0, {"overall": 7.2}),
        ("wise_headings", 240, 0, {f"node-1-{axis}": 2 for axis in "XYZ"}),
        ("device_id_column", 240, 0, {f"{0xA0:016x}": 2, f"{0xA1:016x}": 8}),
        ("bad_quality", 215, 0, {"FAN3 DE": 2}),
        ("unit_per_cell", 240, 0, {"DE": 0.8}),
        ("time_heading_t_stamp", 48, 0, {"DE": 2}),
        ("time_heading_taken_on", 48, 0, {"Radial": 0.2, "Axial": 0.1}),
        ("time_heading_hobo", 48, 5, {"DE": 2}),
        ("long_grafana", 48, 0, {"de": 2, "nde": 5}),
        ("long_home_assistant", 48, 0, {"de": 2, "nde": 5}),
        ("long_wincc", 48, 0, {"de": 2, "nde": 5}),
        ("long_influxdb", 48, 0, {"de": 2, "nde": 5}),
        ("level_in_two_units", 48, 0, {"Z": 2}),
        ("level_rms_and_overall", 48, 0, {"x": 2}),
        ("wide_trend", 50, 10, {"x": 2}),
    ],
)
def test_trend_table_gives_sensors_and_levels(data, name, count, first_hour, levels):
    """``levels`` are the median velocities, or else the median accelerations."""
    series = read_trends([data / "tables" / f"{name}.csv"], InputOptions()).series
    actual = {item.sensor: next(iter(item.compute_medians().values())) for item in series}
    assert actual == pytest.approx(levels, rel=0.05)
    assert (len(series[0].times), series[0].times[0]) == (count, START + (first_hour - 8) * HOUR)


def test_pumps_of_fractional_horsepower_are_small(data):
    assets = read_assets(data / "tables" / "fractional_hp.csv", ImportOptions()).assets
    assert [asset.settings["iso_class"] for asset in assets] == ["small", "small"]
