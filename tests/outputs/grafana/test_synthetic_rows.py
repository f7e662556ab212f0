"""Runs the dashboards on synthetic rows, for cases that the simulated plant does not cover."""

import time

import msgspec
import pytest
from msgspec.structs import replace

from judder.outputs.grafana import build_machine_url
from judder.records.results import CONDITION_RANK, Annotation, MachineRow, Results, Row, Spectrum
from judder.records.status import COPIED_ROW_FIELDS, MachineStatus, SensorStatus
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.storage.influx.line_protocol import (
    encode_results,
    encode_statuses,
    encode_worker_report,
)
from judder.storage.influx.statuses import create_initial_statuses, query_sensor_statuses
from tests.support.grafana_viewer import DashboardViewer, open_dashboard_url

NOW = time.time_ns()
SPECIAL_CHARACTER_NAMES = [
    "Pumpe Süd 7",
    "P-101/A",
    'it\'s "7"',
    r"a\b\/c",
    "1.5 kW (spare)",
    "1x5 kW (spare)",
    ".*",
    "a|b",
    "R&D #1 + 100%",
    "007",
    "送風機,=3",
    "${machine} [[site]]",
]


def write_window(
    db, machine, age=MINUTE, condition="ok", site=None, line=None, run="live", status=(), **values
):
    """Write the rows and statuses for one window, `age` ns old, of a sensor with a 10 min cycle.

    `status` overrides fields of the sensor status. With None, no status is written.
    """
    values = {"sensor": "de", "state": "running", "interval": 600.0, "cv": 0.99} | values
    row = Row(NOW - age, machine, condition=condition, **values)
    shared_fields = "urgent sensor state reason fault trend md cv severity interval"
    machine_row = MachineRow(
        time=row.time,
        machine=machine,
        site=site,
        line=line,
        condition=condition,
        rank=CONDITION_RANK[condition],
        since=row.time if condition in ("watch", "alarm") else None,
        acknowledged=False,
        **{name: getattr(row, name) for name in shared_fields.split()},
    )
    assert not db.write(encode_results(Results(rows=[row], machines=[machine_row]), run))
    if run == "live" and status is not None:
        copied_fields = {name: getattr(row, name) for name in COPIED_ROW_FIELDS}
        sensor = SensorStatus(row.time, machine, row.sensor, row.time, site, line, **copied_fields)
        machine_status = msgspec.convert(machine_row, MachineStatus, from_attributes=True)
        sensor = replace(sensor, **dict(status))
        machine_status.time, machine_status.retired = sensor.time, sensor.retired
        assert not db.write(encode_statuses([sensor], [machine_status]))


def list_machines(viewer, title):
    return [row["machine"] for row in viewer.get_table_rows(title)]


def get_condition_counts(fleet):
    return [
        int(fleet.get_stat_text(title)) for title in ("Alarm", "Watch", "Unknown", "OK", "Silent")
    ]


@pytest.mark.parametrize("name", ["fleet", "machine", "backfill", "pipeline"])
def test_empty_database_gives_empty_panels_without_errors(db, name):
    assert not any(DashboardViewer(db, name).load_dashboard().values())


def test_ranking_sorts_by_condition_then_severity(db):
    write_window(db, "a-ok", severity=0.9)
    write_window(db, "b-stopped-in-alarm", condition="alarm", state="idle", cv=None)
    write_window(db, "c-watch", condition="watch", severity=1.4)
    write_window(db, "d-alarm", condition="alarm", severity=1.1)
    write_window(db, "e-learning", condition="unknown", state="learning", cv=None)
    fleet = DashboardViewer(db, "fleet", NOW)
    assert [name[0] for name in list_machines(fleet, "Machines, worst first")] == list("dbcea")
    assert get_condition_counts(fleet) == [2, 1, 1, 1, 0]
    raised = [row["since"] for row in fleet.get_table_rows("Open alarms")]
    assert raised == pytest.approx([(NOW - MINUTE) / 10**6] * 3, abs=1)


def test_latest_status_takes_no_fields_from_older_ones(db):
    write_window(db, "pump", 11 * MINUTE, "watch", reason="RMS up 4 dB", severity=0.8)
    write_window(db, "pump", MINUTE, "unknown", state="idle", cv=None)
    (machine,) = DashboardViewer(db, "fleet", NOW).get_table_rows("Machines, worst first")
    (sensor,) = DashboardViewer(db, "machine", NOW).get_table_rows("Sensors now")
    (status,) = query_sensor_statuses(db, NOW)
    assert machine["cv"] is machine["reason"] is sensor["severity"] is sensor["reason"] is None
    assert (status.state, status.cv, status.reason) == ("idle", None, None)


@pytest.mark.parametrize("age", [32 * MINUTE, 400 * DAY])
def test_silent_machine_is_not_counted_as_ok_in_any_time_range(db, age):
    write_window(db, "silent", age)
    write_window(db, "slow", 29 * MINUTE)
    fleet = DashboardViewer(db, "fleet", NOW, span="15m")
    assert get_condition_counts(fleet) == [0, 0, 0, 1, 1]
    assert list_machines(fleet, "Machines, worst first") == ["slow"]
    assert list_machines(fleet, "Silent sensors") == ["silent"]
    assert [row.machine for row in query_sensor_statuses(db, NOW) if row.silent_at < NOW] == [
        "silent"
    ]


def test_alarm_stays_open_when_machine_becomes_silent(db):
    write_window(db, "pump", 400 * DAY, "alarm", severity=2.0)
    fleet = DashboardViewer(db, "fleet", NOW)
    assert get_condition_counts(fleet) == [1, 0, 0, 0, 1]
    assert list_machines(fleet, "Open alarms") == ["pump"]
    assert list_machines(fleet, "Machines, worst first") == []


def test_future_late_and_backfill_rows_do_not_affect_current_status(db):
    write_window(db, "pump", 5 * MINUTE)
    write_window(db, "pump", -5 * MINUTE, "alarm", status=None)
    write_window(db, "pump", MINUTE, "alarm", run="late")
    write_window(db, "pump", MINUTE, "alarm", run="trial")
    assert get_condition_counts(DashboardViewer(db, "fleet", NOW)) == [0, 0, 0, 1, 0]
    assert [row.condition for row in query_sensor_statuses(db, NOW)] == ["ok"]


def test_urgent_alarm_ranks_first_and_is_counted(db):
    write_window(db, "planned", condition="alarm", severity=3.0)
    write_window(db, "now", 2 * MINUTE, "alarm", severity=1.2, urgent=True)
    fleet = DashboardViewer(db, "fleet", NOW)
    assert list_machines(fleet, "Machines, worst first") == list_machines(fleet, "Open alarms")
    assert [row["urgent"] for row in fleet.get_table_rows("Open alarms")] == [True, False]
    assert (fleet.get_stat_text("Urgent"), fleet.get_stat_text("Alarm")) == ("1", "2")
    machine = DashboardViewer(db, "machine", NOW, machine="now")
    assert machine.get_table_rows("Sensors now")[0]["urgent"] is True


def test_machine_with_wrong_clock_is_listed_and_not_silent(db):
    wrong_clock = {"time": NOW - MINUTE, "clock_offset": 8e8, "clock_wrong": True}
    write_window(db, "old", 8 * 10**17, status=wrong_clock)
    write_window(db, "right")
    fleet = DashboardViewer(db, "fleet", NOW)
    assert (
        get_condition_counts(fleet) == [0, 0, 0, 2, 0]
        and list_machines(fleet, "Silent sensors") == []
    )
    assert (fleet.get_stat_text("Wrong clock"), list_machines(fleet, "Wrong clocks")) == (
        "1",
        ["old"],
    )
    assert (
        len(DashboardViewer(db, "machine", NOW, machine="old").get_table_rows("Sensors now")) == 1
    )


def test_retired_machine_leaves_status_panels_and_keeps_graphs(db):
    write_window(db, "gone", DAY, "alarm", severity=2.0)
    write_window(db, "gone", HOUR, "unknown", status={"retired": True})
    fleet, machine = DashboardViewer(db, "fleet", NOW), DashboardViewer(db, "machine", NOW)
    assert get_condition_counts(fleet) == [0] * 5
    assert fleet.get_table_rows("Open alarms") == fleet.get_table_rows("Silent sensors") == []
    assert machine.get_table_rows("Silent sensors") == []
    assert machine.get_series("Severity") == {"de": [2.0]}


def test_fast_browser_clock_does_not_change_status(db):
    now = time.time_ns()
    write_window(db, "wired", NOW - now + SECOND, interval=0.16)
    write_window(db, "dead", NOW - now + 3 * MINUTE, interval=0.16)
    db.write([encode_worker_report(now, "w", "judder", {"lag_seconds": 2})])
    for clock_offset in (0, 2 * MINUTE, 5 * HOUR):
        fleet = DashboardViewer(db, "fleet", now + SECOND + clock_offset)
        assert (get_condition_counts(fleet), list_machines(fleet, "Silent sensors")) == (
            [0, 0, 0, 1, 1],
            ["dead"],
        )
        assert fleet.get_stat_text("Results behind by") == "2"
    assert get_condition_counts(DashboardViewer(db, "fleet", now - 170 * SECOND)) == [0, 0, 0, 1, 0]


def test_silence_uses_browser_clock_when_no_worker_reports(db):
    write_window(db, "pump", 2 * HOUR)
    db.write([encode_worker_report(NOW - 2 * HOUR, "w", "judder", {"lag_seconds": 0})])
    fleet = DashboardViewer(db, "fleet", NOW)
    assert get_condition_counts(fleet) == [0, 0, 0, 0, 1]
    assert fleet.get_stat_text("Results behind by") == "no worker"


def test_initial_statuses_are_created_once_from_rows_of_0_1_0(db):
    write_window(db, "silent", 5 * DAY, "alarm", site="Süd", status=None, reason="RMS up 9 dB")
    write_window(db, "healthy", status=None)
    before = query_sensor_statuses(db, NOW)
    for _ in range(2):
        create_initial_statuses(db, NOW)
        assert query_sensor_statuses(db, NOW) == before and len(before) == 2
        write_window(db, "silent", status=None)
    south = DashboardViewer(db, "fleet", NOW, site=["Süd"])
    assert (get_condition_counts(south), list_machines(south, "Silent sensors")) == (
        [1, 0, 0, 0, 1],
        ["silent"],
    )
    assert south.get_table_rows("Open alarms")[0]["reason"] == "RMS up 9 dB"


def test_site_and_line_filter_every_panel(db):
    faulty_sensor = {"condition": "watch", "state": "sensor_fault"}
    for site, line in [("Süd/2", "a.1"), ("Süd/2", "ax1"), ("north", "a.1"), (None, None)]:
        write_window(db, f"{site} {line}", HOUR, site=site, line=line, sensor="silent")
        write_window(db, f"{site} {line}", site=site, line=line, **faulty_sensor)
    for variables, machines in [
        ({}, {"Süd/2 a.1", "Süd/2 ax1", "north a.1", "None None"}),
        ({"site": ["Süd/2"]}, {"Süd/2 a.1", "Süd/2 ax1"}),
        ({"site": ["Süd/2", "north"], "line": ["a.1"]}, {"Süd/2 a.1", "north a.1"}),
    ]:
        fleet = DashboardViewer(db, "fleet", NOW, **variables)
        for title in ("Machines, worst first", "Open alarms", "Silent sensors", "Faulty sensors"):
            assert set(list_machines(fleet, title)) == machines, title
        assert set(fleet.get_series("Conditions over time")) == machines
        assert get_condition_counts(fleet) == [0, len(machines), 0, 0, 0]
    assert DashboardViewer(db, "fleet", NOW, site=["north"]).options["line"] == ["a.1"]


def test_moved_machine_is_not_shown_at_previous_site(db):
    write_window(db, "pump", DAY, "alarm", site="north")
    write_window(db, "pump", MINUTE, site="south")
    north = DashboardViewer(db, "fleet", NOW, site=["north"])
    assert get_condition_counts(north) == [0] * 5
    assert get_condition_counts(DashboardViewer(db, "fleet", NOW)) == [0, 0, 0, 1, 0]


def test_timeline_shows_twenty_worst_machines(db):
    for number in range(30):
        write_window(db, f"m{number:02}", condition="alarm" if number >= 27 else "ok")
    ranks_by_machine = DashboardViewer(db, "fleet", NOW).get_series("Conditions over time")
    assert len(ranks_by_machine) == 20
    assert {name for name, ranks in ranks_by_machine.items() if 3 in ranks} == {"m27", "m28", "m29"}


def test_machine_links_handle_special_characters(db):
    for number, name in enumerate(SPECIAL_CHARACTER_NAMES):
        write_window(db, name, site=name, sensor=name, severity=number + 0.5, state="sensor_fault")
    fleet = DashboardViewer(db, "fleet", NOW)
    assert list_machines(fleet, "Machines, worst first") == SPECIAL_CHARACTER_NAMES[::-1]
    assert set(list_machines(fleet, "Faulty sensors")) == set(SPECIAL_CHARACTER_NAMES)
    for number, name in enumerate(SPECIAL_CHARACTER_NAMES):
        machine = open_dashboard_url(
            db, build_machine_url("http://grafana.example/sub/", name), now=NOW
        )
        assert machine.options["sensor"] == [name]
        assert machine.get_series("Severity") == {name: [number + 0.5]}
        site = DashboardViewer(db, "fleet", NOW, site=[name])
        assert list_machines(site, "Machines, worst first") == [name]


def test_spectrum_panel_shows_latest_spectrum_in_ascending_frequency(db):
    write_window(db, "pump")
    old = Spectrum(NOW - DAY, "pump", "de", 12_800.0, "g", [-60.0] * 64, [-61.0] * 64)
    new = Spectrum(NOW - HOUR, "pump", "de", 12_800.0, "g", [-float(i) for i in range(64)], None)
    db.write(encode_results(Results(spectra=[old, new]), "live"))
    machine = DashboardViewer(db, "machine", NOW)
    assert machine.get_table_rows("Latest spectrum and baseline") == [
        {"frequency": 100 * line + 50, "latest": -line, "baseline": None} for line in range(64)
    ]
    assert machine.get_table_rows("Age of that spectrum") == [{"Time": (new.time + 63) // 10**6}]


def test_annotation_escapes_html_in_note(db):
    write_window(db, "pump")
    note = Annotation(NOW - HOUR, "pump", "ack", None, None, "<b>gap</b> < 1 & fine")
    db.write(encode_results(Results(annotations=[note]), "live"))
    machine = DashboardViewer(db, "machine", NOW)
    assert machine.get_annotations("Events") == [
        ("ack", "&lt;b&gt;gap&lt;/b&gt; &lt; 1 &amp; fine")
    ]
    assert [row["text"] for row in machine.get_table_rows("Alarms and events")] == [note.text]


def test_only_reporting_workers_are_counted(db):
    def encode_report(age, worker, prefix, lag_seconds):
        counters = {"chunks_per_second": 5, "lag": 10, "lag_seconds": lag_seconds, "rejects": 2}
        return encode_worker_report(NOW - age * SECOND, worker, prefix, counters | {"lost": 0})

    reports = [
        (600, "gone", "a", 900),
        (15, "one", "a", 80),
        (5, "one", "a", 3),
        (5, "two", "b", 7),
    ]
    db.write([encode_report(*values) for values in reports])
    all_prefixes = DashboardViewer(db, "pipeline", NOW)
    prefix_a = DashboardViewer(db, "pipeline", NOW, prefix=["a"])
    titles = ("Workers", "Results behind by")
    assert [all_prefixes.get_stat_text(title) for title in titles] == ["2", "7"]
    assert [prefix_a.get_stat_text(title) for title in titles] == ["1", "3"]
    assert set(prefix_a.get_series("Throughput")) == {"gone", "one"}
    assert (
        DashboardViewer(db, "fleet", NOW + 2 * MINUTE, server="").get_stat_text("Results behind by")
        == "no worker"
    )


def test_unknown_lag_does_not_show_previous_value(db):
    reports = [(25, {"lag": 0, "lag_seconds": 0}), (5, {"lag": float("nan"), "lag_seconds": 12})]
    db.write(
        [
            encode_worker_report(NOW - age * SECOND, "one", "a", counters)
            for age, counters in reports
        ]
    )

    (row,) = DashboardViewer(db, "pipeline", NOW).get_table_rows("Workers now")

    assert (row.get("lag"), row["lag_seconds"]) == (None, 12)


def test_tables_show_label_and_criticality(db):
    plant_fields = {"label": 'Kiln "fan"', "criticality": "high"}
    status = MachineStatus(
        NOW - MINUTE, "fan", condition="alarm", rank=3, interval=600.0, **plant_fields
    )
    assert not db.write(encode_statuses([], [status]))
    write_window(db, "fan", HOUR, status=None)
    fleet, machine = DashboardViewer(db, "fleet", NOW), DashboardViewer(db, "machine", NOW)
    for rows in (
        fleet.get_table_rows("Machines, worst first"),
        fleet.get_table_rows("Open alarms"),
        machine.get_table_rows("Machine"),
    ):
        assert [{key: row[key] for key in plant_fields} for row in rows] == [plant_fields]
