"""Signatures of an induction motor: broken rotor bars, and a fault of its magnetic field."""

import math

from judder.pipeline.diagnosis.faults.evidence import Symptom, compute_support
from judder.pipeline.diagnosis.faults.motor_lines import (
    SIDEBAND_SPACING,
    MotorLines,
    Sidebands,
    find_tone_pair,
)
from judder.pipeline.diagnosis.faults.segments import Segment
from judder.pipeline.diagnosis.faults.spectrum import Tone
from judder.pipeline.diagnosis.faults.window import Window

_MIN_SIDEBAND_VELOCITY = 0.1  # mm/s, of all sidebands together
_MIN_LINE_FRACTION = 0.3  # of the overall velocity
_MIN_POLE_PASS = 0.2  # Hz; a motor with less slip has no load


def find_motor_symptoms(segment: Segment, window: Window) -> list[Symptom]:
    """Return `rotor_bar` or `electrical`. Either has the other's lines too, but lower ones."""
    lines = window.motor_lines
    if lines is None:
        return []
    _report_unresolved_lines(window, lines)
    tone, sidebands = lines.line_tone, lines.sidebands
    max_sideband = max(sidebands.velocities) if sidebands else 0.0
    is_line_dominant = tone and not lines.is_line_ambiguous and tone.velocity > 2 * max_sideband
    if (
        tone
        and is_line_dominant
        and (symptom := _find_electrical_symptom(segment, window, lines, tone))
    ):
        return [symptom]
    symptom = _find_rotor_bar_symptom(segment, window, lines, sidebands) if sidebands else None
    return [symptom] if symptom else []


def _report_unresolved_lines(window: Window, lines: MotorLines) -> None:
    spectrum, thresholds = window.spectrum, window.thresholds
    pole_pass = max(lines.pole_pass, _MIN_POLE_PASS)
    is_strong = spectrum.get_tone_velocity(window.speed.frequency) > thresholds.line_velocity
    is_line_strong = lines.line_tone and lines.line_tone.velocity > thresholds.line_velocity
    if is_strong and not lines.sidebands and lines.modulation > 2 * thresholds.pole_pass_ratio:
        task = "tell broken rotor bars from a shaft fault"
        window.require_resolution(task, pole_pass / (SIDEBAND_SPACING + 0.5))
    elif lines.is_line_ambiguous and is_line_strong and lines.pole_pass < spectrum.resolution:
        window.require_resolution("tell twice the line frequency from a shaft order", pole_pass / 2)


def _find_rotor_bar_symptom(
    segment: Segment, window: Window, lines: MotorLines, sidebands: Sidebands
) -> Symptom | None:
    level, pair_count = math.sqrt(2) * math.hypot(*sidebands.velocities), len(sidebands.velocities)
    # One pair alone may be the modulation by a fluctuating load.
    min_ratio = window.thresholds.pole_pass_ratio * (1 if pair_count > 1 else 1.5)
    margin = 2 * math.log2(sidebands.ratio / min_ratio)
    if margin < -1 or (segment.has_unit and level < _MIN_SIDEBAND_VELOCITY):
        return None
    figures = {"hertz": sidebands.spacing, "sidebands": sidebands.ratio, "orders": pair_count}
    support = compute_support(margin, segment.revolutions, window.thresholds)
    return Symptom("rotor_bar", 1.0, support, level, figures, lines.supply.component)


def _find_electrical_symptom(
    segment: Segment, window: Window, lines: MotorLines, tone: Tone
) -> Symptom | None:
    supply, thresholds = lines.supply, window.thresholds
    fraction = tone.velocity / window.spectrum.overall_velocity
    growth = window.growth.get_excess("twice_line", supply) - thresholds.line_growth_db
    margin = growth / 3 if growth > 0 else -math.inf
    if segment.has_unit:  # a line that has grown counts from half of the absolute threshold
        level_margin = 2 * math.log2(tone.velocity / thresholds.line_velocity)
        margin = max(level_margin, min(margin, level_margin + 2))
    if margin < -1 or fraction < _MIN_LINE_FRACTION:
        return None
    pole_pass = lines.pole_pass
    if not supply.offset:
        pole_pass = tone.frequency - supply.count * window.speed.frequency
    pair = find_tone_pair(window.spectrum, tone.frequency, pole_pass)
    figures = {
        "hertz": tone.frequency,
        "fraction": fraction,
        "sidebands": min(pair) / tone.velocity if pair else 0.0,
    }
    support = compute_support(margin, segment.revolutions, thresholds)
    order = tone.frequency / window.speed.frequency
    return Symptom("electrical", order, support, tone.velocity, figures, supply.component)
