"""The outputs of the pipeline. A value that does not apply is `None`, never 0.

Times are in ns since 1970. The field names of rows, spectra and annotations are the stored column
names, which docs/reference/database.md describes.
"""

import msgspec

from judder.records.alarm import AlarmChange
from judder.records.chunk import LogEntry, SignalRecord
from judder.records.literals import (
    CONDITIONS,
    AnnotationKind,
    ArchiveReason,
    Condition,
    Criticality,
    FaultName,
    OperatingState,
    TrendDirection,
)
from judder.records.model_file import ModelFile
from judder.records.status import MachineStatus, SensorStatus

ROW_VERSION = 1
# A higher rank is worse. The ranks are stored, in the column `rank`.
CONDITION_RANK = {condition: rank for rank, condition in enumerate(CONDITIONS)}
BAND_COUNT = 8
SPECTRUM_LINE_COUNT = 64


class Row(msgspec.Struct, gc=False):
    """The result for one record: a CSV row, and a point in the InfluxDB measurement `health`."""

    time: int
    machine: str
    sensor: str
    regime: str | None = None
    interval: float | None = None  # typical seconds between the sensor's records
    state: OperatingState = "learning"
    md: float | None = None  # Mahalanobis distance from the baseline
    cv: float | None = None  # confidence value, from 1 (healthy) to 0
    stage: str | None = None  # the class of `cv`: normal, danger or failure
    condition: Condition = "unknown"
    severity: float | None = None  # 1 is the alarm limit
    reason: str | None = None  # explains the condition or the state
    rms: float | None = None  # in `unit`
    peak: float | None = None  # in `unit`
    kurtosis: float | None = None
    velocity_rms: float | None = None  # mm/s
    iso_zone: str | None = None  # A to D: of `displacement_pp` if `unit` is um, else of velocity
    fault: FaultName | None = None
    diagnosis: str | None = None  # the class that a trained diagnosis model predicts
    confidence: float | None = None  # of `diagnosis`
    model: str | None = None  # id of the baseline or health model
    diagnosis_model: str | None = None  # id of the diagnosis model
    unit: str = "raw"  # g, mm/s, um, N, Nm, kW, A, Pa or raw
    rate: float | None = None  # sample rate in Hz; of a spectrum, twice its highest frequency
    rpm: float | None = None
    temperature: float | None = None  # °C
    learned: float | None = None  # progress from 0 to 1, while the baseline is being learned
    trend: TrendDirection | None = None
    trend_rate: float | None = None  # dB per day
    order_1: float | None = None  # velocity at 1× the shaft speed, in mm/s RMS
    order_2: float | None = None
    order_3: float | None = None
    band_1: float | None = None  # dB re 1 `unit` RMS, in eight equal bands up to half the rate
    band_2: float | None = None
    band_3: float | None = None
    band_4: float | None = None
    band_5: float | None = None
    band_6: float | None = None
    band_7: float | None = None
    band_8: float | None = None
    note: str | None = None  # what could not be computed or was ignored, and what it requires
    v: int = ROW_VERSION
    urgent: bool = False  # the alarm requires immediate action rather than planned work
    load: float | None = None
    cut: str | None = None  # the gateway's name for the cut, or the number of a detected cut
    wear: float | None = None  # the cut's level so far, in per cent above that of a fresh tool
    life: str | None = None  # the tool life, as its regime and tool number: "O12/T3 #2"
    life_cut: int | None = None  # the number of the cut within that tool life
    battery: float | None = None  # charge in %
    displacement_pp: float | None = None  # µm peak to peak
    component: str | None = None  # of the drivetrain, which has `fault`
    envelope: float | None = None  # as a sensor sends it among its overall values, in g
    stream: str | None = None  # of a spectrum; a tag, so that rows of one time stay separate
    # Of its components and bands, by name. Each is stored as a column of its own.
    indicators: dict[str, float] | None = None


class MachineRow(msgspec.Struct, gc=False):
    """The summary of a machine's sensors: a point in the InfluxDB measurement `machine`."""

    time: int
    machine: str
    site: str | None
    line: str | None
    condition: Condition
    rank: int  # CONDITION_RANK[condition]
    sensor: str  # the worst sensor, from which `state`, `reason`, `fault` and `trend` are taken
    state: OperatingState
    reason: str | None
    fault: FaultName | None
    trend: TrendDirection | None
    md: float | None  # maximum over the sensors
    cv: float | None  # minimum over the sensors
    severity: float | None  # maximum over the sensors
    interval: float | None  # seconds between the records of the most frequent sensor
    since: int | None  # start of the open episode
    acknowledged: bool
    urgent: bool = False
    label: str | None = None  # from the plant file
    criticality: Criticality = "normal"
    diagnosis: str | None = None  # a trained model's class, while an episode is open
    confidence: float | None = None  # of `diagnosis`
    component: str | None = None  # of the drivetrain, which has `fault`
    evidence: str | None = None  # of `fault`


class Spectrum(msgspec.Struct, gc=False):
    """A coarse spectrum in dB re 1 `unit` RMS, with equally spaced lines up to half the rate."""

    time: int
    machine: str
    sensor: str
    rate: float  # sample rate in Hz
    unit: str
    levels: list[float]
    baseline: list[float] | None  # the levels that the baseline expects


class Annotation(msgspec.Struct, gc=False):
    """An event or a change of model, stored with the alarm changes in the measurement `alarms`."""

    time: int
    machine: str
    kind: AnnotationKind
    sensor: str | None
    regime: str | None
    text: str
    # Copied from the event.
    by: str | None = None
    note: str | None = None
    work_order: str | None = None
    finding: str | None = None
    until: int | None = None
    fault: str | None = None
    # The machine's state when the event was applied. `time` does not identify that state, because
    # the event's sender may have another clock than the gateway.
    sampled: int | None = None  # time of the machine's newest row
    episode: int | None = None  # start of the open episode
    changes: int | None = None  # number of alarm changes in that episode so far
    severity: float | None = None
    named_fault: FaultName | None = None  # the machine's `fault`
    diagnosis: str | None = None
    named_component: str | None = None  # that has `named_fault`


class SelectedWaveform(msgspec.Struct, gc=False):
    """A window or a spectrum that the pipeline has selected for the archive."""

    chunk: SignalRecord  # with the time of its row, which a clock reset moves from the entry's
    entry: LogEntry
    reason: ArchiveReason
    condition: Condition
    rpm: float | None
    state: OperatingState = "running"


class LearnedBaseline(msgspec.Struct):
    """A completed baseline, and the position of the record that completed it.

    The baseline scores the records after that one.
    """

    machine: str
    model: ModelFile
    partition: int
    offset: int


class RejectedEntry(msgspec.Struct):
    """A record that was decoded, but that the pipeline could not score."""

    entry: LogEntry
    reason: str


class Results(msgspec.Struct):
    """The outputs for one batch of records. Each list is in the order of the records."""

    rows: list[Row] = []
    late_rows: list[Row] = []  # stored under the run `late`
    machines: list[MachineRow] = []
    alarms: list[AlarmChange] = []
    annotations: list[Annotation] = []
    spectra: list[Spectrum] = []
    learned: list[LearnedBaseline] = []
    rejected_entries: list[RejectedEntry] = []
    duplicate_count: int = 0
    # These three are filled only for records that have an append time, and the statuses only with
    # the newest of each sensor and machine.
    sensor_statuses: list[SensorStatus] = []
    machine_statuses: list[MachineStatus] = []
    waveforms: list[SelectedWaveform] = []
