"""Scores the demo plant with Kafka and a real worker, and runs every dashboard on the results."""

import time
import tomllib

import pytest

from judder.gateway import Gateway
from judder.outputs.grafana import build_machine_url
from judder.simulation import RotatingMachine, Sampling, demo
from judder.storage.influx.statuses import query_sensor_statuses
from tests.support.grafana_viewer import DashboardViewer, format_with_grafana, open_dashboard_url
from tests.support.servers import IsolatedSite
from tests.support.statuses import backdate_statuses

SPECIAL_CHARACTER_NAME = 'P-101/A "Süd" it\'s 1.5 kW'
RANKING_TITLE = "Machines, worst first"


@pytest.fixture(scope="module")
def plant(stack, tmp_path_factory):
    with IsolatedSite(stack, tmp_path_factory.mktemp("plant")) as site:
        site.start_worker()
        assert site.start("demo", "--stream", "--history-only").wait(600) == 0, site.read_logs()
        site.now, two_hours = time.time_ns(), 7200 * 10**9
        new_machine = RotatingMachine(
            SPECIAL_CHARACTER_NAME, sampling=Sampling(start=site.now - two_hours)
        )
        with Gateway(settings=site.settings) as gateway:
            gateway.publish(*new_machine.chunks(two_hours))
            for machine in (SPECIAL_CHARACTER_NAME, "pump-2"):
                gateway.event(machine, "ack", note="bearing ordered")
        chunks = sum(b"samples" in record.value for record in site.read("chunks"))
        site.wait_for_rows(chunks, timeout=600)
        site.wait_until(lambda: len(site.query("SELECT * FROM alarms WHERE kind = 'ack'")) == 2)
        site.wait_until(lambda: site.query(f"SELECT chunks FROM worker WHERE chunks >= {chunks}"))
        site.wait_until(
            lambda: DashboardViewer(site.influx, "fleet").get_stat_text("Results behind by") == "0"
        )
        site.now = time.time_ns()
        backdate_statuses(site, "fan-2")
        yield site


@pytest.fixture(scope="module")
def fleet(plant):
    return DashboardViewer(plant.influx, "fleet", plant.now)


def open_machine_dashboard(plant, machine):
    return open_dashboard_url(
        plant.influx, build_machine_url("http://grafana.example", machine), now=plant.now
    )


def index_by_machine(rows):
    return {row["machine"]: row for row in rows}


def test_failing_machines_rank_first_with_reasons(fleet):
    rows = fleet.get_table_rows(RANKING_TITLE)
    failing = [row for row in rows if row["condition"] in ("alarm", "watch")]
    assert failing == rows[: len(failing)] and rows[0]["condition"] == "alarm"
    assert {"pump-2", "fan-1", "gearbox-1"} <= index_by_machine(failing).keys()
    assert all(row["reason"] for row in failing)
    assert index_by_machine(rows)["pump-2"]["fault"] == "outer_race"
    assert (
        index_by_machine(rows)["pump-2"]["cv"] < 0.7 < 0.9 < index_by_machine(rows)["pump-1"]["cv"]
    )
    assert {row["condition"] for row in rows[-2:]} == {"ok"}


def test_condition_counts_sum_to_machine_count(fleet):
    counts = {name: int(fleet.get_stat_text(name)) for name in ("Alarm", "Watch", "Unknown", "OK")}
    conditions = [row["condition"] for row in fleet.get_table_rows(RANKING_TITLE)]
    assert counts == {name: conditions.count(name.lower()) for name in counts}
    machines = len(tomllib.loads(demo.read_plant_text())["machines"]) + 1
    assert (sum(counts.values()), fleet.get_stat_text("Silent")) == (machines - 1, "1")


def test_open_alarms_match_failing_machines(fleet):
    alarms = index_by_machine(fleet.get_table_rows("Open alarms"))
    failing = [
        row for row in fleet.get_table_rows(RANKING_TITLE) if row["condition"] in ("alarm", "watch")
    ]
    assert alarms.keys() == index_by_machine(failing).keys()
    assert [name for name, row in alarms.items() if row["acknowledged"]] == ["pump-2"]
    assert 0 < fleet.end_ms - alarms["pump-2"]["since"] < 36 * 3_600_000


def test_silent_machine_is_listed_without_stale_score(plant, fleet):
    assert "fan-2" not in index_by_machine(fleet.get_table_rows(RANKING_TITLE))
    (silent,) = fleet.get_table_rows("Silent sensors")
    assert silent["machine"] == "fan-2"
    assert silent.keys() == {"Time", "machine", "sensor", "interval"}
    assert [
        row.machine
        for row in query_sensor_statuses(plant.influx, plant.now)
        if row.silent_at < plant.now
    ] == ["fan-2"]
    ranks = fleet.get_series("Conditions over time")["fan-2"]
    assert 0 in ranks and ranks[-2:] == [-1, -1]
    machine = open_machine_dashboard(plant, "fan-2")
    assert machine.get_table_rows("Sensors now") == []
    assert len(machine.get_table_rows("Silent sensors")) == 1


@pytest.mark.parametrize(("name", "state"), [("pump-4", "sensor_fault"), ("pump-3", "idle")])
def test_sensor_fault_and_idle_are_unknown_without_score(plant, fleet, name, state):
    row = index_by_machine(fleet.get_table_rows(RANKING_TITLE))[name]
    assert (row["condition"], row["state"]) == ("unknown", state)
    assert row["cv"] is row["severity"] is None
    (sensor,) = open_machine_dashboard(plant, name).get_table_rows("Sensors now")
    assert (sensor["state"], sensor["severity"]) == (state, None)
    assert list(index_by_machine(fleet.get_table_rows("Faulty sensors"))) == ["pump-4"]


def test_site_and_line_filter_fleet(plant, fleet):
    assert fleet.options["site"] == ["north", "south"]
    air_line = DashboardViewer(plant.influx, "fleet", plant.now, site=["north"], line=["air"])
    assert air_line.options["line"] == ["air", "cooling"]
    assert list(index_by_machine(air_line.get_table_rows(RANKING_TITLE))) == [
        "fan-1",
        "compressor-1",
    ]
    assert len(air_line.get_table_rows("Silent sensors")) == 1
    assert air_line.get_table_rows("Faulty sensors") == []


def test_machine_dashboard_shows_bearing_failure(plant):
    pump = open_machine_dashboard(plant, "pump-2")
    assert [title for title, has_data in pump.load_dashboard().items() if not has_data] == [
        "Silent sensors",
        "Battery",
        "Displacement and ISO zone",
        "Envelope level",
        "Gear meshes",
        "Shafts, vanes, belts and motor",
        "Tool wear",
        "Tool lives",
    ]
    assert [row["sensor"] for row in pump.get_table_rows("Sensors now")] == [
        "drive-end",
        "free-end",
    ]
    cv, md = pump.get_series("Confidence value (CV)"), pump.get_series("Mahalanobis distance (MD)")
    assert cv["drive-end"][-1] < 0.7 < 0.9 < cv["drive-end"][0]
    assert md["drive-end"][-1] > 10 * md["drive-end"][0]
    assert pump.get_series("Severity")["drive-end"][-1] > 1
    assert max(band[-1] - band[0] for band in pump.get_series("Band levels").values()) > 6
    spectrum = pump.get_table_rows("Latest spectrum and baseline")
    assert max(line["latest"] - line["baseline"] for line in spectrum) > 6
    assert set(pump.get_series("Fault and diagnosis")["drive-end fault"]) == {None, "outer_race"}
    assert [state for state in pump.get_series("Condition")["machine"] if state >= 0][-1] == 3
    assert pump.get_annotations("Alarms")[0][0] == "raised"
    assert [kind for kind, _ in pump.get_annotations("Models")] == ["learned", "learned"]
    ((kind, text),) = pump.get_annotations("Events")
    assert kind == "ack" and "bearing ordered" in text


def test_unbalance_crosses_iso_zones_and_crack_is_diagnosed(plant):
    fan = open_machine_dashboard(plant, "fan-1")
    velocity = fan.get_series("Velocity and ISO zone")
    assert max(velocity["zone A"]) < 2.3 < min(velocity["zone B"]) < 4.5 < min(velocity["zone C"])
    orders = fan.get_series("Shaft orders")
    assert orders["1×"][-1] > 3 * orders["2×"][-1]
    classes = open_machine_dashboard(plant, "gearbox-1").get_series("Fault and diagnosis")[
        "casing diagnosis"
    ]
    assert len(set(classes) - {None}) >= 2


def test_machine_link_handles_special_characters(plant, fleet):
    assert (
        index_by_machine(fleet.get_table_rows(RANKING_TITLE))[SPECIAL_CHARACTER_NAME]["state"]
        == "learning"
    )
    machine = open_machine_dashboard(plant, SPECIAL_CHARACTER_NAME)
    assert SPECIAL_CHARACTER_NAME in machine.options["machine"]
    (sensor,) = machine.get_table_rows("Sensors now")
    assert 0 < sensor["learned"] < 1
    assert len(machine.get_series("Band levels")) == 8
    assert len(machine.get_annotations("Events")) == 1


def test_pipeline_dashboard_shows_worker(plant):
    pipeline = DashboardViewer(plant.influx, "pipeline", plant.now)
    assert all(pipeline.load_dashboard().values()) and pipeline.get_stat_text("Workers") == "1"
    (worker,) = pipeline.get_table_rows("Workers now")
    assert (worker["rejects"], worker["lost"]) == (0, 0)
    assert max(filter(None, pipeline.get_series("Throughput")[worker["worker"]])) > 0


def test_backfill_dashboard_matches_live_results(plant):
    process = plant.start("backfill", "--run", "trial-1", "--machine", "pump-2")
    assert process.wait(600) == 0, plant.read_logs()
    backfill = DashboardViewer(plant.influx, "backfill", plant.now)
    assert (backfill.options["run"], backfill.options["machine"]) == (["trial-1"], ["pump-2"])
    assert all(backfill.load_dashboard().values())
    cv, ranks_by_run = (
        backfill.get_series("Confidence value (CV)"),
        backfill.get_series("Condition"),
    )
    assert cv["trial-1 drive-end"] == pytest.approx(cv["live drive-end"])
    assert ranks_by_run["trial-1"] == ranks_by_run["live"]
    assert {row["run"] for row in backfill.get_table_rows("Alarm changes of this machine")} == set(
        ranks_by_run
    )


def test_grafana_library_sorts_and_formats_tables(plant, fleet, grafana_libraries):
    pump = open_machine_dashboard(plant, "pump-2")
    panels = [
        (fleet, RANKING_TITLE),
        (fleet, "Open alarms"),
        (pump, "Latest spectrum and baseline"),
    ]
    ranking, alarms, spectrum = (
        {column["heading"]: column for column in table}
        for table in format_with_grafana(grafana_libraries, *panels)
    )
    assert ", ".join(ranking) == (
        "Machine, Label, Condition, Urgent, Criticality, Severity, Reason, Fault, Diagnosis, "
        "Trend, CV, Sensor, State, Last seen"
    )
    names = ranking["Machine"]["texts"]
    assert names == [row["machine"] for row in fleet.get_table_rows(RANKING_TITLE)]
    faulty_row = {
        heading: column["texts"][names.index("pump-4")] for heading, column in ranking.items()
    }
    assert (faulty_row["State"], faulty_row["CV"], faulty_row["Severity"]) == (
        "sensor fault",
        "–",
        "–",
    )
    assert ranking["Severity"]["texts"][0].endswith("%") and faulty_row["Last seen"].endswith(
        " ago"
    )
    assert len(set(ranking["Condition"]["colors"])) == len(set(ranking["Condition"]["texts"]))
    assert set(alarms["Urgent"]["texts"]) <= {"Act now", "–"}
    assert set(alarms["Acknowledged"]["texts"]) == {"Yes", "No"}
    assert all(text.endswith(" ago") for text in alarms["Raised"]["texts"])
    assert list(spectrum) == ["frequency", "latest", "baseline"]
    assert spectrum["frequency"]["texts"][0].endswith(" Hz")
