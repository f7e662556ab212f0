"""All that the signatures read of one window: its segments, its full spectrum and its growth."""

import math
from collections.abc import Container
from functools import cached_property
from statistics import median

import msgspec
import numpy as np

from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.diagnosis.faults.growth import Growth
from judder.pipeline.diagnosis.faults.motor_lines import MotorLines, measure_motor_lines
from judder.pipeline.diagnosis.faults.segments import (
    Segment,
    get_constant_speed_samples,
    list_segments,
)
from judder.pipeline.diagnosis.faults.spectrum import ShaftSpeed, Spectrum
from judder.pipeline.diagnosis.faults.thresholds import FaultThresholds
from judder.pipeline.extract.observation import Features
from judder.pipeline.kinematics import get_kinematics
from judder.records.chunk import SignalRecord
from judder.records.limits import MAX_SAMPLES
from judder.records.machine_settings import MachineSettings
from judder_models.features.lines import fit_speed

_SPEED_REFINEMENT = 0.01  # relative to the speed of the segments


class GearReference(msgspec.Struct, gc=False):
    """The averages over a gear's first revolutions, relative to which NA4 is computed."""

    revolutions: float = 0.0
    variance: float = 0.0  # of the residual
    fm4: float = 0.0


class Window:
    """One window under examination. A signature sets `note` if the window is too short for it."""

    def __init__(
        self,
        chunk: SignalRecord,
        features: Features,
        rpm: float,
        settings: MachineSettings,
        prediction: Prediction | None,
        gear_references: dict[str, GearReference],
        thresholds: FaultThresholds,
        confirmed_faults: Container[str] = (),
    ) -> None:
        self.confirmed_faults = confirmed_faults  # by the sensor's earlier windows
        self.chunk, self.features, self._rpm, self._settings = chunk, features, rpm, settings
        self.growth, self.gear_references = Growth(features, prediction), gear_references
        self.thresholds = thresholds
        self.kinematics = get_kinematics(settings, chunk.sensor)
        self.is_rotating = settings.kind == "rotating"
        self.segments: list[Segment] = list_segments(features, rpm, settings)
        self.note: str | None = None

    @cached_property
    def spectrum(self) -> Spectrum:
        """The spectrum of the whole window, which resolves more than that of a segment."""
        waveform = self.features.waveform
        if len(self.segments) == 1 or waveform is None:
            return self.segments[0]
        samples, speed = get_constant_speed_samples(waveform, self._rpm, self._settings)
        return Spectrum(samples.copy(), self.chunk.rate, self.features.unit, speed)

    @cached_property
    def motor_lines(self) -> MotorLines | None:
        """The lines of the machine's motor, if it has one whose supply is known."""
        if not (self.is_rotating and self.kinematics.select_frequencies("twice_line")):
            return None
        return measure_motor_lines(self.spectrum, self.speed, self.kinematics)

    @cached_property
    def speed(self) -> ShaftSpeed:
        """The speed of the first shaft, at the resolution of `spectrum`."""
        frequency, error = map(
            median, zip(*(part.get_speed() for part in self.segments), strict=True)
        )
        spectrum = self.spectrum
        position, position_error = fit_speed(
            spectrum.power, frequency / spectrum.resolution, spectrum.resolution, np.ones(1),
            _SPEED_REFINEMENT,
        )  # fmt: skip
        if position_error * spectrum.resolution < error:
            return ShaftSpeed(position * spectrum.resolution, position_error * spectrum.resolution)
        return ShaftSpeed(frequency, error)

    def get_level(self, label: str) -> float:
        """Return the RMS of an indicator that belongs to no component, or NaN if it has none."""
        index = self.features.indicators.level_indices.get((label, None))
        return math.nan if index is None else float(10 ** (self.features.levels[index] / 20))

    def require_resolution(self, task: str, resolution: float) -> None:
        """Note that `task`, such as "identify a gear fault", needs this `resolution` in Hz."""
        if not self.features.waveform:
            self.note = describe_coarse_spectrum(task, resolution)
            return
        seconds = 1 / max(resolution, 1e-9)
        length = 2 ** math.ceil(math.log2(max(seconds * self.chunk.rate, self.chunk.length + 1)))
        requirement = f"{min(length, MAX_SAMPLES):,} samples"
        if seconds * self.chunk.rate > MAX_SAMPLES:
            requirement = f"{seconds:,.0f} s, and so a lower sample rate"
        self.note = f"the window is too short to {task}: it needs {requirement}"


def describe_coarse_spectrum(task: str, resolution: float) -> str:
    return f"the spectrum is too coarse to {task}: it needs lines {resolution:.2g} Hz apart"
