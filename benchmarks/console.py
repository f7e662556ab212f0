"""Measures the wall-clock time of the console's pages on large plants.

The pipeline produces the rows. Ten simulated machines are scored and then stored under many names.
One of the ten has an acknowledged alarm, so a tenth of each plant has an open alarm.
To measure only the plant of 1,000 machines, run `python -m benchmarks.console 1000`.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Container, Iterator
from pathlib import Path

import psutil
from msgspec.structs import replace

from benchmarks.dashboards import PLANT_TEMPLATE, SCORED_MACHINE_COUNT, replace_placeholders
from benchmarks.measurement import BenchmarkResult, print_results
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.alarm import encode_alarm
from judder.records.chunk import Event, LogEntry
from judder.records.plant import parse_plant
from judder.records.times import DAY, HOUR, MINUTE
from judder.simulation import Fault, RotatingMachine, Sampling
from judder.storage.influx.archive import encode_waveforms
from judder.storage.influx.line_protocol import LIVE_RUN, encode_results
from tests.support.console import ConsoleServer, open_chromium, open_page
from tests.support.servers import IsolatedSite, LocalStack

# (machine count, duration of the history, interval between windows)
PLANT_SIZES = ((10, 30 * DAY, HOUR), (1000, 30 * DAY, HOUR), (10_000, 10 * DAY, 4 * HOUR))
BROWSER_MACHINE_COUNT = 1000  # selects the plant that is also measured in Chromium
DRIVETRAIN = """drivetrain = [
  { type = "motor", poles = 2, bearings = [{ name = "DE", designation = "6205" }] },
  { type = "pump", vanes = 5, bearings = [{ name = "inboard", bpfo = 6.42, bpfi = 8.58 }] },
]
"""
PAGE_PATHS = {
    "work list": "/",
    "machine page": "/machine?machine=pump-0",
    "machine trend": "/api/trend-chart?machine=pump-0&metric=rms",
    "component trend": "/api/trend-chart?machine=pump-0&metric=motor_de_bpfo",
    "alarm page": "/alarm?machine=pump-0",
    "all machines": "/machines",
    "work list of one line": "/?site=site-0&line=line-0",
    "search": "/?find=WO-1+unbalance",
    "blind spots": "/blind-spots",
    "report": "/report?since=30d",
    "GET /api/machines": "/api/machines",
}
# The condition of `wait_for_charts`, checked in each frame. Playwright polls only every 0.5 s.
WAIT_FOR_CHARTS_SCRIPT = """async () => {
  do await new Promise(requestAnimationFrame);
  while (document.querySelector(".chart:not([aria-busy=false])"));
}"""
# Zooms in and out with the keyboard, and returns the milliseconds from each key to the next frame.
MEASURE_ZOOM_SCRIPT = """async (plot) => {
  const durations = [];
  for (const key of "++++----+-") {
    const start = performance.now();
    const redrawn = new Promise((resolve) => plot.once("plotly_react", resolve));
    plot.dispatchEvent(new KeyboardEvent("keydown", { key }));
    await redrawn;
    await new Promise(requestAnimationFrame);
    durations.push(performance.now() - start);
  }
  return durations;
}"""


def measure(machine_counts: Container[int] = ()) -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory, LocalStack(Path(directory) / "stack") as stack:
        for machine_count, duration, interval in PLANT_SIZES:
            if machine_counts and machine_count not in machine_counts:
                continue
            with IsolatedSite(stack.env, directory) as site:
                site.apply_plant(build_plant(machine_count))
                write_history(site, machine_count, duration, interval)
                console = start_console(site, machine_count)
                label = f"{machine_count:,} machines × {duration // DAY} days"
                yield from measure_pages(
                    console, label, "0.5 s" if machine_count <= 1000 else "1 s"
                )
                if machine_count == BROWSER_MACHINE_COUNT:
                    yield from measure_in_browser(console)


def build_plant(machine_count: int) -> str:
    """Return a plant file in which each machine has a label, a site, a line and the drivetrain."""
    table = b'[machines.NAME]\nlabel = "Feed NAME"\nsite = "SITE"\nline = "LINE"\n'
    tables = (replace_placeholders([table], index).decode() for index in range(machine_count))
    return "\n".join([PLANT_TEMPLATE + DRIVETRAIN, *tables])


def write_history(site: IsolatedSite, machine_count: int, duration: int, interval: int) -> None:
    """Write the rows and alarms of all machines, and the waveforms of the ten scored ones."""
    start = time.time_ns() - duration - MINUTE
    for seed in range(SCORED_MACHINE_COUNT):
        faults = (Fault("unbalance", 6.0, duration - 4 * DAY, 3 * DAY),) if seed == 0 else ()
        sampling = Sampling(interval, start=start)
        records = [
            *RotatingMachine("NAME", seed, sampling=sampling, faults=faults).chunks(duration + 1)
        ]
        if faults:
            records.append(
                Event("NAME", start + duration + 1, "ack", by="planner", work_order="WO-1")
            )
        pipeline = Pipeline(Catalog.from_plant(parse_plant(PLANT_TEMPLATE + DRIVETRAIN)))
        lines, alarms, waveforms = [], [], []
        for record in records:
            results = pipeline.process([LogEntry(record, record.time)])
            results.spectra = []  # only Grafana reads them
            lines += encode_results(results, LIVE_RUN)
            # Readers drop a change whose id they have seen, so each copy needs its own.
            alarms += (encode_alarm(replace(item, id=f"{item.id}-NAME")) for item in results.alarms)
            waveforms += encode_waveforms(results.waveforms)
        assert not site.influx.write([replace_placeholders(waveforms, seed)])
        machine_indices = range(seed, machine_count, SCORED_MACHINE_COUNT)
        for index in machine_indices:
            assert not site.influx.write([replace_placeholders(lines, index)])
        alarm_records = (
            {"value": replace_placeholders([alarm], index)}
            for index in machine_indices
            for alarm in alarms
        )
        site.send(alarm_records, "alarms")


def start_console(site: IsolatedSite, machine_count: int) -> ConsoleServer:
    """Start a worker and a console, and wait until the console lists all machines and alarms."""
    site.start_worker()
    console = ConsoleServer(site)
    site.wait_until(lambda: len(console.get_json("/api/machines")) == machine_count)
    alarm_count = machine_count // SCORED_MACHINE_COUNT
    site.wait_until(lambda: len(console.get_json("/api/alarms", open="true")) == alarm_count)
    return console


def measure_pages(console: ConsoleServer, label: str, target: str) -> Iterator[BenchmarkResult]:
    for name, path in PAGE_PATHS.items():
        seconds = measure_max_seconds(lambda path=path: console.request(path).raise_for_status())
        yield BenchmarkResult(f"{label}: {name}", seconds, "s", target=target)
    report_path = console.site.directory / "report.html"
    seconds = measure_max_seconds(
        lambda: console.site.start("report", "--out", report_path).wait(), 1
    )
    assert report_path.exists()
    yield BenchmarkResult(f"{label}: judder report", seconds, "s")
    memory_mb = psutil.Process(console.process.pid).memory_info().rss / 1e6
    yield BenchmarkResult(f"{label}: memory", memory_mb, "MB")


def measure_in_browser(console: ConsoleServer) -> Iterator[BenchmarkResult]:
    """Time pages until their charts are drawn, including a sensor with very long windows."""
    sampling = Sampling(DAY, rate=51_200, window=200_000, start=time.time_ns() - 29 * DAY - HOUR)
    console.score(RotatingMachine("long", sampling=sampling), until=30 * DAY)
    sensor_path = "/sensor?machine=long&sensor=sensor"
    paths = {
        "work list": "/",
        "all machines": "/machines",
        "report": "/report?since=30d",
        "alarm page with charts": "/alarm?machine=pump-0",
        "machine page with charts": "/machine?machine=pump-0",
        "waterfall of 30 windows of 200,000 samples": f"{sensor_path}&view=waterfall",
        "spectrum of 200,000 samples": sensor_path,
    }
    with open_chromium() as chromium, open_page(chromium, console) as page:

        def load_page(path: str) -> None:
            page.goto(path)
            page.evaluate(WAIT_FOR_CHARTS_SCRIPT)

        for name, path in paths.items():
            load_page(path)  # warm-up
            seconds = measure_max_seconds(lambda path=path: load_page(path), 3)
            yield BenchmarkResult(f"in Chromium: {name}", seconds, "s")
        zoom_ms = page.locator("#signal-chart .plot").evaluate(MEASURE_ZOOM_SCRIPT)
        yield BenchmarkResult(
            "in Chromium: zoom step, median", statistics.median(zoom_ms) / 1000, "s"
        )
        yield BenchmarkResult("in Chromium: zoom step, slowest", max(zoom_ms) / 1000, "s")


def measure_max_seconds(job: Callable[[], object], round_count: int = 5) -> float:
    """Return the longest wall-clock time of `job` in `round_count` runs."""
    durations = []
    for _ in range(round_count):
        start = time.perf_counter()
        job()
        durations.append(time.perf_counter() - start)
        time.sleep(0.4)
    return max(durations)


if __name__ == "__main__":
    print_results(measure([int(argument) for argument in sys.argv[1:]]))
