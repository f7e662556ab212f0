"""Detection of a local tooth fault in the synchronous average of a gear on a fixed axis."""

import math

from judder.pipeline.diagnosis.faults.evidence import Symptom, compute_support
from judder.pipeline.diagnosis.faults.locations import locate_parts
from judder.pipeline.diagnosis.faults.meshes import measure_mesh_levels, measure_sideband_level
from judder.pipeline.diagnosis.faults.segments import Segment
from judder.pipeline.diagnosis.faults.shafts import has_looseness_impacts
from judder.pipeline.diagnosis.faults.window import GearReference, Window
from judder.pipeline.extract.component_lines import SIDEBAND_NUMBERS
from judder.pipeline.kinematics.model import ForcingFrequency, Kinematics
from judder_models.arrays import FloatArray
from judder_models.features.gears import compute_tooth_indicators, find_mesh, resample_revolutions
from judder_models.features.shaft import SPEED_TOLERANCE

MIN_GEAR_REVOLUTIONS = 6  # in one window
# The fraction of the fourth moment that must lie within a sixth of a revolution. Vane pass and
# mains hum spread theirs over the whole revolution.
_MIN_LOCALITY = 0.6
_GAUSSIAN_FM4 = 3.0
_MIN_REFERENCE_REVOLUTIONS, _REFERENCE_REVOLUTIONS = 100.0, 300.0
_MIN_SIDEBAND_RATIO = 0.03  # to their mesh, for sidebands to show which of a shaft's gears it is
_MIN_LOADED_FRACTION = 0.8
_KNOCK_MARGIN = -0.1  # of an impact that is only a candidate


def list_fixed_axis_gears(kinematics: Kinematics) -> list[ForcingFrequency]:
    """Return the `tooth` of each gear that is not part of a planetary stage."""
    return [row for row in kinematics.select_frequencies("tooth") if not row.sideband_orders]


def find_gear_impact_symptoms(segment: Segment, window: Window) -> list[Symptom]:
    """Return a tooth fault for each shaft that has one, and update the gears' references."""
    gears, symptoms = list_fixed_axis_gears(segment.kinematics), []
    for shaft in dict.fromkeys(gear.shaft for gear in gears):
        rivals = [gear for gear in gears if gear.shaft == shaft]
        matches = [symptom for gear in rivals if (symptom := _find_impact(segment, window, gear))]
        if matches:
            symptom = max(matches, key=lambda symptom: symptom.support)
            suspects = _select_modulated_gears(segment, rivals)
            symptom.component, symptom.parts = locate_parts(segment.kinematics, suspects)
            symptom.figures["teeth"] = suspects[0].count
            symptoms.append(symptom)
    return [] if symptoms and has_looseness_impacts(segment, window) else symptoms


def resample_gear_revolutions(segment: Segment, gear: ForcingFrequency) -> FloatArray | None:
    """Return one row per revolution of `gear`, or `None` with too few or with no mesh tone."""
    frequency, error = segment.get_speed(gear.order)
    revolutions = frequency / segment.resolution
    if not MIN_GEAR_REVOLUTIONS <= revolutions < len(segment.power) / (gear.count + 1):
        return None
    tolerance = min(4 * error / frequency + 0.002, SPEED_TOLERANCE / 2)
    mesh_order, revolutions = find_mesh(segment.power, revolutions, gear.count, tolerance)
    if not mesh_order:
        return None
    return resample_revolutions(segment.samples, len(segment.samples) / revolutions, mesh_order)


def _select_modulated_gears(
    segment: Segment, gears: list[ForcingFrequency]
) -> list[ForcingFrequency]:
    """Return the one of a shaft's `gears` whose mesh the impact modulates, or else all of them.

    The smallest then comes first, because its teeth carry the highest force.
    """
    gears = sorted(gears, key=lambda gear: gear.count)
    levels = [measure_sideband_level(segment, gear) for gear in gears]
    leader = gears[levels.index(max(levels))]
    mesh = measure_mesh_levels(segment, leader)[0]
    is_clear = max(levels) > max(
        _MIN_SIDEBAND_RATIO * mesh, 2 * max(sorted(levels)[:-1], default=0)
    )
    return [leader] if is_clear else gears


def _is_loaded(segment: Segment, gear: ForcingFrequency, residual_power: float) -> bool:
    """Return whether the meshes and the sidebands of `gear` have most of the steady power.

    `residual_power` is that of the impact and the sidebands together.
    """
    meshes = {
        round(row.mesh_order, 1): row for row in segment.kinematics.select_frequencies("tooth")
    }
    mesh_power = sum(math.hypot(*measure_mesh_levels(segment, row)) ** 2 for row in meshes.values())
    sideband_power = min(
        len(SIDEBAND_NUMBERS) * measure_sideband_level(segment, gear) ** 2, residual_power
    )
    steady_power = float(segment.power.sum()) - residual_power + sideband_power
    return mesh_power + sideband_power > _MIN_LOADED_FRACTION * steady_power


def _find_impact(segment: Segment, window: Window, gear: ForcingFrequency) -> Symptom | None:
    rows = resample_gear_revolutions(segment, gear) if gear.count >= 3 else None
    if rows is None:
        return None
    indicators, thresholds = compute_tooth_indicators(rows, gear.count), window.thresholds
    kurtosis, variance = indicators.coherent_kurtosis, indicators.residual_variance
    revolutions = segment.revolutions * gear.order
    reference = window.gear_references.setdefault(f"{gear.count} {gear.order}", GearReference())
    was_smooth = (
        reference.revolutions >= _MIN_REFERENCE_REVOLUTIONS and kurtosis > 1.7 * reference.fm4
    )
    is_complete = reference.revolutions >= _REFERENCE_REVOLUTIONS
    if not is_complete:
        reference.revolutions += revolutions
        fraction = revolutions / reference.revolutions
        reference.variance += fraction * (variance - reference.variance)
        reference.fm4 += fraction * (kurtosis - reference.fm4)
    na4 = indicators.residual_fourth_moment / (reference.variance**2 + 1e-200)
    # A higher load also raises NA4, but leaves FM4 unchanged.
    has_grown = is_complete and na4 > thresholds.na4_growth * max(reference.fm4, _GAUSSIAN_FM4)
    min_kurtosis = thresholds.fm4
    if has_grown:
        min_kurtosis = min(min_kurtosis, 1.7 * max(reference.fm4, _GAUSSIAN_FM4))
    if indicators.locality < _MIN_LOCALITY or kurtosis < 0.8 * min_kurtosis:
        return None
    margin = 2 * math.log2(kurtosis / min_kurtosis)
    # A sound gear that rattles under a light load also knocks once a turn, but less distinctly.
    is_distinct = indicators.fm4 > thresholds.distinct_fm4 or kurtosis > 2 * thresholds.distinct_fm4
    if not (is_distinct or has_grown or was_smooth or _is_loaded(segment, gear, variance)):
        margin = min(margin, _KNOCK_MARGIN)
    figures = {
        "fm4": indicators.fm4,
        "na4": na4,
        "peak": indicators.peak,
        "kurtosis": kurtosis,
    }
    support = compute_support(margin, revolutions, thresholds)
    return Symptom("gear_tooth", gear.order, support, math.sqrt(variance), figures)
