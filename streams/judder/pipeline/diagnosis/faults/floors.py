"""Signatures in the random floor of the spectrum: a dry bearing, and cavitation.

Both raise the floor above 2 kHz. Cavitation raises it from 0.5 kHz on, and friction does not.
"""

import math

import numpy as np

from judder.pipeline.diagnosis.faults.evidence import Symptom, compute_support
from judder.pipeline.diagnosis.faults.locations import Location, locate_parts
from judder.pipeline.diagnosis.faults.other_causes import is_background_train
from judder.pipeline.diagnosis.faults.segments import Segment
from judder.pipeline.diagnosis.faults.window import Window
from judder.pipeline.extract.component_lines import MID_FREQUENCY
from judder.pipeline.policy import POLICY
from judder.records.literals import FaultName
from judder_models.features.peaks import POWER, find_tones
from judder_models.features.rectification import HIGH_FREQUENCY

# The power density of the added noise below 2 kHz, over that in the next 6 kHz. Friction has less
# than the first ratio, and cavitation more than the second.
_DENSITY_RATIOS = (0.15, 0.3)
_MAX_DENSITY_RATIO_WITHOUT_PUMP = 0.7  # white noise, such as a failing sensor's, has 1
_HIGH_BANDWIDTH = 6000.0  # Hz
_MIN_IMPULSIVE_KURTOSIS = 4.0
_MIN_CONTRAST_DB = 3.0
_MIN_VANE_MODULATION = 0.12
_MIN_REVOLUTIONS = 6  # in a shorter window, a defect's impacts look irregular too
_PART_COUNT = 8
_MIN_STEADINESS = 0.6  # the RMS of the median part of a window, over that of the whole
# The level between impacts, from the median sample: over the RMS, and over the baseline's RMS.
_MIN_CONTINUITY, _MIN_CONTINUOUS_GAIN = 0.25, 1.5
_GAUSSIAN_MEDIAN_SQUARE = 0.455


def find_floor_symptoms(segment: Segment, window: Window) -> list[Symptom]:
    """Return `lubrication` or `cavitation` for a floor that has grown, or that is very high."""
    mid, high = window.get_level("floor_mid"), window.get_level("floor_high")
    growth, thresholds = window.growth, window.thresholds
    excess = growth.get_excess("floor_high") - growth.shaft_rise
    has_grown = excess > thresholds.floor_growth_db
    is_high = segment.unit == "g" and math.hypot(mid, high) > thresholds.dry_bearing_floor / 1.5
    if not (has_grown or is_high) or not window.is_rotating or not mid > 0:
        return []
    kurtosis, steadiness, continuity = _measure_high_frequency_shape(segment)
    if (
        segment.get_speed().frequency < _MIN_REVOLUTIONS * segment.resolution
        or steadiness < _MIN_STEADINESS
        or continuity < _MIN_CONTINUITY
        or not all(is_background_train(segment, train) for train in segment.trains)
    ):
        return []
    # Impacts alone raise the floor of a spectrum too, but not the level between them.
    has_grown = (
        has_grown and continuity * 10 ** (growth.get_rise("floor_high") / 20) > _MIN_CONTINUOUS_GAIN
    )
    if has_grown:  # only what was added to the baseline counts
        mid, high = (
            level * math.sqrt(max(1 - 10 ** (-growth.get_rise(label) / 10), 0.0))
            for level, label in ((mid, "floor_mid"), (high, "floor_high"))
        )
    bandwidth = min(segment.rate / 2 - HIGH_FREQUENCY, _HIGH_BANDWIDTH)
    density_ratio = (mid / high) ** 2 * bandwidth / (HIGH_FREQUENCY - MID_FREQUENCY)
    modulation, is_impulsive = _measure_vane_modulation(segment), kurtosis > _MIN_IMPULSIVE_KURTOSIS
    is_modulated = modulation > _MIN_VANE_MODULATION
    fault = _classify_floor(window, density_ratio, is_impulsive, is_modulated)
    if fault is None:
        return []

    level, min_level = (
        math.hypot(mid, high),
        thresholds.cavitation_floor * (1 if is_modulated else 2),
    )
    if fault == "lubrication":
        is_distinct = (
            is_impulsive and density_ratio < _DENSITY_RATIOS[0] and continuity > 2 * _MIN_CONTINUITY
        )
        level, min_level = high, thresholds.dry_bearing_floor if is_distinct else math.inf
    margin = 2 * math.log2(max(level / min_level, 1e-9)) if segment.unit == "g" else -math.inf
    # A load raises the whole floor, so the fault's range must outgrow the one below it.
    rise = growth.get_rise("floor_high")
    contrast = rise - growth.get_rise("floor_mid" if fault == "lubrication" else "floor_low")
    if has_grown and (contrast > _MIN_CONTRAST_DB or rise > POLICY.max_external_db):
        margin = max(margin, (excess - thresholds.floor_growth_db) / 2)
    location = _locate_pump(window) if fault == "cavitation" else _locate_bearing(window)
    if location is None or margin < -1:
        return []
    figures = {"kurtosis": kurtosis, "modulation": modulation, "rise": rise if has_grown else 0.0}
    support = compute_support(margin, segment.revolutions, thresholds)
    return [Symptom(fault, 0.0, support, level, figures, *location)]


def _classify_floor(
    window: Window, density_ratio: float, is_impulsive: bool, is_modulated: bool
) -> FaultName | None:
    if _locate_pump(window) is None:
        return "lubrication" if density_ratio < _MAX_DENSITY_RATIO_WITHOUT_PUMP else None
    if density_ratio > _DENSITY_RATIOS[1] or (is_modulated and not is_impulsive):
        return "cavitation"
    if density_ratio < _DENSITY_RATIOS[0] or (is_impulsive and not is_modulated):
        return "lubrication"
    return None


def _measure_high_frequency_shape(segment: Segment) -> tuple[float, float, float]:
    """Return the kurtosis, the steadiness and the continuity of the high frequencies."""
    lag = max(round(segment.rate / 6 / HIGH_FREQUENCY), 1)
    samples = segment.samples.astype(float)
    squares = (samples[2 * lag :] - 2 * samples[lag:-lag] + samples[: -2 * lag]) ** 2
    mean = squares.mean() + 1e-100
    parts = [part.mean() for part in np.array_split(squares, _PART_COUNT)]
    kurtosis, steadiness = float((squares**2).mean() / mean**2), math.sqrt(np.median(parts) / mean)
    return kurtosis, steadiness, math.sqrt(np.median(squares) / _GAUSSIAN_MEDIAN_SQUARE / mean)


def _measure_vane_modulation(segment: Segment) -> float:
    """Return the depth by which vane pass modulates all bands together, or 0."""
    depths = [0.0]
    for row in segment.kinematics.select_frequencies("vane_pass"):
        position = segment.get_frequency(row) / segment.resolution
        tones = find_tones(segment.envelopes[-1], 0.99 * position - 1, 1.01 * position + 1, 20.0)
        depths += np.sqrt(tones[:, POWER] / 1.5).tolist()
    return max(depths)


def _locate_pump(window: Window) -> Location | None:
    kinematics = window.kinematics
    pumps = [name for name, kind in kinematics.component_types.items() if kind == "pump"]
    if not pumps:
        return None
    return Location(
        kinematics.sensor_component if kinematics.sensor_component in pumps else pumps[0]
    )


def _locate_bearing(window: Window) -> Location | None:
    """Return the rolling bearing nearest to the sensor, because high frequencies do not travel."""
    kinematics = window.kinematics
    component = kinematics.sensor_component
    bearings = [row for row in kinematics.bearings if component in (None, row.component)]
    if rolling := [row for row in bearings if not row.is_sleeve]:
        return locate_parts(kinematics, rolling)
    return None if bearings else Location(component or next(iter(kinematics.component_types), None))
