"""One notice when a machine is far above its peers, and one when it is like them again."""

from collections.abc import Iterable
from typing import NamedTuple

from judder.notifier.notice import Notice, NoticeKind, compute_stable_id
from judder.records.plant import Plant
from judder.services.coverage.scanner import CoverageScan
from judder.services.peers.comparison import PeerComparison, compare_machine, find_outliers
from judder.services.peers.index import PeerIndex

_SUBJECT_PREFIX = "peers\t"


class PeerNotices(NamedTuple):
    notices: list[Notice]
    dropped_subjects: list[str]  # to be closed without a message


def derive_peer_notices(
    scan: CoverageScan,
    notified_subjects: Iterable[str],
    now: int,
) -> PeerNotices:
    """Derive the current notices. ``notified_subjects`` are those that are open for any receiver.

    A notice waits while its machine is in alarm, which has its own notice. A subject stays open
    while its machine has too few peers. It is dropped once an operator has closed it.
    """
    index, plant = PeerIndex(scan.sensors, scan.plant, now), scan.plant
    machines_in_alarm = {status.machine for status in scan.sensors if status.condition == "alarm"}
    notified = {
        subject.removeprefix(_SUBJECT_PREFIX)
        for subject in notified_subjects
        if subject.startswith(_SUBJECT_PREFIX)
    }
    outliers, result = find_outliers(index, notified), PeerNotices([], [])
    for machine, outlier in outliers.items():
        if machine in notified or machine not in machines_in_alarm:
            notice = _build_notice("above-peers", outlier.comparison, plant, outlier.since)
            result.notices.append(notice)
    for machine in notified - outliers.keys():
        levels = index.levels_by_machine.get(machine, [])
        if not levels or any(target.level.is_accepted for target in levels):
            result.dropped_subjects.append(_SUBJECT_PREFIX + machine)
        elif comparisons := compare_machine(index, machine, is_strict=False):
            result.notices.append(_build_notice("like-peers", comparisons[0], plant, now))
    return result


def _build_notice(kind: NoticeKind, comparison: PeerComparison, plant: Plant, time: int) -> Notice:
    settings = plant.get_settings(comparison.machine)
    return Notice(
        id=compute_stable_id(kind, comparison.machine, comparison.level.since),
        kind=kind,
        time=time,
        episode=time if kind == "above-peers" else 0,
        reason=comparison.format_reason(),
        machine=comparison.machine,
        sensor=comparison.sensor,
        site=settings.site,
        line=settings.line,
        label=settings.label,
        criticality=settings.criticality,
        display_reason=comparison.format_reason(plant.get_display_units(comparison.machine)),
        subject=_SUBJECT_PREFIX + comparison.machine,
    )
