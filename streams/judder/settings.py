"""Connection settings and credentials, read from the ``JUDDER_*`` environment variables."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from judder.errors import InputError

TOPIC_NAMES = ("chunks", "models", "state", "alarms", "rejected")  # without the prefix
SASL_MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")
_BOOLEAN_VALUES = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}
_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?")


class _RedactedString(str):
    """A string with a masked ``repr``. kafka-python logs its configuration at debug level."""

    def __repr__(self) -> str:
        return "'***'"


@dataclass(frozen=True)
class Settings:
    """All settings. The field ``influx_url`` comes from ``JUDDER_INFLUX_URL``, and so on.

    ``JUDDER_X_FILE`` names a file that contains the value of ``JUDDER_X``. Secrets are excluded
    from ``repr``.
    """

    prefix: str = "judder"
    kafka: str = "localhost:9092"
    kafka_tls: str = ""  # on or off; the default is on if a user or a certificate is set
    kafka_ca: str = ""
    kafka_cert: str = ""  # a client certificate and its key, as PEM files
    kafka_key: str = ""
    kafka_mechanism: str = SASL_MECHANISMS[0]
    kafka_user: str = ""
    kafka_password: str = field(default="", repr=False)
    influx_url: str = "http://localhost:8086"
    influx_db: str = "judder"
    influx_user: str = ""
    influx_password: str = field(default="", repr=False)
    influx_token: str = field(default="", repr=False)
    influx_ca: str = ""
    spool_dir: str = ""  # of gateways; the default is below XDG_STATE_HOME
    worker_listen: str = ""
    archive_retention: str = "730d"
    serve_listen: str = "127.0.0.1:8420"
    serve_cert: str = ""  # the console's certificate and its key, as PEM files
    serve_key: str = ""
    opcua_listen: str = "127.0.0.1:4840"
    opcua_cert: str = ""  # the OPC UA server's certificate and its key, as PEM files
    opcua_key: str = ""
    users_file: str = "~/.config/judder/users.json"
    console_url: str = "http://localhost:8420"  # the public URL; `off` omits links to it
    grafana_token: str = field(default="", repr=False)
    grafana_user: str = "admin"
    grafana_password: str = field(default="", repr=False)
    grafana_influx_url: str = ""  # InfluxDB's URL from Grafana's host, and a read-only login
    grafana_influx_user: str = ""
    grafana_influx_password: str = field(default="", repr=False)
    grafana_influx_token: str = field(default="", repr=False)
    mqtt_url: str = "mqtt://localhost:1883"
    mqtt_user: str = ""
    mqtt_password: str = field(default="", repr=False)
    mqtt_ca: str = ""
    notify_urls: str = field(default="", repr=False)  # whitespace-separated Apprise URLs
    notify_heartbeat_url: str = field(default="", repr=False)
    grafana_url: str = "http://localhost:3000"  # the public URL, used in links

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.prefix):
            raise InputError(
                f"JUDDER_PREFIX is {self.prefix!r}, which is not a valid start of a topic name",
                "Use up to 200 letters, digits, dots, hyphens and underscores, starting with a "
                "letter or digit.",
            )

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Settings:
        """Read the settings. A variable that is unset or empty keeps its default."""
        values = {item.name: _read_variable(environment, item.name) for item in fields(cls)}
        return cls(**{name: value for name, value in values.items() if value})

    def get_topic_name(self, name: str) -> str:
        """Return the full, prefixed name of one of ``TOPIC_NAMES``."""
        return f"{self.prefix}.{name}"

    def build_kafka_options(self) -> dict[str, Any]:
        """Return the connection arguments for a kafka-python or aiokafka client."""
        options: dict[str, Any] = {"bootstrap_servers": self.parse_kafka_servers()}
        context = self.create_kafka_ssl_context()
        if context:
            options |= {"security_protocol": "SSL", "ssl_context": context}
        if bool(self.kafka_user) != bool(self.kafka_password):
            raise InputError("JUDDER_KAFKA_USER and JUDDER_KAFKA_PASSWORD must be set together")
        if self.kafka_user:
            if self.kafka_mechanism.upper() not in SASL_MECHANISMS:
                raise InputError(
                    f"JUDDER_KAFKA_MECHANISM is {self.kafka_mechanism!r}",
                    f"Use one of {', '.join(SASL_MECHANISMS)}.",
                )
            options |= {
                "security_protocol": "SASL_SSL" if context else "SASL_PLAINTEXT",
                "sasl_mechanism": self.kafka_mechanism.upper(),
                "sasl_plain_username": self.kafka_user,
                "sasl_plain_password": _RedactedString(self.kafka_password),
            }
        return options

    def parse_kafka_servers(self) -> list[str]:
        """Return the bootstrap servers as ``host:port``. The default port is 9092."""
        servers = []
        for server in self.kafka.split(","):
            address = _HOST_AND_PORT.fullmatch(server.strip())
            if not address or int(address[1] or 0) > 65_535:
                # The value is not quoted, because it may contain a password.
                raise InputError(
                    "JUDDER_KAFKA must be a comma-separated list of HOST:PORT addresses",
                    "Write it as kafka-1:9092,kafka-2:9092.",
                )
            servers.append(address[0] if address[1] else f"{address[0]}:9092")
        return servers

    def create_kafka_ssl_context(self) -> ssl.SSLContext | None:
        """Return a context that verifies the certificate and host name, or None without TLS."""
        is_implied = bool(self.kafka_user or self.kafka_ca or self.kafka_cert)
        use_tls = _BOOLEAN_VALUES.get(self.kafka_tls.lower()) if self.kafka_tls else is_implied
        if use_tls is None:
            raise InputError(f"JUDDER_KAFKA_TLS is {self.kafka_tls!r}", "Use on or off.")
        if not use_tls:
            return None
        source = f"JUDDER_KAFKA_CA ({self.kafka_ca})"
        try:
            context = ssl.create_default_context(cafile=self.kafka_ca or None)
            if self.kafka_cert:
                source = f"JUDDER_KAFKA_CERT ({self.kafka_cert}) with JUDDER_KAFKA_KEY"
                context.load_cert_chain(self.kafka_cert, self.kafka_key or None, password="")
        except OSError as error:
            raise InputError(
                f"cannot use {source}: {error.strerror}", "Use unencrypted PEM files."
            ) from None
        return context


def _read_variable(environment: Mapping[str, str], name: str) -> str:
    variable = f"JUDDER_{name.upper()}"
    path = environment.get(f"{variable}_FILE")
    if not path:
        return environment.get(variable, "")
    try:
        return Path(path).read_text(encoding="utf-8").strip()
    except (OSError, UnicodeError) as error:
        raise InputError(f"{variable}_FILE names {path}, which cannot be read as text") from error
