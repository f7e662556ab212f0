"""The spectrum that a sensor or a route collector computes itself, in place of a waveform.

This module imports no numerics.
"""

import math

import msgspec

from judder.errors import RecordError
from judder.records import limits
from judder.records.signal_fields import BYTES_PER_SAMPLE, check_signal_fields
from judder.records.units import UNITS

HANN_BANDWIDTH = 1.5  # lines; the squares of a tone's lines sum to this times its mean square
# The factor from each scaling of a sinusoid's amplitude to its RMS.
RMS_FACTORS = {"rms": 1.0, "peak": math.sqrt(1 / 2), "peak-to-peak": math.sqrt(1 / 8)}


class SpectrumRecord(msgspec.Struct, frozen=True, gc=False):
    """One spectrum of one sensor: RMS amplitudes from 0 Hz, under a Hann window.

    The constructor raises `RecordError` for an invalid field. It does not inspect the amplitudes;
    `decode_amplitudes` does.
    """

    machine: str
    sensor: str
    time: int  # ns since 1970
    frequency_resolution: float  # Hz between lines
    unit: str  # a key of `UNITS`
    spectrum: bytes | memoryview  # encoded as `Chunk.samples`
    dtype: str = "f4"
    scale: float = 1.0  # amplitude in `unit` = line × scale
    rpm: float | None = None  # measured shaft speed
    regime: str | None = None
    temperature: float | None = None  # °C
    load: float | None = None
    min_frequency: float | None = None  # Hz; the lines below it were not measured
    ignored_keys: tuple[str, ...] = ()  # set by `decode_record`, and never encoded

    def __post_init__(self) -> None:
        line_count = check_signal_fields(self, "spectrum", len(self.spectrum))
        if not limits.MIN_LINES <= line_count <= limits.MAX_LINES:
            raise RecordError(
                f"`spectrum` has {line_count:,} lines; it must have "
                f"{limits.MIN_LINES} to {limits.MAX_LINES:,}"
            )
        if not limits.MIN_RATE <= self.rate <= limits.MAX_RATE:
            raise RecordError(
                f"`frequency_resolution` is {self.frequency_resolution}; the last line must lie "
                f"at {limits.MIN_RATE / 2} to {limits.MAX_RATE / 2:,.0f} Hz"
            )
        if self.scale < 0:
            raise RecordError(f"`scale` is {self.scale}; that of a spectrum must be positive")
        if self.min_frequency is not None and not 0 <= self.min_frequency < self.max_frequency:
            raise RecordError(
                f"`min_frequency` is {self.min_frequency}; it must be from 0 to below the last "
                f"line, {self.max_frequency:g} Hz"
            )

    @property
    def line_count(self) -> int:
        return len(self.spectrum) // BYTES_PER_SAMPLE[self.dtype]

    @property
    def max_frequency(self) -> float:
        """The frequency of the last line, in Hz."""
        return (self.line_count - 1) * self.frequency_resolution

    @property
    def rate(self) -> float:
        """The sample rate of a chunk whose spectrum has the same lines."""
        return 2.0 * self.max_frequency

    @property
    def length(self) -> int:
        """The sample count of a chunk whose spectrum has the same lines."""
        return 2 * (self.line_count - 1)

    @property
    def pulses(self) -> None:
        """The counterpart of `Chunk.pulses`."""
        return None

    @property
    def stream(self) -> str:
        """The unit and the octave of `max_frequency`, such as `spectrum mm/s 1024`.

        A route often takes several spectra of a point at one time, which differ in these.
        """
        return f"spectrum {UNITS[self.unit][0]} {2 ** round(math.log2(self.max_frequency))}"


def format_series_name(sensor: str, stream: str | None) -> str:
    """Name a sensor's waveforms, or with a `stream` those of its spectra."""
    return f"{sensor} ({stream})" if stream else sensor
