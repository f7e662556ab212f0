"""Tests for impact trains that no bearing causes: shafts, vanes, gears, belts, mains and drives.

A position is a frequency in bins of the segment's spectra.
"""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from judder.pipeline.diagnosis.faults.segments import ImpactTrain, Segment
from judder.pipeline.diagnosis.faults.spectrum import MAX_ORDER
from judder.pipeline.kinematics.model import ForcingFrequency
from judder_models.features.impact_trains import get_modulation_depth, measure_comb_depth
from judder_models.features.lines import sum_floor_power
from judder_models.features.shaft import is_mains_frequency

# Relative deviations of frequency.
_SYNCHRONOUS_TOLERANCE = 0.001  # of a synchronous train from its order, as the speed fluctuates
_NOMINAL_SPEED_ERROR = 0.003  # of a nominal speed that no tone confirms
_MAX_MOTOR_SLIP = 0.05
_VANE_PASS_TOLERANCE = 0.025  # from an integer order
_SOURCE_TOLERANCES = {"vane_pass": 0.005, "mesh": 0.005, "belt": 0.03}
_TOOTH_TOLERANCES = {"tooth": 0.001}
# Ratios of modulation depth.
_COMPARABLE_DEPTH_RATIO = 0.65
_MIN_COMB_DEPTH_RATIO = 0.4
_BYPRODUCT_DEPTH_RATIO = 0.3

_MAX_HARMONIC = 32  # a train is tested as up to this harmonic of a slower one
_CARRIER_SIDEBAND_COUNT = 4
_MIN_REGULAR_PROMINENCE = 60.0  # irregular impacts cause less prominent trains by chance
_MAX_BACKGROUND_DEPTH = 0.3  # of a train at a shaft order
_FLATNESS_BLOCK_COUNT = 8
_MAX_WHITE_RATIO = 1.6  # between the highest and the lowest floor of those blocks: 2 dB


def compute_order_separation(
    segment: Segment, train: ImpactTrain, defects: list[ForcingFrequency]
) -> float:
    """Return the distance of `train` from the nearest order of any shaft, in standard errors."""
    min_separation = math.inf
    defect_ratios = {defect.shaft.ratio for defect in defects}
    for ratio, _, _ in segment.kinematics.shafts:
        frequency, error = segment.get_speed(ratio)
        if error == math.inf:
            error = frequency * _NOMINAL_SPEED_ERROR
        order = train.frequency / frequency
        if order > MAX_ORDER and ratio not in defect_ratios:
            continue  # such a slow shaft has an order near every frequency
        # A loose part may strike only every second or third revolution.
        nearest_order = round(order) if order > 0.75 else 1 / round(1 / order)
        if nearest_order > 0.3:
            distance = (
                abs(train.frequency - nearest_order * frequency)
                - _SYNCHRONOUS_TOLERANCE * train.frequency
            )
            separation = distance / math.hypot(train.error, nearest_order * error)
            min_separation = min(min_separation, separation)
    return min_separation


def has_other_cause(segment: Segment, train: ImpactTrain, defects: list[ForcingFrequency]) -> bool:
    """Return whether a source other than a bearing explains `train`, which matches `defects`."""
    return (
        _is_mains_hum(segment, train)
        or _is_subharmonic(segment, train)
        or _has_configured_source(segment, train)
        or _is_planetary_impact(segment, train)
        or _is_order_of_other_shaft(segment, train, defects)
        or _is_harmonic(segment, train, any(defect.kind == "roller" for defect in defects))
        or _is_looseness_byproduct(segment, train)
        or (not defects and _has_weak_cause(segment, train))
    )


def _has_weak_cause(segment: Segment, train: ImpactTrain) -> bool:
    """Return whether a cause that a matching defect would outweigh explains `train`."""
    return (
        _is_vane_pass(segment, train)
        or _is_electrical_noise(segment, train)
        or _has_configured_source(segment, train, _TOOTH_TOLERANCES)
    )


def may_be_synchronous_defect(segment: Segment, train: ImpactTrain) -> bool:
    """Return whether a train at an integer order lacks the other signs of vanes and looseness."""
    is_dominant = (
        train.depth > 0.9 * segment.trains[0].depth
        and train.frequency > 2 * segment.get_speed().frequency
    )
    return is_dominant and not (
        _is_mains_hum(segment, train)
        or _has_configured_source(segment, train)
        or _is_vane_pass(segment, train)
    )


def may_be_drive_frequency(segment: Segment, train: ImpactTrain) -> bool:
    """Return whether `train` is at 2 or 6 times the electrical frequency of 2 to 8 motor poles."""
    order = train.frequency / segment.get_speed().frequency
    return any(0 < order / multiple - 1 < _MAX_MOTOR_SLIP for multiple in (2, 4, 6, 8, 12))


def is_background_train(segment: Segment, train: ImpactTrain) -> bool:
    """Return whether `train` is noise, or a modulation that a machine with sound bearings has."""
    if train.prominence < _MIN_REGULAR_PROMINENCE:
        return True
    is_synchronous = compute_order_separation(segment, train, []) < 3
    return (
        _has_configured_source(segment, train)
        or _is_mains_hum(segment, train)
        or (is_synchronous and train.depth < _MAX_BACKGROUND_DEPTH)
    )


def _has_configured_source(
    segment: Segment, train: ImpactTrain, tolerances: Mapping[str, float] = _SOURCE_TOLERANCES
) -> bool:
    """Return whether `train` belongs to a listed part whose kind is a key of `tolerances`."""
    kinematics = segment.kinematics
    for source in (*kinematics.frequencies, *kinematics.unobserved_frequencies):
        if tolerance := tolerances.get(source.kind):
            frequency, error = segment.get_speed(source.shaft.ratio)
            tolerance += min(3 * error / frequency, 0.04) + 3 * train.error / train.frequency
            multiple = train.frequency / segment.get_frequency(source)
            if 0.5 < multiple < 3.5 and abs(multiple / round(multiple) - 1) < tolerance:
                return True
    return False


def _is_planetary_impact(segment: Segment, train: ImpactTrain) -> bool:
    """Return whether `train` is a harmonic of a planetary tooth's rate, or its carrier sideband.

    Those lie close together, so it also takes impacts at that rate which are about as deep.
    """
    envelope, position = segment.envelopes[train.band], train.frequency / segment.resolution
    depth = get_modulation_depth(envelope, position)
    for gear in segment.kinematics.select_frequencies("tooth"):
        rate = segment.get_frequency(gear) / segment.resolution
        if gear.sideband_orders and all(
            get_modulation_depth(envelope, harmonic * rate) > _BYPRODUCT_DEPTH_RATIO * depth
            for harmonic in (2, 4, 6)
        ):
            spacing = segment.get_speed(gear.shaft.ratio).frequency / segment.resolution
            reach = 0.3 + (3 * train.error + 0.001 * train.frequency) / segment.resolution
            if any(
                abs(math.remainder(position + side * spacing, rate)) < reach
                for side in range(-_CARRIER_SIDEBAND_COUNT, _CARRIER_SIDEBAND_COUNT + 1)
            ):
                return True
    return False


def _is_electrical_noise(segment: Segment, train: ImpactTrain) -> bool:
    """Return whether `train` modulates noise that is white, and so rings no resonance."""
    count, position = len(segment.power), train.frequency / segment.resolution
    edges = np.linspace(0.3 * count, 0.9 * count, _FLATNESS_BLOCK_COUNT + 1).astype(int)
    floors = [sum_floor_power(segment.power, start, end) for start, end in pairwise(edges.tolist())]
    depths = [
        get_modulation_depth(envelope, position)
        for envelope, (start, _) in zip(segment.envelopes, segment.bands.tolist(), strict=True)
        if start > 0.3 * count
    ]
    min_depth = _COMPARABLE_DEPTH_RATIO * get_modulation_depth(
        segment.envelopes[train.band], position
    )
    return max(floors) < _MAX_WHITE_RATIO * min(floors) and min(depths, default=0.0) > min_depth


def _is_mains_hum(segment: Segment, train: ImpactTrain) -> bool:
    envelope, position = segment.envelopes[train.band], train.frequency / segment.resolution
    return any(
        is_mains_frequency(train.frequency / harmonic, train.error / harmonic)
        and get_modulation_depth(envelope, position / harmonic)
        > 0.5 * get_modulation_depth(envelope, position)
        for harmonic in range(1, 5)
    )


def _is_subharmonic(segment: Segment, train: ImpactTrain) -> bool:
    """Return whether `train` is at a half or a third of the frequency of a stronger train."""
    return any(
        abs(other.frequency - harmonic * train.frequency) < segment.resolution / 2
        for other in segment.trains
        if other.depth > train.depth and other.prominence > 2 * train.prominence
        for harmonic in (2, 3)
    )


def _is_order_of_other_shaft(
    segment: Segment, train: ImpactTrain, defects: list[ForcingFrequency]
) -> bool:
    """Return whether `train` is a multiple of a strong tone, such as an unlisted shaft's 1×.

    If an adjacent machine's tone has merged with 1×, half of the tone at 2× is the true speed.
    """
    shaft_frequency = segment.get_speed().frequency
    max_velocity = max((tone.velocity for tone in segment.tones), default=0.0)
    # A defect's own tones are excluded. The outer-race frequency is a multiple of the cage's, and
    # a roller strikes twice per spin.
    defect_fractions = [
        2 / defect.count for defect in defects if defect.kind == "outer_race" and defect.count
    ]
    defect_fractions += [0.5 for defect in defects if defect.kind == "roller"]
    for tone in segment.tones:
        fraction = tone.frequency / train.frequency
        if tone.frequency < 0.52 * shaft_frequency or any(
            abs(fraction - expected) < 0.01 * expected for expected in defect_fractions
        ):
            continue
        divisor = 2 if abs(tone.frequency / shaft_frequency - 2) < 0.04 else 1
        order = round(divisor * train.frequency / tone.frequency) / divisor
        error = math.hypot(train.error, order * tone.error)
        is_candidate = order > 1 and tone.velocity > 0.2 * max_velocity / divisor**2
        is_precise = error < 0.002 * train.frequency
        is_near = abs(train.frequency - order * tone.frequency) < 2.5 * error
        if is_candidate and is_precise and is_near:
            return True
    return False


def _is_harmonic(segment: Segment, train: ImpactTrain, is_roller: bool) -> bool:
    """Return whether `train` is a harmonic of a slower train, such as a cage's or a belt joint's.

    The fundamental and both adjacent harmonics then have a comparable depth. A belt joint that
    strikes two pulleys has an uneven comb, so most of the comb's lines being present also counts.
    A race's impacts are modulated at 1×, so a comb at the shaft frequency does not count.
    """
    envelope, position = segment.envelopes[train.band], train.frequency / segment.resolution
    shaft_position = segment.get_speed().frequency / segment.resolution
    depth = get_modulation_depth(envelope, position)
    for harmonic in range(2, min(_MAX_HARMONIC, int(position / 2)) + 1):
        fundamental = position / harmonic
        # A roller that strikes one race harder also causes a train at half its defect frequency.
        is_spin_frequency = (
            harmonic == 2
            and abs(fundamental - round(fundamental / shaft_position) * shaft_position)
            > 0.015 * fundamental
        )
        is_shaft_frequency = abs(fundamental - shaft_position) < max(0.03 * shaft_position, 0.5)
        if (is_roller and is_spin_frequency) or is_shaft_frequency:
            continue
        if all(
            get_modulation_depth(envelope, line) > _COMPARABLE_DEPTH_RATIO * depth
            for line in (fundamental, position - fundamental, position + fundamental)
        ):
            return True
        is_shaft_subharmonic = (
            abs(shaft_position - round(shaft_position / fundamental) * fundamental) < 0.3
        )
        if not is_shaft_subharmonic and (
            measure_comb_depth(envelope, position, harmonic) > _MIN_COMB_DEPTH_RATIO * train.depth
        ):
            return True
    return False


def _is_looseness_byproduct(segment: Segment, train: ImpactTrain) -> bool:
    """Return whether `train` is a byproduct of a loose rotor that strikes once per revolution.

    Such a rotor excites healthy rollers. Its impacts also drift relative to the shaft, which moves
    their harmonics off the integer orders. An inner-race defect is modulated at 1× too, but less
    deeply than at its own frequency. Any strong impact also causes weak sum frequencies.
    """
    envelope, shaft_frequency = segment.envelopes[train.band], segment.get_speed().frequency
    for other in segment.trains:
        multiple = train.frequency / other.frequency
        if (
            other.depth > 1.1 * train.depth
            and abs(other.frequency / shaft_frequency - 1) < 0.015
            and abs(multiple - round(multiple)) < 0.01 * multiple
        ):
            return True
    shaft_position = shaft_frequency / segment.resolution
    shaft_depth = min(get_modulation_depth(envelope, order * shaft_position) for order in (1, 2, 3))
    max_depth = get_modulation_depth(envelope, segment.trains[0].frequency / segment.resolution)
    depth = get_modulation_depth(envelope, train.frequency / segment.resolution)
    return depth < max(_COMPARABLE_DEPTH_RATIO * shaft_depth, _BYPRODUCT_DEPTH_RATIO * max_depth)


def _is_vane_pass(segment: Segment, train: ImpactTrain) -> bool:
    """Return whether `train` is the pass frequency of vanes that the plant file does not list.

    Vane pass is near an integer order and, unlike a race defect, has a strong velocity tone. The
    test also works if an adjacent machine's tone has merged with 1× and biased the measured speed,
    or if no tone confirms the nominal speed.
    """
    frequency, error = segment.get_speed()
    order = train.frequency / frequency
    if abs(order / round(order) - 1) > _VANE_PASS_TOLERANCE * (1 if error < math.inf else 2):
        return False
    max_velocity = max((tone.velocity for tone in segment.tones), default=0.0)
    return any(
        abs(tone.frequency - train.frequency) < 2.5 * math.hypot(tone.error, train.error)
        and tone.velocity > 0.2 * max_velocity
        for tone in segment.tones
    )
