import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from judder_models.features import levels, spectra

windows = st.builds(
    lambda seed, length, gain, offset: (
        gain * (np.random.default_rng(seed).standard_t(4, (2, length)) + offset)
    ).astype(np.float32),
    st.integers(0, 9999),
    st.integers(256, 3000),
    st.sampled_from([1e-6, -1.0, 1e6]),
    st.sampled_from([0, -50, 50]),
)


@given(windows)
def test_levels_match_numpy_and_scipy(windows):
    centred = windows - windows.mean(axis=1, keepdims=True, dtype=float)
    expected = [
        centred.std(axis=1),
        abs(centred).max(axis=1),
        stats.kurtosis(centred, 1, fisher=False),
    ]
    actual = levels.compute_time_levels(windows)[:, [levels.RMS, levels.PEAK, levels.KURTOSIS]]
    np.testing.assert_allclose(actual, np.transpose(expected), rtol=1e-9)


@given(windows)
def test_power_matches_scipy_periodogram(windows):
    length = windows.shape[1]
    _, density = signal.periodogram(windows.astype(float), window="hann")
    power = spectra.compute_power_spectra(windows)
    np.testing.assert_allclose(
        power[:, 2:-1], density[:, 2:-1] / length, rtol=1e-3, atol=1e-5 * power.mean()
    )


def test_measures_clipped_and_stuck_fractions():
    noise = np.random.default_rng(0).normal(size=4000).astype(np.float32)
    stuck = np.r_[noise[:1000], np.full(1500, 0.5, np.float32), noise[2500:]]
    actual = levels.compute_time_levels(np.array([noise, noise.clip(-1.5, 1.5), stuck]))
    assert list(actual[:, levels.CLIPPED]) == [0, np.mean(abs(noise) >= 1.5), 0]
    assert list(actual[[0, 2], levels.STUCK]) == [0, 1500 / 4000]


@pytest.mark.parametrize(
    ("windows", "pattern"),
    [(np.ones(256, np.float32), "windows.*256"), (np.ones((1, 256)), "windows.*float64")],
)
def test_time_levels_reject_wrong_shape_or_dtype(windows, pattern):
    with pytest.raises(ValueError, match=pattern):
        levels.compute_time_levels(windows)


def test_spectrum_levels_require_one_speed_per_window():
    power = np.ones((2, 129), np.float32)
    with pytest.raises(ValueError, match="rpm"):
        spectra.compute_spectrum_levels(power, np.ones(2), np.ones(1), np.ones(2, bool))
