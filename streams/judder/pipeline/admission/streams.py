"""The streams of one sensor: the kinds of record that it sends, each at its own rate.

Each stream has its own time order, so a waveform may have the time of some overall values, or
arrive after newer ones. Some vendors send each quantity in a message of its own.
"""

import msgspec

from judder.pipeline.admission.cadence import Cadence
from judder.pipeline.policy import Policy
from judder.records.overall_values import OverallValues
from judder.records.silence import compute_silence_deadline
from judder.records.times import SECOND

WAVEFORM = "waveform"
# A record of overall values belongs to the first of these streams whose quantity it has.
LEVEL_UNITS = {
    "rms": "g",
    "peak": "g peak",
    "velocity_rms": "mm/s",
    "displacement_pp": "um p-p",
    "envelope": "gE",
}
_PROCESS_STREAMS = ("battery", "rpm", "load")  # these say nothing about health
_STREAMS_WITHOUT_VIBRATION = ("temperature", *_PROCESS_STREAMS)


def get_stream(record: OverallValues) -> str:
    names = (*LEVEL_UNITS, *_STREAMS_WITHOUT_VIBRATION)
    return next(name for name in names if getattr(record, name) is not None)


def is_overdue(cadence: Cadence, time: int) -> bool:
    """Return whether a stream with this `cadence` counts as silent at `time`."""
    interval = cadence.interval and cadence.interval / SECOND
    return compute_silence_deadline(cadence.last_time, interval) < time


class Battery(msgspec.Struct, gc=False):
    """The charge of a wireless sensor."""

    level: float | None = None  # %
    low_since: int | None = None

    def add_reading(self, level: float, time: int, policy: Policy) -> None:
        """Update the state. A change takes two readings, because a gauge dips in the cold."""
        last_two = level, 100.0 if self.level is None else self.level
        if max(last_two) < policy.low_battery:
            self.low_since = self.low_since or time
        elif min(last_two) >= policy.restored_battery:
            self.low_since = None
        self.level = level


class Streams(msgspec.Struct):
    """The streams of a sensor that has sent spectra or overall values.

    The leading stream is the most frequent one. Its cadence is stored as the sensor's, and decides
    when the sensor is silent.
    """

    leading: str = WAVEFORM
    cadences: dict[str, Cadence] = {}  # of the other streams
    evaluated: dict[str, bool] = {}  # whether each one's newest running record had a baseline
    battery: Battery = msgspec.field(default_factory=Battery)

    def get_cadence(self, stream: str, leading_cadence: Cadence) -> Cadence:
        if stream == self.leading:
            return leading_cadence
        return self.cadences.get(stream) or Cadence()

    def select_leading(self, stream: str, cadence: Cadence, leading_cadence: Cadence) -> Cadence:
        """Store the `cadence` of `stream` after a record, and return the cadence that now leads."""
        if stream == self.leading:
            return leading_cadence
        has_leader = leading_cadence.last_time > 0
        is_faster = cadence.interval and 2 * cadence.interval < (leading_cadence.interval or 2**63)
        if has_leader and not (is_faster or is_overdue(leading_cadence, cadence.last_time)):
            self.cadences[stream] = cadence
            return leading_cadence
        self.cadences.pop(stream, None)
        if has_leader:
            self.cadences[self.leading] = leading_cadence
        self.leading = stream
        return cadence

    def get_vibration_cadences(self, leading_cadence: Cadence) -> dict[str, Cadence]:
        """Return the cadence of each stream that carries a vibration level."""
        return {
            stream: cadence
            for stream, cadence in (self.cadences | {self.leading: leading_cadence}).items()
            if stream not in _STREAMS_WITHOUT_VIBRATION and cadence.last_time
        }

    @property
    def has_condition(self) -> bool:
        """Whether any stream says something about health."""
        return any(stream not in _PROCESS_STREAMS for stream in (self.leading, *self.cadences))
