"""Maps from a vendor's JSON to records, and the example maps."""

import base64
import json
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder.errors import RecordError
from judder.gateway.mapping import parse_map, read_map
from judder.records.overall_values import OverallValues
from judder.records.times import HOUR, SECOND, parse_time
from judder.records.wire import decode_record, encode_record
from tests.support.chunk_topic import get_scaled_samples
from tests.support.inputs.example_maps import EXAMPLE_MAP_DIRECTORY, EXAMPLE_TOPICS, RECEIVE_TIME

MAP_HEADER = 'topic = "plant/{unit}/#"\nmachine = "{unit}"\n'
RMS_VALUES = 'values = { rms = "rms" }\n'
SIGNAL = np.rint(1000 * np.sin(np.arange(3 * 512) / 5))


def translate(text, message, topic="plant/fan/a", arrival_time=RECEIVE_TIME):
    return parse_map(MAP_HEADER + text).translate(topic, json.dumps(message).encode(), arrival_time)


def translate_valid(text, message, **extra):
    result = translate(text, message, **extra)
    assert result.error_message is None
    return result.records


def load_example(name):
    return read_map(EXAMPLE_MAP_DIRECTORY / f"{name}.toml"), json.loads(
        (EXAMPLE_MAP_DIRECTORY / f"{name}.json").read_text()
    )


def translate_with_example(name, message):
    return load_example(name)[0].translate(
        EXAMPLE_TOPICS[name], json.dumps(message).encode(), RECEIVE_TIME
    )


@pytest.mark.parametrize(
    ("name", "count", "first_fields"),
    [
        ("ncd", 3, ("pump-7", "de-x", RECEIVE_TIME + SECOND // 4, 2.14, 0.212, 0.731, 47.25, 91.4)),
        ("twtg-neon", 1, ("fan-3", "de-z", RECEIVE_TIME, 3.375, 0.3125, 1.25, 52, 76.5)),
        ("sensemore", 3, ("mixer-2", "gearbox-x", RECEIVE_TIME, 1.71, 0.424, 1.462, 58.5)),
    ],
)
def test_each_example_map_translates_its_message(name, count, first_fields):
    result = translate_with_example(name, load_example(name)[1])
    assert (result.error_message, len(result.records)) == (None, count)
    assert result.records[0] == OverallValues(*first_fields)


def test_axes_share_the_temperature_but_only_the_first_reports_the_battery():
    result = translate_with_example("ncd", load_example("ncd")[1]).records
    assert [
        (record.sensor, record.velocity_rms, record.temperature, record.battery)
        for record in result
    ] == [
        ("de-x", 2.14, 47.25, 91.4),
        ("de-y", 1.62, 47.25, None),
        ("de-z", 0.93, 47.25, None),
    ]


def test_ncd_map_accepts_a_complete_waveform_and_rejects_one_with_lost_packets():
    axes = {axis: (SIGNAL / divisor).tolist() for axis, divisor in (("x", 1), ("y", 2), ("z", 4))}
    raw = {"mode": 1, "odr": 12800, "temperature": 40, "fft_confidence": "100.00%", "data": axes}
    message = load_example("ncd")[1] | {"sensor_data": raw}
    result = translate_with_example("ncd", message).records
    assert [
        (chunk.sensor, chunk.rate, chunk.temperature, get_scaled_samples(chunk).max())
        for chunk in result
    ] == [
        ("de-x", 12800, 40, 1000),
        ("de-y", 12800, 40, 500),
        ("de-z", 12800, 40, 250),
    ]
    raw["fft_confidence"] = "93.10%"
    assert "fft_confidence" in translate_with_example("ncd", message).error_message


def test_status_messages_are_ignored_but_an_undecoded_uplink_is_rejected():
    assert translate_with_example("ncd", {"type": "power_up"}) == ([], None, None)
    status = {"uplink_message": {"decoded_payload": {"transmitter_status": {"rssi": -80}}}}
    assert translate_with_example("twtg-neon", status) == ([], None, None)
    assert (
        "decoded_payload"
        in translate_with_example("twtg-neon", {"uplink_message": {"f_port": 17}}).error_message
    )


def test_unlisted_device_uses_its_id_as_the_machine():
    result = translate_with_example("ncd", load_example("ncd")[1] | {"addr": "00:13:a2:ff"}).records
    assert (result[0].machine, result[0].sensor) == ("00:13:a2:ff", "x")


def test_missing_field_is_reported_and_affects_only_its_axis():
    message = load_example("ncd")[1]
    message["sensor_data"]["y_RMS_ACC_G"] = message["sensor_data"].pop("y_rms_ACC_G")
    result = translate_with_example("ncd", message)
    assert [record.sensor for record in result.records] == ["de-x", "de-z"]
    for name in ("`sensor_data.y_rms_ACC_G`", "`rms`", "'y_RMS_ACC_G'"):
        assert name in result.error_message
    assert result.machine == "pump-7"


def test_units_scales_and_offsets_are_applied():
    text = """[values]
        velocity_rms = { path = "v.value", unit = "{v.unit}", scale = 0.01 }
        rms = { path = "a", unit = "mg", scale = "gain" }
        peak = { path = "absent", optional = true }
        temperature = "t"
        battery = { path = "volts", scale = 100, offset = -260 }
        rpm = { path = "hz", unit = "Hz" }
        load = "amps"
    """
    message = {"v": {"value": 10, "unit": "in/s"}, "a": "250", "gain": 2, "t": "104 °F"}
    [record] = translate_valid(text, message | {"volts": 3.3, "hz": 25, "amps": 0})
    assert record.measured == pytest.approx(
        {"velocity_rms": 2.54, "rms": 0.5, "temperature": 40, "battery": 70, "rpm": 1500, "load": 0}
    )


def test_message_without_a_time_is_dated_by_its_arrival():
    text = 'sensor = "{point}"\n[[message]]\ntopic = "{unit}/{point}/t"\nvalues.temperature = "@"'
    assert translate_valid(text, 61.5, topic="fan/de/t") == [
        OverallValues("fan", "de", RECEIVE_TIME, temperature=61.5)
    ]


def test_list_of_readings_is_sorted_by_time_and_inherits_outer_fields():
    text = 'each = "log"\nsensor = "s{id}"\ntime = "t"\nvalues = { rms = "a", battery = "bat" }'
    log = [{"t": RECEIVE_TIME + 1, "a": 0.2}, {"t": RECEIVE_TIME, "a": 0.1}]
    assert translate_valid(text, {"id": 7, "bat": 80, "log": log}) == [
        OverallValues("fan", "s7", RECEIVE_TIME, rms=0.1, battery=80),
        OverallValues("fan", "s7", RECEIVE_TIME + 1, rms=0.2, battery=80),
    ]


def test_outer_waveform_is_not_repeated_for_each_reading():
    text = 'each = "log"\nwaveform = { samples = "w", rate = 1000, unit = "g" }'
    result = translate(text, {"w": [0] * 256, "log": [{}] * 10_000})
    assert result.records == []
    assert "no `w`" in result.error_message and "`samples`" in result.error_message


def test_axes_can_be_list_indices():
    text = 'axes = ["H", "V"]\nsensor = "1{axis}"\nvalues.rms = "rms[{index}]"'
    result = translate_valid(text, {"rms": [0.1, 0.2]})
    assert [(record.sensor, record.rms) for record in result] == [("1H", 0.1), ("1V", 0.2)]


@pytest.mark.parametrize(
    ("time", "extra"),
    [
        (1_772_352_000.25, ""),
        ("1772352000250", ""),
        (1_772_352_000_250_000, ""),
        (1_772_352_000_250_000_000, ""),
        (1.77235200025e18, ""),
        ("2026-03-01T09:00:00.250+01:00", ""),
        ("2026-03-01t08:00:00.250000000z", ', zone = "Asia/Tokyo"'),
        ("2026-03-01 09:00:00.25", ', zone = "Europe/Berlin"'),
        ("01.03.26 08:00:00,25", ', zone = "UTC", format = "%d.%m.%y %H:%M:%S,%f"'),
    ],
)
def test_vendor_time_formats_are_parsed(time, extra):
    [record] = translate_valid(f'{RMS_VALUES}time = {{ path = "t"{extra} }}', {"rms": 1, "t": time})
    assert record.time == RECEIVE_TIME + SECOND // 4


@pytest.mark.parametrize("hour", [0, 1])
def test_ambiguous_local_time_is_resolved_by_the_arrival_time(hour):
    expected = parse_time("2025-10-26T00:30:00Z") + hour * HOUR
    text = RMS_VALUES + 'time = { path = "t", zone = "Europe/Berlin" }'
    [record] = translate_valid(
        text, {"rms": 1, "t": "2025-10-26 02:30:00"}, arrival_time=expected + SECOND
    )
    assert record.time == expected


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"t": RECEIVE_TIME}, "no `rms`"),
        ({"t": RECEIVE_TIME, "rms": float("nan")}, "no `rms`"),
        ({"rms": 1}, "no `t`"),
        ({"t": RECEIVE_TIME, "rms": "1,5"}, "`rms` is '1,5'"),
        ({"t": RECEIVE_TIME, "rms": True}, "`rms` is True"),
        ({"t": RECEIVE_TIME, "rms": "4 mm/s"}, "unit 'mm/s'"),
        ({"t": RECEIVE_TIME, "rms": -1}, "`rms` is -1"),
        ({"t": 86_400, "rms": 1}, "since 2000"),
        ({"t": "2199-01-01T00:00:00Z", "rms": 1}, "in the future"),
        ({"t": "2026-03-01 08:00:00", "rms": 1}, "zone ="),
        ({"t": "01/03/2026", "rms": 1}, "format ="),
    ],
)
def test_invalid_message_reports_its_cause(message, cause):
    result = translate(RMS_VALUES + 'time = "t"', message)
    assert result.records == []
    assert cause in result.error_message


def test_unknown_topic_and_invalid_payloads_report_their_cause():
    message_map = parse_map(MAP_HEADER + RMS_VALUES)
    assert message_map.filters == ["plant/+/#"]
    for topic, payload, cause in [
        ("office/a", b"{}", "plant/{unit}/#"),
        ("plant/a", b"\x01\xff", "not JSON"),
        ("plant/a", b"[" * 100_000, "not JSON"),
        ("plant/a", bytes(16_000_001), "16,000,000"),
    ]:
        assert cause in message_map.translate(topic, payload, RECEIVE_TIME).error_message


@pytest.mark.parametrize(
    ("encoding", "dtype"),
    [("int16-le", "<i2"), ("int16-be", ">i2"), ("int32-be", ">i4"), ("float32-le", "<f4")],
)
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_interleaved_axes_are_decoded_from_base64(encoding, dtype, encode):
    text = f"""axes = ["x", "y", "z"]
        [waveform]
        samples = "raw"
        encoding = "{encoding}"
        interleaved = true
        rate = "fs"
        scale = "lsb"
        unit = "m/s²"
    """
    raw = encode(SIGNAL.astype(dtype).tobytes()).decode()
    chunks = translate_valid(text, {"raw": raw, "fs": "800Hz", "lsb": 0.5})
    assert [(chunk.sensor, chunk.rate, chunk.unit) for chunk in chunks] == [
        (axis, 800, "m/s2") for axis in "xyz"
    ]
    for index, chunk in enumerate(chunks):
        np.testing.assert_array_equal(get_scaled_samples(chunk), SIGNAL[index::3] / 2)


def test_message_with_levels_and_a_long_waveform_gives_values_and_equal_windows():
    text = 'values = { rms = "rms", rpm = "n" }\n'
    text += 'waveform = { samples = "w", interval = "dt", unit = "g" }'
    values, *chunks = translate_valid(
        text, {"rms": 0.3, "n": 900, "dt": 1e-4, "w": [0.5] * 300_000}
    )
    assert values == OverallValues("fan", "overall", RECEIVE_TIME, rms=0.3, rpm=900)
    assert [
        (chunk.time - RECEIVE_TIME, chunk.length, chunk.rate, chunk.rpm) for chunk in chunks
    ] == [
        (0, 150_000, 10_000, 900),
        (15 * SECOND, 150_000, 10_000, 900),
    ]


@pytest.mark.parametrize(
    ("extra", "raw_samples", "cause"),
    [
        ("", [1, None] * 200, "not a list of numbers"),
        ("", [[1, 2]] * 300, "not a list of numbers"),
        ("", [1e300] * 300, "too large"),
        ("", [1.0] * 100, "too short"),
        ("", "AAAA", "give its `encoding`"),
        ('encoding = "int16-le"', "AA*A", "not base64"),
        ('encoding = "int16-le"', "AAAA", "3 bytes"),
        ("interleaved = true", [0] * 1001, "1,001 samples"),
    ],
)
def test_invalid_samples_report_their_cause(extra, raw_samples, cause):
    text = f'axes = ["x", "y"]\n[waveform]\nsamples = "w"\nrate = 1000\nunit = "g"\n{extra}'
    assert cause in translate(text, {"w": raw_samples}).error_message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither `values` nor `waveform`"),
        ("= 1", "not valid TOML"),
        (RMS_VALUES + "v = 2", "unknown format version 2"),
        (RMS_VALUES + 'senser = "a"', "`senser`.*`sensor`"),
        ('values.velocity = "v"', "`velocity`.*velocity_rms"),
        ('values.rms = "$.a.X-Axis"', "double quotes"),
        ('values.rms = { path = "a", unit = "mm/s" }', "unit 'mm/s'"),
        ('waveform = { samples = "w", unit = "g" }', "either `rate` or `interval`"),
        ('waveform = { samples = "w", rate = 1, unit = "V" }', "unit 'V'"),
        ('waveform = { samples = "w", rate = 1, unit = "g", encoding = "int16" }', "-le or -be"),
        (RMS_VALUES + 'time = { path = "t", zone = "Mars" }', "time zone 'Mars'"),
        (RMS_VALUES + '[[message]]\n[[message]]\ntopic = "a/b{c}"', r"\[\[message\]\] 2: `topic`"),
        (RMS_VALUES + '[devices]\na.machine = "m"\nb.machine = "m"', "'b'.*'a'"),
    ],
)
def test_invalid_map_reports_its_cause(text, cause):
    with pytest.raises(RecordError, match=cause):
        parse_map(MAP_HEADER + text)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


def iter_keys(document):
    for key, value in document.items():
        yield document, key
        yield from iter_keys(value) if isinstance(value, dict) else ()


@given(st.sampled_from(sorted(EXAMPLE_TOPICS)), st.data())
def test_any_change_to_a_message_gives_valid_records_or_an_error_message(name, data):
    message_map, message = load_example(name)
    parent, key = data.draw(st.sampled_from(list(iter_keys(message))))
    parent[key] = data.draw(json_values)
    result = message_map.translate(EXAMPLE_TOPICS[name], json.dumps(message).encode(), RECEIVE_TIME)
    assert [decode_record(encode_record(record)) for record in result.records] == result.records
    assert (result.error_message or "").encode().decode() == (result.error_message or "")


@given(st.sampled_from(sorted(EXAMPLE_TOPICS)), st.data())
def test_any_change_to_a_map_raises_at_most_record_error(name, data):
    text = (EXAMPLE_MAP_DIRECTORY / f"{name}.toml").read_text()
    index = data.draw(st.integers(text.index("\ntopic"), len(text)))
    text = text[:index] + data.draw(st.text("{}[]()'`.#+/*&|!@x1 ", max_size=3)) + text[index + 1 :]
    with suppress(RecordError):
        payload = (EXAMPLE_MAP_DIRECTORY / f"{name}.json").read_bytes()
        result = parse_map(text).translate(EXAMPLE_TOPICS[name], payload, RECEIVE_TIME)
        assert all(record.time >= RECEIVE_TIME for record in result.records)


def test_try_option_prints_the_records_or_the_cause_without_a_server(judder, tmp_path):
    command = ("bridge", "mqtt", "--map", EXAMPLE_MAP_DIRECTORY / "sensemore.toml", "--try")
    message_file, topic = (
        EXAMPLE_MAP_DIRECTORY / "sensemore.json",
        ("--topic", EXAMPLE_TOPICS["sensemore"]),
    )
    lines = judder(*command, message_file, *topic).stdout.splitlines()
    assert lines[3].split()[:6] == [
        *("mixer-2", "gearbox-z", "2026-03-01T08:00:00Z"),
        *("values:", "velocity_rms", "0.74"),
    ]
    assert "--topic" in judder(*command, message_file, status=2).stderr
    (tmp_path / "other.json").write_text('{"unixtimestamp": 1772352000}')
    assert "no `vrms_x`" in judder(*command, "other.json", *topic, status=2).stderr


def test_bridge_import_loads_neither_numba_nor_faust():
    code = "import sys, judder.gateway.bridge; assert not {'numba', 'faust'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
