"""Seeded records at any cadence, and the timing that the tests expect of a condition."""

import numpy as np
import pytest
import scipy.fft

from judder.records.overall_values import OverallValues
from judder.records.times import DAY, HOUR, MINUTE, SECOND
from judder.simulation import START
from tests.support.pipeline_driver import make_chunks
from tests.support.synthetic_machines import SyntheticMachine, make_tone

RATE = 10_240.0
RPM = 1480.0
MONTH = 30 * DAY
RAISED = {"watch", "alarm"}
INTERVALS = {
    "10s": 10 * SECOND,
    "10min": 10 * MINUTE,
    "4h": 4 * HOUR,
    "1d": DAY,
    "7d": 7 * DAY,
    "30d": MONTH,
}
_WINDOW_LENGTH = 4096
_MAX_CONFIRMATION_COUNT = 8  # the upper bound on the "several" records that a fast sensor needs


def parametrize_intervals(*names):
    """Return a mark that sets ``interval`` to each of the named ``INTERVALS``, or to all."""
    names = names or tuple(INTERVALS)
    return pytest.mark.parametrize("interval", [INTERVALS[name] for name in names], ids=names)


def get_baseline_count(interval):
    """Return how many healthy records precede a fault: fewer where they are further apart."""
    if interval < HOUR:
        return 160
    return 48 if interval < DAY else 12 if interval == DAY else 6


def get_confirmation_count(interval):
    """Return the number of abnormal records by which a condition must have been raised.

    The last of them is at most a day after the first.
    """
    return min(DAY // interval + 1, _MAX_CONFIRMATION_COUNT)


def list_conditions(rows):
    return [row.condition for row in rows]


def add_scatter(levels, scatter, seed=0):
    """Return ``levels`` with normal errors whose relative standard deviation is ``scatter``."""
    return np.asarray(levels) * np.random.default_rng(seed).normal(1, scatter, len(levels))


def make_readings(velocities, interval):
    """Return overall values with ``velocities`` in mm/s RMS, ``interval`` ns apart."""
    return [
        OverallValues("pump", "sensor", START + index * interval, velocity_rms=float(velocity))
        for index, velocity in enumerate(velocities)
    ]


def make_windows(velocities, low_rms=0.1, high_rms=0.1, seed=0, split_frequency=2500):
    """Return acceleration in g at ``RATE``, with one window for each of ``velocities``.

    A window has a tone at ``RPM`` with that velocity in mm/s RMS, noise of ``low_rms`` g from
    200 Hz to ``split_frequency``, and noise of ``high_rms`` g above it. Each RMS is a number, or a
    sequence with one value for each window.
    """
    rng, count = np.random.default_rng(seed), len(velocities)
    frequencies = scipy.fft.rfftfreq(_WINDOW_LENGTH, 1 / RATE)
    is_high = frequencies >= split_frequency
    is_low = (frequencies >= 200) & ~is_high
    gains = sum(
        np.reshape(rms, (-1, 1)) * mask / np.sqrt(mask.mean())
        for rms, mask in ((low_rms, is_low), (high_rms, is_high))
    )
    noise = scipy.fft.irfft(scipy.fft.rfft(rng.normal(size=(count, _WINDOW_LENGTH))) * gains)
    turns = RPM / 60 * np.arange(_WINDOW_LENGTH) / RATE + rng.uniform(size=(count, 1))
    return noise + make_tone(turns, RPM / 60, np.reshape(velocities, (-1, 1)))


def make_velocity_records(kind, velocities, interval, seed=0):
    """Return records of ``kind``, ``overall`` or ``waveform``, that differ only in velocity."""
    if kind == "overall":
        return make_readings(velocities, interval)
    return make_chunks(make_windows(velocities, seed=seed), RATE, interval)


def make_defect_chunks(defect, sizes, interval, seed=1):
    """Return a machine's settings, and a chunk for each of the ``sizes`` of its race ``defect``.

    A size is the RMS of the impacts relative to the noise, so 0 is healthy. Calls with the same
    ``seed`` give identical chunks wherever their sizes are equal.
    """
    machine, windows = SyntheticMachine(seed, defect), []
    for size in sizes:
        machine.size = size
        windows.append(machine.generate_samples(machine.rpm / 60))
    return machine.make_settings(), make_chunks(windows, machine.rate, interval)
