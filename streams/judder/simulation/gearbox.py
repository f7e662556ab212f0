"""A simulated gear with a cracked tooth, with the settings of Li et al. (2012).

The paper gives the speeds and sizes but not its recordings, so the signal is a textbook model. A
crack reduces the stiffness of one tooth. Once per revolution, as that tooth takes the load, the
mesh tone rises in amplitude and lags in phase. The tooth's release then excites the casing's
resonances. Both effects are proportional to the crack size.
"""

import numpy as np

from judder_models.arrays import Float32Array

SAMPLE_RATE = 10_000.0
SAMPLE_COUNT = 19_456
RPM = 750.0
TOOTH_COUNT = 40
# The crack's length as a fraction of the face width: 0, 5 and 15 mm in the paper.
CRACK_SIZES = {"normal": 0.0, "slight-crack": 0.1, "serious-crack": 0.3}

_MESH_AMPLITUDES = (0.10, 0.06, 0.03, 0.015)  # g, of each harmonic
_CASING_MODES = ((1_750.0, 1.0), (3_250.0, 0.7))  # (frequency in Hz, fraction of the impact)
_DAMPING_RATIO = 0.03
_FULL_CRACK_IMPACT = 3.0  # g, for a crack size of 1


def simulate_gear_vibration(
    rng: np.random.Generator,
    crack_size: float,
    sample_count: int = SAMPLE_COUNT,
    *,
    rate: float = SAMPLE_RATE,
    rpm: float = RPM,
    noise_db: float = 3.0,
) -> Float32Array:
    """Return one window of the casing's acceleration in g, with shape (sample_count,).

    `crack_size` is a fraction of the face width. The white noise is `noise_db` above the mesh
    tones of a healthy gear. Between windows the speed varies by 0.3%, and load and noise by 5%.
    """
    shaft_hz = rpm / 60 * rng.normal(1, 0.003)
    revolutions = rng.random() + shaft_hz * np.arange(sample_count) / rate
    since_release = revolutions % 1  # of the cracked tooth, in revolutions
    # The cracked tooth is in contact for about two mesh periods before its release.
    deflection = crack_size * np.exp(-0.5 * ((1 - since_release) * TOOTH_COUNT - 1) ** 2 / 0.5**2)
    runout = 0.1 * np.cos(2 * np.pi * revolutions)
    mesh_phase = 2 * np.pi * TOOTH_COUNT * revolutions - 2 * deflection
    signal = 0.02 * np.sin(2 * np.pi * revolutions)
    for harmonic, amplitude in enumerate(_MESH_AMPLITUDES, 1):
        if harmonic * TOOTH_COUNT * shaft_hz < rate / 2:
            envelope = amplitude * (1 + runout + 4 * deflection)
            signal += envelope * np.cos(harmonic * (mesh_phase + 1))
    for mode_hz, fraction in _CASING_MODES:
        if mode_hz < rate / 2:
            phase = 2 * np.pi * mode_hz * since_release / shaft_hz
            impact = crack_size * _FULL_CRACK_IMPACT * fraction
            signal += impact * np.exp(-_DAMPING_RATIO * phase) * np.sin(phase)
    noise_rms = np.linalg.norm(_MESH_AMPLITUDES) / np.sqrt(2) * 10 ** (noise_db / 20)
    load_gain, noise_gain = rng.normal(1, 0.05, 2)
    noise = noise_gain * noise_rms * rng.standard_normal(sample_count)
    return np.asarray(load_gain * signal + noise, np.float32)


def gear_samples(
    seed: int, each: int = 20, samples: int = SAMPLE_COUNT, noise_db: float = 3.0
) -> dict[str, Float32Array]:
    """Simulate the paper's data set, in g.

    Return `each` windows of `samples` samples for every class in `CRACK_SIZES`.
    """
    rng = np.random.default_rng(seed)
    return {
        name: np.stack(
            [simulate_gear_vibration(rng, size, samples, noise_db=noise_db) for _ in range(each)]
        )
        for name, size in CRACK_SIZES.items()
    }
