"""The checks of the fields that chunks and spectra share. This module imports no numerics."""

import math
from typing import TYPE_CHECKING

from judder.errors import RecordError
from judder.records.names import check_name
from judder.records.times import check_time
from judder.records.units import UNITS

if TYPE_CHECKING:
    from judder.records.chunk import SignalRecord

BYTES_PER_SAMPLE = {"f4": 4, "i2": 2}


def check_signal_fields(record: SignalRecord, key: str, byte_count: int) -> int:
    """Raise `RecordError` for an invalid shared field, or return the number of values.

    `key` names the field that holds the values, which has `byte_count` bytes.
    """
    check_name("machine", record.machine)
    check_name("sensor", record.sensor)
    if record.regime is not None:
        check_name("regime", record.regime)
    check_time(record.time)
    if record.unit not in UNITS:
        raise RecordError(f"`unit` is {record.unit[:20]!r}; use one of {', '.join(UNITS)}")
    if record.dtype not in BYTES_PER_SAMPLE:
        raise RecordError(f"`dtype` is {record.dtype[:20]!r}; use f4 or i2")
    value_count, remainder = divmod(byte_count, BYTES_PER_SAMPLE[record.dtype])
    if remainder:
        raise RecordError(
            f"`{key}` has {byte_count} bytes; with `dtype` {record.dtype} it must have "
            f"a multiple of {BYTES_PER_SAMPLE[record.dtype]}"
        )
    if not 0 < abs(record.scale) < math.inf:
        raise RecordError(f"`scale` is {record.scale}; it must be finite and not 0")
    if record.rpm is not None and not 0 <= record.rpm < math.inf:
        raise RecordError(f"`rpm` is {record.rpm}; it must be finite and not negative")
    if record.temperature is not None and not math.isfinite(record.temperature):
        raise RecordError(f"`temperature` is {record.temperature}; it must be finite")
    if record.load is not None and not math.isfinite(record.load):
        raise RecordError(f"`load` is {record.load}; it must be finite")
    return value_count
