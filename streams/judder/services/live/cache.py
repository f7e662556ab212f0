"""Reading the state of a site: continuously for the console, or once for a command."""

import threading
import time
from collections.abc import Iterable
from contextlib import closing
from typing import Any, NamedTuple

from judder.errors import JudderError
from judder.pipeline.episode.events import build_annotation
from judder.records.chunk import Event
from judder.records.plant import Plant
from judder.records.results import Annotation
from judder.records.times import DAY, MINUTE, SECOND
from judder.registry.topic import Registry
from judder.services.coverage.scanner import BlindSpotScanner
from judder.services.live.database_state import (
    EMPTY_DATABASE_STATE,
    DatabaseState,
    DatabaseStateReader,
    EventKey,
    get_event_key,
)
from judder.services.live.episode_log import EpisodeIndex
from judder.services.live.kafka_state import KafkaState, KafkaStateReader
from judder.services.live.poller import BackgroundPoller, PollResult
from judder.services.live.site_state import CoverageState, SiteState
from judder.services.peers.comparison import find_outliers
from judder.services.peers.index import PeerIndex
from judder.services.peers.jobs import list_acknowledged_machines
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase

_QUERY_TIMEOUT_SECONDS = 20.0
# Once the workers lag by this much, the chunk topic is searched for unscored events.
_EVENT_SEARCH_LAG = 30 * SECOND
_EVENT_SEARCH_LOOKBACK = 7 * DAY  # if no worker has reported its progress
_RESEND_PERIOD = 2 * MINUTE  # for gateways to reconnect and send their spools after an outage


class _KafkaOutage(NamedTuple):
    scored_until: int  # when it began; 0 if that is not known
    last_failed_at: int


class _PendingEvent(NamedTuple):
    annotation: Annotation
    added_at: int


class SiteStateCache:
    """Keeps the state of one site current in background threads. Thread-safe.

    It also remembers the events that Kafka has and no worker has scored, so that every page shows
    an operator's action at once.

    Attributes:
        settings: The site's settings.
        db: The site's database, for the queries that are not cached.
    """

    def __init__(self, settings: Settings, coverage_interval: float = 10.0) -> None:
        settings.build_kafka_options()  # raises for an invalid setting, which is not an outage
        self.settings, self.db = settings, InfluxDatabase(settings, _QUERY_TIMEOUT_SECONDS)
        self._kafka_reader = KafkaStateReader(settings)
        self._scanner = BlindSpotScanner(settings, self.db)
        database_reader = DatabaseStateReader(settings, self.db)
        self._database = BackgroundPoller(
            "InfluxDB", database_reader.read, EMPTY_DATABASE_STATE, interval=3.0
        )
        self._episodes = BackgroundPoller(
            "Kafka", self._read_episodes, EpisodeIndex(), interval=2.0, is_incremental=True
        )
        # Parsing a large plant file takes seconds, which must not delay an alarm.
        self._plant = BackgroundPoller(
            "Kafka", self._kafka_reader.read_plant, Plant(), interval=2.0, is_incremental=True
        )
        self._coverage = BackgroundPoller(
            "Kafka or InfluxDB",
            self._read_coverage,
            CoverageState([], set(), []),
            coverage_interval,
        )
        self._pollers: list[BackgroundPoller[Any]] = [self._database, self._episodes, self._plant]
        self._kafka_outage = _KafkaOutage(0, 0)  # the most recent one
        self._pending_lock = threading.Lock()
        self._pending_events: dict[EventKey, _PendingEvent] = {}

    def start(self) -> None:
        for poller in (*self._pollers, self._coverage):
            poller.start()

    def stop(self) -> None:
        for poller in (*self._pollers, self._coverage):
            poller.stop()

    @property
    def is_kafka_available(self) -> bool:
        return self._episodes.result.error is None

    @property
    def plant(self) -> Plant:
        """The last plant file that could be read."""
        return self._plant.result.value

    def get_registry(self) -> Registry:
        """Return the registry that it follows. Raises ``JudderError`` at once if Kafka is down."""
        error, registry = self._episodes.result.error, self._kafka_reader.registry
        if error or registry is None:
            raise JudderError(error or "The plant file has not been read from Kafka yet.")
        return registry

    def get_state(self, *, refresh_coverage: bool = False) -> SiteState:
        """Return the current state. A source is read again first only if that is fast.

        The blind spots come from the last periodic scan, unless ``refresh_coverage`` is set.
        """
        pollers = [*self._pollers, self._coverage] if refresh_coverage else self._pollers
        request_times = [poller.request_refresh() for poller in pollers]
        for poller, requested_at in zip(pollers, request_times, strict=True):
            poller.wait_for_refresh(requested_at)
        return self.get_cached_state()

    def get_cached_state(self) -> SiteState:
        """Return the state of the last periodic reads, without waiting."""
        database, episodes, plant = self._database.result, self._episodes.result, self._plant.result
        # The last plant file serves while a new one is parsed, but there must be one.
        error = episodes.error or (plant.error if plant.read_at is None else None)
        read_at = plant.read_at and episodes.read_at
        kafka = PollResult(KafkaState(episodes.value, plant.value), read_at, error)
        pending_events = self._prune_pending_events(database.value)
        return SiteState(
            time.time_ns(),
            kafka,
            database,
            self._coverage.result,
            pending_events,
            max_silence_horizon=self._get_max_silence_horizon(),
        )

    def add_pending_event(self, event: Event, episodes: EpisodeIndex) -> None:
        """Show ``event`` until it is scored, as an action on the machine's open alarm, if any."""
        annotation = build_annotation(event)
        if changes := episodes.open.get(event.machine):
            annotation.episode, annotation.changes = changes[0].episode, len(changes)
        pending_event = _PendingEvent(annotation, time.time_ns())
        with self._pending_lock:
            self._pending_events.setdefault(get_event_key(annotation), pending_event)

    def _prune_pending_events(self, database: DatabaseState) -> list[Annotation]:
        """Remove the events that the workers have processed, and return the remaining ones."""
        # An event that the workers ignored never appears in the database, so it expires by time.
        expired_until = database.scored_until - MINUTE if database.scored_until else 0
        with self._pending_lock:
            self._pending_events = {
                key: event
                for key, event in self._pending_events.items()
                if key not in database.events and event.added_at > expired_until
            }
            return [event.annotation for event in self._pending_events.values()]

    def _read_episodes(self) -> EpisodeIndex:
        try:
            episodes = self._kafka_reader.read_episodes()
        except JudderError:
            horizon = self._get_max_silence_horizon() or self._database.result.value.scored_until
            self._kafka_outage = _KafkaOutage(horizon or 0, time.time_ns())
            raise
        database, now = self._database.result, time.time_ns()
        scored_until = database.value.scored_until or now - _EVENT_SEARCH_LOOKBACK
        # While workers lag, only Kafka has the events from other clients or from before a restart.
        if not database.error and now - scored_until > _EVENT_SEARCH_LAG:
            for event in self._kafka_reader.read_new_events(scored_until):
                self.add_pending_event(event, episodes)
        return episodes

    def _read_coverage(self) -> CoverageState:
        self._database.wait_for_first_read()
        database = self._database.result
        if database.read_at is None:  # without the workers' progress, every sensor may seem silent
            raise JudderError(str(database.error))
        horizon = self._get_max_silence_horizon() or database.value.scored_until
        outliers = self._coverage.result.value.outliers
        return _scan_coverage(self._scanner, database.value, horizon, outliers)

    def _get_max_silence_horizon(self) -> int | None:
        """Return the start of a Kafka outage, unless gateways have had time to recover from it."""
        outage = self._kafka_outage
        is_recent = time.time_ns() - outage.last_failed_at < _RESEND_PERIOD
        return outage.scored_until if is_recent else None


def read_site_state(settings: Settings) -> SiteState:
    """Read the state once, without threads. Raises ``JudderError`` if a source is down."""
    settings.build_kafka_options()  # reports an invalid setting before any outage
    with (
        closing(InfluxDatabase(settings, _QUERY_TIMEOUT_SECONDS)) as db,
        closing(KafkaStateReader(settings)) as kafka_reader,
        closing(BlindSpotScanner(settings, db)) as scanner,
    ):
        now, database = time.time_ns(), DatabaseStateReader(settings, db).read()
        return SiteState(
            now=now,
            kafka=PollResult(
                KafkaState(kafka_reader.read_episodes(), kafka_reader.read_plant()), now
            ),
            database=PollResult(database, now),
            coverage=PollResult(_scan_coverage(scanner, database, database.scored_until), now),
            pending_events=[],
        )


def _scan_coverage(
    scanner: BlindSpotScanner,
    database: DatabaseState,
    scored_until: int | None,
    known_outliers: Iterable[str] = (),
) -> CoverageState:
    """Find blind spots and outliers. Without ``scored_until``, a lack of rows proves nothing."""
    now = time.time_ns()
    scan = scanner.scan(now, scored_until)
    blind_spots = [
        blind_spot
        for blind_spot in scan.blind_spots
        if blind_spot.is_persistent
        and (scored_until or blind_spot.kind not in ("silent", "never-sent"))
    ]
    errors = sorted(set(scan.errors_by_kind.values()))
    peers = PeerIndex(scan.sensors, scan.plant, now)
    acknowledged = list_acknowledged_machines(peers, database.events.values())
    outliers = find_outliers(peers, {*known_outliers, *acknowledged})
    return CoverageState(blind_spots, scan.machines, errors, peers, outliers, scan.plant_error)
