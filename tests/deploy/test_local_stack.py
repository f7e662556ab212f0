"""deploy/local-stack, with real servers."""

import os
import subprocess

import psutil

from tests.support.servers import LOCAL_STACK_SCRIPT, IsolatedSite


def list_listening_addresses(stack, service):
    process = psutil.Process(int((stack.directory / f"{service}.pid").read_text()))
    return [
        connection.laddr
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]


def test_stack_binds_loopback_rejects_used_ports_and_persists_data(dedicated_stack, tmp_path):
    addresses = list_listening_addresses(dedicated_stack, "kafka") + list_listening_addresses(
        dedicated_stack, "influxdb"
    )
    assert {address.ip.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
    assert {address.port for address in addresses} == set(dedicated_stack.ports)

    ports = " ".join(map(str, dedicated_stack.ports))
    env = os.environ | {"JUDDER_STACK_DIR": str(tmp_path / "other"), "JUDDER_STACK_PORTS": ports}
    result = subprocess.run([LOCAL_STACK_SCRIPT, "up"], env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "JUDDER_STACK_PORTS" in result.stderr

    with IsolatedSite(dedicated_stack.env, tmp_path) as site:
        site.send([{"key": b"pump", "value": b"kept"}])
        site.influx.write([b'health,run=live state="idle"'])
        dedicated_stack.run("down")
        assert not list(dedicated_stack.directory.glob("*.pid"))
        assert f"JUDDER_KAFKA={site.settings.kafka}" in dedicated_stack.run("up")
        assert [record.value for record in site.read("chunks")] == [b"kept"]
        assert site.count_rows() == 1
