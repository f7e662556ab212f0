"""The statuses that one batch leaves: the newest of each sensor and machine, dated by arrival."""

from operator import attrgetter

import msgspec

from judder.pipeline.baseline.learner import get_scoring_targets
from judder.pipeline.episode.episodes import build_summary_row, find_trained_class
from judder.pipeline.output.learned_limits import encode_learned_limits
from judder.pipeline.output.level_averages import set_status_levels
from judder.pipeline.policy import Policy
from judder.pipeline.state import MachineState, SensorCondition, SensorState
from judder.records.machine_settings import MachineSettings
from judder.records.results import Results, Row
from judder.records.status import (
    COPIED_ROW_FIELDS,
    MachineStatus,
    SensorStatus,
    compute_status_lag,
)
from judder.records.times import SECOND

_get_copied_fields = attrgetter(*COPIED_ROW_FIELDS)
_SENSOR_CONDITION_FIELDS = set(COPIED_ROW_FIELDS) & set(SensorCondition.__struct_fields__)


class StatusCollector:
    """Collects statuses. Points with one time would merge, so each is 1 ns after the one before."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._sensors: dict[
            tuple[str, str], tuple[int, Row, SensorState | None, MachineSettings]
        ] = {}
        self._machines: dict[str, tuple[MachineState, MachineSettings]] = {}

    def add_row(
        self, machine: MachineState, row: Row, settings: MachineSettings, arrival_time: int
    ) -> None:
        """Give the row's sensor and its machine a new status."""
        sensor = machine.sensors[row.sensor]
        sensor.status_time = max(arrival_time, sensor.status_time + 1)
        sensor.status_row_time, sensor.status_lag = row.time, compute_status_lag(row.interval)
        machine.status_time = max(arrival_time, machine.status_time + 1)
        self._sensors[row.machine, row.sensor] = sensor.status_time, row, sensor, settings
        self._machines[row.machine] = machine, settings

    def add_event(
        self,
        machine: MachineState,
        changed_sensors: dict[str, SensorState],
        settings: MachineSettings,
        arrival_time: int,
    ) -> None:
        """Give new statuses after an event. It ends no silence, so only `retire` takes its time."""
        for name, sensor in changed_sensors.items():
            # State from Judder 0.1.0 has no arrival time, and its statuses have their rows' times.
            time = (sensor.status_time or sensor.cadence.last_time) + 1
            row = _build_status_row(machine.name, name, sensor)
            if name in machine.sensors:
                sensor.status_time = time
                self._sensors[machine.name, name] = time, row, sensor, settings
            else:
                self._sensors[machine.name, name] = max(time, arrival_time - 1), row, None, settings
        machine.status_time = (machine.status_time or machine.summary_time) + 1
        if not machine.sensors:
            machine.status_time = max(machine.status_time, arrival_time)
        self._machines[machine.name] = machine, settings

    def flush(self, results: Results) -> None:
        """Move the collected statuses into `results`."""
        results.sensor_statuses = [self._build_status(*item) for item in self._sensors.values()]
        for machine, settings in self._machines.values():
            row = build_summary_row(machine, settings, machine.status_time)
            status = msgspec.convert(row, MachineStatus, from_attributes=True)
            status.retired = not machine.sensors
            status.diagnosis, status.confidence = find_trained_class(machine, row.sensor)
            results.machine_statuses.append(status)
        self._sensors, self._machines = {}, {}

    def _build_status(
        self, time: int, row: Row, sensor: SensorState | None, settings: MachineSettings
    ) -> SensorStatus:
        status = SensorStatus(
            time, row.machine, row.sensor, row.time, settings.site, settings.line,
            *_get_copied_fields(row),
        )  # fmt: skip
        if sensor is None:
            status.retired = True
            return status
        if sensor.classes:  # most rows are not diagnosed
            status.diagnosis = sensor.classes.diagnosis
            status.confidence = sensor.classes.confidence
        if sensor.cuts:  # a row is about one tool, or about a pause between two cuts
            for field in _SENSOR_CONDITION_FIELDS:
                setattr(status, field, getattr(sensor.status, field))
        status.type = settings.type
        set_status_levels(status, sensor.level_averages)
        status.limits = encode_learned_limits(sensor, row, self._policy)
        coverage, clock = sensor.coverage, sensor.clock
        status.faulty_since, status.idle_since = coverage.faulty_since, coverage.idle_since
        if coverage.idle_since and coverage.stops:
            status.usual_idle = max(coverage.stops) / SECOND
        if coverage.learning_since:
            duration = sensor.cadence.time_per_record or 0
            targets = get_scoring_targets(settings.baseline, self._policy.continuous)
            expected = min(max(target.record_count * duration, target.span) for target in targets)
            status.learning_since, status.usual_learning = (
                coverage.learning_since,
                expected / SECOND,
            )
            status.learning_for = coverage.learning_for / SECOND
        if sensor.streams:
            battery = sensor.streams.battery
            status.battery, status.low_battery_since = battery.level, battery.low_since
        status.clock_shift = clock.shift
        if clock.offset_since:
            status.clock_offset = (clock.offset or clock.unconfirmed_offset) / SECOND
            status.clock_since, status.clock_wrong = clock.offset_since, bool(clock.offset)
        return status


def _build_status_row(machine: str, name: str, sensor: SensorState) -> Row:
    """Return what is known of a sensor between two of its records."""
    interval = sensor.cadence.interval
    row = Row(sensor.cadence.last_time, machine, name)
    row.interval = interval / SECOND if interval else None
    for field in sensor.status.__struct_fields__:
        setattr(row, field, getattr(sensor.status, field))
    return row
