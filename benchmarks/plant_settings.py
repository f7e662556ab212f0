"""Measures the wall-clock time of the settings pages, a save, and a limit's trial over a year.

The plant file has 1,000 machines with drivetrains. One sensor has a synthetic row for each minute.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import batched, count
from pathlib import Path

import msgspec
import numpy as np
import psutil

from benchmarks.console import measure_max_seconds
from benchmarks.measurement import BenchmarkResult, print_results
from judder.console.settings_form.drafts import build_draft
from judder.records.display_units import METRIC_UNITS
from judder.records.results import Results, Row
from judder.records.times import DAY, HOUR, MINUTE
from judder.registry.topic import Registry
from judder.storage.influx.line_protocol import LIVE_RUN, encode_results
from judder.storage.influx.rollups.building import build_rollups
from tests.support.console import ConsoleServer
from tests.support.servers import IsolatedSite, LocalStack, get_external_server_env

MACHINE_COUNT = 1000
ROUND_COUNT = 3
MACHINE_TEMPLATE = """
# Surveyed in March
[machines.fan-INDEX]
label = "Exhaust fan INDEX"
line = "Line INDEX"
rpm = 1480
drivetrain = [
  { type = "motor", poles = 4, bearings = [{ name = "DE", designation = "6316" }] },
  { type = "belt", pulley_diameters = [250, 400] },
  { type = "fan", vanes = 9, bearings = [{ name = "inboard", bpfo = 7.8, bpfi = 10.2 }] },
]
sensors.de.component = "motor"
"""
PAGE_PATHS = {
    "list of machines": "/settings",
    "machine form": "/settings/machine?machine=fan-0",
    "asset list": "/settings/import",
    "versions": "/settings/versions",
    "first version": "/settings/version?number=1",
    "one edit's version": "/settings/version?number=2",
}
# The velocity is 2 mm/s with a scatter of 0.15, and rises to 6 in the last two months.
WATCH_LIMITS = {"a limit that is crossed once": "4", "a limit within the scatter": "2.2"}


def measure() -> Iterator[BenchmarkResult]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        env = get_external_server_env() or stack.enter_context(LocalStack(directory / "stack")).env
        site = stack.enter_context(IsolatedSite(env, directory))
        tables = (MACHINE_TEMPLATE.replace("INDEX", str(index)) for index in range(MACHINE_COUNT))
        site.apply_plant("".join(tables))
        write_year(site)
        console = ConsoleServer(site)
        console.get_json("/api/plant/machines/fan-0")

        def send_request(path: str, method: str = "GET", body: object = None) -> None:
            console.request(path, "engineer", method, json=body).raise_for_status()

        def time_request(name: str, target: str, job: Callable[[], None]) -> BenchmarkResult:
            """Time `job` after a warm-up, beside the console's mean CPU time."""
            job()
            process = psutil.Process(console.process.pid)
            cpu_before = sum(process.cpu_times()[:2])
            seconds = measure_max_seconds(job, ROUND_COUNT)
            cpu_seconds = (sum(process.cpu_times()[:2]) - cpu_before) / ROUND_COUNT
            return BenchmarkResult(name, seconds, "s", "console's CPU", cpu_seconds, target)

        speeds = count(1400)
        yield time_request(
            "save, until it is in effect",
            "",
            lambda: send_request("/api/plant/machines/fan-1", "PUT", {"rpm": next(speeds)}),
        )
        for name, path in PAGE_PATHS.items():
            yield time_request(name, "0.5 s", partial(send_request, path))

        with Registry(site.settings) as registry:
            draft = build_draft("fan-0", registry.view.get_plant_source(), [], METRIC_UNITS)
        for name, limit in WATCH_LIMITS.items():
            draft.root.values["limits.velocity_watch"] = limit
            body = {"draft": draft, "sensor": "de", "period": "365d", "target": "velocity"}
            request = partial(
                send_request, "/api/settings/trial", "POST", msgspec.to_builtins(body)
            )
            yield time_request(f"trial over a year: {name}", "3 s", request)


def write_year(site: IsolatedSite) -> None:
    """Write and roll up a row for each minute. The machine stands for 7.5 hours each night."""
    now = time.time_ns()
    times = np.arange(now - 365 * DAY, now, MINUTE)
    velocities = np.interp(times, [now - 60 * DAY, now], [2, 6])
    velocities += np.random.default_rng(0).normal(0, 0.15, len(times))
    for batch in batched(
        zip(times.tolist(), velocities.tolist(), strict=True), 20_000, strict=False
    ):
        rows = [Row(row_time, "fan-0", "de", None) for row_time, _ in batch]
        for row, (row_time, velocity) in zip(rows, batch, strict=True):
            is_running = row_time % DAY < 16.5 * HOUR
            row.state, row.velocity_rms = ("running", velocity) if is_running else ("idle", 0.05)
        assert not site.influx.write(encode_results(Results(rows=rows), LIVE_RUN))
    build_rollups(site.influx, [("fan-0", "de")], now)


if __name__ == "__main__":
    print_results(measure())
