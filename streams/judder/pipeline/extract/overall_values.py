"""The extractor for overall values, which a sensor has computed itself."""

import math
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from judder.pipeline.admission.streams import LEVEL_UNITS, get_stream
from judder.pipeline.extract.displacement import scale_displacement
from judder.pipeline.extract.indicators import (
    KURTOSIS,
    RMS,
    STANDARD_LEVEL_COUNT,
    VELOCITY,
    Indicator,
    IndicatorSet,
    WaveformBlock,
)
from judder.pipeline.extract.observation import Features
from judder.pipeline.limits.iso import classify_zone, get_iso_class
from judder.pipeline.policy import POLICY, Policy
from judder.records.machine_settings import MachineSettings
from judder.records.overall_values import OverallValues
from judder.records.results import BAND_COUNT, SPECTRUM_LINE_COUNT
from judder_models.arrays import FloatArray
from judder_models.features.tones import TONE_COUNT

# Shared by all records without samples. Nothing writes to them.
_NO_AR_MATRIX = np.zeros((8, 8))
_NO_COARSE_POWER = np.ones(SPECTRUM_LINE_COUNT)
_NO_POWER = np.zeros(0)
_NO_TONES = np.zeros(TONE_COUNT)
_NO_ORDERS_OR_BANDS = [None] * (3 + BAND_COUNT)


def _measure_nothing(block: WaveformBlock) -> FloatArray:
    return np.full(len(block.samples), np.nan)


# The levels that have no standard indicator. Their values are fields of the row.
OVERALL_INDICATORS = IndicatorSet(
    Indicator(name, unit, _measure_nothing, POLICY.band)
    for name, unit in (("displacement", "um p-p"), ("envelope", "gE"))
)


def extract_overall_features(
    record: OverallValues, settings: MachineSettings, policy: Policy
) -> Features:
    """Return the features of `record`.

    Its main level, which is the first of `LEVEL_UNITS` that it has, takes the place of a waveform's
    RMS. The crest factor takes the place of kurtosis: both react to impacts.
    """
    stream, floors = get_stream(record), policy.noise_floors
    unit = LEVEL_UNITS.get(stream, "")
    main_level = getattr(record, stream) if unit else math.nan
    velocity = record.velocity_rms

    # Below the floor, the last digit of a sensor's reading would be a change of many dB.
    levels = np.full(STANDARD_LEVEL_COUNT, math.nan)
    if unit:
        levels[RMS] = 20 * math.log10(max(main_level, floors[unit].faint))
    if velocity is not None:
        levels[VELOCITY] = 20 * math.log10(max(velocity, floors["mm/s"].faint))
    if record.rms and record.peak and record.rms >= floors["g"].faint:
        levels[KURTOSIS] = 10 * math.log10(max(record.peak / record.rms, 1))

    level_db, iso_class = levels.item(RMS), get_iso_class(settings, record.sensor)
    rpm, displacement = settings.rpm if record.rpm is None else record.rpm, record.displacement_pp
    scaled = (
        None if displacement is None else scale_displacement(displacement, record, rpm, settings)[0]
    )
    features = Features(
        stream=stream,
        unit=unit,
        rate=0.0,
        sample_count=0,
        rpm=rpm,
        indicators=IndicatorSet.EMPTY,
        levels=levels,
        values=np.array([velocity, record.rms, record.temperature, displacement, scaled], float),
        ar_matrix=_NO_AR_MATRIX,
        coarse_power=_NO_COARSE_POWER,
        power=_NO_POWER,
        tones=_NO_TONES,
        row_values=[record.rms, record.peak, None, velocity, *_NO_ORDERS_OR_BANDS, displacement],
        rms=main_level,
        peak=0.0,
        kurtosis=math.nan,
        velocity=math.nan if velocity is None else velocity,
        stuck_fraction=0.0,
        clipped_fraction=0.0,
        tonality=math.nan,
        level_db=level_db,
        edge_db=level_db,
        max_segment_db=level_db,
        iso_zone=None if velocity is None else classify_zone(velocity, iso_class),
        row_unit="g",
        battery=record.battery,
        envelope=record.envelope,
        covers_shaft_orders=False,
        reported_values=(velocity, record.rms, record.peak, record.temperature),
    )
    amplitudes = displacement, record.envelope
    if amplitudes == (None, None):
        return features
    features.reported_values += amplitudes
    features = add_unmeasured_levels(features)
    faint_levels = [floors[indicator.unit].faint for indicator in OVERALL_INDICATORS]
    floored = np.maximum(np.array(amplitudes, float), faint_levels)
    features.levels[STANDARD_LEVEL_COUNT:] = 20 * np.log10(floored)
    return features


def add_unmeasured_levels(features: Features) -> Features:
    """Give overall values the levels of displacement and envelope, as NaN.

    A baseline retains only the levels of its newest record, which must not lose it these two.
    """
    levels = np.append(features.levels, [np.nan] * len(OVERALL_INDICATORS))
    return replace(features, indicators=OVERALL_INDICATORS, levels=levels)


@lru_cache(maxsize=16_384)
def join_indicators(own: IndicatorSet, others: IndicatorSet) -> IndicatorSet:
    """Return a record's `own` indicators, followed by those that the sensor's signals have."""
    return IndicatorSet((*own, *others)) if own else others
