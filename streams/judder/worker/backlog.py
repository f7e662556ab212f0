"""Scores partitions once, in place of a worker, for a promotion while no worker runs."""

from collections.abc import Mapping
from contextlib import closing

from judder.settings import Settings
from judder.storage.kafka.bulk_reader import BulkReader
from judder.storage.kafka.consumer_group import read_backlog
from judder.worker.assignment import PartitionAssignment
from judder.worker.connections import WorkerConnections
from judder.worker.metrics import WorkerCounters


def score_backlog(settings: Settings, end_offsets: Mapping[int, int]) -> None:
    """Score each partition up to before its offset in ``end_offsets``, and take a checkpoint.

    This commits no offset, because the next worker skips what a checkpoint contains. A worker that
    starts meanwhile is as harmless as one that resumes after a freeze.
    """
    with (
        closing(WorkerConnections(settings)) as connections,
        closing(BulkReader(settings, connections.chunk_topic.name)) as reader,
    ):
        assignment = PartitionAssignment(connections, WorkerCounters())
        for partition, (offset, _), _ in read_backlog(connections.reader):
            while offset < end_offsets.get(partition, 0):
                records, offset = reader.fetch(partition, offset, end_offsets[partition])
                assignment.process_batch({partition: records} if records else {})
        assignment.finish()
