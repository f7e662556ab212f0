"""The cursor: where it snaps to, and what it reads in a spectrum and its reference.

The two windows may differ in speed, so the same line has another frequency in each. The cursor's
frequency, in Hz, is always that in the main window.
"""

import math
from typing import Literal, NamedTuple

from judder.reports.frequency_markers import FrequencyMarker
from judder.services.signals.peaks import (
    SYNCHRONOUS_TOLERANCE,
    SpectralLine,
    SpectrumReader,
    get_marker_tolerance,
)

_HARMONIC_COUNT = 12
_SIDEBANDS_PER_SIDE = 4


class CursorLine(NamedTuple):
    label: str
    frequency: float


class LineComparison(NamedTuple):
    """One line in both windows. A reading is None outside its spectrum's range."""

    main: SpectralLine | None
    reference: SpectralLine | None

    @property
    def change_db(self) -> float | None:
        """The main window's level relative to the reference's."""
        if self.main and self.reference and self.main.amplitude and self.reference.amplitude:
            return 20 * math.log10(self.main.amplitude / self.reference.amplitude)
        return None


class _LineMapping(NamedTuple):
    """How a line's frequency in one window gives that in the other."""

    ratio: float
    tolerance: float  # relative
    is_known: bool  # whether the plant file names the line; another one may be fixed in Hz


def list_cursor_lines(
    cursor_type: Literal["harmonics", "sidebands"], frequency: float, spacing: float | None
) -> list[CursorLine]:
    if cursor_type == "harmonics":
        numbers = range(1, _HARMONIC_COUNT + 1)
        return [CursorLine(f"H{number}", number * frequency) for number in numbers]
    offsets = range(-_SIDEBANDS_PER_SIDE, _SIDEBANDS_PER_SIDE + 1) if spacing else [0]
    lines = (
        CursorLine(
            f"{offset:+d}".replace("-", "−") if offset else "centre",
            frequency + offset * (spacing or 0.0),
        )
        for offset in offsets
    )
    return [line for line in lines if line.frequency > 0]


class SpectrumCursor:
    """Locates and reads lines in the ``main`` spectrum and an optional ``reference``."""

    def __init__(self, main: SpectrumReader, reference: SpectrumReader | None = None) -> None:
        self.main, self.reference = main, reference

    def find_clicked_peak(self, frequency: float, distance: float, reference_shift: float) -> float:
        """Return the cursor for the highest peak of either window within ``distance`` of a click.

        The reference is drawn with its frequency ``frequency * reference_shift`` at the click.
        """
        distance = max(distance, self.main.trace.step)
        low, high = frequency - distance, frequency + distance
        peaks = self.main.list_peaks(low, high, 1)
        if self.reference:
            for peak in self.reference.list_peaks(low * reference_shift, high * reference_shift, 1):
                if peak.is_tone or not peaks:
                    marker = _find_marker(self.reference, peak.frequency)
                    ratio = self._get_mapping(marker).ratio
                    peaks.append(peak._replace(frequency=peak.frequency / ratio))
        return max(peaks, key=lambda peak: peak.amplitude).frequency if peaks else frequency

    def locate_marker(self, marker: FrequencyMarker) -> SpectralLine:
        """Return the highest tone at ``marker`` in either window, or else its nominal frequency."""
        frequency, tolerance = self.main.get_marker_frequency(marker), get_marker_tolerance(marker)
        tones = self.main.list_tones(frequency, tolerance + self.main.speed.tolerance)
        if self.reference:
            mapping = self._get_mapping(marker)
            tones += [
                tone._replace(frequency=tone.frequency / mapping.ratio)
                for tone in self.reference.list_tones(frequency * mapping.ratio, mapping.tolerance)
            ]
        nominal = SpectralLine(frequency, 0.0, False)
        return max(tones, key=lambda tone: tone.amplitude, default=nominal)

    def read_lines(self, cursor_frequency: float, lines: list[CursorLine]) -> list[LineComparison]:
        """Read each of the cursor's ``lines``, in each window at that window's own speed."""
        mapping = self._get_mapping(_find_marker(self.main, cursor_frequency))
        return [self._read_line(line.frequency, mapping) for line in lines]

    def _read_line(self, frequency: float, mapping: _LineMapping) -> LineComparison:
        main, reference = self.main, self.reference
        tone = main.find_tone(frequency)
        if reference is None:
            return LineComparison(tone or main.read_level(frequency), None)
        reference_frequency = (tone.frequency if tone else frequency) * mapping.ratio
        reference_tone = reference.find_tone(reference_frequency)
        if tone and not reference_tone:
            reference_tone = _find_counterpart(tone, main, reference, mapping)
        elif reference_tone and not tone:
            inverse = mapping._replace(ratio=1 / mapping.ratio)
            tone = _find_counterpart(reference_tone, reference, main, inverse)
        return LineComparison(
            tone or main.read_level(frequency),
            reference_tone or reference.read_level(reference_frequency),
        )

    def _get_mapping(self, marker: FrequencyMarker | None) -> _LineMapping:
        """Return the mapping of the line ``marker``, or for None of one that follows the speed."""
        main, reference = self.main, self.reference or self.main
        tolerance = get_marker_tolerance(marker) if marker else SYNCHRONOUS_TOLERANCE
        tolerance += max(main.speed.tolerance, reference.speed.tolerance)
        if not (main.speed.rpm and reference.speed.rpm):
            return _LineMapping(1.0, tolerance, False)
        # A marker that is fixed in Hz, such as twice the line frequency, has two different orders.
        for in_main, in_reference in zip(main.markers, reference.markers, strict=False):
            if marker in (in_main, in_reference):
                ratio = reference.get_marker_frequency(in_reference)
                ratio /= main.get_marker_frequency(in_main)
                return _LineMapping(ratio, tolerance, True)
        return _LineMapping(reference.speed.rpm / main.speed.rpm, tolerance, False)


def _find_marker(reader: SpectrumReader, frequency: float) -> FrequencyMarker | None:
    matches = reader.match_markers(frequency, reader.markers)
    return matches[0].marker if matches else None


def _find_counterpart(
    tone: SpectralLine, source: SpectrumReader, target: SpectrumReader, mapping: _LineMapping
) -> SpectralLine | None:
    """Find a tone of ``source`` in ``target``, where it is not at the same order.

    It may have slipped, or not follow the speed at all, like mains hum. A candidate that is the
    counterpart of another tone is skipped.
    """
    candidates = [] if mapping.is_known else target.list_tones(tone.frequency, 0.0)
    candidates += target.list_tones(tone.frequency * mapping.ratio, mapping.tolerance)
    return next(
        (
            candidate
            for candidate in candidates
            if source.find_tone(candidate.frequency / mapping.ratio) in (None, tone)
        ),
        None,
    )
