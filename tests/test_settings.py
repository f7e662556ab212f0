"""Reading and validating the ``JUDDER_*`` settings."""

import ssl

import pytest

from judder.errors import InputError
from judder.settings import Settings

LOGIN = {"JUDDER_KAFKA_USER": "worker", "JUDDER_KAFKA_PASSWORD": "s3cret"}


def build_options(environment):
    return Settings.from_environment(environment).build_kafka_options()


def test_password_is_sent_only_over_verified_tls_unless_tls_is_off():
    options = build_options(LOGIN)

    assert options["security_protocol"] == "SASL_SSL"
    assert options["ssl_context"].verify_mode == ssl.CERT_REQUIRED
    assert options["ssl_context"].check_hostname
    assert (
        build_options(LOGIN | {"JUDDER_KAFKA_TLS": "off"})["security_protocol"] == "SASL_PLAINTEXT"
    )


def test_secret_can_come_from_a_file_and_is_redacted_in_repr(tmp_path):
    (tmp_path / "password").write_text("s3cret\n")
    settings = Settings.from_environment(
        {"JUDDER_KAFKA_USER": "worker", "JUDDER_KAFKA_PASSWORD_FILE": str(tmp_path / "password")}
    )

    assert settings.build_kafka_options()["sasl_plain_password"] == "s3cret"
    assert "s3cret" not in f"{settings} {settings.build_kafka_options()}"


def test_addresses_may_have_spaces_and_omit_the_port():
    servers = build_options({"JUDDER_KAFKA": "a:1, b,[::1]:9093"})["bootstrap_servers"]

    assert servers == ["a:1", "b:9092", "[::1]:9093"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("JUDDER_KAFKA", "kafka://user:s3cret@host:9092"),
        ("JUDDER_KAFKA", "host:99999"),
        ("JUDDER_PREFIX", "north plant"),
        ("JUDDER_KAFKA_TLS", "perhaps"),
        ("JUDDER_KAFKA_MECHANISM", "GSSAPI"),
        ("JUDDER_KAFKA_CA", "missing.pem"),
        ("JUDDER_KAFKA_CERT", __file__),
        ("JUDDER_KAFKA_PASSWORD", ""),
        ("JUDDER_KAFKA_PASSWORD_FILE", "missing"),
    ],
)
def test_invalid_setting_is_named_without_quoting_a_secret(name, value):
    with pytest.raises(InputError, match=name) as raised:
        build_options(LOGIN | {name: value})

    assert "s3cret" not in str(raised.value)
