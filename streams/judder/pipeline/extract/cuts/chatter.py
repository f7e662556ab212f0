"""Chatter detection: a persistent tone that is not a harmonic of the spindle.

It needs the spindle speed, but no baseline.
"""

import msgspec

from judder.pipeline.extract.cuts.features import CutFeatures
from judder.pipeline.extract.observation import Observation
from judder.records.units import DRIVE_UNITS
from judder_models.features.chatter import MIN_REVOLUTIONS, measure_asynchronous_power


class ChatterDetector(msgspec.Struct, gc=False):
    """An up-down counter: each window with chatter increments it, and each other decrements it."""

    window_count: int = 0
    duration: int = 0  # the same counter in ns
    stable_count: int = 0  # consecutive windows in which `window_count` was at most 1
    stable_count_at_onset: int = 0  # its value when the chatter began
    reason: str | None = None  # set while chatter is confirmed
    note: str | None = None  # why the latest window could not be checked

    def update(self, observation: Observation, features: CutFeatures) -> bool:
        """Count a window in which the tool is engaged, and return whether it has chatter."""
        reason, policy = self._detect_chatter(observation), features.policy
        step = 1 if reason else -1
        if not self.window_count:
            self.stable_count_at_onset = self.stable_count
        duration = max(features.duration, observation.duration * features.is_isolated)
        self.window_count = min(max(self.window_count + step, 0), policy.plateau_windows)
        self.duration = min(max(self.duration + step * duration, 0), policy.chatter_time)
        self.stable_count = 0 if self.window_count > 1 else self.stable_count + 1
        is_confirmed = (
            self.window_count >= policy.plateau_windows and self.duration >= policy.chatter_time
        )
        if reason and (is_confirmed or self.reason):
            self.reason = reason
        elif not (self.window_count or self.duration):
            self.reason = None
        return reason is not None

    def _detect_chatter(self, observation: Observation) -> str | None:
        """Return a description of the window's chatter, or `None`. Also set `note`."""
        features, policy = observation.features, observation.policy.cuts
        self.note = None
        if features.unit in DRIVE_UNITS:  # a drive's signal has low bandwidth, and its own tones
            return None
        if not features.rpm:
            self.note = "no search for chatter without the spindle's speed: give `rpm`"
            return None
        resolution = features.rate / features.sample_count
        revolutions = features.rpm / 60 / resolution
        asynchronous = measure_asynchronous_power(
            features.power, revolutions, features.sample_count
        )
        if asynchronous is None:
            requirement = (
                f"windows of {MIN_REVOLUTIONS} revolutions"
                if revolutions < MIN_REVOLUTIONS
                else "a higher sample rate"
            )
            self.note = f"no search for chatter: it needs {requirement}"
            return None
        if (
            asynchronous.power_fraction < policy.min_asynchronous_fraction
            or asynchronous.tone_fraction < policy.min_tone_fraction
            or asynchronous.prominence < policy.min_prominence
        ):
            return None
        if (
            asynchronous.harmonic_prominence < policy.min_harmonic_prominence
            or asynchronous.overtone_ratio >= policy.max_overtone_ratio
        ):
            self.note = "no search for chatter: the tones match another speed, so check `rpm`"
            return None
        return (
            f"chatter at {asynchronous.tone_position * resolution:,.0f} Hz: "
            f"{asynchronous.power_fraction:.0%} of the power is off the spindle's harmonics"
        )
