import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judder_models.features.order_tracking import count_pulses, resample

REVOLUTIONS = np.arange(60.0)
PULSE_TIMES = np.sqrt(0.75**2 + REVOLUTIONS / 60) * 4 - 3  # the speed increases by two thirds


@given(st.integers(0, 300))
def test_tolerates_missing_duplicate_and_spurious_pulses(seed):
    rng = np.random.default_rng(seed)
    detected = PULSE_TIMES[rng.random(60) > 0.1]
    duplicates = detected[rng.random(len(detected)) < 0.2] + rng.uniform(0.0002, 0.004)
    times, counts = count_pulses(np.concatenate([detected, duplicates, rng.uniform(0, 2, 3)]))
    expected_counts = np.interp(times, PULSE_TIMES, REVOLUTIONS)
    assert len(times) > 40
    assert np.ptp(expected_counts - counts) < 0.1


@pytest.mark.parametrize("pulses", [[], [0.1], [0.1, 0.1, 0.1], [np.nan, np.inf]])
def test_too_few_pulses_give_no_angle(pulses):
    assert count_pulses(np.array(pulses, float)) is None


def test_random_pulses_give_no_angle():
    rng = np.random.default_rng(0)
    assert all(count_pulses(rng.uniform(0, 2, 60)) is None for _ in range(100))


@pytest.mark.parametrize("cycles", [0.01, 0.2, 0.38])
def test_resampling_preserves_tone(cycles):
    positions = np.random.default_rng(0).uniform(10, 990, 500)
    window = np.sin(2 * np.pi * cycles * np.arange(1000)).astype(np.float32)
    expected = np.sin(2 * np.pi * cycles * positions)
    np.testing.assert_allclose(resample(window, positions), expected, atol=0.01)
