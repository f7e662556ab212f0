"""The names that records and results use for conditions, states, faults and events.

Each set is defined once, as a `Literal`, and its tuple is derived from it. The strings are stored
in Kafka, InfluxDB and CSV files, so a released one is never renamed or removed. msgspec rejects
any other string when it decodes a field of one of these types, except for the open types.
"""

from typing import TYPE_CHECKING, Literal, get_args

# In ascending order of rank: not knowing is worse than knowing that a machine is healthy.
Condition = Literal["ok", "unknown", "watch", "alarm"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)

# A row is never `silent` or `retired`: those describe a sensor or machine that sends no records.
OperatingState = Literal["learning", "running", "idle", "sensor_fault", "silent", "retired"]
OPERATING_STATES: tuple[OperatingState, ...] = get_args(OperatingState)

KnownFaultName = Literal[
    "outer_race",
    "inner_race",
    "roller",
    "cage",
    "bearing",
    "gear_tooth",
    "unbalance",
    "misalignment",
    "looseness",
    "belt",
    "chatter",
    "lubrication",
    "cavitation",
    "vane_pass",
    "rotor_bar",
    "electrical",
    "gear_wear",
    "oil_whirl",
]
FAULT_NAMES: tuple[KnownFaultName, ...] = get_args(KnownFaultName)

EventType = Literal[
    "ack",
    "tool-changed",
    "relearn",
    "repaired",
    "false-alarm",
    "snooze",
    "retire",
    "note",
    "reopen",
]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)
# The events with which an operator records the result of a job.
RESOLUTION_EVENTS: tuple[EventType, ...] = ("repaired", "false-alarm")

# An event, a baseline that was `learned`, or a trained `model` that took effect.
AnnotationKind = Literal[EventType, "learned", "model"]

AlarmChangeType = Literal["raised", "escalated", "eased", "acknowledged", "cleared"]
ALARM_CHANGE_TYPES: tuple[AlarmChangeType, ...] = get_args(AlarmChangeType)

# In ascending order of rank.
Criticality = Literal["low", "normal", "high"]
CRITICALITIES: tuple[Criticality, ...] = get_args(Criticality)

Sensitivity = Literal["low", "normal", "high"]

TrendDirection = Literal["steady", "rising", "falling"]

# Why a window is in the waveform archive.
ArchiveReason = Literal["baseline", "daily", "onset", "change", "after"]

# Open types. A later version may add a fault or a criticality, and this version must not reject an
# alarm or a status because of it. So mypy checks the names that this version writes, while msgspec
# decodes any string. Code that looks up a decoded value in a table must have a default.
if TYPE_CHECKING:
    FaultName = KnownFaultName
    StoredCriticality = Criticality
else:
    FaultName = str
    StoredCriticality = str
