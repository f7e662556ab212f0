"""Reading one spectrum: its peaks, and the forcing frequencies that they match. All are in Hz."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from judder.pipeline.extract.quantities import compute_amplitude_gains
from judder.reports.frequency_markers import FrequencyMarker
from judder.services.window_analysis import MIN_TONE_PROMINENCE, SignalTrace, SpeedEstimate
from judder_models.features.peaks import POSITION, PROMINENCE, find_tones

# Relative tolerances for matching a peak. Slip moves a fault frequency off its geometric value.
SYNCHRONOUS_TOLERANCE = 0.002
_SLIP_TOLERANCE = 0.015
_FLOOR_HALF_WIDTH = 20  # lines


class SpectralLine(NamedTuple):
    """A reading of a spectrum."""

    frequency: float
    amplitude: float  # RMS
    is_tone: bool  # whether it is a peak above the noise floor


class MarkerMatch(NamedTuple):
    """A harmonic of a forcing frequency."""

    marker: FrequencyMarker
    harmonic: int

    @property
    def label(self) -> str:
        """Its name, such as `motor 3×` or `2 × BPFO`."""
        label = self.marker.label
        if label.split()[-1] == "1×":
            return f"{label.removesuffix('1×')}{self.harmonic}×"
        return label if self.harmonic == 1 else f"{self.harmonic} × {label}"


def get_marker_tolerance(marker: FrequencyMarker) -> float:
    """Return the relative distance from ``marker`` within which a peak matches it."""
    can_slip = marker.is_bearing_defect or marker.kind == "belt"
    return marker.tolerance + (_SLIP_TOLERANCE if can_slip else SYNCHRONOUS_TOLERANCE)


class SpectrumReader:
    """The peaks of a spectrum, corrected for their offset from the lines of the Hann window."""

    def __init__(
        self, trace: SignalTrace, speed: SpeedEstimate, markers: Sequence[FrequencyMarker]
    ) -> None:
        self.trace, self.speed, self.markers = trace, speed, markers
        # An integration skews a peak's shape, so peaks are measured before it and then converted.
        original = trace.original or trace
        values = original.values
        power = np.square(values / (values.max() or 1.0), dtype=np.float32)
        peaks = find_tones(power, trace.cutoff / trace.step, float(len(power)), 0.0)
        positions = peaks[:, POSITION]
        indices = positions.astype(int)
        indices += values[indices + 1] > values[indices]
        offsets = np.clip(positions - indices, -0.5, 0.5)
        self._frequencies = positions * trace.step
        self._amplitudes = values[indices] * (1 - offsets**2) / np.sinc(offsets)
        if trace.original:
            unit, target_unit = (item.unit.split()[0] for item in (original, trace))
            self._amplitudes *= compute_amplitude_gains(unit, target_unit, self._frequencies)
        self._is_tone = peaks[:, PROMINENCE] >= MIN_TONE_PROMINENCE

    def list_peaks(self, low: float, high: float, max_count: int) -> list[SpectralLine]:
        """Return the highest local maxima from ``low`` to ``high``, the highest first."""
        indices = np.arange(*self._find_index_range(low, high))
        order = np.argsort(-self._amplitudes[indices])[:max_count]
        return [self._get_peak(index) for index in indices[order]]

    def list_tones(self, frequency: float, tolerance: float) -> list[SpectralLine]:
        """Return the tones within the relative ``tolerance`` of ``frequency``, nearest first."""
        distance = tolerance * frequency + self.trace.step / 2
        start, stop = self._find_index_range(frequency - distance, frequency + distance)
        tones = (self._get_peak(index) for index in range(start, stop) if self._is_tone[index])
        return sorted(tones, key=lambda tone: abs(tone.frequency - frequency))

    def find_tone(self, frequency: float) -> SpectralLine | None:
        """Return the tone at ``frequency``, if there is one."""
        return next(iter(self.list_tones(frequency, SYNCHRONOUS_TOLERANCE)), None)

    def read_level(self, frequency: float) -> SpectralLine | None:
        """Return the level at ``frequency``, or None if the spectrum does not cover it.

        It is at least the noise floor, since a random dip would exaggerate a change.
        """
        values, step = self.trace.values, self.trace.step
        if not self.trace.cutoff <= frequency <= self.trace.end:
            return None
        index = int(frequency / step)
        floor = np.median(values[max(index - _FLOOR_HALF_WIDTH, 0) : index + _FLOOR_HALF_WIDTH])
        peaks = self.list_peaks(frequency - step / 2, frequency + step / 2, 1)
        level = peaks[0].amplitude if peaks else values[index : index + 2].max()
        return SpectralLine(frequency, float(max(level, floor)), bool(peaks and peaks[0].is_tone))

    def get_marker_frequency(self, marker: FrequencyMarker) -> float:
        return marker.order * (self.speed.frequency or 0.0)

    def match_markers(
        self, frequency: float, markers: Sequence[FrequencyMarker]
    ) -> list[MarkerMatch]:
        """Return the harmonics of ``markers`` at ``frequency``, the most likely first.

        A harmonic whose fundamental is a tone excludes those whose fundamental is not.
        """
        candidates = []
        for marker in markers:
            fundamental = self.get_marker_frequency(marker)
            harmonic = round(frequency / fundamental) if fundamental > 0 else 0
            error = abs(frequency - harmonic * fundamental)
            tolerance = max(self.trace.step / 2, get_marker_tolerance(marker) * frequency)
            max_harmonic = 12 if marker.order == 1 else 2 if marker.order < 1 else 5
            if 1 <= harmonic <= max_harmonic and error <= tolerance:
                candidates.append((harmonic + error / tolerance, MarkerMatch(marker, harmonic)))
        matches = [match for _, match in sorted(candidates, key=lambda item: item[0])]
        return [match for match in matches if self.find_tone(frequency / match.harmonic)] or matches

    def _find_index_range(self, low: float, high: float) -> tuple[int, int]:
        start, stop = np.searchsorted(self._frequencies, [low, high]).tolist()
        return start, stop

    def _get_peak(self, index: int) -> SpectralLine:
        return SpectralLine(
            float(self._frequencies[index]),
            float(self._amplitudes[index]),
            bool(self._is_tone[index]),
        )
