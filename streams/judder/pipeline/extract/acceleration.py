"""The values by which a very high or very impulsive acceleration counts without a baseline."""

from collections.abc import Sequence
from statistics import median_low

import numpy as np

from judder.pipeline.extract.feature_batch import FeatureBatch
from judder.pipeline.extract.indicators import BROADBAND_VALUE, KURTOSIS_VALUE
from judder.pipeline.extract.samples import get_samples
from judder.pipeline.policy import POLICY
from judder.records.chunk import Chunk
from judder.records.limits import MAX_SAMPLE_MAGNITUDE
from judder_models.features.levels import KURTOSIS, compute_time_levels

_TONE_BIN_COUNT = 24  # the three bins of each of the eight strongest tones
_PART_COUNT = 6


def set_broadband_values(batch: FeatureBatch) -> None:
    """Set the RMS of each acceleration without its strongest tones, or 0 if it is certainly low.

    The tones of a sound gearbox can be high.
    """
    units, rms = np.array(batch.units, str), batch.scalars["rms"]
    is_in_g = units == "g"
    batch.values[is_in_g, BROADBAND_VALUE] = 0.0
    limit = POLICY.high_acceleration
    # A window beyond the samples' limit is rejected later, and its float32 power may be infinite.
    is_rejected = batch.scalars["peak"] > MAX_SAMPLE_MAGNITUDE
    is_high = rms > limit.clear_fraction * limit.watch
    for index in np.flatnonzero(is_in_g & is_high & ~is_rejected).tolist():
        power = np.sort(batch.power[index]).astype(float)
        fraction = power[:-_TONE_BIN_COUNT].sum() / (power.sum() + 1e-300)
        batch.values[index, BROADBAND_VALUE] = rms[index] * fraction**0.5


def set_kurtosis_values(batch: FeatureBatch, chunks: Sequence[Chunk]) -> None:
    """Set the kurtosis that most parts of each acceleration have, or 0 if it is certainly low.

    A single knock raises the kurtosis of the whole window.
    """
    is_acceleration = np.array([unit in ("g", "raw") for unit in batch.units], bool)
    batch.values[is_acceleration, KURTOSIS_VALUE] = 0.0
    is_impulsive = batch.scalars["kurtosis"] > POLICY.normal_kurtosis
    for index in np.flatnonzero(is_acceleration & is_impulsive).tolist():
        samples = get_samples(chunks[index])
        parts = samples[: len(samples) // _PART_COUNT * _PART_COUNT].reshape(_PART_COUNT, -1)
        kurtoses = compute_time_levels(parts.copy())[:, KURTOSIS]
        batch.values[index, KURTOSIS_VALUE] = median_low(kurtoses.tolist())
