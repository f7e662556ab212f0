"""Evidence for a fault, which accumulates per shaft revolution and not per window.

A weight of 1 confirms the fault, so one long window counts as much as many short ones.
"""

import msgspec

from judder.pipeline.diagnosis.faults.thresholds import FaultThresholds
from judder.records.literals import FaultName

# These need a bearing's geometry.
GEOMETRY_FAULTS: tuple[FaultName, ...] = ("outer_race", "inner_race", "roller", "cage")
BEARING_FAULTS: tuple[FaultName, ...] = (*GEOMETRY_FAULTS, "bearing")
CONFIRM_WEIGHT = 1.0
_CLEAR_WEIGHT = 0.25  # a fault stays confirmed until its weight decays below this
_ORDER_TOLERANCE = 0.03  # the relative difference within which two orders are the same
_AVERAGING_REVOLUTIONS = 200.0


class Symptom(msgspec.Struct, gc=False):
    """One segment's indication of one fault."""

    fault: FaultName
    order: float  # its repetition frequency, as a multiple of the machine's speed
    support: float  # the weight that it adds; at 0 or less it is only a candidate
    level: float  # its RMS in the row's unit, by which sensors are compared
    figures: dict[str, float]  # its measurements; the keys are stored, and appear in JSON output
    component: str | None = None
    parts: str = ""  # the names of all parts that fit it alike


class Evidence(msgspec.Struct, gc=False):
    """One sensor's accumulated symptoms of one fault.

    `order`, `level` and `figures` are moving averages, weighted by revolutions.
    """

    fault: FaultName
    order: float = 0.0
    level: float = 0.0
    figures: dict[str, float] = {}
    weight: float = 0.0
    revolutions: float = 0.0  # in which the symptom was present
    is_confirmed: bool = False
    component: str | None = None
    parts: str = ""
    source: str = ""  # the `Features.source` that first showed it

    def is_same_fault(self, other: Symptom | Evidence) -> bool:
        """Return whether `other` has this fault, and this order if one has been measured."""
        is_same_order = abs(other.order - self.order) <= _ORDER_TOLERANCE * self.order
        return other.fault == self.fault and (is_same_order or not self.revolutions)

    def update_averages(self, symptom: Symptom, revolutions: float) -> None:
        if symptom.support > 0:
            self.component, self.parts = symptom.component, symptom.parts
        self.revolutions += revolutions
        fraction = min(revolutions / min(self.revolutions, _AVERAGING_REVOLUTIONS), 1.0)
        self.order += fraction * (symptom.order - self.order)
        self.level += fraction * (symptom.level - self.level)
        for name, value in symptom.figures.items():
            mean = self.figures.get(name, value)
            self.figures[name] = mean + fraction * (value - mean)


def accumulate_evidence(
    previous: list[Evidence],
    symptoms: list[Symptom],
    revolutions: float,
    thresholds: FaultThresholds,
    source: str = "",
) -> list[Evidence]:
    """Add the `symptoms` of one segment to `previous`, and return the remaining evidence.

    A fault with no symptom decays at half the rate at which it accumulates. A segment with a
    `source` shows only part of the signal, so it cannot refute what another source has shown.
    """
    decay = min(revolutions / thresholds.revolutions / 2, CONFIRM_WEIGHT)
    updated, unmatched = [], list(symptoms)
    for evidence in previous:
        matches = [symptom for symptom in unmatched if evidence.is_same_fault(symptom)]
        unmatched = [symptom for symptom in unmatched if not evidence.is_same_fault(symptom)]
        symptom = max(matches, key=lambda symptom: symptom.support, default=None)
        if source in ("", evidence.source) or (symptom and symptom.support > 0):
            if symptom is not None:
                evidence.update_averages(symptom, revolutions)
            evidence.weight += max(symptom.support, -decay) if symptom else -decay
        updated.append(evidence)
    for symptom in unmatched:
        if symptom.support > 0 and not any(evidence.is_same_fault(symptom) for evidence in updated):
            updated.append(Evidence(symptom.fault, weight=symptom.support, source=source))
            updated[-1].update_averages(symptom, revolutions)
    for evidence in updated:
        evidence.weight = min(evidence.weight, thresholds.max_weight)
        min_weight = _CLEAR_WEIGHT if evidence.is_confirmed else CONFIRM_WEIGHT
        evidence.is_confirmed = evidence.weight >= min_weight
    return [evidence for evidence in updated if evidence.weight > 0]


def compute_support(margin: float, revolutions: float, thresholds: FaultThresholds) -> float:
    """Return a symptom's weight. `margin` is 0 at a test's threshold, and 1 well above it.

    A longer segment does not average out the variation between measurements, so a small margin
    needs several segments regardless of their length.
    """
    return min(margin, 1.0) * min(revolutions / thresholds.revolutions, 2.0)
