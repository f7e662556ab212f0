"""The records that a baseline is fitted to, collected in constant memory."""

from functools import cache
from typing import Any

import msgspec
import numpy as np
from numba import njit
from numpy.typing import NDArray

from judder.pipeline.baseline.columns import remap_columns
from judder.pipeline.baseline.model import FEATURE_COUNT, compute_paper_features
from judder.pipeline.compilation import jitable
from judder.pipeline.extract.indicators import RMS, STANDARD_LEVEL_COUNT
from judder.pipeline.extract.observation import MIN_POWER, Observation
from judder.pipeline.policy import LearningTarget
from judder.records.results import SPECTRUM_LINE_COUNT
from judder_models.arrays import FloatArray
from judder_models.features.tones import TONE_COUNT

CAPACITY = 320
_SCALE_RECORD_COUNT = 9  # the scale is the median RMS of this many first records
# Multiples of the golden ratio spread evenly over 0 to 1, and match no cycle of a machine.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@cache
def get_row_dtype(level_count: int) -> np.dtype[np.void]:
    """Return the dtype of one retained record."""
    return np.dtype(
        [
            ("levels", "<f4", level_count),
            ("features", "<f4", FEATURE_COUNT),
            ("tones", "<f4", TONE_COUNT),
            ("rpm", "<f4"),  # NaN if it was not sent
            ("load", "<f4"),  # NaN if it was not sent
            ("key", "<f4"),  # the record is retained while this is below `retained_fraction`
        ]
    )


class BaselineSample(msgspec.Struct):
    """An evenly spaced sample of the records added so far. Up to `CAPACITY`, it has them all."""

    record_count: int = 0
    cut_count: int = 0
    first_time: int = 0
    last_time: int = 0
    running_time: int = 0  # ns that the records represent, without stops
    scale: float = 0.0  # 0 until it is known
    retained_fraction: float = 1.0
    data: bytearray = msgspec.field(default_factory=bytearray)
    unscaled_matrices: list[np.ndarray] = []  # of the records whose features wait for the scale
    spectrum_sum: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(SPECTRUM_LINE_COUNT))
    level_count: int = STANDARD_LEVEL_COUNT
    covers_slow_shafts: bool = False

    @property
    def rows(self) -> NDArray[Any]:
        """The retained records, as a writable view of `data`."""
        return np.frombuffer(self.data, get_row_dtype(self.level_count))

    @property
    def span(self) -> int:
        return self.last_time - self.first_time

    def remap_indicators(self, old_names: tuple[str, ...], new_names: tuple[str, ...]) -> None:
        """Give each record the additional indicators `new_names`, with NaN for a new one."""
        old_rows, self.level_count = self.rows, STANDARD_LEVEL_COUNT + len(new_names)
        rows = np.zeros(len(old_rows), get_row_dtype(self.level_count))
        if len(rows):
            rows["levels"] = remap_columns(old_rows["levels"], old_names, new_names)
            for field in ("features", "tones", "rpm", "load", "key"):
                rows[field] = old_rows[field]
        self.data = bytearray(rows.tobytes())

    def get_progress(self, *targets: LearningTarget) -> float:
        """Return the largest fraction of any of `targets` that is reached, at most 1."""
        progress, span = 0.0, self.span
        for target in targets:
            fraction = min(
                self.record_count / target.record_count,
                span / target.span if target.span else 1.0,
                self.cut_count / target.cut_count if target.cut_count else 1.0,
            )
            progress = max(progress, fraction)
        return min(progress, 1.0)

    def add_record(self, observation: Observation, levels: FloatArray, cut_start: int) -> None:
        """Add a record with these `levels`. `cut_start` is when its cut began, or 0."""
        record, features = observation.record, observation.features
        if not self.record_count:
            self.first_time, self.level_count = record.time, len(levels)
        self.cut_count += self.last_time < cut_start
        key = count_record(self, record.time, observation.duration)
        add_spectrum(self.spectrum_sum, features.coarse_power)
        self.covers_slow_shafts |= features.unextended_velocity_db is not None
        if key >= self.retained_fraction:
            return

        if not self.scale:
            self.unscaled_matrices.append(features.ar_matrix.copy())
        row = (
            levels,
            compute_paper_features(features.ar_matrix, self.scale) if self.scale else 0,
            features.tones,
            observation.measured_rpm or np.nan,
            np.nan if record.load is None else record.load,
            key,
        )
        dtype = get_row_dtype(self.level_count)
        with np.errstate(over="ignore"):
            self.data += np.array(row, dtype).tobytes()
        if self.record_count == _SCALE_RECORD_COUNT:
            self._set_scale()
        if len(self.data) > CAPACITY * dtype.itemsize:
            self.retained_fraction /= 2
            self.data = bytearray(self.rows[self.rows["key"] < self.retained_fraction].tobytes())

    def _set_scale(self) -> None:
        median_level = np.sort(self.rows["levels"][:, RMS])[_SCALE_RECORD_COUNT // 2]
        self.scale = 10 ** (float(median_level) / 20)
        self.rows["features"] = [
            compute_paper_features(matrix, self.scale) for matrix in self.unscaled_matrices
        ]
        self.unscaled_matrices = []


@jitable
def count_record(sample: BaselineSample, time: int, duration: int) -> float:
    """Count a record, and return its key. It must be retained if that is below the fraction."""
    key = sample.record_count * _GOLDEN_RATIO % 1
    sample.last_time = time
    sample.record_count += 1
    sample.running_time += duration
    return key


@njit(cache=True, nogil=True)
def add_spectrum(spectrum_sum: FloatArray, coarse_power: FloatArray) -> None:
    """Add `coarse_power` in dB to `spectrum_sum`."""
    for line in range(len(spectrum_sum)):
        spectrum_sum[line] += 10 * np.log10(coarse_power[line] + MIN_POWER)
