"""Measurement of impacts whose rate is known, by the harmonics of that rate in an envelope."""

import math

import numpy as np
from numba import njit

from judder_models.arrays import FloatArray
from judder_models.features.peaks import estimate_noise_floor

_HARMONIC_COUNT = 8
_MIN_HARMONIC_COUNT = 5
_STEP = 0.5  # bins by which the highest harmonic moves between two trial rates


@njit(cache=True, nogil=True, error_model="numpy")
def measure_impact_comb(
    spectra: FloatArray, position: float, tolerance: float, min_prominence: float
) -> tuple[float, float, int]:
    """Find the deepest comb of harmonics within the relative `tolerance` of `position`.

    A comb's depth is the amplitude that three quarters of its harmonics reach. A smooth modulation
    has few harmonics, and a comb at a multiple of `position` has gaps, so neither has any depth.

    Parameters
    ----------
    spectra : (band_count, bin_count), from `compute_modulation_spectra`
    position : the expected rate, in bins
    min_prominence : the ratio to the noise floor that the power of those harmonics must reach

    Returns
    -------
    position, depth, band : the depth is 0 if there is no comb
    """
    count = int(min((spectra.shape[1] - 2) / (position * (1 + tolerance)), _HARMONIC_COUNT))
    best = position, 0.0, 0
    if count < _MIN_HARMONIC_COUNT:
        return best
    step_count = int(tolerance * position * count / _STEP)
    powers, floors = np.empty(count), np.empty(count)
    for band in range(len(spectra)):
        power = spectra[band]
        for harmonic in range(count):
            floors[harmonic] = estimate_noise_floor(power, (harmonic + 1) * position, 20.0)
        for step in range(-step_count, step_count + 1):
            trial = position + step * _STEP / count
            for harmonic in range(count):
                index = int((harmonic + 1) * trial)
                line = max(power[index], power[index + 1])
                powers[harmonic] = line if line > min_prominence * floors[harmonic] else 0.0
            depth = math.sqrt(np.sort(powers)[count // 4])
            if depth > best[1]:
                best = trial, depth, band
    return best
