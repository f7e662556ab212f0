"""Scores a replay of the log, including machines whose first records have been deleted.

A machine with its full history learns its baselines again, exactly as it did live. A *truncated*
machine learns nothing, because it may already be damaged in the first retained record. Instead, it
adopts each baseline that it learned live, at the position where that baseline took effect.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import call
from typing import NamedTuple, Protocol

from judder.errors import RecordError
from judder.pipeline.baseline.files import describe_baselines
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import Event, LogEntry, Measurement
from judder.records.limits import MAX_CLOCK_LEAD
from judder.records.results import Results
from judder.registry.topic import Registry, StoredBaseline
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.results import query_first_row_times

_BEFORE_START = -1  # the position of a baseline that was learned before the first retained record


class RetryPolicy(Protocol):
    """A function that calls ``operation``, possibly several times, and returns its result."""

    def __call__[Result](self, operation: Callable[[], Result], /) -> Result: ...


class LiveBaseline(NamedTuple):
    """A baseline that a worker learned, with the times (ns) of its first and last window."""

    stored: StoredBaseline
    sensor: str
    first_time: int
    last_time: int


class _ScheduledBaseline(NamedTuple):
    position: int  # the offset or record time after which the baseline applies
    baseline: LiveBaseline


class LiveHistory:
    """The baselines and first rows that live scoring stored. Each is read once, on first use."""

    def __init__(
        self, registry: Registry, influx: InfluxDatabase, retry: RetryPolicy = call
    ) -> None:
        self._registry = registry
        self._influx = influx
        self._retry = retry

    @cached_property
    def first_row_times(self) -> dict[str, dict[str, int]]:
        """The time of the first live row, by machine and sensor."""
        return self._retry(lambda: query_first_row_times(self._influx))

    def list_baselines(self, machine: str) -> list[LiveBaseline]:
        """Return the machine's learned baselines. Unreadable ones are reported and skipped."""
        baselines = []
        for stored in self._baselines_by_machine.get(machine, ()):
            try:
                summary = describe_baselines(stored.model)[0]
            except RecordError as error:
                self._registry.view.report_skipped(f"the learned baseline {stored.model.id}", error)
            else:
                baselines.append(
                    LiveBaseline(stored, summary["sensor"], summary["first"], summary["last"])
                )
        return baselines

    @cached_property
    def _baselines_by_machine(self) -> dict[str, list[StoredBaseline]]:
        baselines: dict[str, list[StoredBaseline]] = {}
        for stored in self._retry(lambda: list(self._registry.read_baselines())):
            baselines.setdefault(stored.machine, []).append(stored)
        return baselines


class ReplayScorer:
    """Scores one partition's entries from ``start_offset`` onwards.

    ``is_live_topic`` says that the entries' offsets are those that the workers saw. An entry's
    *position* is then its offset, and otherwise its record time. ``is_time_ordered`` says that
    each machine's entries come in the order of their times, across its sensors.
    """

    def __init__(
        self,
        catalog: Catalog,
        history: LiveHistory,
        start_offset: int,
        is_live_topic: bool,
        *,
        is_time_ordered: bool = False,
    ) -> None:
        self._learning_pipeline = Pipeline(catalog)
        self._adopting_pipeline = Pipeline(catalog, learn=False)
        self._history = history
        self._start_offset = start_offset
        self._is_live_topic = is_live_topic
        self._is_time_ordered = is_time_ordered
        self._full_history_machines: set[str] = set()
        # For each truncated machine, the baselines that it has not adopted yet, in order.
        self._baseline_schedules: dict[str, deque[_ScheduledBaseline]] = {}
        self._buffered_events: dict[str, list[LogEntry]] = {}  # of unclassified machines

    def process(self, entries: Sequence[LogEntry]) -> list[Results]:
        """Score ``entries``, and return the results of each pipeline call that this took."""
        results: list[Results] = []
        learning_batch: list[LogEntry] = []
        adopting_batch: list[LogEntry] = []
        for entry in self._classify_new_machines(entries):
            machine = entry.record.machine
            schedule = self._baseline_schedules.get(machine)
            if schedule is None:
                learning_batch.append(entry)
                continue
            while schedule and schedule[0].position < self._get_position(entry):
                if adopting_batch:  # these entries precede the baseline
                    results.append(self._adopting_pipeline.process(adopting_batch))
                    adopting_batch = []
                model = schedule.popleft().baseline.stored.model
                self._adopting_pipeline.adopt(entry.partition, machine, model)
            adopting_batch.append(entry)
        if adopting_batch:
            results.append(self._adopting_pipeline.process(adopting_batch))
        if learning_batch:
            results.append(self._learning_pipeline.process(learning_batch))
        return results

    def has_full_history(self, machine: str) -> bool:
        """Return whether the replay included the machine's very first measurement."""
        return machine in self._full_history_machines

    def is_truncated(self, machine: str) -> bool:
        """Return whether the replay included measurements of the machine, but not its first."""
        return machine in self._baseline_schedules

    def take_snapshot(self, partition: int, machine: str) -> bytes | None:
        """Serialize a machine as the entries so far have left it."""
        pipeline = (
            self._adopting_pipeline if self.is_truncated(machine) else self._learning_pipeline
        )
        return pipeline.snapshot(partition, machine)

    def take_snapshot_before(self, entry: LogEntry) -> bytes | None:
        """Serialize the entry's machine. All of its earlier entries must have been processed."""
        machine = entry.record.machine
        if machine in self._full_history_machines:
            return self._learning_pipeline.snapshot(entry.partition, machine)
        schedule = self._baseline_schedules.get(machine)
        if schedule is None:  # none of its measurements is retained
            schedule = _sort_schedule(
                _ScheduledBaseline(baseline.last_time, baseline)
                for baseline in self._history.list_baselines(machine)
            )
        for position, baseline in schedule:
            if position < self._get_position(entry):
                self._adopting_pipeline.adopt(entry.partition, machine, baseline.stored.model)
        return self._adopting_pipeline.snapshot(entry.partition, machine)

    def _get_position(self, entry: LogEntry) -> int:
        return entry.offset if self._is_live_topic else entry.record.time

    def _classify_new_machines(self, entries: Sequence[LogEntry]) -> Iterator[LogEntry]:
        """Yield ``entries``, and classify each machine at its first valid measurement.

        A machine's earlier events are buffered until then, because its class selects the pipeline.
        """
        for entry in entries:
            record = entry.record
            machine = record.machine
            if machine in self._full_history_machines or machine in self._baseline_schedules:
                yield entry
            elif isinstance(record, Event):
                self._buffered_events.setdefault(machine, []).append(entry)
            else:
                if record.time <= (entry.appended or 0) + MAX_CLOCK_LEAD:
                    self._classify_machine(entry, record)
                    yield from self._buffered_events.pop(machine, ())
                yield entry

    def _classify_machine(self, entry: LogEntry, record: Measurement) -> None:
        """Mark the machine as having its full history, or schedule its baselines for adoption."""
        candidates = self._locate_baselines(entry, record)
        if self._is_first_measurement(record, candidates):
            self._full_history_machines.add(record.machine)
            return
        # If a baseline was being learned when the replay starts, the earlier baselines of its slot
        # had already been discarded.
        start_position = self._get_position(entry)
        learning_start_times = {
            baseline.stored.model.slot: baseline.first_time
            for position, baseline in candidates
            if position >= start_position and baseline.first_time < record.time
        }
        self._baseline_schedules[record.machine] = _sort_schedule(
            _ScheduledBaseline(position, baseline)
            for position, baseline in candidates
            if position >= start_position
            or baseline.last_time >= learning_start_times.get(baseline.stored.model.slot, 0)
        )

    def _locate_baselines(self, entry: LogEntry, record: Measurement) -> list[_ScheduledBaseline]:
        """Return the machine's baselines with their positions. ``entry`` is its first entry."""
        candidates = []
        for baseline in self._history.list_baselines(record.machine):
            stored = baseline.stored
            if not self._is_live_topic:
                position = baseline.last_time
            elif stored.time < (entry.appended or 0):
                position = _BEFORE_START  # its offset may refer to a topic that was recreated
            elif stored.partition == entry.partition:
                position = stored.offset
            elif baseline.last_time < record.time:
                position = _BEFORE_START  # it was learned before the machine moved here
            else:
                continue
            candidates.append(_ScheduledBaseline(position, baseline))
        return candidates

    def _is_first_measurement(
        self, record: Measurement, candidates: Sequence[_ScheduledBaseline]
    ) -> bool:
        """Return whether ``record``, the first retained, is the first that its machine ever sent.

        In the log, records are in time order only within one sensor, so an older time of another
        sensor's baseline proves nothing.
        """
        if self._is_time_ordered:
            return all(baseline.first_time >= record.time for _, baseline in candidates)
        for position, baseline in candidates:
            if position == _BEFORE_START or (
                baseline.sensor == record.sensor and baseline.first_time < record.time
            ):
                return False
        if self._start_offset == 0 and not self._is_live_topic:
            return True
        first_row_times = self._history.first_row_times.get(record.machine, {})
        if self._start_offset == 0:  # the site may have earlier rows from another topic prefix
            return first_row_times.get(record.sensor, record.time) >= record.time
        # Records were deleted. They may have been this machine's, unless its rows start later.
        return min(first_row_times.values(), default=0) >= record.time


def _sort_schedule(baselines: Iterable[_ScheduledBaseline]) -> deque[_ScheduledBaseline]:
    return deque(sorted(baselines, key=lambda scheduled: scheduled.position))
