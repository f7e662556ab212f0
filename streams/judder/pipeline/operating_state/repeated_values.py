"""Detects a frozen sensor of overall values, whose last reading a gateway keeps resending."""

import msgspec

from judder.pipeline.extract.observation import Observation


class RepeatedValues(msgspec.Struct, gc=False):
    """The values that a sensor computed itself, and how long they have been identical."""

    values: tuple[float | None, ...] = ()
    record_count: int = 0
    first_time: int = 0

    def update(self, observation: Observation) -> bool:
        """Count a running record. Return whether its values have repeated for `stuck_values`."""
        values, time = observation.features.reported_values, observation.record.time
        if values != self.values or not self.record_count:
            self.values, self.record_count, self.first_time = values, 0, time
        self.record_count += 1
        limit = observation.policy.stuck_values
        return self.record_count >= limit.record_count and time - self.first_time >= limit.span

    def reset(self) -> None:
        self.record_count = 0
