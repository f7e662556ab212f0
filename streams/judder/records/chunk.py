"""The records of the chunk topic: chunks and events. This module imports no numerics."""

import msgspec

from judder.errors import RecordError
from judder.records import limits
from judder.records.literals import EVENT_TYPES, EventType
from judder.records.names import check_name
from judder.records.overall_values import OverallValues
from judder.records.signal_fields import BYTES_PER_SAMPLE, check_signal_fields
from judder.records.spectrum import SpectrumRecord
from judder.records.times import check_time


class Chunk(msgspec.Struct, frozen=True, gc=False):
    """One window of one sensor's waveform.

    The constructor raises `RecordError` for an invalid field. It does not inspect the values of
    the samples; `validate_record` does.
    """

    machine: str
    sensor: str
    time: int  # of the first sample, in ns since 1970
    rate: float  # sample rate in Hz
    unit: str  # a key of `UNITS`
    samples: bytes | memoryview  # little-endian; a memoryview must be cast to bytes ("B")
    dtype: str = "f4"  # a key of `BYTES_PER_SAMPLE`
    scale: float = 1.0  # value in `unit` = sample × scale
    rpm: float | None = None  # measured shaft speed
    regime: str | None = None  # name of the operating point
    temperature: float | None = None  # °C
    load: float | None = None  # in any unit, if the machine always uses the same one
    pulses: tuple[float, ...] | None = None  # tachometer pulses, in seconds after `time`
    cut: str | None = None  # name of the machining pass
    ignored_keys: tuple[str, ...] = ()  # set by `decode_record`, and never encoded

    def __post_init__(self) -> None:
        sample_count = check_signal_fields(self, "samples", len(self.samples))
        if self.cut is not None:
            check_name("cut", self.cut)
        if not limits.MIN_RATE <= self.rate <= limits.MAX_RATE:
            raise RecordError(
                f"`rate` is {self.rate}; it must be {limits.MIN_RATE:.0f} to "
                f"{limits.MAX_RATE:,.0f} Hz"
            )
        if not limits.MIN_SAMPLES <= sample_count <= limits.MAX_SAMPLES:
            raise RecordError(
                f"the window is too {'short' if sample_count < limits.MIN_SAMPLES else 'long'}: "
                f"{sample_count:,} samples; a chunk must have "
                f"{limits.MIN_SAMPLES} to {limits.MAX_SAMPLES:,}"
            )

    @property
    def length(self) -> int:
        """The number of samples."""
        return len(self.samples) // BYTES_PER_SAMPLE[self.dtype]


class Event(msgspec.Struct, frozen=True, gc=False):
    """An operator's action, which takes effect in log order among the machine's chunks.

    The constructor raises `RecordError` for an invalid field.
    """

    machine: str
    time: int  # ns since 1970
    event: EventType
    sensor: str | None = None  # limits the event to one sensor
    regime: str | None = None  # limits the event to one regime
    note: str | None = None
    by: str | None = None  # the person who acted
    work_order: str | None = None
    finding: str | None = None  # what the inspection or repair found
    until: int | None = None  # end of a snooze, in ns since 1970
    fault: str | None = None  # with `repaired`: what was found, as a label for training
    ignored_keys: tuple[str, ...] = ()  # set by `decode_record`, and never encoded

    def __post_init__(self) -> None:
        check_name("machine", self.machine)
        for key, name in (("sensor", self.sensor), ("regime", self.regime), ("fault", self.fault)):
            if name is not None:
                check_name(key, name)
        check_time(self.time)
        if self.event not in EVENT_TYPES:
            raise RecordError(
                f"`event` is {self.event[:20]!r}; use one of {', '.join(EVENT_TYPES)}"
            )
        if self.event == "retire" and self.regime is not None:
            raise RecordError(
                f"`regime` is {self.regime!r}, but `retire` applies only to a machine or a sensor"
            )
        if self.fault is not None and self.event != "repaired":
            raise RecordError(
                f"`fault` is valid only with `repaired`, but `event` is {self.event!r}"
            )
        self._check_until()
        for key in ("note", "by", "work_order", "finding"):
            if (length := len(getattr(self, key) or "")) > limits.MAX_NOTE_LENGTH:
                raise RecordError(
                    f"`{key}` has {length:,} characters; the limit is {limits.MAX_NOTE_LENGTH:,}"
                )

    def _check_until(self) -> None:
        if self.until is None:
            if self.event == "snooze":
                raise RecordError("`snooze` requires `until`, the time at which it ends")
        elif self.event != "snooze":
            raise RecordError(f"`until` is valid only with `snooze`, but `event` is {self.event!r}")
        elif not self.time <= self.until <= self.time + limits.MAX_SNOOZE_DURATION:
            relation = "before" if self.until < self.time else "over a year after"
            raise RecordError(
                f"`until` is {relation} the event's time; it must be within a year after it"
            )


SignalRecord = Chunk | SpectrumRecord  # a measurement that has spectral lines
Measurement = SignalRecord | OverallValues  # what a sensor sends
Record = Measurement | Event  # any record of the chunk topic


class LogEntry(msgspec.Struct, gc=False):
    """A record and its position in the log. A recording has one partition and no append times."""

    record: Record
    appended: int | None = None  # the broker's append time, in ns since 1970
    partition: int = 0
    offset: int = 0


def get_payload_size(record: Record) -> int:
    """Return the number of bytes of a record's samples or lines, or 0 if it has neither."""
    if isinstance(record, Chunk):
        return len(record.samples)
    return len(record.spectrum) if isinstance(record, SpectrumRecord) else 0
