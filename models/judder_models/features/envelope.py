"""Envelope spectra, which show the repetition frequencies of impacts that excite resonances."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft
from numba import njit

from judder_models.arrays import Float32Array, Float64Array, FloatArray, IntArray, check_array

# Overlapping wide bands cover the spectrum. If the sample rate allows, narrow bands isolate a
# resonance at its low end.
_WIDE_BAND_COUNT, _NARROW_BAND_COUNT = 6, 3
# Number of whitening blocks in the width of the modulation spectrum. Every second block then
# contains a spectral line of any impact train whose third harmonic is in that spectrum.
_WHITENING_BLOCKS = 6
# The highest repetition frequency that an envelope can represent, as a fraction of the sample rate.
MAX_MODULATION_FRACTION = 0.3


def envelope_spectrum(
    signal: FloatArray, rate: float, band: tuple[float, float] | None = None
) -> tuple[Float64Array, Float64Array]:
    """Compute the amplitude spectrum of a signal's band-pass filtered Hilbert envelope.

    Parameters
    ----------
    signal : (sample_count,)
    rate : the sample rate in Hz
    band : the pass band in Hz; by default the upper three quarters of the spectrum

    Returns
    -------
    frequencies : (bin_count,), in Hz, from 0 to the width of the band
    amplitudes : (bin_count,), RMS in the signal's unit

    Examples
    --------
    >>> time = np.arange(8000) / 8000
    >>> signal = (1 + 0.5 * np.cos(2 * np.pi * 107 * time)) * np.sin(2 * np.pi * 3000 * time)
    >>> frequencies, amplitudes = envelope_spectrum(signal, 8000)
    >>> int(frequencies[amplitudes.argmax()])
    107
    """
    signal = np.asarray(signal, np.float64)
    if signal.ndim != 1 or signal.size < 16:
        raise ValueError(f"signal must be 1-D with at least 16 samples, got shape {signal.shape}")
    if not np.isfinite(signal).all():
        raise ValueError("signal must be finite, but contains NaN or infinity")
    low, high = band or (rate / 8, rate / 2)
    if not 0 <= low < high <= rate / 2:
        raise ValueError(
            f"band must be an increasing range between 0 and {rate / 2:g} Hz (half the rate), "
            f"got {low:g} to {high:g} Hz"
        )
    frequencies = scipy.fft.rfftfreq(signal.size, 1 / rate)
    is_in_band = (low <= frequencies) & (frequencies <= high)
    filtered = scipy.fft.rfft(signal - signal.mean()) * is_in_band
    envelope = 2 * np.abs(scipy.fft.ifft(filtered, signal.size))
    taper = np.hanning(signal.size + 1)[:-1]
    spectrum = scipy.fft.rfft((envelope - np.average(envelope, weights=taper)) * taper)
    is_in_range = frequencies <= high - low
    return frequencies[is_in_range], np.abs(spectrum[is_in_range]) * np.sqrt(2) / taper.sum()


def compute_modulation_spectra(
    window: FloatArray, rate: float, max_frequency: float
) -> tuple[Float32Array, IntArray]:
    """Compute the modulation depth of several carrier bands, up to `max_frequency` in Hz.

    The spectrum is first whitened by half in dB, which keeps an excited resonance above the
    adjacent frequencies. Isolated tones would beat with each other, so they are limited to the
    level of the surrounding peaks. An impact train thus keeps its comb of spectral lines, however
    narrow they are in a long window.

    Parameters
    ----------
    window : (sample_count,) float32
    rate : the sample rate in Hz
    max_frequency : at most `MAX_MODULATION_FRACTION * rate`

    Returns
    -------
    spectra : (band_count, bin_count) float32, at the window's frequency resolution
        The power spectrum of each squared envelope, relative to its mean. Its square root is 1 for
        sharp impacts without noise, and 0 without modulation. The last row combines all bands.
    edges : (band_count, 2), each band's first and last bin in the window's spectrum
    """
    check_array("window", window, ndim=1)
    # Rounding up to a multiple of 32 lets similar speeds share one cached plan.
    bin_count = 32 * (int(max_frequency * len(window) / rate) // 32 + 2)
    plan = _plan_demodulation(len(window), rate, bin_count)
    spectrum = scipy.fft.rfft(_normalize_and_taper(window, plan.taper), overwrite_x=True)
    _whiten(spectrum.view(np.float32), plan.edges[-1], max(plan.bin_count // _WHITENING_BLOCKS, 8))
    bands = _extract_bands(spectrum.view(np.float32), plan.edges[:-1], plan.envelope_length)
    analytic = scipy.fft.ifft(bands.view(np.complex64), overwrite_x=True)
    envelope_spectra = scipy.fft.rfft(
        _square_magnitudes(analytic.view(np.float32)), overwrite_x=True
    )
    return _compute_depth_spectra(envelope_spectra.view(np.float32), plan.bin_count), plan.edges


class _DemodulationPlan(NamedTuple):
    """The taper, carrier bands and FFT sizes for one window length and sample rate."""

    taper: Float32Array
    edges: IntArray
    envelope_length: int  # samples in each band's envelope
    bin_count: int  # bins in each modulation spectrum


@lru_cache(maxsize=64)
def _plan_demodulation(length: int, rate: float, bin_count: int) -> _DemodulationPlan:
    # Squaring the envelope turns this into a Hann taper.
    taper = np.sin(np.pi * np.arange(length) / length).astype(np.float32)
    first, last = int(min(0.04, 1000 / rate) * length), int(0.48 * length)
    width = min(max(length // 8, bin_count * 5 // 4), last - first)
    wide_count = min(_WIDE_BAND_COUNT, 1 + math.ceil(2 * (last - first - width) / width))
    edges = [
        (start, start + width) for start in np.linspace(first, last - width, wide_count).tolist()
    ]
    if (narrow_width := max(length // 24, bin_count * 5 // 4)) < 0.7 * width:
        edges += [
            (first + k * narrow_width // 2, first + (k + 2) * narrow_width // 2)
            for k in range(_NARROW_BAND_COUNT)
        ]
    # A squared envelope has the bandwidth of its band, and must not alias into the returned bins.
    envelope_length = scipy.fft.next_fast_len(max(width + 1 + bin_count, 2 * bin_count), real=True)
    return _DemodulationPlan(
        taper, np.array([*edges, (first, last)], np.int64), envelope_length, bin_count
    )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _normalize_and_taper(window: FloatArray, taper: Float32Array) -> Float32Array:
    """Remove the mean, normalise so that fourth powers fit in float32, and apply `taper`."""
    mean = deviation_sum = 0.0
    for index in range(len(window)):
        mean += window[index]
    mean /= len(window)
    for index in range(len(window)):
        deviation_sum += abs(window[index] - mean)
    gain = 1 / (deviation_sum + 1e-300)
    out = np.empty(len(window), np.float32)
    for index in range(len(window)):
        out[index] = (window[index] - mean) * gain * taper[index]
    return out


# The following kernels take complex numbers as pairs of float32, so that their loops vectorise.
@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _whiten(spectrum: Float32Array, edges: IntArray, block_size: int) -> None:
    """Limit isolated tones, and partly whiten `spectrum` between the bins `edges`, in place."""
    band = spectrum[2 * edges[0] : 2 * edges[1]]
    power = np.empty(len(band) // 2, np.float32)
    for i in range(len(power)):
        power[i] = band[2 * i] ** 2 + band[2 * i + 1] ** 2 + np.float32(1e-30)
    block_count = max(len(power) // block_size, 1)
    peaks = np.zeros(block_count, np.float32)
    for block in range(block_count):
        for i in range(block * len(power) // block_count, (block + 1) * len(power) // block_count):
            peaks[block] = max(peaks[block], power[i])
    for block in range(block_count):
        first, last = block * len(power) // block_count, (block + 1) * len(power) // block_count
        ceiling, total = np.float32(_compute_local_median(peaks, block)), np.float32(0)
        for i in range(first, last):
            total += min(power[i], ceiling)
        gain = np.float32(1) / np.sqrt(np.sqrt(total / np.float32(last - first)))
        for i in range(first, last):
            bin_gain = gain * np.sqrt(min(ceiling / power[i], np.float32(1)))
            band[2 * i] *= bin_gain
            band[2 * i + 1] *= bin_gain


@njit(cache=True, nogil=True)
def _compute_local_median(peaks: Float32Array, index: int) -> float:
    """Return the median of the five `peaks` around `index`."""
    first = max(min(index - 2, len(peaks) - 5), 0)
    neighbours = peaks[first : first + 5]
    for peak in neighbours:
        smaller_count = 0
        for other in neighbours:
            smaller_count += other < peak
        if smaller_count == len(neighbours) // 2:
            return float(peak)
    return float(peaks[index])


@njit(cache=True, nogil=True)
def _extract_bands(spectrum: Float32Array, edges: IntArray, envelope_length: int) -> Float32Array:
    """Shift each band to 0 Hz, and pad it with zeros to `envelope_length` bins."""
    out = np.zeros((len(edges), 2 * envelope_length), np.float32)
    for band in range(len(edges)):
        source, target = spectrum[2 * edges[band, 0] : 2 * edges[band, 1]], out[band]
        for index in range(len(source)):
            target[index] = source[index] * np.float32(envelope_length)
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _square_magnitudes(analytic: Float32Array) -> Float32Array:
    out = np.empty((len(analytic), analytic.shape[1] // 2), np.float32)
    for band in range(len(analytic)):
        source, target = analytic[band], out[band]
        for index in range(len(target)):
            target[index] = source[2 * index] ** 2 + source[2 * index + 1] ** 2
    return out


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compute_depth_spectra(spectra: Float32Array, bin_count: int) -> Float32Array:
    """Return each spectrum's power relative to its bin 0, followed by that of their sum."""
    band_count = len(spectra)
    out = np.empty((band_count + 1, bin_count), np.float32)
    combined = np.zeros(2 * bin_count, np.float32)
    for band in range(band_count + 1):
        source, target = spectra[band] if band < band_count else combined, out[band]
        gain = np.float32(1) / (source[0] + np.float32(1e-30))
        for i in range(bin_count):
            target[i] = (source[2 * i] * gain) ** 2 + (source[2 * i + 1] * gain) ** 2
        if band < band_count:
            for index in range(2 * bin_count):
                combined[index] += source[index] * gain
    return out
