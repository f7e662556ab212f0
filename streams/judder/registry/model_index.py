"""Looking up a learned baseline or a stored model by the id that a row has in `model`."""

import threading
import time
from contextlib import suppress

from judder.errors import JudderError, RecordError
from judder.records.model_file import ModelFile, decode_model
from judder.records.registry_entry import (
    LEARNED_KEY_PREFIX,
    LearnedBaselineEntry,
    StoredModel,
    build_learned_key,
    decode_registry_entry,
)
from judder.settings import Settings
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.types import OffsetRange

_STORED_MODEL_KEY_PREFIX = f"{StoredModel.__struct_config__.tag}/".encode()
_MAX_SCAN_SECONDS = 2.0  # of one lookup; the next one continues the scan


class ModelIndex:
    """The positions of the models in the registry topic, which is read on demand. Thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._reader = KafkaReader(settings, fetch_max_wait_ms=10)
        self._topic = settings.get_topic_name("models")
        self._lock = threading.Lock()
        self._next_offsets: dict[int, int] = {}  # by partition
        # (partition, offset) by the Kafka key of a learned baseline, or the id of a stored model
        self._positions: dict[bytes | str, tuple[int, int]] = {}

    def find_model(self, machine: str, model_id: str) -> ModelFile | None:
        """Return the model ``model_id`` of ``machine``, or None if the registry does not have it.

        Raises ``JudderError`` if Kafka is unavailable, or if the scan needs another call.
        """
        keys = build_learned_key(machine, model_id), model_id
        with self._lock:
            if self._positions.keys().isdisjoint(keys):
                self._index_new_records()
            for partition, offset in (
                self._positions[key] for key in keys if key in self._positions
            ):
                ranges = {partition: OffsetRange(offset, offset + 1)}
                for record in list(self._reader.read_ranges(self._topic, ranges)):
                    return _decode_entry_model(record.value)
        return None

    def _index_new_records(self) -> None:
        self._next_offsets = self._reader.get_start_offsets(self._topic) | self._next_offsets
        deadline = time.monotonic() + _MAX_SCAN_SECONDS
        for record in self._reader.read_to_end(self._topic, dict(self._next_offsets)):
            key, position = record.key or b"", (record.partition, record.offset)
            if key.startswith(LEARNED_KEY_PREFIX):
                self._positions[key] = position
            elif key.startswith(_STORED_MODEL_KEY_PREFIX) and (
                model := _decode_entry_model(record.value)
            ):
                self._positions[model.id] = position
            self._next_offsets[record.partition] = record.offset + 1
            if time.monotonic() > deadline:
                raise JudderError("The registry is still being read.")


def _decode_entry_model(value: bytes | None) -> ModelFile | None:
    """Return the model of a registry entry, or None if the entry is deleted or damaged."""
    with suppress(RecordError):
        entry = decode_registry_entry(value or b"")
        if isinstance(entry, LearnedBaselineEntry | StoredModel):
            return decode_model(entry.model)
    return None
