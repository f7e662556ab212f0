"""The CPU time and peak memory of `judder train diagnosis`, which validates all methods."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measurement import BenchmarkResult, print_results
from judder.simulation import gearbox
from tests.support.process_cost import measure_process_costs

FILES_PER_CLASS = 5
CRACK_SIZES = (0.0, 0.1, 0.2, 0.3)  # one class each


def measure(window_counts: Sequence[int] = (1_000, 10_000)) -> Iterator[BenchmarkResult]:
    rng = np.random.default_rng(0)
    for window_count in window_counts:
        samples_per_file = 4096 * window_count // FILES_PER_CLASS // len(CRACK_SIZES)
        with TemporaryDirectory() as directory:
            for crack_size in CRACK_SIZES:
                class_directory = Path(directory, str(crack_size))
                class_directory.mkdir()
                for index in range(FILES_PER_CLASS):
                    signal = gearbox.simulate_gear_vibration(rng, crack_size, samples_per_file)
                    np.save(class_directory / f"{index}.npy", signal)
            command = ["-m", "judder", "train", "diagnosis", directory, "--rate", 10_000]
            command += ["--method", "emd-slle", "--out", Path(directory, "gear.model")]
            [cost] = measure_process_costs(command, rounds=1)
        name = f"train diagnosis, {window_count:,} windows of 4,096 samples"
        yield BenchmarkResult(name, cost.cpu_seconds, "s")
        yield BenchmarkResult(
            f"{name}, peak memory", cost.peak_megabytes, "MB", target="under 1 GB"
        )


if __name__ == "__main__":
    print_results(measure())
