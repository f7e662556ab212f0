"""Detection of periodic impact trains in modulation spectra, by their first three harmonics."""

import math

import numpy as np
from numba import njit

from judder_models.arrays import Float64Array, FloatArray, check_array
from judder_models.features.peaks import (
    estimate_noise_floor,
    estimate_position_error,
    interpolate_peak,
)

HARMONIC_COUNT = 3
# Column indices of the result of `find_impact_trains`.
POSITION, ERROR, DEPTH, PROMINENCE, BAND = range(5)
_MAX_FITTED_HARMONICS = 6  # harmonics used to refine the position
_MAX_NOISE_HALF_WIDTH = 40.0  # bins
# Ratios of a bin's power to the noise floor.
_MIN_FUNDAMENTAL_RATIO, _MIN_HARMONIC_RATIO = 4.0, 10.0
_MAX_TRAINS = 256


def find_impact_trains(
    spectra: FloatArray, min_position: float, min_depth: float, min_prominence: float
) -> Float64Array:
    """Find each impact train from `min_position` up whose third harmonic is within `spectra`.

    A train that occurs in several bands is returned once, for the band with the best score.

    Parameters
    ----------
    spectra : (band_count, bin_count), from `compute_modulation_spectra`
    min_position : the lowest repetition frequency, in bins
    min_depth, min_prominence : lower limits of the corresponding result columns

    Returns
    -------
    (train_count, 5)
        `POSITION` and its standard `ERROR` are in bins. `DEPTH` is the mean amplitude of three
        harmonics above the noise, relative to the squared envelope's mean; it is 1 for sharp
        impacts without noise. `PROMINENCE` is the sum of their powers relative to the noise floor,
        about 4 for pure noise. `BAND` is a row index of `spectra`. In both sums, the largest term
        is limited to twice the second largest, because two beating tones produce a single spectral
        line and are not a train.
    """
    check_array("spectra", spectra, ndim=2)
    return _find_impact_trains(spectra, min_position, min_depth, min_prominence)


@njit(cache=True, nogil=True, error_model="numpy")
def _find_impact_trains(
    spectra: FloatArray, min_position: float, min_depth: float, min_prominence: float
) -> Float64Array:
    """Measure a train at each local maximum, and merge the trains at equal positions."""
    trains, count = np.empty((_MAX_TRAINS, 5)), 0
    min_power = (0.6 * min_depth) ** 2
    for band in range(len(spectra)):
        power = spectra[band]
        for index in range(max(int(min_position + 0.5), 3), (len(power) - 4) // HARMONIC_COUNT):
            if power[index] < min_power or not power[index - 1] <= power[index] > power[index + 1]:
                continue
            position, error, depth, prominence = _measure_train(power, index)
            if depth < min_depth or prominence < min_prominence:
                continue
            row = 0
            while row < count and abs(trains[row, POSITION] - position) > 0.7:
                row += 1
            if row == _MAX_TRAINS or (
                row < count
                and _score_train(depth, prominence)
                <= _score_train(trains[row, DEPTH], trains[row, PROMINENCE])
            ):
                continue
            trains[row, POSITION], trains[row, ERROR], trains[row, DEPTH] = position, error, depth
            trains[row, PROMINENCE], trains[row, BAND] = prominence, band
            count = max(count, row + 1)
    return trains[:count]


@njit(cache=True, nogil=True)
def get_modulation_depth(power: FloatArray, position: float) -> float:
    """Return one band's modulation amplitude at `position` in bins, or 0 outside its spectrum."""
    index = int(position + 0.5)
    return math.sqrt(power[index]) if 2 <= index < len(power) else 0.0


@njit(cache=True, nogil=True)
def measure_comb_depth(power: FloatArray, position: float, harmonic: int) -> float:
    """Measure the depth of the comb whose `harmonic`-th line is the train at `position`.

    `power` is a band's modulation power spectrum, `position` is in its bins, and a depth is a
    linear modulation amplitude. The result is the median depth of the comb's lines up to the
    train's third harmonic, excluding the train's own lines, minus the median depth midway between
    the lines.
    """
    fundamental = position / harmonic
    depths = np.empty((2, HARMONIC_COUNT * (harmonic - 1)))
    for index in range(depths.shape[1]):
        multiple = 1 + index + index // (harmonic - 1)
        depths[0, index] = get_modulation_depth(power, multiple * fundamental)
        depths[1, index] = get_modulation_depth(power, (multiple + 0.5) * fundamental)
    return float(np.median(depths[0]) - np.median(depths[1]))


@njit(cache=True, nogil=True)
def _score_train(depth: float, prominence: float) -> float:
    return depth * prominence / (prominence + 60)


@njit(cache=True, nogil=True, error_model="numpy")
def _measure_train(power: FloatArray, index: int) -> tuple[float, float, float, float]:
    """Return the position, error, depth and prominence of a train with its peak at `index`."""
    half_width = min(max(float(index), 12.0), _MAX_NOISE_HALF_WIDTH)
    position, total_weight = interpolate_peak(power, index), 0.0
    scatter = fitted_count = 0.0
    depths, ratios = np.zeros(HARMONIC_COUNT), np.zeros(HARMONIC_COUNT)
    for harmonic in range(1, _MAX_FITTED_HARMONICS + 1):
        centre = harmonic * position
        if centre > len(power) - 3:
            break
        peak = int(centre)
        peak += power[peak + 1] > power[peak]
        noise_power = estimate_noise_floor(power, float(peak), half_width)
        ratio = power[peak] / noise_power
        if harmonic == 1 and ratio < _MIN_FUNDAMENTAL_RATIO:
            return position, math.inf, 0.0, 0.0
        if harmonic <= HARMONIC_COUNT:
            peak_power = power[peak - 1] + power[peak] + power[peak + 1] - 3 * noise_power
            depths[harmonic - 1], ratios[harmonic - 1] = math.sqrt(max(peak_power, 0) / 1.5), ratio
        is_peak = power[peak - 1] <= power[peak] >= power[peak + 1]
        if harmonic == 1 or (is_peak and ratio > _MIN_HARMONIC_RATIO):
            harmonic_weight = (harmonic / estimate_position_error(power, peak, noise_power)) ** 2
            residual = interpolate_peak(power, peak) / harmonic - position
            position += harmonic_weight / (total_weight + harmonic_weight) * residual
            scatter += (
                total_weight * harmonic_weight / (total_weight + harmonic_weight) * residual**2
            )
            total_weight, fitted_count = total_weight + harmonic_weight, fitted_count + 1
    # Increase the error if the harmonics scatter by more than their own errors, because they then
    # do not all belong to one train.
    error = math.sqrt(max(scatter / max(fitted_count - 1, 1), 1) / total_weight)
    return position, error, _sum_with_cap(depths) / HARMONIC_COUNT, _sum_with_cap(ratios)


@njit(cache=True, nogil=True)
def _sum_with_cap(terms: FloatArray) -> float:
    """Sum three terms, with the largest limited to twice the second largest."""
    smallest, largest = min(terms[0], terms[1], terms[2]), max(terms[0], terms[1], terms[2])
    middle = terms[0] + terms[1] + terms[2] - smallest - largest
    return float(smallest + middle + min(largest, 2 * middle))
