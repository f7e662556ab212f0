"""The worker process: startup, background threads and exit status."""

import gc
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from judder.allocation import tune_allocation
from judder.errors import JudderError
from judder.records.times import parse_duration
from judder.settings import Settings
from judder.storage.influx.archive_retention import run_archive_retention
from judder.storage.kafka.faust_adapter import create_event_loop
from judder.storage.kafka.retention import run_chunk_retention
from judder.worker.app import Worker
from judder.worker.connections import WorkerConnections
from judder.worker.endpoint import start_http_endpoint
from judder.worker.metrics import WorkerMetrics
from judder.worker.rollups import run_rollups
from judder.worker.watchdog import wait_for_deadlock

log = logging.getLogger("judder")


def run_worker(settings: Settings, listen_address: str, stall_timeout_seconds: float) -> NoReturn:
    """Run a worker until it is stopped or fails, then exit the process.

    ``/health`` is served at ``listen_address``, and fails when records have waited for
    ``stall_timeout_seconds`` without progress.
    """
    archive_retention = parse_duration(settings.archive_retention)
    connections = WorkerConnections(settings)
    connections.influx.check_connection()
    metrics = WorkerMetrics(connections, stall_timeout_seconds)
    url = start_http_endpoint(metrics, listen_address)
    log.info(
        "Worker %s consumes %s. See %s/health and /metrics",
        metrics.worker_name,
        connections.chunk_topic.name,
        url,
    )

    def expire_waveforms() -> None:
        run_archive_retention(settings, archive_retention)

    def expire_chunks() -> None:
        run_chunk_retention(settings)

    def roll_up_rows() -> None:
        run_rollups(settings, lambda: metrics.is_assigned(0))  # so that one worker does it

    def exit_on_deadlock() -> None:
        reason = wait_for_deadlock(settings, metrics.get_stall_reason, metrics.is_influx_available)
        raise JudderError(
            f"the worker is stuck, although Kafka and InfluxDB are available: {reason}",
            "It exits so that its supervisor restarts it. Nothing is lost.",
        )

    connections.activity.subscribe_to_compiler()
    monitoring_tasks = metrics.run_lag_probe, metrics.run_reporter, exit_on_deadlock
    for task in (*monitoring_tasks, expire_waveforms, expire_chunks, roll_up_rows):
        threading.Thread(
            target=_run_background_task, args=(task,), name=task.__name__, daemon=True
        ).start()
    # The objects that exist now live as long as the process, so the collector can skip them.
    gc.freeze()
    tune_allocation()
    create_event_loop().run_until_complete(_run_and_exit(connections, metrics))
    raise AssertionError("unreachable")


async def _run_and_exit(connections: WorkerConnections, metrics: WorkerMetrics) -> None:
    with _exit_process_afterwards():
        await Worker(connections, metrics).run()
        log.info("Stopped. All scored records are stored and committed.")


def _run_background_task(task: Callable[[], None]) -> None:
    """Run ``task``, and exit the process if it ends: the worker could then stall undetected."""
    with _exit_process_afterwards():
        task()


@contextmanager
def _exit_process_afterwards() -> Iterator[None]:
    """Exit the process when the block ends, and report any exception that it raised."""
    exit_status = 1
    try:
        yield
        exit_status = 0
    except JudderError as error:
        print(f"Error: {error}", file=sys.stderr)
        exit_status = error.exit_status
    except Exception:
        log.exception("The worker failed. Its uncommitted records will be scored again.")
    finally:
        # No cleanup is needed, and a normal exit would join threads that may be blocked on an
        # unavailable service.
        sys.stderr.flush()
        os._exit(exit_status)
