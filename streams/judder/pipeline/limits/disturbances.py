"""Finds what disturbs a record without being the machine's own: a knock, or a neighbour's tones."""

import math

import numpy as np

from judder.pipeline.baseline.model import UPPER_EXTENT
from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.extract.indicators import KURTOSIS, MIN_SEGMENT_RMS
from judder.pipeline.extract.observation import Observation


def has_knock(observation: Observation, prediction: Prediction) -> bool:
    """Return whether the kurtosis has risen, although the window is normal without its knocks."""
    policy, indices = observation.policy, [KURTOSIS, MIN_SEGMENT_RMS]
    rise, floor_rise = prediction.measured[indices] - prediction.expected[indices]
    extent, floor_extent = prediction.baseline.levels[UPPER_EXTENT, indices]
    knock_free_rise = (
        10 * math.log10(observation.knock_free_kurtosis) - prediction.expected[KURTOSIS]
    )
    return bool(
        rise >= policy.impacts.watch
        and knock_free_rise - extent < policy.impacts.watch / 2
        and not floor_rise - floor_extent >= policy.step_db
    )


def find_unverified_tone(
    observation: Observation, prediction: Prediction, neighbour_tone: float
) -> tuple[float, float]:
    """Return the strongest tone in Hz if the estimated speed may be a neighbour's, or else 0.

    The speed is verified if the baseline's tones recur at it, and each other tone is an order of
    it. Without any tone, the result is infinite.

    Also return the next record's `neighbour_tone`: the strongest tone if it is known to have
    another source, or else 0. While that tone stays the strongest, no speed is verified, because a
    drive that passes through its neighbour's speed has the same tones as an unbalanced one.
    """
    policy, features, rpm = observation.policy, observation.features, observation.measured_rpm
    tones, pattern = features.tones[features.tones > 0], prediction.baseline.tones
    if not len(tones):
        return math.inf, 0.0
    strongest_tone = float(tones[0])
    tolerances = policy.tone_tolerance * tones + features.rate / features.sample_count / 2
    if abs(strongest_tone - neighbour_tone) < tolerances[0]:
        return strongest_tone, neighbour_tone

    pattern = pattern[pattern > 0] * math.exp(prediction.speed)
    matches = np.abs(tones - pattern[:, None]) < tolerances
    shaft_frequency = (rpm or math.nan) / 60
    is_order = np.abs(tones - np.round(tones / shaft_frequency) * shaft_frequency) < tolerances
    is_own, match_count = is_order | matches.any(axis=0), matches.any(axis=1).sum()
    has_pattern = match_count >= max(policy.min_pattern_fraction * len(pattern), 1)
    if rpm and has_pattern and is_own.all():
        return 0.0, 0.0
    # If the speed is the neighbour's, the drive's tones are missing at it, and appear elsewhere.
    is_displaced = match_count < len(pattern) and not is_own.all()
    return strongest_tone, strongest_tone if rpm and (is_displaced or not is_own[0]) else 0.0
