"""The details of one alarm, machine or sensor.

While InfluxDB is down, the fields that would need a query are empty.
"""

from typing import NamedTuple, NoReturn

from judder.services.alarms import Alarm, OperatorAction
from judder.services.component_metrics import describe_component_metrics, list_first_shaft_metrics
from judder.services.components import ComponentCondition, ValuesBySensor, assess_components
from judder.services.coverage.blind_spots import BlindSpot
from judder.services.errors import NotFoundError
from judder.services.live.site_state import SiteState
from judder.services.machine_conditions import (
    CurrentSensorCondition,
    MachineCondition,
    build_sensor_condition,
)
from judder.services.trends import (
    RepairComparison,
    SensorLevels,
    compare_repair_levels,
    read_latest_levels,
    read_running_values,
)
from judder.storage.influx.archive import ALL_KINDS, ArchivedWindow, list_archived_windows
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.statuses import query_sensor_statuses_of_machine


class AlarmDetails(NamedTuple):
    """An alarm and its context."""

    alarm: Alarm
    newer_alarm: Alarm | None  # the machine's newest alarm, unless that is `alarm`
    machine: MachineCondition
    levels: dict[str, SensorLevels]  # the latest, by sensor
    repair_comparisons: list[RepairComparison]


class MachineDetails(NamedTuple):
    """A machine with its sensors and its history."""

    machine: MachineCondition
    levels: dict[str, SensorLevels]  # the latest, by sensor
    sensor_conditions: dict[str, CurrentSensorCondition]  # for each sensor in `levels`
    sensors_in_service: list[str]
    components: list[ComponentCondition]
    indicator_values: ValuesBySensor  # those of the components, when the machine last ran
    alarms: list[Alarm]  # the newest first
    actions: list[OperatorAction]  # the newest first
    blind_spots: list[BlindSpot]


class SensorDetails(NamedTuple):
    """A sensor and its archived windows."""

    machine: MachineCondition
    sensor: str
    levels: dict[str, SensorLevels]  # the latest of every sensor of the machine
    archived_windows: list[ArchivedWindow]  # the oldest first


def read_alarm_details(
    state: SiteState, db: InfluxDatabase, machine: str, start: int | None = None
) -> AlarmDetails:
    """Describe the alarm of ``machine`` that was raised at ``start``, by default its newest."""
    alarms = state.list_alarms(machine)
    alarm = next((alarm for alarm in alarms if start in (None, alarm.start)), None)
    if alarm is None:
        _raise_not_found(state, f"The machine {machine!r} has no such alarm.")
    return AlarmDetails(
        alarm=alarm,
        newer_alarm=None if alarm.is_newest else alarms[0],
        machine=state.get_machine_condition(machine),
        levels={} if state.database.error else read_latest_levels(db, machine),
        repair_comparisons=[] if state.database.error else compare_repair_levels(db, alarm),
    )


def read_machine_details(state: SiteState, db: InfluxDatabase, machine: str) -> MachineDetails:
    condition = _get_existing_machine(state, machine)
    statuses = [] if state.database.error else query_sensor_statuses_of_machine(db, machine)
    statuses_by_sensor = {status.sensor: status for status in statuses}
    levels = {} if state.database.error else read_latest_levels(db, machine)
    sensor_conditions = {
        sensor: build_sensor_condition(condition, statuses_by_sensor.get(sensor), state.now)
        for sensor in levels
    }
    values: ValuesBySensor = {}
    if metrics := describe_component_metrics(condition.settings, levels):
        names = [*metrics, *(metric.name for metric in list_first_shaft_metrics())]
        values = read_running_values(db, machine, names, state.now)
    return MachineDetails(
        machine=condition,
        levels=levels,
        sensor_conditions=sensor_conditions,
        components=assess_components(condition, sensor_conditions, values),
        indicator_values=values,
        sensors_in_service=[status.sensor for status in statuses if not status.retired],
        alarms=state.list_alarms(machine),
        actions=state.list_actions(machine)[::-1],
        blind_spots=[
            blind_spot
            for blind_spot in state.coverage.value.blind_spots
            if machine == blind_spot.machine or machine in blind_spot.machines
        ],
    )


def read_sensor_details(
    state: SiteState, db: InfluxDatabase, machine: str, sensor: str
) -> SensorDetails:
    condition = _get_existing_machine(state, machine)
    levels = {} if state.database.error else read_latest_levels(db, machine)
    windows = (
        [] if state.database.error else list_archived_windows(db, machine, sensor, kinds=ALL_KINDS)
    )
    if levels and sensor not in levels and not windows:
        _raise_not_found(state, f"The machine {machine!r} has no sensor {sensor!r}.")
    return SensorDetails(condition, sensor, levels, windows)


def _get_existing_machine(state: SiteState, machine: str) -> MachineCondition:
    if machine not in state.machines and not state.list_alarms(machine):
        _raise_not_found(state, f"There is no machine {machine!r}.")
    return state.get_machine_condition(machine)


def _raise_not_found(state: SiteState, message: str) -> NoReturn:
    """Raise ``NotFoundError``, unless an outage could be the reason why nothing was found."""
    state.require_current()
    raise NotFoundError(message)
