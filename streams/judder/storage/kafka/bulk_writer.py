"""Writing snapshots in bulk with aiokafka, whose compiled batch builder needs far less CPU."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from judder.settings import Settings
from judder.storage.kafka.aiokafka_adapter import create_async_producer
from judder.storage.kafka.blocking_client import BlockingClient
from judder.storage.kafka.types import OutgoingRecord

_BATCH_BYTES = 500_000  # a larger record gets a batch of its own


class BulkWriter:
    """Writes records that name their partition to one topic. Not thread-safe."""

    def __init__(self, settings: Settings, topic: str) -> None:
        self._topic = topic
        self._client = BlockingClient(
            settings, partial(create_async_producer, settings, max_batch_size=_BATCH_BYTES)
        )

    def write(self, records: Sequence[OutgoingRecord]) -> None:
        """Send ``records``, and wait for all in-sync replicas. Raises ``KafkaUnavailableError``."""
        if records:
            self._client.call(partial(self._send, records))

    def close(self) -> None:
        self._client.close()

    async def _send(self, records: Sequence[OutgoingRecord], producer: AIOKafkaProducer) -> None:
        records_by_partition: dict[int | None, list[OutgoingRecord]] = defaultdict(list)
        for record in records:
            records_by_partition[record.partition].append(record)
        acknowledgements = [
            await producer.send_batch(batch, self._topic, partition=partition)
            for partition, partition_records in records_by_partition.items()
            for batch in _build_batches(producer, partition_records)
        ]
        await asyncio.gather(*acknowledgements)


def _build_batches(
    producer: AIOKafkaProducer, records: Iterable[OutgoingRecord]
) -> Iterator[BatchBuilder]:
    batch = producer.create_batch()
    for key, value, _ in records:
        while batch.append(key=key, value=value, timestamp=None) is None:
            yield batch  # it is full, and an empty one accepts any record
            batch = producer.create_batch()
    yield batch
