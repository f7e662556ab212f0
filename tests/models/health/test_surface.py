import numpy as np
import pytest

from judder_models.health import surface

SLOPES = np.array([13.0, 0.0])


def compute_true_levels(speeds, loads):
    return np.column_stack([-20 + 17 * speeds + 3 * np.exp(-((speeds / 0.25) ** 2)), 5 * loads])


@pytest.fixture
def observations():
    rng = np.random.default_rng(0)
    speeds, loads = rng.uniform(-0.5, 0.5, 200), rng.uniform(-0.3, 0.3, 200)
    return speeds, loads, compute_true_levels(speeds, loads) + rng.normal(0, 0.5, (200, 2))


def test_fit_recovers_true_levels_and_scatter(observations):
    coefficients, covariance, residuals = surface.fit(*observations, SLOPES)
    for speed, load in ((-0.4, 0.2), (0.0, 0.0), (0.3, -0.1)):
        levels, error = surface.predict(coefficients, covariance, speed, load)
        np.testing.assert_allclose(
            levels, compute_true_levels(np.array([speed]), load * np.ones(1))[0], atol=0.4
        )
        assert error < 0.4
    assert residuals.std() == pytest.approx(0.5, rel=0.1)


def test_error_grows_outside_observed_range(observations):
    model = surface.fit(*observations, SLOPES)[:2]
    errors = [surface.predict(*model, speed, 0.0)[1] for speed in (0.4, 0.6, 0.9, 2.0)]
    assert errors == sorted(errors)
    assert errors[2] > 2


def test_prior_follows_power_law():
    levels, _ = surface.predict(*surface.build_prior(SLOPES), 0.5, 0.0)
    np.testing.assert_allclose(levels, [6.5, 0])


def test_incremental_updates_equal_batch_fit(observations):
    speeds, loads, values = observations
    model = surface.fit(speeds[:150], loads[:150], values[:150], SLOPES)[:2]
    for speed, load, value in zip(speeds[150:], loads[150:], values[150:], strict=True):
        model = surface.update(*model, speed, load, value - surface.predict(*model, speed, load)[0])
    np.testing.assert_allclose(model[0], surface.fit(*observations, SLOPES)[0], atol=1e-4)
