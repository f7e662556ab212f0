"""Parallel feature extraction for a recording, in batches of records."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from judder.pipeline.extract.feature_batch import FeatureBatch
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import LogEntry, Record, get_payload_size

_BATCH_BYTES = 2 << 20
_BATCH_RECORDS = 512
# Bounds the batches in flight, and so the memory, on a machine with very many cores.
_MAX_THREADS = 16


def extract_batches(
    pipeline: Pipeline, records: Iterable[Record]
) -> Iterator[tuple[list[LogEntry], FeatureBatch]]:
    """Yield (entries, features) for each batch of `records`, in order. Threads compute ahead."""
    thread_count = min(os.cpu_count() or 1, _MAX_THREADS)
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(
            lambda entries: (entries, pipeline.extract_features(entries)),
            _iter_batches(records),
            buffersize=thread_count + 2,
        )


def _iter_batches(records: Iterable[Record]) -> Iterator[list[LogEntry]]:
    entries: list[LogEntry] = []
    byte_count = 0
    for offset, record in enumerate(records):
        entries.append(LogEntry(record, offset=offset))
        byte_count += get_payload_size(record)
        if byte_count >= _BATCH_BYTES or len(entries) >= _BATCH_RECORDS:
            yield entries
            entries, byte_count = [], 0
    if entries:
        yield entries
