"""Retry policies for calls to Kafka and InfluxDB, built on tenacity."""

import gc
import logging
import threading
import time
from collections.abc import Callable
from typing import NoReturn

import tenacity

from judder.errors import InputError, JudderError

INITIAL_BACKOFF_SECONDS = 0.05
MAX_BACKOFF_SECONDS = 2.0
WARNING_INTERVAL_SECONDS = 30.0
log = logging.getLogger("judder")


class RetryInterruptedError(JudderError):
    """An operation was still failing when its stop event was set or its timeout expired."""


class RecordsExpiredError(JudderError):
    """Kafka's retention deleted the requested records, so retrying cannot succeed."""


def retry_until_stopped[Result](
    operation: Callable[[], Result],
    stop_event: threading.Event | None = None,
    on_failure: Callable[[JudderError], None] = lambda error: None,
) -> Result:
    """Call ``operation`` with exponential backoff until it raises no transient ``JudderError``.

    ``on_failure`` receives each transient error. Raises ``RetryInterruptedError`` if ``operation``
    fails and ``stop_event`` is set before the next attempt.
    """
    return _OutageRetry(stop_event or threading.Event(), on_failure).run(
        operation, tenacity.stop_never
    )


def retry_with_timeout[Result](operation: Callable[[], Result], timeout_seconds: float) -> Result:
    """Retry like ``retry_until_stopped``, but only for ``timeout_seconds``.

    Raises ``RetryInterruptedError`` if ``operation`` fails after that time.
    """
    return _OutageRetry(threading.Event(), lambda error: None).run(
        operation, tenacity.stop_after_delay(timeout_seconds)
    )


def poll_until[Result](
    operation: Callable[[], Result],
    is_complete: Callable[[Result], bool],
    max_attempts: int,
    interval_seconds: float,
) -> Result:
    """Call ``operation`` until ``is_complete`` accepts its result, and return that result.

    After ``max_attempts`` calls, return the last result. Exceptions are not retried.
    """
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_not_result(is_complete),
        stop=tenacity.stop_after_attempt(max_attempts),
        wait=tenacity.wait_fixed(interval_seconds),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    return retrying(operation)


def _is_transient(error: BaseException) -> bool:
    permanent_errors = (InputError, RecordsExpiredError, RetryInterruptedError)
    return isinstance(error, JudderError) and not isinstance(error, permanent_errors)


class _OutageRetry:
    """The tenacity callbacks for one retried operation, and the state that they share."""

    _last_error: JudderError

    def __init__(
        self, stop_event: threading.Event, on_failure: Callable[[JudderError], None]
    ) -> None:
        self._stop_event = stop_event
        self._on_failure = on_failure
        self._warned_at: float | None = None

    def run[Result](self, operation: Callable[[], Result], stop: tenacity.stop.StopBaseT) -> Result:
        started_at = time.monotonic()
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            wait=tenacity.wait_exponential(INITIAL_BACKOFF_SECONDS, max=MAX_BACKOFF_SECONDS),
            stop=stop,
            after=self._report_failure,
            sleep=self._sleep,
            retry_error_callback=lambda state: self._raise_interrupted(),
        )
        result = retrying(operation)
        if self._warned_at is not None:
            log.info("Resumed after retrying for %.0f s.", time.monotonic() - started_at)
        return result

    def _report_failure(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, JudderError)
        self._last_error = error
        self._on_failure(error)
        now = time.monotonic()
        if self._warned_at is None or now - self._warned_at > WARNING_INTERVAL_SECONDS:
            log.warning("%s Trying again until it succeeds; no data is lost.", error)
            self._warned_at = now

    def _sleep(self, seconds: float) -> None:
        if self._stop_event.wait(seconds):
            self._raise_interrupted()
        if 2 * seconds >= MAX_BACKOFF_SECONDS:
            # urllib3's exceptions hold each request's body in a reference cycle, and a process
            # that only waits allocates too few objects to trigger the garbage collector.
            gc.collect()

    def _raise_interrupted(self) -> NoReturn:
        error = self._last_error
        raise RetryInterruptedError(f"stopped retrying: {error.cause}", error.fix) from error
