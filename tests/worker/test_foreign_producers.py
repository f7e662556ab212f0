"""Records from third-party Kafka clients, which every reader must be able to read."""

import json
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.record.default_records import DefaultRecordBatchBuilder

from judder.backfill.run import BackfillRequest, run_backfill
from judder.records.times import MINUTE, format_time
from judder.records.wire import encode_record
from judder.simulation import RotatingMachine, Sampling
from judder.storage.kafka.aiokafka_adapter import HeaderTolerantRecords
from judder.storage.kafka.clients import open_producer
from judder.storage.kafka.history import read_history
from judder.storage.kafka.kafka_python_adapter import HeaderTolerantBatch
from judder.worker.metrics import PROBE_INTERVAL_SECONDS
from tests.support.reference_run import read_stored_rows
from tests.support.worker_process import WorkerProcess

CODECS = (None, "gzip", "lz4", "snappy", "zstd")


class Latin1HeaderName(str):
    """A header name that is encoded as Latin-1. librdkafka allows such invalid UTF-8."""

    def encode(self, *_):
        return super().encode("latin-1")


def generate_chunks(name, count):
    machine = RotatingMachine(name, sampling=Sampling(every=MINUTE, window=1024))
    return list(machine.chunks(count * MINUTE))


def test_every_reader_accepts_every_codec_and_any_header(site, judder):
    topic = site.settings.get_topic_name("chunks")
    foreign_chunks, fan_chunks = generate_chunks("foreign", 15), generate_chunks("fan", 2)
    for index, codec in enumerate(CODECS):
        with closing(
            open_producer(site.settings, compression_type=codec, linger_ms=999)
        ) as producer:
            for chunk, name in zip(foreign_chunks[3 * index :], ("a", "Größe", "b"), strict=False):
                headers = [("trace", b""), (Latin1HeaderName(name), b"\xff")]
                producer.send(topic, encode_record(chunk), b"foreign", headers, partition=0)
    site.send(
        {"key": b"fan", "value": encode_record(chunk), "partition": 0} for chunk in fan_chunks
    )
    site.send([{"key": b"fan", "value": b"malformed", "partition": 0}])

    def run_command(*arguments):
        return judder(*arguments, env=site.env).stdout

    assert json.loads(run_command("status", "--json"))["lag"] == 18
    run_command("event", "fan", "ack")  # this searches the backlog for the machine
    metrics = WorkerProcess(site).wait_for_metric("judder_chunks_total", 17)
    assert metrics["judder_rejects_total"] == 1
    for machine, sent_chunks in (("foreign", foreign_chunks), ("fan", fan_chunks)):
        output = run_command(
            "export", machine, "--at", format_time(sent_chunks[-1].time), "--windows", 99
        )
        assert f" {len(sent_chunks)} " in output
    run_command("backfill", "--run", "again", "--processes", 1)
    assert site.count_rows("again") == 17


@given(
    st.lists(
        st.tuples(
            st.none() | st.binary(max_size=200),
            st.lists(st.tuples(st.binary(max_size=70), st.none() | st.binary()), max_size=3),
        ),
        min_size=1,
        max_size=5,
    ),
    st.integers(0, 4),
)
@pytest.mark.parametrize("client", ["kafka-python", "aiokafka"])
def test_records_are_decoded_whatever_their_headers_contain(client, records, codec):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 20)
    for offset, (value, headers) in enumerate(records):
        raw_headers = [
            (Latin1HeaderName(name.decode("latin-1")), content) for name, content in headers
        ]
        builder.append(offset, 1, b"key", value, raw_headers)
    data = bytes(builder.build())

    if client == "aiokafka":
        batches = HeaderTolerantRecords(2 * data)
        decoded = [*batches.next_batch(), *batches.next_batch()]
    else:
        decoded = 2 * list(HeaderTolerantBatch(data))

    assert [record.value for record in decoded] == 2 * [value for value, _ in records]


def test_aborted_transaction_is_not_read_and_does_not_count_as_lag(site):
    topic, chunks = site.settings.get_topic_name("chunks"), generate_chunks("fan", 12)
    with closing(open_producer(site.settings, transactional_id=site.settings.prefix)) as producer:
        producer.init_transactions()
        for start, is_committed in ((0, False), (3, True), (6, True), (9, False)):
            producer.begin_transaction()
            for chunk in chunks[start : start + 3]:
                producer.send(topic, encode_record(chunk), b"fan", partition=0)
            producer.flush()
            producer.commit_transaction() if is_committed else producer.abort_transaction()
    expected_times = [chunk.time for chunk in chunks[3:9]]

    worker = WorkerProcess(site)
    worker.wait_for_metric("judder_chunks_total", 6)
    next_probe_deadline = time.monotonic() + 2 * PROBE_INTERVAL_SECONDS
    site.wait_until(
        lambda: time.monotonic() > next_probe_deadline and worker.read_metrics()["judder_lag"] == 0
    )
    run_backfill(site.settings, BackfillRequest("again"), process_count=1)

    for run in ("live", "again"):
        assert sorted(row_time for _, _, row_time in read_stored_rows(site, run)) == expected_times
    history = read_history(site.settings, "fan", None, None)
    assert [chunk.time for chunk in history] == expected_times
    assert len(site.read("chunks")) == 6
    assert site.read("rejected") == []
