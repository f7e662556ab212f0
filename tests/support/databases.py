"""Fixtures for tests that need an InfluxDB database but no Kafka topics."""

import uuid

import pytest

from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase


@pytest.fixture
def db_settings(stack):
    """Settings with a unique database name."""
    return Settings.from_environment(stack | {"JUDDER_INFLUX_DB": f"test{uuid.uuid4().hex[:10]}"})


@pytest.fixture
def db(db_settings):
    """A client of a new, empty database, which is dropped after the test."""
    influx = InfluxDatabase(db_settings)
    influx.create_database()
    yield influx
    influx.query(f'DROP DATABASE "{db_settings.influx_db}"')
