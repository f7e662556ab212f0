"""The behaviour that the kafka-python and aiokafka adapters exist for."""

import threading
from contextlib import closing

import pytest
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecordsBuilder

from judder.storage.kafka.aiokafka_adapter import HeaderTolerantRecords
from judder.storage.kafka.clients import open_producer
from judder.storage.kafka.kafka_python_adapter import HeaderTolerantBatch, abort_producer
from tests.support.servers import wait_until


def build_batch_with_invalid_header_name():
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 20)
    builder.append(0, 0, b"pump", b"first", [("NAME", b"value")])
    builder.append(1, 0, b"pump", b"second", [])
    return bytes(builder.build()).replace(b"NAME", b"\xff\xfe\xfd\xfc")


@pytest.mark.parametrize(
    "decode_batch",
    [HeaderTolerantBatch, lambda data: HeaderTolerantRecords(data).next_batch()],
    ids=["kafka-python", "aiokafka"],
)
def test_header_name_that_is_not_utf8_loses_no_record(decode_batch):
    batch = decode_batch(build_batch_with_invalid_header_name())

    assert [record.value for record in batch] == [b"first", b"second"]


@pytest.mark.parametrize("magic", [1, 2])
def test_flipped_bit_fails_only_the_checksum_of_its_batch(magic):
    builder = MemoryRecordsBuilder(magic, 0, 1 << 20)
    builder.append(0, b"pump", bytes(range(256)))
    builder.close()
    valid = bytes(builder.buffer())
    corrupt = bytearray(valid)
    corrupt[-100] ^= 1

    records = HeaderTolerantRecords(valid + corrupt + valid)

    assert [records.next_batch().validate_crc() for _ in range(3)] == [True, False, True]


def test_aborting_a_producer_with_unsent_records_stops_its_threads(site):
    initial_threads = set(threading.enumerate())
    with closing(open_producer(site.settings, linger_ms=60_000)) as producer:
        future = producer.send(site.settings.get_topic_name("chunks"), b"unsent")

        abort_producer(producer)

        wait_until(lambda: set(threading.enumerate()) <= initial_threads, timeout=30)
        assert future.is_done
