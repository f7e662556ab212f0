"""Decides which records update a baseline. Only normal ones do, so that none follows a failure."""

import msgspec
import numpy as np

from judder.pipeline.admission.tracks import TrackSelection
from judder.pipeline.baseline.late_levels import select_late_levels
from judder.pipeline.baseline.learner import BaselineLearner
from judder.pipeline.baseline.model import LOWER_EXTENT, UPPER_EXTENT, Baseline, Maturity
from judder.pipeline.baseline.prediction import Prediction, has_late_levels, predict_levels
from judder.pipeline.baseline.sample import BaselineSample
from judder.pipeline.evaluation import Evaluation
from judder.pipeline.extract.indicators import (
    KURTOSIS,
    ORDER_3,
    RMS,
    STANDARD_LEVEL_COUNT,
    VELOCITY,
)
from judder.pipeline.extract.observation import Observation
from judder.pipeline.limits.grading import ALARM, OK
from judder.pipeline.limits.reasons import format_baseline_range, format_learned_baseline
from judder.pipeline.limits.rules import BASELINE
from judder.pipeline.operating_state.states import GateDecision
from judder.pipeline.policy import Policy
from judder.pipeline.state import SensorState, Track
from judder.records.results import BAND_COUNT
from judder_models.arrays import FloatArray


class LearningResult(msgspec.Struct, gc=False):
    """What one record did to its baseline."""

    learned: Baseline | None = None  # that it completed or extended
    announcement: str | None = None  # the text of an annotation
    notes: tuple[str | None, ...] = ()  # for the row


UNCHANGED = LearningResult()


def switch_model(track: Track, model: Baseline | None) -> str:
    """Record that `model` now scores `track`, and return an annotation. An alarm stays active."""
    previous, track.model_id = track.model_id, model.id if model else None
    track.history.reset()
    if model is None:
        return f"no longer scored by model {previous}"
    track.history.forget_records()
    return f"scored by model {model.id}"


def revise_baseline(
    observation: Observation, sensor: SensorState, track: Track, decision: GateDecision
) -> str | None:
    """Apply the gate's `baseline_action`, and return an annotation. An alarm stays active."""
    action, previous = decision.baseline_action, track.learner
    if action != "replace" and track.replaced_learner:
        track.learner, track.replaced_learner = track.replaced_learner, None
        announcement = decision.reason
    else:
        announcement = f"learning anew: {decision.reason}"
        track.learner = BaselineLearner(replaced_levels=previous.replaced_levels, note=announcement)
        if action == "replace":
            track.replaced_learner = track.replaced_learner or previous
            if previous.baseline and observation.duration >= observation.policy.representative.span:
                track.learner.start_from(previous.baseline, observation)
    track.history.reset()
    if track.conditions.get_level(BASELINE) < ALARM:
        track.conditions.clear(BASELINE)
    sensor.conditions.get_state("heating")["reference_time"] = 0  # it may be a standstill's
    return announcement


def update_baseline(
    observation: Observation,
    sensor: SensorState,
    selection: TrackSelection,
    prediction: Prediction | None,
    evaluation: Evaluation,
    has_fault: bool,
) -> LearningResult:
    """Extend the evaluating baseline with a running record, and add that to an unsettled one."""
    result, learner = UNCHANGED, selection.evaluating.learner
    if prediction and evaluation.is_evaluated and not selection.model:
        if prediction.error > observation.policy.familiar_error_db and not has_fault:
            result = _extend_baseline(observation, selection.evaluating, prediction, evaluation)
        baseline = prediction.baseline
        is_first_rpm = observation.measured_rpm and not baseline.point.rpm
        if is_first_rpm or (observation.record.load and not baseline.load):
            learner.set_references(observation, prediction.speed)
    # A model with a note only carries over, so the track still needs a baseline of its own.
    if selection.track.learner.sample and (selection.note or not selection.model):
        added = _add_record(observation, sensor, selection, prediction, evaluation, has_fault)
        result = added if added.announcement else msgspec.structs.replace(result, notes=added.notes)
    if prediction and not selection.model and selection.evaluating is selection.track:
        if learner.late_sample and learner.baseline is not prediction.baseline:
            learner.fit_late_levels(observation)
        is_late = learner.late_sample or (
            not observation.skips_components
            and has_late_levels(prediction.measured, prediction.expected)
        )
        is_due = is_late and not evaluation.raised_level
        if is_due and (done := _add_late_levels(observation, sensor, selection.track, prediction)):
            text = f"baseline {done.id} extended to newly measured indicators"
            return LearningResult(done, text, result.notes)
    return result


def _add_late_levels(
    observation: Observation, sensor: SensorState, track: Track, prediction: Prediction
) -> Baseline | None:
    """Learn the levels that the baseline lacks, unless the machine shows a change or a defect."""
    sample = track.learner.late_sample
    levels = select_late_levels(prediction, sample)
    if levels is None or track.level or sensor.conditions.get_level("defect"):
        return None
    levels = _mask_steps(levels, observation, prediction, sample, 0)
    return track.learner.add_late_levels(observation, levels)


def _mask_steps(
    levels: FloatArray,
    observation: Observation,
    prediction: Prediction,
    sample: BaselineSample | None,
    first_index: int,
) -> FloatArray:
    """Return `levels` with NaN for each step from `first_index` on, while `sample` is small.

    There, even the records that precede a confirmed step would widen the normal range.
    """
    policy, count = observation.policy, len(levels)
    if sample is None or sample.record_count >= policy.robust_record_count:
        return levels
    upper_edges = prediction.expected[:count] + prediction.baseline.levels[UPPER_EXTENT, :count]
    is_step = levels - upper_edges >= policy.band.alarm
    is_step[:first_index] = False
    return np.where(is_step, np.nan, levels)


def _extend_baseline(
    observation: Observation, track: Track, prediction: Prediction, evaluation: Evaluation
) -> LearningResult:
    """Extend the baseline to an unfamiliar speed or load, unless that is transient or abnormal."""
    policy, learner = observation.policy, track.learner
    is_steady = abs(prediction.speed - learner.last_speed) < policy.speed_tolerance
    is_abnormal = (
        evaluation.raised_level
        or evaluation.record_excess >= policy.band.watch
        or track.level >= ALARM
    )
    if is_steady and not is_abnormal and (extended := learner.extend(observation, prediction)):
        text = f"baseline {extended.id} extended to {format_baseline_range(extended, policy)}"
        return LearningResult(extended, text)
    return UNCHANGED


def _add_record(
    observation: Observation,
    sensor: SensorState,
    selection: TrackSelection,
    prediction: Prediction | None,
    evaluation: Evaluation,
    has_fault: bool,
) -> LearningResult:
    track, evaluating = selection.track, selection.evaluating
    learner, result = track.learner, LearningResult()
    assert learner.sample is not None
    is_carried_over = evaluating is not track or track.model_id is not None
    if evaluating is not track:
        result.notes += (f"the baseline is carried over from {evaluating.point}",)
    elif not (is_carried_over or learner.sample.record_count or learner.note):
        result.announcement = learner.note = _explain_lost_baseline(sensor, track)
    if learner.maturity < Maturity.SCORING:
        result.notes += (learner.note,)

    objection = observation.context.learning_objection or _find_objection(
        observation, sensor, selection, evaluation, is_carried_over
    )
    if objection:
        result.notes += (objection,)
        is_halted = not is_carried_over and track.conditions.get_level(BASELINE) >= ALARM
        learned = learner.finish_early(observation, track.point) if is_halted else None
    else:
        levels = observation.features.levels
        if is_carried_over and prediction and evaluation.is_evaluated:
            levels = levels - _convert_rises(observation, prediction, evaluation)
        elif prediction and evaluation.is_compared and not is_carried_over:
            # `record_excess` covers only the standard levels.
            sample = learner.sample if observation.settings.baseline is None else None
            levels = _mask_steps(levels, observation, prediction, sample, STANDARD_LEVEL_COUNT)
        cut_start = observation.context.group_start_time
        learned = learner.add_record(observation, track.point, levels, cut_start, has_fault)
        if prediction and not is_carried_over:
            _update_accepted_levels(observation, track, prediction, evaluation, has_fault)
    if learned:
        result.learned = learned
        result.announcement = format_learned_baseline(learned, learner.replaced_levels)
    return result


def _update_accepted_levels(
    observation: Observation,
    track: Track,
    prediction: Prediction,
    evaluation: Evaluation,
    has_fault: bool,
) -> None:
    """Accept a load that a new baseline had raised, once it has receded. Damage does not recede.

    Later records at that load are learned, so each refit takes over a part of the accepted range.
    """
    policy, history, previous = observation.policy, track.history, prediction.baseline
    baseline, indicators = track.learner.baseline, history.indicators
    has_accepted = indicators["accepted_rise"].any() or indicators["accepted_fall"].any()
    if has_accepted and baseline and baseline is not previous:
        shifts = predict_levels(baseline, observation).expected - prediction.expected
        widening = baseline.levels - previous.levels
        history.deduct_accepted_levels(
            widening[UPPER_EXTENT] + shifts, widening[LOWER_EXTENT] - shifts
        )

    is_new = observation.record.time - previous.first <= policy.representative_span
    has_receded = not (track.level or has_fault or evaluation.record_excess > 0)
    can_have_loads = (
        previous.maturity < Maturity.SCORING and observation.profile.allows_external_causes
    )
    if is_new and has_receded and can_have_loads and _is_load_change(indicators["flagged"], policy):
        history.accept_flagged_levels()


def _is_load_change(rises: FloatArray, policy: Policy) -> bool:
    """Return whether the RMS has changed, and no band, velocity or kurtosis stands out."""
    return bool(
        abs(rises[RMS]) >= policy.overall.watch
        and rises[:BAND_COUNT].std() < policy.same_shape_db
        and rises[VELOCITY] < max(rises[RMS], 0) + policy.step_db
        and rises[KURTOSIS] < policy.impacts.watch / 2
    )


def _find_objection(
    observation: Observation,
    sensor: SensorState,
    selection: TrackSelection,
    evaluation: Evaluation,
    is_carried_over: bool,
) -> str | None:
    """Return why the record must not be learned, or None."""
    policy, evaluating = observation.policy, selection.evaluating
    # A baseline whose length the user has set takes every record of its own track.
    has_set_length = observation.settings.baseline is not None
    takes_all = has_set_length and evaluation.is_compared and not is_carried_over
    # A machine in alarm at one load, or in one unit, would learn its fault as normal in another.
    for track in [evaluating] if observation.profile.has_conditions_per_regime else sensor.tracks:
        is_exempt = takes_all and track is evaluating
        if track.conditions.get_level(BASELINE) >= ALARM and not is_exempt:
            return "nothing is learned while in alarm, until that clears or an event ends it"
    if takes_all or not evaluation.is_compared:
        return None
    if evaluating.history.track["recent_knocks"][0, 0]:
        return "not learned: it has a knock"
    # In a small sample, even the records that precede a confirmed step would widen the range.
    sample = selection.track.learner.sample
    is_small = sample is not None and sample.record_count < policy.robust_record_count
    is_step = evaluation.record_excess >= policy.band.watch * evaluation.factor
    if is_carried_over:
        is_abnormal = evaluating.level > OK
    elif evaluating.conditions.get_level(BASELINE):
        is_abnormal = is_small or evaluation.record_excess > 0
    else:
        is_abnormal = is_small and (is_step or _has_new_band_step(evaluating, policy))
    if is_abnormal or evaluation.raised_level:
        return "not learned: it differs too much from what was normal"
    return None


def _has_new_band_step(track: Track, policy: Policy) -> bool:
    """Return whether a band has stepped without the lowest one, within the records of a median.

    A new baseline's margins can hide such a step in one record. If that record were learned, the
    next fit would make the step normal before the median could raise it.
    """
    rises = track.history.indicators["recent"][:BAND_COUNT]
    contrasts = np.nan_to_num(rises - rises[0])  # (band, record), with the newest record first
    is_high = contrasts[:, 0] >= policy.high_frequency_step_db
    is_new = contrasts[:, 0] - contrasts.min(axis=1) >= policy.high_frequency_contrast_db
    return bool((is_high & is_new & (rises[:, 0] >= policy.band.alarm)).any())


def _explain_lost_baseline(sensor: SensorState, track: Track) -> str | None:
    """Return a note if the sensor has a baseline for this regime in another unit."""
    point = track.point
    for other in sensor.tracks:
        previous = other.point
        is_other_unit = previous.regime == point.regime and previous.unit != point.unit
        is_same_source = previous.source == point.source and previous.window and point.window
        if other.learner.baseline and is_other_unit and is_same_source:
            cause = f"the baseline in {previous.unit} does not carry over to {point.unit}"
            return f"learning anew: {cause}"
    return None


def _convert_rises(
    observation: Observation, prediction: Prediction, evaluation: Evaluation
) -> FloatArray:
    """Return how far each of the record's levels already lies above the carried-over baseline."""
    rises = np.zeros(len(observation.features.levels))
    rises[: ORDER_3 + 1] = evaluation.rises[: ORDER_3 + 1]
    centres = np.arange(BAND_COUNT) + 0.5
    rate, baseline_rate = observation.features.rate, prediction.baseline.point.rate
    rises[:BAND_COUNT] = np.interp(centres * rate, centres * baseline_rate, rises[:BAND_COUNT])
    return rises.clip(0)
