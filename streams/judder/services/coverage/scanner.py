"""Scanning a site for blind spots, using the database, the rejected topic and the plant file."""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import NamedTuple

from judder.errors import JudderError, RecordError
from judder.records.limits import MAX_CLOCK_LEAD
from judder.records.plant import Plant
from judder.records.rejection import decode_rejection
from judder.records.silence import compute_silence_deadline
from judder.records.status import SensorStatus
from judder.records.times import DAY, MILLISECOND, MINUTE
from judder.registry.topic import Registry
from judder.services.coverage.blind_spots import (
    BlindSpot,
    BlindSpotKind,
    find_never_sent_blind_spots,
    find_rejection_blind_spots,
    find_sensor_blind_spots,
    suppress_silence_of_rejected_sensors,
)
from judder.services.coverage.rejection_tracker import RejectionTracker
from judder.services.coverage.retention_check import RetentionCheck
from judder.services.machine_names import list_site_machines
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.statuses import SensorStatusReader
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.types import OffsetRange

_MAX_REJECTIONS_PER_SCAN = 20_000  # of each partition, so that a flood cannot stall a scan
_MIN_STREAK_GAP = 10 * MINUTE  # a shorter gap never ends a streak of rejections
_RETRY_SECONDS = 60
_KAFKA_KINDS: tuple[BlindSpotKind, ...] = ("lost", "retention", "scattered")
_MAX_LISTING_DUTY_CYCLE = 0.02  # the fraction of time spent listing the site's machines


class CoverageScan(NamedTuple):
    """The result of one scan."""

    blind_spots: list[BlindSpot]  # including those that are not yet persistent
    sensors: list[SensorStatus]  # those that are in service
    machines: set[str]  # every machine of the site that was ever scored
    errors_by_kind: dict[BlindSpotKind, str]  # why a kind of blind spot could not be checked
    plant: Plant  # the last plant file that could be read

    @property
    def plant_error(self) -> str | None:
        """Why `plant` may be out of date or empty."""
        return self.errors_by_kind.get("never-sent")

    def get_persistent_blind_spots(self) -> list[BlindSpot]:
        """Return the persistent blind spots. Raises ``JudderError`` if the scan is incomplete."""
        if self.errors_by_kind:
            raise JudderError(next(iter(self.errors_by_kind.values())))
        return [blind_spot for blind_spot in self.blind_spots if blind_spot.is_persistent]


class _CheckFailure(NamedTuple):
    retry_at: float  # on the monotonic clock
    message: str


def find_blind_spots(settings: Settings) -> list[BlindSpot]:
    """Scan once, and return the persistent blind spots. While workers lag, sensors seem silent."""
    with (
        closing(InfluxDatabase(settings)) as db,
        closing(BlindSpotScanner(settings, db)) as scanner,
    ):
        return scanner.scan(time.time_ns()).get_persistent_blind_spots()


class BlindSpotScanner:
    """Scans a site repeatedly. It stays connected, and reads only the new records from Kafka.

    It opens its own registry unless it is given one, which the caller then closes.
    """

    def __init__(
        self, settings: Settings, db: InfluxDatabase, registry: Registry | None = None
    ) -> None:
        self._settings, self._db, self._shared_registry = settings, db, registry
        self._clients = ExitStack()
        self._reader = self._clients.enter_context(closing(KafkaReader(settings)))
        self._retention = self._clients.enter_context(closing(RetentionCheck(settings)))
        self._statuses = SensorStatusReader(db)
        self._rejections = RejectionTracker()
        self._next_offsets: dict[int, int] = {}  # in the rejected topic
        self._site_machines: set[str] = set()
        self._next_listing_at = 0.0
        self._plant = Plant()
        self._failures: dict[BlindSpotKind, _CheckFailure] = {}

    def scan(self, now: int, scored_until: int | None = None) -> CoverageScan:
        """Find the blind spots at the time ``now``. Raises ``JudderError`` if InfluxDB is down.

        ``scored_until`` is the append time up to which all records have been scored. It defaults
        to ``now``.
        """
        scored_until = min(scored_until or now, now)
        statuses = self._statuses.read(now)
        reporting_machines = {status.machine for status in statuses}
        site_machines = self._refresh_site_machines(reporting_machines)
        sensors = [
            status for status in statuses if status.machine in site_machines and not status.retired
        ]
        intervals = _find_shortest_intervals(sensors)
        blind_spots = find_sensor_blind_spots(sensors, now, scored_until)
        blind_spots += self._run_check(
            "never-sent",
            lambda: self._check_plant(site_machines | reporting_machines, intervals, scored_until),
        )
        listed_machines = set() if "never-sent" in self._failures else set(self._plant.machines)
        known_machines = site_machines | listed_machines
        blind_spots += self._run_check(
            "rejected", lambda: self._check_rejections(known_machines, intervals, scored_until)
        )
        if "rejected" not in self._failures:  # otherwise Kafka is probably down
            blind_spots += self._retention.find_blind_spots(now)
        errors_by_kind = {kind: failure.message for kind, failure in self._failures.items()}
        if "rejected" in errors_by_kind:
            errors_by_kind |= dict.fromkeys(_KAFKA_KINDS, errors_by_kind["rejected"])
        blind_spots = suppress_silence_of_rejected_sensors(blind_spots, self._rejections)
        return CoverageScan(blind_spots, sensors, site_machines, errors_by_kind, self._plant)

    def close(self) -> None:
        self._clients.close()

    def _refresh_site_machines(self, reporting_machines: set[str]) -> set[str]:
        """Return the site's machines, and list them again if a new name has appeared.

        The listing is rate-limited, because it is slow where several sites share a database.
        """
        started_at = time.monotonic()
        has_new_name = not reporting_machines <= self._site_machines
        if not self._next_listing_at or (has_new_name and started_at >= self._next_listing_at):
            self._site_machines = list_site_machines(self._settings, self._db)
            elapsed = time.monotonic() - started_at
            self._next_listing_at = started_at + elapsed / _MAX_LISTING_DUTY_CYCLE
        return self._site_machines

    def _run_check(
        self, kind: BlindSpotKind, check: Callable[[], Iterable[BlindSpot]]
    ) -> list[BlindSpot]:
        """Run ``check``, and record a failure instead of raising it.

        A Kafka user who may not read one topic can then still find the other blind spots.
        """
        if kind in self._failures and time.monotonic() < self._failures[kind].retry_at:
            return []
        try:
            blind_spots = list(check())
        except JudderError as error:
            self._failures[kind] = _CheckFailure(time.monotonic() + _RETRY_SECONDS, str(error))
            return []
        self._failures.pop(kind, None)
        return blind_spots

    def _check_plant(
        self, seen_machines: set[str], intervals: dict[str, float], scored_until: int
    ) -> Iterable[BlindSpot]:
        """Read the current plant file, and find its machines that have never sent a record."""
        self._registry.refresh()
        view = self._registry.view
        self._plant = view.get_plant()
        listed_since = view.find_listing_times(self._plant.machines.keys() - seen_machines)
        return find_never_sent_blind_spots(
            listed_since, self._plant.machines, intervals, scored_until
        )

    def _check_rejections(
        self, known_machines: set[str], intervals: dict[str, float], scored_until: int
    ) -> Iterable[BlindSpot]:
        """Read the new records of the rejected topic, and find the blind spots that they show."""

        def get_max_gap(machine: str | None) -> int:
            return max(compute_silence_deadline(0, intervals.get(machine or "")), _MIN_STREAK_GAP)

        topic = self._settings.get_topic_name("rejected")
        since = None if self._next_offsets else scored_until - DAY - MAX_CLOCK_LEAD
        ranges = {}
        for partition, (start, end) in self._reader.get_offset_ranges(topic, since=since).items():
            start = max(start, self._next_offsets.get(partition, 0), end - _MAX_REJECTIONS_PER_SCAN)
            ranges[partition] = OffsetRange(start, end)
        for record in self._reader.read_ranges(topic, ranges):
            with suppress(RecordError):  # `judder rejected` reports a malformed rejection
                rejection = decode_rejection(record.value or b"")
                self._rejections.add(rejection, record.timestamp * MILLISECOND, get_max_gap)
        self._next_offsets = {partition: offsets.end for partition, offsets in ranges.items()}
        self._rejections.expire(scored_until, get_max_gap)
        return find_rejection_blind_spots(self._rejections, known_machines, intervals)

    @cached_property
    def _registry(self) -> Registry:
        return self._shared_registry or self._clients.enter_context(Registry(self._settings))


def _find_shortest_intervals(sensors: Iterable[SensorStatus]) -> dict[str, float]:
    """Return the sending interval of each machine's most frequent sensor, in seconds."""
    intervals: dict[str, float] = {}
    for status in sensors:
        if interval := status.interval:
            intervals[status.machine] = min(interval, intervals.get(status.machine, interval))
    return intervals
