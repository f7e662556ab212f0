"""Decides which records a new run covers, and which partition's process scores each machine."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import closing

from judder.backfill.partition_reader import read_records
from judder.backfill.replayer import retry_through_outage
from judder.errors import InputError
from judder.records.backfill_journal import BackfillOptions, BackfillPlan
from judder.records.chunk import Event
from judder.settings import Settings
from judder.storage.kafka.bulk_reader import BulkReader
from judder.storage.kafka.decoding import decode_records
from judder.storage.kafka.history import locate_machines
from judder.storage.kafka.move_log import read_visited_partitions
from judder.storage.kafka.reader import KafkaReader
from judder.storage.kafka.snapshots import compute_default_partition
from judder.storage.kafka.types import OffsetRange


def create_plan(
    settings: Settings, options: BackfillOptions, file_machines: Collection[str]
) -> tuple[BackfillPlan, dict[str, list[int]]]:
    """Plan the current offset range of each partition that has a selected machine.

    For a run in time order, also return each machine's partitions. The first one scores it.
    """
    started, partitions_by_machine = time.time_ns(), {}
    with closing(KafkaReader(settings)) as reader:
        ranges = reader.get_offset_ranges(options.topic)
        partitions = {partition for partition, offsets in ranges.items() if offsets.size}
        if options.time_order:
            selected = options.machines or file_machines
            partitions_by_machine = {
                machine: [compute_default_partition(machine.encode(), len(ranges))]
                for machine in file_machines
                if machine in selected
            } | _scan_partitions(settings, options.topic, ranges, selected)
            _check_all_found(options, partitions_by_machine)
            partitions = set().union(*partitions_by_machine.values())
        elif options.machines:
            locations = locate_machines(reader, options.topic, ranges, options.machines)
            _check_all_found(options, locations)
            visited = read_visited_partitions(settings, options.machines)
            partitions &= visited | {partition for partition, _ in locations.values()}
    if not partitions:
        raise InputError(f"the topic {options.topic} is empty", "Check --topic and JUDDER_PREFIX.")
    spans = {
        number: (start, end) for number, (start, end) in ranges.items() if number in partitions
    }
    return BackfillPlan(options, spans, started), partitions_by_machine


def _check_all_found(options: BackfillOptions, found_machines: Collection[str]) -> None:
    if missing := [repr(name) for name in options.machines if name not in found_machines]:
        raise InputError(
            f"{options.topic} contains no chunk of {', '.join(missing)}",
            "Check the names that were passed to --machine.",
        )


def _scan_partitions(
    settings: Settings, topic: str, ranges: Mapping[int, OffsetRange], machines: Collection[str]
) -> dict[str, list[int]]:
    """Return the partitions that have measurements of each of ``machines``, by default of all.

    This reads every record, because history often comes through another partitioner than live data.
    """
    selected_keys = {machine.encode() for machine in machines}
    partitions_by_machine = defaultdict(list)
    with closing(BulkReader(settings, topic)) as reader:
        for partition, (start, end) in sorted(ranges.items()):
            found_keys = set()
            for record in read_records(reader, partition, start, end, retry_through_outage):
                if record.key in found_keys or (selected_keys and record.key not in selected_keys):
                    continue
                for entry in decode_records([record])[0]:
                    if not isinstance(entry.record, Event):
                        found_keys.add(record.key)
                        partitions_by_machine[entry.record.machine].append(partition)
    return partitions_by_machine
