"""What a backfill hands to the workers when it is promoted.

The machines' states go to the state topic, where a gateway cannot write. A signal among the chunks
then tells the partition's worker at which offset to switch, so that a replay switches there too.
"""

import zlib

import msgspec

from judder.errors import RecordError
from judder.records.alarm import AlarmChange
from judder.records.versioning import decode_versioned

VERSION = 1
SIGNAL_KEY = b"\x00promotion"  # no machine has this name, because it has a control character


class PromotionSignal(msgspec.Struct, frozen=True):
    """The value of a record with ``SIGNAL_KEY`` on the chunk topic."""

    start_offset: int  # with `end_offset`, the promotion's records in the same state partition
    end_offset: int
    digest: str  # SHA-256 of those records' values
    v: int = VERSION


class RunBaseline(msgspec.Struct, frozen=True):
    """A baseline that a run has learned, and the offset of the record that completed it."""

    model: bytes
    offset: int


class RunMachine(msgspec.Struct):
    """A machine as a run has left it."""

    name: str
    state: bytes = b""  # its snapshot
    is_truncated: bool = False  # the run lacked its first records
    partition: int = 0  # of the measurement that was appended last
    appended: int = 0  # the append time of that measurement, in ns
    open_changes: list[AlarmChange] = []  # of its open episode
    baselines: list[RunBaseline] = []


class RunMachines(msgspec.Struct):
    """The machines of one partition."""

    run: str
    next_offset: int  # their states contain the partition's records before this one
    machines: list[RunMachine]
    v: int = VERSION


def encode_signal(signal: PromotionSignal) -> bytes:
    return msgspec.json.encode(signal)


def decode_signal(data: bytes) -> PromotionSignal:
    return decode_versioned("promotion signal", data, PromotionSignal, VERSION, is_json=True)


def encode_run_machines(machines: RunMachines) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(machines), level=1)


def decode_run_machines(data: bytes) -> RunMachines:
    try:
        return decode_versioned("state of a run", zlib.decompress(data), RunMachines, VERSION)
    except zlib.error as error:
        raise RecordError(f"the state of a run is malformed: {error}") from None
