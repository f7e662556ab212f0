"""Spectra that scipy computes from real recordings give those recordings' velocities."""

import numpy as np
import pytest

from tests.support.accuracy.spectra import measure_velocity_errors


# A sensor that integrates coarser lines one by one overstates a tone at 10 Hz by more than 3%.
@pytest.mark.parametrize(
    ("resolution", "unit"), [(0.5, "g"), (1.25, "g"), (2.5, "g"), (0.5, "mm/s"), (1.25, "mm/s")]
)
def test_velocity_is_within_three_per_cent(data, resolution, unit):
    errors = measure_velocity_errors(data, resolution, unit, is_averaged=False, step=8)
    assert len(errors) > 10
    assert np.abs(list(errors.values())).max() < 0.03
