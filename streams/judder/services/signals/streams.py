"""The kinds of record that one sensor sends: waveforms, and spectra of several units and ranges."""

from collections.abc import Sequence
from typing import NamedTuple

from judder.records.display_units import DisplayUnits
from judder.records.times import DAY
from judder.services.window_analysis import UNIT_BY_QUANTITY
from judder.storage.influx.archive import ArchivedWindow

WAVEFORM_STREAM = "waveform"  # names the stream None in a URL


class SensorStream(NamedTuple):
    name: str  # `WAVEFORM_STREAM`, or a `SpectrumRecord.stream` such as `spectrum mm/s 1024`
    windows: list[ArchivedWindow]  # the oldest first

    @property
    def has_waveforms(self) -> bool:
        return self.name == WAVEFORM_STREAM

    def format_title(self, units: DisplayUnits) -> str:
        if self.has_waveforms:
            return "Waveforms"
        _, unit, octave = self.name.split()
        max_frequency = float(f"{units.convert_value(float(octave), 'Hz'):.1g}")
        extent = f"{max_frequency:,.0f} {units.get_label('Hz')}"
        return f"Spectra in {units.get_label(unit)} to about {extent}"


def list_streams(windows: Sequence[ArchivedWindow]) -> list[SensorStream]:
    """Group one sensor's windows, with the waveforms first."""
    return [
        SensorStream(name or WAVEFORM_STREAM, [item for item in windows if item.stream == name])
        for name in sorted({window.stream for window in windows}, key=lambda name: name or "")
    ]


def select_stream(
    streams: Sequence[SensorStream], name: str | None, at: int, quantity: str | None
) -> SensorStream | None:
    """Return the stream ``name``, or else the best of those that were sent around the time ``at``.

    Waveforms give every view. Otherwise a spectrum that is already in ``quantity`` is preferred.
    """
    if named := next((stream for stream in streams if stream.name == name), None):
        return named
    distances = [min(abs(window.time - at) for window in stream.windows) for stream in streams]
    nearby = [
        stream
        for stream, distance in zip(streams, distances, strict=True)
        if distance <= min(distances) + DAY  # each stream has a daily window in the archive
    ]
    unit = UNIT_BY_QUANTITY.get(quantity or "velocity")
    return max(
        nearby, key=lambda stream: (stream.has_waveforms, unit in stream.name.split()), default=None
    )
