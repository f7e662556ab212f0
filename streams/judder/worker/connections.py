"""A worker's connections to Kafka and InfluxDB, which persist across rebalances."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence

from judder.errors import JudderError
from judder.registry.topic import Registry
from judder.retry import retry_until_stopped
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase, RejectedLine
from judder.storage.influx.rollups.invalidation import RollupInvalidator
from judder.storage.influx.statuses import create_initial_statuses
from judder.storage.kafka.bulk_writer import BulkWriter
from judder.storage.kafka.move_log import MoveLog
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.snapshots import PartitionSnapshots, load_snapshots
from judder.storage.kafka.topics import check_topics
from judder.storage.kafka.types import OffsetRange, OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter
from judder.worker.watchdog import ActivityTracker


class WorkerConnections:
    """The clients that the scoring thread uses.

    The constructor does not retry: it raises if Kafka is unreachable or the topics are missing.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.influx = InfluxDatabase(settings)
        self.rollup_invalidator = RollupInvalidator(self.influx)
        self.chunk_topic = check_topics(settings)
        self.registry = Registry(settings)
        self.move_log = MoveLog(settings, self.chunk_topic.id)
        self.activity = ActivityTracker()
        self.reader = KafkaReader(settings, fetch_max_wait_ms=10)
        self.state_writer = BulkWriter(settings, settings.get_topic_name("state"))
        self._writer = KafkaWriter(settings, batch_size=500_000, linger_ms=5)
        self._has_initial_statuses = False

    def close(self) -> None:
        writers = self.state_writer, self._writer
        for client in (self.influx, self.registry, self.move_log, self.reader, *writers):
            client.close()

    def retry[Result](self, operation: Callable[[], Result], stop_event: threading.Event) -> Result:
        """Retry ``operation`` through an outage, and expose its latest error to the watchdog."""

        def record_error(error: JudderError) -> None:
            self.activity.retry_error = error

        try:
            return retry_until_stopped(operation, stop_event, record_error)
        finally:
            self.activity.retry_error = None

    def write_points(self, lines: Sequence[bytes]) -> list[RejectedLine]:
        """Write line protocol to InfluxDB, and return the index and cause of each rejected line."""
        if not self._has_initial_statuses:
            create_initial_statuses(self.influx, time.time_ns())
            self._has_initial_statuses = True
        return self.influx.write(lines)

    def write_records(self, topic_suffix: str, records: Sequence[OutgoingRecord]) -> None:
        """Write ``records`` to a topic such as ``"alarms"``, and wait for acknowledgement."""
        self._writer.write(self.settings.get_topic_name(topic_suffix), records)

    def load_snapshots(self, partitions: Iterable[int]) -> dict[int, PartitionSnapshots]:
        return load_snapshots(self.reader, partitions, self.chunk_topic.id)

    def get_offset_ranges(self, partitions: Iterable[int]) -> dict[int, OffsetRange]:
        """Return the offsets that the chunk topic retains in each of ``partitions``."""
        return self.reader.get_offset_ranges(self.chunk_topic.name, partitions)
