"""The current status of a sensor or a machine, dated by the append time of its newest record.

A row has its chunk's time, which is only as accurate as the gateway's clock. So all code that
describes the present, and silence in particular, reads statuses. The field names are the stored
column names. Times are in ns since 1970, and durations in seconds.
"""

import msgspec

from judder.records.literals import (
    Condition,
    FaultName,
    OperatingState,
    StoredCriticality,
    TrendDirection,
)
from judder.records.silence import compute_silence_deadline
from judder.records.times import SECOND

# A status is written when it changes, and otherwise about this often. A longer interval would
# delay the detection of silence, because the records since the newest status are not visible.
HEARTBEAT_INTERVAL = 30 * SECOND


class SensorStatus(msgspec.Struct, gc=False):
    """A point in the InfluxDB measurement `sensor_status`."""

    time: int  # append time of the newest record, or at most `compute_status_lag` before it
    machine: str
    sensor: str
    sampled: int  # time of the newest row
    site: str | None = None
    line: str | None = None
    # Copied from the newest row.
    state: OperatingState = "learning"
    condition: Condition = "unknown"
    urgent: bool = False
    severity: float | None = None
    reason: str | None = None
    fault: FaultName | None = None
    trend: TrendDirection | None = None
    cv: float | None = None
    diagnosis: str | None = None
    confidence: float | None = None
    learned: float | None = None
    note: str | None = None
    component: str | None = None
    interval: float | None = None
    # How long the sensor has been without a known condition, by the times of its rows.
    faulty_since: int | None = None
    idle_since: int | None = None
    usual_idle: float | None = None  # duration of the longest recent stop
    learning_since: int | None = None
    learning_for: float | None = None  # duration of learning so far, excluding stops
    usual_learning: float | None = None  # expected duration of learning
    # Set only while the times of its records are far from their append times.
    clock_offset: float | None = None  # lag behind Kafka's clock; negative if ahead
    clock_since: int | None = None
    clock_wrong: bool = False  # the offset has persisted, so it is not caused by a backlog
    clock_shift: int | None = None  # ns added to its chunks' times, since its clock was set back
    battery: float | None = None  # the newest charge, in %
    low_battery_since: int | None = None
    retired: bool = False
    # For the comparison with peers: `typical_levels.TypicalLevel` objects, as JSON.
    levels: str | None = None
    # For dashboards: the machine's type, and the typical levels at the newest operating point.
    type: str | None = None
    typical_rpm: float | None = None
    typical_velocity: float | None = None
    typical_acceleration: float | None = None
    typical_displacement: float | None = None
    # For the lines of a trend chart: the pipeline's `LearnedLimits`, as JSON.
    limits: str | None = None

    @property
    def silent_at(self) -> int:
        """The time from which the sensor counts as silent, unless another record arrives."""
        return _compute_status_deadline(self.time, self.interval)


# The fields from `state` to `interval`.
COPIED_ROW_FIELDS = SensorStatus.__struct_fields__[6:20]


class MachineStatus(msgspec.Struct, gc=False):
    """The newest `MachineRow`, dated by append time: the measurement `machine_status`."""

    time: int
    machine: str
    site: str | None = None
    line: str | None = None
    condition: Condition = "unknown"
    rank: int = 1
    urgent: bool = False
    sensor: str | None = None
    state: OperatingState | None = None
    reason: str | None = None
    fault: FaultName | None = None
    trend: TrendDirection | None = None
    cv: float | None = None
    severity: float | None = None
    interval: float | None = None
    since: int | None = None
    acknowledged: bool = False
    label: str | None = None
    criticality: StoredCriticality | None = None
    retired: bool = False
    diagnosis: str | None = None
    confidence: float | None = None
    component: str | None = None
    evidence: str | None = None

    @property
    def silent_at(self) -> int:
        """The time from which the machine counts as silent, unless another record arrives."""
        return _compute_status_deadline(self.time, self.interval)


def compute_status_lag(interval: float | None) -> int:
    """Compute for how many ns after a status the records that change nothing get no new one.

    `interval` is the status's sending interval in seconds. The next record after that time arrives
    within `HEARTBEAT_INTERVAL` of the status. While the interval is unknown, each record gets one.
    """
    return 0 if interval is None else max(HEARTBEAT_INTERVAL - round(interval * SECOND), 0)


def _compute_status_deadline(time: int, interval: float | None) -> int:
    return compute_silence_deadline(time + compute_status_lag(interval), interval)
