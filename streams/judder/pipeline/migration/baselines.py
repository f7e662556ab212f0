"""Baselines of version 1, from Judder 0.1.0, which each knew one speed."""

import numpy as np

from judder.pipeline.baseline.model import LOWER_EXTENT, MEAN, UPPER_EXTENT, append_band_pairs
from judder.pipeline.extract.indicators import STANDARD_LEVEL_COUNT
from judder.records.results import BAND_COUNT
from judder_models.arrays import FloatArray
from judder_models.features.tones import TONE_COUNT

# Version 1 stored standard deviations. Of a normal distribution, 95% lies below this many.
_EXTENT_FACTOR = 1.645


def convert_levels(levels: FloatArray) -> FloatArray:
    """Return the `Baseline.levels` for stored ones."""
    extents = _EXTENT_FACTOR * levels[[UPPER_EXTENT, LOWER_EXTENT]]
    pair_extents = np.maximum(extents[:, : BAND_COUNT - 1], extents[:, 1:BAND_COUNT])
    return np.vstack([append_band_pairs(levels[MEAN]), np.hstack([extents, pair_extents])])


def convert_model_arrays(arrays: dict[str, FloatArray]) -> dict[str, FloatArray]:
    """Convert the arrays of a model file. Those of a wrong shape are left for its reader."""
    levels = arrays.get("levels")
    if levels is None or levels.shape[1:] != (3, STANDARD_LEVEL_COUNT):
        return arrays
    converted = np.array([convert_levels(baseline_levels) for baseline_levels in levels])
    return arrays | {"levels": converted, "tones": np.zeros((len(levels), TONE_COUNT))}
