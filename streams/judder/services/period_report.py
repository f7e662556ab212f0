"""The contents of the condition report: the alarms and the operators' actions of a period."""

from dataclasses import dataclass
from functools import cached_property
from statistics import median

from judder.errors import InputError
from judder.records.display_units import DisplayUnits
from judder.records.literals import EventType
from judder.records.silence import SILENCE_LOOKBACK
from judder.services.alarms import Alarm, OperatorAction
from judder.services.live.site_state import SiteState
from judder.services.machine_filter import MachineFilter, list_filter_choices
from judder.services.scorecard import Resolution, Scorecard, build_scorecard


@dataclass(frozen=True)
class PeriodReport:
    """A report on the last ``duration`` ns before ``state`` was read."""

    state: SiteState
    duration: int

    @property
    def start(self) -> int:
        return max(self.state.now - self.duration, 0)

    @cached_property
    def _alarms(self) -> list[Alarm]:
        """The alarms that were open in the period, or could still be closed in it."""
        closed_alarms = self.state.iter_closed_alarms(self.start - SILENCE_LOOKBACK)
        return [*self.state.open_alarms.values(), *closed_alarms]

    @cached_property
    def raised_alarms(self) -> list[Alarm]:
        """The alarms that were raised in the period, the oldest first."""
        alarms = (alarm for alarm in self._alarms if alarm.start >= self.start)
        return sorted(alarms, key=lambda alarm: alarm.start)

    @cached_property
    def actions(self) -> list[OperatorAction]:
        """The actions of the period, except for routine tool changes outside an alarm."""
        return [
            action
            for action in self.state.actions
            if action.event.time >= self.start
            and (action.event.kind != "tool-changed" or action.event.episode)
        ]

    @property
    def handled_alarms(self) -> list[Alarm]:
        """The alarms that had an action in the period, including those raised before it."""
        return [
            alarm
            for alarm in self._alarms
            if any(action.event.time >= self.start for action in alarm.actions)
        ]

    @property
    def median_response_time(self) -> float | None:
        """The median time from the start of a raised alarm to its first action, in ns."""
        delays = [
            alarm.actions[0].event.time - alarm.start
            for alarm in self.raised_alarms
            if alarm.actions
        ]
        return max(median(delays), 0) if delays else None

    def list_resolutions(self, kind: EventType) -> list[Resolution]:
        """Return the actions of ``kind`` with their alarms, one for each closed job.

        A repair need not have an alarm.
        """
        alarms_by_action = {id(action): alarm for alarm in self._alarms for action in alarm.actions}
        return [
            (action, alarm)
            for action in self.actions
            if action.event.kind == kind
            and (
                action is alarm.closure
                if (alarm := alarms_by_action.get(id(action)))
                else kind == "repaired"
            )
        ]

    @cached_property
    def scorecard(self) -> Scorecard:
        return build_scorecard(
            self.list_resolutions("repaired"), self.list_resolutions("false-alarm")
        )


def select_site(state: SiteState, site: str) -> SiteState:
    """Return ``state`` with only the machines of ``site``. Raises ``InputError`` if it has none."""
    sites = list_filter_choices(state, MachineFilter()).sites
    if site not in sites:
        fix = f"Use one of {', '.join(sites)}." if sites else "Set `site` in the plant file."
        raise InputError(f"no machine has the site {site!r}", fix)
    return MachineFilter(site=site).apply(state)


def select_report_units(state: SiteState) -> DisplayUnits:
    """Return the units that all machines of ``state`` share, or else those of the defaults."""
    choices = {machine.settings.get_display_units() for machine in state.machines_in_service}
    return choices.pop() if len(choices) == 1 else state.kafka.value.plant.get_display_units()
