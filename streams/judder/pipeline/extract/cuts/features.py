"""The per-window features from which cuts are detected."""

import math

import msgspec
import numpy as np

from judder.pipeline.extract.cuts.policy import CuttingPolicy, LevelMargins
from judder.pipeline.extract.observation import Features, Observation
from judder.pipeline.extract.quantities import convert_to_decibels
from judder.pipeline.extract.samples import get_samples
from judder.pipeline.operating_state.evidence import get_noise_floors
from judder.records.chunk import Chunk
from judder.records.times import SECOND
from judder.records.units import DRIVE_UNITS, PROCESS_UNITS
from judder_models.features.cycle_spectrum import compute_high_fraction

FORCE_UNITS = ("N", "Nm")


class CutFeatures(msgspec.Struct, gc=False):
    """One window of a machine tool, with the thresholds that apply to it. Times are in ns."""

    policy: CuttingPolicy
    margins: LevelMargins
    cut_name: str | None  # as the gateway sent it
    start_time: int
    end_time: int
    level: float  # dB, by which cuts are compared
    has_tooth_pass: bool  # it has a prominent tone that is not the spindle's unbalance
    is_partial: bool  # the tool enters or exits within it
    is_noise: bool  # it is at the sensor's noise floor, and has no tone
    is_isolated: bool  # its sensor sends single windows at long intervals

    @property
    def duration(self) -> int:
        return self.end_time - self.start_time


def compute_cut_features(observation: Observation, has_air_cuts: bool) -> CutFeatures:
    """Compute the features of one window.

    Windows at long intervals are one cut each. With `has_air_cuts`, some of them have shown air
    cutting, and so each one represents its whole interval instead.
    """
    chunk, features, policy = observation.record, observation.features, observation.policy.cuts
    assert isinstance(chunk, Chunk)
    duration = round(features.sample_count / features.rate * SECOND)
    is_sparse = (observation.cadence.median_gap or 0) - duration > policy.max_gap
    if is_sparse and has_air_cuts:
        duration = observation.cadence.median_gap or 0
    level, cutoff_frequency = features.level_db, get_cutoff_frequency(features, policy)
    line_spacing = features.rate / features.sample_count
    if cutoff_frequency:
        fraction = compute_high_fraction(features.power, cutoff_frequency / line_spacing)
        level += 10 * math.log10(fraction)
    if features.unit in PROCESS_UNITS:  # the mean magnitude tracks flank wear better than the RMS
        level = float(convert_to_decibels(float(np.abs(get_samples(chunk)).mean())))
    has_tooth_pass = features.tonality >= math.log(len(features.power)) + policy.tonality_margin
    if has_tooth_pass:
        peak_frequency = int(features.power.argmax()) * line_spacing
        min_frequency = 1.5 * features.rpm / 60 if features.rpm else policy.min_tooth_pass_frequency
        has_tooth_pass = peak_frequency > min_frequency and features.unit not in DRIVE_UNITS
    is_at_noise_floor = (
        observation.settings.idle_below is None
        and features.rms < get_noise_floors(observation).noise
    )
    min_tonality = max(
        observation.policy.min_tonality, policy.min_peak_fraction * len(features.power)
    )
    has_tooth_pass &= not is_at_noise_floor or features.tonality >= min_tonality
    return CutFeatures(
        policy,
        get_margins(features.unit, policy),
        chunk.cut,
        chunk.time,
        chunk.time + duration,
        level,
        has_tooth_pass,
        is_partial=features.edge_db < features.level_db - policy.partial_drop_db,
        is_noise=is_at_noise_floor and not has_tooth_pass,
        is_isolated=is_sparse and not has_air_cuts,
    )


def get_cutoff_frequency(features: Features, policy: CuttingPolicy) -> float:
    """Return the Hz below which an acceleration is attributed to the axes, or 0 for other units."""
    if features.unit != "g":
        return 0.0
    below_spindle = 0.8 * features.rpm / 60 if features.rpm else math.inf
    return min(policy.axis_cutoff_frequency, below_spindle, features.rate / 16)


def get_margins(unit: str, policy: CuttingPolicy) -> LevelMargins:
    if unit in DRIVE_UNITS:
        return policy.drive_margins
    return policy.force_margins if unit in FORCE_UNITS else policy.margins
