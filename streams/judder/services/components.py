"""A machine by component and part: the condition, the faults and the indicators of each.

The pipeline decides the conditions of sensors, and names faults. This module only attributes those
results to parts, so no part is worse than its machine.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from judder.pipeline.diagnosis.faults.evidence import BEARING_FAULTS
from judder.pipeline.diagnosis.faults.locations import describe_part
from judder.pipeline.kinematics.compilation import compile_machine_kinematics
from judder.records.drivetrain import ComponentType
from judder.records.machine_settings import Band, MachineSettings
from judder.records.urgency import URGENCIES, Urgency
from judder.services.component_metrics import (
    ComponentMetric,
    describe_component_metrics,
    format_bearing,
    format_part,
    list_first_shaft_metrics,
)
from judder.services.machine_conditions import CurrentSensorCondition, MachineCondition

type ValuesBySensor = Mapping[str, Mapping[str, float]]
_RAISED_URGENCIES: tuple[Urgency, ...] = ("urgent", "alarm", "watch")
_BEARING_PART_FAULTS = (*BEARING_FAULTS, "lubrication", "oil_whirl")


class Reading(NamedTuple):
    """The current value of an indicator."""

    metric: ComponentMetric
    value: float
    sensor: str


class Problem(NamedTuple):
    """A named fault, or else a level that a sensor has raised."""

    urgency: Urgency
    sensor: str
    fault: str | None
    component: str | None
    text: str  # the evidence, or the reason


@dataclass
class PartCondition:
    """A bearing, a gear or a band. A part without ``name`` is the rest of its component."""

    name: str | None  # as in the plant file
    title: str = ""
    evidence_name: str = ""  # how the evidence of a finding refers to it
    is_bearing: bool = False
    designation: str | None = None
    sensors: tuple[str, ...] = ()  # those that measure it; empty means all
    metrics: list[ComponentMetric] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    is_suspect: bool = False  # a problem that is located elsewhere, or nowhere, may be its own
    urgency: Urgency = "unknown"

    @property
    def has_details(self) -> bool:
        return bool(self.name or self.metrics or self.problems)


@dataclass
class ComponentCondition:
    """A component of the drivetrain. One without ``name`` holds the parts that belong to none."""

    name: str | None
    type: ComponentType | None
    speed_ratio: float  # of its output shaft to the machine's speed
    mounted_sensors: list[str]
    parts: dict[str, PartCondition]  # by title; that of the rest of the component is ""

    @property
    def urgency(self) -> Urgency:
        return min((part.urgency for part in self.parts.values()), key=URGENCIES.index)

    @property
    def problems(self) -> list[Problem]:
        """The problems of all parts, the most urgent first."""
        problems = dict.fromkeys(item for part in self.parts.values() for item in part.problems)
        return sorted(problems, key=lambda problem: URGENCIES.index(problem.urgency))

    @property
    def metrics(self) -> list[ComponentMetric]:
        return [metric for part in self.parts.values() for metric in part.metrics]

    @property
    def leading_sensors(self) -> list[str]:
        """The sensors that are mounted on it or show its problems. Empty means all."""
        sensors = [*self.mounted_sensors, *(problem.sensor for problem in self.problems)]
        return list(dict.fromkeys(sensors))

    def list_readings(self, part: PartCondition, values: ValuesBySensor) -> list[Reading]:
        """Return the highest value of each indicator of ``part``, preferably at its own sensors."""
        readings = []
        for metric in part.metrics:
            sensors = [sensor for sensor in values if metric.name in values[sensor]]
            sensors = [sensor for sensor in sensors if sensor in self.leading_sensors] or sensors
            if candidates := [(values[sensor][metric.name], sensor) for sensor in sensors]:
                readings.append(Reading(metric, *max(candidates)))
        return readings

    def select_metric(self, values: ValuesBySensor) -> str | None:
        """Return the metric that shows the worst problem best, or else one of a bearing."""
        parts = sorted(self.parts.values(), key=lambda part: not part.is_bearing)
        if problem := next(iter(self.problems), None):
            for part in (part for part in parts if problem in part.problems):
                for metric, *_ in self.list_readings(part, values):
                    if metric.is_evidence_of(problem.fault) or _is_metric_named(problem, metric):
                        return metric.name
            if problem.text.startswith("temperature"):
                return "temperature"
            return "rms" if problem.fault in _BEARING_PART_FAULTS else "velocity_rms"
        readings = (reading for part in parts for reading in self.list_readings(part, values))
        default = "velocity_rms" if self.mounted_sensors else None
        return next((reading.metric.name for reading in readings), default)


def assess_components(
    machine: MachineCondition,
    sensors: Mapping[str, CurrentSensorCondition],
    values_by_sensor: ValuesBySensor,
) -> list[ComponentCondition]:
    """Attribute the conditions of ``machine`` and its ``sensors`` to its parts.

    ``values_by_sensor`` has the current values of the indicators. The components are returned from
    the driver to the driven.
    """
    components = _build_components(machine.settings, sensors)
    parts = [part for component in components.values() for part in component.parts.values()]
    for problem in _iter_problems(machine, sensors):
        located = _locate_problem(problem, components, values_by_sensor)
        for part in located:
            part.problems.append(problem)
        for part in parts:
            could_have_it = not problem.fault or (
                part.is_bearing and problem.fault in _BEARING_PART_FAULTS
            )
            part.is_suspect |= _is_part_named(problem, part) or (could_have_it and not located)
    for component in components.values():
        for part in component.parts.values():
            observers = part.sensors or component.mounted_sensors or sensors
            is_evaluated = any(_is_evaluated(sensors.get(name)) for name in observers)
            default: Urgency = "ok" if is_evaluated and not part.is_suspect else "unknown"
            urgencies = (problem.urgency for problem in part.problems)
            part.urgency = min(urgencies, key=URGENCIES.index, default=default)
    return [
        item for item in components.values() if item.name or item.metrics or len(item.parts) > 1
    ]


def _build_components(
    settings: MachineSettings, sensors: Mapping[str, CurrentSensorCondition]
) -> dict[str | None, ComponentCondition]:
    kinematics = compile_machine_kinematics(settings)
    retired = {name for name, sensor in sensors.items() if sensor.state == "retired"}
    components: dict[str | None, ComponentCondition] = {}
    for name, component_type in (*kinematics.component_types.items(), (None, None)):
        shaft = kinematics.get_output_shaft(name)
        mounted_sensors = [
            sensor
            for sensor, overrides in settings.sensors.items()
            if name and overrides.component == name and sensor not in retired
        ]
        rest = PartCondition(None)
        if name and shaft.ratio == 1 and settings.kind == "rotating":
            rest.metrics += list_first_shaft_metrics()
        components[name] = ComponentCondition(
            name, component_type, shaft.ratio, mounted_sensors, {"": rest}
        )
    for bearing in kinematics.bearings:
        title = format_bearing(bearing.part)
        components[bearing.component].parts[title] = PartCondition(
            bearing.part, title, describe_part(bearing), True, bearing.designation, bearing.sensors
        )
    for gear in kinematics.select_frequencies("tooth"):
        components[gear.component].parts[gear.part] = PartCondition(
            gear.part, gear.part, describe_part(gear), sensors=gear.sensors
        )
    for metric in describe_component_metrics(settings, [*sensors, *settings.sensors, ""]).values():
        if isinstance(source := metric.source, Band):
            part = PartCondition(source.name, metric.title, sensors=source.sensors)
            components[None].parts.setdefault(metric.title, part).metrics.append(metric)
        elif source:
            parts = components[source.component].parts
            parts.get(format_part(source), parts[""]).metrics.append(metric)
    return components


def _iter_problems(
    machine: MachineCondition, sensors: Mapping[str, CurrentSensorCondition]
) -> Iterator[Problem]:
    """Yield each fault once, and the reason of each raised sensor that has no fault.

    The findings are those of the alarm's last change, so a later fault is only in the statuses.
    """
    alarm = machine.alarm
    if alarm is None or machine.urgency not in _RAISED_URGENCIES:
        return
    urgencies = {
        name: max(sensor.urgency, machine.urgency, key=URGENCIES.index)
        for name, sensor in sensors.items()
        if sensor.urgency in _RAISED_URGENCIES
    }
    problems = [
        Problem(
            urgencies.get(item.sensor, "watch"),
            item.sensor,
            item.fault,
            item.component,
            item.evidence,
        )
        for item in alarm.findings
    ]
    candidates = [
        Problem(machine.urgency, alarm.sensor, alarm.fault, alarm.component, alarm.reason or "")
    ]
    for name, urgency in urgencies.items():
        if name != alarm.sensor and (status := sensors[name].status):
            reason = status.reason or ""
            candidates.append(Problem(urgency, name, status.fault, status.component, reason))
    for candidate in candidates:
        if not any(_is_same_fault(candidate, problem) for problem in problems):
            problems.append(candidate)
    for problem in problems:
        matches = [item.urgency for item in candidates if _is_same_fault(item, problem)]
        yield problem._replace(urgency=min([problem.urgency, *matches], key=URGENCIES.index))


def _is_same_fault(first: Problem, second: Problem) -> bool:
    return bool(first.fault) and (first.fault, first.component) == (second.fault, second.component)


def _locate_problem(
    problem: Problem, components: Mapping[str | None, ComponentCondition], values: ValuesBySensor
) -> list[PartCondition]:
    """Return the parts that have ``problem``. They are several if the diagnosis cannot choose."""
    if problem.fault is None:
        for component in components.values():
            for part in component.parts.values():
                if any(_is_metric_named(problem, metric) for metric in part.metrics):
                    return [part]
        return [
            item.parts[""] for item in components.values() if problem.sensor in item.mounted_sensors
        ]
    if problem.component not in components:  # the plant file has changed
        return []
    parts = components[problem.component].parts
    return (
        [part for part in parts.values() if _is_part_named(problem, part)]
        or _infer_parts(problem, list(parts.values()), values.get(problem.sensor, {}))
        or ([parts[""]] if problem.component else [])
    )


def _infer_parts(
    problem: Problem, parts: list[PartCondition], values: Mapping[str, float]
) -> list[PartCondition]:
    """Return those of ``parts`` whose indicator of the fault is highest, or else the bearings."""
    parts = [part for part in parts if not part.sensors or problem.sensor in part.sensors]
    levels = [
        (values.get(metric.name, 0.0), part)
        for part in parts
        for metric in part.metrics
        if metric.is_evidence_of(problem.fault)
    ]
    if levels:
        max_level = max(level for level, _ in levels)
        matches = {part.title: part for level, part in levels if level == max_level}
        return list(matches.values())
    bearings = [part for part in parts if part.is_bearing and problem.fault in _BEARING_PART_FAULTS]
    # The impacts of the fault `bearing` match no known defect frequency.
    return [part for part in bearings if problem.fault != "bearing" or not part.metrics]


def _is_part_named(problem: Problem, part: PartCondition) -> bool:
    """Return whether the evidence starts with a list that has ``part``, as in `A or B: …`."""
    pattern = f"(^| or ){re.escape(part.evidence_name)}( or |: )"
    return bool(part.evidence_name and re.search(pattern, problem.text))


def _is_metric_named(problem: Problem, metric: ComponentMetric) -> bool:
    return problem.text.startswith(f"{metric.name} ")


def _is_evaluated(sensor: CurrentSensorCondition | None) -> bool:
    return (
        sensor is not None
        and sensor.state in ("running", "learning")
        and sensor.urgency != "unknown"
    )
