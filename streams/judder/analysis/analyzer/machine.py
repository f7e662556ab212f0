"""Diagnoses a machine with the worker's fault search, applied to every window of a measurement."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from statistics import median

import msgspec

from judder.analysis.analyzer.sensor import SensorAnalysis
from judder.errors import InputError
from judder.pipeline.diagnosis.faults.evidence import BEARING_FAULTS, GEOMETRY_FAULTS, Symptom
from judder.pipeline.diagnosis.faults.findings import (
    FaultFinding,
    diagnose_machine,
    find_shaft_faults,
)
from judder.pipeline.diagnosis.faults.memory import FaultMemory
from judder.pipeline.diagnosis.faults.search import examine_window
from judder.pipeline.diagnosis.faults.thresholds import FAULT_THRESHOLDS, FaultThresholds
from judder.pipeline.extract.observation import Features
from judder.pipeline.extract.spectrum import extract_spectrum_features
from judder.pipeline.extract.speed import compute_shaft_angle, describe_missing_speed, guess_rpm
from judder.pipeline.extract.waveform import extract_waveform_features
from judder.records.chunk import Chunk, SignalRecord
from judder.records.display_units import METRIC_UNITS, DisplayUnits
from judder.records.limits import MAX_SAMPLE_MAGNITUDE
from judder.records.literals import Condition
from judder.records.machine_settings import MachineSettings
from judder.records.names import format_fault
from judder.records.plant import Plant
from judder.records.result_text import convert_reason
from judder.records.results import CONDITION_RANK
from judder.records.spectrum import format_series_name
from judder.records.urgency import rank_by_urgency

# A symptom is listed as a candidate if its support exceeds this value.
_MIN_CANDIDATE_SUPPORT = -0.7
# A shaft fault is listed as a candidate from this fraction of the velocity limit.
_MIN_CANDIDATE_SHAFT_LEVEL_RATIO = 0.6
# The worker caps accumulated evidence, so that a fault is forgotten soon after it ends. An analysis
# multiplies the cap by this factor, so that the whole measurement counts and not only its end.
_EVIDENCE_CAP_FACTOR = 50


def analyze(
    chunks: Iterable[SignalRecord], plant: Plant, thresholds: FaultThresholds = FAULT_THRESHOLDS
) -> list[MachineAnalysis]:
    """Analyze each machine that occurs in ``chunks``, and return the most urgent first.

    Args:
        chunks: The waveforms or spectra in time order. Consecutive ones with the same machine and
            time are treated as simultaneous channels.
        plant: The source of each machine's speed, geometry and limits.
        thresholds: The thresholds for reporting a fault.

    Raises:
        InputError: If a sample's magnitude exceeds ``MAX_SAMPLE_MAGNITUDE``.
    """
    machines: dict[str, MachineAnalysis] = {}
    for (name, _), channels in groupby(chunks, lambda chunk: (chunk.machine, chunk.time)):
        if name not in machines:
            machines[name] = MachineAnalysis(name, plant.get_settings(name), thresholds)
        machines[name].add_windows(list(channels))
    return sorted(
        machines.values(),
        key=lambda machine: rank_by_urgency(machine.condition, machine.settings.criticality),
    )


class MachineAnalysis:
    """The condition and the faults of one machine.

    Call ``add_windows`` for all windows in time order before reading a property, because some
    properties are cached.
    """

    def __init__(self, name: str, settings: MachineSettings, thresholds: FaultThresholds) -> None:
        self.name = name
        self.settings = settings
        self.sensors: dict[str, SensorAnalysis] = {}
        self._thresholds = replace(
            thresholds, max_weight=_EVIDENCE_CAP_FACTOR * thresholds.max_weight
        )
        # Speeds in rpm. A declared one comes from the chunk, its pulses or the plant file's speed
        # or range, and a measured one is a declared one that a tone in the spectrum has confirmed.
        self._declared_speeds: list[float] = []
        self._measured_speeds: list[float] = []
        self._guessed_speeds: list[float] = []
        self._speed_notes: dict[str, None] = {}  # an ordered set

    def add_windows(self, chunks: list[SignalRecord]) -> None:
        """Analyze simultaneous windows, one per sensor."""
        waveforms = [chunk for chunk in chunks if isinstance(chunk, Chunk)]
        batch = iter(extract_waveform_features(waveforms, [self.settings] * len(waveforms)))
        all_features = [
            next(batch)
            if isinstance(chunk, Chunk)
            else extract_spectrum_features(chunk, self.settings)
            for chunk in chunks
        ]
        for chunk, features in zip(chunks, all_features, strict=True):
            if not features.peak <= MAX_SAMPLE_MAGNITUDE:
                raise InputError(
                    f"{self.name}: the samples of {chunk.sensor} exceed the maximum magnitude of "
                    f"{MAX_SAMPLE_MAGNITUDE:g}",
                    "Check --scale and --unit.",
                )
        speeds, is_guessed = self._resolve_speeds(chunks, all_features)
        is_rotating = self.settings.kind == "rotating"
        for chunk, features, rpm in zip(chunks, all_features, speeds, strict=True):
            label = chunk.sensor
            if label in self.sensors and self.sensors[label].source != features.source:
                label = format_series_name(label, features.source or "waveform")
            sensor = self.sensors.setdefault(
                label,
                SensorAnalysis(chunk.sensor, self.settings, features.unit, label, features.source),
            )
            if not sensor.add_levels(chunk, features):
                continue
            symptoms: list[Symptom] = []
            if rpm:
                symptoms, measured_speeds = examine_window(
                    sensor.memory,
                    chunk,
                    features,
                    rpm,
                    self.settings,
                    is_rotating,
                    self._thresholds,
                )
                if is_guessed:
                    self._guessed_speeds.append(rpm)
                else:
                    self._declared_speeds.append(rpm)
                    self._measured_speeds += measured_speeds
            sensor.add_symptoms(chunk, rpm, symptoms)

    @property
    def rpm(self) -> float | None:
        """The median measured speed, or else the median declared speed. Never a guessed one."""
        speeds = self._measured_speeds or self._declared_speeds
        return median(speeds) if speeds else None

    @cached_property
    def findings(self) -> list[FaultFinding]:
        """The confirmed faults, the most likely first.

        If the speed was guessed, only faults that match a bearing's geometry are confirmed.
        """
        findings = diagnose_machine(self._get_fault_memories(1.0), self.settings)
        return [
            finding
            for finding in findings
            if self._declared_speeds or finding.fault in GEOMETRY_FAULTS
        ]

    @cached_property
    def candidates(self) -> list[FaultFinding]:
        """The faults that have some evidence, but too little for a finding."""
        symptoms = [
            (name, symptom)
            for name, sensor in self.sensors.items()
            for symptom in sensor.symptoms.values()
        ]
        symptoms.sort(key=lambda pair: (-round(pair[1].support, 1), -pair[1].level))
        unconfirmed = [
            FaultFinding.from_evidence(name, symptom)
            for name, symptom in symptoms
            if symptom.support > _MIN_CANDIDATE_SUPPORT
        ]
        unconfirmed += find_shaft_faults(
            self._get_fault_memories(_MIN_CANDIDATE_SHAFT_LEVEL_RATIO), self.settings
        )
        listed = list(self.findings)
        for candidate in unconfirmed:
            # The sidebands and harmonics of one bearing defect resemble other bearing defects, so
            # a bearing candidate is listed only if no bearing fault is listed yet.
            duplicates = BEARING_FAULTS if candidate.fault in BEARING_FAULTS else (candidate.fault,)
            if not any(finding.fault in duplicates for finding in listed):
                listed.append(candidate)
        return listed[len(self.findings) :]

    @property
    def condition(self) -> Condition:
        """The machine's condition. Without a baseline, only an exceeded limit gives ``alarm``."""
        return self._condition_and_reason[0]

    @property
    def reason(self) -> str:
        """The explanation of ``condition``."""
        return self._condition_and_reason[1]

    def format_reason(self, units: DisplayUnits) -> str:
        """Return ``reason`` with its values in ``units``."""
        return self._evaluate_condition(units)[1]

    @property
    def notes(self) -> list[str]:
        """Messages that say what could not be evaluated, and which input would allow it."""
        notes = list(self._speed_notes)
        if self._guessed_speeds and not self._declared_speeds:
            notes.append(
                "the speed is not specified. The spectrum suggests "
                f"{median(self._guessed_speeds):,.0f} rpm, and any reported fault assumes that "
                "speed. Pass --rpm or --tacho, or set a speed range in a plant file"
            )
        elif not (self._declared_speeds or notes):
            notes.append("faults cannot be diagnosed without the speed: pass --rpm or --tacho")
        elif self._declared_speeds and not self._measured_speeds:
            notes.append(
                "no tone in the spectrum confirms the specified speed. Check the speed, and that "
                "the machine was running"
            )
        sensors = self.sensors.values()
        if all(sensor.unit == "raw" for sensor in sensors):
            notes.append(
                "velocity and shaft faults are not evaluated without the unit: pass --unit"
            )
        elif all(sensor.needs_iso_class for sensor in sensors):
            notes.append("no velocity limits are configured: set `iso_class` in a plant file")
        if all(sensor.source for sensor in sensors):
            notes.append(
                "a spectrum shows no impacts, so a damaged bearing or tooth and poor lubrication "
                "are not ruled out. Record a waveform for those"
            )
        sensors_by_note: dict[str, list[str]] = {}
        for sensor in sensors:
            for note in filter(None, (*sensor.notes, sensor.memory.note)):
                sensors_by_note.setdefault(note, []).append(sensor.label)
        return notes + [f"{', '.join(names)}: {note}" for note, names in sensors_by_note.items()]

    @cached_property
    def _condition_and_reason(self) -> tuple[Condition, str]:
        return self._evaluate_condition(METRIC_UNITS)

    def _evaluate_condition(self, units: DisplayUnits) -> tuple[Condition, str]:
        sensors = sorted(self.sensors.values(), key=lambda sensor: -sensor.shaft_level_ratio)
        checks = [(*sensor.check_limits(), sensor.label) for sensor in sensors]
        condition, reason, sensor_name = max(checks, key=lambda check: CONDITION_RANK[check[0]])
        first = self.findings[0] if self.findings else None
        # A name says more than a high or impulsive acceleration does.
        if first and (not reason or (condition == "watch" and sensors[0].shaft_level_ratio < 1)):
            return "watch", f"{format_fault(first.fault, first.component)} at {first.sensor}"
        if reason:
            return condition, f"{convert_reason(reason, units)}, at {sensor_name}"
        if any(sensor.is_faulty for sensor in sensors):
            return "unknown", "a sensor is faulty"
        # A note in a sensor's memory means that its windows are too short or too slowly sampled for
        # a complete fault search.
        if self._declared_speeds and not all(sensor.memory.note for sensor in sensors):
            is_partial = all(sensor.source for sensor in sensors)
            return "ok", "the spectrum shows no fault" if is_partial else "no fault was found"
        if condition == "ok" and not self.candidates:
            return "ok", "the levels are within their limits"
        return "unknown", "there is too little information to evaluate it"

    def _resolve_speeds(
        self, chunks: list[SignalRecord], all_features: list[Features]
    ) -> tuple[list[float | None], bool]:
        """Return the speed of each window in rpm, and whether the speeds were guessed.

        If no fixed speed is declared, all windows get the speed on which most sensors agree.
        """
        first_chunk = chunks[0]
        speeds = [features.rpm for features in all_features]
        is_guessed = not (any(speeds) or self.settings.rpm_range or first_chunk.rpm == 0)
        if is_guessed:
            speeds = [
                guess_rpm(chunk, features.power, self.settings)
                for chunk, features in zip(chunks, all_features, strict=True)
            ]
        if not (first_chunk.rpm is not None or first_chunk.pulses or self.settings.rpm):
            speeds = [_find_consensus_speed(speeds)] * len(chunks)
        if first_chunk.pulses and not compute_shaft_angle(first_chunk, self.settings):
            self._speed_notes["the pulses are too few or too irregular for order tracking"] = None
        elif self.settings.rpm_range and not any(speeds):
            note = describe_missing_speed(first_chunk, first_chunk.rpm, self.settings)
            self._speed_notes[note or "the machine is stopped"] = None
        return speeds, is_guessed

    def _get_fault_memories(self, min_shaft_level_ratio: float) -> dict[str, FaultMemory]:
        """Return each sensor's evidence, without the shaft pattern where the velocity is low."""
        return {
            name: sensor.memory
            if sensor.shaft_level_ratio >= min_shaft_level_ratio
            else msgspec.structs.replace(sensor.memory, pattern=None)
            for name, sensor in self.sensors.items()
        }


def _find_consensus_speed(speeds: list[float | None]) -> float | None:
    """Return the speed that is within 2% of the most other speeds, the lowest in case of a tie."""
    known_speeds = sorted(filter(None, speeds))
    return max(
        known_speeds,
        key=lambda speed: sum(math.isclose(speed, other, rel_tol=0.02) for other in known_speeds),
        default=None,
    )
