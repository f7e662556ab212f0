"""A local stack with three Kafka brokers, which tests can stop, suspend and rebalance."""

import os
import signal

from kafka import TopicPartition

from judder.settings import Settings
from judder.storage.kafka.clients import call_admin
from tests.support.servers import LocalStack, wait_until

BROKER_IDS = (1, 2, 3)
# It has one partition in this cluster, so its leader is the coordinator of every group.
OFFSETS_TOPIC = "__consumer_offsets"
_PREFERRED_ELECTION = 0  # the election type that chooses the first replica
_SIGNALS_BY_ACTION = {"suspend": signal.SIGSTOP, "resume": signal.SIGCONT}


class KafkaCluster(LocalStack):
    def __init__(self, directory):
        super().__init__(directory, brokers=len(BROKER_IDS))

    def apply_broker_action(self, action, broker_id):
        """Apply ``start``, ``stop``, ``kill``, ``suspend`` or ``resume`` to one broker."""
        if action in _SIGNALS_BY_ACTION:
            pid = int((self.directory / f"kafka-{broker_id}.pid").read_text())
            os.kill(pid, _SIGNALS_BY_ACTION[action])
        else:
            self.run(action, f"kafka-{broker_id}")

    def find_leader(self, topic, partition=0):
        return self._describe_partitions([topic])[TopicPartition(topic, partition)]["leader_id"]

    def find_coordinator(self):
        return self.find_leader(OFFSETS_TOPIC)

    def move_leaders(self, topics):
        """Give each partition of ``topics`` another leader, without stopping a broker."""
        replica_orders = {}
        for key, description in self._describe_partitions(topics).items():
            next_index = BROKER_IDS.index(description["leader_id"]) + 1
            replica_orders[key] = [*BROKER_IDS[next_index:], *BROKER_IDS[:next_index]]
        self._call_admin(lambda admin: admin.alter_partition_reassignments(replica_orders))
        partitions = {
            topic: [key.partition for key in replica_orders if key.topic == topic]
            for topic in topics
        }

        def try_election():
            self._call_admin(
                lambda admin: admin.elect_leaders(
                    _PREFERRED_ELECTION, partitions, raise_errors=False
                )
            )
            descriptions = self._describe_partitions(topics)
            return all(
                descriptions[key]["leader_id"] == replicas[0]
                for key, replicas in replica_orders.items()
            )

        wait_until(try_election, "the new leaders")

    def wait_for_replicas(self):
        """Wait until every replica is in sync, so that losing any one broker loses no data."""

        def is_in_sync():
            return all(
                len(description["isr_nodes"]) == len(BROKER_IDS) and description["leader_id"] > 0
                for description in self._describe_partitions(None).values()
            )

        wait_until(is_in_sync, "all replicas to be in sync", poll_interval=0.5)

    def _describe_partitions(self, topics):
        return {
            TopicPartition(topic["name"], description["partition_index"]): description
            for topic in self._call_admin(lambda admin: admin.describe_topics(topics))
            for description in topic["partitions"]
        }

    def _call_admin(self, operation):
        return call_admin(Settings.from_environment(self.env), operation)
