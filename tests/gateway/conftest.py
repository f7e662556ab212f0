import pytest
from kafka.admin import ConfigResource

from judder.storage.kafka.clients import open_admin
from tests.support.mqtt_brokers import Mosquitto


@pytest.fixture
def mosquitto(find_program, tmp_path):
    server = Mosquitto(find_program("mosquitto"), tmp_path)
    yield server
    server.stop()


@pytest.fixture
def limit_record_size(site):
    """Makes the chunk topic reject records of more than `max_bytes`."""

    def set_limit(max_bytes):
        topic = site.settings.get_topic_name("chunks")
        with open_admin(site.settings) as admin:
            admin.alter_configs(
                [ConfigResource("TOPIC", topic, {"max.message.bytes": str(max_bytes)})]
            )
            resources = [ConfigResource("TOPIC", topic)]
            site.wait_until(lambda: f"'{max_bytes}'" in str(admin.describe_configs(resources)))

    return set_limit
