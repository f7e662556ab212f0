import json
import struct

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder.errors import RecordError
from judder.records.chunk import Chunk, Event
from judder.records.limits import MAX_RECORD_BYTES, MAX_SAMPLES
from judder.records.literals import EVENT_TYPES
from judder.records.units import UNITS
from judder.records.wire import decode_keyed_record, decode_record, encode_record

TIME = 1_772_352_000_000_000_000  # 2026-03-01T08:00:00Z
FIELDS = {
    "v": 1,
    "machine": "Pumpe Süd 7",
    "sensor": "P-101/A",
    "time": TIME,
    "rate": 25_600,
    "unit": "g",
    "samples": bytes(1024),
}
letters = st.characters(categories=["L", "N", "P", "S"], exclude_characters="\\")
names = st.text(letters, min_size=1, max_size=128)
times = st.integers(946_684_800 * 10**9, 7_258_118_400 * 10**9 - 1)
chunks = st.builds(
    Chunk,
    machine=names,
    sensor=names,
    time=times,
    rate=st.floats(1, 1e7),
    unit=st.sampled_from(sorted(UNITS)),
    samples=st.binary(min_size=4, max_size=4).map(lambda sample: sample * 256),
    dtype=st.sampled_from(["f4", "i2"]),
    scale=st.floats(1e-9, 1e9),
    rpm=st.none() | st.floats(0, 1e5),
    regime=st.none() | names,
    temperature=st.none() | st.floats(-100, 500),
)
events = st.builds(
    Event,
    machine=names,
    time=times,
    event=st.sampled_from([name for name in EVENT_TYPES if name not in ("snooze", "retire")]),
    sensor=st.none() | names,
    regime=st.none() | names,
    note=st.none() | st.text(max_size=50),
) | st.builds(Event, machine=names, time=times, event=st.just("retire"), sensor=st.none() | names)


@pytest.mark.parametrize("until", [1_800_000_000 * 10**9, "2027-01-15T09:00:00+01:00"])
def test_until_is_required_for_a_snooze_and_has_the_formats_of_time(until):
    fields = {"v": 1, "machine": "m", "time": "2027-01-01T00:00:00Z", "event": "snooze"}
    for encode in (msgspec.json.encode, msgspec.msgpack.encode):
        snooze = decode_record(encode(fields | {"until": until}))
        assert snooze.until == 1_800_000_000 * 10**9
        assert decode_record(encode_record(snooze)) == snooze
        assert decode_record(encode(fields | {"event": "ack", "until": until})).until is None
        for invalid_until in (None, [1], "2026-12-31T00:00:00Z", "2029-01-01T00:00:00Z"):
            with pytest.raises(RecordError, match="until"):
                decode_record(encode(fields | {"until": invalid_until}))


def encode_msgpack(**overrides):
    return msgspec.msgpack.encode(FIELDS | overrides)


def encode_json(**overrides):
    return json.dumps(FIELDS | {"samples": [0] * 256} | overrides).encode()


@given(chunks | events)
def test_record_round_trips(record):
    assert decode_keyed_record(record.machine.encode(), encode_record(record)) == record


@pytest.mark.parametrize(("dtype", "code"), [("f4", "f"), ("i2", "h")])
def test_json_gives_the_same_chunk_as_messagepack(dtype, code):
    values = list(range(-128, 128))
    text = encode_json(samples=values, dtype=dtype, time="2026-03-01T09:00:00+01:00")
    binary = encode_msgpack(samples=struct.pack(f"<256{code}", *values), dtype=dtype)
    assert decode_record(b"\n " + text) == decode_record(binary)


def test_unknown_keys_are_ignored_and_null_means_absent():
    extra = encode_msgpack(firmware={"a": [1]}, rpm=None, dtype=None, scale=None, regime="")
    assert decode_record(extra) == decode_record(encode_msgpack())


def test_longest_window_fits_into_a_record():
    chunk = Chunk("😀" * 128, "😀" * 128, TIME, 1e3, "g", bytes(4 * MAX_SAMPLES), regime="😀" * 128)
    assert decode_record(encode_record(chunk)).length == MAX_SAMPLES


INVALID_RECORDS = [
    (encode_msgpack(time=1.8e9), "integer nanoseconds"),
    (encode_msgpack(samples=[0.5] * 256), "`bin` of little-endian"),
    (None, "empty"),
    (b"", "empty"),
    (b"\xc1", "malformed"),
    (encode_msgpack()[:-1], "malformed"),
    (encode_msgpack() + b"\0", "malformed"),
    (encode_msgpack(padding=bytes(MAX_RECORD_BYTES)), "900,000"),
    (encode_msgpack(v=2), "version 2.*Upgrade"),
    (msgspec.msgpack.encode({"v": 2, "machine": [1]}), "version 2"),
    (encode_msgpack(v=True), "malformed"),
    (encode_msgpack(machine=" "), "`machine`"),
    (encode_msgpack(machine="a\nb"), "control character"),
    (encode_msgpack(machine="a\\"), "backslash"),
    (encode_msgpack(sensor="s" * 129), "limit is 128"),
    (encode_msgpack(sensor=None, unit=None), "no `sensor`, `unit`"),
    (encode_msgpack(time=TIME // 10**9), "before 2000.*nanoseconds"),
    (encode_msgpack(time=2**64 - 1), "after 2200"),
    (encode_msgpack(time=float(TIME)), "time"),
    (encode_msgpack(time="2026-03-01T08:00:00"), "no zone"),
    (encode_msgpack(time="noon"), "not a time"),
    (encode_msgpack(rate=0), "`rate`"),
    (encode_msgpack(rate=float("nan")), "`rate`"),
    (encode_msgpack(unit="G"), "`unit`.*mm/s"),
    (encode_msgpack(dtype="f8"), "`dtype`"),
    (encode_msgpack(samples=bytes(1020)), "too short: 255"),
    (encode_msgpack(samples=bytes(4 * MAX_SAMPLES + 4)), "too long"),
    (encode_msgpack(samples=bytes(1025)), "1025 bytes"),
    (encode_msgpack(scale=0), "`scale`"),
    (encode_msgpack(rpm=-1), "`rpm`"),
    (encode_msgpack(temperature=float("inf")), "`temperature`"),
    (encode_msgpack(samples=None, event="reset"), "`event`.*relearn"),
    (encode_msgpack(samples=None, event="retire", regime="T1"), "`regime`.*`retire`"),
    (encode_msgpack(samples=None, event="ack", note="n" * 1001), "`note`"),
    (encode_json(samples=[0.5] * 256, dtype="i2"), "fraction"),
    (encode_json(samples=[32768] * 256, dtype="i2"), "too large"),
    (encode_json(samples=[1e39] * 256), "too large"),
    (encode_json(samples=[float("nan")] * 256), "malformed"),
    (encode_json(samples=[[0]] * 256), "samples"),
]


@pytest.mark.parametrize(
    ("data", "cause"), INVALID_RECORDS, ids=[cause for _, cause in INVALID_RECORDS]
)
def test_invalid_record_is_rejected_with_its_cause(data, cause):
    with pytest.raises(RecordError, match=cause):
        decode_record(data)


@pytest.mark.parametrize("key", [None, b"", b"another", b"\xff"])
def test_key_must_be_the_machine(key):
    with pytest.raises(RecordError, match="Pumpe Süd 7"):
        decode_keyed_record(key, encode_msgpack())


@pytest.mark.parametrize("encode", [encode_msgpack, encode_json])
@pytest.mark.parametrize("load", [80, -0.5])
def test_load_may_be_any_finite_number(encode, load):
    assert decode_record(encode(load=load)).load == load
