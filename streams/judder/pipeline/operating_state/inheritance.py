"""The operating state of a record with no vibration level, such as a temperature or a charge."""

from judder.pipeline.admission.streams import is_overdue
from judder.pipeline.extract.observation import Observation
from judder.pipeline.limits.rules import SignalQuality
from judder.pipeline.operating_state.states import RUNNING, STOPPED, GateDecision
from judder.pipeline.state import SensorState

_NO_VIBRATION = GateDecision("sensor_fault", "it sends no vibration any more")


def inherit_state(
    observation: Observation, sensor: SensorState
) -> tuple[GateDecision, SignalQuality]:
    """Return the state that the sensor's vibration last showed, and how far that can be trusted."""
    assert sensor.streams is not None
    cadences, rpm = sensor.streams.get_vibration_cadences(sensor.cadence), observation.measured_rpm
    if not cadences:
        if rpm == 0:
            return STOPPED, SignalQuality.UNUSABLE
        # With nothing that shows a stop, a start would look like heating.
        return RUNNING, SignalQuality.UNUSABLE if rpm is None else SignalQuality.VALID
    if all(is_overdue(cadence, observation.record.time) for cadence in cadences.values()):
        return _NO_VIBRATION, SignalQuality.UNUSABLE
    if sensor.status.state == "sensor_fault":
        return GateDecision("sensor_fault", sensor.status.reason), SignalQuality.UNUSABLE
    if sensor.status.state == "idle":
        return STOPPED, SignalQuality.UNUSABLE
    return RUNNING, SignalQuality.VALID
