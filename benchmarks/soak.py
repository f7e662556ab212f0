"""Measures whether a worker's memory and cost grow over two million chunks of 10,000 sensors.

It takes about eight minutes, and up to 35 GB of Kafka's disk.
"""

from collections.abc import Iterator
from contextlib import closing

from kafka import TopicPartition

from benchmarks.measurement import BenchmarkResult, print_results
from benchmarks.streamed_plant import StreamedPlant, open_isolated_site
from judder.storage.kafka.clients import open_admin
from judder.storage.kafka.topics import DEFAULT_PARTITIONS
from tests.support.worker_process import WorkerProcess

CHUNKS_PER_ROUND = 100_000
ROUND_COUNT = 20


def measure() -> Iterator[BenchmarkResult]:
    with open_isolated_site() as site, closing(open_admin(site.settings)) as admin:
        plant, worker = StreamedPlant(site, 10_000), WorkerProcess(site)
        topic, cpu_seconds = site.settings.get_topic_name("chunks"), 0.0
        for round_number in range(1, ROUND_COUNT + 1):
            plant.send_chunks(CHUNKS_PER_ROUND)
            metrics = worker.wait_for_metric(
                "judder_chunks_total", round_number * CHUNKS_PER_ROUND, timeout=3600
            )
            # Delete the scored records to free disk. The offset -1 means the end of a partition.
            admin.delete_records(
                {TopicPartition(topic, partition): -1 for partition in range(DEFAULT_PARTITIONS)}
            )
            previous_cpu_seconds, cpu_seconds = cpu_seconds, metrics["process_cpu_seconds_total"]
            if round_number in (2, ROUND_COUNT // 4, ROUND_COUNT // 2, ROUND_COUNT):
                name = f"worker, 10,000 sensors, at {round_number * CHUNKS_PER_ROUND:,} chunks"
                memory_mb = metrics["process_resident_memory_bytes"] / 1e6
                yield BenchmarkResult(
                    f"{name}: memory", memory_mb, "MB", target="< 1,000, constant"
                )
                cost = (cpu_seconds - previous_cpu_seconds) / CHUNKS_PER_ROUND * 1e6
                yield BenchmarkResult(f"{name}: CPU per chunk", cost, "µs")


if __name__ == "__main__":
    print_results(measure())
