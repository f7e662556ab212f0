import numpy as np
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from judder_models import EMDFeatures, emd

WINDOWS = np.random.default_rng(0).laplace(size=(3, 3001))


def compute_reference_statistics(window, rate):
    imfs, _ = emd(window)
    power = np.abs(np.fft.rfft(imfs)) ** 2
    power /= power.sum(axis=1, keepdims=True)
    frequencies = np.fft.rfftfreq(len(window), 1 / rate)
    rms, centre = np.sqrt((imfs**2).mean(axis=1)), power @ frequencies
    return np.column_stack(
        [
            rms**2 / (rms**2).sum(),
            stats.kurtosis(imfs, axis=1, fisher=False),
            rms,
            np.abs(imfs).max(axis=1) / rms,
            stats.skew(imfs, axis=1),
            centre,
            np.sqrt(power @ frequencies**2),
            np.sqrt((power * (frequencies - centre[:, None]) ** 2).sum(axis=1)),
        ]
    ).ravel()


def test_matches_reference_implementation():
    expected = [compute_reference_statistics(window, 10_000) for window in WINDOWS]
    np.testing.assert_allclose(EMDFeatures(10_000).transform(WINDOWS), expected, rtol=1e-7)


def test_tone_has_statistics_of_sinusoid():
    tone = 2 * np.sin(2 * np.pi * 100 * np.arange(10_000) / 10_000)
    features = EMDFeatures(10_000).transform([tone])[0]
    np.testing.assert_allclose(features[:8], [1, 1.5, 2**0.5, 2**0.5, 0, 100, 100, 0], atol=1e-3)
    assert not features[8:].any()


@pytest.mark.parametrize("gain", [1e-150, 1e150])
def test_amplitude_changes_only_the_rms(gain):
    transformer = EMDFeatures()
    scaled = transformer.transform(gain * WINDOWS)
    scaled[:, [name.endswith("_rms") for name in transformer.get_feature_names_out()]] /= gain
    np.testing.assert_allclose(scaled, transformer.transform(WINDOWS), rtol=1e-6)


def test_silence_and_ramps_give_zeros():
    assert not EMDFeatures().transform([np.zeros(300), np.ones(300), np.arange(300)]).any()


def test_error_names_invalid_rate():
    with pytest.raises(ValueError, match="rate"):
        EMDFeatures(rate=0).transform(WINDOWS)


@parametrize_with_checks([EMDFeatures()])
def test_passes_scikit_learn_estimator_checks(estimator, check):
    check(estimator)
