"""Empirical mode decomposition (Huang et al. 1998), as Li et al. (2012) use it."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from judder_models.arrays import Float64Array
from judder_models.features.sifting_kernels import extract_imfs

# A long noisy signal may never meet the IMF condition, so the number of sifts is limited.
MAX_SIFTS = 1_000


def emd(
    signal: ArrayLike, n_imfs: int = 8, n_sifts: int | None = 10
) -> tuple[Float64Array, Float64Array]:
    """Decompose a signal into intrinsic mode functions (IMFs) and a residue.

    One sift subtracts the mean of two cubic splines, through the maxima and through the minima.

    Parameters
    ----------
    signal : (sample_count,), in any unit and at any amplitude
    n_imfs : the number of IMFs to return. IMFs that the signal does not contain are zero.
    n_sifts : the number of sifts for each IMF. With `None`, sifting continues, at most 1,000 times,
        until the IMF condition holds: the numbers of extrema and of zero crossings differ by at
        most one, and the envelopes' mean is zero to within 5% of the IMF's RMS.

    Returns
    -------
    imfs : (n_imfs, sample_count) float64, from the highest frequency to the lowest
    residue : (sample_count,) float64, including the mean. The IMFs and the residue sum to the
        signal.

    Examples
    --------
    >>> time = np.arange(2000) / 2000
    >>> imfs, residue = emd(np.sin(2 * np.pi * 200 * time) + 3 * np.sin(2 * np.pi * 20 * time))
    >>> imfs[:2].std(axis=1).round(1)
    array([0.7, 2.1])
    """
    if np.iscomplexobj(signal):
        raise ValueError("signal must be real, got complex values")
    samples = np.asarray(signal, dtype=np.float64)
    if samples.ndim != 1 or samples.size == 0:
        raise ValueError(f"signal must have the shape (sample_count,), got {samples.shape}")
    check_sifting_parameters(n_imfs, n_sifts)
    peak = max(samples.max(), -samples.min())
    if not np.isfinite(peak):
        raise ValueError("signal must be finite, but contains NaN or infinity")
    imfs = np.zeros((n_imfs, samples.size))
    # Dividing by the peak first keeps the variance from overflowing or underflowing.
    residue = samples / (peak or 1.0)
    mean = residue.mean()
    residue -= mean
    std = np.sqrt(np.square(residue).mean())
    if std == 0:
        return imfs, samples.copy()
    residue /= std
    extract_imfs(residue, imfs, int(n_sifts or MAX_SIFTS), n_sifts is None)
    imfs *= std * peak
    return imfs, (residue * std + mean) * peak


def check_sifting_parameters(n_imfs: int, n_sifts: int | None) -> None:
    """Raise `ValueError` unless `n_imfs` and `n_sifts` are valid arguments of `emd`."""
    if not isinstance(n_imfs, Integral) or n_imfs < 1:
        raise ValueError(f"n_imfs must be a positive integer, got {n_imfs!r}")
    if n_sifts is not None and (not isinstance(n_sifts, Integral) or n_sifts < 1):
        raise ValueError(f"n_sifts must be a positive integer or None, got {n_sifts!r}")
