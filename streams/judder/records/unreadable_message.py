"""An MQTT message that the bridge could not convert to a record, as JSON on the chunk topic.

It passes through the spool like a record, and a worker rejects it with the bridge's reason.
"""

import msgspec

from judder.records.alarm import Timestamp
from judder.records.versioning import decode_versioned

VERSION = 1
# In base64, a payload of this size fits into a record beside the longest valid MQTT topic.
MAX_PAYLOAD_BYTES = 350_000
_MAX_REASON_LENGTH = 1000


class UnreadableMessage(msgspec.Struct, frozen=True):
    """The message, and the reason why it could not be converted."""

    reason: str
    topic: str  # the MQTT topic
    arrived: Timestamp  # when the bridge received it
    payload: bytes | None  # None if it exceeded MAX_PAYLOAD_BYTES


class _Envelope(msgspec.Struct):
    v: int
    unreadable: UnreadableMessage


def encode_unreadable(reason: str, topic: str, arrived: int, payload: bytes) -> bytes:
    """Encode a message so that it always fits into one record, without a payload if necessary."""
    stored_payload = payload if len(payload) <= MAX_PAYLOAD_BYTES else None
    message = UnreadableMessage(reason[:_MAX_REASON_LENGTH], topic, arrived, stored_payload)
    return msgspec.json.encode(_Envelope(VERSION, message))


def decode_unreadable(data: bytes) -> UnreadableMessage | None:
    """Decode the output of `encode_unreadable`. Returns None for any other record."""
    if not data.startswith(b'{"v":1,"unreadable":'):
        return None
    return decode_versioned("record", data, _Envelope, VERSION, is_json=True).unreadable
