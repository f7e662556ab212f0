"""The notifier's records on the state topic: one for each receiver and open subject."""

from collections import defaultdict
from typing import NamedTuple

from judder.settings import Settings
from judder.storage.kafka.reader import read_topic
from judder.storage.kafka.types import OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter

NOTIFIER_PARTITION = 0
_KEY_PREFIX = b"\x00notify/"  # no snapshot key starts with this
# Receiver keys are salted with the site's first prefix, so a site that changes prefix stores it.
_SALT_KEY = _KEY_PREFIX + b"/salt"


class StoredNotifications(NamedTuple):
    """The notifier's state as it is stored."""

    salt: str  # for deriving receiver keys
    values: dict[str, dict[str, bytes]]  # by receiver key, then by subject


class NotificationStore:
    """Reads and writes the notifier's records. Changes are buffered until ``flush``."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pending: dict[bytes, bytes | None] = {}
        self._writer = KafkaWriter(settings, batch_size=200_000)

    def load(self) -> StoredNotifications:
        """Read the stored records, with the buffered changes applied."""
        records = read_notifier_records(self._settings) | self._pending
        salt = (records.pop(_SALT_KEY) or b"").decode(errors="replace")
        values: dict[str, dict[str, bytes]] = defaultdict(dict)
        for key, value in records.items():
            if value is not None:
                name = key.removeprefix(_KEY_PREFIX).decode(errors="replace")
                receiver_key, _, subject = name.partition("/")
                values[receiver_key][subject] = value
        return StoredNotifications(salt, dict(values))

    def put(self, receiver_key: str, subject: str, value: bytes | None) -> None:
        """Buffer the record of one receiver and subject. A ``value`` of None deletes it."""
        self._pending[_KEY_PREFIX + f"{receiver_key}/{subject}".encode()] = value

    def flush(self) -> None:
        """Write the buffered changes. On ``KafkaUnavailableError`` they stay buffered."""
        records = [
            OutgoingRecord(key, value, NOTIFIER_PARTITION) for key, value in self._pending.items()
        ]
        self._writer.write(self._settings.get_topic_name("state"), records)
        self._pending.clear()

    def close(self) -> None:
        self._writer.close()


def read_notifier_records(settings: Settings) -> dict[bytes, bytes]:
    """Return the latest value of each of the notifier's keys, always including the salt."""
    records = read_topic(settings, settings.get_topic_name("state"), [NOTIFIER_PARTITION])
    latest = {
        record.key: record.value
        for record in records
        if record.key and record.key.startswith(_KEY_PREFIX)
    }
    return {_SALT_KEY: settings.prefix.encode()} | {
        key: value for key, value in latest.items() if value is not None
    }
