"""An InfluxDB client that uses ``/write`` and ``/query``, which versions 1, 2 and 3 all serve."""

import re
import ssl
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from email.utils import parsedate_to_datetime
from functools import lru_cache
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec
import urllib3
from influxdb_client.client.influxdb_client import InfluxDBClient

from judder.addresses import validate_token, validate_url
from judder.errors import InputError, JudderError
from judder.records.times import SECOND, format_time
from judder.settings import Settings

type QueryRow = dict[str, Any]  # by column name

# Without a time condition, InfluxDB 3 lists only the tag values of the last day.
ALL_TIME_CONDITION = "time >= '1970-01-01T00:00:00Z'"
# A line's content can cause these statuses. Any other failure is the server's, and can be retried.
_DATA_ERROR_STATUSES = (400, 413, 422)
_PROBE_LINE = b"probe ok=true"  # any working database accepts it
_TIME_PARAMETER = re.compile(r"\btime\s*[<>=]+\s*\$(\w+)")
_JSON, _MESSAGEPACK = "application/json", "application/x-msgpack"
_CLOCK_READING_TTL = 600 * SECOND
_LOGIN_FIX = "Check JUDDER_INFLUX_TOKEN, or JUDDER_INFLUX_USER and JUDDER_INFLUX_PASSWORD."
_ADDRESS_FIX = "Check that InfluxDB is running, and that JUDDER_INFLUX_URL is its address."
_DATABASE_FIX = "Run `judder setup`, and check JUDDER_INFLUX_DB and JUDDER_INFLUX_URL."


class InfluxUnavailableError(JudderError):
    """A request failed for a reason other than its data. The same call may succeed later."""


class RejectedLine(NamedTuple):
    """A line that InfluxDB does not accept."""

    line_index: int
    reason: str


class ResultSeries(msgspec.Struct):
    """The rows of a query's result that have the same ``tags``."""

    columns: list[str] = []
    values: list[list[Any]] = []
    tags: dict[str, str] = {}
    partial: bool = False


class InfluxDatabase:
    """A connection to one database. Calls are synchronous, and are not retried.

    ``timeout`` limits each HTTP request, in seconds. influxdb-client's ``write_api`` is not used,
    because InfluxDB before 1.8 lacks its endpoint, and because its batching mode can drop data.
    """

    def __init__(self, settings: Settings, timeout: float = 30.0) -> None:
        self._url = validate_url("JUDDER_INFLUX_URL", settings.influx_url)
        self._database = settings.influx_db
        auth_headers = _build_auth_headers(settings)
        self._client = InfluxDBClient(
            self._url, ssl_context=_create_ssl_context(settings.influx_ca)
        )
        self._timeout = urllib3.Timeout(total=timeout)
        self._headers = self._client.api_client.default_headers | auth_headers
        self._date_header: tuple[str | None, int] | None = None  # and the local time of receipt

    def close(self) -> None:
        self._client.close()

    def check_connection(self) -> None:
        """Raise ``JudderError`` unless the database exists and can be queried."""
        self.query("SHOW MEASUREMENTS LIMIT 1")

    def create_database(self) -> None:
        """Create the database with unlimited retention, unless it exists."""
        if any(row["name"] == self._database for row in self.query("SHOW DATABASES")):
            return
        escaped_name = self._database.replace("\\", "\\\\").replace('"', '\\"')
        try:
            self.query(f'CREATE DATABASE "{escaped_name}"')
        except JudderError as error:
            raise JudderError(
                f"The database {self._database!r} could not be created: {error.cause}",
                "Create it as an administrator, or name another in JUDDER_INFLUX_DB. "
                "InfluxDB 2 and 3 create a database only through their own tools.",
            ) from None

    def list_tag_values(self, measurement: str, tag: str, **tag_filters: str) -> set[str]:
        """Return the values of ``tag`` in the series whose tags equal ``tag_filters``."""
        rows = self.query(
            f'SHOW TAG VALUES FROM "{measurement}" WITH KEY = "{tag}" '
            f"WHERE {_build_tag_condition(tag_filters)}",
            tag_filters,
        )
        return {row["value"] for row in rows}

    def list_series(self, measurement: str, **tag_filters: str) -> list[dict[str, str]]:
        """Return the tags of each series whose tags equal ``tag_filters``."""
        query = f'SHOW SERIES FROM "{measurement}" WHERE {_build_tag_condition(tag_filters)}'
        return [_parse_series_key(row["key"]) for row in self.query(query, tag_filters)]

    def get_server_time(self) -> int:
        """Return the time in ns on the server's clock, which all of its clients share.

        It is up to a second behind. If the server sends no ``Date``, it is the local time.
        """
        if not self._date_header or abs(time.time_ns() - self._date_header[1]) > _CLOCK_READING_TTL:
            self.check_connection()
        assert self._date_header
        date, received_at = self._date_header
        return time.time_ns() + (_parse_http_date(date) - received_at if date else 0)

    def query(self, influxql: str, params: Mapping[str, Any] | None = None) -> list[QueryRow]:
        """Run a query, and return its rows with the tags of their series and ``time`` in ns.

        ``$name`` in ``influxql`` is bound to ``params["name"]``; always pass user input that way.
        A parameter that is compared with ``time`` is in ns.
        """
        return [
            series.tags | dict(zip(series.columns, values, strict=True))
            for series in self._query_series(influxql, params, _JSON)
            for values in series.values
        ]

    def query_series(self, influxql: str, params: Mapping[str, Any]) -> list[ResultSeries]:
        """Run a SELECT as ``query`` does, but at a quarter of the CPU time for a large result."""
        return self._query_series(influxql, params, _MESSAGEPACK)

    def _query_series(
        self, influxql: str, params: Mapping[str, Any] | None, media_type: str
    ) -> list[ResultSeries]:
        bound = dict(params or {})
        # InfluxDB 3 rejects a time that is bound as an integer.
        bound |= {name: format_time(bound[name]) for name in _TIME_PARAMETER.findall(influxql)}
        form = {"q": influxql, "params": msgspec.json.encode(bound).decode()}
        status, body = self._post("/query", {"epoch": "ns"}, form=form, accept=media_type)
        if status != HTTPStatus.OK and media_type != _JSON:
            return self._query_series(influxql, params, _JSON)  # InfluxDB 3 has no MessagePack
        if status == HTTPStatus.BAD_REQUEST and body.startswith(b"{"):
            raise JudderError(f"InfluxDB rejected a query: {_parse_error_message(body)}")
        if status != HTTPStatus.OK:
            raise self._build_status_error(status, body)
        decode = msgspec.json.decode if body.lstrip().startswith(b"{") else msgspec.msgpack.decode
        try:
            results = decode(body, type=_QueryResponse).results
        except msgspec.DecodeError, UnicodeError:
            raise InfluxUnavailableError(f"{self._url} is not InfluxDB", _ADDRESS_FIX) from None
        for result in results:
            if result.error.startswith("database not found"):
                cause = f"InfluxDB at {self._url}: {result.error}"
                raise InfluxUnavailableError(cause, _DATABASE_FIX)
            if result.error:
                raise JudderError(f"InfluxDB rejected a query: {result.error}")
            if any(series.partial for series in result.series):
                raise JudderError("InfluxDB truncated a result", "Set its max-row-limit to 0.")
        return [series for result in results for series in result.series]

    def write(self, lines: Sequence[bytes]) -> list[RejectedLine]:
        """Store every valid line of line protocol, and return the lines that InfluxDB rejects.

        Raises ``InfluxUnavailableError`` if the call should be repeated, which is idempotent.
        """
        if not lines or self._try_write(lines) is None:
            return []
        # A proxy, or a TLS port that receives plain HTTP, responds 400 to everything. So a line
        # counts as invalid only if it is rejected both before and after a valid one is accepted.
        self._write_probe()
        candidates = self._bisect_rejected(lines, 0, len(lines))
        self._write_probe()
        return [
            RejectedLine(index, reason)
            for index in candidates
            if (reason := self._try_write([lines[index]]))
        ]

    def _bisect_rejected(self, lines: Sequence[bytes], start: int, end: int) -> list[int]:
        """Find the invalid lines in a rejected slice. InfluxDB's error may not identify them."""
        if end - start == 1:
            return [start]
        middle = (start + end) // 2
        return [
            index
            for low, high in ((start, middle), (middle, end))
            if self._try_write(lines[low:high])
            for index in self._bisect_rejected(lines, low, high)
        ]

    def _write_probe(self) -> None:
        if reason := self._try_write([_PROBE_LINE]):
            raise InfluxUnavailableError(f"{self._url} rejects every write: {reason}", _ADDRESS_FIX)

    def _try_write(self, lines: Sequence[bytes]) -> str | None:
        """Send one write request. Return the reason if its data is rejected, or else None."""
        status, body = self._post("/write", {"precision": "ns"}, body=b"\n".join(lines))
        if status in _DATA_ERROR_STATUSES:
            return _parse_error_message(body) or f"HTTP {status}"
        # Only 204 is success: a login page in front of InfluxDB responds 200, and stores nothing.
        if status != HTTPStatus.NO_CONTENT:
            raise self._build_status_error(status, body)
        return None

    def _post(
        self,
        path: str,
        query_params: dict[str, str],
        *,
        body: bytes | None = None,
        form: dict[str, str] | None = None,
        accept: str = _JSON,
    ) -> tuple[int, bytes]:
        """Send a POST request, and return the status and body of the response."""
        content_type = "application/x-www-form-urlencoded" if form else "text/plain; charset=utf-8"
        try:
            # The client's own methods decode each response as UTF-8, which MessagePack is not.
            response = self._client.api_client.rest_client.pool_manager.request(
                "POST",
                f"{self._url}{path}?{urlencode({'db': self._database} | query_params)}",
                headers=self._headers | {"Content-Type": content_type, "Accept": accept},
                body=urlencode(form) if form else body,
                timeout=self._timeout,
            )
        except urllib3.exceptions.SSLError as error:
            raise InfluxUnavailableError(
                f"No secure connection to InfluxDB at {self._url}: {error}",
                "Check JUDDER_INFLUX_URL. For a private CA, set JUDDER_INFLUX_CA to its PEM file.",
            ) from None
        except urllib3.exceptions.HTTPError as error:
            reason = error.__cause__ or error.__context__ or error
            raise InfluxUnavailableError(
                f"InfluxDB at {self._url} does not respond: {reason}", _ADDRESS_FIX
            ) from None
        if response.status < HTTPStatus.MULTIPLE_CHOICES:
            self._date_header = response.headers.get("Date"), time.time_ns()
        return response.status, response.data

    def _build_status_error(self, status: int, body: bytes) -> InfluxUnavailableError:
        fixes = {401: _LOGIN_FIX, 403: _LOGIN_FIX, 404: _DATABASE_FIX}
        cause = f"InfluxDB at {self._url} responded with {status} {_parse_error_message(body)}"
        return InfluxUnavailableError(cause.strip(), fixes.get(status, _ADDRESS_FIX))


class _StatementResult(msgspec.Struct):
    series: list[ResultSeries] = []
    error: str = ""


class _QueryResponse(msgspec.Struct):
    results: list[_StatementResult]


class _ErrorResponse(msgspec.Struct):
    error: str = ""  # InfluxDB 1 and 3
    message: str = ""  # InfluxDB 2


def _build_tag_condition(tag_filters: Mapping[str, str]) -> str:
    return " AND ".join([*(f'"{name}" = ${name}' for name in tag_filters), ALL_TIME_CONDITION])


def _parse_series_key(key: str) -> dict[str, str]:
    """Return the tags of a key such as ``health,machine=a,sensor=b``."""
    pairs = (part.partition("=") for part in re.split(r"(?<!\\),", key)[1:])
    return {name: re.sub(r"\\([ ,=])", r"\1", value) for name, _, value in pairs}


@lru_cache(maxsize=1)
def _parse_http_date(date: str) -> int:
    return round(parsedate_to_datetime(date).timestamp()) * SECOND


def _parse_error_message(body: bytes) -> str:
    """Return InfluxDB's error message. Another server's page is omitted: it may echo the login."""
    try:
        response = msgspec.json.decode(body, type=_ErrorResponse)
    except msgspec.DecodeError, UnicodeError:
        return ""
    message = response.error or response.message
    # A parse error quotes the entire line, and ends with the cause.
    return message if len(message) <= 400 else f"{message[:250]} … {message[-150:]}"


def _build_auth_headers(settings: Settings) -> dict[str, str]:
    if token := validate_token("JUDDER_INFLUX_TOKEN", settings.influx_token):
        return {"Authorization": f"Token {token}"}
    if settings.influx_user or settings.influx_password:
        credentials = f"{settings.influx_user}:{settings.influx_password}"
        return {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}
    return {}


def _create_ssl_context(ca_path: str) -> ssl.SSLContext | None:
    """Return None to use the system's CAs. Certificates are verified in either case."""
    try:
        return ssl.create_default_context(cafile=ca_path) if ca_path else None
    except OSError:
        raise InputError(
            f"JUDDER_INFLUX_CA names {ca_path}, which is not a readable PEM certificate"
        ) from None
