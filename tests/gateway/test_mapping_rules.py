"""General rules in MQTT maps: failed readings, binary values, ranges, flags and signs."""

import json

import numpy as np
import pytest

from judder.errors import RecordError
from judder.gateway.mapping import parse_map
from judder.records.times import parse_time


def translate(keys, payload):
    message_map = parse_map(f'topic = "a"\nmachine = "fan"\n{keys}')
    text = payload if isinstance(payload, str) else json.dumps(payload)
    return message_map.translate("a", text.encode(), parse_time("2026-03-14"))


@pytest.mark.parametrize("token", ["nan", "-nan", "NaN", "inf", '"nan"'])
def test_failed_reading_is_absent(token):
    keys = 'sensor = "{s}"\nvalues = { rms = "a", temperature = { path = "t", optional = true } }'
    (record,), error, _ = translate(keys, f'{{"s": "nan inf", "a": 0.5, "t": {token}}}')
    assert (record.sensor, record.measured, error) == ("nan inf", {"rms": 0.5}, None)


@pytest.mark.parametrize(
    ("encoding", "offset", "text"),
    [
        ("int16-be-hex", 0, "0021FC00"),
        ("uint16-le-hex", 2, "0x00 0x00 0x21 0x00"),
        ("uint8-hex", 1, "ff21"),
        ("uint16-be", 1, "AAAh"),
    ],
)
def test_value_is_decoded_from_binary_text(encoding, offset, text):
    keys = f'[values.velocity_rms]\npath = "d"\nscale = 0.1\nencoding = "{encoding}"\n'
    (record,), *_ = translate(f"{keys}byte_offset = {offset}", {"d": text})
    assert record.velocity_rms == pytest.approx(3.3)
    assert "at least" in translate(f"{keys}byte_offset = 9", {"d": text}).error_message
    assert "`d` is" in translate(keys, {"d": "?"}).error_message


def test_hexadecimal_text_without_an_encoding_names_the_key():
    assert "`encoding`" in translate('values.rms = "d"', {"d": "0021FC00"}).error_message
    (record,), *_ = translate('values.temperature = "d"', {"d": "104F"})
    assert record.temperature == pytest.approx(40)


def test_byte_offset_requires_an_encoding():
    with pytest.raises(RecordError, match="needs an `encoding`"):
        translate('values.rms = { path = "d", byte_offset = 2 }', {})


@pytest.mark.parametrize(("raw", "scale"), [(65_535, 0.001), (327.67, 1), (9999, 1)])
def test_error_code_is_reported_and_the_other_values_are_sent(raw, scale):
    keys = f'values = {{ velocity_rms = {{ path = "v", scale = {scale} }}, temperature = "t" }}'
    (record,), error, machine = translate(keys, {"v": raw, "t": 40})
    assert (record.measured, machine) == ({"temperature": 40}, "fan")
    assert "no sensor measures" in error


@pytest.mark.parametrize(
    ("flag", "is_good"),
    [
        ("Good", True),
        (192, True),
        (True, True),
        ("BAD", False),
        (24, False),
        (False, False),
        (0, False),
    ],
)
def test_reading_with_a_bad_or_ambiguous_quality_is_rejected(flag, is_good):
    for keys in ('quality = "q"\nvalues.rms = "a"', 'values.rms = { path = "a", quality = "q" }'):
        records, error, _ = translate(keys, {"a": 0.5, "q": flag})
        assert (len(records), error is None) == (is_good, is_good)


def test_unsigned_samples_regain_their_sign():
    counts = np.rint(300 * np.sin(np.arange(1024) / 7)).astype(int)
    keys = 'waveform = { samples = "w", rate = 1000, unit = "g" }'
    (chunk,), *_ = translate(keys, {"w": (counts % 65_536).tolist()})
    assert np.frombuffer(chunk.samples, chunk.dtype) * chunk.scale == pytest.approx(
        counts, abs=0.02
    )


def test_displacement_and_envelope_are_converted():
    keys = 'values = { displacement_pp = { path = "d", unit = "mils" }, envelope = "e" }'
    (record,), error, _ = translate(keys, {"d": 2, "e": "1.5 gE"})
    assert (record.measured, error) == ({"displacement_pp": 50.8, "envelope": 1.5}, None)
