"""The speed of the wavelet-AR health features, compared with PyWavelets and statsmodels."""

from collections.abc import Iterator

import numpy as np

from benchmarks.measurement import BenchmarkResult, measure_cpu_seconds, print_results
from judder.simulation import RotatingMachine, Sampling
from judder_models import WaveletAR
from tests.support.wavelet_ar_reference import compute_reference_features

REFERENCE_NAME = "PyWavelets with statsmodels"
SAMPLES_PER_ROUND = 2**20


def measure() -> Iterator[BenchmarkResult]:
    for window_length in (4096, 512, 2560, 16_384, 65_536):
        windows = _simulate_windows(window_length)
        yield _measure_transform("batched", windows, "80×")
        yield _measure_transform("one window per call", windows, "80×", is_batched=False)
    # The slow path: for a signal without noise, the lowest band must be reconstructed in full.
    phases = np.linspace(0, 6, SAMPLES_PER_ROUND // 4096)[:, None]
    tones = np.sin(np.arange(4096) / 150 + phases)
    yield _measure_transform("batched, a pure low tone", tones, "25×")


def _simulate_windows(window_length: int) -> np.ndarray:
    machine = RotatingMachine("pump", sampling=Sampling(rate=25_600, window=window_length))
    return machine.windows(SAMPLES_PER_ROUND // window_length)


def _measure_transform(
    label: str, windows: np.ndarray, target: str, is_batched: bool = True
) -> BenchmarkResult:
    """Measure the time per window. The slower reference gets only a subset of ``windows``."""
    transform = WaveletAR().transform
    batches = [windows] if is_batched else np.split(windows, len(windows))
    subset = windows[: max(4, len(windows) // 32)]
    seconds, reference_seconds = measure_cpu_seconds(
        lambda: [transform(batch) for batch in batches],
        lambda: [compute_reference_features(window) for window in subset],
    )
    return BenchmarkResult(
        f"features, {windows.shape[1]:,} samples, {label}",
        seconds / len(windows) * 1e6,
        "µs",
        REFERENCE_NAME,
        reference_seconds / len(subset) * 1e6,
        target,
    )


if __name__ == "__main__":
    print_results(measure())
