"""Finding the windows that the signal page shows, and saying where they differ from the request."""

import threading
import time
from typing import NamedTuple

from cachetools import TTLCache

from judder.records.chunk import SignalRecord
from judder.records.times import MILLISECOND, format_duration
from judder.services.errors import NotFoundError
from judder.services.live.cache import SiteStateCache
from judder.services.signals.options import SignalOptions
from judder.services.waveforms import (
    IncompleteSearchError,
    find_baseline_window,
    find_nearest_window,
    list_stream_windows,
    select_evenly_spaced_windows,
)
from judder.services.window_analysis import WindowAnalyzer
from judder.storage.influx.archive import ArchivedWindow, read_archived_record
from judder.storage.influx.window_states import query_last_running_time, query_window_state

_CACHE_SAMPLE_COUNT = 16_000_000  # two of the largest waterfalls; 96 MB with their spectra
_CACHE_SECONDS = 600
_MAX_WATERFALL_ROWS = 40
_STATE_PHRASES = {"idle": "the machine was stopped", "sensor_fault": "the sensor was faulty"}

type _CacheKey = tuple[str, str, str | None, int]  # machine, sensor, stream and time


class StoredWindow(NamedTuple):
    analyzer: WindowAnalyzer
    state: str | None  # the operating state, if it is known


class WindowCache:
    """The windows that were shown last, so that a zoom reads and measures nothing. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._windows: TTLCache[_CacheKey, StoredWindow] = TTLCache(
            _CACHE_SAMPLE_COUNT,
            _CACHE_SECONDS,
            getsizeof=lambda window: window.analyzer.record.length,
        )

    def get(self, key: _CacheKey) -> StoredWindow | None:
        with self._lock:
            return self._windows.get(key)

    def put(self, key: _CacheKey, window: StoredWindow) -> None:
        with self._lock:
            self._windows[key] = window


class WindowFinder:
    """Finds the windows of one stream of a sensor, for one request.

    Attributes:
        notes: A sentence for each way in which a result differs from what was requested.
        failure: How a search failed, such as `timed out`. A retry may then find a nearer window.
    """

    def __init__(self, site: SiteStateCache, cache: WindowCache, options: SignalOptions) -> None:
        self._site, self._cache = site, cache
        self._machine, self._sensor, self._stream = options.machine, options.sensor, options.stream
        self._settings = site.plant.get_settings(options.machine)
        self.notes: list[str] = []
        self.failure: str | None = None

    def find_at(self, at: int, role: str) -> WindowAnalyzer:
        """Return the window nearest to the time ``at``. ``role`` names it in the notes."""
        window, failure = self._search(at)
        offset = window.analyzer.record.time - at
        if abs(offset) > MILLISECOND:
            distance = f"{format_duration(abs(offset))} {'later' if offset > 0 else 'earlier'}"
            cause = f"The search for the {role} window {failure}"
            self.notes.append(
                f"{cause if failure else f'The {role} window is not stored'}. "
                f"The nearest one is shown, which is {distance}."
            )
        self._add_state_note(window, role)
        return window.analyzer

    def find_latest(self, *, needs_signal: bool) -> WindowAnalyzer:
        """Return the newest window, or while the machine is stopped the last running one.

        A faulty sensor's window is skipped only with ``needs_signal``, since it shows the fault.
        """
        newest, _ = self._search(time.time_ns())
        is_skipped = newest.state == "idle" or (needs_signal and newest.state == "sensor_fault")
        newest_time = newest.analyzer.record.time
        running = self._find_last_running(newest_time) if is_skipped else None
        if self.failure:
            self.notes.append(f"The search for the window {self.failure}. A newer one may exist.")
        if running:
            self.notes.append(
                "This is the last running window that is stored. In the newest one, "
                f"{format_duration(newest_time - running.record.time)} later, "
                f"{_STATE_PHRASES[newest.state or '']}."
            )
            return running
        self._add_state_note(newest, "newest")
        return newest.analyzer

    def find_baseline(self, main: WindowAnalyzer) -> WindowAnalyzer:
        """Return the baseline's window for ``main``. Raises ``InputError`` if there is none."""
        actions = self._site.get_cached_state().list_actions(self._machine)
        events = (action.event for action in actions)
        window = find_baseline_window(self._site.db, main.record, main.speed.rpm, events)
        return self._read_archived(window)

    def find_in_period(self, start: int, end: int) -> list[WindowAnalyzer]:
        """Return the rows of a waterfall, the oldest first. Raises ``NotFoundError`` for none."""
        windows = self._list_archived(start, end)
        if not windows:
            raise NotFoundError("No window of this period is archived.")
        running = [window for window in windows if _may_be_running(window)]
        if not running:
            self.notes.append("The machine was not running in any window of this period.")
        elif omitted_count := len(windows) - len(running):
            self.notes.append(f"Windows in which it was not running are omitted: {omitted_count}.")
        rows = select_evenly_spaced_windows(running or windows, _MAX_WATERFALL_ROWS)
        return [self._read_archived(window) for window in rows]

    def _find_last_running(self, until: int) -> WindowAnalyzer | None:
        db, machine, sensor = self._site.db, self._machine, self._sensor
        if (row_time := query_last_running_time(db, machine, sensor, until)) is not None:
            window, _ = self._search(row_time)
            if window.analyzer.record.time == row_time:
                return window.analyzer
        archived = self._list_archived(0, until)
        last = next(filter(_may_be_running, reversed(archived)), None)
        return self._read_archived(last) if last else None

    def _search(self, at: int) -> tuple[StoredWindow, str | None]:
        """Return the window nearest to ``at``, and how the search failed, if it did."""
        if cached := self._get_cached(at):
            return cached, None
        site, machine, sensor, failure = self._site, self._machine, self._sensor, None
        try:
            record = find_nearest_window(
                site.settings,
                site.db,
                machine,
                sensor,
                at,
                stream=self._stream,
                is_kafka_available=site.is_kafka_available,
            )
        except IncompleteSearchError as error:
            record = error.nearest
            self.failure = failure = error.failure
        if record is None:
            raise NotFoundError(f"No window of the sensor {sensor!r} of {machine!r} is stored.")
        window = self._get_cached(record.time) or self._store(record, self._query_state(record))
        return window, failure

    def _query_state(self, record: SignalRecord) -> str | None:
        """Return the state in the window's row, or in the archive, which may outlast the row."""
        at = record.time
        state = query_window_state(self._site.db, self._machine, self._sensor, at)
        return state or next((window.state for window in self._list_archived(at, at)), None)

    def _list_archived(self, start: int, end: int) -> list[ArchivedWindow]:
        db, machine, sensor = self._site.db, self._machine, self._sensor
        return list_stream_windows(db, machine, sensor, self._stream, start, end)

    def _read_archived(self, window: ArchivedWindow) -> WindowAnalyzer:
        if cached := self._get_cached(window.time):
            return cached.analyzer
        record = read_archived_record(self._site.db, self._machine, window)
        return self._store(record, window.state).analyzer

    def _get_cached(self, at: int) -> StoredWindow | None:
        window = self._cache.get((self._machine, self._sensor, self._stream, at))
        return window if window and window.analyzer.settings == self._settings else None

    def _store(self, record: SignalRecord, state: str | None) -> StoredWindow:
        analyzer = WindowAnalyzer(record, self._settings, is_stopped=state == "idle")
        window = StoredWindow(analyzer, state)
        if state:  # an unscored window gets its state later
            self._cache.put((self._machine, self._sensor, self._stream, record.time), window)
        return window

    def _add_state_note(self, window: StoredWindow, role: str) -> None:
        if window.state in _STATE_PHRASES:
            self.notes.append(f"In the {role} window, {_STATE_PHRASES[window.state]}.")


def _may_be_running(window: ArchivedWindow) -> bool:
    """Return whether it ran. Judder 0.2.0 archived no state, but a stop has no condition."""
    return window.is_running or (window.state is None and window.condition != "unknown")
