"""For any input, a decoder returns a record or raises `RecordError`.

Random input fails at its first byte, so most of these tests mutate a valid record.
"""

import json
from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from judder.errors import RecordError
from judder.pipeline.baseline.files import describe_baselines
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.pipeline.snapshot import decode_snapshot
from judder.pipeline.training import train_health
from judder.records.chunk import LogEntry
from judder.records.model_file import ModelFile, decode_model, encode_model
from judder.records.plant import parse_plant
from judder.records.times import HOUR, MINUTE
from judder.records.wire import decode_keyed_record
from judder.simulation import RotatingMachine, Sampling
from tests.support.sample_records import SAMPLE_DIRECTORY, SAMPLES

each_format = pytest.mark.parametrize("name", SAMPLES)
EDGE_VALUES = [None, True, -1, 0, 2, 2**63, 2**64 - 1, -(2**63), 1e308, float("nan"), float("inf")]
EDGE_VALUES += [
    "",
    " ",
    "\0",
    "\\",
    "x" * 5000,
    "9999-12-31T23:59:59-23:59",
    [],
    {},
    [[]],
    {"a": {}},
]
BINARY_EDGE_VALUES = [b"", b"\xff" * 1024, msgspec.msgpack.Ext(5, b""), {(1,): 1, "a": 2}]
BINARY_EDGE_VALUES += [msgspec.msgpack.Ext(-1, b"\x7f" * 12), msgspec.Raw(b"\xa2\xff\xfe")]


def get_decode_error(name, data):
    try:
        SAMPLES[name][0](data)
    except RecordError as error:
        # The message is stored as JSON and displayed, so it must be short and valid Unicode.
        assert 0 < len(str(error).encode()) < 2000
        return error
    return None


def generate_mutations(value, edge_values):
    """Yield `value` with one part, at any depth, omitted or replaced by an edge value."""
    yield from edge_values
    if isinstance(value, dict):
        for key in value:
            yield {other: item for other, item in value.items() if other != key}
            yield from (
                value | {key: mutation} for mutation in generate_mutations(value[key], edge_values)
            )
    elif isinstance(value, list):
        for index, item in enumerate(value[:32]):
            yield from (
                [*value[:index], mutation, *value[index + 1 :]]
                for mutation in generate_mutations(item, edge_values)
            )


@each_format
@settings(max_examples=60)
@given(data=st.data())
def test_any_bytes_inserted_or_substituted(name, data):
    valid = (SAMPLE_DIRECTORY / name).read_bytes()
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(valid))] * 2)))
    noise = data.draw(st.binary(max_size=40))
    for corrupted in (
        noise,
        valid[:start] + noise + valid[end:],
        valid[:start] + noise + valid[start:],
    ):
        get_decode_error(name, corrupted)


@each_format
def test_any_single_byte_changed(name):
    valid = (SAMPLE_DIRECTORY / name).read_bytes()
    for index in range(len(valid)):
        for byte in b'\x00"[\\\x81\x91\xc1\xc7\xcb\xcf\xd6\xdb\xdd\xdf\xff':
            get_decode_error(name, valid[:index] + bytes([byte]) + valid[index + 1 :])


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "plant.toml"])
class TestMapFormats:
    def test_any_value_in_any_field(self, name):
        valid = (SAMPLE_DIRECTORY / name).read_bytes()
        if name.endswith(".json"):
            mutations = [
                json.dumps(mutation).encode()
                for mutation in generate_mutations(json.loads(valid), EDGE_VALUES)
            ]
        else:
            value = msgspec.msgpack.decode(valid)
            mutations = map(
                msgspec.msgpack.encode, generate_mutations(value, EDGE_VALUES + BINARY_EDGE_VALUES)
            )
        assert any([get_decode_error(name, data) for data in mutations])  # noqa: C419

    def test_truncated_record_is_rejected(self, name):
        valid = (SAMPLE_DIRECTORY / name).read_bytes().rstrip(b"\n")
        assert all(get_decode_error(name, valid[:length]) for length in range(len(valid)))

    def test_newer_version_is_reported(self, name):
        codec = msgspec.json if name.endswith(".json") else msgspec.msgpack
        newer = codec.decode((SAMPLE_DIRECTORY / name).read_bytes()) | {"v": 2}
        for value in (newer, {"v": 2, "all": "different"}):
            assert "Upgrade Judder" in str(get_decode_error(name, codec.encode(value)))


@each_format
@pytest.mark.parametrize(
    "data",
    [
        b"\x81\xa1x" + b"\x91" * 500_000,
        b"\x81\xa8settings\x81\xa1x" + b"\x91" * 500_000,
        b'{"x":' + b"[" * 500_000,
        b"x = " + b"[" * 500_000,
        b"\x81\xa8settings\x81\xa1x\xdd\xff\xff\xff\xff",
        b'{"v":' + b"9" * 100_000 + b"}",
    ],
    ids=["nested", "nested settings", "nested JSON", "nested TOML", "4 billion items", "digits"],
)
def test_excessive_depth_and_length_are_rejected(name, data):
    assert get_decode_error(name, data)


@given(st.none() | st.binary(max_size=200))
def test_any_other_kafka_key_is_rejected(key):
    with pytest.raises(RecordError):
        decode_keyed_record(key, (SAMPLE_DIRECTORY / "chunk.msgpack").read_bytes())


@settings(max_examples=300)
@given(
    st.sampled_from(["", "[defaults]", "[types.a]", "[machines.a]", "[machines]", "[types]"]),
    st.lists(
        st.tuples(
            st.sampled_from(
                ["v", "a", "type", "site", "rpm", "limits", "limits.rms_watch", "baseline", "gears"]
            ),
            st.sampled_from(
                ["1", "-1", "1e999", "nan", "true", "'a'", "''", "[]", "{}", "[{}]", "2026-01-01"]
            ),
        ),
        max_size=3,
    ),
)
def test_any_setting_in_a_plant_file(table, settings):
    with suppress(RecordError):
        plant = parse_plant("\n".join([table, *(f"{key} = {value}" for key, value in settings)]))
        assert plant.get_settings("a").kind == "rotating"


@pytest.fixture(scope="module")
def chunks():
    return list(RotatingMachine(sampling=Sampling(every=MINUTE, window=1024)).chunks(3 * HOUR))


def test_any_value_in_a_snapshot(chunks):
    pipeline = Pipeline(Catalog())
    pipeline.process([LogEntry(chunk) for chunk in chunks])
    valid = msgspec.msgpack.decode(pipeline.snapshot(0, "pump"))
    rejected_count = 0
    for value in generate_mutations(valid, EDGE_VALUES + BINARY_EDGE_VALUES):
        try:
            decode_snapshot(msgspec.msgpack.encode(value))
        except RecordError:
            rejected_count += 1
    assert rejected_count > 100


def test_any_setting_or_array_in_a_health_model(chunks):
    """The checksum does not detect these models, because their author computed it."""
    valid = train_health(chunks)
    arrays = {name: valid.get_array(name) for name in valid.arrays}
    models = [
        ModelFile.build("health", settings, arrays, {})
        for settings in generate_mutations(valid.settings, EDGE_VALUES)
        if isinstance(settings, dict)
    ]
    for name, array in arrays.items():
        for mutation in (array[:0], array[0], array * np.nan, array * 0, array > 0, array + 1e300):
            models.append(ModelFile.build("health", valid.settings, arrays | {name: mutation}, {}))
    usable_count = 0
    for model in models:
        with suppress(RecordError):
            describe_baselines(decode_model(encode_model(model)))
            Pipeline(Catalog.from_plant(models=[model])).process([LogEntry(chunks[0])])
            usable_count += 1
    assert 0 < usable_count < len(models)
