"""Polling a data source in a background thread, so that no request blocks during an outage."""

import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from judder.errors import JudderError

_MAX_DUTY_CYCLE = 0.1  # the fraction of time spent on periodic reads
_MAX_ON_DEMAND_READ_SECONDS = 0.25  # a read that is this fast is repeated for each request
_TIMEOUT_MARGIN_SECONDS = 5.0  # a source counts as down once a read is this much slower than usual
_RETRY_SECONDS = 1.0
log = logging.getLogger("judder")


class PollResult[Value](NamedTuple):
    """The last value that could be read from a source."""

    value: Value
    read_at: int | None  # the start of that read in ns, or None if no read has succeeded
    error: str | None = None  # why the value is not current


class BackgroundPoller[Value]:
    """Calls ``read`` repeatedly in a daemon thread, and caches its last result.

    Args:
        source_name: The name of the source in messages.
        read: Reads the source, and raises ``JudderError`` during an outage.
        initial_value: The value until the first read succeeds.
        interval: The minimum pause between periodic reads, in seconds.
        is_incremental: Whether ``read`` handles only new data. A slow read then says nothing about
            the next one, and does not lengthen the pause.
    """

    def __init__(
        self,
        source_name: str,
        read: Callable[[], Value],
        initial_value: Value,
        interval: float,
        *,
        is_incremental: bool = False,
    ) -> None:
        self._source_name, self._read, self._interval = source_name, read, interval
        self._result = PollResult(initial_value, None, f"{source_name} has not responded yet.")
        self._is_incremental = is_incremental
        self._read_duration = 0.0  # of the last successful read
        self._last_started_at = time.monotonic()
        self._last_completed_start = 0.0  # the start time of the last read that has completed
        self._read_completed, self._wake_up = threading.Condition(), threading.Event()
        self._is_stopped = False

    @property
    def result(self) -> PollResult[Value]:
        """The cached result. It also has an error if the running read is overdue."""
        result, elapsed = self._result, time.monotonic() - self._last_started_at
        is_reading = self._last_started_at > self._last_completed_start
        if is_reading and elapsed > _TIMEOUT_MARGIN_SECONDS + 3 * self._read_duration:
            return result._replace(error=result.error or f"{self._source_name} does not respond.")
        return result

    def start(self) -> None:
        threading.Thread(target=self._poll, name=self._source_name, daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True
        self._wake_up.set()

    def request_refresh(self) -> float:
        """Trigger a read if reads are fast, and return the argument for ``wait_for_refresh``."""
        now = time.monotonic()
        if not self._last_completed_start:
            return self._last_started_at
        is_fresh = now - self._last_completed_start < 2 * self._read_duration
        if self._read_duration > _MAX_ON_DEMAND_READ_SECONDS or self.result.error or is_fresh:
            return 0.0
        self._wake_up.set()
        return now

    def wait_for_refresh(self, requested_at: float) -> None:
        """Wait for a read that started at or after ``requested_at``, with a short timeout."""
        has_read = bool(self._last_completed_start)
        timeout = 2 * _MAX_ON_DEMAND_READ_SECONDS if has_read else _TIMEOUT_MARGIN_SECONDS
        with self._read_completed:
            self._read_completed.wait_for(
                lambda: self._last_completed_start >= requested_at, timeout
            )

    def wait_for_first_read(self) -> None:
        """Wait until a read has succeeded or failed, with a short timeout."""
        with self._read_completed:
            self._read_completed.wait_for(
                lambda: self._last_completed_start, _TIMEOUT_MARGIN_SECONDS
            )

    def _poll(self) -> None:
        while not self._is_stopped:
            self._wake_up.clear()
            self._last_started_at, now = time.monotonic(), time.time_ns()
            try:
                result = PollResult(self._read(), now)
                self._read_duration = time.monotonic() - self._last_started_at
            except JudderError as error:
                if not self._result.error or not self._last_completed_start:
                    log.warning("%s Retrying.", error)
                result = self._result._replace(error=str(error))
            except Exception:  # if the thread ended, stale data would appear to be current
                log.exception("Reading from %s failed.", self._source_name)
                result = self._result._replace(error=f"Reading from {self._source_name} failed.")
            with self._read_completed:
                self._result, self._last_completed_start = result, self._last_started_at
                self._read_completed.notify_all()
            pause = self._interval
            if not self._is_incremental:
                pause = max(pause, self._read_duration / _MAX_DUTY_CYCLE)
            self._wake_up.wait(_RETRY_SECONDS if result.error else pause)
