"""The limits of a metric in the metric's own unit, for the lines of a trend chart.

They are read from the pipeline's table of rules. A rule that discounts a broadband change is drawn
without that discount.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from judder.pipeline.admission.streams import LEVEL_UNITS
from judder.pipeline.baseline.files import read_baselines
from judder.pipeline.baseline.margins import is_robust
from judder.pipeline.baseline.model import (
    MEAN,
    UPPER_EXTENT,
    Baseline,
    Maturity,
    OperatingPoint,
    get_prior_surface,
)
from judder.pipeline.evaluation import compute_min_shaft_level
from judder.pipeline.extract import indicators as indices
from judder.pipeline.extract.component_indicators import select_indicators
from judder.pipeline.extract.displacement import find_zone_speed
from judder.pipeline.extract.indicators import ADDITIONAL_INDICATORS, IndicatorSet
from judder.pipeline.extract.overall_values import OVERALL_INDICATORS
from judder.pipeline.limits.grading import ALARM_SEVERITY, WATCH_SEVERITY
from judder.pipeline.limits.iso import get_iso_class
from judder.pipeline.limits.rules import Comparison, Rule, RuleTable, build_rule_table
from judder.pipeline.output.learned_limits import NO_LEARNED_LIMITS, LearnedLimits
from judder.pipeline.policy import POLICY, Limit
from judder.records.machine_settings import Limits, MachineSettings
from judder.records.model_file import ModelFile
from judder.storage.influx.scoring_context import ScoringContext
from judder_models.arrays import FloatArray
from judder_models.health import surface

LimitLevel = Literal["baseline", "watch", "alarm"]
# `custom` is the plant file's, `learned` follows tool changes, and `accepted` a false alarm.
LimitSource = Literal["ISO", "custom", "default", "baseline", "learned", "accepted"]
_VALUE_INDICES = {
    "velocity_rms": (indices.VELOCITY_VALUE,),
    "rms": (indices.RMS_VALUE,),
    "temperature": (indices.TEMPERATURE_VALUE,),
    "displacement_pp": (indices.DISPLACEMENT_VALUE, indices.SCALED_DISPLACEMENT_VALUE),
}
_LEVEL_INDICES = {
    "rms": indices.RMS,
    "kurtosis": indices.KURTOSIS,
    "velocity_rms": indices.VELOCITY,
    "order_1": indices.ORDER_1,
    "order_2": indices.ORDER_2,
    "order_3": indices.ORDER_3,
}
_DRAWN_COMPARISONS = (Comparison.RISE, Comparison.SHAFT_RISE, Comparison.IMPACT_RISE)


class LimitLine(NamedTuple):
    """A horizontal line of a chart. The level `baseline` is the metric's expected value."""

    level: LimitLevel
    value: float
    source: LimitSource | None = None
    is_relative: bool = False  # whether it follows from the baseline


class _Level(NamedTuple):
    """A metric as one of a baseline's levels."""

    column: int
    rule: Rule | None
    negligible_amplitude: float = 0.0


def list_limit_lines(
    settings: MachineSettings,
    sensor: str,
    metric: str,
    context: ScoringContext,
    model: ModelFile | None,
    learned: LearnedLimits = NO_LEARNED_LIMITS,
) -> list[LimitLine]:
    """Return the lines of ``metric`` at the operating point of ``context``.

    ``model`` is the baseline or health model that ``context`` names. A relative limit is omitted if
    an absolute one of the same level is lower.
    """
    limits = settings.get_limits(sensor)
    factor = POLICY.sensitivity[settings.get_sensitivity(sensor)]
    if metric == "severity":
        return [LimitLine("watch", WATCH_SEVERITY), LimitLine("alarm", ALARM_SEVERITY)]
    if metric == "wear":
        return _list_wear_lines(limits, factor, learned, context.regime)
    indicators = select_indicators(settings, sensor, ADDITIONAL_INDICATORS)
    is_cutting = context.is_cutting or settings.kind == "cutting"
    profile = POLICY.machining if is_cutting else POLICY.continuous
    table = build_rule_table(limits, get_iso_class(settings, sensor), indicators, profile, POLICY)
    shaft_rpm, _ = find_zone_speed(settings, sensor, context.rpm or settings.rpm)
    lines = [*_iter_absolute_lines(table, indicators, metric, shaft_rpm, learned)]

    relative_lines: list[LimitLine] = []
    if metric == "temperature" and (reference := learned.reference_temperature) is not None:
        relative_lines = [
            LimitLine(level, reference + rise * factor, "baseline", is_relative=True)
            for level, rise in _list_thresholds(POLICY.heating)
        ]
    elif model and (baseline := select_baseline(model, sensor, context)):
        level = _find_level(table, indicators, metric, baseline.point)
        if level is not None:
            relative_lines = [*_iter_relative_lines(level, baseline, context, factor, learned)]
    absolute_values = {line.level: line.value for line in lines}
    return lines + [
        line for line in relative_lines if line.value < absolute_values.get(line.level, math.inf)
    ]


def select_baseline(model: ModelFile, sensor: str, context: ScoringContext) -> Baseline | None:
    """Return the baseline of ``model`` for the sensor and regime, at the nearest speed."""
    return min(
        (item for item in read_baselines(model) if item.point.regime == context.regime),
        key=lambda item: (item.sensor != sensor, abs(_compute_speed(item, context))),
        default=None,
    )


def _list_thresholds(limit: Limit) -> list[tuple[LimitLevel, float]]:
    thresholds: list[tuple[LimitLevel, float]] = [("watch", limit.watch), ("alarm", limit.alarm)]
    return [(level, value) for level, value in thresholds if value < math.inf]


def _list_wear_lines(
    limits: Limits, factor: float, learned: LearnedLimits, regime: str | None
) -> list[LimitLine]:
    basis = learned.get_wear_basis(regime, POLICY)
    source: LimitSource = "learned" if basis.is_learned else "default"
    if limits.wear_watch or limits.wear_alarm:
        source = "custom"
    elif basis.accepted_wear:
        source = "accepted"
    limit = basis.compute_limit(limits, factor, POLICY.cuts)
    return [LimitLine(level, value, source) for level, value in _list_thresholds(limit)]


def _iter_absolute_lines(
    table: RuleTable,
    indicators: IndicatorSet,
    metric: str,
    shaft_rpm: float | None,
    learned: LearnedLimits,
) -> Iterator[LimitLine]:
    value_indices = _VALUE_INDICES.get(metric, ())
    if metric in indicators.names:
        value_indices = (indices.STANDARD_VALUE_COUNT + indicators.names.index(metric),)
    for rule in table.rules:
        if rule.comparison != Comparison.VALUE or rule.indicators[0] not in value_indices:
            continue
        for level, value in _list_thresholds(rule.limit):
            if rule.indicators[0] == indices.SCALED_DISPLACEMENT_VALUE:
                if shaft_rpm:
                    yield LimitLine(level, value / math.sqrt(shaft_rpm), "ISO")
            elif rule.name == "high_velocity" and learned.accepted_velocity > value:
                yield LimitLine(level, learned.accepted_velocity, "accepted")
            else:
                yield LimitLine(level, value, _get_source(rule, level, table.limits))


def _get_source(rule: Rule, level: LimitLevel, limits: Limits) -> LimitSource:
    match rule.name:
        case "high_velocity":
            return "default"
        case "velocity_limit" if getattr(limits, f"velocity_{level}") is None:
            return "ISO"
        case "temperature_limit" if getattr(limits, f"temperature_{level}") is None:
            return "default"
    return "custom"


def _find_level(
    table: RuleTable, indicators: IndicatorSet, metric: str, point: OperatingPoint
) -> _Level | None:
    """Return the level that ``metric`` is in a baseline at ``point``, if it is one."""
    index = _LEVEL_INDICES.get(metric)
    if not point.window:  # overall values have their main level in the column of the RMS
        if point.unit == LEVEL_UNITS.get(metric):
            index = indices.RMS
        indicators, metric = OVERALL_INDICATORS, metric.removesuffix("_pp")
    if index is not None:
        rules = (rule for rule in table.rules if rule.comparison in _DRAWN_COMPARISONS)
        return _Level(index, next((rule for rule in rules if index in rule.indicators), None))
    for key, indicator in zip(indicators.keys, indicators, strict=True):
        if indicator.name == metric and key in point.indicators:
            return _Level(
                indices.STANDARD_LEVEL_COUNT + point.indicators.index(key),
                Rule(metric, Comparison.RISE, indicator.rise_limit),
                indicator.negligible_amplitude * (point.unit != "raw"),
            )
    return None


def _iter_relative_lines(
    level: _Level,
    baseline: Baseline,
    context: ScoringContext,
    factor: float,
    learned: LearnedLimits,
) -> Iterator[LimitLine]:
    """Yield the expected value and the limits against it, unless the level was not learned."""
    (column, rule, negligible_amplitude), expected = level, _predict_levels(baseline, context)
    if baseline.maturity < Maturity.SETTLED and not is_robust(baseline, POLICY):
        factor *= POLICY.provisional_factor
    levels: list[tuple[LimitLevel, float, LimitSource | None]] = [
        ("baseline", expected.item(column), None)
    ]
    if rule:
        accepted_rise = learned.get_accepted_rise(baseline.point, column)
        edge = expected.item(column) + baseline.levels.item(UPPER_EXTENT, column) + accepted_rise
        if rule.comparison == Comparison.SHAFT_RISE:
            is_raw = baseline.point.unit == "raw"
            min_level = compute_min_shaft_level(
                -math.inf if is_raw else 20 * math.log10(POLICY.min_fault_velocity),
                baseline.reach[1],
                _compute_speed(baseline, context),
            )
            floor = max(min_level, expected.item(indices.VELOCITY))
            edge = max(edge, floor - rule.limit.watch * factor)
        source: LimitSource = "accepted" if accepted_rise else "baseline"
        levels += [
            (name, edge + rise * factor, source) for name, rise in _list_thresholds(rule.limit)
        ]
    for name, decibels, line_source in levels:
        power = 10 ** (decibels / 10) - negligible_amplitude**2
        if power > 0:  # false for NaN
            value = power if column == indices.KURTOSIS else math.sqrt(power)
            yield LimitLine(name, value, line_source, is_relative=True)


def _compute_speed(baseline: Baseline, context: ScoringContext) -> float:
    """Return the logarithm of the speed's ratio to the reference, or 0 if either is unknown."""
    return math.log(context.rpm / baseline.point.rpm) if context.rpm and baseline.point.rpm else 0.0


def _predict_levels(baseline: Baseline, context: ScoringContext) -> FloatArray:
    """Return the expected level of each column in dB, at the speed and load of ``context``."""
    speed, load = _compute_speed(baseline, context), 0.0
    if baseline.load and context.load is not None:
        load = (context.load - baseline.load[0]) / baseline.load[1]
    levels: FloatArray = baseline.levels[MEAN]
    if baseline.surface is None and abs(speed) <= POLICY.speed_tolerance:
        return levels
    fitted = baseline.surface or get_prior_surface(baseline.point.level_count)
    shifts, _ = surface.predict(fitted.coefficients, fitted.covariance, speed, load)
    return levels + shifts[: len(levels)]
