"""The panels of peers and of component indicators, and the statuses of long silent sensors."""

import time

import pytest

from judder.records.results import Results, Row
from judder.records.status import MachineStatus, SensorStatus
from judder.records.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND
from judder.storage.influx.line_protocol import encode_results, encode_statuses
from tests.support.grafana_viewer import DashboardViewer
from tests.support.peer_fleets import ScoredFleet, build_plant_text, build_readings

NOW = time.time_ns()


def write_fleet(db, speeds, plant_text):
    """Score each machine at its speed, with a velocity of its position plus 1 mm/s."""
    fleet = ScoredFleet(plant_text)
    for index, (name, rpm) in enumerate(speeds.items()):
        readings = build_readings(name, index + 1.0, start=NOW - 5 * HOUR - MINUTE, rpm=rpm)
        assert not db.write(encode_results(fleet.score(readings), "live"))


def list_peers(db, machine):
    return DashboardViewer(db, "machine", NOW, machine=machine).get_table_rows("Peers")


def test_peers_are_the_running_machines_of_one_type_at_like_speed(db):
    speeds = {"a": 1480.4, "b": 1400.0, "slow": 900.0, "fan": 1480.0, "untyped": 1480.0}
    plant_text = build_plant_text(["a", "b", "slow", "stopped"])
    write_fleet(db, speeds, plant_text + "[types.fan]\n[machines.fan]\ntype = 'fan'")
    stopped = SensorStatus(NOW, "stopped", "de", NOW, state="idle", type="pump", typical_rpm=1480.0)
    assert not db.write(encode_statuses([stopped], []))
    rows = list_peers(db, "a")
    assert [row["machine"] for row in rows] == ["b", "a"]
    assert [row["typical_velocity"] for row in rows] == pytest.approx([2, 1], rel=0.08)
    assert list_peers(db, "untyped") == []


def test_machines_without_a_speed_are_peers(db):
    write_fleet(db, {"a": None, "b": None}, build_plant_text("ab"))
    assert [row["machine"] for row in list_peers(db, "a")] == ["b", "a"]


def test_each_indicator_is_in_the_graph_of_its_unit(db):
    expected = {
        "Bearing defects": {"motor_de_bpfo", "motor_de_bpfo_2", "ftf"},
        "Gear meshes": {"stage_1_mesh", "stage_1_mesh_harmonics", "stage_1_pinion_sidebands"},
        "Shafts, vanes, belts and motor": {"roll_1x", "pump_vane_pass", "motor_twice_line"},
        "Noise floors and your bands": {"floor_high", "band_knock", "band_1_2", "band_9"},
    }
    indicators = dict.fromkeys(set().union(*expected.values()), 0.5)
    row = Row(NOW - MINUTE, "pump", "de", rate=1e4, band_1=-20.0, indicators=indicators)
    assert not db.write(encode_results(Results(rows=[row]), "live"))
    viewer = DashboardViewer(db, "machine", NOW, machine="pump")
    for title, names in expected.items():
        assert viewer.get_series(title) == {f"mean_{name}": [0.5] for name in names}


def test_status_period_starts_shortly_before_the_oldest_sensor_in_service(db):
    sensors = [
        SensorStatus(NOW - days * DAY, machine, "de", NOW, interval=600.0, retired=days == 400)
        for machine, days in [("live", 1), ("live", 500), ("silent", 50), ("retired", 400)]
    ]
    assert not db.write(encode_statuses(sensors, []))
    [oldest_ms] = DashboardViewer(db, "fleet", NOW).options["oldest"]
    assert NOW - 53 * DAY < int(oldest_ms) * MILLISECOND < NOW - 50 * DAY


def test_status_period_includes_slow_and_long_silent_sensors(db):
    sensors = [
        SensorStatus(NOW - age, machine, sensor, NOW - age, interval=interval, retired=is_retired)
        for machine, sensor, age, interval, is_retired in [
            ("live", "de", MINUTE, 600.0, False),
            ("live", "de", 500 * DAY, 600.0, False),
            ("monthly", "de", 29 * DAY, 30 * DAY / SECOND, False),
            ("quarterly", "de", 80 * DAY, 90 * DAY / SECOND, False),
            ("mixed", "de", MINUTE, 600.0, False),
            ("mixed", "de", 500 * DAY, 600.0, False),
            ("mixed", "nde", 500 * DAY, 600.0, False),
            ("once", "de", 600 * DAY, None, False),
            ("retired", "de", 500 * DAY, 600.0, True),
        ]
    ]
    machines = [
        MachineStatus(item.time, item.machine, interval=item.interval, retired=item.retired)
        for item in sensors
    ]
    assert not db.write(encode_statuses(sensors, machines))
    fleet = DashboardViewer(db, "fleet", NOW)
    silent = sorted(
        (row["machine"], row["sensor"]) for row in fleet.get_table_rows("Silent sensors")
    )
    assert silent == [("mixed", "nde"), ("once", "de")]
    reporting = sorted(row["machine"] for row in fleet.get_table_rows("Machines, worst first"))
    assert reporting == ["live", "mixed", "monthly", "quarterly"]
    assert (fleet.get_stat_text("Silent"), fleet.get_stat_text("Unknown")) == ("1", "4")
