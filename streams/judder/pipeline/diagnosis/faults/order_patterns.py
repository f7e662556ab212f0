"""The distribution of a sensor's velocity over shaft orders and over the other known sources."""

import math

import msgspec

from judder.pipeline.diagnosis.faults.motor_lines import MotorLines
from judder.pipeline.diagnosis.faults.segments import Segment
from judder.pipeline.diagnosis.faults.spectrum import Tone
from judder.pipeline.diagnosis.faults.window import Window
from judder.pipeline.kinematics.model import ForcingFrequency
from judder_models.features.shaft import is_mains_frequency
from judder_models.features.spectra import VELOCITY_UPPER_CUTOFF, get_velocity_lower_cutoff

MAX_SHAFT_ORDER = 10
MIN_SHAFT_REVOLUTIONS = 4  # in one window; with fewer, adjacent orders are not resolved
_AVERAGING_REVOLUTIONS = 60.0
_BELT_TOLERANCE = 0.03  # relative to the configured belt frequency
_BELT_HARMONIC_COUNT = 4
_MESH_SIDEBAND_COUNT = 5


class OrderPattern(msgspec.Struct):
    """A sensor's velocity power (mean square), split by source and by order."""

    revolutions: float
    total_power: float
    known_source_power: float  # of vane pass, gear meshes and mains hum
    belt_power: float
    belt_order: float
    shaft_ratios: list[float]
    half_order_powers: list[list[float]]  # one list per shaft, whose element k is at order k / 2
    vane_power: float = 0.0  # a part of `known_source_power`
    vane_order: float = 0.0
    motor_modulation: float = 0.0  # the depth by which 1× beats at the pole-pass frequency

    def average_with(self, newer: OrderPattern) -> OrderPattern:
        """Return the moving average of this pattern and `newer`, weighted by revolutions."""
        if newer.shaft_ratios != self.shaft_ratios:
            return newer
        revolutions = min(self.revolutions, _AVERAGING_REVOLUTIONS) + newer.revolutions
        weight = newer.revolutions / revolutions
        return sum_patterns([(self, 1 - weight), (newer, weight)], revolutions)


def compute_order_pattern(segment: Segment, window: Window) -> OrderPattern | None:
    """Return the pattern of `segment`, or `None` if it is too short or its velocity is zero."""
    frequency, error = segment.get_speed()
    ratios, resolution = sorted(row.ratio for row in segment.kinematics.shafts), segment.resolution
    if frequency < MIN_SHAFT_REVOLUTIONS * resolution:
        return None
    min_frequency = min(
        get_velocity_lower_cutoff(60 * frequency), ratios[0] * frequency - 2 * resolution
    )
    start = max(2, int(min_frequency / resolution))
    end = int(max(VELOCITY_UPPER_CUTOFF, 3.5 * frequency) / resolution)
    total_power = float(segment.velocity_power[start:end].sum())
    powers = [[0.0] * (2 * MAX_SHAFT_ORDER + 1) for _ in ratios]
    pattern = OrderPattern(segment.revolutions, total_power, 0.0, 0.0, 0.0, ratios, powers)
    motor, unassigned_tones = window.motor_lines, []
    pattern.motor_modulation = motor.modulation if motor else 0.0
    for tone in segment.tones:
        power = tone.velocity**2
        if motor and _is_line_tone(segment, motor, tone):
            # An ambiguous tone stays unexplained, so that no other order seems to dominate.
            pattern.known_source_power += 0.0 if motor.is_line_ambiguous else power
        elif _is_mains_hum(segment, tone):
            pattern.known_source_power += power
        elif source := _find_pass_source(segment, tone):
            pattern.known_source_power += power
            if source.kind == "vane_pass":
                pattern.vane_power, pattern.vane_order = pattern.vane_power + power, source.order
        elif error < math.inf and (match := _match_half_order(segment, ratios, tone)):
            shaft_index, half_order = match
            powers[shaft_index][half_order] += power
            pattern.total_power += power * (tone.frequency < start * resolution)
        else:
            unassigned_tones.append(tone)
    pattern.belt_order, belt_tones = _find_belt_tones(segment, unassigned_tones)
    pattern.belt_power = sum(
        tone.velocity**2 for tone in belt_tones if tone.frequency > min_frequency
    )
    return pattern if total_power > 0 else None


def _is_line_tone(segment: Segment, motor: MotorLines, tone: Tone) -> bool:
    """Return whether `tone` is mostly the motor's tone at twice the line frequency."""
    line = motor.line_tone
    is_near = line and abs(tone.frequency - line.frequency) < 1.5 * segment.resolution
    return bool(line and is_near and line.velocity > tone.velocity / 2)


def _is_mains_hum(segment: Segment, tone: Tone) -> bool:
    frequency, error = segment.get_speed()
    order = tone.frequency / frequency
    nominal_order = tone.frequency / segment.nominal_speed.frequency
    # An induction motor's orders are just below the mains frequency and its double, so hum
    # resembles them. The tone is a shaft order only if it is synchronous with both the nominal and
    # the measured speed.
    if is_mains_frequency(tone.frequency, min(tone.error, 0.05 * segment.resolution)):
        is_asynchronous = abs(order - round(order)) > (0.003 + 2.5 * error / frequency) * order
        return is_asynchronous or abs(nominal_order - round(nominal_order)) > 0.003 * nominal_order
    return False


def _find_pass_source(segment: Segment, tone: Tone) -> ForcingFrequency | None:
    """Return the vanes or the mesh of which `tone` is a harmonic, or the gear of its sideband."""
    kinematics = segment.kinematics
    for source in (*kinematics.frequencies, *kinematics.unobserved_frequencies):
        if source.kind in ("vane_pass", "mesh") and source.order > source.shaft.ratio:
            multiple = tone.frequency / segment.get_frequency(source)
            if abs(multiple - round(multiple)) < 0.01 * multiple:
                return source
    for gear in kinematics.select_frequencies("tooth"):
        order = tone.frequency / segment.get_frequency(gear)
        is_near = abs(order - gear.mesh_order / gear.order) < _MESH_SIDEBAND_COUNT + 0.5
        if (
            is_near
            and order > 3.5
            and tone.frequency > 3.5 * segment.get_speed(gear.shaft.ratio).frequency
        ):
            return gear
    return None


def _match_half_order(segment: Segment, ratios: list[float], tone: Tone) -> tuple[int, int] | None:
    """Return (shaft index, twice the order) of `tone`. The lowest integer order is preferred."""
    candidates = []
    for shaft_index, ratio in enumerate(ratios):
        frequency, error = segment.get_speed(ratio)
        half_order = round(2 * tone.frequency / frequency)
        tolerance = 3 * math.hypot(tone.error, half_order / 2 * error) + 0.003 * tone.frequency
        is_resolved = half_order % 2 == 0 or frequency > 8 * segment.resolution
        is_near = abs(tone.frequency - half_order * frequency / 2) < min(tolerance, 0.1 * frequency)
        if 1 <= half_order <= 2 * MAX_SHAFT_ORDER and is_resolved and is_near:
            candidates.append((half_order % 2, half_order, shaft_index))
    if not candidates:
        return None
    _, half_order, shaft_index = min(candidates)
    return shaft_index, half_order


def _find_belt_tones(segment: Segment, tones: list[Tone]) -> tuple[float, list[Tone]]:
    """Return the belt order that explains the most power of `tones`, and its harmonics.

    If the plant file lists no belt, this requires three harmonics of a frequency below the shaft's.
    They must include the second harmonic, because a worn spot passes two pulleys.
    """
    shaft_frequency = segment.get_speed().frequency
    expected_frequencies = list(
        map(segment.get_frequency, segment.kinematics.select_frequencies("belt"))
    )
    best: tuple[float, float, list[Tone]] = (0.0, 0.0, [])  # power, order, harmonics
    for tone in sorted(tones, key=lambda tone: -tone.velocity)[:3]:
        for harmonic in range(1, _BELT_HARMONIC_COUNT + 1):
            fundamental = tone.frequency / harmonic
            harmonics = {
                number: other
                for other in tones
                if 1 <= (number := round(other.frequency / fundamental)) <= _BELT_HARMONIC_COUNT
                and abs(other.frequency - number * fundamental)
                < 0.01 * other.frequency + 2 * other.error
                and other.velocity > 0.1 * tone.velocity
            }
            if expected_frequencies:
                is_belt = any(
                    abs(fundamental / expected - 1) < _BELT_TOLERANCE
                    for expected in expected_frequencies
                )
            else:
                is_belt = (
                    fundamental < 0.9 * shaft_frequency
                    and len(harmonics) >= 3
                    and 2 in harmonics
                    and harmonics[2].velocity > 0.5 * tone.velocity
                )
            power = sum(other.velocity**2 for other in harmonics.values())
            if is_belt and power > best[0]:
                best = (power, fundamental / shaft_frequency, list(harmonics.values()))
    return best[1:]


def sum_patterns(terms: list[tuple[OrderPattern, float]], revolutions: float) -> OrderPattern:
    """Return the weighted sum of the (pattern, weight) `terms`, which have the same shafts."""
    ratios = terms[0][0].shaft_ratios
    sums_by_shaft = [[0.0] * (2 * MAX_SHAFT_ORDER + 1) for _ in ratios]
    result = OrderPattern(revolutions, 0.0, 0.0, 0.0, 0.0, ratios, sums_by_shaft)
    for pattern, weight in terms:
        result.total_power += weight * pattern.total_power
        result.known_source_power += weight * pattern.known_source_power
        result.belt_power += weight * pattern.belt_power
        result.vane_power += weight * pattern.vane_power
        result.vane_order = pattern.vane_order or result.vane_order
        result.motor_modulation += weight * pattern.motor_modulation
        result.belt_order = pattern.belt_order or result.belt_order
        for sums, powers in zip(sums_by_shaft, pattern.half_order_powers, strict=True):
            sums[:] = [total + weight * power for total, power in zip(sums, powers, strict=True)]
    return result
