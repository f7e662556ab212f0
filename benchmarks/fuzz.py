"""Feeds corrupted inputs to Judder's own parsers, and prints each failure that is not handled.

python -m benchmarks.fuzz [--minutes 10] [--first SEED] [PARSER...]

`tests.support.fuzzing.check_case(parser, seed, directory)` reproduces a failure.
"""

import argparse
import multiprocessing
import resource
import signal
import time
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import fuzzing

MAX_CPU_SECONDS = 5  # per input
MAX_MEMORY_MB = 500


def run_cases(parser, seed, deadline, directory):
    """Run cases from the shared counter `seed`. Exit if one exceeds the CPU or memory limit."""
    reported_locations = set()
    while time.monotonic() < deadline:
        previous_peak_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
        try:
            fuzzing.check_case(parser, seed.value, directory)
        except BaseException as error:  # a Rust panic does not derive from Exception
            frames = traceback.extract_tb(error.__traceback__)
            frame = next((item for item in frames[::-1] if "/judder/" in item.filename), frames[-1])
            location = f"{Path(frame.filename).name}:{frame.lineno}"
            if location not in reported_locations:
                reported_locations.add(location)
                print(f"{parser} {seed.value}: {location}: {error!r:.150}", flush=True)
        peak_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        if peak_kb - previous_peak_kb > MAX_MEMORY_MB * 1000:
            raise SystemExit(f"over {MAX_MEMORY_MB} MB")
        seed.value += 1


def fuzz_parser(parser, first_seed, minutes):
    """Run cases in a child process, and restart it at the next seed whenever it dies."""
    context = multiprocessing.get_context("fork")
    seed, deadline = context.Value("q", first_seed), time.monotonic() + 60 * minutes
    with TemporaryDirectory() as directory:
        while time.monotonic() < deadline:
            worker = context.Process(
                target=run_cases, args=(parser, seed, deadline, Path(directory))
            )
            worker.start()
            worker.join()
            if exit_code := worker.exitcode:
                cause = "too slow" if exit_code == -signal.SIGPROF else f"exit status {exit_code}"
                print(f"{parser} {seed.value}: {cause}", flush=True)
                seed.value += 1
    print(f"{parser}: {seed.value - first_seed:,} inputs in {minutes:g} minutes", flush=True)


if __name__ == "__main__":
    argument_parser = argparse.ArgumentParser(description=__doc__)
    argument_parser.add_argument("parsers", nargs="*", default=fuzzing.PARSERS)
    argument_parser.add_argument("--minutes", type=float, default=10)
    argument_parser.add_argument("--first", type=int, default=0)
    arguments = argument_parser.parse_args()
    for name in arguments.parsers:
        fuzz_parser(name, arguments.first, arguments.minutes)
