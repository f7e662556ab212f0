"""How often a stream sends records: evenly, or in bursts with pauses between them."""

import msgspec

from judder.pipeline.compilation import jitable
from judder.records.times import MINUTE

GAP_COUNT = 7
_PAUSE_FACTOR = 20  # a gap of this many times the median gap is a pause
_MAX_BURST_LENGTH = 200


class Cadence(msgspec.Struct):
    """The typical gaps between the records of one stream, in ns."""

    last_time: int = 0  # of the newest record; 0 before the first
    gaps: list[int] = []  # the most recent ones
    median_gap: int | None = None
    count_since_pause: int = 0
    last_pause: tuple[int, int] = (0, 0)  # its length, and the record count of the burst before it
    burst_pause: int | None = None  # set once two consecutive bursts had similar lengths
    burst_length: int = 1
    # Derived from the fields above, because every record reads them several times.
    interval: int | None = None  # the longest gap that is typical
    time_per_record: int | None = None  # the time that one record represents
    has_short_bursts: bool = False  # each burst is one moment, and represents the pause after it

    def add_record(self, time: int) -> None:
        """Update the cadence with a record that is newer than `last_time`."""
        gap = time - self.last_time if self.last_time else 0
        if self.median_gap and gap > _PAUSE_FACTOR * self.median_gap:
            self._add_pause(gap)
        elif self.burst_pause and self.count_since_pause > 2 * self.burst_length:
            self.burst_pause, self.burst_length = None, 1
        if gap and len(self.gaps) < GAP_COUNT:
            self.gaps.insert(0, 0)  # `advance_cadence` drops the first element
        advance_cadence(self, time, gap)
        self.has_short_bursts = False
        if self.burst_pause:
            self.update_derived_fields()

    def update_derived_fields(self) -> None:
        pause, gap = self.burst_pause, self.median_gap
        self.interval = pause or gap
        self.has_short_bursts = pause is not None and self.burst_length * (gap or 0) < MINUTE
        self.time_per_record = (
            pause // self.burst_length if pause and self.has_short_bursts else gap
        )

    def _add_pause(self, gap: int) -> None:
        pause, length = self.last_pause
        count = self.count_since_pause
        if count <= _MAX_BURST_LENGTH and abs(count - length) <= length // 4:
            self.burst_pause, self.burst_length = min(gap, pause), count
        self.last_pause, self.count_since_pause = (gap, count), 0


@jitable
def advance_cadence(cadence: Cadence, time: int, gap: int) -> None:
    """Count a record that follows the previous one by `gap`, as if the stream had no bursts."""
    cadence.last_time = time
    cadence.count_since_pause += 1
    if gap:
        gaps = cadence.gaps
        for index in range(1, len(gaps)):
            gaps[index - 1] = gaps[index]
        gaps[-1] = gap
        if gap != cadence.median_gap:
            cadence.median_gap = sorted(gaps)[(len(gaps) - 1) // 2]
    cadence.interval = cadence.time_per_record = cadence.median_gap
