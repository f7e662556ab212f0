import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.signal import find_peaks

from judder_models import emd

TIME = np.arange(4000) / 4000
NOISE = np.random.default_rng(0).standard_normal(4000)
EDGE_CASES = {
    "clipped": np.clip(3 * np.sin(2 * np.pi * 31 * TIME) + 0.3 * NOISE, -1, 1),
    "clipped tone": np.clip(3 * np.sin(2 * np.pi * 31 * TIME), -1, 1),
    "quantised": np.round(2 * np.sin(2 * np.pi * 17 * TIME) + 0.4 * NOISE),
    "plateaus": np.repeat(NOISE[:100], 40),
    "square": np.sign(np.sin(2 * np.pi * 9.5 * TIME + 0.1)),
    "late start": np.where(TIME > 0.6, NOISE, 0),
    "alternating": np.resize([1.0, -1.0], 4000),
    "tone": np.sin(2 * np.pi * 50 * TIME),
    "offset": 1e3 + NOISE,
    "noise": NOISE,
}


def find_extrema(signal):
    return np.sort(np.concatenate([find_peaks(signal)[0], find_peaks(-signal)[0]]))


def mirror_start_knots(signal):
    """Return the mirrored knots before the start of `signal`, as (index, value)."""
    indices = find_extrema(signal)[:5]
    first, second = signal[indices[:2]]
    is_edge_outside = (second - signal[0]) * (first - second) > 0
    if is_edge_outside or 2 * indices[0] - indices[-2] > 0:
        return [(-index, signal[index]) for index in [*indices[2::-1], 0]]
    return [(2 * indices[0] - index, signal[index]) for index in indices[:0:-1]]


def compute_reference_imfs(signal, n_imfs, n_sifts):
    """Compute the IMFs by an unoptimised EMD that uses SciPy's splines."""
    last, residue, imfs = len(signal) - 1, signal.copy(), np.zeros((n_imfs, len(signal)))
    for imf in imfs:
        if len(find_extrema(residue)) < 3:
            break
        imf[:] = residue
        for _ in range(n_sifts):
            if len(find_extrema(imf)) < 3:
                break
            after = [(last - index, value) for index, value in mirror_start_knots(imf[::-1])[::-1]]
            knots = np.array(
                mirror_start_knots(imf)
                + [(index, imf[index]) for index in find_extrema(imf)]
                + after
            )
            for envelope in knots[::2], knots[1::2]:
                imf -= CubicSpline(*envelope.T, bc_type="natural")(np.arange(last + 1)) / 2
        residue -= imf
    return imfs


@given(st.integers(1, 700), st.integers(0, 2**32), st.booleans())
def test_matches_reference_at_any_length(length, seed, is_random_walk):
    signal = np.random.default_rng(seed).standard_normal(length)
    signal = signal.cumsum() if is_random_walk else signal
    np.testing.assert_allclose(
        emd(signal, 2, 3)[0], compute_reference_imfs(signal, 2, 3), atol=1e-8
    )


def test_matches_reference_on_recorded_window(data):
    signal = np.load(data / "gearbox/healthy/load00.npy")[:4096].astype(float)
    np.testing.assert_allclose(emd(signal)[0], compute_reference_imfs(signal, 8, 10), atol=1e-8)


def test_plateau_has_one_extremum_at_its_middle():
    signal = np.repeat(NOISE[:40], np.resize([1, 3, 131, 7], 40))
    np.testing.assert_allclose(
        emd(signal, 1, 1)[0], compute_reference_imfs(signal, 1, 1), atol=1e-8
    )


def test_matches_pyemd_except_at_ends():
    expected = pytest.importorskip("PyEMD").EMD(FIXE=10).emd(NOISE, max_imf=3)
    np.testing.assert_allclose(emd(NOISE)[0][:3, 1000:-1000], expected[:3, 1000:-1000], atol=1e-8)


@pytest.mark.parametrize("n_sifts", [10, None])
def test_separates_tones_into_imfs(n_sifts):
    tones = [
        amplitude * np.sin(2 * np.pi * frequency * TIME)
        for frequency, amplitude in [(400, 1), (70, 2), (11, 1.5)]
    ]
    imfs, _ = emd(sum(tones) + 5, n_sifts=n_sifts)
    for imf, tone in zip(imfs, tones, strict=False):
        assert np.std((imf - tone)[400:-400]) < 0.1 * np.std(tone)


def test_unlimited_sifting_meets_imf_condition():
    for imf in emd(NOISE[:1000], 4, None)[0]:
        crossings = np.count_nonzero(np.diff(np.sign(imf)))
        assert crossings > 10
        assert abs(len(find_extrema(imf)) - crossings) <= 1


@pytest.mark.parametrize("n_sifts", [10, None])
@pytest.mark.parametrize("name", EDGE_CASES)
def test_imfs_stay_bounded_and_sum_to_the_input(name, n_sifts):
    signal = EDGE_CASES[name]
    imfs, residue = emd(signal, n_sifts=n_sifts)
    np.testing.assert_allclose(imfs.sum(axis=0) + residue, signal, atol=1e-10)
    if name != "late start":  # any cubic spline overshoots in a long gap between dense knots
        assert 0 < np.abs(imfs).max() < 5 * np.ptp(signal)


@pytest.mark.parametrize("gain", [1e-200, 1e-9, 9.80665, -3.0, 1e200])
@pytest.mark.parametrize("name", EDGE_CASES)
def test_decomposition_is_scale_invariant(name, gain):
    signal = EDGE_CASES[name]
    np.testing.assert_allclose(emd(gain * signal)[0] / gain, emd(signal)[0], atol=1e-7)


@pytest.mark.parametrize(
    "signal", [TIME, TIME**2, np.floor(9 * TIME), 0 * TIME, 0 * TIME + 0.1, TIME[:1], TIME[:2]]
)
def test_ramps_and_constants_are_all_residue(signal):
    imfs, residue = emd(signal)
    assert imfs.shape == (8, len(signal))
    assert not imfs.any()
    np.testing.assert_allclose(residue, signal, atol=1e-12)


@given(st.lists(st.integers(-2, 2), min_size=1, max_size=300))
def test_imfs_of_quantised_signal_sum_to_input(values):
    imfs, residue = emd(np.array(values, np.int16))
    np.testing.assert_allclose(imfs.sum(axis=0) + residue, values, atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        (([],), "shape"),
        ((np.ones((2, 9)),), "shape"),
        (([1, np.nan, 2],), "NaN"),
        (([1, -np.inf, 2],), "infinity"),
        (([1j, 2],), "real"),
        ((NOISE, 0), "n_imfs"),
        ((NOISE, 8, 0), "n_sifts"),
    ],
)
def test_error_names_invalid_argument(arguments, pattern):
    with pytest.raises(ValueError, match=pattern):
        emd(*arguments)
