"""Runs the long fault injection suite on three dedicated brokers. It takes 20 to 40 minutes.

python -m benchmarks.fault_suite [SEED]
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measurement import BenchmarkResult, print_results
from tests.support.cluster import KafkaCluster
from tests.support.fault_injection import build_fault_schedule, run_fault_suite

MACHINE_COUNT = 100
WINDOW_COUNT = 1000  # per machine
FAULT_COUNT = 100


def measure(seed: int = 0) -> Iterator[BenchmarkResult]:
    def print_recovery(seconds: float, fault_kind: str) -> None:
        print(f"{seconds:5.1f} s  {fault_kind}", file=sys.stderr)

    schedule = build_fault_schedule(FAULT_COUNT, seed)
    with (
        tempfile.TemporaryDirectory() as directory,
        KafkaCluster(Path(directory) / "stack") as cluster,
    ):
        outcome = run_fault_suite(
            cluster, directory, MACHINE_COUNT, WINDOW_COUNT, schedule, seed, print_recovery
        )
    if outcome.differences:
        difference_count = len(outcome.differences)
        raise SystemExit(
            "\n".join([*outcome.differences[:50], f"{difference_count:,} differences"])
        )
    yield BenchmarkResult(
        "rows equal to those of a run without faults", outcome.row_count / 1000, "thousand"
    )
    yield BenchmarkResult("alarm changes, none missing", outcome.alarm_count, "")
    yield BenchmarkResult("concurrent backfills, all complete", outcome.backfill_count, "")
    for kind in sorted({fault_kind for _, fault_kind in outcome.recovery_times}):
        durations = [
            seconds for seconds, fault_kind in outcome.recovery_times if fault_kind == kind
        ]
        yield BenchmarkResult(
            f"longest recovery time, of {len(durations)}: {kind}",
            max(durations),
            "s",
            target="< 30",
        )


if __name__ == "__main__":
    print_results(measure(*map(int, sys.argv[1:])))
