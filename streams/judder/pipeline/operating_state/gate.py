"""The gate: decides whether a machine runs, and revises a decision that evidence refutes."""

import math

import msgspec

from judder.pipeline.baseline.model import Maturity
from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.compilation import jitable
from judder.pipeline.extract.observation import Features, Observation
from judder.pipeline.operating_state import evidence
from judder.pipeline.operating_state.evidence import has_rotation, is_faint, is_standstill
from judder.pipeline.operating_state.repeated_values import RepeatedValues
from judder.pipeline.operating_state.start_detector import StartDetector
from judder.pipeline.operating_state.start_evidence import is_new
from judder.pipeline.operating_state.states import (
    FLAT_RMS,
    RUNNING,
    STOPPED,
    GateDecision,
    detect_sensor_fault,
)
from judder.pipeline.persistence.smoothing import compute_smoothing_factor, get_window_length
from judder.pipeline.policy import Policy
from judder.records.times import format_duration

_TRANSIENT = GateDecision("idle", "starting or stopping")
_FROZEN = GateDecision("sensor_fault", "its values no longer change")
_STARTED = GateDecision("running", "what was learned was a standstill", "discard")
_RESTORED = GateDecision("running", "the level is that of the earlier baseline again", "restore")
_QUIETER = GateDecision("running", "what was taken for a stop shows a running machine", "replace")
_RESCALED = GateDecision("running", "the signal's scale has changed", "replace")
_FLAT_LEVEL_DB = 20 * math.log10(FLAT_RMS)


class PendingTransition(msgspec.Struct, gc=False):
    """A decision that consecutive records support, but that is not confirmed yet."""

    reason: str | None
    record_count: int = 0
    duration: int = 0  # ns


class Gate(msgspec.Struct, gc=False):
    """The operating state of one stream. Levels are in dB, and serve while it has no baseline."""

    unit: str = ""
    running_level: float | None = None  # when it last ran
    stop_level: float | None = None  # at its last stop
    running_count: int = 0  # records since the last confirmed transition
    stopped_count: int = 0  # consecutive records
    stopped_at: int = 0  # the time of the first of those
    longest_stop: int = 0  # ns, of those that have ended
    zero_since: int = 0  # the time from which its level has been exactly 0; or 0
    runs_faintly: bool = False
    has_restarted: bool = False
    run_in_db: float = 0.0  # by which its level has sunk below the baseline
    pending: PendingTransition | None = None
    last_rpm: float | None = None
    # A speed that never changes, and continued through a whole stop, is a nameplate's.
    is_rpm_nameplate: bool | None = None
    has_sent_zero_rpm: bool = False
    known_stop_level: float | None = None  # of the loudest stop that it has restarted from
    repeated_values: RepeatedValues = msgspec.field(default_factory=RepeatedValues)
    start_detector: StartDetector = msgspec.field(default_factory=StartDetector)

    def update(
        self,
        observation: Observation,
        prediction: Prediction | None,
        replaced_prediction: Prediction | None,
        can_replace_baseline: bool,
        has_condition: bool,
        is_in_alarm: bool,
    ) -> GateDecision:
        """Decide the state of one record. The first of these that applies gives the decision:

        1. The signal itself is faulty.
        2. The measured speed is 0.
        3. The level is that of a baseline which the gate replaced, or its scale has changed.
        4. The level is that of a stop, or the sensor has frozen.
        5. The level shows that the baseline was learned from a standstill.
        6. The machine is starting or stopping.
        7. Otherwise it runs.

        `replaced_prediction` is that of the replaced baseline. A trained model cannot be replaced,
        and no level is accepted as a new normal while the track `has_condition`.
        """
        features, policy, rpm = observation.features, observation.policy, observation.measured_rpm
        is_suspect = (
            features.stuck_fraction >= policy.stuck_fraction
            or features.clipped_fraction >= policy.clipped_fraction
            or features.level_db < _FLAT_LEVEL_DB
        )
        if is_suspect and (fault := detect_sensor_fault(features, policy)):
            return fault
        if features.unit != self.unit:
            self.unit = features.unit
            self.running_level = self.stop_level = self.known_stop_level = None
        is_changing_speed = rpm != self.last_rpm and self._update_speed(observation, prediction)
        if rpm == 0 and not evidence.is_running_at_zero_rpm(observation, prediction):
            return self._report_stop(observation, prediction)

        rise = prediction.rise if prediction else 0.0
        can_relearn = can_replace_baseline and not has_condition
        if (
            replaced_prediction
            and can_relearn
            and evidence.has_returned(observation, prediction, replaced_prediction)
        ):
            if not self._confirm(_RESTORED, observation, policy.raise_time):
                return _TRANSIENT
            self._add_known_stop(features.level_db - rise if rise > 0 else None)
            return _RESTORED
        may_rescale = can_replace_baseline and abs(rise) >= policy.scale_change_db
        if prediction and may_rescale and evidence.is_rescaled(observation, prediction):
            unconfirmed = GateDecision("sensor_fault", f"all levels have changed by {rise:.0f} dB")
            return self._confirm(_RESCALED, observation, policy.raise_time) or unconfirmed

        may_be_stopped = (
            prediction is None
            or -rise >= policy.featureless_stop_drop_db
            or observation.settings.idle_below is not None
        )
        if may_be_stopped and self._is_stopped(observation, prediction):
            revised = self._revise_stop(observation, prediction, can_replace_baseline, is_in_alarm)
            return revised or self._report_stop(observation, prediction)
        if features.reported_values and self.repeated_values.update(observation):
            return _FROZEN

        may_start = can_replace_baseline and rise >= policy.featureless_stop_drop_db
        if prediction and may_start and self._is_start(observation, prediction, has_condition):
            baseline = prediction.baseline
            if not self._confirm(_STARTED, observation, min(policy.raise_time, baseline.span)):
                return _TRANSIENT
            self.stop_level = features.level_db - rise
            if not is_new(baseline, policy):
                self._add_known_stop(self.stop_level)
            return _STARTED

        self.pending = None
        has_edge = features.edge_db < features.max_segment_db - policy.edge_drop_db
        if is_changing_speed or (has_edge and self._is_partial(observation, prediction)):
            return _TRANSIENT
        if self.stopped_count:
            self._finish_stop(observation)
        add_running_record(self, features.level_db, rise, observation.duration, policy)
        return RUNNING

    def _update_speed(self, observation: Observation, prediction: Prediction | None) -> bool:
        """Note a change of `rpm`. Return whether the machine runs up or coasts down."""
        rpm, previous_rpm, policy = observation.measured_rpm, self.last_rpm, observation.policy
        self.last_rpm, self.is_rpm_nameplate = rpm, None if previous_rpm is None else False
        self.has_sent_zero_rpm |= rpm == 0
        if not (rpm and prediction) or previous_rpm is None:
            return False
        is_steady = abs(previous_rpm / rpm - 1) < policy.speed_tolerance
        is_far_below = prediction.speed < prediction.baseline.reach[0] - policy.transient_speed
        return is_far_below and not is_steady

    def _is_stopped(self, observation: Observation, prediction: Prediction | None) -> bool:
        features, policy = observation.features, observation.policy
        if evidence.is_too_fast_for_standstill(observation):
            return False
        if observation.settings.idle_below is not None:
            return is_standstill(observation)
        if prediction:
            return evidence.is_stop(observation, prediction, self.run_in_db)

        stop_level = -math.inf if self.stop_level is None else self.stop_level
        is_at_stop_level = features.level_db < stop_level + policy.featureless_stop_drop_db
        if is_at_stop_level:
            has_speed = observation.measured_rpm and not self.is_rpm_nameplate
            return not (has_speed and has_rotation(observation))
        if self.runs_faintly and has_rotation(observation):
            return False
        running_level = -math.inf if self.running_level is None else self.running_level
        is_far_quieter = features.level_db < running_level - policy.stop_drop_db
        lacks_rotation = evidence.is_rotation_measured(observation) and not has_rotation(
            observation
        )
        return is_standstill(observation) or (is_far_quieter and lacks_rotation)

    def _report_stop(self, observation: Observation, prediction: Prediction | None) -> GateDecision:
        """Return a stop, or a sensor fault if the speed or the duration contradicts a stop."""
        features, policy, rpm = observation.features, observation.policy, observation.measured_rpm
        time = observation.record.time
        self.stopped_at = self.stopped_at if self.stopped_count else time
        self.stopped_count += 1
        self.repeated_values.reset()
        self.zero_since = (self.zero_since or time) if features.rms == 0 and rpm != 0 else 0
        max_zero_time = max(policy.min_zero_time, policy.zero_time_factor * self.longest_stop)
        if self.zero_since and time - self.zero_since >= max_zero_time:
            return GateDecision(
                "sensor_fault",
                f"it has read exactly 0 for {format_duration(time - self.zero_since)}, longer than "
                "the machine has ever stood, so the sensor may have failed",
            )
        if rpm == 0 and prediction and prediction.rise > -policy.stop_drop_db / 2:
            return GateDecision("idle", "stopped by its speed, though it vibrates as when running")
        if prediction:
            self.stop_level = features.level_db
        if not self._is_rpm_trusted(observation):
            return STOPPED
        speed = f"the speed is given as {rpm:,.0f} rpm"
        if self.is_rpm_nameplate or self.stopped_count < _get_confirmation_count(observation):
            return GateDecision("idle", f"stopped by its vibration, though {speed}")
        return GateDecision(
            "sensor_fault", f"no vibration, though {speed}: has the sensor fallen off?"
        )

    def _finish_stop(self, observation: Observation) -> None:
        if self.running_count and self.stopped_count >= _get_confirmation_count(observation):
            self._add_known_stop(self.stop_level)
            has_rpm = observation.measured_rpm is not None
            self.is_rpm_nameplate = self.is_rpm_nameplate is not False and has_rpm
        if self.stopped_at:
            self.longest_stop = max(self.longest_stop, observation.record.time - self.stopped_at)
        self.stopped_count = self.zero_since = 0

    def _add_known_stop(self, level: float | None) -> None:
        """Note that the machine has restarted from a stop, with its `level` in dB if known."""
        self.has_restarted = True
        if level is not None and (self.known_stop_level is None or level > self.known_stop_level):
            self.known_stop_level = level

    def _is_rpm_trusted(self, observation: Observation) -> bool:
        """Return whether the record has a speed above 0 that may not be a configured one.

        A sensor that cannot measure rotation often repeats a configured speed.
        """
        can_measure = self.has_sent_zero_rpm or evidence.is_rotation_measured(observation)
        return bool(observation.measured_rpm) and can_measure

    def _revise_stop(
        self,
        observation: Observation,
        prediction: Prediction | None,
        can_replace_baseline: bool,
        is_in_alarm: bool,
    ) -> GateDecision | None:
        """Return a decision if the level of a stop is that of a machine that runs more quietly."""
        has_run = self.running_level is not None
        if observation.settings.idle_below is not None or (has_run and is_faint(observation)):
            return None
        if prediction and not is_in_alarm and self._is_running_quietly(observation, prediction):
            return self._report_quiet_running(observation, can_replace_baseline)
        delay = self._get_max_stop_time(observation, prediction, is_in_alarm)
        if not can_replace_baseline or delay is None:
            return None
        if is_in_alarm:  # the alarm must clear against its own baseline
            return RUNNING if self._has_lasted(_QUIETER, observation, delay) else None
        return self._confirm(_QUIETER, observation, delay)

    def _report_quiet_running(
        self, observation: Observation, can_replace_baseline: bool
    ) -> GateDecision | None:
        """Let the baseline evaluate a much lower level, and raise `fall`, before it is replaced.

        Without a speed, a short period counts as a stop: it may be an identical neighbour's.
        """
        policy = observation.policy
        delay = max(policy.quiet_running_time, policy.step_record_count * observation.duration)
        if self._has_lasted(_QUIETER, observation, delay) and can_replace_baseline:
            return self._restart(_QUIETER, observation)
        assert self.pending is not None
        stop_time = policy.max_stop_time if self.has_restarted else policy.max_confirmation_time
        has_speed = self._is_rpm_trusted(observation) and not self.is_rpm_nameplate
        if not has_speed and self.pending.duration < stop_time:
            return None
        self.stopped_count = 0
        return RUNNING

    def _is_running_quietly(self, observation: Observation, prediction: Prediction) -> bool:
        """Return whether the record itself shows that the machine runs."""
        if evidence.is_rotation_measured(observation):
            is_evaluating = prediction.baseline.maturity >= Maturity.EVALUATING
            return is_evaluating and evidence.matches_baseline_rotation(observation, prediction)
        return self._is_rpm_trusted(observation) and not is_standstill(observation)

    def _get_max_stop_time(
        self, observation: Observation, prediction: Prediction | None, is_in_alarm: bool
    ) -> int | None:
        """Return how long a level that may be the running machine's counts as a stop, or None."""
        policy, features = observation.policy, observation.features
        if evidence.is_rotation_measured(observation):
            noise = evidence.get_noise_floors(observation).noise
            if not (has_rotation(observation) or 0 < 2 * noise < features.rms):
                return None
            has_few_records = 0 < self.running_count < policy.representative.record_count
            if has_few_records and not self.has_restarted:  # those few may have been impacts
                return min(policy.max_stop_time, 2 * self.running_count * observation.duration)
        elif is_standstill(observation):
            return None
        if prediction and evidence.is_other_source(observation, prediction):
            return None
        if is_in_alarm:  # it may have been stopped for the repair
            return policy.known_stop_time
        if self.known_stop_level is None:
            return policy.known_stop_time if self.has_restarted else policy.max_stop_time
        is_louder = features.level_db >= self.known_stop_level + policy.level_stop_drop_db
        return policy.run_up_time if is_louder else policy.known_stop_time

    def _is_start(
        self, observation: Observation, prediction: Prediction, has_condition: bool
    ) -> bool:
        """Return whether a risen level shows that the baseline was learned from a standstill."""
        has_tachometer = bool(observation.measured_rpm) and self.is_rpm_nameplate is False
        is_pending = self.pending is not None and self.pending.reason == _STARTED.reason
        return not self.has_restarted and self.start_detector.update(
            observation, prediction, has_tachometer, has_condition, is_pending
        )

    def _is_partial(self, observation: Observation, prediction: Prediction | None) -> bool:
        """Return whether the machine runs during only a part of the window."""
        if prediction:
            return evidence.has_quiet_edge(observation, prediction, self.run_in_db)
        features = observation.features
        edge_drop = features.max_segment_db - features.edge_db
        return self.stopped_count > 0 and edge_drop > observation.policy.stop_drop_db

    def _has_lasted(self, decision: GateDecision, observation: Observation, delay: int) -> bool:
        """Count a record that supports `decision`. Return whether that has lasted `delay`."""
        if self.pending is None or self.pending.reason != decision.reason:
            self.pending = PendingTransition(decision.reason)
        pending = self.pending
        pending.record_count += 1
        pending.duration += observation.duration
        is_confirmed = pending.record_count >= _get_confirmation_count(observation)
        return is_confirmed and pending.duration >= delay

    def _confirm(
        self, decision: GateDecision, observation: Observation, delay: int
    ) -> GateDecision | None:
        """Return `decision` once it has lasted `delay`."""
        has_lasted = self._has_lasted(decision, observation, delay)
        return self._restart(decision, observation) if has_lasted else None

    def _restart(self, decision: GateDecision, observation: Observation) -> GateDecision:
        """Take this record as the first of a running machine, and return `decision`."""
        self.pending, self.running_level = None, observation.features.level_db
        self.stop_level, self.runs_faintly = None, is_faint(observation)
        self.stopped_count, self.running_count, self.run_in_db = 0, 1, 0.0
        return decision


@jitable
def shows_steady_running(
    features: Features, rise: float, idle_below: float, policy: Policy
) -> bool:
    """Return whether a window is sound, even, and near its expected level. `rise` is in dB.

    After a running record at the same speed, `Gate.update` must decide that such a window runs.
    """
    return (
        features.stuck_fraction < policy.stuck_fraction
        and features.clipped_fraction < policy.clipped_fraction
        and features.rms >= max(FLAT_RMS, idle_below)
        and abs(rise) < policy.featureless_stop_drop_db
        and features.edge_db >= features.max_segment_db - policy.edge_drop_db
    )


@jitable
def add_running_record(
    gate: Gate, level_db: float, rise: float, duration: int, policy: Policy
) -> None:
    """Count a running record, and follow the level as it sinks while the machine runs in."""
    gate.running_count += 1
    gate.running_level = level_db - rise
    weight = compute_smoothing_factor(duration, policy.run_in_record_count, policy.run_in_time)
    drop = 0.0 if rise > 0 else min(-rise, policy.max_run_in_db)
    gate.run_in_db += weight * (drop - gate.run_in_db)


def _get_confirmation_count(observation: Observation) -> int:
    """Return how many consecutive records confirm a transition."""
    window = get_window_length(observation.duration, observation.policy.max_confirmation_time)
    return window // 2 + 1
