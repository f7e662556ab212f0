"""The compiled loop over a batch. Its steps are those of `RecordScorer.score`."""

from typing import Any

import numpy as np
from numba import njit
from numba.typed import List

from judder.pipeline.admission.cadence import advance_cadence
from judder.pipeline.admission.clock import add_live_chunk, compute_delay
from judder.pipeline.baseline.prediction import has_late_levels, predict_record
from judder.pipeline.baseline.sample import add_spectrum, count_record
from judder.pipeline.compilation import jitable
from judder.pipeline.diagnosis.faults.memory import SearchBudget
from judder.pipeline.diagnosis.faults.search import count_revolutions
from judder.pipeline.evaluation import compute_min_shaft_level, compute_uncertainty
from judder.pipeline.extract.component_sampling import is_between_samples
from judder.pipeline.extract.indicators import (
    KURTOSIS,
    STANDARD_LEVEL_COUNT,
    STANDARD_VALUE_COUNT,
    VELOCITY_VALUE,
)
from judder.pipeline.limits.comparison import SUMMARY
from judder.pipeline.operating_state.gate import add_running_record, shows_steady_running
from judder.pipeline.steady.slots import SlotArrays
from judder.pipeline.step import run_step
from judder.records.limits import MAX_CLOCK_LEAD, MAX_SAMPLE_MAGNITUDE
from judder.records.silence import MAX_MISSED_INTERVALS
from judder.records.times import SECOND
from judder_models.arrays import FloatArray

NO_SLOT = NO_ARRIVAL = -1
# One entry of the batch.
RECORD = np.dtype(
    [
        ("series", "i8"),  # numbers the records that differ only in the fields below
        ("row", "i8"),  # in the `FeatureBatch`
        ("time", "i8"),
        ("arrival_time", "i8"),  # or NO_ARRIVAL
        ("rpm", "f8"),  # `Features.rpm`, or 0
        ("load", "f8"),  # or NaN
        ("is_skipped", "?"),  # its component indicators were not measured
    ]
)
# A row's `interval`, `md`, `cv`, `severity` and `trend_rate`, then 1 if it omits its indicators,
# and 1 if a report is due at it.
SCORE_COUNT = 7
_HASH_BUCKET_COUNT = 4096  # a collision between machines only ends a run early

_try_acquire_search = jitable(SearchBudget.try_acquire)


@njit(cache=True)
def create_array_list(arrays: SlotArrays) -> Any:
    """Return a compiled list that holds `arrays`."""
    array_list = List()
    array_list.append(arrays)
    return array_list


@njit(cache=True)
def set_slot_arrays(array_list: Any, slot: int, arrays: SlotArrays) -> None:
    while len(array_list) <= slot:
        array_list.append(arrays)
    array_list[slot] = arrays


@njit(cache=True, nogil=True)
def score_steady_records(
    start: int,
    records: Any,
    slots_by_series: Any,
    scalars: Any,
    levels: FloatArray,
    values: FloatArray,
    tones: FloatArray,
    ar_matrices: FloatArray,
    coarse_power: FloatArray,
    states: Any,
    all_bounds: Any,
    report_times: Any,
    step_inputs: Any,
    array_list: Any,
    policies: Any,
    scores: FloatArray,
) -> int:
    """Score `records` from `start` on, and write their `scores`.

    Return the index of the first record that needs Python, or whose machine has a report due at an
    earlier one. That record has changed no state.
    """
    policy, pending = policies[0], np.empty(1, states.dtype)
    deviations, summaries = np.empty((3, levels.shape[1])), np.zeros(1, SUMMARY)
    has_report_due = np.zeros(_HASH_BUCKET_COUNT, np.bool_)
    for index in range(start, len(records)):
        record = records[index]
        slot, row = slots_by_series[record.series], record.row
        if slot == NO_SLOT:
            return index
        pending[0] = states[slot]
        state, bounds, arrays = pending[0], all_bounds[slot], array_list[slot]
        if has_report_due[bounds.machine_hash % _HASH_BUCKET_COUNT]:
            return index
        features, cadence = scalars[row], state.cadence
        skips_components = bounds.samples_components and is_between_samples(
            record.time, cadence.last_time
        )
        if record.is_skipped and not skips_components:
            return index
        if not (features.peak <= MAX_SAMPLE_MAGNITUDE and _admit_record(record, state, bounds)):
            return index

        level_count = len(arrays.indicator_history)
        rpm = record.rpm if bounds.is_rpm_measured else 0.0
        measured, expected, _, error, speed, _, is_speed_varying, rise, md, cv, danger_ratio = (
            predict_record(
                arrays.predictor, levels[row, :level_count], tones[row], ar_matrices[row], rpm,
                record.load, state.last_speed,
            )
        )  # fmt: skip
        state.last_speed = speed
        if bounds.can_extend and (
            error > policy.familiar_error_db
            or (not skips_components and has_late_levels(measured, expected))
        ):
            return index

        if measured[KURTOSIS] - expected[KURTOSIS] >= policy.impacts_watch:  # it may be a knock
            return index
        if not shows_steady_running(features, rise, bounds.idle_below, policy):
            return index
        add_running_record(state.gate, features.level_db, rise, cadence.time_per_record, policy)

        if values[row, VELOCITY_VALUE] >= bounds.max_velocity:
            return index
        revolutions = count_revolutions(record.rpm, bounds.sample_count, bounds.rate)
        if bounds.is_searched and _try_acquire_search(
            state.budget, record.time, revolutions, features.rms, features.kurtosis, False
        ):
            return index

        sample = state.sample
        if bounds.refit_count and (
            count_record(sample, record.time, cadence.time_per_record) < sample.retained_fraction
            or sample.record_count >= bounds.refit_count
            or sample.running_time >= policy.settling_time
        ):
            return index

        step = step_inputs[slot]
        step.time, step.sensor_age = record.time, record.time - bounds.first_time
        step.duration, step.median_gap = cadence.time_per_record, cadence.median_gap
        step.is_speed_varying, step.danger_ratio = is_speed_varying, danger_ratio
        step.skips_components = skips_components
        step.uncertainty = compute_uncertainty(error, policy)
        step.min_shaft_level = compute_min_shaft_level(
            bounds.min_shaft_level, bounds.top_speed, speed
        )
        value_count = level_count - STANDARD_LEVEL_COUNT + STANDARD_VALUE_COUNT
        is_uneventful, severity, trend_rate = _try_step(
            step_inputs[slot : slot + 1], policies, values[row, :value_count], measured, expected,
            arrays, deviations, summaries, bounds.trend,
        )  # fmt: skip
        if not is_uneventful:
            return index
        states[slot] = state
        if bounds.refit_count:
            add_spectrum(arrays.spectrum_sum, coarse_power[row])
        is_report_due = has_report_due[bounds.machine_hash % _HASH_BUCKET_COUNT] = (
            record.time > report_times[slot, 0] or record.arrival_time > report_times[slot, 1]
        )
        row_scores = (
            cadence.interval / SECOND, md, cv, severity, trend_rate,
            1.0 * skips_components, 1.0 * is_report_due,
        )  # fmt: skip
        for column in range(SCORE_COUNT):
            scores[index, column] = row_scores[column]
    return len(records)


@njit(cache=True, nogil=True)
def _admit_record(record: Any, state: Any, bounds: Any) -> bool:
    """Update the clock and the cadence, if the record's times, speed and load are unremarkable."""
    time, arrival_time, rpm = record.time, record.arrival_time, record.rpm
    gap = time - state.cadence.last_time
    if not (
        0 < gap <= MAX_MISSED_INTERVALS * state.cadence.interval
        and time < bounds.deadline
        and bounds.min_arrival_time <= arrival_time < bounds.arrival_deadline
        and (rpm == bounds.rpm if bounds.is_rpm_fixed else 0 < rpm != bounds.rpm)
        and (bounds.has_load or not (bounds.can_extend and abs(record.load) > 0))
    ):
        return False
    if state.last_rpm and rpm != state.last_rpm:
        if not abs(state.last_rpm / rpm - 1) < bounds.max_rpm_change:
            return False
        state.last_rpm = rpm
    advance_cadence(state.cadence, time, gap)
    if arrival_time == NO_ARRIVAL:
        return True
    clock = state.clock
    was_correct = clock.offset == 0  # a status follows a change of this
    delay = compute_delay(time, arrival_time, bounds.sample_count, bounds.rate)
    add_live_chunk(clock, time, arrival_time, delay, 0)
    return bool(time <= arrival_time + MAX_CLOCK_LEAD and was_correct == (clock.offset == 0))


@njit(cache=True, nogil=True)
def _try_step(
    step_inputs: Any,
    policies: Any,
    values: FloatArray,
    measured: FloatArray,
    expected: FloatArray,
    arrays: SlotArrays,
    deviations: FloatArray,
    summaries: Any,
    expected_trend: int,
) -> tuple[bool, float, float]:
    """Return (is uneventful, severity, trend rate) of the step. Undo it if it finds anything."""
    sensor_conditions, track_conditions = arrays.sensor_conditions, arrays.track_conditions
    indicators, track = arrays.indicator_history, arrays.track_history
    saved = sensor_conditions.copy(), track_conditions.copy(), indicators.copy(), track.copy()
    severity, is_active, is_shaft_raised, _, raised, excess, trend, trend_rate = run_step(
        step_inputs, policies, arrays.rules, values, measured, expected, arrays.extents,
        sensor_conditions, track_conditions, indicators, track, deviations, summaries,
    )  # fmt: skip
    is_onset = excess >= policies[0].band_watch  # the archive keeps such a window
    if is_active or is_shaft_raised or raised or is_onset or trend != expected_trend:
        _copy_elements(saved[0], sensor_conditions)
        _copy_elements(saved[1], track_conditions)
        _copy_elements(saved[2], indicators)
        _copy_elements(saved[3], track)
        return False, severity, trend_rate
    return True, severity, trend_rate


@jitable
def _copy_elements(source: Any, destination: Any) -> None:
    """Do what a slice assignment does, which takes seconds to compile."""
    for index in range(len(source)):
        destination[index] = source[index]
