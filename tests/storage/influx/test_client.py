"""The client against a real InfluxDB, directly and through a proxy that injects faults."""

import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from judder.errors import InputError, JudderError
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase, InfluxUnavailableError, ResultSeries

LINES = [b"m,k=a v=%d %d" % (index, index + 1) for index in range(20)]


def query_values(db):
    return [row["v"] for row in db.query("SELECT v FROM m")]


@pytest.fixture
def proxy(db, db_settings):
    """A proxy that forwards each request, unless ``proxy.intercept(body)`` returns a response."""

    class InterceptingHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((self.path, self.headers["Authorization"]))
            status, page = server.intercept(body) or self.forward(body)
            with suppress(ConnectionError):  # the client may have timed out
                self.send_response(status)
                self.end_headers()
                self.wfile.write(page)

        def forward(self, body):
            headers = {"Content-Type": self.headers["Content-Type"]}
            request = urllib.request.Request(db_settings.influx_url + self.path, body, headers)
            try:
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    request
                ) as response:
                    return response.status, response.read()
            except urllib.error.HTTPError as error:
                return error.code, error.read()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), InterceptingHandler) as server:
        server.requests, server.intercept = [], lambda body: None
        server.settings = replace(db_settings, influx_url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_written_lines_are_immediately_readable(db):
    assert db.write(LINES) == db.write([]) == []
    assert query_values(db) == list(range(20))


def test_invalid_lines_are_returned_and_the_rest_are_stored(db):
    db.write([b"m,k=a v=0 1"])
    lines = list(LINES)
    lines[3], lines[4], lines[19] = b"no fields", b'm,k=a v="text" 5', b"m,k=a v=NaN 20"
    rejected = dict(db.write(lines))
    assert list(rejected) == [3, 4, 19]
    assert "unable to parse" in rejected[3] and "field type conflict" in rejected[4]
    assert query_values(db) == [index for index in range(20) if index not in rejected]


def test_retention_is_unlimited_by_default_and_rejects_only_expired_lines(db, db_settings):
    db.create_database()
    assert [policy["duration"] for policy in db.query("SHOW RETENTION POLICIES")] == ["0s"]
    db.query(f'ALTER RETENTION POLICY autogen ON "{db_settings.influx_db}" DURATION 30d')
    db.create_database()
    ((index, reason),) = db.write([b"m v=1 %d" % time.time_ns(), b"m v=2 1"])
    assert (index, query_values(db)) == (1, [1])
    assert "retention" in reason


@pytest.mark.parametrize("status", [413, 422])
def test_oversized_batch_is_stored_in_parts(db, proxy, status):
    proxy.intercept = lambda body: (status, b"") if len(body) > 60 else None
    assert InfluxDatabase(proxy.settings).write([*LINES, b"m v=%b1" % (b"0" * 60)]) == [
        (20, f"HTTP {status}")
    ]
    assert query_values(db) == list(range(20))


@pytest.mark.parametrize("status", [200, 302, 400, 401, 403, 404, 413, 422, 429, 500, 503])
def test_server_that_accepts_nothing_is_unavailable_and_rejects_no_line(proxy, status):
    proxy.intercept = lambda body: (status, b"<html>Token s3cret</html>")
    db = InfluxDatabase(replace(proxy.settings, influx_token="s3cret"))
    for call in (lambda: db.write(LINES), lambda: db.query("SHOW DATABASES")):
        with pytest.raises(InfluxUnavailableError, match="JUDDER_INFLUX_") as raised:
            call()
        assert proxy.settings.influx_url in str(raised.value)
        assert "s3cret" not in str(raised.value)
    assert len(proxy.requests) <= 3
    assert all(login == "Token s3cret" and "s3cret" not in path for path, login in proxy.requests)


@pytest.mark.parametrize("status", [200, 400, 503])
def test_response_that_is_not_utf8_is_unavailable_and_rejects_no_line(proxy, status):
    proxy.intercept = lambda body: (status, "<html>Ungültig</html>".encode("latin-1"))
    db = InfluxDatabase(proxy.settings)
    for call in (lambda: db.write(LINES), lambda: db.query("SHOW DATABASES")):
        with pytest.raises(InfluxUnavailableError, match="JUDDER_INFLUX_URL"):
            call()


def test_series_are_the_same_from_a_server_that_rejects_or_ignores_messagepack(db, proxy):
    db.write([b'm,k=a v=1.5,text="x" 1', b"m,k=a v=2 2"])
    expected = [ResultSeries(["time", "text", "v"], [[1, "x", 1.5], [2, None, 2]], {"k": "a"})]
    responses = iter([(400, b"invalid mime type")])
    proxy.intercept = lambda body: next(responses, None)  # it does not forward `Accept`
    proxied_db = InfluxDatabase(proxy.settings)
    for client in (db, proxied_db, proxied_db):
        assert client.query_series("SELECT * FROM m GROUP BY *", {}) == expected
    for query in ("SELECT FROM", "SELECT mean(text) FROM m"):
        with pytest.raises(JudderError, match="rejected a query"):
            db.query_series(query, {})


def test_transient_400_responses_reject_no_line(db, proxy):
    should_fail = iter([True, False, True, True, True, True])  # the second request is the probe
    proxy.intercept = lambda body: (400, b"") if next(should_fail, False) else None
    assert InfluxDatabase(proxy.settings).write(LINES[:4]) == []
    assert query_values(db) == [0, 1, 2, 3]


def test_slow_server_is_unavailable(proxy):
    done = threading.Event()
    proxy.intercept = lambda body: done.wait(60) and None
    with pytest.raises(InfluxUnavailableError, match="timed out"):
        InfluxDatabase(proxy.settings, timeout=0.2).write(LINES)
    done.set()


def test_unreachable_server_error_names_the_address_and_the_setting(dead_address):
    url = f"http://{dead_address}"
    with pytest.raises(InfluxUnavailableError, match=f"{url}.*JUDDER_INFLUX_URL"):
        InfluxDatabase(Settings(influx_url=url)).write(LINES)


def test_missing_database_error_suggests_setup(db_settings):
    db = InfluxDatabase(db_settings)
    for call in (lambda: db.write(LINES), lambda: db.query("SELECT v FROM m")):
        with pytest.raises(InfluxUnavailableError, match="judder setup"):
            call()


def test_invalid_query_is_not_a_transient_error(db):
    with pytest.raises(JudderError, match="parsing query") as raised:
        db.query("SELECT FROM")
    assert not isinstance(raised.value, InfluxUnavailableError)


def test_parameters_are_not_interpreted_and_times_keep_nanoseconds(db):
    timestamp = 1_767_225_600_123_456_789
    db.write([b"m,k=it's v=1 %d" % timestamp, b"m,k=other v=2 %d" % timestamp])
    query = "SELECT v FROM m WHERE k = $k AND time >= $t GROUP BY k"
    assert db.query(query, {"k": "it's", "t": timestamp}) == [
        {"k": "it's", "time": timestamp, "v": 1}
    ]
    assert db.query(query, {"k": "it's", "t": timestamp + 1}) == []
    assert db.query(query, {"k": "x' OR k != '", "t": 0}) == []


def test_database_name_may_contain_special_characters(db_settings):
    name = f'{db_settings.influx_db} "Süd" & co'
    db = InfluxDatabase(replace(db_settings, influx_db=name))
    db.create_database()
    db.write(LINES[:1])
    assert query_values(db) == [0]
    db.query(f'DROP DATABASE "{db_settings.influx_db} \\"Süd\\" & co"')


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("influx_url", "localhost:8086"),
        ("influx_url", "http://localhost:port"),
        ("influx_url", "http://me:s3cret@localhost:8086"),
        ("influx_url", "http://localhost:8086?p=s3cret"),
        ("influx_token", "s3cret\nmore"),
        ("influx_ca", "no-such-file.pem"),
    ],
)
def test_invalid_setting_is_named_without_quoting_a_secret(setting, value):
    with pytest.raises(InputError, match=f"JUDDER_{setting.upper()}") as raised:
        InfluxDatabase(Settings(**{setting: value}))
    assert "s3cret" not in str(raised.value)


def test_time_parameter_is_bound_as_text_with_nanoseconds(db, proxy):
    at = 1_700_000_000_123_456_789
    db.write([b"m v=1 %d" % (at - 1), b"m v=2 %d" % at])
    bodies = []
    proxy.intercept = bodies.append
    query = "SELECT v FROM m WHERE time >= $at AND v < $limit"
    rows = InfluxDatabase(proxy.settings).query(query, {"at": at, "limit": 9})
    assert rows == [{"time": at, "v": 2}]
    (params,) = parse_qs(bodies[0].decode())["params"]
    assert params == '{"at":"2023-11-14T22:13:20.123456789Z","limit":9}'
