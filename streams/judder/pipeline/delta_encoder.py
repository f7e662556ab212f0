"""Encodes what has changed in a machine's state, at the granularity of sensors and tracks.

Changes are found by comparing digests of the encodings, so no stage has to report them. Only the
sensors that have received a record are compared. That relies on one rule of the pipeline: a
measurement may remove other sensors or their tracks, but it changes only its own sensor.
"""

from collections.abc import Container
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from judder.pipeline.snapshot import VERSION, encode_state
from judder.pipeline.state import MachineState, SensorState
from judder.records.snapshot_delta import SensorDelta, SnapshotDelta


class _SensorDigests(NamedTuple):
    fields: bytes
    tracks: list[bytes]


class DeltaEncoder:
    """Encodes successive states of one machine, starting from the state that it is created with."""

    def __init__(self, machine: MachineState) -> None:
        self._digests: dict[str, _SensorDigests] = {}
        self.encode_delta(machine, ())

    def encode_delta(self, machine: MachineState, updated_sensors: Container[str]) -> bytes:
        """Return the difference from the previous state.

        `updated_sensors` must have each sensor that a measurement or an event has addressed since.
        """
        previous_names, changes = list(self._digests), {}
        for name, sensor in machine.sensors.items():
            digests = self._digests.get(name)
            is_candidate = (
                name in updated_sensors or not digests or len(digests.tracks) != len(sensor.tracks)
            )
            if is_candidate and (change := self._encode_sensor(name, sensor)):
                changes[name] = change
        delta = SnapshotDelta(VERSION, _encode_raw(replace(machine, sensors={})), changes)
        if (names := list(machine.sensors)) != previous_names:
            delta.sensor_names, self._digests = names, {name: self._digests[name] for name in names}
        return msgspec.msgpack.encode(delta)

    def _encode_sensor(self, name: str, sensor: SensorState) -> SensorDelta | None:
        """Return the sensor's changes, or None if it has none."""
        fields = _encode_raw(replace(sensor, tracks=[]))
        tracks = [encode_state(track) for track in sensor.tracks]
        digests = _SensorDigests(_compute_digest(fields), list(map(_compute_digest, tracks)))
        previous, self._digests[name] = self._digests.get(name), digests
        if digests == previous:
            return None
        indices = {key: index for index, key in enumerate(previous.tracks if previous else ())}
        return SensorDelta(
            fields,
            [indices.get(key, track) for key, track in zip(digests.tracks, tracks, strict=True)],
        )


def _encode_raw(state: msgspec.Struct) -> msgspec.Raw:
    return msgspec.Raw(encode_state(state))


def _compute_digest(data: bytes | msgspec.Raw) -> bytes:
    return blake2b(data, digest_size=16).digest()
