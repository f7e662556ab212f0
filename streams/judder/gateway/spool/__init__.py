"""Ordered queues, on disk or in memory, of the records that Kafka has not acknowledged yet.

All have the same interface, and none is thread-safe. `iter_pending` yields pairs of an id
and a record, and the spool must not change during the iteration. `remove` takes a dict of those
pairs. `record_count` and `byte_count` are the number of pending records and their total size.
"""

from judder.gateway.spool.disk import DiskSpool
from judder.gateway.spool.memory import MemorySpool
from judder.gateway.spool.shared import SharedSpool
from judder.gateway.spool.spooled_record import SpooledRecord, SpoolFull

Spool = DiskSpool | MemorySpool | SharedSpool

__all__ = ["DiskSpool", "MemorySpool", "SharedSpool", "Spool", "SpoolFull", "SpooledRecord"]
