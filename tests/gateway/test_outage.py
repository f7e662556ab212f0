"""Gateways during an outage of a real Kafka broker."""

from judder.gateway import Gateway
from judder.records.times import SECOND
from tests.support.chunk_topic import read_records
from tests.support.servers import IsolatedSite

START = 1_700_000_000 * SECOND

# Sends numbered windows for three machines until it is killed, and prints the accepted numbers.
SENSOR_LOOP = """
import itertools, sys, time
from judder.gateway import Gateway

with Gateway(spool=sys.argv[1]) as gateway:
    for number in itertools.count(int(sys.argv[2])):
        when = 1_700_000_000 * 10**9 + number
        gateway.send(f"m{number % 3}", "s", [number] * 1024, rate=1000, time=when)
        print("accepted", number, flush=True)
        time.sleep(0.02)
"""


def read_accepted_numbers(process):
    lines = process.log.read_text().split("\n")[:-1]
    return [int(line.split()[1]) for line in lines if line.startswith("accepted")]


def test_gateway_killed_twice_during_an_outage_delivers_every_accepted_window_in_order(
    dedicated_stack, tmp_path
):
    def start_sender(first_number):
        return site.start(tmp_path / "spool", first_number, program=("-c", SENSOR_LOOP))

    def kill_after(process, window_count):
        target_count = len(read_accepted_numbers(process)) + window_count
        site.wait_until(
            lambda: len(read_accepted_numbers(process)) >= target_count, "accepted windows"
        )
        process.kill()
        process.wait()
        return read_accepted_numbers(process)

    with IsolatedSite(dedicated_stack.env, tmp_path) as site:
        # This gateway runs through the outage, and has no spool directory.
        memory_gateway = Gateway(settings=site.settings, spool=False, timeout=180)
        first_sender = start_sender(0)
        site.wait_until(lambda: len(site.read("chunks")) >= 20, "windows before the outage")
        dedicated_stack.run("kill", "kafka")
        for number in range(100):
            memory_gateway.send("memory", "s", [number] * 1024, rate=1000, time=START + number)
        numbers = kill_after(first_sender, 100)
        numbers += kill_after(start_sender(100_000), 100)
        with Gateway(settings=site.settings, spool=tmp_path / "spool", timeout=180) as last_gateway:
            assert last_gateway.pending >= 200
            last_gateway.send("m0", "s", [1] * 1024, rate=1000, time=START + 300_000)
            site.wait_until(lambda: last_gateway.problem, "the outage to be reported")
            dedicated_stack.run("start", "kafka")
            last_gateway.flush()
            assert last_gateway.pending == 0
        memory_gateway.close()
        chunks = read_records(site)

    def list_delivered_numbers(machine):
        return [chunk.time - START for chunk in chunks if chunk.machine == machine]

    assert list_delivered_numbers("memory") == list(range(100))
    for remainder in range(3):
        # A batch that was in flight when the broker was killed may be delivered twice.
        unique_numbers = list(dict.fromkeys(list_delivered_numbers(f"m{remainder}")))
        assert unique_numbers == sorted(unique_numbers)
        assert {number for number in [*numbers, 300_000] if number % 3 == remainder} <= set(
            unique_numbers
        )
