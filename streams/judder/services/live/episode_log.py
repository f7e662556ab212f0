"""The alarm episodes of a site, indexed so that the open and the recent ones are cheap to find."""

from bisect import insort
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from judder.records.alarm import AlarmChange
from judder.services.open_alarms import is_outranked

type Episode = tuple[AlarmChange, ...]  # its changes, in log order


class EpisodeIndex(NamedTuple):
    """An immutable view of all episodes."""

    by_machine: Mapping[str, Sequence[Episode]] = {}  # the one that changed last is the last
    open: Mapping[str, Episode] = {}  # by machine
    closed: Sequence[tuple[int, str, int]] = ()  # end, machine and start; the oldest end first


class EpisodeLog:
    """Builds the index from the changes on the alarms topic."""

    def __init__(self) -> None:
        self._change_ids: set[str] = set()
        self._by_machine: dict[str, dict[int, Episode]] = {}
        self._open: dict[str, Episode] = {}
        self._closed: list[tuple[int, str, int]] = []
        self._changed_machines: set[str] = set()
        self._index = EpisodeIndex()

    def update(self, changes: Iterable[AlarmChange]) -> EpisodeIndex:
        """Add ``changes``, which are in log order, and return the index."""
        for change in changes:
            if change.id not in self._change_ids:  # a worker repeats some after a crash
                self._change_ids.add(change.id)
                self._add_change(change)
        if self._changed_machines:
            changed = {
                machine: tuple(self._by_machine[machine].values())
                for machine in self._changed_machines
            }
            by_machine = {**self._index.by_machine, **changed}
            self._index = EpisodeIndex(by_machine, dict(self._open), tuple(self._closed))
            self._changed_machines.clear()
        return self._index

    def _add_change(self, change: AlarmChange) -> None:
        machine = change.machine
        current = self._open[machine][-1] if machine in self._open else None
        if is_outranked(change, current):
            return
        if current and change.change == "cleared" and change.episode != current.episode:
            change = replace(change, episode=current.episode)  # it ends all of the machine's alarms
        episodes = self._by_machine.setdefault(machine, {})
        earlier_changes = episodes.pop(change.episode, ())
        if earlier_changes and earlier_changes[-1].change == "cleared":
            self._closed.remove((earlier_changes[-1].time, machine, change.episode))
        episodes[change.episode] = self._open[machine] = (*earlier_changes, change)
        if change.change == "cleared":
            del self._open[machine]
            insort(self._closed, (change.time, machine, change.episode))
        self._changed_machines.add(machine)
