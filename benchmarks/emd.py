"""The speed of empirical mode decomposition, compared with PyEMD and the `emd` package."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from emd import sift
from PyEMD import EMD

from benchmarks.measurement import BenchmarkResult, measure_cpu_seconds, print_results
from judder.simulation.gearbox import SAMPLE_COUNT, SAMPLE_RATE, simulate_gear_vibration
from judder_models import EMDFeatures, emd


def measure() -> Iterator[BenchmarkResult]:
    rng = np.random.default_rng(0)
    signal = simulate_gear_vibration(rng, 0.1).astype(float)
    run_pyemd = partial(EMD(FIXE=10).emd, max_imf=8)
    run_emd_package = partial(sift.sift, signal, max_imfs=8)
    fixed_sift_count = {"stop_method": "fixed", "max_iters": 10}
    references = {
        "PyEMD, same settings": (partial(run_pyemd, signal), "25×"),
        "emd, same settings": (partial(run_emd_package, imf_opts=fixed_sift_count), "5×"),
        "emd, default stopping rule": (run_emd_package, "5×"),
    }
    seconds, *all_reference_seconds = measure_cpu_seconds(
        partial(emd, signal), *(function for function, _ in references.values())
    )
    name = f"EMD, {SAMPLE_COUNT:,} samples, 8 IMFs, 10 sifts"
    for (reference, (_, target)), reference_seconds in zip(
        references.items(), all_reference_seconds, strict=True
    ):
        yield BenchmarkResult(name, 1e3 * seconds, "ms", reference, 1e3 * reference_seconds, target)

    for sample_count in (1_024, 4_096, 10 * SAMPLE_COUNT):
        samples = simulate_gear_vibration(rng, 0.1, sample_count).astype(float)
        seconds, reference_seconds = measure_cpu_seconds(
            partial(emd, samples), partial(run_pyemd, samples), rounds=3
        )
        name = f"EMD, {sample_count:,} samples"
        yield BenchmarkResult(name, 1e3 * seconds, "ms", "PyEMD", 1e3 * reference_seconds)

    [seconds] = measure_cpu_seconds(partial(EMDFeatures(SAMPLE_RATE).transform, signal[None]))
    name = f"EMD and its 64 statistics, {SAMPLE_COUNT:,} samples"
    yield BenchmarkResult(name, 1e3 * seconds, "ms")


if __name__ == "__main__":
    print_results(measure())
