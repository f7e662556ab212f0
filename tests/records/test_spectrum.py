"""The spectrum record on the wire: round trips, limits and seeded mutations."""

import json
import random

import msgspec
import numpy as np
import pytest

from judder.errors import RecordError
from judder.records.chunk import Chunk
from judder.records.limits import MAX_LINES, MIN_LINES
from judder.records.overall_values import OverallValues
from judder.records.samples import align_lines, decode_amplitudes
from judder.records.spectrum import SpectrumRecord
from judder.records.units import UNITS
from judder.records.validation import validate_record
from judder.records.wire import decode_record, encode_record

DOCUMENT = {
    "v": 1,
    "machine": "pump",
    "sensor": "de",
    "time": "2026-03-01T08:00:00Z",
    "unit": "mm/s",
    "frequency_resolution": 2.5,
    "spectrum": [0.25] * 401,
}


def decode_json(**overrides):
    document = {key: value for key, value in (DOCUMENT | overrides).items() if value is not None}
    record = decode_record(json.dumps(document).encode())
    validate_record(record)
    return record


def make_random_record(rng):
    dtype, line_count = rng.choice(["f4", "i2"]), rng.choice([MIN_LINES, 401, 1600])
    lines = np.array([rng.randrange(32_768) for _ in range(line_count)], f"<{dtype}")
    return SpectrumRecord(
        "pump",
        rng.choice(["de", "Ø 1"]),
        1_700_000_000 * 10**9 + rng.randrange(10**15),
        10 ** rng.uniform(-2, 2),
        rng.choice(list(UNITS)),
        lines.tobytes(),
        dtype,
        10 ** rng.uniform(-6, 0),
        rpm=rng.choice([None, 0.0, 1480.5]),
        regime=rng.choice([None, "loaded"]),
        temperature=rng.choice([None, -5.0]),
        load=rng.choice([None, 0.8]),
        min_frequency=rng.choice([None, 0.5]),
    )


def test_json_gives_the_lines_and_the_range():
    record = decode_json(scale=2, rpm=1480)
    assert (record.line_count, record.max_frequency, record.rpm) == (401, 1000, 1480)
    assert decode_amplitudes(record).tolist() == [0.5] * 401


def test_random_records_survive_a_round_trip():
    rng = random.Random(1)
    for _ in range(100):
        record = make_random_record(rng)
        assert decode_record(encode_record(record)) == record
        assert "rate" not in msgspec.msgpack.decode(encode_record(record))


def test_mutated_records_raise_only_record_errors():
    rng, accepted_count = random.Random(2), 0
    values = [None, True, "", "x", -1, 0, 1e308, 2**63, float("nan"), [], [1.0], {}, b"", b"abc"]
    for _ in range(1500):
        document = msgspec.msgpack.decode(encode_record(make_random_record(rng)))
        document[rng.choice(list(document))] = rng.choice(values)
        data = bytearray(msgspec.msgpack.encode(document))
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            validate_record(decode_record(bytes(data)))
            accepted_count += 1
        except RecordError:
            pass
    assert 0 < accepted_count < 750


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"frequency_resolution": None}, "frequency_resolution"),
        ({"frequency_resolution": 0}, "frequency_resolution"),
        ({"frequency_resolution": -2.5}, "frequency_resolution"),
        ({"frequency_resolution": 1e300}, "frequency_resolution"),
        ({"frequency_resolution": "2.5 Hz"}, "frequency_resolution"),
        ({"min_frequency": 1000}, "min_frequency"),
        ({"min_frequency": "10"}, "min_frequency"),
        ({"sensor": None}, "sensor"),
        ({"unit": "dB"}, "unit"),
        ({"scale": -1}, "scale"),
        ({"spectrum": "AAAA"}, "`spectrum` is malformed"),
        ({"spectrum": [0.0] * (MIN_LINES - 1)}, "lines"),
        ({"spectrum": [0] * (MAX_LINES + 1)}, "lines"),
        ({"spectrum": [-60.0] * 400}, "decibels"),
        ({"spectrum": [1e39] * 400}, "too large"),
        ({"dtype": "i2"}, "fraction"),
        ({"time": "2150-01-01T00:00:00Z"}, "future"),
    ],
)
def test_invalid_record_is_rejected_with_its_cause(overrides, cause):
    with pytest.raises(RecordError, match=cause):
        decode_json(**overrides)


def test_a_mistyped_optional_key_is_ignored():
    assert decode_json(rpm="fast").ignored_keys == ("rpm",)


def test_other_records_stay_valid_with_keys_of_these_names():
    assert isinstance(decode_json(samples=[0.0] * 256, rate=1000, spectrum="a.png"), Chunk)
    record = decode_json(values={"rms": 0.1}, spectrum={"a": 1}, frequency_resolution="high")
    assert isinstance(record, OverallValues)
    assert record.ignored_keys == ()


@pytest.mark.parametrize("first_frequency", [0.0, 10.0, 11.0])
def test_aligning_lines_preserves_their_power_and_frequency(first_frequency):
    power = align_lines(np.array([0.0, 1.0, 2.0, 1.0]), first_frequency, 2.5) ** 2
    assert power.sum() == pytest.approx(6)
    assert 2.5 * np.average(range(len(power)), weights=power) == pytest.approx(first_frequency + 5)
