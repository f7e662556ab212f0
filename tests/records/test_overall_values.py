import json
import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder.errors import RecordError
from judder.records.chunk import Chunk
from judder.records.limits import MAX_RECORD_BYTES
from judder.records.overall_values import QUANTITIES, OverallValues, get_unit_conversion
from judder.records.unreadable_message import (
    MAX_PAYLOAD_BYTES,
    decode_unreadable,
    encode_unreadable,
)
from judder.records.wire import decode_record, encode_record

TIME = 1_772_352_000_000_000_000  # 2026-03-01T08:00:00Z
HEADER = {"v": 1, "machine": "fan-3", "time": TIME}
encodings = pytest.mark.parametrize("encode", [msgspec.msgpack.encode, msgspec.json.encode])
value_maps = st.dictionaries(st.sampled_from(list(QUANTITIES)), st.floats(0, 100), min_size=1)


@given(value_maps, st.none() | st.just("high speed"))
def test_overall_values_round_trip(values, regime):
    record = OverallValues("fan-3", "de", TIME, **values, regime=regime)
    assert msgspec.msgpack.decode(encode_record(record))["values"] == values
    assert decode_record(encode_record(record)) == record


@encodings
def test_sensor_is_optional_and_nulls_and_unknown_keys_are_ignored(encode):
    values = {"velocity_rms": 2, "rms": None, "humidity": "damp"}
    record = decode_record(encode(HEADER | {"values": values, "rpm": 1480}))
    assert record == OverallValues("fan-3", "overall", TIME, velocity_rms=2.0, rpm=1480.0)


@encodings
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "`values`.*velocity_rms, rms"),
        ({"velocity": 2.0}, "`values`.*velocity_rms, rms"),
        ([1.0], "`values`"),
        ({"rms": "0.2"}, "`values.rms`"),
        ({"rms": True}, "`values.rms`"),
        ({"velocity_rms": -1}, "`velocity_rms` is -1"),
        ({"battery": 3300}, "`battery` is 3300.*150"),
        ({"temperature": 6553.5}, "`temperature` is 6553.5"),
    ],
)
def test_invalid_values_report_their_cause(encode, values, cause):
    with pytest.raises(RecordError, match=cause):
        decode_record(encode(HEADER | {"values": values}))


@pytest.mark.parametrize("name", QUANTITIES)
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_value_must_be_finite(name, value):
    with pytest.raises(RecordError, match=f"`{name}` is {value}"):
        decode_record(msgspec.msgpack.encode(HEADER | {"values": {name: value}}))


def test_chunk_with_the_key_values_is_still_a_chunk():
    chunk = {"sensor": "de", "rate": 1000, "unit": "g", "samples": [0] * 256, "values": "any"}
    assert isinstance(decode_record(json.dumps(HEADER | chunk).encode()), Chunk)


@pytest.mark.parametrize(
    ("quantity", "unit", "value", "expected"),
    [
        ("velocity_rms", "IN/SEC", 0.1, 2.54),
        ("velocity_rms", "µm/s", 2500, 2.5),
        ("rms", "m/s²", 9.80665, 1),
        ("peak", "mG", 250, 0.25),
        ("temperature", "degF", 212, 100),
        ("temperature", "ºC", 40, 40),
        ("temperature", "K", 300, 26.85),
        ("rpm", "Hz", 25, 1500),
        ("load", "kW", 55, 55),
    ],
)
def test_units_convert_to_those_of_the_record(quantity, unit, value, expected):
    factor, offset = get_unit_conversion(quantity, unit)
    assert value * factor + offset == pytest.approx(expected)


def test_unreadable_message_is_rejected_with_the_bridge_reason_and_keeps_its_payload():
    data = encode_unreadable("it has no `ts`", "a/b", TIME, b"\xff{")
    with pytest.raises(RecordError, match=r"'a/b'.*it has no `ts`"):
        decode_record(data)
    assert decode_unreadable(data).payload == b"\xff{"


@pytest.mark.parametrize("size", [MAX_PAYLOAD_BYTES, 5_000_000])
def test_unreadable_message_always_fits_into_a_record(size):
    data = encode_unreadable("\x01" * 10**6, "\x01" * 65_535, TIME, bytes(size))
    assert len(data) <= MAX_RECORD_BYTES
