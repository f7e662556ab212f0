"""``judder setup`` against real servers."""

import re
from contextlib import closing

import pytest
from kafka.admin import ConfigResource

from judder.storage.kafka.clients import open_admin
from judder.storage.kafka.topics import describe_topics
from tests.support.servers import IsolatedSite, wait_until


def describe_chunk_topic(site):
    return describe_topics(site.settings)["chunks"]


def test_setup_creates_topics_and_database_and_prints_the_retention(stack, judder, tmp_path):
    with IsolatedSite(stack, tmp_path, partitions=None) as site:
        output = judder("setup", env=site.env).stdout

        assert re.search("7 days.*100 GB", output)
        topic = describe_chunk_topic(site)
        assert topic.partition_count == 32
        assert topic.config["retention.ms"] == "604800000"
        assert topic.partition_retention_bytes >= topic.retention_bytes == 100 * 10**9
        assert topic.config["message.timestamp.type"] == "LogAppendTime"
        assert site.count_rows() == 0


def test_repeated_setup_keeps_the_data_and_the_retention(site, judder):
    site.send([{"key": b"pump", "value": b"x"}])
    judder("setup", "--retention", "14d", "--retention-size", "2TB", env=site.env)
    wait_until(lambda: describe_chunk_topic(site).retention_bytes == 2 * 10**12)

    assert re.search("14 days.*2,000 GB", judder("setup", env=site.env).stdout)
    assert len(site.read("chunks")) == 1


def test_setup_repairs_a_topic_setting_that_a_worker_rejects(site, judder):
    key = "message.timestamp.type"
    with closing(open_admin(site.settings)) as admin:
        admin.alter_configs(
            [ConfigResource("TOPIC", describe_chunk_topic(site).name, {key: "CreateTime"})]
        )
    wait_until(lambda: describe_chunk_topic(site).config[key] == "CreateTime")

    assert f"{key}=LogAppendTime" in judder("worker", env=site.env, status=2).stderr
    judder("setup", env=site.env)
    wait_until(lambda: describe_chunk_topic(site).config[key] == "LogAppendTime")


@pytest.mark.parametrize(
    ("option", "value", "keyword"),
    [
        ("--partitions", "8", "4 partitions"),
        ("--retention", "soon", "'soon'"),
        ("--retention-size", "100", "'100'"),
    ],
)
def test_setup_rejects_invalid_options(site, judder, option, value, keyword):
    assert keyword in judder("setup", option, value, env=site.env, status=2).stderr
