"""What a record's indicators show about its operating state. These functions keep no state.

Rotation shows in the tonality and the tones. Where the tonality is NaN, only levels are evidence.
"""

import math

import numpy as np

from judder.pipeline.baseline.model import LOWER_EXTENT
from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.extract.indicators import MIN_SEGMENT_RMS, ORDER_1, RMS, VELOCITY
from judder.pipeline.extract.observation import Observation
from judder.pipeline.policy import NoiseFloors
from judder.records.results import BAND_COUNT
from judder_models.arrays import FloatArray
from judder_models.features.tones import estimate_speed_ratio


def get_noise_floors(observation: Observation) -> NoiseFloors:
    """Return the policy's floors for the record's unit, lowered for a slow machine."""
    floors = observation.policy.noise_floors[observation.features.unit]
    factor = _get_slow_speed_factor(observation)
    return NoiseFloors(floors.faint * factor, floors.noise * factor)


def get_max_standstill_level(observation: Observation) -> float:
    """Return the RMS that a stopped machine seldom reaches, even among running ones."""
    return observation.policy.max_standstill_factor * get_noise_floors(observation).noise


def is_faint(observation: Observation) -> bool:
    features = observation.features
    has_velocity = features.velocity >= observation.policy.faint_velocity
    return features.rms < get_noise_floors(observation).faint and not has_velocity


def is_rotation_measured(observation: Observation) -> bool:
    return not math.isnan(observation.features.tonality)


def has_rotation(observation: Observation) -> bool:
    """Return whether it has two tones, or a tonal spectrum that is louder than mains hum."""
    features = observation.features
    return features.tones.item(1) > 0 or (
        features.tonality >= observation.policy.min_tonality and not is_faint(observation)
    )


def has_shaft_tone(tones: FloatArray, observation: Observation) -> bool:
    """Return whether one of `tones` is at 1× or 2× the machine's speed."""
    shaft_frequency = (observation.features.rpm or 0) / 60
    tolerance = observation.policy.speed_tolerance * shaft_frequency
    return any(
        abs(tone / order - shaft_frequency) < tolerance
        for tone in tones.tolist()
        for order in (1, 2)
    )


def has_baseline_tones(observation: Observation, prediction: Prediction) -> bool:
    """Return whether the record has the tones of its baseline, at any speed."""
    baseline, tones = prediction.baseline, observation.features.tones
    if not baseline.tones.any():
        return False
    line_spacing = baseline.point.rate / baseline.point.window
    return bool(estimate_speed_ratio(baseline.tones, tones, line_spacing, 1.0) > 0)


def compute_rise(prediction: Prediction, index: int) -> float:
    """Return the dB by which a level is above its expected value, or NaN if either is unknown."""
    return float(prediction.measured.item(index) - prediction.expected.item(index))


def compute_shape_change(prediction: Prediction) -> float:
    """Return the standard deviation of the bands' rises in dB, or NaN without bands."""
    has_bands = np.isfinite(prediction.measured[:BAND_COUNT]).any()
    return float(prediction.compute_band_rises().std()) if has_bands else math.nan


def is_too_fast_for_standstill(observation: Observation) -> bool:
    """Return whether the velocity can exceed an ISO limit, and nothing can attribute it."""
    is_fast = observation.features.velocity >= observation.policy.max_standstill_velocity
    return is_fast and not is_rotation_measured(observation)


def is_standstill(observation: Observation) -> bool:
    """Return whether the record shows a standstill, with no knowledge of the machine's levels."""
    features, rpm, policy = observation.features, observation.measured_rpm, observation.policy
    if rpm == 0:
        return True
    if observation.settings.idle_below is not None:
        return features.rms < observation.settings.idle_below
    floors = get_noise_floors(observation)
    if features.rms >= floors.noise or has_shaft_tone(features.tones, observation):
        return False
    if not is_rotation_measured(observation):  # so a velocity has to count as rotation
        return not features.velocity >= _get_slow_speed_factor(observation) * policy.faint_velocity
    if rpm:
        return features.rms < floors.faint and not has_rotation(observation)
    return is_faint(observation) or not has_rotation(observation)


def is_stop(observation: Observation, prediction: Prediction, run_in_db: float) -> bool:
    """Return whether the level has dropped from the running level to that of a stop."""
    policy, tolerance = observation.policy, 2 * prediction.error + run_in_db
    drop = -prediction.rise - tolerance
    if drop < policy.featureless_stop_drop_db:
        return False
    if is_standstill(observation) or _has_lost_rotation(observation, prediction):
        return True
    if is_rotation_measured(observation):
        below_normal_range = prediction.baseline.levels.item(LOWER_EXTENT, RMS)
        return drop >= max(policy.stop_drop_db, below_normal_range + policy.stop_drop_db / 2)
    # A machine that has run in is quieter too, but still louder than a standstill.
    is_quiet = observation.features.rms < get_max_standstill_level(observation)
    min_drop = policy.level_stop_drop_db if is_quiet else policy.start_rise_db
    velocity_drop = -compute_rise(prediction, VELOCITY) - tolerance
    is_velocity_unchanged = velocity_drop < policy.featureless_stop_drop_db
    return (drop >= min_drop or velocity_drop >= min_drop) and not is_velocity_unchanged


def matches_baseline_rotation(observation: Observation, prediction: Prediction) -> bool:
    """Return whether it has the machine's tones and its spectrum's shape.

    An identical neighbour has the same tones, but its high frequencies do not travel as far.
    """
    has_same_shape = compute_shape_change(prediction) < observation.policy.same_shape_db / 2
    is_clear = observation.features.rms >= get_noise_floors(observation).noise
    return has_same_shape and is_clear and has_baseline_tones(observation, prediction)


def is_other_source(observation: Observation, prediction: Prediction) -> bool:
    """Return whether the tones or the shape show a neighbour or the floor, and not the machine."""
    has_tones = bool(prediction.baseline.tones.any())
    if has_tones and not has_baseline_tones(observation, prediction):
        return True
    has_other_shape = compute_shape_change(prediction) >= observation.policy.same_shape_db / 4
    return has_other_shape and not (has_tones and not observation.measured_rpm)


def has_quiet_edge(observation: Observation, prediction: Prediction, run_in_db: float) -> bool:
    """Return whether the machine starts or stops within the window."""
    features = observation.features
    typical_spread = prediction.expected.item(RMS) - prediction.expected.item(MIN_SEGMENT_RMS)
    running_level = min(features.level_db - prediction.rise - run_in_db, features.max_segment_db)
    return bool(features.edge_db < running_level - typical_spread - observation.policy.edge_drop_db)


def is_running_at_zero_rpm(observation: Observation, prediction: Prediction | None) -> bool:
    """Return whether the vibration contradicts a measured speed of 0."""
    if is_too_fast_for_standstill(observation):
        return True
    if prediction is None or not is_rotation_measured(observation):
        return False
    margin = observation.policy.featureless_stop_drop_db
    if prediction.rise > margin:
        return True
    return prediction.rise > -margin and has_baseline_tones(observation, prediction)


def is_rescaled(observation: Observation, prediction: Prediction) -> bool:
    """Return whether a very large change of level preserves the running machine's spectrum."""
    is_noise = observation.features.unit == "raw" and not has_rotation(observation)
    is_quiet = is_noise or is_standstill(observation) or is_faint(observation)
    return not is_quiet and compute_shape_change(prediction) < observation.policy.same_shape_db


def has_returned(
    observation: Observation, prediction: Prediction | None, replaced_prediction: Prediction
) -> bool:
    """Return whether the record fits the replaced baseline, and not the present one.

    A level above both is evaluated by the louder one, because the quieter may be a standstill's.
    """
    policy = observation.policy

    def has_shape(candidate: Prediction) -> bool:
        return not compute_shape_change(candidate) >= policy.same_shape_db

    def is_near(candidate: Prediction) -> bool:
        return abs(candidate.rise) < policy.stop_drop_db / 2

    if prediction and is_near(prediction) and has_shape(prediction):
        return False
    is_above_both = prediction is not None and prediction.rise > replaced_prediction.rise > 0
    return (is_near(replaced_prediction) or is_above_both) and has_shape(replaced_prediction)


def _get_slow_speed_factor(observation: Observation) -> float:
    slow_rpm = observation.policy.slow_rpm
    return min(1.0, (observation.features.rpm or slow_rpm) / slow_rpm)


def _has_lost_rotation(observation: Observation, prediction: Prediction) -> bool:
    """Return whether the machine's tones have gone, although a neighbour's may remain."""
    policy, features = observation.policy, observation.features
    tone_count = np.count_nonzero(prediction.baseline.tones)
    if tone_count and not features.tones.any() and not has_rotation(observation):
        return True
    if has_shaft_tone(features.tones, observation):
        return False
    has_pattern = tone_count >= policy.min_pattern_tone_count and not prediction.is_speed_varying
    if has_pattern and not has_baseline_tones(observation, prediction):
        return True
    had_shaft_tone = has_shaft_tone(prediction.baseline.tones, observation)
    return had_shaft_tone and compute_rise(prediction, ORDER_1) <= -policy.stop_drop_db
