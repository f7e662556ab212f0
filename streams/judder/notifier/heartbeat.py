"""Periodic pings to an external monitor, which raises its own alert when they stop."""

import logging
import threading
from urllib.parse import urlsplit

import requests

from judder.errors import InputError

log = logging.getLogger("judder.notify")

PING_INTERVAL_SECONDS = 60.0
_REQUEST_TIMEOUT_SECONDS = 20.0


class Heartbeat:
    """Pings ``url``. It is a secret, because anyone who knows it can forge the heartbeat."""

    def __init__(self, url: str) -> None:
        try:
            requests.Request("GET", url).prepare()
            is_valid = urlsplit(url).scheme in ("http", "https")
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError(
                "JUDDER_NOTIFY_HEARTBEAT_URL is not a valid HTTP or HTTPS URL",
                "Write it as https://HOST/PATH.",
            )
        self._url = url
        self._next_ping_at = 0.0
        self._last_error: str | None = None

    def ping_if_due(self, now: float) -> None:
        """Start a ping in the background if one is due at ``now``, in monotonic seconds.

        The notifier's main loop calls this, so that the pings stop if that loop hangs.
        """
        if now >= self._next_ping_at:
            self._next_ping_at = now + PING_INTERVAL_SECONDS
            threading.Thread(target=self._ping_and_log, daemon=True).start()

    def ping(self) -> str | None:
        """Ping once. Return None on success, or else an error message that omits the URL."""
        try:
            with requests.get(self._url, timeout=_REQUEST_TIMEOUT_SECONDS, stream=True) as response:
                if not response.ok:
                    return f"the heartbeat URL responded with HTTP {response.status_code}"
                # A redirect to HTTPS or to another host keeps the path, unlike one to a login page.
                first_url = (response.history or [response])[0].url
                if len({urlsplit(url).path.rstrip("/") for url in (first_url, response.url)}) > 1:
                    return "the heartbeat URL redirects to another page, such as a login"
                return None
        except requests.RequestException:  # its message contains the URL
            return "the heartbeat URL does not respond"

    def _ping_and_log(self) -> None:
        previous_error, self._last_error = self._last_error, self.ping()
        if self._last_error and self._last_error != previous_error:
            log.warning("The heartbeat was not delivered: %s.", self._last_error)
