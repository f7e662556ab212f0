"""Persists what each receiver was sent, so that a restarted notifier repeats no notice."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from judder.errors import RecordError
from judder.notifier.notice import NOTIFIED_STATE_VERSION, NotifiedState
from judder.records.versioning import decode_versioned
from judder.settings import Settings
from judder.storage.kafka.notifier_state import NotificationStore

log = logging.getLogger("judder.notify")


class NotifierState:
    """Stores a ``NotifiedState`` for each receiver and open subject on the state topic."""

    def __init__(self, settings: Settings) -> None:
        self._store = NotificationStore(settings)

    def load(self) -> tuple[str, dict[str, dict[str, NotifiedState]]]:
        """Return the salt for receiver keys, and the states by receiver key and subject."""
        salt, values = self._store.load()
        states: dict[str, dict[str, NotifiedState]] = defaultdict(dict)
        for receiver_key, values_by_subject in values.items():
            for subject, value in values_by_subject.items():
                try:
                    states[receiver_key][subject] = decode_versioned(
                        "notification record",
                        value,
                        NotifiedState,
                        NOTIFIED_STATE_VERSION,
                        is_json=True,
                    )
                except RecordError as error:
                    log.warning("A notification may be repeated, because %s", error)
        return salt, states

    def split_by_address(
        self, states: dict[str, dict[str, NotifiedState]], receiver_keys: Iterable[str]
    ) -> None:
        """Move what Judder 0.2.0 stored for a URL in ``states`` to each of the URL's addresses."""
        url_keys = {key: key.partition(".")[0] for key in receiver_keys if "." in key}
        for key, url_key in url_keys.items():
            if inherited := states.get(url_key):
                states[key] = inherited | states[key]
                self.update(key, states[key])
        for url_key in set(url_keys.values()):
            self.update(url_key, dict.fromkeys(states.pop(url_key, ())))

    def update(self, receiver_key: str, changes: Mapping[str, NotifiedState | None]) -> None:
        """Buffer one receiver's ``changes`` by subject. None deletes a closed subject."""
        for subject, state in changes.items():
            value = None if state is None else msgspec.json.encode(state)
            self._store.put(receiver_key, subject, value)

    def flush(self) -> None:
        """Write the buffered changes. If Kafka is unavailable, they stay for the next call."""
        self._store.flush()

    def close(self) -> None:
        self._store.close()
