import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from judder_models.features.bearings import defect_orders
from judder_models.features.envelope import compute_modulation_spectra, envelope_spectrum
from judder_models.features.impact_trains import find_impact_trains

RATE = 12_000.0


def generate_impacts(frequency, strength=1.0, sample_count=8192, seed=0):
    """Generate an impact train that excites a 3 kHz resonance, in white noise."""
    force = np.zeros(sample_count)
    force[np.arange(0, sample_count, RATE / frequency).astype(int)] = strength
    time = np.arange(100) / RATE
    ringing = np.convolve(force, np.exp(-900 * time) * np.sin(2 * np.pi * 3000 * time))[
        :sample_count
    ]
    return (ringing + np.random.default_rng(seed).normal(0, 0.1, sample_count)).astype(np.float32)


def find_trains(window):
    """Return each impact train's frequency, error and depth, in descending order of depth."""
    trains = find_impact_trains(
        compute_modulation_spectra(window, RATE, 1200.0)[0], 4.5, 0.12, 28.0
    )
    resolution = RATE / len(window)
    return (trains[np.argsort(-trains[:, 2]), :3] * [resolution, resolution, 1]).tolist()


def test_defect_orders_match_published_cwru_table():
    bpfo, bpfi, bsf, ftf = defect_orders(9, 7.94, 39.04)
    assert (bpfo, bpfi, 2 * bsf, ftf) == pytest.approx((3.5848, 5.4152, 4.7135, 0.39828), abs=3e-4)


def test_contact_angle_increases_bpfo():
    assert defect_orders(16, 0.331, 2.815, 15.17).bpfo == pytest.approx(7.092, abs=1e-3)


def test_envelope_spectrum_recovers_modulation():
    time = np.arange(12_000) / RATE
    window = 2 * (1 + 0.3 * np.cos(2 * np.pi * 107 * time)) * np.sin(2 * np.pi * 3000 * time)
    frequencies, amplitudes = envelope_spectrum(window + 9 * np.sin(2 * np.pi * 50 * time), RATE)
    assert frequencies[amplitudes.argmax()] == 107
    assert amplitudes.max() == pytest.approx(2 * 0.3 / np.sqrt(2))


@pytest.mark.parametrize(
    ("window", "band", "pattern"),
    [
        (np.zeros((2, 99)), None, "signal.*shape"),
        (np.full(99, np.nan), None, "signal.*NaN"),
        (np.zeros(99), (0, 7000), "band.*7000"),
    ],
)
def test_envelope_spectrum_rejects_invalid_input(window, band, pattern):
    with pytest.raises(ValueError, match=pattern):
        envelope_spectrum(window, RATE, band)


@pytest.mark.parametrize("sample_count", [4096, 5001])
def test_modulation_spectra_match_reference_implementation(sample_count):
    window = generate_impacts(107, sample_count=sample_count)
    actual, edges = compute_modulation_spectra(window, RATE, 1200.0)
    spectrum = np.fft.fft(
        (window - window.mean()) * np.sqrt(signal.get_window("hann", sample_count))
    )
    first, last = edges[-1]
    count = (last - first) // (actual.shape[1] // 6)
    blocks = np.split(spectrum[first:last], np.arange(1, count) * (last - first) // count)
    peaks = [np.abs(block).max() for block in blocks]
    for index, block in enumerate(blocks):
        start = min(max(index - 2, 0), count - 5)
        block *= np.minimum(np.median(peaks[start : start + 5]) / np.abs(block), 1)
        block /= np.mean(np.abs(block) ** 2) ** 0.25
    reference = [
        np.fft.rfft(np.abs(np.fft.ifft(spectrum[a:b], sample_count)) ** 2) for a, b in edges[:-1]
    ]
    reference = [bins / bins[0] for bins in reference]
    expected = np.abs([*reference, np.mean(reference, axis=0)])[:, : actual.shape[1]]
    np.testing.assert_allclose(np.sqrt(actual), expected, atol=1e-4)


@given(frequency=st.floats(60, 125), exponent=st.integers(-20, 20))
def test_train_is_found_at_its_frequency_at_any_level(frequency, exponent):
    measured, error, depth = find_trains(generate_impacts(frequency) * np.float32(10.0**exponent))[
        0
    ]
    assert depth > 0.4
    assert abs(measured - frequency) < min(4 * error, 0.1)


def test_depth_is_independent_of_window_length():
    short, long = (
        find_trains(generate_impacts(107, sample_count=sample_count))[0][2]
        for sample_count in (4096, 65_536)
    )
    assert long == pytest.approx(short, rel=0.15)


def test_noise_rarely_gives_a_train():
    assert sum(bool(find_trains(generate_impacts(107, 0, seed=seed))) for seed in range(200)) <= 4


def test_sinusoidal_modulation_and_beating_tones_give_no_train():
    time = np.arange(8192) / RATE
    modulation = 1 + 0.5 * np.cos(2 * np.pi * 107 * time)
    assert find_trains((generate_impacts(107, 0) * modulation).astype(np.float32)) == []
    tones = sum(np.sin(2 * np.pi * (4000 + 107 * k) * time) for k in range(3))
    assert find_trains((generate_impacts(107, 0) + tones).astype(np.float32)) == []


@pytest.mark.parametrize("level", [0.0, 3.0])
def test_constant_gives_no_train(level):
    assert find_trains(np.full(8192, level, np.float32)) == []
