"""General rules for trend tables: zones, units, ranges, flags, ids and layouts."""

from datetime import datetime, timedelta

import pytest

from judder.errors import InputError
from judder.recordings import InputOptions
from judder.recordings.classifier.headings import parse_level
from judder.recordings.trends import read_trends
from judder.records.overall_values import OverallValues
from judder.records.times import HOUR, parse_time
from judder.reports.trend_table import write_trend_table

START = parse_time("2026-05-20T00:00:00Z")
TIMES = [datetime(2026, 5, 20) + timedelta(hours=hour) for hour in range(12)]


@pytest.fixture
def read_table(tmp_path):
    def read(header, row, **options):
        """Read 12 rows. ``row`` is a template with the time t, or a function of t and its index."""
        rows = [row(t, i) if callable(row) else row.format(t=t) for i, t in enumerate(TIMES)]
        (tmp_path / "fan.csv").write_text("\n".join([header, *rows]), "utf-8")
        return read_trends([tmp_path / "fan.csv"], InputOptions(**options))

    return read


def get_medians(trends):
    return {series.sensor: pytest.approx(series.compute_medians()) for series in trends.series}


@pytest.mark.parametrize(
    ("header", "row", "timezone", "hours"),
    [
        ("Zeit (UTC+01:00),rms", "{t},1", None, -1),
        ('"Date Time, GMT-07:00",rms', "{t},1", None, 7),
        ("Time [America/New_York],rms", "{t},1", None, 4),
        ("time_pdt_utc+5:30,rms", "{t},1", None, -5.5),
        ("Date,Time (EDT),rms", "{t:%Y-%m-%d,%H:%M},1", None, 4),
        ("Time,rms", "{t} CEST,1", None, -2),
        ("Time,Timezone,rms", "{t},Asia/Tokyo,1", None, -9),
        ("Time zone:,UTC-03:00\nTime,rms", "{t},1", None, 3),
        ("Time (CST),rms", "{t},1", "Asia/Shanghai", -8),
        ("Time (UTC-05:00),rms", "{t}Z,1", "Europe/Berlin", 0),
        ("SAMPLED_AT(UTC),rms", "{t},1", None, 0),
        ("Local time (UTC−03:00),rms", "{t},1", None, 3),
        ("time_est,rms", "{t},1", None, 5),
        ("# All times are in UTC+02:00\nTime,rms", "{t},1", None, -2),
        ("t_stamp,rms", "{t},1", None, 0),
        ("Installed,Horodatage,rms", "2020-01-01,{t},1", None, 0),
    ],
)
def test_time_column_and_its_zone_are_detected(read_table, header, row, timezone, hours):
    times = read_table(header, row, timezone=timezone).series[0].times
    assert times.tolist() == [START + int(hours * HOUR) + index * HOUR for index in range(12)]


@pytest.mark.parametrize("zone", ["CST", "BRT", "Central Time", "Tokyo Standard Time"])
def test_ambiguous_zone_requires_the_option(read_table, zone):
    with pytest.raises(InputError, match=f"'{zone}'.*--timezone"):
        read_table(f"Time ({zone}),rms", "{t},1")


def test_column_of_epoch_seconds_needs_no_known_heading(read_table):
    trends = read_table("logged,rms", lambda _, i: f"{START // 10**9 + 3600 * i},1")
    assert trends.series[0].times.tolist() == [START + index * HOUR for index in range(12)]


@pytest.mark.parametrize("order", [1, -1])
def test_repeated_hour_of_daylight_saving_time_is_resolved(read_table, order):
    hours = [0, 1, 2, 2, *range(3, 11)][::order]
    trends = read_table(
        "Time,rms", lambda _, i: f"2026-10-25 {hours[i]:02}:00,1", timezone="Europe/Berlin"
    )
    first = parse_time("2026-10-24T22:00:00Z")
    assert trends.series[0].times.tolist() == [first + index * HOUR for index in range(12)]


@pytest.mark.parametrize("header", ["Time,de rms,Time,nde rms", "de Time,de rms,nde Time,nde rms"])
def test_each_level_uses_its_own_time_column(read_table, header):
    trends = read_table(
        header, lambda t, i: f"{t},1," + (f"{t + timedelta(i)},2" if i < 5 else ",")
    )
    ends = {series.sensor: (series.times[-1] - START) / HOUR for series in trends.series}
    assert ends == {"de": 11, "nde": 100}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Metric;Time;Value", "{tag};{t};{v}"),
        ("entity_id;state;last_updated", "sensor.{tag};{v};{t:%Y-%m-%dT%H:%M:%S}.000Z"),
        ("VarName;TimeString;VarValue;Validity;Time_ms", "{tag};{t:%d.%m.%Y %H:%M};{v},0;1;46162"),
        (
            "#group;false\n;table;_start;_time;_value;_field;_measurement",
            ";0;2026-01-01T00:00:00Z;{t};{v};{tag};vibration",
        ),
        ("tagpath;t_stamp;floatvalue;dataintegrity", "[default]{tag};{t};{v};192"),
        ("statistic_id;start;mean;min;max", "sensor.{tag};{t};{v};0;9"),
        ("When;What;How much", "{t};{tag};{v} mm/s"),
        ("Time;Sensor;Value;Unit", "{t};{sensor};{v};mm/s"),
    ],
)
def test_table_with_one_value_in_each_row_is_read(read_table, header, row):
    def format_row(t, _):
        pairs = (("de", 3), ("nde", 6))
        return "\n".join(row.format(tag=f"{s}_velocity_rms", sensor=s, t=t, v=v) for s, v in pairs)

    trends = read_table(header, format_row)
    assert get_medians(trends) == {"de": {"velocity_rms": 3}, "nde": {"velocity_rms": 6}}
    assert [series.times[-1] for series in trends.series] == [START + 11 * HOUR] * 2


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("v_rms,a_rms,a_peak", "4,0.5,2", {"overall": {"velocity_rms": 4, "rms": 0.5, "peak": 2}}),
        ("vRms,aRms,aPeak", "4,0.5,2", {"overall": {"velocity_rms": 4, "rms": 0.5, "peak": 2}}),
        ("rms,Conveyor velocity (m/s)", "1,0.3", {"overall": {"rms": 1}}),
        ("H RMS,V RMS,A RMS", "1,2,3", {"H": {"rms": 1}, "V": {"rms": 2}, "A": {"rms": 3}}),
        (
            "YOAVelocity,YRMSmg,YPeakmg,TempRange",
            "4,200,900,0",
            {"Y": {"velocity_rms": 4, "rms": 0.2, "peak": 0.9}},
        ),
        (
            "vel rms (ips),vel rms (mm/s),Temp (°F),Temp (°C)",
            "0.16,4,122,50",
            {"overall": {"velocity_rms": 4, "temperature": 50}},
        ),
        ("accOA_z,accRMS_z", "0.4,0.5", {"z": {"rms": 0.5}}),
        ("Z High-Frequency RMS Acceleration (g)", "0.7", {"Z": {"rms": 0.7}}),
        ("Z HF RMS (g),Z RMS (g)", "0.7,0.2", {"Z": {"rms": 0.2}, "Z HF": {"rms": 0.7}}),
        ("Velocity RMS,Unit", "0.1,in/s", {"overall": {"velocity_rms": 2.54}}),
        ("Air compressor velocity (m/s)", "0.004", {"Air compressor": {"velocity_rms": 4}}),
        (
            ",".join(["rms", *(f"line{n}" for n in range(300))]),
            ",".join("1" * 301),
            {"overall": {"rms": 1}},
        ),
    ],
    ids=range(12),
)
def test_headings_give_sensors_quantities_and_units(read_table, header, cells, expected):
    assert get_medians(read_table(f"Time,{header}", f"{{t}},{cells}")) == expected


@pytest.mark.parametrize(
    "label",
    [
        *(
            "Coolant FlowRMS",
            "Air velocity (m/s)",
            "Belt speed (m/s)",
            "Wind (m/s)",
            "Humidity RMS",
        ),
        *("Weight (g)", "Dose (mg)", "Flow velocity", "Rain (mm/s)", "Ia RMS"),
        *("Velocity RMS (dB)", "Velocity RMS [kine]", "Acceleration RMS (VdB)", "Shaft RMS (mm)"),
        *("Feed velocity", "FeedVelocity [mm/s]", "Line velocity (in/s)", "web_vel_mm/s"),
        *("Dryer 2 belt velocity", "Velocity of air", "Line speed", "Cutting speed"),
    ],
)
def test_process_value_or_unknown_unit_is_not_a_level(label):
    assert parse_level(label) is None


@pytest.mark.parametrize(
    ("label", "quantity"),
    [
        ("Feed pump velocity", "velocity_rms"),
        ("Feed screw velocity (mm/s)", "velocity_rms"),
        ("Line 2 velocity", "velocity_rms"),
        ("Air handler velocity (in/s)", "velocity_rms"),
        ("Belt velocity RMS", "velocity_rms"),
        ("Belt velocity axial (mm/s)", "velocity_rms"),
        ("Line speed (rpm)", "rpm"),
        ("Feed motor speed", "rpm"),
    ],
)
def test_medium_in_the_name_of_a_machine_is_no_process_value(label, quantity):
    assert parse_level(label).quantity == quantity


def test_unit_may_change_from_cell_to_cell(read_table):
    cells = ["900 mg", "1.5 g", "9.80665 m/s²", "2 VdB"]
    trends = read_table("Time,Acceleration RMS", lambda t, i: f"{t},{cells[i % 4]}")
    assert [record.rms for record in trends] == pytest.approx([0.9, 1.5, 1] * 3)
    assert "VdB is not used" in trends.notes[0]


@pytest.mark.parametrize("cells", ["65.535,-327.68", "6553.5,3276.7", "9999,-127", "-1,850"])
def test_error_codes_are_skipped(read_table, cells):
    trends = read_table("Time,Velocity RMS,Temp", lambda t, i: f"{t},{cells if i > 8 else '2,40'}")
    assert [record.measured for record in trends] == [{"velocity_rms": 2, "temperature": 40}] * 9
    assert "sensor fault" in " ".join(trends.notes)


def test_reading_that_equals_an_error_code_by_chance_is_retained(read_table):
    trends = read_table("Time,velocity_rms", lambda t, i: f"{t},{3.2767 if i == 5 else 3 + i / 20}")
    assert len(list(trends)) == 12


@pytest.mark.parametrize(
    ("label", "good", "bad"),
    [
        ("DataQuality", "Good", "Bad Comm Failure"),
        ("OPC Quality", "192", "0"),
        ("Quality", "0", "2147483648"),
        ("Validity", "1", "0"),
        ("Status", "0", "2150694912"),
        ("Flag", "OK", "Invalid"),
        ("sensor_ok", "1", "0"),
        ("Quality", "No error", "Out of Service"),
        ("StatusCode", "Good", "Uncertain"),
    ],
)
def test_rows_with_a_bad_quality_are_skipped(read_table, label, good, bad):
    table = (f"Time,rms,{label}", lambda t, i: f"{t},1,{good}" if i < 8 else f"{t},30,{bad}")
    assert [record.rms for record in read_table(*table)] == [1] * 8
    assert len(list(read_table(*table, columns=(("quality", ""),)))) == 12


def test_each_boolean_flag_of_a_historian_is_honoured(read_table):
    rows = ["1,True,False"] * 8 + ["30,False,False", "30,True,True"] * 2
    trends = read_table("Time,rms,Good,Questionable", lambda t, i: f"{t},{rows[i]}")
    assert [record.rms for record in trends] == [1] * 8


def test_alarm_status_is_not_a_quality(read_table):
    trends = read_table("Time,rms,Status", lambda t, i: f"{t},1,OK" if i < 8 else f"{t},30,Fault")
    assert len(list(trends)) == 12


@pytest.mark.parametrize(
    "header", ["de rms,Quality,nde rms,Quality", "de rms,de quality,nde rms,nde quality"]
)
def test_quality_applies_only_to_its_own_column(read_table, header):
    trends = read_table(f"Time,{header}", lambda t, i: f"{t},1,Good,2,{'Bad' if i > 8 else 'Good'}")
    assert {series.sensor: len(series.times) for series in trends.series} == {"de": 12, "nde": 9}


@pytest.mark.parametrize("label", ["dev_eui", "MAC address", "Serial No", "id", "Unit ID", "host"])
def test_device_ids_are_sensors(read_table, label):
    trends = read_table(f"Time,{label},rms", lambda t, i: f"{t},00{i % 2},{1 + i % 2}")
    assert get_medians(trends) == {"000": {"rms": 1}, "001": {"rms": 2}}


def test_unknown_column_that_separates_levels_requires_the_column_option(read_table):
    table = ("Time,Messstelle,rms", lambda t, i: f"{t},{'ab'[i % 2]},{1 + i % 2}")
    with pytest.raises(InputError, match="--column 'sensor=Messstelle'"):
        read_table(*table)
    trends = read_table(*table, columns=(("sensor", "messstelle"),))
    assert get_medians(trends) == {"a": {"rms": 1}, "b": {"rms": 2}}


def test_column_option_names_a_level_or_selects_one_of_two(read_table):
    trends = read_table(
        "Time,VT101,TT7", "{t},3,50", columns=(("velocity_rms", "VT101"), ("temperature", "TT7"))
    )
    assert get_medians(trends) == {"VT101": {"velocity_rms": 3, "temperature": 50}}
    table = ("Time,rms,RMS avg", "{t},1,2")
    with pytest.raises(InputError, match="--column rms=NAME"):
        read_table(*table)
    assert get_medians(read_table(*table, columns=(("rms", "RMS avg"),))) == {"overall": {"rms": 2}}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_is_detected(tmp_path, encoding):
    rows = [f"{time};Lüfter;2,5;104" for time in TIMES]
    (tmp_path / "a.csv").write_text("\n".join(["Zeit;Sensor;rms;Temp (°F)", *rows]), encoding)
    trends = read_trends([tmp_path / "a.csv"], InputOptions())
    assert get_medians(trends) == {"Lüfter": {"rms": 2.5, "temperature": 40}}


def test_exported_table_is_read_back(tmp_path):
    records = [
        OverallValues(
            "fan", sensor, START + index * HOUR + 1, 2.125, 1.234, 3, 40, 90, 1480, 7, regime
        )
        for index, regime in enumerate(["=low", None, "a;-b"])
        for sensor in ("+X", "-Y", "@1", "007", "NA", 'a,"b', "de", "DE")
    ]
    records.append(OverallValues("fan", "spare", START + 9 * HOUR, battery=50))
    write_trend_table(records, tmp_path / "fan.csv")
    assert set(read_trends([tmp_path / "fan.csv"], InputOptions())) == set(records)
