"""The samples and spectra that a report retains for one sensor at one operating point."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from judder.pipeline.baseline.model import OperatingPoint
from judder.pipeline.extract.samples import get_line_power, get_samples
from judder.records.chunk import Chunk, SignalRecord
from judder.records.results import BAND_COUNT, Row
from judder.records.times import SECOND
from judder.reports.html.bucketed_series import BucketedSeries
from judder_models.arrays import FloatArray
from judder_models.features.spectra import compute_power_spectra

_MAX_RECENT_WINDOWS = 16
BAND_NAMES = tuple(f"band_{band + 1}" for band in range(BAND_COUNT))
_get_band_levels = attrgetter(*BAND_NAMES)


class OperatingPointHistory:
    """A bounded sample of one sensor's windows at one operating point.

    While the baseline is being learned, `windows` is an evenly spaced sample of all windows so far.
    Afterwards it holds the newest windows, and `learned_power` remains the baseline's spectrum.
    """

    def __init__(self, point: OperatingPoint, row: Row) -> None:
        self.point = point
        self.row = row  # the newest row
        self.bands = BucketedSeries(BAND_NAMES)
        self.windows: list[tuple[int, FloatArray]] = []  # (time in ns, samples or line powers)
        self.learned_count = 0  # number of windows seen while learning
        self.learned_power = np.zeros(point.window // 2 + 1)  # their mean power spectrum
        self.model_baseline: list[float] | None = None  # a trained model's coarse spectrum, in dB
        self._stride = 1  # while learning, only every `_stride`-th window is retained

    @property
    def is_scored(self) -> bool:
        return self.row.state == "running"

    def add_rows(self, rows: Sequence[Row], max_points: int) -> None:
        """Add the band levels of `rows` to the band trends."""
        times = np.array([row.time for row in rows])
        self.bands.add(
            times, np.array([_get_band_levels(row) for row in rows], float), max_points // 2
        )

    def add_windows(self, pairs: Sequence[tuple[Row, SignalRecord]], max_samples: int) -> None:
        """Add windows in time order. Retain at most `max_samples`, but at least one window."""
        max_windows = max(1, max_samples // self.point.window)
        pending: list[SignalRecord] = []
        for row, chunk in pairs:
            if row.state != self.row.state or (row.learned or 0) < (self.row.learned or 0):
                self._store_windows(pending, max_windows)
                pending, self.windows, self._stride = [], [], 1
                if row.state == "learning":  # learning has restarted
                    self.learned_count = 0
            self.row = row
            pending.append(chunk)
        self._store_windows(pending, max_windows)

    def _store_windows(self, chunks: list[SignalRecord], max_windows: int) -> None:
        if self.is_scored:
            max_windows = min(max_windows, _MAX_RECENT_WINDOWS)
            self.windows += [
                (chunk.time, self._copy_samples(chunk)) for chunk in chunks[-max_windows:]
            ]
            del self.windows[:-max_windows]
        elif chunks:
            windows = [self._copy_samples(chunk) for chunk in chunks]
            powers = self._compute_powers(np.stack(windows))
            for chunk, window, power in zip(chunks, windows, powers, strict=True):
                if self.learned_count % self._stride == 0:
                    self.windows.append((chunk.time, window))
                while len(self.windows) > max_windows:
                    self.windows, self._stride = self.windows[::2], 2 * self._stride
                self.learned_count += 1
                self.learned_power += (power - self.learned_power) / self.learned_count

    def _copy_samples(self, chunk: SignalRecord) -> FloatArray:
        """Copy the samples at the operating point's window length, which a chunk may differ from.

        A view could keep a much larger buffer in memory.
        """
        if isinstance(chunk, Chunk):
            samples, length = get_samples(chunk)[: self.point.window], self.point.window
        else:
            length = len(self.learned_power)
            samples = get_line_power(chunk)[:length]
        missing_count = length - len(samples)
        return np.pad(samples, (0, missing_count), "mean") if missing_count else samples.copy()

    def _compute_powers(self, windows: FloatArray) -> FloatArray:
        return windows if self.point.source else compute_power_spectra(windows)

    def compute_mean_power(self) -> FloatArray:
        """Return the mean power spectrum of the newest windows, or of all while learning."""
        if not self.is_scored:
            return self.learned_power
        powers = self._compute_powers(np.stack([window for _, window in self.windows]))
        return powers.mean(axis=0, dtype=np.float64)

    def get_segments(self, seconds: float) -> FloatArray:
        """Return the retained samples as rows of equal length.

        Contiguous windows are joined into rows of about `seconds`. Otherwise each is one row.
        """
        rate = self.point.rate
        times = np.array([time for time, _ in self.windows])
        windows = np.stack([window for _, window in self.windows])
        if np.any(np.abs(np.diff(times) / SECOND * rate - windows.shape[1]) > 0.5):
            return windows
        segment_count = min(max(1, round(windows.size / rate / seconds)), len(windows))
        return windows.ravel()[: windows.size // segment_count * segment_count].reshape(
            segment_count, -1
        )
