"""Measures each dashboard's query times on a large database, and the database's disk usage.

The pipeline produces the rows from simulated machines. Ten are scored, and each is stored under a
hundred names. That does not improve compression, because InfluxDB compresses each series
separately. The database is a dedicated server in a temporary directory, and takes about ten
minutes to fill.
"""

import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from benchmarks.measurement import BenchmarkResult, print_results
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import LogEntry
from judder.records.plant import parse_plant
from judder.records.times import DAY, SECOND
from judder.settings import Settings
from judder.simulation import Fault, RotatingMachine, Sampling
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import encode_results, encode_worker_report
from judder.storage.influx.statuses import query_sensor_statuses
from tests.support.grafana_viewer import DashboardViewer
from tests.support.servers import wait_until
from tests.support.standalone_influx import start_standalone_influx

MACHINES = 1000
SCORED_MACHINE_COUNT = 10
HISTORY_DURATION = 30 * DAY
CONTINUOUS_DURATION = DAY
# `replace_placeholders` replaces SITE and LINE, and the machine name NAME.
PLANT_TEMPLATE = (
    '[defaults]\nrpm = 2970\niso_class = "medium-rigid"\nsite = "SITE"\nline = "LINE"\n'
)
# As in docker-compose.yml, except that compaction starts after seconds without a write, not hours.
INFLUX_ENV = {
    "INFLUXDB_DATA_INDEX_VERSION": "tsi1",
    "INFLUXDB_DATA_CACHE_SNAPSHOT_WRITE_COLD_DURATION": "10s",
    "INFLUXDB_DATA_COMPACT_FULL_WRITE_COLD_DURATION": "20s",
}


def measure() -> Iterator[BenchmarkResult]:
    now = time.time_ns()
    with (
        tempfile.TemporaryDirectory() as directory,
        start_standalone_influx(directory, INFLUX_ENV) as port,
    ):
        db = InfluxDatabase(Settings(influx_url=f"http://127.0.0.1:{port}"), timeout=300)
        db.create_database()
        window_count = write_fleet_rows(db, now)
        fleet_bytes = measure_compacted_bytes(Path(directory))
        name = "disk per window at one per ten minutes, all measurements"
        yield BenchmarkResult(name, fleet_bytes / window_count, "B")
        window_count = write_continuous_rows(db, now)
        continuous_bytes = measure_compacted_bytes(Path(directory)) - fleet_bytes
        name = "disk per window of a continuous sensor"
        yield BenchmarkResult(name, continuous_bytes / window_count, "B")
        write_backfill_rows(db, now)
        write_worker_reports(db, now)
        yield from measure_query_times(db, now)


def measure_query_times(db: InfluxDatabase, now: int) -> Iterator[BenchmarkResult]:
    fleet_label = f"{MACHINES:,} machines × 30 days"
    cases = [
        ("fleet", fleet_label, "30d", {}),
        ("fleet", "one site of those", "30d", {"site": ["site-1"]}),
        ("machine", fleet_label, "30d", {"machine": "pump-0"}),
        ("backfill", fleet_label, "30d", {"run": "trial"}),
        ("pipeline", "4 workers × 30 days", "30d", {}),
        ("machine", "a continuous day", "1d", {"machine": "wired"}),
    ]
    for dashboard, label, span, variables in cases:
        rounds = []
        for _ in range(3):
            viewer = DashboardViewer(db, dashboard, now, span, **variables)
            assert any(viewer.load_dashboard().values())
            rounds.append(viewer.query_seconds)
        medians = {
            query: statistics.median(times[query] for times in rounds) for query in rounds[0]
        }
        slowest = max(medians, key=medians.__getitem__)
        name = f"{dashboard}, {label}"
        yield BenchmarkResult(f"{name}: slowest, {slowest}", medians[slowest], "s", target="2 s")
        yield BenchmarkResult(f"{name}: all {len(medians)} in sequence", sum(medians.values()), "s")
    start = time.perf_counter()
    sensor_count = len(query_sensor_statuses(db, now))
    seconds = time.perf_counter() - start
    yield BenchmarkResult(f"the latest status of {sensor_count:,} sensors", seconds, "s")


def score_machine(
    machine: RotatingMachine, duration: int, run: str = "live"
) -> Iterator[tuple[int, list[bytes]]]:
    """Yield (chunk count, line protocol) for each batch of the machine's chunks.

    Each chunk is processed alone with its own time as append time, which gives the same statuses
    as a live worker.
    """
    pipeline = Pipeline(Catalog.from_plant(parse_plant(PLANT_TEMPLATE)))
    chunks = machine.chunks(duration)
    while batch := [LogEntry(chunk, chunk.time) for chunk in islice(chunks, 128)]:
        lines = []
        for entry in batch:
            lines += encode_results(pipeline.process([entry]), run)
        yield len(batch), lines


def build_pump(seed: int, now: int) -> RotatingMachine:
    """Build a pump whose history ends at `now`. Seed 0 develops unbalance in its last week."""
    faults = (Fault("unbalance", 6.0, 23 * DAY, 6 * DAY),) if seed == 0 else ()
    sampling = Sampling(start=now - HISTORY_DURATION)
    return RotatingMachine("NAME", seed, sampling=sampling, faults=faults)


def replace_placeholders(lines: list[bytes], machine_index: int) -> bytes:
    """Join `lines`, and replace NAME, SITE and LINE with the values of one machine."""
    text = b"\n".join(lines).replace(b"NAME", b"pump-%d" % machine_index)
    text = text.replace(b"SITE", b"site-%d" % (machine_index // 250))
    return text.replace(b"LINE", b"line-%d" % (machine_index // 25))


def write_fleet_rows(db: InfluxDatabase, now: int) -> int:
    """Write the history of all machines, and return the number of windows."""
    window_count = 0
    for seed in range(SCORED_MACHINE_COUNT):
        for chunk_count, lines in list(score_machine(build_pump(seed, now), HISTORY_DURATION)):
            for machine_index in range(seed, MACHINES, SCORED_MACHINE_COUNT):
                assert not db.write([replace_placeholders(lines, machine_index)])
                window_count += chunk_count
    return window_count


def write_continuous_rows(db: InfluxDatabase, now: int) -> int:
    """Write a day of contiguous windows at 25.6 kHz, and return their number, which is 540,000."""
    sampling = Sampling(every=None, rate=25_600, start=now - CONTINUOUS_DURATION)
    machine = replace(build_pump(0, now), name="wired", sampling=sampling)
    window_count = 0
    for chunk_count, lines in score_machine(machine, CONTINUOUS_DURATION):
        assert not db.write(lines)
        window_count += chunk_count
    return window_count


def write_backfill_rows(db: InfluxDatabase, now: int) -> None:
    for _, lines in score_machine(build_pump(0, now), HISTORY_DURATION, "trial"):
        assert not db.write([replace_placeholders(lines, 0)])


def write_worker_reports(db: InfluxDatabase, now: int) -> None:
    """Write a report every 10 seconds for each of four workers."""
    counters = dict.fromkeys(["chunks_per_second", "lag", "lag_seconds", "rejects", "lost"], 1.0)
    for day_start in range(now - HISTORY_DURATION, now, DAY):
        lines = [
            encode_worker_report(report_time, worker, "judder", counters)
            for worker in "abcd"
            for report_time in range(day_start, day_start + DAY, 10 * SECOND)
        ]
        assert not db.write(lines)


def measure_compacted_bytes(directory: Path) -> int:
    """Wait until InfluxDB has flushed and compacted, and return the size of its data and index."""

    def sum_file_sizes(pattern: str) -> int:
        return sum(path.stat().st_size for path in directory.rglob(pattern) if path.is_file())

    def is_compacted() -> bool:
        files = [path for path in directory.rglob("*") if re.search(r"\.tsm(\.tmp)?$", path.name)]
        has_one_file_per_shard = len(files) == len({path.parent for path in files})
        return not sum_file_sizes("*.wal") and has_one_file_per_shard

    wait_until(is_compacted, "compaction", timeout=1800, poll_interval=5)
    return sum_file_sizes("*.ts[mil]")


if __name__ == "__main__":
    print_results(measure())
