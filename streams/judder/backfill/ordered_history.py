"""Gathers all that is known of some machines, from the topic, files and events, in time order."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import dropwhile
from pathlib import Path

import msgspec

from judder.backfill.time_order import (
    NO_OFFSET,
    SortedRecords,
    drop_repeated_events,
    get_time_order,
)
from judder.records.chunk import Event, LogEntry
from judder.records.results import Annotation

_COPIED_EVENT_FIELDS = set(Event.__struct_fields__) & set(Annotation.__struct_fields__)


class OrderedHistory:
    """The history of the machines that ``partition`` scores.

    The records in ``files_path`` count as appended at ``started`` (ns). ``annotations`` are the
    events that live scoring has stored, which outlast the topic's retention.
    """

    def __init__(
        self,
        partition: int,
        files_path: Path | None,
        started: int,
        annotations: Iterable[Annotation],
    ) -> None:
        self._partition, self._started = partition, started
        self._annotations: dict[str, list[Annotation]] = defaultdict(list)
        for annotation in annotations:
            self._annotations[annotation.machine].append(annotation)
        with ExitStack() as stack:
            self.topic_records = stack.enter_context(closing(SortedRecords()))
            self._files = files_path and stack.enter_context(closing(SortedRecords(files_path)))
            self._stores = stack.pop_all()

    def read_entries(self, machine: str) -> Iterator[LogEntry]:
        """Yield the machine's entries by their times, starting at its first measurement."""
        file_entries = (
            LogEntry(entry.record, self._started, self._partition, NO_OFFSET)
            for entry in (self._files.read_entries(machine) if self._files else ())
        )
        events = sorted(map(self._build_entry, self._annotations[machine]), key=get_time_order)
        entries = heapq.merge(
            self.topic_records.read_entries(machine), file_entries, events, key=get_time_order
        )
        return drop_repeated_events(dropwhile(lambda item: isinstance(item.record, Event), entries))

    def close(self) -> None:
        self._stores.close()

    def _build_entry(self, annotation: Annotation) -> LogEntry:
        fields = {name: getattr(annotation, name) for name in _COPIED_EVENT_FIELDS}
        event = msgspec.convert(fields | {"event": annotation.kind}, Event)
        return LogEntry(event, annotation.time, self._partition, NO_OFFSET)
