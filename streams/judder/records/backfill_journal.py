"""The entries of a backfill's journal, stored as JSON, from which a stopped backfill resumes."""

import zlib

import msgspec

from judder.records.results import Annotation
from judder.records.versioning import decode_versioned

VERSION = 1


class BackfillOptions(msgspec.Struct, frozen=True, omit_defaults=True):
    """The options that determine the rows of a run."""

    topic: str
    start: int | None = None  # earliest chunk time, inclusive, in ns since 1970
    end: int | None = None  # latest chunk time, inclusive
    machines: tuple[str, ...] = ()  # empty means all machines
    models: tuple[str, ...] = ()  # ids of the candidate models
    plant: str | None = None  # hash of the text of the overriding plant file
    time_order: bool = False
    files: str | None = None  # hash of the records of the input files

    def is_in_time_range(self, time: int) -> bool:
        return (self.start or 0) <= time and (self.end is None or time <= self.end)


class BackfillPlan(msgspec.Struct, frozen=True, tag_field="note", tag="plan"):
    """The extent of a run. It is fixed at the first start, so the run ends as the topic grows."""

    options: BackfillOptions
    spans: dict[int, tuple[int, int]]  # by partition: start offset, and exclusive end offset
    started: int  # ns since 1970
    v: int = VERSION


class MachineOutcome(msgspec.Struct, tag_field="note", tag="machine", omit_defaults=True):
    """The result of a run for one machine."""

    machine: str
    first: int  # time of the first scored record, even outside the options' time range
    last: int  # time of the last scored record
    rows: int = 0  # number of rows written
    # Whether retention had already deleted the machine's first record.
    is_truncated: bool = msgspec.field(default=False, name="cut")
    # The time at which each episode reached `alarm`, and its end, or None if it is still open.
    alarms: list[tuple[int, int | None]] = []
    # The number of rows that one of the options' models scored.
    candidate_row_count: int = msgspec.field(default=0, name="tried")
    model_ids: list[str] = []  # those of the options' models that scored a row
    late_count: int = 0  # of the late rows written
    v: int = msgspec.field(default_factory=lambda: VERSION)  # a plain default would be omitted


class FinishedPartition(msgspec.Struct, tag_field="note", tag="finished"):
    """Marks a partition whose rows and outcomes are all stored."""

    partition: int
    machines: int = 0  # number of `MachineOutcome` entries
    unusable: int = 0  # number of rejected records
    v: int = VERSION


class RunInputs(msgspec.Struct):
    """What a run needs besides its plan. It is stored apart, because it can be large."""

    plant_text: str | None = None
    models: list[bytes] = []
    # For a run in time order, the partitions with each machine's records. The first one scores it.
    partitions_by_machine: dict[str, list[int]] = {}
    events: list[Annotation] = []  # for such a run; live scoring had applied them when it began
    v: int = VERSION


JournalEntry = BackfillPlan | MachineOutcome | FinishedPartition


def encode_journal_entry(entry: JournalEntry) -> bytes:
    return msgspec.json.encode(entry)


def decode_journal_entry(data: bytes) -> JournalEntry:
    return decode_versioned("backfill journal entry", data, JournalEntry, VERSION, is_json=True)


def encode_run_inputs(inputs: RunInputs) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(inputs))


def decode_run_inputs(data: bytes) -> RunInputs:
    return decode_versioned("backfill's input", zlib.decompress(data), RunInputs, VERSION)
