"""The size of a large fleet's HTML report, and the CPU time to collect and write it."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measurement import BenchmarkResult, print_results
from judder.analysis.scoring import score_records
from judder.pipeline.catalog import Catalog
from judder.records.plant import Plant
from judder.reports.html import HtmlReport
from tests.support.inputs.fleets import generate_fleet_chunks


def measure(machine_count: int = 100, window_count: int = 10_000) -> Iterator[BenchmarkResult]:
    report, collection_seconds = HtmlReport("Fleet"), 0.0
    chunks = generate_fleet_chunks(machine_count, window_count)
    for entries, results in score_records(chunks, Catalog.from_plant(Plant())):
        start_time = time.thread_time()
        report.add(entries, results)
        collection_seconds += time.thread_time() - start_time
    with tempfile.TemporaryDirectory() as directory:
        path, start_time = Path(directory, "report.html"), time.thread_time()
        report.write(path)
        writing_seconds, byte_count = time.thread_time() - start_time, path.stat().st_size
    name = f"report of {machine_count} machines × {window_count:,} windows"
    microseconds = collection_seconds / machine_count / window_count * 1e6
    yield BenchmarkResult(f"{name}: size", byte_count / 1e6, "MB", target="under 10 MB")
    yield BenchmarkResult(f"{name}: collection, per window", microseconds, "µs")
    yield BenchmarkResult(f"{name}: writing", writing_seconds, "s")


if __name__ == "__main__":
    print_results(measure())
