"""Time-synchronous averaging of a gear, and indicators of a localised tooth fault."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from judder_models.arrays import Float32Array, FloatArray
from judder_models.features.order_tracking import resample, smooth_quadratic
from judder_models.features.peaks import POWER, find_tones

MESH_HARMONICS = 3
_MIN_MESH_PROMINENCE = 30.0
_MAX_SHAFT_ORDER = 3  # orders up to this one are caused by the shaft, not by the teeth


class ToothIndicators(NamedTuple):
    """The fault indicators of one synchronous average.

    FM4 is from Stewart (1977), and NA4 from Zakrajsek et al. (1993). Gaussian noise, and therefore
    a healthy gear, has an FM4 near 3.
    """

    fm4: float  # kurtosis of the difference signal: no mesh, shaft orders or first sidebands
    residual_variance: float  # variance of the residual signal, which retains the sidebands
    residual_fourth_moment: float  # NA4 is this divided by a squared reference variance
    coherent_kurtosis: (
        float  # FM4 of the part common to odd and even revolutions, with strong tones limited
    )
    locality: float  # largest fraction of the fourth moment within a sixth of a revolution
    peak: float  # peak of the difference signal, relative to the RMS of the mesh tones


def find_mesh(power: FloatArray, speed: float, teeth: int, tolerance: float) -> tuple[int, float]:
    """Find the most prominent of the first mesh harmonics, and return its order and the speed.

    `speed` is the expected shaft frequency in bins of `power`, with the relative error `tolerance`.
    If no mesh harmonic is prominent, the result is `(0, speed)`.
    """
    best_prominence, result = 0.0, (0, speed)
    for order in range(teeth, (MESH_HARMONICS + 1) * teeth, teeth):
        centre, half_width = order * speed, 1 + tolerance * order * speed
        tones = find_tones(power, centre - half_width, centre + half_width, _MIN_MESH_PROMINENCE)
        if len(tones):
            position, _, _, prominence = tones[tones[:, POWER].argmax()]
            if prominence > best_prominence:
                best_prominence, result = prominence, (order, position / order)
            # Narrow the search for higher harmonics, so that it does not find their sidebands.
            speed, tolerance = position / order, min(tolerance, 0.1 / teeth)
    return result


def resample_revolutions(window: FloatArray, period: float, mesh_order: int) -> Float32Array:
    """Resample `window` at equal shaft angles, to the shape (revolution_count, angle_count).

    `period` is the mean length of a revolution in samples. The phase of the tone at `mesh_order`
    gives the instantaneous angle, so the speed may vary and no tachometer is needed.
    """
    angle_count = scipy.fft.next_fast_len(math.ceil(period), real=True)
    positions = np.arange(int(len(window) / period) * angle_count) * (period / angle_count)
    revolutions = resample(window, positions).reshape(-1, angle_count)
    revolutions -= revolutions.mean()
    # Summing over a complete revolution rejects all other orders, and summing two adjacent
    # revolutions rejects most of their leakage.
    mesh_phasors = np.einsum(
        "ta,a", revolutions, np.exp(-2j * np.pi * mesh_order * np.arange(angle_count) / angle_count)
    )
    phase_lead = np.unwrap(np.angle(mesh_phasors[1:] + mesh_phasors[:-1]).astype(float)) / (
        2 * np.pi * mesh_order
    )
    boundaries = np.arange(1.0, len(revolutions))
    correction = np.interp(
        positions / period,
        boundaries,
        smooth_quadratic(boundaries, phase_lead - phase_lead.mean(), 3),
    )
    return resample(window, positions - correction * period).reshape(-1, angle_count)


def compute_tooth_indicators(revolutions: FloatArray, teeth: int) -> ToothIndicators:
    """Compute the indicators of a gear with `teeth` teeth, from `resample_revolutions`.

    `revolutions` is (revolution_count, angle_count), with at least two revolutions.
    """
    angle_count = revolutions.shape[1]
    half_averages = np.stack(
        [revolutions[0::2].mean(axis=0, dtype=float), revolutions[1::2].mean(axis=0, dtype=float)]
    )
    orders = scipy.fft.rfft(half_averages)
    mesh_rms = (
        math.sqrt(2 * np.sum(np.abs(orders[:, teeth::teeth].mean(axis=0)) ** 2)) / angle_count
    )
    orders[:, : _MAX_SHAFT_ORDER + 1] = orders[:, ::teeth] = 0
    residual = scipy.fft.irfft(orders.mean(axis=0), angle_count)
    orders[:, 1::teeth] = orders[:, teeth - 1 :: teeth] = 0
    # Limit strong sidebands, which would mask an impact whose energy is spread over many orders.
    magnitudes = np.abs(orders.mean(axis=0)) + 1e-100
    ceiling = np.partition(magnitudes, 4 * len(magnitudes) // 5)[4 * len(magnitudes) // 5]
    difference, limited = scipy.fft.irfft(
        [orders, orders * np.minimum(ceiling / magnitudes, 1)], angle_count
    )
    squares = difference.mean(axis=0) ** 2
    return ToothIndicators(
        float(np.mean(squares**2) / (squares.mean() ** 2 + 1e-200)),
        float(np.mean(residual**2)),
        float(np.mean((residual**2) ** 2)),
        *max(_measure_impact(*difference), _measure_impact(*limited)),
        math.sqrt(squares.max()) / (mesh_rms + 1e-100),
    )


def _measure_impact(odd: FloatArray, even: FloatArray) -> tuple[float, float]:
    """Return `coherent_kurtosis` and `locality` from the odd and even revolutions' averages."""
    squares, sector_length = ((odd + even) / 2) ** 2, max(len(odd) // 6, 1)
    sums = np.cumsum(np.concatenate([squares, squares[:sector_length]]) ** 2)
    return (
        float(np.mean(odd * even * squares) / (squares.mean() ** 2 + 1e-200)),
        float((sums[sector_length:] - sums[:-sector_length]).max() / (sums[len(odd) - 1] + 1e-300)),
    )
