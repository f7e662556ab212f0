"""Chatter detection: cutting vibration at a frequency that is not a spindle harmonic.

A stable cut repeats with every revolution, so its tones are harmonics of the spindle frequency. In
chatter, the tool or the workpiece vibrates near one of its natural frequencies.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from judder_models.arrays import BoolArray, FloatArray, check_array

# The number of revolutions in a window equals the number of bins between two harmonics. With fewer
# than this, too few bins lie between the harmonics.
MIN_REVOLUTIONS = 8
_MIN_HARMONICS = 4  # below the Nyquist frequency; with fewer, the tooth-passing tone is aliased
_MAX_HARMONICS = 256
_SPEED_TOLERANCE = 0.02  # relative; a spindle slows under load
_MAX_SEARCH_STEPS = 200  # on each side of the nominal speed
_MAIN_LOBE_BINS = 2  # on each side of a tone, with a Hann taper
# In orders. A cut does not chatter this near a harmonic, where the stable speeds are.
_HARMONIC_MARGIN = 0.12
_MIN_OVERTONE_PROMINENCE = 30  # relative to the median bin
_MAX_SPEED_DRIFT = 0.002  # relative, within one window
# A sensor without an anti-alias filter folds the harmonics above the Nyquist frequency back. Those
# up to this order, and up to this multiple of the sample rate, can be strong.
_MAX_ALIASED_HARMONIC, _MAX_ALIASED_FREQUENCY = 64, 1.5
# In bins, between a tone and the predicted alias: a fixed part, and one for each order.
_ALIAS_TOLERANCE, _ALIAS_TOLERANCE_PER_ORDER = 0.4, 0.01
_MIN_HARMONIC_PROMINENCE = 12  # relative to the median bin


class AsynchronousPower(NamedTuple):
    """Measurements of the power that lies between the spindle's harmonics."""

    power_fraction: float  # power between the harmonics, as a fraction of the total
    tone_position: float  # position in bins of the strongest asynchronous tone
    tone_fraction: float  # that tone's power, as a fraction of the total
    prominence: float  # ratio of that tone's peak bin to the median of the bins around it
    harmonic_prominence: float  # ratio of the strongest harmonic to the same median
    overtone_ratio: (
        float  # asynchronous peak at twice or half the tone's frequency, relative to the tone
    )


def measure_asynchronous_power(
    power: FloatArray, revolutions: float, sample_count: int | None = None
) -> AsynchronousPower | None:
    """Measure the power between the spindle's harmonics, excluding their aliases.

    The result is `None` if the window has too few revolutions or too few harmonics.

    Parameters
    ----------
    power : (bin_count,), from `compute_power_spectra`
    revolutions : the number of spindle revolutions in the window, accurate to 2%
    sample_count : of the window; by default the even number that gives `bin_count` bins

    Examples
    --------
    >>> power = np.full(513, 1e-6, np.float32)
    >>> power[[80, 130]] = 1.0, 3.0
    >>> result = measure_asynchronous_power(power, 20.0)
    >>> round(result.power_fraction, 2), round(result.tone_position)
    (0.75, 130)
    """
    check_array("power", power, ndim=1)
    if not MIN_REVOLUTIONS <= revolutions <= len(power) / _MIN_HARMONICS:
        return None
    sample_count = sample_count or 2 * (len(power) - 1)
    return AsynchronousPower(*_measure_asynchronous_power(power, revolutions, sample_count))


@njit(cache=True, nogil=True)
def _measure_asynchronous_power(
    power: FloatArray, nominal_revolutions: float, sample_count: int
) -> tuple[float, float, float, float, float, float]:
    """Return the fields of `AsynchronousPower`."""
    revolutions = _refine_revolutions(power, nominal_revolutions)
    end = min(len(power), int((_MAX_HARMONICS + 0.5) * revolutions))
    is_asynchronous = np.ones(end, np.bool_)
    is_asynchronous[: int(revolutions / 2)] = False  # exclude slow changes of load
    harmonic_peak = 0.0
    for harmonic in range(1, int(end / revolutions) + 2):
        centre = harmonic * revolutions
        half_width = max(
            _MAIN_LOBE_BINS,
            _HARMONIC_MARGIN * revolutions,
            min(_MAX_SPEED_DRIFT * centre, revolutions / 4),
        )
        low, high = int(np.ceil(centre - half_width)), int(centre + half_width) + 1
        is_asynchronous[low:high] = False
        harmonic_peak = max(harmonic_peak, float(power[min(low, end - 1) : high].max()))
    _exclude_aliases(power, revolutions, sample_count, is_asynchronous)
    total_power, asynchronous_power, peak_bin = (
        float(power.sum() + 1e-30),
        0.0,
        int(revolutions / 2),
    )
    for index in range(end):
        if is_asynchronous[index]:
            asynchronous_power += power[index]
            if power[index] > power[peak_bin] or not is_asynchronous[peak_bin]:
                peak_bin = index
    # The chatter frequency varies, so the tone spans a sixteenth of an order on each side.
    half_width = max(_MAIN_LOBE_BINS, int(revolutions / 16))
    tone_power = moment = 1e-30
    for index in range(max(peak_bin - half_width, 0), min(peak_bin + half_width + 1, end)):
        if is_asynchronous[index]:
            tone_power += power[index]
            moment += power[index] * (index - peak_bin)
    low, high = max(peak_bin - int(2 * revolutions), 0), min(peak_bin + int(2 * revolutions), end)
    nearby = power[low:high][is_asynchronous[low:high]]
    noise_power = float(np.median(nearby if len(nearby) else power) + 1e-30)
    centre, overtone = peak_bin + moment / tone_power, 0.0
    for overtone_bin in (round(2 * centre), round(centre / 2)):
        for index in range(overtone_bin - 1, min(overtone_bin + 2, end)):
            if is_asynchronous[index] and power[index] > _MIN_OVERTONE_PROMINENCE * noise_power:
                overtone = max(overtone, power[index] / power[peak_bin])
    return (
        asynchronous_power / total_power,
        centre,
        tone_power / total_power,
        power[peak_bin] / noise_power,
        harmonic_peak / noise_power,
        overtone,
    )


@njit(cache=True, nogil=True)
def _exclude_aliases(
    power: FloatArray, revolutions: float, sample_count: int, is_asynchronous: BoolArray
) -> None:
    """Clear `is_asynchronous` around each tone that lies exactly on an aliased harmonic.

    Chatter that is merely near one stays, because a harmonic's position is known to within a bin.
    """
    if (_MAX_ALIASED_HARMONIC + 1) * revolutions < len(power):
        return
    min_power = _MIN_HARMONIC_PROMINENCE * (2 * _MAIN_LOBE_BINS + 1) * float(np.median(power))
    revolutions = _fit_revolutions(power, revolutions, min_power)
    last_harmonic = min(
        _MAX_ALIASED_HARMONIC, int(_MAX_ALIASED_FREQUENCY * sample_count / revolutions)
    )
    for harmonic in range(int(sample_count / 2 / revolutions) + 1, last_harmonic + 1):
        position = abs(harmonic * revolutions - sample_count)
        centroid, tone_power = _find_centroid(power, position)
        is_tone, error = tone_power > min_power, abs(centroid - position)
        if is_tone and error <= _ALIAS_TOLERANCE + _ALIAS_TOLERANCE_PER_ORDER * harmonic:
            low = max(round(position) - _MAIN_LOBE_BINS - 1, 0)
            is_asynchronous[low : round(position) + _MAIN_LOBE_BINS + 2] = False


@njit(cache=True, nogil=True)
def _fit_revolutions(power: FloatArray, revolutions: float, min_power: float) -> float:
    """Return the revolution count that best fits the positions of harmonics above `min_power`."""
    moment = total = 0.0
    for harmonic in range(1, int(len(power) / revolutions) + 1):
        position, tone_power = _find_centroid(power, harmonic * revolutions)
        if tone_power > min_power and abs(position - harmonic * revolutions) <= 1:
            weight = harmonic * np.sqrt(tone_power)
            moment, total = moment + weight * position, total + weight * harmonic
    return moment / total if total else revolutions


@njit(cache=True, nogil=True)
def _find_centroid(power: FloatArray, position: float) -> tuple[float, float]:
    """Return the centroid and the power of the main lobe around `position`."""
    center, moment, total = round(position), 0.0, 1e-30
    for index in range(
        max(center - _MAIN_LOBE_BINS, 0), min(center + _MAIN_LOBE_BINS + 1, len(power))
    ):
        moment, total = moment + power[index] * (index - center), total + power[index]
    return center + moment / total, total


@njit(cache=True, nogil=True)
def _refine_revolutions(power: FloatArray, nominal_revolutions: float) -> float:
    """Find the revolution count near the nominal one whose harmonics match the most tones.

    The spectrum is compressed by a fourth root, so that one strong tone cannot dominate the score.
    """
    harmonic_count = min(
        _MAX_HARMONICS, int((len(power) - 2) / (nominal_revolutions * (1 + _SPEED_TOLERANCE)))
    )
    step_count = min(
        _MAX_SEARCH_STEPS, int(2 * _SPEED_TOLERANCE * harmonic_count * nominal_revolutions) + 1
    )
    compressed = np.sqrt(np.sqrt(power))
    best, best_score = nominal_revolutions, 0.0
    for step in range(-step_count, step_count + 1):
        revolutions = nominal_revolutions * (1 + _SPEED_TOLERANCE * step / step_count)
        score = 0.0
        for harmonic in range(1, harmonic_count + 1):
            index = int(harmonic * revolutions)
            score += compressed[index] + (harmonic * revolutions - index) * (
                compressed[index + 1] - compressed[index]
            )
        score *= 1 - 0.05 * abs(step) / step_count  # prefer the nominal speed if scores are close
        if score > best_score:
            best, best_score = revolutions, score
    return best
