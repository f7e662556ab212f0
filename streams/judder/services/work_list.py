"""Selecting alarms and machines from a site's state, for the work list and the other lists."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

from judder.records.times import DAY
from judder.records.urgency import Urgency
from judder.services.alarms import Alarm, WorkListStage
from judder.services.live.site_state import SiteState
from judder.services.machine_conditions import MachineCondition
from judder.services.machine_filter import MachineFilter
from judder.services.peers.jobs import PeerJob

# A machine's urgency, with `unknown` divided by its cause.
MachineGroup = Literal[
    Urgency, "stopped", "learning", "silent", "sensor_fault", "never_sent", "other"
]
_GROUP_BY_STATE: dict[str, MachineGroup] = {
    "idle": "stopped",
    "learning": "learning",
    "silent": "silent",
    "sensor_fault": "sensor_fault",
    "never_sent": "never_sent",
}
_CLOSED_ALARM_LOOKBACK = 14 * DAY
_MAX_CLOSED_ALARMS = 30


def build_work_list(
    state: SiteState, selected_state: SiteState, machine_filter: MachineFilter
) -> dict[WorkListStage, list[Alarm]]:
    """Group the open and the recently closed alarms by stage. Empty stages are omitted.

    ``selected_state`` is ``state`` with ``machine_filter`` applied. A search finds closed alarms of
    any age.
    """
    since = 0 if machine_filter.search else state.now - _CLOSED_ALARM_LOOKBACK
    closed_alarms = islice(machine_filter.iter_closed_alarms(state, since), _MAX_CLOSED_ALARMS)
    alarms_by_stage: dict[WorkListStage, list[Alarm]] = {}
    for alarm in (*selected_state.open_alarms.values(), *closed_alarms):
        alarms_by_stage.setdefault(alarm.stage, []).append(alarm)
    return alarms_by_stage


def list_peer_jobs(state: SiteState) -> list[PeerJob]:
    """Return the machines that are far above their peers, and have no open alarm."""
    return [job for machine, job in state.peer_jobs.items() if machine not in state.open_alarms]


def filter_alarms(
    state: SiteState,
    machine_filter: MachineFilter,
    *,
    machine: str | None = None,
    is_open: bool | None = None,
    since: int = 0,
    offset: int = 0,
) -> Iterator[Alarm]:
    """Yield the matching alarms that were open at any time from ``since`` (ns) on.

    The open ones come first, and the first ``offset`` matches are omitted.
    """
    open_alarms = [] if is_open is False else machine_filter.apply(state).open_alarms.values()
    matches = [alarm for alarm in open_alarms if machine in (None, alarm.machine)]
    yield from matches[offset:]
    if not is_open:
        skip_count = max(offset - len(matches), 0)
        yield from machine_filter.iter_closed_alarms(state, since, machine, skip_count)


def select_group(state: SiteState, group: MachineGroup | None) -> list[MachineCondition]:
    """Return the machines of ``group``, or all that are in service. `unknown` has every cause."""
    if group is None:
        return state.machines_in_service
    machines = state.machines.values()
    return [machine for machine in machines if group in (*_list_groups(machine), machine.urgency)]


def count_by_group(machines: Iterable[MachineCondition]) -> Counter[MachineGroup]:
    return Counter(group for machine in machines for group in _list_groups(machine))


def _list_groups(machine: MachineCondition) -> list[MachineGroup]:
    """Return the groups of ``machine``. One with an alarm can also be stopped or silent."""
    state_group = _GROUP_BY_STATE.get(machine.state)
    if machine.urgency == "unknown":
        return [state_group or "other"]
    return (
        [machine.urgency, state_group]
        if state_group and state_group != "learning"
        else [machine.urgency]
    )
