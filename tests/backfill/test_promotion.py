"""History that is loaded after live data began, scored in time order and promoted."""

import csv
import json
from contextlib import closing
from functools import cache

import numpy as np
import pytest
from kafka import TopicPartition
from msgspec.structs import replace

from judder.backfill import replayer, row_promotion
from judder.backfill.promotion import promote_run
from judder.backfill.run import BackfillRequest, run_backfill
from judder.errors import InputError
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry
from judder.records.overall_values import OverallValues
from judder.records.plant import parse_plant
from judder.records.times import DAY, HOUR, format_time
from judder.records.wire import encode_record
from judder.registry.topic import Registry
from judder.services.open_alarms import find_open_alarms
from judder.simulation import START, RotatingMachine, Sampling
from judder.storage.influx import points
from judder.storage.influx.statuses import query_machine_statuses
from judder.storage.kafka.clients import call_admin
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.result_topics import read_alarms
from judder.worker.backlog import score_backlog
from tests.support.reference_run import (
    compute_reference_results,
    find_alarm_differences,
    find_row_differences,
    read_stored_rows,
)
from tests.support.rollups import assert_rollups_match, run_rollup_pass
from tests.support.worker_process import WorkerProcess

YEAR = 365  # daily chunks; live data begins with the one at this index


@cache
def generate_chunks():
    """Return daily chunks whose level rises fourfold in the year's last month, and stays so."""
    pump = RotatingMachine("pump", sampling=Sampling(every=DAY, window=1024))
    chunks = []
    for day, chunk in enumerate(pump.chunks((YEAR + 20) * DAY)):
        # A burst of days 100 to 110 gives an episode that has long been closed.
        gain = 4.0 if 100 <= day < 110 else np.interp(day, (YEAR - 30, YEAR - 5), (1, 4))
        samples = np.frombuffer(chunk.samples, "<f4") * np.float32(gain)
        chunks.append(replace(chunk, samples=samples.tobytes()))
    return chunks


@pytest.fixture(autouse=True)
def shorten_retries(monkeypatch):
    monkeypatch.setattr(replayer, "RETRY_TIMEOUT_SECONDS", 20)


def generate_readings(levels, start=START, interval=DAY):
    return [
        OverallValues("fan", "de", start + index * interval, velocity_rms=level)
        for index, level in enumerate(levels)
    ]


def score_in_order(records, plant=None):
    return Pipeline(Catalog.from_plant(plant)).process([LogEntry(record) for record in records])


def send(site, records, partition=0):
    site.send(
        {"key": record.machine.encode(), "value": encode_record(record), "partition": target}
        for record in records
        for target in (range(4) if isinstance(record, Event) else [partition])
    )


def score_topic(site):
    with closing(KafkaReader(site.settings)) as reader:
        end_offsets = reader.get_end_offsets(site.settings.get_topic_name("chunks"))
    score_backlog(site.settings, end_offsets)


def backfill(site, run, **options):
    summary = run_backfill(site.settings, BackfillRequest(run, **options), process_count=1)
    if options.get("promote"):
        promote_run(summary.job, summary.outcomes, score_backlog)
    return summary


def expire_records(site, before_offset):
    key = TopicPartition(site.settings.get_topic_name("chunks"), 0)
    call_admin(site.settings, lambda admin: admin.delete_records({key: before_offset}))


def list_changes(changes):
    return [(change.time, change.change, change.condition) for change in changes]


def query_stored_changes(site):
    query = "SELECT change, condition FROM alarms WHERE run = 'live' AND id != ''"
    return [(row["time"], row["change"], row["condition"]) for row in site.query(query)]


def test_year_loaded_after_live_data_gives_the_conditions_of_a_machine_sent_in_order(site, judder):
    chunks = generate_chunks()
    worker = WorkerProcess(site)
    send(site, chunks[YEAR : YEAR + 5])
    send(site, chunks[:YEAR], partition=1)  # through another partitioner
    worker.wait_for_metric("judder_chunks_total", YEAR + 5)
    assert json.loads(judder("status", "--json", env=site.env).stdout)["late"] == YEAR
    assert "--time-order --promote" in judder("status", env=site.env).stdout
    assert list(read_alarms(site.settings)) == []

    run_rollup_pass(site.influx)
    backfill(site, "history", time_order=True)
    send(site, chunks[YEAR + 5 : YEAR + 10])
    worker.wait_for_metric("judder_chunks_total", YEAR + 10)
    judder("backfill", "--run", "history", "--promote", env=site.env)
    send(site, chunks[YEAR + 10 :])
    worker.wait_for_metric("judder_chunks_total", len(chunks))

    expected = score_in_order(chunks)
    open_changes = [item for item in expected.alarms if item.episode == expected.alarms[-1].episode]
    assert expected.rows[-1].condition == "alarm" and len(open_changes) < len(expected.alarms)
    assert find_row_differences(site, expected.rows) == []
    assert site.count_rows("late") == 0
    assert query_stored_changes(site) == list_changes(expected.alarms)
    assert list_changes(read_alarms(site.settings)) == list_changes(open_changes)
    assert [status.condition for status in query_machine_statuses(site.influx)] == ["alarm"]
    with Registry(site.settings) as registry:
        baseline_ids = {stored.model.id for stored in registry.read_baselines()}
    assert baseline_ids == {learned.model.id for learned in expected.learned}
    assert site.read("rejected") == []
    assert_rollups_match(site.influx, expected.rows)
    run_rollup_pass(site.influx)
    rollups = site.query("SELECT condition, rms_max FROM health_1h")
    assert [(item["condition"], item["rms_max"]) for item in rollups] == [
        (row.condition, pytest.approx(row.rms)) for row in expected.rows
    ]


def test_promotion_without_workers_can_be_interrupted_and_repeated(site, judder, monkeypatch):
    chunks = generate_chunks()
    send(site, [*chunks[YEAR : YEAR + 5], *chunks[:YEAR]])
    summary = judder("backfill", "--run", "plain", "--processes", 1, env=site.env).stdout
    assert f"{YEAR} records" in summary and "--time-order --promote" in summary
    monkeypatch.setattr(points, "PAGE_SIZE", 100)
    monkeypatch.setattr(row_promotion, "PAGE_SIZE", 100)
    delete_points = points.StoredPoints.delete_points

    def delete_and_interrupt(self, tags, start, end):
        delete_points(self, tags, start, end)
        if tags.get("run") == "live":
            raise SystemExit(9)

    with monkeypatch.context() as patch:
        patch.setattr(points.StoredPoints, "delete_points", delete_and_interrupt)
        with pytest.raises(SystemExit):
            backfill(site, "history", time_order=True, promote=True)
    backfill(site, "history", time_order=True, promote=True)
    announced = site.read("alarms")
    backfill(site, "history", promote=True)
    send(site, chunks[YEAR + 5 :])
    score_topic(site)

    expected = score_in_order(chunks)
    assert find_row_differences(site, expected.rows) == []
    assert query_stored_changes(site) == list_changes(expected.alarms)
    assert 0 < len(announced) == len(site.read("alarms"))


def test_files_older_than_the_topic_are_promoted_and_expired_rows_and_events_remain(
    site, judder, tmp_path
):
    levels = 1.5 + 0.05 * np.random.default_rng(0).standard_normal(160)
    levels[90:] *= 4
    readings = generate_readings(levels.round(3).tolist())
    with (tmp_path / "fan.csv").open("w") as file:
        csv.writer(file).writerows(
            [("time", "machine", "sensor", "velocity_rms")]
            + [(format_time(item.time), "fan", "de", item.velocity_rms) for item in readings[:100]]
        )
    snooze = Event("fan", readings[110].time + 1, "snooze", by="Ana", until=readings[111].time)
    send(site, [*readings[100:111], snooze, *readings[111:]])
    score_topic(site)
    expire_records(site, 31)
    before = read_stored_rows(site)

    judder("backfill", tmp_path / "fan.csv", "--run", "files", "--promote", env=site.env)

    after = read_stored_rows(site)
    expired_keys = [("fan", "de", item.time) for item in readings[100:130]]
    assert [after.pop(key)["condition"] for key in expired_keys] == [
        before[key]["condition"] for key in expired_keys
    ]
    expected = score_in_order([*readings[:100], *readings[130:]])
    assert [after[key]["condition"] for key in sorted(after)] == [
        row.condition for row in expected.rows
    ]
    assert before["fan", "de", readings[-1].time]["condition"] == "ok"
    assert find_open_alarms(read_alarms(site.settings))["fan"].condition == "alarm"
    query = """SELECT "by" FROM alarms WHERE run = $run AND kind = 'snooze'"""
    for run in ("live", "files"):
        assert [row["by"] for row in site.query(query, {"run": run})] == ["Ana"]


def test_promotion_under_a_row_retention_replaces_only_the_rollups_that_the_run_covers(
    site, judder, tmp_path
):
    readings = generate_readings([6.0] * 12, interval=12 * HOUR)
    (tmp_path / "fan.csv").write_text(
        "time,machine,sensor,velocity_rms\n"
        + "".join(f"{format_time(item.time)},fan,de,6\n" for item in readings[:4])
    )
    (tmp_path / "plant.toml").write_text(
        "[machines.fan]\nlimits = { velocity_watch = 4, velocity_alarm = 5 }"
    )
    send(site, readings)
    score_topic(site)
    assert (
        "rows are kept for 30 days"
        in judder("setup", "--row-retention", "30d", env=site.env).stdout
    )
    run_rollup_pass(site.influx)
    assert site.count_rows() == 4
    expire_records(site, 8)
    middle = f"time >= {readings[4].time} AND time < {readings[8].time}"
    query = f"SELECT * FROM machine, health_1h WHERE run != 'limits' AND {middle}"
    before = [{key: value for key, value in row.items() if value} for row in site.query(query)]

    arguments = "--run", "limits", "--plant", tmp_path / "plant.toml", "--promote"
    judder("backfill", tmp_path / "fan.csv", *arguments, env=site.env)
    run_rollup_pass(site.influx)

    after = [{key: value for key, value in row.items() if value} for row in site.query(query)]
    assert after == before and len(before) == 8
    conditions = [row["condition"] for row in site.query("SELECT condition FROM health_1h")]
    assert conditions[3:9] == ["alarm", *["ok"] * 4, "alarm"]


@pytest.mark.parametrize(
    ("limits", "expected_changes"),
    [
        ("velocity_watch = 5, velocity_alarm = 20", []),
        ("velocity_watch = 5, velocity_alarm = 8", ["escalated"]),
        ("velocity_watch = 15, velocity_alarm = 20", ["cleared"]),
    ],
)
def test_promoted_plant_file_takes_effect_and_continues_the_acknowledged_episode(
    site, limits, expected_changes
):
    readings = generate_readings([9.0] * 30)
    send(site, [*readings[:10], Event("fan", readings[9].time + HOUR, "ack"), *readings[10:20]])
    score_topic(site)
    plant_text = f"[machines.fan]\nlimits = {{ {limits} }}\n"
    backfill(site, "limits", plant_text=plant_text)

    backfill(site, "limits", promote=True)
    send(site, readings[20:])
    score_topic(site)

    changes = list(read_alarms(site.settings))
    assert [change.change for change in changes] == ["raised", "acknowledged", *expected_changes]
    assert len({change.episode for change in changes}) == 1
    assert find_row_differences(site, score_in_order(readings, parse_plant(plant_text)).rows) == []
    assert len(site.query("SELECT text FROM alarms WHERE run = 'live' AND kind = 'ack'")) == 1


def test_promoting_an_unmodified_run_changes_nothing(site):
    chunks = generate_chunks()[90:130]
    ack, relearn = (
        Event("pump", chunks[index].time + 1, kind)
        for index, kind in ((15, "ack"), (30, "relearn"))
    )
    send(site, [*chunks[:16], ack, *chunks[16:25]])
    score_topic(site)
    summary = backfill(site, "same", time_order=True)
    send(site, [*chunks[25:31], relearn, *chunks[31:35]])

    promote_run(summary.job, summary.outcomes, score_backlog)
    send(site, chunks[35:])
    score_topic(site)

    reference = compute_reference_results(site)
    assert reference.alarms
    assert find_row_differences(site, reference.rows) == []
    assert find_alarm_differences(site, reference.alarms) == []


def test_run_that_cannot_be_continued_is_not_promoted(site):
    readings = generate_readings([1.5] * 20)
    send(site, readings[:10])
    with pytest.raises(InputError, match="--to"):
        backfill(site, "part", end=START + DAY, promote=True)
    backfill(site, "old")
    send(site, readings[10:])
    expire_records(site, 15)

    with pytest.raises(InputError, match="no longer"):
        backfill(site, "old", promote=True)
    assert site.count_rows() == 0


@pytest.mark.parametrize("is_scored", [True, False])
def test_publish_counts_its_late_records(site, judder, tmp_path, is_scored):
    send(site, generate_readings([1.5], start=START + 7 * DAY))
    if is_scored:
        score_topic(site)
        expire_records(site, 1)
    lines = [f"{format_time(START + day * DAY)},fan,de,1.5\n" for day in range(10)]
    (tmp_path / "fan.csv").write_text("time,machine,sensor,velocity_rms\n" + "".join(lines))

    output = judder("publish", tmp_path / "fan.csv", env=site.env).stdout

    assert "7 records" in output and "--machine fan --time-order --promote" in output


def test_waveform_and_values_with_one_time_both_keep_their_row(site):
    chunk = generate_chunks()[0]
    send(site, [chunk, OverallValues("pump", chunk.sensor, chunk.time, rms=7.0)])
    score_topic(site)

    rows = site.query("SELECT rms, rate FROM health")

    assert sorted((row["rms"] == 7.0, row["rate"]) for row in rows) == [
        (False, chunk.rate),
        (True, None),
    ]
