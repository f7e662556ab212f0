"""Sends one receiver its due notices: grouped, in the background, and with backoff on failure."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from judder.errors import JudderError
from judder.notifier.message import NotificationMessage, sort_notices
from judder.notifier.missed_alarms import MissedAlarms
from judder.notifier.notice import (
    MISSED_SUBJECT,
    EndedAlarm,
    Notice,
    NotifiedState,
    is_due,
    to_notified_state,
)

log = logging.getLogger("judder.notify")

_MAX_NOTICES_PER_ATTEMPT = 500  # any others go in the next attempt
_INITIAL_BACKOFF_SECONDS = 1.0
_MAX_BACKOFF_SECONDS = 60.0


class NotificationSender:
    """Tracks what one receiver was sent, and sends what is due. Times are monotonic seconds.

    A due notice waits ``group_delay_seconds`` for others to share its message. A failed message is
    never resent as it is: the next attempt is built from the notices that are due by then. That is
    why the backoff is a deadline here, and not a retry loop around ``send_message``.

    With ``is_per_alarm``, only notices about an alarm are sent, each in its own message.
    """

    def __init__(
        self,
        receiver_name: str,
        send_message: Callable[[NotificationMessage], None],
        build_message: Callable[[list[Notice]], NotificationMessage],
        group_delay_seconds: float,
        *,
        is_per_alarm: bool = False,
    ) -> None:
        self.notified: dict[str, NotifiedState] = {}  # by subject
        self.missed = MissedAlarms()
        self.failing_since = math.inf  # infinite unless delivery is failing
        self._receiver_name = receiver_name
        self._send_message = send_message
        self._build_message = build_message
        self._group_delay_seconds = group_delay_seconds
        self._is_per_alarm = is_per_alarm
        self._next_attempt_at = math.inf  # infinite while nothing is due
        self._backoff_seconds = _INITIAL_BACKOFF_SECONDS
        self._failure_times: dict[str, float] = {}  # of the last failed message, by subject
        self._attempt_thread: threading.Thread | None = None
        # That thread moves each message from the first queue to the second.
        self._undelivered: deque[NotificationMessage] = deque()
        self._delivered: deque[NotificationMessage] = deque()

    def discard_known_alarms(self, get_current: Callable[[str], Notice | None]) -> None:
        """Discard the ended alarms that were notified, or that the current notice covers."""

        def is_known(alarm: EndedAlarm) -> bool:
            states = self.notified.get(alarm.subject), get_current(alarm.subject)
            return any(
                state and state.episode == alarm.episode and state.rank >= alarm.rank
                for state in states
            )

        if self._attempt_thread is None:  # otherwise `notified` is about to change
            self.missed.discard(is_known)

    def send_due_notices(
        self, notices: Iterable[Notice], now: float, *, includes_missed: bool = True
    ) -> None:
        """Start an attempt if one is due, without blocking. ``notices`` covers every subject."""
        if self._attempt_thread is not None:
            return
        due = [notice for notice in notices if is_due(notice, self.notified.get(notice.subject))]
        if self._is_per_alarm:
            due = [notice for notice in due if notice.alarm_id]
        has_missed = includes_missed and bool(self.missed.pending)
        if not (due or has_missed):
            self.failing_since = self._next_attempt_at = math.inf
        elif self._next_attempt_at == math.inf:
            self._next_attempt_at = now + self._group_delay_seconds
        if now >= self._next_attempt_at:
            if has_missed:
                due.append(self.missed.build_notice(1 if self._is_per_alarm else None))
            self._undelivered = deque(self._build_messages(sort_notices(due)))
            self._attempt_thread = threading.Thread(target=self._deliver, daemon=True)
            self._attempt_thread.start()

    def collect_result(self, now: float, timeout: float = 0) -> dict[str, NotifiedState | None]:
        """Wait up to ``timeout`` seconds for the current attempt, and process what it delivered.

        Returns the resulting changes to ``notified``, in which None marks a closed subject.
        """
        if self._attempt_thread is None:
            return {}
        self._attempt_thread.join(timeout)
        has_ended = not self._attempt_thread.is_alive()
        changes: dict[str, NotifiedState | None] = {}
        while self._delivered:
            self.failing_since, self._backoff_seconds = math.inf, _INITIAL_BACKOFF_SECONDS
            for notice in self._delivered.popleft().notices:
                changes |= self._mark_delivered(notice)
        if has_ended:
            self._attempt_thread, self._next_attempt_at = None, math.inf
            if self._undelivered:
                self._failure_times[self._undelivered[0].notices[0].subject] = now
                self.failing_since = min(self.failing_since, now)
                self._next_attempt_at = now + self._backoff_seconds
                self._backoff_seconds = min(2 * self._backoff_seconds, _MAX_BACKOFF_SECONDS)
        return changes

    def drop_subjects(self, subjects: Iterable[str]) -> dict[str, NotifiedState | None]:
        """Close ``subjects`` without a message, and return the changes to ``notified``."""
        return {subject: None for subject in subjects if self.notified.pop(subject, None)}

    def _build_messages(self, notices: Sequence[Notice]) -> list[NotificationMessage]:
        if not self._is_per_alarm:
            return [self._build_message(list(notices[:_MAX_NOTICES_PER_ATTEMPT]))]
        # A notice that the receiver keeps rejecting goes last, so that it blocks no other.
        notices = sorted(notices, key=lambda notice: self._failure_times.get(notice.subject, -1))
        return [self._build_message([notice]) for notice in notices[:_MAX_NOTICES_PER_ATTEMPT]]

    def _mark_delivered(self, notice: Notice) -> dict[str, NotifiedState | None]:
        self._failure_times.pop(notice.subject, None)
        if notice.subject == MISSED_SUBJECT:
            self.missed.mark_delivered(notice)
            return {}
        if state := to_notified_state(notice):
            self.notified[notice.subject] = state
        else:
            self.notified.pop(notice.subject, None)
        return {notice.subject: state}

    def _deliver(self) -> None:
        while self._undelivered:
            message = self._undelivered[0]
            try:
                self._send_message(message)
            except JudderError as error:
                log.warning("Not delivered: %s. Retrying in %.0f s.", error, self._backoff_seconds)
                return
            self._delivered.append(self._undelivered.popleft())
            log.info("Notified %s: %s (id %s)", self._receiver_name, message.title, message.id)
