"""Matching of a segment's impact trains with bearing defect frequencies."""

import math
from itertools import product
from typing import cast

from judder.pipeline.diagnosis.faults.evidence import Symptom, compute_support
from judder.pipeline.diagnosis.faults.locations import Location, locate_parts
from judder.pipeline.diagnosis.faults.other_causes import (
    compute_order_separation,
    has_other_cause,
    may_be_drive_frequency,
    may_be_synchronous_defect,
)
from judder.pipeline.diagnosis.faults.segments import MIN_ORDER, ImpactTrain, Segment
from judder.pipeline.diagnosis.faults.spectrum import MAX_ORDER
from judder.pipeline.diagnosis.faults.thresholds import FaultThresholds
from judder.pipeline.diagnosis.faults.window import Window
from judder.pipeline.kinematics.model import ForcingFrequency, MountedBearing
from judder.records.literals import FaultName
from judder_models.features.impact_trains import get_modulation_depth
from judder_models.features.lines import MIN_LINE_SPACING

_MIN_SECONDARY_DEPTH = 0.35  # for a second defect, as a fraction of the first one's depth
_MAX_SPEED_UNCERTAINTY = 0.02  # added to the tolerance if no tone confirms the nominal speed
# The margin of a train that matches both a defect frequency and an integer order. It confirms no
# fault. But slip moves a defect on and off the order, so it reduces existing evidence only slowly.
# A faint train has the same.
_CANDIDATE_MARGIN = -0.1
_TYPICAL_SLIP = 0.025
_ALTERNATIVE_SLIP = 0.015  # how much worse an estimate fits with a less likely ball count
_MIN_CAGE_SIDEBANDS = 0.25  # of a roller's depth, if its frequency is only estimated
_MAX_TRAINS = 12
_RACES = {"outer_race", "inner_race"}


def find_bearing_symptoms(segment: Segment, window: Window) -> list[Symptom]:
    """Return the bearing symptoms in `segment`.

    A train that matches no defect frequency can indicate the generic fault `bearing`, except on a
    machine tool, whose cutter's teeth cause impacts and whose chatter is non-synchronous.
    """
    thresholds = window.thresholds
    symptoms: list[Symptom] = []
    accepted: list[tuple[ImpactTrain, list[ForcingFrequency]]] = []
    candidates = [
        (train, _match_defects(segment, train, thresholds))
        for train in segment.trains[:_MAX_TRAINS]
    ]
    candidates.sort(
        key=lambda pair: -pair[0].depth * compute_match_likelihood(_compute_slip(segment, *pair))
    )
    # A roller that strikes one race harder also causes a train at half its defect frequency.
    spin_frequencies = [
        train.frequency / 2
        for train, defects in candidates
        if defects and defects[0].kind == "roller"
    ]
    for train, defects in candidates:
        if not defects and any(
            abs(train.frequency - frequency) < segment.resolution for frequency in spin_frequencies
        ):
            continue
        is_eligible = defects or (
            window.is_rotating and not accepted and _locate_unmatched(segment, train) is not None
        )
        if not is_eligible or any(_is_byproduct(segment, train, *source) for source in accepted):
            continue
        margin = compute_order_separation(segment, train, defects) - thresholds.separation
        if margin > 0:
            if not has_other_cause(segment, train, defects):
                symptoms.append(_build_symptom(segment, train, defects, margin, thresholds))
                accepted.append((train, defects))
        elif defects and may_be_synchronous_defect(segment, train):
            symptom = _build_symptom(segment, train, defects, _CANDIDATE_MARGIN, thresholds)
            symptom.figures["synchronous"] = 1.0
            symptoms.append(symptom)
    _demote_faint_symptoms(symptoms, segment, window)
    return symptoms


def compute_match_likelihood(slip: float) -> float:
    """Return the likelihood, from 0 to 1, that a train at `slip` from a defect belongs to it.

    A sideband of one race's train can be deeper than that train, and lie near the other race's.
    """
    return math.exp(-slip / _TYPICAL_SLIP)


def _demote_faint_symptoms(symptoms: list[Symptom], segment: Segment, window: Window) -> None:
    """Make a shallow train at a low level a candidate, until the vibration grows.

    If it is one race's and has more energy than the other race's, neither race is named.
    """
    thresholds = window.thresholds
    is_loud = segment.unit == "g" and window.features.rms > thresholds.faint_rms
    if is_loud or window.growth.max_band_excess > thresholds.faint_growth_db:
        return
    support = compute_support(_CANDIDATE_MARGIN, segment.revolutions, thresholds)
    faint = [row for row in symptoms if row.figures["depth"] < thresholds.faint_depth]
    for symptom in faint:
        if symptom.fault not in window.confirmed_faults:  # or its name would come and go
            symptom.support = min(symptom.support, support)
    for symptom, rival in product(symptoms, faint):
        is_rival = {symptom.fault, rival.fault} == _RACES and rival.level > symptom.level
        if is_rival and symptom.support > 0:
            symptom.fault, symptom.figures["rival_order"] = "bearing", rival.order


def _compute_slip(segment: Segment, train: ImpactTrain, defects: list[ForcingFrequency]) -> float:
    """Return the relative deviation of `train` from the first defect. No defect is a poor match.

    An estimated frequency fits equally well throughout its tolerance, and never perfectly.
    """
    if not defects:
        return _TYPICAL_SLIP
    defect = defects[0]
    deviation = abs(train.frequency / segment.get_frequency(defect) - 1)
    tolerance = defect.tolerance - defect.shaft.tolerance
    penalty = min(tolerance / 3, _TYPICAL_SLIP) + _ALTERNATIVE_SLIP * defect.is_alternative
    return max(deviation - tolerance, 0.0) + penalty


def _match_defects(
    segment: Segment, train: ImpactTrain, thresholds: FaultThresholds
) -> list[ForcingFrequency]:
    """Return the defects that match `train`, best first, except those far worse than the best.

    Among those, the bearings of the sensor's own component exclude the others' other defects.
    """
    matches = []
    for defect in segment.defects:
        speed = segment.get_speed(defect.shaft.ratio)
        slip = _compute_slip(segment, train, [defect])
        uncertainty = (
            min(2 * speed.error / speed.frequency, _MAX_SPEED_UNCERTAINTY)
            + train.error / train.frequency
        )
        if slip < thresholds.slip + uncertainty:
            matches.append((slip, defect))
    matches.sort(key=lambda match: match[0])
    defects = [defect for slip, defect in matches if slip < 2 * matches[0][0] + 0.01]
    component = segment.kinematics.sensor_component
    local_kinds = {defect.kind for defect in defects if component and defect.component == component}
    defects = [defect for defect in defects if defect.kind in local_kinds or not local_kinds]
    return _select_by_sidebands(segment, train, defects)


def _select_by_sidebands(
    segment: Segment, train: ImpactTrain, defects: list[ForcingFrequency]
) -> list[ForcingFrequency]:
    """Decide between a roller and a race of one frequency, if the sidebands are clear.

    A damaged roller passes through the load zone with the cage, and an inner race with the shaft.
    """
    rollers = [defect for defect in defects if defect.kind == "roller"]
    races = [defect for defect in defects if defect.kind in _RACES]
    if not (rollers and races and rollers[0].sideband_orders):
        return defects
    cage = _get_cage_frequency(segment, rollers[0])
    if cage < MIN_LINE_SPACING * segment.resolution:
        return defects
    cage_sidebands = _measure_sidebands(segment, train, cage)
    shaft = segment.get_speed(races[0].shaft.ratio).frequency
    shaft_sidebands = _measure_sidebands(segment, train, shaft)
    if cage_sidebands > max(_MIN_CAGE_SIDEBANDS, 2 * shaft_sidebands):
        return rollers
    if races[0].kind == "inner_race":
        return races if shaft_sidebands > max(_MIN_CAGE_SIDEBANDS, 2 * cage_sidebands) else defects
    return races if cage_sidebands < _MIN_CAGE_SIDEBANDS / 2 else defects


def _get_cage_frequency(segment: Segment, roller: ForcingFrequency) -> float:
    return segment.get_frequency(roller) / roller.order * roller.sideband_orders[0]


def _locate_unmatched(segment: Segment, train: ImpactTrain) -> Location | None:
    """Return the bearings that `train` may belong to, or None if its frequency fits no shaft."""
    kinematics = segment.kinematics

    def is_in_range(ratio: float) -> bool:
        return MIN_ORDER < train.frequency / segment.get_speed(ratio).frequency < MAX_ORDER

    described = {(defect.component, defect.part) for defect in segment.defects}
    bearings: list[MountedBearing] = [
        bearing
        for bearing in kinematics.bearings
        if not bearing.is_sleeve
        and (bearing.component, bearing.part) not in described
        and is_in_range(bearing.shaft.ratio)
    ]
    if bearings:
        return locate_parts(kinematics, bearings)
    return Location(kinematics.sensor_component) if is_in_range(1.0) else None


def _measure_sidebands(segment: Segment, train: ImpactTrain, spacing: float) -> float:
    """Return the depth of the first or second pair of sidebands over that of `train`."""
    envelope, position = segment.envelopes[train.band], train.frequency / segment.resolution
    depth = max(
        min(
            get_modulation_depth(envelope, position + side * number * spacing / segment.resolution)
            for side in (-1, 1)
        )
        for number in (1, 2)
    )
    return depth / max(get_modulation_depth(envelope, position), 1e-9)


def _select_fault(
    segment: Segment, train: ImpactTrain, defects: list[ForcingFrequency]
) -> FaultName:
    """Return the one kind of `defects`, or else `bearing`."""
    if len({defect.kind for defect in defects}) != 1:
        return "bearing"
    defect = defects[0]
    if defect.kind == "roller" and defect.is_estimate:  # its tolerance covers other causes too
        cage = _get_cage_frequency(segment, defect)
        if _measure_sidebands(segment, train, cage) < _MIN_CAGE_SIDEBANDS:
            return "bearing"
    return cast(FaultName, defect.kind)


def _is_byproduct(
    segment: Segment, train: ImpactTrain, source: ImpactTrain, defects: list[ForcingFrequency]
) -> bool:
    """Return whether `train` is a harmonic or sideband of `source`, or much shallower than it.

    `defects` are those that match `source`.
    """
    if train.depth < _MIN_SECONDARY_DEPTH * source.depth:
        return True
    spacings = [segment.get_speed(defects[0].shaft.ratio if defects else 1.0).frequency]
    if defects and defects[0].kind == "roller" and defects[0].sideband_orders:
        spacings.append(source.frequency * defects[0].sideband_orders[0] / defects[0].order)
    for spacing in spacings:
        for harmonic in range(1, 4):
            sideband = (train.frequency - harmonic * source.frequency) / spacing
            error = math.hypot(train.error, harmonic * source.error, 0.003 * spacing * sideband)
            # A strong sideband merges with an adjacent integer order.
            peak_width = segment.resolution * (1.2 if harmonic == 1 else 0.3)
            if abs(sideband - round(sideband)) * spacing < 3 * error + peak_width:
                return True
    multiple = train.frequency / source.frequency
    return abs(multiple - round(multiple)) < 0.01 * multiple


def _build_symptom(
    segment: Segment,
    train: ImpactTrain,
    defects: list[ForcingFrequency],
    separation_margin: float,
    thresholds: FaultThresholds,
) -> Symptom:
    fault = _select_fault(segment, train, defects)
    min_depth, noise_prominence = thresholds.depth, thresholds.noise_prominence
    if not defects:
        min_depth = thresholds.depth * thresholds.unmatched_depth_factor
        noise_prominence = thresholds.noise_prominence_at_any_order
    if fault == "cage":
        min_depth = thresholds.depth * thresholds.cage_depth_factor
    elif not defects and may_be_drive_frequency(segment, train):
        min_depth = thresholds.depth * thresholds.drive_depth_factor
    ratio = defects[0].shaft.ratio if defects else 1.0
    # The margin is 1 at twice the minimum depth and one standard error of extra separation.
    margin = min(math.log2(train.depth / min_depth), separation_margin)
    support = min(
        compute_support(margin, segment.revolutions * ratio, thresholds),
        (train.prominence - noise_prominence) / thresholds.excess_prominence,
    )
    figures = {
        "hertz": train.frequency,
        "depth": train.depth,
        "slip": _compute_slip(segment, train, defects),
        "synchronous": 0.0,
        "sidebands": _measure_sidebands(segment, train, segment.get_speed(ratio).frequency),
    }
    if defects and defects[0].is_estimate:
        figures["estimate"] = 1.0
    location = (
        locate_parts(segment.kinematics, defects) if defects else _locate_unmatched(segment, train)
    )
    assert location is not None
    order = train.frequency / segment.get_speed().frequency
    level = segment.measure_impact_level(train.band, train.depth)
    return Symptom(fault, order, support, level, figures, *location)
