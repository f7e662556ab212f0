"""Spools in format version 1, as Judder 0.1.0 wrote them."""

import shutil
import sqlite3
from contextlib import closing

from tests.support.release_fixtures import RELEASE_0_1_0


def write_legacy_spool(directory, records):
    """Create `directory` as a copy of the released spool, with `records` as its only records."""
    shutil.copytree(RELEASE_0_1_0 / "spool", directory)
    with closing(sqlite3.connect(directory / "spool.sqlite")) as database, database:
        database.execute("DELETE FROM parcels")
        database.executemany("INSERT INTO parcels VALUES (NULL, ?, ?, ?, ?)", records)
