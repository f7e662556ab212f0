"""``KafkaReader``, ``KafkaWriter`` and ``AlarmFollower`` against a real broker."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from judder.errors import InputError, JudderError
from judder.records.alarm import AlarmChange, encode_alarm
from judder.records.times import MILLISECOND
from judder.simulation import START
from judder.storage.kafka.reader import KafkaReader, read_topic
from judder.storage.kafka.result_topics import AlarmFollower, read_alarms
from judder.storage.kafka.types import OffsetRange, OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter


@pytest.fixture
def reader(site):
    with closing(KafkaReader(site.settings)) as reader:
        yield reader


@pytest.fixture
def topic(site):
    return site.settings.get_topic_name("chunks")


def build_records(partition, count):
    return [OutgoingRecord(b"key", b"%d" % index, partition) for index in range(count)]


def test_ranges_include_their_start_and_exclude_their_end(site, reader, topic):
    receipts = site.send([*build_records(0, 5), *build_records(2, 3)])
    ranges = {0: OffsetRange(1, 3), 1: OffsetRange(0, 0), 2: OffsetRange(2, 3)}

    positions = [(record.partition, record.offset) for record in reader.read_ranges(topic, ranges)]

    assert sorted(positions) == [(0, 1), (0, 2), (2, 2)]
    assert [(receipt.partition, receipt.offset) for receipt in receipts[4:6]] == [(0, 4), (2, 0)]
    assert reader.get_offset_ranges(topic) == {0: (0, 5), 1: (0, 0), 2: (0, 3), 3: (0, 0)}


def test_range_since_a_time_starts_at_the_first_record_appended_then(site, reader, topic):
    site.send([*build_records(0, 2), *build_records(1, 2)])
    time.sleep(0.01)
    (receipt,) = site.send(build_records(0, 1))

    ranges = reader.get_offset_ranges(topic, [0, 1], since=receipt.timestamp * MILLISECOND)

    assert ranges == {0: (2, 3), 1: (2, 2)}


def test_reader_is_reusable_after_an_abandoned_read_and_after_closing(site, reader, topic):
    site.send(build_records(0, 5))

    next(reader.read_ranges(topic, {0: OffsetRange(0, 2)}))
    assert [record.offset for record in reader.read_to_end(topic, {0: 3})] == [3, 4]
    reader.close()
    assert len(list(reader.read_all(topic))) == 5


def test_missing_topic_is_an_input_error_only_if_the_user_named_it(site):
    with pytest.raises(InputError, match="--topic"):
        list(read_topic(site.settings, f"{site.settings.prefix}.absent"))
    settings = replace(site.settings, prefix=f"{site.settings.prefix}-absent")
    with pytest.raises(JudderError, match="judder setup") as raised:
        list(read_topic(settings, settings.get_topic_name("alarms")))
    assert not isinstance(raised.value, InputError)


def test_writer_does_not_connect_without_records(site, topic, dead_address):
    with closing(KafkaWriter(replace(site.settings, kafka=dead_address))) as writer:
        assert writer.write(topic, []) == []


def test_follower_yields_new_changes_and_read_alarms_deduplicates(site, reader):
    raised = AlarmChange("id-1", "pump", START, START, "raised", "watch", "de")
    escalated = AlarmChange("id-2", "pump", START, START, "escalated", "alarm", "de")
    follower = AlarmFollower(reader)

    def send_values(*values):
        site.send([OutgoingRecord(b"pump", value) for value in values], "alarms")

    send_values(encode_alarm(raised), b"invalid")
    assert list(follower.read_new_changes()) == [raised]
    assert list(follower.read_new_changes()) == []
    send_values(encode_alarm(raised), encode_alarm(escalated))
    assert list(follower.read_new_changes()) == [raised, escalated]
    assert list(read_alarms(site.settings)) == [raised, escalated]

    async def read_as_in_a_notebook():
        return list(read_alarms(site.settings))

    with ThreadPoolExecutor(1) as executor:  # Playwright's loop may be running in this thread
        assert executor.submit(asyncio.run, read_as_in_a_notebook()).result() == [raised, escalated]
