"""The samples of chunks and the lines of spectra as arrays, in the unit of their rows."""

from collections.abc import Buffer, Sequence

import numpy as np

from judder.records.chunk import Chunk
from judder.records.samples import decode_amplitudes
from judder.records.spectrum import HANN_BANDWIDTH, SpectrumRecord
from judder.records.units import UNITS
from judder_models.arrays import Float32Array, Float64Array

_DTYPES: dict[str, np.dtype] = {"f4": np.dtype("<f4"), "i2": np.dtype("<i2")}
_MIN_STEP_COUNT = 8  # of lines that hold the smallest amplitude, if that is a rounding step
_DYNAMIC_RANGE = 1e5  # between the highest line and the floor of a spectrum that has none


def get_samples(chunk: Chunk) -> Float32Array:
    """Return the samples of `chunk`. The result may be a read-only view of its bytes."""
    samples: Float32Array = _convert(chunk.samples, [chunk])[0]
    return samples


def stack_samples(chunks: Sequence[Chunk]) -> Float32Array:
    """Return (chunk_count, sample_count) samples of `chunks`, which have one dtype and length."""
    return _convert(bytearray().join([chunk.samples for chunk in chunks]), chunks)


def get_amplitudes(record: SpectrumRecord) -> Float64Array:
    """Return the RMS amplitude of each line from 0 Hz. An invalid one raises `RecordError`."""
    return decode_amplitudes(record) * UNITS[record.unit][1]


def get_line_power(record: SpectrumRecord) -> Float32Array:
    """Return the lines of `record` as `compute_power_spectra` returns those of a window.

    The signal's mean, such as gravity, is removed. Lines below `min_frequency` are 0.
    """
    amplitudes = get_amplitudes(record)
    # The window spreads the mean into line 1. A vibration there has half its height in line 2.
    amplitudes[:2] = 0.0, min(amplitudes[1], 2 * amplitudes[2])
    first_line = int((record.min_frequency or 0) / record.frequency_resolution + 0.5)
    measured = amplitudes[max(first_line, 2) :]
    if 0 < np.count_nonzero(measured) < len(measured):
        # Among lines that were rounded to 0, every other line would pass for a tone.
        step = measured[measured > 0].min()
        is_rounded = np.count_nonzero(measured == step) >= _MIN_STEP_COUNT
        measured[measured == 0] = step / 12**0.5 if is_rounded else measured.max() / _DYNAMIC_RANGE
    amplitudes[:first_line] = 0.0
    return (amplitudes**2 / HANN_BANDWIDTH).astype(np.float32)


def _convert(data: Buffer, chunks: Sequence[Chunk]) -> Float32Array:
    stored = np.frombuffer(data, _DTYPES[chunks[0].dtype]).reshape(len(chunks), -1)
    factors = [chunk.scale * UNITS[chunk.unit][1] for chunk in chunks]
    if chunks[0].dtype == "f4" and factors.count(1) == len(factors):
        return stored
    with np.errstate(all="ignore"):  # a sample that overflows is rejected later as not finite
        scaled: Float32Array = stored * np.array(factors, np.float32)[:, None]
    return scaled
