import numpy as np
import pytest

from judder.simulation import RotatingMachine, Sampling


@pytest.fixture(scope="session")
def healthy():
    """600 windows of a steady machine, in g at 10 kHz."""
    windows = RotatingMachine(seed=1, sampling=Sampling(window=2048)).windows(600)
    windows.flags.writeable = False
    return windows


@pytest.fixture
def noise():
    """Return a function that generates `count` windows of white noise with the given `rms`."""
    rng = np.random.default_rng(0)
    return lambda count, rms: rng.normal(0, rms, (count, 2048))
