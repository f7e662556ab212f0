"""Splitting of a continuous signal, which arrives in blocks of any length, into dated windows."""

import logging
from collections.abc import Callable
from time import time_ns

import numpy as np
from numpy.typing import ArrayLike

from judder.errors import JudderError, RecordError
from judder.records import limits
from judder.records.samples import SampleArray, to_signal
from judder.records.times import MINUTE, SECOND, TimeLike, format_time, to_nanoseconds

log = logging.getLogger("judder.gateway")

# A block without a time follows a gap if the sample count lags the system clock by more than this.
_MAX_CLOCK_LAG = 5 * SECOND
# The relative rate at which a sample count that leads the clock is slowed. No crystal drifts more.
_SLEW_RATE = 1e-3


def to_pulses(pulses: ArrayLike) -> tuple[float, ...]:
    """Convert a flat list of tachometer pulse times to a tuple, or raise `RecordError`."""
    try:
        return tuple(float(pulse) for pulse in np.asarray(pulses, float))
    except TypeError, ValueError:
        raise RecordError(
            "`pulses` is not a flat list of numbers", "Give seconds after the first sample."
        ) from None


class Feed:
    """The continuous signal of one sensor, created by `Gateway.feed`. Not thread-safe.

    No window spans a gap, or a change of regime or cut: the incomplete window is dropped.

    Attributes:
        dropped: The number of samples in dropped windows and in windows that were not accepted.
    """

    def __init__(self, name: str, send: Callable[..., None], rate: float, window: int) -> None:
        if not limits.MIN_SAMPLES <= window <= limits.MAX_SAMPLES:
            raise RecordError(
                f"`window` is {window}; it must be "
                f"{limits.MIN_SAMPLES} to {limits.MAX_SAMPLES:,} samples"
            )
        self.dropped = 0
        self._name = name
        self._send = send
        self._rate = rate
        self._window_length = window
        # The incomplete window.
        self._buffer: list[SampleArray] = []
        self._buffer_length = 0
        self._buffer_time = 0
        self._buffer_pulses: list[float] = []  # in seconds after the first buffered sample
        self._regime_and_cut: tuple[str | None, str | None] = None, None
        # Samples are dated by counting them from an anchor sample, whose time is known.
        self._anchor_time: int | None = None
        self._samples_since_anchor = 0
        self._last_block_length = 0
        self._is_live = True  # False for a signal from the past, which ignores the system clock

    def write(
        self,
        samples: ArrayLike,
        *,
        time: TimeLike | None = None,
        rpm: float | None = None,
        regime: str | None = None,
        temperature: float | None = None,
        load: float | None = None,
        pulses: ArrayLike = (),
        cut: str | None = None,
    ) -> None:
        """Add a block whose first sample was taken at `time`, and send each completed window.

        Without `time`, the block follows the previous one, and the first block ends now. `pulses`
        are the tachometer's, in seconds after the block's first sample. If a window is not
        accepted, the others are still sent, and the first error is raised at the end.
        """
        block = to_signal(samples)
        if not len(block):
            return
        is_after_gap = self._update_anchor(len(block), time)
        if is_after_gap or (regime, cut) != self._regime_and_cut:
            self.dropped += self._buffer_length
            self._buffer, self._buffer_length, self._buffer_pulses = [], 0, []
            self._regime_and_cut = regime, cut
        block_offset = self._buffer_length / self._rate
        self._buffer_pulses += [block_offset + pulse for pulse in to_pulses(pulses)]
        errors = []
        while len(block):
            block = self._fill_buffer(block)
            if self._buffer_length < self._window_length:
                break
            window, window_pulses = self._take_window()
            try:
                self._send(
                    window,
                    time=self._buffer_time,
                    rpm=rpm,
                    regime=regime,
                    cut=cut,
                    temperature=temperature,
                    load=load,
                    pulses=window_pulses,
                )
            except JudderError as error:
                self.dropped += self._window_length
                errors.append(error)
        if errors:
            raise errors[0]

    def _fill_buffer(self, block: SampleArray) -> SampleArray:
        """Buffer as much of `block` as fits into the current window, and return the remainder."""
        if not self._buffer:
            self._buffer_time = self._compute_next_sample_time()
        head, remainder = np.split(block, [self._window_length - self._buffer_length])
        self._buffer.append(head.copy())  # drivers reuse their buffers
        self._buffer_length += len(head)
        self._samples_since_anchor += len(head)
        return remainder

    def _take_window(self) -> tuple[SampleArray, list[float]]:
        """Empty the full buffer, and return its samples and the pulses within them."""
        window, self._buffer, self._buffer_length = np.concatenate(self._buffer), [], 0
        seconds, pulses = self._window_length / self._rate, self._buffer_pulses
        self._buffer_pulses = [pulse - seconds for pulse in pulses if pulse >= seconds]
        return window, [pulse for pulse in pulses if pulse < seconds]

    def _update_anchor(self, block_length: int, time: TimeLike | None) -> bool:
        """Date the next block, and return whether a gap separates it from the previous block."""
        start_by_clock = time_ns() - self._compute_duration(block_length)
        start = start_by_clock if time is None else to_nanoseconds(time)
        jump = 0 if self._anchor_time is None else start - self._compute_next_sample_time()
        if time is None:
            is_gap = self._is_live and jump > _MAX_CLOCK_LAG
        else:
            self._is_live = abs(start_by_clock - start) < _MAX_CLOCK_LAG
            # A lost block is a gap. A jump of up to half a block is timestamp jitter.
            shortest_length = min(block_length, self._last_block_length, self._window_length)
            is_gap = abs(jump) > self._compute_duration(shortest_length) / 2
        if is_gap:
            log.warning("%s jumps by %.3f s at %s.", self._name, jump / SECOND, format_time(start))
        if self._anchor_time is None or is_gap or time is not None:
            self._anchor_time, self._samples_since_anchor = start, 0
        elif self._is_live and jump < -MINUTE:
            # Without this, the times of a converter with a fast clock would drift into the future.
            duration = self._compute_duration(min(block_length, self._window_length))
            self._anchor_time -= round(duration * _SLEW_RATE)
        self._last_block_length = block_length
        return is_gap

    def _compute_next_sample_time(self) -> int:
        return (self._anchor_time or 0) + self._compute_duration(self._samples_since_anchor)

    def _compute_duration(self, sample_count: int) -> int:
        return round(sample_count * SECOND / self._rate)
