"""Connecting kafka-python clients, and translating their errors into ``JudderError``.

The gateway's small install imports this module, so it may depend only on kafka-python.
"""

import logging
import queue
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from kafka import errors

from judder.errors import InputError, JudderError
from judder.settings import TOPIC_NAMES, Settings

CONNECT_TIMEOUT_SECONDS = 10
# kafka-python keeps requesting offsets from a former leader until its metadata is this old.
METADATA_MAX_AGE_SECONDS = 3
_PARALLEL_CONNECT_DELAY_SECONDS = 1.5
_SETUP_FIX = "Run `judder setup`, and check JUDDER_PREFIX."


class KafkaUnavailableError(JudderError):
    """Kafka did not respond, or rejected the request. The same call may succeed later."""


class _Closeable(Protocol):
    def close(self) -> None: ...


def connect_client[Client: _Closeable](
    client_class: Callable[..., Client], settings: Settings, options: Mapping[str, object]
) -> Client:
    """Create a connected kafka-python client. ``options`` override those from ``settings``."""
    defaults = {
        "client_id": "judder",
        "bootstrap_timeout_ms": CONNECT_TIMEOUT_SECONDS * 1000,
        "reconnect_backoff_max_ms": 2000,
        "metadata_max_age_ms": METADATA_MAX_AGE_SECONDS * 1000,
    }
    handler, network_log = _BootstrapErrorHandler(), logging.getLogger("kafka.net.manager")
    network_log.addHandler(handler)
    try:
        all_options = {**defaults, **settings.build_kafka_options(), **options}
        return _connect_to_any_server(client_class, all_options)
    except errors.KafkaError as error:
        raise build_unavailable_error(settings, handler.reason or str(error)) from error
    finally:
        network_log.removeHandler(handler)


@contextmanager
def translate_kafka_errors(settings: Settings) -> Iterator[None]:
    """Convert any error that kafka-python raises in the block to ``KafkaUnavailableError``."""
    try:
        yield
    except errors.KafkaError as error:
        raise build_unavailable_error(settings, str(error)) from error


def build_unavailable_error(settings: Settings, reason: str) -> KafkaUnavailableError:
    """Build an error whose fix suits ``reason``, the text of a Kafka client's error.

    It matches on text because kafka-python only logs why a connection failed.
    """
    cluster = f"Kafka at {settings.kafka}"
    if "AuthenticationFailed" in reason or "SaslMechanism" in reason:
        return KafkaUnavailableError(
            f"{cluster} refused the login of {settings.kafka_user!r}",
            "Check JUDDER_KAFKA_USER, JUDDER_KAFKA_PASSWORD and JUDDER_KAFKA_MECHANISM.",
        )
    if "AuthorizationFailed" in reason:
        fix = "Grant the ACLs that docs/operations.md lists."
    elif "CERTIFICATE_VERIFY_FAILED" in reason:
        fix = (
            "Set JUDDER_KAFKA_CA to the broker's CA certificate, and use the host name of the "
            "broker's certificate in JUDDER_KAFKA."
        )
    elif "disconnected" in reason and settings.kafka_user:
        # kafka-python drops an authentication error that arrives together with the disconnect.
        fix = "Check JUDDER_KAFKA_USER, JUDDER_KAFKA_PASSWORD and JUDDER_KAFKA_TLS."
    elif "UnknownTopic" in reason:
        fix = _SETUP_FIX
    else:
        fix = "Check that Kafka is running, and check JUDDER_KAFKA and JUDDER_KAFKA_TLS."
    return KafkaUnavailableError(f"cannot use {cluster}: {reason[:300]}", fix)


def build_missing_topic_error(settings: Settings, topic: str) -> JudderError:
    """Build the error for a missing topic. It is an ``InputError`` if the user named the topic."""
    cause = f"Kafka at {settings.kafka} has no topic {topic} that this user can access"
    if topic not in map(settings.get_topic_name, TOPIC_NAMES):
        default_topic = settings.get_topic_name("chunks")
        return InputError(cause, f"Check --topic. The default is {default_topic}.")
    return JudderError(cause, _SETUP_FIX)


def _connect_to_any_server[Client: _Closeable](
    client_class: Callable[..., Client], options: dict[str, Any]
) -> Client:
    """Connect even if the hosts of some bootstrap servers are down.

    kafka-python picks any one server, and spends its entire timeout on it if its host is dead. So
    if the first client is slow, this starts one more for each server, and returns the first that
    connects.
    """
    servers = options["bootstrap_servers"]
    if isinstance(servers, str) or len(servers) == 1:
        return client_class(**options)
    results: queue.SimpleQueue[Client | Exception] = queue.SimpleQueue()
    first_connection = threading.Lock()

    def connect(bootstrap_servers: list[str]) -> None:
        try:
            client = client_class(**options | {"bootstrap_servers": bootstrap_servers})
        except Exception as error:
            results.put(error)
            return
        if first_connection.acquire(blocking=False):
            results.put(client)
        else:
            client.close()

    threading.Thread(target=connect, args=(servers,), daemon=True).start()
    try:
        result = results.get(timeout=_PARALLEL_CONNECT_DELAY_SECONDS)
    except queue.Empty:
        for server in servers:
            threading.Thread(target=connect, args=([server],), daemon=True).start()
        for _ in range(1 + len(servers)):
            if not isinstance(result := results.get(), Exception):
                break
    if isinstance(result, Exception):
        raise result
    return result


class _BootstrapErrorHandler(logging.Handler):
    """Captures the most specific reason that kafka-python logs for a failed bootstrap."""

    reason = ""

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection"):
            reason = record.getMessage().partition("failed: ")[2].partition(" (backoff")[0]
            # A timeout or a disconnect is less specific than any other reason.
            if not self.reason or not re.search("(?i)timed? ?out|disconnected", reason):
                self.reason = reason
