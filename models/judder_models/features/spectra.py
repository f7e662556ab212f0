"""Power spectra of windows, and the band, velocity and order levels derived from them."""

from functools import lru_cache

import numpy as np
import scipy.fft
from numba import njit

from judder_models.arrays import (
    BoolArray,
    ComplexArray,
    Float32Array,
    Float64Array,
    FloatArray,
    check_array,
    check_lengths,
)
from judder_models.features.integration import convert_to_velocity
from judder_models.features.levels import compute_mean

COARSE_BAND_COUNT = 64
# Column indices of the result of `compute_spectrum_levels`, after the coarse bands.
VELOCITY, ORDER_1, ORDER_2, ORDER_3, TONALITY = range(COARSE_BAND_COUNT, COARSE_BAND_COUNT + 5)
VELOCITY_UPPER_CUTOFF = 1000.0  # Hz
# Cycles of the lower cutoff in a window, because bins 0 and 1 are unusable.
MIN_VELOCITY_CYCLES = 2.0
# Relative error of a nameplate speed, which is due to motor slip.
_SPEED_TOLERANCE = 0.03


def compute_power_spectra(windows: FloatArray) -> Float32Array:
    """Compute the power spectrum of each window, without its mean and with a Hann taper.

    Parameters
    ----------
    windows : (window_count, sample_count) float32

    Returns
    -------
    (window_count, sample_count // 2 + 1) float32
        The power in each bin, in the signal's unit squared. For a stationary signal, a row sums to
        the mean square.
    """
    check_array("windows", windows, ndim=2)
    tapered = _apply_taper(windows, _build_hann_taper(windows.shape[1]))
    return _square_magnitudes(scipy.fft.rfft(tapered, overwrite_x=True))


def compute_spectrum_levels(
    power: FloatArray, resolution: FloatArray, rpm: FloatArray, is_acceleration: BoolArray
) -> Float64Array:
    """Compute the coarse bands, the velocity and the shaft orders of each power spectrum.

    Parameters
    ----------
    power : (window_count, bin_count) float32, from `compute_power_spectra`
    resolution : (window_count,), the bin width in Hz
    rpm : (window_count,), the shaft speed, or NaN if it is unknown
    is_acceleration : (window_count,) bool, true for acceleration and false for velocity

    Returns
    -------
    (window_count, COARSE_BAND_COUNT + 5)
        The power in `COARSE_BAND_COUNT` bands of equal width; the RMS `VELOCITY` in the band of ISO
        20816; the RMS velocity at `ORDER_1` to `ORDER_3`, or NaN if the resolution cannot separate
        them; and `TONALITY`, the ratio of the strongest bin to the mean bin, which is about
        ln(bin_count) for white noise. Velocities from acceleration are in the signal's unit × s.
    """
    check_array("power", power, ndim=2, dtype=np.float32)
    check_lengths(len(power), resolution=resolution, rpm=rpm, is_acceleration=is_acceleration)
    out = np.full((len(power), COARSE_BAND_COUNT + 5), np.nan)
    _compute_spectrum_levels(power, resolution, rpm, is_acceleration, out)
    return out


@njit(cache=True, nogil=True)
def get_velocity_lower_cutoff(rpm: float) -> float:
    """Return the lower cutoff in Hz of the velocity band of ISO 20816. `rpm` may be NaN."""
    return 2.0 if 0 < rpm < 600 else 10.0


@njit(cache=True, nogil=True)
def can_resolve_velocity(spectrum: FloatArray, resolution: float, rpm: float) -> bool:
    """Return whether a power spectrum with this `resolution` in Hz covers the velocity band.

    The window may be 25% too short for the lower cutoff, unless the lowest bins contain a tone.
    """
    cycles = get_velocity_lower_cutoff(rpm) / resolution * (1 + 1e-9)
    if cycles >= MIN_VELOCITY_CYCLES or cycles < 0.75 * MIN_VELOCITY_CYCLES:
        return cycles >= MIN_VELOCITY_CYCLES
    return bool(spectrum[1] <= max(spectrum[3], 20 * np.median(spectrum[4:13])))


@lru_cache(maxsize=16)
def _build_hann_taper(length: int) -> Float32Array:
    """Return a Hann taper, scaled so that a one-sided power spectrum sums to the mean square."""
    taper = np.hanning(length + 1)[:-1]
    return (taper * np.sqrt(2 / length / (taper @ taper))).astype(np.float32)


@njit(cache=True, nogil=True)
def _apply_taper(windows: FloatArray, taper: FloatArray) -> FloatArray:
    """Subtract each window's mean, and multiply it by `taper`."""
    out = np.empty_like(windows)
    for index in range(len(windows)):
        window, tapered = windows[index], out[index]
        mean = np.float32(compute_mean(window))
        for i in range(len(window)):
            tapered[i] = (window[i] - mean) * taper[i]
    return out


@njit(cache=True, nogil=True)
def _square_magnitudes(spectra: ComplexArray) -> Float32Array:
    out = np.empty(spectra.shape, np.float32)
    for index in range(len(spectra)):
        spectrum, power = spectra[index], out[index]
        for i in range(len(power)):
            power[i] = spectrum[i].real ** 2 + spectrum[i].imag ** 2
    return out


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _compute_spectrum_levels(
    power: FloatArray,
    resolution: FloatArray,
    rpm: FloatArray,
    is_acceleration: BoolArray,
    out: FloatArray,
) -> None:
    bin_count = power.shape[1] - 1
    for index in range(len(power)):
        spectrum, row = power[index], out[index]
        total_power = 0.0
        for band in range(COARSE_BAND_COUNT):
            start = 1 + band * bin_count // COARSE_BAND_COUNT
            stop = 1 + (band + 1) * bin_count // COARSE_BAND_COUNT
            band_bins = spectrum[start:stop]
            band_power = 0.0
            for i in range(len(band_bins)):
                band_power += band_bins[i]
            row[band] = band_power
            total_power += band_power
        row[TONALITY] = (
            _find_maximum(spectrum) * bin_count / total_power if total_power > 0 else 0.0
        )
        bin_width, shaft_frequency = resolution[index], rpm[index] / 60
        row[VELOCITY] = compute_velocity(spectrum, bin_width, rpm[index], is_acceleration[index])
        # The taper's main lobe spans two bins on each side, so orders must be four bins apart.
        if shaft_frequency >= 4 * bin_width:
            for order in range(1, 4):
                centre = order * shaft_frequency
                half_width = min(2 * bin_width + _SPEED_TOLERANCE * centre, shaft_frequency / 2)
                if centre + half_width <= bin_count * bin_width:
                    row[VELOCITY + order] = _compute_band_velocity(
                        spectrum,
                        bin_width,
                        centre - half_width,
                        centre + half_width,
                        is_acceleration[index],
                    )


@njit(cache=True, nogil=True)
def compute_velocity(
    spectrum: FloatArray, resolution: float, rpm: float, is_acceleration: bool
) -> float:
    """Return the `VELOCITY` of one power spectrum, in the band that `rpm` selects."""
    # A tone at the cutoff leaks into the bin below it, so that bin is included.
    low = get_velocity_lower_cutoff(rpm) - resolution
    return _compute_band_velocity(spectrum, resolution, low, VELOCITY_UPPER_CUTOFF, is_acceleration)


@njit(cache=True, nogil=True)
def _find_maximum(spectrum: FloatArray) -> float:
    # Non-negative floats have the same order as their bit patterns, and an integer loop vectorises.
    bits = spectrum.view(np.int32)
    max_bits = np.int32(0)
    for i in range(len(bits)):
        max_bits = max(max_bits, bits[i])
    return float(np.int32(max_bits).view(np.float32))


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _compute_band_velocity(
    spectrum: FloatArray, bin_width: float, low: float, high: float, is_acceleration: bool
) -> float:
    """Return the RMS velocity between the frequencies `low` and `high` in Hz."""
    # Bins 0 and 1 contain the remainder of the mean and of drift.
    first_bin = max(2, int(np.ceil(low / bin_width - 1e-9)))
    band = spectrum[first_bin : int(high / bin_width + 1e-9) + 1]
    total = 0.0
    for i in range(len(band)):
        # Dividing by bin² + 1 instead of bin² compensates for the taper's leakage into lower bins.
        total += band[i] / ((first_bin + i) ** 2 + 1.0) if is_acceleration else band[i]
    rms = float(np.sqrt(total))
    return convert_to_velocity(rms, bin_width) if is_acceleration else rms
