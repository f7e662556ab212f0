"""The eight IMF statistics of Li et al. (2012). This module does not import scikit-learn."""

import numpy as np
from numba import njit
from scipy.fft import rfft, rfftfreq

from judder_models.arrays import ComplexArray, Float64Array, FloatArray, check_array
from judder_models.features.sifting import emd

STATISTICS = (
    "energy_share",
    "kurtosis",
    "rms",
    "crest_factor",
    "skewness",
    "frequency_centre",
    "rms_frequency",
    "frequency_spread",
)


def compute_imf_statistics(
    windows: FloatArray, rate: float, n_imfs: int = 8, n_sifts: int | None = 10
) -> Float64Array:
    """Decompose each window by `emd`, and compute the `STATISTICS` of each IMF.

    Parameters
    ----------
    windows : (window_count, sample_count)
    rate : the sample rate in Hz
    n_imfs, n_sifts : as for `emd`

    Returns
    -------
    (window_count, n_imfs * 8), grouped by IMF. `EMDFeatures` describes the statistics.
    """
    check_array("windows", windows, ndim=2)
    features = np.zeros((len(windows), n_imfs, len(STATISTICS)))
    frequencies = rfftfreq(windows.shape[1], 1 / rate)
    for window, out in zip(windows, features, strict=True):
        imfs, _ = emd(window, n_imfs, n_sifts)
        # Normalise to a peak of 1, so that fourth powers neither overflow nor underflow.
        peak = float(np.abs(window).max()) or 1.0
        imfs /= peak
        _compute_statistics(imfs, rfft(imfs), frequencies, peak, out)
    return features.reshape(len(windows), n_imfs * len(STATISTICS))


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _compute_statistics(
    imfs: Float64Array,
    spectra: ComplexArray,
    frequencies: Float64Array,
    scale: float,
    out: Float64Array,
) -> None:
    """Write the `STATISTICS` of each IMF to a row of `out`. `scale` restores the RMS's unit."""
    sample_count = imfs.shape[1]
    weight = 1 / sample_count
    for imf_index in range(len(imfs)):
        imf, spectrum = imfs[imf_index], spectra[imf_index]
        mean = imf.sum() * weight
        variance = third_moment = fourth_moment = peak = 0.0
        for i in range(sample_count):
            deviation = imf[i] - mean
            variance += deviation**2 * weight
            third_moment += deviation**3 * weight
            fourth_moment += deviation**4 * weight
            peak = max(peak, abs(imf[i]))
        if variance == 0:  # the statistics of a missing IMF remain zero
            continue
        power = frequency_sum = squared_frequency_sum = 0.0
        for i in range(spectrum.size):
            bin_power = spectrum[i].real ** 2 + spectrum[i].imag ** 2
            power += bin_power
            frequency_sum += bin_power * frequencies[i]
            squared_frequency_sum += bin_power * frequencies[i] ** 2
        energy = variance + mean**2
        centre = frequency_sum / power
        mean_square = squared_frequency_sum / power
        out[imf_index, 0] = energy
        out[imf_index, 1] = fourth_moment / variance**2
        out[imf_index, 2] = np.sqrt(energy) * scale
        out[imf_index, 3] = peak / np.sqrt(energy)
        out[imf_index, 4] = third_moment / variance**1.5
        out[imf_index, 5] = centre
        out[imf_index, 6] = np.sqrt(mean_square)
        out[imf_index, 7] = np.sqrt(max(mean_square - centre**2, 0.0))
    total_energy = out[:, 0].sum()
    if total_energy > 0:
        for imf_index in range(len(imfs)):
            out[imf_index, 0] /= total_energy
