"""Starts Kafka and InfluxDB for tests and benchmarks, and isolates each test on them."""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from kafka import errors

from judder.records.wire import encode_record
from judder.registry.activations import apply_plant
from judder.registry.topic import Registry
from judder.settings import Settings
from judder.storage.influx.client import InfluxDatabase
from judder.storage.kafka.clients import call_admin
from judder.storage.kafka.reader import read_topic
from judder.storage.kafka.topics import set_up_topics
from judder.storage.kafka.types import OutgoingRecord
from judder.storage.kafka.writer import KafkaWriter

LOCAL_STACK_SCRIPT = Path(__file__).parents[2] / "deploy" / "local-stack"
WAIT_TIMEOUT = 400  # seconds; generous, because only a failing test waits this long
PORT_RANGE = range(21000, 27000)
INSTALL_HINT = (
    "These tests need Kafka and InfluxDB. Install Java 17, Maven and InfluxDB 1.x, or set "
    "JUDDER_KAFKA and JUDDER_INFLUX_URL to running servers."
)


class ServerUnavailableError(Exception):
    """A server could not be started or controlled."""


def wait_until(condition, description="the condition", timeout=WAIT_TIMEOUT, poll_interval=0.2):
    """Poll ``condition()`` until it returns a true value, and return that value.

    ``description`` is a string or a function that returns one, for the timeout message.
    """
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(
                f"waited {timeout} s for {description() if callable(description) else description}"
            )
        time.sleep(poll_interval)
    return value


def reserve_ports(count=1):
    """Return ``count`` TCP ports that stay free before a server binds them and while it restarts.

    The ports are below the ephemeral range. This process binds the UDP port of the same number
    until it exits, as a lock against parallel test processes.
    """
    ports = []
    for port in PORT_RANGE:
        with suppress(OSError), ExitStack() as cleanup:
            reservation = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            reservation.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            atexit.register(cleanup.pop_all().close)
            ports.append(port)
        if len(ports) == count:
            return ports
    raise ServerUnavailableError(f"fewer than {count} ports are free in {PORT_RANGE}")


class LocalStack:
    """Kafka and InfluxDB in ``directory`` on reserved ports, managed by deploy/local-stack."""

    def __init__(self, directory, brokers=1):
        self.directory = Path(directory)
        self.ports = reserve_ports(2 + 2 * brokers)
        self.env = {}

    def run(self, *arguments):
        """Run deploy/local-stack, as in ``run("stop", "influxdb")``, and return its output."""
        stack_env = {
            "JUDDER_STACK_DIR": str(self.directory),
            "JUDDER_STACK_PORTS": " ".join(map(str, self.ports)),
        }
        command = ["bash", LOCAL_STACK_SCRIPT, *arguments]
        result = subprocess.run(command, env=os.environ | stack_env, capture_output=True, text=True)
        if result.returncode:
            raise ServerUnavailableError(result.stderr)
        return result.stdout

    def __enter__(self):
        try:
            lines = self.run("up").splitlines()
        except BaseException:
            self.__exit__()
            raise
        self.env = dict(line.removeprefix("export ").split("=", 1) for line in lines)
        return self

    def __exit__(self, *_):
        self.run("kill", "kafka")
        self.run("kill", "influxdb")


class IsolatedSite:
    """A unique topic prefix and database on shared servers, and the processes that use them.

    Closing it kills the processes, and deletes the topics and the database. With
    ``partitions=None``, neither the topics nor the database are created.
    """

    def __init__(self, server_env, directory, partitions=4):
        name = f"test{uuid.uuid4().hex[:10]}"
        self.env = {**server_env, "JUDDER_PREFIX": name, "JUDDER_INFLUX_DB": name}
        self.env["JUDDER_SPOOL_DIR"] = str(Path(directory, "default-spool"))
        self.settings = Settings.from_environment(self.env)
        self.directory = Path(directory)
        self.influx = InfluxDatabase(self.settings)
        self.processes = []
        self._writer = KafkaWriter(self.settings, batch_size=500_000)
        if partitions:
            set_up_topics(self.settings, partitions)
            self.influx.create_database()

    def start(self, *arguments, env=None, program=("-m", "judder")):
        """Start a ``judder`` command. The returned process has its output's path in ``log``."""
        log = self.directory / f"{self.settings.prefix}-{len(self.processes)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, *program, *map(str, arguments)],
                env=os.environ | self.env | (env or {}),
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        process.log = log
        self.processes.append(process)
        return process

    def start_worker(self, *arguments, env=None):
        return self.start("worker", *arguments, env=env)

    def publish(self, records):
        """Send chunks and events, each to the partition of its machine."""
        self.send(
            {"key": record.machine.encode(), "value": encode_record(record)} for record in records
        )

    def send(self, records, topic="chunks"):
        """Send dicts with any ``key`` and ``value``, and wait for the acknowledgements."""
        outgoing = (
            OutgoingRecord(**record) if isinstance(record, dict) else record for record in records
        )
        return self._writer.write(self.settings.get_topic_name(topic), outgoing)

    def apply_plant(self, text):
        with Registry(self.settings) as registry:
            apply_plant(registry, text)

    def read(self, topic):
        """Return all records of a topic, named without the prefix."""
        return list(read_topic(self.settings, self.settings.get_topic_name(topic)))

    def query(self, influxql, params=None):
        return self.influx.query(influxql, params)

    def count_rows(self, run="live"):
        rows = self.query('SELECT count("state") FROM health WHERE run = $run', {"run": run})
        return rows[0]["count"] if rows else 0

    def wait_until(self, condition, description="the condition", timeout=WAIT_TIMEOUT):
        """Poll ``condition()`` until it is true. A timeout's message includes the logs."""
        return wait_until(condition, lambda: f"{description}\n{self.read_logs()}", timeout)

    def wait_for_rows(self, count, run="live", timeout=WAIT_TIMEOUT):
        self.wait_until(lambda: self.count_rows(run) >= count, f"{count} rows", timeout)

    def read_logs(self):
        """Return the end of each process's output."""
        return "\n".join(
            f"--- {process.log.name}\n{process.log.read_text()[-3000:]}"
            for process in self.processes
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        self._writer.close()
        prefix = self.settings.prefix

        def delete_topics(admin):
            topics = [topic for topic in admin.list_topics() if topic.startswith(prefix)]
            with suppress(errors.UnknownTopicOrPartitionError):
                admin.delete_topics(topics)

        call_admin(self.settings, delete_topics)
        self.query(f'DROP DATABASE "{self.settings.influx_db}"')


def get_external_server_env():
    """Return the ``JUDDER_*`` variables if they specify both servers, and otherwise None."""
    server_env = {key: value for key, value in os.environ.items() if key.startswith("JUDDER_")}
    return server_env if {"JUDDER_KAFKA", "JUDDER_INFLUX_URL"} <= server_env.keys() else None


def start_stack_or_skip(stack):
    """Run ``stack`` in a fixture, by ``yield from``. If it cannot start, skip, or fail in CI."""
    with ExitStack() as exit_stack:
        try:
            exit_stack.enter_context(stack)
        except (ServerUnavailableError, FileNotFoundError) as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{error}{INSTALL_HINT}")
        yield stack


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """The environment variables of the external servers, or else of a new local stack."""
    if server_env := get_external_server_env():
        yield server_env
    else:
        for local_stack in start_stack_or_skip(LocalStack(tmp_path_factory.mktemp("stack"))):
            yield local_stack.env


@pytest.fixture
def dedicated_stack(tmp_path):
    """A ``LocalStack`` for one test, which may stop its servers."""
    yield from start_stack_or_skip(LocalStack(tmp_path / "stack"))


@pytest.fixture
def site(stack, tmp_path):
    """An ``IsolatedSite`` with four partitions."""
    with IsolatedSite(stack, tmp_path) as site:
        yield site


@pytest.fixture
def find_program():
    """Returns the path of an executable that Debian packages under the same name."""

    def find(name):
        path = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
        if path is None:
            message = f"This test needs {name}: `apt-get install {name}`, or `brew install {name}`."
            (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
        return path

    return find
