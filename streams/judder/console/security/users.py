"""The users file: logins and tokens with their roles and the hashes of their secrets."""

import hashlib
import os
import secrets
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
from argon2 import PasswordHasher
from filelock import FileLock

from judder.errors import InputError, RecordError
from judder.records.display_units import UnitSystem
from judder.records.names import check_name
from judder.records.versioning import decode_versioned

VERSION = 1
Role = Literal["viewer", "planner", "engineer", "gateway"]
# The roles that may change the plant's settings, that may act on alarms, and that may read.
ENGINEER_ROLES: tuple[Role, ...] = ("engineer",)
PLANNER_ROLES: tuple[Role, ...] = ("planner", *ENGINEER_ROLES)
VIEWER_ROLES: tuple[Role, ...] = ("viewer", *PLANNER_ROLES)
MIN_PASSWORD_LENGTH = 8
MAX_PASSWORD_LENGTH = 1000
PASSWORD_HASHER = PasswordHasher()
_LIST_HINT = "`judder users list` shows the existing names."


class UnreadableUsersFileError(InputError):
    """The users file cannot be read or parsed. The console reports this as 503, and not as 400."""


class Credential(msgspec.Struct, frozen=True):
    """A stored login or token."""

    name: str
    role: Role
    hash: str  # Argon2id of a password, or SHA-256 of a token, which is too long to brute-force
    created: int  # Unix time in nanoseconds
    machines: tuple[str, ...] = ()  # if any, a gateway token sends for these and no others
    unit_system: UnitSystem | None = None  # the user's choice; None follows the plant file


class Users(msgspec.Struct):
    """The content of a users file. The field names are the keys of its JSON."""

    v: int = VERSION
    logins: list[Credential] = []
    tokens: list[Credential] = []

    def find_login(self, name: str) -> Credential | None:
        """Return the login called `name`, ignoring case and surrounding whitespace."""
        key = normalize_name(name)
        return next((login for login in self.logins if login.name.casefold() == key), None)


class UsersFile:
    """Reads and edits a users file. A change by any process is visible to the next `read`."""

    def __init__(self, path: str) -> None:
        self.path = Path(path).expanduser()
        self._cache = b"", Users()  # the bytes that were last parsed, and the result

    def read(self) -> Users:
        """Return the current content, which is empty if the file does not exist."""
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return Users()
        except OSError as error:
            cause = f"cannot read the users file {self.path}: {error.strerror}"
            raise UnreadableUsersFileError(cause) from None
        cached_data, users = self._cache
        if data != cached_data:
            try:
                users = decode_versioned("users file", data, Users, VERSION, is_json=True)
            except RecordError as error:
                raise UnreadableUsersFileError(f"{self.path}: {error.cause}", error.fix) from None
            self._cache = data, users
        return users

    def add_login(self, name: str, role: Role, password: str) -> None:
        check_name("name", name)
        if role == "gateway":
            raise InputError(
                "the role of a login must be viewer, planner or engineer, got gateway",
                "Create a token for a gateway with `judder users token`.",
            )
        login = Credential(name.strip(), role, _hash_password(password), time.time_ns())
        with self._edit_users() as users:
            if users.find_login(name):
                raise InputError(
                    f"{name!r} already has a login",
                    "Change its password with `judder users password`, or delete it with "
                    "`judder users remove`.",
                )
            users.logins.append(login)

    def set_password(self, name: str, password: str) -> None:
        """Replace the password of a login, which ends its sessions."""
        self._update_login(name, hash=_hash_password(password))

    def set_unit_system(self, name: str, unit_system: UnitSystem | None) -> None:
        self._update_login(name, unit_system=unit_system)

    def add_token(self, name: str, role: Role, machines: Sequence[str] = ()) -> str:
        """Generate and return a bearer token. Only its hash is stored."""
        check_name("name", name)
        for machine in machines:
            check_name("machine", machine)
        if machines and role != "gateway":
            raise InputError(f"only a gateway token can have machines, got the role {role}")
        token = f"judder_{secrets.token_urlsafe(32)}"
        credential = Credential(
            name.strip(), role, compute_sha256(token), time.time_ns(), tuple(machines)
        )
        with self._edit_users() as users:
            users.tokens.append(credential)
        return token

    def remove_credentials(self, name: str, *, only_tokens: bool = False) -> int:
        """Remove the tokens of `name`, and its login unless `only_tokens`. Return their count."""
        key = normalize_name(name)
        with self._edit_users() as users:
            old_count = len(users.logins) + len(users.tokens)
            users.tokens = [token for token in users.tokens if token.name.casefold() != key]
            if not only_tokens:
                users.logins = [login for login in users.logins if login.name.casefold() != key]
            removed_count = old_count - len(users.logins) - len(users.tokens)
            if not removed_count:
                missing = "token" if only_tokens else "login and no token"
                raise InputError(f"{name!r} has no {missing}", _LIST_HINT)
        return removed_count

    def _update_login(self, name: str, **changes: str | None) -> None:
        with self._edit_users() as users:
            if (login := users.find_login(name)) is None:
                raise InputError(f"{name!r} has no login", _LIST_HINT)
            users.logins[users.logins.index(login)] = msgspec.structs.replace(login, **changes)

    @contextmanager
    def _edit_users(self) -> Iterator[Users]:
        """Yield a copy of the content under a file lock, and write it unless the block raises."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.path}.lock"):
                stored = self.read()
                users = Users(VERSION, list(stored.logins), list(stored.tokens))
                yield users
                self._write_atomically(users)
        except OSError as error:
            raise InputError(
                f"cannot write the users file {self.path}: {error.strerror}",
                "Set JUDDER_USERS_FILE to a writable path.",
            ) from None

    def _write_atomically(self, users: Users) -> None:
        # A temporary file is created with mode 0600, which the rename preserves.
        with tempfile.NamedTemporaryFile(dir=self.path.parent, delete=False) as file:
            file.write(msgspec.json.format(msgspec.json.encode(users)) + b"\n")
            file.flush()
            os.fsync(file.fileno())
            new_uid = os.fstat(file.fileno()).st_uid
        if self.path.exists() and (old_stat := self.path.stat()).st_uid != new_uid:
            # Keep the owner, so that the console can still read the file after `sudo judder users`.
            os.chown(file.name, old_stat.st_uid, old_stat.st_gid)
        Path(file.name).replace(self.path)


def normalize_name(name: str) -> str:
    """Return the form in which user names are compared: stripped and case-folded."""
    return name.strip().casefold()


def compute_sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def generate_password() -> str:
    return "-".join(secrets.token_hex(3) for _ in range(4))


def _hash_password(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InputError(
            f"the password must have {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH:,} characters"
        )
    return PASSWORD_HASHER.hash(password.encode(errors="replace"))
