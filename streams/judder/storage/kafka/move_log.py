"""The machines' partition moves and first baselines, read from the registry's last partition."""

import logging
from collections.abc import Collection
from contextlib import closing

from judder.errors import RecordError
from judder.records.chunk import LogEntry
from judder.records.move import MOVE_KEY_PREFIX, PartitionMove, decode_move
from judder.records.registry_entry import LEARNED_KEY_PREFIX
from judder.records.times import MILLISECOND, MINUTE
from judder.settings import Settings
from judder.storage.kafka.reader import KafkaReader

# A machine with this many moves within this period is scattered: its gateway was not replaced, but
# sends its chunks to several partitions.
SCATTER_MOVE_COUNT = 8
SCATTER_PERIOD = 10 * MINUTE
log = logging.getLogger("judder")


class MoveLog:
    """An in-memory view of the moves. With ``topic_id``, only of those within that chunk topic."""

    def __init__(self, settings: Settings, topic_id: str | None = None) -> None:
        self.moves: dict[str, list[PartitionMove]] = {}  # each machine's latest, oldest first
        self.learned_at: dict[str, int] = {}  # when each machine's first baseline was stored, in ns
        self._topic = settings.get_topic_name("models")
        self._chunk_topic_id = topic_id
        self._reader = KafkaReader(settings, fetch_max_wait_ms=10)
        self._partition: int | None = None
        self._next_offset = 0

    def refresh(self) -> None:
        """Read the records that were appended since the last call."""
        if self._partition is None:
            self._partition = self._reader.list_partitions(self._topic)[-1]
        for record in self._reader.read_to_end(self._topic, {self._partition: self._next_offset}):
            key, self._next_offset = record.key or b"", record.offset + 1
            if record.value is None:
                continue
            if key.startswith(LEARNED_KEY_PREFIX):
                machine = key.split(b"/", 2)[-1].decode(errors="replace")
                self.learned_at.setdefault(machine, record.timestamp * MILLISECOND)
            elif key.startswith(MOVE_KEY_PREFIX):
                try:
                    self.add(decode_move(record.value))
                except RecordError as error:
                    log.warning("Skipped an invalid partition move in %s: %s", record.topic, error)

    def add(self, move: PartitionMove) -> None:
        """Add a move to the view, without writing it to Kafka."""
        if self._chunk_topic_id in (None, move.topic_id):
            moves = {*self.moves.get(move.machine, ()), move}
            by_position = {(item.appended, item.time, item.partition): item for item in moves}
            latest_positions = sorted(by_position)[-2 * SCATTER_MOVE_COUNT :]
            self.moves[move.machine] = [by_position[position] for position in latest_positions]

    def find_last_move(self, entry: LogEntry) -> PartitionMove | None:
        """Return the latest move of the entry's machine that is not after ``entry``."""
        position = entry.appended or 0, entry.record.time
        for move in reversed(self.moves.get(entry.record.machine, ())):
            if (move.appended, move.time) <= position:
                return move
        return None

    def is_scattered(self, entry: LogEntry) -> bool:
        """Return whether the entry's machine has moved too often in the period before ``entry``."""
        moves = self.moves.get(entry.record.machine, ())
        since = (entry.appended or 0) - SCATTER_PERIOD
        return len(moves) >= SCATTER_MOVE_COUNT and moves[-SCATTER_MOVE_COUNT].appended > since

    def get_visited_partitions(self, machine: str) -> set[int]:
        """Return the partitions that ``machine`` has moved from or to."""
        return {
            partition
            for move in self.moves.get(machine, ())
            for partition in (move.partition, *move.origins)
        }

    def close(self) -> None:
        self._reader.close()


def read_visited_partitions(settings: Settings, machines: Collection[str]) -> set[int]:
    """Return the partitions that any of ``machines`` has moved from or to."""
    with closing(MoveLog(settings)) as move_log:
        move_log.refresh()
        return set().union(*map(move_log.get_visited_partitions, machines))
