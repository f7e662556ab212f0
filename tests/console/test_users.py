"""The users file, `judder users`, and the throttling of failed logins."""

import io
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from argon2 import PasswordHasher

from judder.console.security import authentication, users
from judder.console.security.authentication import Authenticator, LoginThrottledError
from judder.console.security.users import UsersFile
from judder.settings import Settings


@pytest.fixture
def users_file(tmp_path):
    return UsersFile(tmp_path / "new" / "users.json")


@pytest.fixture
def run_users(judder, users_file, monkeypatch):
    def run_command(*arguments, stdin="", status=0):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        return judder(
            "users", *arguments, env={"JUDDER_USERS_FILE": str(users_file.path)}, status=status
        )

    return run_command


@pytest.fixture
def fast_hasher(monkeypatch):
    for module in (users, authentication):
        monkeypatch.setattr(module, "PASSWORD_HASHER", PasswordHasher(1, 8, 1))


def test_users_file_is_private_and_stores_only_hashes(run_users, users_file):
    run_users("add", "one", "--role", "planner", stdin="typed password\n")
    generated = (
        run_users("add", "two", "--role", "viewer").stdout.removeprefix("Password: ").strip()
    )
    (token,) = run_users("token", "edge", "--role", "gateway").stdout.splitlines()
    stored, authenticator = users_file.path.read_text(), Authenticator(users_file)
    assert users_file.path.stat().st_mode & 0o077 == 0
    assert stored.count("$argon2id$") == 2
    assert not any(secret in stored for secret in ("typed password", generated, token))
    assert authenticator.verify_password("one", "typed password", "").role == "planner"
    assert authenticator.verify_password("two", generated, "").role == "viewer"
    assert authenticator.authenticate_token(token)[:2] == ("edge", "gateway")
    assert authenticator.authenticate_token(users.compute_sha256(token)) is None
    assert [line.split()[:3] for line in run_users("list").stdout.splitlines()[1:]] == [
        ["one", "login", "planner"],
        ["two", "login", "viewer"],
        ["edge", "token", "gateway"],
    ]


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ("add ONE --role viewer", "", "already has a login"),
        ("add two --role viewer", "short", "8 to 1,000"),
        ("add two --role gateway", "", "got gateway"),
        ("password two", "", "has no login"),
        ("revoke one", "", "has no token"),
        ("remove two", "", "has no login and no token"),
    ],
)
def test_invalid_command_names_cause_and_leaves_file_unchanged(
    run_users, users_file, fast_hasher, arguments, stdin, cause
):
    run_users("add", "one", "--role", "planner")
    original_bytes = users_file.path.read_bytes()
    assert cause in run_users(*arguments.split(), stdin=stdin, status=2).stderr
    assert users_file.path.read_bytes() == original_bytes


def test_corrupt_users_file_is_not_overwritten(run_users, users_file):
    run_users("token", "edge", "--role", "gateway")
    users_file.path.write_text('{"v": 1, "tokens": [')
    assert "malformed" in run_users("token", "more", "--role", "viewer", status=2).stderr
    assert users_file.path.read_text() == '{"v": 1, "tokens": ['


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")
def test_edit_by_root_preserves_file_owner(users_file):
    users_file.add_token("one", "viewer")
    os.chown(users_file.path, 10001, 10001)
    users_file.add_token("two", "viewer")
    assert users_file.path.stat().st_uid == 10001


def test_concurrent_edits_are_all_stored(users_file):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: UsersFile(users_file.path).add_token(f"t{n}", "viewer"), range(16)))
    assert len(users_file.read().tokens) == 16


def test_failed_logins_are_throttled_per_name_and_address_and_sessions_expire(
    users_file, fast_hasher
):
    users_file.add_login("one", "planner", "the password")
    now = [0.0]
    authenticator = Authenticator(users_file, lambda: now[0])
    assert [authenticator.verify_password(" ONE", "guess", "a") for _ in range(5)] == [None] * 5
    with pytest.raises(LoginThrottledError):
        authenticator.verify_password("one", "the password", "a")
    assert authenticator.verify_password("one", "the password", "b")
    with pytest.raises(LoginThrottledError):
        for number in range(31):
            authenticator.verify_password(f"name {number}", "guess", "c")
    with pytest.raises(LoginThrottledError):
        for number in range(101):
            authenticator.verify_password("one", "guess", f"address {number}")
    now[0] += authentication.FAILURE_WINDOW_SECONDS + 1
    cookie = authenticator.open_session(authenticator.verify_password("one", "the password", "a"))
    assert authenticator.authenticate_session(cookie).name == "one"
    now[0] += authentication.SESSION_TTL_SECONDS
    assert authenticator.authenticate_session(cookie) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"JUDDER_SERVE_LISTEN": "localhost"}, "localhost"),
        ({"JUDDER_SERVE_CERT": "missing.pem"}, "JUDDER_SERVE_CERT"),
    ],
)
def test_serve_names_invalid_setting(judder, users_file, env, cause):
    assert (
        cause
        in judder("serve", env=env | {"JUDDER_USERS_FILE": str(users_file.path)}, status=2).stderr
    )


def test_console_listens_on_loopback_by_default():
    assert Settings.from_environment({}).serve_listen.startswith("127.0.0.1:")
