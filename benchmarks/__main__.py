"""``python -m benchmarks [NAME...]``: runs speed and memory benchmarks, and prints their results.

Each NAME is a module of this package that has a function ``measure``.
"""

import sys
from importlib import import_module

from benchmarks.measurement import print_results

DEFAULT_BENCHMARKS = (
    "features",
    "emd",
    "monitor",
    "commands",
    "diagnosis_training",
    "gateway",
    "worker",
    "backfill",
)

if __name__ == "__main__":
    for name in sys.argv[1:] or DEFAULT_BENCHMARKS:
        print(f"\n{name}", flush=True)
        print_results(import_module(f"benchmarks.{name}").measure())
