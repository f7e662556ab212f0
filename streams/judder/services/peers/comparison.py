"""Compares a machine's typical levels with those of its peers, and finds the outliers."""

from bisect import bisect_left
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from judder.records.display_units import METRIC_UNITS, DisplayUnits
from judder.records.typical_levels import LEVEL_UNITS, LevelQuantity, TypicalLevel
from judder.services.peers.index import GroupKey, PeerIndex, PeerSet, SensorLevel

MIN_PEER_COUNT = 4
# About the ratio across two ISO zones. A factor of 2 is common among healthy machines.
_OUTLIER_RATIO = 2.5
# Where the peers scatter widely, the ratio must also be this power of the ratio of their
# quartiles. For log-normal levels, that is 4 standard deviations.
_SCATTER_EXPONENT = 3
# The quartiles of fewer peers are too uncertain, so the power is reduced in proportion.
_FULL_SCATTER_PEER_COUNT = 12
# An outlier stays one down to this fraction of its limit, which is 2 dB less.
_RELEASE_FRACTION = 0.8
# A lower level needs no work, however quiet the peers are. The units are `LEVEL_UNITS`.
_MIN_OUTLIER_VALUES: dict[LevelQuantity, float] = {
    "velocity": 1.0,
    "acceleration": 0.15,
    "displacement": 25.0,
}


class PeerComparison(NamedTuple):
    """One level of a machine beside those of its peers. Values are in ``unit``."""

    machine: str
    sensor: str
    type: str
    level: TypicalLevel
    peer_count: int
    peer_minimum: float
    peer_median: float
    peer_maximum: float
    limit: float  # from which the level is far above its peers
    is_same_position: bool  # otherwise each peer has the level of its highest sensor
    peer_set: PeerSet

    @property
    def unit(self) -> str:
        return LEVEL_UNITS[self.level.quantity]

    @property
    def ratio(self) -> float:
        return self.level.value / self.peer_median

    @property
    def is_far_above(self) -> bool:
        return self.level.value >= self.limit

    def list_peers(self) -> list[SensorLevel]:
        """Return the level of each peer, the highest first."""
        peers = self.peer_set.by_machine.values()
        others = (entry for entry in peers if entry.machine != self.machine)
        return sorted(others, key=lambda entry: (-entry.level.value, entry.machine))

    def to_builtins(self) -> dict[str, Any]:
        """Return the JSON object that the API and `judder status` share."""
        level = self.level
        return {
            "machine": self.machine,
            "sensor": self.sensor,
            "type": self.type,
            "quantity": level.quantity,
            "unit": self.unit,
            "rpm": level.rpm,
            "regime": level.regime,
            "level": level.value,
            "ratio": round(self.ratio, 2),
            "limit": round(self.limit, 4),
            "peer_count": self.peer_count,
            "peer_minimum": self.peer_minimum,
            "peer_median": round(self.peer_median, 6),
            "peer_maximum": self.peer_maximum,
            "reason": self.format_reason(),
        }

    def format_reason(self, units: DisplayUnits = METRIC_UNITS) -> str:
        level = self.level
        value, median, maximum = (
            units.format_value(number, self.unit)
            for number in (level.value, self.peer_median, self.peer_maximum)
        )
        speed = f" at about {level.rpm:,.0f} rpm" if level.rpm else ""
        regime = f" in the regime {level.regime}" if level.regime else ""
        return (
            f"{level.quantity.capitalize()} at {self.sensor} is {value}, {self.ratio:.1f} times "
            f"the median of {self.peer_count:,} other machines of type {self.type}{speed}{regime} "
            f"(median {median}, highest {maximum})"
        )


class PeerOutlier(NamedTuple):
    """A machine that is far above its peers."""

    comparison: PeerComparison  # the one with the highest ratio
    since: int  # row time in ns from which it has been at these levels
    is_strict: bool  # otherwise the comparison includes stopped peers and faulty sensors


def compare_machine(
    index: PeerIndex, machine: str, *, is_strict: bool = True
) -> list[PeerComparison]:
    """Compare each level of ``machine`` that has enough peers. The highest ratio comes first.

    If no sensor has enough counterparts, each is compared with the peers' highest sensors. With
    ``is_strict``, faulty sensors and stopped peers are left out.
    """
    levels = index.levels_by_machine.get(machine, [])
    if is_strict:
        levels = [target for target in levels if target.peer_until >= 0]
    comparisons = [
        comparison
        for target in levels
        if (comparison := next(_iter_comparisons(index, target, target.keys[:-1], is_strict), None))
    ] or [
        comparison
        for target in levels
        for comparison in _iter_comparisons(index, target, target.keys[-1:], is_strict)
    ]
    return sorted(comparisons, key=lambda comparison: -comparison.ratio)


def find_outliers(index: PeerIndex, retained: Container[str] = ()) -> dict[str, PeerOutlier]:
    """Return the machines that are far above their peers, the highest ratio first.

    The ``retained`` machines are already known as outliers. They stay so until they are well below
    the limit, also while their peers are stopped or a sensor is faulty.
    """
    outliers = [
        outlier
        for machine in index.levels_by_machine
        if (outlier := find_outlier(index, machine, is_retained=machine in retained))
    ]
    outliers.sort(key=lambda outlier: (-outlier.comparison.ratio, outlier.comparison.machine))
    return {outlier.comparison.machine: outlier for outlier in outliers}


def find_outlier(index: PeerIndex, machine: str, *, is_retained: bool) -> PeerOutlier | None:
    """Return ``machine`` as an outlier, if it is one. See ``find_outliers``."""
    fraction = _RELEASE_FRACTION if is_retained else 1.0
    if not any(
        target.level.value >= fraction * _MIN_OUTLIER_VALUES[target.level.quantity]
        for target in index.levels_by_machine.get(machine, ())
    ):
        return None
    for is_strict in (True, False) if is_retained else (True,):
        if exceeding := [
            comparison
            for comparison in compare_machine(index, machine, is_strict=is_strict)
            if comparison.level.value >= fraction * comparison.limit
            and not comparison.level.is_accepted
        ]:
            since = min(item.level.since for item in exceeding)
            return PeerOutlier(exceeding[0], since, is_strict)
    return None


def _iter_comparisons(
    index: PeerIndex, target: SensorLevel, keys: tuple[GroupKey, ...], is_strict: bool
) -> Iterator[PeerComparison]:
    """Yield a comparison for each of ``keys`` under which ``target`` has enough peers."""
    for key in keys:
        peer_set = index.find_peers(target, key, is_strict=is_strict)
        values, member = peer_set.values, peer_set.by_machine.get(target.machine)
        count = len(values) - (member is not None)
        if count < MIN_PEER_COUNT:
            continue
        target_index = bisect_left(values, member.level.value) if member else len(values)
        minimum, lower_quartile, median, upper_quartile, maximum = (
            _compute_quantile(values, target_index, fraction * (count - 1))
            for fraction in (0, 0.25, 0.5, 0.75, 1)
        )
        exponent = _SCATTER_EXPONENT * min(count / _FULL_SCATTER_PEER_COUNT, 1)
        ratio = max(_OUTLIER_RATIO, (upper_quartile / lower_quartile) ** exponent)
        limit = max(ratio * median, _MIN_OUTLIER_VALUES[key.quantity])
        yield PeerComparison(
            target.machine, target.sensor, key.type, target.level, count, minimum, median,
            maximum, limit, key is not target.keys[-1], peer_set,
        )  # fmt: skip


def _compute_quantile(values: list[float], omitted_index: int, position: float) -> float:
    """Interpolate at ``position`` in the ascending ``values``, without ``omitted_index``."""
    index = int(position)
    low = values[index + (index >= omitted_index)]
    if position == index:
        return low
    return low + (position - index) * (values[index + 1 + (index + 1 >= omitted_index)] - low)
