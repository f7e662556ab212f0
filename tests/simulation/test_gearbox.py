"""The simulated gear with a cracked tooth."""

import numpy as np
from scipy.stats import kurtosis

from judder.simulation import gearbox


def test_data_set_has_paper_dimensions_and_is_seeded():
    first, repeated, other_seed = (gearbox.gear_samples(seed) for seed in (1, 1, 2))
    assert [windows.shape for windows in first.values()] == [(20, 19_456)] * 3
    assert np.array_equal(first["normal"], repeated["normal"])
    assert not np.array_equal(first["normal"], other_seed["normal"])


def test_mesh_tone_is_at_forty_times_shaft_speed():
    signal = gearbox.simulate_gear_vibration(np.random.default_rng(0), 0, 10_000)
    assert abs(np.abs(np.fft.rfft(signal)).argmax() - 500) <= 5


def test_crack_causes_one_impact_per_revolution_that_grows_with_size():
    signals = [
        gearbox.simulate_gear_vibration(np.random.default_rng(0), crack, noise_db=-20)
        for crack in gearbox.CRACK_SIZES.values()
    ]
    assert kurtosis(signals[0]) < kurtosis(signals[1]) < kurtosis(signals[2])
    gaps = np.diff(np.flatnonzero(signals[2] > 0.5))
    np.testing.assert_allclose(gaps[gaps > 100], 800, atol=50)
    assert np.count_nonzero(gaps > 100) >= 23
