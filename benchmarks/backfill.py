"""Compares `judder backfill` with the live worker, on the same topic and with the same model.

Each cost is the CPU time of all threads per chunk. It excludes imports, kernel loading, Kafka and
InfluxDB. The last figure is for the whole command, including start-up.
"""

import os
import time
from collections.abc import Iterator

from benchmarks.measurement import BenchmarkResult, print_results
from benchmarks.streamed_plant import SAMPLE_RATE, WINDOW_LENGTH, StreamedPlant, open_isolated_site
from benchmarks.worker import CHUNK_COUNT, measure_backlog_cost
from judder.backfill.run import BackfillRequest, run_backfill
from judder.pipeline.training import train_health
from judder.records.times import HOUR, SECOND
from judder.registry.activations import apply_plant, publish_model
from judder.registry.topic import Registry
from judder.simulation import Duty, RotatingMachine, Sampling
from tests.support.servers import IsolatedSite


def publish_shared_model(site: IsolatedSite) -> None:
    """Publish one model for all machines, so that the backfill scores without learning first."""
    pump = RotatingMachine(
        sampling=Sampling(10 * SECOND, rate=SAMPLE_RATE, window=WINDOW_LENGTH),
        duty=Duty(labels="none"),
    )
    with Registry(site.settings) as registry:
        apply_plant(registry, '[defaults]\ntype = "pump"\n[types.pump]\n')
        publish_model(registry, train_health(pump.chunks(HOUR)), "type", "pump")


def count_scored_rows(site: IsolatedSite, run: str) -> int:
    """Return the number of rows in `run` that have an MD, which must be all of them."""
    (row,) = site.query("SELECT count(md) FROM health WHERE run = $run", {"run": run})
    assert row["count"] == site.count_rows(), f"only {row['count']} chunks had a baseline"
    return row["count"]


def measure(chunk_count: int = CHUNK_COUNT) -> Iterator[BenchmarkResult]:
    with open_isolated_site() as site:
        publish_shared_model(site)
        worker_cost = measure_backlog_cost(site, StreamedPlant(site, 1000), chunk_count).cost

        run_backfill(
            site.settings, BackfillRequest("warm-up", machines=["pump-0"]), process_count=1
        )
        start = time.process_time()
        run_backfill(site.settings, BackfillRequest("in-process"), process_count=1)
        cost = (time.process_time() - start) / count_scored_rows(site, "in-process") * 1e6
        yield BenchmarkResult(
            "backfill, 1,000 machines", cost, "µs", "live worker", worker_cost, "1×"
        )

        command = site.start("backfill", "--run", "command", "--processes", 2)
        _, status, usage = os.wait4(command.pid, 0)
        assert status == 0, command.log.read_text()
        row_count = count_scored_rows(site, "command")
        cost = (usage.ru_utime + usage.ru_stime) / row_count * 1e6
        yield BenchmarkResult(f"the command on two processes, {row_count:,} chunks", cost, "µs")


if __name__ == "__main__":
    print_results(measure())
