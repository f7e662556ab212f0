"""Operating a worker: shutdown, stalls, data loss, and a move to more partitions."""

from contextlib import closing

import psutil
from kafka import TopicPartition

from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry
from judder.records.rejection import decode_rejection
from judder.records.times import MINUTE
from judder.records.wire import encode_record
from judder.simulation import START, Fault, RotatingMachine, Sampling, merge_by_time
from judder.storage.kafka.clients import open_admin
from judder.storage.kafka.consumer_group import read_backlog
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.result_topics import read_alarms
from tests.support.influx_proxy import InfluxProxy
from tests.support.reference_run import find_row_differences
from tests.support.servers import IsolatedSite, reserve_ports
from tests.support.worker_process import WorkerProcess

SAMPLING = Sampling(every=MINUTE, window=1024)


def simulate_chunks(count, name="pump", faults=()):
    return list(RotatingMachine(name, sampling=SAMPLING, faults=faults).chunks(count * MINUTE))


def count_uncommitted(site):
    with closing(KafkaReader(site.settings)) as reader:
        return sum(item.offsets.size for item in read_backlog(reader))


def test_sigterm_stores_the_state_and_commits(site):
    records = simulate_chunks(40)
    worker = WorkerProcess(site)
    site.publish(records[:30])
    worker.wait_for_metric("judder_chunks_total", 30)

    worker.stop()

    assert count_uncommitted(site) == 0
    site.publish(records[30:])
    assert (
        WorkerProcess(site).wait_for_metric("judder_chunks_total", 10)["judder_chunks_total"] == 10
    )
    rows = Pipeline(Catalog()).process([LogEntry(record) for record in records]).rows
    assert find_row_differences(site, rows) == []


def test_worker_writes_its_counters_to_the_database_and_listens_only_on_loopback(site):
    site.publish(simulate_chunks(7))
    site.send([{"key": b"pump", "value": b"nonsense"}])
    worker = site.start_worker()

    query = "SELECT * FROM worker WHERE chunks = 7 AND rejects = 1 AND lag = 0 AND partitions = 4"
    point = site.wait_until(lambda: site.query(query))[0]

    assert (point["prefix"], point["lost"]) == (site.settings.prefix, 0)
    sockets = psutil.Process(worker.pid).net_connections()
    assert [socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN] == [
        "127.0.0.1"
    ]


def test_health_fails_only_while_records_are_stalled_and_stopping_then_commits_nothing(site):
    records = simulate_chunks(20)
    with InfluxProxy(site.settings.influx_url) as proxy:
        worker = WorkerProcess(site, "--stalled-after", "2s", env={"JUDDER_INFLUX_URL": proxy.url})

        def has_health_status(status, text=""):
            response = worker.get("/health")
            return response[0] == status and text in response[1]

        proxy.fault = 500
        worker.wait_for_metric("judder_partitions", 4)
        site.wait_until(lambda: has_health_status(200), "an idle worker to be healthy")
        site.publish(records[:10])
        site.wait_until(lambda: has_health_status(503, "10 records are waiting"), "a stall")
        assert worker.wait_for_metric("judder_lag_seconds", 2)["judder_healthy"] == 0
        site.wait_until(
            lambda: proxy.faulted_write_count and "with 500" in worker.read_log(),
            "a failed write",
        )
        proxy.fault = None
        site.wait_until(
            lambda: has_health_status(200) and count_uncommitted(site) == 0, "a recovery"
        )

        failed_write_count, proxy.fault = proxy.faulted_write_count, 500
        site.publish(records[10:])
        site.wait_until(lambda: proxy.faulted_write_count > failed_write_count)
        worker.process.terminate()
        assert worker.process.wait(120) == 1
    assert "Nothing is lost" in worker.process.log.read_text()
    assert (count_uncommitted(site), site.count_rows()) == (10, 10)


def test_records_deleted_by_retention_before_scoring_are_reported(site):
    records = [
        {"key": b"pump", "value": encode_record(chunk), "partition": 2}
        for chunk in simulate_chunks(30)
    ]
    site.send(records[:10])
    first_worker = WorkerProcess(site)
    first_worker.wait_for_metric("judder_chunks_total", 10)
    first_worker.stop()
    site.send(records[10:])
    with closing(open_admin(site.settings)) as admin:
        admin.delete_records({TopicPartition(site.settings.get_topic_name("chunks"), 2): 17})

    worker = WorkerProcess(site)
    metrics = worker.wait_for_metric("judder_chunks_total", 13)

    assert (metrics["judder_lost_total"], metrics["judder_rejects_total"]) == (7, 0)
    assert "DATA LOST: retention deleted 7 records" in worker.read_log()
    (loss,) = [decode_rejection(record.value) for record in site.read("rejected")]
    assert (loss.partition, loss.offset) == (2, 10)


def test_worker_exits_if_the_partition_count_changes(site, judder):
    worker = WorkerProcess(site)
    worker.wait_for_metric("judder_partitions", 4)
    with closing(open_admin(site.settings)) as admin:
        admin.create_partitions({site.settings.get_topic_name("chunks"): 6})

    assert worker.process.wait(120) == 2
    assert "no longer has the 4 partitions" in worker.process.log.read_text()
    assert "More partitions" in judder("worker", env=site.env, status=2).stderr


def test_moving_to_more_partitions_keeps_baselines_and_open_alarms(site, stack, judder, tmp_path):
    fault = (Fault("outer_race", begins=170 * MINUTE),)
    records = list(merge_by_time(*(simulate_chunks(230, f"pump {n}", fault) for n in range(6))))
    ack = Event("pump 3", START + 229 * MINUTE + 1, "ack")
    site.publish(records[:1200])
    notifier_record = {"key": b"\0notify/mail/pump 3", "value": b"{}", "partition": 0}
    site.send([notifier_record], "state")
    with IsolatedSite(stack, tmp_path, partitions=None) as new_site:
        env = new_site.env | {"JUDDER_INFLUX_DB": site.settings.influx_db}
        move = ("setup", "--from-prefix", site.settings.prefix, "--partitions")
        assert "not a multiple" in judder(*move, 6, env=env, status=2).stderr
        assert "1,200 records" in judder(*move, 12, env=env, status=2).stderr
        worker = WorkerProcess(site)
        worker.wait_for_metric("judder_chunks_total", 1200)
        assert "are running" in judder(*move, 12, env=env, status=2).stderr
        worker.stop()

        judder(*move, 12, env=env)
        assert "6 machines" in judder(*move, 12, env=env).stdout
        new_site.publish(records[1200:])
        all_partitions = ({"partition": number} for number in range(12))
        new_site.send(
            {"key": b"pump 3", "value": encode_record(ack)} | partition
            for partition in all_partitions
        )
        worker = WorkerProcess(new_site, env=env)
        new_site.wait_until(lambda: count_uncommitted(new_site) == 0, "the new worker to catch up")

        expected = Pipeline(Catalog()).process([LogEntry(record) for record in [*records, ack]])
        assert find_row_differences(site, expected.rows) == []
        assert {change.id for change in read_alarms(new_site.settings)} == {
            change.id for change in expected.alarms
        }
        assert (notifier_record["key"], notifier_record["value"]) in [
            (record.key, record.value) for record in new_site.read("state")
        ]
        assert [change.change for change in expected.alarms].count("acknowledged") == 1
        assert len(new_site.read("models")) == len(site.read("models")) == 6


def test_unreachable_service_error_names_its_address_and_setting(site, judder):
    address = f"127.0.0.1:{reserve_ports()[0]}"
    unreachable_settings = {"JUDDER_KAFKA": address, "JUDDER_INFLUX_URL": f"http://{address}"}
    for setting, value in unreachable_settings.items():
        error = judder("worker", env=site.env | {setting: value}, status=1).stderr
        assert address in error
        assert setting in error
    env_without_topics = site.env | {"JUDDER_PREFIX": f"{site.settings.prefix}x"}
    assert "judder setup" in judder("worker", env=env_without_topics, status=1).stderr
