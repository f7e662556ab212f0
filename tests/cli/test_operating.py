"""The commands for a running plant: status, alarms, event, export, rejected, models, plant."""

import csv
import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from judder.pipeline.training import train_health
from judder.records.alarm import AlarmChange, encode_alarm
from judder.records.model_file import read_model, write_model
from judder.records.rejection import Rejection, encode_rejection
from judder.records.times import HOUR, MILLISECOND, MINUTE, format_time
from judder.records.wire import decode_record, encode_record
from judder.services.rejections import count_rejections
from judder.simulation import START, Fault, RotatingMachine, Sampling, merge_by_time
from judder.storage.influx.line_protocol import encode_worker_report
from judder.storage.kafka.clients import open_admin, open_producer
from tests.support.doc_pages import build_page_script
from tests.support.scored_plant import PLANT_TEXT, SINGLE_SENSOR_SAMPLING, read_end_offsets
from tests.support.servers import IsolatedSite
from tests.support.statuses import backdate_statuses

LABELS_TEXT = """
[machines."[red]failing"]
label = "Kiln fan"
criticality = "high"
[machines.dead]
label = "Mixer"
"""
NOW = time.time_ns()
RECENT_SAMPLING = Sampling(every=10 * MINUTE, window=1024, start=NOW - 20 * HOUR)
PUMP = RotatingMachine("pump-7", sampling=SINGLE_SENSOR_SAMPLING)


@pytest.fixture(scope="module")
def plant(stack, tmp_path_factory):
    """A site with a running worker, and machines in each condition."""

    def simulate_machine(name, *faults):
        return RotatingMachine(name, sampling=RECENT_SAMPLING, faults=faults).chunks(20 * HOUR + 1)

    with IsolatedSite(stack, tmp_path_factory.mktemp("plant")) as site:
        site.start_worker()
        (site.directory / "plant.toml").write_text(PLANT_TEXT + LABELS_TEXT)
        assert site.start("plant", "apply", site.directory / "plant.toml").wait() == 0, (
            site.read_logs()
        )
        chunks = list(
            merge_by_time(
                PUMP.chunks(4 * HOUR),
                simulate_machine("well"),
                simulate_machine("[red]failing", Fault("outer_race", 1.0, 14 * HOUR)),
                simulate_machine("quiet", Fault("silent", begins=14 * HOUR)),
                simulate_machine("dead", Fault("flat", begins=14 * HOUR)),
            )
        )
        site.send([{"key": b"\x1b[2Jwell", "value": b"junk"}])
        site.publish(chunks)
        site.wait_for_rows(len(chunks))
        site.wait_until(lambda: site.read("rejected"))
        backdate_statuses(site, "quiet", "pump-7")
        yield site


@pytest.fixture
def run_json(judder):
    """Run a command for a site with --json, and return its parsed output."""
    return lambda site, *arguments: json.loads(judder(*arguments, "--json", env=site.env).stdout)


def run_shell_script(script, site, directory):
    result = subprocess.run(
        ["bash", "-ec", f'judder() {{ "$0" -m judder "$@"; }}\n{script}', sys.executable],
        cwd=directory,
        env=os.environ | site.env,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_status_reports_workers_conditions_silent_sensors_and_rejections(plant, run_json, judder):
    status = plant.wait_until(lambda: (result := run_json(plant, "status"))["lag"] == 0 and result)
    assert [worker["partitions"] for worker in status["workers"]] == [[0, 1, 2, 3]]
    assert status["machines"] == {"alarm": 1, "watch": 0, "unknown": 3, "ok": 1}
    silent = [(item["machine"], item["sensor"]) for item in status["silent_sensors"]]
    pump_sensors = sorted(PUMP.sampling.sensors)  # silent for years
    assert silent == [*(("pump-7", sensor) for sensor in pump_sensors), ("quiet", "sensor")]
    assert [item["machine"] for item in status["faulty_sensors"]] == ["dead"]
    assert (status["rejects"], status["lost"], status["lag_seconds"]) == (1, 0, 0)
    causes = {item["machine"]: item["causes"] for item in status["unknown_machines"]}
    assert causes == {"dead": ["sensor_fault"], "pump-7": ["silent"], "quiet": ["silent"]}
    printed = judder("status", env=plant.env).stdout
    assert "1 alarm, 0 watch, 3 unknown, 1 ok" in printed
    assert "unknown, silent: pump-7, quiet" in printed
    assert "alarm: [red]failing (Kiln fan, high criticality)" in printed
    assert "dead (Mixer) / sensor" in printed
    assert status["labels"]["dead"] == {"label": "Mixer", "criticality": "normal"}


def test_status_reports_lag_and_loss_without_a_worker_or_a_database(site, judder, dead_address):
    site.publish(PUMP.chunks(HOUR))
    with closing(open_admin(site.settings)) as admin:
        admin.delete_records({part: 10 for part, end in read_end_offsets(site).items() if end})
    site.send([{"key": b"x", "value": b"junk", "partition": 0}], "models")
    env = site.env | {"JUDDER_INFLUX_URL": f"http://{dead_address}"}
    result = judder("status", env=env, status=1)
    for text in ("nothing is being scored", "20 records not", "deleted 10 records", "0:0 is skip"):
        assert text in result.stdout
    assert "JUDDER_INFLUX_URL" in result.stderr


def test_site_ignores_the_machines_of_another_site_in_its_database(plant, stack, judder, run_json):
    with IsolatedSite(stack, plant.directory) as other:
        other.env["JUDDER_INFLUX_DB"] = plant.settings.influx_db
        plant.influx.write([encode_worker_report(NOW, "w", plant.settings.prefix, {"lag": 0})])
        assert not any(run_json(other, "status")["machines"].values())
        judder("event", "well", "ack", env=other.env, status=2)


def test_ack_marks_the_open_alarm_and_does_not_clear_it(plant, run_json, judder):
    run_json(plant, "event", "[red]failing", "ack", "--sensor", "sensor", "--note", "seen")
    plant.wait_until(lambda: b"acknowledged" in plant.read("alarms")[-1].value)
    (change,) = run_json(plant, "alarms", "--open")
    assert (change["change"], change["condition"], change["open"]) == (
        "acknowledged",
        "alarm",
        True,
    )
    assert re.search(
        r"\[red\]failing \(Kiln fan, high criticality\) +sensor +raised",
        judder("alarms", env=plant.env).stdout,
    )


def test_open_alarm_is_listed_with_its_latest_result(plant, run_json, judder, dead_address):
    (change,) = run_json(plant, "alarms", "--open")
    query = "SELECT * FROM health WHERE machine = '[red]failing' ORDER BY time DESC LIMIT 1"
    (newest,) = plant.query(query)
    escalation = next(
        change for change in run_json(plant, "alarms") if change["condition"] == "alarm"
    )
    assert change["latest"]["severity"] == newest["severity"] != escalation["severity"]
    listing = judder("alarms", "--open", env=plant.env).stdout
    assert newest["reason"] in listing and change["episode"][:19] in listing

    env = plant.env | {"JUDDER_INFLUX_URL": f"http://{dead_address}"}
    result = judder("alarms", "--open", env=env)
    assert change["reason"] in result.stdout and "outdated" in result.stderr


def test_ack_without_an_open_alarm_prints_a_warning(plant, judder):
    assert "no open alarm" in judder("event", "well", "ack", env=plant.env).stderr
    assert not judder("event", "[red]failing", "ack", env=plant.env).stderr


def test_commands_printed_by_export_reproduce_the_live_score(plant, judder, tmp_path, dead_address):
    query = "SELECT * FROM health WHERE machine = '[red]failing' ORDER BY time DESC LIMIT 1"
    (live,) = plant.query(query)
    arguments = ("export", "[red]failing", "--at", format_time(live["time"]), "--windows", 10)
    commands = judder(*arguments, env=plant.env).stdout.partition("To look at them:")[2].strip()
    run_shell_script(f"{commands} --out rows.csv", plant, tmp_path)
    row = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))[-1]
    assert (float(row["md"]), row["condition"]) == (pytest.approx(live["md"], 1e-5), "alarm")

    result = judder(*arguments, env=plant.env | {"JUDDER_INFLUX_URL": f"http://{dead_address}"})
    assert "judder monitor" in result.stdout and "could not be looked up" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["event", "Pump7", "relearn"], "Did you mean 'pump-7'"),
        (["event", "well", "relearn", "--sensor", "de"], "Did you mean 'sensor'"),
        (["event", "well", "tool-changed", "--regime", "T1"], "regime 'T1'"),
        (["event", "well", "reset"], "relearn"),
        (["alarms", "--machine", "wel"], "Did you mean 'well'"),
        (["export", "well", "--at", "2026-01-01", "--topic", "archiv"], "Check --topic"),
        (["backfill", "--run", "r", "--topic", "archiv"], "Check --topic"),
        (["models", "publish", "absent.model"], "--machine NAME or --type NAME"),
        (["models", "show", "0123456789"], "judder models list"),
        (["plant", "show", "--version", "99"], "no version 99"),
    ],
)
def test_invalid_argument_is_named_and_nothing_is_sent(plant, judder, arguments, message):
    offsets_before = read_end_offsets(plant)
    assert message in judder(*arguments, env=plant.env, status=2).stderr
    assert read_end_offsets(plant) == offsets_before


def test_event_is_written_to_every_partition_before_any_worker_has_run(site, judder):
    site.publish(PUMP.chunks(MINUTE))
    judder("event", "pump-7", "relearn", "--note", "new seal", env=site.env)
    events = [
        record for record in site.read("chunks") if getattr(decode_record(record.value), "note", "")
    ]
    assert sorted(record.partition for record in events) == [0, 1, 2, 3]


def test_duplicate_alarm_changes_are_listed_once(site, run_json):
    raised = AlarmChange("1", "m", START, START, "raised", "alarm", "s")
    cleared = replace(raised, id="2", time=START + 1, change="cleared", condition="ok")
    values = [*map(encode_alarm, (raised, cleared, raised)), b"junk"]
    site.send([{"key": b"m", "value": value} for value in values], "alarms")
    assert [(change["id"], change["open"]) for change in run_json(site, "alarms")] == [
        ("1", False),
        ("2", False),
    ]
    assert run_json(site, "alarms", "--open") == []


def test_control_characters_in_a_rejected_key_are_not_printed(plant, judder):
    listing = judder("rejected", env=plant.env).stdout
    assert "[2Jwell" in listing and "malformed" in listing and "\x1b" not in listing


def test_rejected_records_are_resent_in_order_to_their_partition(site, run_json):
    values = [b"old", *map(encode_record, PUMP.chunks(6 * MINUTE)), b"junk"]
    site.send([{"key": b"pump-7", "value": value, "partition": 3} for value in values])
    topic = site.settings.get_topic_name("chunks")
    rejections = [Rejection("a version", topic, 3, n, NOW, "pump-7") for n in (3, 0, 1, 4, 1)]
    rejections.append(Rejection("a clock", topic, 3, 2, NOW, "pump-7"))
    site.send([{"value": encode_rejection(item)} for item in rejections], "rejected")
    with closing(open_admin(site.settings)) as admin:
        admin.delete_records({part: 1 for part, end in read_end_offsets(site).items() if end})
    assert [item["offset"] for item in run_json(site, "rejected")] == [3, 0, 1, 4, 2]
    counts = run_json(site, "rejected", "--reason", "VERSION", "--resend")
    assert counts == {"sent": 2, "unusable": 1, "gone": 1}
    resent_records = [(record.partition, record.value) for record in site.read("chunks")[4:]]
    assert resent_records == [(3, values[1]), (3, values[3])]


def test_rejections_are_counted_without_reading_all_of_them(site):
    times = [NOW - 30 * HOUR] * 4 + [NOW] * 6
    rejections = [Rejection("r", "t", 0, offset, at) for offset, at in enumerate(times)]
    topic = site.settings.get_topic_name("rejected")
    # A raw producer is needed to set the records' timestamps. The last record is a duplicate.
    with closing(open_producer(site.settings)) as producer:
        for rejection in [*rejections, rejections[-1]]:
            timestamp_ms = rejection.appended // MILLISECOND
            producer.send(topic, encode_rejection(rejection), timestamp_ms=timestamp_ms).get(120)
    total, recent, newest = count_rejections(site.settings, NOW - HOUR, max_read_count=3)
    assert (total, recent, newest.offset) == (10, 6, 9)


def test_earlier_baseline_scores_again_once_activated(plant, judder, run_json, tmp_path):
    def score_and_get_model(since, until):
        chunks = list(PUMP.chunks(until, since))
        plant.publish(chunks)
        query = "SELECT * FROM health WHERE machine = 'pump-7' AND run = 'live' AND time = $t"
        return plant.wait_until(lambda: plant.query(query, {"t": chunks[-1].time}))[0]["model"]

    first_model = score_and_get_model(4 * HOUR, 5 * HOUR)
    assert not judder("event", "pump-7", "relearn", env=plant.env).stderr
    second_model = score_and_get_model(5 * HOUR, 8 * HOUR)
    assert second_model not in (None, first_model)
    listing = {
        model["id"]: model for model in run_json(plant, "models", "list", "--machine", "pump-7")
    }
    assert (listing[first_model]["learned_by"], listing[first_model]["active"]) == ("pump-7", [])

    judder("models", "activate", first_model[:8], "--note", "it was worn", env=plant.env)
    assert score_and_get_model(8 * HOUR, 9 * HOUR) == first_model
    details = run_json(plant, "models", "show", first_model)
    assert (details["baselines"][0]["windows"], details["history"][0]["note"]) == (
        40,
        "it was worn",
    )
    judder("models", "rollback", "--machine", "pump-7", env=plant.env)
    assert score_and_get_model(9 * HOUR, 10 * HOUR) == second_model

    judder("models", "activate", first_model, env=plant.env)
    assert first_model in judder("event", "pump-7", "relearn", env=plant.env).stderr
    assert score_and_get_model(10 * HOUR, 13 * HOUR) == first_model
    judder("models", "rollback", "--machine", "pump-7", env=plant.env)


def test_model_for_an_unknown_machine_is_stored_with_a_warning(plant, judder, tmp_path):
    model = train_health(PUMP.chunks(2 * HOUR))
    write_model(model, tmp_path / "m.model")
    result = judder("models", "publish", "m.model", "--machine", "wells", env=plant.env)
    assert result.stdout == f"{model.id}\n"
    assert "Did you mean 'well'" in result.stderr


def test_documented_examples_run(plant, tmp_path):
    write_model(train_health(PUMP.chunks(3 * HOUR)), tmp_path / "pump.model")
    (tmp_path / "plant.toml").write_text(PLANT_TEXT)
    sections = ("models", "backfill", "daily-commands")
    script = "".join(build_page_script(f"docs/operations.md#{name}") for name in sections)
    run_shell_script(script, plant, tmp_path)
    assert read_model(tmp_path / "copy.model") == read_model(tmp_path / "pump.model")
    assert len(list((tmp_path / "waveforms").iterdir())) == 20
    assert plant.count_rows("trial") > plant.count_rows("trial/late") == 0
