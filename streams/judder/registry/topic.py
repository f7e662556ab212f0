"""Reading and writing the registry topic.

Its first partition orders all changes that operators make. Workers write learned baselines and
partition moves to its last partition.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from judder.errors import RecordError
from judder.records.model_file import ModelFile, decode_model, encode_model
from judder.records.move import MOVE_KEY_PREFIX, PartitionMove, encode_move
from judder.records.registry_entry import (
    LEARNED_KEY_PREFIX,
    Activation,
    LearnedBaselineEntry,
    StoredModel,
    StoredPlant,
    build_learned_key,
    decode_registry_entry,
    encode_registry_entry,
    generate_unique_key,
)
from judder.records.results import LearnedBaseline
from judder.records.times import MILLISECOND, SECOND
from judder.registry.view import ACTIVATION_DELAY, RegistryView
from judder.settings import Settings
from judder.storage.kafka.reader import KafkaReader, read_topic
from judder.storage.kafka.types import OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter

_OPERATOR_PARTITION = 0
# The part of ACTIVATION_DELAY that is reserved for replication and for clock skew between brokers.
_SAFETY_MARGIN = SECOND


class StoredBaseline(NamedTuple):
    """A learned baseline in the registry."""

    time: int  # when the broker appended it, in ns
    machine: str
    model: ModelFile
    partition: int  # with `offset`, the record of the chunk topic that completed the baseline
    offset: int


def wait_for_activation() -> None:
    """Block until the entries that were written so far apply to every chunk sent afterwards."""
    time.sleep((ACTIVATION_DELAY + 10 * MILLISECOND) / SECOND)


class Registry:
    """A connection to the registry topic, and an in-memory view of it.

    The constructor reads the entire topic. After that, only a refresh updates ``view``.
    """

    def __init__(self, settings: Settings) -> None:
        self.view = RegistryView()
        self.catalog = self.view.catalog
        self.problems = self.view.problems
        self.settings = settings
        self._topic = settings.get_topic_name("models")
        self._next_offset = 0
        self._valid_until = 0  # the view is complete for chunks appended up to this time, in ns
        self._refresh_lock = threading.Lock()
        self._reader = KafkaReader(settings)
        self._writer = KafkaWriter(settings, batch_size=256_000)
        try:
            self._worker_partition = self._reader.list_partitions(self._topic)[-1]
            self.refresh()
        except BaseException:
            self.close()
            raise

    def refresh(self) -> None:
        """Add the entries that were appended since the last refresh to ``view``."""
        with self._refresh_lock:
            starts = {_OPERATOR_PARTITION: self._next_offset}
            for record in self._reader.read_to_end(self._topic, starts):
                key = record.key or b""
                is_from_worker = key.startswith((LEARNED_KEY_PREFIX, MOVE_KEY_PREFIX))
                if record.value is not None and not is_from_worker:
                    self.view.add(record.offset, record.timestamp * MILLISECOND, record.value)
                self._next_offset = record.offset + 1

    def refresh_until(self, appended: int) -> None:
        """Ensure that ``view`` has every entry that applies to a chunk with this append time (ns).

        That chunk exists, so the broker's clock has passed ``appended``, and a refresh finds every
        entry up to that time. A later entry applies only after ``ACTIVATION_DELAY``, so no refresh
        is needed until then. The local clock is never used.
        """
        if appended > self._valid_until:
            self.refresh()
            self._valid_until = appended + ACTIVATION_DELAY - _SAFETY_MARGIN

    def append(self, *entries: StoredModel | Activation | StoredPlant) -> None:
        """Write ``entries`` in order, and block until they apply to every chunk sent afterwards."""
        self.write(*entries)
        if not isinstance(entries[-1], StoredModel):
            wait_for_activation()
            self.refresh()

    def write(self, *entries: StoredModel | Activation | StoredPlant) -> None:
        """Write ``entries`` in order and add them to ``view``, without waiting for the effect."""
        records = [
            OutgoingRecord(
                generate_unique_key(entry), encode_registry_entry(entry), _OPERATOR_PARTITION
            )
            for entry in entries
        ]
        for record in records:
            self._writer.write(self._topic, [record])
        self.refresh()

    def store_baselines(self, baselines: Iterable[LearnedBaseline]) -> None:
        """Write copies of learned baselines. This is idempotent."""
        records = []
        for item in baselines:
            model_bytes = encode_model(item.model)
            entry = LearnedBaselineEntry(item.machine, model_bytes, item.partition, item.offset)
            key = build_learned_key(item.machine, item.model.id)
            value = encode_registry_entry(entry)
            records.append(OutgoingRecord(key, value, self._worker_partition))
        self._writer.write(self._topic, records)

    def delete_baselines(self, baselines: Iterable[StoredBaseline]) -> None:
        """Delete the copies of learned baselines. One that was activated as a model remains."""
        keys = [build_learned_key(item.machine, item.model.id) for item in baselines]
        self._writer.write(
            self._topic, [OutgoingRecord(key, None, self._worker_partition) for key in keys]
        )

    def store_move(self, move: PartitionMove) -> None:
        """Record that a machine has changed partition."""
        record = OutgoingRecord(move.key, encode_move(move), self._worker_partition)
        self._writer.write(self._topic, [record])

    def read_baselines(
        self, machine: str | None = None, id_prefix: str = ""
    ) -> Iterator[StoredBaseline]:
        """Yield each learned baseline once, optionally only of ``machine`` or with ``id_prefix``.

        Records are filtered by key first, so that only matching ones are decoded.
        """
        partition = self._worker_partition
        key_prefix = LEARNED_KEY_PREFIX + id_prefix.encode()
        key_suffix = f"/{machine}".encode() if machine else b""
        baselines: dict[bytes, StoredBaseline] = {}
        for record in read_topic(self.settings, self._topic, [partition]):
            key = record.key or b""
            if record.value is None:
                baselines.pop(key, None)
            if record.value is None or key in baselines or key.startswith(MOVE_KEY_PREFIX):
                continue
            has_baseline_key = key.startswith(LEARNED_KEY_PREFIX)
            if has_baseline_key and not (key.startswith(key_prefix) and key.endswith(key_suffix)):
                continue
            if not has_baseline_key and partition == _OPERATOR_PARTITION:
                continue  # a topic with one partition also holds the operators' entries here
            try:
                entry = decode_registry_entry(record.value)
                if not (has_baseline_key and isinstance(entry, LearnedBaselineEntry)):
                    raise RecordError("only learned baselines belong in its partition")
                model = decode_model(entry.model)
            except RecordError as error:
                self.view.report_skipped(f"registry entry {partition}:{record.offset}", error)
                continue
            if machine in (None, entry.machine):
                appended = record.timestamp * MILLISECOND
                baselines[key] = StoredBaseline(
                    appended, entry.machine, model, entry.partition, entry.offset
                )
        yield from baselines.values()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
