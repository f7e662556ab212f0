"""Measures how often the comparison with peers raises a healthy machine, and misses a loud one.

The levels are simulated: those of healthy machines are log-normal, with a given deviation.
"""

import numpy as np

from benchmarks.measurement import format_markdown_table, print_section
from judder.services.peers.comparison import find_outlier, find_outliers
from tests.support.peer_fleets import build_peer_index

FLEET_SIZES = (6, 20, 200)
DEVIATIONS_DB = (1, 2, 3)
MACHINE_COUNT = 6000  # for each case
MEDIAN_VELOCITY = 1.5  # mm/s
LOUD_FACTOR = 3


def measure_rates(fleet_size: int, deviation_db: float) -> tuple[float, float]:
    """Return the raised fraction of the healthy machines, and of those at `LOUD_FACTOR`."""
    rng = np.random.default_rng([1, fleet_size, deviation_db])
    shape = MACHINE_COUNT // fleet_size, fleet_size
    fleets = MEDIAN_VELOCITY * 10 ** (rng.normal(0, deviation_db, shape) / 20)
    false_count = sum(len(find_outliers(build_peer_index(levels))) for levels in fleets)
    fleets[:, 0] = LOUD_FACTOR * np.median(fleets[:, 1:], axis=1)
    detections = [
        find_outlier(build_peer_index(levels), "m0", is_retained=False) is not None
        for levels in fleets
    ]
    return false_count / fleets.size, float(np.mean(detections))


if __name__ == "__main__":
    header = "machines", "deviation", "healthy raised", f"raised at {LOUD_FACTOR}× the median"
    rows = [
        (size, f"{deviation} dB", *(f"{rate:.2%}" for rate in measure_rates(size, deviation)))
        for size in FLEET_SIZES
        for deviation in DEVIATIONS_DB
    ]
    print_section("Peers", format_markdown_table(header, rows))
