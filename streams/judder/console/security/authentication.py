"""Verification of passwords and tokens, throttling of failed logins, and browser sessions."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from argon2.exceptions import InvalidHashError, VerificationError

from judder.console.security.users import (
    PASSWORD_HASHER,
    Credential,
    Role,
    UsersFile,
    compute_sha256,
    normalize_name,
)
from judder.errors import JudderError
from judder.records.display_units import UnitSystem

SESSION_TTL_SECONDS = 7 * 86_400
FAILURE_WINDOW_SECONDS = 300
# Limits on the failed logins within that window. The limit for a name from one client address is
# low. The other two are higher, so that an attacker cannot easily lock a user out.
MAX_FAILURES_PER_NAME_AND_ADDRESS = 5
MAX_FAILURES_PER_ADDRESS = 30
MAX_FAILURES_PER_NAME = 100
_MAX_SESSIONS_PER_LOGIN = 20
_MAX_CONCURRENT_HASHES = 2  # each uses 64 MB


class LoginThrottledError(JudderError):
    """Too many logins have failed recently, so the password was not checked."""


class Caller(NamedTuple):
    """The authenticated sender of a request."""

    name: str
    role: Role
    # None for a bearer token, which a browser does not attach to cross-site requests.
    csrf_token: str | None = None
    machines: tuple[str, ...] = ()  # to which a gateway token is limited, if any
    unit_system: UnitSystem | None = None  # if the user has chosen one


class _BrowserSession(NamedTuple):
    login: Credential
    csrf_token: str
    expires_at: float


class _LoginAttempt(NamedTuple):
    name_hash: str
    client_address: str


class Authenticator:
    """Authenticates callers against a users file, and keeps their sessions in memory. Thread-safe.

    `clock` returns the current time in seconds.
    """

    def __init__(self, users: UsersFile, clock: Callable[[], float] = time.time) -> None:
        self.users = users
        self._clock = clock
        self._lock = threading.Lock()
        self._hash_semaphore = threading.Semaphore(_MAX_CONCURRENT_HASHES)
        self._sessions_by_cookie_hash: dict[str, _BrowserSession] = {}
        self._failures: deque[tuple[float, _LoginAttempt]] = deque()  # with times, oldest first
        # Verified for an unknown name, so that the response time does not reveal which names exist.
        self._dummy_hash = PASSWORD_HASHER.hash(secrets.token_hex())

    def verify_password(self, name: str, password: str, client_address: str) -> Credential | None:
        """Return the login, or None if `name` or `password` is wrong.

        Raise `LoginThrottledError` if `name` or `client_address` has reached a failure limit.
        """
        attempt = _LoginAttempt(compute_sha256(normalize_name(name)), client_address)
        # An attempt counts as a failure until it succeeds, so parallel guesses are limited too.
        self._record_failure(attempt)
        login = self.users.read().find_login(name)
        try:
            with self._hash_semaphore:
                PASSWORD_HASHER.verify(login.hash if login else self._dummy_hash, password)
        except VerificationError, InvalidHashError:
            return None
        self._clear_failures(attempt)
        return login

    def open_session(self, login: Credential) -> str:
        """Start a session and return its cookie. The login's oldest sessions over the limit end."""
        cookie = secrets.token_urlsafe(32)
        expires_at = self._clock() + SESSION_TTL_SECONDS
        with self._lock:
            sessions = self._sessions_by_cookie_hash
            keys = [key for key, session in sessions.items() if session.login.name == login.name]
            for key in keys[: 1 - _MAX_SESSIONS_PER_LOGIN]:
                del sessions[key]
            csrf_token = secrets.token_urlsafe(24)
            sessions[compute_sha256(cookie)] = _BrowserSession(login, csrf_token, expires_at)
        return cookie

    def close_session(self, cookie: str) -> None:
        with self._lock:
            self._sessions_by_cookie_hash.pop(compute_sha256(cookie), None)

    def authenticate_session(self, cookie: str) -> Caller | None:
        """Return the session's caller, or None if the session is unknown or has expired.

        A session also ends when its login is removed, or its password or role changes.
        """
        session = self._sessions_by_cookie_hash.get(compute_sha256(cookie))
        if session is None or session.expires_at <= self._clock():
            return None
        login = self.users.read().find_login(session.login.name)
        if login is None or (login.hash, login.role) != (session.login.hash, session.login.role):
            return None
        return Caller(login.name, login.role, session.csrf_token, unit_system=login.unit_system)

    def authenticate_token(self, token: str) -> Caller | None:
        """Return the caller that a bearer token belongs to, or None if the token is unknown."""
        token_hash = compute_sha256(token)
        for credential in self.users.read().tokens:
            if credential.hash == token_hash:
                return Caller(credential.name, credential.role, machines=credential.machines)
        return None

    def _record_failure(self, attempt: _LoginAttempt) -> None:
        """Count `attempt` as failed, or raise `LoginThrottledError` if a limit has been reached."""
        with self._lock:
            now = self._clock()
            while self._failures and self._failures[0][0] < now - FAILURE_WINDOW_SECONDS:
                self._failures.popleft()
            failures = [failure for _, failure in self._failures]
            name_hashes = [failure.name_hash for failure in failures]
            addresses = [failure.client_address for failure in failures]
            if (
                failures.count(attempt) >= MAX_FAILURES_PER_NAME_AND_ADDRESS
                or addresses.count(attempt.client_address) >= MAX_FAILURES_PER_ADDRESS
                or name_hashes.count(attempt.name_hash) >= MAX_FAILURES_PER_NAME
            ):
                raise LoginThrottledError(
                    "Too many logins have failed",
                    f"Try again in {FAILURE_WINDOW_SECONDS // 60} minutes.",
                )
            self._failures.append((now, attempt))

    def _clear_failures(self, attempt: _LoginAttempt) -> None:
        with self._lock:
            self._failures = deque(
                (failed_at, failure) for failed_at, failure in self._failures if failure != attempt
            )
