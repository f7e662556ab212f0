"""The waveform, spectrum and envelope spectrum of a window, for an analyst's charts.

The speed and the spectra are computed by the same code as in scoring.
"""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from judder.errors import InputError
from judder.pipeline.diagnosis.faults.segments import (
    Segment,
    get_constant_speed_samples,
    is_speed_in_range,
    iter_segments,
)
from judder.pipeline.diagnosis.faults.spectrum import ShaftSpeed
from judder.pipeline.extract.quantities import (
    compute_amplitude_gains,
    convert_waveform,
    is_integration,
)
from judder.pipeline.extract.samples import get_line_power, get_samples
from judder.pipeline.extract.speed import compute_shaft_angle, get_window_rpm
from judder.pipeline.kinematics import get_kinematics
from judder.records.chunk import Chunk, SignalRecord
from judder.records.machine_settings import MachineSettings
from judder.records.spectrum import SpectrumRecord
from judder.records.units import DISPLACEMENT_UNIT, UNITS, VIBRATION_UNITS
from judder.reports.frequency_markers import FrequencyMarker, list_frequency_markers
from judder.reports.html.signal_charts import PowerSpectrum
from judder_models.features.envelope import envelope_spectrum
from judder_models.features.peaks import POSITION, find_tones
from judder_models.features.spectra import compute_power_spectra, get_velocity_lower_cutoff

SignalView = Literal["spectrum", "envelope", "waveform"]
VibrationQuantity = Literal["acceleration", "velocity", "displacement"]
AxisUnit = Literal["hz", "orders"]
type FrequencyBand = tuple[float, float]  # the lower and the upper edge, in Hz
type FloatArray = NDArray[np.floating]
MIN_TONE_PROMINENCE = 12.0  # the ratio of a tone's power to the noise floor
_MIN_ENVELOPE_BAND_LINES = 8
_NAMEPLATE_TOLERANCE = 0.02  # relative; the slip of a motor changes with its load
UNIT_BY_QUANTITY = {"displacement": DISPLACEMENT_UNIT, "velocity": "mm/s", "acceleration": "g"}


class SignalTrace(NamedTuple):
    """A waveform or a spectrum. ``values[i]`` lies at ``i * step`` seconds or Hz."""

    values: FloatArray
    step: float
    unit: str
    cutoff: float = 0.0  # Hz; all lower frequencies are absent from ``values``
    original: SignalTrace | None = None  # of a converted spectrum, in the sensor's own quantity

    @property
    def end(self) -> float:
        """The position of the last value."""
        return (len(self.values) - 1) * self.step


class SpeedEstimate(NamedTuple):
    """The shaft speed during a window."""

    rpm: float | None
    source: str  # where the value comes from, as shown to the analyst
    tolerance: float = 0.0  # relative; above 0 if nothing in this window confirms the value

    @property
    def frequency(self) -> float | None:
        return self.rpm / 60 if self.rpm else None


class ImpactBand(NamedTuple):
    """The band in which a window's strongest impact train is found."""

    level: float  # the RMS of the impacts in the sensor's unit, or 0 if there are none
    band: FrequencyBand


class WindowAnalyzer:
    """Computes the traces of a chunk, or the spectrum of a spectrum record.

    ``rpm`` overrides the speed that the window has.
    """

    def __init__(
        self,
        record: SignalRecord,
        settings: MachineSettings,
        rpm: float | None = None,
        *,
        is_stopped: bool = False,
    ) -> None:
        self.record, self.settings, self.is_stopped = record, settings, is_stopped
        self.unit = UNITS[record.unit][0]
        self.kinematics = get_kinematics(settings, record.sensor)
        self._rpm_override = rpm

    def with_speed(self, rpm: float | None) -> WindowAnalyzer:
        """Return an analyzer of this window at the entered ``rpm``, or this one for None."""
        if rpm is None:
            return self
        return WindowAnalyzer(self.record, self.settings, rpm, is_stopped=self.is_stopped)

    @cached_property
    def speed(self) -> SpeedEstimate:
        if self._rpm_override:
            return SpeedEstimate(self._rpm_override, "as entered")
        if not self._nominal_rpm:
            source = "stopped" if self.is_stopped else "speed not known"
            return SpeedEstimate(None, source, _NAMEPLATE_TOLERANCE)
        if angle := compute_shaft_angle(self.record, self.settings):
            return SpeedEstimate(60 * angle.mean_frequency, "from the tachometer")
        if measured_rpm := self._segment_results[0]:
            return SpeedEstimate(measured_rpm, "measured in the vibration")
        tolerance = 0.0 if self.record.rpm else _NAMEPLATE_TOLERANCE
        return SpeedEstimate(self._nominal_rpm, "as stated", tolerance)

    @property
    def default_quantity(self) -> VibrationQuantity:
        """The quantity of a probe or of a spectrum record, and otherwise acceleration."""
        if self.unit == "mm/s" and isinstance(self.record, SpectrumRecord):
            return "velocity"
        return "displacement" if self.unit == DISPLACEMENT_UNIT else "acceleration"

    @property
    def impact_band(self) -> ImpactBand:
        """The band of the strongest impact train, or else the spectrum's upper three quarters."""
        rate = self.record.rate
        return self._segment_results[1] or ImpactBand(0.0, (rate / 8, rate / 2))

    @cached_property
    def markers(self) -> list[FrequencyMarker]:
        """The forcing frequencies that the plant file gives for this sensor, at a known speed."""
        return list_frequency_markers(self.kinematics, self.speed.rpm) if self.speed.rpm else []

    def compute_trace(
        self,
        view: SignalView,
        quantity: VibrationQuantity | None,
        axis: AxisUnit,
        band: FrequencyBand | None = None,
    ) -> SignalTrace:
        """Compute a waveform, or a spectrum of RMS amplitudes.

        Args:
            view: The kind of trace.
            quantity: The quantity to convert to, by default ``default_quantity``. It is ignored for
                an envelope, and for a signal whose unit is not one of vibration.
            axis: With `orders`, a window that has pulses is resampled to its mean speed.
            band: The band that an envelope demodulates, by default that of ``impact_band``.

        Raises:
            InputError: ``band`` is invalid, or ``view`` needs samples that the record lacks.
        """
        unit = self.unit
        if unit in VIBRATION_UNITS:
            unit = UNIT_BY_QUANTITY[quantity or self.default_quantity]
        if isinstance(self.record, SpectrumRecord):
            if view != "spectrum":
                raise InputError(f"the {view} needs samples, and this record is a spectrum")
            trace = self._convert_spectrum(self._power, self.record.frequency_resolution, unit)
            return trace._replace(cutoff=max(trace.cutoff, self.record.min_frequency or 0.0))
        if axis == "orders" and self.speed.rpm:
            samples = get_constant_speed_samples(self.record, self.speed.rpm, self.settings)[0]
        elif view == "spectrum":
            return self._convert_spectrum(self._power, self.record.rate / self.record.length, unit)
        else:
            samples = get_samples(self.record)
        # The copy is writable, so that numba compiles the kernels for only one array type.
        samples = samples.copy()
        if view == "envelope":
            return self._compute_envelope_spectrum(samples, band or self.impact_band.band)
        if view == "waveform":
            return self._convert_waveform(samples, unit)
        power = compute_power_spectra(samples[None])[0]
        return self._convert_spectrum(power, self.record.rate / len(samples), unit)

    def _convert_waveform(self, samples: FloatArray, unit: str) -> SignalTrace:
        rate = self.record.rate
        if self.unit == DISPLACEMENT_UNIT:
            samples = samples - samples.mean()  # the probe's gap
        if unit == self.unit:
            return SignalTrace(samples, 1 / rate, unit)
        cutoff = self._integration_cutoff if is_integration(self.unit, unit) else 0.0
        # The filter passes nothing below half of the frequency that it is given.
        values = convert_waveform(samples, rate, self.unit, unit, 2 * cutoff)
        return SignalTrace(values, 1 / rate, unit, cutoff)

    def _convert_spectrum(self, power: FloatArray, resolution: float, unit: str) -> SignalTrace:
        amplitudes = PowerSpectrum("", power, self.record.rate).amplitudes
        original = SignalTrace(amplitudes, resolution, f"{self.unit} RMS")
        if unit == self.unit:
            return original
        frequencies = resolution * np.arange(len(power))
        cutoff = 0.0
        if is_integration(self.unit, unit):
            cutoff = max(self._integration_cutoff, 1.5 * resolution)
        gains = compute_amplitude_gains(self.unit, unit, frequencies) * (frequencies >= cutoff)
        return SignalTrace(amplitudes * gains, resolution, f"{unit} RMS", cutoff, original)

    def _compute_envelope_spectrum(self, samples: FloatArray, band: FrequencyBand) -> SignalTrace:
        rate = self.record.rate
        resolution = rate / len(samples)
        low, high = band[0], min(band[1], rate / 2)
        if not 0 <= low <= high - _MIN_ENVELOPE_BAND_LINES * resolution:
            raise InputError(
                f"the band must be at least {_MIN_ENVELOPE_BAND_LINES} lines wide and lie below "
                f"{rate / 2:g} Hz, got {band[0]:g} to {band[1]:g} Hz"
            )
        amplitudes = envelope_spectrum(samples, rate, (low, high))[1]
        return SignalTrace(amplitudes, resolution, f"{self.unit} RMS")

    @cached_property
    def _power(self) -> FloatArray:
        """The power spectrum, which each zoom step of a waterfall needs for every row."""
        if isinstance(self.record, SpectrumRecord):
            return get_line_power(self.record)
        power: FloatArray = compute_power_spectra(get_samples(self.record).copy()[None])[0]
        return power

    def _build_first_segment(self, rpm: float) -> Segment | None:
        record = self.record
        if isinstance(record, Chunk):
            is_constant = not get_samples(record).std()
            return None if is_constant else next(iter_segments(record, rpm, self.settings), None)
        if not is_speed_in_range(record, rpm):
            return None
        speed, power = ShaftSpeed(rpm / 60, math.inf), self._power
        revolutions = speed.frequency / record.frequency_resolution
        return Segment(
            power[:0], record.rate, self.unit, speed, revolutions, self.kinematics, power
        )

    @cached_property
    def _integration_cutoff(self) -> float:
        """The frequency in Hz below which an integration would only amplify drift.

        It lies an octave below the velocity band and two below the slowest shaft and the lowest
        tone, so a slow shaft is shown in full whether or not its speed is known.
        """
        resolution = self.record.rate / self.record.length
        slowest_rpm = (self._nominal_rpm or 0) * self.kinematics.slowest_ratio
        band_start = get_velocity_lower_cutoff(slowest_rpm)
        # Drift rises toward 0 Hz, so its ripples would count as tones unless it is flattened.
        power = self._power
        flattened = power * np.arange(len(power), dtype=np.float32) ** 2
        tones = find_tones(flattened, 0.0, band_start / resolution, MIN_TONE_PROMINENCE)
        lines = [slowest_rpm / 60 or math.inf, *(tones[:, POSITION] * resolution).tolist()]
        return float(max(min(band_start / 2, min(lines) / 4), resolution))

    @cached_property
    def _nominal_rpm(self) -> float | None:
        """The speed before it is refined from the vibration."""
        if self._rpm_override or self.is_stopped:
            return self._rpm_override
        return get_window_rpm(self.record, self._power, self.settings)

    @cached_property
    def _segment_results(self) -> tuple[float | None, ImpactBand | None]:
        """The rpm and the impacts in the first segment that the fault search would examine."""
        segment = self._build_first_segment(self._nominal_rpm) if self._nominal_rpm else None
        if segment is None:
            return None, None
        speed = segment.get_speed()
        rpm = 60 * speed.frequency if speed.error < math.inf else None
        if not segment.trains:
            return rpm, None
        train = segment.trains[0]
        low, high = (segment.bands[train.band] * segment.resolution).tolist()
        return rpm, ImpactBand(segment.measure_impact_level(train.band, train.depth), (low, high))
