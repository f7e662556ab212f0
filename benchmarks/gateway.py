"""Compares the gateway and its spool with kafka-python's producer alone, up to acknowledgement."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
from kafka import KafkaProducer

from benchmarks.measurement import BenchmarkResult, measure_cpu_seconds, print_results
from benchmarks.streamed_plant import open_isolated_site
from judder.gateway import Gateway
from judder.records.chunk import Chunk
from judder.records.wire import encode_record

# (samples per window, windows per round, machine count)
CASES = ((4096, 1000, 100), (4096, 1000, 1), (512, 1000, 100), (65_536, 100, 100))
PRODUCER_OPTIONS = {
    "kafka-python alone, defaults": {},
    "kafka-python alone, tuned": {"batch_size": 900_000, "linger_ms": 20, "metrics_enabled": False},
}


def measure() -> Iterator[BenchmarkResult]:
    with ExitStack() as stack:
        site = stack.enter_context(open_isolated_site(partitions=32))
        settings, topic = site.settings, site.settings.get_topic_name("chunks")
        gateway = stack.enter_context(Gateway(settings=settings, spool=site.directory / "spool"))
        producers = [
            stack.enter_context(closing(KafkaProducer(**settings.build_kafka_options(), **options)))
            for options in PRODUCER_OPTIONS.values()
        ]
        for sample_count, window_count, machine_count in CASES:
            samples = np.random.default_rng(0).normal(size=sample_count).astype("f4")
            machines = [f"pump-{index % machine_count}" for index in range(window_count)]
            # The producers only send, because their record is encoded in advance.
            value = encode_record(Chunk("pump-0", "de", 10**18, 25_600, "g", samples.tobytes()))
            cpu_seconds = measure_cpu_seconds(
                partial(send_with_gateway, gateway, machines, samples),
                *(
                    partial(send_with_producer, producer, topic, machines, value)
                    for producer in producers
                ),
                rounds=5,
            )
            gateway_cost, *producer_costs = (
                seconds / window_count * 1e6 for seconds in cpu_seconds
            )
            name = f"gateway with spool, {sample_count:,} samples, machines: {machine_count}"
            for producer_name, producer_cost in zip(PRODUCER_OPTIONS, producer_costs, strict=True):
                yield BenchmarkResult(name, gateway_cost, "µs", producer_name, producer_cost)


def send_with_gateway(gateway: Gateway, machines: list[str], samples: np.ndarray) -> None:
    for machine in machines:
        gateway.send(machine, "de", samples, rate=25_600, unit="g")
    gateway.flush()


def send_with_producer(
    producer: KafkaProducer, topic: str, machines: list[str], value: bytes
) -> None:
    futures = [producer.send(topic, value, machine.encode()) for machine in machines]
    producer.flush()
    assert all(future.succeeded() for future in futures)


if __name__ == "__main__":
    print_results(measure())
