"""Syncing of the spool's files to disk, at a rate that a memory card can sustain."""

import logging
import os
import threading
from contextlib import suppress
from pathlib import Path
from time import monotonic

log = logging.getLogger("judder.gateway")

# The minimum time between automatic syncs. A power cut loses at most the writes of this interval.
_SYNC_INTERVAL_SECONDS = 0.1


class DiskSync:
    """Syncs an isolated write immediately, and the writes of a burst together on a timer."""

    def __init__(self) -> None:
        self._dirty_paths: set[Path] = set()
        self._last_sync_time = -_SYNC_INTERVAL_SECONDS
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()

    def mark_dirty(self, path: Path) -> None:
        """Include a file or directory in the next sync, without scheduling one."""
        self._dirty_paths.add(path)

    def schedule_sync(self, path: Path) -> None:
        """Sync `path` now, or when the minimum interval since the last sync has passed."""
        self._dirty_paths.add(path)
        if self._timer is not None:
            return
        delay = self._last_sync_time + _SYNC_INTERVAL_SECONDS - monotonic()
        if delay <= 0:
            self._sync_and_log_errors()
        else:
            self._timer = timer = threading.Timer(delay, self._sync_and_log_errors)
            timer.start()

    def sync(self) -> None:
        """Sync all dirty paths now. A failure raises `OSError`."""
        with self._lock:
            for path in self._dirty_paths.copy():
                # Discard before syncing, so that a concurrent write marks the path dirty again.
                self._dirty_paths.discard(path)
                try:
                    _sync_path(path)
                except OSError:
                    self._dirty_paths.add(path)
                    raise
            self._last_sync_time = monotonic()

    def _sync_and_log_errors(self) -> None:
        # Clear the timer before syncing, so that this sync covers every write that saw the timer.
        self._timer, self._last_sync_time = None, monotonic()
        try:
            self.sync()
        except OSError as error:
            log.error("Cannot sync the spool, so it may not survive a power cut: %s", error)


def _sync_path(path: Path) -> None:
    is_directory = path.is_dir()
    # Windows cannot open a directory, and syncs a directory entry together with its file.
    if is_directory and os.name == "nt":
        return
    with suppress(FileNotFoundError):  # the segment has been delivered and deleted
        descriptor = os.open(path, os.O_RDONLY if is_directory else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
