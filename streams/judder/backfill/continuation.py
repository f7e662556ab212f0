"""Continues a finished run with the records that have arrived since, so that it can be promoted."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing

from judder.backfill.partition_reader import (
    assign_partition,
    batch_entries,
    decode_selected,
    read_records,
)
from judder.backfill.run_machines import track_entries, track_results
from judder.backfill.scorer import RetryPolicy
from judder.backfill.time_order import drop_repeated_events
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.promotion import RunMachine
from judder.records.results import Results
from judder.settings import Settings
from judder.storage.kafka.bulk_reader import BulkReader
from judder.storage.kafka.types import OffsetRange


def continue_run(
    settings: Settings,
    catalog: Catalog,
    machines: Sequence[RunMachine],
    ranges: Mapping[int, OffsetRange],
    write_results: Callable[[Results], object],
    retry: RetryPolicy,
) -> None:
    """Score the records of ``machines`` in ``ranges`` in the order of arrival, and update them."""
    pipeline, by_name = Pipeline(catalog), {machine.name: machine for machine in machines}
    keys = {name.encode() for name in by_name}
    for machine in machines:
        pipeline.restore(0, machine.name, machine.state)
    with ExitStack() as readers:
        streams = []
        for partition, (start, end) in ranges.items():
            reader = BulkReader(settings, settings.get_topic_name("chunks"))
            readers.enter_context(closing(reader))
            streams.append(
                decode_selected(read_records(reader, partition, start, end, retry), keys)
            )
        entries = heapq.merge(*streams, key=lambda entry: (entry.appended, entry.record.time))
        for batch in batch_entries(drop_repeated_events(entries) if len(streams) > 1 else entries):
            track_entries(by_name, batch)
            results = pipeline.process(assign_partition(batch, 0))
            track_results(by_name, results)
            write_results(results)
    for machine in machines:
        machine.state = pipeline.snapshot(0, machine.name) or machine.state
