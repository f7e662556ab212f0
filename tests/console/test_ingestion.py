"""What ``POST /api/records`` refuses: another token's sensors, and lists that are too long."""

import time
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest

from tests.support.console import ConsoleServer
from tests.support.servers import IsolatedSite


@pytest.fixture(scope="module")
def console(stack, tmp_path_factory):
    """A console without a worker."""
    with IsolatedSite(stack, tmp_path_factory.mktemp("ingestion")) as site:
        yield ConsoleServer(site)


def post_values(console, token, *sensors):
    """Post a record for each ``MACHINE/SENSOR`` in one list, and return the status code."""
    records = [
        {"v": 1, "machine": machine, "sensor": sensor, "time": time.time_ns(), "values": {"rms": 1}}
        for machine, sensor in (name.split("/") for name in sensors)
    ]
    headers = {"Authorization": f"Bearer {token}"}
    return console.request("/api/records", None, "POST", headers, json=records).status_code


def test_a_sensor_belongs_to_the_name_that_first_sent_for_it(console):
    north, south = (console.users.add_token(name, "gateway") for name in ("north", "south"))
    assert post_values(console, north, "pump/de") == post_values(console, south, "pump/nde") == 200
    console.stop()
    console.start()

    assert post_values(console, south, "fan/de", "pump/de") == 403
    assert [record.key for record in console.site.read("chunks")].count(b"pump") == 2
    assert post_values(console, console.users.add_token("North", "gateway"), "pump/de") == 200
    assert post_values(console, north, "fan/de") == 200  # the refused list claimed nothing
    console.users.remove_credentials("north")
    assert post_values(console, south, "pump/de") == 200


def test_a_token_with_machines_takes_them_over_and_sends_for_no_others(console, judder):
    old = console.users.add_token("old", "gateway")
    assert post_values(console, old, "mill/de") == 200
    command = ("users", "token", "new", "--machine", "mill", "--role")
    new = judder(*command, "gateway", env=console.env).stdout.strip()

    assert post_values(console, old, "mill/de") == post_values(console, old, "mill/nde") == 403
    assert post_values(console, new, "mill/de") == 200
    assert post_values(console, new, "lathe/de") == 403
    assert "gateway token" in judder(*command, "viewer", env=console.env, status=2).stderr


@pytest.mark.parametrize("is_json", [True, False])
def test_a_list_of_small_integers_is_refused_in_little_memory(console, is_json):
    count = 15_999_990
    body = (
        b"[" + b"0," * (count // 2) + b"0]"
        if is_json
        else b"\xdd" + count.to_bytes(4) + bytes(count)
    )
    process, sizes = psutil.Process(console.process.pid), []
    with ThreadPoolExecutor(1) as pool:
        sizes.append(process.memory_info().rss)
        future = pool.submit(console.request, "/api/records", "gateway", "POST", data=body)
        while not wait([future], 0.005).done:
            sizes.append(process.memory_info().rss)

    assert (future.result().status_code, "10,000" in future.result().text) == (400, True)
    assert max(sizes) - sizes[0] < 200e6  # it includes the kernels that the console may be loading
