"""A machine's move to another partition of the chunk topic, as JSON on the registry topic."""

import msgspec

from judder.records.versioning import decode_versioned

VERSION = 1
MOVE_KEY_PREFIX = b"moved/"


class PartitionMove(msgspec.Struct, frozen=True, gc=False):
    """The position of a machine's first chunk in its new partition."""

    machine: str
    topic_id: str = msgspec.field(name="log")  # of the chunk topic
    partition: int
    offset: int
    appended: int  # the chunk's append time, in ns since 1970
    time: int  # the chunk's time, which orders chunks that were appended in the same millisecond
    origins: tuple[int, ...]  # the partitions in which the machine has been
    v: int = VERSION

    @property
    def key(self) -> bytes:
        """The Kafka key, with which compaction keeps a machine's newest move to each partition."""
        return MOVE_KEY_PREFIX + f"{self.partition}/{self.machine}".encode()


def encode_move(move: PartitionMove) -> bytes:
    return msgspec.json.encode(move)


def decode_move(data: bytes) -> PartitionMove:
    return decode_versioned("move", data, PartitionMove, VERSION, is_json=True)
