"""Measures the CPU time, wall time and peak memory of a child process."""

import json
import subprocess
import sys
from typing import NamedTuple

import numpy as np

# A child inherits its parent's peak memory, so a small launcher process starts each command.
_LAUNCHER = """
import json, os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print(json.dumps([usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak]))
sys.exit(bool(status))
"""


class ProcessCost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float


def measure_process_costs(*commands: list[object], rounds: int = 3) -> list[ProcessCost]:
    """Run each list of Python arguments ``rounds`` times, interleaved, and return the minima."""
    runs = [
        [
            json.loads(subprocess.check_output([sys.executable, "-c", _LAUNCHER, *arguments]))
            for arguments in ([sys.executable, *map(str, command)] for command in commands)
        ]
        for _ in range(rounds)
    ]
    return [ProcessCost(*minima) for minima in np.min(runs, axis=0)]
