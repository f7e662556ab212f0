"""The compiled step: limits, persistence and trend for one record.

It updates the arrays of a sensor and a track in place, and creates no Python object. `Evaluator`
prepares its inputs and describes its results. tests/support/naive_step.py is its plain twin.
"""

from typing import Any

import msgspec
import numpy as np
from numba import njit
from numpy.typing import NDArray

from judder.pipeline.extract.context import NO_VOTE
from judder.pipeline.extract.indicators import ORDER_2, ORDER_3, VELOCITY
from judder.pipeline.limits.comparison import RISE, compare_levels, measure_relative_rule
from judder.pipeline.limits.grading import ALARM, OK, WATCH, WATCH_SEVERITY, grade_value
from judder.pipeline.limits.rules import Comparison, SignalQuality
from judder.pipeline.persistence.debounce import debounce_by_cut, debounce_by_time
from judder.pipeline.persistence.smoothing import (
    MAX_WINDOW,
    compute_lower_median,
    get_window_length,
    push_value,
)
from judder.pipeline.persistence.trend import NO_TREND, update_trend
from judder.pipeline.policy import Policy
from judder.records.times import DAY
from judder_models.arrays import FloatArray

# The scalars of one record. Times are in ns.
STEP_INPUT = np.dtype(
    [
        ("time", "i8"),
        ("duration", "i8"),  # of operation that the record represents
        ("median_gap", "i8"),  # between the records of its stream
        ("burst_pause", "i8"),  # between short bursts, or 0
        ("burst_length", "i8"),
        ("sensor_age", "i8"),
        ("cut_number", "i8"),  # or NO_VOTE
        ("quality", "i8"),  # a SignalQuality
        ("sensitivity", "f8"),  # the sensor's factor on limits
        ("defect", "f8"),  # 1 if one is named, 0 if none is, NaN if none can be
        ("skips_components", "?"),  # the history of the additional levels stays as it is
        # The comparison with the baseline.
        ("has_baseline", "?"),
        ("allows_external_causes", "?"),
        ("is_speed_varying", "?"),
        ("can_know_speed", "?"),  # from the record's `rpm` or from the baseline's tones
        ("has_knock", "?"),  # and is otherwise normal
        ("unverified_tone", "f8"),  # its strongest, in Hz, if its speed may be a neighbour's; or 0
        ("baseline_span", "i8"),
        ("high_band_edge", "f8"),  # `high_frequency` divided by the width of a band
        ("factor", "f8"),  # on relative limits
        ("uncertainty", "f8"),  # dB by which each deviation is reduced
        ("sampling_margin", "f8"),  # dB
        ("immaturity", "f8"),  # 1 for a new baseline, and 0 for a representative one
        ("min_shaft_level", "f8"),  # dB of the lowest velocity that can be a fault
        ("danger_ratio", "f8"),
    ],
    align=True,
)


def compile_policy(policy: Policy) -> NDArray[Any]:
    """Return the numbers of `policy` as a structured array with one element."""
    fields = msgspec.structs.asdict(policy) | {
        "band_watch": policy.band.watch,
        "band_alarm": policy.band.alarm,
        "shaft_watch": policy.shaft.watch,
        "impacts_watch": policy.impacts.watch,
    }
    integers = {field.name for field in msgspec.structs.fields(Policy) if field.type is int}
    numbers = {name: value for name, value in fields.items() if isinstance(value, int | float)}
    dtype: list[Any] = [(name, "i8" if name in integers else "f8") for name in numbers]
    dtype.append(("trend_spans", "i8", (len(policy.trend_spans), 2)))
    return np.array([(*numbers.values(), policy.trend_spans)], dtype)


@njit(cache=True, nogil=True)
def run_step(
    inputs: Any,
    policies: Any,
    rules: Any,
    values: FloatArray,
    measured: FloatArray,
    expected: FloatArray,
    extents: FloatArray,
    absolute_states: Any,
    track_states: Any,
    indicators: Any,
    tracks: Any,
    deviations: FloatArray,
    summaries: Any,
) -> tuple[float, bool, bool, bool, int, float, int, float]:
    """Evaluate one record, in these steps:

    1. Choose how many records a median covers, from the time between them.
    2. Apply each absolute rule to `values`, and debounce its condition in `absolute_states`.
    3. Compare the `measured` levels with the `expected` ones, into `deviations` and `summaries`.
    4. Apply the relative rules, and debounce their condition, the last of `track_states`.
    5. Update the trend.

    Return the first fields of an `Evaluation`, with NaN for a severity that does not apply.
    """
    record, policy, track, summary = inputs[0], policies[0], tracks[0], summaries[0]
    window = _select_window(track, record, policy)
    severity, is_shaft_raised, is_confirmed = _apply_absolute_rules(
        rules, values, absolute_states, window, record, policy
    )
    raised, record_excess, direction, rate = OK, -np.inf, NO_TREND, 0.0
    if record.has_baseline:
        compare_levels(
            measured, expected, extents, indicators, track, window, record, policy,
            deviations, summary,
        )  # fmt: skip
        record_excess = summary.record_excess
        state = track_states[len(track_states) - 1]
        relative_severity, raised, is_shaft_risen = _apply_relative_rules(
            rules, expected, deviations[:, : len(measured)], summary, state, indicators, track,
            window, record, policy,
        )  # fmt: skip
        severity = np.fmax(severity, relative_severity)
        is_shaft_raised |= is_shaft_risen
        if record.quality == SignalQuality.VALID:
            level = summary.max_rise
            if is_shaft_raised or not summary.has_bands:
                level = max(level, deviations[RISE, VELOCITY])
            direction, rate = update_trend(
                track.trend_lines, level, record.duration, record.defect > 0, policy
            )
    is_active = False
    for states in (absolute_states, track_states):
        for index in range(len(states)):
            is_active |= states[index].level > OK
    return (
        severity, is_active, is_shaft_raised, is_confirmed, raised, record_excess, direction, rate
    )  # fmt: skip


@njit(cache=True, nogil=True)
def _select_window(track: Any, record: Any, policy: Any) -> int:
    """Return how many records a median covers. The records of a cut vote instead.

    A standby machine may run much more rarely than its sensor sends, so the gaps between the
    track's running records count too. Two long gaps among the last four make them typical.
    """
    times = track.recent_times
    if record.quality != SignalQuality.UNUSABLE:
        push_value(times, record.time)
    if record.cut_number != NO_VOTE:
        return 1
    longest = second_longest = 0
    for index in range(1, MAX_WINDOW):
        gap = times[index - 1] - times[index] if times[index] else 0
        longest, second_longest = max(longest, gap), max(second_longest, min(longest, gap))
    interval = max(record.duration, 0 if record.burst_pause else second_longest)
    return get_window_length(interval, policy.max_confirmation_time)


@njit(cache=True, nogil=True)
def _apply_absolute_rules(
    rules: Any, values: FloatArray, states: Any, window: int, record: Any, policy: Any
) -> tuple[float, bool, bool]:
    """Return the severity, whether the velocity is raised, and whether any median is complete."""
    max_severity, is_shaft_raised, is_confirmed = np.nan, False, False
    scratch = np.empty(MAX_WINDOW)
    for index in range(len(rules)):
        rule = rules[index]
        if rule.comparison > Comparison.DEFECT:
            break
        state, value = states[index], np.nan
        if rule.comparison == Comparison.DEFECT:
            value = record.defect
        elif rule.indicator < len(values):
            value = values[rule.indicator]
        if np.isnan(value) or record.quality < rule.min_quality:
            continue  # the record says nothing, so the condition stays
        is_stale = record.time - state.updated_at > policy.max_record_age
        if is_stale and rule.comparison == Comparison.VALUE:
            state.value_count = 0
        push_value(state.recent_values, value)
        state.value_count += 1
        count = min(window, state.value_count)
        state.value = compute_lower_median(state.recent_values, count, scratch)

        graded = state.value - rule.origin
        if rule.comparison == Comparison.ABOVE_REFERENCE:
            graded = _follow_reference(state, rule.watch, record, policy)
        if rule.uses_sensitivity:
            graded /= record.sensitivity
        watch = max(rule.watch, state.accepted_value)
        severity, raised, sustained = grade_value(
            graded, watch, rule.alarm, rule.urgent, rule.clear_fraction
        )
        if severity > 0 and (record.quality != SignalQuality.UNUSABLE or sustained):
            max_severity = np.fmax(max_severity, severity)
        is_shaft_raised |= rule.is_shaft_evidence and sustained > OK
        is_confirmed |= count > window // 2
        rule_index = rule.rule_index if sustained else -1
        if rule.comparison == Comparison.DEFECT and not value:  # it keeps the reason that it has
            raised, rule_index = OK, -1
        if count <= window // 2 and state.value > rule.max_unconfirmed:
            raised = OK
        finding = severity, raised, sustained, rule_index, 0
        _debounce(state, finding, count, window, record.sensor_age, record, policy)
    return max_severity, is_shaft_raised, is_confirmed


@njit(cache=True, nogil=True)
def _follow_reference(state: Any, watch: float, record: Any, policy: Any) -> float:
    """Return the value above its reference. Below `watch`, the reference follows the seasons."""
    state.reference_time += record.duration
    is_learning = (
        state.reference_time <= policy.reference_temperature_time
        or state.value_count <= MAX_WINDOW // 2 + 1
    )
    if state.reference_time == record.duration or (is_learning and state.value > state.reference):
        state.reference = state.value
    rise = state.value - state.reference
    if 0 < rise < watch:
        state.reference += min(rise, policy.seasonal_drift * record.duration / DAY)
    return float(rise)


@njit(cache=True, nogil=True)
def _apply_relative_rules(
    rules: Any,
    expected: FloatArray,
    deviations: FloatArray,
    summary: Any,
    state: Any,
    indicators: Any,
    track: Any,
    window: int,
    record: Any,
    policy: Any,
) -> tuple[float, int, bool]:
    """Debounce the worst finding. Return its severity and level, and whether the shaft's rose."""
    max_severity, max_raised, max_sustained, hold_time = 0.0, OK, OK, 0
    leading_rank, leading_rule, is_shaft_raised = 0, -1, False
    for index in range(len(rules)):
        rule = rules[index]
        if rule.comparison <= Comparison.DEFECT or rule.indicator >= deviations.shape[1]:
            continue
        value = measure_relative_rule(
            rule, expected, deviations, summary, track, int(state.level), record, policy
        )
        if not value > 0:
            continue
        severity, raised, sustained = grade_value(
            value / record.factor, rule.watch, rule.alarm, rule.urgent, rule.clear_fraction
        )
        # Where one record decides, its impacts may be a knock although the window cannot show it.
        may_be_knock = rule.comparison == Comparison.IMPACT_RISE and window == 1 and not state.level
        is_knock = summary.is_knocking and rule.comparison != Comparison.DEFECT_RISE
        if is_knock and not (track.recent_knocks[1:3].any() or rule.is_shaft_evidence):
            severity, raised = min(severity, np.nextafter(WATCH_SEVERITY, 0)), OK
        elif is_knock or may_be_knock or (rule.may_be_external and summary.is_external):
            severity, raised = min(severity, WATCH_SEVERITY), min(raised, WATCH)
            # Misalignment and looseness can leave 1× unchanged. Only a search of the fine spectrum
            # tells their harmonics from a neighbour's tones.
            is_harmonic = ORDER_2 <= rule.indicator <= ORDER_3 and not summary.is_speed_unverified
            is_shaft_raised |= is_harmonic and raised > OK
        elif rule.is_shaft_evidence and raised:
            is_shaft_raised = True
        rank = (ALARM + 1) * min(raised, ALARM) + min(sustained, ALARM)
        if rank > leading_rank:
            leading_rank, leading_rule = rank, rule.rule_index
        if raised >= ALARM:
            hold_time = max(hold_time, rule.hold_time)
        max_severity = max(max_severity, severity)
        max_raised, max_sustained = max(max_raised, raised), max(max_sustained, sustained)

    if max_raised:
        for index in range(deviations.shape[1]):
            indicators[index].flagged = deviations[RISE, index]
        track.flagged_danger_ratio = summary.danger_ratio
    finding = max_severity, max_raised, max_sustained, leading_rule, hold_time
    _debounce(state, finding, track.comparison_count, window, record.baseline_span, record, policy)
    return max_severity, max_raised, is_shaft_raised


@njit(cache=True, nogil=True)
def _debounce(
    state: Any,
    finding: tuple[float, int, int, int, int],
    record_count: int,
    window: int,
    span: int,
    record: Any,
    policy: Any,
) -> None:
    """Update a condition with a finding from the median of `record_count` of `window` records."""
    severity, raised, sustained, rule_index, hold_time = finding
    if record.quality == SignalQuality.LOWER_BOUND and sustained < state.level:
        return
    state.updated_at, state.severity = record.time, severity
    state.sustained_level, state.rule_index = sustained, rule_index
    if record.cut_number != NO_VOTE:
        debounce_by_cut(state, raised, record, policy)
        return
    if raised and record_count <= window // 2:
        # A first record, or the first after a repair, has no past to be confirmed against. It
        # raises no alarm, but it must not pass as `ok`.
        raised, span = WATCH, 0
    debounce_by_time(state, raised, hold_time, window, span, record, policy)
