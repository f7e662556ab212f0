"""Measures the total CPU time and disk per chunk, for the worker, Kafka and InfluxDB.

It runs on a dedicated stack. Chunks arrive at a constant rate, so that batches have the same size
as in production. Kafka's time includes receiving the chunks, and the sender's is not counted.
The reference is the worker of 0.2.0, extracted from git, on the same servers and the same chunks.

The cost of rollups is an upper bound: a continuous channel's hour has only 270 rows here, which
share the fixed cost of its queries.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import msgspec

from benchmarks.measurement import BenchmarkResult, print_results
from benchmarks.streamed_plant import SAMPLE_RATE, WINDOW_DURATION, WINDOW_LENGTH, StreamedPlant
from benchmarks.upgrade import RELEASE_COMMITS, TIMEOUT_SECONDS, extract_release
from judder.records.times import MINUTE
from judder.storage.kafka.topics import DEFAULT_PARTITIONS
from tests.support.rollups import run_rollup_pass
from tests.support.servers import IsolatedSite, LocalStack, wait_until
from tests.support.worker_process import WorkerProcess

CHANNEL_COUNT = 160
CHUNKS_PER_SECOND = CHANNEL_COUNT * SAMPLE_RATE / WINDOW_LENGTH  # with contiguous windows
DURATION_SECONDS = 40
WARM_UP_COUNT = 20 * CHANNEL_COUNT
WINDOW_INTERVALS = {"continuous": WINDOW_DURATION, "once a minute": MINUTE}
# This makes InfluxDB flush its write-ahead log between two of the worker's reports.
_FAST_FLUSH_ENV = {"INFLUXDB_DATA_CACHE_SNAPSHOT_WRITE_COLD_DURATION": "3s"}
# Prints the snapshots of 0.2.0's own `StreamedPlant`, because 0.2.0 cannot read the current ones.
_RELEASE_STATE_SCRIPT = f"""
import sys, types, msgspec
from benchmarks.streamed_plant import StreamedPlant
from judder.settings import Settings
send = lambda records, topic: sys.stdout.buffer.write(msgspec.msgpack.encode(records))
site = types.SimpleNamespace(settings=Settings.from_environment(), send=send)
StreamedPlant(site, {CHANNEL_COUNT})
"""

type Costs = dict[tuple[str, str], float]  # by service and unit


def read_cpu_seconds(pid: int) -> float:
    """Return the user and system CPU time of a process."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def sum_file_sizes(directory: Path, pattern: str) -> int:
    return sum(path.stat().st_size for path in directory.glob(pattern))


def measure_costs(stack: LocalStack, interval: int, release: Path | None = None) -> Costs:
    """Return the cost of a chunk whose window is `interval` ns after the previous one.

    `release` is the directory of 0.2.0, whose worker is then measured.
    """
    with IsolatedSite(stack.env, stack.directory, DEFAULT_PARTITIONS) as site:
        plant = StreamedPlant(site, CHANNEL_COUNT, interval=interval, stores_state=not release)
        env = {}
        if release:
            env["PYTHONPATH"] = os.pathsep.join(
                str(release / name) for name in ("models", "streams")
            )
            command = [sys.executable, "-c", _RELEASE_STATE_SCRIPT]
            records = subprocess.check_output(command, cwd=release, env=os.environ | site.env | env)
            site.send(msgspec.msgpack.decode(records), "state")
        worker = WorkerProcess(site, env=env)
        pids = {"worker": worker.process.pid}
        for service in ("Kafka", "InfluxDB"):
            pids[service] = int((stack.directory / f"{service.lower()}.pid").read_text())
        segment_pattern = f"kafka/{site.settings.get_topic_name('chunks')}-*/*.log"
        wal_pattern = f"influxdb/wal/{site.settings.influx_db}/**/*.wal"
        tsm_pattern = f"influxdb/data/{site.settings.influx_db}/**/*.tsm"

        def read_totals() -> Costs:
            """Wait until all chunks are scored and flushed. Return the usage by (service, unit)."""
            worker.wait_for_metric("judder_chunks_total", plant.sent_count, TIMEOUT_SECONDS)
            wait_until(lambda: not sum_file_sizes(stack.directory, wal_pattern), poll_interval=1)
            return {
                (service, "µs"): read_cpu_seconds(pid) * 1e6 for service, pid in pids.items()
            } | {
                ("Kafka", "B"): sum_file_sizes(stack.directory, segment_pattern),
                ("InfluxDB", "B"): sum_file_sizes(stack.directory, tsm_pattern),
            }

        # The waveform archive stores a sensor's first windows, and later only one per day.
        plant.send_chunks(WARM_UP_COUNT)
        start_totals = read_totals()
        plant.send_at_rate(CHUNKS_PER_SECOND, DURATION_SECONDS)
        chunk_count = plant.sent_count - WARM_UP_COUNT
        costs = {
            key: (total - start_totals[key]) / chunk_count for key, total in read_totals().items()
        }
        worker.stop()
        costs["rollups", "µs"] = 0.0
        if not release:  # the worker would wait for its leases to end, and idle meanwhile
            start_seconds = time.process_time() + read_cpu_seconds(pids["InfluxDB"])
            run_rollup_pass(site.influx)
            seconds = time.process_time() + read_cpu_seconds(pids["InfluxDB"]) - start_seconds
            costs["rollups", "µs"] = seconds * 1e6 / plant.sent_count
            assert site.query('SELECT sum("rows") FROM "health_1h"')[0]["sum"] == plant.sent_count
    costs["in all", "µs"] = sum(value for (_, unit), value in costs.items() if unit == "µs")
    return costs | {("chunks per second", ""): plant.achieved_rate}


def measure() -> Iterator[BenchmarkResult]:
    with (
        tempfile.TemporaryDirectory() as directory,
        tempfile.TemporaryDirectory() as release,
        patch.dict(os.environ, _FAST_FLUSH_ENV),
        LocalStack(directory) as stack,
    ):
        extract_release(RELEASE_COMMITS[-1], Path(release))
        # Kafka's JVM is slower at first, which would count against whichever version runs first.
        with IsolatedSite(stack.env, stack.directory, DEFAULT_PARTITIONS) as site:
            StreamedPlant(site, CHANNEL_COUNT).send_at_rate(CHUNKS_PER_SECOND, DURATION_SECONDS / 4)
        for label, interval in WINDOW_INTERVALS.items():
            costs = measure_costs(stack, interval)
            references = measure_costs(stack, interval, Path(release))
            for (name, unit), value in costs.items():
                yield BenchmarkResult(
                    f"{label}: {name}", value, unit, "0.2.0", references[name, unit]
                )
            ratio = costs["in all", "µs"] / references["in all", "µs"]
            yield BenchmarkResult(
                f"{label}: cost relative to 0.2.0", ratio, "", target="at most 0.8"
            )


if __name__ == "__main__":
    print_results(measure())
