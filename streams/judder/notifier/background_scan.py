"""Scans for lag, blind spots and outliers in a thread, so that a slow scan delays no alarm."""

import threading
import time
from collections.abc import Callable, Set
from concurrent.futures import Future
from typing import NamedTuple

from judder.errors import JudderError
from judder.notifier.peer_notices import PeerNotices, derive_peer_notices
from judder.services.coverage.scanner import BlindSpotScanner, CoverageScan
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.statuses import WorkerProgress, query_worker_progress

# The fraction of time spent scanning: usually, and while an alarm from a backlog waits for a scan.
_DUTY_CYCLE = 0.05
_AWAITED_DUTY_CYCLE = 0.5
_MAX_PAUSE_SECONDS = 60  # this takes precedence over the fraction


class ScanResult(NamedTuple):
    """The result of one scan, or the ``error`` with which it failed."""

    time: int  # its start, in ns
    progress: WorkerProgress | None = None
    scan: CoverageScan | None = None
    error: str = ""
    peers: PeerNotices | None = None  # None if the plant file could not be read


class BackgroundScan:
    """Runs one scan at a time, at least ``min_interval_seconds`` apart."""

    def __init__(
        self,
        settings: Settings,
        min_interval_seconds: float,
        list_notified_subjects: Callable[[], Set[str]],
    ) -> None:
        self._list_notified_subjects = list_notified_subjects
        self._prefix, self._min_interval_seconds = settings.prefix, min_interval_seconds
        self._db = InfluxDatabase(settings)
        self._scanner = BlindSpotScanner(settings, self._db)
        self._future: Future[ScanResult] | None = None
        self._started_at = self._duration = 0.0  # of the last scan, in monotonic seconds

    def start_if_due(self, scored_until: int, *, is_awaited: bool) -> None:
        """Start a scan if one is due. ``scored_until`` applies if no worker has reported."""
        duty_cycle = _AWAITED_DUTY_CYCLE if is_awaited else _DUTY_CYCLE
        interval = max(self._min_interval_seconds, self._duration / duty_cycle)
        due_at = self._started_at + min(interval, self._duration + _MAX_PAUSE_SECONDS)
        if self._future is None and time.monotonic() >= due_at:
            self._future, self._started_at = Future(), time.monotonic()
            # An executor's thread would delay the exit for as long as a server does not respond.
            arguments = self._future, scored_until, self._list_notified_subjects()
            threading.Thread(target=self._run, args=arguments, daemon=True).start()

    def take_result(self) -> ScanResult | None:
        """Return the result of a finished scan, once."""
        if self._future is None or not self._future.done():
            return None
        future, self._future = self._future, None
        return future.result()

    def close(self) -> None:
        if self._future is None or self._future.done():  # the clients are not thread-safe
            self._scanner.close()
            self._db.close()

    def _run(self, future: Future[ScanResult], scored_until: int, subjects: Set[str]) -> None:
        try:
            result = self._scan(time.time_ns(), scored_until, subjects)
        except Exception as error:
            future.set_exception(error)
        else:
            self._duration = time.monotonic() - self._started_at
            future.set_result(result)

    def _scan(self, now: int, scored_until: int, notified_subjects: Set[str]) -> ScanResult:
        try:
            progress = query_worker_progress(self._db, self._prefix, now)
            scan = self._scanner.scan(now, progress.scored_until if progress else scored_until)
        except JudderError as error:
            return ScanResult(now, error=error.cause)
        peers = None if scan.plant_error else derive_peer_notices(scan, notified_subjects, now)
        return ScanResult(now, progress, scan, peers=peers)
