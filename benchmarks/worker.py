"""Measures a real worker process with default settings, from Kafka to the acknowledged write.

Its cost is the CPU time of all its threads, from the end of a warm-up until it has stored its state
and exited after SIGTERM. The CPU time of Kafka and InfluxDB is not counted.
"""

import os
import statistics
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.measurement import BenchmarkResult, print_results
from benchmarks.streamed_plant import (
    PLANT_WITH_DRIVETRAIN,
    PLANT_WITH_GEOMETRY,
    PLANT_WITH_SPEED,
    SAMPLE_RATE,
    WINDOW_DURATION,
    WINDOW_LENGTH,
    StreamedPlant,
    open_isolated_site,
)
from judder.records.times import MINUTE
from tests.support.servers import IsolatedSite
from tests.support.worker_process import WorkerProcess

CHUNK_COUNT = 100_000
PLAIN_AGENT_CHUNK_COUNT = 8000


class WorkerUsage(NamedTuple):
    cost: float  # CPU µs per chunk
    memory_mb: float  # resident, at the end


def measure_backlog_cost(
    site: IsolatedSite, plant: StreamedPlant, chunk_count: int = CHUNK_COUNT
) -> WorkerUsage:
    """Send a warm-up and `chunk_count` chunks, and then measure a new worker that scores them."""
    warm_up_count = max(5000, 2 * len(plant.machine_names))
    plant.send_chunks(warm_up_count + chunk_count)
    usage = measure_worker_cost(site, warm_up_count, chunk_count)
    scored_count = site.query("SELECT count(md) FROM health")[0]["count"]
    assert scored_count == warm_up_count + chunk_count, f"only {scored_count} chunks had a baseline"
    return usage


def measure_worker_cost(site: IsolatedSite, warm_up_count: int, record_count: int) -> WorkerUsage:
    """Start a worker, and measure it on the `record_count` records after its warm-up."""
    worker = WorkerProcess(site)
    total_count = warm_up_count + record_count
    start_metrics = worker.wait_for_metric("judder_chunks_total", warm_up_count, timeout=3600)
    end_metrics = worker.wait_for_metric("judder_chunks_total", total_count, timeout=3600)
    worker.process.terminate()
    _, status, usage = os.wait4(worker.process.pid, 0)
    assert status == 0, worker.process.log.read_text()
    cpu_seconds = usage.ru_utime + usage.ru_stime - start_metrics["process_cpu_seconds_total"]
    return WorkerUsage(
        cpu_seconds / (total_count - start_metrics["judder_chunks_total"]) * 1e6,
        end_metrics["process_resident_memory_bytes"] / 1e6,
    )


def measure_plain_agent_cost(site: IsolatedSite) -> float:
    """Return the plain Faust agent's CPU µs per chunk, on the chunks already in the topic."""
    program = ("-m", "benchmarks.plain_agent")
    agent = site.start(PLAIN_AGENT_CHUNK_COUNT, site.directory, program=program)
    assert agent.wait() == 0, site.read_logs()
    return float(agent.log.read_text().split()[-1]) * 1e6


def measure_restart_seconds(site: IsolatedSite, plant: StreamedPlant) -> float:
    """Return the time from starting a worker until it has restored and scored every machine."""
    plant.send_chunks(len(plant.machine_names))
    start = time.monotonic()
    WorkerProcess(site).wait_for_metric("judder_chunks_total", len(plant.machine_names))
    return time.monotonic() - start


def measure_latencies(
    site: IsolatedSite, plant: StreamedPlant, chunks_per_second: float, seconds: float = 40
) -> list[float]:
    """Return the seconds from sending each probe chunk until its row can be queried, under load."""
    worker = WorkerProcess(site)
    plant.send_chunks(len(plant.machine_names))
    worker.wait_for_metric("judder_chunks_total", len(plant.machine_names))
    sender = threading.Thread(target=plant.send_at_rate, args=(chunks_per_second, seconds))
    sender.start()
    query = "SELECT state FROM health WHERE machine = $machine AND time = $time"
    latencies = []
    while sender.is_alive():
        start = time.monotonic()
        probe = plant.send_probe()
        while not site.query(query, {"machine": probe.machine, "time": probe.time}):
            time.sleep(0.02)
        latencies.append(time.monotonic() - start)
    return latencies


def measure_plant_cost(chunk_count: int, **plant_options: int | bool | str) -> float:
    """Return the CPU µs per chunk for 1,000 machines on a new site."""
    with open_isolated_site() as site:
        plant = StreamedPlant(site, 1000, **plant_options)
        return measure_backlog_cost(site, plant, chunk_count).cost


def measure_sparse_sensors(chunk_count: int) -> Iterator[BenchmarkResult]:
    """Measure sensors that send once a minute, which need more statuses and fault searches."""
    base_cost = measure_plant_cost(chunk_count, interval=MINUTE)
    for label, option in (("variable speed", "has_variable_speed"), ("pulses", "has_tachometer")):
        cost = measure_plant_cost(
            chunk_count, interval=MINUTE, plant=PLANT_WITH_GEOMETRY, **{option: True}
        )
        name = f"once a minute, geometry and {label}"
        yield BenchmarkResult(name, cost, "µs", "without", base_cost, "0.6×")


def measure_drivetrain(chunk_count: int) -> Iterator[BenchmarkResult]:
    """Compare a drivetrain of four components with a machine that has only its speed."""
    for label, interval, target in (
        ("continuous", WINDOW_DURATION, "0.9×"),
        ("once a minute", MINUTE, "0.5×"),
    ):
        cost, base_cost = (
            measure_plant_cost(chunk_count, interval=interval, plant=plant)
            for plant in (PLANT_WITH_DRIVETRAIN, PLANT_WITH_SPEED)
        )
        yield BenchmarkResult(f"{label}, drivetrain", cost, "µs", "without", base_cost, target)


def measure_large_fleet(chunk_count: int) -> Iterator[BenchmarkResult]:
    """Compare 10,000 machines with 10, by the better of two alternating runs of each.

    Timing noise is as large as the difference, hence the repetition. `chunk_count` must be high
    enough to include the infrequent checkpoints of 10,000 machines in full.
    """
    small_runs, large_runs = [], []
    for _ in range(2):
        with open_isolated_site() as site:
            small_runs.append(measure_backlog_cost(site, StreamedPlant(site, 10), chunk_count))
        with open_isolated_site() as site:
            plant = StreamedPlant(site, 10_000)
            large_runs.append(measure_backlog_cost(site, plant, chunk_count))
            restart_seconds = measure_restart_seconds(site, plant)
    small, large = min(small_runs), min(large_runs)
    name = "worker, 10,000 machines"
    yield BenchmarkResult(name, large.cost, "µs", "10 machines", small.cost, "0.85×")
    yield BenchmarkResult(f"{name}: memory", large.memory_mb, "MB", target="< 1,000")
    yield BenchmarkResult(f"{name}: restart until all are scored", restart_seconds, "s")


def measure_latency_percentiles(chunks_per_second: float) -> Iterator[BenchmarkResult]:
    with open_isolated_site() as site:
        plant = StreamedPlant(site, 1000)
        latencies = measure_latencies(site, plant, chunks_per_second)
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    name = f"publish to row at {plant.achieved_rate:,.0f} chunks/s"
    yield BenchmarkResult(f"{name}, median", percentiles[49], "s")
    yield BenchmarkResult(
        f"{name}, 99th percentile of {len(latencies)}", percentiles[98], "s", target="< 1"
    )


def measure(chunk_count: int = CHUNK_COUNT) -> Iterator[BenchmarkResult]:
    measure_plant_cost(chunk_count)  # discarded: the first run after an install compiles kernels
    with open_isolated_site() as site:
        cost = measure_backlog_cost(site, StreamedPlant(site, 1000), chunk_count).cost
        agent_cost = measure_plain_agent_cost(site)
    name = "worker, 1,000 machines"
    yield BenchmarkResult(name, cost, "µs", "plain Faust agent", agent_cost, "25×")
    channels_per_core = WINDOW_LENGTH / SAMPLE_RATE / cost * 1e6
    yield BenchmarkResult("continuous 25.6 kHz channels per core", channels_per_core, "")
    geometry_cost = measure_plant_cost(chunk_count, plant=PLANT_WITH_GEOMETRY)
    yield BenchmarkResult("worker, bearing geometry", geometry_cost, "µs", "without", cost, "0.5×")
    yield from measure_drivetrain(chunk_count)
    yield from measure_sparse_sensors(chunk_count)
    yield from measure_large_fleet(2 * chunk_count)
    yield from measure_latency_percentiles(0.5e6 / cost)  # half the capacity of one core


if __name__ == "__main__":
    print_results(measure())
