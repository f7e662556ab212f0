"""Reduces the changes on the alarms topic to one current notice for each machine."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from judder.notifier.notice import ALARM_RANK, EndedAlarm, Notice, NoticeKind, build_alarm_subject
from judder.records.alarm import AlarmChange
from judder.services.open_alarms import is_outranked

# How many change ids are remembered for each machine. A restarted worker repeats only the changes
# since its last checkpoint, which is a few seconds of work.
_DEDUPLICATION_WINDOW = 500


class AlarmNotice(NamedTuple):
    notice: Notice
    read_time: int  # when the notifier read its change, in ns


class AlarmNotices:
    """An iterable of the latest ``AlarmNotice`` of each machine."""

    def __init__(self) -> None:
        self._latest: dict[str, AlarmNotice] = {}  # by subject
        self._current_changes: dict[str, AlarmChange] = {}  # by machine
        self._ended: list[EndedAlarm] = []
        self._recent_ids: dict[str, deque[str]] = {}

    def __iter__(self) -> Iterator[AlarmNotice]:
        return iter(self._latest.values())

    def get_notice(self, subject: str) -> Notice | None:
        return self._latest[subject].notice if subject in self._latest else None

    def take_ended_alarms(self) -> list[EndedAlarm]:
        """Return the alarms that eased or cleared since the last call, in log order."""
        ended, self._ended = self._ended, []
        return ended

    def add_change(self, change: AlarmChange, now: int) -> None:
        """Apply ``change``, which was read at ``now`` (ns). A duplicate is ignored."""
        recent_ids = self._recent_ids.setdefault(
            change.machine, deque(maxlen=_DEDUPLICATION_WINDOW)
        )
        if change.id in recent_ids:
            return
        recent_ids.append(change.id)
        if is_outranked(change, self._current_changes.get(change.machine)):
            return
        self._current_changes[change.machine] = change
        notice = _build_notice(change)
        previous = self._latest.get(notice.subject)
        if (
            change.change == "acknowledged"
            and previous is not None
            and previous.notice.episode == change.episode
        ):
            acknowledged = replace(previous.notice, acknowledged=True)
            self._latest[notice.subject] = AlarmNotice(acknowledged, previous.read_time)
            return
        self._latest[notice.subject] = AlarmNotice(notice, now)
        if previous and previous.notice.rank > notice.rank:
            self._track_peak(previous.notice, change)

    def _track_peak(self, peak: Notice, change: AlarmChange) -> None:
        """Record that ``change`` has eased or cleared ``peak``, unless that was only a `watch`."""
        if peak.rank < ALARM_RANK:
            return
        self._ended.append(
            EndedAlarm(
                change.id,
                change.machine,
                peak.episode,
                change.time,
                peak.urgent,
                peak.sensor,
                peak.reason,
            )
        )


def _build_notice(change: AlarmChange) -> Notice:
    open_kind: NoticeKind = "alarm" if change.condition == "alarm" else "watch"
    return Notice(
        id=change.id,
        kind="cleared" if change.change == "cleared" else open_kind,
        time=change.time,
        episode=change.episode,
        reason=change.reason,
        machine=change.machine,
        sensor=change.sensor,
        fault=change.fault,
        component=change.component,
        severity=change.severity,
        site=change.site,
        line=change.line,
        acknowledged=change.change == "acknowledged",
        urgent=change.urgent and change.condition == "alarm",
        findings=change.findings,
        label=change.label,
        criticality=change.criticality,
        diagnosis=change.diagnosis,
        confidence=change.confidence,
        subject=build_alarm_subject(change.machine),
    )
