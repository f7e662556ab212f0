"""Estimation of a shaft's speed from its spectrum, near a nominal speed or within a range.

A speed is the shaft's frequency in bins, which equals the number of revolutions in the window.
"""

import math

import numpy as np
from numba import njit

from judder_models.arrays import Float64Array, FloatArray, check_array
from judder_models.features.peaks import (
    ERROR,
    POSITION,
    POWER,
    PROMINENCE,
    estimate_noise_floor,
    find_tones,
)

SPEED_TOLERANCE = 0.08  # maximum relative error of a nominal speed
# In Hz: the supply frequency, the magnetic pull, and the ripple of a six-pulse rectifier.
MAINS_FREQUENCIES = (50.0, 60.0, 100.0, 120.0, 300.0, 360.0)
_MAX_SLIP = 0.04  # of an induction motor
_MIN_PROMINENCE = 12.0  # ratio of a tone's power to the noise floor
_MIN_SCORE = 3.2  # the log of the prominence that a single tone needs to give a speed
# The score limit of a tone at a mains frequency as evidence of a synchronous speed. Any prominent
# tone of a slipping motor scores higher.
_MAX_MAINS_SCORE = 1.05 * _MIN_SCORE
_INTERFERENCE_ERROR = 0.15  # bins by which an adjacent spectral line can shift a peak
_MAX_ORDER = 10
_MAX_TONES = 16  # in one search range


@njit(cache=True, nogil=True)
def is_mains_frequency(frequency: float, error: float) -> bool:
    """Return whether `frequency`, with the standard `error`, both in Hz, is a mains frequency."""
    for mains in MAINS_FREQUENCIES:  # noqa: SIM110
        if abs(frequency - mains) < 0.002 * mains + 2.5 * error:
            return True
    return False


def measure_speed(
    power: FloatArray, envelope: FloatArray, carrier: float, nominal: float, resolution: float
) -> tuple[float, float]:
    """Measure a shaft's speed within `SPEED_TOLERANCE` of its nominal speed.

    Estimates come from 1× and 2× in both spectra, and from the sidebands of an impact train. The
    result is the speed on which most estimates agree. 3× is not used, because the outer-race
    frequency of many bearings is close to it.

    Parameters
    ----------
    power : (bin_count,), from `compute_power_spectra`
    envelope : one row of the result of `compute_modulation_spectra`
    carrier : the position in bins of an impact train in `envelope`, or 0 if there is none
    nominal : the nominal speed in bins
    resolution : the bin width in Hz

    Returns
    -------
    speed, error : the speed and its standard error in bins, or `nominal` and infinity if no tone
        confirms a speed
    """
    check_array("power", power, ndim=1)
    check_array("envelope", envelope, ndim=1)
    return _measure_speed(power, envelope, carrier, nominal, resolution)


def find_speed(
    power: FloatArray,
    low: float,
    high: float,
    resolution: float,
    slope: int,
    known_orders: FloatArray,
) -> float:
    """Find the speed whose orders explain the most tones, or return NaN if it is ambiguous.

    The spectrum must have a tone at 1×.

    Parameters
    ----------
    power : (bin_count,), from `compute_power_spectra`
    low, high : the range of speeds to search, in bins
    resolution : the bin width in Hz
    slope : 2 for an acceleration spectrum, and 0 for a velocity spectrum
    known_orders : further orders at which the machine has tones, such as its vane-pass order
    """
    check_array("power", power, ndim=1)
    check_array("known_orders", known_orders, ndim=1)
    return _find_speed(power, low, high, resolution, slope, known_orders)


@njit(cache=True, nogil=True, error_model="numpy")
def _measure_speed(
    power: FloatArray, envelope: FloatArray, carrier: float, nominal: float, resolution: float
) -> tuple[float, float]:
    estimates = [(0.0, 0.0, 0.0)][:0]  # an empty, typed list of (speed, error, score)
    for order in (1, 2):
        centre = order * nominal
        half_width = SPEED_TOLERANCE * centre
        for tone in _find_tones_near(power, centre, half_width):
            speed, error = tone[POSITION] / order, tone[ERROR] / order
            score = math.log(tone[PROMINENCE]) / order
            # A motor's orders lie just below the mains frequency and its second harmonic.
            if not _is_mains_tone(tone, resolution):
                estimates.append((speed, error, score))
            elif abs(tone[POSITION] / centre - 1) < 0.003:
                estimates.append((speed, error, min(score, _MAX_MAINS_SCORE)))
        # A race frequency near an integer order has adjacent lines, which shift these peaks.
        for tone in _find_tones_near(envelope, centre, half_width):
            if not _is_mains_tone(tone, resolution):
                error = math.hypot(tone[ERROR], _INTERFERENCE_ERROR)
                score = math.log(tone[PROMINENCE]) / 3
                estimates.append((tone[POSITION] / order, error / order, score))
        for lower in _find_tones_near(envelope, carrier - centre, half_width):
            for upper in _find_tones_near(envelope, carrier + centre, half_width):
                error = math.hypot(lower[ERROR], upper[ERROR])
                asymmetry = lower[POSITION] + upper[POSITION] - 2 * carrier
                if abs(asymmetry) < 2 * error + _INTERFERENCE_ERROR:
                    speed = (upper[POSITION] - lower[POSITION]) / 2
                    score = math.log(min(lower[PROMINENCE], upper[PROMINENCE]))
                    interference = 2 * _INTERFERENCE_ERROR / order
                    error = math.sqrt(error**2 + asymmetry**2 + interference**2) / 2
                    estimates.append((speed / order, error / order, score * order / 2))
    best_score, best_speed, best_error = _MIN_SCORE, nominal, math.inf
    for speed, error, score in estimates:
        support = weight = weighted_sum = 0.0
        for other_speed, other_error, other_score in estimates:
            if abs(other_speed - speed) < 2.5 * math.hypot(error, other_error) + 0.001 * nominal:
                support += other_score
                weight += 1 / other_error**2
                weighted_sum += other_speed / other_error**2
        support = (support + 0.01 * score) / (1 + ((speed / nominal - 1) / _MAX_SLIP) ** 2 / 2)
        if support > best_score:
            best_score = support
            best_speed, best_error = weighted_sum / weight, 1 / math.sqrt(weight)
    return best_speed, best_error


@njit(cache=True, nogil=True, error_model="numpy")
def _find_speed(
    power: FloatArray,
    low: float,
    high: float,
    resolution: float,
    slope: int,
    known_orders: FloatArray,
) -> float:
    max_order = max(float(_MAX_ORDER), float(known_orders.max()) if len(known_orders) else 0.0)
    tones = find_tones(power, max(0.97 * low, 2.5), 1.03 * high * max_order, _MIN_PROMINENCE)
    # From here on, the POWER column holds an amplitude that is proportional to velocity.
    for tone in tones:
        tone[POWER] = math.sqrt(tone[POWER] / tone[POSITION] ** slope)
        if _is_mains_tone(tone, resolution):
            tone[POWER] *= 0.02  # it may be a shaft order, but is more often mains hum
    candidate_count = 0
    while candidate_count < len(tones) and tones[candidate_count, POSITION] <= 1.03 * high:
        candidate_count += 1
    scores, speeds = np.zeros(candidate_count), np.zeros(candidate_count)
    for index in range(candidate_count):
        tone = tones[index]
        # Acceleration noise may rise steeply from 0 Hz, so also use the noise above the tone.
        noise_above = estimate_noise_floor(power, tone[POSITION] + 10, 8.0)
        tone[PROMINENCE] = min(tone[PROMINENCE], power[int(tone[POSITION] + 0.5)] / noise_above)
        scores[index], speeds[index] = _score_fundamental(tones, index, known_orders)
    if not candidate_count or scores.max() == 0:
        return math.nan
    best = scores.argmax()
    for index in range(candidate_count):
        ratio = speeds[index] / speeds[best]
        is_harmonic = abs(ratio - np.rint(ratio)) < 0.02 * ratio
        if scores[index] > 0.8 * scores[best] and not is_harmonic:
            return math.nan
    return float(speeds[best])


@njit(cache=True, nogil=True, error_model="numpy")
def _score_fundamental(
    tones: Float64Array, index: int, known_orders: FloatArray
) -> tuple[float, float]:
    """Score `tones[index]` as 1×, and return the score and the speed fitted to its harmonics.

    Each tone adds the square root of its velocity, so that a harmonic series outweighs a single
    stronger tone.
    """
    fundamental = tones[index]
    speed, weight = fundamental[POSITION], 1 / fundamental[ERROR] ** 2
    score, strongest, harmonic_count = math.sqrt(fundamental[POWER]), fundamental[POWER], 0
    for tone in tones[index + 1 :]:
        order = np.rint(tone[POSITION] / speed)
        error = math.hypot(tone[ERROR], order / math.sqrt(weight))
        is_known = (known_orders == order).any()
        tolerance = min(3 * error + 0.001 * tone[POSITION], 0.15 * speed)
        is_match = abs(tone[POSITION] - order * speed) < tolerance
        if is_match and (2 <= order <= _MAX_ORDER or is_known):
            score += math.sqrt(tone[POWER]) * (1.0 if order <= 3 or is_known else 0.5)
            tone_weight = (order / tone[ERROR]) ** 2
            speed += tone_weight / (weight + tone_weight) * (tone[POSITION] / order - speed)
            weight += tone_weight
            harmonic_count += 1
            strongest = max(strongest, 0.0 if is_known else tone[POWER])
    # A weak tone at half the speed is a subharmonic, and a weak isolated tone may be noise.
    min_prominence = (2 if harmonic_count else 3) * _MIN_PROMINENCE
    if fundamental[POWER] < 0.25 * strongest or fundamental[PROMINENCE] < min_prominence:
        return 0.0, speed
    return score, speed


@njit(cache=True, nogil=True)
def _find_tones_near(power: FloatArray, centre: float, half_width: float) -> Float64Array:
    return find_tones(power, centre - half_width, centre + half_width, _MIN_PROMINENCE)[:_MAX_TONES]


@njit(cache=True, nogil=True)
def _is_mains_tone(tone: Float64Array, resolution: float) -> bool:
    return is_mains_frequency(tone[POSITION] * resolution, min(tone[ERROR], 0.05) * resolution)
