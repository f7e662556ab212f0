import numpy as np
import pytest

from judder_models.features.integration import (
    convert_to_acceleration,
    convert_to_velocity,
    differentiate,
    integrate,
)

TIME = np.arange(8191) / 5000


@pytest.mark.parametrize("frequency", [24.7, 333.3, 1201.0])
def test_integrates_and_differentiates_tone_with_fractional_cycle_count(frequency):
    angular, middle = 2 * np.pi * frequency, slice(2000, -2000)
    sine, cosine = np.sin(angular * TIME + 1), np.cos(angular * TIME + 1)
    assert (integrate(cosine + 5, 5000, 10) * angular)[middle] == pytest.approx(
        sine[middle], abs=0.03
    )
    slope = differentiate(sine + 5, 5000) / angular
    assert slope[middle] == pytest.approx(cosine[middle], abs=0.01)
    assert np.abs(slope).max() < 1.3


def test_converts_between_acceleration_and_velocity():
    one_g, frequencies = 9806.65, np.array([10.0, 100.0])  # mm/s², Hz
    velocities = convert_to_velocity(one_g, frequencies)
    assert velocities == pytest.approx([156.078, 15.6078], rel=1e-5)
    assert convert_to_acceleration(velocities, frequencies) == pytest.approx(one_g)
