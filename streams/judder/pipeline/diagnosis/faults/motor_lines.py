"""Measurement of an induction motor's lines: twice the line frequency, and pole-pass sidebands.

The pole-pass frequency is the slip speed times the number of poles. It is also the distance by
which twice the line frequency lies above the shaft order that equals the number of poles.
"""

import math
from statistics import median
from typing import NamedTuple

from judder.pipeline.diagnosis.faults.spectrum import ShaftSpeed, Spectrum, Tone
from judder.pipeline.kinematics.model import ForcingFrequency, Kinematics
from judder_models.features.beats import measure_beat_depth

SIDEBAND_SPACING = 3.0  # bins from their carrier, at which sidebands are resolved
_SUPPLY_TOLERANCE = 0.002  # relative deviation of the grid's frequency
_SLIPS = (0.002, 0.012, 0.055)  # the lowest, a typical and the highest, on an inverter
_CARRIER_COUNT = 5
_MIN_SIDEBAND_RATIO = 0.025  # to its carrier; the taper's side lobes are lower


class Sidebands(NamedTuple):
    """Pairs of tones on both sides of the first shaft orders."""

    spacing: float  # Hz
    ratio: float  # to their carrier; the median of the pairs
    velocities: list[float]  # of one tone of each pair


class MotorLines(NamedTuple):
    """What one window shows of a motor."""

    supply: ForcingFrequency
    pole_pass: float  # Hz; a typical one on an inverter
    line_tone: Tone | None  # at twice the line frequency
    is_line_ambiguous: bool  # `line_tone` may as well be a mechanical one
    sidebands: Sidebands | None = None
    # The depth by which 1× is modulated at the pole-pass frequency, whether resolved or not.
    modulation: float = 0.0


def measure_motor_lines(
    spectrum: Spectrum, speed: ShaftSpeed, kinematics: Kinematics
) -> MotorLines | None:
    """Return the lines of the motor, or None if there is none or its supply is unknown."""
    supply = next(iter(kinematics.select_frequencies("twice_line")), None)
    if supply is None or (speed.error == math.inf and not supply.offset):
        return None
    poles = supply.count or max(round(supply.offset / speed.frequency), 1)
    shaft_line = poles * speed.frequency
    low, pole_pass, high = (slip * shaft_line for slip in _SLIPS)
    if supply.offset:
        pole_pass, reach = supply.offset - shaft_line, _SUPPLY_TOLERANCE * supply.offset
        low, high = pole_pass - reach, pole_pass + reach
    low, high = low - spectrum.resolution / 2, high + spectrum.resolution / 2
    start = low if pole_pass >= spectrum.resolution else min(low, -spectrum.resolution / 2)
    tones = [tone for tone in spectrum.tones if start < tone.frequency - shaft_line < high]
    line = _select_line_tone(tones, spectrum, speed, kinematics, poles, abs(pole_pass))
    lines = MotorLines(supply, abs(pole_pass), *line)
    if speed.error == math.inf:
        return lines
    error = 3 * poles * speed.error
    if sidebands := _find_sidebands(spectrum, speed.frequency, low - error, high + error):
        return lines._replace(sidebands=sidebands, modulation=2 * sidebands.ratio)
    if not (spectrum.has_samples and 0 < pole_pass < SIDEBAND_SPACING * spectrum.resolution):
        return lines
    # Unresolved sidebands make the amplitude of 1× change within the window.
    frequencies = speed.frequency, max(pole_pass, _SLIPS[0] * shaft_line)
    depth = measure_beat_depth(spectrum.samples, *(value / spectrum.rate for value in frequencies))
    return lines._replace(modulation=depth)


def find_tone_pair(spectrum: Spectrum, carrier: float, spacing: float) -> list[float] | None:
    """Return the velocities of the tones at `spacing` Hz below and above `carrier` Hz."""
    if spacing < (SIDEBAND_SPACING - 0.5) * spectrum.resolution:
        return None
    pair = [spectrum.get_tone_velocity(carrier + side * spacing) for side in (-1, 1)]
    return pair if all(pair) else None


def _select_line_tone(
    tones: list[Tone],
    spectrum: Spectrum,
    speed: ShaftSpeed,
    kinematics: Kinematics,
    poles: int,
    pole_pass: float,
) -> tuple[Tone | None, bool]:
    """Return the strongest of `tones` that is no shaft order, and whether it may be mechanical."""
    rivals = kinematics.select_frequencies("shaft", "vane_pass", "mesh")
    shaft_error = poles * speed.error if speed.error < math.inf else 0.0
    for tone in sorted(tones, key=lambda tone: -tone.velocity):
        uncertainty = 3 * math.hypot(tone.error, shaft_error)
        # No fault consists of a higher order alone, so there the tone's position decides.
        if pole_pass < (
            spectrum.resolution if poles <= 2 else min(spectrum.resolution, uncertainty)
        ):
            return tone, True
        if tone.frequency - poles * speed.frequency > max(uncertainty, pole_pass / 3):
            distance = min(abs(tone.frequency - row.order * speed.frequency) for row in rivals)
            return tone, distance < min(spectrum.resolution, pole_pass / 3)
    return None, False


def _find_sidebands(
    spectrum: Spectrum, frequency: float, low: float, high: float
) -> Sidebands | None:
    """Return the strongest sidebands of the orders of `frequency`, spaced by `low` to `high` Hz."""
    spacings = [abs(tone.frequency - k * frequency) for tone in spectrum.tones for k in (1, 2)]
    best = None
    for spacing in filter(lambda spacing: low <= spacing <= high, spacings):
        velocities, ratios = [], []
        for number in range(1, _CARRIER_COUNT + 1):
            pair = find_tone_pair(spectrum, number * frequency, spacing)
            carrier = spectrum.get_tone_velocity(number * frequency)
            # The second order and twice the line frequency differ by the same spacing, so
            # sidebands of the latter must not pass for those of the former.
            if pair and 0 < _MIN_SIDEBAND_RATIO * carrier < min(pair) > max(pair) / 4:
                velocities.append(math.sqrt(pair[0] * pair[1]))
                ratios.append(velocities[-1] / carrier)
        if ratios and (best is None or sum(velocities) > sum(best.velocities)):
            best = Sidebands(spacing, median(ratios), velocities)
    return best
