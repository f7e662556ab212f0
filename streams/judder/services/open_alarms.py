"""Which alarms are open, for `judder alarms --open`, `judder status` and the console."""

from collections.abc import Iterable

from judder.records.alarm import AlarmChange
from judder.records.urgency import URGENCIES, rank_by_urgency, to_urgency


def is_outranked(change: AlarmChange, current: AlarmChange | None) -> bool:
    """Return whether ``change`` leaves the machine's ``current`` change in effect.

    Only `eased` and `cleared` lower an alarm. Other changes can be less urgent than the open alarm
    if they come from a partition that has only some of the machine's sensors.
    """
    if current is None or current.change == "cleared" or change.change in ("eased", "cleared"):
        return False
    new_index, current_index = (
        URGENCIES.index(to_urgency(item.condition, item.urgent)) for item in (change, current)
    )
    return new_index > current_index


def find_open_alarms(changes: Iterable[AlarmChange]) -> dict[str, AlarmChange]:
    """Return the newest change of each machine whose alarm is open, the most urgent first.

    ``changes`` must hold each machine's changes in log order. Of alarms that rank the same, the
    oldest comes first.
    """
    newest_changes: dict[str, AlarmChange] = {}
    for change in changes:
        if not is_outranked(change, newest_changes.get(change.machine)):
            newest_changes[change.machine] = change
    open_changes = [change for change in newest_changes.values() if change.change != "cleared"]
    open_changes.sort(
        key=lambda change: (
            rank_by_urgency(to_urgency(change.condition, change.urgent), change.criticality),
            change.episode,
        )
    )
    return {change.machine: change for change in open_changes}
