"""Measures a machine's page over a long history, and the disk's growth under a row retention.

python -m benchmarks.rollups [page] [disk]

The rows are the pipeline's, of simulated machines that send a window every 10 s. A continuous
channel has as many rollups, summaries and spectra, and only those outlast the retention.
"""

import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import batched, islice, pairwise
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from msgspec.structs import replace

from benchmarks.measurement import BenchmarkResult, print_results
from benchmarks.streamed_plant import open_isolated_site
from benchmarks.system import sum_file_sizes
from judder.records.chunk import LogEntry
from judder.records.machine_settings import MachineSettings
from judder.records.plant import parse_plant
from judder.records.results import Results
from judder.records.times import DAY, HOUR, MINUTE, SECOND, format_time
from judder.registry.topic import Registry
from judder.settings import Settings
from judder.simulation import DrivetrainMachine, Sampling
from judder.storage.influx.archive import encode_waveforms
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import LIVE_RUN, encode_results
from judder.storage.influx.rollups.reading import query_rollups
from judder.storage.influx.rollups.retention import store_row_retention
from tests.support.console import ConsoleServer, open_chromium, open_page, wait_for_charts
from tests.support.pipeline_driver import create_pipeline
from tests.support.rollups import run_rollup_pass
from tests.support.servers import wait_until
from tests.support.standalone_influx import start_standalone_influx

ROW_INTERVAL = 10 * SECOND
PAGE_DAY_COUNTS = (36, 365)
BROWSER_CONNECTION_COUNT = 6
DISK_DAY_COUNTS = (2, 4)  # the growth is the difference between their sizes
GEARBOX_PLANT = """
[machines.machine]
rpm = 1300
baseline = 150
drivetrain = [
  { type = "motor", name = "motor", poles = 4, inverter = true, bearings = [
    { name = "DE", designation = "6205" },
  ] },
  { type = "gear_stage", name = "stage 1", teeth = [23, 71] },
  { type = "gear_stage", name = "stage 2", teeth = [19, 83] },
]
sensors.motor = { component = "motor" }
"""
GEARBOX = parse_plant(GEARBOX_PLANT).get_settings("machine")
MACHINES = {"without a drivetrain": MachineSettings(rpm=GEARBOX.rpm), "gearbox": GEARBOX}
_FAST_COMPACTION_ENV = {
    "INFLUXDB_DATA_CACHE_SNAPSHOT_WRITE_COLD_DURATION": "2s",
    "INFLUXDB_DATA_COMPACT_FULL_WRITE_COLD_DURATION": "5s",
}


def score_windows(settings: MachineSettings, start: int, duration: int) -> Iterator[Results]:
    """Yield the results of each hour of a healthy gearbox's windows, which arrive on time."""
    sampling = Sampling(ROW_INTERVAL, ("motor",), 25_600.0, 8192)
    pool = list(islice(DrivetrainMachine(GEARBOX, sampling=sampling).chunks(), 400))
    pipeline, generator = create_pipeline(settings), random.Random(0)
    for times in batched(range(start, start + duration, ROW_INTERVAL), 360, strict=False):
        yield pipeline.process(
            [LogEntry(replace(generator.choice(pool), time=at), at) for at in times]
        )


def measure_pages() -> Iterator[BenchmarkResult]:
    """Time a gearbox's page, while copies of its last hour extend the history into the past."""
    *learning, results = score_windows(GEARBOX, time.time_ns() - 3 * HOUR, 3 * HOUR)
    machine = results.rows[0].machine
    lines = b"\n".join(encode_results(results, LIVE_RUN)).split(b"\n")
    points = [(prefix, int(at)) for prefix, at in (line.rsplit(b" ", 1) for line in lines)]
    with open_isolated_site(partitions=1) as site:
        site.apply_plant(GEARBOX_PLANT)
        with Registry(site.settings) as registry:
            registry.store_baselines([item for hour in learning for item in hour.learned])
        console = ConsoleServer(site)
        for stored_day_count, day_count in pairwise((0, *PAGE_DAY_COUNTS)):
            ages = range(stored_day_count * DAY, day_count * DAY, HOUR)
            for batch in batched(ages, 8, strict=False):
                site.influx.write(
                    [b"%b %d" % (line, at - age) for age in batch for line, at in points]
                )
            site.query('DROP MEASUREMENT "rollup_log"')  # as in a database of 0.2.0
            started_at = time.monotonic()
            run_rollup_pass(site.influx)
            seconds = time.monotonic() - started_at
            yield BenchmarkResult(f"{day_count} days: rolling up", seconds, "s")
            series = query_rollups(site.influx, machine, None, "rms", 0, time.time_ns())
            counts = [point.value_count for point in series.points_by_sensor["motor"]]
            assert sum(counts) == site.count_rows()
            yield from measure_page(console, machine, day_count)


def measure_page(console: ConsoleServer, machine: str, day_count: int) -> Iterator[BenchmarkResult]:
    """Time the page's requests, as Chromium sends them once it has cached the static files."""
    query = {"machine": machine, "from": format_time(time.time_ns() - day_count * DAY)}
    console.site.wait_until(lambda: console.request("/machine", params=query).ok, "the page")
    page_path, *chart_paths = record_requests(console, f"/machine?{urlencode(query)}")
    name = f"{day_count} days: page and {len(chart_paths)} charts"
    for connection_count, target in ((BROWSER_CONNECTION_COUNT, "0.3 s"), (1, "")):
        seconds = time_requests(console, page_path, chart_paths, connection_count)
        yield BenchmarkResult(f"{name}, {connection_count} at a time", seconds, "s", target=target)
    seconds = time_requests(console, f"/api/trend?{urlencode(query)}&indicator=rms")
    yield BenchmarkResult(f"{day_count} days: /api/trend", seconds, "s")


def record_requests(console: ConsoleServer, path: str) -> list[str]:
    """Open `path` in Chromium, and return the path of each request but those for static files."""
    urls = []
    with open_chromium() as chromium, open_page(chromium, console, "viewer") as page:
        page.on("request", lambda request: urls.append(request.url))
        page.goto(path)
        wait_for_charts(page)
    paths = dict.fromkeys(url.removeprefix(console.url) for url in urls)  # without a refresh
    return [item for item in paths if not item.startswith(("/static/", "data:"))]


def time_requests(
    console: ConsoleServer, path: str, next_paths: Sequence[str] = (), connection_count: int = 1
) -> float:
    """Return the median wall time of a request for `path`, followed by those for `next_paths`."""

    def send_request(path: str) -> None:
        assert console.request(path).status_code == 200

    durations = []
    with ThreadPoolExecutor(connection_count) as executor:
        for _ in range(7):
            started_at = time.perf_counter()
            send_request(path)
            list(executor.map(send_request, next_paths))
            durations.append(time.perf_counter() - started_at)
    return median(durations)


def measure_disk() -> Iterator[BenchmarkResult]:
    # It starts on a Monday, as InfluxDB's weekly shards do, and before the statuses' 30 days.
    start = (time.time_ns() - 90 * DAY) // (7 * DAY) * 7 * DAY + 4 * DAY
    with (
        tempfile.TemporaryDirectory() as directory,
        start_standalone_influx(directory, _FAST_COMPACTION_ENV) as port,
    ):
        for index, (label, settings) in enumerate(MACHINES.items()):
            hours = list(score_windows(settings, start, DISK_DAY_COUNTS[-1] * DAY))
            sizes = []
            for day_count in DISK_DAY_COUNTS:
                database = Settings(
                    influx_url=f"http://127.0.0.1:{port}", influx_db=f"db{index}{day_count}"
                )
                sizes.append(measure_database(Path(directory), database, hours[: 24 * day_count]))
            minute_count = (DISK_DAY_COUNTS[1] - DISK_DAY_COUNTS[0]) * DAY // MINUTE
            minute_bytes = (sizes[1] - sizes[0]) / minute_count
            label += f", {len(hours[-1].rows[-1].indicators or ())} further indicators"
            yield BenchmarkResult(f"{label}: a channel's minute", minute_bytes, "B")
            terabytes = minute_bytes * 1000 * 365 * DAY / MINUTE / 1e12
            yield BenchmarkResult("  1,000 channels' year", terabytes, "TB", target="0.25 TB")


def measure_database(directory: Path, settings: Settings, hours: Sequence[Results]) -> int:
    """Return the bytes on disk that remain of `hours` after a retention of 30 days."""

    def wait_for_compaction() -> None:
        name = settings.influx_db
        wait_until(
            lambda: (
                not sum_file_sizes(directory, f"influxdb/wal/{name}/**/*.wal")
                and not any(directory.glob(f"influxdb/data/{name}/**/*.tombstone"))
                and not any(directory.glob(f"influxdb/data/{name}/**/*.tmp"))
            ),
            "the compaction",
        )

    with closing(InfluxDatabase(settings, timeout=600)) as db:
        db.create_database()
        for results in hours:
            assert not db.write(
                encode_results(results, LIVE_RUN) + encode_waveforms(results.waveforms)
            )
        store_row_retention(db, 30 * DAY)
        wait_for_compaction()
        run_rollup_pass(db)
        wait_for_compaction()
    return sum_file_sizes(directory, f"influxdb/data/{settings.influx_db}/**/*.tsm")


def measure(parts: Sequence[str] = ()) -> Iterator[BenchmarkResult]:
    for name in parts or ("disk", "page"):
        yield from {"disk": measure_disk, "page": measure_pages}[name]()


if __name__ == "__main__":
    print_results(measure(sys.argv[1:]))
