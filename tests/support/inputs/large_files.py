"""Writes large recordings by repeating simulated windows."""

from pathlib import Path

import numpy as np
import pandas as pd

from judder.simulation import RotatingMachine, Sampling

RATE, WINDOW_LENGTH = 25_600, 4096


def simulate_windows() -> np.ndarray:
    sampling = Sampling(every=None, rate=RATE, window=WINDOW_LENGTH)
    return RotatingMachine("pump", sampling=sampling).windows(1024)


def write_large_npy(path: Path, windows: np.ndarray, window_count: int) -> Path:
    """Write a 1-D array of ``window_count`` windows without holding it in memory."""
    header = {"descr": "<f4", "fortran_order": False, "shape": (window_count * WINDOW_LENGTH,)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start_index in range(0, window_count, len(windows)):
            windows[: window_count - start_index].tofile(file)
    return path


def write_large_csv(path: Path, windows: np.ndarray, row_count: int) -> Path:
    """Write a time column and three axes with six decimals, for at least ``row_count`` rows."""
    signal = windows.ravel()[:300_000].reshape(3, -1)
    cells = pd.DataFrame(signal.T).to_csv(header=False, index=False, float_format="%.6f").split()
    with path.open("w") as file:
        file.write("Time (s),X (g),Y (g),Z (g)\n")
        for start_index in range(0, row_count, len(cells)):
            file.writelines(
                f"{index / RATE:.6f},{row}\n" for index, row in enumerate(cells, start_index)
            )
    return path
