"""What a sensor's state adds to the limits of the plant file and of the baseline.

Its status carries this, so that the console can draw the limits that decide its condition.
"""

import msgspec
import numpy as np

from judder.pipeline.baseline.model import OperatingPoint
from judder.pipeline.extract.cuts.wear import WearBasis
from judder.pipeline.extract.indicators import STANDARD_LEVEL_COUNT
from judder.pipeline.policy import Policy
from judder.pipeline.state import SensorState, Track
from judder.records.results import Row
from judder.records.versioning import DECODE_ERRORS


class AcceptedRises(msgspec.Struct, frozen=True):
    """The dB that `false-alarm` has added to the normal range of each level of one track."""

    point: OperatingPoint
    rises: list[float]


class LearnedLimits(msgspec.Struct, frozen=True, omit_defaults=True):
    """The learned and accepted values of one sensor."""

    accepted_rises: tuple[AcceptedRises, ...] = ()
    accepted_velocity: float = 0.0  # mm/s; it replaces the default limit
    reference_temperature: float | None = None  # °C, from which `heating` counts
    wear_bases: dict[str, WearBasis] = {}  # by regime, which is "" for none

    def get_accepted_rise(self, point: OperatingPoint, index: int) -> float:
        """Return the accepted dB of the level `index` of a baseline at `point`."""
        for accepted in self.accepted_rises:
            if not accepted.point.has_same_sampling(point):
                continue
            if index < STANDARD_LEVEL_COUNT:
                return accepted.rises[index]
            rises = accepted.rises[STANDARD_LEVEL_COUNT:]
            rises_by_key = dict(zip(accepted.point.indicators, rises, strict=False))
            return rises_by_key.get(point.indicators[index - STANDARD_LEVEL_COUNT], 0.0)
        return 0.0

    def get_wear_basis(self, regime: str | None, policy: Policy) -> WearBasis:
        default = WearBasis(policy.cuts.watch_wear, policy.cuts.alarm_wear)
        return self.wear_bases.get(regime or "", default)


NO_LEARNED_LIMITS = LearnedLimits()


def encode_learned_limits(sensor: SensorState, row: Row, policy: Policy) -> str | None:
    """Encode the limits of `sensor` after its `row` as JSON, or return None if it has none."""
    conditions, wear_bases = sensor.conditions, {}
    if sensor.cuts:
        for key, tool in sensor.cuts.tools.items():
            unit = key.partition(" ")[0]
            wear_bases[tool.regime or ""] = tool.compute_wear_basis(unit, None, policy.cuts)
        tracks = (track for track in sensor.tracks if track.point.regime == row.regime)
        conditions = next((track.conditions for track in tracks), conditions)
    accepted_velocity = conditions.get_state("high_velocity")["accepted_value"].tolist()
    heating = conditions.get_state("heating")
    has_reference = any(heating["reference_time"].tolist())
    limits = LearnedLimits(
        tuple(filter(None, map(_get_accepted_rises, sensor.tracks))),
        max(accepted_velocity, default=0.0),
        round(heating["reference"].item(), 2) if has_reference else None,
        wear_bases,
    )
    return None if limits == NO_LEARNED_LIMITS else msgspec.json.encode(limits).decode()


def decode_learned_limits(text: str | None) -> LearnedLimits:
    """Decode the field `limits` of a status. Text that this version cannot read gives none."""
    try:
        return msgspec.json.decode(text, type=LearnedLimits) if text else NO_LEARNED_LIMITS
    except DECODE_ERRORS:
        return NO_LEARNED_LIMITS


def _get_accepted_rises(track: Track) -> AcceptedRises | None:
    rises = track.history.indicators["accepted_rise"]
    if not np.count_nonzero(rises):
        return None
    return AcceptedRises(track.point, np.nan_to_num(rises.astype(float)).round(2).tolist())
