"""The novelty gate's accuracy: it must accept known classes, and report new faults as unknown.

The public recordings come from a single sensor. Other sensors are simulated by filtering them with
random resonances and adding noise. The gate's rule was tuned on different seeds from ``SEEDS``.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from benchmarks.measurement import BenchmarkResult, print_markdown_results
from judder.records.fault_labels import UNKNOWN
from tests.support.accuracy.trained_diagnosis import (
    RecordingsByClass,
    compute_accuracy,
    load_classes,
    train_diagnoser,
)
from tests.support.public_data import DATA_DIRECTORY, MISSING_DATA_MESSAGE


class SensorVariant(NamedTuple):
    """How a simulated sensor differs from the recorded one."""

    has_other_path: bool  # whether random resonances filter the signal
    noise_rms: float  # g
    mounting_ripple_db: float  # standard deviation of the frequency response between recordings


SENSOR_VARIANTS = {
    "as recorded": SensorVariant(False, 0.0, 0.0),
    "noise of 0.1 g": SensorVariant(False, 0.1, 0.0),
    "noise of 0.2 g": SensorVariant(False, 0.2, 0.0),
    "another path, noise of 0.05 g": SensorVariant(True, 0.05, 0.0),
    "another path, remounted for each recording": SensorVariant(True, 0.02, 1.0),
}
SEEDS = range(100, 103)
DEFECT_LOCATIONS = ("ball", "inner", "outer")
CWRU_LOADS = (0, 1, 2)
GEARBOX_LOADS = (0, 1, 2, 3, 4)


def measure(seeds: Sequence[int] = SEEDS) -> Iterator[BenchmarkResult]:
    if not DATA_DIRECTORY.is_dir():
        print(MISSING_DATA_MESSAGE)
        return
    cwru = load_classes(DATA_DIRECTORY / "cwru")
    for label, variant in SENSOR_VARIANTS.items():
        data_sets = [_simulate_sensor(cwru, seed, variant) for seed in seeds]
        yield _summarize_folds(
            f"CWRU, {label}, unseen load, correct",
            [fold for data in data_sets for fold in _hold_out_loads(data, CWRU_LOADS, 12_000)],
        )
        yield _summarize_folds(
            f"CWRU, {label}, unseen location, unknown",
            [fold for data in data_sets for fold in _hold_out_locations(data)],
        )
    folds = _hold_out_loads(load_classes(DATA_DIRECTORY / "gearbox"), GEARBOX_LOADS, 20_000)
    yield _summarize_folds("gearbox, any two loads, the other three correct", list(folds))


def _summarize_folds(name: str, accuracies: list[float]) -> BenchmarkResult:
    unit = f"%, worst fold {100 * min(accuracies):.1f}"
    return BenchmarkResult(name, 100 * float(np.mean(accuracies)), unit)


def _hold_out_loads(
    classes: RecordingsByClass, loads: Sequence[int], rate: float
) -> Iterator[float]:
    """Train on each pair of loads, and yield the accuracy on the other loads."""
    for pair in combinations(loads, 2):
        diagnoser = train_diagnoser(_select_loads(classes, pair), "spectrum", rate)
        yield compute_accuracy(diagnoser, _select_loads(classes, {*loads} - {*pair}))


def _hold_out_locations(classes: RecordingsByClass) -> Iterator[float]:
    """Yield the fraction of each unseen defect location that is diagnosed as unknown.

    The other locations are trained on all loads, and on each pair of loads.
    """
    for location in DEFECT_LOCATIONS:
        unseen = {name: recordings for name, recordings in classes.items() if location in name}
        known = {name: recordings for name, recordings in classes.items() if name not in unseen}
        for loads in (CWRU_LOADS, *combinations(CWRU_LOADS, 2)):
            diagnoser = train_diagnoser(_select_loads(known, loads), "spectrum", 12_000)
            yield compute_accuracy(diagnoser, unseen, UNKNOWN)


def _select_loads(classes: RecordingsByClass, loads: Iterable[int]) -> RecordingsByClass:
    return {name: [recordings[load] for load in loads] for name, recordings in classes.items()}


def _simulate_sensor(
    classes: RecordingsByClass, seed: int, variant: SensorVariant
) -> RecordingsByClass:
    rng = np.random.default_rng(seed)
    window_length = next(iter(classes.values()))[0].shape[1]
    frequencies = np.linspace(0, 1, window_length // 2 + 1)  # relative to the Nyquist frequency
    path_response = np.ones(len(frequencies), complex)
    if variant.has_other_path:
        for resonance, damping in rng.uniform([0.05, 0.02], [1, 0.08], (10, 2)):
            denominator = (
                1 - (frequencies / resonance) ** 2 + 2j * damping * frequencies / resonance
            )
            path_response += rng.normal() / denominator
        path_response /= np.sqrt(np.mean(np.abs(path_response) ** 2))

    def filter_recording(windows: np.ndarray) -> np.ndarray:
        ripple_db = rng.normal(0, variant.mounting_ripple_db, 12)
        mounting_response = 10 ** (np.interp(frequencies, np.linspace(0, 1, 12), ripple_db) / 20)
        filtered = np.fft.irfft(np.fft.rfft(windows) * path_response * mounting_response)
        return rng.normal(filtered, variant.noise_rms).astype(np.float32)

    return {name: [*map(filter_recording, recordings)] for name, recordings in classes.items()}


if __name__ == "__main__":
    print_markdown_results(measure())
