"""The chunk topic's size limit, and the warning before retention deletes unscored records."""

import time
from contextlib import closing

import pytest
from kafka import OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource

from judder.records.times import DAY
from judder.services.coverage.scanner import BlindSpotScanner
from judder.storage.kafka.clients import call_admin
from judder.storage.kafka.retention import SizeEstimator, trim_chunk_topic
from judder.storage.kafka.topics import describe_chunk_topic, set_up_topics
from tests.support.notifier_process import start_notifier

LIMIT = 4_000_000
RECORD_BYTES = 20_000


@pytest.fixture
def site(site):
    set_up_topics(site.settings, retention_bytes=LIMIT)
    site.wait_until(lambda: describe_chunk_topic(site.settings).retention_bytes == LIMIT)
    return site


def send_bytes(site, partition, byte_count):
    record = {"key": b"pump", "value": bytes(RECORD_BYTES), "partition": partition}
    site.send([record] * (byte_count // RECORD_BYTES))


def commit_offsets(site, offsets):
    topic = site.settings.get_topic_name("chunks")
    request = {
        TopicPartition(topic, partition): OffsetAndMetadata(offset, "", -1)
        for partition, offset in offsets.items()
    }
    call_admin(
        site.settings, lambda admin: admin.alter_group_offsets(site.settings.prefix, request)
    )


def trim_and_count_records(site):
    with closing(SizeEstimator(site.settings)) as estimator:
        trim_chunk_topic(site.settings, estimator)
        ranges = estimator.reader.get_offset_ranges(site.settings.get_topic_name("chunks"))
    return [offsets.size for offsets in ranges.values()]


def find_risks(site, now):
    with closing(BlindSpotScanner(site.settings, site.influx)) as scanner:
        return [spot.reason for spot in scanner.scan(now).blind_spots if spot.kind == "retention"]


def test_one_partition_may_use_the_whole_limit_and_only_scored_records_are_trimmed(site):
    assert describe_chunk_topic(site.settings).partition_retention_bytes >= LIMIT
    for partition, byte_count in enumerate([3_000_000, 3_000_000, 400_000]):
        send_bytes(site, partition, byte_count)
    assert trim_and_count_records(site) == [150, 150, 20, 0]

    commit_offsets(site, {0: 150, 1: 10, 2: 20})
    assert trim_and_count_records(site) == [90, 140, 20, 0]
    commit_offsets(site, {1: 150})
    assert trim_and_count_records(site) == trim_and_count_records(site) == [90, 90, 20, 0]


def test_a_limit_of_each_partition_is_not_trimmed_and_setup_converts_it(site):
    resource = ConfigResource(
        "TOPIC", f"{site.settings.prefix}.chunks", {"retention.bytes": "500000"}
    )
    call_admin(site.settings, lambda admin: admin.alter_configs([resource]))
    site.wait_until(lambda: not describe_chunk_topic(site.settings).has_shared_limit)
    for partition in range(4):
        send_bytes(site, partition, 400_000)
    commit_offsets(site, dict.fromkeys(range(4), 20))
    assert trim_and_count_records(site) == [20] * 4

    topic = set_up_topics(site.settings)["chunks"]
    assert (topic.has_shared_limit, topic.retention_bytes) == (True, 2_000_000)


def test_a_backlog_is_notified_at_half_of_the_retention_time_or_size(site, open_webhook):
    send_bytes(site, 0, 1_600_000)
    assert find_risks(site, time.time_ns() + 3 * DAY) == []
    assert "7 days" in find_risks(site, time.time_ns() + 4 * DAY)[0]

    send_bytes(site, 0, 1_400_000)
    hook = open_webhook()
    start_notifier(site, hook.url, options=["--behind", "1h"])
    site.wait_until(hook.list_notices, "the notice")
    assert hook.list_notices() == [("retention", None)]
    assert "3 MB" in hook.accepted[0]["message"] and len(site.read("chunks")) == 150
