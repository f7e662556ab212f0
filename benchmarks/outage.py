"""Measures a worker's peak memory during a ten-minute InfluxDB outage, on a dedicated stack.

python -m benchmarks.outage [SECONDS]
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measurement import BenchmarkResult, print_results
from judder.records.chunk import Chunk
from judder.records.limits import MAX_SAMPLES, MIN_SAMPLES
from judder.records.times import SECOND
from judder.simulation import START
from tests.support.servers import IsolatedSite, LocalStack
from tests.support.worker_process import WorkerProcess

CHUNKS_PER_SECOND_BY_SAMPLE_COUNT = {MIN_SAMPLES: 400, 4096: 100, MAX_SAMPLES: 4}
MACHINE_COUNT = 100


class LoadedWorker:
    """A worker on its own site, and a sender of chunks of one size."""

    def __init__(self, site: IsolatedSite, sample_count: int, chunks_per_second: int) -> None:
        self.site = site
        self.sample_count = sample_count
        self.sent_count = 0
        self.peak_memory_bytes = 0
        self._chunks_per_second = chunks_per_second
        self._worker = WorkerProcess(site)
        self._noise = np.random.default_rng(0).normal(size=sample_count + 1000).astype("<f4")

    def send_one_second(self) -> None:
        """Send the chunks of one second, all at once."""
        end = self.sent_count + self._chunks_per_second
        self.site.publish(map(self._build_chunk, range(self.sent_count, end)))
        self.sent_count = end

    def has_caught_up(self) -> bool:
        return self._worker.read_metrics()["judder_chunks_total"] >= self.sent_count

    def update_peak_memory(self) -> None:
        memory_bytes = psutil.Process(self._worker.process.pid).memory_info().rss
        self.peak_memory_bytes = max(self.peak_memory_bytes, memory_bytes)

    def _build_chunk(self, index: int) -> Chunk:
        window_index, machine_index = divmod(index, MACHINE_COUNT)
        samples = self._noise[index % 997 :][: self.sample_count].tobytes()
        chunk_time = START + window_index * 10 * SECOND
        return Chunk(f"fan-{machine_index}", "de", chunk_time, 25_600.0, "g", samples)


def measure(outage_seconds: int = 600) -> Iterator[BenchmarkResult]:
    with ExitStack() as resources:
        directory = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        stack = resources.enter_context(LocalStack(directory / "stack"))
        workers = []
        for sample_count, chunks_per_second in CHUNKS_PER_SECOND_BY_SAMPLE_COUNT.items():
            site = resources.enter_context(IsolatedSite(stack.env, directory, partitions=32))
            workers.append(LoadedWorker(site, sample_count, chunks_per_second))
        for worker in workers:
            worker.send_one_second()
            worker.site.wait_until(worker.has_caught_up, "the first rows")
        stack.run("stop", "influxdb")
        start = time.monotonic()
        for second in range(1, outage_seconds + 1):
            for worker in workers:
                worker.send_one_second()
                worker.update_peak_memory()
            time.sleep(max(0, start + second - time.monotonic()))
        stack.run("start", "influxdb")
        while not all(worker.has_caught_up() for worker in workers):
            for worker in workers:
                worker.update_peak_memory()
            time.sleep(0.1)
        for worker in workers:
            assert worker.site.count_rows() == worker.sent_count, worker.site.read_logs()
            name = (
                "worker's peak memory during outage and catch-up: "
                f"{worker.sent_count:,} chunks of {worker.sample_count:,} samples"
            )
            yield BenchmarkResult(name, worker.peak_memory_bytes / 1e6, "MB", target="< 500")


if __name__ == "__main__":
    print_results(measure(*map(int, sys.argv[1:])))
