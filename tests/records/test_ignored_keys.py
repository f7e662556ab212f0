"""An optional key with a value of the wrong type is ignored, and the result names the key."""

import math

import msgspec
import numpy as np
import pytest

from judder.errors import RecordError
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import LogEntry
from judder.records.overall_values import QUANTITIES
from judder.records.times import MINUTE
from judder.records.wire import decode_record, encode_record

TIME = 1_772_352_000_000_000_000  # 2026-03-01T08:00:00Z
HEADER = {"v": 1, "machine": "pump", "time": TIME}
SAMPLES = np.random.default_rng(0).normal(0, 0.2, 4096).astype("<f4")
CHUNK = HEADER | {"sensor": "de", "rate": 6400, "unit": "g", "samples": SAMPLES}
VALUES = HEADER | {"values": {"velocity_rms": 2.0}}
EVENT = HEADER | {"time": TIME + MINUTE, "event": "repaired"}
NOT_NUMBERS = ["1480", True, [1], {"a": 1}]
NOT_TEXTS = [7, False, ["a"], {}]
INVALID_VALUES = {
    "rpm": NOT_NUMBERS,
    "temperature": NOT_NUMBERS,
    "load": NOT_NUMBERS,
    "regime": NOT_TEXTS,
    "cut": [*NOT_TEXTS, "a\nb", "c" * 129],
    "pulses": [0.1, "0.1", [0.1, "0.2"], [None], {}],
}


def encode_json(fields):
    return msgspec.json.encode(fields, enc_hook=np.ndarray.tolist)


def encode_msgpack(fields):
    return msgspec.msgpack.encode(fields, enc_hook=np.ndarray.tobytes)


@pytest.fixture(params=[encode_json, encode_msgpack])
def encode(request):
    return request.param


def process(*encoded_records):
    entries = [LogEntry(decode_record(data), TIME + MINUTE) for data in encoded_records]
    return Pipeline(Catalog()).process(entries)


def assert_scored_without_key(data, data_without_key, key):
    results = process(data)
    (row,), (expected,) = results.rows, process(data_without_key).rows
    assert f"`{key}`" in row.note and f"`{key}` was ignored" not in (expected.note or "")
    assert results.sensor_statuses[0].note == row.note
    assert msgspec.structs.replace(row, note=expected.note) == expected


@pytest.mark.parametrize("key", INVALID_VALUES)
def test_chunk_is_scored_without_mistyped_key(encode, key):
    for value in INVALID_VALUES[key]:
        assert_scored_without_key(encode(CHUNK | {key: value}), encode(CHUNK), key)


@pytest.mark.parametrize("load", [math.nan, math.inf])
def test_chunk_is_scored_without_non_finite_load(load):
    assert_scored_without_key(encode_msgpack(CHUNK | {"load": load}), encode_msgpack(CHUNK), "load")


@pytest.mark.parametrize("key", ["rpm", "temperature", "load", "regime"])
def test_overall_values_are_scored_without_mistyped_key(encode, key):
    for value in INVALID_VALUES[key]:
        assert_scored_without_key(encode(VALUES | {key: value}), encode(VALUES), key)


@pytest.mark.parametrize("key", QUANTITIES)
def test_overall_values_are_scored_without_mistyped_quantity(encode, key):
    others = {name: 2.0 for name in QUANTITIES if name != key}
    for value in NOT_NUMBERS:
        assert_scored_without_key(
            encode(HEADER | {"values": others | {key: value}}),
            encode(HEADER | {"values": others}),
            f"values.{key}",
        )


def test_note_names_every_mistyped_key_and_valid_keys_are_used(encode):
    (row,) = process(encode(CHUNK | {"rpm": "fast", "load": "high", "temperature": 41.5})).rows
    assert "`rpm`" in row.note and "`load`" in row.note and "`temperature`" not in row.note
    assert (row.rpm, row.load, row.temperature) == (None, None, 41.5)


def test_note_applies_only_to_its_own_record_even_if_that_is_late(encode):
    results = process(
        encode(CHUNK | {"load": "high"}),
        encode(CHUNK | {"time": TIME + MINUTE}),
        encode(CHUNK | {"time": TIME - 1, "cut": 3}),
    )
    assert ["`load`" in (row.note or "") for row in results.rows] == [True, False]
    assert "`cut`" in results.late_rows[0].note


@pytest.mark.parametrize("key", ["note", "by", "work_order", "finding"])
def test_event_is_applied_and_its_annotation_names_mistyped_key(encode, key):
    texts = {"note": "new seal", "by": "night shift", "work_order": "WO-1", "finding": "pitting"}
    for value in NOT_TEXTS:
        (annotation,) = process(encode(CHUNK), encode(EVENT | texts | {key: value})).annotations
        assert annotation.kind == "repaired" and f"`{key}`" in annotation.text
        assert {name: getattr(annotation, name) for name in texts} == texts | {key: None}


@pytest.mark.parametrize(
    ("fields", "extra_fields"),
    [
        (CHUNK, {"by": 1, "note": 1, "until": [], "values": "any", "cut": "", "load": None}),
        (CHUNK, {"values": {"rms": "high"}}),
        (VALUES, {"cut": 1, "pulses": 1, "work_order": 1}),
        (EVENT, {"rpm": "fast", "load": "high", "until": [], "values": 1}),
    ],
)
def test_keys_of_other_record_kinds_and_empty_values_are_not_reported(encode, fields, extra_fields):
    assert decode_record(encode(fields | extra_fields)) == decode_record(encode(fields))


@pytest.mark.parametrize(
    ("fields", "key", "value"),
    [
        (CHUNK, "scale", "0.001"),
        (CHUNK, "dtype", 2),
        (CHUNK, "rate", "6400"),
        (VALUES, "sensor", 2),
        (VALUES, "values", [2.0]),
        (EVENT, "sensor", 2),
        (EVENT, "regime", 2),
        (EVENT | {"event": "snooze"}, "until", 1.5),
    ],
)
def test_record_is_rejected_if_it_would_mean_something_else_without_key(encode, fields, key, value):
    for other_fields in ({}, {"load": "high"}):
        with pytest.raises(RecordError, match=key):
            decode_record(encode(fields | other_fields | {key: value}))


def test_overall_values_are_rejected_if_no_quantity_is_left(encode):
    with pytest.raises(RecordError, match=r"`values\.rms`"):
        decode_record(encode(HEADER | {"values": {"rms": "0.2"}}))


@pytest.mark.parametrize("fields", [CHUNK, VALUES, EVENT])
def test_ignored_keys_are_not_encoded(fields):
    record = decode_record(encode_msgpack(fields | {"load": "high", "by": 1}))
    assert record.ignored_keys
    assert encode_record(record) == encode_record(decode_record(encode_msgpack(fields)))


def test_fault_of_a_repair_is_decoded(encode):
    assert decode_record(encode(EVENT | {"fault": "worn seal"})).fault == "worn seal"


@pytest.mark.parametrize(
    "fields",
    [{"fault": 7}, {"fault": "a\nb"}, {"fault": "x" * 200}, {"fault": "a", "event": "ack"}],
)
def test_event_with_unusable_fault_is_accepted_without_it(encode, fields):
    event = decode_record(encode(EVENT | fields))
    assert (event.fault, event.ignored_keys) == (None, ("fault",))
