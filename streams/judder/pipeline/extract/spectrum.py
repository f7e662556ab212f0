"""The extractor for spectra. What needs a waveform, or lies outside their range, is NaN."""

import math
import zlib

import numpy as np

from judder.pipeline.extract.component_indicators import select_indicators
from judder.pipeline.extract.indicators import (
    ADDITIONAL_INDICATORS,
    ORDER_1,
    RMS_VALUE,
    Indicator,
    IndicatorSet,
)
from judder.pipeline.extract.measurement import Measurements, measure_spectra
from judder.pipeline.extract.observation import Features
from judder.pipeline.extract.samples import get_line_power
from judder.pipeline.extract.waveform import build_feature_batch, set_displacement
from judder.pipeline.kinematics import get_kinematics
from judder.pipeline.limits.iso import classify_zone, get_iso_class
from judder.records.machine_settings import MachineSettings
from judder.records.results import BAND_COUNT
from judder.records.spectrum import RMS_FACTORS, SpectrumRecord
from judder.records.units import DISPLACEMENT_UNIT, PROCESS_UNITS, UNITS
from judder_models.features import levels as time_domain
from judder_models.features import spectra

_INTEGRATED_UNITS = ("mm/s", DISPLACEMENT_UNIT)
_MIN_FAULT_ORDER = 0.3  # of the slowest shaft; whirl and a cage lie just above it
_MAX_LOWER_EDGE_ORDER = 0.75  # a range that starts above it may miss part of 1×
_RANGE_TOLERANCE = 0.02  # 400 lines "to 1,000 Hz" that start at 0 Hz end one line short of it


def extract_spectrum_features(
    record: SpectrumRecord,
    settings: MachineSettings,
    indicators: tuple[Indicator, ...] = ADDITIONAL_INDICATORS,
) -> Features:
    """Return the features of `record`. Raise `RecordError` if a line is not an amplitude.

    A displacement's peak-to-peak value is that of a sinusoid with the same RMS.
    """
    unit, selected = UNITS[record.unit][0], select_indicators(settings, record.sensor, indicators)
    measured = _measure_lines(record, settings, unit, selected)
    _remove_unmeasured_levels(measured, record)
    batch = build_feature_batch([record], [unit], [selected], measured)
    if unit == DISPLACEMENT_UNIT:
        rms = measured.time_levels.item(0, time_domain.RMS)
        set_displacement(batch, 0, rms / RMS_FACTORS["peak-to-peak"], settings)
    features = batch[0]
    if unit not in (DISPLACEMENT_UNIT, *PROCESS_UNITS):
        iso_class = get_iso_class(settings, record.sensor)
        features.iso_zone, features.note = _classify_velocity(
            record, features, iso_class, measured.is_resolved.item()
        )
    if unit in _INTEGRATED_UNITS:  # the sensor's limits on the RMS are for its acceleration
        features.values[RMS_VALUE] = np.nan
    features.stream = features.source = record.stream
    features.peak = features.stuck_fraction = features.clipped_fraction = 0.0
    features.covers_shaft_orders = not math.isnan(features.levels[ORDER_1])
    features.reported_values = (float(zlib.crc32(record.spectrum)), record.scale)
    return features


def _measure_lines(
    record: SpectrumRecord, settings: MachineSettings, unit: str, indicators: IndicatorSet
) -> Measurements:
    """Measure `record` like the spectrum of a window whose samples are unknown."""
    power, samples = get_line_power(record)[None], np.full((1, record.length), np.nan, np.float32)
    measured = Measurements.allocate(1, len(indicators))
    measure_spectra([record], samples, power, [settings], [unit], indicators, [0], measured)
    if unit in _INTEGRATED_UNITS:
        _remove_integration_noise(measured, record, settings)
    measured.ar_matrices[:], measured.time_levels[:] = 0.0, np.nan
    measured.time_levels[0, time_domain.RMS] = math.sqrt(measured.power[0].sum(dtype=float))
    return measured


def _remove_integration_noise(
    measured: Measurements, record: SpectrumRecord, settings: MachineSettings
) -> None:
    """Exclude the lowest lines from the RMS and the bands.

    A sensor's integration turns its drift into a "ski slope" there, which differs in each record.
    """
    rpm = (measured.speeds[0] or math.nan) * get_kinematics(settings, record.sensor).slowest_ratio
    cutoff = min(
        spectra.get_velocity_lower_cutoff(rpm),
        record.max_frequency / BAND_COUNT / 2,
        _MIN_FAULT_ORDER * rpm / 60 if rpm > 0 else math.inf,
    )
    power, resolution = measured.power[0], record.frequency_resolution
    power[: int(cutoff / resolution)] = 0.0
    levels = spectra.compute_spectrum_levels(
        power[None], np.array([resolution], float), np.array([rpm]), np.zeros(1, bool)
    )
    columns = np.r_[: spectra.COARSE_BAND_COUNT, spectra.TONALITY]
    measured.spectral[:, columns] = levels[:, columns]


def _remove_unmeasured_levels(measured: Measurements, record: SpectrumRecord) -> None:
    """Set what lies below `min_frequency` to NaN."""
    if not record.min_frequency:
        return
    is_empty = measured.amplitudes == 0
    measured.amplitudes[is_empty] = measured.additional_levels[is_empty] = np.nan
    bands = measured.spectral[0, : spectra.COARSE_BAND_COUNT].reshape(BAND_COUNT, -1)
    bands[~bands.any(axis=1)] = np.nan
    rpm = measured.speeds[0] or 0.0
    if not _is_lower_cutoff_covered(record, rpm) and (
        record.min_frequency > _MAX_LOWER_EDGE_ORDER * rpm / 60
    ):
        measured.spectral[0, spectra.VELOCITY : spectra.ORDER_3 + 1] = np.nan
        measured.unextended_velocities.fill(np.nan)


def _is_lower_cutoff_covered(record: SpectrumRecord, rpm: float | None) -> bool:
    cutoff = spectra.get_velocity_lower_cutoff(float(rpm or math.nan))
    return (record.min_frequency or 0) <= cutoff + record.frequency_resolution


def _classify_velocity(
    record: SpectrumRecord, features: Features, iso_class: str | None, is_resolved: bool
) -> tuple[str | None, str | None]:
    """Return the ISO zone, or else a note on why the velocity or the zone is missing."""
    has_class = iso_class not in (None, "none")
    low = spectra.get_velocity_lower_cutoff(float(features.rpm or math.nan))
    high = spectra.VELOCITY_UPPER_CUTOFF
    if features.unit == "raw":
        return None, "no ISO zone: it needs the signal's unit" if has_class else None
    if not is_resolved:
        resolution = low / spectra.MIN_VELOCITY_CYCLES
        return None, f"no velocity and no ISO zone: it needs lines at most {resolution:g} Hz apart"
    has_range = record.max_frequency >= (1 - _RANGE_TOLERANCE) * high
    if has_range and _is_lower_cutoff_covered(record, features.rpm):
        return classify_zone(features.velocity if features.velocity > 0 else 0.0, iso_class), None
    requirement = f"no ISO zone: it needs lines from {low:g} to {high:,.0f} Hz"
    if math.isnan(features.velocity):
        return None, f"no velocity and {requirement}"
    return None, requirement if has_class else None
