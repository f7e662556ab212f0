"""Accumulates one sensor's levels and fault symptoms, and checks the levels against limits."""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from judder.pipeline.diagnosis.faults.evidence import Symptom
from judder.pipeline.diagnosis.faults.memory import FaultMemory
from judder.pipeline.extract.indicators import (
    DISPLACEMENT_VALUE,
    RMS_VALUE,
    SCALED_DISPLACEMENT_VALUE,
    VELOCITY_VALUE,
)
from judder.pipeline.extract.observation import Features
from judder.pipeline.limits.grading import CONDITION_BY_LEVEL
from judder.pipeline.limits.iso import (
    classify_displacement_zone,
    classify_zone,
    get_iso_class,
    get_velocity_limits,
)
from judder.pipeline.limits.rules import RuleTable, build_rule_table
from judder.pipeline.limits.single_measurement import (
    check_absolute_limits,
    compute_shaft_level_ratio,
)
from judder.pipeline.operating_state.states import CLIPPED, detect_sensor_fault
from judder.pipeline.policy import POLICY
from judder.records.chunk import SignalRecord
from judder.records.literals import Condition
from judder.records.machine_settings import IsoClass, MachineSettings
from judder.records.units import DISPLACEMENT_UNIT
from judder_models.arrays import FloatArray

# The levels of a long recording are averaged over this duration at its end.
_AVERAGING_SECONDS = 30.0


class AveragedLevels(NamedTuple):
    """The overall levels of ``seconds`` of signal."""

    seconds: float
    rms: float
    peak: float  # NaN without a waveform, as is `kurtosis`
    kurtosis: float
    velocity: float  # RMS in mm/s, or NaN if it cannot be measured
    displacement: float  # µm peak to peak, or NaN unless the sensor is a proximity probe


@dataclass
class SensorAnalysis:
    """The levels and the fault symptoms of one sensor of a ``MachineAnalysis``."""

    name: str
    settings: MachineSettings
    unit: str
    label: str  # `name`, with `source` if the sensor has several
    source: str  # that of its `Features`
    memory: FaultMemory = field(default_factory=FaultMemory)
    symptoms: dict[str, Symptom] = field(default_factory=dict)  # the best-supported one per fault
    report_window: tuple[SignalRecord, float | None] | None = (
        None  # the window to plot, and its rpm
    )
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set
    is_faulty: bool = False  # refers to the sensor, not to the machine
    _recent_levels: deque[AveragedLevels] = field(default_factory=lambda: deque(maxlen=256))
    _features: Features | None = None  # of the newest usable window

    def add_levels(self, chunk: SignalRecord, features: Features) -> bool:
        """Add the levels of one window. Return False if a sensor fault makes it unusable."""
        if fault := detect_sensor_fault(features):
            self.notes[f"sensor fault: {fault.reason}"] = None
            self.is_faulty = True
            if fault is not CLIPPED:
                return False
        self._features = features
        if features.note and features.unit != "raw":
            self.notes[features.note] = None
        velocity, displacement = features.values[[VELOCITY_VALUE, DISPLACEMENT_VALUE]].tolist()
        if features.unit == DISPLACEMENT_UNIT:
            velocity = features.velocity
        # A sensor has averaged its spectrum already, and the previous one may be a month older.
        seconds = chunk.length / chunk.rate if features.waveform else _AVERAGING_SECONDS
        peak = features.peak if features.waveform else math.nan
        recent = self._recent_levels
        recent.append(
            AveragedLevels(seconds, features.rms, peak, features.kurtosis, velocity, displacement)
        )
        while sum(levels.seconds for levels in recent) >= _AVERAGING_SECONDS + recent[0].seconds:
            recent.popleft()
        return True

    def add_symptoms(self, chunk: SignalRecord, rpm: float | None, symptoms: list[Symptom]) -> None:
        """Retain the best-supported symptom of each fault, and the window with the best of all."""
        max_support = max((symptom.support for symptom in self.symptoms.values()), default=0.0)
        if max_support <= 0 or any(symptom.support >= max_support for symptom in symptoms):
            self.report_window = chunk, rpm
        for symptom in symptoms:
            previous = self.symptoms.get(symptom.fault)
            if previous is None or symptom.support > previous.support:
                self.symptoms[symptom.fault] = symptom

    @property
    def levels(self) -> AveragedLevels | None:
        """The levels of the last ``_AVERAGING_SECONDS``, or None if no window was usable."""
        if not self._recent_levels:
            return None
        seconds, rms, peak, kurtosis, velocity, displacement = np.array(self._recent_levels).T
        mean_square, mean_kurtosis, mean_square_velocity = np.average(
            [rms**2, kurtosis, velocity**2], axis=1, weights=seconds
        ).tolist()
        return AveragedLevels(
            seconds.sum(),
            math.sqrt(mean_square),
            float(peak.max()),
            mean_kurtosis,
            math.sqrt(mean_square_velocity),
            float(displacement.max()),
        )

    @property
    def velocity(self) -> float | None:
        """The RMS velocity in mm/s, or None if it cannot be measured."""
        levels = self.levels
        return levels.velocity if levels and levels.velocity >= 0 else None

    @property
    def displacement(self) -> float | None:
        """The displacement in µm peak to peak, or None unless the sensor is a proximity probe."""
        levels = self.levels
        return levels.displacement if levels and levels.displacement >= 0 else None

    @property
    def iso_class(self) -> IsoClass | None:
        return get_iso_class(self.settings, self.name)

    @property
    def zone(self) -> str | None:
        """The ISO zone of the displacement or the velocity, or None if the zones do not apply."""
        if not (self._features and self._features.iso_zone):
            return None
        if self.unit == DISPLACEMENT_UNIT:
            return classify_displacement_zone(self._compute_values()[SCALED_DISPLACEMENT_VALUE])
        return classify_zone(self.velocity, self.iso_class) if self.velocity else None

    @property
    def needs_iso_class(self) -> bool:
        """Whether its velocity has no limit, although nothing says that no standard applies."""
        limits = get_velocity_limits(self.settings.get_limits(self.name), self.iso_class)
        return not (any(limits) or self.iso_class or self.unit == DISPLACEMENT_UNIT)

    @property
    def shaft_level_ratio(self) -> float:
        """The velocity, or a probe's displacement, divided by its lowest limit."""
        if self._features is None:
            return 0.0
        return compute_shaft_level_ratio(self._rules, self._compute_values())

    def _compute_values(self) -> FloatArray:
        """Return the `values` of the newest window, with the averaged levels instead of its own."""
        levels, features = self.levels, self._features
        assert levels is not None
        assert features is not None
        values = features.values.copy()
        values[RMS_VALUE] = levels.rms
        if self.unit == DISPLACEMENT_UNIT:
            factor = levels.displacement / values[DISPLACEMENT_VALUE]
            values[[DISPLACEMENT_VALUE, SCALED_DISPLACEMENT_VALUE]] *= factor
        else:
            values[VELOCITY_VALUE] = levels.velocity
        return values

    @cached_property
    def _rules(self) -> RuleTable:
        settings = self.settings
        return build_rule_table(
            settings.get_limits(self.name),
            self.iso_class,
            self._features.indicators if self._features else (),
            POLICY.machining if settings.kind == "cutting" else POLICY.continuous,
            POLICY,
        )

    def check_limits(self) -> tuple[Condition, str | None]:
        """Return the condition that the pipeline's absolute rules give, and their reason.

        The condition is ``unknown`` if the plant file sets no limit that applies.
        """
        limits, levels, features = self.settings.get_limits(self.name), self.levels, self._features
        if levels is None or features is None:
            return "unknown", None
        level, reason = check_absolute_limits(self._rules, self._compute_values(), features)
        if level:
            return CONDITION_BY_LEVEL[level], reason
        if self.unit == DISPLACEMENT_UNIT:
            has_own_limit = bool(limits.displacement_watch or limits.displacement_alarm)
        else:
            has_own_limit = bool(self.velocity and (limits.velocity_watch or limits.velocity_alarm))
        has_limit = self.zone or has_own_limit or limits.rms_watch or limits.rms_alarm
        return ("ok" if has_limit and not self.is_faulty else "unknown"), None
