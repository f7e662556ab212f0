"""The spool of a gateway that has no spool directory."""

from collections.abc import Generator, Sequence

from judder.gateway.spool.spooled_record import SpooledRecord


class MemorySpool:
    """A spool whose records are lost when it is closed or the process ends."""

    description = "the gateway's memory"

    def __init__(self) -> None:
        self.record_count = 0
        self.byte_count = 0
        self._records: dict[int, SpooledRecord] = {}
        self._last_id = 0

    def append(self, records: Sequence[SpooledRecord]) -> None:
        for record in records:
            self._last_id += 1
            self._records[self._last_id] = record
            self.record_count += 1
            self.byte_count += len(record.value)

    def iter_pending(self) -> Generator[tuple[int, SpooledRecord]]:
        yield from self._records.items()

    def remove(self, records: dict[int, SpooledRecord]) -> None:
        for record_id in records:
            self.record_count -= 1
            self.byte_count -= len(self._records.pop(record_id).value)

    def close(self) -> None:
        self._records.clear()
