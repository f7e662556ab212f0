"""A real InfluxDB that requires TLS and a password."""

import logging
from dataclasses import replace

import pytest

from judder.errors import JudderError
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase, InfluxUnavailableError
from tests.support.standalone_influx import start_standalone_influx

PASSWORD = "s3cret:äß€"


@pytest.fixture(scope="module")
def secured(stack, certificate, tmp_path_factory):
    """The settings of a user who can read and write, but is not an administrator."""
    directory = tmp_path_factory.mktemp("secured")
    server_env = {
        "INFLUXDB_HTTP_AUTH_ENABLED": "true",
        "INFLUXDB_HTTP_HTTPS_ENABLED": "true",
        "INFLUXDB_HTTP_HTTPS_CERTIFICATE": str(certificate),
    }
    with start_standalone_influx(directory, server_env) as port:
        anonymous = Settings(influx_url=f"https://127.0.0.1:{port}", influx_ca=str(certificate))
        InfluxDatabase(anonymous).query(
            "CREATE USER admin WITH PASSWORD 'other' WITH ALL PRIVILEGES"
        )
        admin = InfluxDatabase(replace(anonymous, influx_user="admin", influx_password="other"))
        admin.create_database()
        admin.query(f"CREATE USER judder WITH PASSWORD '{PASSWORD}'; GRANT ALL ON judder TO judder")
        yield replace(anonymous, influx_user="judder", influx_password=PASSWORD)


def test_non_admin_user_can_set_up_write_and_read_without_logging_the_password(secured, caplog):
    db = InfluxDatabase(secured)
    with caplog.at_level(logging.DEBUG), caplog.at_level(logging.DEBUG, "urllib3"):
        db.create_database()
        assert db.write([b"m v=1 1"]) == []
        assert db.query("SELECT v FROM m") == [{"time": 1, "v": 1}]
    assert "/write" in caplog.text and "s3cret" not in caplog.text


def test_non_admin_user_gets_the_reason_why_a_database_cannot_be_created(secured):
    with pytest.raises(JudderError, match=r"'another'.*administrator"):
        InfluxDatabase(replace(secured, influx_db="another")).create_database()


def test_certificate_from_an_unknown_ca_is_rejected(secured):
    with pytest.raises(
        InfluxUnavailableError, match=r"certificate verify failed.*JUDDER_INFLUX_CA"
    ):
        InfluxDatabase(replace(secured, influx_ca="")).write([b"m v=1 1"])


def test_certificate_for_another_host_name_is_rejected(secured):
    hostname_url = secured.influx_url.replace("127.0.0.1", "localhost")
    with pytest.raises(InfluxUnavailableError, match="mismatch"):
        InfluxDatabase(replace(secured, influx_url=hostname_url)).write([b"m v=1 1"])


def test_plain_http_to_the_tls_port_rejects_no_line(secured):
    http_url = secured.influx_url.replace("https", "http")
    with pytest.raises(InfluxUnavailableError, match="JUDDER_INFLUX_URL"):
        InfluxDatabase(replace(secured, influx_url=http_url)).write([b"m v=1 1"])


def test_wrong_password_error_names_the_setting_and_not_the_password(secured):
    with pytest.raises(InfluxUnavailableError, match=r"401.*JUDDER_INFLUX_PASSWORD") as raised:
        InfluxDatabase(replace(secured, influx_password="wr0ng")).write([b"m v=1 1"])
    assert "wr0ng" not in str(raised.value)
