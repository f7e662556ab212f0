"""Which gateway token may send the records of which sensor."""

import logging
import sqlite3
import threading
from collections.abc import Iterable

from judder.console.security.authentication import Caller
from judder.console.security.users import UsersFile, normalize_name
from judder.errors import JudderError

log = logging.getLogger("judder")
_SCHEMA = """
CREATE TABLE IF NOT EXISTS owners (
    prefix TEXT, machine TEXT, sensor TEXT, name TEXT, PRIMARY KEY (prefix, machine, sensor)
) WITHOUT ROWID;
PRAGMA user_version = 1;
"""


class ForeignSensorError(JudderError):
    """A token has sent a record of a sensor that it does not own."""


class SensorOwners:
    """Stores the owners in an SQLite file beside the users file. Thread-safe.

    A machine that a token lists belongs to that token's name. Any other sensor belongs to the name
    that first sent for it, for as long as that name has a gateway token.
    """

    def __init__(self, users: UsersFile, prefix: str) -> None:
        self._users, self._prefix = users, prefix
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None

    def claim(self, caller: Caller, sensors: Iterable[tuple[str, str]]) -> None:
        """Assign all `(machine, sensor)` pairs to `caller`, or raise `ForeignSensorError`."""
        name = normalize_name(caller.name)
        tokens = [token for token in self._users.read().tokens if token.role == "gateway"]
        active_names = {normalize_name(token.name) for token in tokens}
        listed = {machine for token in tokens for machine in token.machines}
        own_tokens = (token for token in tokens if normalize_name(token.name) == name)
        granted = {machine for token in own_tokens for machine in token.machines}
        try:
            with self._lock, self._open_database() as database:
                database.execute("BEGIN IMMEDIATE")  # consoles can share the file
                for machine, sensor in sensors:
                    key = self._prefix, machine, sensor
                    query = "SELECT name FROM owners WHERE (prefix, machine, sensor) = (?, ?, ?)"
                    (owner,) = database.execute(query, key).fetchone() or (None,)
                    if caller.machines and machine not in caller.machines:
                        raise _build_error(caller, f"the machine {machine!r} is not among those of")
                    is_taken = machine in listed or owner in active_names - {name}
                    if is_taken and machine not in granted:
                        subject = f"the sensor {sensor!r} of {machine!r}"
                        raise _build_error(caller, f"{subject} belongs to another token than")
                    if owner != name:
                        database.execute("REPLACE INTO owners VALUES (?, ?, ?, ?)", (*key, name))
        except sqlite3.Error as error:
            raise JudderError(f"the console cannot store the sensors' owners: {error}") from None

    def _open_database(self) -> sqlite3.Connection:
        if self._database is None:
            path = self._users.path.with_suffix(".sensors.sqlite")
            try:
                self._database = _connect(str(path))
            except sqlite3.OperationalError as error:
                log.warning(
                    "Cannot write %s, so a restart forgets which token owns which sensor: %s",
                    path,
                    error,
                )
                self._database = _connect(":memory:")
        return self._database


def _connect(path: str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=20, check_same_thread=False)
    try:
        database.executescript(_SCHEMA)
    except sqlite3.Error:
        database.close()
        raise
    return database


def _build_error(caller: Caller, cause: str) -> ForeignSensorError:
    return ForeignSensorError(
        f"{cause} {caller.name!r}",
        "To assign a machine, create a token with `judder users token --machine`.",
    )
