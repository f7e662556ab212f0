import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sklearn.utils.estimator_checks import parametrize_with_checks

from judder_models import WaveletAR
from judder_models.features.wavelet_ar_kernels import (
    compute_ar_matrices,
    compute_batch_singular_values,
)
from tests.support.wavelet_ar_reference import (
    compute_reference_bands,
    compute_reference_features,
    compute_reference_matrix,
)

TIME = np.arange(4096)


def generate_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_matches_reference(windows, **settings):
    expected = [compute_reference_features(window, **settings) for window in windows]
    assert_allclose(WaveletAR(**settings).transform(windows), expected, rtol=1e-6)


def compute_lattice_features(window):
    """Compute the features by the unoptimised lattice form of Burg's method.

    statsmodels updates the error energy recursively, which loses up to four digits on signals with
    very little noise.
    """
    rows = []
    for band in compute_reference_bands(window):
        forward, backward, taps = band, band, np.ones(1)
        for _ in range(7):
            forward, backward = forward[1:], backward[:-1]
            k = 2 * (forward @ backward) / (forward @ forward + backward @ backward)
            forward, backward = forward - k * backward, backward - k * forward
            taps = np.append(taps, 0) - k * np.append(taps, 0)[::-1]
        rows.append([*-taps[1:], np.mean(forward**2 + backward**2) / 2])
    return np.linalg.svd(rows, compute_uv=False)


@pytest.mark.parametrize("dataset", ["femto", "ims", "cwru", "gearbox"])
def test_matches_reference_on_recorded_windows(data, dataset):
    paths = sorted((data / dataset).rglob("*.npy"))
    assert paths
    for path in paths:
        recording = np.load(path, mmap_mode="r")
        if recording.ndim == 1:
            recording = recording[: len(recording) // 4001 * 4001].reshape(-1, 4001)
        assert_matches_reference(recording[np.linspace(0, len(recording) - 1, 8).astype(int)])


@given(st.integers(56, 5000), st.sampled_from([np.float32, np.float64]))
def test_matches_reference_at_any_length(sample_count, dtype):
    assert_matches_reference((generate_noise(1, sample_count, seed=sample_count) + 3).astype(dtype))


def test_matrix_matches_reference_at_lengths_where_band_shortening_starts():
    for sample_count in range(90, 125):
        window = generate_noise(1, sample_count)
        assert_allclose(
            compute_ar_matrices(window)[0], compute_reference_matrix(window[0]), atol=1e-8
        )


@pytest.mark.parametrize("wavelet", ["haar", "db6", "sym6", "bior2.2"])
@settings(max_examples=15)
@given(level=st.integers(1, 5), order=st.integers(1, 12), extra=st.integers(2, 900))
def test_wavelet_level_and_order_are_parameters(wavelet, level, order, extra):
    window = generate_noise(1, order * 2**level + extra)
    expected = compute_reference_features(window[0], wavelet=wavelet, level=level, order=order)
    actual = WaveletAR(wavelet, level, order).transform(window)[0]
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("cycles", [0.001, 0.004, 0.02, 0.0625, 0.2, 0.49])
@pytest.mark.parametrize("noise_level", [1e-1, 1e-2, 1e-3, 1e-5, 0])
def test_is_accurate_on_low_noise_tones(cycles, noise_level):
    window = np.float32(np.sin(2 * np.pi * cycles * TIME + 1) + noise_level * generate_noise(4096))
    assert_allclose(WaveletAR().transform([window])[0], compute_lattice_features(window), rtol=1e-6)


@pytest.mark.parametrize(
    "window",
    [
        generate_noise(4096).cumsum(),
        generate_noise(4096).cumsum().cumsum(),
        signal.sosfilt(
            signal.butter(6, [0.3, 0.31], "bandpass", output="sos"), generate_noise(4096)
        ),
        1.0 * (TIME == 0),
        1.0 * (TIME == 4095),
    ],
    ids=["drift", "smooth drift", "narrow band", "first sample", "last sample"],
)
def test_is_accurate_on_ill_conditioned_signals(window):
    assert_allclose(WaveletAR().transform([window])[0], compute_lattice_features(window), rtol=1e-6)


@pytest.mark.parametrize("level", [0.0, 0.1, -9.81e30])
def test_silence_and_a_constant_give_zeros(level):
    assert_array_equal(WaveletAR().transform(np.full((1, 1000), level)), 0)


def test_exactly_predictable_signals_give_finite_features():
    windows = [np.sin(TIME * np.pi / 8), (-1.0) ** TIME, TIME, TIME // 2048, TIME % 8 == 0]
    features = WaveletAR().transform(windows)
    assert ((features >= 0) & (features < 1e3)).all()


@pytest.mark.parametrize("amplitude", [1e-140, 1e-30, 1e-3, 9810, 1e30, 1e140])
def test_scale_removes_the_unit(amplitude):
    windows = generate_noise(3, 1000)
    scaled = WaveletAR(scale=amplitude).transform(windows * amplitude)
    assert_allclose(scaled, WaveletAR().transform(windows), rtol=1e-7)


def test_small_singular_values_are_accurate_despite_huge_variance():
    large, huge = (
        WaveletAR().transform(generate_noise(1, 1000) * amplitude)[0] for amplitude in (1e6, 1e100)
    )
    assert_allclose(huge, large * [1e188, *[1] * 7], rtol=1e-7)


@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([0, 1e-9, 1e-5, 1e-2, 1]))
def test_singular_values_match_lapack_even_if_clustered(rows, columns, perturbation):
    left, _, right = np.linalg.svd(generate_noise(rows, columns), full_matrices=False)
    matrix = left @ right + perturbation * generate_noise(rows, columns, seed=1)
    expected = np.linalg.svd(matrix, compute_uv=False)
    assert_allclose(compute_batch_singular_values(matrix[None], 1.0)[0], expected, rtol=1e-7)


def test_result_is_independent_of_batch():
    windows = np.float32(generate_noise(9, 1003))
    windows[4] = np.sin(TIME[:1003] / 200)
    individual = [compute_ar_matrices(window[None].copy())[0] for window in windows]
    assert_array_equal(compute_ar_matrices(windows), individual)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("index", [0, 500, 999])
def test_rejects_non_finite_sample(value, index):
    windows = generate_noise(3, 1000)
    windows[1, index] = value
    with pytest.raises(ValueError, match="NaN or infinity"):
        WaveletAR().transform(windows)


@pytest.mark.parametrize(
    ("settings", "windows", "pattern"),
    [
        ({}, generate_noise(4096, 3), "too short"),
        ({}, generate_noise(4096), "2D array"),
        ({}, generate_noise(1, 512) * 1e200, "overflows"),
        ({"wavelet": "db0"}, generate_noise(1, 512), "db0"),
        ({"level": 0}, generate_noise(1, 512), "level.*0"),
        ({"order": 2.5}, generate_noise(1, 512), r"order.*2\.5"),
        ({"scale": 0}, generate_noise(1, 512), "scale.*0"),
    ],
)
def test_error_names_cause_of_invalid_input(settings, windows, pattern):
    with pytest.raises(ValueError, match=pattern):
        WaveletAR(**settings).transform(windows)


# The checks use as few as two columns, which only the smallest model accepts.
@parametrize_with_checks([WaveletAR("haar", level=1, order=1)])
def test_passes_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_kernels_do_not_import_scikit_learn():
    code = (
        "import sys, judder_models.features.wavelet_ar_kernels, judder_models.health.space;"
        "sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
