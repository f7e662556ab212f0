"""The gate's decisions, and the sensor faults that one record shows by itself."""

from typing import Literal

import msgspec

from judder.pipeline.extract.observation import Features
from judder.pipeline.policy import POLICY, Policy
from judder.records.units import DRIVE_UNITS

FLAT_RMS = 1e-12


class GateDecision(msgspec.Struct, frozen=True, gc=False):
    """The operating state of one record."""

    state: Literal["running", "idle", "sensor_fault"]
    reason: str | None = None
    # What to do with a baseline that the gate has found to be wrong. `replace` retains it in case
    # its level returns, `discard` does not, and `restore` returns to the retained one.
    baseline_action: Literal["replace", "discard", "restore"] | None = None


RUNNING = GateDecision("running")
STOPPED = GateDecision("idle", "stopped")
CLIPPED = GateDecision("sensor_fault", "clipped signal")


def detect_sensor_fault(features: Features, policy: Policy = POLICY) -> GateDecision | None:
    """Return the decision for a window that is flat, stuck or clipped, or else None."""
    is_drive_signal = features.unit in DRIVE_UNITS
    if features.rms < FLAT_RMS:
        is_switched_off = is_drive_signal and features.peak == 0
        return STOPPED if is_switched_off else GateDecision("sensor_fault", "flat signal")
    if is_drive_signal:  # a drive reports in steps, and holds each value for a while
        return None
    if features.stuck_fraction >= policy.stuck_fraction:
        return GateDecision("sensor_fault", "stuck signal")
    # A converter that only toggles its last bit is at its extremes too, so it must be loud.
    is_at_extremes = features.clipped_fraction >= policy.clipped_fraction
    if is_at_extremes and features.rms >= policy.noise_floors[features.unit].faint:
        return CLIPPED
    return None
