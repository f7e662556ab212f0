"""Detects a machine's first start, after a baseline that was learned from its standstill."""

import msgspec

from judder.pipeline.baseline.prediction import Prediction
from judder.pipeline.extract.observation import Observation
from judder.pipeline.operating_state.start_evidence import StartEvidence, assess_start


class StartDetector(msgspec.Struct, gc=False):
    """The history of a level above the running level, which tells a start from a failure."""

    # The times of the first and the last of the consecutive records above the running level.
    risen_since: int = 0
    risen_at: int = 0
    ambiguous_start_at: int = 0  # when a level that may be a start's last sustained a condition

    def update(
        self,
        observation: Observation,
        prediction: Prediction,
        has_tachometer: bool,
        has_condition: bool,
        is_pending: bool,
    ) -> bool:
        """Count a risen record. Return whether it shows that the baseline is a standstill's.

        A start `is_pending` if the previous record showed one that is not confirmed yet.
        """
        policy, time, duration = observation.policy, observation.record.time, observation.duration
        if time - self.risen_at > 2 * duration:
            self.risen_since = time
        self.risen_at = time
        strength = assess_start(observation, prediction, has_tachometer)
        if has_condition:
            if strength is StartEvidence.AMBIGUOUS:
                self.ambiguous_start_at = time
            return False
        # Damage does not heal, so a level that has receded by itself and returns is a start's.
        is_repeated = time - self.ambiguous_start_at <= policy.known_stop_time
        if strength is StartEvidence.IF_ABRUPT or (
            strength is StartEvidence.AMBIGUOUS and is_repeated
        ):
            return is_pending or time - self.risen_since < max(policy.run_up_time, 2 * duration)
        return strength is StartEvidence.CERTAIN

    def forget_ambiguous_start(self) -> None:
        """Note that an event has ended the condition, so the level has not receded by itself."""
        self.ambiguous_start_at = 0
