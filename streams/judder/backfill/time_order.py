"""Sorts records by their own times. They are kept on disk, because a history may not fit in RAM."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from judder.errors import JudderError
from judder.records.chunk import Event, LogEntry, Measurement
from judder.records.wire import decode_record, encode_record

NO_OFFSET = -1  # of an entry that is not from the chunk topic
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS record
    (machine, time, is_event, appended, source_partition, source_offset, ignored_keys, data);
CREATE INDEX IF NOT EXISTS by_machine ON record (machine, time, is_event, appended);
"""


class SpooledFiles(NamedTuple):
    """The records of a run's input files, stored for the processes that score them."""

    path: Path
    machines: list[str]
    digest: str  # identifies the records


class SortedRecords:
    """An SQLite database of entries.

    Without ``path`` it is temporary, and even a killed process leaves no file behind.
    """

    def __init__(self, path: Path | None = None) -> None:
        with _translate_disk_errors():
            self._connection = sqlite3.connect(path or "")
            self._connection.executescript(_SCHEMA)

    def add_entries(self, entries: Iterable[LogEntry]) -> None:
        rows = (
            (
                (record := entry.record).machine, record.time, isinstance(record, Event),
                entry.appended, entry.partition, entry.offset, " ".join(record.ignored_keys),
                encode_record(record),
            )
            for entry in entries
        )  # fmt: skip
        with _translate_disk_errors(), self._connection:
            self._connection.executemany("INSERT INTO record VALUES (?,?,?,?,?,?,?,?)", rows)

    def read_entries(self, machine: str) -> Iterator[LogEntry]:
        """Yield the machine's entries in the order of ``get_time_order``, and then of arrival."""
        rows = self._connection.execute(
            "SELECT data, ignored_keys, appended, source_partition, source_offset FROM record "
            "WHERE machine = ? ORDER BY time, is_event, appended, rowid",
            (machine,),
        )
        for data, ignored_keys, *position in rows:
            record = decode_record(data)
            if ignored_keys:  # the wire format does not have them
                record = replace(record, ignored_keys=tuple(ignored_keys.split()))
            yield LogEntry(record, *position)

    def close(self) -> None:
        self._connection.close()


def get_time_order(entry: LogEntry) -> tuple[int, bool]:
    """Return the sort key of an entry. An event follows the measurements that have its time."""
    return entry.record.time, isinstance(entry.record, Event)


def drop_repeated_events(entries: Iterable[LogEntry]) -> Iterator[LogEntry]:
    """Yield ``entries`` with only the first copy of each event. Every partition has one."""
    seen = set()
    for entry in entries:
        if isinstance(event := entry.record, Event):
            identity = event.machine, event.time, event.event, event.sensor, event.regime
            if identity in seen:
                continue
            seen.add(identity)
        yield entry


def spool_files(records: Iterable[Measurement], path: Path) -> SpooledFiles:
    """Store ``records`` in a new database at ``path``."""
    machines, digest = set(), hashlib.sha256()

    def build_entries() -> Iterator[LogEntry]:
        for record in records:
            machines.add(record.machine)
            digest.update(encode_record(record))
            yield LogEntry(record, offset=NO_OFFSET)

    with closing(SortedRecords(path)) as store:
        store.add_entries(build_entries())
    return SpooledFiles(path, sorted(machines), digest.hexdigest())


@contextmanager
def _translate_disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise JudderError(
            f"the records could not be sorted in the temporary directory: {error}",
            "Set TMPDIR to a directory with enough free space, and run the same command again.",
        ) from None
