"""Measures a window without its knocks, such as those of a tool or of a closing valve."""

import math

import numpy as np

from judder.pipeline.extract.samples import get_samples
from judder.pipeline.policy import Policy
from judder.records.chunk import Chunk

# The fractions of a window that are removed before and after the peak of a knock.
_ATTACK_FRACTION, _DECAY_FRACTION = 1 / 100, 1 / 10


def measure_knock_free_kurtosis(chunk: Chunk, rpm: float | None, policy: Policy) -> float:
    """Return the kurtosis without the `max_knock_count` strongest impacts.

    A defect strikes at least once a revolution, so its other impacts remain. The result is NaN if
    the window has too few revolutions for that.
    """
    samples = get_samples(chunk).astype(float)
    revolutions = len(samples) / chunk.rate * (rpm or policy.typical_rpm) / 60
    if revolutions < policy.min_knock_revolutions:
        return math.nan
    magnitudes = np.abs(samples - samples.mean())
    attack, decay = (math.ceil(part * len(samples)) for part in (_ATTACK_FRACTION, _DECAY_FRACTION))
    for _ in range(policy.max_knock_count):
        peak_index = int(magnitudes.argmax())
        magnitudes[max(peak_index - attack, 0) : peak_index + decay] = -1
    remainder = samples[magnitudes >= 0]
    powers = (remainder - remainder.mean()) ** 2
    return float(np.mean(powers**2) / powers.mean() ** 2) if powers.any() else math.nan
