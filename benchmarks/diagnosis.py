"""The accuracy of trained diagnosis, on public recordings and as in Li et al. (2012)."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.measurement import BenchmarkResult, print_markdown_results
from judder.records.fault_labels import UNKNOWN
from judder_models.diagnosis.methods import METHODS
from tests.support.accuracy.trained_diagnosis import (
    compute_accuracy,
    load_classes,
    load_gear_grades,
    run_paper_experiment,
    train_diagnoser,
)
from tests.support.public_data import DATA_DIRECTORY, MISSING_DATA_MESSAGE

SAMPLE_RATES = {"cwru": 12_000, "gearbox": 20_000}


def measure(seed_count: int = 10) -> Iterator[BenchmarkResult]:
    if DATA_DIRECTORY.is_dir():
        for method in ("auto", *METHODS):
            yield measure_on_gear_grades(method)
            yield from measure_on_recordings(method)
    else:
        print(MISSING_DATA_MESSAGE)
    yield from measure_on_simulated_gear(seed_count)


def measure_on_simulated_gear(seed_count: int) -> Iterator[BenchmarkResult]:
    for noise_db in (3, 9):
        runs = [run_paper_experiment(seed, noise_db) for seed in range(seed_count)]
        for method in runs[0]:
            percentages = 100 * np.array([run[method] for run in runs])
            name = f"simulated gear, noise {noise_db} dB, {method}"
            yield BenchmarkResult(name, percentages.mean(), f"± {percentages.std():.1f} % correct")


def measure_on_gear_grades(method: str) -> BenchmarkResult:
    training_set, test_set = load_gear_grades(DATA_DIRECTORY / "field" / "gear-grades")
    percentage = 100 * compute_accuracy(train_diagnoser(training_set, method, 20_000), test_set)
    target = {"auto": "97%", "emd-slle": "92%"}.get(method, "")
    return BenchmarkResult(f"gear grades, {method}", percentage, "% correct", target=target)


def measure_on_recordings(method: str) -> Iterator[BenchmarkResult]:
    """Hold out each CWRU load, each CWRU defect location, and two loads of the gearbox."""
    target = {"auto": "97%", "emd-slle": "85%"}.get(method, "")
    for load in range(3):
        percentage = _evaluate("cwru", method, lambda path, n=load: path.stem == f"load{n}")
        name = f"CWRU, unseen load {load}, {method}"
        yield BenchmarkResult(name, percentage, "% correct", target=target)
    for location in ("ball", "inner", "outer"):
        percentage = _evaluate(
            "cwru", method, lambda path, part=location: part in path.parent.name, UNKNOWN
        )
        name = f"CWRU, unseen {location}, {method}"
        yield BenchmarkResult(name, percentage, "% unknown", target="90%")
    training_loads = {"load00", "load40", "load80"}
    percentage = _evaluate("gearbox", method, lambda path: path.stem not in training_loads)
    yield BenchmarkResult(f"gearbox, unseen loads, {method}", percentage, "% correct", target="99%")


def _evaluate(
    data_set: str, method: str, is_held_out: Callable[[Path], bool], expected: str | None = None
) -> float:
    """Train without the held-out files, and return the accuracy on them in percent."""
    directory = DATA_DIRECTORY / data_set
    training_set = load_classes(directory, lambda path: not is_held_out(path))
    diagnoser = train_diagnoser(training_set, method, SAMPLE_RATES[data_set])
    return 100 * compute_accuracy(diagnoser, load_classes(directory, is_held_out), expected)


if __name__ == "__main__":
    print_markdown_results(measure())
