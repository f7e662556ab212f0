"""The table of rules: which indicator is compared with what, and at which limits."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from math import inf
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from judder.pipeline.extract.indicators import (
    BANDS,
    BROADBAND_VALUE,
    DISPLACEMENT_VALUE,
    KURTOSIS,
    KURTOSIS_VALUE,
    ORDER_3,
    RMS,
    RMS_VALUE,
    SCALED_DISPLACEMENT_VALUE,
    STANDARD_LEVEL_COUNT,
    STANDARD_VALUE_COUNT,
    TEMPERATURE_VALUE,
    VELOCITY,
    VELOCITY_VALUE,
    Indicator,
)
from judder.pipeline.limits.iso import DISPLACEMENT_BOUNDARIES, get_velocity_limits
from judder.pipeline.policy import Limit, Policy, Profile
from judder.records.machine_settings import Limits

BASELINE = "baseline"  # the name of the condition that all relative rules share
# The rules whose limit `false-alarm` moves above the value that raised them.
DEFAULT_LIMITS = ("high_velocity", "high_acceleration", "high_kurtosis")
_VELOCITY_RULES = ("velocity_limit", "high_velocity")


class Comparison(IntEnum):
    """How a rule derives the number that its limits apply to."""

    # Absolute rules read the record's `values`. They need no baseline.
    VALUE = 0  # the value itself
    ABOVE_REFERENCE = 1  # the value above its maximum in the first days of running
    DEFECT = 2  # 1 while a bearing or gear defect is named, else 0
    # Relative rules read how the record's `levels` deviate from the baseline, in dB.
    RISE = 3  # above the upper edge of the normal range
    BAND_RISE = 4  # the same, less a broadband rise that a load could explain
    SHAFT_RISE = 5  # the same, less the whole broadband rise, as far as the velocity matters
    IMPACT_RISE = 6  # the same, less a broadband fall, which makes small peaks visible
    DEFECT_RISE = 7  # the same, while a defect is named
    FALL = 8  # below the lower edge
    BROADBAND_RISE = 9  # the mean rise of the RMS and the median band
    INTERMITTENCE = 10  # the fraction of isolated loud records, which a median hides
    SHAPE_CHANGE = 11  # MD over its limit, if a band has changed enough to act on


class SignalQuality(IntEnum):
    """How far a record's vibration can be trusted. Each member includes those before it."""

    UNUSABLE = 0  # the machine is stopped, or the sensor has failed
    LOWER_BOUND = 1  # it is clipped, so it can raise a condition but not clear one
    VALID = 2


class Rule(msgspec.Struct, frozen=True):
    """One row of the table."""

    name: str
    comparison: Comparison
    limit: Limit
    indicators: Sequence[int] = (0,)  # indices into `values` or `levels`; the worst one counts
    origin: float = 0.0  # the value at which the severity is 0
    min_quality: SignalQuality = SignalQuality.VALID  # of an absolute rule
    max_unconfirmed: float = inf  # a higher value in a first record may be a probe's error
    uses_sensitivity: bool = True
    may_be_external: bool = True  # a neighbour or a load can cause the same change
    is_shaft_evidence: bool = False  # while it is exceeded, a shaft fault can be named


# One indicator of one rule, as the compiled step reads it. Limits are relative to `origin`.
COMPILED_RULE = np.dtype(
    [
        ("rule_index", "i8"),
        ("comparison", "i8"),
        ("indicator", "i8"),
        ("origin", "f8"),
        ("max_unconfirmed", "f8"),
        ("watch", "f8"),
        ("alarm", "f8"),
        ("urgent", "f8"),
        ("clear_fraction", "f8"),
        ("hold_time", "i8"),
        ("min_quality", "i8"),
        ("uses_sensitivity", "?"),
        ("may_be_external", "?"),
        ("is_shaft_evidence", "?"),
    ],
    align=True,
)


class RuleTable(msgspec.Struct, frozen=True):
    """The rules for one sensor.

    Each absolute rule has a condition of its own. The relative rules share one, so that damage
    stays in alarm while it moves from one indicator to another. Of two rules that raise the same
    level, the earlier gives the reason.
    """

    rules: tuple[Rule, ...]  # the absolute ones first
    compiled: NDArray[Any]
    sensor_conditions: tuple[str, ...]  # the names of the absolute rules' conditions
    track_conditions: tuple[str, ...]  # those that each track holds, with `BASELINE` last
    limits: Limits
    iso_class: str | None
    min_velocity_limit: float  # mm/s


def is_fixed_limit(name: str) -> bool:
    """Return whether a rule has a standard's or a user's limit. No event clears its condition."""
    return name.endswith("_limit")


def build_rule_table(
    limits: Limits,
    iso_class: str | None,
    indicators: tuple[Indicator, ...],
    profile: Profile,
    policy: Policy,
) -> RuleTable:
    """Return the rules for a sensor with these `limits` and additional `indicators`."""
    excluded = policy.disabled_rules | profile.excluded_rules
    absolute = [*_iter_absolute_rules(limits, iso_class, indicators, policy)]
    absolute = [rule for rule in absolute if rule.name not in excluded]
    relative = [
        rule for rule in _iter_relative_rules(indicators, policy) if rule.name not in excluded
    ]
    rules = (*absolute, *relative)
    rows = [
        (
            index,
            rule.comparison,
            indicator,
            rule.origin,
            rule.max_unconfirmed,
            rule.limit.watch - rule.origin,
            rule.limit.alarm - rule.origin,
            rule.limit.urgent - rule.origin,
            rule.limit.clear_fraction,
            rule.limit.hold_time,
            rule.min_quality,
            rule.uses_sensitivity,
            rule.may_be_external,
            rule.is_shaft_evidence,
        )
        for index, rule in enumerate(rules)
        for indicator in rule.indicators
    ]
    names = tuple(rule.name for rule in absolute)
    velocity_limits = (rule.limit for rule in absolute if rule.name in _VELOCITY_RULES)
    return RuleTable(
        rules,
        np.array(rows, COMPILED_RULE),
        names,
        (*names, BASELINE) if profile.has_conditions_per_regime else (BASELINE,),
        limits,
        iso_class,
        min((min(limit.watch, limit.alarm) for limit in velocity_limits), default=inf),
    )


def _iter_relative_rules(indicators: tuple[Indicator, ...], policy: Policy) -> Iterator[Rule]:
    broadband, shaft = (*BANDS, RMS), range(VELOCITY, ORDER_3 + 1)
    yield Rule(
        "defect_growth",
        Comparison.DEFECT_RISE,
        policy.defect_growth,
        (*broadband, KURTOSIS),
        may_be_external=False,
    )
    yield Rule("shaft", Comparison.SHAFT_RISE, policy.shaft, shaft, is_shaft_evidence=True)
    yield Rule("band", Comparison.BAND_RISE, policy.band, BANDS)
    yield Rule("impacts", Comparison.IMPACT_RISE, policy.impacts, [KURTOSIS], may_be_external=False)
    yield Rule("overall", Comparison.RISE, policy.overall, [RMS])
    yield Rule("severe", Comparison.BROADBAND_RISE, policy.severe, [RMS])
    yield Rule("fall", Comparison.FALL, policy.fall, broadband)
    yield Rule("intermittent", Comparison.INTERMITTENCE, policy.intermittent)
    yield Rule("spectrum_shape", Comparison.SHAPE_CHANGE, policy.spectrum_shape)
    for index, indicator in enumerate(indicators, STANDARD_LEVEL_COUNT):
        if indicator.rise_limit != Limit():
            yield Rule(indicator.name, Comparison.RISE, indicator.rise_limit, [index])


def _iter_absolute_rules(
    limits: Limits, iso_class: str | None, indicators: tuple[Indicator, ...], policy: Policy
) -> Iterator[Rule]:
    def build_fixed_rule(
        name: str,
        index: int,
        watch: float | None,
        alarm: float | None,
        is_shaft_level: bool = False,
    ) -> Rule:
        alarm = alarm or inf
        urgent = policy.fixed_urgent_factor * alarm
        return Rule(
            name,
            Comparison.VALUE,
            Limit(watch or inf, alarm, urgent, policy.fixed_clear_fraction),
            [index],
            min_quality=SignalQuality.LOWER_BOUND,
            uses_sensitivity=False,
            is_shaft_evidence=is_shaft_level,
        )

    watch, alarm = get_velocity_limits(limits, iso_class)
    if watch or alarm:
        yield build_fixed_rule("velocity_limit", VELOCITY_VALUE, watch, alarm, is_shaft_level=True)
    elif iso_class != "none":
        watch = policy.high_velocity
        yield build_fixed_rule("high_velocity", VELOCITY_VALUE, watch, None, is_shaft_level=True)
    index, watch, alarm = DISPLACEMENT_VALUE, limits.displacement_watch, limits.displacement_alarm
    if not (watch or alarm):
        index, (_, watch, alarm) = SCALED_DISPLACEMENT_VALUE, DISPLACEMENT_BOUNDARIES
    yield build_fixed_rule("displacement_limit", index, watch, alarm, is_shaft_level=True)
    if limits.rms_watch or limits.rms_alarm:
        yield build_fixed_rule("rms_limit", RMS_VALUE, limits.rms_watch, limits.rms_alarm)
    else:
        yield Rule(
            "high_acceleration", Comparison.VALUE, policy.high_acceleration, [BROADBAND_VALUE]
        )
    origin = policy.normal_kurtosis
    yield Rule("high_kurtosis", Comparison.VALUE, policy.high_kurtosis, [KURTOSIS_VALUE], origin)
    yield _build_temperature_rule(limits, policy)
    yield Rule("heating", Comparison.ABOVE_REFERENCE, policy.heating, [TEMPERATURE_VALUE])
    yield Rule("defect", Comparison.DEFECT, Limit(watch=1), uses_sensitivity=False)
    for index, indicator in enumerate(indicators, STANDARD_VALUE_COUNT):
        if indicator.limit != Limit():
            name = f"{indicator.name}_limit"
            yield Rule(name, Comparison.VALUE, indicator.limit, [index], uses_sensitivity=False)


def _build_temperature_rule(limits: Limits, policy: Policy) -> Rule:
    """Return a rule that applies in every state, because a seized bearing is hot and stopped.

    A limit that the plant file omits keeps its default distance from the other.
    """
    default, watch, alarm = policy.temperature, limits.temperature_watch, limits.temperature_alarm
    distance = default.alarm - default.watch
    if watch is None:
        watch = default.watch if alarm is None else alarm - distance
    if alarm is None:
        alarm = max(default.alarm, watch + distance)
    return Rule(
        "temperature_limit",
        Comparison.VALUE,
        Limit(watch, alarm, alarm + default.urgent - default.alarm, default.clear_fraction),
        [TEMPERATURE_VALUE],
        origin=watch - policy.temperature_range,
        min_quality=SignalQuality.UNUSABLE,
        max_unconfirmed=policy.max_probe_temperature,
        uses_sensitivity=False,
    )
