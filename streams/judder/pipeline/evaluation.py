"""Runs the compiled step on one record, and gives the conditions that it raised their reasons."""

import math

import msgspec
import numpy as np

from judder.pipeline.baseline.margins import compute_margins, is_robust
from judder.pipeline.baseline.model import SPEED_SLOPE_DB, Maturity
from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.compilation import jitable
from judder.pipeline.diagnosis.defects import Diagnosis
from judder.pipeline.extract.indicators import RMS, Indicator
from judder.pipeline.extract.observation import Observation
from judder.pipeline.limits.comparison import EXCESS, RISE, SUMMARY
from judder.pipeline.limits.disturbances import find_unverified_tone, has_knock
from judder.pipeline.limits.grading import ALARM, OK
from judder.pipeline.limits.iso import get_iso_class
from judder.pipeline.limits.reasons import (
    format_absolute_reason,
    format_defect,
    format_relative_reason,
    format_trend,
)
from judder.pipeline.limits.rules import (
    BASELINE,
    Comparison,
    RuleTable,
    SignalQuality,
    build_rule_table,
)
from judder.pipeline.persistence.conditions import ActiveCondition, ConditionSet
from judder.pipeline.persistence.trend import DIRECTIONS
from judder.pipeline.policy import Policy, Profile
from judder.pipeline.state import SensorState, Track
from judder.pipeline.step import STEP_INPUT, compile_policy, run_step
from judder.records.literals import TrendDirection
from judder.records.machine_settings import Limits
from judder.records.results import BAND_COUNT
from judder_models.arrays import FloatArray

_MAX_CACHED_TABLES = 4096
_NO_LEVELS: FloatArray = np.zeros(0)
_NO_EXTENTS: FloatArray = np.zeros((3, 0))
_NO_COMPARISON = (False,) * 5 + (0,) * 9  # the fields of STEP_INPUT from `has_baseline` on
# A lookup in an enum costs as much as a call.
_LOWER_BOUND, _VALID = SignalQuality.LOWER_BOUND, SignalQuality.VALID
_EVALUATING, _SCORING, _SETTLED = Maturity.EVALUATING, Maturity.SCORING, Maturity.SETTLED


class Evaluation(msgspec.Struct, gc=False):
    """What the limits and persistence stages found in one record."""

    severity: float | None
    is_shaft_raised: bool  # the velocity is above a limit, or has risen against the baseline
    is_confirmed: bool  # an absolute rule had enough records for its median
    raised_level: int  # by the relative rules, before debouncing
    record_excess: float  # dB: the largest excess of this record alone; -inf without a comparison
    trend: TrendDirection | None
    trend_rate: float | None  # dB a day
    is_compared: bool  # with a baseline, which may be too new to give `ok`
    is_evaluated: bool  # by a baseline that is mature enough to give `ok`
    factor: float  # on the relative limits
    rises: FloatArray  # dB, the median of each level; valid until the next record is evaluated


class Evaluator:
    """Applies the rules of one policy. It reuses its buffers, so it serves one thread."""

    def __init__(self, policy: Policy, applies_rules: bool = True) -> None:
        self._applies_rules = applies_rules
        self._policy, self._compiled_policy = policy, compile_policy(policy)
        self._tables: dict[
            tuple[Limits, str | None, tuple[Indicator, ...], Profile], RuleTable
        ] = {}
        self.step_input, self._summary = np.zeros(1, STEP_INPUT), np.zeros(1, SUMMARY)
        self._deviations = np.zeros((3, 0))
        self._rises = self._deviations[RISE]

    def get_rule_table(self, observation: Observation) -> RuleTable:
        """Return the rules for the sensor of `observation`."""
        settings = observation.settings
        limits = settings.limits
        if settings.sensors:
            limits = settings.get_limits(observation.record.sensor)
        iso_class = get_iso_class(settings, observation.record.sensor)
        key = limits, iso_class, observation.indicators, observation.profile
        table = self._tables.get(key)
        if table is None:
            if len(self._tables) >= _MAX_CACHED_TABLES:
                self._tables.clear()
            table = build_rule_table(*key, self._policy)
            if not self._applies_rules:
                table = msgspec.structs.replace(table, compiled=table.compiled[:0])
            self._tables[key] = table
        return table

    def evaluate(
        self,
        observation: Observation,
        table: RuleTable,
        sensor: SensorState,
        track: Track,
        quality: SignalQuality,
        prediction: Prediction | None,
        diagnosis: Diagnosis,
    ) -> Evaluation:
        """Update the conditions of `sensor` and `track` with one record."""
        record, settings, cadence = observation.record, observation.settings, observation.cadence
        features, policy = observation.features, self._policy
        absolute = track.conditions
        if not observation.profile.has_conditions_per_regime:
            absolute = sensor.conditions
            if absolute.names != table.sensor_conditions:
                absolute.set_names(table.sensor_conditions)
        if track.conditions.names != table.track_conditions:
            track.conditions.set_names(table.track_conditions)
        sensitivity = policy.sensitivity[
            settings.get_sensitivity(record.sensor) if settings.sensors else settings.sensitivity
        ]

        if quality and len(sensor.tracks) > 1:
            _merge_running_times(observation, sensor, track)

        factor, is_evaluated = sensitivity, False
        measured, expected, extents = _NO_LEVELS, _NO_LEVELS, _NO_EXTENTS
        comparison: tuple[float, ...] = _NO_COMPARISON
        if prediction and quality:
            baseline = prediction.baseline
            is_evaluated = baseline.maturity >= _EVALUATING
            is_early = baseline.last - baseline.first >= observation.profile.early_evaluation_span
            if is_evaluated or (is_early and settings.baseline is None):
                if baseline.maturity < _SETTLED and not (
                    track.model_id or is_robust(baseline, policy)
                ):
                    factor *= policy.provisional_factor
                measured, expected, extents = (
                    prediction.measured,
                    prediction.expected,
                    baseline.levels,
                )
                if quality is _LOWER_BOUND:  # clipping spreads into every band
                    measured = np.where(np.arange(len(measured)) == RMS, measured, np.nan)
                comparison = self._prepare_comparison(
                    observation, track, quality, prediction, factor
                )
        if len(measured) > len(self._rises):
            self._deviations = np.zeros((3, len(measured)))
            self._rises = self._deviations[RISE]

        self.step_input[0] = (
            record.time,
            observation.duration,
            cadence.median_gap or 0,
            cadence.burst_pause if cadence.has_short_bursts else 0,
            cadence.burst_length,
            record.time - sensor.first_time,
            observation.context.vote_number,
            quality,
            sensitivity,
            diagnosis.defect_indicator,
            observation.skips_components,
            *comparison,
        )
        severity, is_active, is_shaft_raised, is_confirmed, raised, excess, trend, rate = run_step(
            self.step_input, self._compiled_policy, table.compiled, features.values,
            measured, expected, extents, absolute.states, track.conditions.states,
            track.history.indicators, track.history.track, self._deviations, self._summary,
        )  # fmt: skip
        evaluation = Evaluation(
            None if severity != severity else severity, is_shaft_raised, is_confirmed, raised,
            excess, DIRECTIONS[trend], rate if trend else None,
            comparison is not _NO_COMPARISON, is_evaluated, factor, self._rises,
        )  # fmt: skip
        if is_active or sensor.conditions.active or track.conditions.active:
            for conditions in (sensor.conditions, track.conditions):
                self._describe(
                    conditions, observation, table, quality, prediction, diagnosis, evaluation
                )
        return evaluation

    def _prepare_comparison(
        self,
        observation: Observation,
        track: Track,
        quality: SignalQuality,
        prediction: Prediction,
        factor: float,
    ) -> tuple[float, ...]:
        """Return the fields of STEP_INPUT from `has_baseline` on."""
        policy, baseline, rpm = self._policy, prediction.baseline, observation.measured_rpm
        # At an unfamiliar speed or load, the baseline's uncertainty delays an alarm, but it must
        # never clear one.
        uncertainty = 0.0
        if prediction.error and track.conditions.get_level(BASELINE) < ALARM:
            uncertainty = compute_uncertainty(prediction.error, policy)
        sampling_margin = immaturity = 0.0
        if baseline.maturity < _SCORING:
            sampling_margin, immaturity = compute_margins(baseline.windows, baseline.span, policy)
        min_shaft_level = compute_min_shaft_level(
            get_min_shaft_level(observation), baseline.reach[1], prediction.speed
        )
        unverified_tone, history = 0.0, track.history
        if observation.is_rpm_estimated:
            unverified_tone, history.neighbour_tone = find_unverified_tone(
                observation, prediction, history.neighbour_tone
            )
        band_width = baseline.point.rate / 2 / BAND_COUNT
        return (
            True,
            observation.profile.allows_external_causes,
            prediction.is_speed_varying,
            bool(rpm) or baseline.tones.item(0) > 0,
            observation.knock_free_kurtosis > 0 and has_knock(observation, prediction),
            unverified_tone,
            baseline.last - baseline.first,
            policy.high_frequency / band_width if band_width else BAND_COUNT,
            factor,
            uncertainty,
            sampling_margin,
            immaturity,
            min_shaft_level,
            prediction.danger_ratio if quality is _VALID else 0.0,
        )

    def _describe(
        self,
        conditions: ConditionSet,
        observation: Observation,
        table: RuleTable,
        quality: SignalQuality,
        prediction: Prediction | None,
        diagnosis: Diagnosis,
        evaluation: Evaluation,
    ) -> None:
        """Bring `conditions.active` up to date with the states that the step has changed."""
        for index, level in enumerate(conditions.states["level"].tolist()):
            name = conditions.names[index]
            if level == OK:
                conditions.active.pop(name, None)
                continue
            state = conditions.states[index]
            if state["updated_at"] != observation.record.time:
                continue
            condition = conditions.active.setdefault(name, ActiveCondition(level))
            condition.level, condition.severity = level, float(state["severity"])
            if quality is _VALID:
                condition.fault, condition.component = diagnosis.fault, diagnosis.component
            # While a level waits to clear, it keeps the reason that raised it.
            is_current = state["sustained_level"] >= min(level, ALARM) or condition.reason is None
            if state["rule_index"] < 0 or not is_current:
                continue
            rule = table.rules[state["rule_index"]]
            if rule.comparison == Comparison.DEFECT:
                if diagnosis.defect:
                    condition.reason = f"signs of {format_defect(diagnosis.defect)}"
            elif name != BASELINE:
                # Another stream of the sensor may have updated it, with a record of the same time.
                index, values = rule.indicators[0], observation.features.values
                if index >= len(values) or math.isnan(values[index]):
                    continue
                condition.reason = format_absolute_reason(
                    rule, state["value"], state["reference"], observation.features, table
                )
            elif prediction and evaluation.is_compared:
                rises, excesses = self._deviations[[RISE, EXCESS]].tolist()
                reason = format_relative_reason(rule, rises, excesses, prediction)
                summary = self._summary[0]  # a named fault is the better explanation
                if rule.may_be_external and summary["is_external"] and not diagnosis.fault:
                    reason += ", as from a neighbour, a load or a speed"
                elif summary["is_knocking"] and level < ALARM and not diagnosis.fault:
                    reason += ", from single knocks"
                condition.reason = reason + (
                    format_trend(evaluation.trend, evaluation.trend_rate)
                    if quality is _VALID
                    else " at least, sensor clipping"
                )


def _merge_running_times(observation: Observation, sensor: SensorState, track: Track) -> None:
    """Give a resumed `track` the times at which its stream ran in other regimes.

    Otherwise a rare regime would pass for a standby machine, on which each record decides alone.
    """
    times, point = track.history.track["recent_times"][0], track.point
    if observation.record.time - times.item(0) <= 1.5 * observation.duration:
        return
    merged = set(times.tolist())
    for other in sensor.tracks:
        if point.can_carry_over(msgspec.structs.replace(other.point, regime=point.regime)):
            merged.update(other.history.track["recent_times"][0].tolist())
    times[:] = (sorted(merged, reverse=True) + [0] * len(times))[: len(times)]


@jitable
def compute_uncertainty(error: float, policy: Policy) -> float:
    """Return the dB by which limits widen for a prediction with the standard `error`."""
    return min(2 * error, policy.max_uncertainty_db)


def get_min_shaft_level(observation: Observation) -> float:
    """Return the lowest velocity that can be a fault, in dB."""
    if observation.features.unit == "raw":
        return -math.inf
    return 20 * math.log10(observation.policy.min_fault_velocity)


@jitable
def compute_min_shaft_level(level: float, top_speed: float, speed: float) -> float:
    """Scale `level` to `speed`. On a variable-speed drive, it applies at the `top_speed`."""
    return level - SPEED_SLOPE_DB * max(top_speed - speed, 0.0)
