"""Detects a backlog that Kafka's retention will delete, while there is still time to act."""

import logging
import time

from judder.errors import JudderError
from judder.records.times import format_duration
from judder.services.coverage.blind_spots import BlindSpot
from judder.settings import Settings
from judder.storage.kafka.consumer_group import read_backlog, read_oldest_append_time
from judder.storage.kafka.retention import SizeEstimator, sum_bytes
from judder.storage.kafka.topics import describe_chunk_topic

log = logging.getLogger("judder")

_CHECK_INTERVAL_SECONDS = 20
_WARNING_FRACTION = 0.5  # of the retention's time or size
_MAX_SIZE_FACTOR = 1.5  # a topic that exceeds its limit by this factor is not being trimmed


class RetentionCheck:
    """Compares the unscored records with the chunk topic's retention."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._estimator = SizeEstimator(settings)
        self._blind_spots: list[BlindSpot] = []
        self._next_check_at = 0.0
        self._has_failed = False

    def find_blind_spots(self, now: int) -> list[BlindSpot]:
        """Return the result of the last check that succeeded, and check again if that is due.

        A failure is only logged, because the ACLs of Judder 0.2.0 do not permit this check.
        """
        if time.monotonic() >= self._next_check_at:
            try:
                reason = self._describe_risk(now)
            except JudderError as error:
                if not self._has_failed:
                    log.warning("Cannot compare the backlog with the retention: %s", error)
                self._has_failed = True
            else:
                since = self._blind_spots[0].since if self._blind_spots else now
                self._blind_spots = [BlindSpot("retention", since, reason)] if reason else []
                self._has_failed = False
            self._next_check_at = time.monotonic() + _CHECK_INTERVAL_SECONDS
        return self._blind_spots

    def close(self) -> None:
        self._estimator.close()

    def _describe_risk(self, now: int) -> str | None:
        topic, reader = describe_chunk_topic(self._settings), self._estimator.reader
        backlog = read_backlog(reader)
        fix = "Start or add workers, or raise the retention with `judder setup`"
        age = now - (read_oldest_append_time(reader, backlog) or now)
        if 0 <= topic.retention * _WARNING_FRACTION < age:
            return (
                f"Records have waited {format_duration(age)} for a worker, and Kafka deletes them "
                f"after {format_duration(topic.retention)}. {fix}"
            )
        if (limit := topic.partition_retention_bytes) < 0:
            return None
        strata = self._estimator.estimate(reader.get_offset_ranges(topic.name))
        sizes = [sum_bytes(strata[item.partition], item.offsets.start) for item in backlog]
        waiting = sum(sizes) if topic.has_shared_limit else max(sizes)
        if waiting > limit * _WARNING_FRACTION:
            return (
                f"About {waiting / 1e6:,.0f} MB of records wait for a worker, and Kafka can delete "
                f"them above {limit / 1e6:,.0f} MB. {fix}"
            )
        total = sum(map(sum_bytes, strata.values()))
        if topic.has_shared_limit and total > limit * _MAX_SIZE_FACTOR:
            return (
                f"{topic.name} holds about {total / 1e6:,.0f} MB, above its limit of "
                f"{limit / 1e6:,.0f} MB, so Kafka's disk may fill. Check that the workers have the "
                "Delete permission on it"
            )
        return None
