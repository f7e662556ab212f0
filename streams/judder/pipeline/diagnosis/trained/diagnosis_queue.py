"""Selection of the rows that a trained model diagnoses, and their classification in batches."""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from judder.pipeline.diagnosis.trained.class_scores import IDLE_WEIGHT, ClassScores
from judder.pipeline.extract.samples import get_samples
from judder.pipeline.output.rows import add_note
from judder.pipeline.state import SensorState
from judder.records.chunk import Chunk
from judder.records.results import Row
from judder.records.times import SECOND

if TYPE_CHECKING:
    from judder.pipeline.diagnosis.trained.diagnoser import Diagnoser


class _PendingDiagnosis(NamedTuple):
    chunk: Chunk
    row: Row
    scores: ClassScores  # a later record of the batch may replace the sensor's own reference
    in_cut: bool


def discard_diagnosis(sensor: SensorState) -> None:
    """Remove the class that a model assigned to `sensor`, once that model is no longer active."""
    sensor.classes = sensor.diagnosed_by = None


class DiagnosisQueue:
    """The pending diagnoses of one batch. With `diagnose_all`, every window is diagnosed."""

    def __init__(self, diagnose_all: bool) -> None:
        self._diagnose_all = diagnose_all
        self._pending: dict[Diagnoser, list[_PendingDiagnosis]] = defaultdict(list)

    def enqueue_if_due(
        self,
        diagnoser: Diagnoser,
        chunk: Chunk,
        row: Row,
        sensor: SensorState,
        is_new_condition: bool,
    ) -> None:
        """Queue `row` if its condition or model is new, or the model's interval has elapsed."""
        if mismatch := diagnoser.describe_mismatch(chunk):
            add_note(row, mismatch)
            if sensor.diagnosed_by != diagnoser.id:
                discard_diagnosis(sensor)
            return
        is_new_alarm = is_new_condition and row.condition in ("watch", "alarm")
        is_due = (row.state in ("running", "learning") or is_new_alarm) and (
            is_new_condition
            or sensor.diagnosed_by != diagnoser.id
            or chunk.time - sensor.diagnosed_at >= diagnoser.interval
        )
        if is_due:
            sensor.diagnosed_at, sensor.diagnosed_by = chunk.time, diagnoser.id
        if is_due or (self._diagnose_all and row.state != "sensor_fault"):
            cut_number = sensor.cuts.cut_number if sensor.cuts else None
            in_cut = cut_number is not None
            scores, scope = sensor.classes, (diagnoser.id, chunk.regime, cut_number)
            # A new alarm must report the current fault, unaffected by earlier windows.
            should_reset = is_new_alarm and not self._diagnose_all and not in_cut
            if scores is None or scores.scope != scope or should_reset:
                scores = sensor.classes = ClassScores(scope)
            self._pending[diagnoser].append(_PendingDiagnosis(chunk, row, scores, in_cut))

    def get_deadline(self, diagnoser: Diagnoser, sensor: SensorState) -> int:
        """Return the record time before which no diagnosis of an unchanged `sensor` is due."""
        return 0 if self._diagnose_all else sensor.diagnosed_at + diagnoser.interval

    def flush(self) -> None:
        """Classify the queued windows, and write each diagnosis into its row."""
        for diagnoser, pending in self._pending.items():
            windows = np.array([get_samples(item.chunk) for item in pending])
            predictions = diagnoser.predict_probabilities(windows).tolist()
            for (chunk, row, scores, in_cut), prediction in zip(pending, predictions, strict=True):
                end_time = chunk.time + round(chunk.length / chunk.rate * SECOND)
                weight = IDLE_WEIGHT if row.state == "idle" else 1.0
                scores.add(prediction, weight, chunk.time, end_time, in_cut)
                row.diagnosis, row.confidence = scores.get_diagnosis(diagnoser.settings.classes)
                row.diagnosis_model = diagnoser.id
                scores.diagnosis, scores.confidence = row.diagnosis, row.confidence
        self._pending.clear()
