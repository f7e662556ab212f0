"""Ensures that a machine's current state is in the pipeline before its entries are scored.

The state is usually in memory, or in the partition's own snapshot. It must be recovered if the
machine's records have moved from another partition, or if that snapshot is unusable.
"""

import heapq
import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry
from judder.records.move import PartitionMove
from judder.records.rejection import Rejection
from judder.storage.kafka.decoding import build_rejection
from judder.storage.kafka.move_log import SCATTER_MOVE_COUNT
from judder.worker.connections import WorkerConnections
from judder.worker.locator import MachineLocator
from judder.worker.partition_state import PartitionState
from judder.worker.recovery import (
    MachineRecovery,
    get_log_order,
    recover_machines,
    try_restore_snapshot,
)

log = logging.getLogger("judder")


class ScoringRound(NamedTuple):
    """Entries whose machines' states are ready, so that they can be scored together."""

    entries: list[LogEntry]
    state_reports: list[Rejection]  # problems with those states, for the rejected topic
    stateless_events: list[LogEntry]  # in partitions that do not have their machine's state


class _RoundPlan(NamedTuple):
    admitted: list[LogEntry]  # the entries of this round
    triggers: list[LogEntry]  # those of them before which a state must be recovered
    deferred: list[LogEntry]  # the entries of later rounds
    stateless_events: list[LogEntry]


class MachineAdmission:
    """Loads machines' states into ``pipeline`` on demand, and follows them across partitions."""

    def __init__(
        self,
        connections: WorkerConnections,
        pipeline: Pipeline,
        partition_states: Mapping[int, PartitionState],
        stop_event: threading.Event,
    ) -> None:
        self._connections = connections
        self._pipeline = pipeline
        self._partition_states = partition_states
        self._stop_event = stop_event
        self._locator = MachineLocator(connections, partition_states)
        self._move_log = connections.move_log

    def split_into_rounds(
        self, entries_by_partition: Sequence[Sequence[LogEntry]]
    ) -> Iterator[ScoringRound]:
        """Yield a batch's entries in rounds. Score each round before requesting the next.

        There is exactly one round, unless a machine changes partition within the batch.
        """
        self._retry(self._move_log.refresh)
        entries = _merge_partitions(entries_by_partition)
        while True:
            admitted, triggers, entries, stateless_events = self._plan_round(entries)
            state_reports = []
            if triggers:
                recover = partial(recover_machines, self._connections, self._locator, triggers)
                for recovery in self._retry(recover):
                    state_reports += self._apply_recovery(recovery)
            for entry in admitted:
                self._partition_states[entry.partition].mark_changed(entry)
                if entry.record.machine in self._move_log.moves:
                    self._mark_if_partial(entry)
            yield ScoringRound(admitted, state_reports, stateless_events)
            if not entries:
                return

    def _plan_round(self, entries: list[LogEntry]) -> _RoundPlan:
        """Admit each machine's entries up to its next change of partition, and defer the rest.

        Entries that a snapshot already contains are dropped. The copies of an event in partitions
        that do not have its machine are not admitted.
        """
        admitted, deferred, stateless_events = [], [], []
        triggers: dict[str, LogEntry] = {}
        # Each machine's partition in this round, or None once one of its entries is deferred.
        round_partitions: dict[str, int | None] = {}
        for entry in entries:
            machine, state = entry.record.machine, self._partition_states[entry.partition]
            round_partition = round_partitions.get(machine, entry.partition)
            if round_partition is None:
                deferred.append(entry)
                continue
            if state.is_in_snapshot(entry):
                continue
            trigger = triggers.get(machine)
            is_recovered_here = trigger is not None and trigger.partition == entry.partition
            is_local = self._has_current_state(entry, state, trigger if is_recovered_here else None)
            if not is_local and isinstance(entry.record, Event):
                stateless_events.append(entry)
                continue
            is_ready = is_local and (
                is_recovered_here
                or (self._ensure_restored(machine, state) and not self._needs_merge(entry))
            )
            can_join_round = round_partition == entry.partition or self._move_log.is_scattered(
                entry
            )
            if machine in round_partitions and not (is_ready and can_join_round):
                round_partitions[machine] = None
                deferred.append(entry)
                continue
            if not is_ready:
                triggers[machine] = entry
            round_partitions[machine] = entry.partition
            admitted.append(entry)
        return _RoundPlan(admitted, list(triggers.values()), deferred, stateless_events)

    def _has_current_state(
        self, entry: LogEntry, state: PartitionState, trigger: LogEntry | None
    ) -> bool:
        """Return whether the entry's partition has its machine's state, with no move since then.

        ``trigger`` is the entry for which this round recovers that state, if there is one. For a
        machine that is scattered over several partitions, each one's state counts as current.
        """
        machine = entry.record.machine
        if trigger is None and machine not in state.machine_positions:
            return False
        move = self._move_log.find_last_move(entry) if machine in self._move_log.moves else None
        if move is None or self._move_log.is_scattered(entry):
            return True
        if trigger is not None:
            return (move.appended, move.time) <= get_log_order(trigger)
        state_offset, _ = state.machine_positions[machine]
        return move.partition == state.partition and state_offset >= move.offset

    def _mark_if_partial(self, entry: LogEntry) -> None:
        machine = self._pipeline.get_machine_state(entry.partition, entry.record.machine)
        if machine and self._move_log.is_scattered(entry):
            machine.is_partial = True

    def _needs_merge(self, entry: LogEntry) -> bool:
        """Return whether the state is partial, and its machine no longer counts as scattered."""
        if entry.record.machine not in self._move_log.moves or self._move_log.is_scattered(entry):
            return False
        machine = self._pipeline.get_machine_state(entry.partition, entry.record.machine)
        return machine is not None and machine.is_partial

    def _ensure_restored(self, machine: str, state: PartitionState) -> bool:
        """Load the machine's snapshot if it is not loaded yet. Return False if it is unusable."""
        if machine not in state.unrestored:
            return True
        if machine in state.stale_machines:
            return False
        data = state.unrestored[machine].data
        if try_restore_snapshot(self._pipeline, state.partition, machine, data):
            return False
        del state.unrestored[machine]
        return True

    def _apply_recovery(self, recovery: MachineRecovery) -> list[Rejection]:
        """Load a recovered state and record any move. Return a report if there was a problem."""
        entry = recovery.trigger_entry
        machine, partition = entry.record.machine, entry.partition
        self._partition_states[partition].mark_recovered(machine)
        # A machine that has only chunks in other partitions counts as new, so the quota applies.
        is_known = (
            recovery.base_snapshot
            or recovery.snapshot_error
            or self._locator.get_snapshot_partitions(machine)
        )
        if not (is_known or self._pipeline.quota.has_capacity(partition, machine, entry.appended)):
            return []
        if recovery.state is not None:
            self._pipeline.restore(partition, machine, recovery.state)
        problems = [_describe_snapshot_error(recovery)] if recovery.snapshot_error else []
        last_move = self._move_log.find_last_move(entry)
        if recovery.last_partition not in (None, partition) or (
            last_move is not None and last_move.partition != partition
        ):
            problems += self._record_move(recovery)
        for problem in problems:
            log.error("%s", problem)
        topic = self._connections.chunk_topic.name
        return [build_rejection(topic, entry, " ".join(problems))] if problems else []

    def _record_move(self, recovery: MachineRecovery) -> list[str]:
        """Store a move in the registry. Return a problem if it makes the machine scattered."""
        entry = recovery.trigger_entry
        machine, partition = entry.record.machine, entry.partition
        origins = tuple(sorted(recovery.visited_partitions - {partition}))
        topic_id = self._connections.chunk_topic.id
        move = PartitionMove(
            machine, topic_id, partition, entry.offset, *get_log_order(entry), origins
        )
        self._retry(partial(self._connections.registry.store_move, move))
        was_scattered = self._move_log.is_scattered(entry)
        self._move_log.add(move)
        log.info("%r has moved to partition %d, and its state was transferred.", machine, partition)
        if was_scattered or not self._move_log.is_scattered(entry):
            return []
        return [
            f"the chunks of {machine!r} have changed partition {SCATTER_MOVE_COUNT} times in ten "
            "minutes, so each partition now scores its own chunks, and its alarms clear late. "
            "Send all of them through one partitioner that hashes the key. This record was scored."
        ]

    def _retry[Result](self, operation: Callable[[], Result]) -> Result:
        return self._connections.retry(operation, self._stop_event)


def _merge_partitions(entries_by_partition: Sequence[Sequence[LogEntry]]) -> list[LogEntry]:
    """Merge the partitions' entries: in log order if a machine is in several, else round-robin.

    Round-robin is preferred, as the pipeline is fastest on consecutive entries of different
    machines.
    """
    machine_sets = [{entry.record.machine for entry in entries} for entries in entries_by_partition]
    if sum(map(len, machine_sets)) > len(set().union(*machine_sets)):
        return list(heapq.merge(*entries_by_partition, key=get_log_order))
    return [
        entry
        for entries in zip_longest(*entries_by_partition)
        for entry in entries
        if entry is not None
    ]


def _describe_snapshot_error(recovery: MachineRecovery) -> str:
    machine = recovery.trigger_entry.record.machine
    cause = f"the stored state of {machine!r} is unusable ({recovery.snapshot_error})"
    if recovery.state is None:
        return f"{cause}, and the machine had no baseline, so learning restarts at this record."
    return (
        f"{cause}, so it was rebuilt from {recovery.replayed_count:,} earlier chunks and the "
        "baselines in the registry. This record was scored, and no action is needed."
    )
