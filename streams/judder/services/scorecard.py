"""How often Judder's diagnosis agreed with what was found, and how many alarms were false."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from judder.pipeline.diagnosis.faults.evidence import BEARING_FAULTS
from judder.records.fault_labels import normalize_label, resolve_labels
from judder.services.alarms import Alarm, OperatorAction

type Resolution = tuple[OperatorAction, Alarm | None]  # a repair need not have had an alarm


@dataclass
class FaultScore:
    """The repairs that found one fault, or any fault."""

    repair_count: int = 0
    named_count: int = 0  # in which the named fault agreed
    missed_count: int = 0  # that had no alarm
    classified_count: int = 0  # for which a trained model was active
    correct_class_count: int = 0
    # The named faults that did not agree. None counts the alarms that had no name.
    other_names: Counter[str | None] = field(default_factory=Counter)

    def add_repair(self, label: str, alarm: Alarm | None) -> None:
        self.repair_count += 1
        if alarm is None:
            self.missed_count += 1
            return
        if _agrees(alarm.fault, label):
            self.named_count += 1
        else:
            self.other_names[alarm.fault] += 1
        self.classified_count += alarm.diagnosis is not None
        self.correct_class_count += _agrees(alarm.diagnosis, label)


@dataclass(frozen=True)
class Scorecard:
    """The results of the jobs that were closed in a period."""

    scores: dict[str, FaultScore]  # by the fault that was found, the most frequent first
    total: FaultScore
    unlabelled_count: int  # repairs that did not say which fault they found
    false_alarm_count: int
    closed_alarm_count: int  # closed as repaired or as false


def build_scorecard(repairs: Sequence[Resolution], false_alarms: Sequence[Resolution]) -> Scorecard:
    """Score ``repairs`` by their labels. A false alarm counts only if it closed an alarm."""
    labelled = [(action.event.fault, alarm) for action, alarm in repairs if action.event.fault]
    names = resolve_labels(label for label, _ in labelled)
    scores, total = defaultdict[str, FaultScore](FaultScore), FaultScore()
    for label, alarm in labelled:
        scores[names[label]].add_repair(label, alarm)
        total.add_repair(label, alarm)
    false_alarm_count = sum(alarm is not None for _, alarm in false_alarms)
    return Scorecard(
        dict(sorted(scores.items(), key=lambda item: (-item[1].repair_count, item[0]))),
        total,
        len(repairs) - len(labelled),
        false_alarm_count,
        false_alarm_count + sum(alarm is not None for _, alarm in repairs),
    )


def _agrees(name: str | None, label: str) -> bool:
    """Return whether ``name`` is the fault ``label``, or a part of the bearing that it names."""
    name, label = normalize_label(name or ""), normalize_label(label)
    return name == label or (label == "bearing" and name in BEARING_FAULTS)
