"""Deadlock detection: it distinguishes a stuck worker from one that is busy or waits out an outage.

Only a stuck worker benefits from a restart.
"""

import time
from collections.abc import Callable
from contextlib import closing

from numba.core import event

from judder.errors import JudderError
from judder.settings import Settings
from judder.storage.kafka.consumer_group import get_committed_offsets
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.types import OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter

# How long a worker may be stalled while both services are available. Joining the consumer group
# alone can take 30 s.
DEADLOCK_GRACE_SECONDS = 45.0
_CHECK_INTERVAL_SECONDS = 2.0
_PROBE_KEY = b"\x00probe"  # written as a tombstone; no snapshot key starts with a null byte


class ActivityTracker(event.Listener):
    """Records that the scoring thread is active during long work that completes no batch."""

    def __init__(self) -> None:
        self.last_active_time = time.monotonic()
        # The latest error of the operation that is being retried, if there is one.
        self.retry_error: JudderError | None = None

    def record_activity(self) -> None:
        self.last_active_time = time.monotonic()

    def subscribe_to_compiler(self) -> None:
        """Count numba's compiler passes as activity. Compiling can take minutes on first start."""
        event.register("numba:run_pass", self)

    def on_start(self, _: event.Event) -> None:
        self.record_activity()

    def on_end(self, _: event.Event) -> None:
        self.record_activity()


def wait_for_deadlock(
    settings: Settings,
    get_stall_reason: Callable[[], str | None],
    is_influx_available: Callable[[], bool],
) -> str:
    """Block until the worker is deadlocked, and return the stall reason.

    That is when it has been stalled for ``DEADLOCK_GRACE_SECONDS`` although Kafka and InfluxDB
    were available throughout.
    """
    grace_start_time = time.monotonic()
    while True:
        time.sleep(_CHECK_INTERVAL_SECONDS)
        if not (get_stall_reason() and is_influx_available() and _is_kafka_available(settings)):
            grace_start_time = time.monotonic()
        elif time.monotonic() - grace_start_time > DEADLOCK_GRACE_SECONDS and (
            stall_reason := get_stall_reason()
        ):
            return stall_reason


def _is_kafka_available(settings: Settings) -> bool:
    """Probe Kafka with new clients, including a write: a broker without quorum still reads."""
    try:
        get_committed_offsets(settings)
        with closing(KafkaReader(settings)) as reader:
            end_offsets = reader.get_end_offsets(settings.get_topic_name("chunks"))
        probes = [OutgoingRecord(_PROBE_KEY, None, partition) for partition in end_offsets]
        with closing(KafkaWriter(settings)) as writer:
            writer.write(settings.get_topic_name("state"), probes)
    except JudderError:
        return False
    return True
