"""The format of a delta: the sensors and tracks that changed since a machine's last snapshot.

Sensors and tracks stay encoded here, so a reader can apply a delta without knowing their fields.
"""

from collections.abc import Iterable

import msgspec
from msgspec import Raw

from judder.errors import RecordError
from judder.records.versioning import DECODE_ERRORS

type _Fields = dict[str, Raw]


class SensorDelta(msgspec.Struct, array_like=True):
    """One sensor that has changed."""

    fields: Raw  # the sensor, encoded with no tracks
    # For each track, its encoding, or its index in the previous state if it has not changed.
    tracks: list[bytes | int]


class SnapshotDelta(msgspec.Struct, omit_defaults=True):
    """The difference between two states of one machine."""

    v: int  # the version of the snapshot that it applies to
    fields: Raw  # the machine, encoded with no sensors
    sensors: dict[str, SensorDelta]
    sensor_names: list[str] | None = None  # all of them in order, if that list has changed


def apply_deltas(snapshot: bytes, deltas: Iterable[bytes]) -> bytes:
    """Return the snapshot that results from applying `deltas` to `snapshot`, in order.

    Raises `RecordError` if one of them is malformed or they do not belong together.
    """
    try:
        root = _decode_fields(snapshot)
        machine = root["machine"]
        sensors = {
            name: (sensor, _decode_list(_decode_fields(sensor)["tracks"]))
            for name, sensor in _decode_fields(_decode_fields(machine)["sensors"]).items()
        }
        for delta in map(_decode_delta, deltas):
            machine = delta.fields
            for name, change in delta.sensors.items():
                tracks = [
                    sensors[name][1][track] if isinstance(track, int) else Raw(track)
                    for track in change.tracks
                ]
                sensors[name] = change.fields, tracks
            if delta.sensor_names is not None:
                sensors = {name: sensors[name] for name in delta.sensor_names}
        merged_sensors = {
            name: _decode_fields(fields) | {"tracks": tracks}
            for name, (fields, tracks) in sensors.items()
        }
        merged_machine = _decode_fields(machine) | {"sensors": merged_sensors}
        return msgspec.msgpack.encode(root | {"machine": merged_machine})
    except (*DECODE_ERRORS, LookupError) as error:
        raise RecordError(f"the snapshot's deltas are malformed: {str(error)[:200]}") from None


_decode_fields = msgspec.msgpack.Decoder(_Fields).decode
_decode_list = msgspec.msgpack.Decoder(list[Raw]).decode
_decode_delta = msgspec.msgpack.Decoder(SnapshotDelta).decode
