"""The features of a batch of chunks, as columns with one element for each chunk."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from judder.pipeline.admission.streams import WAVEFORM
from judder.pipeline.extract.indicators import (
    STANDARD_LEVEL_COUNT,
    STANDARD_VALUE_COUNT,
    IndicatorSet,
)
from judder.pipeline.extract.observation import Features
from judder.records.chunk import SignalRecord
from judder_models.arrays import FloatArray

# The fields of `Features` that compiled code reads under the same names, in the same order.
SCALAR_FEATURES = np.dtype(
    [
        (name, "f8")
        for name in (
            "rms",
            "peak",
            "kurtosis",
            "velocity",
            "stuck_fraction",
            "clipped_fraction",
            "tonality",
            "level_db",
            "edge_db",
            "max_segment_db",
        )
    ]
)


class FeatureBatch(msgspec.Struct):
    """The fields of `Features`, by column. Indexing builds the `Features` of one chunk.

    `levels` and `values` are as wide as the chunk with the most indicators needs.
    """

    signals: Sequence[SignalRecord]
    units: list[str]
    rates: list[float]
    sample_counts: list[int]
    speeds: list[float | None]
    indicators: list[IndicatorSet]
    levels: FloatArray
    values: FloatArray
    ar_matrices: FloatArray
    coarse_power: FloatArray
    power: list[FloatArray]
    tones: FloatArray
    row_values: list[list[float | None]]
    scalars: NDArray[Any]  # of SCALAR_FEATURES
    iso_zones: list[str | None]
    notes: list[str | None]
    unextended_velocities_db: list[float | None]
    skipped: Container[int] = ()  # the indices of the chunks whose `indicators` were not measured

    def __len__(self) -> int:
        return len(self.units)

    def __iter__(self) -> Iterator[Features]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Features:
        indicators = self.indicators[index]
        features = Features(
            WAVEFORM,
            self.units[index],
            self.rates[index],
            self.sample_counts[index],
            self.speeds[index],
            indicators,
            self.levels[index, : STANDARD_LEVEL_COUNT + len(indicators)],
            self.values[index, : STANDARD_VALUE_COUNT + len(indicators)],
            self.ar_matrices[index],
            self.coarse_power[index],
            self.power[index],
            self.tones[index],
            self.row_values[index],
            *self.scalars.item(index),
        )
        features.iso_zone, features.note = self.iso_zones[index], self.notes[index]
        features.unextended_velocity_db = self.unextended_velocities_db[index]
        features.signal = self.signals[index]
        return features
