"""Selects the windows for the waveform archive. Like the rows, they follow from the log alone."""

import msgspec

from judder.records.literals import ArchiveReason, Condition
from judder.records.results import CONDITION_RANK, Row
from judder.records.times import DAY, HOUR

DAILY_QUOTA = (
    16  # windows of one sensor, apart from the daily one, the day's worst changes and repairs
)
ONSET_QUOTA = 4  # of those, so that a noisy signal leaves some for the change itself
WINDOWS_AFTER_CHANGE = 7  # with the change itself, enough to train on a job that lasts an hour
_MAX_GAP = DAY + HOUR  # after which the window of a stopped machine is archived too
_OK_RANK, _SENSOR_FAULT_RANK = CONDITION_RANK["ok"], CONDITION_RANK["unknown"]


class ArchiveSelector(msgspec.Struct, gc=False):
    """What one sensor has contributed to the archive."""

    last_time: int = 0  # of the newest archived window
    day: int = 0  # of the newest daily window, counted in UTC
    used_quota: int = 0  # since that window
    max_rank: int = 0  # since that window
    rank: int = _OK_RANK  # of the last condition that was known; a stop changes none
    pending_count: int = 0  # windows still to archive after a change
    baseline_ids: dict[str, str] = {}  # by regime, the newest baseline with an archived window

    def get_deadline(self, row: Row) -> int:
        """Return the time until which it selects no further row that is `ok` like `row`."""
        is_pending = self.pending_count or self.baseline_ids.get(row.regime or "") != row.model
        return row.time if is_pending and self.used_quota < DAILY_QUOTA else (self.day + 1) * DAY

    def select_next_windows(self) -> None:
        """Archive the next running windows as after a change, whatever the day has used."""
        self._reserve_quota()
        self.pending_count = 1 + WINDOWS_AFTER_CHANGE

    def _reserve_quota(self) -> None:
        """Free enough of the day's quota for one change and the windows after it."""
        self.used_quota = min(self.used_quota, DAILY_QUOTA - 1 - WINDOWS_AFTER_CHANGE)

    def select(
        self,
        row: Row,
        condition: Condition,
        is_urgent: bool,
        learned_id: str | None,
        is_onset: bool,
    ) -> ArchiveReason | None:
        """Return why the window of `row` is archived, or None.

        `condition` is its sensor's. `learned_id` is the baseline that it completed, and `is_onset`
        says that it is loud, although no condition is raised yet.
        """
        is_running = row.state == "running" or row.state == "learning"
        is_due = row.time // DAY > self.day if is_running else row.time - self.last_time > _MAX_GAP
        if is_due:
            self.used_quota, self.max_rank = 0, self.rank
            self.day = row.time // DAY if is_running else self.day
        rank = self.rank
        if condition != "unknown":
            rank = CONDITION_RANK[condition] + is_urgent
        elif row.state == "sensor_fault":
            rank = _SENSOR_FAULT_RANK

        reason: ArchiveReason | None = None
        if rank != self.rank:
            if rank > self.max_rank:
                self._reserve_quota()
            if self.used_quota < DAILY_QUOTA:
                reason, self.pending_count = "change", WINDOWS_AFTER_CHANGE
            self.rank, self.max_rank = rank, max(rank, self.max_rank)
        elif is_running and self.used_quota < DAILY_QUOTA:
            # Provisional levels have no id, and a machine may fail before it has a baseline.
            baseline_id, regime = learned_id or row.model or "", row.regime or ""
            is_normal = learned_id is not None or row.condition == "ok"
            if self.pending_count:
                reason, self.pending_count = "after", self.pending_count - 1
            elif is_normal and self.baseline_ids.get(regime) != baseline_id:
                reason, self.baseline_ids[regime] = "baseline", baseline_id
            elif is_onset and self.rank == _OK_RANK and self.used_quota < ONSET_QUOTA:
                reason = "onset"
        self.used_quota += reason is not None
        if reason := reason or ("daily" if is_due else None):
            self.last_time = row.time
        return reason
