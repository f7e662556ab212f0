"""Measures the bytes that a chunk occupies in the broker's log, on a dedicated local stack."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measurement import BenchmarkResult, print_results
from judder.gateway import Gateway
from judder.records.times import MINUTE
from judder.simulation import START, RotatingMachine
from tests.support.servers import IsolatedSite, LocalStack

CHUNK_COUNT = 200


def measure() -> Iterator[BenchmarkResult]:
    windows = RotatingMachine("pump-7").windows(CHUNK_COUNT)
    with tempfile.TemporaryDirectory() as directory, LocalStack(directory) as stack:
        for dtype in ("f4", "i2"):
            with IsolatedSite(stack.env, directory) as site:
                with Gateway(settings=site.settings, spool=False) as gateway:
                    for index, window in enumerate(windows):
                        metadata = {"rate": 25_600, "unit": "g", "time": START + index * MINUTE}
                        gateway.send("pump-7", "drive-end", window, dtype=dtype, **metadata)
                        # One batch per chunk, as from a sensor that sends infrequently.
                        gateway.flush()
                segments = Path(directory).glob(
                    f"kafka/{site.settings.get_topic_name('chunks')}-*/*.log"
                )
                chunk_bytes = sum(segment.stat().st_size for segment in segments) / CHUNK_COUNT
                yield BenchmarkResult(f"a chunk of 4,096 {dtype} samples", chunk_bytes, "B")
                yield BenchmarkResult("of which overhead", chunk_bytes - 4096 * int(dtype[1]), "B")


if __name__ == "__main__":
    print_results(measure())
