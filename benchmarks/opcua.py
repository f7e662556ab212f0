"""Measures the CPU load of `judder bridge opcua`, and how soon a subscriber sees an alarm.

A real worker scores the overall values of 1,000 machines with two sensors each, and every sensor
sends once a minute. The client subscribes to each machine's condition and to one of its levels.
"""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from asyncua import Client, ua

from benchmarks.measurement import BenchmarkResult, print_results
from judder.records.overall_values import OverallValues
from judder.records.times import DAY
from tests.support.servers import IsolatedSite, LocalStack, reserve_ports

MACHINE_COUNT, SENSORS = 1000, ("de", "nde")
MEASURED_SECONDS = 60


class AlarmRecorder:
    """A subscription's handler, which records when it first receives an alarm."""

    alarm_time: float | None = None

    def datachange_notification(self, node: object, value: object, data: object) -> None:
        if value == "alarm":
            self.alarm_time = self.alarm_time or time.monotonic()


def measure() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory, LocalStack(Path(directory) / "stack") as stack:
        yield from measure_on_servers(stack.env, directory)


def measure_on_servers(server_env: dict[str, str], directory: str) -> list[BenchmarkResult]:
    with IsolatedSite(server_env, directory) as site:
        site.start_worker()
        publish_levels(site, range(MACHINE_COUNT))
        site.publish([OverallValues("oven", "de", time.time_ns() - DAY, temperature=40.0)])
        site.wait_for_rows(MACHINE_COUNT * len(SENSORS) + 1)
        port = reserve_ports()[0]
        bridge = site.start("bridge", "opcua", env={"JUDDER_OPCUA_LISTEN": str(port)})
        site.wait_until(lambda: "opc.tcp://" in bridge.log.read_text(), timeout=600)
        return asyncio.run(measure_subscription(site, psutil.Process(bridge.pid), port))


def publish_levels(site: IsolatedSite, machine_indices: range) -> None:
    now = time.time_ns()
    offset = now % 1000 / 1e4
    levels = {"velocity_rms": 2 + offset, "rms": 0.3 + offset, "peak": 1 + offset}
    site.publish(
        OverallValues(f"pump-{index}", sensor, now, temperature=40 + offset, **levels)
        for index in machine_indices
        for sensor in SENSORS
    )


async def measure_subscription(
    site: IsolatedSite, bridge: psutil.Process, port: int
) -> list[BenchmarkResult]:
    async with Client(f"opc.tcp://127.0.0.1:{port}", timeout=60) as client:
        namespace, recorder = await client.get_namespace_index("urn:judder"), AlarmRecorder()
        paths = ["oven/condition"] + [
            f"pump-{index}/{name}"
            for index in range(MACHINE_COUNT)
            for name in ("condition", "de/velocity_rms")
        ]
        subscription = await client.create_subscription(500, recorder)
        await subscription.subscribe_data_change_many(
            [client.get_node(ua.NodeId(path, namespace)) for path in paths]
        )
        start_time, start_cpu = time.monotonic(), sum(bridge.cpu_times()[:2])
        for second in range(MEASURED_SECONDS):
            publish_levels(site, range(second, MACHINE_COUNT, MEASURED_SECONDS))
            await asyncio.sleep(start_time + second + 1 - time.monotonic())
        load = (sum(bridge.cpu_times()[:2]) - start_cpu) / (time.monotonic() - start_time)

        sent_time = time.monotonic()
        site.publish([OverallValues("oven", "de", time.time_ns(), temperature=105.0)])
        async with asyncio.timeout(120):
            while recorder.alarm_time is None:
                await asyncio.sleep(0.1)
    return [
        BenchmarkResult("CPU load with 1,000 machines", 100 * load, "%", target="10%"),
        BenchmarkResult(
            "record to subscriber", recorder.alarm_time - sent_time, "s", target="15 s"
        ),
        BenchmarkResult("memory", bridge.memory_info().rss / 1e6, "MB"),
    ]


if __name__ == "__main__":
    print_results(measure())
