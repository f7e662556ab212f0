"""`make plant`: its first start, an outage of its Kafka, its shutdown and its restart."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import requests

from judder.records.times import parse_time
from tests.support.doc_pages import ROOT
from tests.support.servers import reserve_ports, wait_until


@contextmanager
def run_plant(directory, ports, dead_address):
    """Run deploy/plant and yield a GET function. On exit, assert that all processes stopped."""
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "JUDDER_PLANT_DIR": str(directory / "a plant"),
        "JUDDER_STACK_PORTS": " ".join(map(str, ports[:4])),
        "JUDDER_SERVE_LISTEN": f"127.0.0.1:{ports[4]}",
        "JUDDER_KAFKA_CA": "of-a-real-plant.pem",
        "JUDDER_KAFKA": dead_address,
    }
    log = directory / "output"
    # A background test run ignores SIGINT, and a shell script cannot trap a signal that it inherits
    # as ignored.
    command = ["env", "--default-signal=INT", ROOT / "deploy" / "plant"]
    with log.open("w") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output, process_group=0)
    try:
        wait_until(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None, timeout=900)
        assert process.poll() is None, log.read_text()
        url, password = re.search(
            r"Console +(\S+)\nLogin +planner / (\S+)", log.read_text()
        ).groups()
        session = requests.Session()
        session.trust_env = False
        session.post(f"{url}/login", {"name": "planner", "password": password}).raise_for_status()
        children = psutil.Process(process.pid).children(recursive=True)

        def get_json(path):
            return wait_until(lambda: session.get(url + path)).json()

        yield get_json
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
        status = process.wait(300)
    assert status == 0, log.read_text()
    assert psutil.wait_procs(children, 30)[1] == []
    for port in ports:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


def check_recovery_from_kafka_outage(directory, get_json):
    """Kill the plant's Kafka, restart it, and wait until a new record has been scored."""

    def run_stack(*arguments):
        env = os.environ | {"JUDDER_STACK_DIR": str(directory / "stack")}
        subprocess.run([ROOT / "deploy" / "local-stack", *arguments], env=env, check=True)

    def get_last_seen():
        return max(machine["last_seen"] for machine in get_json("/api/machines"))

    run_stack("kill", "kafka")
    wait_until(lambda: "cannot use Kafka" in (directory / "notifier.log").read_text())
    run_stack("start", "kafka")
    restarted_at = time.time_ns()
    wait_until(lambda: parse_time(get_last_seen()) > restarted_at)


def test_plant_starts_with_history_survives_an_outage_and_restarts_with_its_data(
    stack, tmp_path, dead_address
):
    """The fixture ``stack`` only skips this test if the servers are not installed."""
    ports = reserve_ports(5)
    with run_plant(tmp_path, ports, dead_address) as get_json:
        wait_until(lambda: len(get_json("/api/alarms")) >= 7)
        first_alarms = {
            (alarm["machine"], alarm["episode"]): alarm for alarm in get_json("/api/alarms")
        }
        outcomes = {
            machine: (alarm["fault"], alarm["outcome"])
            for (machine, _), alarm in first_alarms.items()
        }
        assert outcomes["pump-2"] == ("outer_race", None)
        assert outcomes["fan-1"] == ("unbalance", None)
        wait_until(lambda: get_json("/api/alarms?machine=pump-3")[0]["outcome"] == "repaired")
        assert not {"pump-1", "fan-2", "compressor-1", "mixer-1", "conveyor-1"} & outcomes.keys()
        notices = tmp_path / "a plant" / "notifier.log"
        wait_until(lambda: f"{ports[4]}/alarm?machine=pump-2&episode=" in notices.read_text())
        check_recovery_from_kafka_outage(tmp_path / "a plant", get_json)
    with run_plant(tmp_path, ports, dead_address) as get_json:
        second_episodes = {
            (alarm["machine"], alarm["episode"]) for alarm in get_json("/api/alarms")
        }
        assert second_episodes >= first_alarms.keys()
        assert {machine for machine, _ in second_episodes - first_alarms.keys()} <= {"mill-1"}
