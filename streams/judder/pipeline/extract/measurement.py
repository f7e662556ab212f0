"""Measures the samples of a batch of chunks, in blocks of windows that have one shape."""

from collections import defaultdict
from collections.abc import Container, Sequence

import msgspec
import numpy as np
from numba import njit

from judder.pipeline.extract.indicators import (
    IndicatorSet,
    WaveformBlock,
)
from judder.pipeline.extract.quantities import convert_displacement_power, convert_to_decibels
from judder.pipeline.extract.samples import stack_samples
from judder.pipeline.extract.speed import get_window_rpm
from judder.pipeline.kinematics import get_kinematics
from judder.records.chunk import Chunk, SignalRecord
from judder.records.machine_settings import MachineSettings
from judder.records.units import DISPLACEMENT_UNIT, PROCESS_UNITS
from judder_models.arrays import BoolArray, FloatArray
from judder_models.features import levels as time_domain
from judder_models.features import spectra
from judder_models.features.tones import TONE_COUNT, find_strongest_tones
from judder_models.features.wavelet_ar_kernels import compute_ar_matrices

_BLOCK_SAMPLE_COUNT = 2**18  # stays in the processor's cache, and outweighs the cost of each call
_AR_MATRIX_SHAPE = (8, 8)


class Measurements(msgspec.Struct):
    """What is measured on the samples of a batch, with one element or row for each chunk."""

    time_levels: FloatArray
    spectral: FloatArray
    ar_matrices: FloatArray
    tones: FloatArray
    amplitudes: FloatArray  # of the additional indicators
    additional_levels: FloatArray  # dB
    is_resolved: BoolArray  # the window is long enough for the velocity band
    power: list[FloatArray]
    speeds: list[float | None]
    unextended_velocities: FloatArray  # NaN unless a slow shaft has extended the band

    @classmethod
    def allocate(cls, count: int, indicator_count: int) -> Measurements:
        return cls(
            np.empty((count, time_domain.CLIPPED + 1)),
            np.empty((count, spectra.TONALITY + 1)),
            np.empty((count, *_AR_MATRIX_SHAPE)),
            np.empty((count, TONE_COUNT)),
            np.full((count, indicator_count), np.nan),
            np.full((count, indicator_count), np.nan),
            np.empty(count, bool),
            [np.empty(0)] * count,
            [None] * count,
            np.empty(count),
        )


def measure_batch(
    chunks: Sequence[Chunk],
    settings: Sequence[MachineSettings],
    units: list[str],
    indicators: list[IndicatorSet],
    skipped: Container[int],
) -> Measurements:
    """Measure the chunks in blocks that have one shape and the same `indicators`.

    The `indicators` of a chunk whose index is in `skipped` stay NaN.
    """
    measured = Measurements.allocate(len(chunks), max(map(len, indicators), default=0))
    indices_by_shape = defaultdict(list)
    for index, chunk in enumerate(chunks):
        selected = IndicatorSet.EMPTY if index in skipped else indicators[index]
        sampling = (chunk.rate, units[index]) if selected else None
        indices_by_shape[len(chunk.samples), chunk.dtype, sampling, selected].append(index)
    for (_, _, _, selected), indices in indices_by_shape.items():
        block_size = max(8, _BLOCK_SAMPLE_COUNT // chunks[indices[0]].length)
        for start in range(0, len(indices), block_size):
            block = indices[start : start + block_size]
            _measure_block(
                [chunks[index] for index in block],
                [settings[index] for index in block],
                [units[index] for index in block],
                selected,
                block,
                measured,
            )
    return measured


def _measure_block(
    chunks: list[Chunk],
    settings: list[MachineSettings],
    units: list[str],
    indicators: IndicatorSet,
    indices: list[int],
    measured: Measurements,
) -> None:
    """Measure `chunks`, and write the results into `measured` at their `indices`."""
    samples, rows = stack_samples(chunks), np.array(indices)
    time_levels = time_domain.compute_time_levels(samples)
    if process := [index for index, unit in enumerate(units) if unit in PROCESS_UNITS]:
        time_levels[process] = time_domain.compute_levels_about_zero(
            samples[process], time_levels[process]
        )
    measured.time_levels[rows] = time_levels
    measured.ar_matrices[rows] = compute_ar_matrices(samples)
    power = spectra.compute_power_spectra(samples)
    measure_spectra(chunks, samples, power, settings, units, indicators, indices, measured)


def measure_spectra(
    chunks: Sequence[SignalRecord],
    samples: FloatArray,
    power: FloatArray,
    settings: list[MachineSettings],
    units: list[str],
    indicators: IndicatorSet,
    indices: list[int],
    measured: Measurements,
) -> None:
    """Measure the speed, the spectral levels and the `indicators` of one block into `measured`."""
    rows = np.array(indices)
    for index, chunk, spectrum, machine in zip(indices, chunks, power, settings, strict=True):
        measured.power[index] = spectrum
        measured.speeds[index] = get_window_rpm(chunk, spectrum, machine)
    rpm = np.array([measured.speeds[index] or np.nan for index in indices], float)
    line_spacing = np.array([chunk.rate for chunk in chunks], float) / samples.shape[1]
    block = WaveformBlock(samples, power, line_spacing, rpm, units[0])
    is_acceleration = np.array([unit not in ("mm/s", DISPLACEMENT_UNIT) for unit in units])
    spectral = spectra.compute_spectrum_levels(power, line_spacing, rpm, is_acceleration)
    velocity_block = block
    if DISPLACEMENT_UNIT in units:
        velocity_block = _differentiate_displacements(block, units, spectral)
    slowest_ratios = [
        get_kinematics(machine, chunk.sensor).slowest_ratio if machine.has_parts else 1.0
        for chunk, machine in zip(chunks, settings, strict=True)
    ]
    measured.unextended_velocities[rows] = _extend_velocity_bands(
        velocity_block.power, line_spacing, rpm, np.array(slowest_ratios, float), is_acceleration,
        spectral,
    )  # fmt: skip
    measured.spectral[rows] = spectral
    measured.is_resolved[rows] = _can_resolve_velocities(power, line_spacing, rpm)
    measured.tones[rows] = find_strongest_tones(velocity_block.power, line_spacing, is_acceleration)
    if indicators:
        columns = rows, slice(len(indicators))
        measured.amplitudes[columns], measured.additional_levels[columns] = measure_indicators(
            block, indicators
        )


def measure_indicators(
    block: WaveformBlock, indicators: IndicatorSet
) -> tuple[FloatArray, FloatArray]:
    """Return the values and the levels of `indicators`, with one row for each window."""
    amplitudes = np.column_stack([measure(block) for measure in indicators.measures])
    if block.unit != "raw":
        floored = amplitudes**2 + indicators.negligible_amplitudes**2
        return amplitudes, 10 * np.log10(floored + 1e-30)
    return np.where(indicators.needs_unit, np.nan, amplitudes), convert_to_decibels(amplitudes)


def _differentiate_displacements(
    block: WaveformBlock, units: list[str], spectral: FloatArray
) -> WaveformBlock:
    """Return `block` with the probes' spectra as velocity, and correct their `spectral` rows."""
    rows = [row for row, unit in enumerate(units) if unit == DISPLACEMENT_UNIT]
    power = block.power.copy()
    for row in rows:
        power[row] = convert_displacement_power(power[row], block.line_spacing[row])
    columns = slice(spectra.VELOCITY, spectra.ORDER_3 + 1)
    spectral[rows, columns] = spectra.compute_spectrum_levels(
        power[rows], block.line_spacing[rows], block.rpm[rows], np.zeros(len(rows), bool)
    )[:, columns]
    return msgspec.structs.replace(block, power=power)


@njit(cache=True, nogil=True)
def _extend_velocity_bands(
    power: FloatArray,
    line_spacing: FloatArray,
    rpm: FloatArray,
    slowest_ratios: FloatArray,
    is_acceleration: BoolArray,
    spectral: FloatArray,
) -> FloatArray:
    """Make the velocity in `spectral` cover each machine's slowest shaft.

    Return the previous velocity of each row that changed, and NaN for the others.
    """
    previous = np.full(len(power), np.nan)
    for row in range(len(power)):
        slowest_rpm = rpm[row] * slowest_ratios[row]
        cutoff = spectra.get_velocity_lower_cutoff(slowest_rpm)
        if cutoff < spectra.get_velocity_lower_cutoff(rpm[row]):
            previous[row] = spectral[row, spectra.VELOCITY]
            spectral[row, spectra.VELOCITY] = spectra.compute_velocity(
                power[row], line_spacing[row], slowest_rpm, is_acceleration[row]
            )
    return previous


@njit(cache=True, nogil=True)
def _can_resolve_velocities(
    power: FloatArray, line_spacing: FloatArray, rpm: FloatArray
) -> BoolArray:
    is_resolved = np.empty(len(power), np.bool_)
    for index in range(len(power)):
        is_resolved[index] = spectra.can_resolve_velocity(
            power[index], line_spacing[index], rpm[index]
        )
    return is_resolved
