"""Workers on a cluster of three brokers, with injected faults."""

import json
from contextlib import closing

import pytest

from judder.settings import TOPIC_NAMES
from judder.storage.kafka.consumer_group import get_committed_offsets
from judder.storage.kafka.reader import KafkaReader
from tests.support.cluster import KafkaCluster
from tests.support.fault_injection import FAULT_KINDS, run_fault_suite
from tests.support.servers import IsolatedSite, start_stack_or_skip

# These are variations of other kinds. Only the benchmark injects them, to keep this test short.
BENCHMARK_ONLY_KINDS = ("kill_leader", "restart_kafka", "429", "401")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    yield from start_stack_or_skip(KafkaCluster(tmp_path_factory.mktemp("cluster")))


def test_no_row_or_alarm_is_lost_or_changed_by_any_kind_of_fault(cluster, tmp_path):
    kinds = [kind for kind in FAULT_KINDS if kind not in BENCHMARK_ONLY_KINDS]

    result = run_fault_suite(cluster, tmp_path, machine_count=9, window_count=400, kinds=kinds)

    assert result.differences == []
    assert result.row_count > 9 * 400
    assert result.alarm_count >= 9


def test_commands_succeed_immediately_after_setup_and_after_a_broker_is_killed(cluster, tmp_path):
    with IsolatedSite(cluster.env, tmp_path) as site:
        for name in TOPIC_NAMES:
            assert site.read(name) == []
        site.send({"key": b"x", "value": b"x", "partition": partition} for partition in range(4))
        assert get_committed_offsets(site.settings) == {}
        cluster.wait_for_replicas()
        with closing(KafkaReader(site.settings)) as reader:
            topic = site.settings.get_topic_name("chunks")
            partitions = reader.list_partitions(topic)
            coordinator_id = cluster.find_coordinator()
            cluster.apply_broker_action("kill", coordinator_id)
            try:
                status_process = site.start("status", "--json")
                end_offsets = reader.get_end_offsets(topic, partitions)
                assert status_process.wait(120) == 0, status_process.log.read_text()
            finally:
                cluster.apply_broker_action("start", coordinator_id)

    assert list(end_offsets.values()) == [1] * 4
    assert json.loads(status_process.log.read_text())["lag"] == 4
