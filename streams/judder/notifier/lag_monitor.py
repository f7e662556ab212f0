"""Tracks whether monitoring is current, and thus whether silences and old alarms are reliable."""

from collections.abc import Iterable
from typing import NamedTuple

from judder.notifier.notice import Notice, NoticeKind, compute_stable_id
from judder.records.status import HEARTBEAT_INTERVAL, SensorStatus
from judder.records.times import MINUTE, SECOND, format_duration
from judder.storage.influx.statuses import WorkerProgress

_STALE_AGE = MINUTE  # a result that is older than this when it is read comes from a backlog
MAX_DEFERRAL = 30 * MINUTE  # of an alarm notice, because the workers may never catch up
# The lag limit until Kafka is first reached, since the outage may have begun long before startup.
_FIRST_CONNECTION_TIMEOUT = 30 * SECOND
_MAX_ARRIVAL_JITTER = 10 * SECOND


class _MachineProgress(NamedTuple):
    latest_row_time: int
    latest_arrival_time: int
    last_jump_time: int  # when that time last advanced faster than the wall clock


class LagMonitor:
    """Maintains the ``notice`` about monitoring itself. All times and durations are in ns.

    Monitoring is behind when its results are older than ``max_lag``. A machine's backlog is drained
    once none of its old data has arrived for ``quiet_period``.
    """

    def __init__(self, prefix: str, max_lag: int, quiet_period: int, now: int) -> None:
        self.notice: Notice | None = None
        self.scored_until = now  # every record that was appended before this time has its row
        self._prefix = prefix
        self._max_lag, self._quiet_period = max_lag, quiet_period
        self._problem: str | None = None
        self._are_workers_lagging = False
        self._is_influx_down = False
        self._has_reached_kafka = False
        self._last_kafka_failure_time = 0
        self._last_scan_time = 0
        self._machine_progress: dict[str, _MachineProgress] = {}

    def record_progress(self, progress: WorkerProgress | None, now: int) -> None:
        """Update ``notice`` from the workers' reports. Call this only while Kafka is reachable."""
        self._has_reached_kafka = True
        last_report_time, lag, self.scored_until = progress or (0, 0, self.scored_until)
        is_running = now - last_report_time < min(self._max_lag, _STALE_AGE)
        self._are_workers_lagging = is_running and lag > _STALE_AGE
        if not is_running:
            self._update_notice(now, "No worker is reporting", is_down=True)
        elif now - self.scored_until > self._max_lag:
            duration = format_duration(max(lag, self._max_lag))
            self._update_notice(now, f"The workers are {duration} behind")
        else:
            self._update_notice(now, None)

    def record_kafka_failure(self, now: int, problem: str) -> None:
        self._last_kafka_failure_time = now
        self._update_notice(now, problem, is_down=True)

    def record_influx_failure(self, now: int, problem: str) -> None:
        self._is_influx_down = True
        self._update_notice(now, problem, is_down=True)

    def record_statuses(self, statuses: Iterable[SensorStatus], now: int) -> None:
        """Record how far each machine's rows have advanced since the previous scan."""
        latest_times: dict[str, tuple[int, int]] = {}
        for status in statuses:
            times = status.sampled, status.time
            latest_times[status.machine] = max(times, latest_times.get(status.machine, times))
        for machine, (row_time, arrival_time) in latest_times.items():
            previous = self._machine_progress.get(machine, _MachineProgress(0, 0, now))
            # A status's own time is exact, whereas a scan sees it up to one heartbeat late.
            max_real_time_advance = min(
                1.5 * max(arrival_time - previous.latest_arrival_time, 0) + _MAX_ARRIVAL_JITTER,
                1.5 * (now - self._last_scan_time) + HEARTBEAT_INTERVAL,
            )
            has_jumped = (
                not previous.latest_row_time
                or row_time - previous.latest_row_time > max_real_time_advance
            )
            self._machine_progress[machine] = _MachineProgress(
                row_time, arrival_time, now if has_jumped else previous.last_jump_time
            )
        self._last_scan_time, self._is_influx_down = now, False

    def can_detect_silence(self, now: int) -> bool:
        """Return whether a lack of new rows proves that a sensor has stopped sending."""
        # After a Kafka outage, gateways need time to send the records that they have spooled.
        is_after_outage = now - self._last_kafka_failure_time < self._max_lag
        return not (self._problem or self._is_behind or is_after_outage)

    def should_defer(self, machine: str | None, change_time: int, read_time: int, now: int) -> bool:
        """Return whether to delay the notice of an alarm change that was read at ``read_time``.

        A change from a backlog is delayed, because the rest of that backlog may clear the alarm.
        """
        is_fresh = read_time - change_time < _STALE_AGE
        if is_fresh or now - read_time > MAX_DEFERRAL or self._is_influx_down:
            return False
        return (
            self._last_scan_time <= read_time
            or self._are_workers_lagging
            or self._is_draining_backlog(machine)
        )

    @property
    def _is_behind(self) -> bool:
        return self.notice is not None and self.notice.kind == "behind"

    def _update_notice(self, now: int, problem: str | None, *, is_down: bool = False) -> None:
        """Switch to `behind` above the lag limit, and to `caught-up` below half of it."""

        def build_notice(kind: NoticeKind, time: int) -> Notice:
            notice_id = compute_stable_id(kind, self._prefix, time)
            return Notice(notice_id, kind, time, episode=0, reason=problem, urgent=is_down)

        self._problem = problem
        lag, limit = now - self.scored_until, self._max_lag
        if not self._has_reached_kafka:
            limit = min(limit, _FIRST_CONNECTION_TIMEOUT)
        if lag > limit and not self._is_behind:
            self.notice = build_notice("behind", self.scored_until)
        elif not problem and lag < self._max_lag / 2 and (self._is_behind or not self.notice):
            self.notice = build_notice("caught-up", now)

    def _is_draining_backlog(self, machine: str | None) -> bool:
        """Return whether old rows arrive faster than real time, as from a gateway's spool."""
        row_time, _, jump_time = self._machine_progress.get(machine or "", (0, 0, 0))
        scan_time = self._last_scan_time
        return scan_time - row_time > _STALE_AGE and scan_time - jump_time < self._quiet_period
