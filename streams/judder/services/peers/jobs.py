"""An outlier as an entry of the work list, with the operators' actions on it.

It has no episode, because the pipeline sees one machine at a time. `repaired` and `false-alarm`
change the machine's typical levels, and so end it. The other actions are derived from the events.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from judder.records.machine_settings import MachineSettings
from judder.records.results import Annotation
from judder.records.urgency import rank_by_urgency
from judder.services.alarms import OperatorAction
from judder.services.peers.comparison import PeerComparison, PeerOutlier
from judder.services.peers.index import PeerIndex

_CLOSING_EVENTS = ("repaired", "relearn", "false-alarm", "retire")


class PeerJob(NamedTuple):
    """A machine that is far above its peers, evaluated at one time. Times are in ns."""

    comparison: PeerComparison
    since: int
    settings: MachineSettings
    acknowledgement: Annotation | None
    snoozed_until: int | None
    work_order: str | None
    is_closing: bool  # an event has ended it, and the comparison does not reflect that yet

    @property
    def machine(self) -> str:
        return self.comparison.machine

    @property
    def sort_key(self) -> tuple[bool, bool, tuple[int, int], float]:
        """The order of the work list: by criticality and then ratio, with those set aside last."""
        rank = rank_by_urgency("watch", self.settings.criticality)
        return self.is_closing, self.snoozed_until is not None, rank, -self.comparison.ratio


def list_acknowledged_machines(index: PeerIndex, events: Iterable[Annotation]) -> Iterator[str]:
    """Yield the machines that were acknowledged without an alarm, at a current level."""
    for event in events:
        if event.kind == "ack" and not event.episode:
            levels = index.levels_by_machine.get(event.machine, ())
            if any(target.level.since <= (event.sampled or 0) for target in levels):
                yield event.machine


def build_peer_job(
    outlier: PeerOutlier,
    settings: MachineSettings,
    actions: Iterable[OperatorAction],
    compared_until: int,
    now: int,
) -> PeerJob:
    """Apply the machine's ``actions``, the oldest first, to ``outlier``.

    The comparison includes the effect of the events that were scored before ``compared_until``.
    """
    job = PeerJob(outlier.comparison, outlier.since, settings, None, None, None, False)
    for action in actions:
        event = action.event
        is_outdated = (event.sampled or event.time) < outlier.since and not action.is_pending
        if event.episode or is_outdated:
            continue  # it concerns an alarm, or a lower level
        job = job._replace(work_order=event.work_order or job.work_order)
        if event.kind == "ack":
            job = job._replace(acknowledgement=event)
        elif event.kind == "snooze":
            job = job._replace(snoozed_until=event.until if (event.until or 0) > now else None)
        elif event.kind == "reopen":
            job = job._replace(is_closing=False)
        elif event.kind in _CLOSING_EVENTS and event.sensor in (None, job.comparison.sensor):
            job = job._replace(is_closing=action.is_pending or event.time > compared_until)
    return job
