"""Starts a dedicated InfluxDB server without Kafka."""

from contextlib import contextmanager
from unittest import mock

from tests.support.servers import LocalStack


@contextmanager
def start_standalone_influx(directory, settings=None):
    """Run the server, and yield its HTTP port. ``settings`` are its ``INFLUXDB_*`` variables."""
    stack = LocalStack(directory)
    try:
        with mock.patch.dict("os.environ", settings or {}):
            stack.run("start", "influxdb")
        yield stack.ports[2]
    finally:
        stack.run("kill", "influxdb")
