"""The entry point of the fault search, which the worker, `monitor` and `analyze` all use."""

import math
from typing import NamedTuple

from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.compilation import jitable
from judder.pipeline.diagnosis.faults.evidence import GEOMETRY_FAULTS, Symptom, accumulate_evidence
from judder.pipeline.diagnosis.faults.gears import MIN_GEAR_REVOLUTIONS
from judder.pipeline.diagnosis.faults.memory import FaultMemory
from judder.pipeline.diagnosis.faults.order_patterns import (
    MIN_SHAFT_REVOLUTIONS,
    compute_order_pattern,
)
from judder.pipeline.diagnosis.faults.segments import (
    BANDWIDTH_FACTOR,
    MIN_HARMONIC_SPACING,
    Segment,
)
from judder.pipeline.diagnosis.faults.signatures import find_symptoms
from judder.pipeline.diagnosis.faults.thresholds import FAULT_THRESHOLDS, FaultThresholds
from judder.pipeline.diagnosis.faults.window import Window, describe_coarse_spectrum
from judder.pipeline.extract.indicators import VELOCITY_VALUE
from judder.pipeline.extract.observation import Features, Observation
from judder.pipeline.extract.speed import describe_missing_speed, guess_rpm
from judder.pipeline.kinematics import get_kinematics
from judder.pipeline.kinematics.model import Kinematics
from judder.records.chunk import Chunk, SignalRecord
from judder.records.limits import MAX_SAMPLES
from judder.records.machine_settings import MachineSettings
from judder_models.features.envelope import MAX_MODULATION_FRACTION

_RECOMMENDED_REVOLUTIONS = 20
_IMMEDIATE_LIMIT_FACTOR = 1.4  # a velocity 3 dB over its limit needs no confirmation
_TYPICAL_SHAFT_FREQUENCY = 25.0  # Hz


class Examination(NamedTuple):
    """The result of searching one window."""

    symptoms: list[Symptom]  # including those with no positive support
    speeds: list[float]  # rpm, of each segment in which it could be measured


def search_faults_if_due(
    memory: FaultMemory,
    observation: Observation,
    prediction: Prediction | None,
    is_shaft_raised: bool,
    velocity_limit: float,
) -> str | None:
    """Examine a window if the search budget allows. Return a note on undetectable faults, if any.

    Every machine has shaft orders, so they count only while `is_shaft_raised`, or in a window that
    is so far above `velocity_limit` that it needs no confirmation.
    """
    features, settings, time = observation.features, observation.settings, observation.record.time
    chunk, waveform = features.signal, features.waveform
    assert chunk is not None
    rpm, is_rotating = features.rpm, settings.kind == "rotating"
    if not rpm:
        memory.pattern = None
        has_bearings = bool(get_kinematics(settings, chunk.sensor).bearings)
        if waveform and is_rotating and has_bearings and rpm is None and not settings.rpm_range:
            _search_at_guessed_speed(memory, waveform, time, features, settings)
        return describe_missing_speed(chunk, rpm, settings)
    if not (is_rotating or settings.has_parts):
        memory.evidence, memory.pattern = [], None
        return None
    is_over_limit = features.values.item(VELOCITY_VALUE) >= _IMMEDIATE_LIMIT_FACTOR * velocity_limit
    is_shaft_raised = is_rotating and (is_shaft_raised or is_over_limit)
    if features.covers_shaft_orders and not is_shaft_raised:
        memory.pattern = None
    needs_pattern = is_shaft_raised and not (
        memory.pattern and memory.pattern.revolutions >= _RECOMMENDED_REVOLUTIONS
    )
    is_undecided = needs_pattern or (bool(memory.evidence) and memory.is_undecided)
    revolutions = count_revolutions(rpm, features.sample_count, features.rate)
    # Only the search for impacts is costly.
    if not waveform or memory.budget.try_acquire(
        time, revolutions, features.rms, features.kurtosis, is_undecided
    ):
        thresholds = observation.policy.faults
        examine_window(
            memory, chunk, features, rpm, settings, is_shaft_raised, thresholds, prediction
        )
    return memory.note


@jitable
def count_revolutions(rpm: float, sample_count: int, rate: float) -> float:
    """Return the shaft's revolutions in a window. An `rpm` of 0 stands for a typical speed."""
    return (rpm / 60 if rpm else _TYPICAL_SHAFT_FREQUENCY) * sample_count / rate


def _search_at_guessed_speed(
    memory: FaultMemory, chunk: Chunk, time: int, features: Features, settings: MachineSettings
) -> None:
    """Search a window of unknown speed. Retain only faults that match a bearing's geometry."""
    revolutions = count_revolutions(0.0, features.sample_count, features.rate)
    is_due = memory.budget.try_acquire(
        time, revolutions, features.rms, features.kurtosis, memory.is_undecided
    )
    if is_due and (rpm := guess_rpm(chunk, features.power, settings)):
        examine_window(memory, chunk, features, rpm, settings, is_shaft_raised=False)
        memory.evidence = [
            evidence for evidence in memory.evidence if evidence.fault in GEOMETRY_FAULTS
        ]


def examine_window(
    memory: FaultMemory,
    chunk: SignalRecord,
    features: Features,
    rpm: float,
    settings: MachineSettings,
    is_shaft_raised: bool,
    thresholds: FaultThresholds = FAULT_THRESHOLDS,
    prediction: Prediction | None = None,
) -> Examination:
    """Add the symptoms of `chunk` to `memory`, and its shaft orders if `is_shaft_raised`.

    Without a `prediction` from a baseline, only the absolute signatures apply.
    """
    confirmed = [evidence.fault for evidence in memory.evidence if evidence.is_confirmed]
    window = Window(chunk, features, rpm, settings, prediction, memory.gears, thresholds, confirmed)
    examination = Examination([], [])
    for segment in window.segments:
        symptoms = find_symptoms(segment, window)
        memory.evidence = accumulate_evidence(
            memory.evidence, symptoms, segment.revolutions, thresholds, features.source
        )
        if is_shaft_raised and features.covers_shaft_orders:
            _update_order_pattern(memory, segment, window)
        examination.symptoms.extend(symptoms)
        if segment.get_speed().error < math.inf:
            examination.speeds.append(60 * segment.get_speed().frequency)
    memory.note = window.note
    if waveform := features.waveform:
        memory.note = window.note or _describe_sampling_limit(
            waveform, rpm / 60, window.kinematics, is_shaft_raised
        )
    elif is_shaft_raised and rpm / 60 * chunk.length / chunk.rate < MIN_SHAFT_REVOLUTIONS:
        resolution = rpm / 60 / _RECOMMENDED_REVOLUTIONS
        memory.note = describe_coarse_spectrum("identify a shaft fault", resolution)
    return examination


def initialize_order_pattern(
    memory: FaultMemory, chunk: SignalRecord, features: Features, settings: MachineSettings
) -> None:
    """Measure the shaft orders in the window that raised a velocity condition."""
    if features.rpm and settings.kind == "rotating" and memory.pattern is None:
        window = Window(chunk, features, features.rpm, settings, None, {}, FAULT_THRESHOLDS)
        for segment in window.segments:
            _update_order_pattern(memory, segment, window)


def _update_order_pattern(memory: FaultMemory, segment: Segment, window: Window) -> None:
    if pattern := compute_order_pattern(segment, window):
        memory.pattern = memory.pattern.average_with(pattern) if memory.pattern else pattern


def _describe_sampling_limit(
    chunk: Chunk, shaft_frequency: float, kinematics: Kinematics, is_shaft_raised: bool
) -> str | None:
    """Return a note if `chunk` is too short, or its sample rate too low, for some fault."""
    revolutions = shaft_frequency * chunk.length / chunk.rate
    if gears := kinematics.select_frequencies("tooth"):
        contact_count = min(gear.order for gear in gears) * revolutions
        if contact_count < MIN_GEAR_REVOLUTIONS:
            return _describe_short_window("a gear fault", contact_count, chunk.length)
        max_frequency = (
            1.04 * max(row.mesh_order + 3 * row.order for row in gears) * shaft_frequency
        )
        if max_frequency > chunk.rate / 2:
            return _describe_low_rate("a gear fault", 2 * max_frequency)
    if defects := kinematics.select_frequencies("outer_race", "inner_race", "roller"):
        slowest = min(defects, key=lambda defect: defect.order)
        if slowest.order * revolutions < 1.5 * MIN_HARMONIC_SPACING:
            return _describe_short_window(
                "a bearing fault", slowest.shaft.ratio * revolutions, chunk.length
            )
        max_frequency = max(defect.order for defect in defects) * shaft_frequency
        min_rate = BANDWIDTH_FACTOR * max_frequency / MAX_MODULATION_FRACTION
        if min_rate > chunk.rate:
            return _describe_low_rate("every bearing fault", min_rate)
    if is_shaft_raised and revolutions < MIN_SHAFT_REVOLUTIONS:
        return _describe_short_window("a shaft fault", revolutions, chunk.length)
    return None


def _describe_short_window(fault_description: str, revolutions: float, length: int) -> str:
    if length * MIN_GEAR_REVOLUTIONS > MAX_SAMPLES * revolutions:
        requirement = "a lower sample rate"
    else:
        min_length = max(length * _RECOMMENDED_REVOLUTIONS / revolutions, 2 * length)
        requirement = f"{min(2 ** math.ceil(math.log2(min_length)), MAX_SAMPLES):,} samples"
    return f"the window is too short to identify {fault_description}: it needs {requirement}"


def _describe_low_rate(fault_description: str, min_rate: float) -> str:
    rounded_rate = 1000 * math.ceil(min(min_rate, 1e12) / 1000)
    return (
        f"the sample rate is too low to identify {fault_description}: it needs {rounded_rate:,} Hz"
    )
