"""A real Mosquitto broker, and a proxy that makes it respond as other brokers do."""

import getpass
import socket
import socketserver
import subprocess
import threading
from contextlib import suppress

from paho.mqtt import publish

from tests.support.servers import reserve_ports, wait_until


class Mosquitto:
    """Runs the executable at `path` on loopback, with its configuration and log in `directory`."""

    def __init__(self, path, directory):
        self.path, self.directory, self.process = path, directory, None
        self.port, self.second_port = reserve_ports(2)
        self.env = {"JUDDER_MQTT_URL": f"mqtt://127.0.0.1:{self.port}"}
        self.log = directory / "mosquitto.log"

    def start(self, extra_config=""):
        config = self.directory / "mosquitto.conf"
        config.write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\nlog_type all\n"
            f"persistence true\npersistence_location {self.directory}/\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{extra_config}"
        )
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([self.path, "-c", config], stderr=log)
        wait_until(self.is_listening, self.log.read_text)

    def is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def send(self, site, payloads, retain=False, topic=None, qos=1):
        """Publish `payloads`, by default on a topic to which the bridge of `site` subscribes."""
        topic = topic or f"{site.settings.prefix}/chunks/pump"
        messages = [(topic, payload, qos, retain) for payload in payloads]
        publish.multiple(messages, hostname="127.0.0.1", port=self.port)

    def count_acknowledgements(self):
        """Return the number of messages that subscribers have acknowledged."""
        return self.log.read_text().count("Received PUBACK from")


class MqttProxy(socketserver.ThreadingTCPServer):
    """A proxy for Mosquitto, which itself supports MQTT 5 and never limits a session's expiry.

    With `mqtt5_response`, the proxy sends those bytes to an MQTT 5 client and disconnects. With
    `session_expiry`, it adds that limit in seconds to Mosquitto's CONNACK.
    """

    daemon_threads = True

    def __init__(self, mosquitto, mqtt5_response=None, session_expiry=None):
        super().__init__(("127.0.0.1", 0), _MqttProxyHandler)
        self.broker_port = mosquitto.port
        self.mqtt5_response, self.session_expiry = mqtt5_response, session_expiry
        self.env = {"JUDDER_MQTT_URL": f"mqtt://127.0.0.1:{self.server_address[1]}"}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _MqttProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        connect_packet = _read_short_packet(self.request)
        protocol_level = connect_packet[8]
        if protocol_level == 5 and self.server.mqtt5_response is not None:
            self.request.sendall(self.server.mqtt5_response)
            return
        broker_address = ("127.0.0.1", self.server.broker_port)
        with suppress(OSError), socket.create_connection(broker_address) as broker:
            broker.sendall(connect_packet)
            connack = bytearray(_read_short_packet(broker))
            if self.server.session_expiry:
                connack += b"\x11" + self.server.session_expiry.to_bytes(4)
                connack[1] += 5  # the length of the packet
                connack[4] += 5  # the length of its properties
            self.request.sendall(connack)
            threading.Thread(target=_copy_stream, args=(broker, self.request), daemon=True).start()
            _copy_stream(self.request, broker)


def _read_short_packet(source):
    """Read an MQTT packet of up to 127 bytes, whose length field has one byte."""
    header = source.recv(2, socket.MSG_WAITALL)
    return header + source.recv(header[1], socket.MSG_WAITALL)


def _copy_stream(source, target):
    with suppress(OSError):
        while data := source.recv(65_536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def start_bridge(site, env, *arguments):
    """Start `judder bridge mqtt`, and return its process once it has subscribed."""
    bridge = site.start("bridge", "mqtt", *arguments, env=env)
    site.wait_until(lambda: "Subscribed" in bridge.log.read_text(), "the subscription")
    return bridge
