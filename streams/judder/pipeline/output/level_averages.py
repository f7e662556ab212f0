"""Averages a sensor's levels at each operating point. The results go into its status.

They affect no row. `services/peers/` compares them between machines.
"""

import math

import msgspec
from msgspec.structs import replace

from judder.pipeline.admission.cadence import Cadence
from judder.records.chunk import Event
from judder.records.machine_settings import MachineSettings
from judder.records.results import Row
from judder.records.status import HEARTBEAT_INTERVAL, SensorStatus
from judder.records.times import DAY, MINUTE
from judder.records.typical_levels import (
    MAX_SPEED_RATIO,
    SPARSE_INTERVAL,
    LevelQuantity,
    TypicalLevel,
    encode_typical_levels,
)

_TIME_CONSTANT = DAY  # of running time, so that the daily cycle of load and temperature cancels out
_MIN_DURATION = 10 * MINUTE  # of running time, before a level is confirmed
_MEDIAN_LENGTH = 3  # so that a single knock has no effect
_MIN_SAMPLE_SPACING = HEARTBEAT_INTERVAL // 3
_DEADBAND_DB = 0.5  # a smaller change is not published, so that it changes no comparison
_SIGNIFICANT_RISE_DB = 3.0  # it ends an operator's acknowledgement or acceptance
_MAX_SPEED_DEVIATION = math.sqrt(MAX_SPEED_RATIO)
_MAX_AVERAGE_COUNT = 24  # for each sensor
_EXPIRY_DURATION = 30 * DAY


class LevelAverage(msgspec.Struct, gc=False, array_like=True):
    """The running state behind one `TypicalLevel`. Levels are in dB re 1 unit, and times in ns."""

    published: TypicalLevel
    updated_at: int
    mean_db: float
    published_db: float
    lowest_db: float  # since `published.since`
    recent_db: tuple[float, ...]
    duration: int = 0  # the running time that `mean_db` covers
    accepted_db: float | None = None

    def add_sample(self, level_db: float, time: int, cadence: Cadence) -> None:
        gap, self.updated_at = time - self.updated_at, time
        weight = min(gap, max(cadence.time_per_record or 0, HEARTBEAT_INTERVAL))
        is_median_filled = len(self.recent_db) == _MEDIAN_LENGTH
        self.recent_db = (*self.recent_db[1 - _MEDIAN_LENGTH :], level_db)
        median_db = sorted(self.recent_db)[(len(self.recent_db) - 1) // 2]
        self.duration = min(self.duration + weight, _TIME_CONSTANT)
        fraction = min(weight / self.duration, 1.0) if is_median_filled else 1.0
        self.mean_db += fraction * (median_db - self.mean_db)

        is_reliable = sum(cadence.gaps[-1:]) >= SPARSE_INTERVAL or (
            self.duration >= _MIN_DURATION and len(self.recent_db) == _MEDIAN_LENGTH
        )
        has_moved = abs(self.mean_db - self.published_db) >= _DEADBAND_DB
        if not self.published.is_confirmed or (is_reliable and has_moved):
            self._publish(time, is_reliable)

    def _publish(self, time: int, is_confirmed: bool) -> None:
        since, level_db = self.published.since, self.mean_db
        if not self.published.is_confirmed:
            self.lowest_db = level_db
        elif level_db >= self.lowest_db + _SIGNIFICANT_RISE_DB:
            since, self.lowest_db = time, level_db
        self.published_db, self.lowest_db = level_db, min(self.lowest_db, level_db)
        if self.accepted_db is not None and level_db >= self.accepted_db + _SIGNIFICANT_RISE_DB:
            self.accepted_db = None
        self.published = replace(
            self.published,
            value=_round_value(10 ** (level_db / 20)),
            since=since,
            is_confirmed=is_confirmed,
            is_accepted=self.accepted_db is not None,
        )


def add_row_levels(
    averages: list[LevelAverage], row: Row, cadence: Cadence, settings: MachineSettings
) -> None:
    """Add the levels of a running record. Rows may be skipped, since each is weighted by time."""
    rpm = row.rpm or None
    if rpm is None and settings.rpm_range:  # its speed varies, and is unknown
        return
    values: tuple[tuple[LevelQuantity, float | None, float | None], ...]
    if row.displacement_pp is not None:  # a shaft's velocity is not comparable with a housing's
        values = (("displacement", row.displacement_pp, None),)
    else:
        acceleration = row.rms if row.unit == "g" else None
        values = ("velocity", row.velocity_rms, None), ("acceleration", acceleration, row.rate)
    for quantity, value, rate in values:
        if not (value and 0 < value < math.inf):
            continue
        level_db = 20 * math.log10(value)
        if average := _find_average(averages, quantity, rpm, row.regime, rate):
            if row.time - average.updated_at >= _MIN_SAMPLE_SPACING:
                average.add_sample(level_db, row.time, cadence)
            continue
        is_sparse = (cadence.interval or 0) >= SPARSE_INTERVAL
        level = TypicalLevel(
            quantity, _round_value(value), row.time, rpm, row.regime, rate, is_confirmed=is_sparse
        )
        averages.append(LevelAverage(level, row.time, level_db, level_db, level_db, (level_db,)))
    expired_until = row.time - max(_EXPIRY_DURATION, _MEDIAN_LENGTH * (cadence.interval or 0))
    averages[:] = [average for average in averages if average.updated_at >= expired_until]
    while len(averages) > _MAX_AVERAGE_COUNT:
        averages.remove(min(averages, key=lambda item: item.updated_at + item.duration))


def restart_averaging(averages: list[LevelAverage]) -> None:
    """Discard the weight of the past records, for example those of an alarm that has ended."""
    for average in averages:
        average.duration, average.recent_db = 0, ()


def apply_level_event(
    averages: list[LevelAverage], event: Event, has_episode: bool
) -> list[LevelAverage]:
    """Return a sensor's averages after `event`, as a new list only if that concerns them.

    While the machine `has_episode`, a `false-alarm` refers to that alarm and not to its peers.
    """
    matches = [item for item in averages if event.regime in (None, item.published.regime)]
    if not matches:
        return averages
    if event.event in ("repaired", "relearn"):
        return [item for item in averages if item not in matches]
    if event.event == "reopen" or (event.event == "false-alarm" and not has_episode):
        is_accepted = event.event == "false-alarm"
        for average in matches:
            average.accepted_db = average.mean_db if is_accepted else None
            average.published = replace(average.published, is_accepted=is_accepted)
        return list(averages)
    return averages


def set_status_levels(status: SensorStatus, averages: list[LevelAverage]) -> None:
    """Set the confirmed levels, or else the unconfirmed ones, and the newest ones as numbers."""
    averages = [item for item in averages if item.published.is_confirmed] or averages
    status.levels = encode_typical_levels([item.published for item in averages])
    for average in sorted(averages, key=lambda item: item.updated_at):
        level = average.published
        status.typical_rpm = level.rpm
        setattr(status, f"typical_{level.quantity}", level.value)


def _find_average(
    averages: list[LevelAverage],
    quantity: LevelQuantity,
    rpm: float | None,
    regime: str | None,
    rate: float | None,
) -> LevelAverage | None:
    for average in averages:
        level = average.published
        if level.quantity != quantity or level.regime != regime:
            continue
        if (rpm, rate) == (level.rpm, level.rate) or (
            _is_near(rpm, level.rpm) and _is_near(rate, level.rate)
        ):
            return average
    return None


def _is_near(value: float | None, other: float | None) -> bool:
    if value and other:
        return max(value / other, other / value) <= _MAX_SPEED_DEVIATION
    return value == other


def _round_value(value: float) -> float:
    return float(f"{value:.3g}")
