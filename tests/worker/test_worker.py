"""The rows and rejections that a worker process produces from its records."""

import csv
import json
import math
import struct
from itertools import islice

import msgspec
import numpy as np
import pytest
from kafka import KafkaProducer

from judder.pipeline.diagnosis.trained.training import train_diagnosis
from judder.records.chunk import Chunk
from judder.records.model_file import write_model
from judder.records.rejection import decode_rejection
from judder.records.times import MINUTE, parse_time
from judder.records.wire import encode_record
from judder.simulation import START, Fault, RotatingMachine, Sampling
from judder.simulation.gearbox import SAMPLE_RATE, gear_samples
from judder.storage.kafka.snapshots import list_stored_machines
from tests.support.reference_run import (
    compute_reference_results,
    find_row_differences,
    read_stored_rows,
)
from tests.support.worker_process import WorkerProcess

SAMPLING = Sampling(every=MINUTE, window=1024)


def generate_chunks(count, name="pump"):
    return list(islice(RotatingMachine(name, sampling=SAMPLING).chunks(), count))


def test_rows_match_monitor_even_if_the_worker_is_killed(site, judder, tmp_path):
    fault = Fault("outer_race", begins=300 * MINUTE, grows=100 * MINUTE)
    windows = RotatingMachine(sampling=SAMPLING, faults=(fault,)).windows(500)
    for name, part in (("all", windows), ("a", windows[:220]), ("b", windows[220:260])):
        np.save(tmp_path / f"{name}.npy", part)
    np.save(tmp_path / "c.npy", windows[260:])
    options = ("--rate", 10_000, "--unit", "g", "--every", "1m", "--machine", "pump", "--start")
    judder("monitor", "all.npy", *options, "2025-01-06T00:00:00Z", "--out", "rows.csv")

    worker = site.start_worker()
    judder("publish", "a.npy", *options, "2025-01-06T00:00:00Z", env=site.env)
    site.wait_until(lambda: list_stored_machines(site.settings), "a snapshot")
    judder("publish", "b.npy", *options, "2025-01-06T03:40:00Z", env=site.env)
    site.wait_for_rows(260)
    worker.kill()
    judder("publish", "c.npy", *options, "2025-01-06T04:20:00Z", env=site.env)
    site.start_worker()
    site.wait_for_rows(500)

    with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as file:
        expected_rows = list(csv.DictReader(file))
    stored_rows = read_stored_rows(site)
    assert len(stored_rows) == len(expected_rows) == 500
    assert (expected_rows[200]["condition"], expected_rows[-1]["condition"]) == ("ok", "alarm")
    for row in expected_rows:
        stored_row = stored_rows["pump", row["sensor"], parse_time(row.pop("time"))]
        for name, text in row.items():
            if isinstance(stored_row.get(name), bool):
                assert text.lower() == str(stored_row[name]).lower(), name
            elif isinstance(stored_row.get(name), int | float):
                assert float(text) == pytest.approx(stored_row[name], rel=1e-6), name
            else:
                assert text == (stored_row.get(name) or ""), name
    assert site.count_rows("late") == 0


def test_scores_records_from_a_producer_that_does_not_use_judder(site):
    producer = KafkaProducer(**site.settings.build_kafka_options(), compression_type="gzip")
    noise = np.random.default_rng(0).normal(0, 1000, (170, 512)).round().astype(int).tolist()
    for minute, samples in enumerate(noise):
        chunk = {"v": 1, "sensor": "de", "rate": 8000, "unit": "mg", "firmware": "2.1"}
        chunk["time"] = f"2025-03-01T{minute // 60:02}:{minute % 60:02}:00+01:00"
        as_json = json.dumps(chunk | {"machine": "P-101/A", "samples": samples}).encode()
        packed = {"machine": "P-101/B", "dtype": "i2", "samples": struct.pack("<512h", *samples)}
        producer.send(site.settings.get_topic_name("chunks"), as_json, b"P-101/A")
        producer.send(
            site.settings.get_topic_name("chunks"),
            msgspec.msgpack.encode(chunk | packed),
            b"P-101/B",
        )
    producer.close()

    site.start_worker()
    site.wait_for_rows(340)

    json_row, msgpack_row = site.query("SELECT last(state), md, rms FROM health GROUP BY machine")
    assert (json_row["last"], json_row["time"]) == ("running", parse_time("2025-03-01T01:49:00Z"))
    assert json_row["rms"] == pytest.approx(np.std(noise[-1]) / 1000, rel=1e-4)
    assert json_row["md"] == pytest.approx(msgpack_row["md"], rel=1e-6)


def test_each_invalid_record_is_rejected_without_affecting_others(site):
    valid_chunks = generate_chunks(12)
    fields = msgspec.msgpack.decode(encode_record(valid_chunks[0])) | {"sensor": "other"}

    def build_record(**changes):
        return b"pump", msgspec.msgpack.encode(fields | changes)

    # Keyed by a word that the reason must contain.
    invalid_records = {
        "malformed": (b"pump", b"\x93\xff\x00"),
        "empty": (b"pump", None),
        "finite": build_record(samples=struct.pack("<f", math.nan) * 1024),
        "short": build_record(samples=bytes(400)),
        "long": build_record(samples=bytes(400_002), dtype="i2"),
        "'fan'": (b"fan", build_record()[1]),
        "key": (None, build_record()[1]),
        "version 7": build_record(v=7),
        "2000": build_record(time=1_700_000_000),
        "clock": build_record(time=parse_time("2150-01-01")),
        "backslash": build_record(sensor="drive end\\"),
        "900,000": (b"pump", bytes(950_000)),
    }
    receipts = site.send(
        {"key": key, "value": value, "partition": 1}
        for chunk, record in zip(valid_chunks, invalid_records.values(), strict=True)
        for key, value in (record, (b"pump", encode_record(chunk)))
    )

    worker = WorkerProcess(site)
    assert worker.wait_for_metric("judder_chunks_total", 12)["judder_rejects_total"] == 12

    assert sorted(time for *_, time in read_stored_rows(site)) == [
        chunk.time for chunk in valid_chunks
    ]
    rejections = [decode_rejection(record.value) for record in site.read("rejected")]
    reasons = {
        (rejection.partition, rejection.offset): rejection.reason for rejection in rejections
    }
    for keyword, receipt in zip(invalid_records, receipts[::2], strict=True):
        assert keyword in reasons[1, receipt.offset]


def test_names_round_trip_through_the_database(site):
    names = [
        "Pumpe Süd 7",
        "a,b",
        'say "a"',
        "it's",
        "x=1",
        "C:\\pumps\\7",
        "ポンプ",
        " مضخة ",
        "#1",
    ]
    first = generate_chunks(1)[0]
    site.publish(
        msgspec.structs.replace(first, machine=name, sensor=name, regime=name) for name in names
    )

    site.start_worker()
    site.wait_for_rows(len(names))

    stored_names = [
        (row["machine"], row["sensor"], row["regime"]) for row in read_stored_rows(site).values()
    ]
    assert sorted(stored_names) == sorted((name, name, name) for name in names)


def test_a_row_that_influxdb_rejects_is_reported_and_the_other_rows_are_stored(site):
    old_chunk, *other_chunks = generate_chunks(5)
    old_chunk = msgspec.structs.replace(old_chunk, time=START - 100_000 * MINUTE)
    # This makes `rms` a string field, but only in the shard of that week.
    assert site.influx.write([b'health,run=other rms="text" %d' % old_chunk.time]) == []
    site.publish([old_chunk, *other_chunks])

    WorkerProcess(site).wait_for_metric("judder_rejects_total", 1)

    (rejection,) = [decode_rejection(record.value) for record in site.read("rejected")]
    assert (rejection.offset, rejection.time) == (0, old_chunk.time)
    assert "InfluxDB" in rejection.reason and "rms" in rejection.reason
    assert site.count_rows() == 4


def test_duplicates_are_dropped_and_late_chunks_are_stored_separately(site):
    a, b, c, d = generate_chunks(4)
    site.publish([a, c, c, b, d])

    metrics = WorkerProcess(site).wait_for_metric("judder_chunks_total", 4)

    assert (metrics["judder_duplicates_total"], metrics["judder_late_total"]) == (1, 1)
    assert [time for *_, time in read_stored_rows(site, "late")] == [b.time]
    assert [time for *_, time in read_stored_rows(site)] == [a.time, c.time, d.time]


def test_a_published_model_takes_effect_without_a_restart(site, judder, tmp_path):
    def build_chunks(windows, start=0):
        return [
            Chunk(
                "gearbox",
                "case",
                START + (start + index) * MINUTE,
                SAMPLE_RATE,
                "g",
                window.tobytes(),
            )
            for index, window in enumerate(windows.astype("<f4"))
        ]

    examples = {name: [build_chunks(windows)] for name, windows in gear_samples(0).items()}
    model = train_diagnosis(examples, "spectrum", every=MINUTE).model
    write_model(model, tmp_path / "gears.model")
    true_label, test_windows = list(gear_samples(1, each=10).items())[-1]
    site.start_worker()
    site.publish(build_chunks(test_windows[:3]))
    site.wait_for_rows(3)

    judder("models", "publish", "gears.model", "--machine", "gearbox", env=site.env)
    site.publish(build_chunks(test_windows[3:], start=3))
    site.wait_for_rows(10)

    rows = list(read_stored_rows(site).values())
    assert [row["diagnosis_model"] for row in rows] == [None] * 3 + [model.id] * 7
    assert [row["diagnosis"] for row in rows].count(true_label) >= 5
    assert find_row_differences(site, compute_reference_results(site).rows) == []
