"""Converts blind spots to notices: one when each begins, one when it ends, and one for a group.

Blind spots of one kind that began on many machines at the same time have a *common cause*, and
share a single notice.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from typing import NamedTuple, Self, cast, get_args

from msgspec.structs import replace

from judder.notifier.notice import Notice, compute_stable_id
from judder.records.plant import Plant
from judder.records.silence import compute_silence_deadline
from judder.records.status import SensorStatus
from judder.records.times import MINUTE
from judder.services.coverage.blind_spots import MIN_COMMON_CAUSE_MACHINES, BlindSpot, BlindSpotKind

# A sensor fault must be absent this long to count as resolved, as a loose cable is intermittent.
_FAULT_DEBOUNCE_DURATION = 10 * MINUTE
_STORED_SILENT_KIND = "silence"  # how Judder 0.1.0 stored the kind `silent`


class BlindSpotSubject(NamedTuple):
    """Identifies a blind spot of a sensor, a machine or the plant, or a common cause."""

    kind: BlindSpotKind
    machine: str | None = None  # None for the plant and for a common cause
    sensor: str | None = None
    onset: int | None = None  # only for a common cause: when it began, in ns

    @classmethod
    def from_blind_spot(cls, spot: BlindSpot) -> Self:
        return cls(spot.kind, spot.machine, spot.sensor)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Parse the stored form. Return None for the subject of an alarm or of monitoring."""
        stored_kind, machine, sensor_or_onset, *_ = *text.split("\t"), "", ""
        kind = cast(BlindSpotKind, "silent" if stored_kind == _STORED_SILENT_KIND else stored_kind)
        if kind not in get_args(BlindSpotKind):
            return None
        if machine:
            return cls(kind, machine, sensor_or_onset or None)
        return cls(kind, onset=int(sensor_or_onset) if sensor_or_onset.isdecimal() else None)

    def __str__(self) -> str:
        """Return the stored form. Its separator is a tab, which no name can contain."""
        stored_kind = _STORED_SILENT_KIND if self.kind == "silent" else self.kind
        return f"{stored_kind}\t{self.machine or ''}\t{self.sensor or self.onset or ''}"


class BlindSpotNotices:
    """Derives the current notices from each scan for blind spots. All times are in ns."""

    def __init__(self) -> None:
        self.notices: list[Notice] = []
        self.dropped_subjects: list[str] = []  # to be closed without a message
        # For each open subject that appears to have ended: since when it has appeared so.
        self._absent_since: dict[BlindSpotSubject, int] = {}

    def update(
        self,
        spots: Collection[BlindSpot],
        statuses: Iterable[SensorStatus],
        notified_subjects: Iterable[str],
        unreliable_kinds: Container[BlindSpotKind],
        now: int,
    ) -> None:
        """Recompute ``notices`` and ``dropped_subjects``.

        1. A blind spot that was notified individually keeps its own notice.
        2. Each notified common cause takes the blind spots that match it, or ends.
        3. The remaining blind spots form new common causes, or get individual notices.
        4. Notified subjects that are no longer among ``spots`` are closed.

        ``notified_subjects`` are those that are open for any receiver. Blind spots of
        ``unreliable_kinds`` cannot be detected at present, so they neither begin nor end, except
        that a silent sensor can resume sending.
        """
        self.notices, self.dropped_subjects = [], []
        previously_absent_since, self._absent_since = self._absent_since, {}
        open_subjects = set(filter(None, map(BlindSpotSubject.parse, notified_subjects)))
        ungrouped = {
            BlindSpotSubject.from_blind_spot(spot): spot
            for spot in spots
            if spot.kind not in unreliable_kinds
        }

        notified_spots = [ungrouped.pop(subject) for subject in open_subjects & ungrouped.keys()]

        for cause in sorted((subject for subject in open_subjects if subject.onset), key=str):
            if cause.kind not in unreliable_kinds:
                absent_since = previously_absent_since.get(cause, now)
                self._update_common_cause(cause, ungrouped, absent_since, now)

        self._add_common_causes(ungrouped)
        self.notices += [
            _build_individual_notice(spot)
            for spot in (*notified_spots, *ungrouped.values())
            if spot.is_persistent
        ]

        statuses_by_key = _index_statuses(statuses)
        for subject in open_subjects - set(map(BlindSpotSubject.from_blind_spot, spots)):
            can_end = subject.kind == "silent" or subject.kind not in unreliable_kinds
            if can_end and not subject.onset:
                status = statuses_by_key.get((subject.machine, subject.sensor))
                self._close_subject(subject, status, previously_absent_since.get(subject, now), now)

    def add_labels(self, plant: Plant) -> None:
        """Add the machine's label and criticality to each notice that is about one machine."""
        for index, notice in enumerate(self.notices):
            if notice.machine:
                settings = plant.get_settings(notice.machine)
                self.notices[index] = replace(
                    notice, label=settings.label, criticality=settings.criticality
                )

    def _update_common_cause(
        self,
        cause: BlindSpotSubject,
        ungrouped: dict[BlindSpotSubject, BlindSpot],
        absent_since: int,
        now: int,
    ) -> None:
        """Move the blind spots whose onset matches ``cause`` from ``ungrouped`` into its notice.

        Once too few machines have matched for long enough, the cause ends. Its remaining blind
        spots then stay in ``ungrouped``, and get individual notices.
        """
        members = {
            subject: spot
            for subject, spot in ungrouped.items()
            if spot.kind == cause.kind
            and spot.onset_range[0] <= (cause.onset or 0) <= spot.onset_range[1]
        }
        if len({spot.machine for spot in members.values()}) >= MIN_COMMON_CAUSE_MACHINES:
            self.notices.append(_build_common_cause_notice(cause, list(members.values())))
        else:
            self._absent_since[cause] = absent_since
            # Detecting the end of a blind spot takes as long as detecting its onset did.
            delays = (spot.onset_range[1] - spot.onset_range[0] for spot in members.values())
            if now - absent_since >= max(delays, default=0):
                self.notices.append(_build_resolved_notice(cause, now))
                return
        for subject in members:
            del ungrouped[subject]

    def _add_common_causes(self, ungrouped: dict[BlindSpotSubject, BlindSpot]) -> None:
        """Add a notice for each new common cause, and remove its members from ``ungrouped``."""
        for kind in get_args(BlindSpotKind):
            candidates = [spot for spot in ungrouped.values() if spot.kind == kind and spot.machine]
            for onset, members in _find_common_causes(candidates):
                cause = BlindSpotSubject(kind, onset=onset)
                self.notices.append(_build_common_cause_notice(cause, members))
                for spot in members:
                    del ungrouped[BlindSpotSubject.from_blind_spot(spot)]

    def _close_subject(
        self, subject: BlindSpotSubject, status: SensorStatus | None, absent_since: int, now: int
    ) -> None:
        """Close a subject whose blind spot is gone. That of a sensor closes only while it sends."""
        # A machine without a status is retired.
        if subject.kind == "lost" or (subject.machine and status is None):
            self.dropped_subjects.append(str(subject))
        elif status is None:
            self.notices.append(_build_resolved_notice(subject, now))
        elif status.silent_at >= now:
            self._absent_since[subject] = absent_since
            debounce_end = max(
                compute_silence_deadline(absent_since, status.interval),
                absent_since + _FAULT_DEBOUNCE_DURATION,
            )
            if subject.kind != "faulty" or now >= debounce_end:
                self.notices.append(_build_resolved_notice(subject, status.time))


def _index_statuses(
    statuses: Iterable[SensorStatus],
) -> dict[tuple[str | None, str | None], SensorStatus]:
    """Index by machine and sensor. ``(machine, None)`` has the sensor that falls silent last."""
    index: dict[tuple[str | None, str | None], SensorStatus] = {}
    for status in sorted(statuses, key=lambda status: status.silent_at):
        index[status.machine, status.sensor] = index[status.machine, None] = status
    return index


def _find_common_causes(spots: list[BlindSpot]) -> Iterator[tuple[int, list[BlindSpot]]]:
    """Yield the onset and members of each common cause, by a sweep over the onset ranges.

    A group qualifies if the ranges of enough machines overlap and one of its spots is persistent.
    """
    pending = sorted(spots, key=lambda spot: spot.onset_range[0], reverse=True)
    active: list[tuple[int, int, BlindSpot]] = []  # a heap of (range end, tiebreaker, spot)
    active_counts: Counter[str | None] = Counter()  # by machine
    while pending or active:
        while pending and (not active or pending[-1].onset_range[0] <= active[0][0]):
            spot = pending.pop()
            heapq.heappush(active, (spot.onset_range[1], len(pending), spot))
            active_counts[spot.machine] += 1
        if len(active_counts) >= MIN_COMMON_CAUSE_MACHINES:
            members = [spot for _, _, spot in active]
            if any(spot.is_persistent for spot in members):
                # Take the middle of the overlap, which members that are detected later share too.
                overlap_start = max(spot.onset_range[0] for spot in members)
                yield (overlap_start + active[0][0]) // 2, members
            active, active_counts = [], Counter()
        else:
            machine = heapq.heappop(active)[2].machine
            active_counts[machine] -= 1
            if not active_counts[machine]:
                del active_counts[machine]


def _build_individual_notice(spot: BlindSpot) -> Notice:
    return Notice(
        id=compute_stable_id(spot.kind, spot.machine, spot.sensor, spot.since),
        kind=spot.kind,
        time=spot.since,
        episode=spot.since,
        reason=spot.reason,
        machine=spot.machine,
        sensor=spot.sensor,
        site=spot.site,
        line=spot.line,
        machines=spot.machines,
        subject=str(BlindSpotSubject.from_blind_spot(spot)),
    )


def _build_common_cause_notice(cause: BlindSpotSubject, members: list[BlindSpot]) -> Notice:
    example = min(members, key=lambda spot: (not spot.is_persistent, spot.machine))
    sites, lines = {spot.site for spot in members}, {spot.line for spot in members}
    since = max(spot.since for spot in members)
    return Notice(
        id=compute_stable_id(cause),
        kind=cause.kind,
        time=since,
        episode=since,
        reason=(
            "This began on all these machines at the same time, and may affect more. "
            f"{example.machine}: {example.reason}"
        ),
        site=example.site if len(sites) == 1 else None,
        line=example.line if len(sites) == len(lines) == 1 else None,
        machines=tuple(sorted({spot.machine for spot in members if spot.machine})),
        subject=str(cause),
    )


def _build_resolved_notice(subject: BlindSpotSubject, time: int) -> Notice:
    return Notice(
        id=compute_stable_id("over", subject, subject.onset or time),
        kind="heard" if subject.kind in ("silent", "never-sent") else "resolved",
        time=time,
        episode=subject.onset or 0,
        machine=subject.machine,
        sensor=subject.sensor,
        resolves=subject.kind,
        subject=str(subject),
    )
