"""The variables of each machine and sensor, with their values, source times and statuses."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from judder.records.urgency import to_condition
from judder.services.live.poller import PollResult
from judder.services.live.sensor_levels import SensorSnapshot
from judder.services.live.site_state import SiteState
from judder.services.machine_conditions import MachineCondition, build_sensor_condition
from judder.storage.influx.trends import SensorKey

type ObjectPath = tuple[str] | tuple[str, str]  # a machine, or a machine and its sensor
# The names of OPC UA's status codes.
type Status = Literal[
    "Good",
    "BadNoCommunication",
    "BadNoData",
    "BadWaitingForInitialData",
    "BadSensorFailure",
    "BadOutOfService",
]

# The unit of each level; `None` stands for the unit of the sensor's rows.
UNIT_BY_LEVEL = {
    "velocity_rms": "mm/s",
    "displacement_pp": "um",
    "envelope": "g",
    "rms": None,
    "peak": None,
    "kurtosis": "",
    "temperature": "°C",
    "rpm": "rpm",
}
_STATUS_BY_STATE: dict[str, Status] = {
    "silent": "BadNoData",
    "never_sent": "BadWaitingForInitialData",
    "retired": "BadOutOfService",
}


class Reading(NamedTuple):
    """The content of one variable. `value` has the variable's type, even with a bad status."""

    value: str | float | bool
    source_time: int | None  # ns
    status: Status
    unit: str = ""


def iter_objects(
    state: SiteState, sensors: PollResult[dict[SensorKey, SensorSnapshot]]
) -> Iterator[tuple[ObjectPath, dict[str, Reading]]]:
    """Yield the readings of each machine, and then those of each sensor, by variable name."""
    is_site_stale = bool(state.warnings)
    for name, machine in state.machines.items():
        yield (name,), _read_machine(machine, is_site_stale)
    for key, snapshot in sensors.value.items():
        if owner := state.machines.get(key[0]):
            yield (
                key,
                _read_sensor(owner, snapshot, state.now, is_site_stale or bool(sensors.error)),
            )


def _read_machine(machine: MachineCondition, is_stale: bool) -> dict[str, Reading]:
    status, alarm = machine.status, machine.alarm
    result = alarm or status
    values = {
        "condition": machine.condition,
        "urgent": machine.urgency == "urgent",
        "acknowledged": bool(alarm and alarm.is_acknowledged),
        "fault": (result and result.fault) or "",
        "component": (result and result.component) or "",
        "reason": (result and result.reason) or "",
    }
    source_time = status.time if status else None
    return _build_readings(values, machine.state, source_time, is_stale)


def _read_sensor(
    machine: MachineCondition, snapshot: SensorSnapshot, now: int, is_stale: bool
) -> dict[str, Reading]:
    sensor = build_sensor_condition(machine, snapshot.status, now)
    values = {"condition": to_condition(sensor.urgency)}
    readings = _build_readings(values, sensor.state, snapshot.status.sampled, is_stale)
    status = readings["condition"].status
    sensor_unit = snapshot.values["unit"].value if "unit" in snapshot.values else "raw"
    for name, unit in UNIT_BY_LEVEL.items():
        if latest := snapshot.values.get(name):
            is_vibration = name not in ("temperature", "rpm")
            has_failed = status == "Good" and is_vibration and sensor.state == "sensor_fault"
            readings[name] = Reading(
                float(latest.value),
                latest.time,
                "BadSensorFailure" if has_failed else status,
                str(sensor_unit).removeprefix("raw") if unit is None else unit,
            )
    return readings


def _build_readings(
    values: Mapping[str, str | bool], state: str, source_time: int | None, is_stale: bool
) -> dict[str, Reading]:
    """Give `values` the status that `state` implies. `state` itself stays good, to explain it."""
    site_status: Status = "BadNoCommunication" if is_stale else "Good"
    status = site_status if is_stale else _STATUS_BY_STATE.get(state, "Good")
    readings = {name: Reading(value, source_time, status) for name, value in values.items()}
    return readings | {"state": Reading(state, source_time, site_status)}
