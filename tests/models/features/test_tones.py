import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder_models.features.spectra import compute_power_spectra
from judder_models.features.tones import (
    estimate_speed_ratio,
    find_persistent_tones,
    find_strongest_tones,
)

RATE, LENGTH = 6400, 8192
RESOLUTION = RATE / LENGTH


def measure_tones(*frequencies, seed=0, count=1):
    time = np.arange(LENGTH) / RATE
    windows = np.random.default_rng(seed).normal(size=(count, LENGTH))
    windows += sum(np.sin(2 * np.pi * frequency * time) for frequency in frequencies)
    power = compute_power_spectra(windows.astype(np.float32))
    return find_strongest_tones(power, np.full(count, RESOLUTION), np.ones(count, bool))


def test_tones_are_sorted_by_velocity_and_exclude_mains():
    (tones,) = measure_tones(173.3, 24.7, 50.0, 120.0, 49.1 * 3)
    np.testing.assert_allclose(tones, [24.7, 147.3, 173.3, 0, 0, 0], atol=0.1)


def test_noise_rarely_has_two_tones():
    assert not measure_tones(count=300)[:, 1].any()


@given(st.floats(0.4, 2.5), st.integers(0, 99))
def test_speed_ratio_ignores_tone_at_fixed_frequency(ratio, seed):
    orders = np.array([1, 2, 3, 7.0]) * 23.3
    (reference,), (shifted,) = (
        measure_tones(*orders),
        measure_tones(*orders * ratio, 811, seed=seed),
    )
    assert estimate_speed_ratio(reference, shifted, RESOLUTION, 1.0) == pytest.approx(
        ratio, rel=0.015
    )


def test_unrelated_tones_give_no_speed_ratio():
    assert np.isnan(
        estimate_speed_ratio(
            measure_tones(23, 46, 161)[0], measure_tones(31, 113)[0], RESOLUTION, 1.0
        )
    )


def test_persistent_tones_exclude_transient_tone():
    windows = np.vstack(
        [measure_tones(23, 46, 161, 17, count=4), measure_tones(23, 46, 161, count=12)]
    )
    persistent = find_persistent_tones(windows, RESOLUTION)
    np.testing.assert_allclose(np.sort(persistent[persistent > 0]), [23, 46, 161], atol=0.1)


@pytest.mark.parametrize(("expected_ratio", "ratio"), [(1.0, 0.9), (1.7, 1.8)])
def test_ambiguous_harmonics_give_ratio_nearest_to_expected(expected_ratio, ratio):
    (reference,), (tones,) = measure_tones(16, 32, 80), measure_tones(28.8, 72, 144)
    assert estimate_speed_ratio(reference, tones, RESOLUTION, expected_ratio) == pytest.approx(
        ratio, rel=0.01
    )
