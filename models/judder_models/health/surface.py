"""A response surface: levels in dB as smooth functions of speed and load, with standard errors.

The model is a Bayesian linear regression on a fixed basis: a power law in speed, Gaussian radial
basis functions (RBFs) of speed for resonances, and a parabola in load. `speed` is ln(rpm /
reference rpm), and `load` is the difference from the reference load as a fraction of full load. All
levels share one covariance matrix, which assumes a scatter of 1 dB between windows.
"""

import numpy as np
from numba import njit

from judder_models.arrays import FloatArray

_RBF_WIDTH = 0.2
_RBF_CENTRES = np.arange(-1.4, 1.41, _RBF_WIDTH)
_RBF_AT_REFERENCE = np.exp(-((_RBF_CENTRES / _RBF_WIDTH) ** 2))
_POLYNOMIAL_TERM_COUNT = 5  # 1, speed, load, load², speed × load
TERM_COUNT = _POLYNOMIAL_TERM_COUNT + len(_RBF_CENTRES)
_MAX_DEVIATION = 5.0  # `speed` and `load` are clipped to this magnitude
# Prior standard deviations of the coefficients, in dB.
_PRIOR_STD = np.array([1000.0, 6.0, 8.0, 6.0, 4.0, *np.full(len(_RBF_CENTRES), 2.0)])


def build_prior(slopes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the prior coefficients and covariance, for levels that are 0 at the reference point.

    `slopes` is (level_count,), each level's power law in dB per unit of `speed`.
    """
    coefficients = np.zeros((TERM_COUNT, len(slopes)))
    coefficients[1] = slopes
    return coefficients, np.diag(np.r_[0.0, _PRIOR_STD[1:] ** 2])


def fit(
    speeds: FloatArray, loads: FloatArray, values: FloatArray, slopes: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fit the surface to the finite levels `values` (window_count, level_count), in dB.

    Returns
    -------
    coefficients : (TERM_COUNT, level_count)
    covariance : (TERM_COUNT, TERM_COUNT)
    residuals : (window_count, level_count), the leave-one-out residuals
    """
    design = np.array([_evaluate_basis(*point) for point in zip(speeds, loads, strict=True)])
    covariance = np.linalg.inv(design.T @ design + np.diag(_PRIOR_STD**-2))
    coefficients, _ = build_prior(slopes)
    coefficients[0] = values.mean(axis=0)
    coefficients += covariance @ design.T @ (values - design @ coefficients)
    leverage = np.sum(design @ covariance * design, axis=1)
    # Limit the leverage: an isolated window gives no information on the scatter, so its residual
    # must not be inflated.
    residuals = (values - design @ coefficients) / (1 - leverage.clip(max=0.5))[:, None]
    return coefficients, covariance, residuals


@njit(cache=True, nogil=True)
def _evaluate_basis(speed: float, load: float) -> FloatArray:
    """Evaluate the basis functions. All but the constant are 0 at the reference point."""
    speed = min(max(speed, -_MAX_DEVIATION), _MAX_DEVIATION)
    load = min(max(load, -_MAX_DEVIATION), _MAX_DEVIATION)
    terms = np.empty(TERM_COUNT)
    terms[0], terms[1], terms[2], terms[3], terms[4] = 1.0, speed, load, load**2, speed * load
    for i in range(len(_RBF_CENTRES)):
        activation = np.exp(-(((speed - _RBF_CENTRES[i]) / _RBF_WIDTH) ** 2))
        terms[_POLYNOMIAL_TERM_COUNT + i] = activation - _RBF_AT_REFERENCE[i]
    return terms


@njit(cache=True, nogil=True)
def predict(
    coefficients: FloatArray, covariance: FloatArray, speed: float, load: float
) -> tuple[FloatArray, float]:
    """Return the predicted levels (level_count,) and their common standard error, in dB."""
    terms = _evaluate_basis(speed, load)
    values, variance = np.zeros(coefficients.shape[1]), 0.0
    for i in range(TERM_COUNT):
        for column in range(len(values)):
            values[column] += terms[i] * coefficients[i, column]
        for j in range(TERM_COUNT):
            variance += terms[i] * covariance[i, j] * terms[j]
    return values, np.sqrt(max(variance, 0.0))


def update(
    coefficients: FloatArray,
    covariance: FloatArray,
    speed: float,
    load: float,
    residuals: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and covariance after one more window, by recursive least squares.

    `residuals` is the window's levels minus their prediction, in dB.
    """
    terms = _evaluate_basis(speed, load)
    cross_covariance = covariance @ terms
    gain = cross_covariance / (1 + terms @ cross_covariance)
    return coefficients + np.outer(gain, residuals), covariance - np.outer(gain, cross_covariance)
