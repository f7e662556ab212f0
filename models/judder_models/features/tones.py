"""The strongest tones of a window, which show that a shaft rotates and how its speed changes."""

import numpy as np
from numba import njit

from judder_models.arrays import BoolArray, Float64Array, FloatArray, check_array, check_lengths
from judder_models.features.spectra import VELOCITY_UPPER_CUTOFF

TONE_COUNT = 6
# Minimum ratio of a tone to the median of the adjacent bins. Noise reaches it in one bin of 10⁵.
_MIN_PROMINENCE = 40.0
# Offsets in bins of the noise estimate; nearer bins contain the tone's main lobe.
_MIN_NOISE_OFFSET, _MAX_NOISE_OFFSET = 3, 14
_MIN_BIN = 5
# Two tones match within this fraction of their frequency plus this fraction of a bin.
_RELATIVE_TOLERANCE, _BIN_TOLERANCE = 0.004, 0.2
_MAX_SPEED_RATIO = 3.2  # between two speeds of one machine
_MIN_MATCH_FRACTION = 0.6  # of the tones or windows that must match


def find_strongest_tones(
    power: FloatArray, resolution: FloatArray, is_acceleration: BoolArray
) -> Float64Array:
    """Find the tones with the highest velocity in each spectrum, excluding mains harmonics.

    The parameters are those of `compute_spectrum_levels`.

    Returns
    -------
    (window_count, TONE_COUNT)
        Frequencies in Hz, in descending order of velocity, padded with 0.
    """
    check_array("power", power, ndim=2)
    check_lengths(len(power), resolution=resolution, is_acceleration=is_acceleration)
    return _find_strongest_tones(power, resolution, is_acceleration)


@njit(cache=True, nogil=True)
def _find_strongest_tones(
    power: FloatArray, resolution: FloatArray, is_acceleration: BoolArray
) -> Float64Array:
    """Keep each window's strongest tones in order by insertion sort."""
    tones = np.zeros((len(power), TONE_COUNT))
    strengths = np.empty(TONE_COUNT)
    for index in range(len(power)):
        spectrum, frequencies, bin_width = power[index], tones[index], resolution[index]
        strengths[:] = 0.0
        for i in range(
            _MIN_BIN,
            int(min(VELOCITY_UPPER_CUTOFF / bin_width, len(spectrum) - _MAX_NOISE_OFFSET - 1)),
        ):
            peak = spectrum[i]
            if peak < 10 * min(
                spectrum[i - _MIN_NOISE_OFFSET], spectrum[i + _MIN_NOISE_OFFSET]
            ) or not _is_tone(spectrum, i):
                continue
            left, middle, right = np.sqrt(spectrum[i - 1]), np.sqrt(peak), np.sqrt(spectrum[i + 1])
            frequency = (i + 2 * (right - left) / (left + 2 * middle + right)) * bin_width
            strength = peak / i**2 if is_acceleration[index] else peak
            if strength > strengths[-1] and not _is_mains_harmonic(frequency, bin_width):
                rank = TONE_COUNT - 1
                while rank and strength > strengths[rank - 1]:
                    strengths[rank], frequencies[rank] = strengths[rank - 1], frequencies[rank - 1]
                    rank -= 1
                strengths[rank], frequencies[rank] = strength, frequency
    return tones


@njit(cache=True, nogil=True)
def estimate_speed_ratio(
    reference: FloatArray, tones: FloatArray, resolution: float, expected_ratio: float
) -> float:
    """Estimate the common factor that maps the `reference` frequencies to `tones`, both in Hz.

    The result is NaN if too few tones match. A single tone can confirm only a factor of 1. If
    harmonics match two factors equally well, the factor nearer to `expected_ratio` is returned.
    """
    reference_count = np.count_nonzero(reference)
    best_ratio, best_count = np.nan, max(2, int(np.ceil(_MIN_MATCH_FRACTION * reference_count))) - 1
    unchanged_count = _count_matches(reference, tones, 1.0, resolution)
    if unchanged_count and 2 * unchanged_count >= reference_count:
        best_ratio, best_count = 1.0, max(best_count, unchanged_count)
    for reference_tone in reference:
        for tone in tones:
            if (
                unchanged_count < reference_count
                and reference_tone > 0
                and reference_tone / _MAX_SPEED_RATIO < tone < reference_tone * _MAX_SPEED_RATIO
            ):
                match_count = _count_matches(reference, tones, tone / reference_tone, resolution)
                if match_count > best_count or (
                    match_count == best_count > 1
                    and abs(np.log(tone / reference_tone / expected_ratio))
                    < abs(np.log(best_ratio / expected_ratio)) - 0.1
                ):
                    best_ratio, best_count = tone / reference_tone, match_count
    return best_ratio


@njit(cache=True, nogil=True)
def find_persistent_tones(tones: FloatArray, resolution: float) -> Float64Array:
    """Find the tones that occur in most windows, at the speed of one of those windows.

    `tones` is (window_count, TONE_COUNT), from `find_strongest_tones`. The result is (TONE_COUNT,)
    in Hz, with 0 in unused elements.
    """
    best = np.zeros(TONE_COUNT)
    for candidate in tones[len(tones) // 16 :: max(1, len(tones) // 8)]:
        match_counts = np.zeros(TONE_COUNT)
        for window in tones:
            ratio = estimate_speed_ratio(candidate, window, resolution, 1.0)
            for i in range(TONE_COUNT):
                match_counts[i] += _count_matches(
                    candidate[i : i + 1], window, 1.0 if np.isnan(ratio) else ratio, resolution
                )
        persistent = np.where(match_counts >= _MIN_MATCH_FRACTION * len(tones), candidate, 0.0)
        if np.count_nonzero(persistent) > np.count_nonzero(best):
            best = persistent
    return best


@njit(cache=True, nogil=True)
def _is_tone(spectrum: FloatArray, peak_bin: int) -> bool:
    """Return whether `peak_bin` is a local maximum with at least `_MIN_PROMINENCE`."""
    if not spectrum[peak_bin - 1] <= spectrum[peak_bin] > spectrum[peak_bin + 1]:
        return False
    threshold, noise_count, below_count = spectrum[peak_bin] / _MIN_PROMINENCE, 0, 0
    for j in range(max(2, peak_bin - _MAX_NOISE_OFFSET), peak_bin + _MAX_NOISE_OFFSET + 1):
        if abs(j - peak_bin) >= _MIN_NOISE_OFFSET:
            noise_count += 1
            below_count += spectrum[j] < threshold
    return 2 * below_count > noise_count


@njit(cache=True, nogil=True)
def _is_mains_harmonic(frequency: float, resolution: float) -> bool:
    for mains in (50.0, 60.0):
        harmonic = round(frequency / mains)
        if (
            0 < harmonic <= 6
            and abs(frequency - harmonic * mains) < harmonic / 20 + resolution / 20
        ):
            return True
    return False


@njit(cache=True, nogil=True)
def _count_matches(
    reference: FloatArray, tones: FloatArray, ratio: float, resolution: float
) -> int:
    """Count the `reference` tones that occur in `tones` after multiplication by `ratio`."""
    count = 0
    for reference_tone in reference:
        for tone in tones:
            if (
                reference_tone > 0
                and tone > 0
                and abs(tone - ratio * reference_tone)
                < _RELATIVE_TOLERANCE * tone + _BIN_TOLERANCE * resolution
            ):
                count += 1
                break
    return count
