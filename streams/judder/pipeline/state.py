"""All that the pipeline remembers of a machine. Snapshots store these fields by name.

Each field belongs to the stage that its comment names. Events reset them.
"""

import msgspec

from judder.pipeline.admission.cadence import Cadence
from judder.pipeline.admission.clock import SensorClock
from judder.pipeline.admission.streams import Streams
from judder.pipeline.baseline.learner import BaselineLearner
from judder.pipeline.baseline.model import OperatingPoint
from judder.pipeline.diagnosis.defects import FaultState
from judder.pipeline.diagnosis.faults.memory import FaultMemory
from judder.pipeline.diagnosis.trained.class_scores import ClassScores
from judder.pipeline.extract.cuts.tracker import CutTracker
from judder.pipeline.limits.grading import OK
from judder.pipeline.limits.history import History
from judder.pipeline.operating_state.gate import Gate
from judder.pipeline.output.archiving import ArchiveSelector
from judder.pipeline.output.coverage import CoverageState
from judder.pipeline.output.level_averages import LevelAverage
from judder.pipeline.persistence.conditions import ActiveCondition, ConditionSet
from judder.records.literals import Condition, FaultName, OperatingState, TrendDirection
from judder.records.silence import compute_silence_deadline
from judder.records.times import SECOND


class Track(msgspec.Struct):
    """One sensor in one regime, at one sample rate and window length."""

    # Admission.
    point: OperatingPoint
    last_time: int  # of its newest record
    # Limits and persistence.
    history: History
    conditions: ConditionSet = msgspec.field(default_factory=ConditionSet)
    # Baseline.
    learner: BaselineLearner = msgspec.field(default_factory=BaselineLearner)
    replaced_learner: BaselineLearner | None = None  # retained in case its level returns
    model_id: str | None = None  # of the trained model that scores it
    # Extraction of cuts.
    tool_conditions: dict[str, ActiveCondition] = {}

    @classmethod
    def create(cls, point: OperatingPoint, time: int) -> Track:
        return cls(point, time, History.create(point.level_count))

    @property
    def level(self) -> int:
        """The level of its worst active condition."""
        active = (*self.tool_conditions.values(), *self.conditions.active.values())
        return max((condition.level for condition in active), default=OK)


class SensorCondition(msgspec.Struct, gc=False):
    """What a sensor contributes to its machine's condition."""

    condition: Condition = "unknown"
    state: OperatingState = "learning"
    regime: str | None = None
    reason: str | None = None
    fault: FaultName | None = None
    trend: TrendDirection | None = None
    md: float | None = None
    cv: float | None = None
    severity: float | None = None
    urgent: bool = False
    component: str | None = None  # that has `fault`


class SensorState(msgspec.Struct):
    """One sensor of a machine."""

    # Admission.
    first_time: int
    cadence: Cadence = msgspec.field(default_factory=Cadence)  # of its leading stream
    clock: SensorClock = msgspec.field(default_factory=SensorClock)
    streams: Streams | None = None  # once it has sent spectra or overall values
    tracks: list[Track] = []
    # Extraction of cuts.
    cuts: CutTracker | None = None
    # Operating state.
    gates: dict[str, Gate] = {}  # by stream
    # Persistence. On a machine tool, each track holds the conditions of the absolute rules.
    conditions: ConditionSet = msgspec.field(default_factory=ConditionSet)
    # Diagnosis.
    faults: FaultState = msgspec.field(default_factory=FaultState)
    diagnosed_at: int = 0  # by a trained model
    diagnosed_by: str | None = None
    classes: ClassScores | None = None
    # Episode.
    status: SensorCondition = msgspec.field(default_factory=SensorCondition)
    damage: ActiveCondition | None = None  # of a named defect's alarm, or of a reopened job
    # Output.
    coverage: CoverageState = msgspec.field(default_factory=CoverageState)
    archive: ArchiveSelector = msgspec.field(default_factory=ArchiveSelector)
    source_archives: dict[str, ArchiveSelector] = {}  # by `Features.source`, if that is not empty
    level_averages: list[LevelAverage] = []
    spectrum_at: int = 0
    status_time: int = 0  # of its newest status
    status_row_time: int = 0  # of the row in that status
    status_lag: int = 0  # how long after those two times its heartbeat is due
    status_key: tuple[str | int | bool | None, ...] = ()  # the values whose change writes a status

    @property
    def silence_deadline(self) -> int:
        """When it counts as silent beside the other sensors, allowing for a slow clock."""
        interval = self.cadence.interval
        last_time = self.cadence.last_time + self.clock.possible_lag
        return compute_silence_deadline(last_time, interval / SECOND if interval else None)


class EpisodeState(msgspec.Struct, gc=False):
    """A machine's open alarm episode."""

    start: int
    condition: Condition
    sensor: str  # the one that leads
    changed_at: int = 0
    change_count: int = 0
    acknowledged: bool = False
    urgent: bool = False
    peak: SensorCondition | None = None  # of the leading sensor, at its highest severity


class Closure(msgspec.Struct):
    """What the last `repaired` or `false-alarm` cleared."""

    is_false_alarm: bool
    conditions: dict[str, ActiveCondition]  # the worst of each sensor
    episode: EpisodeState | None


class MachineState(msgspec.Struct):
    """One machine."""

    name: str
    sensors: dict[str, SensorState] = {}
    episode: EpisodeState | None = None
    closure: Closure | None = None  # until the next episode is raised
    last_cleared_at: int = 0  # the end of its previous episode
    summary_time: int = 0  # of its newest summary row
    summary: tuple[str | bool | None, ...] = ()  # the fields of that row whose change writes one
    last_event: tuple[int | str | None, ...] = ()  # identifies it, so that a repeat is ignored
    status_time: int = 0  # of its newest status
    # Another partition scores some of its records, so only a merged state may lower its alarm.
    is_partial: bool = False

    def get_fault_memories(self) -> dict[str, FaultMemory]:
        """Return the sensors' fault evidence, except of silent ones with no active condition."""
        showing = [item for item in self.sensors.items() if item[1].faults.memory.has_evidence]
        now = self.latest_time if showing else 0
        return {
            name: sensor.faults.memory
            for name, sensor in showing
            if sensor.silence_deadline >= now or sensor.status.condition in ("watch", "alarm")
        }

    @property
    def latest_time(self) -> int:
        """The time against which a sensor is silent.

        It is that of each sensor's second newest record, so that all axes can resume together after
        a pause.
        """
        return max(
            (
                sensor.cadence.last_time - sum(sensor.cadence.gaps[-1:]) + sensor.clock.row_offset
                for sensor in self.sensors.values()
            ),
            default=0,
        )
