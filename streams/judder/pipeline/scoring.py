"""Takes one record through the stages, from its features to its row."""

from typing import Any

import msgspec
from msgspec.structs import replace
from numpy.typing import NDArray

from judder.pipeline.admission.tracks import TrackSelection, select_tracks
from judder.pipeline.baseline.model import Baseline, Maturity
from judder.pipeline.baseline.prediction import Prediction, predict_levels
from judder.pipeline.baseline.updates import (
    UNCHANGED,
    revise_baseline,
    switch_model,
    update_baseline,
)
from judder.pipeline.catalog import MachineConfig
from judder.pipeline.diagnosis.defects import NO_FAULT, NOT_SEARCHED, Diagnosis
from judder.pipeline.diagnosis.faults.search import initialize_order_pattern, search_faults_if_due
from judder.pipeline.episode.sensor_condition import (
    apply_worst_condition,
    build_sensor_condition,
    expire_watch_conditions,
    find_worst_condition,
    record_damage,
)
from judder.pipeline.evaluation import Evaluation, Evaluator
from judder.pipeline.extract.component_indicators import select_indicators
from judder.pipeline.extract.component_sampling import is_between_samples
from judder.pipeline.extract.cuts.extraction import extract_cut_context, get_cutting_settings
from judder.pipeline.extract.cuts.tracker import CutTracker
from judder.pipeline.extract.indicators import Indicator
from judder.pipeline.extract.knocks import measure_knock_free_kurtosis
from judder.pipeline.extract.observation import Features, Observation
from judder.pipeline.extract.overall_values import add_unmeasured_levels, join_indicators
from judder.pipeline.limits.rules import RuleTable, SignalQuality
from judder.pipeline.model_cache import ModelCache
from judder.pipeline.operating_state.gate import Gate
from judder.pipeline.operating_state.inheritance import inherit_state
from judder.pipeline.operating_state.states import CLIPPED, GateDecision
from judder.pipeline.output.rows import build_row, merge_streams
from judder.pipeline.policy import Policy
from judder.pipeline.state import MachineState, SensorState
from judder.records.chunk import Measurement
from judder.records.results import Row
from judder.records.times import SECOND

# A lookup in an enum costs as much as a call.
_UNUSABLE, _LOWER_BOUND, _VALID = SignalQuality
_SCORING = Maturity.SCORING


class ScoredRecord(msgspec.Struct, gc=False):
    """A record's row, and what the output stage needs besides."""

    row: Row
    observation: Observation
    selection: TrackSelection
    decision: GateDecision
    prediction: Prediction | None  # of the baseline that scored it, if one did
    rule_table: RuleTable
    step_input: NDArray[Any]  # valid until the next record is scored
    record_excess: float  # dB: the largest excess of this record alone
    learned: Baseline | None  # that it completed or extended
    announcement: str | None  # of a change of baseline or model


class RecordScorer:
    """Scores records in order.

    Without `learns`, a baseline comes only from a model or from the state that it is given. Without
    `raises_conditions`, every running record counts as healthy.
    """

    def __init__(
        self,
        policy: Policy,
        indicators: tuple[Indicator, ...] = (),
        *,
        learns: bool = True,
        raises_conditions: bool = True,
    ) -> None:
        self.model_cache = ModelCache()
        self._policy, self._indicators = policy, indicators
        self._learns, self._raises_conditions = learns, raises_conditions
        self._evaluator = Evaluator(policy, raises_conditions)

    def score(
        self,
        machine: MachineState,
        sensor: SensorState,
        record: Measurement,
        features: Features,
        config: MachineConfig,
    ) -> ScoredRecord:
        """Update `sensor` with one record, in these steps:

        1. Select its track. At a limit of the machine, raise `RecordError` and change nothing.
        2. Predict its levels from the baseline, and complete its extraction with its context.
        3. Decide its operating state.
        4. Name its fault, if a search is due.
        5. Apply the limits, and debounce the conditions.
        6. Update the baseline, if the record looks normal.
        7. Build its row, and set the sensor's condition.
        """
        observation, selection = self._observe(machine, sensor, record, features, config)
        track, model, announcement = selection.evaluating, selection.model, None

        prediction = None
        if baseline := model or track.learner.baseline:
            speed = track.learner.last_speed
            prediction = predict_levels(baseline, observation, speed, model is not None)

        if sensor.cuts:
            observation.context = extract_cut_context(
                observation, sensor, track, prediction, self._raises_conditions
            )
        context, profile = observation.context, observation.profile

        if not features.unit:
            decision, quality = inherit_state(observation, sensor)
        else:
            decision = context.decision or self._run_gate(
                observation, sensor, selection, prediction
            )
            quality = _LOWER_BOUND if decision is CLIPPED else _UNUSABLE
            quality = _VALID if decision.state == "running" else quality
        if (model and model.id) != selection.track.model_id:
            announcement = switch_model(selection.track, model)
        if decision.baseline_action:
            announcement = revise_baseline(observation, sensor, track, decision)
            baseline = track.learner.baseline
            prediction = predict_levels(baseline, observation) if baseline else None
            track = selection.evaluating = selection.track

        faults, table = sensor.faults, self._evaluator.get_rule_table(observation)
        is_running = quality is _VALID and features.unit != ""
        diagnosis, search_note = NOT_SEARCHED, None
        if is_running:
            if features.signal:
                diagnosis = NO_FAULT
                search_note = search_faults_if_due(
                    faults.memory,
                    observation,
                    prediction,
                    faults.is_shaft_raised,
                    table.min_velocity_limit,
                )
            if faults.memory.evidence or faults.memory.pattern:
                diagnosis = _diagnose(machine, sensor, observation, prediction)

        evaluation = self._evaluator.evaluate(
            observation, table, sensor, track, quality, prediction, diagnosis
        )
        if is_running and evaluation.is_shaft_raised != faults.is_shaft_raised:
            diagnosis = _name_shaft_fault(machine, sensor, observation, evaluation) or diagnosis

        learning, progress = UNCHANGED, None
        is_scored = (
            is_running and prediction is not None and prediction.baseline.maturity >= _SCORING
        )
        if is_running:
            if self._learns:
                has_fault = bool(diagnosis.fault or context.fault)
                learning = update_baseline(
                    observation, sensor, selection, prediction, evaluation, has_fault
                )
            track.learner.last_speed = prediction.speed if prediction else 0.0
            if not is_scored:
                progress = selection.track.learner.get_progress(observation)

        if len(sensor.tracks) > 1 and features.unit:
            expire_watch_conditions(sensor, record.time - self._policy.recurrence_time)
        # Such a row is about its own regime, while the sensor has the worst condition of all.
        is_per_regime = profile.has_conditions_per_regime
        worst, _ = find_worst_condition(sensor, [track] if is_per_regime else sensor.tracks)
        if diagnosis.defect and profile.retains_damage:
            record_damage(sensor, diagnosis, worst)
        scoring_prediction = prediction if is_scored else None
        notes = (
            selection.note,
            search_note,
            features.note if quality else None,
            context.note,
        )
        row = build_row(
            observation, decision, quality, scoring_prediction, diagnosis, evaluation,
            progress, (*notes, *learning.notes), worst,
        )  # fmt: skip
        if sensor.streams:
            merge_streams(row, observation, decision, evaluation, sensor)

        status = sensor.status
        if not context.retains_status:
            status = build_sensor_condition(row)
        sensor.status = apply_worst_condition(status, sensor) if worst or is_per_regime else status
        return ScoredRecord(
            row, observation, selection, decision, scoring_prediction, table,
            self._evaluator.step_input, evaluation.record_excess,
            learning.learned, learning.announcement or announcement,
        )  # fmt: skip

    def _observe(
        self,
        machine: MachineState,
        sensor: SensorState,
        record: Measurement,
        features: Features,
        config: MachineConfig,
    ) -> tuple[Observation, TrackSelection]:
        """Complete the extraction with what needs the sensor's history, and select the track."""
        settings, policy = config.settings, self._policy
        profile, is_rpm_estimated, duration = policy.continuous, False, SECOND
        signal, waveform = features.signal, features.waveform
        if waveform:
            # A sensor that names its cuts is on a machine tool, whatever the plant file says.
            if settings.kind != "cutting" and (
                waveform.cut or (sensor.cuts and sensor.cuts.named_at)
            ):
                settings = get_cutting_settings(settings)
            if settings.kind == "cutting":
                profile = policy.machining
        if signal:
            is_rpm_estimated = bool(settings.rpm_range) and record.rpm is None and not signal.pulses
            if is_rpm_estimated or (signal.pulses and features.rpm != settings.rpm):
                record = replace(record, rpm=features.rpm)
            duration = round(features.sample_count / features.rate * SECOND)
        elif not features.indicators and any(
            track.point.indicators and track.point.unit == features.unit and not track.point.window
            for track in sensor.tracks
        ):
            features = add_unmeasured_levels(features)
        selection = select_tracks(
            machine, sensor, record, features, config.health_models, self.model_cache
        )
        if waveform:
            sensor.cuts = (sensor.cuts or CutTracker()) if profile is policy.machining else None

        cadence, streams = sensor.cadence, sensor.streams
        if streams:
            cadence = streams.get_cadence(features.stream, cadence)
        skips_components = features.indicators.are_sampled and is_between_samples(
            record.time, cadence.last_time
        )
        if record.time > cadence.last_time:
            cadence.add_record(record.time)
        if streams:
            sensor.cadence = streams.select_leading(features.stream, cadence, sensor.cadence)
        indicators = features.indicators
        if not signal:  # the sensor's waveforms may have conditions, which must stay
            others = select_indicators(config.settings, record.sensor, self._indicators)
            indicators = join_indicators(indicators, others)
        observation = Observation(
            record, features, settings, policy, profile, indicators, cadence,
            cadence.time_per_record or duration, record.rpm, is_rpm_estimated, skips_components,
        )  # fmt: skip
        if waveform and features.kurtosis >= policy.min_knock_kurtosis:
            kurtosis = measure_knock_free_kurtosis(waveform, features.rpm, policy)
            observation.knock_free_kurtosis = kurtosis
        return observation, selection

    def _run_gate(
        self,
        observation: Observation,
        sensor: SensorState,
        selection: TrackSelection,
        prediction: Prediction | None,
    ) -> GateDecision:
        track, stream = selection.evaluating, observation.features.stream
        if observation.is_rpm_estimated:  # it may be a neighbour's, so it proves no rotation
            observation = replace(observation, measured_rpm=None)
        replaced_prediction = None
        if track.replaced_learner and track.replaced_learner.baseline:
            replaced_prediction = predict_levels(track.replaced_learner.baseline, observation)
        gate = sensor.gates.get(stream) or sensor.gates.setdefault(stream, Gate())
        can_replace_baseline = self._learns and selection.model is None
        has_condition, is_in_alarm = (
            bool(track.conditions.active),
            sensor.status.condition == "alarm",
        )
        return gate.update(
            observation,
            prediction,
            replaced_prediction,
            can_replace_baseline,
            has_condition,
            is_in_alarm,
        )


def _diagnose(
    machine: MachineState,
    sensor: SensorState,
    observation: Observation,
    prediction: Prediction | None,
) -> Diagnosis:
    """Name the sensor's fault. One that outgrows its dismissal also revokes the accepted levels."""
    faults, dismissal = sensor.faults, sensor.faults.dismissal
    diagnosis = faults.diagnose(observation, prediction, machine.get_fault_memories())
    if dismissal and not faults.dismissal:
        for track in sensor.tracks:
            track.history.revoke_accepted_levels()
    return diagnosis


def _name_shaft_fault(
    machine: MachineState, sensor: SensorState, observation: Observation, evaluation: Evaluation
) -> Diagnosis | None:
    """Name a shaft fault in the record that raises the velocity, so that its alarm has the name."""
    features, faults = observation.features, sensor.faults
    if not (features.signal and features.covers_shaft_orders):
        return None
    faults.is_shaft_raised = evaluation.is_shaft_raised
    if not evaluation.is_shaft_raised:
        return None
    initialize_order_pattern(faults.memory, features.signal, features, observation.settings)
    return _diagnose(machine, sensor, observation, None)
