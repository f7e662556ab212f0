"""Backfills on real Kafka and InfluxDB, compared with the rows of a live worker."""

import json
import threading
import urllib.request
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from judder.backfill import replayer
from judder.backfill.run import BackfillRequest, run_backfill
from judder.errors import InputError, JudderError
from judder.pipeline.training import train_health
from judder.records.model_file import write_model
from judder.records.times import HOUR, MINUTE, format_time
from judder.registry.topic import Registry
from judder.settings import TOPIC_NAMES
from judder.simulation import START, RotatingMachine
from judder.storage.kafka import bulk_reader as bulk_reading
from judder.storage.kafka.clients import open_admin
from tests.support.influx_proxy import InfluxProxy
from tests.support.scored_plant import (
    CONFIG_CHANGE_TIME,
    FAN,
    PLANT_TEXT,
    PUMP,
    SINGLE_SENSOR_SAMPLING,
    TRUNCATION_TIME,
    WORN,
    read_end_offsets,
    run_live_scoring,
)
from tests.support.servers import IsolatedSite, wait_until

MEASUREMENTS = ("health", "machine", "alarms", "spectrum")


@pytest.fixture(scope="module")
def plant(stack, tmp_path_factory):
    with IsolatedSite(stack, tmp_path_factory.mktemp("plant")) as site:
        run_live_scoring(site)
        yield site


def read_points(site, run, measurement="health", predicate=lambda row: True):
    rows = site.query(f"SELECT * FROM {measurement} WHERE run = $run", {"run": run})
    rows = [
        {name: value for name, value in row.items() if name not in ("run", "key")}
        for row in rows
        if predicate(row)
    ]
    order = ("machine", "time", "sensor", "kind")
    return sorted(rows, key=lambda row: [row.get(name) or "" for name in order])


def assert_rows_equal(actual_rows, expected_rows, columns=None):
    assert len(actual_rows) == len(expected_rows) > 0
    for actual, expected in zip(actual_rows, expected_rows, strict=True):
        for name in ("machine", "time", *(columns or expected)):
            if actual[name] != expected[name]:
                assert actual[name] == pytest.approx(expected[name], rel=1e-6), (name, expected)
                assert name != "time"


def run_single_process(site, name, **options):
    return run_backfill(site.settings, BackfillRequest(name, **options), process_count=1)


def test_a_full_backfill_equals_live_and_has_no_side_effects(plant, judder):
    def read_live_state():
        with closing(open_admin(plant.settings)) as admin:
            offsets = admin.list_group_offsets(plant.settings.prefix)
        return (
            offsets,
            [read_end_offsets(plant, name) for name in TOPIC_NAMES],
            read_points(plant, "live"),
        )

    before = read_live_state()
    result = judder("backfill", "--run", "full", "--processes", 2, "--json", env=plant.env)
    for measurement in MEASUREMENTS:
        assert_rows_equal(
            read_points(plant, "full", measurement), read_points(plant, "live", measurement)
        )
    assert_rows_equal(read_points(plant, "full/late"), read_points(plant, "late"))
    assert read_live_state() == before

    summary = json.loads(result.stdout)
    assert (summary["rows"], summary["unusable"], summary["cut"]) == (plant.count_rows(), 1, [])
    assert {(alarm["machine"], alarm["verdict"]) for alarm in summary["alarms"]} == {
        (machine, "same") for machine in ("pump-7", FAN.name, "worn")
    }
    # Check that the scenario included the model change, the plant change and the events.
    fan_rows = read_points(
        plant, "full", predicate=lambda row: row["machine"] == FAN.name and row["md"]
    )
    models = [
        {
            row["model"]
            for row in fan_rows
            if (row["time"] >= START + CONFIG_CHANGE_TIME) == is_after
        }
        for is_after in (False, True)
    ]
    assert len(models[0]) == len(models[1]) == 1 and models[0] != models[1]
    assert {row["site"] for row in read_points(plant, "full", "machine")} == {"north", "south"}
    kinds = {row["kind"] for row in read_points(plant, "full", "alarms")}
    assert kinds >= {"raised", "acknowledged", "relearn", "cleared"}


@pytest.mark.parametrize("end", [None, START + 12 * HOUR, START + CONFIG_CHANGE_TIME - 3 * MINUTE])
def test_a_time_range_equals_live_over_that_range(plant, end, monkeypatch):
    monkeypatch.setattr(replayer, "BATCH_BYTES", 20_000)
    start, name = START + 7 * HOUR, f"to {end}"
    run_single_process(plant, name, start=start, end=end)

    def is_in_range(row):
        return start <= row["time"] <= (end or row["time"])

    for measurement in ("health", "machine"):
        assert_rows_equal(
            read_points(plant, name, measurement),
            read_points(plant, "live", measurement, is_in_range),
        )
    assert read_points(plant, name, "alarms") == read_points(plant, "live", "alarms", is_in_range)
    # The last range ends with a late chunk, which follows newer ones in the log.
    assert_rows_equal(read_points(plant, f"{name}/late"), read_points(plant, "late"))


def test_another_model_shows_the_alarm_that_it_would_have_missed(plant, judder, tmp_path):
    write_model(train_health(WORN.chunks(9 * HOUR, since=5 * HOUR)), tmp_path / "worn.model")
    model_id = judder(
        "models", "publish", "worn.model", "--store-only", env=plant.env
    ).stdout.strip()
    arguments = ["--machine", "worn", "--model", model_id, "--from", format_time(START + 8 * HOUR)]
    result = judder("backfill", "--run", "lenient", *arguments, "--json", env=plant.env)
    assert [alarm["verdict"] for alarm in json.loads(result.stdout)["alarms"]] == ["not at all"]
    assert {(row["machine"], row["model"]) for row in read_points(plant, "lenient")} == {
        ("worn", model_id)
    }


def test_the_summary_names_machines_that_the_model_does_not_fit(plant, judder, tmp_path):
    write_model(train_health(PUMP.chunks(2 * HOUR)), tmp_path / "pump.model")
    arguments = ["--machine", "worn", "--machine", "pump-7", "--model", "pump.model"]
    result = judder("backfill", "--run", "unfit", *arguments, "--processes", 1, env=plant.env)
    (line,) = [line for line in result.stdout.splitlines() if "sensor" in line]
    assert "worn" in line and "pump-7" not in line


def test_another_plant_file_shows_sooner_and_new_alarms(plant):
    strict_plant_text = PLANT_TEXT.replace("[types", "limits = { rms_alarm = 0.01 }\n[types")
    summary = run_single_process(
        plant, "strict", machines=["worn", "added-later"], plant_text=strict_plant_text
    )
    verdicts = [(comparison.machine, comparison.verdict) for comparison in summary.comparisons]
    assert verdicts == [("added-later", "new"), ("worn", "sooner")]


def test_a_run_name_cannot_be_reused_with_other_options_until_it_is_dropped(plant):
    first = run_single_process(plant, "reused", machines=["worn"])
    second = run_single_process(plant, "reused", machines=["worn"])
    assert second == first._replace(skipped_partition_count=1)
    with pytest.raises(InputError, match=r"'reused'.*options"):
        run_single_process(plant, "reused", machines=["pump-7"])
    plant.query("DROP SERIES WHERE run = 'reused' OR run = 'reused/late'")
    assert run_single_process(plant, "reused", machines=["pump-7"]).skipped_partition_count == 0


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("live", {}, "--run .* reserved"),
        ("a/late", {}, "--run .* reserved"),
        ("a\nb", {}, "control"),
        ("a", {"start": 2, "end": 1}, "--from .* --to"),
        ("a", {"machines": ["pump-7", "pump7"]}, "'pump7'"),
        ("a", {"plant_text": "[defaults]\nrpn = 1"}, "rpn"),
        ("a", {"topic": "absent"}, "absent"),
    ],
)
def test_an_invalid_request_is_rejected_before_anything_is_written(plant, name, options, cause):
    with pytest.raises(JudderError, match=cause):
        run_single_process(plant, name, **options)
    assert not plant.query("SELECT * FROM backfill WHERE run = $run", {"run": name})


def test_another_topic_without_the_first_records_uses_the_baselines_learned_live(plant):
    archive = f"{plant.settings.prefix}.archive"
    with closing(open_admin(plant.settings)) as admin:
        admin.create_topics({archive: {"num_partitions": 1, "replication_factor": 1}})
        admin.wait_for_topics([archive])
    later_records = [record for record in plant.read("chunks") if record.key == b"worn"][200:]
    plant.send([{"key": record.key, "value": record.value} for record in later_records], "archive")
    summary = run_single_process(plant, "archive", topic=archive)
    assert [(outcome.machine, outcome.is_truncated) for outcome in summary.outcomes] == [
        ("worn", True)
    ]
    actual_rows = read_points(plant, "archive")
    expected_rows = read_points(plant, "live", predicate=lambda row: row["machine"] == "worn")
    assert_rows_equal(actual_rows, expected_rows[200:], ("md", "cv", "stage", "model"))


@contextmanager
def start_blocking_proxy(site):
    """Proxy InfluxDB until a partition is journaled as finished, then block every request."""
    blocked, released = threading.Event(), threading.Event()

    class BlockingProxyHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if blocked.is_set():
                released.wait()
                return
            request = urllib.request.Request(
                site.settings.influx_url + self.path, body, self.headers
            )
            with urllib.request.urlopen(request) as response, suppress(OSError):
                if b"finished" in body:
                    blocked.set()
                self.send_response(response.status)
                self.end_headers()
                self.wfile.write(response.read())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), BlockingProxyHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", blocked
        finally:
            released.set()
            server.shutdown()


def test_after_a_kill_only_unfinished_partitions_are_repeated(plant):
    with start_blocking_proxy(plant) as (url, blocked):
        arguments = ("backfill", "--run", "killed", "--processes", 2)
        process = plant.start(*arguments, env={"JUDDER_INFLUX_URL": url})
        plant.wait_until(blocked.is_set, "a finished partition")
        children = psutil.Process(process.pid).children()
        process.kill()
        assert len(children) >= 2
        wait_until(lambda: not any(map(is_alive, children)), "the child processes to exit")
    progress = []
    summary = run_backfill(
        plant.settings, BackfillRequest("killed"), 1, lambda *counts: progress.append(counts)
    )
    assert 0 < summary.skipped_partition_count < summary.partition_count
    done_count, total_count = progress[-1]
    assert done_count == total_count < sum(read_end_offsets(plant).values())
    assert sum(outcome.rows for outcome in summary.outcomes) == plant.count_rows()
    assert_rows_equal(read_points(plant, "killed"), read_points(plant, "live"))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_scores_equal_live_after_the_first_records_are_deleted(site, judder):
    truncation_offsets = run_live_scoring(site)
    with closing(open_admin(site.settings)) as admin:
        admin.delete_records(truncation_offsets)
    result = judder("backfill", "--run", "tail", "--processes", 1, env=site.env)
    expected_rows = read_points(
        site, "live", predicate=lambda row: row["time"] >= START + TRUNCATION_TIME
    )
    actual_rows = read_points(site, "tail")
    assert_rows_equal(actual_rows, expected_rows, ("md", "cv", "stage"))
    assert {row["stage"] for row in actual_rows if row["machine"] == "worn"} == {"failure"}
    assert len({row["machine"] for row in actual_rows if row["md"]}) == 6
    assert "comparable" in result.stdout
    assert "learns-at-truncation" in result.stdout and "added-later" not in result.stdout
    assert_rows_equal(
        *(
            [row for row in rows if row["machine"] == "added-later"]
            for rows in (actual_rows, expected_rows)
        )
    )
    with Registry(site.settings) as registry:
        learned = {
            baseline.model.id for baseline in registry.read_baselines()
        } | registry.view.models.keys()
    assert {row["model"] for row in actual_rows} - {None} <= learned


def test_after_a_move_to_another_prefix_nothing_is_learned_from_a_worn_machine(
    plant, stack, judder
):
    with IsolatedSite(stack, plant.directory, partitions=None) as moved:
        judder("setup", "--from-prefix", plant.settings.prefix, "--partitions", 8, env=moved.env)
        chunks = list(WORN.chunks(20 * HOUR, since=16 * HOUR))
        moved.publish(chunks)
        moved.start_worker()
        moved.wait_for_rows(len(chunks))
        assert [
            outcome.is_truncated for outcome in run_single_process(moved, "moved").outcomes
        ] == [True]
        assert_rows_equal(
            read_points(moved, "moved"), read_points(moved, "live"), ("md", "cv", "stage", "model")
        )
        assert {row["stage"] for row in read_points(moved, "moved")} == {"failure"}


def test_a_long_database_outage_fails_the_backfill_which_then_resumes(plant, monkeypatch):
    monkeypatch.setattr(replayer, "RETRY_TIMEOUT_SECONDS", 0.2)
    request = BackfillRequest("outage", machines=["worn"])
    with InfluxProxy(plant.settings.influx_url) as proxy:
        settings = replace(plant.settings, influx_url=proxy.url)
        with pytest.raises(JudderError, match="500"):
            run_backfill(settings, request, 1, lambda *_: setattr(proxy, "fault", 500))
    assert (
        run_backfill(plant.settings, request, 1).outcomes[0].rows
        == plant.count_rows("outage")
        == 480
    )


def test_retention_during_a_backfill_fails_it_and_it_then_resumes(site, monkeypatch):
    monkeypatch.setattr(replayer, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(bulk_reading, "FETCH_BYTES", 20_000)
    site.publish(RotatingMachine("m", sampling=SINGLE_SENSOR_SAMPLING).chunks(40 * HOUR))
    last_ten_offsets = {key: end - 10 for key, end in read_end_offsets(site).items() if end}

    def delete_unread_records(done_count, _total_count):
        if 0 < done_count < 10:
            with closing(open_admin(site.settings)) as admin:
                admin.delete_records(last_ten_offsets)

    with pytest.raises(JudderError, match="retention"):
        run_backfill(site.settings, BackfillRequest("slow"), 1, delete_unread_records)
    (outcome,) = run_single_process(site, "slow").outcomes
    assert (outcome.rows, outcome.is_truncated) == (10, True)
