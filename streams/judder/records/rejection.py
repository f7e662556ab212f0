"""The reason why a record was rejected, and its position, as JSON on the rejected topic."""

import msgspec

from judder.records.alarm import Timestamp
from judder.records.versioning import decode_versioned

VERSION = 1


class Rejection(msgspec.Struct, frozen=True, gc=False):
    """A reference to a rejected record, which stays in its topic until retention deletes it.

    A worker that restarts may report the same record again, with the same `origin`.
    """

    reason: str
    topic: str
    partition: int
    offset: int
    appended: Timestamp  # the record's append time
    key: str | None = None  # the record's Kafka key
    # These three are set only if the record could be decoded.
    machine: str | None = None
    sensor: str | None = None
    time: Timestamp | None = None
    v: int = VERSION

    @property
    def origin(self) -> str:
        """The record's position as `topic/partition/offset`, which is the rejection's Kafka key."""
        return f"{self.topic}/{self.partition}/{self.offset}"


def encode_rejection(rejection: Rejection) -> bytes:
    return msgspec.json.encode(rejection)


def decode_rejection(data: bytes) -> Rejection:
    return decode_versioned("rejection", data, Rejection, VERSION, is_json=True)
