import msgspec
import numpy as np
import pytest

from judder.errors import InputError
from judder.recordings import InputOptions, read_chunks
from judder.records.wire import decode_record, encode_record

RATE = 10_000
TIME = np.arange(600_000) / RATE
PHASE = (TIME - 0.0123) * 24.7 % 1
SHAPES = {
    "square": 5.0 * (PHASE < 0.5),
    "narrow": 5.0 * (PHASE < 0.005),
    "keyway": -8 - 6.0 * (PHASE < 0.05),
    "sine": np.sin(2 * np.pi * PHASE),
}


def read_with_tachometer(directory, tacho, name="ch2", **options):
    noise = np.random.default_rng(0).normal(0, 0.02, (2, len(TIME)))
    np.save(directory / "fan.npy", np.stack([noise[0], tacho + noise[1] * np.ptp(tacho)]))
    return list(
        read_chunks([directory / "fan.npy"], InputOptions(rate=RATE, tacho=name, **options))
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_each_window_gets_its_pulses_and_the_tachometer_is_not_a_sensor(tmp_path, shape):
    chunks = read_with_tachometer(tmp_path, SHAPES[shape])
    assert {(chunk.sensor, chunk.length) for chunk in chunks} == {("ch1", 8192)}
    for chunk in chunks[1:-1]:
        assert np.diff(chunk.pulses) == pytest.approx(1 / 24.7, rel=0.04)
        assert chunk.pulses[0] < 0 < 8192 / RATE <= chunk.pulses[-1]


def test_channel_with_no_pulses_or_no_such_name_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no train of pulses"):
        read_with_tachometer(tmp_path, 0 * TIME)
    with pytest.raises(InputError, match="no channel 'key'"):
        read_with_tachometer(tmp_path, SHAPES["square"], "key")


def test_pulses_survive_encoding_and_another_type_is_ignored(tmp_path):
    chunk = read_with_tachometer(tmp_path, SHAPES["square"])[0]
    data = encode_record(chunk)
    assert decode_record(data).pulses == chunk.pulses
    counted = msgspec.msgpack.encode(msgspec.msgpack.decode(data) | {"pulses": 12})
    assert decode_record(counted).pulses is None


@pytest.mark.parametrize(("rate", "window"), [(12_000, 4096), (25_600, 8192), (51_200, 16_384)])
def test_default_window_is_long_enough_for_velocity(tmp_path, rate, window):
    np.save(tmp_path / "fan.npy", np.random.default_rng(0).normal(size=50_000))
    source = read_chunks([tmp_path / "fan.npy"], InputOptions(rate=rate, unit="g"))
    assert {chunk.length for chunk in source} == {window}
