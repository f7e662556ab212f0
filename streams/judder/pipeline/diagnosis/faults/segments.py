"""Segmentation of a window into parts of constant speed, and the spectra of each part."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft

from judder.pipeline.diagnosis.faults.spectrum import MAX_ORDER, ShaftSpeed, Spectrum
from judder.pipeline.diagnosis.faults.thresholds import FAULT_THRESHOLDS
from judder.pipeline.extract.observation import Features
from judder.pipeline.extract.samples import get_samples
from judder.pipeline.extract.speed import compute_shaft_angle, list_anchor_orders
from judder.pipeline.kinematics import get_kinematics
from judder.pipeline.kinematics.model import DEFECT_KINDS, ForcingFrequency, Kinematics
from judder.records.chunk import Chunk, SignalRecord
from judder.records.limits import MIN_SAMPLES
from judder.records.machine_settings import MachineSettings
from judder.records.units import UNITS
from judder_models.arrays import FloatArray, IntArray
from judder_models.features.envelope import MAX_MODULATION_FRACTION, compute_modulation_spectra
from judder_models.features.impact_trains import HARMONIC_COUNT, find_impact_trains
from judder_models.features.lines import fit_speed
from judder_models.features.shaft import SPEED_TOLERANCE, measure_speed

MIN_HARMONIC_SPACING = 4.5  # bins between the harmonics of an impact train
# The lowest order of an impact train that matches no bearing geometry, which is that of an outer
# race with six large rollers.
MIN_ORDER = 2.1
# The search for a defect needs the envelope spectrum up to this multiple of its frequency.
BANDWIDTH_FACTOR = HARMONIC_COUNT * (1 + FAULT_THRESHOLDS.slip) * (1 + SPEED_TOLERANCE)
_MAX_REVOLUTIONS = 64  # in a longer segment, speed fluctuation smears the envelope spectrum
_MIN_CANDIDATE_DEPTH = 0.06
_TACHOMETER_ERROR = 1e-4  # the relative error of a speed that is measured from pulses
_RATIO_ERROR = 0.002  # relative; a configured ratio is often rounded
_MAX_RIVAL_HARMONIC = 8  # of another shaft, that can be mistaken for the first one's 1×
_NO_SAMPLES, _NO_ENVELOPES = np.zeros(0, np.float32), np.zeros((1, 0), np.float32)
_NO_BANDS: IntArray = np.zeros((1, 2), np.int64)


class ImpactTrain(NamedTuple):
    """A series of harmonics in an envelope spectrum, which periodic impacts cause."""

    frequency: float  # Hz
    error: float  # the standard error in Hz
    depth: float  # of the modulation
    prominence: float
    band: int  # an index into `Segment.envelopes` and `Segment.bands`


class Segment(Spectrum):
    """A part of a window, with its power spectrum, envelope spectra and impact trains.

    Segments overlap, so `revolutions` is the window's count divided by the number of segments.
    `trains` is sorted by decreasing depth. Without samples, it and the one envelope are empty.
    """

    def __init__(
        self,
        samples: FloatArray,
        rate: float,
        unit: str,
        nominal_speed: ShaftSpeed,
        revolutions: float,
        kinematics: Kinematics,
        power: FloatArray | None = None,
    ) -> None:
        super().__init__(samples, rate, unit, nominal_speed, power)
        self.revolutions, self.kinematics = revolutions, kinematics
        self.defects = kinematics.select_frequencies(*DEFECT_KINDS)
        self._speeds_by_ratio = {1.0: nominal_speed} if nominal_speed.error < math.inf else {}
        self.trains: list[ImpactTrain] = []
        self.envelopes, self.bands = _NO_ENVELOPES, _NO_BANDS
        if self.has_samples:
            self._find_impact_trains()

    def _find_impact_trains(self) -> None:
        rate, nominal_speed = self.rate, self.nominal_speed
        max_order = max((MAX_ORDER, *(defect.order for defect in self.defects)))
        max_frequency = min(
            BANDWIDTH_FACTOR * max_order * nominal_speed.frequency, MAX_MODULATION_FRACTION * rate
        )
        self.envelopes, self.bands = compute_modulation_spectra(self.samples, rate, max_frequency)
        rows = find_impact_trains(
            self.envelopes,
            MIN_HARMONIC_SPACING,
            _MIN_CANDIDATE_DEPTH,
            FAULT_THRESHOLDS.noise_prominence,
        ).tolist()
        self.trains = [
            ImpactTrain(
                position * self.resolution, error * self.resolution, depth, prominence, int(band)
            )
            for position, error, depth, prominence, band in sorted(rows, key=lambda row: -row[2])
        ]

    def get_speed(self, ratio: float = 1.0) -> ShaftSpeed:
        """Return the speed of the shaft that rotates at `ratio` times the machine's speed."""
        if ratio not in self._speeds_by_ratio:
            self._speeds_by_ratio[ratio] = self._measure_speed(ratio)
        return self._speeds_by_ratio[ratio]

    def get_frequency(self, source: ForcingFrequency) -> float:
        """Return the frequency of `source` in Hz, at the measured speed of its shaft."""
        ratio = source.shaft.ratio
        return source.offset + source.order / ratio * self.get_speed(ratio).frequency

    def measure_impact_level(self, band: int, depth: float) -> float:
        """Return the RMS of the part of `band` that impacts modulate by `depth`."""
        start, end = self.bands[band].tolist()
        return math.sqrt(min(depth, 1.0) * float(self.power[start:end].sum()))

    def _measure_speed(self, ratio: float) -> ShaftSpeed:
        """Measure a shaft's speed from its tones, or else derive it from the machine's speed."""
        if ratio == 1:
            measured = self._measure_from_low_orders(self.nominal_speed.frequency)
            return self._check_against_gears(measured or self.nominal_speed)
        frequency, error = (ratio * value for value in self.get_speed())
        shaft = next((row for row in self.kinematics.shafts if row.ratio == ratio), None)
        if shaft and shaft.components and not shaft.tolerance:  # tooth counts give it exactly
            return ShaftSpeed(frequency, error)
        error += _RATIO_ERROR * frequency
        if shaft and shaft.components:
            orders = np.array(list_anchor_orders(self.kinematics, shaft.tolerance)) / ratio
            if fitted := self._fit_speed(frequency, orders, 1.5 * shaft.tolerance):
                return fitted
        measured = self._measure_from_low_orders(frequency)
        if measured and abs(measured.frequency - frequency) < 15 * error:
            return measured
        return ShaftSpeed(frequency, max(error, shaft.tolerance / 2 * frequency if shaft else 0.0))

    def _measure_from_low_orders(self, expected: float) -> ShaftSpeed | None:
        train = next((row for row in self.trains if row.frequency > MIN_ORDER * expected), None)
        carrier = train.frequency / self.resolution if train else 0.0
        envelope = self.envelopes[train.band if train else -1]
        position, error = measure_speed(
            self.power, envelope, carrier, expected / self.resolution, self.resolution
        )
        speed = ShaftSpeed(position * self.resolution, error * self.resolution)
        return speed if error < math.inf else None

    def _fit_speed(
        self, expected: float, orders: FloatArray, tolerance: float
    ) -> ShaftSpeed | None:
        position, error = fit_speed(
            self.power, expected / self.resolution, self.resolution, orders, tolerance
        )
        speed = ShaftSpeed(position * self.resolution, error * self.resolution)
        return speed if error < math.inf else None

    def _check_against_gears(self, measured: ShaftSpeed) -> ShaftSpeed:
        """Return the first shaft's speed, of which `measured` may be another shaft's harmonic."""
        kinematics, nominal = self.kinematics, self.nominal_speed.frequency
        if meshes := [
            row.order for row in kinematics.select_frequencies("mesh") if not row.tolerance
        ]:
            orders = np.array(list_anchor_orders(kinematics, 0.0))
            fitted = self._fit_speed(nominal, orders, SPEED_TOLERANCE)
            mesh_orders = np.outer(meshes, (1, 2, 3)).ravel()
            if fitted and self._fit_speed(fitted.frequency, mesh_orders, _RATIO_ERROR):
                # The mesh is precise for the first shaft only as far as the ratio is.
                error = max(fitted.error, _TACHOMETER_ERROR * nominal)
                is_same = abs(fitted.frequency - measured.frequency) < 3 * measured.error < math.inf
                return ShaftSpeed(
                    fitted.frequency, min(error, measured.error) if is_same else error
                )
        reach = 3 * measured.error + _RATIO_ERROR / 2 * nominal
        is_rival_harmonic = abs(measured.frequency - nominal) > reach and any(
            abs(measured.frequency - number * row.order * nominal) < reach
            for row in kinematics.select_frequencies("shaft", "tooth")
            for number in range(1, _MAX_RIVAL_HARMONIC + 1)
        )
        return ShaftSpeed(nominal, _RATIO_ERROR * nominal) if is_rival_harmonic else measured


def get_constant_speed_samples(
    chunk: Chunk, rpm: float, settings: MachineSettings
) -> tuple[FloatArray, ShaftSpeed]:
    """Return the samples of `chunk` and their speed, order-tracked if it has usable pulses."""
    if angle := compute_shaft_angle(chunk, settings):
        resampled = angle.resample_to_constant_speed(get_samples(chunk), chunk.rate)
        if len(resampled) >= MIN_SAMPLES // 2:
            frequency = angle.mean_frequency
            return resampled, ShaftSpeed(frequency, _TACHOMETER_ERROR * frequency)
    return get_samples(chunk), ShaftSpeed(rpm / 60, math.inf)


def list_segments(features: Features, rpm: float, settings: MachineSettings) -> list[Segment]:
    """Return the segments of a record's samples, or without any its spectrum as one segment."""
    if features.waveform:
        return list(iter_segments(features.waveform, rpm, settings))
    signal = features.signal
    if signal is None or not is_speed_in_range(signal, rpm):
        return []
    speed, kinematics = ShaftSpeed(rpm / 60, math.inf), get_kinematics(settings, signal.sensor)
    revolutions, rate = speed.frequency * signal.length / signal.rate, features.rate
    return [
        Segment(_NO_SAMPLES, rate, features.unit, speed, revolutions, kinematics, features.power)
    ]


def is_speed_in_range(signal: SignalRecord, rpm: float) -> bool:
    """Return whether `signal` resolves a shaft at `rpm`, which a `Segment` requires."""
    return 0.5 < rpm / 60 * signal.length / signal.rate < signal.length / 4


def iter_segments(chunk: Chunk, rpm: float, settings: MachineSettings) -> Iterator[Segment]:
    """Yield the segments of `chunk`. They overlap by half, as the taper suppresses their ends."""
    if not is_speed_in_range(chunk, rpm):
        return
    samples, speed = get_constant_speed_samples(chunk, rpm, settings)
    kinematics = get_kinematics(settings, chunk.sensor)
    ratios = [row.shaft.ratio for row in kinematics.select_frequencies(*DEFECT_KINDS)]
    min_ratio = min([1.0, *ratios, *(row.order for row in kinematics.select_frequencies("tooth"))])
    max_length = max(_MAX_REVOLUTIONS * chunk.rate / (min_ratio * speed.frequency), 8 * MIN_SAMPLES)
    is_single = len(samples) <= 1.3 * max_length
    length = scipy.fft.prev_fast_len(len(samples) if is_single else int(max_length), real=True)
    count = 1 if is_single else math.ceil(2 * len(samples) / length - 1)
    revolutions = speed.frequency * len(samples) / chunk.rate / count
    for index in range(count):
        start = index * (len(samples) - length) // max(count - 1, 1)
        # A copy is always writable, so the kernels are compiled for only one array type.
        block = samples[start : start + length].copy()
        yield Segment(block, chunk.rate, UNITS[chunk.unit][0], speed, revolutions, kinematics)
