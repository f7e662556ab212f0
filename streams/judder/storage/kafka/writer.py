"""Writing records to any topic."""

import threading
from collections.abc import Iterable
from itertools import chain

from kafka import KafkaProducer

from judder.settings import Settings
from judder.storage.kafka.clients import OPERATION_TIMEOUT_SECONDS, open_producer
from judder.storage.kafka.connection import KafkaUnavailableError, translate_kafka_errors
from judder.storage.kafka.kafka_python_adapter import abort_producer
from judder.storage.kafka.types import OutgoingRecord, WriteReceipt


class KafkaWriter:
    """Writes records through one producer, which connects on first use. Thread-safe.

    After a failure the producer is discarded with its unsent records. So nothing is delivered
    later, and the next write finds the cluster again even if all known brokers have changed. The
    keyword arguments are the kafka-python producer options of the same names.
    """

    def __init__(self, settings: Settings, *, batch_size: int = 16_384, linger_ms: int = 0) -> None:
        self.settings = settings
        self._options = {"batch_size": batch_size, "linger_ms": linger_ms}
        self._lock = threading.Lock()
        self._producer: KafkaProducer | None = None

    def write(self, topic: str, records: Iterable[OutgoingRecord]) -> list[WriteReceipt]:
        """Send ``records`` to the topic with this full name, and wait for all in-sync replicas.

        Raises ``KafkaUnavailableError`` if any record is not acknowledged. Without records it does
        not connect.
        """
        iterator = iter(records)
        first_record = next(iterator, None)
        if first_record is None:
            return []
        with self._lock:
            if self._producer is None:
                self._producer = open_producer(self.settings, **self._options)
            producer = self._producer
        try:
            with translate_kafka_errors(self.settings):
                futures = [
                    producer.send(topic, value, key, partition=partition)
                    for key, value, partition in chain([first_record], iterator)
                ]
                results = [future.get(OPERATION_TIMEOUT_SECONDS) for future in futures]
        except KafkaUnavailableError:
            self._discard(producer)
            raise
        return [WriteReceipt(item.partition, item.offset, item.timestamp) for item in results]

    def close(self) -> None:
        """Disconnect. The next write connects again."""
        if self._producer is not None:
            self._discard(self._producer)

    def _discard(self, producer: KafkaProducer) -> None:
        with self._lock:
            if self._producer is producer:  # another thread may have replaced it
                self._producer = None
                abort_producer(producer)
