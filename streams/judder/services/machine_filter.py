"""Narrowing a site's state to the machines of a site, line, type or state, or of a search."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import msgspec

from judder.records.alarm import AlarmChange
from judder.records.machine_settings import MachineSettings
from judder.records.status import MachineStatus
from judder.reports.advice import FAULT_ADVICE
from judder.services.alarms import Alarm, OperatorAction
from judder.services.live.site_state import SiteState
from judder.services.search import SearchQuery, normalize_text

type AlarmResult = AlarmChange | MachineStatus


@dataclass(frozen=True)
class MachineFilter:
    """Selects machines. An empty field selects all, and the first four must match exactly."""

    site: str = ""
    line: str = ""
    type: str = ""
    state: str = ""
    search: str = ""

    @property
    def is_active(self) -> bool:
        return self != MachineFilter()

    def apply(self, state: SiteState) -> SiteState:
        """Return ``state`` with only the selected machines, and their alarms and blind spots.

        The search covers a machine's description, its open alarm and all of its work orders.
        """
        if not self.is_active:
            return state
        coverage = state.coverage.value
        names = {*state.machines, *state.kafka.value.episodes.by_machine}
        names |= {
            name for spot in coverage.blind_spots for name in (spot.machine, *spot.machines) if name
        }
        selection = frozenset(name for name in names if self._is_machine_match(state, name))
        blind_spots = [
            msgspec.structs.replace(
                spot, machines=tuple(name for name in spot.machines if name in selection)
            )
            for spot in coverage.blind_spots
            # One that names no machine concerns all of them.
            if spot.machine in selection
            or not (spot.machine or (spot.machines and selection.isdisjoint(spot.machines)))
        ]
        coverage = coverage._replace(blind_spots=blind_spots)
        return replace(state, selection=selection, coverage=state.coverage._replace(value=coverage))

    def iter_closed_alarms(
        self, state: SiteState, since: int, machine: str | None = None, skip_count: int = 0
    ) -> Iterator[Alarm]:
        """Yield the selected alarms that ended from ``since`` on, the newest first.

        ``state`` must not be filtered, because the search covers each closed alarm's own fault and
        work orders. The first ``skip_count`` matches are omitted.
        """

        # Building an alarm is slow, so a machine is first matched by all of its history at once.
        @cache
        def is_candidate(name: str) -> bool:
            episodes = state.kafka.value.episodes.by_machine[name]
            changes = (change for episode in episodes for change in episode)
            return machine in (None, name) and self._is_match(state, name, changes)

        if not self.search:
            return state.iter_closed_alarms(since, is_candidate, skip_count)
        alarms = filter(self._is_alarm_match, state.iter_closed_alarms(since, is_candidate))
        return islice(alarms, skip_count, None)

    @cached_property
    def _query(self) -> SearchQuery:
        return SearchQuery(self.search)

    def _is_machine_match(self, state: SiteState, name: str) -> bool:
        alarm = state.open_alarms.get(name)
        results: list[AlarmResult] = [*alarm.changes] if alarm else []
        if alarm and alarm.status:
            results.append(alarm.status)
        return self._is_match(state, name, results)

    def _is_match(self, state: SiteState, name: str, results: Iterable[AlarmResult]) -> bool:
        settings = state.get_settings(name)
        pairs = (self.site, settings.site), (self.line, settings.line), (self.type, settings.type)
        if any(selected and selected != actual for selected, actual in pairs):
            return False
        if self.state and state.get_machine_condition(name).state != self.state:
            return False
        return not self.search or self._query.is_match(
            _collect_texts(name, settings, results, state.list_actions(name))
        )

    def _is_alarm_match(self, alarm: Alarm) -> bool:
        texts = _collect_texts(alarm.machine, alarm.settings, alarm.changes, alarm.actions)
        return self._query.is_match(texts)


class FilterChoices(NamedTuple):
    """The values that the machines have, in the order in which a list offers them."""

    sites: list[str]
    lines: list[str]
    types: list[str]
    states: list[str]


def list_filter_choices(state: SiteState, selected: MachineFilter) -> FilterChoices:
    """Return the choices in the unfiltered ``state``. The lines are those of the selected site.

    A selected value is always included, so that a list shows why nothing matches.
    """
    machines = state.machines.values()
    settings = [machine.settings for machine in machines]
    lines = (item.line for item in settings if selected.site in ("", item.site))
    return FilterChoices(
        _sort_names(selected.site, *(item.site for item in settings)),
        _sort_names(selected.line, *lines),
        _sort_names(selected.type, *(item.type for item in settings)),
        _sort_names(selected.state, *(machine.state for machine in machines)),
    )


def _sort_names(*names: str | None) -> list[str]:
    """Sort the distinct names with their numbers by value, so that Line 2 precedes Line 10."""
    return sorted(
        sorted(filter(None, set(names))),
        key=lambda name: re.sub(r"\d+", lambda match: match[0].zfill(20), normalize_text(name)),
    )


def _collect_texts(
    name: str,
    settings: MachineSettings,
    results: Iterable[AlarmResult],
    actions: Iterable[OperatorAction],
) -> set[str | None]:
    """Return the searchable texts of a machine, and of its alarms' ``results`` and ``actions``."""
    texts = {name, settings.label, settings.site, settings.line, settings.type}
    faults: set[str | None] = set()
    for result in results:
        faults.add(result.fault)
        texts.add(result.component)
        if result.reason and not result.fault:  # its first words, such as `tool wear`
            texts.add(" ".join(re.findall(r"[^\W\d]{3,}", result.reason)[:2]))
        if isinstance(result, AlarmChange):
            texts.add(result.peak_component)
            faults.update((result.peak_fault, *(finding.fault for finding in result.findings)))
    for action in actions:
        event = action.event
        texts.update((event.work_order, event.finding, event.named_component))
        faults.update((event.fault, event.named_fault))
    descriptions = (FAULT_ADVICE[fault].description for fault in faults if fault in FAULT_ADVICE)
    return {*texts, *faults, *descriptions}
