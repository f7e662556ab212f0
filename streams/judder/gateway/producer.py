"""The gateway's Kafka producer, which has one batch of records in flight at a time."""

from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain

from kafka import KafkaAdminClient, KafkaProducer
from kafka.cluster import ClusterMetadata
from kafka.errors import KafkaError, KafkaTimeoutError, MessageSizeTooLargeError
from kafka.future import Future
from kafka.partitioner import DefaultPartitioner, murmur2

from judder.errors import JudderError
from judder.gateway.spool import SpooledRecord
from judder.records.times import MILLISECOND
from judder.settings import Settings
from judder.storage.kafka.connection import (
    build_missing_topic_error,
    build_unavailable_error,
    connect_client,
)
from judder.storage.kafka.kafka_python_adapter import abort_producer

# This is less than `batch_size`, so each partition gets one Kafka record batch. Kafka accepts or
# rejects a record batch as a unit, so no record overtakes one that must be sent again.
MAX_BATCH_BYTES = 900_000
_PRODUCER_OPTIONS = {
    "acks": "all",
    "enable_idempotence": True,
    "allow_auto_create_topics": False,
    "batch_size": 1_000_000,
    "linger_ms": 10_000,  # a batch is sent by `flush`, not by this timer
    "request_timeout_ms": 60_000,
    "max_block_ms": 10_000,
    # The producer also refreshes its metadata after a leader error, and links may be metered.
    "metadata_max_age_ms": 300_000,
    "metrics_enabled": False,
}
_ADMIN_OPTIONS = {"request_timeout_ms": 5000}

_hash_key = lru_cache(maxsize=65_536)(murmur2)


class _CachingPartitioner(DefaultPartitioner):
    """The default partitioner with a cache, since hashing the key is a quarter of a send."""

    def partition(
        self,
        topic: str,
        key: bytes | None,
        serialized_key: bytes | None,
        value: bytes,
        serialized_value: bytes,
        cluster: ClusterMetadata,
    ) -> int:
        if key is None:
            return int(
                super().partition(topic, key, serialized_key, value, serialized_value, cluster)
            )
        key_hash: int = _hash_key(key)
        return (key_hash & 0x7FFFFFFF) % len(cluster.partitions_for_topic(topic))


class BatchProducer:
    """Sends batches to the chunk topic, and reports which records Kafka has acknowledged.

    For each batch, call `send_batch`, `wait_for_batch` and `get_append_times`. Not thread-safe.
    """

    def __init__(self, settings: Settings) -> None:
        settings.build_kafka_options()  # an invalid setting must raise now, and not be retried
        self._settings = settings
        self._topic = settings.get_topic_name("chunks")
        self._client: KafkaProducer | None = None
        self._partitions: list[int] = []
        self._futures_by_id: dict[int, list[Future]] = {}  # for the records of the current batch
        self._offline_brokers: set[int] = set()
        self._was_last_batch_slow = False
        self._has_stale_leader = False  # the client may still send to an offline broker

    def connect(self) -> KafkaProducer:
        """Return the client, connecting first if necessary. A failure raises `JudderError`."""
        if self._client is not None:
            return self._client
        options = _PRODUCER_OPTIONS | {"partitioner": _CachingPartitioner()}
        self._client = client = connect_client(KafkaProducer, self._settings, options)
        try:
            self._partitions = sorted(client.partitions_for(self._topic))
        except KafkaError as error:
            self.close()
            if isinstance(error, KafkaTimeoutError):
                raise build_missing_topic_error(self._settings, self._topic) from None
            raise self._translate_error(error) from None
        return client

    def send_batch(self, records: dict[int, SpooledRecord]) -> None:
        """Start sending `records`, which are keyed by their spool ids.

        An event is sent to every partition, because any of them may have its machine's state.
        """
        if self._has_stale_leader:
            self.close()
        send, topic = self.connect().send, self._topic
        if not self._was_last_batch_slow:  # an offline broker may be back, and may fail again
            self._offline_brokers = set()
        self._was_last_batch_slow = False
        try:
            self._futures_by_id = {
                record_id: [send(topic, value, key, partition=index) for index in self._partitions]
                if is_event
                else [send(topic, value, key)]
                for record_id, (key, _, is_event, value) in records.items()
            }
        except KafkaError as error:
            self.close()
            raise self._translate_error(error) from None

    def wait_for_batch(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds, and return whether each record has succeeded or failed."""
        if self._client is not None:
            with suppress(KafkaError):
                self._client.flush(timeout)
        return all(future.is_done for future in chain.from_iterable(self._futures_by_id.values()))

    def detect_failover(self) -> bool:
        """Return whether another broker has gone offline, and every partition has a leader again.

        If so, the next batch uses a new client. A dead host closes no connections, so the current
        client would wait for its request timeout of a minute.
        """
        self._was_last_batch_slow = True
        try:
            with closing(connect_client(KafkaAdminClient, self._settings, _ADMIN_OPTIONS)) as admin:
                (topic,) = admin.describe_topics([self._topic])
        except KafkaError, JudderError:
            return False
        partitions = topic["partitions"]
        if any(partition["leader_id"] < 0 for partition in partitions):
            return False
        offline = {broker for partition in partitions for broker in partition["offline_replicas"]}
        self._has_stale_leader = bool(offline - self._offline_brokers)
        self._offline_brokers = offline
        return self._has_stale_leader

    def get_append_times(self) -> dict[int, int]:
        """Return the append time in ns of each acknowledged record of the batch, by spool id."""
        return {
            record_id: futures[0].value.timestamp * MILLISECOND
            for record_id, futures in self._futures_by_id.items()
            if all(map(Future.succeeded, futures))
        }

    def build_delivery_error(self) -> JudderError:
        """Return the reason why records of the batch are not acknowledged."""
        futures = chain.from_iterable(self._futures_by_id.values())
        errors = (future.exception for future in futures if future.failed())
        return self._translate_error(next(errors, KafkaTimeoutError()))

    def close(self) -> None:
        """Discard the client and its unsent records. The next batch connects again."""
        client, self._client, self._has_stale_leader = self._client, None, False
        if client is not None:
            abort_producer(client)

    def _translate_error(self, error: Exception) -> JudderError:
        if isinstance(error, MessageSizeTooLargeError):
            return JudderError(
                f"Kafka at {self._settings.kafka} rejects records of this size",
                f"Set max.message.bytes of {self._topic} to 1048588 or more.",
            )
        is_timeout = isinstance(error, KafkaTimeoutError)
        reason = "timed out waiting for an acknowledgement" if is_timeout else str(error)
        return build_unavailable_error(self._settings, reason)
