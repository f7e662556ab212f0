"""The markers, peak table and cursor table of a scene, in the units that are shown."""

from collections.abc import Iterator

import msgspec
import numpy as np

from judder.reports.frequency_markers import FrequencyMarker
from judder.services.signals.cursor import CursorLine, SpectrumCursor, list_cursor_lines
from judder.services.signals.curves import apply_scale
from judder.services.signals.peaks import SpectralLine, SpectrumReader
from judder.services.signals.scene import PlottedWindow, SignalScene

_TABLE_ROW_COUNT = 6
_MAX_MATCH_COUNT = 2
_SNAP_PIXELS = 5


class LineReading(msgspec.Struct):
    """One line of one window. ``x`` and ``y`` are its coordinates in the chart."""

    x: float
    y: float
    frequency: float  # in Hz or CPM
    order: float | None
    amplitude: float
    is_tone: bool


class PeakRow(msgspec.Struct):
    reading: LineReading
    matches: list[str]  # the names of the forcing frequencies that it may be


class CursorRow(msgspec.Struct):
    label: str
    main: LineReading | None
    reference: LineReading | None
    change_db: float | None


class LabelledLine(msgspec.Struct):
    """A vertical line of the chart."""

    label: str
    x: float


class MarkerLine(LabelledLine):
    order: float
    cursor_x: float  # where the cursor goes when the marker is chosen
    amplitude: float  # of its tone, or 0; the lowest markers lose their labels first
    is_highlighted: bool


class SpectrumReadings(msgspec.Struct):
    markers: list[MarkerLine] = []
    cursor_lines: list[LabelledLine] = []
    peaks: list[PeakRow] = []
    cursor_rows: list[CursorRow] = []


class SceneReader:
    """Reads the spectra of a scene.

    Attributes:
        cursor_frequency: The cursor in Hz, after a click has snapped or a fault has placed it.
    """

    def __init__(self, scene: SignalScene) -> None:
        self._scene, reference = scene, scene.reference
        self._cursor = SpectrumCursor(
            _build_reader(scene.main), _build_reader(reference) if reference else None
        )
        self._tones = {marker: self._cursor.locate_marker(marker) for marker in scene.markers}
        self._fault_marker = max(
            (marker for marker in scene.markers if scene.options.fault in marker.faults),
            key=lambda marker: self._tones[marker].amplitude,
            default=None,
        )
        self.cursor_frequency = self._locate_cursor()

    def read_spectra(self) -> SpectrumReadings:
        scene, lines = self._scene, self._list_cursor_lines()
        readings = SpectrumReadings(
            [self._describe_marker(marker) for marker in scene.markers],
            [LabelledLine(line.label, line.frequency * scene.main.axis.scale) for line in lines],
        )
        if not scene.is_waterfall:
            readings.peaks = list(self._read_peaks())
            readings.cursor_rows = list(self._read_cursor(lines))
        return readings

    def _locate_cursor(self) -> float | None:
        scene = self._scene
        frequency = scene.frequency_axis.parse_position(scene.options.x)
        if scene.options.x is None and self._fault_marker:
            return self._tones[self._fault_marker].frequency
        if frequency and scene.options.snap:
            distance = _SNAP_PIXELS * (scene.high - scene.low) / scene.options.width
            shift = scene.get_shift(scene.reference or scene.main)
            return self._cursor.find_clicked_peak(frequency, distance, shift)
        return frequency

    def _list_cursor_lines(self) -> list[CursorLine]:
        if not self.cursor_frequency:
            return []
        scene = self._scene
        spacing = scene.frequency_axis.parse_position(scene.options.spacing)
        return list_cursor_lines(
            scene.options.cursor,
            self.cursor_frequency,
            spacing or scene.main.analyzer.speed.frequency,
        )

    def _describe_marker(self, marker: FrequencyMarker) -> MarkerLine:
        scale, tone = self._scene.main.axis.scale, self._tones[marker]
        return MarkerLine(
            label=marker.label,
            x=self._cursor.main.get_marker_frequency(marker) * scale,
            order=marker.order,
            cursor_x=tone.frequency * scale,
            amplitude=tone.amplitude,
            is_highlighted=marker is self._fault_marker,
        )

    def _read_peaks(self) -> Iterator[PeakRow]:
        scene, reader = self._scene, self._cursor.main
        for peak in reader.list_peaks(scene.low, scene.high, _TABLE_ROW_COUNT):
            matches = reader.match_markers(peak.frequency, scene.markers) if peak.is_tone else []
            labels = [match.label for match in matches[:_MAX_MATCH_COUNT]]
            yield PeakRow(self._convert_line(peak, scene.main), labels)

    def _read_cursor(self, lines: list[CursorLine]) -> Iterator[CursorRow]:
        scene = self._scene
        if scene.options.cursor == "harmonics":
            lines = lines[:_TABLE_ROW_COUNT]
        comparisons = self._cursor.read_lines(self.cursor_frequency or 0.0, lines)
        for line, comparison in zip(lines, comparisons, strict=True):
            main, reference = (
                self._convert_line(reading, window) if reading and window else None
                for reading, window in zip(comparison, (scene.main, scene.reference), strict=True)
            )
            if main or reference:
                yield CursorRow(line.label, main, reference, comparison.change_db)

    def _convert_line(self, line: SpectralLine, window: PlottedWindow) -> LineReading:
        units, shaft_frequency = self._scene.units, window.analyzer.speed.frequency
        amplitude = units.convert_value(line.amplitude, window.trace.unit)
        return LineReading(
            x=line.frequency * window.axis.scale,
            y=float(apply_scale(self._scene, np.array(amplitude))),
            frequency=units.convert_value(line.frequency, "Hz"),
            order=line.frequency / shaft_frequency if shaft_frequency else None,
            amplitude=amplitude,
            is_tone=line.is_tone,
        )


def _build_reader(window: PlottedWindow) -> SpectrumReader:
    return SpectrumReader(window.trace, window.analyzer.speed, window.analyzer.markers)
