"""Generates simple machining passes, independently of ``judder.simulation``."""

import numpy as np
from msgspec.structs import replace

from judder.records.chunk import Event
from judder.records.machine_settings import MachineSettings
from judder.simulation import START
from tests.support.pipeline_driver import make_chunks

CUTTING = MachineSettings(kind="cutting")
RATE, WINDOW, RPM = 4000, 1024, 4800.0
STEP = WINDOW * 10**9 // RATE
AIR = [0] * 6
ENTRY, EXIT = [4, 4, 3], [3, 5, 4, 0.5]


def make_pass(level=1.0, windows=30):
    """Return the gain of each window of a pass: air, entry, steady cut, exit and air."""
    return [*AIR, *(level * gain for gain in (*ENTRY, *[1] * windows, *EXIT)), *AIR]


def generate_signal(gains, unit, seed=0):
    """Return a window for each gain. A gain of 1 is a new tool's steady cut, and 0 is air."""
    rng, gains = np.random.default_rng(seed), np.array(gains, float)[:, None]
    turns = (np.arange(len(gains) * WINDOW) * RPM / 60 / RATE).reshape(-1, WINDOW)
    noise = rng.normal(size=(2, *turns.shape))
    teeth = np.sin(6 * np.pi * turns) + 0.5 * np.sin(12 * np.pi * turns) + 0.4 * noise[0]
    if unit in ("kW", "A"):
        return 2 + gains * (1 + 0.05 * teeth) + 0.02 * noise[1]
    if unit in ("N", "Nm"):
        return gains * (300 + 100 * teeth) + 3 * noise[1]
    return gains * teeth + 0.04 * np.sin(2 * np.pi * turns) + 0.04 * noise[1]


def make_records(cuts, unit="g", named=False, **fields):
    """Return chunks and events. Each of ``cuts`` is a list of gains or the name of an event."""
    gains = [gain for cut in cuts if not isinstance(cut, str) for gain in cut]
    fields = {"rpm": RPM, "regime": "T1"} | fields
    chunks = iter(make_chunks(generate_signal(gains, unit), RATE, None, unit=unit, **fields))
    records, cut_number = [], 0
    for cut in cuts:
        if isinstance(cut, str):
            records.append(Event("pump", records[-1].time + 1, cut))
            continue
        cut_number += 1
        records += [replace(next(chunks), cut=f"c{cut_number}" if named else None) for _ in cut]
    return records


def get_window_index(record):
    return (record.time - START) // STEP


def list_wear_by_cut(rows):
    """Return the `wear` of each cut's last row."""
    return list({row.cut: row.wear for row in rows if row.cut}.values())
