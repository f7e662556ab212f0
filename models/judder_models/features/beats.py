"""The beat of a tone with sidebands that a window is too short to resolve."""

import numpy as np

from judder_models.arrays import FloatArray

_PART_COUNT = 9
_MIN_CYCLES = 3.0  # of the tone in each part
_REGULARIZATION = 0.01  # limits the gain on noise where the parts cover little of the beat


def measure_beat_depth(window: FloatArray, frequency: float, beat_frequency: float) -> float:
    """Estimate the depth by which a tone's amplitude varies at about `beat_frequency`.

    A sinusoid is fitted to the tone's amplitude in overlapping parts of `window`, which may cover
    less than one beat. Both frequencies are in cycles per sample. The result is 0 if the window has
    too few cycles of the tone.

    Examples
    --------
    >>> time = np.arange(4000) / 4000
    >>> window = (1 + 0.3 * np.sin(np.pi * (time - 0.5))) * np.sin(100 * np.pi * time)
    >>> round(measure_beat_depth(window, 50 / 4000, 0.5 / 4000), 1)
    0.3
    """
    length = int(min(len(window) / 2, max(0.4 / beat_frequency, 2 * _MIN_CYCLES / frequency)))
    if frequency * length < _MIN_CYCLES:
        return 0.0
    phasor = np.hanning(length) * np.exp(-2j * np.pi * frequency * np.arange(length))
    starts = np.linspace(0, len(window) - length, _PART_COUNT).astype(int)
    centred = window - window.mean()
    amplitudes = np.array(
        [abs((centred[start : start + length] * phasor).sum()) for start in starts]
    )
    changes = amplitudes / (amplitudes.mean() + 1e-100) - 1
    phases = 2 * np.pi * beat_frequency * (starts - starts.mean())
    # The odd and the even term are orthogonal, so each is fitted by itself.
    terms = np.array([np.sin(phases), np.cos(phases) - np.cos(phases).mean()])
    coefficients = terms @ changes / ((terms**2).sum(axis=1) + _REGULARIZATION)
    return float(max(np.hypot(*coefficients), np.ptp(changes) / 2))
