"""A plain twin of the compiled step, with lists, `statistics` and the uncompiled rule table.

It covers the limits and the persistence of continuous operation. `record` has the fields of
`STEP_INPUT`, and all levels are in dB.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low

import numpy as np

from judder.pipeline.baseline.model import LOWER_EXTENT, UPPER_EXTENT
from judder.pipeline.extract.indicators import (
    BANDS,
    KURTOSIS,
    MIN_SEGMENT_RMS,
    ORDER_1,
    ORDER_3,
    RMS,
    TONALITY,
    VELOCITY,
)
from judder.pipeline.limits.grading import ALARM, OK, URGENT, WATCH
from judder.pipeline.limits.rules import BASELINE, Comparison, SignalQuality
from judder.records.times import DAY

WINDOW = 5
LEVELS = (WATCH, ALARM, URGENT)


def compute_median(values):
    finite = [value for value in values if math.isfinite(value)]
    return median_low(finite) if finite else math.nan


def sum_decibels(levels):
    return 10 * math.log10(sum(10 ** (level / 10) for level in levels))


def get_level(value, limit, origin=0.0):
    thresholds = {WATCH: limit.watch, ALARM: limit.alarm, URGENT: limit.urgent}
    return max((level for level in LEVELS if value >= thresholds[level] - origin), default=OK)


def get_weight(record, record_count, time):
    return min(1 / record_count, record.duration / time)


@dataclass
class NaiveCondition:
    """One debounced condition."""

    level: int = OK
    exceeded_for: dict = field(default_factory=lambda: dict.fromkeys(LEVELS, 0))
    recovered_durations: list = field(default_factory=list)
    hold_time: int = 0
    watch_cleared_at: int = 0
    updated_at: int = 0

    def update(self, raised, sustained, hold_time, record_count, window, span, record, policy):
        if record.quality == SignalQuality.LOWER_BOUND and sustained < self.level:
            return
        self.updated_at, majority = record.time, window // 2 + 1
        if raised and record_count < majority:
            raised, span = WATCH, 0
        if window == 1:
            span = 0

        for level in LEVELS:
            exceeded = self.exceeded_for[level]
            if raised < level:
                exceeded -= record.duration
            else:
                exceeded += record.duration * (1 if exceeded else majority)
            self.exceeded_for[level] = exceeded = max(0, min(exceeded, policy.raise_time))
            if raised >= level > self.level and exceeded >= min(policy.raise_time, span // 2):
                pause = record.time - self.watch_cleared_at
                if self.level < ALARM:
                    is_recurring = level == WATCH and pause < policy.recurrence_time
                    hold = min(policy.recurrence_factor * pause, policy.recurrence_time)
                    self.hold_time = hold if is_recurring else 0
                self.level = level

        if sustained >= self.level:
            self.recovered_durations = []
            if self.level >= ALARM:
                self.hold_time = max(self.hold_time, hold_time)
            return
        self.recovered_durations.append(record.duration)
        required = max(min(policy.clear_time, span // 2), self.hold_time)
        if len(self.recovered_durations) >= majority and sum(self.recovered_durations) >= required:
            self.watch_cleared_at = record.time if self.level == WATCH else 0
            self.level, self.hold_time = sustained, 0


class NaiveStep:
    """The conditions of one sensor, whose past was normal."""

    def __init__(self, rules, policy):
        self.rules, self.policy = rules, policy
        self.conditions = defaultdict(NaiveCondition)
        self.times, self.values = [], defaultdict(list)
        self.rises = defaultdict(lambda: [0.0] * WINDOW)
        self.danger_ratios = [0.0] * WINDOW
        self.knocks, self.unverified_tones = [False] * WINDOW, [0.0] * WINDOW
        self.reference, self.reference_time = None, 0
        self.excess_before_step, self.step_age = 0.0, 0
        self.creep = self.intermittent_fraction = 0.0

    def run(self, record, values, measured, expected, extents):
        """Evaluate one record, and return the level of each condition that is above `ok`."""
        if record.quality != SignalQuality.UNUSABLE:
            self.times.append(record.time)
        gaps = sorted(later - earlier for earlier, later in pairwise(self.times[-WINDOW:]))
        interval = max([record.duration, *gaps[-2:-1]])
        window = min(self.policy.max_confirmation_time // interval + 1, WINDOW)
        window += window % 2 == 0
        for rule in self.rules:
            if rule.comparison <= Comparison.DEFECT:
                self._apply_absolute_rule(rule, values, window, record)
        if record.has_baseline:
            self._apply_relative_rules(measured, expected, extents, window, record)
        return {name: state.level for name, state in self.conditions.items() if state.level}

    def _apply_absolute_rule(self, rule, values, window, record):
        is_defect = rule.comparison == Comparison.DEFECT
        newest = record.defect if is_defect else values[rule.indicators[0]]
        if math.isnan(newest) or record.quality < rule.min_quality:
            return
        age = record.time - self.conditions[rule.name].updated_at
        if rule.comparison == Comparison.VALUE and age > self.policy.max_record_age:
            self.values[rule.name] = []
        self.values[rule.name].append(newest)
        recent = self.values[rule.name][-window:]
        value = median_low(recent) - rule.origin
        if rule.comparison == Comparison.ABOVE_REFERENCE:
            value = self._subtract_reference(value, rule, record)
        value = max(value, 0) / (record.sensitivity if rule.uses_sensitivity else 1)
        raised = OK if is_defect and not newest else get_level(value, rule.limit, rule.origin)
        if len(recent) <= window // 2 and median_low(recent) > rule.max_unconfirmed:
            raised = OK
        sustained = get_level(value / rule.limit.clear_fraction, rule.limit, rule.origin)
        self.conditions[rule.name].update(
            raised, sustained, 0, len(recent), window, record.sensor_age, record, self.policy
        )

    def _subtract_reference(self, value, rule, record):
        self.reference_time += record.duration
        is_learning = (
            self.reference_time <= self.policy.reference_temperature_time
            or len(self.values[rule.name]) <= 3
        )
        if self.reference is None or (is_learning and value > self.reference):
            self.reference = value
        rise = value - self.reference
        if 0 < rise < rule.limit.watch:
            self.reference += min(rise, self.policy.seasonal_drift * record.duration / DAY)
        return rise

    def _apply_relative_rules(self, measured, expected, extents, window, record):
        policy, condition = self.policy, self.conditions[BASELINE]
        for index, level in enumerate(measured):
            if record.skips_components and index > TONALITY:
                continue
            rise = level - expected[index]
            rise = math.copysign(max(abs(rise) - record.uncertainty, 0), rise)
            self.rises[index].append(float(np.float32(rise)))
        self.danger_ratios.append(float(np.float32(record.danger_ratio)))
        self.knocks.append(record.has_knock)
        self.unverified_tones.append(record.unverified_tone)

        indices = [
            index for index in range(len(measured)) if index not in (MIN_SEGMENT_RMS, TONALITY)
        ]
        medians = {index: compute_median(self.rises[index][-window:]) for index in indices}
        shared_change = min(abs(medians[0]), compute_median(abs(medians[band]) for band in BANDS))
        broadband_margin = min(policy.unseen_broadband_margin_db, np.nan_to_num(shared_change))
        margin = record.immaturity * (policy.unseen_load_margin_db + broadband_margin)
        margin += record.sampling_margin
        rises = defaultdict(float)
        excesses, shortfalls = defaultdict(lambda: -math.inf), defaultdict(lambda: -math.inf)
        for index, rise in medians.items():
            if not math.isnan(rise):
                rises[index] = rise
                excesses[index] = rise - (extents[UPPER_EXTENT, index] + margin)
                shortfalls[index] = -rise - (extents[LOWER_EXTENT, index] + margin)
        broadband = compute_median(excesses[band] for band in BANDS)
        broadband = 0.0 if math.isnan(broadband) else broadband
        max_excess = max(0, *(excesses[i] for i in range(ORDER_3 + 1) if i != KURTOSIS))

        record_excesses = (
            self.rises[index][-1] - extents[UPPER_EXTENT, index] - margin
            for index in range(VELOCITY + 1)
        )
        loud_limit = policy.band.alarm * record.factor
        is_isolated = any(excess >= loud_limit for excess in record_excesses) and (
            max_excess < loud_limit
        )
        weight = get_weight(record, policy.intermittent_record_count, policy.intermittent_time)
        self.intermittent_fraction += weight * (is_isolated - self.intermittent_fraction)
        is_high_frequency_step, is_external = self._classify_change(
            expected, rises, excesses, broadband, max_excess, window, record
        )

        def measure(comparison, index):
            rise, excess = rises[index], excesses[index]
            is_risen = (
                excess + record.immaturity * policy.unseen_load_margin_db >= policy.band.watch
            )
            match comparison:
                case Comparison.RISE:
                    return excess
                case Comparison.BAND_RISE if is_high_frequency_step and is_risen:
                    return rise
                case Comparison.BAND_RISE if condition.level >= ALARM:
                    return excess
                case Comparison.BAND_RISE if condition.level == WATCH:
                    shared = min(broadband, excesses[0])
                    return excess - min(max(shared, 0), policy.load_allowance_db)
                case Comparison.BAND_RISE:
                    return excess - min(max(broadband, 0), policy.load_allowance_db)
                case Comparison.SHAFT_RISE:
                    floor = np.fmax(expected[VELOCITY], record.min_shaft_level)
                    over_floor = expected[index] + rise - floor + policy.shaft.watch * record.factor
                    return np.fmin(excess - max(broadband, 0), over_floor)
                case Comparison.IMPACT_RISE:
                    return excess + min(broadband, 0)
                case Comparison.DEFECT_RISE:
                    return excess if record.defect > 0 else 0
                case Comparison.FALL if self._is_speed_unverified(window):
                    return 0
                case Comparison.FALL if record.immaturity and record.baseline_span < DAY:
                    return shortfalls[index] + min(rises[0], 0)
                case Comparison.FALL:
                    return shortfalls[index]
                case Comparison.BROADBAND_RISE:
                    mean_rise = (median_low(rises[band] for band in BANDS) + rises[RMS]) / 2
                    return min(mean_rise, max_excess + policy.band.watch / 2)
                case Comparison.INTERMITTENCE:
                    return self.intermittent_fraction
                case Comparison.SHAPE_CHANGE:
                    change = max(abs(rises[band]) for band in BANDS) / policy.min_shape_change_db
                    return min(median_low(self.danger_ratios[-window:]), change)

        raised, sustained, hold_time = OK, OK, 0
        for rule in self.rules:
            if rule.comparison > Comparison.DEFECT:
                value = max(measure(rule.comparison, index) for index in rule.indicators)
                level = get_level(value / record.factor, rule.limit)
                may_be_knock = rule.name == "impacts" and window == 1 and not condition.level
                is_knock = median_low(self.knocks[-window:]) and rule.name != "defect_growth"
                if is_knock and not any(self.knocks[-3:-1]) and rule.name != "shaft":
                    level = OK
                elif is_knock or may_be_knock or (is_external and rule.may_be_external):
                    level = min(level, WATCH)
                raised = max(raised, level)
                sustained_value = value / record.factor / rule.limit.clear_fraction
                sustained = max(sustained, get_level(sustained_value, rule.limit))
                hold_time = max(hold_time, rule.limit.hold_time * (level >= ALARM))
        condition.update(
            raised, sustained, hold_time, window, window, record.baseline_span, record, policy
        )

    def _is_speed_unverified(self, window):
        return sum(map(bool, self.unverified_tones[-window:])) >= max(window // 2, 1)

    def _classify_change(self, expected, rises, excesses, broadband, max_excess, window, record):
        """Return whether the change is a high-frequency step, and whether it may be external."""
        policy = self.policy
        load_margin = record.immaturity * policy.unseen_load_margin_db
        step_excess = max(max_excess, *(excesses[band] + load_margin for band in BANDS[1:]))
        if step_excess - self.excess_before_step >= policy.step_db / (2 if self.step_age else 1):
            self.step_age += record.duration
        else:
            weight = get_weight(record, policy.step_record_count, policy.step_time)
            self.excess_before_step += weight * (step_excess - self.excess_before_step)
            self.step_age = 0
        max_creep = self.creep + policy.max_speed_creep_db * record.duration / DAY
        self.creep = max(min(broadband, max_creep), 0)

        def sum_levels(indices):
            return sum_decibels(expected[index] + rises[index] for index in indices)

        recent_tones = [tone for tone in self.unverified_tones[-window:] if tone]
        is_unverified = self._is_speed_unverified(window)
        compared_count = sum(map(bool, self.unverified_tones[-max(window, 2) :]))
        is_fixed = any(
            2
            * sum(
                abs(other / tone - 1) < 2 * policy.tone_tolerance
                for other in self.unverified_tones[-WINDOW:]
            )
            > compared_count
            for tone in recent_tones
        )
        has_impacts = excesses[KURTOSIS] >= policy.impacts.watch / 2
        if (
            is_unverified
            and is_fixed
            and max(excesses[i] for i in range(VELOCITY, ORDER_3 + 1)) > 0
        ):
            return False, not has_impacts

        edge = record.high_band_edge
        stepped_bands = [
            band
            for band in BANDS
            if band + 0.5 >= edge
            and rises[band] >= policy.high_frequency_step_db
            and rises[band] - rises[0] >= policy.high_frequency_contrast_db
            and excesses[band] + load_margin >= policy.band.watch > excesses[0]
        ]
        if self.step_age and stepped_bands:
            high_bands = [
                band
                for band in BANDS
                if band in stepped_bands or (band >= edge and excesses[band] > -math.inf)
            ]
            rise = sum_levels(high_bands) - sum_decibels(expected[high_bands])
            return rise >= policy.high_frequency_step_db, False

        if excesses[ORDER_1] < policy.shaft.watch:
            is_off_shaft = excesses[ORDER_1] > -math.inf
        else:
            order_fraction_db = sum_levels(range(ORDER_1, ORDER_3 + 1)) - sum_levels([VELOCITY])
            has_outgrown_shaft = excesses[VELOCITY] > excesses[ORDER_1] + policy.step_db
            is_off_shaft = has_outgrown_shaft and order_fraction_db < 10 * math.log10(0.5)
        is_neighbour = 0 < self.step_age <= policy.max_external_time and (
            is_off_shaft or is_unverified
        )
        is_speed_creep = (
            not record.can_know_speed
            and broadband > 0
            and max_excess - broadband < policy.shaft.watch
            and broadband - self.creep < policy.band.watch
        )
        is_moderate = broadband < policy.max_external_db
        return False, (is_neighbour or is_speed_creep) and is_moderate and not has_impacts
