"""Names a sensor's fault for one record, and decides whether that name raises a condition."""

import math
from collections.abc import Mapping

import msgspec

from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.diagnosis.faults.findings import find_leading_fault
from judder.pipeline.diagnosis.faults.memory import FaultMemory
from judder.pipeline.diagnosis.faults.signatures import RAISING_FAULTS
from judder.pipeline.extract.component_lines import DEFECT_LABELS
from judder.pipeline.extract.observation import Features, Observation
from judder.records.literals import FaultName


class Diagnosis(msgspec.Struct, frozen=True, gc=False):
    """The result of the diagnosis stage."""

    fault: FaultName | None = None
    # `fault`, if its name counts by itself. A shaft fault is named only where the velocity is
    # raised already, so its name adds nothing.
    defect: FaultName | None = None
    defect_indicator: float = 0.0  # 1 with a defect; NaN where the record could not show one
    component: str | None = None  # that has `fault`


NO_FAULT = Diagnosis()
NOT_SEARCHED = Diagnosis(defect_indicator=math.nan)


class FaultSize(msgspec.Struct, gc=False):
    """How strong a named fault is. A measure that is not known yet is None."""

    fault: FaultName
    level: float | None = None  # RMS, averaged over many revolutions
    max_rise: float | None = None  # dB of any band above the baseline, since it was first named
    max_line_level: float | None = None  # of its line in the envelope, in any one record


class FaultState(msgspec.Struct):
    """The state of the diagnosis stage for one sensor."""

    memory: FaultMemory = msgspec.field(default_factory=FaultMemory)
    is_shaft_raised: bool = False  # in the previous record
    newest: FaultSize | None = None
    dismissal: FaultSize | None = None  # the fault that `false-alarm` has dismissed, as it then was

    def diagnose(
        self,
        observation: Observation,
        prediction: Prediction | None,
        memories: Mapping[str, FaultMemory],
    ) -> Diagnosis:
        """Return the first of the machine's faults that this sensor shows.

        `memories` are those of the machine's sensors. A dismissed fault counts again once it has
        outgrown the size at which it was dismissed.
        """
        name = observation.record.sensor
        finding = find_leading_fault(name, {**memories, name: self.memory}, observation.settings)
        can_search = observation.features.signal is not None
        if finding is None:
            return NO_FAULT if can_search else NOT_SEARCHED
        fault, rise = finding.fault, None
        if prediction and can_search:
            rises = prediction.compute_band_rises()
            rise = float(rises.max() - max(rises[0], 0.0))  # a load raises the lowest band too
        if self.newest is None or self.newest.fault != fault:
            self.newest = FaultSize(fault)
        self.newest.level = finding.level
        if rise is not None:
            self.newest.max_rise = max(rise, self.newest.max_rise or 0.0)
        if line_level := _get_line_level(observation.features, fault):
            self.newest.max_line_level = max(line_level, self.newest.max_line_level or 0.0)

        if self.dismissal and self.dismissal.fault == fault:
            factor = observation.policy.dismissal_factor
            if not _is_outgrown(self.dismissal, finding.level, rise, line_level, factor):
                return Diagnosis(fault, None, 0.0 if can_search else math.nan, finding.component)
            self.dismissal = None
        defect = fault if fault in RAISING_FAULTS else None
        indicator = float(defect is not None) if can_search else math.nan
        return Diagnosis(fault, defect, indicator, finding.component)

    def dismiss(self, fault: FaultName) -> None:
        is_known = self.newest is not None and self.newest.fault == fault
        self.dismissal, self.newest = self.newest if is_known else FaultSize(fault), None

    def is_dismissed(self, fault: FaultName) -> bool:
        return self.dismissal is not None and self.dismissal.fault == fault


def _get_line_level(features: Features, fault: FaultName) -> float | None:
    """Return the highest of the record's indicators for a bearing defect, which follow its size."""
    if not (features.indicators and fault in DEFECT_LABELS):
        return None
    values, suffix = features.indicators.label_values(features.values), f"_{DEFECT_LABELS[fault]}"
    return max((value for name, value in values.items() if name.endswith(suffix)), default=None)


def _is_outgrown(
    dismissal: FaultSize, level: float, rise: float | None, line_level: float | None, factor: float
) -> bool:
    """Return whether a measure has grown by `factor`. One that `dismissal` lacks is set now."""
    if line_level and dismissal.max_line_level and line_level > factor * dismissal.max_line_level:
        return True
    if dismissal.level is None:
        dismissal.level = level
    if rise is not None:
        if dismissal.max_rise is None:
            dismissal.max_rise = rise
        if rise > dismissal.max_rise + 20 * math.log10(factor):
            return True
    return level > factor * dismissal.level
