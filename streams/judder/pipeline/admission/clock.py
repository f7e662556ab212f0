"""Detection of a wrong sensor clock, by comparing chunk times with their Kafka append times.

A backlog, a published recording and a resent rejected record all arrive faster than they were
sampled. Only a wrong clock gives old times that advance at the same rate as their arrival times.
All times are in ns.
"""

import msgspec

from judder.pipeline.compilation import jitable
from judder.records.times import MINUTE, SECOND, format_duration

_MIN_WRONG_OFFSET = 5 * MINUTE  # a wireless sensor's chunk can take minutes to arrive
_MAX_CORRECT_OFFSET = 2 * MINUTE  # below this, a wrong clock counts as correct again
_MAX_IGNORED_STEP = MINUTE  # after a smaller step back, the clock is left to catch up
# A constant delay is confirmed by three uploads over the first span, or by two over the second.
_MIN_SPAN, _MIN_SPAN_OF_TWO = 15 * SECOND, 10 * MINUTE
_BASE_JITTER, _MAX_EXTRA_JITTER = 2 * SECOND, 30 * SECOND


class UploadDelay(msgspec.Struct, gc=False, omit_defaults=True):
    """A sequence of uploads that all arrived with about the same delay."""

    first_arrival_time: int = 0
    first_delay: int = 0
    min_delay: int = 0
    last_chunk_time: int = 0
    last_arrival_time: int = 0
    upload_count: int = 0  # the other fields have no meaning while this is 0
    # The largest gap between the chunks of one upload. Its newest chunk may be this old.
    batch_gap: int = 0


class SensorClock(msgspec.Struct, gc=False):
    """The estimated error of one sensor's clock. An offset is positive if the clock is behind."""

    last_chunk_time: int = 0  # of the newest live chunk, without `shift`
    last_arrival_time: int = 0  # of that chunk
    shift: int | None = None  # added to chunk times since the clock was set back
    offset: int = 0  # once it is confirmed
    unconfirmed_offset: int = 0  # the delay of the newest chunk, unless it was part of a backlog
    offset_since: int = 0  # the arrival time of the first chunk with either offset, or 0
    live_delay: UploadDelay = msgspec.field(default_factory=UploadDelay)
    late_delay: UploadDelay | None = None  # of the late chunks since the newest live one

    @property
    def row_offset(self) -> int:
        """The offset that remains in the times of the sensor's rows."""
        return self.offset if self.shift is None else 0

    @property
    def possible_lag(self) -> int:
        """`row_offset`, or else a positive offset that is not confirmed yet."""
        return self.row_offset or (max(self.unconfirmed_offset, 0) if self.shift is None else 0)

    @property
    def note(self) -> str:
        """The note for a row whose time includes `shift`."""
        shift = format_duration(max(self.shift or 0, 0))
        return f"the gateway's clock was set back, so {shift} are added to the chunk's time"

    def assign_row_time(
        self, time: int, delay: int, arrival_time: int, last_row_time: int, interval: int
    ) -> int:
        """Return the row time of a chunk. The chunk is live if that is after `last_row_time`.

        A row keeps its chunk's `time`, unless the clock was set back. It would then fall among the
        existing rows or overwrite one, so it is shifted to about its `arrival_time`. `delay` is
        from `compute_delay`, and `interval` is the sensor's typical time between chunks.
        """
        if time > last_row_time:
            self.shift, row_time = None, time
        elif time == self.last_chunk_time and self.shift is not None:
            return last_row_time
        elif (
            self.shift is not None
            and time > self.last_chunk_time
            and delay > self.shift - _MAX_IGNORED_STEP
        ):
            self.shift = min(self.shift, delay)
            # A clock that was ahead has left rows in the future. Row times then advance at half
            # speed, until the shifted time catches up with them.
            min_row_time = last_row_time + (time - self.last_chunk_time) // 2 + 1
            row_time = max(time + self.shift, min_row_time)
        else:
            run = self.late_delay = self.late_delay or UploadDelay()
            is_confirmed = _add_upload(run, time, arrival_time, delay)
            is_overdue = 2 * (arrival_time - self.last_arrival_time) > 3 * interval
            if not (is_confirmed and is_overdue and last_row_time - time > _MAX_IGNORED_STEP):
                return time
            self.shift = run.min_delay
            row_time = max(time + self.shift, last_row_time + interval // 2 + 1)
        add_live_chunk(self, time, arrival_time, delay, self.shift or 0)
        self.late_delay = None
        return row_time


@jitable
def compute_delay(time: int, arrival_time: int, sample_count: int, rate: float) -> int:
    """Return the time from a record's last sample until its arrival."""
    return arrival_time - time - (round(sample_count / rate * SECOND) if rate else 0)


@jitable
def add_live_chunk(
    clock: SensorClock, time: int, arrival_time: int, delay: int, shift: int
) -> None:
    """Update the offset of `clock` with a chunk that arrived `delay` after its last sample."""
    run = clock.live_delay
    if shift > _MAX_IGNORED_STEP:
        clock.offset = shift
    elif abs(delay) < _MAX_CORRECT_OFFSET:
        clock.offset = clock.unconfirmed_offset = run.upload_count = 0
    else:
        is_backlog = (
            2 * (arrival_time - clock.last_arrival_time) < time - clock.last_chunk_time
            or clock.last_arrival_time == 0
        )
        clock.unconfirmed_offset = 0 if is_backlog else delay
        if _add_upload(run, time, arrival_time, delay):
            if abs(run.min_delay) - run.batch_gap >= _MIN_WRONG_OFFSET or clock.offset:
                clock.offset = run.min_delay
            run.upload_count = 0
    has_offset = clock.offset or clock.unconfirmed_offset
    clock.offset_since = (clock.offset_since or arrival_time) if has_offset else 0
    clock.last_chunk_time, clock.last_arrival_time = time, arrival_time


@jitable
def _add_upload(run: UploadDelay, time: int, arrival_time: int, delay: int) -> bool:
    """Add a chunk to `run` if its delay matches, or else restart `run` with it.

    Return whether the delay has been constant for long enough to rule out a backlog.
    """
    gap = time - run.last_chunk_time
    tolerance = (
        _BASE_JITTER
        + min(gap // 2, _MAX_EXTRA_JITTER)
        + (arrival_time - run.first_arrival_time) // 20
    )
    is_same_upload = 10 * (arrival_time - run.last_arrival_time) < gap
    if (
        run.upload_count
        and gap > 0
        and (is_same_upload or abs(delay - run.first_delay) <= tolerance)
    ):
        run.min_delay = min(run.min_delay, delay)
        if is_same_upload:
            run.batch_gap = max(run.batch_gap, gap)
        else:
            run.upload_count, run.last_arrival_time = run.upload_count + 1, arrival_time
    else:
        run.first_arrival_time = run.last_arrival_time = arrival_time
        run.first_delay = run.min_delay = delay
        run.upload_count, run.batch_gap = 1, 0
    run.last_chunk_time = time
    min_span = _MIN_SPAN if run.upload_count >= 3 else _MIN_SPAN_OF_TWO
    return run.upload_count > 1 and run.last_arrival_time - run.first_arrival_time >= min_span
