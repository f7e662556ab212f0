"""What release 0.2.0 stored in Kafka, in InfluxDB and in a backup still works on real servers."""

import json
from contextlib import closing

import pytest

from judder.backfill.journal import BackfillJournal
from judder.notifier.receiver import Receiver
from judder.notifier.state import NotifierState
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.alarm import decode_alarm
from judder.records.literals import ALARM_CHANGE_TYPES, EVENT_TYPES
from judder.records.plant import read_plant
from judder.storage.influx.archive import list_archived_windows, read_archived_window
from judder.storage.influx.events import query_events
from judder.storage.influx.line_protocol import encode_results
from judder.storage.influx.results import query_latest_conditions, query_latest_episode
from judder.storage.influx.statuses import (
    query_machine_statuses,
    query_sensor_statuses_of_machine,
    query_worker_progress,
)
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.snapshots import load_snapshots
from tests.support.release_fixtures import (
    RELEASE_0_2_0,
    assert_has_fields,
    read_expected,
    read_kafka_records,
    read_log_entries,
)
from tests.support.rollups import run_rollup_pass
from tests.support.servers import IsolatedSite

TOPIC_ID = "Zm9yLXRlc3RzLW9ubHktMA"  # of the chunk topic, in the keys of the state topic
MEASUREMENTS = read_expected("influx")
SNAPSHOTS = read_expected("snapshots")
# Columns that are written only for Grafana, so that no struct has them.
DASHBOARD_COLUMNS = {"at_site", "at_line", "due", "priority", "html", "key", "run"}


def test_backup_restores_and_a_worker_continues_from_it(judder, stack, tmp_path):
    expected = read_expected("backup")["after_restore"]
    with IsolatedSite(stack, tmp_path, partitions=2) as site:
        judder("restore", RELEASE_0_2_0 / "backup/site.backup", env=site.env)
        site.start_worker()
        site.wait_for_rows(len(expected["rows"]))
        site.wait_until(lambda: len(site.read("alarms")) >= len(expected["alarms"]), "the alarms")
        alarms = [decode_alarm(record.value) for record in site.read("alarms")]
        rows = site.query('SELECT "machine", "state", "condition" FROM health')
        assert site.read("rejected") == []
        model_id = read_expected("models")["learned-values.model"]["fields"]["id"]
        assert "overall values" in judder("models", "show", model_id, env=site.env).stdout
    assert_has_fields(
        sorted(alarms, key=lambda change: (change.machine, change.time)), expected["alarms"]
    )
    columns = ("machine", "time", "state", "condition")
    assert_has_fields(rows, [{key: row[key] for key in columns} for row in expected["rows"]])


def load_state_partition(site, *files):
    """Append the records of `files` to the state topic, and load the snapshots of partition 0."""
    for file in files:
        site.send(read_kafka_records(file), topic="state")
    with closing(KafkaReader(site.settings)) as reader:
        return load_snapshots(reader, [0], TOPIC_ID)[0]


def test_state_topic_gives_the_newest_complete_snapshot(site):
    data = (RELEASE_0_2_0 / "snapshots/ok.snapshot").read_bytes()
    restored = load_state_partition(site, "state/restored.msgpack").latest["pump-ok"]
    assert (restored.id.offset, restored.data) == (-1, data)

    files = ("state/parts.msgpack", "state/marker.msgpack", "state/tombstone.msgpack")
    state = load_state_partition(site, *files, "notifier/records.msgpack")
    assert state.latest.keys() == {"pump-ok"}
    assert (state.latest["pump-ok"].id.offset, state.latest["pump-ok"].data) == (59, data)
    assert state.scored_before == 60


def test_notifier_state_is_loaded_under_the_same_receiver_key(site):
    expected = read_expected("notifier")
    site.send(read_kafka_records("notifier/records.msgpack"), topic="state")
    with closing(NotifierState(site.settings)) as state:
        salt, states_by_receiver = state.load()

    assert salt == expected["salt"]
    receiver_key = Receiver(1, expected["url"]).derive_key(salt)  # this sends nothing
    assert states_by_receiver.keys() == {receiver_key} == {expected["receiver"]}
    expected_states = {
        record["key"].partition(f"{receiver_key}/")[2]: record["fields"]
        for record in expected["records"]
        if record["fields"] is not None
    }
    assert states_by_receiver[receiver_key].keys() == expected_states.keys()
    assert_has_fields(states_by_receiver[receiver_key], expected_states)


@pytest.fixture(scope="module")
def influx(stack, tmp_path_factory):
    """A database with the points of every measurement."""
    with IsolatedSite(stack, tmp_path_factory.mktemp("influx"), partitions=None) as site:
        site.influx.create_database()
        write_released_points(site.influx)
        yield site.influx


def write_released_points(database):
    for path in sorted(RELEASE_0_2_0.glob("influx/*.lp")):
        assert database.write(path.read_bytes().splitlines()) == []


def list_points(measurement):
    """Return the expected points, each as one dict of its time, tags and fields."""
    points = (
        {"time": point["time"]} | point["tags"] | point["fields"]
        for point in MEASUREMENTS[measurement]["points"]
    )
    return [{key: point[key] for key in point.keys() - DASHBOARD_COLUMNS} for point in points]


def test_statuses_are_read(influx):
    for expected in list_points("sensor_status"):
        statuses = query_sensor_statuses_of_machine(influx, expected["machine"])
        assert_has_fields(
            [status for status in statuses if status.sensor == expected["sensor"]], [expected]
        )
    statuses = sorted(query_machine_statuses(influx), key=lambda status: status.machine)
    assert_has_fields(
        statuses, sorted(list_points("machine_status"), key=lambda point: point["machine"])
    )


def test_rows_are_rolled_up(db):
    write_released_points(db)
    run_rollup_pass(db)
    rows = db.query("""SELECT "rms", "state" FROM "health" WHERE "run" = 'live'""")
    (total,) = db.query('SELECT sum("rows"), max("rms_max") FROM "health_1h"')
    assert (total["sum"], total["max"]) == (len(rows), max(row["rms"] or 0 for row in rows))


def test_machine_conditions_are_read(influx):
    conditions = query_latest_conditions(influx, start=0)
    assert {machine: row["condition"] for machine, row in conditions.items()} == {
        point["machine"]: point["condition"]
        for point in sorted(list_points("machine"), key=lambda point: point["time"])
    }


def test_alarm_changes_are_read(influx):
    points = [point for point in list_points("alarms") if point["kind"] in ALARM_CHANGE_TYPES]
    machines = {point["machine"] for point in points}
    changes = [change for machine in machines for change in query_latest_episode(influx, machine)]
    columns = ("id", "machine", "time", "episode", "change", "condition", "sensor")
    assert_has_fields(
        sorted(changes, key=lambda change: change.id),
        [
            {key: point[key] for key in columns}
            for point in sorted(points, key=lambda point: point["id"])
        ],
    )


def test_events_are_read(influx):
    points = [point for point in list_points("alarms") if point["kind"] in EVENT_TYPES]
    assert_has_fields(
        sorted(query_events(influx, 0), key=lambda event: (event.machine, event.time)),
        sorted(points, key=lambda point: (point["machine"], point["time"])),
    )


def test_archived_waveforms_are_read(influx):
    for point in MEASUREMENTS["waveform"]["points"]:
        machine = point["tags"]["machine"]
        windows = list_archived_windows(influx, machine)
        (window,) = (window for window in windows if window.time == point["time"])
        assert_has_fields(window, point["fields"])
        expected_chunk = {key: value for key, value in point["chunk"].items() if key != "v"}
        assert_has_fields(read_archived_window(influx, machine, window), expected_chunk)


def test_backfill_journal_is_read(influx):
    entries = [json.loads(point["note"]) for point in list_points("backfill")]
    expected = {entry["note"]: entry for entry in entries}
    assert_has_fields(
        list(BackfillJournal(influx, "judder", "trial").read()),
        [expected["plan"], {"3": expected["finished"]}, [expected["machine"]]],
    )


def test_worker_report_is_read(influx):
    (point,) = list_points("worker")
    progress = query_worker_progress(influx, "judder", now=point["time"])
    assert (progress.reported_at, progress.lag) == (point["time"], point["lag"])


def test_new_points_have_the_released_field_types(db):
    """InfluxDB rejects a point whose field has another type than the existing ones."""
    write_released_points(db)
    catalog = Catalog.from_plant(read_plant(RELEASE_0_2_0 / "snapshots/plant.toml"))
    for name, expected in SNAPSHOTS.items():
        pipeline = Pipeline(catalog)
        snapshot = (RELEASE_0_2_0 / f"snapshots/{name}.snapshot").read_bytes()
        pipeline.restore(0, expected["machine"], snapshot)
        results = pipeline.process(read_log_entries(f"snapshots/{name}.records.msgpack"))
        assert db.write(encode_results(results, "live")) == []

    # A conflict is rejected only within one shard. Across shards, both types are listed.
    for measurement, expected in MEASUREMENTS.items():
        rows = db.query(f'SHOW FIELD KEYS FROM "{measurement}"')
        types = {(row["fieldKey"], row["fieldType"]) for row in rows}
        released_types = expected["field_types"]
        assert {pair for pair in types if pair[0] in released_types} == released_types.items()
