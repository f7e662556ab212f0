"""The extractor for waveforms. It turns measurements into indicators, and keeps no state."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from judder.pipeline.extract.acceleration import set_broadband_values, set_kurtosis_values
from judder.pipeline.extract.component_indicators import select_indicators
from judder.pipeline.extract.displacement import scale_displacement
from judder.pipeline.extract.feature_batch import SCALAR_FEATURES, FeatureBatch
from judder.pipeline.extract.indicators import (
    ADDITIONAL_INDICATORS,
    DISPLACEMENT_VALUE,
    KURTOSIS,
    MIN_SEGMENT_RMS,
    ORDER_1,
    RMS,
    RMS_VALUE,
    SCALED_DISPLACEMENT_VALUE,
    STANDARD_LEVEL_COUNT,
    STANDARD_VALUE_COUNT,
    TEMPERATURE_VALUE,
    TONALITY,
    VELOCITY,
    VELOCITY_VALUE,
    Indicator,
    IndicatorSet,
    WaveformBlock,
)
from judder.pipeline.extract.measurement import Measurements, measure_batch, measure_indicators
from judder.pipeline.extract.observation import Features
from judder.pipeline.extract.quantities import convert_to_decibels
from judder.pipeline.extract.samples import get_samples, stack_samples
from judder.pipeline.limits.iso import classify_displacement_zone, classify_zone, get_iso_class
from judder.records.chunk import Chunk, SignalRecord
from judder.records.machine_settings import MachineSettings
from judder.records.results import BAND_COUNT
from judder.records.units import DISPLACEMENT_UNIT, MM_S2_PER_G, PROCESS_UNITS, UNITS
from judder_models.arrays import BoolArray, FloatArray
from judder_models.features import levels as time_domain
from judder_models.features import spectra

# By unit, the factor from the spectrum's velocity to mm/s.
_VELOCITY_FACTORS = {"g": MM_S2_PER_G, "mm/s": 1.0, "um": 1.0, "raw": 1.0} | dict.fromkeys(
    PROCESS_UNITS, np.nan
)
_ORDER_COUNT = 3
_FIRST_ORDER_COLUMN = 4  # of `Features.row_values`
_FIRST_BAND_COLUMN = _FIRST_ORDER_COLUMN + _ORDER_COUNT
_DISPLACEMENT_COLUMN = _FIRST_BAND_COLUMN + BAND_COUNT


def extract_waveform_features(
    chunks: Sequence[Chunk],
    settings: Sequence[MachineSettings],
    indicators: tuple[Indicator, ...] = ADDITIONAL_INDICATORS,
    skipped: Container[int] = (),
) -> FeatureBatch:
    """Return the features of each chunk, which do not depend on the other chunks. Thread-safe."""
    selected = [
        select_indicators(machine, chunk.sensor, indicators)
        for chunk, machine in zip(chunks, settings, strict=True)
    ]
    units = [UNITS[chunk.unit][0] for chunk in chunks]
    measured = measure_batch(chunks, settings, units, selected, skipped)
    batch = build_feature_batch(chunks, units, selected, measured)
    batch.skipped = skipped
    set_kurtosis_values(batch, chunks)
    for index, is_resolved in enumerate(measured.is_resolved.tolist()):
        chunk, machine = chunks[index], settings[index]
        if units[index] == DISPLACEMENT_UNIT:
            set_displacement(batch, index, float(np.ptp(get_samples(chunk))), machine)
        elif (iso_class := get_iso_class(machine, chunk.sensor)) or not is_resolved:
            _classify_velocity(batch, index, iso_class, is_resolved)
    return batch


def add_skipped_indicators(features: Features, chunk: Chunk) -> None:
    """Measure the indicators that the extraction of `chunk` skipped, into its `features`."""
    samples, line_spacing = stack_samples([chunk]), np.array([chunk.rate / chunk.length])
    rpm = np.array([features.rpm or np.nan], float)
    block = WaveformBlock(samples, features.power[None], line_spacing, rpm, features.unit)
    (values,), (levels,) = measure_indicators(block, features.indicators)
    features.values[STANDARD_VALUE_COUNT:], features.levels[STANDARD_LEVEL_COUNT:] = values, levels


def build_feature_batch(
    chunks: Sequence[SignalRecord],
    units: list[str],
    selected: list[IndicatorSet],
    measured: Measurements,
) -> FeatureBatch:
    """Turn `measured` into the indicators that waveforms and spectra share."""
    amplitudes, count = measured.amplitudes, len(chunks)
    levels = np.hstack([np.empty((count, STANDARD_LEVEL_COUNT)), measured.additional_levels])
    values = np.hstack([np.full((count, STANDARD_VALUE_COUNT), np.nan), amplitudes])
    values[:, TEMPERATURE_VALUE] = np.array([chunk.temperature for chunk in chunks], float)
    velocity_factors = np.array([_VELOCITY_FACTORS[unit] for unit in units], float)
    has_unit = np.array([unit != "raw" for unit in units], bool)
    row_values, scalars = _compute_standard_indicators(
        measured.time_levels, measured.spectral, velocity_factors, has_unit, measured.is_resolved,
        levels, values,
    )  # fmt: skip
    batch = FeatureBatch(
        chunks,
        units,
        [float(chunk.rate) for chunk in chunks],
        [chunk.length for chunk in chunks],
        measured.speeds,
        selected,
        levels,
        values,
        measured.ar_matrices,
        measured.spectral[:, : spectra.COARSE_BAND_COUNT].copy(),
        measured.power,
        measured.tones,
        _list_known(row_values),
        scalars,
        [None] * count,
        [None] * count,
        _list_known(convert_to_decibels(measured.unextended_velocities * velocity_factors)),
    )
    set_broadband_values(batch)
    return batch


def _list_known(array: FloatArray) -> Any:
    """Return `array` as lists, with None for NaN."""
    return np.where(np.isnan(array), None, array).tolist()  # type: ignore[call-overload]


def set_displacement(
    batch: FeatureBatch, index: int, peak_to_peak: float, settings: MachineSettings
) -> None:
    """Make the limits of one record apply to its displacement in µm instead of its velocity."""
    scaled, note = scale_displacement(
        peak_to_peak, batch.signals[index], batch.speeds[index], settings
    )
    columns = [VELOCITY_VALUE, DISPLACEMENT_VALUE, SCALED_DISPLACEMENT_VALUE]
    batch.values[index, columns] = np.nan, peak_to_peak, scaled
    batch.row_values[index][_DISPLACEMENT_COLUMN] = peak_to_peak
    batch.iso_zones[index], batch.notes[index] = classify_displacement_zone(scaled), note


def _classify_velocity(
    batch: FeatureBatch, index: int, iso_class: str | None, is_resolved: bool
) -> None:
    """Set the ISO zone of one chunk, or a note on why the velocity or the zone is missing."""
    unit, rate, min_rate = batch.units[index], batch.rates[index], 2 * spectra.VELOCITY_UPPER_CUTOFF
    if unit in PROCESS_UNITS:
        return
    if unit != "raw" and not is_resolved:
        cutoff = spectra.get_velocity_lower_cutoff(batch.speeds[index] or np.nan)
        sample_count = spectra.MIN_VELOCITY_CYCLES / cutoff * rate
        batch.notes[index] = (
            f"no velocity and no ISO zone: it needs windows of {sample_count:,.0f} samples"
        )
    elif iso_class in (None, "none"):
        return
    elif unit == "raw":
        batch.notes[index] = "no ISO zone: it needs the signal's unit"
    elif rate < min_rate:
        batch.notes[index] = f"no ISO zone: it needs a rate of {min_rate:,.0f} Hz"
    else:
        velocity = batch.values.item(index, VELOCITY_VALUE)
        batch.iso_zones[index] = classify_zone(velocity if velocity > 0 else 0.0, iso_class)


@njit(cache=True, nogil=True)
def _compute_standard_indicators(
    time_levels: FloatArray,
    spectral: FloatArray,
    velocity_factors: FloatArray,
    has_unit: BoolArray,
    is_resolved: BoolArray,
    levels: FloatArray,
    values: FloatArray,
) -> tuple[FloatArray, NDArray[Any]]:
    """Fill the standard columns of `levels` and `values`.

    Return the matrix of `Features.row_values`, and the `SCALAR_FEATURES`.
    """
    row_values = np.full((len(levels), _DISPLACEMENT_COLUMN + 1), np.nan)
    scalars = np.empty(len(levels), SCALAR_FEATURES)
    band_width = spectra.COARSE_BAND_COUNT // BAND_COUNT
    for index in range(len(levels)):
        time_level, spectrum, level = time_levels[index], spectral[index], levels[index]
        rms, kurtosis = time_level[time_domain.RMS], time_level[time_domain.KURTOSIS]
        velocity = spectrum[spectra.VELOCITY] * velocity_factors[index]
        velocity = velocity if velocity > 0 else np.nan
        is_velocity_known = has_unit[index] and velocity > 0
        iso_velocity = velocity if is_velocity_known and is_resolved[index] else np.nan
        values[index, VELOCITY_VALUE], values[index, RMS_VALUE] = iso_velocity, rms

        row = row_values[index]
        row[0], row[1], row[3] = rms, time_level[time_domain.PEAK], iso_velocity
        row[2] = kurtosis if rms > 0 else np.nan
        rounding_power = 1e-8 * rms**2  # 80 dB below the total, a band holds only rounding errors
        for band in range(BAND_COUNT):
            power = spectrum[band * band_width : (band + 1) * band_width].sum() + rounding_power
            level[band] = convert_to_decibels(np.sqrt(power))
            row[_FIRST_BAND_COLUMN + band] = level[band] if rms > 0 else np.nan
        for order in range(_ORDER_COUNT):
            amplitude = spectrum[spectra.ORDER_1 + order] * velocity_factors[index]
            level[ORDER_1 + order] = convert_to_decibels(amplitude + 1e-4 * velocity)
            row[_FIRST_ORDER_COLUMN + order] = amplitude if is_velocity_known else np.nan
        level[RMS] = convert_to_decibels(rms)
        level[KURTOSIS] = convert_to_decibels(kurtosis) / 2
        level[VELOCITY] = convert_to_decibels(velocity)
        level[MIN_SEGMENT_RMS] = convert_to_decibels(time_level[time_domain.MIN_SEGMENT_RMS])
        level[TONALITY] = convert_to_decibels(spectrum[spectra.TONALITY]) / 2

        edge = min(
            time_level[time_domain.FIRST_SEGMENT_RMS], time_level[time_domain.LAST_SEGMENT_RMS]
        )
        scalar = scalars[index]
        scalar.rms, scalar.peak, scalar.kurtosis = rms, time_level[time_domain.PEAK], kurtosis
        scalar.velocity, scalar.tonality = velocity, spectrum[spectra.TONALITY]
        scalar.stuck_fraction = time_level[time_domain.STUCK]
        scalar.clipped_fraction = time_level[time_domain.CLIPPED]
        scalar.level_db, scalar.edge_db = level[RMS], convert_to_decibels(edge)
        scalar.max_segment_db = convert_to_decibels(time_level[time_domain.MAX_SEGMENT_RMS])
    return row_values, scalars
