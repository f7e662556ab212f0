"""Retry policies."""

import gc
import threading
import tracemalloc

import pytest

from judder import retry
from judder.errors import InputError, JudderError
from judder.retry import (
    RecordsExpiredError,
    RetryInterruptedError,
    poll_until,
    retry_until_stopped,
    retry_with_timeout,
)
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase


def build_operation(*outcomes):
    """Build a function that raises or returns each of ``outcomes`` in turn."""
    remaining = iter(outcomes)

    def run_operation():
        outcome = next(remaining)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return run_operation


def raise_outage():
    raise JudderError("the service is down", "Start it.")


def test_transient_errors_are_reported_and_retried_with_one_warning(caplog):
    errors, reported = [JudderError("first"), JudderError("second")], []

    assert retry_until_stopped(build_operation(*errors, 7), on_failure=reported.append) == 7
    assert reported == errors
    assert [record.levelname for record in caplog.records].count("WARNING") == 1


@pytest.mark.parametrize(
    "error_type", [InputError, RecordsExpiredError, RetryInterruptedError, ValueError]
)
def test_permanent_errors_are_not_retried(error_type):
    with pytest.raises(error_type, match="permanent"):
        retry_until_stopped(build_operation(error_type("permanent"), 7))


def test_stop_event_allows_one_attempt_and_then_interrupts_with_the_cause():
    stop_event = threading.Event()
    stop_event.set()

    assert retry_until_stopped(lambda: 7, stop_event) == 7
    with pytest.raises(RetryInterruptedError, match=r"the service is down.*Start it"):
        retry_until_stopped(raise_outage, stop_event)


def test_timeout_allows_retries_and_then_interrupts_with_the_cause():
    assert retry_with_timeout(build_operation(JudderError("first"), 7), 60) == 7
    with pytest.raises(RetryInterruptedError, match="the service is down"):
        retry_with_timeout(raise_outage, 0.1)


def test_polling_returns_the_first_complete_result_or_else_the_last():
    assert poll_until(build_operation(1, 2, 3), lambda result: result > 1, 3, 0) == 2
    assert poll_until(build_operation(1, 2, 3), lambda result: result > 9, 2, 0) == 2


def test_long_outage_does_not_leak_failed_requests(monkeypatch, dead_address):
    monkeypatch.setattr(retry, "MAX_BACKOFF_SECONDS", 0.001)
    lines, stop_event, allocated_bytes = [b"x" * 1_000_000] * 2, threading.Event(), []

    def record_memory(_error):
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
        if len(allocated_bytes) == 12:
            stop_event.set()

    db = InfluxDatabase(Settings(influx_url=f"http://{dead_address}"))
    gc.disable()
    tracemalloc.start()
    try:
        with pytest.raises(RetryInterruptedError):
            retry_until_stopped(lambda: db.write(lines), stop_event, record_memory)
    finally:
        tracemalloc.stop()
        gc.enable()
    assert max(allocated_bytes) < 4 * sum(map(len, lines))
