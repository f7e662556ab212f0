"""Signatures of a fluid at a rotor: the whirl of an oil film, and the growth of vane pass."""

import math

from judder.pipeline.diagnosis.faults.evidence import Symptom, compute_support
from judder.pipeline.diagnosis.faults.locations import locate_parts
from judder.pipeline.diagnosis.faults.segments import Segment
from judder.pipeline.diagnosis.faults.spectrum import Tone
from judder.pipeline.diagnosis.faults.window import Window
from judder.pipeline.kinematics.model import ForcingFrequency
from judder.records.units import DISPLACEMENT_UNIT

_WHIRL_ORDERS = (0.385, 0.495)  # of the journal
_MIN_WHIRL_VELOCITY = 0.35  # mm/s, on the housing
_MIN_VANE_PASS_FRACTION = 0.4  # of the overall velocity


def find_whirl_symptoms(segment: Segment, window: Window) -> list[Symptom]:
    """Return `oil_whirl` for a tone a little below half the speed of a shaft in sleeve bearings."""
    symptoms, rows = [], window.kinematics.select_frequencies("oil_whirl")
    for shaft in dict.fromkeys(row.shaft for row in rows):
        frequency = segment.get_speed(shaft.ratio).frequency
        low, high = (order * frequency for order in _WHIRL_ORDERS)
        tones = [
            tone
            for tone in segment.tones
            if low < tone.frequency < high and not _has_other_source(segment, tone)
        ]
        if not tones:
            continue
        tone = max(tones, key=lambda tone: tone.velocity)
        # The ratio is one of displacement, which is what a film's clearance limits.
        level = math.hypot(*(other.velocity for other in tones))
        order = tone.frequency / frequency
        ratio = level / order / max(segment.get_tone_velocity(frequency), 1e-3 * level)
        margin = 2 * math.log2(ratio / window.thresholds.whirl_ratio)
        if segment.has_unit and window.features.unit != DISPLACEMENT_UNIT:
            margin = min(margin, 2 * math.log2(level / _MIN_WHIRL_VELOCITY))
        if margin > 0 and frequency / 2 - tone.frequency < 3 * tone.error:
            window.require_resolution("tell oil whirl from a rub at 0.5×", 0.02 * frequency)
        elif margin > -1:
            support = compute_support(margin, segment.revolutions * shaft.ratio, window.thresholds)
            figures = {"hertz": tone.frequency, "shaft_order": order, "ratio": ratio}
            location = locate_parts(window.kinematics, [row for row in rows if row.shaft == shaft])
            symptoms.append(
                Symptom("oil_whirl", order * shaft.ratio, support, level, figures, *location)
            )
    return symptoms


def find_vane_pass_symptoms(segment: Segment, window: Window) -> list[Symptom]:
    """Return `vane_pass` if it has grown. Its share of a high velocity is in the order pattern."""
    symptoms = []
    for row in window.kinematics.select_frequencies("vane_pass"):
        growth = window.growth.get_excess("vane_pass", row) - window.growth.shaft_rise
        if not growth > window.thresholds.line_growth_db:
            continue
        level = _measure_harmonics(segment, row)
        fraction = level / segment.overall_velocity
        is_small = segment.has_unit and level < window.thresholds.line_velocity
        if fraction > _MIN_VANE_PASS_FRACTION and not is_small:
            margin = (growth - window.thresholds.line_growth_db) / 3
            support = compute_support(margin, segment.revolutions, window.thresholds)
            figures = {"overall": segment.overall_velocity}
            symptoms.append(Symptom("vane_pass", row.order, support, level, figures, row.component))
    return symptoms


def _measure_harmonics(segment: Segment, row: ForcingFrequency) -> float:
    """Return the velocity of the first three harmonics of `row`."""
    frequency = segment.get_frequency(row)
    return math.hypot(*(segment.measure_velocity(number * frequency, 0.01) for number in (1, 2, 3)))


def _has_other_source(segment: Segment, tone: Tone) -> bool:
    """Return whether `tone` is one of the first two harmonics of a shaft or a belt."""
    return any(
        abs(tone.frequency - number * segment.get_frequency(row))
        < 3 * tone.error + (row.tolerance + 0.003) * tone.frequency
        for row in segment.kinematics.select_frequencies("shaft", "belt")
        for number in (1, 2)
    )
