"""The band levels that the methods `spectrum` and `envelope`, and the novelty check, use."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.fft import ifft, rfft

from judder_models.arrays import Float64Array, FloatArray, check_array

LINEAR_BAND_COUNT = 64
# The first linear band contains all low shaft orders. The logarithmic bands resolve them, which
# distinguishes unbalance from misalignment.
LOG_BAND_COUNT = 16
ENVELOPE_BAND_COUNT = 32
# A band that is 90 dB below the total power contains only leakage and rounding noise.
_POWER_FLOOR_FRACTION = 1e-9


def compute_band_levels(windows: FloatArray) -> Float64Array:
    """Compute the level in dB of 80 frequency bands of each window.

    The bands are overlapping triangular filters, so the levels change smoothly when a tone moves
    with the speed.

    Parameters
    ----------
    windows : (window_count, sample_count), with at least 256 samples

    Returns
    -------
    (window_count, 80)
        64 linearly spaced bands up to the Nyquist frequency, followed by 16 logarithmically spaced
        bands at the low end of the spectrum.
    """
    check_array("windows", windows, ndim=2)
    taper, weights = _build_filter_bank(windows.shape[1])
    centred = windows - windows.mean(axis=1, keepdims=True, dtype=np.float64)
    spectra = rfft(centred * taper)
    power = (weights @ (spectra.real**2 + spectra.imag**2).T).T
    floor = (
        _POWER_FLOOR_FRACTION * power[:, :LINEAR_BAND_COUNT].sum(axis=1, keepdims=True)
        + np.finfo(float).tiny
    )
    return np.asarray(10 * np.log10(power + floor))


@lru_cache(maxsize=16)
def _build_filter_bank(length: int) -> tuple[Float64Array, sparse.csr_array]:
    """Return the taper and the weights (band_count, bin_count) for this window `length`."""
    # A Tukey taper over an eighth at each end. A Hann taper would attenuate the impacts in half of
    # the window.
    edge_distance = np.minimum(np.arange(length), np.arange(length, 0, -1)) / length
    taper = np.sin(np.pi / 2 * np.minimum(8 * edge_distance, 1)) ** 2
    nyquist_bin = length // 2
    linear_corners = (np.arange(-1, LINEAR_BAND_COUNT + 1) + 0.5) * nyquist_bin / LINEAR_BAND_COUNT
    log_corners = np.geomspace(3, max(nyquist_bin / 16, 64), LOG_BAND_COUNT + 2)
    bins = np.arange(nyquist_bin + 1)
    triangles = [
        sparse.csr_array(np.interp(bins, corners[i : i + 3], [0, 1, 0])[None])
        for corners in (linear_corners, log_corners)
        for i in range(len(corners) - 2)
    ]
    return taper * np.sqrt(2 / length / (taper @ taper)), sparse.vstack(triangles, format="csr")


def compute_envelope_levels(windows: FloatArray) -> Float64Array:
    """Compute the modulation depth in dB of 32 logarithmically spaced bands of the envelope.

    All bearing defects excite the same resonances, and differ in the rate at which they do. That
    rate is the same on all machines of one type and speed, while their resonances differ.

    Parameters
    ----------
    windows : (window_count, sample_count), with at least 256 samples

    Returns
    -------
    (window_count, 32), up to a sixteenth of the sample rate, and independent of the signal's scale
    """
    check_array("windows", windows, ndim=2)
    length, tiny = windows.shape[1], np.finfo(float).tiny
    taper, weights = _build_envelope_filter_bank(length)
    spectra = rfft(windows - windows.mean(axis=1, keepdims=True, dtype=np.float64))
    spectra[:, : length // 16] = 0  # removes the shaft's harmonics
    envelopes = np.abs(ifft(spectra[:, : length // 2]))
    depths = envelopes / (envelopes.mean(axis=1, keepdims=True) + tiny) - 1
    power = np.abs(rfft(depths * taper)[:, : weights.shape[1]]) ** 2
    # Adding the noise floor limits the scatter of the bands that have only one or two bins.
    floor = np.median(power, axis=1, keepdims=True) + _POWER_FLOOR_FRACTION
    return np.asarray(10 * np.log10(power @ weights.T + floor))


@lru_cache(maxsize=16)
def _build_envelope_filter_bank(length: int) -> tuple[Float64Array, Float64Array]:
    """Return the envelope's taper, and the weights (band_count, bin_count) of its spectrum."""
    corners = np.geomspace(4, length // 16, ENVELOPE_BAND_COUNT + 2)
    bins = np.arange(length // 16 + 1)
    weights = np.array(
        [
            np.interp(bins, [min(low, centre - 1), centre, max(high, centre + 1)], [0, 1, 0])
            for low, centre, high in sliding_window_view(corners, 3)
        ]
    )
    return np.hanning(length // 2), weights / weights.sum(axis=1, keepdims=True)
