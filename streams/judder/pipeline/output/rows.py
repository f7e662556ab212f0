"""Builds a record's row from the results of the stages."""

from collections.abc import Sequence

from judder.pipeline.admission.streams import is_overdue
from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.diagnosis.defects import Diagnosis
from judder.pipeline.evaluation import Evaluation
from judder.pipeline.extract.observation import Observation
from judder.pipeline.limits.grading import CONDITION_BY_LEVEL, URGENT
from judder.pipeline.limits.rules import SignalQuality
from judder.pipeline.operating_state.states import GateDecision
from judder.pipeline.persistence.conditions import ActiveCondition
from judder.pipeline.state import SensorState
from judder.records.chunk import Measurement
from judder.records.ignored_keys import describe_ignored_keys
from judder.records.results import Row
from judder.records.times import SECOND
from judder_models.health.space import classify_stage


def build_row(
    observation: Observation,
    decision: GateDecision,
    quality: SignalQuality,
    prediction: Prediction | None,
    diagnosis: Diagnosis,
    evaluation: Evaluation,
    learning_progress: float | None,
    notes: Sequence[str | None],
    worst: ActiveCondition | None,
) -> Row:
    """Return the row. `prediction` is that of the baseline that scored the record, if one did.

    The row's condition is that of `worst`. Without one, it is `ok` only if the record was running
    and could be evaluated.
    """
    record, features, interval = (
        observation.record,
        observation.features,
        observation.cadence.interval,
    )
    row = Row(record.time, record.machine, record.sensor, record.regime)
    row.interval = interval / SECOND if interval else None
    row.unit, row.rate = features.row_unit or features.unit, features.rate or None
    row.battery, row.envelope = features.battery, features.envelope
    row.stream = features.source or None
    set_measured_fields(row, record, features.rpm, features.row_values)
    row.iso_zone = features.iso_zone if quality else None
    row.severity, row.fault, row.learned = evaluation.severity, diagnosis.fault, learning_progress
    row.component = None if observation.context.fault else diagnosis.component
    if features.indicators and (worst or not observation.skips_components):
        row.indicators = features.indicators.label_values(features.values)
    row.trend, row.trend_rate = evaluation.trend, evaluation.trend_rate
    context = observation.context
    row.cut, row.wear, row.fault = context.cut, context.wear, context.fault or row.fault
    row.life, row.life_cut = context.life, context.life_cut
    if context.severity is not None:
        row.severity = max(row.severity or 0.0, context.severity)
    if decision.state != "running":
        row.state, row.reason = decision.state, decision.reason
    elif evaluation.is_evaluated or context.is_evaluated:
        row.condition = "ok"
    if prediction:
        row.state, row.model = "running", prediction.baseline.id
        if prediction.cv is not None:
            row.md, row.cv, row.stage = prediction.md, prediction.cv, classify_stage(prediction.cv)
    if context.cv is not None:
        row.md, row.cv, row.stage = context.md, context.cv, classify_stage(context.cv)
    if any(notes):
        row.note = "; ".join(filter(None, notes))
    if record.ignored_keys:
        add_note(row, describe_ignored_keys(record.ignored_keys))
    if worst:
        row.condition, row.urgent = CONDITION_BY_LEVEL[worst.level], worst.level == URGENT
        row.reason = worst.reason
        if not row.fault:
            row.fault, row.component = worst.fault, worst.component
        row.severity = max(row.severity or 0.0, worst.severity)
    return row


def set_measured_fields(
    row: Row, record: Measurement, rpm: float | None, row_values: Sequence[float | None]
) -> None:
    """Set the fields of `row` that vary with each record, and that need no baseline."""
    row.time, row.rpm, row.temperature, row.load = record.time, rpm, record.temperature, record.load
    (
        row.rms, row.peak, row.kurtosis, row.velocity_rms, row.order_1, row.order_2, row.order_3,
        row.band_1, row.band_2, row.band_3, row.band_4,
        row.band_5, row.band_6, row.band_7, row.band_8, row.displacement_pp,
    ) = row_values  # fmt: skip


def merge_streams(
    row: Row,
    observation: Observation,
    decision: GateDecision,
    evaluation: Evaluation,
    sensor: SensorState,
) -> None:
    """Give `row` what the sensor's other streams know, so that its condition does not alternate."""
    streams, status, features = sensor.streams, sensor.status, observation.features
    assert streams is not None
    interval = sensor.cadence.interval
    row.interval = interval / SECOND if interval else None
    if features.battery is not None:
        streams.battery.add_reading(features.battery, row.time, observation.policy)
    if decision.state != "running":
        return
    if features.unit:
        streams.evaluated[features.stream] = evaluation.is_evaluated
        if row.condition != "unknown":
            return
    if cadences := streams.get_vibration_cadences(sensor.cadence):
        is_evaluated = any(
            streams.evaluated.get(stream) and not is_overdue(cadence, row.time)
            for stream, cadence in cadences.items()
        )
        if not features.unit:
            row.state = "running" if status.state == "running" else "learning"
            row.trend = status.trend
            if not row.fault:
                row.fault, row.component = status.fault, status.component
            row.severity = max(filter(None, (row.severity, status.severity)), default=None)
    else:  # a sensor of temperature alone
        row.state = "running"
        is_evaluated = streams.evaluated[features.stream] = evaluation.is_confirmed
        is_evaluated = is_evaluated or streams.evaluated.get("temperature", False)
    if is_evaluated and row.condition == "unknown":
        row.condition = "ok"


def add_note(row: Row, note: str | None) -> None:
    if note:
        row.note = f"{row.note}; {note}" if row.note else note
