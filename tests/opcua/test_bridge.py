"""`judder bridge opcua`, with a real OPC UA client, worker, Kafka and InfluxDB."""

import asyncio
import time
from datetime import UTC, datetime

import pytest
from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

from judder.console.security.users import UsersFile
from judder.errors import InputError
from judder.opcua.security import create_server, parse_endpoint
from judder.records.overall_values import OverallValues
from judder.records.times import DAY, MINUTE, SECOND
from judder.registry.activations import apply_plant
from judder.registry.topic import Registry
from judder.settings import Settings
from judder.storage.influx.line_protocol import encode_worker_report
from tests.support.doc_pages import build_page_script, run_script
from tests.support.servers import WAIT_TIMEOUT, reserve_ports

MACHINE, MACHINE_ID = "PM1/pump 100%", "PM1%2Fpump 100%25"
PLANT = 'defaults.iso_class = "pump"\n[machines.spare]'
PASSWORD = "a long enough password"


async def wait_for_result(read_result):
    """Return the first true result of the coroutine function `read_result`."""
    async with asyncio.timeout(WAIT_TIMEOUT):
        while not (result := await read_result()):
            await asyncio.sleep(0.3)
    return result


def test_subscriber_sees_levels_an_alarm_and_the_workers_stop(site):
    with Registry(site.settings) as registry:
        apply_plant(registry, PLANT)
    worker, port = site.start_worker(), reserve_ports()[0]
    now = time.time_ns() // SECOND * SECOND

    def publish_velocities(velocity, ages):
        site.publish(
            OverallValues(MACHINE, "condition", now - age * DAY, velocity_rms=velocity, rms=0.5)
            for age in ages
        )

    publish_velocities(2.0, range(150, 30, -20))
    site.wait_for_rows(6)
    bridge = site.start("bridge", "opcua", env={"JUDDER_OPCUA_LISTEN": str(port)})
    site.wait_until(lambda: "opc.tcp://" in bridge.log.read_text(), "the bridge")

    async def run_client(client):
        index = await client.get_namespace_index("urn:judder")

        def get_node(path):
            return client.get_node(ua.NodeId(path, index))

        async def read(path):
            return await get_node(path).read_data_value(raise_on_bad_status=False)

        async def wait_for_value(path, expected):
            async def has_value():
                data = await read(path)
                return data if expected in (data.to_python(), data.StatusCode.name) else None

            return await wait_for_result(has_value)

        velocity_id = f"{MACHINE_ID}/condition/velocity_rms"
        velocity = await wait_for_value(velocity_id, 2.0)
        assert velocity.SourceTimestamp == datetime.fromtimestamp((now - 50 * DAY) / SECOND, UTC)
        for level, symbol in (("velocity_rms", "mm/s"), ("rms", "g")):
            unit = await read(f"{MACHINE_ID}/condition/{level}/EngineeringUnits")
            assert unit.to_python().DisplayName.Text == symbol
        await wait_for_value("spare/condition", "BadWaitingForInitialData")
        await wait_for_value("spare/state", "never_sent")

        condition, notifications = get_node(f"{MACHINE_ID}/condition"), []

        class Handler:
            def datachange_notification(self, node, value, data):
                notifications.append((value, data.monitored_item.Value.StatusCode.name))

        async def wait_for_notification(expected):
            async def has_notification():
                return expected in notifications

            await wait_for_result(has_notification)

        subscription = await client.create_subscription(100, Handler())
        await subscription.subscribe_data_change(condition)
        await wait_for_notification(("ok", "Good"))
        publish_velocities(12.0, (20, 0))
        await wait_for_notification(("alarm", "Good"))
        await wait_for_value(velocity_id, 12.0)
        assert "zone D" in (await read(f"{MACHINE_ID}/reason")).to_python()

        with pytest.raises(ua.UaStatusCodeError, match=r"Denied|NotWritable"):
            await condition.write_value("ok")
        with pytest.raises(ua.UaStatusCodeError, match="Denied"):
            await client.nodes.objects.add_folder(index, "other")

        # Instead of waiting for a minute, backdate the last report of the stopped worker.
        worker.terminate()
        await asyncio.to_thread(worker.wait, 60)
        site.query("DELETE FROM worker")
        report = time.time_ns() - 2 * MINUTE, "worker", site.settings.prefix, {"lag_seconds": 0.0}
        assert not site.influx.write([encode_worker_report(*report)])
        await wait_for_notification((None, "BadNoCommunication"))
        await wait_for_value(velocity_id, "BadNoCommunication")

    async def connect_and_run():
        async with Client(f"opc.tcp://127.0.0.1:{port}", timeout=60) as client:
            await run_client(client)

    asyncio.run(connect_and_run())
    bridge.terminate()
    assert bridge.wait(60) == 0, bridge.log.read_text()


@pytest.mark.parametrize(
    ("listen", "cause"),
    [("0.0.0.0:4840", "certificate"), ("[::]:4840", "certificate"), ("127.0.0.1:x", "HOST:PORT")],
)
def test_unsafe_or_invalid_address_is_refused(listen, cause):
    with pytest.raises(InputError, match=cause):
        parse_endpoint(Settings(opcua_listen=listen))


@pytest.mark.slow
def test_certificate_makes_the_server_require_encryption_and_a_login(tmp_path):
    run_script(build_page_script("docs/reference/opc-ua.md"), tmp_path)
    certificate, key = str(tmp_path / "opcua.pem"), str(tmp_path / "opcua-key.pem")
    users = UsersFile(str(tmp_path / "users.json"))
    settings = Settings(
        opcua_listen=str(reserve_ports()[0]),
        opcua_cert=certificate,
        opcua_key=key,
        users_file=str(users.path),
    )
    endpoint = parse_endpoint(settings)

    async def read_namespaces(password, is_encrypted=True):
        client = Client(endpoint.url, timeout=60)
        client.application_uri = "urn:judder:bridge"
        if password:
            client.set_user("admin")
            client.set_password(password)
        if is_encrypted:
            await client.set_security(SecurityPolicyBasic256Sha256, certificate, key)
        async with client:
            with pytest.raises(ua.UaStatusCodeError, match="Denied"):
                await client.nodes.objects.add_folder(1, "other")
            return await client.get_namespace_array()

    async def serve_and_connect():
        with pytest.raises(InputError, match="no login"):
            await create_server(settings, endpoint)
        users.add_login("admin", "viewer", PASSWORD)
        async with await create_server(settings, endpoint):
            assert "urn:judder:bridge" in await read_namespaces(PASSWORD)
            for arguments in (["wrong password"], [None], [PASSWORD, False]):
                with pytest.raises(ua.UaError):
                    await read_namespaces(*arguments)

    asyncio.run(serve_and_connect())
