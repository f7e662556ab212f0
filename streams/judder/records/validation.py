"""The checks that a sender runs, so that it learns of an error that a worker would find later."""

import time

import numpy as np

from judder.errors import RecordError
from judder.records.chunk import Chunk, Record
from judder.records.limits import MAX_CLOCK_LEAD
from judder.records.samples import check_finite, decode_amplitudes
from judder.records.spectrum import SpectrumRecord
from judder.records.times import format_time

_FLOAT32 = np.dtype("<f4")


def validate_record(record: Record) -> None:
    """Raise `RecordError` if the record is dated in the future, or has invalid values."""
    if record.time > time.time_ns() + MAX_CLOCK_LEAD:
        raise RecordError(
            f"`time` is {format_time(record.time)}, over 10 minutes in the future",
            "Check the clock.",
        )
    if isinstance(record, Chunk) and record.dtype == "f4":
        check_finite(np.frombuffer(record.samples, _FLOAT32))
    elif isinstance(record, SpectrumRecord):
        decode_amplitudes(record)
