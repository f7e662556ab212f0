"""The SQLite file of a disk spool, which holds the spool's lock and its format version.

In format version 1, the file also held the records. Those are delivered directly from it, because
a full disk has no space for a copy, and the file is then reset.
"""

import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from judder.gateway.spool.spooled_record import SpooledRecord
from judder.records.versioning import check_version

VERSION = 2
CONTROL_FILE_NAME = "spool.sqlite"


class ControlFile:
    """Locks the spool in `directory`, which needs no free disk space.

    The constructor and the methods raise `sqlite3.Error` or `OSError`. The counts, `iter_pending`
    and `remove` concern only the records of format version 1.
    """

    def __init__(self, directory: Path) -> None:
        self.record_count = 0
        self.initial_byte_count = 0
        self._path = directory.absolute() / CONTROL_FILE_NAME
        self._wal_path = Path(f"{self._path}-wal")
        self._undeleted_ids: set[int] = set()  # delivered, but the disk was too full to delete them
        self._version = 0  # 0 for a new file
        self._database = self._open_and_lock()

    def write_version(self) -> None:
        """Set the version of a new file, so that Judder 0.1.0 rejects the spool.

        That release would not see the segments.
        """
        if not self._version:
            self._database.execute(f"PRAGMA user_version = {VERSION}")
            self._version = VERSION

    def iter_pending(self) -> Iterator[tuple[int, SpooledRecord]]:
        if self.record_count:
            with closing(self._database.execute("SELECT * FROM parcels ORDER BY id")) as rows:
                for record_id, key, time, is_event, value in rows:
                    if record_id not in self._undeleted_ids:
                        yield record_id, SpooledRecord(key, time, is_event, value)

    def remove(self, record_ids: Collection[int]) -> None:
        """Delete delivered records, and reset the file after the last one."""
        self.record_count -= len(record_ids)
        self._undeleted_ids.update(record_ids)
        with suppress(sqlite3.Error):
            with self._database as database:
                database.executemany("DELETE FROM parcels WHERE id = ?", zip(self._undeleted_ids))
            self._undeleted_ids.clear()
        if not self.record_count:
            self._database = self._reset(self._database)

    def close(self) -> None:
        self._database.close()
        if self.record_count:
            # SQLite has deleted its write-ahead log. Reserve an inode for it, since the next
            # gateway could not create the file on a disk that has none left.
            with suppress(OSError):
                self._wal_path.touch()

    def _open_and_lock(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
        try:
            # The lock is released when the file is closed or the process ends, even in a crash.
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            (self._version,) = database.execute("PRAGMA user_version").fetchone()
            if self._version == 1:
                database.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF")
                self.record_count, self.initial_byte_count = database.execute(
                    "SELECT count(*), coalesce(sum(length(value)), 0) FROM parcels"
                ).fetchone()
                return database if self.record_count else self._reset(database)
            check_version(f"spool {self._path.parent}", self._version or VERSION, VERSION)
            database.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE; ROLLBACK")
        except BaseException:
            database.close()
            raise
        return database

    def _reset(self, database: sqlite3.Connection) -> sqlite3.Connection:
        """Close `database`, empty the file, and return a new connection to it."""
        database.close()
        # Truncating first is crash-safe: SQLite discards the write-ahead log of an empty file.
        os.truncate(self._path, 0)
        self._wal_path.unlink(missing_ok=True)
        return self._open_and_lock()
