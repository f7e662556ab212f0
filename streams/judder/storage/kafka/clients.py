"""Factories for kafka-python clients, and the retry and reconnection logic that they share.

Only modules of this package use the raw clients. Other packages use ``KafkaReader``,
``KafkaWriter`` and the functions that are built on them.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import tenacity
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from judder.settings import Settings
from judder.storage.kafka.connection import (
    KafkaUnavailableError,
    connect_client,
    translate_kafka_errors,
)
from judder.storage.kafka.kafka_python_adapter import install_header_tolerant_batch

OPERATION_TIMEOUT_SECONDS = 30  # for one operation, including all its retries
# A broker whose host has died closes no connection, so only this timeout ends a request to it.
REQUEST_TIMEOUT_SECONDS = 12
RETRY_INTERVAL_SECONDS = 0.2
_COMMON_OPTIONS = {"request_timeout_ms": REQUEST_TIMEOUT_SECONDS * 1000}


def open_admin(settings: Settings) -> KafkaAdminClient:
    """Connect an admin client. It caches each group's coordinator, so prefer ``call_admin``."""
    return connect_client(KafkaAdminClient, settings, _COMMON_OPTIONS)


def open_producer(settings: Settings, **options: object) -> KafkaProducer:
    """Connect a producer that waits for all replicas. ``options`` override its defaults."""
    defaults = {
        "acks": "all",
        "allow_auto_create_topics": False,
        "max_block_ms": OPERATION_TIMEOUT_SECONDS * 1000,
        "metrics_enabled": False,
    }
    return connect_client(KafkaProducer, settings, _COMMON_OPTIONS | defaults | options)


def open_consumer(settings: Settings, **options: object) -> KafkaConsumer:
    """Connect a consumer that joins no group and commits no offsets."""
    install_header_tolerant_batch()
    defaults = {
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
    }
    return connect_client(KafkaConsumer, settings, _COMMON_OPTIONS | defaults | options)


class ReconnectingClient[Client: KafkaConsumer | KafkaAdminClient]:
    """A client that connects on first use and is replaced after each failure. Not thread-safe.

    A client knows only the brokers that were up at its last metadata request. If those go down and
    others come up, only a new client finds the cluster again.
    """

    def __init__(self, settings: Settings, open_client: Callable[[], Client]) -> None:
        self._settings = settings
        self._open_client = open_client
        self._client: Client | None = None

    @contextmanager
    def acquire(self) -> Iterator[Client]:
        """Yield the client. A Kafka error in the block becomes ``KafkaUnavailableError``."""
        if self._client is None:
            self._client = self._open_client()
        try:
            with translate_kafka_errors(self._settings):
                yield self._client
        except KafkaUnavailableError:
            self.close()
            raise

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()


def call_admin[Result](
    settings: Settings, operation: Callable[[KafkaAdminClient], Result]
) -> Result:
    """Call ``operation`` with an admin client, and retry it during a failover.

    Each attempt gets a new client, which looks up the coordinator and the controller again.
    """

    def call_with_new_client() -> Result:
        with closing(open_admin(settings)) as admin:
            return operation(admin)

    return retry_during_failover(settings, call_with_new_client)


def retry_during_failover[Result](settings: Settings, operation: Callable[[], Result]) -> Result:
    """Retry ``operation`` while a leader or coordinator is elected or a dead broker is listed.

    Raises ``KafkaUnavailableError`` after ``OPERATION_TIMEOUT_SECONDS``, or on any other Kafka
    error.
    """
    failover_errors = (errors.RetriableError, errors.UnknownBrokerIdError)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(failover_errors),
        stop=tenacity.stop_after_delay(OPERATION_TIMEOUT_SECONDS),
        wait=tenacity.wait_fixed(RETRY_INTERVAL_SECONDS),
        reraise=True,
    )
    with translate_kafka_errors(settings):
        return retrying(operation)
