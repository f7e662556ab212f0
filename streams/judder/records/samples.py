"""Conversion of a numpy signal to the `samples`, `dtype` and `scale` of a record, and back."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judder.errors import RecordError
from judder.records.limits import MAX_LINES, MAX_SAMPLE_MAGNITUDE
from judder.records.spectrum import SpectrumRecord

type SampleArray = NDArray[np.floating[Any] | np.integer[Any]]

# The count to which a window's peak is quantized. The int16 maximum would look like clipping.
_PEAK_COUNT = 30_000
_FLOAT32 = np.dtype("<f4")


class PackedSamples(NamedTuple):
    """The three fields of a chunk that hold its signal."""

    samples: bytes
    dtype: str
    scale: float


def to_signal(samples: ArrayLike, key: str = "samples") -> SampleArray:
    """Return `samples` as a one-dimensional array of real numbers, or raise `RecordError`."""
    fix = "Give one channel, as a flat list or array of real numbers."
    try:
        signal = np.asarray(samples)
    except ValueError:
        raise RecordError(f"`{key}` has rows of different lengths", fix) from None
    if signal.ndim != 1 or signal.dtype.kind not in "fiu":
        raise RecordError(f"`{key}` has the shape {signal.shape} and type {signal.dtype}", fix)
    return signal


def pack_samples(signal: SampleArray, dtype: str | None, scale: float | None) -> PackedSamples:
    """Pack the values `signal` × `scale` as `dtype`.

    The default `dtype` is `i2` for signed integers of up to 16 bits, and otherwise `f4`. With `i2`,
    a signal that does not consist of 16-bit integers is quantized relative to its peak.
    """
    is_int16 = signal.dtype.kind == "i" and signal.dtype.itemsize <= 2
    dtype = dtype or ("i2" if is_int16 else "f4")
    factor = 1.0 if scale is None else float(scale)
    if dtype != "i2":
        if signal.dtype != _FLOAT32:
            with np.errstate(over="ignore"):  # `validate_record` rejects the resulting infinity
                signal = signal.astype(_FLOAT32)
        return PackedSamples(signal.tobytes(), dtype, factor)
    if not is_int16 and signal.size:
        values = signal.astype(np.float64)
        check_finite(values)
        is_integral = np.array_equal(values, np.rint(values))
        if scale is not None and not is_integral:
            raise RecordError(
                "`samples` contains fractions, but `scale` with `dtype` i2 requires integer counts",
                "Omit `scale` to have the values rounded to 16 bits.",
            )
        if not is_integral or values.min() < -32_768 or values.max() > 32_767:
            step = float(np.abs(values).max()) / _PEAK_COUNT
            values, factor = np.rint(values / step), factor * step
        signal = values
    return PackedSamples(signal.astype("<i2", copy=False).tobytes(), dtype, factor)


def check_finite(signal: SampleArray) -> None:
    """Raise `RecordError` if `signal` contains NaN or infinity."""
    # This takes half the time of `.all()`, which releases the GIL once more.
    if False in np.isfinite(signal).tobytes():
        raise RecordError("`samples` contains NaN, infinity, or a number too large for f4")


def decode_amplitudes(record: SpectrumRecord) -> NDArray[np.float64]:
    """Return the lines of `record` in its unit. Raise `RecordError` if one is not an amplitude."""
    lines = np.frombuffer(record.spectrum, f"<{record.dtype}")
    with np.errstate(over="ignore", invalid="ignore"):
        amplitudes: NDArray[np.float64] = lines.astype(float) * record.scale
    is_valid = (amplitudes >= 0) & (amplitudes <= MAX_SAMPLE_MAGNITUDE)
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise RecordError(
            f"line {index} of `spectrum` is {amplitudes[index]:g}; an amplitude must be finite, "
            f"and from 0 to {MAX_SAMPLE_MAGNITUDE:g}",
            "Give linear magnitudes, not decibels." if amplitudes[index] < 0 else "",
        )
    return amplitudes


def align_lines(amplitudes: SampleArray, first_frequency: float, resolution: float) -> SampleArray:
    """Return the lines from 0 Hz of a spectrum that starts at `first_frequency` Hz.

    If that lies between two lines, each amplitude's power is divided between its two neighbours.
    """
    offset = first_frequency / resolution if resolution > 0 else math.nan
    if not 0 <= offset <= MAX_LINES:
        raise RecordError(
            f"the spectrum starts at {first_frequency:g} Hz with lines {resolution:g} Hz apart; "
            f"it must start at most {MAX_LINES:,} lines above 0 Hz"
        )
    if abs(offset - round(offset)) < 0.05 or not (len(amplitudes) and amplitudes.min() >= 0):
        return np.pad(amplitudes, (round(offset), 0))
    with np.errstate(over="ignore"):  # `decode_amplitudes` rejects the resulting infinity
        power = np.convolve(amplitudes.astype(float) ** 2, [1 - offset % 1, offset % 1])
    return np.pad(np.sqrt(power), (int(offset), 0))
