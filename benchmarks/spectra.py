"""Compares the results from spectra of the public recordings with those from their waveforms.

python -m benchmarks.spectra
"""

from itertools import product

import numpy as np

from tests.support.accuracy.spectra import count_shaft_findings, measure_velocity_errors
from tests.support.public_data import DATA_DIRECTORY

if __name__ == "__main__":
    for is_averaged, resolution, unit in product((False, True), (0.5, 1.25, 2.5, 5), ("g", "mm/s")):
        errors = np.abs(
            list(measure_velocity_errors(DATA_DIRECTORY, resolution, unit, is_averaged).values())
        )
        print(
            f"{unit}, {resolution} Hz{', averaged' * is_averaged}: "
            f"{np.sum(errors < 0.03)} of {len(errors)} velocities within 3%, "
            f"median {np.median(errors):.1%}, worst {errors.max():.1%}"
        )
    for (waveform_fault, spectrum_fault), count in count_shaft_findings(
        DATA_DIRECTORY, 1.25
    ).items():
        print(f"{count} recordings: {waveform_fault} from waveforms, {spectrum_fault} from spectra")
