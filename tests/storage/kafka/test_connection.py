"""Connecting to Kafka."""

import socket
from contextlib import closing
from dataclasses import replace

from judder.storage.kafka.reader import KafkaReader


def test_unresponsive_bootstrap_servers_do_not_prevent_connecting_to_another(site):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        silent_addresses = [f"127.0.0.1:{silent_server.getsockname()[1]}"] * 9
        settings = replace(site.settings, kafka=",".join([*silent_addresses, site.settings.kafka]))
        for _ in range(3):
            with closing(KafkaReader(settings)) as reader:
                assert reader.list_partitions(settings.get_topic_name("chunks")) == [0, 1, 2, 3]
