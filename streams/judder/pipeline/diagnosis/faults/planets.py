"""Detection of a damaged tooth in a planetary stage, by the comb of its impacts in the envelope."""

import math
from typing import NamedTuple

from judder.pipeline.diagnosis.faults.evidence import Symptom, compute_support
from judder.pipeline.diagnosis.faults.locations import locate_parts
from judder.pipeline.diagnosis.faults.segments import MIN_HARMONIC_SPACING, Segment
from judder.pipeline.diagnosis.faults.window import Window
from judder.pipeline.kinematics.model import ForcingFrequency
from judder_models.features.combs import measure_impact_comb

_MIN_PROMINENCE = 6.0  # the power of the comb's lines over the noise
_COMPARABLE_DEPTH_RATIO = 0.6


class _Comb(NamedTuple):
    gear: ForcingFrequency
    frequency: float  # Hz
    depth: float
    band: int


def find_planetary_symptoms(segment: Segment, window: Window) -> list[Symptom]:
    """Return the tooth of a planetary stage at whose rate sharp impacts repeat.

    The passing planets modulate a sound stage too, but smoothly, and so with few harmonics.
    """
    combs = [
        comb
        for gear in segment.kinematics.select_frequencies("tooth")
        if gear.sideband_orders
        # A planet's tooth meets the sun and the ring, and may strike on both of its flanks.
        for multiple in ((1, 2) if gear.part.startswith("planet") else (1,))
        if (comb := _measure_comb(segment, gear, multiple))
    ]
    if not combs:
        return []
    # A comb contains the comb of each multiple of its rate, so the lowest rate explains them all.
    min_depth = _COMPARABLE_DEPTH_RATIO * max(comb.depth for comb in combs)
    gear, frequency, depth, band = min(
        (comb for comb in combs if comb.depth >= min_depth), key=lambda comb: comb.frequency
    )
    margin = 2 * math.log2(depth / window.thresholds.comb_depth)
    if margin < -1:
        return []
    impact_count = segment.revolutions * frequency / segment.get_speed().frequency
    support = compute_support(margin, impact_count, window.thresholds)
    figures = {"hertz": frequency, "depth": depth, "teeth": gear.count}
    level, location = (
        segment.measure_impact_level(band, depth),
        locate_parts(segment.kinematics, [gear]),
    )
    return [Symptom("gear_tooth", gear.order, support, level, figures, *location)]


def _measure_comb(segment: Segment, gear: ForcingFrequency, multiple: int) -> _Comb | None:
    speed = segment.get_speed(gear.shaft.ratio)
    position = multiple * segment.get_frequency(gear) / segment.resolution
    if position < MIN_HARMONIC_SPACING:
        return None
    tolerance = min(3 * speed.error / speed.frequency + 0.001, 0.02)
    position, depth, band = measure_impact_comb(
        segment.envelopes, position, tolerance, _MIN_PROMINENCE
    )
    return _Comb(gear, position * segment.resolution, depth, band) if depth else None
