import pickle

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from judder.errors import InputError, RecordError
from judder.records.model_file import ModelFile, decode_model, encode_model, read_model, write_model


def build_model(values=(1.0, 2.0), settings=None, **options):
    settings = settings or {"window": 4096}
    return ModelFile.build("health", settings, {"mean": np.asarray(values)}, {}, **options)


def encode_with_fields(**fields):
    return msgspec.msgpack.encode(msgspec.structs.asdict(build_model()) | fields)


@given(arrays(st.sampled_from(["<f8", "<f4", "<i8", "<i4", "|b1"]), array_shapes(min_side=0)))
def test_arrays_round_trip_exactly(array):
    decoded = decode_model(encode_model(build_model(array.T))).get_array("mean")
    assert (decoded.dtype, decoded.shape) == (array.dtype, array.T.shape)
    assert decoded.tobytes() == array.T.tobytes()


def test_id_depends_on_the_arrays_and_not_on_the_provenance():
    with_provenance = ModelFile.build(
        "health", {"window": 4096}, {"mean": np.array([1.0, 2])}, {"on": 1}
    )
    assert with_provenance.id == build_model().id != build_model([1.0, 3.0]).id


def test_flipped_bit_is_rejected_or_leaves_the_model_unchanged():
    original = build_model()
    data = encode_model(original)
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        try:
            decoded = decode_model(bytes(damaged))
        except RecordError:
            continue
        assert (decoded.kind, decoded.settings, decoded.arrays) == (
            original.kind,
            original.settings,
            original.arrays,
        )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pickle.dumps({"v": 1}), "malformed"),
        (encode_with_fields(v=2), "version 2"),
        (encode_with_fields(settings={"window": 2048}), "checksum"),
        (
            encode_with_fields(arrays={"a": {"dtype": "|O", "shape": [1], "data": bytes(8)}}),
            "dtype",
        ),
        (encode_with_fields(id="a\nb"), "id"),
        (encode_with_fields(id="../../x"), "id"),
        (encode_with_fields(id=""), "id"),
        (encode_with_fields(provenance={"a": msgspec.msgpack.Ext(5, b"")}), "provenance"),
        (encode_model(build_model(settings={"window": "long"})), "window"),
        (encode_model(build_model(settings={"window": 0})), "window"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_model_is_rejected(data, cause):
    with pytest.raises(RecordError, match=cause):
        decode_model(data)


def test_model_too_large_for_kafka_is_not_written(tmp_path):
    with pytest.raises(RecordError, match="890,000"):
        write_model(build_model(np.zeros(112_000)), tmp_path / "large")
    assert not list(tmp_path.iterdir())


def test_error_names_the_invalid_or_missing_file(tmp_path):
    (tmp_path / "notes.txt").write_text("not a model")
    for name in ("notes.txt", "absent"):
        with pytest.raises(InputError, match=name):
            read_model(tmp_path / name)
