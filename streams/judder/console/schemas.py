"""The request and response bodies of the HTTP API, and their conversion from the services' types.

The OpenAPI description is generated from these classes, so their names and the names of their
fields are part of the API. Times are RFC 3339 text.
"""

from typing import Self

import msgspec

from judder.pipeline.extract.samples import get_samples
from judder.records.alarm import AlarmChange, AlarmFinding
from judder.records.chunk import Chunk
from judder.records.literals import EventType
from judder.records.samples import decode_amplitudes
from judder.records.spectrum import SpectrumRecord
from judder.records.times import format_time
from judder.records.units import UNITS
from judder.records.wire import VERSION
from judder.services.alarms import Alarm, JobState, OperatorAction
from judder.services.machine_conditions import MachineCondition
from judder.services.peers.comparison import PeerComparison
from judder.services.peers.jobs import PeerJob


class MachineNow(msgspec.Struct):
    """A machine's current condition. A silent machine is `unknown`, unless it has an open alarm."""

    machine: str
    label: str | None
    criticality: str
    site: str | None
    line: str | None
    type: str | None
    condition: str
    urgent: bool
    state: str
    sensor: str | None
    reason: str | None
    fault: str | None
    component: str | None
    diagnosis: str | None
    confidence: float | None
    severity: float | None
    last_seen: str | None
    episode: str | None
    stale: bool

    @classmethod
    def from_condition(cls, machine: MachineCondition, is_stale: bool) -> Self:
        settings, status, alarm = machine.settings, machine.status, machine.alarm
        result = alarm or (None if machine.state == "silent" else status)
        return cls(
            machine=machine.name,
            label=settings.label,
            criticality=settings.criticality,
            site=settings.site,
            line=settings.line,
            type=settings.type,
            condition=machine.condition,
            urgent=machine.urgency == "urgent",
            state=machine.state,
            sensor=result.sensor if result else None,
            reason=result.reason if result else None,
            fault=result.fault if result else None,
            component=result.component if result else None,
            diagnosis=result.diagnosis if result else None,
            confidence=result.confidence if result else None,
            severity=result.severity if result else None,
            last_seen=format_time(status.time) if status else None,
            episode=format_time(alarm.start) if alarm else None,
            stale=is_stale,
        )


class PeerLevel(msgspec.Struct):
    """A typical level beside those of the machine's peers. The last four keys need `far_above`."""

    machine: str
    sensor: str
    type: str
    quantity: str
    unit: str
    rpm: float | None
    regime: str | None
    level: float
    ratio: float
    limit: float
    peer_count: int
    peer_minimum: float
    peer_median: float
    peer_maximum: float
    reason: str
    accepted: bool
    far_above: bool
    since: str | None
    acknowledged: bool
    snoozed_until: str | None
    work_order: str | None

    @classmethod
    def from_comparison(cls, comparison: PeerComparison, job: PeerJob | None) -> Self:
        if job and not (comparison.is_far_above or comparison.level == job.comparison.level):
            job = None
        return cls(
            **comparison.to_builtins(),
            accepted=comparison.level.is_accepted,
            far_above=job is not None,
            since=format_time(job.since) if job else None,
            acknowledged=bool(job and job.acknowledgement),
            snoozed_until=format_time(job.snoozed_until) if job and job.snoozed_until else None,
            work_order=job.work_order if job else None,
        )


class NewEvent(msgspec.Struct, forbid_unknown_fields=True):
    """An event to send. The server sets `v`, `time` and `by`. An `until` of `now` ends a snooze."""

    machine: str
    event: EventType
    sensor: str | None = None
    regime: str | None = None
    note: str | None = None
    work_order: str | None = None
    finding: str | None = None
    fault: str | None = None
    until: str | int | None = None


class SentEvent(msgspec.Struct):
    """An event that Kafka has acknowledged. It is `pending` until a worker has scored it."""

    machine: str
    time: str
    event: str
    by: str | None
    sensor: str | None
    regime: str | None
    note: str | None
    work_order: str | None
    finding: str | None
    fault: str | None
    until: str | None
    pending: bool

    @classmethod
    def from_action(cls, action: OperatorAction) -> Self:
        event = action.event
        return cls(
            machine=event.machine,
            time=format_time(event.time),
            event=event.kind,
            by=event.by,
            sensor=event.sensor,
            regime=event.regime,
            note=event.note,
            work_order=event.work_order,
            finding=event.finding,
            fault=event.fault,
            until=_format_optional_time(event.until),
            pending=action.is_pending,
        )


class Change(msgspec.Struct):
    """One change of an episode: raised, escalated, eased, acknowledged or cleared."""

    time: str
    change: str
    condition: str
    urgent: bool
    reason: str | None

    @classmethod
    def from_alarm_change(cls, change: AlarmChange) -> Self:
        time = format_time(change.time)
        return cls(time, change.change, change.condition, change.urgent, change.reason)


class Episode(msgspec.Struct):
    """An alarm and the operators' actions on it. A closed alarm has the values of its peak."""

    machine: str
    label: str | None
    criticality: str
    episode: str
    open: bool
    ended: str | None
    outcome: str | None
    job: JobState
    condition: str
    urgent: bool
    sensor: str
    reason: str | None
    fault: str | None
    component: str | None
    findings: tuple[AlarmFinding, ...]
    diagnosis: str | None
    confidence: float | None
    severity: float | None
    trend: str | None
    trend_rate: float | None
    acknowledged: bool
    snoozed_until: str | None
    work_order: str | None
    finding: str | None
    found_fault: str | None
    changes: list[Change]
    events: list[SentEvent]

    @classmethod
    def from_alarm(cls, alarm: Alarm) -> Self:
        return cls(
            machine=alarm.machine,
            label=alarm.settings.label,
            criticality=alarm.settings.criticality,
            episode=format_time(alarm.start),
            open=alarm.end is None,
            ended=_format_optional_time(alarm.end),
            outcome=alarm.outcome,
            job=alarm.job_state,
            condition=alarm.representative_change.condition,
            urgent=alarm.representative_change.urgent,
            sensor=alarm.sensor,
            reason=alarm.reason,
            fault=alarm.fault,
            component=alarm.component,
            findings=alarm.findings,
            diagnosis=alarm.diagnosis,
            confidence=alarm.confidence,
            severity=alarm.severity,
            trend=alarm.growth.trend,
            trend_rate=alarm.growth.db_per_day,
            acknowledged=alarm.is_acknowledged,
            snoozed_until=_format_optional_time(alarm.snoozed_until),
            work_order=alarm.work_order,
            finding=alarm.finding,
            found_fault=alarm.found_fault,
            changes=[Change.from_alarm_change(change) for change in alarm.changes],
            events=[SentEvent.from_action(action) for action in alarm.actions],
        )


class TrendPoint(msgspec.Struct, omit_defaults=True):
    """The value of an indicator in one row, or its worst in the rollup that starts at `time`."""

    time: str
    value: float
    # Only a rollup has these.
    min: float | None = None
    mean: float | None = None
    max: float | None = None
    count: int | None = None  # of the rows that have a value
    condition: str | None = None  # the worst


class Trend(msgspec.Struct):
    """An indicator over time. If it consists of rollups, `downsampling` gives their width."""

    machine: str
    sensor: str
    indicator: str
    unit: str | None
    downsampling: str | None
    points: list[TrendPoint]


class JsonChunk(msgspec.Struct, omit_defaults=True):
    """One window, in the JSON format that a gateway can send."""

    v: int
    machine: str
    sensor: str
    time: str
    rate: float
    unit: str
    samples: list[float]
    rpm: float | None = None
    regime: str | None = None
    temperature: float | None = None
    load: float | None = None
    pulses: tuple[float, ...] | None = None
    cut: str | None = None

    @classmethod
    def from_chunk(cls, chunk: Chunk) -> Self:
        """Convert ``chunk``. The samples are in the gateway's unit, with its scale applied."""
        samples = get_samples(chunk).astype(float) / UNITS[chunk.unit][1]
        overrides = {"v": VERSION, "time": format_time(chunk.time), "samples": samples.tolist()}
        return msgspec.convert(msgspec.structs.asdict(chunk) | overrides, cls)


class JsonSpectrum(msgspec.Struct, omit_defaults=True):
    """One spectrum: RMS amplitudes from 0 Hz, in the JSON format that a gateway can send."""

    v: int
    machine: str
    sensor: str
    time: str
    frequency_resolution: float
    unit: str
    spectrum: list[float]
    min_frequency: float | None = None
    rpm: float | None = None
    regime: str | None = None
    temperature: float | None = None
    load: float | None = None

    @classmethod
    def from_record(cls, record: SpectrumRecord) -> Self:
        """Convert ``record``. The amplitudes are in the gateway's unit, with its scale applied."""
        amplitudes = decode_amplitudes(record).tolist()
        overrides = {"v": VERSION, "time": format_time(record.time), "spectrum": amplitudes}
        return msgspec.convert(msgspec.structs.asdict(record) | overrides, cls)


class JsonValues(msgspec.Struct):
    """Overall values, from a sensor that sends no waveform."""

    v: int
    machine: str
    time: str
    values: dict[str, float]
    sensor: str | None = None


class Accepted(msgspec.Struct):
    """The number of records that Kafka has acknowledged."""

    accepted: int


class Failure(msgspec.Struct):
    """The cause of a failed request."""

    error: str


def _format_optional_time(time: int | None) -> str | None:
    return format_time(time) if time else None
