"""Compares one channel of a good recording with the same channel of a suspect recording."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from judder.errors import InputError
from judder.pipeline.extract.quantities import convert_displacement_power
from judder.pipeline.extract.samples import get_line_power
from judder.recordings import Signal
from judder.records.limits import MIN_LINES
from judder.records.units import DISPLACEMENT_UNIT, MM_S2_PER_G, VIBRATION_UNITS
from judder.reports.html.signal_charts import PowerSpectrum
from judder.text import format_number
from judder_models.arrays import FloatArray
from judder_models.features import levels, spectra
from judder_models.features.changes import (
    PowerChange,
    assume_steady_tones,
    compute_band_changes,
    compute_power_change,
    compute_tone_changes,
)

_MAX_LISTED_CHANGES = 5  # for bands, and again for tones
_MIN_SEGMENT_COUNT = 4  # without the overlapping segments
_FINEST_RESOLUTION_HZ = 2.0
# If the sample rates differ, only this fraction of the common frequency range is compared, because
# the anti-alias filter attenuates the top of the slower recording's spectrum.
_COMMON_BANDWIDTH_FRACTION = 0.8


class QuantityChange(NamedTuple):
    """The change of one level, band or tone, formatted as a table row."""

    name: str
    good: str  # the value in the good recording, with its unit
    suspect: str
    decibels: float
    is_significant: bool

    @property
    def change(self) -> str:
        """The change in dB, or as a factor for kurtosis, which is not a level."""
        if self.name == "kurtosis":
            return f"×{10 ** (self.decibels / 20):.2f}"
        # Adding 0 turns -0.0 into 0.0.
        return f"{round(self.decibels, 1) + 0:+.1f} dB".replace("-", "−")

    @property
    def description(self) -> str:
        """The change as a phrase, such as ``RMS up 6 dB``."""
        if self.name == "kurtosis":
            return f"kurtosis from {self.good} to {self.suspect}"
        return f"{self.name} {'up' if self.decibels > 0 else 'down'} {abs(self.decibels):.0f} dB"


class ChannelComparison:
    """The changes between two signals of one channel.

    Each signal is split into overlapping segments. A change is significant only if it is large
    compared with the variation between the segments of each signal.

    Attributes:
        signals: The good and the suspect signal.
        spectra: The mean power spectrum of each signal.
        band_changes: The change in every band, keyed by the band's edges in Hz.
        tone_changes: The change of every tone, keyed by its frequency in Hz.
        level_rows: The table rows for RMS, peak, kurtosis and, if it can be measured, velocity.
        band_rows: The table rows for the bands that changed most.
        tone_rows: The table rows for the tones that changed most.
    """

    def __init__(self, good: Signal, suspect: Signal) -> None:
        self.signals = good, suspect
        self.name = good.name if good.name == suspect.name else f"{good.name} / {suspect.name}"
        self.unit = good.unit
        self.rpm = suspect.rpm or good.rpm
        self.has_equal_rates = abs(good.rate / suspect.rate - 1) <= 0.01
        self.has_waveforms = good.spectrum is None and suspect.spectrum is None

        if self.has_waveforms:
            segment_seconds = min(map(_choose_segment_seconds, self.signals))
            segments = [_split_segments(signal, segment_seconds) for signal in self.signals]
            powers: list[FloatArray] = [spectra.compute_power_spectra(rows) for rows in segments]
            resolution, rates = suspect.rate / segments[1].shape[1], [good.rate, suspect.rate]
        else:
            powers, resolution = _compute_common_lines(good, suspect)
            rates = [2 * resolution * (power.shape[1] - 1) for power in powers]
        self.spectra = [
            PowerSpectrum(label, power.mean(axis=0, dtype=float), rate)
            for label, power, rate in zip(("good", "suspect"), powers, rates, strict=True)
        ]
        bandwidth_fraction = 1 if self.has_equal_rates else _COMMON_BANDWIDTH_FRACTION
        bin_count = int(min(power.shape[1] for power in powers) * bandwidth_fraction)
        good_power, suspect_power = (power[:, :bin_count] for power in powers)
        self.band_changes = compute_band_changes(good_power, suspect_power, resolution)
        self.tone_changes = compute_tone_changes(good_power, suspect_power, resolution)

        if self.has_waveforms:
            self.level_rows = self._compare_levels(segments, powers)
        else:
            self.level_rows = self._compare_spectrum_levels(good_power, suspect_power, resolution)
            self.tone_changes = assume_steady_tones(self.tone_changes, good_power, suspect_power)
        self.band_rows = self._select_largest_changes(
            {_format_band(*edges): change for edges, change in self.band_changes.items()}
        )
        self.tone_rows = self._select_largest_changes(
            {self._format_tone(tone): change for tone, change in self.tone_changes.items()}
        )

    @property
    def significant_changes(self) -> list[str]:
        """Descriptions of the significant level changes, and of the largest in a band and tone."""
        groups = (
            ("", self.level_rows),
            ("the band ", self.band_rows[:1]),
            ("the line at ", self.tone_rows[:1]),
        )
        return [
            prefix + row.description
            for prefix, rows in groups
            for row in rows
            if row.is_significant
        ]

    def _compare_levels(
        self, segments: list[FloatArray], powers: list[FloatArray]
    ) -> list[QuantityChange]:
        segment_levels = [levels.compute_time_levels(rows) for rows in segments]
        signal_levels = [
            levels.compute_time_levels(signal.samples[None])[0] for signal in self.signals
        ]
        good_moment_2, suspect_moment_2 = (table[:, levels.RMS] ** 2 for table in segment_levels)
        good_moment_4, suspect_moment_4 = (
            np.nan_to_num(table[:, levels.KURTOSIS]) * table[:, levels.RMS] ** 4
            for table in segment_levels
        )
        rms_margin = compute_power_change(good_moment_2, suspect_moment_2).margin
        # Every level is squared below, which doubles the margin of kurtosis in dB.
        kurtosis_margin = 2 * compute_power_change(good_moment_4, suspect_moment_4).margin
        rows = []
        for name, column, unit, margin in (
            ("RMS", levels.RMS, self.unit, rms_margin),
            ("peak", levels.PEAK, self.unit, np.inf),  # a single sample is never significant
            ("kurtosis", levels.KURTOSIS, "", kurtosis_margin),
        ):
            good, suspect = (float(values[column]) ** 2 for values in signal_levels)
            change = PowerChange(good, suspect, margin if self.has_equal_rates else np.inf)
            rows.append(_format_change(name, change, unit))
        min_rate = min(signal.rate for signal in self.signals)
        if self.unit in VIBRATION_UNITS and min_rate >= 2 * spectra.VELOCITY_UPPER_CUTOFF:
            rows.append(
                _format_change("velocity", self._compare_velocity(segments, powers), "mm/s")
            )
        return rows

    def _compare_spectrum_levels(
        self, good: FloatArray, suspect: FloatArray, resolution: float
    ) -> list[QuantityChange]:
        """Compare the RMS and the velocity of the lines that both spectra have."""
        change = compute_power_change(good.sum(axis=1), suspect.sum(axis=1))
        rows = [_format_change("RMS", change, self.unit)]
        is_resolved = spectra.can_resolve_velocity(good[0], resolution, float(self.rpm or np.nan))
        if self.unit in VIBRATION_UNITS and is_resolved:
            before, after = (self._compute_velocity_power(p, resolution) for p in (good, suspect))
            if before.any():
                rows.append(_format_change("velocity", compute_power_change(before, after), "mm/s"))
        return rows

    def _compare_velocity(
        self, segments: list[FloatArray], powers: list[FloatArray]
    ) -> PowerChange:
        """Compare the mean square velocity of the good and the suspect signal.

        ``segments`` and their spectra ``powers`` give only the significance. The mean squares come
        from longer segments, which resolve the low frequencies that dominate velocity.
        """
        good, suspect = (
            self._compute_velocity_power(power, signal.rate / rows.shape[1])
            for signal, rows, power in zip(self.signals, segments, powers, strict=True)
        )
        segment_change = compute_power_change(good, suspect)
        mean_squares = []
        for signal in self.signals:
            seconds = min(len(signal.samples) / signal.rate, 1 / _FINEST_RESOLUTION_HZ)
            long_segments = _split_segments(signal, seconds)
            power = spectra.compute_power_spectra(long_segments)
            line_spacing = signal.rate / long_segments.shape[1]
            mean_squares.append(float(self._compute_velocity_power(power, line_spacing).mean()))
        margin = segment_change.margin if segment_change.is_significant else np.inf
        return PowerChange(mean_squares[0], mean_squares[1], margin)

    def _compute_velocity_power(self, power: FloatArray, line_spacing: float) -> FloatArray:
        """Return the mean square velocity of each segment, in (mm/s)²."""
        segment_count, is_acceleration = len(power), self.unit == "g"
        if self.unit == DISPLACEMENT_UNIT:
            power = convert_displacement_power(power, line_spacing)
        spectrum_levels = spectra.compute_spectrum_levels(
            power,
            np.full(segment_count, line_spacing),
            np.full(segment_count, self.rpm or np.nan, dtype=float),
            np.full(segment_count, is_acceleration),
        )
        velocity = spectrum_levels[:, spectra.VELOCITY] * (MM_S2_PER_G if is_acceleration else 1)
        return velocity**2

    def _format_tone(self, frequency: float) -> str:
        order = f" ({format_number(frequency * 60 / self.rpm)}×)" if self.rpm else ""
        return f"{format_number(frequency)} Hz{order}"

    def _select_largest_changes(self, changes: dict[str, PowerChange]) -> list[QuantityChange]:
        """Return the significant changes first, and otherwise order by magnitude."""
        rows = [_format_change(name, change, self.unit) for name, change in changes.items()]
        rows.sort(key=lambda row: (not row.is_significant, -abs(row.decibels)))
        return rows[:_MAX_LISTED_CHANGES]


def _compute_common_lines(good: Signal, suspect: Signal) -> tuple[list[FloatArray], float]:
    """Return one power spectrum of each signal on the coarser one's lines, and their spacing."""
    records = [signal.spectrum for signal in (good, suspect) if signal.spectrum]
    resolution = max(record.frequency_resolution for record in records)
    min_frequency = max(record.min_frequency or 0 for record in records)
    powers: list[FloatArray] = []
    for signal in (good, suspect):
        if signal.spectrum:
            power, spacing = get_line_power(signal.spectrum), signal.spectrum.frequency_resolution
        else:
            segments = _split_segments(
                signal, min(1 / resolution, len(signal.samples) / signal.rate)
            )
            power = spectra.compute_power_spectra(segments).mean(axis=0)
            spacing = signal.rate / segments.shape[1]
        upper_edges = (np.arange(len(power)) + 0.5) * spacing
        new_edges = (np.arange(round(upper_edges[-1] / resolution + 0.01)) + 0.5) * resolution
        lines = np.diff(np.interp(new_edges, upper_edges, power.cumsum(dtype=float)), prepend=0)
        lines[: int(min_frequency / resolution)] = 0
        powers.append(lines.clip(0).astype(np.float32)[None])
    if min(power.shape[1] for power in powers) < MIN_LINES / 2 + min_frequency / resolution:
        raise InputError(f"the spectra of {good.name} have too few lines in common")
    return powers, resolution


def _choose_segment_seconds(signal: Signal) -> float:
    preferred_length = max(signal.rate / _FINEST_RESOLUTION_HZ, 1024)
    return min(len(signal.samples) / _MIN_SEGMENT_COUNT, preferred_length) / signal.rate


def _split_segments(signal: Signal, seconds: float) -> FloatArray:
    """Return segments that overlap by half, with the shape (segment_count, sample_count).

    Segments of equal duration have the same frequency bins, whatever their sample rates.
    """
    hop = int(seconds * signal.rate / 2 + 1e-6)
    return sliding_window_view(signal.samples, 2 * hop)[::hop].copy()


def _format_band(low: float, high: float) -> str:
    low, high = (float(f"{edge:.3g}") for edge in (low, high))
    return f"{format_number(low)}–{format_number(high)} Hz"


def _format_change(name: str, change: PowerChange, unit: str) -> QuantityChange:
    good, suspect = (f"{format_number(power**0.5)} {unit}".rstrip() for power in change[:2])
    return QuantityChange(name, good, suspect, change.decibels, change.is_significant)
