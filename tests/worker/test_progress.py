"""The lag, losses and stalls that a worker and `judder status` report."""

import json
import math

from kafka import TopicPartition

from judder.records.chunk import Event
from judder.records.times import MINUTE
from judder.records.wire import encode_record
from judder.simulation import START, RotatingMachine, Sampling
from judder.storage.kafka.clients import call_admin
from tests.support.influx_proxy import InfluxProxy
from tests.support.servers import IsolatedSite
from tests.support.worker_process import WorkerProcess

PUMP = RotatingMachine("pump", sampling=Sampling(every=MINUTE, window=1024))
# A real worker with a shorter grace period, which never receives the records of partition 2.
STUCK_WORKER_PROGRAM = """
from judder.cli.main import main
from judder.storage.kafka.faust_adapter import ConsumerGroupMember
from judder.worker import watchdog

fetch = ConsumerGroupMember.fetch

async def fetch_without_partition_2(member):
    result = await fetch(member)
    result.records.pop(2, None)
    result.positions.pop(2, None)
    return result

ConsumerGroupMember.fetch = fetch_without_partition_2
watchdog.DEADLOCK_GRACE_SECONDS = 1
main()
"""


def send_to_partition(site, records, partition):
    site.send(
        {"key": b"pump", "value": encode_record(record), "partition": partition}
        for record in records
    )


def expire_offsets_and_records(site, start_offsets):
    """Simulate a week without workers: the group's offsets expire, and old records are deleted."""
    topic = site.settings.get_topic_name("chunks")
    call_admin(site.settings, lambda admin: admin.delete_groups([site.settings.prefix]))
    offsets = {
        TopicPartition(topic, partition): offset for partition, offset in start_offsets.items()
    }
    call_admin(site.settings, lambda admin: admin.delete_records(offsets))


def test_only_unscored_records_count_as_lost_after_offsets_expire(site, judder):
    def get_lost_and_lag():
        status = json.loads(judder("status", "--json", env=site.env).stdout)
        return status["lost"], status["lag"]

    chunks, event = list(PUMP.chunks(40 * MINUTE)), Event("pump", START, "ack")
    send_to_partition(site, chunks[:20], 0)
    # These partitions have no machine, and so no snapshot.
    send_to_partition(site, [event] * 3, 1)
    site.send([{"key": b"x", "value": bytes(800_000), "partition": 2}] * 30)
    worker = WorkerProcess(site)
    worker.wait_for_metric("judder_rejects_total", 30)
    worker.wait_for_metric("judder_chunks_total", 20)
    worker.stop()

    expire_offsets_and_records(site, {0: 15, 1: 3})
    assert get_lost_and_lag() == (0, 0)

    send_to_partition(site, chunks[20:], 0)
    send_to_partition(site, [event], 1)
    expire_offsets_and_records(site, {0: 27})
    assert get_lost_and_lag() == (7, 14)
    worker = WorkerProcess(site)
    worker.wait_for_metric("judder_chunks_total", 13)
    site.wait_until(lambda: worker.read_metrics()["judder_lag"] == 0)
    metrics = worker.read_metrics()
    assert (metrics["judder_lost_total"], metrics["judder_rejects_total"]) == (7, 0)
    worker.stop()
    assert get_lost_and_lag() == (0, 0)


def test_a_stuck_worker_exits_but_not_during_a_database_outage(site):
    chunks = list(PUMP.chunks(10 * MINUTE))
    with InfluxProxy(site.settings.influx_url) as proxy:
        proxy.fault = 500
        send_to_partition(site, chunks[:5], 0)
        send_to_partition(site, [Event("pump", START, "ack")], 2)
        options = ("worker", "--stalled-after", "8s")
        worker = site.start(
            *options, env={"JUDDER_INFLUX_URL": proxy.url}, program=("-c", STUCK_WORKER_PROGRAM)
        )
        site.wait_until(lambda: proxy.faulted_write_count > 11, "many failed writes")
        assert worker.poll() is None, worker.log.read_text()

        proxy.fault = None

        assert worker.wait(120) == 1
    assert "stuck" in worker.log.read_text()
    assert site.count_rows() == 5


def test_lag_is_nan_while_kafka_is_down(dedicated_stack, tmp_path):
    site = IsolatedSite(dedicated_stack.env, tmp_path)
    worker = WorkerProcess(site)
    try:
        site.wait_until(lambda: worker.read_metrics()["judder_lag"] == 0)

        dedicated_stack.run("kill", "kafka")

        site.wait_until(lambda: math.isnan(worker.read_metrics()["judder_lag"]), timeout=30)
        query = "SELECT * FROM worker WHERE lag_seconds > 1 ORDER BY time DESC LIMIT 1"
        site.wait_until(lambda: any(point.get("lag") is None for point in site.query(query)))
    finally:
        worker.process.kill()
