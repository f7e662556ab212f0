"""The calls of the HTTP API, with tables in Arrow."""

import warnings
from datetime import datetime
from http import HTTPStatus
from typing import Any, Self

import numpy as np
import pyarrow as pa
import requests

from judder.addresses import validate_token, validate_url
from judder.client.tables import (
    ALARM_COLUMNS,
    MACHINE_COLUMNS,
    TREND_COLUMNS,
    attach_metadata,
    build_table,
)
from judder.errors import InputError, JudderError

type Time = datetime | str  # with a time zone; text is RFC 3339


class ApiError(JudderError):
    """A request failed. `status` is its HTTP status, or `None` if there was no response."""

    def __init__(self, cause: str, fix: str = "", status: int | None = None) -> None:
        super().__init__(cause, fix)
        self.status = status


class Client:
    """A connection to the console at `url`, with a token from `judder users token`.

    `timeout` is in seconds. `ca` is the PEM file of a private certificate authority.
    """

    def __init__(
        self, url: str, token: str, *, timeout: float = 60.0, ca: str | None = None
    ) -> None:
        self._url, self._timeout, self._ca = validate_url("url", url), timeout, ca
        self._authorization = f"Bearer {validate_token('token', token.strip())}"
        self._session = requests.Session()
        self._session.auth = self._authorize_request  # a header alone would lose to ~/.netrc

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    def get_machines(self) -> pa.Table:
        """Return each machine's current condition, the worst first."""
        return build_table(self._request("GET", "machines"), MACHINE_COLUMNS)

    def get_alarms(
        self, machine: str | None = None, *, open: bool | None = None, since: str | None = None
    ) -> pa.Table:
        """Return the alarm episodes, the open ones first. `since` is a duration such as `7d`."""
        query = {"machine": machine, "open": open, "since": since}
        return build_table(self._request("GET", "alarms", query), ALARM_COLUMNS)

    def get_trend(
        self,
        machine: str,
        sensor: str | None,
        indicator: str,
        *,
        start: Time | None = None,
        end: Time | None = None,
    ) -> pa.Table:
        """Return the `time` and `value` of one indicator, by default for the last 30 days.

        The schema's metadata has its `unit`. A period of over 10,000 rows, or of expired ones, is
        downsampled to rollups, with a warning. Those also have `min`, `mean`, `max`, `count` and
        `condition`.
        """
        query = {"machine": machine, "sensor": sensor, "indicator": indicator}
        trend = self._request(
            "GET", "trend", query | {"from": _format_time(start), "to": _format_time(end)}
        )
        if downsampling := trend["downsampling"]:
            message = f"{indicator} is downsampled to rollups ({downsampling})."
            warnings.warn(message, stacklevel=2)
        return attach_metadata(build_table(trend.pop("points"), TREND_COLUMNS), trend)

    def get_waveform(
        self, machine: str, sensor: str | None = None, *, at: Time | None = None
    ) -> pa.Table:
        """Return the `seconds` and `value` of the stored window nearest to `at`, by default now.

        The schema's metadata has its other fields, such as `time`, `rate`, `unit` and `rpm`.
        """
        query = {"machine": machine, "sensor": sensor, "at": _format_time(at)}
        chunk = self._request("GET", "waveform", query)
        values = np.array(chunk.pop("samples"), float)
        table = pa.table({"seconds": np.arange(len(values)) / chunk["rate"], "value": values})
        return attach_metadata(table, chunk)

    def send_event(
        self,
        machine: str,
        event: str,
        *,
        sensor: str | None = None,
        regime: str | None = None,
        note: str | None = None,
        work_order: str | None = None,
        finding: str | None = None,
        fault: str | None = None,
        until: Time | None = None,
    ) -> dict[str, Any]:
        """Send an event such as `ack` or `repaired`, and return it once Kafka has it."""
        fields = {
            "machine": machine,
            "event": event,
            "sensor": sensor,
            "regime": regime,
            "note": note,
            "work_order": work_order,
            "finding": finding,
            "fault": fault,
            "until": _format_time(until),
        }
        body = {key: value for key, value in fields.items() if value is not None}
        return dict(self._request("POST", "events", body=body))

    def _authorize_request(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = self._authorization
        return request

    def _request(
        self,
        method: str,
        path: str,
        query: dict[str, Any] | None = None,
        body: dict[str, Any] | None = None,
    ) -> Any:
        """Return the decoded response. A redirect is an error, as it drops a POST's body."""
        try:
            response = self._session.request(
                method,
                f"{self._url}/api/{path}",
                params=query,
                json=body,
                timeout=self._timeout,
                verify=self._ca or True,
                allow_redirects=False,
            )
        except OSError as error:
            raise ApiError(f"the request to {self._url} failed: {error}") from error
        status = response.status_code
        try:
            content = response.json()
        except ValueError:
            cause = f"{self._url} answered with the status {status}, and not with JSON"
            raise ApiError(cause, "Check that it is the console's address.", status) from None
        if status != HTTPStatus.OK:
            message = content.get("error") if isinstance(content, dict) else None
            raise ApiError(
                message or f"{self._url} answered with the status {status}", status=status
            )
        return content


def _format_time(time: Time | None) -> str | None:
    if not isinstance(time, datetime):
        return time
    if time.utcoffset() is None:
        raise InputError(f"the time {time} has no time zone", "Give one, such as tzinfo=UTC.")
    return time.isoformat()
