"""A persistent MQTT session with manual acknowledgements."""

import logging
import queue
import ssl
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from paho.mqtt.client import (
    Client,
    ConnectFlags,
    DisconnectFlags,
    MQTTMessage,
    MQTTv5,
    MQTTv311,
)
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from judder.errors import InputError, JudderError
from judder.records.times import SECOND, format_duration
from judder.settings import Settings

log = logging.getLogger("judder.bridge")

_MAX_IN_FLIGHT = 64  # unacknowledged messages
_MAX_FILTER_BYTES = 65_535
_RESPONSE_TIMEOUT_SECONDS = 15
_NEVER_EXPIRES = 0xFFFF_FFFF  # as a session expiry interval
_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_VERSION_NAMES = {MQTTv5: "5", MQTTv311: "3.1.1"}
_ADDRESS_FIX = "Check that the broker runs, and check JUDDER_MQTT_URL: TLS needs mqtts://."
_LOGIN_FAILURES = ("Bad user name or password", "Not authorized", "Bad authentication method")


class MqttDelivery(NamedTuple):
    """A received message that has not been acknowledged yet."""

    message: MQTTMessage
    connection_number: int  # a message id is valid only on the connection that delivered it
    arrival_time: int  # ns since 1970, strictly increasing
    is_duplicate: bool  # a retained message that the session has already received


class _ProtocolVersionError(JudderError):
    """The broker rejected the protocol version, or gave no response in it."""


class MqttSession:
    """Subscribes to `topics` with MQTT 5, falls back to 3.1.1, and reconnects automatically.

    The broker keeps unacknowledged messages under `client_id`, also while the bridge is stopped.
    The constructor blocks until the subscription is confirmed, or raises `JudderError`.
    """

    def __init__(self, settings: Settings, topics: Sequence[str], client_id: str) -> None:
        for topic in topics:
            _check_topic_filter(topic)
        self._broker = f"the MQTT broker at {settings.mqtt_url}"  # for messages
        self._topics = topics
        self._inbox: queue.Queue[MqttDelivery] = queue.Queue(2 * _MAX_IN_FLIGHT)
        self._last_arrival_time = 0
        self._has_connected = False
        self._is_resumed = False
        self._response_received = threading.Event()
        self._fatal_error: JudderError | None = None
        try:
            self._connect(settings, client_id, MQTTv5)
        except _ProtocolVersionError:
            self._connect(settings, client_id, MQTTv311)

    def receive(self, timeout: float, max_bytes: int) -> list[MqttDelivery]:
        """Return queued messages in order, stopping once their payloads reach `max_bytes`.

        Waits up to `timeout` seconds for the first message, and not at all for the others.
        """
        if self._fatal_error:
            raise self._fatal_error
        deliveries: list[MqttDelivery] = []
        byte_count = 0
        with suppress(queue.Empty):
            while byte_count < max_bytes and len(deliveries) < _MAX_IN_FLIGHT:
                deliveries.append(self._inbox.get(block=not deliveries, timeout=timeout))
                byte_count += len(deliveries[-1].message.payload)
        return deliveries

    def acknowledge(self, deliveries: Sequence[MqttDelivery]) -> None:
        """Acknowledge the messages of the current connection. The broker resends the others."""
        for delivery in deliveries:
            if delivery.connection_number == self._connection_number:
                self._client.ack(delivery.message.mid, delivery.message.qos)

    def close(self) -> None:
        self._is_closed = True
        self._client.disconnect()
        self._client.loop_stop()

    def _connect(self, settings: Settings, client_id: str, version: MQTTProtocolVersion) -> None:
        scheme, host, port = _parse_url(settings.mqtt_url)
        self._version = version
        self._fatal_error = None
        self._is_closed = False
        self._connection_number = 0
        self._response_received.clear()
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version == MQTTv5 else False,  # MQTT 5 has `clean_start`
            protocol=version,
            manual_ack=True,
        )
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_subscribe, client.on_message = self._on_subscribe, self._on_message
        client.reconnect_delay_set(min_delay=1, max_delay=10)
        if settings.mqtt_user:
            client.username_pw_set(settings.mqtt_user, settings.mqtt_password)
        if scheme == "mqtts":
            client.tls_set_context(_create_tls_context(settings.mqtt_ca))
        try:
            if version == MQTTv5:
                client.connect(host, port, clean_start=False, properties=_build_properties())
            else:
                client.connect(host, port)
        except (OSError, UnicodeError) as error:
            fix = _ADDRESS_FIX
            if isinstance(error, ssl.SSLCertVerificationError):
                fix = "Set JUDDER_MQTT_CA to the certificate of the broker's authority."
            raise JudderError(f"cannot connect to {self._broker}: {error}", fix) from None
        client.loop_start()
        if not self._response_received.wait(_RESPONSE_TIMEOUT_SECONDS):
            cause = f"{self._broker} did not respond within {_RESPONSE_TIMEOUT_SECONDS} s"
            self._report_error(_ProtocolVersionError(cause, _ADDRESS_FIX))
        if fatal_error := self._fatal_error:
            self.close()
            raise fatal_error

    def _on_connect(
        self,
        client: Client,
        _userdata: object,
        flags: ConnectFlags,
        reason: ReasonCode,
        properties: Properties | None,
    ) -> None:
        if reason.is_failure:
            self._report_error(self._build_connection_error(reason))
            return
        if not self._has_connected:
            self._log_session(flags.session_present, properties)
        elif not flags.session_present:
            log.error(
                "Messages from the outage are lost: %s has discarded the session.", self._broker
            )
        self._has_connected, self._is_resumed = True, flags.session_present
        if self._version == MQTTv5:
            # With this option, retained messages are not sent again at each reconnection.
            options = SubscribeOptions(
                qos=1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB
            )
            client.subscribe([(topic, options) for topic in self._topics])
        else:
            client.subscribe([(topic, 1) for topic in self._topics])

    def _log_session(self, is_resumed: bool, properties: Properties | None) -> None:
        if not is_resumed:
            log.info("The session is new, so %s has no queued messages for it.", self._broker)
        expiry_seconds = getattr(properties, "SessionExpiryInterval", _NEVER_EXPIRES)
        if expiry_seconds < _NEVER_EXPIRES:
            log.warning(
                "Messages are lost if the bridge is down for over %s, because %s then expires the "
                "session. In RabbitMQ, increase mqtt.max_session_expiry_interval_seconds.",
                format_duration(expiry_seconds * SECOND),
                self._broker,
            )

    def _build_connection_error(self, reason: ReasonCode) -> JudderError:
        cause = f"{self._broker} refused the connection: {reason}"
        if str(reason) in _LOGIN_FAILURES:
            return JudderError(cause, "Check JUDDER_MQTT_USER and JUDDER_MQTT_PASSWORD.")
        if str(reason) == "Client identifier not valid":
            return JudderError(cause, "Give another --client-id, of up to 23 letters and digits.")
        if str(reason) == "Unsupported protocol version":
            return _ProtocolVersionError(cause, "The bridge supports MQTT 5 and 3.1.1.")
        return JudderError(cause)

    def _on_subscribe(
        self,
        _client: Client,
        _userdata: object,
        _message_id: int,
        reasons: list[ReasonCode],
        _properties: Properties | None,
    ) -> None:
        for topic, reason in zip(self._topics, reasons, strict=True):
            if reason.is_failure:
                cause = f"{self._broker} rejected the subscription to {topic}: {reason}"
                self._report_error(JudderError(cause, "Check the broker's access rules."))
                return
            if reason.value == 0:  # the granted QoS
                log.warning(
                    "Messages on %s are lost while the bridge is down: %s grants only QoS 0.",
                    topic,
                    self._broker,
                )
        topics, version = ", ".join(self._topics), _VERSION_NAMES[self._version]
        log.info("Subscribed to %s on %s, with MQTT %s.", topics, self._broker, version)
        self._response_received.set()

    def _on_message(self, _client: Client, _userdata: object, message: MQTTMessage) -> None:
        self._response_received.set()  # a resumed session's backlog may arrive before the SUBACK
        self._last_arrival_time = max(time.time_ns(), self._last_arrival_time + 1)
        # An MQTT 3.1.1 broker sends the retained messages again with every subscription.
        is_duplicate = (
            self._version != MQTTv5 and self._is_resumed and message.retain and not message.dup
        )
        delivery = MqttDelivery(
            message, self._connection_number, self._last_arrival_time, is_duplicate
        )
        # Blocking on a full inbox is the backpressure that keeps further messages at the broker.
        while not self._is_closed:
            with suppress(queue.Full):
                self._inbox.put(delivery, timeout=0.2)
                return

    def _on_disconnect(
        self,
        _client: Client,
        _userdata: object,
        _flags: DisconnectFlags,
        reason: ReasonCode,
        _properties: Properties | None,
    ) -> None:
        if not (self._has_connected or self._fatal_error or self._is_closed):
            cause = f"{self._broker} closed the connection without a response"
            self._report_error(_ProtocolVersionError(cause, _ADDRESS_FIX))
        self._connection_number += 1
        if not (self._is_closed or self._fatal_error):
            log.warning("Lost the connection to %s (%s); reconnecting.", self._broker, reason)

    def _report_error(self, error: JudderError) -> None:
        """Log an error of a reconnection, which may yet succeed. Any other error is fatal."""
        if self._connection_number and self._has_connected and self._response_received.is_set():
            log.error("%s", error)
        else:
            self._fatal_error = self._fatal_error or error
            self._response_received.set()


def _check_topic_filter(topic: str) -> None:
    """Validate a filter before connecting. paho would raise only on its network thread."""
    levels = topic.split("/")
    has_partial_wildcard = any(len(level) > 1 and {"+", "#"} & set(level) for level in levels)
    has_valid_length = 0 < len(topic.encode()) <= _MAX_FILTER_BYTES
    if has_partial_wildcard or "#" in levels[:-1] or not has_valid_length:
        raise InputError(f"{topic!r} is not an MQTT topic filter", "Write it as plant/+/#.")


def _build_properties() -> Properties:
    """Build the MQTT 5 CONNECT properties of a session that never expires."""
    properties = Properties(PacketTypes.CONNECT)
    properties.SessionExpiryInterval = _NEVER_EXPIRES
    properties.ReceiveMaximum = _MAX_IN_FLIGHT
    return properties


def _parse_url(url: str) -> tuple[str, str, int]:
    """Return the scheme, host and port of an MQTT URL."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in _DEFAULT_PORTS and parts.hostname and "@" not in url:
            return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]
    raise InputError(
        "JUDDER_MQTT_URL is not a valid URL",  # not quoted, because it may contain a password
        "Write it as mqtt://host:1883 or mqtts://host:8883. Put credentials in JUDDER_MQTT_USER "
        "and JUDDER_MQTT_PASSWORD.",
    )


def _create_tls_context(ca_path: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_path or None)
    except OSError:
        raise InputError(
            f"JUDDER_MQTT_CA is {ca_path}, which is not a readable PEM certificate"
        ) from None
