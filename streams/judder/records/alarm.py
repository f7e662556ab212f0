"""A change in a machine's alarm episode, stored as JSON on the alarms topic."""

import hashlib
from typing import Annotated

import msgspec

from judder.records.literals import AlarmChangeType, Condition, FaultName, StoredCriticality
from judder.records.versioning import decode_versioned

VERSION = 1
Timestamp = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]  # ns since 1970


class AlarmFinding(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """One fault of the machine's diagnosis."""

    fault: FaultName
    sensor: str  # the sensor at which the fault is strongest
    evidence: str
    component: str | None = None  # of the drivetrain


class AlarmChange(msgspec.Struct, frozen=True, gc=False):
    """One step of an alarm episode, from `raised` to `cleared`."""

    id: str  # from `compute_alarm_id`
    machine: str
    time: Timestamp
    episode: Timestamp  # the time at which the episode was raised, which identifies it
    change: AlarmChangeType
    condition: Condition  # of the machine, after the change
    sensor: str  # the worst sensor
    regime: str | None = None
    reason: str | None = None
    fault: FaultName | None = None
    severity: float | None = None
    site: str | None = None
    line: str | None = None
    v: int = VERSION
    urgent: bool = False  # an alarm that becomes urgent is `escalated` once more
    label: str | None = None  # of the machine, from the plant file
    criticality: StoredCriticality = "normal"
    findings: tuple[AlarmFinding, ...] = ()  # from all sensors; the first one is `fault`
    diagnosis: str | None = None  # the class that a trained diagnosis model predicts
    confidence: float | None = None  # of `diagnosis`
    component: str | None = None  # of the drivetrain, which has `fault`
    # With `cleared`: the values at the episode's highest severity, and the fault nearest to it.
    peak_severity: float | None = None
    peak_reason: str | None = None
    peak_fault: FaultName | None = None
    peak_component: str | None = None


_ADDED_KEYS = AlarmChange.__struct_fields__[AlarmChange.__struct_fields__.index("findings") + 1 :]


def compute_alarm_id(machine: str, episode: int, change: AlarmChangeType, number: int) -> str:
    """Compute an id that is the same on every replay. `number` counts the episode's changes."""
    return hashlib.sha256(f"{machine}\n{episode}\n{change}\n{number}".encode()).hexdigest()[:20]


def encode_alarm(change: AlarmChange) -> bytes:
    """Encode `change` as JSON. A key that Judder 0.2.0 did not have is omitted while it is null."""
    fields = msgspec.structs.asdict(change)
    omitted_keys = [key for key in _ADDED_KEYS if fields[key] is None]
    return msgspec.json.encode({key: fields[key] for key in fields if key not in omitted_keys})


def decode_alarm(data: bytes) -> AlarmChange:
    return decode_versioned("alarm", data, AlarmChange, VERSION, is_json=True)
