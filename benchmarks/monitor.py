"""The speed, memory and startup time of ``judder monitor`` on large files.

Requires about 4 GB in the temporary directory, and 4 GB of memory for pandas.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measurement import BenchmarkResult, measure_cpu_seconds, print_results
from tests.support.inputs.large_files import (
    RATE,
    simulate_windows,
    write_large_csv,
    write_large_npy,
)
from tests.support.process_cost import ProcessCost, measure_process_costs
from tests.support.wavelet_ar_reference import compute_reference_features

NPY_WINDOW_COUNT = 131_072  # 2 GiB
CSV_ROW_COUNT = 52_000_000  # 2 GB
MONITOR_COMMAND = ("-m", "judder", "monitor")
_READ_CHUNKS_SCRIPT = """
import sys
from judder.recordings import InputOptions, read_chunks
sum(1 for _ in read_chunks(sys.argv[1:], InputOptions()))
"""
_READ_CSV_SCRIPT = """
import sys, time, pandas
def measure_cost():
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    pandas.read_csv(sys.argv[1])
    return [time.process_time() - cpu_start, time.perf_counter() - wall_start, 0]
print(min(measure_cost(), measure_cost()))
"""


def measure(
    npy_window_count: int = NPY_WINDOW_COUNT, csv_row_count: int = CSV_ROW_COUNT
) -> Iterator[BenchmarkResult]:
    windows = simulate_windows()
    with tempfile.TemporaryDirectory() as directory:
        yield from _measure_npy(Path(directory), windows, npy_window_count)
    with tempfile.TemporaryDirectory() as directory:
        for row_count in (csv_row_count // 10, csv_row_count):
            yield from _measure_csv(write_large_csv(Path(directory, "a.csv"), windows, row_count))


def _measure_npy(
    directory: Path, windows: np.ndarray, window_count: int
) -> Iterator[BenchmarkResult]:
    paths = [
        write_large_npy(directory / f"{count}.npy", windows, count)
        for count in (10, window_count // 10, window_count)
    ]
    commands = [[*MONITOR_COMMAND, path, "--rate", RATE, "--unit", "g"] for path in paths]
    startup, tenth, full, with_csv = measure_process_costs(
        *commands, [*commands[-1], "--out", directory / "rows.csv"]
    )
    [reference_seconds] = measure_cpu_seconds(
        lambda: [compute_reference_features(window) for window in windows[:100]]
    )
    reference = ("the reference features alone", reference_seconds / 100 * 1e6)
    name = f"monitor, {paths[-1].stat().st_size / 2**30:.2g} GiB .npy"
    for label, cost, target in (("per window", full, "10×"), ("with --out", with_csv, "")):
        microseconds = cost.cpu_seconds / window_count * 1e6
        yield BenchmarkResult(f"{name}, {label}", microseconds, "µs", *reference, target)
    yield BenchmarkResult(
        f"{name}, wall time", full.wall_seconds, "s", "CPU time", full.cpu_seconds
    )
    yield BenchmarkResult(f"{name}, memory", with_csv.peak_megabytes, "MB", target="under 500")
    yield BenchmarkResult("monitor, startup (10 windows)", startup.cpu_seconds, "s")
    name = "monitor, a tenth of the .npy"
    yield BenchmarkResult(name, tenth.cpu_seconds, "s", "full file", full.cpu_seconds, "≤ 10×")
    yield BenchmarkResult(
        f"{name}, memory", tenth.peak_megabytes, "MB", "full file", full.peak_megabytes, "constant"
    )


def _measure_csv(path: Path, round_count: int = 3) -> Iterator[BenchmarkResult]:
    commands = [*MONITOR_COMMAND, path], ["-c", _READ_CHUNKS_SCRIPT, path]
    rounds = [
        (*measure_process_costs(*commands, rounds=1), _measure_read_csv(path))
        for _ in range(round_count)
    ]
    cost, read_cost, pandas_cost = (ProcessCost(*minima) for minima in np.min(rounds, axis=0))
    name = f"monitor, {path.stat().st_size / 1e6:,.0f} MB of CSV"
    for label, seconds, pandas_seconds, target in (
        ("wall time", cost.wall_seconds, pandas_cost.wall_seconds, "0.7×"),
        ("CPU time", cost.cpu_seconds, pandas_cost.cpu_seconds, "0.7×"),
        ("CPU time without scoring", read_cost.cpu_seconds, pandas_cost.cpu_seconds, "0.5×"),
    ):
        yield BenchmarkResult(
            f"{name}, {label}", seconds, "s", "pandas.read_csv alone", pandas_seconds, target
        )
    yield BenchmarkResult(f"{name}, memory", cost.peak_megabytes, "MB", target="under 500")


def _measure_read_csv(path: Path) -> ProcessCost:
    """Return the faster of two calls of ``pandas.read_csv``, excluding startup and imports.

    On a virtual machine, page faults on gigabytes of new memory can double the first call's time.
    """
    output = subprocess.check_output([sys.executable, "-c", _READ_CSV_SCRIPT, path])
    return ProcessCost(*json.loads(output))


if __name__ == "__main__":
    print_results(measure())
