"""Compares the alarms that a backfill raised with those that live scoring raised."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from judder.records.alarm import AlarmChange
from judder.records.backfill_journal import BackfillOptions, MachineOutcome

# From when a machine reaches `alarm` until its episode is cleared, in ns. The end is None while
# the episode is open.
type AlarmInterval = tuple[int, int | None]
type AlarmVerdict = Literal["not at all", "later", "sooner", "new", "same"]
_MAX_TIME = 2**63


class AlarmComparison(NamedTuple):
    """The times (ns) at which the live run and the backfill raised one alarm, if they did."""

    machine: str
    live: int | None
    backfill: int | None

    @property
    def verdict(self) -> AlarmVerdict:
        """When the backfill raises the alarm, relative to the live run."""
        if self.live is None:
            return "new"
        if self.backfill is None:
            return "not at all"
        if self.backfill == self.live:
            return "same"
        return "sooner" if self.backfill < self.live else "later"


def update_alarm_intervals(intervals: list[AlarmInterval], change: AlarmChange) -> None:
    """Apply ``change`` to its machine's ``intervals``. An episode at ``watch`` adds none."""
    is_open = bool(intervals) and intervals[-1][1] is None
    if change.change == "cleared":
        if is_open:
            intervals[-1] = (intervals[-1][0], change.time)
    elif change.condition == "alarm" and not is_open:
        intervals.append((change.time, None))


def compare_alarms(
    outcomes: Iterable[MachineOutcome],
    live_changes: Iterable[AlarmChange],
    options: BackfillOptions,
) -> list[AlarmComparison]:
    """Compare the alarms that were active within the time range that the backfill scored."""
    live_intervals: dict[str, list[AlarmInterval]] = {}
    for change in live_changes:
        update_alarm_intervals(live_intervals.setdefault(change.machine, []), change)
    comparisons: list[AlarmComparison] = []
    for outcome in sorted(outcomes, key=lambda outcome: outcome.machine):
        start = max(outcome.first, options.start or 0)
        end = min(outcome.last, _MAX_TIME if options.end is None else options.end)
        pairs = _match_alarms(
            outcome.machine,
            _select_overlapping(live_intervals.get(outcome.machine, []), (start, end)),
            _select_overlapping(outcome.alarms, (start, end)),
        )
        comparisons += sorted(pairs, key=lambda pair: pair.live or pair.backfill or 0)
    return comparisons


def _match_alarms(
    machine: str, live_intervals: list[AlarmInterval], backfill_intervals: list[AlarmInterval]
) -> Iterator[AlarmComparison]:
    """Pair the alarms that overlap in time. One alarm may overlap several of the other run."""
    unmatched = set(backfill_intervals)
    for live_interval in live_intervals:
        matches = _select_overlapping(backfill_intervals, live_interval)
        unmatched -= set(matches)
        yield AlarmComparison(machine, live_interval[0], matches[0][0] if matches else None)
    yield from (AlarmComparison(machine, None, start) for start, _ in unmatched)


def _select_overlapping(
    intervals: Iterable[AlarmInterval], target: AlarmInterval
) -> list[AlarmInterval]:
    target_start, target_end = target
    return [
        (start, end)
        for start, end in intervals
        if start <= (target_end or _MAX_TIME) and target_start <= (end or _MAX_TIME)
    ]
