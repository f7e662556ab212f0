"""Decides whether a checkpoint stores a machine as a full snapshot or as a delta."""

import secrets
from collections.abc import Set
from dataclasses import dataclass

from judder.pipeline.delta_encoder import DeltaEncoder
from judder.pipeline.snapshot import encode_snapshot
from judder.pipeline.state import MachineState
from judder.storage.kafka.snapshots import SnapshotId, StoredSnapshot


@dataclass(slots=True)
class _Chain:
    """A full snapshot, and the deltas that were stored after it."""

    encoder: DeltaEncoder
    last_offset: int
    remaining_bytes: int  # how much the deltas may grow until they outweigh the full snapshot


class SnapshotChains:
    """Serializes the machines of one partition for one owner of that partition.

    A chain never continues a snapshot of an earlier owner, because that worker may be only frozen,
    and would then delete its snapshot when it resumes. A new full snapshot ends a chain once the
    deltas are as large as it, so at most twice the changes are written, and twice the state read.
    """

    def __init__(self, topic_id: str) -> None:
        self.writer_id = 1 + secrets.randbits(32)
        self._topic_id = topic_id
        self._chains: dict[str, _Chain] = {}

    def take_snapshot(
        self,
        name: str,
        machine: MachineState,
        updated_sensors: Set[str] | None,
        offset: int,
        appended: int,
    ) -> StoredSnapshot:
        """Serialize ``machine``. ``updated_sensors`` is None if any sensor may have changed."""
        sensors, chain = machine.sensors, self._chains.pop(name, None)
        updated_sensors = sensors.keys() if updated_sensors is None else updated_sensors
        has_unchanged_parts = any(
            sensor_name not in updated_sensors or len(sensor.tracks) > 1
            for sensor_name, sensor in sensors.items()
        )

        def build_snapshot(data: bytes, parent_offset: int | None = None) -> StoredSnapshot:
            snapshot_id = SnapshotId.from_data(
                name, self._topic_id, offset, appended, data, self.writer_id, parent_offset
            )
            return StoredSnapshot(snapshot_id, data)

        if not has_unchanged_parts:
            return build_snapshot(encode_snapshot(machine))
        if chain:
            delta = chain.encoder.encode_delta(machine, updated_sensors)
            if (remaining_bytes := chain.remaining_bytes - len(delta)) >= 0:
                self._chains[name] = _Chain(chain.encoder, offset, remaining_bytes)
                return build_snapshot(delta, chain.last_offset)
        data = encode_snapshot(machine)
        encoder = chain.encoder if chain else DeltaEncoder(machine)
        self._chains[name] = _Chain(encoder, offset, len(data))
        return build_snapshot(data)

    def end_chain(self, machine: str) -> None:
        """Make the machine's next snapshot a full one."""
        self._chains.pop(machine, None)
