"""The diagnosis of a machine, which combines the evidence of all its sensors."""

from collections.abc import Mapping
from typing import NamedTuple

from judder.pipeline.diagnosis.faults.bearings import compute_match_likelihood
from judder.pipeline.diagnosis.faults.descriptions import list_significant_orders
from judder.pipeline.diagnosis.faults.evidence import BEARING_FAULTS, Evidence, Symptom
from judder.pipeline.diagnosis.faults.memory import FaultMemory
from judder.pipeline.diagnosis.faults.shafts import find_shaft_symptoms
from judder.pipeline.diagnosis.faults.signatures import RAISING_FAULTS, SIGNATURES
from judder.records.literals import FaultName
from judder.records.machine_settings import MachineSettings

_MIN_PATTERN_REVOLUTIONS = 8.0  # before a shaft fault is reported


class FaultFinding(NamedTuple):
    """One fault of a machine."""

    fault: FaultName
    sensor: str  # at which it is strongest
    order: float  # its repetition frequency, as a multiple of the machine's speed; 0 for noise
    level: float  # RMS at `sensor`: in mm/s for tones below 1 kHz, and else in the row's unit
    figures: dict[str, float]  # its measurements, by name
    component: str | None = None
    parts: str = ""

    @classmethod
    def from_evidence(cls, sensor: str, evidence: Evidence | Symptom) -> FaultFinding:
        measurements = evidence.order, evidence.level, evidence.figures
        return cls(evidence.fault, sensor, *measurements, evidence.component, evidence.parts)

    @property
    def evidence(self) -> str:
        """The part, if the plant file names it, and the evidence, as text."""
        if not self.figures:
            return "named by an earlier version"
        text = SIGNATURES[self.fault].describe(
            Symptom(self.fault, self.order, 0.0, self.level, self.figures)
        )
        return f"{self.parts}: {text}" if self.parts else text

    @property
    def orders(self) -> list[tuple[str, float]]:
        """The (label, velocity) of each significant order of a shaft fault."""
        return list_significant_orders(self.figures, self.level)


def diagnose_machine(
    memories: Mapping[str, FaultMemory], settings: MachineSettings
) -> list[FaultFinding]:
    """Return each fault once: those with evidence by likelihood, and then shaft faults.

    `memories` is keyed by sensor.
    """
    shaft_findings = find_shaft_faults(memories, settings)
    confirmed = [
        (sensor, evidence)
        for sensor, memory in memories.items()
        for evidence in memory.evidence
        if evidence.is_confirmed
    ]
    # The evidence with the best score determines the fault, and the highest level its location.
    confirmed.sort(key=lambda pair: (*_rank_evidence(pair[1]), pair[0]))
    findings: list[FaultFinding] = []
    for _, evidence in confirmed:
        if not any(_is_explained_by(evidence, finding) for finding in (*findings, *shaft_findings)):
            matches = [pair for pair in confirmed if evidence.is_same_fault(pair[1])]
            strongest = max(matches, key=lambda pair: pair[1].level)
            findings.append(FaultFinding.from_evidence(*strongest))
    findings += shaft_findings
    faults = {finding.fault for finding in findings}
    return [row for row in findings if faults.isdisjoint(SIGNATURES[row.fault].explained_by)]


def find_leading_fault(
    sensor: str, memories: Mapping[str, FaultMemory], settings: MachineSettings
) -> FaultFinding | None:
    """Return the first of the machine's faults for which `sensor` has evidence."""
    memory = memories[sensor]
    confirmed = [evidence for evidence in memory.evidence if evidence.is_confirmed]
    if not (confirmed or memory.pattern):
        return None
    for finding in diagnose_machine(memories, settings):
        if (memory.pattern and finding.fault not in RAISING_FAULTS) or any(
            _is_explained_by(evidence, finding)
            or finding.fault in SIGNATURES[evidence.fault].explained_by
            for evidence in confirmed
        ):
            return finding
    return None


def find_shaft_faults(
    memories: Mapping[str, FaultMemory], settings: MachineSettings
) -> list[FaultFinding]:
    """Return the machine's shaft, belt and vane-pass faults, by decreasing level."""
    patterns = {
        sensor: memory.pattern
        for sensor, memory in sorted(memories.items())
        if memory.pattern and memory.pattern.revolutions >= _MIN_PATTERN_REVOLUTIONS
    }
    if not patterns:
        return []
    findings = [
        FaultFinding.from_evidence(*pair) for pair in find_shaft_symptoms(patterns, settings)
    ]
    return sorted(findings, key=lambda finding: -finding.level)


def _rank_evidence(evidence: Evidence) -> tuple[int, float]:
    """Return a sort key: the order of the table, in which all impacts rank by their likelihood."""
    figures, fault = evidence.figures, evidence.fault
    is_specific_impact = fault != "bearing" and fault in (*BEARING_FAULTS, "gear_tooth")
    score = figures.get("depth", 0.5) * compute_match_likelihood(figures.get("slip", 0.0))
    return 0 if is_specific_impact else list(SIGNATURES).index(fault), -score


def _is_explained_by(evidence: Evidence, finding: FaultFinding) -> bool:
    """Return whether `evidence` is of the same defect as `finding`.

    Vibration propagates through a machine, so other sensors show a defect too, often less clearly.
    """
    if evidence.fault == "gear_tooth":
        return finding.fault in ("gear_tooth", "looseness") and finding.order == evidence.order
    if evidence.fault == "bearing":
        return finding.fault in BEARING_FAULTS
    distance = abs(finding.order - evidence.order)
    if finding.fault == evidence.fault:
        return distance <= 0.05 * finding.order or not (finding.figures and evidence.figures)
    is_sideband = 0.5 < distance < 3.5 and abs(distance - round(distance)) < 0.04
    return is_sideband and finding.fault in BEARING_FAULTS and evidence.fault in BEARING_FAULTS
