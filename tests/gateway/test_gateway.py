import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from threading import Thread

import numpy as np
import pytest
from kafka import KafkaProducer

from judder.errors import InputError, JudderError, RecordError
from judder.gateway import Gateway, SpoolFull
from judder.gateway.spool import DiskSpool, SpooledRecord
from judder.records.chunk import Event
from judder.records.times import HOUR, SECOND
from judder.records.wire import decode_keyed_record, decode_record
from judder.storage.kafka.clients import open_admin
from tests.support.chunk_topic import get_scaled_samples, read_records

START = 1_700_000_000 * SECOND
SINE = np.sin(np.arange(512) / 3)


@pytest.fixture
def run_offline(tmp_path, dead_address):
    """Runs `action(gateway)` while Kafka is unreachable, and returns the spool's records."""

    def run(action, **options):
        with Gateway(dead_address, spool=tmp_path / "spool", timeout=0.01, **options) as gateway:
            action(gateway)
        spool = DiskSpool(tmp_path / "spool")
        records = [decode_record(record.value) for _, record in spool.iter_pending()]
        spool.close()
        return records

    return run


def test_import_loads_neither_numba_nor_faust():
    code = "import sys, judder.gateway; print({'numba', 'faust'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_chunk_arrives_unchanged_and_its_time_is_not_the_kafka_timestamp(site):
    with Gateway(site.settings.kafka, settings=site.settings) as gateway:
        conditions = {"rpm": np.float32(1500), "regime": "high", "temperature": 41}
        gateway.send(
            "Pumpe Süd 7", "de", SINE, rate=np.int64(25_600), unit="g", time=START, **conditions
        )
    [record] = site.read("chunks")
    chunk = decode_keyed_record(record.key, record.value)
    assert (chunk.machine, chunk.sensor, chunk.time) == ("Pumpe Süd 7", "de", START)
    assert (chunk.rate, chunk.unit, chunk.rpm, chunk.regime) == (25_600, "g", 1500, "high")
    assert chunk.temperature == 41
    assert np.array_equal(get_scaled_samples(chunk), SINE.astype("f4"))
    assert record.timestamp * 10**6 > START + HOUR


def test_machine_gets_the_same_partition_as_with_the_default_producer(site):
    names = [f"pump-{number}" for number in range(40)]
    with Gateway(settings=site.settings) as gateway:
        for name in names:
            gateway.values(name, rms=1)
    with closing(KafkaProducer(**site.settings.build_kafka_options())) as producer:
        for name in names:
            producer.send(site.settings.get_topic_name("chunks"), b"{}", name.encode())
    keys_and_partitions = [(record.key, record.partition) for record in site.read("chunks")]
    assert (len(keys_and_partitions), len(set(keys_and_partitions))) == (80, 40)


def test_event_reaches_every_partition_in_order_among_the_chunks(site):
    with Gateway(settings=site.settings) as gateway:
        gateway.send("mill", "s", SINE, rate=1000, time=START)
        gateway.event("mill", "tool-changed", regime="T1", note="worn", time=START + 1)
        gateway.send("mill", "s", SINE, rate=1000, time=START + 2)
    partitions = {}
    for record in site.read("chunks"):
        partitions.setdefault(record.partition, []).append(
            decode_keyed_record(record.key, record.value)
        )
    times = sorted([record.time - START for record in records] for records in partitions.values())
    assert times == [[0, 1, 2], [1], [1], [1]]
    assert Event("mill", START + 1, "tool-changed", None, "T1", "worn") in partitions[0]


def test_concurrent_senders_keep_each_machines_order_through_a_small_spool(site, tmp_path):
    def send(machine, length):
        for index in range(30):
            gateway.send(machine, "s", np.ones(length), rate=1000, time=START + index)

    lengths = {"a": 256, "b": 4096, "c": 200_000}
    with Gateway(settings=site.settings, spool=tmp_path / "s", spool_limit=2_000_000) as gateway:
        threads = [Thread(target=send, args=pair) for pair in lengths.items()]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        gateway.flush()
        assert gateway.pending == 0
    chunks = read_records(site)
    for machine in lengths:
        assert [chunk.time - START for chunk in chunks if chunk.machine == machine] == list(
            range(30)
        )


def test_records_are_delivered_at_exit_without_close(site):
    code = "from judder.gateway import Gateway; Gateway().send('m', 's', range(256), rate=1000)"
    assert site.start(program=("-c", code)).wait(120) == 0
    assert len(read_records(site)) == 1


def test_missing_topic_is_reported_and_not_created(site):
    settings = replace(site.settings, prefix=site.settings.prefix + "x")
    with pytest.raises(JudderError, match=f"{settings.prefix}.chunks.*judder setup"):
        Gateway(settings=settings, spool=False)
    with open_admin(settings) as admin:
        assert settings.get_topic_name("chunks") not in admin.list_topics()


def test_unreachable_broker_raises_immediately_without_a_spool(dead_address):
    with pytest.raises(JudderError, match=f"{dead_address}.*JUDDER_KAFKA"):
        Gateway(dead_address, spool=False)


def test_records_that_kafka_rejects_are_retried_until_it_accepts_them(site, limit_record_size):
    limit_record_size(5_001)
    with Gateway(settings=site.settings) as gateway:
        for index, length in enumerate([256, 4096, 256]):
            gateway.send("m", "s", np.ones(length), rate=1000, time=START + index)
        site.wait_until(lambda: "max.message.bytes" in (gateway.problem or ""))
        limit_record_size(1_000_001)
    assert [chunk.time - START for chunk in read_records(site)] == [0, 1, 2]


def test_records_ahead_of_the_broker_clock_are_counted_and_logged(site, caplog):
    with Gateway(settings=site.settings) as gateway:
        gateway.forward(SpooledRecord(b"m", time.time_ns() + HOUR, False, b"{}"))
        gateway.send("m", "s", SINE, rate=1000)
    assert gateway.misdated == 1
    assert "ahead of Kafka's clock" in caplog.text


def test_full_spool_rejects_the_new_window_and_keeps_the_old_ones(run_offline):
    def fill_spool(gateway):
        for index in range(4):
            gateway.send("m", "s", SINE, rate=1000, time=START + index)
        with pytest.raises(SpoolFull, match="is full"):
            gateway.send("m", "s", SINE, rate=1000, time=START + 4)
        with pytest.raises(JudderError, match=r"4 records .* not delivered"):
            gateway.flush()

    assert [chunk.time - START for chunk in run_offline(fill_spool, spool_limit=10_000)] == [
        0,
        1,
        2,
        3,
    ]


def test_send_raises_after_close(tmp_path, dead_address):
    gateway = Gateway(dead_address, spool=tmp_path)
    gateway.close()
    gateway.close()
    with pytest.raises(JudderError, match="closed"):
        gateway.send("m", "s", SINE, rate=1000)


def test_two_gateways_cannot_share_a_spool(tmp_path, dead_address):
    for _ in ("new", "reopened"):
        with Gateway(dead_address, spool=tmp_path), pytest.raises(InputError, match="in use"):
            Gateway(dead_address, spool=tmp_path)


@pytest.mark.parametrize(
    ("samples", "options", "dtype", "expected", "tolerance"),
    [
        (list(SINE), {}, "f4", SINE, 1e-7),
        (SINE.astype(">f8")[::2], {"scale": 2}, "f4", 2 * SINE[::2], 2e-7),
        (np.arange(-256, 256, dtype=">i2"), {"scale": 0.5}, "i2", np.arange(-128, 128, 0.5), 0),
        ([-32_768, 32_767] * 128, {"dtype": "i2"}, "i2", [-32_768, 32_767] * 128, 0),
        (SINE * 1e-3, {"dtype": "i2"}, "i2", SINE * 1e-3, 2e-8),
        ([0, 8_000_000] * 128, {"dtype": "i2", "scale": 1e-6}, "i2", [0, 8] * 128, 2e-4),
        (np.full(256, 60_000, "u2"), {}, "f4", np.full(256, 60_000), 0),
        (np.zeros(256), {"dtype": "i2"}, "i2", np.zeros(256), 0),
    ],
)
def test_sample_values_survive_each_encoding(
    run_offline, samples, options, dtype, expected, tolerance
):
    [chunk] = run_offline(lambda gateway: gateway.send("m", "s", samples, rate=1000, **options))
    assert chunk.dtype == dtype
    assert np.abs(get_scaled_samples(chunk) - expected).max() <= tolerance


def test_time_accepts_nanoseconds_text_or_datetime_and_defaults_are_unique(
    run_offline, monkeypatch
):
    times = [START, np.int64(START), "2023-11-14T23:13:20+01:00"]
    times += [datetime.fromtimestamp(START // SECOND, UTC), None, None]
    monkeypatch.setattr("judder.gateway.gateway.time_ns", lambda: START)

    def send_all(gateway):
        for value in times:
            gateway.send("m", "s", SINE, rate=1, time=value)

    chunks = run_offline(send_all)
    assert [chunk.time - START for chunk in chunks] == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"samples": SINE[:255]}, "too short"),
        ({"samples": []}, "too short"),
        ({"samples": np.ones(200_001)}, "too long"),
        ({"samples": np.ones((3, 512))}, "one channel"),
        ({"samples": [[1.0], [1.0, 2.0]]}, "one channel"),
        ({"samples": SINE * 1j}, "real numbers"),
        ({"samples": SINE * np.nan}, "NaN"),
        ({"samples": SINE * np.nan, "dtype": "i2"}, "NaN"),
        ({"samples": SINE * 1e300}, "too large"),
        ({"dtype": "i2", "scale": 0.001}, "counts"),
        ({"dtype": "f8"}, "`dtype`"),
        ({"unit": "G"}, "`unit`"),
        ({"rate": 0}, "`rate`"),
        ({"machine": ""}, "`machine`"),
        ({"cut": 7}, "`cut`"),
        ({"pulses": "fast"}, "`pulses`"),
        ({"time": 1_700_000_000}, "nanoseconds"),
        ({"time": 1.7e9}, "nanoseconds"),
        ({"time": datetime(2024, 1, 1)}, "no zone"),
        ({"time": "2199-01-01T00:00:00Z"}, "future"),
    ],
)
def test_send_raises_for_a_window_that_a_worker_would_reject(run_offline, overrides, cause):
    def send(gateway):
        with pytest.raises(RecordError, match=cause):
            gateway.send(
                **{"machine": "m", "sensor": "s", "samples": SINE, "rate": 1000} | overrides
            )

    assert run_offline(send) == []
