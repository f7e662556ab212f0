"""Tracks the alarms that eased or cleared before one receiver was notified of them."""

from collections.abc import Callable, Sequence
from itertools import filterfalse

from msgspec.structs import replace

from judder.notifier.notice import (
    MISSED_SUBJECT,
    EndedAlarm,
    Notice,
    NotifiedState,
    compute_stable_id,
)


class MissedAlarms:
    """The ended alarms of which one receiver has not been notified, in log order.

    Its stored state is a cursor: the id of the last ended alarm that needs no further notice.
    """

    def __init__(self) -> None:
        self.pending: list[EndedAlarm] = []
        self._last_id = ""  # of all ended alarms; empty if there has been none
        self._cursor = ""

    @property
    def state(self) -> NotifiedState:
        return NotifiedState(episode=0, rank=0, cursor=self._cursor)

    def add(self, alarms: Sequence[EndedAlarm]) -> None:
        self.pending += alarms
        if alarms:
            self._last_id = alarms[-1].id

    def seek(self, stored: NotifiedState | None) -> None:
        """Discard the alarms up to a stored cursor. A new receiver starts after all of them."""
        cursor = stored.cursor if stored else None
        if cursor == self._cursor:
            return
        ids = [alarm.id for alarm in self.pending]
        self._advance(ids.index(cursor) + 1 if cursor in ids else len(ids))

    def discard(self, is_notified: Callable[[EndedAlarm], bool]) -> None:
        """Discard the alarms that were notified, and keep one entry for each other episode."""
        by_episode: dict[tuple[str, int], EndedAlarm] = {}
        for alarm in filterfalse(is_notified, self.pending):
            earlier = by_episode.pop((alarm.machine, alarm.episode), None)
            peak = earlier if earlier and earlier.rank > alarm.rank else alarm
            by_episode[alarm.machine, alarm.episode] = replace(peak, id=alarm.id, end=alarm.end)
        self.pending = list(by_episode.values())
        if not self.pending:
            self._cursor = self._last_id

    def mark_delivered(self, notice: Notice) -> None:
        """Discard the alarms of ``notice``, which ``build_notice`` returned."""
        self._advance(len(notice.missed))

    def build_notice(self, max_count: int | None = None) -> Notice:
        """Build the notice of the first ``max_count`` pending alarms, of which there are some."""
        alarms = self.pending[:max_count]
        machines = tuple(sorted({alarm.machine for alarm in alarms}))
        return Notice(
            id=compute_stable_id(MISSED_SUBJECT, *(alarm.id for alarm in alarms)),
            kind="missed",
            time=max(alarm.end for alarm in alarms),
            episode=alarms[0].episode if len(alarms) == 1 else 0,
            machine=machines[0] if len(machines) == 1 else None,
            machines=machines if len(machines) > 1 else (),
            urgent=any(alarm.urgent for alarm in alarms),
            missed=tuple(alarms),
            subject=MISSED_SUBJECT,
        )

    def _advance(self, count: int) -> None:
        if count:
            self._cursor = self.pending[count - 1].id
            del self.pending[:count]
