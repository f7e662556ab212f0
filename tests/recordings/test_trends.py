"""Trend tables, as portals, historians and people save them."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder.errors import InputError
from judder.recordings import InputOptions
from judder.recordings.classifier.headings import parse_level
from judder.recordings.trends import read_trends
from judder.records.overall_values import OverallValues
from judder.records.times import HOUR, parse_time
from judder.records.wire import decode_record
from tests.support.inputs.trend_tables import LEVELS, TIMESTAMPS, make_table

START = parse_time("2026-03-13T23:00:00Z")
EXPECTED = [
    OverallValues("fan", "overall", START + hour * HOUR, velocity, temperature=temperature)
    for hour, (velocity, temperature) in enumerate(LEVELS)
]


@pytest.fixture
def read_table(tmp_path):
    def read_table(text, **options):
        (tmp_path / "fan.csv").write_text(text)
        return read_trends([tmp_path / "fan.csv"], InputOptions(**options))

    return read_table


def summarize(trends):
    return {(r.machine, r.sensor): r.measured for r in trends if r.time == START}


@pytest.mark.parametrize(
    "text",
    [
        make_table(),
        "\ufeff" + make_table().upper().replace("\n", "\r\n"),
        "Trend of fan 3\nExported,2026-03-20 10:00:00\n\n" + make_table().replace("\n", "\n,,\n"),
        make_table("Zeit;Veff [mm/s];Temperatur [°C]", "{t:%d.%m.%Y %H:%M};{v};{c}")
        .replace(".2026", "/2026")
        .replace(".03/", "/03/")
        .replace(".", ","),
        make_table(
            "Date\tTime\tVelocity (mm/s RMS)\tTemp (C)", "{t:%m/%d/%Y}\t{t:%I:%M %p}\t{v}\t{c}"
        ),
        make_table("Time,Velocity RMS,Temperature\n,mm/s,°C"),
        make_table("Time,Velocity RMS (mm/s),Temperature (°C)\n,-,-"),
        make_table("Time,Velocity RMS (mm/s),Temperature", "{t},{v} mm/s,{c}°C"),
        make_table("Time,Velocity RMS,Temperature,Asset", "{t},{v},{c},fan").replace(
            "0,fan", "0,Fan."
        ),
        make_table(",vrms_mm_s,temp_c", "{t:%Y-%m-%dT%H:%M:%S}+00:00,{v},{c}"),
        make_table().replace("14 00:00:00", "14"),
        "\n".join(make_table().splitlines()[:1] + make_table().splitlines()[:0:-1]),
        make_table()
        + make_table().splitlines()[-1]
        + "\n"
        + make_table().splitlines()[0]
        + "\nMean,2.6,42.6",
        "ts,velocity_rms,temperature\n1773442800000,2.125,41.5\n1773446400000,2.25,42\n"
        "1773450000000,3.5,44.25",
        "Date,velocity_rms,temperature\n46094.958333333,2.125,41.5\n46095,2.25,42\n"
        "46095.041666667,3.5,44.25",
        make_table(
            "Timestamp,Tag,Value,Unit",
            "{t},Velocity RMS,{v},mm/s\n{t},Temperature,{c},degC\n{t},RSSI,-80,dBm",
        ),
    ],
)
def test_table_gives_the_same_values_however_it_was_saved(read_table, text):
    assert list(read_table(text)) == EXPECTED


@pytest.mark.parametrize(
    ("label", "quantity", "sensor", "converted"),
    [
        ("x_velocity_mm_sec", "velocity_rms", "x", 1),
        ("x_rms_ACC_G", "rms", "x", 1),
        ("x_max_ACC_G", "peak", "x", 1),
        ("Z-Axis RMS Velocity (in/sec)", "velocity_rms", "Z", 25.4),
        ("Motor DE Overall (ips pk)", "velocity_rms", "Motor DE", 25.4 / 2**0.5),
        ("P-101 1H [mm/s]", "velocity_rms", "P-101 1H", 1),
        ("accelPeakY (m/s²)", "peak", "Y", 1 / 9.80665),
        ("NDE Acceleration RMS, mg", "rms", "NDE", 0.001),
        ("Bearing Temp (°F)", "temperature", "Bearing", -31 / 1.8),
        ("Battery %", "battery", "", 1),
        ("Speed (Hz)", "rpm", "", 60),
        ("Load (kW)", "load", "", 1),
    ],
)
def test_heading_gives_the_quantity_the_sensor_and_the_unit(label, quantity, sensor, converted):
    heading = parse_level(label)
    assert (heading.quantity, heading.sensor) == (quantity, sensor)
    assert sum(heading.get_conversion()) == pytest.approx(converted)


@pytest.mark.parametrize(
    "label",
    [
        *("Velocity alarm limit (mm/s)", "Acceleration Pk-Pk (g)", "Envelope (mm/s)", "RSSI"),
        *("x_peak_one_Hz", "Ambient temperature", "Battery (V)", "Displacement (mm)"),
        *("Current RMS (A)", "current_rms", "Peak pressure", "Velocity RMS max (mm/s)"),
    ],
)
def test_other_quantities_are_not_taken_for_levels(label):
    assert parse_level(label) is None


def test_columns_beside_the_levels_join_their_sensors(read_table):
    head = "time,DE X vel (mm/s),DE Y vel (mm/s),NDE vel (mm/s),DE temp,NDE temp,Motor rpm,battery"
    assert summarize(read_table(make_table(head, "{t},1,2,3,40,50,1480,90"))) == {
        ("fan", "DE X"): {"velocity_rms": 1, "temperature": 40, "rpm": 1480, "battery": 90},
        ("fan", "DE Y"): {"velocity_rms": 2, "temperature": 40, "rpm": 1480},
        ("fan", "NDE"): {"velocity_rms": 3, "temperature": 50, "rpm": 1480},
    }


def test_rows_may_name_their_machine_sensor_and_axis(read_table):
    text = make_table("Asset,Point,Axis,Time,rms", "P-1,de,x,{t},1\n,,y,{t},2\nP-2,de,x,{t},3")
    assert summarize(read_table(text)) == {
        ("P-1", "de-x"): {"rms": 1},
        ("P-1", "de-y"): {"rms": 2},
        ("P-2", "de-x"): {"rms": 3},
    }
    assert summarize(read_table(text, machine="P-1", channels=("DE-Y",), sensor="top")) == {
        ("P-1", "top"): {"rms": 2}
    }


def test_skipped_and_assumed_values_are_noted(read_table):
    head = "time,Velocity,Velocity peak (mm/s),Temp (°C),Battery,RSSI"
    trends = read_table(
        make_table(head, "{t},{v},9,{c},3.3,-80").replace("42.0", "-999").replace("3.5", "ERR")
    )
    assert [record.measured for record in trends] == [
        {"velocity_rms": 2.125, "temperature": 41.5},
        {"velocity_rms": 2.25},
        {"temperature": 44.25},
    ]
    notes = "\n".join(trends.notes)
    for phrase in (
        "RSSI",
        "'ERR'",
        "taken as mm/s",
        "no sensor can",
        "per cent",
        "(mm/s) is not used",
    ):
        assert phrase in notes


def test_options_supply_missing_metadata(read_table, tmp_path):
    text = "time (h),vibration\n0,1\n1,2\n2,3"
    trends = read_table(text, unit="in/s", scale=0.1, start=START, rpm=900, regime="low")
    last = list(trends)[-1]
    assert (last.time, last.regime) == (START + 2 * HOUR, "low")
    assert last.measured == pytest.approx({"velocity_rms": 7.62, "rpm": 900})
    os.utime(tmp_path / "fan.csv", ns=(START, START))
    trends = read_trends([tmp_path / "fan.csv"], InputOptions(unit="g"))
    assert (list(trends)[-1].time, trends.undated) == (START, [tmp_path / "fan.csv"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (make_table("time,vibration,temperature"), "a velocity or an acceleration"),
        (make_table("time,rms,RMS avg"), "the same level of one sensor"),
        (make_table(row="{t},{v},{c}\n{t},9,9"), "different values for one sensor and time"),
        (make_table().replace(".", ","), "row 2 has 5 cells, but the header has 3"),
        ("time,rms\n03/04/2026 08:00,1\n03/04/2026 09:00,1", "either number could be the month"),
        ("time;rms\n2026-03-04 08:00;1,234\n2026-03-04 09:00;1,345", "decimal or thousands"),
        ("time,rms\n1,0.1\n2,0.2", "neither dates nor a unit"),
        ("time,rms\n1e999,0.1\n2e999,0.2", "neither dates nor a unit"),
        (make_table("time,rms", "{t},-1"), "no row with a time and a level"),
    ],
)
def test_ambiguous_table_is_rejected_with_the_cause(read_table, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(text)


@pytest.mark.parametrize(
    ("head", "time"),
    [
        ("time (s),velocity (mm/s),temperature", lambda n: n / 1000),
        ("time,acc (g),temperature", lambda n: n * 5),
        ("time,x,rms", lambda n: n / 1000),
        ("time,x (g),temp", lambda n: datetime(2026, 3, 1) + timedelta(minutes=n // 100)),
        ("time,x (g),temp", lambda n: datetime(2026, 3, 1) + timedelta(seconds=n)),
    ],
)
def test_waveform_is_not_a_trend(read_table, head, time):
    trends = read_table(
        "\n".join([head, *(f"{time(n)},{1 + np.sin(n) / 2},40" for n in range(1000))])
    )
    assert (trends.series, len(trends.other_paths)) == ([], 1)


def test_sheets_that_disagree_are_sensors_and_files_that_follow_each_other_are_one(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported from the portal"])
    for name, gain in (("de", 1), ("nde", 2)):
        sheet = book.create_sheet(name)
        sheet.append(["Time", "Velocity RMS (mm/s)", "Temperature (°C)"])
        for timestamp, (velocity, temperature) in zip(TIMESTAMPS, LEVELS, strict=True):
            sheet.append([timestamp, gain * velocity, temperature])
    book.save(tmp_path / "fan.xlsx")
    records = list(read_trends([tmp_path / "fan.xlsx"], InputOptions()))
    assert [(r.sensor, r.time, r.velocity_rms) for r in records] == [
        (name, expected.time, gain * expected.velocity_rms)
        for expected in EXPECTED
        for name, gain in (("de", 1), ("nde", 2))
    ]
    head, *rows = make_table().splitlines()
    (tmp_path / "fan").mkdir()
    (tmp_path / "fan" / "a.csv").write_text("\n".join([head, *rows[:2]]))
    (tmp_path / "fan" / "b.csv").write_text("\n".join([head, *rows[2:]]))
    assert list(read_trends([tmp_path / "fan"], InputOptions())) == EXPECTED


@given(st.data())
def test_any_change_to_a_table_gives_records_or_a_cause(tmp_path_factory, data):
    text = make_table("machine,time,DE rms (g),temp", "a,{t},{v},{c}")
    for _ in range(data.draw(st.integers(1, 4))):
        index, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 20))
        text = text[:index] + data.draw(st.text(',;"\n\0-:.e9( ', max_size=4)) + text[index + cut :]
    path = tmp_path_factory.getbasetemp() / "changed.csv"
    path.write_text(text)
    with suppress(InputError):
        times = [record.time for record in read_trends([path], InputOptions())]
        assert times == sorted(times)


def test_inspect_shows_the_sensors_and_medians(judder, tmp_path):
    (tmp_path / "fan.csv").write_text(make_table("Time,DE Velocity RMS (in/s),Temp (°C)"))
    assert "velocity_rms 57.15 mm/s, temperature 42 °C" in judder("inspect", "fan.csv").stdout
    [trend] = json.loads(judder("inspect", "fan.csv", "--json").stdout)["trends"]
    assert (trend["sensor"], trend["readings"], trend["start"]) == ("DE", 3, "2026-03-13T23:00:00Z")


def test_publish_sends_a_table_as_values(judder, site, tmp_path):
    (tmp_path / "fan.csv").write_text(make_table())
    assert "Published 3 records of fan" in judder("publish", "fan.csv", env=site.env).stdout
    assert [decode_record(record.value) for record in site.read("chunks")] == EXPECTED


def test_reading_a_trend_table_does_not_load_pandas(tmp_path):
    rows = [f"2026-03-0{day}{' 08:00' * (day > 1)},fan,2.{day}" for day in range(1, 9)]
    (path := tmp_path / "t.csv").write_text("\n".join(["time,machine,velocity_rms", *rows]))
    code = (
        "import sys; from pathlib import Path; from judder.recordings import InputOptions, trends;"
        "found = trends.read_trends([Path(sys.argv[1])], InputOptions());"
        "print(len(list(found)), 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "8 False\n"
