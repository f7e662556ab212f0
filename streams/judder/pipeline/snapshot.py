"""A machine's state as bytes: MessagePack, with each array as its dtype, shape and data."""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from judder.errors import RecordError
from judder.pipeline.limits.history import INDICATOR_HISTORY, TRACK_HISTORY
from judder.pipeline.migration import version_1, version_2
from judder.pipeline.persistence.conditions import CONDITION_STATE
from judder.pipeline.state import MachineState, SensorState
from judder.records.versioning import DECODE_ERRORS, check_version

VERSION = 3
# An array's dtype is stored as its index in this tuple.
_DTYPES = (np.dtype("<f8"), CONDITION_STATE, INDICATOR_HISTORY, TRACK_HISTORY)
_DTYPE_INDICES = {dtype.names: index for index, dtype in enumerate(_DTYPES)}


class _Header(msgspec.Struct):
    v: int


class _Snapshot(_Header):
    machine: MachineState


class _SensorNames(msgspec.Struct):
    sensors: dict[str, msgspec.Raw] = {}


class _Outline(msgspec.Struct):
    machine: _SensorNames


def _encode_array(array: NDArray[Any]) -> tuple[int, tuple[int, ...], bytes]:
    index = _DTYPE_INDICES[array.dtype.names]
    return index, array.shape, (array if index else array.astype("<f8", copy=False)).tobytes()


def _decode_array(_: type, stored: Any) -> NDArray[Any]:
    index, shape, data = stored
    dtype = _DTYPES[index]
    if not isinstance(data, bytes) or math.prod(map(int, shape)) * dtype.itemsize != len(data):
        raise ValueError("an array's size does not match its shape")
    return np.frombuffer(bytearray(data), dtype).reshape(shape)


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_encode_array)
_DECODER = msgspec.msgpack.Decoder(_Snapshot, dec_hook=_decode_array)
_SENSOR_DECODER = msgspec.msgpack.Decoder(SensorState, dec_hook=_decode_array)
_OUTLINE_DECODER = msgspec.msgpack.Decoder(_Outline)
_HEADER_DECODER = msgspec.msgpack.Decoder(_Header)
_MIGRATIONS = {1: version_1.migrate_snapshot, 2: version_2.migrate_snapshot}


def encode_snapshot(machine: MachineState) -> bytes:
    return _ENCODER.encode(_Snapshot(VERSION, machine))


def encode_state(state: msgspec.Struct) -> bytes:
    """Encode a machine, a sensor or a track exactly as it appears within a snapshot."""
    return _ENCODER.encode(state)


def decode_snapshot(data: bytes) -> MachineState:
    """Decode a snapshot of any released version. Raise `RecordError`, and nothing else."""
    try:
        version = _HEADER_DECODER.decode(data).v
        if version in _MIGRATIONS:
            return _MIGRATIONS[version](msgspec.msgpack.decode(data)["machine"])
        check_version("snapshot", version, VERSION)
        machine = _DECODER.decode(data).machine
        _check_arrays(machine)
        return machine
    except (*DECODE_ERRORS, LookupError, TypeError, AttributeError) as error:
        raise RecordError(f"the snapshot is malformed: {str(error)[:200]}") from None


def is_retired(data: bytes) -> bool:
    """Return whether a snapshot is of a machine with no sensors, without building its state."""
    try:
        return not _OUTLINE_DECODER.decode(data).machine.sensors
    except DECODE_ERRORS:
        return False


def copy_sensor(sensor: SensorState) -> SensorState:
    return _SENSOR_DECODER.decode(_ENCODER.encode(sensor))


def _check_arrays(machine: MachineState) -> None:
    """Raise `ValueError` unless each array fits. The compiled step does not check its indices."""
    for sensor in machine.sensors.values():
        expected = [(sensor.conditions.states, CONDITION_STATE, len(sensor.conditions.names))]
        for track in sensor.tracks:
            expected += [
                (track.conditions.states, CONDITION_STATE, len(track.conditions.names)),
                (track.history.indicators, INDICATOR_HISTORY, track.point.level_count),
                (track.history.track, TRACK_HISTORY, 1),
            ]
        if any(array.dtype != dtype or array.shape != (size,) for array, dtype, size in expected):
            raise ValueError("an array has the wrong dtype or length")
