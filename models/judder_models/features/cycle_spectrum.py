"""The spectrum of a machining cycle, accumulated window by window in bands of a twelfth octave.

The bands end at the Nyquist frequency, so they depend on the sample rate and not on the window.
"""

import numpy as np
from numba import njit

from judder_models.arrays import FloatArray

_BANDS_PER_OCTAVE = 12
BAND_COUNT = 10 * _BANDS_PER_OCTAVE
OCTAVE_COUNT = 4  # the highest ones, whose floors are measured
_MIN_PROMINENCE = 4  # of a tone, in power over the median of the octave around it
_SILENCE_DB = -300.0
_EDGES = 2.0 ** (np.arange(-BAND_COUNT, 1) / _BANDS_PER_OCTAVE)  # relative to the Nyquist frequency


@njit(cache=True, nogil=True)
def compute_high_fraction(power: FloatArray, cutoff_bin: float) -> float:
    """Return the fraction of `power` (bin_count,) from `cutoff_bin` on. It is never 0."""
    first_bin = int(np.ceil(cutoff_bin))
    high_power = float(power[first_bin:].sum()) + 1e-30
    return high_power / (float(power[:first_bin].sum()) + high_power)


@njit(cache=True, nogil=True)
def add_band_powers(power: FloatArray, band_powers: FloatArray) -> None:
    """Add a window's `power` (bin_count,) to `band_powers` (BAND_COUNT,), in place.

    A bin that an edge divides contributes to both bands in proportion.
    """
    last_bin = len(power) - 1
    for band in range(min(BAND_COUNT, len(band_powers))):
        low, high = _EDGES[band] * last_bin + 0.5, _EDGES[band + 1] * last_bin + 0.5
        for index in range(int(low), int(high) + 1):
            band_powers[band] += power[index] * (min(high, index + 1) - max(low, index))


@njit(cache=True, nogil=True)
def measure_cycle(band_powers: FloatArray, cutoff: float) -> tuple[FloatArray, float, float, float]:
    """Measure a cycle's mean `band_powers` in dB.

    Lines are weighted as velocity, which favours the spindle's own frequency over its harmonics.
    `cutoff`, below which they are ignored, is relative to the Nyquist frequency.

    Returns
    -------
    levels : the strongest line, and then the floors of the highest octaves in ascending order. A
        floor is a median, so no single tone moves it.
    tone_position : of the strongest prominent line, relative to the Nyquist frequency; 0 if none is
    tone_level : of that line
    subharmonic_level : of the strongest line at a half, a third or a quarter of its frequency

    Examples
    --------
    >>> power, band_powers = np.full(257, 1e-6), np.zeros(BAND_COUNT)
    >>> power[[8, 64, 128]] = 100.0, 1.0, 2.0
    >>> add_band_powers(power, band_powers)
    >>> round(measure_cycle(band_powers, 0.075)[1], 2)
    0.25
    """
    line_levels, tone_band = np.full(BAND_COUNT, _SILENCE_DB), 0
    for band in range(1, BAND_COUNT):
        if _EDGES[band - 1] < cutoff:
            continue
        pair_power = band_powers[band - 1] + band_powers[band] + 1e-30  # a tone may lie on an edge
        line_levels[band] = 10 * np.log10(pair_power / _EDGES[band] ** 2)
        nearby = band_powers[max(band - _BANDS_PER_OCTAVE // 2, 0) : band + _BANDS_PER_OCTAVE // 2]
        is_stronger = line_levels[band] > line_levels[tone_band]
        if is_stronger and pair_power >= 2 * _MIN_PROMINENCE * np.median(nearby):
            tone_band = band
    subharmonic_level = _SILENCE_DB
    for divisor in (2, 3, 4):
        band = max(tone_band - round(_BANDS_PER_OCTAVE * np.log2(divisor)), 0)
        subharmonic_level = max(subharmonic_level, line_levels[band])
    levels = np.full(1 + OCTAVE_COUNT, line_levels.max())
    for octave in range(OCTAVE_COUNT):
        start = BAND_COUNT - (OCTAVE_COUNT - octave) * _BANDS_PER_OCTAVE
        floor = np.median(band_powers[start : start + _BANDS_PER_OCTAVE])
        levels[1 + octave] = 10 * np.log10(floor + 1e-30)
    tone_position = _EDGES[tone_band] if tone_band else 0.0
    return levels, tone_position, line_levels[tone_band], subharmonic_level
