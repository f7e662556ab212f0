"""The MQTT bridge, which acknowledges a message only once it is in the spool or in Kafka."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import tenacity

from judder.errors import JudderError, RecordError
from judder.gateway.gateway import Gateway, to_spooled_record
from judder.gateway.mapping import MessageMap
from judder.gateway.mqtt_session import MqttDelivery, MqttSession
from judder.gateway.spool import SpooledRecord
from judder.records.chunk import Event
from judder.records.limits import MAX_RECORD_BYTES
from judder.records.unreadable_message import encode_unreadable
from judder.records.wire import decode_record
from judder.retry import RetryInterruptedError

log = logging.getLogger("judder.bridge")

_BATCH_BYTES = 1_000_000
_POLL_TIMEOUT_SECONDS = 0.2
_RETRY_INTERVAL_SECONDS = 0.5
_MAX_WARNINGS_PER_MINUTE = 20


def run_bridge(
    session: MqttSession,
    gateway: Gateway,
    stop_event: threading.Event,
    message_map: MessageMap | None = None,
) -> int:
    """Forward messages until `stop_event` is set, and return the number that were acknowledged.

    Without `message_map`, each message must be one record in Judder's format.
    """
    converter = _MessageConverter(message_map)
    retrying = _build_retry_policy(stop_event)
    acknowledged_count, has_warned_of_qos = 0, False
    with suppress(RetryInterruptedError):
        while not stop_event.is_set():
            deliveries = session.receive(_POLL_TIMEOUT_SECONDS, _BATCH_BYTES)
            if not deliveries:
                continue
            if not has_warned_of_qos and any(delivery.message.qos == 0 for delivery in deliveries):
                has_warned_of_qos = True
                log.warning("Messages have QoS 0, so an outage loses them. Publish with QoS 1.")
            records = (record for delivery in deliveries for record in converter.convert(delivery))
            for batch in _split_into_batches(records):
                retrying(gateway.forward, *batch)
            retrying(gateway.secure)
            session.acknowledge(deliveries)
            acknowledged_count += len(deliveries)
    return acknowledged_count


class _MessageConverter:
    """Converts messages to records. An invalid message is forwarded too, for a worker to reject."""

    def __init__(self, message_map: MessageMap | None) -> None:
        self._message_map = message_map
        self._current_minute = 0
        self._warning_count = 0  # in the current minute

    def convert(self, delivery: MqttDelivery) -> list[SpooledRecord]:
        if delivery.is_duplicate:
            return []
        try:
            topic = delivery.message.topic
        except UnicodeError:
            topic = "\ufffd"
        payload, arrival_time = bytes(delivery.message.payload), delivery.arrival_time
        if self._message_map is None:
            return [self._wrap_payload(topic, payload, arrival_time)]
        # A retained message may be months old, so its arrival time would be wrong for it.
        if delivery.message.retain and self._message_map.is_dated_by_arrival(topic):
            return []
        records, error_message, machine = self._message_map.translate(topic, payload, arrival_time)
        spooled_records = [to_spooled_record(record) for record in records]
        if error_message is not None:
            self._warn_of_rejection(topic, error_message)
            key = None if machine is None else machine.encode()
            value = encode_unreadable(error_message, topic, arrival_time, payload)
            spooled_records.append(SpooledRecord(key, time=0, is_event=False, value=value))
        return spooled_records

    def _wrap_payload(self, topic: str, payload: bytes, arrival_time: int) -> SpooledRecord:
        """Make a Kafka record of a payload in Judder's format, without encoding it again."""
        try:
            record = decode_record(payload)
        except RecordError as error:
            self._warn_of_rejection(topic, str(error))
            if len(payload) > MAX_RECORD_BYTES:
                payload = encode_unreadable(str(error), topic, arrival_time, payload)
            return SpooledRecord(key=None, time=0, is_event=False, value=payload)
        is_event = isinstance(record, Event)
        return SpooledRecord(record.machine.encode(), record.time, is_event, payload)

    def _warn_of_rejection(self, topic: str, reason: str) -> None:
        minute = int(time.monotonic() // 60)
        self._warning_count = self._warning_count + 1 if minute == self._current_minute else 1
        self._current_minute = minute
        if self._warning_count <= _MAX_WARNINGS_PER_MINUTE:
            log.warning("A message on %r will be rejected: %s", topic[:200], reason)
        if self._warning_count == _MAX_WARNINGS_PER_MINUTE:
            log.warning("No more rejections are logged this minute. `judder rejected` lists all.")


def _split_into_batches(records: Iterable[SpooledRecord]) -> Iterator[list[SpooledRecord]]:
    """Split `records` by size, because one message can expand to more than a small spool holds."""
    batch, byte_count = [], 0
    for record in records:
        batch.append(record)
        byte_count += len(record.value)
        if byte_count >= _BATCH_BYTES:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch


def _build_retry_policy(stop_event: threading.Event) -> tenacity.Retrying:
    """Retry any `JudderError`, and raise `RetryInterruptedError` once `stop_event` is set."""

    def warn_once(state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome:
            error = state.outcome.exception()
            log.warning("Messages now wait at the MQTT broker, up to its queue limit: %s", error)

    def sleep_unless_stopped(seconds: float) -> None:
        if stop_event.wait(seconds):
            raise RetryInterruptedError("the bridge was stopped during an outage")

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(JudderError),
        wait=tenacity.wait_fixed(_RETRY_INTERVAL_SECONDS),
        before_sleep=warn_once,
        sleep=sleep_unless_stopped,
    )
