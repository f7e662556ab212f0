"""Force, torque, power, current and sound, from chunks and from files."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from judder.recordings import InputOptions, read_chunks
from judder.records.machine_settings import MachineSettings
from judder.records.times import HOUR
from judder.records.units import PROCESS_UNITS
from judder.records.wire import decode_record, encode_record
from tests.support.inputs.machining_passes import (
    CUTTING,
    RATE,
    generate_signal,
    make_pass,
    make_records,
)
from tests.support.pipeline_driver import get_column, make_chunks, run_pipeline


@pytest.mark.parametrize("kind", ["rotating", "cutting"])
@pytest.mark.parametrize("unit", PROCESS_UNITS)
def test_process_signal_level_includes_mean_and_has_no_velocity(unit, kind):
    windows = 40 + np.random.default_rng(0).normal(0, 9, (200, 4096))
    settings = MachineSettings(kind=kind, iso_class="small")
    results = run_pipeline(make_chunks(windows, unit=unit, rpm=1500.0), settings)
    row = results.rows[-1]
    assert (row.unit, row.rms, row.condition) == (unit, pytest.approx(41, abs=0.5), "ok")
    assert row.peak == pytest.approx(windows[-1].max())
    assert (row.velocity_rms, row.iso_zone, row.order_1) == (None, None, None)
    assert not results.alarms


def test_constant_power_is_sensor_fault_but_steps_and_zero_are_not():
    windows = np.array([np.repeat([3.0, 3.1], 128), np.zeros(256), np.full(256, 3.0)])
    rows = run_pipeline(make_chunks(windows, unit="kW"), CUTTING).rows
    assert [row.state == "sensor_fault" for row in rows] == [False, False, True]
    assert rows[1].reason == "stopped"


def test_cut_name_round_trips_and_invalid_names_are_ignored():
    (chunk,) = make_records([[1]], "Nm", named=True)
    assert decode_record(encode_record(chunk)).cut == "c1"
    fields = {"v": 1, "machine": "m", "sensor": "s", "time": chunk.time, "rate": 300, "unit": "N"}
    for cut in (7, "", "a\nb", "x" * 999):
        data = json.dumps(fields | {"samples": [1.0] * 256, "cut": cut}).encode()
        assert decode_record(data).cut is None


def write_csv(path, **columns):
    header = ",".join(columns)
    np.savetxt(
        path, np.column_stack(list(columns.values())), "%.5f", ",", header=header, comments=""
    )
    return path


@pytest.mark.parametrize(
    ("header", "unit", "factor"),
    [
        ("Fx (kN)", "N", 1000),
        ("Torque [N·m]", "Nm", 1),
        ("Spindle power (W)", "kW", 0.001),
        ("Current (A)", "A", 1),
        ("Mic (Pa)", "Pa", 1),
    ],
)
def test_process_channel_beside_vibration_requires_explicit_selection(
    tmp_path, header, unit, factor
):
    load, vibration = generate_signal([1] * 4, "N").ravel(), generate_signal([1] * 4, "g").ravel()
    combined_path = write_csv(tmp_path / "both.csv", **{header: load, "acc (g)": vibration})
    assert {chunk.unit for chunk in read_chunks([combined_path], InputOptions(RATE))} == {"g"}
    single_signal_path = write_csv(tmp_path / "alone.csv", **{header: load})
    for path, channels in ((combined_path, (header,)), (single_signal_path, ())):
        (row,) = run_pipeline(read_chunks([path], InputOptions(RATE, channels=channels))).rows
        assert (row.unit, row.rms) == (
            unit,
            pytest.approx(factor * np.sqrt(np.mean(load**2)), 1e-3),
        )


@pytest.mark.parametrize("interval", [None, HOUR])
@pytest.mark.parametrize("name_template", ["{}", "2026-03-{:02}"])
def test_each_file_is_one_cut_regardless_of_length_and_timing(tmp_path, name_template, interval):
    names = [name_template.format(number) for number in (1, 2, 10, 11)]
    for stem, level, window_count in zip(names, (1, 1, 1, 1.25), (30, 30, 30, 16), strict=True):
        np.save(
            tmp_path / f"{stem}.npy", generate_signal(make_pass(level, window_count), "N").ravel()
        )
    options = InputOptions(RATE, "N", every=interval, cuts=True)
    rows = run_pipeline(read_chunks([tmp_path], options)).rows
    assert list(dict.fromkeys(get_column(rows, "cut"))) == names
    assert rows[-1].wear == pytest.approx(25, abs=1)


def test_late_window_has_cut_name_and_no_wear():
    records = make_records([make_pass()] * 4, named=True)
    (late_row,) = run_pipeline(
        [*records, replace(records[120], time=records[120].time + 1)]
    ).late_rows
    assert (late_row.cut, late_row.wear) == ("c3", None)
