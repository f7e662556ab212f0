"""A worker's counters, consumer lag and stall detection."""

import logging
import math
import os
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from judder.errors import JudderError
from judder.records.results import Results
from judder.records.times import SECOND
from judder.storage.influx.client import InfluxDatabase, InfluxUnavailableError
from judder.storage.influx.line_protocol import encode_worker_report
from judder.storage.kafka.consumer_group import OffsetProbe, get_committed_offsets
from judder.worker.connections import WorkerConnections
from judder.worker.partition_state import PartitionState

PROBE_INTERVAL_SECONDS = 2.0
MAX_LAG_AGE_SECONDS = 3 * PROBE_INTERVAL_SECONDS  # an older measurement is reported as NaN
REPORT_INTERVAL_SECONDS = 10.0
log = logging.getLogger("judder")


@dataclass
class WorkerCounters:
    """Totals since the process started. The field names are metric names and InfluxDB columns."""

    chunks: int = 0
    late: int = 0
    duplicates: int = 0
    rejects: int = 0
    lost: int = 0
    batches: int = 0

    def add_batch(self, results: Results, rejection_count: int) -> None:
        self.chunks += len(results.rows) + len(results.late_rows)
        self.late += len(results.late_rows)
        self.duplicates += results.duplicate_count
        self.rejects += rejection_count
        self.batches += 1


class _PendingPosition(NamedTuple):
    """The position of a partition that has unscored records."""

    offset: int
    unchanged_since: float  # monotonic seconds


@dataclass
class _AssignmentProgress:
    """What is known of the worker's positions between two rebalances. Keys are partitions."""

    assigned_partitions: Sequence[int] | None  # None during a rebalance
    states: Mapping[int, PartitionState]
    # The consumer's positions, which also advance past transaction markers.
    fetch_positions: dict[int, int] = field(default_factory=dict)
    committed_offsets: dict[int, int] | None = None  # loaded on first use
    pending_positions: dict[int, _PendingPosition] = field(default_factory=dict)


class WorkerMetrics:
    """Measures a worker's throughput and lag, and decides whether it is stalled.

    ``run_lag_probe`` and ``run_reporter`` each need a thread, so that they continue while the
    scoring thread is blocked.
    """

    def __init__(self, connections: WorkerConnections, stall_timeout_seconds: float) -> None:
        self.worker_name = f"{socket.gethostname()}-{os.getpid()}"
        self.counters = WorkerCounters()
        self._settings = connections.settings
        self._activity = connections.activity
        self._stall_timeout_seconds = stall_timeout_seconds
        self._offset_probe = OffsetProbe(connections.settings)
        self._progress = _AssignmentProgress(None, {})
        self._is_last_report_written = False
        self._chunks_per_second = 0.0
        self._lag: int | None = None  # in records; None if it is unknown
        self._stall_cause = "starting"
        # Monotonic times, in seconds.
        self._lag_measured_at = -math.inf
        self._last_progress_at = time.monotonic()
        # Wall-clock times, in ns.
        self._start_time = time.time_ns()
        self._oldest_pending_time = self._start_time  # no unscored record is older than this
        self._has_measured_lag = False
        self._caught_up_times: dict[int, int] = {}  # when each partition last had no lag

    def set_assignment(
        self, assigned_partitions: Sequence[int] | None, states: Mapping[int, PartitionState]
    ) -> None:
        """Measure these partitions from now on. Pass None for them during a rebalance."""
        self._progress, self._lag = _AssignmentProgress(assigned_partitions, states), None

    def is_assigned(self, partition: int) -> bool:
        return partition in (self._progress.assigned_partitions or ())

    def record_fetch(self, positions: Mapping[int, int], is_full: bool) -> None:
        """Record the consumer's ``positions``, before which every record is scored.

        A full fetch counts as activity, because a worker that is catching up may not reach some of
        its partitions for a long time.
        """
        self._progress.fetch_positions.update(positions)
        if is_full:
            self._activity.record_activity()

    def get_stall_reason(self) -> str | None:
        """Return why the worker is unhealthy, or None if it is idle or making progress."""
        seconds = time.monotonic() - max(self._last_progress_at, self._activity.last_active_time)
        if seconds < self._stall_timeout_seconds:
            return None
        return f"no progress for {seconds:.0f} s: {self._stall_cause or 'Kafka does not respond'}"

    def is_influx_available(self) -> bool:
        """Return whether the last report was written and scoring is not retrying InfluxDB."""
        is_retrying = isinstance(self._activity.retry_error, InfluxUnavailableError)
        return self._is_last_report_written and not is_retrying

    def get_counter_values(self) -> dict[str, float]:
        return {name: float(value) for name, value in asdict(self.counters).items()}

    def get_gauge_values(self) -> dict[str, float]:
        """Return the gauges. If the lag is unknown, it is NaN and its age is an upper bound."""
        lag = self._lag
        is_fresh = time.monotonic() - self._lag_measured_at < MAX_LAG_AGE_SECONDS
        lag_value = float(lag) if lag is not None and is_fresh else math.nan
        oldest_age_seconds = (time.time_ns() - self._oldest_pending_time) / SECOND
        return {
            "chunks_per_second": self._chunks_per_second,
            "lag": lag_value,
            "lag_seconds": 0.0 if lag_value == 0 else oldest_age_seconds,
            "partitions": float(len(self._progress.assigned_partitions or ())),
        }

    def run_lag_probe(self) -> None:
        """Measure the lag periodically. This never returns."""
        previous_batch_count = 0
        while True:
            try:
                self._measure_lag(self._progress)
            except JudderError as error:
                self._lag, self._stall_cause = None, error.cause
            # While the lag is unknown, a completed batch is the evidence of progress.
            if self._lag is None and self.counters.batches != previous_batch_count:
                self._last_progress_at = time.monotonic()
            previous_batch_count = self.counters.batches
            time.sleep(min(PROBE_INTERVAL_SECONDS, self._stall_timeout_seconds / 4))

    def run_reporter(self) -> None:
        """Write the counters and gauges to InfluxDB periodically. This never returns."""
        influx = InfluxDatabase(self._settings, timeout=REPORT_INTERVAL_SECONDS)
        values, sampled_at = self.get_counter_values(), time.monotonic()
        time.sleep(PROBE_INTERVAL_SECONDS)
        while True:
            new_chunk_count = self.counters.chunks - values["chunks"]
            self._chunks_per_second = new_chunk_count / (time.monotonic() - sampled_at)
            if new_reject_count := self.counters.rejects - values["rejects"]:
                log.warning(
                    "Rejected %d more records. `judder rejected` lists the reasons.",
                    new_reject_count,
                )
            values = self.get_counter_values() | self.get_gauge_values()
            # Readers take `lag_seconds` as proof that all older records are scored, and a worker
            # that has just started knows nothing of its backlog.
            if not (has_measured_lag := self._has_measured_lag):
                del values["lag_seconds"]
            sampled_at = time.monotonic()
            prefix = self._settings.prefix
            try:
                influx.write(
                    [encode_worker_report(time.time_ns(), self.worker_name, prefix, values)]
                )
                self._is_last_report_written = True
            except JudderError:
                # The missing point signals the outage, and the scoring thread logs it.
                self._is_last_report_written = False
            time.sleep(REPORT_INTERVAL_SECONDS if has_measured_lag else PROBE_INTERVAL_SECONDS)

    def _measure_lag(self, progress: _AssignmentProgress) -> None:
        """Update the lag, its age, and the time of the last progress.

        Progress is that of the slowest partition, so that a busy one cannot hide a stuck one.
        """
        if progress.assigned_partitions is None:
            raise JudderError("waiting to join the consumer group")
        now, probe_started_at = time.time_ns(), time.monotonic()
        offset_ranges = self._offset_probe.get_offset_ranges(progress.assigned_partitions)
        lag, oldest_pending_time = 0, now
        for partition, offset_range in offset_ranges.items():
            state = progress.states.get(partition)
            position = max(self._get_position(progress, partition), offset_range.start)
            if position >= offset_range.end:
                self._caught_up_times[partition] = now
                progress.pending_positions.pop(partition, None)
                continue
            lag += offset_range.end - position
            pending = progress.pending_positions.get(partition)
            if pending is None or pending.offset != position:
                progress.pending_positions[partition] = _PendingPosition(position, probe_started_at)
            # The next record was appended after the previous one, and after the last moment at
            # which the partition had no lag.
            lower_bound = max(
                state.append_time if state else 0, self._caught_up_times.get(partition, 0)
            )
            oldest_pending_time = min(oldest_pending_time, lower_bound or self._start_time)
        if progress is self._progress:  # otherwise a rebalance has invalidated the measurement
            self._oldest_pending_time = oldest_pending_time
            self._lag, self._lag_measured_at = lag, time.monotonic()
            self._has_measured_lag = True
            self._stall_cause = f"{lag:,} records are waiting" if lag else ""
            self._last_progress_at = min(
                (pending.unchanged_since for pending in progress.pending_positions.values()),
                default=probe_started_at,
            )

    def _get_position(self, progress: _AssignmentProgress, partition: int) -> int:
        """Return the offset of the partition's first unscored record."""
        state = progress.states.get(partition)
        if state or partition in progress.fetch_positions:
            return max(state.position if state else 0, progress.fetch_positions.get(partition, 0))
        if progress.committed_offsets is None:
            progress.committed_offsets = get_committed_offsets(self._settings)
        return progress.committed_offsets.get(partition, 0)
