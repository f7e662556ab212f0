"""Builds signals and record sequences for the tests of the pipeline."""

import numpy as np

from judder.records.chunk import Event
from judder.records.times import SECOND
from tests.support.pipeline_driver import make_chunks


def make_gain_steps(healthy, *steps, **fields):
    """Return chunks of the ``healthy`` windows, scaled by each (gain, window_count) step."""
    gains = np.concatenate([np.full(count, gain) for gain, count in steps])
    return make_chunks(healthy[: len(gains)] * gains[:, None], **fields)


def insert_event(chunks, index, kind, **fields):
    """Return ``chunks`` with an event inserted one second before ``chunks[index]``."""
    event = Event("pump", chunks[index].time - SECOND, kind, **fields)
    return [*chunks[:index], event, *chunks[index:]]


MM_S2_PER_G = 9806.65


def make_velocity_tone(velocity, frequency, length=2048, rate=10_000):
    """Return the acceleration in g of a tone with an RMS ``velocity`` in mm/s."""
    angle = 2 * np.pi * frequency
    return velocity * 2**0.5 * angle / MM_S2_PER_G * np.sin(angle * np.arange(length) / rate)


def amplify_band(windows, low, high, decibels):
    """Amplify the band from ``low`` to ``high`` Hz of windows sampled at 10 kHz."""
    spectra = np.fft.rfft(windows)
    frequencies = np.fft.rfftfreq(windows.shape[1], 1 / 10_000)
    spectra[:, (frequencies > low) & (frequencies < high)] *= 10 ** (decibels / 20)
    return np.fft.irfft(spectra)
