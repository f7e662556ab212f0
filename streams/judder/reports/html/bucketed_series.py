"""Time series in bounded memory, aggregated into buckets that widen as data is added."""

from typing import NamedTuple

import numpy as np

from judder.records.times import SECOND
from judder_models.arrays import FloatArray, IntArray

# These combine the rows of `BucketedSeries._statistics`: minimum, maximum, sum and count.
_REDUCERS = (np.fmin, np.fmax, np.add, np.add)


class TrendCurve(NamedTuple):
    """One quantity's statistics in each time bucket. NaN marks a gap in the data."""

    seconds: FloatArray  # since the epoch
    minimum: FloatArray
    mean: FloatArray
    maximum: FloatArray


class BucketedSeries:
    """The minimum, mean and maximum of several named quantities in each time bucket.

    The bucket width is a power of two nanoseconds, so the result does not depend on batch sizes.
    """

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self._shift = 0  # a bucket spans 2**_shift ns
        self._times: IntArray = np.empty(0, np.int64)  # of the first value in each bucket
        self._statistics = np.empty((4, 0, len(names)), np.float32)

    def add(self, times: IntArray, values: FloatArray, max_buckets: int) -> None:
        """Add `values` (row_count, name_count), NaN where missing, at `times` in ns.

        Buckets are merged until at most `max_buckets` remain.
        """
        is_present = ~np.isnan(values)
        times = np.concatenate([self._times, times])
        order = np.argsort(times, kind="stable")
        new_statistics = np.stack([values, values, np.where(is_present, values, 0), is_present])
        times = times[order]
        statistics = np.concatenate([self._statistics, new_statistics], axis=1)[:, order]
        while (
            len(starts := np.flatnonzero(np.diff(times >> self._shift, prepend=-1))) > max_buckets
        ):
            self._shift += 1
        self._times = times[starts]
        merged = [
            reducer.reduceat(statistic, starts)
            for reducer, statistic in zip(_REDUCERS, statistics, strict=True)
        ]
        self._statistics = np.clip(merged, -3e38, 3e38).astype(np.float32)

    def get_curve(self, name: str) -> TrendCurve:
        """Return the curve of the quantity `name`, with a NaN inserted in each long gap."""
        minimum, maximum, total, count = self._statistics[:, :, self.names.index(name)].astype(
            np.float64
        )
        mean = total / np.where(count > 0, count, np.nan)
        seconds = self._times / SECOND
        intervals = np.diff(seconds)
        gaps = np.flatnonzero(intervals > 4 * (np.median(intervals) if intervals.size else 0)) + 1
        minimum, mean, maximum = (
            np.insert(values, gaps, np.nan) for values in (minimum, mean, maximum)
        )
        return TrendCurve(np.insert(seconds, gaps, seconds[gaps]), minimum, mean, maximum)
