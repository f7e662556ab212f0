"""Measures the console, the notifier and `judder status` on a site with years of history.

A tenth of the plant file's machines have never sent. The others are of ten types at three speeds.
1% of them have an open alarm, and 1% are far above their peers.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import batched
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measurement import BenchmarkResult, print_results
from judder.records.registry_entry import StoredPlant
from judder.records.status import MachineStatus, SensorStatus
from judder.records.times import DAY, MINUTE
from judder.records.typical_levels import TypicalLevel, encode_typical_levels
from judder.registry.topic import Registry
from judder.storage.influx.line_protocol import encode_statuses, encode_worker_report
from tests.support.console import ConsoleServer
from tests.support.endpoints import Webhook
from tests.support.notifier_process import build_alarm_record, start_notifier
from tests.support.servers import IsolatedSite, LocalStack, get_external_server_env

# (machine count, episode count, plant version count)
SITE_SIZES = ((1000, 10_000, 10), (10_000, 100_000, 100))
TYPE_COUNT = 10
TARGETS = {"work list": "1 s", "judder status": "5 s", "notifier's peak memory": "300 MB"}


def measure() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        env = get_external_server_env() or stack.enter_context(LocalStack(Path(directory))).env
        for sizes in SITE_SIZES:
            with IsolatedSite(env, directory) as site:
                write_history(site, *sizes)
                for name, value, unit in measure_site(site):
                    label, target = f"{sizes[0]:,} machines: {name}", TARGETS.get(name, "")
                    yield BenchmarkResult(label, value, unit, target=target)


def write_history(
    site: IsolatedSite, machine_count: int, episode_count: int, version_count: int
) -> None:
    now, names = time.time_ns(), [f"pump-{index}" for index in range(machine_count)]
    text = "".join(f"[types.type-{number}]\nrpm = [900, 1500]\n" for number in range(TYPE_COUNT))
    text += "".join(
        f'[machines.{name}]\nlabel = "Pump {name}"\ntype = "type-{index % TYPE_COUNT}"\n'
        for index, name in enumerate(names)
    )
    versions = (f"# Version {number}\n{text}" for number in range(version_count))
    with Registry(site.settings) as registry:
        registry.append(*(StoredPlant.from_text(version, "benchmark") for version in versions))
    senders, rng = names[: machine_count * 9 // 10], np.random.default_rng(0)
    sensors = [
        build_sensor_status(name, now, rng.lognormal(0, 0.15) * (5 if index % 101 == 1 else 1), rng)
        for index, name in enumerate(senders)
    ]
    machines = [MachineStatus(now, name, condition="ok", rank=0) for name in senders]
    lines = encode_statuses(sensors, machines)
    for batch in batched(lines, 500, strict=False):  # new series are slow to create
        site.influx.write(batch)
    records = [
        build_alarm_record(senders[index % len(senders)], now - DAY - age * MINUTE, *step)
        for index, age in enumerate(range(10 * episode_count, 0, -10))
        for step in (("raised", "alarm"), ("cleared", "ok"))
    ]
    records += [build_alarm_record(name, now, "raised") for name in senders[::100]]
    site.send([*records, build_alarm_record("old", now - DAY, "raised")], "alarms")


def build_sensor_status(
    machine: str, now: int, gain: float, rng: np.random.Generator
) -> SensorStatus:
    """Build the status of a running sensor whose levels are `gain` times the usual ones."""
    rpm = float(rng.choice((900, 1200, 1480)) * rng.uniform(0.99, 1.01))
    levels = [
        TypicalLevel("velocity", 1.5 * gain, now - DAY, rpm),
        TypicalLevel("acceleration", 0.3 * gain, now - DAY, rpm, rate=10_000.0),
    ]
    status = SensorStatus(now, machine, "de", now, state="running", condition="ok", interval=3600.0)
    status.levels = encode_typical_levels(levels)
    return status


def measure_site(site: IsolatedSite) -> Iterator[tuple[str, float, str]]:
    console = ConsoleServer(site)
    site.wait_until(lambda: console.get_json("/api/alarms", open=True))
    site.wait_until(lambda: console.get_json("/api/peers"))
    for name, path in {"work list": "/", "100 alarms": "/api/alarms?limit=100"}.items():
        console.request(path).raise_for_status()
        start_seconds = get_cpu_seconds(console.process.pid)
        started_at = time.monotonic()
        for _ in range(5):
            console.request(path).raise_for_status()
        yield name, (time.monotonic() - started_at) / 5, "s"
        yield name, (get_cpu_seconds(console.process.pid) - start_seconds) / 5, "CPU s"
    started_at = raise_alarm(site, "first")
    site.wait_until(lambda: console.get_json("/api/alarms", machine="first"))
    yield "a new alarm in the console", time.monotonic() - started_at, "s"
    console.stop()

    with closing(Webhook()) as hook:
        notifier = start_notifier(site, hook.url)
        site.wait_until(lambda: ("alarm", "first") in hook.list_notices())
        started_at = raise_alarm(site, "second")
        site.wait_until(lambda: ("alarm", "second") in hook.list_notices())
        yield "a new alarm at a webhook", time.monotonic() - started_at, "s"
        site.wait_until(lambda: ("alarm", "old") in hook.list_notices())  # it waits for a scan
        site.wait_until(lambda: ("above-peers", "pump-1") in hook.list_notices())
        yield "notifier's start and first scan", get_cpu_seconds(notifier.pid), "CPU s"
        yield "notifier's peak memory", get_peak_bytes(notifier.pid) / 1e6, "MB"
        notifier.kill()
        notifier.wait()

    report = encode_worker_report(
        time.time_ns(), "worker", site.settings.prefix, {"lag_seconds": 0}
    )
    site.influx.write([report])
    start_seconds, started_at = sum(psutil.Process().cpu_times()[2:4]), time.monotonic()
    assert site.start("status").wait() == 0
    yield "judder status", time.monotonic() - started_at, "s"
    yield "judder status", sum(psutil.Process().cpu_times()[2:4]) - start_seconds, "CPU s"


def raise_alarm(site: IsolatedSite, machine: str) -> float:
    """Raise an urgent alarm, and return the monotonic time."""
    site.send([build_alarm_record(machine, time.time_ns(), "raised", urgent=True)], "alarms")
    return time.monotonic()


def get_cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def get_peak_bytes(pid: int) -> int:
    """Return the largest resident size that the process has had, on Linux."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    print_results(measure())
