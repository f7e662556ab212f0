"""Finds the peers of a level: the levels of like machines at the same position and like speed."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from judder.records.machine_settings import MachineSettings
from judder.records.plant import Plant
from judder.records.status import SensorStatus
from judder.records.times import DAY
from judder.records.typical_levels import (
    MAX_SPEED_RATIO,
    SPARSE_INTERVAL,
    LevelQuantity,
    TypicalLevel,
    decode_typical_levels,
)

# A level stays comparable for this long after its sensor's last record while running.
_MAX_LEVEL_AGE = 30 * DAY
# Speeds are rounded to steps of this ratio, so that many machines share one set of peers.
_SPEED_STEP = MAX_SPEED_RATIO ** (1 / 5)
_LIKE_SPEED_STEPS = 5
_MAX_CACHED_LEVELS = 500_000  # in the peer sets of one group
ANY_POSITION = ("any",)


class GroupKey(NamedTuple):
    """What two levels must share to be comparable, apart from their speed."""

    type: str
    position: tuple[str, ...]
    quantity: LevelQuantity
    regime: str | None
    rate_octave: int | None  # the RMS of an acceleration depends on the bandwidth


class SensorLevel(NamedTuple):
    """One typical level of one sensor. Times are those of its rows, in ns."""

    machine: str
    sensor: str
    level: TypicalLevel
    keys: tuple[GroupKey, ...]  # the most specific position first, and `ANY_POSITION` last
    speed_step: int | None
    last_time: int
    # It is a peer of the levels that began by this time: infinite while it runs, and negative if
    # its sensor is faulty.
    peer_until: float


class PeerSet(NamedTuple):
    """The highest level of each machine that is comparable with a level, including its own."""

    by_machine: dict[str, SensorLevel]
    values: list[float]  # ascending


class PeerIndex:
    """The typical levels of a site's machines at the time ``now``. The indices are built lazily."""

    def __init__(self, statuses: Iterable[SensorStatus], plant: Plant, now: int) -> None:
        self.levels_by_machine: dict[str, list[SensorLevel]] = {}
        self._groups: dict[GroupKey, _LevelGroup] = {}
        for status in statuses:
            if status.levels and not status.retired:
                self._add_status(status, plant.get_settings(status.machine), now)

    def find_peers(self, target: SensorLevel, key: GroupKey, *, is_strict: bool) -> PeerSet:
        """Return the peers of ``target`` in the group ``key``.

        If ``is_strict``, a faulty sensor is no peer. Nor is a stopped machine, unless it ran while
        ``target`` was at its present level; so a nightly stop does not change the comparison.
        """
        start = (
            max(target.level.since, target.last_time - _MAX_LEVEL_AGE) if is_strict else -math.inf
        )
        return self._groups[key].select_peers(target.speed_step, start)

    def _add_status(self, status: SensorStatus, settings: MachineSettings, now: int) -> None:
        if settings.type is None:
            return
        peer_until = math.inf
        if status.state == "sensor_fault":
            peer_until = -1
        elif status.idle_since:
            peer_until = status.idle_since
        elif status.silent_at < now:
            peer_until = status.sampled + _MAX_LEVEL_AGE
        positions = _list_positions(status.sensor, settings)
        is_sparse = status.idle_since is None and now - status.sampled >= SPARSE_INTERVAL
        for level in decode_typical_levels(status.levels):
            if not (level.is_confirmed or is_sparse):
                continue
            octave = round(math.log2(level.rate / 1000)) if level.rate else None
            keys = tuple(
                GroupKey(settings.type, position, level.quantity, level.regime, octave)
                for position in positions
            )
            step = round(math.log(level.rpm, _SPEED_STEP)) if level.rpm else None
            entry = SensorLevel(
                status.machine, status.sensor, level, keys, step, status.sampled, peer_until
            )
            self.levels_by_machine.setdefault(status.machine, []).append(entry)
            for key in keys:
                if key not in self._groups:
                    self._groups[key] = _LevelGroup()
                self._groups[key].levels.append(entry)


class _LevelGroup:
    """The levels that share a ``GroupKey``."""

    def __init__(self) -> None:
        self.levels: list[SensorLevel] = []
        self._peer_sets: dict[tuple[int, int, int], PeerSet] = {}

    def select_peers(self, speed_step: int | None, start: float) -> PeerSet:
        """Return the levels at a speed like ``speed_step`` whose ``peer_until`` is from ``start``.

        An unknown speed is like every speed, and so is compared with each peer's highest level.
        The reverse holds only if all known speeds are alike.
        """
        steps, low, high = self._speed_steps, 0, len(self._speed_steps)
        if speed_step is not None:
            low = bisect_left(steps, speed_step - _LIKE_SPEED_STEPS)
            high = bisect_right(steps, speed_step + _LIKE_SPEED_STEPS)
        cache_key = low, high, bisect_left(self._end_times, start)
        if (peer_set := self._peer_sets.get(cache_key)) is None:
            selected_steps = {*steps[low:high], *([None] * (high - low == len(steps)))}
            by_machine = {
                entry.machine: entry
                for entry in self._ascending_levels
                if entry.speed_step in selected_steps and entry.peer_until >= start
            }
            values = sorted(entry.level.value for entry in by_machine.values())
            if len(self._peer_sets) * len(self.levels) > _MAX_CACHED_LEVELS:
                self._peer_sets.clear()
            peer_set = self._peer_sets[cache_key] = PeerSet(by_machine, values)
        return peer_set

    @cached_property
    def _ascending_levels(self) -> list[SensorLevel]:
        return sorted(self.levels, key=lambda entry: entry.level.value)

    @cached_property
    def _speed_steps(self) -> list[int]:
        return sorted({entry.speed_step for entry in self.levels if entry.speed_step is not None})

    @cached_property
    def _end_times(self) -> list[float]:
        return sorted({entry.peer_until for entry in self.levels})


def _list_positions(sensor: str, settings: MachineSettings) -> list[tuple[str, ...]]:
    """Return the ways to find the sensor's counterpart: by name, by mounting, and any sensor."""
    positions: list[tuple[str, ...]] = [("name", sensor.casefold())]
    if (mounting := settings.sensors.get(sensor)) and mounting.component:
        positions.append(("component", mounting.component, mounting.direction))
    return [*positions, ANY_POSITION]
