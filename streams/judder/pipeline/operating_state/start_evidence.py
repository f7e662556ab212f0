"""Whether a rise shows that the baseline was learned from a standstill. It keeps no state.

A sudden failure must not pass for a start. Unbalance and a dry bearing raise only some levels,
damage is impulsive, and a load or a change of gain preserves the tones.
"""

import math
from enum import IntEnum

import numpy as np

from judder.pipeline.baseline.model import LOWER_EXTENT, MEAN, Baseline, Maturity
from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.extract.indicators import KURTOSIS, RMS, TONALITY, VELOCITY
from judder.pipeline.extract.observation import Observation
from judder.pipeline.operating_state.evidence import (
    compute_rise,
    compute_shape_change,
    get_max_standstill_level,
    get_noise_floors,
    has_baseline_tones,
    has_rotation,
    has_shaft_tone,
    is_rotation_measured,
)
from judder.pipeline.policy import Policy


class StartEvidence(IntEnum):
    """How well a rise fits a start."""

    NONE = 0
    AMBIGUOUS = 1  # a smooth machine that suddenly fails would show the same
    IF_ABRUPT = 2  # unless it has come more slowly than a run-up
    CERTAIN = 3


def is_new(baseline: Baseline, policy: Policy) -> bool:
    """Return whether the baseline is too short to show that the machine was running."""
    return baseline.maturity < Maturity.SCORING and baseline.span < policy.representative.span


def assess_start(
    observation: Observation, prediction: Prediction, has_tachometer: bool
) -> StartEvidence:
    """Return how well the record's rise above its baseline fits a start."""
    policy, features = observation.policy, observation.features
    if features.kurtosis > policy.max_start_kurtosis:
        return StartEvidence.NONE
    if not is_rotation_measured(observation):
        return _assess_levels(observation, prediction)
    if not has_tachometer and _has_gained_shaft_tone(observation, prediction):
        return StartEvidence.CERTAIN
    if prediction.rise <= policy.stop_drop_db:
        return StartEvidence.NONE

    baseline, floors = prediction.baseline, get_noise_floors(observation)
    rises, baseline_rms = prediction.compute_band_rises(), 10 ** (prediction.expected[RMS] / 20)
    was_loud = baseline_rms > get_max_standstill_level(observation) > 0
    has_risen_broadly = np.median(rises) >= policy.stop_drop_db / 2
    if is_new(baseline, policy):
        has_same_shape = compute_shape_change(prediction) < policy.same_shape_db / 2
        was_clear = was_loud or (has_same_shape and baseline_rms >= floors.noise > 0)
        was_running = was_clear and has_baseline_tones(observation, prediction)
        is_start = rises[0] >= policy.stop_drop_db / 2 and not was_running
        is_start = is_start or baseline_rms < floors.noise
    elif has_tachometer or was_loud or not has_risen_broadly:
        is_start = False
    elif (
        10 ** (baseline.levels[MEAN, TONALITY] / 10) < policy.min_tonality
        and not baseline.tones.any()
    ):
        is_far = prediction.rise >= policy.start_rise_db + policy.stop_drop_db / 2
        is_start = has_rotation(observation) or is_far
    else:
        has_new_shape = compute_shape_change(prediction) > policy.same_shape_db / 2
        was_quiet = baseline_rms < floors.noise or prediction.rise >= policy.start_rise_db
        is_start = baseline_rms < floors.faint or (has_new_shape and was_quiet)
    if not is_start:
        return StartEvidence.NONE
    return StartEvidence.CERTAIN if baseline_rms < floors.noise else StartEvidence.IF_ABRUPT


def _has_gained_shaft_tone(observation: Observation, prediction: Prediction) -> bool:
    """Return whether the machine's speed has appeared among other tones, with broadband noise."""
    policy, features, baseline = observation.policy, observation.features, prediction.baseline
    tones = baseline.tones * (math.exp(prediction.speed) if baseline.point.rpm else 1.0)
    return bool(
        tones.any()
        and has_shaft_tone(features.tones, observation)
        and not has_shaft_tone(tones, observation)
        and np.median(prediction.compute_band_rises()) >= policy.featureless_stop_drop_db
        and not (features.unit != "raw" and features.velocity >= policy.high_velocity)
    )


def _assess_levels(observation: Observation, prediction: Prediction) -> StartEvidence:
    """Assess a rise of the RMS and the velocity. A start raises both, to a sound machine's."""
    policy, features, baseline = observation.policy, observation.features, prediction.baseline
    lower_edges = (prediction.expected - baseline.levels[LOWER_EXTENT])[[RMS, VELOCITY]]
    rises = prediction.measured[[RMS, VELOCITY]] - lower_edges
    level, velocity = 10 ** (lower_edges / 20)
    if (
        observation.settings.idle_below is not None
        or np.nanmax(rises) < policy.level_stop_drop_db
        or np.nanmin(rises) < policy.featureless_stop_drop_db
        or level >= get_max_standstill_level(observation)
        or velocity >= policy.min_fault_velocity
    ):
        return StartEvidence.NONE
    # A route skips a stopped machine, so only a mounted sensor learns a standstill for long.
    is_mounted = observation.duration <= policy.max_confirmation_time
    is_sound = (
        features.unit != "mm/s"  # so it is a second quantity
        and features.velocity < policy.max_start_velocity
        and features.rms < policy.max_start_factor * get_noise_floors(observation).noise
        and not compute_rise(prediction, KURTOSIS) >= policy.impacts.watch
    )
    if observation.record.time - baseline.first <= policy.first_start_time or (
        is_mounted and is_sound
    ):
        return StartEvidence.IF_ABRUPT
    return StartEvidence.AMBIGUOUS if is_mounted else StartEvidence.NONE
