"""Learns one baseline: provisional fits until it is settled, and then new speeds and loads."""

import math
from functools import lru_cache

import msgspec
import numpy as np
from msgspec.structs import replace

from judder.pipeline.baseline.columns import remap_baseline, remap_columns
from judder.pipeline.baseline.fitting import FitContext, compute_baseline_id, fit_baseline
from judder.pipeline.baseline.late_levels import fit_late_levels
from judder.pipeline.baseline.model import (
    FEATURE_COUNT,
    MEAN,
    UPPER_EXTENT,
    Baseline,
    Maturity,
    OperatingPoint,
    Surface,
    append_band_pairs,
    compute_paper_features,
    get_prior_surface,
    get_speed_slopes,
)
from judder.pipeline.baseline.prediction import Prediction, predict_levels
from judder.pipeline.baseline.sample import BaselineSample
from judder.pipeline.extract.observation import Observation
from judder.pipeline.policy import LearningTarget, Policy, Profile
from judder.records.machine_settings import MIN_BASELINE_WINDOWS
from judder.records.times import parse_duration
from judder_models.arrays import FloatArray
from judder_models.health import surface


@lru_cache(maxsize=256)
def get_scoring_targets(length: int | str | None, profile: Profile) -> tuple[LearningTarget, ...]:
    """Return the targets for a scoring baseline. `length` is the plant file's `baseline`."""
    if length is None:
        return profile.scoring_targets
    if isinstance(length, int):
        return (LearningTarget(length),)
    return (LearningTarget(MIN_BASELINE_WINDOWS, parse_duration(length)),)


class BaselineLearner(msgspec.Struct):
    """The baseline of one track, and the state of its learning."""

    sample: BaselineSample | None = msgspec.field(default_factory=BaselineSample)  # until settled
    baseline: Baseline | None = None
    late_sample: BaselineSample | None = None  # of the levels that the baseline lacked
    last_speed: float = 0.0  # of the newest running record, relative to the baseline's reference
    announced_speeds: tuple[float, float] = (0.0, 0.0)  # the range in the last annotation
    replaced_levels: np.ndarray | None = None  # of the baseline that `relearn` ended
    began_at_tool_change: bool = False
    note: str | None = None  # why learning restarted

    @property
    def maturity(self) -> int:
        """That of the baseline, or -1 before the first fit."""
        return self.baseline.maturity if self.baseline else -1

    def get_progress(self, observation: Observation) -> float:
        """Return the progress from 0 to 1 towards a baseline that scores."""
        targets = get_scoring_targets(observation.settings.baseline, observation.profile)
        return self.sample.get_progress(*targets) if self.sample else 1.0

    def add_record(
        self,
        observation: Observation,
        point: OperatingPoint,
        levels: FloatArray,
        cut_start: int,
        has_fault: bool,
    ) -> Baseline | None:
        """Add a record, and refit if that is due. Return the new baseline if it scores.

        While the sensor `has_fault`, a refit raises no level, so that the fault's growth does not
        become normal.
        """
        sample, previous = self.sample, self.baseline
        assert sample is not None
        sample.add_record(observation, levels, cut_start)
        maturity = _get_maturity(observation, sample)
        if maturity is None or not self._is_refit_due(observation, sample, maturity):
            return None
        context = _build_context(observation, point)
        baseline = fit_baseline(sample, context, Maturity(max(maturity, self.maturity)))
        if has_fault and previous and previous.maturity >= Maturity.EVALUATING:
            baseline = replace(baseline, levels=_cap_levels(baseline, previous, observation))
        self.install(baseline)
        return baseline if baseline.maturity >= Maturity.SCORING else None

    def add_late_levels(self, observation: Observation, levels: FloatArray) -> Baseline | None:
        """Add a record's late `levels`, and refit if due. Return the baseline once it has them."""
        sample = self.late_sample = self.late_sample or BaselineSample()
        sample.add_record(observation, levels, observation.record.time)
        count, policy = sample.record_count, observation.policy
        if self.sample is None and _get_maturity(observation, sample) == Maturity.SETTLED:
            baseline = self.fit_late_levels(observation, is_final=True)
            self.late_sample, time = None, observation.record.time
            self.baseline = replace(baseline, id=compute_baseline_id(baseline.id, time))
            return self.baseline
        if count <= policy.representative.record_count or count.bit_count() == 1:
            self.fit_late_levels(observation)
        return None

    def fit_late_levels(self, observation: Observation, is_final: bool = False) -> Baseline:
        """Give the baseline the late levels that have been collected so far."""
        assert self.baseline is not None and self.late_sample is not None
        context = _build_context(observation, self.baseline.point)
        self.baseline = fit_late_levels(self.baseline, self.late_sample, context, is_final)
        return self.baseline

    def remap_indicators(self, old_names: tuple[str, ...], new_names: tuple[str, ...]) -> None:
        """Keep what was learned of the additional indicators that remain among `new_names`."""
        for sample in filter(None, (self.sample, self.late_sample)):
            sample.remap_indicators(old_names, new_names)
        if self.late_sample and np.isnan(self.late_sample.rows["levels"]).all():
            self.late_sample = None
        if self.baseline:
            self.baseline = remap_baseline(self.baseline, new_names)
        if self.replaced_levels is not None:
            self.replaced_levels = remap_columns(self.replaced_levels, old_names, new_names)

    def start_from(self, baseline: Baseline, observation: Observation) -> None:
        """Evaluate with `baseline`, moved to this record's levels, until the first fit."""
        prediction, time = predict_levels(baseline, observation), observation.record.time
        if len(prediction.measured) == baseline.point.level_count:
            levels = baseline.levels.copy()
            levels[MEAN] += append_band_pairs(prediction.measured) - prediction.expected
            self.baseline = replace(
                baseline,
                levels=levels,
                maturity=Maturity.EVALUATING,
                windows=1,
                first=time,
                last=time,
            )

    def finish_early(self, observation: Observation, point: OperatingPoint) -> Baseline | None:
        """Return a scoring baseline from a sample that is nearly complete, or else None."""
        if self.sample is None or self.maturity >= Maturity.SCORING:
            return None
        has_enough = self.sample.record_count >= MIN_BASELINE_WINDOWS
        if (
            not has_enough
            or self.get_progress(observation) < observation.policy.min_halted_progress
        ):
            return None
        self.install(
            fit_baseline(self.sample, _build_context(observation, point), Maturity.SCORING)
        )
        return self.baseline

    def install(self, baseline: Baseline) -> None:
        self.baseline, self.announced_speeds = baseline, baseline.reach
        if baseline.maturity == Maturity.SETTLED:
            self.sample = None

    def set_references(self, observation: Observation, speed: float) -> None:
        """Tie the baseline to a speed or a load that is sent for the first time."""
        baseline, rpm, load = self.baseline, observation.measured_rpm, observation.record.load
        assert baseline is not None
        if rpm and not baseline.point.rpm:
            point = replace(baseline.point, rpm=rpm / math.exp(speed))
            self.baseline = baseline = replace(baseline, point=point)
        if load and not baseline.load:
            self.baseline = replace(baseline, load=(load, abs(load)))

    def extend(self, observation: Observation, prediction: Prediction) -> Baseline | None:
        """Extend the baseline to a record at an unfamiliar speed or load.

        Return the baseline if it has grown enough to be announced.
        """
        baseline, speed = prediction.baseline, prediction.speed
        fitted = baseline.surface or get_prior_surface(baseline.point.level_count)
        errors = _compute_extension_errors(observation, prediction, fitted)
        updated = surface.update(
            fitted.coefficients, fitted.covariance, speed, prediction.load, errors
        )
        slowest, fastest = min(baseline.reach[0], speed), max(baseline.reach[1], speed)
        self.baseline = replace(baseline, surface=Surface(*updated), reach=(slowest, fastest))
        growth = fastest - slowest - (self.announced_speeds[1] - self.announced_speeds[0])
        is_minor = baseline.surface and growth < observation.policy.announced_extension
        if baseline.maturity < Maturity.SCORING or is_minor:
            return None
        time = observation.record.time
        self.install(replace(self.baseline, id=compute_baseline_id(baseline.id, time), last=time))
        return self.baseline

    def _is_refit_due(
        self, observation: Observation, sample: BaselineSample, maturity: Maturity
    ) -> bool:
        if self.baseline is None or maturity > self.baseline.maturity:
            return True
        return sample.record_count >= get_refit_count(self.baseline, observation.policy)


def get_refit_count(baseline: Baseline, policy: Policy) -> float:
    """Return twice the baseline's record count, or half more while every record counts."""
    fitted_count, representative_count = baseline.windows, policy.representative.record_count
    if fitted_count < representative_count:
        return min(1.5 * fitted_count, representative_count)
    return 2 * fitted_count


def _get_maturity(observation: Observation, sample: BaselineSample) -> Maturity | None:
    """Return the maturity of a baseline that is fitted to `sample`, or None if it is too small."""
    profile, length = observation.profile, observation.settings.baseline
    if sample.get_progress(*get_scoring_targets(length, profile)) >= 1:
        target = profile.scoring_targets[0]
        # A sensor whose records reach the span before the count is slow enough to have seen the
        # machine's daily cycle. A faster one must cover the settling time.
        is_settled = (
            length is not None
            or profile.settles_when_scoring
            or (sample.record_count == target.record_count and sample.get_progress(target) >= 1)
            or (
                sample.record_count >= target.record_count
                and sample.running_time >= observation.policy.settling_time
            )
        )
        return Maturity.SETTLED if is_settled else Maturity.SCORING
    if sample.get_progress(*profile.evaluating_targets) >= 1:
        return Maturity.EVALUATING
    return Maturity.GATING if sample.get_progress(*profile.gating_targets) >= 1 else None


def _build_context(observation: Observation, point: OperatingPoint) -> FitContext:
    """Return the context of a fit. A baseline whose length the user has set takes every level."""
    record, profile = observation.record, observation.profile
    limits_drift = profile.limits_drift and observation.settings.baseline is None
    return FitContext(
        record.machine, record.sensor, point, profile, observation.policy, limits_drift
    )


def _compute_extension_errors(
    observation: Observation, prediction: Prediction, fitted: Surface
) -> FloatArray:
    """Return each column's prediction error, capped so that an extension cannot absorb wear."""
    baseline, policy, speed = prediction.baseline, observation.policy, prediction.speed
    level_count, features = baseline.point.level_count, observation.features
    measured = np.full(level_count, np.nan)
    measured[: len(prediction.measured)] = prediction.measured

    nearest_speed = min(max(speed, baseline.speeds[0]), baseline.speeds[1])
    distance = abs(speed - nearest_speed) + abs(prediction.load)
    max_shifts = surface.predict(fitted.coefficients, fitted.covariance, nearest_speed, 0.0)[0]
    max_shifts += (
        get_speed_slopes(level_count) * (speed - nearest_speed)
        + policy.extension_margin_db
        + policy.extension_slope_db * distance
    )
    max_levels = baseline.levels[MEAN] + max_shifts[:-FEATURE_COUNT]
    level_errors = np.minimum(
        np.nan_to_num(append_band_pairs(measured) - prediction.expected),
        np.nan_to_num(max_levels - prediction.expected),
    )
    feature_errors = np.zeros(FEATURE_COUNT)
    if prediction.is_speed_varying and baseline.scale and baseline.point.has_rate(features.rate):
        paper_features = compute_paper_features(features.ar_matrix, baseline.scale)
        feature_errors = paper_features - prediction.expected_features
    return np.concatenate([level_errors, feature_errors])


def _cap_levels(baseline: Baseline, previous: Baseline, observation: Observation) -> FloatArray:
    """Return the levels of `baseline`, lowered so that no upper edge exceeds that of `previous`.

    The mean returns no further than to that of `previous`, because every rise is measured from it.
    """
    before, after = predict_levels(previous, observation), predict_levels(baseline, observation)
    edge_before = before.expected + previous.levels[UPPER_EXTENT]
    edge_after = after.expected + baseline.levels[UPPER_EXTENT]
    levels: FloatArray = baseline.levels.copy()
    excesses = np.nan_to_num(edge_after - edge_before - 2 * before.error).clip(0)
    mean_shifts = np.nan_to_num(after.expected - before.expected).clip(0, excesses)
    levels[MEAN] -= mean_shifts
    levels[UPPER_EXTENT] -= excesses - mean_shifts
    return levels
