import math

import numpy as np
import pytest
from scipy import stats

from judder_models.features.gears import compute_tooth_indicators, find_mesh, resample_revolutions
from judder_models.features.peaks import estimate_noise_floor
from judder_models.features.shaft import find_speed, measure_speed
from judder_models.features.spectra import compute_power_spectra

SPEED = 20.37  # revolutions in the window, which is the shaft frequency in bins


def generate_spectrum(tones, seed=0):
    """Generate the power spectrum of noise plus `tones`, which maps each order to its RMS."""
    rng = np.random.default_rng(seed)
    angle = 2 * np.pi * SPEED * np.arange(8192) / 8192
    window = rng.normal(0, 0.05, 8192)
    for order, rms in tones.items():
        window += np.sqrt(2) * rms * np.sin(order * angle + rng.uniform(0, 7))
    return compute_power_spectra(window[None].astype(np.float32))[0]


def test_noise_floor_approximates_median_despite_tones():
    noise = np.random.default_rng(0).exponential(size=2000).astype(np.float32)
    noise[::50] = 1e4
    assert estimate_noise_floor(noise, 1000.0, 990.0) == pytest.approx(math.log(2), rel=0.25)


def measure_near_nominal(tones, seed):
    return measure_speed(generate_spectrum(tones, seed), np.ones(300, np.float32), 0.0, 21.0, 1.0)


@pytest.mark.parametrize("order", [1, 2])
def test_speed_is_measured_within_its_error(order):
    results = [measure_near_nominal({order: 0.1}, seed) for seed in range(100)]
    assert max(error for _, error in results) < 0.1
    assert sum(abs(speed - SPEED) < 2 * error for speed, error in results) >= 93


def test_noise_gives_no_speed():
    assert [measure_near_nominal({}, seed)[1] for seed in range(200)].count(math.inf) >= 198
    results = [
        find_speed(generate_spectrum({}, seed), 8.0, 40.0, 1.0, 0, np.zeros(1))
        for seed in range(200)
    ]
    assert np.isnan(results).sum() >= 196


@pytest.mark.parametrize(
    "tones",
    [
        {1: 1},
        {1: 0.5, 2: 1, 3: 0.3},
        {0.5: 0.1, 1: 1, 2: 0.4},
        {1: 0.5, 2: 0.2, 3: 0.1, 1.37: 0.7},
        {1: 0.3, 50 / SPEED: 1, 100 / SPEED: 1},
        {1: 0.2, 7: 3},
    ],
    ids=["alone", "misaligned", "half order", "neighbour", "hum", "vanes"],
)
def test_speed_is_found_in_a_range(tones):
    speed = find_speed(generate_spectrum(tones), 8.0, 60.0, 1.0, 0, np.array([7.0]))
    assert speed == pytest.approx(SPEED, rel=0.002)


def test_two_unrelated_tones_of_equal_level_give_no_speed():
    assert math.isnan(
        find_speed(generate_spectrum({1: 1, 1.37: 1}), 8.0, 60.0, 1.0, 0, np.zeros(1))
    )


def test_mesh_gives_the_exact_speed_and_noise_gives_none():
    power = generate_spectrum({40: 2, 38: 0.2, 39: 0.4, 41: 0.6, 80: 1})
    assert find_mesh(power, SPEED * 1.005, 40, 0.01) == (40, pytest.approx(SPEED, rel=1e-4))
    assert find_mesh(generate_spectrum({}), SPEED, 40, 0.01)[0] == 0


def test_fm4_is_the_kurtosis_of_the_difference_signal():
    revolutions = np.random.default_rng(0).normal(0, 1, (8, 600))
    revolutions[:, 100] += 4
    orders = np.fft.rfft(revolutions.mean(axis=0))
    orders[[k for k in range(301) if k <= 3 or k % 23 in (0, 1, 22)]] = 0
    expected = stats.kurtosis(np.fft.irfft(orders), fisher=False)
    assert compute_tooth_indicators(revolutions, 23).fm4 == pytest.approx(expected)


def test_single_impact_does_not_raise_coherent_kurtosis():
    revolutions = np.random.default_rng(0).normal(0, 1, (8, 600))
    revolutions[3, 100] += 60
    indicators = compute_tooth_indicators(revolutions, 23)
    assert indicators.fm4 > 20 > 5 > indicators.coherent_kurtosis


def test_synchronous_average_preserves_high_order_at_varying_speed():
    steps = np.arange(24_000) / 600.3
    angle = 2 * np.pi * (steps + 0.01 * np.sin(steps / 5))
    window = (np.sin(23 * angle) + 0.1 * np.sin(150 * angle)).astype(np.float32)
    average = resample_revolutions(window, 600.3, 23).mean(axis=0)
    assert 2 * abs(np.fft.rfft(average)[150]) / len(average) == pytest.approx(0.1, rel=0.05)
