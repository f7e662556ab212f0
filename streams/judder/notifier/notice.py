"""The current state of a subject, and the rule for when a receiver must be notified of it.

A *subject* is a machine's alarm, its comparison with its peers, a blind spot, or monitoring itself.
There is no queue: a notice is due when its subject's state differs from what the receiver was last
sent. A duplicate alarm change therefore sends nothing. The alarms that ended before they were sent
share one `missed` notice.
"""

import hashlib
from typing import Literal

import msgspec

from judder.records.alarm import AlarmFinding
from judder.records.literals import StoredCriticality
from judder.services.coverage.blind_spots import BlindSpotKind

NOTIFIED_STATE_VERSION = 1
NoticeKind = Literal[
    "behind", "alarm", "watch", "missed", "above-peers", BlindSpotKind,
    "caught-up", "cleared", "like-peers", "heard", "resolved", "test",
]  # fmt: skip
MONITORING_SUBJECT = "monitoring"
MISSED_SUBJECT = "missed"
EPISODE_KINDS = ("alarm", "watch", "cleared", "missed")
ALARM_RANK, URGENT_RANK = 2, 3
_CLOSING_KINDS = ("caught-up", "cleared", "like-peers", "heard", "resolved", "test")


class EndedAlarm(msgspec.Struct, frozen=True, gc=False):
    """The most urgent step of an episode that has since eased or cleared. Times are in ns."""

    id: str  # of the change that eased or cleared it
    machine: str
    episode: int
    end: int
    urgent: bool
    sensor: str | None
    reason: str | None

    @property
    def rank(self) -> int:
        return URGENT_RANK if self.urgent else ALARM_RANK

    @property
    def subject(self) -> str:
        return build_alarm_subject(self.machine)


class Notice(msgspec.Struct, frozen=True, gc=False):
    """One subject's state. The field names, except ``subject``, are keys of the webhook payload."""

    id: str
    kind: NoticeKind
    time: int  # ns
    episode: int  # when the alarm or blind spot began, in ns; 0 if that does not apply
    reason: str | None = None
    machine: str | None = None
    sensor: str | None = None
    fault: str | None = None
    severity: float | None = None
    site: str | None = None
    line: str | None = None
    acknowledged: bool = False
    urgent: bool = False  # for `alarm`: act now. For `behind`: nothing is being scored
    machines: tuple[str, ...] = ()  # those that share a common cause
    resolves: BlindSpotKind | None = None  # for `resolved` and `heard`: the kind that has ended
    findings: tuple[AlarmFinding, ...] = ()
    label: str | None = None
    criticality: StoredCriticality = "normal"
    diagnosis: str | None = None  # the class that a trained diagnosis model predicts
    confidence: float | None = None
    missed: tuple[EndedAlarm, ...] = ()  # for `missed`
    component: str | None = None
    display_reason: str | None = None  # replaces `reason` in the text, and is not in the payload
    subject: str = MONITORING_SUBJECT  # the deduplication key; it is stored, but never sent

    @property
    def rank(self) -> int:
        """The escalation level. A higher rank is notified again, and 0 closes the subject."""
        if self.kind == "alarm":
            return URGENT_RANK if self.urgent else ALARM_RANK
        return 0 if self.kind in _CLOSING_KINDS else 1

    @property
    def alarm_id(self) -> str | None:
        """The id that all notices of one episode share, or None if this is not about one."""
        is_about_episode = self.kind in EPISODE_KINDS and self.episode
        return compute_stable_id(self.machine, self.episode) if is_about_episode else None


class NotifiedState(msgspec.Struct, frozen=True, gc=False):
    """The highest rank that a receiver was sent for an open subject. It is stored as JSON."""

    episode: int
    rank: int
    v: int = NOTIFIED_STATE_VERSION
    cursor: str | msgspec.UnsetType = msgspec.UNSET  # only for the subject `missed`


def build_alarm_subject(machine: str) -> str:
    return f"alarm\t{machine}"


def compute_stable_id(*parts: object) -> str:
    """Hash ``parts`` to an id that is the same in every run."""
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:20]


def is_due(notice: Notice, notified: NotifiedState | None) -> bool:
    """Return whether to send ``notice`` to a receiver whose state for its subject is ``notified``.

    It is due if it opens the subject, closes it, escalates it, or begins a new alarm episode.
    """
    if notified is None:
        return notice.rank > 0
    is_new_episode = notice.kind in ("watch", "alarm") and notice.episode != notified.episode
    return notice.rank == 0 or is_new_episode or notice.rank > notified.rank


def to_notified_state(notice: Notice) -> NotifiedState | None:
    """Return a receiver's state after it was sent ``notice``; None if that closed the subject."""
    return NotifiedState(notice.episode, notice.rank) if notice.rank else None
